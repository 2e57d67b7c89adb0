//! `percentile_cont`, and `median` of doubles. DataFusion keeps only six digits of the fraction between two rows, and
//! lets the sum of the two overflow.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, TypeSignature, Volatility};
use datafusion::physical_expr::expressions::Literal;

pub static PERCENTILE: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    let forms = [1, 2].map(|count| TypeSignature::Exact(vec![DataType::Float64; count]));
    AggregateUDF::from(Percentile { signature: Signature::one_of(forms.into(), Volatility::Immutable) }).into()
});

/// Our own form of an aggregate function for this type of argument, or else the function itself.
pub fn own_aggregate(function: &Arc<AggregateUDF>, argument: &DataType) -> Arc<AggregateUDF> {
    let is_ours = match function.name() {
        "percentile_cont" => argument.is_numeric(),
        "median" => *argument == DataType::Float64,
        _ => false,
    };
    Arc::clone(if is_ours { &PERCENTILE } else { function })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile {
    signature: Signature,
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "exact_percentile"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    /// It sorts its own values.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![
            Field::new(format!("{}[values]", arguments.name), DataType::new_list(DataType::Float64, true), true).into(),
        ])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let fraction = match arguments.exprs.get(1).map(|given| given.downcast_ref::<Literal>().map(Literal::value)) {
            None => 0.5,
            Some(Some(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)))) => *fraction,
            Some(_) => return plan_err!("the fraction of percentile_cont must be a constant from 0 to 1"),
        };
        let is_descending = arguments.order_bys.first().is_some_and(|key| key.options.descending);
        Ok(Box::new(Values { fraction: if is_descending { 1.0 - fraction } else { fraction }, values: Vec::new() }))
    }
}

#[derive(Debug)]
struct Values {
    fraction: f64,
    values: Vec<f64>,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(Float64Array::from(self.values.clone()))).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(last) = self.values.len().checked_sub(1) else { return Ok(ScalarValue::Float64(None)) };
        let place = self.fraction * last as f64;
        let (_, low, higher) = self.values.select_nth_unstable_by(place as usize, f64::total_cmp);
        let high = higher.iter().copied().min_by(f64::total_cmp).unwrap_or(*low);
        let weight = place.fract();
        Ok(if weight == 0.0 || *low == high { *low } else { *low * (1.0 - weight) + high * weight }.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<f64>()
    }
}
