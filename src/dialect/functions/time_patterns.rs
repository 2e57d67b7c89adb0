//! Times to text and back by a pattern. A pattern with a `%` is strftime's, and one without is PostgreSQL's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, StringArray};
use arrow::datatypes::{DataType, Date32Type, Field};
use chrono::{NaiveDate, NaiveDateTime};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::functions::datetime::to_timestamp::ToTimestampNanosFunc;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl};

use super::calendar::{counts, nanos};
use super::kernel::{converted, on_columns, texts};
use super::kernel::{invoke_on, where_present};
use crate::dialect::rules::{is_span, unit_nanos};

/// PostgreSQL's fields, and strftime's. Of two with the same start, the longer is first.
const FIELDS: [(&str, &str); 25] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("FMMonth", "%B"),
    ("Month", ""),
    ("Mon", "%b"),
    ("FMMM", "%-m"),
    ("MM", "%m"),
    ("FMDay", "%A"),
    ("Dy", "%a"),
    ("DDD", "%j"),
    ("FMDD", "%-d"),
    ("DD", "%d"),
    ("IW", "%V"),
    ("Q", "%q"),
    ("ID", "%u"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("AM", "%p"),
    ("PM", "%p"),
];

fn strftime_pattern(pattern: &str) -> Result<String> {
    if pattern.contains('%') {
        return Ok(pattern.into());
    }
    let mut translated = String::new();
    for (position, mut rest) in pattern.split('"').enumerate() {
        let is_quoted = position % 2 == 1;
        while let Some(letter) = rest.chars().next() {
            // The case of a name shows in the result, and that of a number's field does not.
            let starts = |field: &str, ours: &str| {
                let is_number = !matches!(ours, "%B" | "%b" | "%A" | "%a" | "%p");
                rest.starts_with(field) || (is_number && rest.starts_with(&field.to_lowercase()))
            };
            match FIELDS.iter().find(|(field, ours)| !is_quoted && starts(field, ours)) {
                Some((field, ours)) if !ours.is_empty() => {
                    translated.push_str(ours);
                    rest = &rest[field.len()..];
                }
                _ if is_quoted || !letter.is_ascii_alphabetic() || letter == 'T' && !rest.starts_with("TZ") => {
                    translated.push(letter);
                    rest = &rest[letter.len_utf8()..];
                }
                _ => {
                    return exec_err!(
                        "the pattern is not understood from '{rest}' on; put plain text in double quotes"
                    );
                }
            }
        }
    }
    Ok(translated)
}

/// Translates the arguments behind the first.
fn with_strftime_patterns(mut call: ScalarFunctionArgs) -> Result<ScalarFunctionArgs> {
    for argument in call.args.iter_mut().skip(1) {
        let written = argument.to_array(1)?;
        let patterns = texts(&written)?;
        let patterns = patterns.iter().map(|pattern| pattern.map(strftime_pattern).transpose());
        let patterns: ArrayRef = Arc::new(patterns.collect::<Result<StringArray>>()?);
        let patterns = converted(&patterns, written.data_type())?;
        *argument = match argument {
            ColumnarValue::Array(_) => patterns.into(),
            ColumnarValue::Scalar(_) => datafusion::common::ScalarValue::try_from_array(&patterns, 0)?.into(),
        };
    }
    Ok(call)
}

pub fn to_char(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    // A span has two patterns of its own: 'pretty' and 'ISO8601'.
    let call = if is_span(&call.args[0].data_type()) { call } else { with_strftime_patterns(call)? };
    match call.args[1] {
        ColumnarValue::Scalar(_) => stock.invoke_with_args(call),
        // For a constant time, DataFusion would take the first row's pattern for all.
        ColumnarValue::Array(_) => invoke_on(stock, &call, |column| Ok(column.clone())),
    }
}

/// DataFusion's is a day late before 1970, if the text has a time of day.
pub fn to_date(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.len() == 1 {
        return stock.invoke_with_args(call);
    }
    on_columns(&with_strftime_patterns(call)?, |given| {
        let columns = given.iter().map(texts).collect::<Result<Vec<_>>>()?;
        let parse = |(row, text): (usize, Option<&str>)| {
            let patterns: Vec<_> =
                columns[1..].iter().filter(|column| column.is_valid(row)).map(|column| column.value(row)).collect();
            let Some(text) = text.filter(|_| !patterns.is_empty()) else { return Ok(None) };
            let date = patterns.iter().find_map(|pattern| {
                NaiveDate::parse_from_str(text, pattern)
                    .or_else(|_| NaiveDateTime::parse_from_str(text, pattern).map(|at| at.date()))
                    .ok()
            });
            let date =
                date.ok_or_else(|| exec_datafusion_err!("'{text}' is no date of the pattern '{}'", patterns[0]))?;
            Ok(Some(Date32Type::from_naive_date(date)))
        };
        Ok(Arc::new(columns[0].iter().enumerate().map(parse).collect::<Result<Date32Array>>()?))
    })
}

/// `to_timestamp`, its forms with a unit, and `to_unixtime`. DataFusion's round a time before 1970 up.
pub fn to_timestamp(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let given = call.args[0].data_type();
    let unit = unit_nanos(call.return_type()).unwrap_or(1_000_000_000);
    if matches!(given, DataType::Timestamp(_, Some(_)))
        || matches!((&given, stock.name()), (DataType::Timestamp(..), "to_unixtime"))
    {
        return on_columns(&call, |given| counts(nanos(&given[0])?, unit));
    }
    // DataFusion would take the count for one on the session's wall clock.
    if given.is_integer() && call.args.len() == 1 {
        return on_columns(&call, |given| converted(&given[0], &DataType::Int64));
    }
    if !given.is_string() {
        return stock.invoke_with_args(call);
    }
    let parser = ToTimestampNanosFunc::new_with_config(&call.config_options);
    let return_field = Arc::new(Field::new("", parser.return_type(&[given])?, true));
    let present = if call.args.len() == 2 { 2 } else { 1 };
    where_present(with_strftime_patterns(call)?, present, |call| {
        let parsed =
            parser.invoke_with_args(ScalarFunctionArgs { return_field: return_field.clone(), ..call.clone() })?;
        Ok(converted(&counts(nanos(&parsed.into_array(call.number_rows)?)?, unit)?, call.return_type())?.into())
    })
}
