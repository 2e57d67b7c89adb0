//! Times as a wall clock shows them, and the functions that count or print by that clock.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Offset, TimeZone, Utc};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::calendar::{DAY, SECOND, bin_start, counts, intervals, nanos, out_of_range};
use super::casts::cast;
use super::cells::{column_of, each, each_pair, floats};
use super::kernel::{Kernel, converted, integers, texts};
use super::lists::{places, plain};
use super::time_parts::usual_name;
use crate::dialect::rules::{is_span, unit_nanos};

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const INTERVAL: DataType = DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano);

/// A time without a zone has the offset 0.
type Moment = DateTime<FixedOffset>;

pub fn kernels() -> Vec<Kernel> {
    let count = |_: &[DataType]| DataType::Int64;
    let either = |of: &[DataType]| if of[0].is_integer() { TIMESTAMP } else { DataType::Int64 };
    // The rules add a third argument, a NULL in the session's zone, where the pattern has an offset.
    let parsed = |of: &[DataType]| of.get(2).cloned().unwrap_or(TIMESTAMP);
    let bucket = |of: &[DataType]| if unit_nanos(&of[1]).is_some() { of[1].clone() } else { TIMESTAMP };
    vec![
        Kernel::new("date_diff", 3..=3, count, |given| counted(given, boundaries)),
        Kernel::new("date_sub", 3..=3, count, |given| counted(given, whole_parts)),
        Kernel::new("age", 2..=2, |_| INTERVAL, |given| each_pair(moments(&given[0])?, moments(&given[1])?, age)),
        Kernel::new("last_day", 1..=1, |_| DataType::Date32, last_day),
        Kernel::new("strftime", 2..=2, |_| DataType::Utf8, strftime),
        Kernel::new("_strptime", 2..=3, parsed, |given| strptime(given, true)),
        Kernel::new("_try_strptime", 2..=3, parsed, |given| strptime(given, false)),
        Kernel::new("time_bucket", 2..=3, bucket, time_bucket),
        Kernel::new("epoch_ms", 1..=1, either, epoch_ms),
        Kernel::new("epoch_us", 1..=1, count, |given| epoch_counts(&given[0], 1000)),
        Kernel::new("epoch_ns", 1..=1, count, |given| counts(since_epoch(&given[0])?, 1)),
        Kernel::new("_make_timestamp", 6..=6, |_| TIMESTAMP, make_timestamp),
    ]
}

/// Of a date, a time, or text that spells one. An interval gives its length.
pub fn since_epoch(times: &ArrayRef) -> Result<Vec<Option<i128>>> {
    match times.data_type() {
        DataType::Date32 | DataType::Time32(_) => {
            let unit = unit_nanos(times.data_type()).unwrap_or(1);
            let counts = integers(&converted(times, &DataType::Int32)?)?;
            Ok(counts.iter().map(|count| Some(i128::from(count?) * unit)).collect())
        }
        span if is_span(span) => Ok(intervals(times)?.iter().map(|span| span.map(length)).collect()),
        time if unit_nanos(time).is_some() => nanos(times),
        DataType::Dictionary(_, values) => since_epoch(&converted(times, values)?),
        text if text.is_string() || text.is_null() => nanos(&cast(times, &TIMESTAMP)?),
        other => exec_err!("a date or a time is needed here, not {other}"),
    }
}

pub fn length(span: IntervalMonthDayNano) -> i128 {
    (30 * i128::from(span.months) + i128::from(span.days)) * DAY + i128::from(span.nanoseconds)
}

fn moments(times: &ArrayRef) -> Result<Vec<Option<Moment>>> {
    let zone: Tz = match times.data_type() {
        DataType::Timestamp(_, Some(zone)) => zone.parse()?,
        span if is_span(span) => return exec_err!("a date or a time is needed here, not an interval"),
        _ => "+00:00".parse()?,
    };
    let moment = |nanos: i128| {
        let seconds = nanos.div_euclid(SECOND).try_into().ok()?;
        let instant = DateTime::<Utc>::from_timestamp(seconds, nanos.rem_euclid(SECOND) as u32)?;
        let offset = zone.offset_from_utc_datetime(&instant.naive_utc()).fix();
        instant.naive_utc().checked_add_offset(offset).map(|_| instant.with_timezone(&offset))
    };
    since_epoch(times)?
        .into_iter()
        .map(|time| time.map(|time| moment(time).ok_or_else(out_of_range)).transpose())
        .collect()
}

fn instant(time: Moment) -> i128 {
    i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos())
}

fn on_wall(time: Moment) -> i128 {
    instant(time) + i128::from(time.offset().local_minus_utc()) * SECOND
}

/// What a part is counted in.
enum Unit {
    Months(i128),
    IsoYears,
    Days(i128),
    Nanos(i128),
}

fn unit_of(part: &str) -> Result<Unit> {
    Ok(match usual_name(part).as_str() {
        "millennium" => Unit::Months(12_000),
        "century" => Unit::Months(1200),
        "decade" => Unit::Months(120),
        "year" => Unit::Months(12),
        "isoyear" => Unit::IsoYears,
        "quarter" => Unit::Months(3),
        "month" => Unit::Months(1),
        "week" | "yearweek" => Unit::Days(7),
        "day" | "dow" | "isodow" | "doy" => Unit::Days(1),
        "hour" => Unit::Nanos(3600 * SECOND),
        "minute" => Unit::Nanos(60 * SECOND),
        "second" | "epoch" => Unit::Nanos(SECOND),
        "millisecond" => Unit::Nanos(1_000_000),
        "microsecond" => Unit::Nanos(1000),
        "nanosecond" => Unit::Nanos(1),
        _ => return exec_err!("'{part}' is no part of a time, as 'year', 'month', 'day' and 'hour' are"),
    })
}

fn counted(given: &[ArrayRef], count: fn(&Unit, Moment, Moment) -> i128) -> Result<ArrayRef> {
    let ends = moments(&given[1])?.into_iter().zip(moments(&given[2])?).map(|(start, end)| start.zip(end));
    each_pair(&texts(&given[0])?, ends, |part, (start, end)| {
        i64::try_from(count(&unit_of(part)?, start, end)).map_err(|_| out_of_range())
    })
}

fn month_number(time: Moment) -> i128 {
    i128::from(time.year()) * 12 + i128::from(time.month0())
}

/// How many starts of the part lie between the two.
fn boundaries(unit: &Unit, start: Moment, end: Moment) -> i128 {
    let between = |number: &dyn Fn(Moment) -> i128| number(end) - number(start);
    match unit {
        Unit::Months(months) => between(&|time| month_number(time).div_euclid(*months)),
        Unit::IsoYears => between(&|time| time.iso_week().year().into()),
        Unit::Days(days) => between(&|time| on_wall(time).div_euclid(DAY)) / days,
        Unit::Nanos(nanos) => between(&|time| instant(time).div_euclid(*nanos)),
    }
}

/// How many whole parts fit between the two.
fn whole_parts(unit: &Unit, start: Moment, end: Moment) -> i128 {
    if start > end {
        return -whole_parts(unit, end, start);
    }
    // A month is over on its last day, even if that is not the 31st.
    let due = (start.day().min(end.num_days_in_month().into()), start.time());
    let months = month_number(end) - month_number(start) - i128::from((end.day(), end.time()) < due);
    // In the hour that a clock repeats, the later time may show the earlier one.
    let months = months.max(0);
    match unit {
        Unit::Months(each) => months / each,
        Unit::IsoYears => months / 12,
        Unit::Days(days) => (on_wall(end) - on_wall(start)) / (days * DAY),
        Unit::Nanos(nanos) => (instant(end) - instant(start)) / nanos,
    }
}

/// Field by field. Days are borrowed from the earlier time's month, as in PostgreSQL.
fn age(later: Moment, earlier: Moment) -> Result<IntervalMonthDayNano> {
    if later < earlier {
        return age(earlier, later).map(IntervalMonthDayNano::wrapping_neg);
    }
    let time = on_wall(later).rem_euclid(DAY) - on_wall(earlier).rem_euclid(DAY);
    let days = later.day() as i32 - earlier.day() as i32 - i32::from(time < 0);
    let months = month_number(later) - month_number(earlier) - i128::from(days < 0);
    let days = days.rem_euclid(if days < 0 { earlier.num_days_in_month().into() } else { i32::MAX });
    Ok(IntervalMonthDayNano::new(months as i32, days, time.rem_euclid(DAY) as i64))
}

fn last_day(given: &[ArrayRef]) -> Result<ArrayRef> {
    let days = each(moments(&given[0])?, |time| {
        Ok(on_wall(time).div_euclid(DAY) as i64 + i64::from(time.num_days_in_month()) - i64::from(time.day()))
    })?;
    converted(&days, &DataType::Int32)
}

/// DuckDB's fields, where chrono means something else by them.
fn chrono_pattern(pattern: &str, is_parsing: bool) -> String {
    let mut translated = String::new();
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        if letter != '%' {
            translated.push(letter);
            continue;
        }
        match letters.next() {
            Some('f' | 'g' | 'n') if is_parsing && translated.ends_with('.') => {
                translated.pop();
                translated.push_str("%.f");
            }
            Some('f') => translated.push_str("%6f"),
            Some('g') => translated.push_str("%3f"),
            Some('n') => translated.push_str("%9f"),
            Some('c') => translated.push_str("%Y-%m-%d %H:%M:%S"),
            Some('x') => translated.push_str("%Y-%m-%d"),
            Some('z') if is_parsing => translated.push_str("%#z"),
            Some('b' | 'h') if is_parsing => translated.push_str("%B"),
            other => translated.extend(['%'].into_iter().chain(other)),
        }
    }
    translated
}

fn strftime(given: &[ArrayRef]) -> Result<ArrayRef> {
    let is_pattern_first = given[0].data_type().is_string() && given[1].data_type().is_temporal();
    let (times, patterns) = if is_pattern_first { (&given[1], &given[0]) } else { (&given[0], &given[1]) };
    let zone = if let DataType::Timestamp(_, Some(zone)) = times.data_type() { zone.as_ref() } else { "" };
    let zone = if zone == "+00:00" { "UTC" } else { zone };
    each_pair(moments(times)?, &texts(patterns)?, |time, pattern| {
        let offset = if time.offset().local_minus_utc() % 3600 == 0 { "%:::z" } else { "%:z" };
        let pieces: Vec<_> = pattern
            .split("%%")
            .map(|piece| chrono_pattern(piece, false).replace("%z", offset).replace("%Z", zone))
            .collect();
        let mut text = String::new();
        write!(text, "{}", time.format(&pieces.join("%%")))
            .map_err(|_| exec_datafusion_err!("'{pattern}' is no pattern of strftime"))?;
        Ok(text)
    })
}

/// What the pattern leaves out is that of 1900-01-01 00:00.
fn parsed_time(text: &str, pattern: &str) -> Option<i64> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(chrono_pattern(pattern, true).trim())).ok()?;
    if let Some(seconds) = parsed.timestamp() {
        return seconds.checked_mul(1_000_000);
    }
    // chrono also takes a year with a sign, and then any number of digits.
    if parsed.year().is_some_and(|year| !(0..=9999).contains(&year)) {
        return None;
    }
    // chrono begins the century a year later than POSIX.
    if parsed.year_mod_100() == Some(69) && parsed.year().is_none() {
        _ = parsed.set_year_div_100(19);
    }
    // A field that is set already keeps its value.
    if parsed.to_naive_date().is_err() {
        if parsed.year_mod_100().is_none() {
            _ = parsed.set_year(1900);
        }
        if parsed.ordinal().is_none() {
            _ = parsed.set_month(1);
            _ = parsed.set_day(1);
        }
    }
    _ = parsed.set_ampm(false);
    _ = parsed.set_hour12(12);
    _ = parsed.set_minute(0);
    let local = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?);
    Some(local.and_utc().timestamp_micros() - i64::from(parsed.offset().unwrap_or(0)) * 1_000_000)
}

/// The second argument is a pattern, or a list of patterns to try.
fn strptime(given: &[ArrayRef], is_strict: bool) -> Result<ArrayRef> {
    let (patterns, ranges): (_, Vec<_>) = if given[1].data_type().is_list() {
        let lists = plain(&given[1])?;
        (texts(lists.values())?, places(&lists).collect())
    } else {
        let patterns = texts(&given[1])?;
        let ranges = (0..patterns.len()).map(|row| patterns.is_valid(row).then_some(row..row + 1)).collect();
        (patterns, ranges)
    };
    let parse = |(text, range): (Option<&str>, Option<std::ops::Range<usize>>)| {
        let Some((text, range)) = text.zip(range) else { return Ok(None) };
        let mut tried = range.filter(|place| patterns.is_valid(*place)).map(|place| patterns.value(place));
        if given.len() < 3 && tried.clone().any(|pattern| pattern.contains("%z")) {
            return exec_err!("a pattern with %z must be a constant");
        }
        if tried.clone().any(|pattern| pattern.replace("%%", "").contains("%Z")) {
            return exec_err!("strptime does not read a zone's name (%Z); parse the rest, and apply AT TIME ZONE");
        }
        match tried.find_map(|pattern| parsed_time(text, pattern)) {
            None if is_strict => exec_err!("'{text}' does not fit the pattern of strptime; try_strptime gives NULL"),
            found => Ok(found),
        }
    };
    column_of(texts(&given[0])?.iter().zip(ranges).map(parse))
}

/// `time_bucket(width, time [, origin or offset])`. Weeks begin on Monday.
fn time_bucket(given: &[ArrayRef]) -> Result<ArrayRef> {
    const START_OF_2000: i128 = 10_957 * DAY;
    let is_offset = given.get(2).is_none_or(|third| is_span(third.data_type()));
    let is_zone =
        |third: &ArrayRef| texts(third).is_ok_and(|all| all.iter().flatten().any(|text| text.parse::<Tz>().is_ok()));
    if given.get(2).is_some_and(|third| third.data_type().is_string() && is_zone(third)) {
        return exec_err!("time_bucket takes no zone; give it CAST(time AT TIME ZONE 'zone' AS TIMESTAMP)");
    }
    let thirds = given.get(2).map_or_else(|| Ok(vec![Some(0); given[1].len()]), since_epoch)?;
    if is_offset && given.len() > 2 && intervals(&given[2])?.iter().flatten().any(|offset| offset.months != 0) {
        return exec_err!("the offset of time_bucket can have no months; give an origin instead");
    }
    let widths = intervals(&given[0])?;
    let start = |((width, time), third): ((Option<IntervalMonthDayNano>, Option<i128>), Option<i128>)| {
        let Some(((width, time), third)) = width.zip(time).zip(third) else { return Ok(None) };
        let usual_origin = START_OF_2000 + if width.months == 0 { 2 * DAY } else { 0 };
        if is_offset {
            return Ok(Some(bin_start(width, time - third, usual_origin)? + third));
        }
        let into_month = |origin: i128| {
            let day = DateTime::<Utc>::from_timestamp((origin.div_euclid(SECOND)).try_into().ok()?, 0)?.day0();
            Some(origin.rem_euclid(DAY) + i128::from(day) * DAY)
        };
        let origin = third - if width.months == 0 { 0 } else { into_month(third).ok_or_else(out_of_range)? };
        bin_start(width, time, origin).map(Some)
    };
    let starts = widths.iter().zip(since_epoch(&given[1])?).zip(thirds).map(start).collect::<Result<_>>()?;
    let starts = counts(starts, unit_nanos(given[1].data_type()).unwrap_or(1000))?;
    if *given[1].data_type() == DataType::Date32 { converted(&starts, &DataType::Int32) } else { Ok(starts) }
}

/// A time's milliseconds since 1970, or the time of so many.
fn epoch_ms(given: &[ArrayRef]) -> Result<ArrayRef> {
    if given[0].data_type().is_integer() {
        return each(&integers(&given[0])?, |count| count.checked_mul(1000).ok_or_else(out_of_range));
    }
    epoch_counts(&given[0], 1_000_000)
}

/// DuckDB cuts them towards 1970.
fn epoch_counts(times: &ArrayRef, unit: i128) -> Result<ArrayRef> {
    counts(since_epoch(times)?.into_iter().map(|time| Some(time? / unit * unit)).collect(), unit)
}

fn make_timestamp(given: &[ArrayRef]) -> Result<ArrayRef> {
    let fields = given[..5].iter().map(integers).collect::<Result<Vec<_>>>()?;
    let micros = |own: &[i64], seconds: f64| {
        let small = |position: usize| u32::try_from(own[position]).ok();
        let date = NaiveDate::from_ymd_opt(own[0].try_into().ok()?, small(1)?, small(2)?)?;
        let minute = date.and_time(NaiveTime::from_hms_opt(small(3)?, small(4)?, 0)?).and_utc();
        (0.0..=60.0).contains(&seconds).then(|| minute.timestamp_micros() + (seconds * 1e6).round() as i64)
    };
    let row = |row: usize| fields.iter().map(|field| field.is_valid(row).then(|| field.value(row))).collect();
    each_pair((0..given[0].len()).map(row), &floats(&given[5])?, |own: Vec<i64>, seconds| {
        micros(&own, seconds).ok_or_else(|| exec_datafusion_err!("make_timestamp was given a field out of range"))
    })
}
