//! Makes functions of [`Statistic`]s: one of a list's items, and one of a group's rows, which holds them until the end.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::ArrayAggAccumulator;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;

use super::kernel::on_columns;
use super::lists::{item_type, plain};
use super::statistics::{Method, OF_BOTH, OF_LISTS, OF_ROWS, Statistic};

#[derive(Debug)]
struct Collected {
    name: String,
    statistic: &'static Statistic,
    signature: Signature,
}

impl Collected {
    fn new(prefix: &str, statistic: &'static Statistic) -> Self {
        let arguments = if let Method::WithNumber(..) = statistic.method { 2 } else { 1 };
        let signature = Signature::any(arguments, Volatility::Immutable);
        Self { name: format!("{prefix}{}", statistic.name), statistic, signature }
    }
}

pub fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    OF_LISTS.iter().chain(&OF_BOTH).map(|statistic| ScalarUDF::from(Collected::new("list_", statistic)).into())
}

pub fn aggregates() -> impl Iterator<Item = Arc<AggregateUDF>> {
    OF_ROWS.iter().chain(&OF_BOTH).map(|statistic| AggregateUDF::from(Collected::new("", statistic)).into())
}

impl PartialEq for Collected {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Collected {}

impl Hash for Collected {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Collected {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.statistic.result_type(&item_type(&types[0])))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_columns(&call, |given| {
            let lists = plain(&given[0])?;
            let result = self.statistic.result_type(&lists.value_type());
            let of_list = |items: Option<ArrayRef>| {
                items.map_or_else(|| Ok(new_null_array(&result, 1)), |items| self.statistic.of(&items, 0.0))
            };
            let rows = lists.iter().map(of_list).chain([Ok(new_empty_array(&result))]).collect::<Result<Vec<_>>>()?;
            Ok(concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
        })
    }
}

impl AggregateUDFImpl for Collected {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.statistic.result_type(&types[0]))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        if self.name == "entropy" { Ok(0.0.into()) } else { ScalarValue::try_from(data_type) }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let values = DataType::new_list(arguments.input_fields[0].data_type().clone(), true);
        Ok(vec![Field::new(format!("{}[values]", arguments.name), values, true).into()])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let constant = |given: &Literal| f64::try_from(given.value().cast_to(&DataType::Float64).ok()?).ok();
        let number = arguments.exprs.get(1).map_or(Some(0.0), |given| constant(given.downcast_ref()?));
        let number = number
            .ok_or_else(|| plan_datafusion_err!("the second argument of {} must be a constant number", self.name))?;
        let values = ArrayAggAccumulator::try_new(arguments.expr_fields[0].data_type(), true)?;
        Ok(Box::new(Values { statistic: self.statistic, number, values }))
    }
}

#[derive(Debug)]
struct Values {
    statistic: &'static Statistic,
    number: f64,
    values: ArrayAggAccumulator,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.update_batch(&values[..1])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.values.merge_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.values.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        crate::resources::check()?;
        let all = plain(&self.values.evaluate()?.to_array()?)?.value(0);
        ScalarValue::try_from_array(&self.statistic.of(&all, self.number)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.size()
    }
}
