//! The functions that can make a large value of a small one. They reserve its memory before they make it.

use std::cell::Cell;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};

use super::kernel::{converted, texts};
use crate::model::types::array_bytes;
use crate::resources::{self, Use};

/// Less than this is as any other batch.
const UNRESERVED_BYTES: f64 = (16 << 20) as f64;
/// A plan is copied and printed many times, so a larger constant is left to be computed when it runs.
const FOLDED_BYTES: f64 = (1 << 20) as f64;

thread_local! {
    static IS_FOLDING: Cell<bool> = const { Cell::new(false) };
}

/// For the rewrites, which compute the constant parts of expressions.
pub fn while_folding<T>(rewrite: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_FOLDING.set(self.0);
        }
    }
    let _restore = Restore(IS_FOLDING.replace(true));
    rewrite()
}

/// A number for each row, or one for all. Floats cannot overflow.
struct PerRow(Float64Array);

impl PerRow {
    fn all(number: f64) -> Self {
        Self(vec![number].into())
    }

    fn of(numbers: &ArrayRef) -> Result<Self> {
        Ok(Self(converted(numbers, &DataType::Float64)?.as_primitive().clone()))
    }

    fn at(&self, row: usize) -> f64 {
        let row = row.min(self.0.len() - 1);
        if self.0.is_valid(row) { self.0.value(row) } else { 0.0 }
    }
}

fn sizes(values: &ArrayRef) -> Result<PerRow> {
    if values.data_type().is_string() {
        return PerRow::of(&length(values)?);
    }
    Ok(PerRow::all((array_bytes(values) / values.len()) as f64))
}

/// Times and intervals are in milliseconds.
fn positions(values: &ArrayRef) -> Result<PerRow> {
    const DAY: f64 = 86_400_000.0;
    if *values.data_type() == DataType::Interval(IntervalUnit::MonthDayNano) {
        let steps = values.as_primitive::<IntervalMonthDayNanoType>();
        return Ok(PerRow(steps.unary(|step| {
            (f64::from(step.months) * 30.0 + f64::from(step.days)) * DAY + step.nanoseconds as f64 / 1e6
        })));
    }
    if values.data_type().is_temporal() {
        let times = converted(values, &DataType::Timestamp(TimeUnit::Millisecond, None))?;
        return PerRow::of(&converted(&times, &DataType::Int64)?);
    }
    PerRow::of(values)
}

fn series_bytes(given: &[ArrayRef], rows: usize) -> Result<f64> {
    let (start, end) = match given {
        [end] => (PerRow::all(0.0), positions(end)?),
        _ => (positions(&given[0])?, positions(&given[1])?),
    };
    let step = given.get(2).map_or(Ok(PerRow::all(1.0)), positions)?;
    let has_all = |row: usize| given.iter().all(|values| values.is_valid(row.min(values.len() - 1)));
    let items = (0..rows).filter(|row| has_all(*row)).map(|row| (end.at(row) - start.at(row)) / step.at(row));
    Ok(8.0 * items.filter(|count| count.is_finite() && *count > 0.0).sum::<f64>())
}

fn replaced_bytes(given: &[ArrayRef], rows: usize) -> Result<f64> {
    let total = |count: &dyn Fn(usize) -> f64, each: &PerRow| (0..rows).map(|row| count(row) * each.at(row)).sum();
    let wholes = sizes(&given[0])?;
    let others = sizes(&given[2])?;
    let at_most: f64 = total(&|row| wholes.at(row), &others);
    if at_most <= FOLDED_BYTES {
        return Ok(at_most);
    }
    let wholes = texts(&given[0])?;
    let parts = texts(&given[1])?;
    let matches = |row: usize| match [&wholes, &parts].map(|all| all.value(row.min(all.len() - 1))) {
        [_, ""] => 0.0,
        [whole, part] => whole.matches(part).count() as f64,
    };
    Ok(total(&matches, &others))
}

fn result_bytes(name: &str, arguments: &[ColumnarValue]) -> Result<f64> {
    let given = arguments.iter().map(|argument| match argument {
        ColumnarValue::Array(values) => Ok(values.clone()),
        ColumnarValue::Scalar(value) => value.to_array(),
    });
    let given = given.collect::<Result<Vec<_>>>()?;
    let rows = given.iter().map(|values| values.len()).max().unwrap_or(0);
    let each = match name {
        _ if given.iter().any(|values| values.is_empty()) => return Ok(0.0),
        "range" | "generate_series" => return series_bytes(&given, rows),
        "replace" => return replaced_bytes(&given, rows),
        "repeat" | "array_repeat" => sizes(&given[0])?,
        "array_resize" => given.get(2).map_or(Ok(PerRow::all(8.0)), sizes)?,
        // A letter of the padding has up to four bytes.
        _ => PerRow::all(if given.len() > 2 { 2.0 } else { 1.0 }),
    };
    // An item takes its offset even if it is empty.
    let least = if name.starts_with("array_") { 4.0 } else { 0.0 };
    let counts = PerRow::of(&given[1])?;
    Ok((0..rows).map(|row| counts.at(row).max(0.0) * each.at(row).max(least)).sum())
}

pub fn grows(name: &str) -> bool {
    matches!(
        name,
        "repeat" | "lpad" | "rpad" | "replace" | "range" | "generate_series" | "array_repeat" | "array_resize"
    )
}

/// Computes the call of a function that [`grows`], if there is memory for its result.
pub fn within_memory(
    name: &str,
    call: ScalarFunctionArgs,
    compute: impl FnOnce(ScalarFunctionArgs) -> Result<ColumnarValue>,
) -> Result<ColumnarValue> {
    let bytes = result_bytes(name, &call.args)?;
    if IS_FOLDING.get() && bytes > FOLDED_BYTES {
        return resources_err!("{name} makes too large a constant");
    }
    if bytes <= UNRESERVED_BYTES {
        return compute(call);
    }
    // Most of them copy their result once.
    let reserved = Use::Values.reservation();
    reserved.try_grow((2.0 * bytes) as usize)?;
    resources::blocking(true, || compute(call))
}
