//! `printf` with C's placeholders, and `format` with Python's.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex::{Captures, Regex};

use super::casts::cast;
use super::cells::{column_of, floats};
use super::kernel::{Kernel, texts};

const MOST_WIDTH: usize = 4096;

static OF_C: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"%%|%(?:(?<place>[0-9]+)\$)?(?<flags>[-+ #0,']*)(?<width>[0-9]+)?(?:\.(?<digits>[0-9]*))?[hlLz]*(?<kind>.?)";
    Regex::new(pattern).expect("the pattern is valid")
});
static OF_PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    let spec = r"(?:(?<fill>[^{}])?(?<align>[<>^]))?(?<flags>[-+ ]?#?0?)(?<width>[0-9]+)?(?<groups>[,_])?(?:\.(?<digits>[0-9]+))?";
    Regex::new(&[r"\{\{|\}\}|\{(?<place>[0-9]+)?(?::", spec, r"(?<kind>[a-zA-Z%])?)?\}|[{}]"].concat())
        .expect("the pattern is valid")
});

pub fn kernels() -> Vec<Kernel> {
    vec![
        Kernel::new("printf", 1..=usize::MAX, |_| DataType::Utf8, |given| filled(given, |_| true)),
        // PostgreSQL's `format` has C's placeholders.
        Kernel::new(
            "format",
            1..=usize::MAX,
            |_| DataType::Utf8,
            |given| {
                filled(given, |pattern| {
                    given.len() > 1 && !pattern.contains('{') && (pattern.contains("%s") || pattern.contains("$s"))
                })
            },
        ),
    ]
}

enum Value {
    Integer(i128),
    Float(f64),
    Text(String),
}

fn values(column: &ArrayRef) -> Result<Vec<Option<Value>>> {
    let of = column.data_type();
    if of.is_numeric() && !of.is_integer() {
        return Ok(floats(column)?.iter().map(|number| number.map(Value::Float)).collect());
    }
    let value =
        |text: &str| text.parse().ok().filter(|_| of.is_integer()).map_or(Value::Text(text.into()), Value::Integer);
    Ok(texts(&cast(column, &DataType::Utf8)?)?.iter().map(|text| text.map(value)).collect())
}

fn filled(given: &[ArrayRef], is_of_c: impl Fn(&str) -> bool) -> Result<ArrayRef> {
    let patterns = texts(&given[0])?;
    let columns = given[1..].iter().map(values).collect::<Result<Vec<_>>>()?;
    column_of((0..patterns.len()).map(|row| {
        let values: Option<Vec<_>> = columns.iter().map(|column| column[row].as_ref()).collect();
        let pattern = patterns.value(row);
        values.filter(|_| patterns.is_valid(row)).map(|values| fill(pattern, &values, is_of_c(pattern))).transpose()
    }))
}

fn fill(pattern: &str, values: &[&Value], is_of_c: bool) -> Result<String> {
    let mut text = String::new();
    let mut done = 0;
    let mut next = 0..;
    for found in if is_of_c { &OF_C } else { &OF_PYTHON }.captures_iter(pattern) {
        let whole = found.get_match();
        text.push_str(&pattern[done..whole.start()]);
        done = whole.end();
        match whole.as_str() {
            "%%" | "{{" | "}}" => text.push_str(&whole.as_str()[1..]),
            "{" | "}" | "%" => return exec_err!("the pattern '{pattern}' has a placeholder that is not understood"),
            _ => {
                let written = found.name("place").map(|place| place.as_str().parse::<usize>().unwrap_or(usize::MAX));
                let place = written.map_or_else(|| next.next(), |place| place.checked_sub(is_of_c.into()));
                let value = place.and_then(|place| values.get(place));
                let value =
                    value.ok_or_else(|| exec_datafusion_err!("the pattern '{pattern}' needs more arguments"))?;
                text.push_str(&Placeholder::of(&found, is_of_c)?.show(value)?);
            }
        }
    }
    Ok(text + &pattern[done..])
}

struct Placeholder<'a> {
    kind: &'a str,
    flags: &'a str,
    fill: &'a str,
    /// `<`, `>`, `^`, or nothing.
    align: &'a str,
    width: usize,
    digits: Option<usize>,
    /// What stands between thousands.
    groups: &'a str,
    is_of_c: bool,
}

/// With an exponent of at least two digits, as C has it.
fn scientific(number: f64, digits: usize) -> String {
    let text = format!("{number:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// With so many significant digits, and without zeros at its end.
fn general(number: f64, digits: usize) -> String {
    let digits = digits.max(1) - 1;
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_string()
    };
    let text = scientific(number, digits);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    match exponent.parse::<i64>().unwrap_or(0) {
        power if (-4..=digits as i64).contains(&power) => {
            trimmed(&format!("{number:.*}", (digits as i64 - power) as usize))
        }
        _ => format!("{}e{exponent}", trimmed(mantissa)),
    }
}

impl<'a> Placeholder<'a> {
    fn of(found: &Captures<'a>, is_of_c: bool) -> Result<Self> {
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        let size = |name| match found.name(name).map(|digits| format!("0{}", digits.as_str()).parse()) {
            None => Ok(None),
            Some(Ok(size @ ..=MOST_WIDTH)) => Ok(Some(size)),
            Some(_) => exec_err!("a placeholder's width and precision can be at most {MOST_WIDTH}"),
        };
        let flags = part("flags");
        Ok(Self {
            kind: part("kind"),
            flags,
            fill: found.name("fill").map_or(" ", |fill| fill.as_str()),
            align: if is_of_c && flags.contains('-') { "<" } else { part("align") },
            width: size("width")?.unwrap_or(0),
            digits: size("digits")?,
            groups: if flags.contains(',') { "," } else { part("groups") },
            is_of_c,
        })
    }

    fn float(&self, size: f64) -> Option<String> {
        let digits = self.digits.unwrap_or(6);
        Some(match self.kind.to_lowercase().as_str() {
            "" | "s" | "f" | "e" | "g" | "%" if !size.is_finite() => size.to_string().to_lowercase(),
            "" | "s" if self.digits.is_none() => match format!("{size:?}").split_once('e') {
                Some((mantissa, exponent)) => format!("{mantissa}e{:+03}", exponent.parse::<i32>().ok()?),
                None => format!("{size:?}"),
            },
            "" | "g" => general(size, digits),
            "f" => format!("{size:.digits$}"),
            "e" => scientific(size, digits),
            "%" => format!("{:.digits$}%", size * 100.0),
            _ => return None,
        })
    }

    fn integer(&self, size: u128) -> Option<String> {
        let prefix = |prefix| if self.flags.contains('#') { prefix } else { "" };
        Some(match self.kind {
            "" | "d" | "i" | "u" | "s" => format!("{size:0least$}", least = self.digits.unwrap_or(0)),
            "x" | "X" => format!("{}{size:x}", prefix("0x")),
            "o" => format!("{}{size:o}", prefix("0")),
            "b" => format!("{}{size:b}", prefix("0b")),
            "c" => char::from_u32(size.try_into().ok()?)?.into(),
            _ => return self.float(size as f64),
        })
    }

    fn grouped(&self, digits: &str) -> String {
        let whole = digits.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(digits.len());
        let groups: Vec<_> = digits.as_bytes()[..whole].rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(self.groups) + &digits[whole..]
    }

    fn padded(&self, text: String, usual_align: &str) -> String {
        let missing = self.width.saturating_sub(text.chars().count());
        let before = match if self.align.is_empty() { usual_align } else { self.align } {
            "<" => 0,
            "^" => missing / 2,
            _ => missing,
        };
        self.fill.repeat(before) + &text + &self.fill.repeat(missing - before)
    }

    fn show(&self, value: &Value) -> Result<String> {
        let (is_negative, digits) = match value {
            Value::Text(text) if matches!(self.kind, "" | "s") => {
                let cut = text.chars().take(self.digits.unwrap_or(usize::MAX)).collect();
                return Ok(self.padded(cut, if self.is_of_c { ">" } else { "<" }));
            }
            Value::Text(_) => (false, None),
            Value::Integer(number) => (*number < 0, self.integer(number.unsigned_abs())),
            Value::Float(number) => (number.is_sign_negative() && !number.is_nan(), self.float(number.abs())),
        };
        let digits = digits
            .ok_or_else(|| exec_datafusion_err!("a placeholder of kind '{}' does not fit its value", self.kind))?;
        let digits =
            self.grouped(&if self.kind.starts_with(char::is_uppercase) { digits.to_uppercase() } else { digits });
        let sign =
            if is_negative { "-" } else { ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or("") };
        let least =
            if self.flags.contains('0') && self.align.is_empty() { self.width.saturating_sub(sign.len()) } else { 0 };
        let has_prefix = self.flags.contains('#') && matches!(self.kind, "x" | "X" | "b");
        let (prefix, digits) = digits.split_at_checked(2).filter(|_| has_prefix).unwrap_or(("", &digits));
        let least = least.saturating_sub(prefix.len());
        Ok(self.padded(format!("{sign}{prefix}{digits:0>least$}"), ">"))
    }
}
