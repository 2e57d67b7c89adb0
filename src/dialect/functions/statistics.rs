//! Statistics of all values at once. `collected` offers each as `list_NAME`, and most as an aggregate function too.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, MapArray, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{sum_checked, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Fields};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::cells::floats;
use super::kernel::{converted, integers};
use super::lists::gathered;
use crate::dialect::rules::key_bytes;

/// One row, or None for NULL.
type Answer = Result<Option<ArrayRef>>;

/// How a statistic is computed. It sees no NULL.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    OfFloats(fn(&[f64]) -> Option<f64>),
    /// With its result's type, for the values' type.
    OfValues(fn(&DataType) -> DataType, fn(&ArrayRef) -> Answer),
    /// It also takes a constant number.
    WithNumber(fn(&DataType) -> DataType, fn(&ArrayRef, f64) -> Answer),
}

/// A function of many values.
#[derive(Debug)]
pub struct Statistic {
    pub name: &'static str,
    pub method: Method,
}

const fn of_floats(name: &'static str, compute: fn(&[f64]) -> Option<f64>) -> Statistic {
    Statistic { name, method: Method::OfFloats(compute) }
}

/// DataFusion has these as aggregate functions.
pub static OF_LISTS: [Statistic; 10] = [
    Statistic { name: "sum", method: Method::OfValues(sum_type, sum) },
    of_floats("avg", mean),
    of_floats("median", median),
    of_floats("var_pop", |all| moment(all, 2)),
    of_floats("var_samp", sample_variance),
    of_floats("stddev_pop", |all| Some(moment(all, 2)?.sqrt())),
    of_floats("stddev_samp", |all| Some(sample_variance(all)?.sqrt())),
    Statistic { name: "bit_and", method: Method::OfValues(DataType::clone, |all| bits(all, |a, b| a & b)) },
    Statistic { name: "bit_or", method: Method::OfValues(DataType::clone, |all| bits(all, |a, b| a | b)) },
    Statistic { name: "bit_xor", method: Method::OfValues(DataType::clone, |all| bits(all, |a, b| a ^ b)) },
];

pub static OF_BOTH: [Statistic; 9] = [
    of_floats("product", |all| all.iter().copied().reduce(|a, b| a * b)),
    of_floats("sem", |all| Some((moment(all, 2)? / all.len() as f64).sqrt())),
    of_floats("skewness", skewness),
    of_floats("kurtosis", kurtosis),
    of_floats("kurtosis_pop", excess),
    of_floats("mad", |all| {
        median(all).and_then(|middle| median(&all.iter().map(|x| (x - middle).abs()).collect::<Vec<_>>()))
    }),
    Statistic {
        name: "mode",
        method: Method::OfValues(DataType::clone, |all| Ok(commonest(all, 1)?.filter(|one| !one.is_empty()))),
    },
    Statistic { name: "entropy", method: Method::OfValues(|_| DataType::Float64, entropy) },
    Statistic { name: "histogram", method: Method::OfValues(|of| DataType::Map(entry(of), false), histogram) },
];

pub static OF_ROWS: [Statistic; 3] = [
    of_floats("fsum", careful_sum),
    Statistic { name: "quantile_disc", method: Method::WithNumber(DataType::clone, quantile) },
    Statistic { name: "approx_top_k", method: Method::WithNumber(|of| DataType::new_list(of.clone(), true), top) },
];

impl Statistic {
    pub fn result_type(&self, values: &DataType) -> DataType {
        let values = if let DataType::Dictionary(_, values) = values { values } else { values };
        match self.method {
            Method::OfFloats(_) => DataType::Float64,
            Method::OfValues(result, _) | Method::WithNumber(result, _) => result(values),
        }
    }

    /// One row.
    pub fn of(&self, values: &ArrayRef, number: f64) -> Result<ArrayRef> {
        let of = values.data_type();
        let values = if let DataType::Dictionary(_, of) = of { converted(values, of)? } else { values.clone() };
        let values = arrow::compute::filter(&values, &arrow::compute::is_not_null(&values)?)?;
        let answer = match self.method {
            Method::OfFloats(_) if !values.data_type().is_numeric() && !values.is_empty() => {
                return exec_err!("{} takes numbers, not {of}", self.name);
            }
            Method::OfFloats(compute) => compute(floats(&values)?.values()).map(one_float),
            Method::OfValues(_, compute) => compute(&values)?,
            Method::WithNumber(_, compute) => compute(&values, number)?,
        };
        let result = self.result_type(of);
        answer.map_or_else(|| Ok(arrow::array::new_null_array(&result, 1)), |answer| converted(&answer, &result))
    }
}

fn one_float(value: f64) -> ArrayRef {
    Arc::new(Float64Array::from(vec![value]))
}

fn sum_type(of: &DataType) -> DataType {
    match of {
        DataType::Decimal128(_, scale) => DataType::Decimal128(38, *scale),
        _ if of.is_numeric() && !of.is_integer() => DataType::Float64,
        _ => DataType::Int64,
    }
}

fn sum(values: &ArrayRef) -> Answer {
    let result = sum_type(values.data_type());
    if result == DataType::Float64 {
        return Ok(floats(values)?.values().iter().copied().reduce(|a, b| a + b).map(one_float));
    }
    if values.data_type().is_string() || values.data_type().is_temporal() {
        return exec_err!("list_sum takes numbers, not {}", values.data_type());
    }
    let exact = converted(values, if result.is_decimal() { &result } else { &DataType::Decimal128(38, 0) })?;
    let Some(total) = sum_checked(exact.as_primitive::<Decimal128Type>())? else { return Ok(None) };
    let total = arrow::array::Decimal128Array::from(vec![total]).with_data_type(exact.data_type().clone());
    total.validate_decimal_precision(38)?;
    Ok(Some(Arc::new(total)))
}

fn bits(values: &ArrayRef, combine: fn(i64, i64) -> i64) -> Answer {
    if !values.data_type().is_integer() && !values.is_empty() {
        return exec_err!("the bits of integers are needed here, not {}", values.data_type());
    }
    Ok(integers(values)?.values().iter().copied().reduce(combine).map(|all| Arc::new(Int64Array::from(vec![all])) as _))
}

/// Neumaier's sum, which carries what each addition rounds off.
fn careful_sum(values: &[f64]) -> Option<f64> {
    let add = |(total, lost): (f64, f64), value: &f64| {
        let next = total + value;
        (next, lost + if total.abs() >= value.abs() { (total - next) + value } else { (value - next) + total })
    };
    let (total, lost) = values.iter().fold((0.0, 0.0), add);
    (!values.is_empty()).then_some(if total.is_finite() { total + lost } else { total })
}

fn mean(values: &[f64]) -> Option<f64> {
    Some(careful_sum(values)? / values.len() as f64)
}

/// The mean of the distances from the mean, each to this power.
fn moment(values: &[f64], power: i32) -> Option<f64> {
    let middle = mean(values)?;
    Some(values.iter().map(|value| (value - middle).powi(power)).sum::<f64>() / values.len() as f64)
}

fn sample_variance(values: &[f64]) -> Option<f64> {
    let count = Some(values.len() as f64).filter(|count| *count > 1.0)?;
    Some(moment(values, 2)? * count / (count - 1.0))
}

fn skewness(values: &[f64]) -> Option<f64> {
    let count = Some(values.len() as f64).filter(|count| *count > 2.0)?;
    Some((count * (count - 1.0)).sqrt() / (count - 2.0) * moment(values, 3)? / moment(values, 2)?.powf(1.5))
}

fn excess(values: &[f64]) -> Option<f64> {
    Some(moment(values, 4)? / moment(values, 2).filter(|spread| *spread != 0.0)?.powi(2) - 3.0)
}

fn kurtosis(values: &[f64]) -> Option<f64> {
    let count = Some(values.len() as f64).filter(|count| *count > 3.0)?;
    Some((count - 1.0) * ((count + 1.0) * excess(values)? + 6.0) / ((count - 2.0) * (count - 3.0)))
}

fn median(values: &[f64]) -> Option<f64> {
    let mut sorted: Vec<_> = values.iter().map(|value| if value.is_nan() { f64::NAN } else { *value }).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    Some(sorted[sorted.len().checked_sub(1)? / 2].midpoint(sorted[sorted.len() / 2]))
}

/// The least value that this share of all is not above. A negative share counts from the greatest.
fn quantile(values: &ArrayRef, share: f64) -> Answer {
    if !(-1.0..=1.0).contains(&share) {
        return exec_err!("a quantile must be from 0 to 1");
    }
    let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
    let count = values.len() as f64;
    let nth = ((count - (count - share.abs() * count).floor()).max(1.0) as usize - 1).min(last);
    let keys = key_bytes(values)?;
    let mut rows: Vec<_> = (0..values.len()).collect();
    let nth = if share.is_sign_negative() { last - nth } else { nth };
    Ok(Some(values.slice(*rows.select_nth_unstable_by_key(nth, |row| keys.value(*row)).1, 1)))
}

/// How often one value comes.
struct Tally {
    row: u64,
    count: u64,
}

/// In the order of the values.
fn tallies(values: &ArrayRef) -> Result<Vec<Tally>> {
    let keys = key_bytes(values)?;
    let mut by_key = BTreeMap::new();
    for row in 0..keys.len() {
        by_key.entry(keys.value(row)).or_insert(Tally { row: row as u64, count: 0 }).count += 1;
    }
    Ok(by_key.into_values().collect())
}

/// Of two values that come equally often, the lesser is first.
fn commonest(values: &ArrayRef, most: usize) -> Answer {
    let mut tallies = tallies(values)?;
    tallies.sort_by_key(|tally| std::cmp::Reverse(tally.count));
    let rows = UInt64Array::from_iter_values(tallies.iter().take(most).map(|tally| tally.row));
    Ok(Some(take(values, &rows, None)?))
}

fn top(values: &ArrayRef, most: f64) -> Answer {
    if most < 1.0 {
        return exec_err!("approx_top_k needs a count of 1 or more");
    }
    let found = commonest(values, most as usize)?.filter(|found| !found.is_empty());
    found.map(|found| gathered(&found, [Some((0..found.len()).collect())].into_iter())).transpose()
}

fn entropy(values: &ArrayRef) -> Answer {
    let shares = tallies(values)?.into_iter().map(|tally| tally.count as f64 / values.len() as f64);
    Ok(Some(one_float(shares.fold(0.0, |sum, share| sum + share * share.recip().log2()))))
}

fn entry_fields(key: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), false), Field::new("value", DataType::UInt64, true)].into()
}

fn entry(key: &DataType) -> FieldRef {
    Field::new("entries", DataType::Struct(entry_fields(key)), false).into()
}

fn histogram(values: &ArrayRef) -> Answer {
    if values.is_empty() {
        return Ok(None);
    }
    let tallies = tallies(values)?;
    let keys = take(values, &UInt64Array::from_iter_values(tallies.iter().map(|tally| tally.row)), None)?;
    let counts = Arc::new(UInt64Array::from_iter_values(tallies.iter().map(|tally| tally.count)));
    let entries = StructArray::try_new(entry_fields(values.data_type()), vec![keys, counts], None)?;
    let offsets = OffsetBuffer::from_lengths([tallies.len()]);
    Ok(Some(Arc::new(MapArray::try_new(entry(values.data_type()), offsets, entries, None, false)?)))
}
