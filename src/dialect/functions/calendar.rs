//! Arithmetic on times that DataFusion lacks or gets wrong: fields of a duration, bins, and a time of day plus a span.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, IntervalMonthDayNanoArray, Time64NanosecondArray};
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use chrono::{DateTime, Datelike, Months, Utc};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, lit};

use super::kernel::{Kernel, converted, integers, on_columns};
use super::time_parts::usual_name;
use crate::dialect::rules::{NANOS_PER_DAY, is_span, unit_nanos};

pub const DAY: i128 = NANOS_PER_DAY as i128;
pub const SECOND: i128 = 1_000_000_000;

pub static SHIFTED_TIME: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("shifted_time", |of| of[0].clone(), shift));

/// A time of day plus or minus a span. It goes round at midnight.
pub fn shifted_time(time: Expr, span: Expr, is_plus: bool) -> Expr {
    SHIFTED_TIME.call(vec![time, span, lit(if is_plus { 1_i64 } else { -1 })])
}

fn shift(given: &[ArrayRef]) -> Result<ArrayRef> {
    let times = integers(&converted(&given[0], &DataType::Time64(TimeUnit::Nanosecond))?)?;
    let spans = intervals(&given[1])?;
    let signs = integers(&given[2])?;
    let shifted = times.iter().zip(&spans).zip(&signs).map(|((time, span), sign)| {
        Some((time? + sign? * (span?.nanoseconds % NANOS_PER_DAY)).rem_euclid(NANOS_PER_DAY))
    });
    Ok(Arc::new(shifted.collect::<Time64NanosecondArray>()))
}

pub fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("a time is out of range")
}

/// Timestamps as nanoseconds since 1970, or durations as nanoseconds.
pub fn nanos(values: &ArrayRef) -> Result<Vec<Option<i128>>> {
    let unit = match values.data_type() {
        DataType::Duration(unit) => unit_nanos(&DataType::Timestamp(*unit, None)),
        other => unit_nanos(other),
    };
    Ok(integers(values)?.iter().map(|count| Some(i128::from(count?) * unit?)).collect())
}

/// The counts of `unit` nanoseconds, rounded down.
pub fn counts(nanos: Vec<Option<i128>>, unit: i128) -> Result<ArrayRef> {
    let count = |nanos: i128| i64::try_from(nanos.div_euclid(unit)).map_err(|_| out_of_range());
    Ok(Arc::new(nanos.into_iter().map(|nanos| nanos.map(count).transpose()).collect::<Result<Int64Array>>()?))
}

/// A duration's whole days become days, as in PostgreSQL's difference of two times.
pub fn intervals(spans: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    if !matches!(spans.data_type(), DataType::Duration(_)) {
        let spans = converted(spans, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        return Ok(spans.as_primitive::<IntervalMonthDayNanoType>().clone());
    }
    let interval = |nanos: i128| {
        let days = i32::try_from(nanos / DAY).map_err(|_| out_of_range())?;
        Ok(IntervalMonthDayNano::new(0, days, (nanos % DAY) as i64))
    };
    nanos(spans)?.into_iter().map(|nanos| nanos.map(interval).transpose()).collect()
}

/// Gives the constant part of a call its usual name.
fn with_usual_part(call: &mut ScalarFunctionArgs) -> String {
    let ColumnarValue::Scalar(written) = &call.args[0] else { return String::new() };
    let Some(part) = written.try_as_str().flatten().map(usual_name) else { return String::new() };
    call.args[0] = ColumnarValue::Scalar(part.as_str().into());
    part
}

pub fn date_part(stock: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let part = with_usual_part(&mut call);
    let field = |name: &str| {
        let args = vec![ColumnarValue::Scalar(name.into()), call.args[1].clone()];
        integers(&date_part(stock, ScalarFunctionArgs { args, ..call.clone() })?.into_array(call.number_rows)?)
    };
    // The first century of a date begins with the year 1. An interval has no such start.
    let counted = |year: i64, years: i64| match year {
        _ if is_span(&call.args[1].data_type()) => year / years,
        1.. => (year - 1) / years + 1,
        _ => year / years - 1,
    };
    let derived: Int64Array = match part.as_str() {
        "decade" => field("year")?.unary(|year| year / 10),
        "century" => field("year")?.unary(|year| counted(year, 100)),
        "millennium" => field("year")?.unary(|year| counted(year, 1000)),
        "era" => field("year")?.unary(|year| i64::from(year > 0)),
        "yearweek" => arrow::compute::binary(&field("isoyear")?, &field("week")?, |year: i64, week: i64| {
            year * 100 + if year > 0 { week } else { -week }
        })?,
        _ => return stored_part(stock, call),
    };
    Ok(converted(&(Arc::new(derived) as ArrayRef), call.return_type())?.into())
}

fn stored_part(stock: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !is_span(&call.args[1].data_type()) {
        return stock.invoke_with_args(call);
    }
    let spans = intervals(&call.args[1].to_array(call.number_rows)?)?;
    let is_epoch = |part: &str| part.trim_matches(['\'', '"']).eq_ignore_ascii_case("epoch");
    if matches!(&call.args[0], ColumnarValue::Scalar(part) if part.try_as_str().flatten().is_some_and(is_epoch)) {
        let seconds: Float64Array = spans.unary(|span| {
            let days = f64::from(span.months / 12) * 365.25 + f64::from(span.months % 12) * 30.0 + f64::from(span.days);
            days * 86_400.0 + span.nanoseconds as f64 / 1e9
        });
        return Ok(ColumnarValue::Array(Arc::new(seconds)));
    }
    call.args[1] = ColumnarValue::Array(Arc::new(spans));
    stock.invoke_with_args(call)
}

/// DataFusion's rounds a constant before 1970 up, and fails outside the years 1678 to 2261. The calendar repeats itself,
/// weekdays too, so a far time is moved into those years and back, unless the rules of a zone would change with it.
pub fn date_trunc(stock: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    const CYCLE: i128 = 146_097 * DAY;
    with_usual_part(&mut call);
    let times = call.args[1].to_array(call.number_rows)?;
    let rows = call.number_rows;
    let own = times.data_type();
    let has_no_rules = matches!(own, DataType::Timestamp(_, zone) if zone.as_deref().is_none_or(|name| ["UTC", "+00:00"].contains(&name)));
    let (true, Some(unit)) = (has_no_rules, unit_nanos(own)) else {
        // DataFusion overflows in the first year that nanoseconds reach, and in their last day.
        let reach = i128::from(i64::MIN) + 367 * DAY..i128::from(i64::MAX) - DAY;
        if matches!(own, DataType::Timestamp(..)) && nanos(&times)?.iter().flatten().any(|time| !reach.contains(time)) {
            return Err(out_of_range());
        }
        call.args[1] = times.into();
        return stock.invoke_with_args(call);
    };
    let given = nanos(&times)?;
    let shift = |time: i128| (time + CYCLE / 2).div_euclid(CYCLE) * CYCLE;
    let near = given.iter().map(|time| time.map(|time| time - shift(time))).collect();
    call.args[1] = converted(&counts(near, unit)?, own)?.into();
    let cut = nanos(&stock.invoke_with_args(call)?.into_array(rows)?)?;
    let far = cut.into_iter().zip(given).map(|(cut, time)| Some(cut? + shift(time?))).collect();
    Ok(converted(&counts(far, unit)?, own)?.into())
}

/// `date_bin(stride, time, origin)`. DataFusion's overflows outside the years 1678 to 2261.
pub fn date_bin(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let (DataType::Timestamp(..), Some(unit)) = (call.return_type(), unit_nanos(call.return_type())) else {
        return stock.invoke_with_args(call);
    };
    on_columns(&call, |given| {
        let origins = given.get(2).map_or_else(|| Ok(vec![Some(0); given[1].len()]), nanos)?;
        let strides = intervals(&given[0])?;
        let rows = strides.iter().zip(nanos(&given[1])?.into_iter().zip(origins));
        let starts = rows.map(|row| match row {
            (Some(stride), (Some(time), Some(origin))) => bin_start(stride, time, origin).map(Some),
            _ => Ok(None),
        });
        counts(starts.collect::<Result<_>>()?, unit)
    })
}

pub fn bin_start(stride: IntervalMonthDayNano, time: i128, origin: i128) -> Result<i128> {
    match (stride.months, i128::from(stride.days) * DAY + i128::from(stride.nanoseconds)) {
        (0, length @ 1..) => Ok(time - (time - origin).rem_euclid(length)),
        (months @ 1.., 0) => month_bin_start(months, time, origin).ok_or_else(out_of_range),
        _ => exec_err!("date_bin needs a stride above zero, of months alone or without months"),
    }
}

fn month_bin_start(stride: i32, time: i128, origin: i128) -> Option<i128> {
    let moment = |nanos: i128| DateTime::<Utc>::from_timestamp(nanos.div_euclid(SECOND).try_into().ok()?, 0);
    let month = |at: DateTime<Utc>| at.year() * 12 + at.month0() as i32;
    let first = moment(origin)?;
    let start = |months: i32| {
        let shift = Months::new(months.unsigned_abs());
        let at = if months < 0 { first.checked_sub_months(shift) } else { first.checked_add_months(shift) }?;
        Some(i128::from(at.timestamp()) * SECOND + origin.rem_euclid(SECOND))
    };
    let months = (month(moment(time)?) - month(first)).div_euclid(stride).checked_mul(stride)?;
    start(months).filter(|start| *start <= time).or_else(|| start(months.checked_sub(stride)?))
}
