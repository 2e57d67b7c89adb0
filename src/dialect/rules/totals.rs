//! The running totals behind the checked `sum` and `avg` of `sums`.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, UInt64Array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, UInt64Type};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

/// Totals travel between the phases of an aggregation as this type, whatever their scale.
pub(super) const WIDE: DataType = DataType::Decimal128(38, 0);
/// It is no decimal, and stays once a total has reached it.
const OVERFLOWED: i128 = i128::MAX;

fn add(total: i128, value: i128) -> i128 {
    total.checked_add(value).filter(|_| total != OVERFLOWED && value != OVERFLOWED).unwrap_or(OVERFLOWED)
}

fn widened(values: &ArrayRef) -> Result<Decimal128Array> {
    Ok(match values.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.clone(),
        None => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from),
    })
}

/// What is made of a total and the number of values in it.
#[derive(Debug)]
pub(super) struct Answer {
    pub to: DataType,
    /// For a mean: the power of ten that gives it its further decimal places.
    pub mean_factor: Option<i128>,
}

impl Answer {
    fn state(&self, sums: Vec<i128>, counts: Vec<u64>) -> Vec<ArrayRef> {
        let sums = Decimal128Array::new(sums.into(), Some(counts.iter().map(|count| *count > 0).collect()));
        let mut state: Vec<ArrayRef> = vec![Arc::new(sums.with_data_type(WIDE))];
        if self.mean_factor.is_some() {
            state.push(Arc::new(UInt64Array::from(counts)));
        }
        state
    }

    fn finish(&self, mut sums: Vec<i128>, counts: Vec<u64>) -> Result<ArrayRef> {
        let overflow = || {
            let cure = match self.to {
                DataType::Decimal128(..) => "cast to DOUBLE first",
                DataType::Duration(_) => "add up date_part('epoch', ...) instead",
                _ => "cast to DECIMAL(38, 0) first",
            };
            ArrowError::ArithmeticOverflow(format!("a sum does not fit {}: {cure}", self.to))
        };
        if let Some(factor) = self.mean_factor {
            for (sum, count) in sums.iter_mut().zip(&counts).filter(|(_, count)| **count > 0) {
                let scaled = sum.checked_mul(factor).filter(|_| *sum != OVERFLOWED).ok_or_else(overflow)?;
                *sum = scaled / i128::from(*count);
            }
        }
        let wide = self.state(sums, counts).swap_remove(0);
        let decimals = wide.as_primitive::<Decimal128Type>();
        decimals.validate_decimal_precision(38).map_err(|_| overflow())?;
        let checked = CastOptions { safe: false, ..Default::default() };
        let narrowed = |to: &DataType| cast_with_options(&wide, to, &checked).map_err(|_| overflow());
        Ok(match &self.to {
            DataType::Decimal128(..) => Arc::new(decimals.clone().with_data_type(self.to.clone())),
            DataType::Duration(_) => cast(&narrowed(&DataType::Int64)?, &self.to)?,
            integer => narrowed(integer)?,
        })
    }
}

/// The counts in a partial state. A sum's has none: it only matters whether its total is NULL.
fn counts_in(states: &[ArrayRef]) -> impl Fn(usize) -> u64 {
    let counts = states.get(1).map(|counts| counts.as_primitive::<UInt64Type>().clone());
    move |row| counts.as_ref().map_or(1, |counts| counts.value(row))
}

/// A running sum and count that fails where it would overflow.
#[derive(Debug)]
pub(super) struct Total {
    answer: Answer,
    sum: i128,
    count: u64,
    /// For distinct values.
    seen: Option<HashSet<i128>>,
}

impl Total {
    pub fn new(answer: Answer, is_distinct: bool) -> Self {
        Self { answer, sum: 0, count: 0, seen: is_distinct.then(HashSet::new) }
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in widened(&values[0])?.iter().flatten() {
            if self.seen.as_mut().is_none_or(|seen| seen.insert(value)) {
                self.sum = add(self.sum, value);
                self.count += 1;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if let Some(sets) = states[0].as_list_opt::<i32>() {
            return sets.iter().flatten().try_for_each(|set| self.update_batch(&[set]));
        }
        let count_of = counts_in(states);
        for (row, sum) in widened(&states[0])?.iter().enumerate() {
            if let Some(sum) = sum {
                self.sum = add(self.sum, sum);
                self.count += count_of(row);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        if let Some(seen) = &self.seen {
            let values = Decimal128Array::from_iter_values(seen.iter().copied()).with_data_type(WIDE);
            return Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()]);
        }
        let state = self.answer.state(vec![self.sum], vec![self.count]);
        state.iter().map(|part| ScalarValue::try_from_array(part, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.answer.finish(vec![self.sum], vec![self.count])?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.seen.as_ref().map_or(0, |seen| seen.capacity() * 17)
    }
}

/// One total for each group.
pub(super) struct Totals {
    answer: Answer,
    sums: Vec<i128>,
    counts: Vec<u64>,
}

impl Totals {
    pub fn new(answer: Answer) -> Self {
        Self { answer, sums: Vec::new(), counts: Vec::new() }
    }
}

type Filter<'a> = Option<&'a BooleanArray>;

fn is_added(values: &Decimal128Array, filter: Filter, row: usize) -> bool {
    values.is_valid(row) && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl GroupsAccumulator for Totals {
    /// A value is a partial total of one row.
    fn update_batch(&mut self, values: &[ArrayRef], groups: &[usize], filter: Filter, count: usize) -> Result<()> {
        self.merge_batch(&values[..1], groups, filter, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], filter: Filter, count: usize) -> Result<()> {
        self.sums.resize(count, 0);
        self.counts.resize(count, 0);
        let sums = widened(&states[0])?;
        if filter.is_none() && sums.null_count() == 0 && states.len() == 1 {
            for (sum, group) in sums.values().iter().zip(groups) {
                self.sums[*group] = add(self.sums[*group], *sum);
                self.counts[*group] += 1;
            }
            return Ok(());
        }
        let count_of = counts_in(states);
        for (row, (sum, group)) in sums.values().iter().zip(groups).enumerate() {
            if is_added(&sums, filter, row) {
                self.sums[*group] = add(self.sums[*group], *sum);
                self.counts[*group] += count_of(row);
            }
        }
        Ok(())
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Filter) -> Result<Vec<ArrayRef>> {
        let values = widened(&values[0])?;
        let counts = (0..values.len()).map(|row| u64::from(is_added(&values, filter, row)));
        Ok(self.answer.state(values.values().to_vec(), counts.collect()))
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(self.answer.state(emit.take_needed(&mut self.sums), emit.take_needed(&mut self.counts)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.answer.finish(emit.take_needed(&mut self.sums), emit.take_needed(&mut self.counts))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.counts.capacity() * size_of::<u64>()
    }
}
