//! DataFusion lets a sum of 64-bit integers or of wide decimals wrap around. Here it is added in 128 bits, and a total
//! that does not fit its type fails. For integers, the outcome does not depend on the order of the rows.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, ExprSchemable, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility, WindowFunctionDefinition, cast,
};

const WIDE: DataType = DataType::Decimal128(38, 0);
/// DataFusion gives a decimal sum ten more digits, if there are that many.
const MOST_SAFE_DIGITS: u8 = 28;
/// It is no decimal, and stays once a total has reached it.
const OVERFLOWED: i128 = i128::MAX;

/// For signed integers, unsigned ones, and decimals.
pub(super) static CHECKED_SUMS: LazyLock<[Arc<AggregateUDF>; 3]> = LazyLock::new(|| {
    [
        ("checked_sum", Some(DataType::Int64)),
        ("checked_unsigned_sum", Some(DataType::UInt64)),
        ("checked_decimal_sum", None),
    ]
    .map(|(name, integer)| {
        AggregateUDF::from(Sum { name, integer, signature: Signature::any(1, Volatility::Immutable) }).into()
    })
});

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &mut call.params.args),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return expr,
        },
        _ => return expr,
    };
    if function.name() == "sum"
        && let [argument] = arguments.as_mut_slice()
    {
        match argument.get_type(schema) {
            Ok(integer @ (DataType::Int64 | DataType::UInt64)) => {
                *function = CHECKED_SUMS[usize::from(integer == DataType::UInt64)].clone();
                *argument = cast(std::mem::take(argument), WIDE);
            }
            Ok(DataType::Decimal128(digits, _)) if digits > MOST_SAFE_DIGITS => *function = CHECKED_SUMS[2].clone(),
            _ => {}
        }
    }
    expr
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    name: &'static str,
    integer: Option<DataType>,
    signature: Signature,
}

fn add(total: i128, value: i128) -> i128 {
    total.checked_add(value).filter(|_| total != OVERFLOWED && value != OVERFLOWED).unwrap_or(OVERFLOWED)
}

/// Totals travel between the phases of an aggregation as [`WIDE`], whatever their scale.
fn partial(totals: impl IntoIterator<Item = Option<i128>>) -> ArrayRef {
    Arc::new(Decimal128Array::from_iter(totals).with_data_type(WIDE))
}

fn finished(totals: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let cure = if to.is_integer() { "DECIMAL(38, 0)" } else { "DOUBLE" };
    let overflow = |_| ArrowError::ArithmeticOverflow(format!("a sum does not fit {to}: cast to {cure} first"));
    let decimals = totals.as_primitive::<Decimal128Type>();
    decimals.validate_decimal_precision(38).map_err(overflow)?;
    Ok(match to.is_integer() {
        true => cast_with_options(totals, to, &CastOptions { safe: false, ..Default::default() }).map_err(overflow)?,
        false => Arc::new(decimals.clone().with_data_type(to.clone())),
    })
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match (types, &self.integer) {
            ([DataType::Decimal128(_, 0)], Some(integer)) => Ok(integer.clone()),
            ([DataType::Decimal128(_, scale)], None) => Ok(DataType::Decimal128(38, *scale)),
            _ => plan_err!("{} takes a decimal; use sum", self.name),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let data_type = if arguments.is_distinct { DataType::new_list(WIDE, true) } else { WIDE };
        Ok(vec![Field::new(format!("{}[sum]", arguments.name), data_type, true).into()])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (to, counts) = (arguments.return_type().clone(), arguments.is_distinct.then(HashMap::new));
        Ok(Box::new(Total { to, sum: 0, values: 0, counts }))
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals { to: arguments.return_type().clone(), sums: Vec::new(), has_values: Vec::new() }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Total {
    to: DataType,
    sum: i128,
    values: u64,
    /// For a sum of distinct values, how often each is in the frame.
    counts: Option<HashMap<i128, u64>>,
}

impl Total {
    fn current(&self) -> ArrayRef {
        partial([(self.values > 0).then_some(self.sum)])
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Decimal128Type>().iter().flatten() {
            if self.counts.as_mut().is_none_or(|counts| *counts.entry(value).and_modify(|n| *n += 1).or_insert(1) == 1)
            {
                (self.sum, self.values) = (add(self.sum, value), self.values + 1);
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Decimal128Type>().iter().flatten() {
            let was_last = |counts: &mut HashMap<_, u64>| {
                *counts.entry(value).and_modify(|n| *n -= 1).or_default() == 0 && counts.remove(&value).is_some()
            };
            if self.counts.as_mut().is_none_or(was_last) {
                (self.sum, self.values) = (add(self.sum, value.saturating_neg()), self.values - 1);
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(sets) => sets.iter().flatten().try_for_each(|set| self.update_batch(&[set])),
            None => self.update_batch(states),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![match &self.counts {
            Some(counts) => {
                SingleRowListArrayBuilder::new(partial(counts.keys().copied().map(Some))).build_list_scalar()
            }
            None => ScalarValue::try_from_array(&self.current(), 0)?,
        }])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&finished(&self.current(), &self.to)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.counts.as_ref().map_or(0, |counts| counts.capacity() * 33)
    }
}

/// One total for each group.
struct Totals {
    to: DataType,
    sums: Vec<i128>,
    has_values: Vec<bool>,
}

type Filter<'a> = Option<&'a BooleanArray>;

fn is_kept(filter: Filter, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl GroupsAccumulator for Totals {
    fn update_batch(&mut self, values: &[ArrayRef], groups: &[usize], filter: Filter, count: usize) -> Result<()> {
        self.sums.resize(count, 0);
        self.has_values.resize(count, false);
        let values = values[0].as_primitive::<Decimal128Type>();
        for (row, (value, group)) in values.values().iter().zip(groups).enumerate() {
            if values.is_valid(row) && is_kept(filter, row) {
                (self.sums[*group], self.has_values[*group]) = (add(self.sums[*group], *value), true);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], filter: Filter, count: usize) -> Result<()> {
        self.update_batch(states, groups, filter, count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Filter) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<Decimal128Type>().iter().enumerate();
        Ok(vec![partial(values.map(|(row, value)| value.filter(|_| is_kept(filter, row))))])
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (sums, has_values) = (emit.take_needed(&mut self.sums), emit.take_needed(&mut self.has_values));
        Ok(vec![Arc::new(Decimal128Array::new(sums.into(), Some(has_values.into())).with_data_type(WIDE))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        finished(&self.state(emit)?[0], &self.to)
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.has_values.capacity()
    }
}
