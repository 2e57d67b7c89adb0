//! DataFusion drops a literal's offset, and takes a time without a zone for one in the other side's zone or in UTC.
//! Here an offset counts wherever a zone is involved, and a time without a zone is on the session's wall clock.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDateTime};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, cast};

use crate::error::Result;
use crate::model::time::{Written, Zone};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub fn unit_nanos(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(86_400 * NANOS_PER_SECOND),
        DataType::Date64 => Some(1_000_000),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => Some(match unit {
            TimeUnit::Second => NANOS_PER_SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

pub fn is_zoned(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

pub fn is_time_of_day(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

fn nanos(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * NANOS_PER_SECOND + i128::from(time.and_utc().timestamp_subsec_nanos())
}

fn stored_nanos(value: &ScalarValue) -> Option<i128> {
    let is_narrow = matches!(value.data_type(), DataType::Date32 | DataType::Time32(_));
    let count = value
        .cast_to(if is_narrow { &DataType::Int32 } else { &DataType::Int64 })
        .ok()?
        .cast_to(&DataType::Int64)
        .ok()?;
    Some(i128::from(i64::try_from(count).ok()?) * unit_nanos(&value.data_type())?)
}

/// The constant in nanoseconds on the scale of `column`: from the epoch, from a wall clock's 1970, or from midnight.
pub fn nanos_for(constant: &ScalarValue, column: &DataType, zone: &Zone) -> Result<Option<i128>> {
    let own = constant.data_type();
    let text = constant.try_as_str().flatten();
    if is_time_of_day(column) {
        let time = text.and_then(|_| constant.cast_to(&DataType::Time64(TimeUnit::Nanosecond)).ok());
        return Ok(time.as_ref().or(is_time_of_day(&own).then_some(constant)).and_then(stored_nanos));
    }
    let written = match (text, unit_nanos(&own).filter(|_| !is_time_of_day(&own))) {
        (Some(text), _) => Written::parse(text),
        (None, Some(_)) if is_zoned(&own) == is_zoned(column) => return Ok(stored_nanos(constant)),
        (None, Some(_)) => stored_nanos(constant).and_then(|nanos| {
            let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
            let instant = DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?;
            Some(if is_zoned(&own) { Written::Instant(instant) } else { Written::Local(instant.naive_utc()) })
        }),
        (None, None) => None,
    };
    let on_scale = |written: Written| {
        Ok(nanos(if is_zoned(column) { written.instant(zone)?.naive_utc() } else { written.wall_clock(zone) }))
    };
    written.map(on_scale).transpose()
}

/// The text and type of `TIMESTAMP '...'`, or of a cast of text to a timestamp.
pub fn written_timestamp(expr: &Expr) -> Option<(&ScalarValue, &DataType)> {
    let Expr::Cast(Cast { expr, field }) = expr else { return None };
    let text = expr.as_literal().filter(|value| value.data_type().is_string())?;
    matches!(field.data_type(), DataType::Timestamp(..)).then_some((text, field.data_type()))
}

/// A zoned value of the same instant, for a value on the session's wall clock.
pub fn in_session_zone(expr: Expr, unit: TimeUnit, zone: &Zone) -> Expr {
    cast(cast(expr, DataType::Timestamp(unit, None)), DataType::Timestamp(unit, Some(zone.name().into())))
}

/// The text of a time as a type without a zone reads it: `10:00+02` is 10:00.
pub fn local_part(text: &str) -> &str {
    let text = text.trim();
    let clock = text.find(':').unwrap_or(text.len());
    text[clock..].find(['+', '-', 'Z', 'z']).map_or(text, |offset| text[..clock + offset].trim_end())
}

pub fn without_offset(text: &ScalarValue) -> ScalarValue {
    match text.try_as_str().flatten() {
        Some(whole) if local_part(whole) != whole.trim() => local_part(whole).into(),
        _ => text.clone(),
    }
}
