//! Tells what the text in a CSV file's cells stands for. Whatever would not come back as it was written stays text.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use regex::Regex;

use crate::model::files::is_plain_integer;

/// A DOUBLE holds each whole number up to this.
const EXACT_AS_FLOAT: u64 = 1 << 53;
/// Programs print a DOUBLE with at most so many.
const FLOAT_DIGITS: usize = 17;

/// An exponent needs a point or a sign, or an id such as `12E3` would be a number.
static FLOAT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})$").ok());
static WITH_DECIMAL_COMMA: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+([eE][-+][0-9]+)?)?$").ok());
static WITH_GROUPING_COMMAS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$").ok());

fn fits(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    #[value(name = ".")]
    Point,
    #[value(name = ",")]
    Comma,
}

/// The cell without spaces around it, and with a number spelled as SQL does.
pub fn normal_form(cell: &str, mark: Option<DecimalMark>) -> Cow<'_, str> {
    let cell = cell.trim();
    match mark {
        Some(DecimalMark::Comma) if fits(&WITH_DECIMAL_COMMA, cell) => cell.replace('.', "").replace(',', ".").into(),
        Some(DecimalMark::Point) if fits(&WITH_GROUPING_COMMAS, cell) => cell.replace(',', "").into(),
        _ => cell.into(),
    }
}

/// What all of a column's cells so far are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    Nothing,
    Boolean,
    Integer,
    /// One that a DOUBLE would round.
    LargeInteger,
    Float,
    /// Numbers with a comma, of which nobody has said what it means.
    CommaNumber,
    Date,
    Timestamp,
    ZonedTimestamp,
    Text,
}

fn is_float(text: &str) -> bool {
    let digits = text.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
    fits(&FLOAT, text) && digits.trim_matches('0').len() <= FLOAT_DIGITS && text.parse().is_ok_and(f64::is_finite)
}

/// Only as ISO 8601 writes them, to the microsecond.
fn time_content(text: &str) -> Option<Content> {
    let (date, rest) = text.split_at_checked(10)?;
    let is_date = NaiveDate::parse_from_str(date, "%F").is_ok_and(|day| day.to_string() == date);
    let fraction = rest.split_once('.').map_or(0, |(_, after)| after.bytes().take_while(u8::is_ascii_digit).count());
    let is_local = |format| rest.len() >= 9 && NaiveDateTime::parse_from_str(text, format).is_ok();
    if !is_date || fraction > 6 {
        None
    } else if rest.is_empty() {
        Some(Content::Date)
    } else if is_local("%F %T%.f") || is_local("%FT%T%.f") {
        Some(Content::Timestamp)
    } else {
        DateTime::parse_from_rfc3339(text).ok().map(|_| Content::ZonedTimestamp)
    }
}

impl Content {
    fn of(cell: &str, mark: Option<DecimalMark>) -> Self {
        let text = normal_form(cell, mark);
        if text.is_empty() {
            Self::Nothing
        } else if is_plain_integer(&text) {
            let is_small = text.parse::<i64>().is_ok_and(|number| number.unsigned_abs() <= EXACT_AS_FLOAT);
            if is_small { Self::Integer } else { Self::LargeInteger }
        } else if is_float(&text) && (mark != Some(DecimalMark::Comma) || cell.contains(',')) {
            Self::Float
        } else if mark.is_none()
            && text.contains(',')
            && (fits(&WITH_DECIMAL_COMMA, &text) || fits(&WITH_GROUPING_COMMAS, &text))
        {
            Self::CommaNumber
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            Self::Boolean
        } else {
            time_content(&text).unwrap_or(Self::Text)
        }
    }

    pub fn add(&mut self, cell: &str, mark: Option<DecimalMark>) {
        use Content as C;
        if *self == C::Text {
            return;
        }
        *self = match (*self, Self::of(cell, mark)) {
            (earlier, next) if earlier == next => next,
            (C::Nothing, only) | (only, C::Nothing) => only,
            (C::Integer, wider @ (C::LargeInteger | C::Float | C::CommaNumber)) => wider,
            (wider @ (C::LargeInteger | C::Float | C::CommaNumber), C::Integer) => wider,
            (C::Float, C::CommaNumber) | (C::CommaNumber, C::Float) => C::CommaNumber,
            (C::Date, C::Timestamp) | (C::Timestamp, C::Date) => C::Timestamp,
            _ => C::Text,
        };
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer | Self::LargeInteger => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::ZonedTimestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Nothing | Self::CommaNumber | Self::Text => DataType::Utf8,
        }
    }
}
