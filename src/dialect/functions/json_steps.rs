//! Finds values within JSON text. They keep their digits and the order of their keys.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use serde::de::IgnoredAny;

use super::casts::cast;
use super::cells::{Cell, column_of, each_text, text_lists};
use super::kernel::{Kernel, integers, texts};
use super::lists::plain;

pub fn extract_path() -> Kernel {
    Kernel::of_json("json_extract_path", 2..=usize::MAX, |given| found(given, |value| Some(minified(value))))
}

pub fn kernels() -> Vec<Kernel> {
    let text = |_: &[DataType]| DataType::Utf8;
    vec![
        Kernel::of_json("json", 1..=1, |given| found(given, |value| Some(minified(value)))),
        extract_path(),
        Kernel::new("json_extract_string", 2..=usize::MAX, text, |given| found(given, as_text)),
        Kernel::of_json("_json_at_keys", 2..=2, |given| at_keys(given, |value| Some(minified(value)))),
        Kernel::new("_json_text_at_keys", 2..=2, text, |given| at_keys(given, as_text)),
        Kernel::new("json_value", 2..=2, text, |given| {
            found(given, |value| (!value.starts_with(['{', '[', 'n'])).then(|| value.to_string()))
        }),
        Kernel::new("json_type", 1..=2, text, |given| found(given, |value| Some(type_name(value).to_string()))),
        Kernel::new("json_keys", 1..=2, text_lists, |given| {
            found(given, |value| Some(members(value).filter_map(|(key, _)| key).map(as_text).collect::<Vec<_>>()))
        }),
        Kernel::new("_json_items", 1..=1, text_lists, |given| {
            found(given, |value| items(value, |item| Some(minified(item))))
        }),
        Kernel::new("_json_item_texts", 1..=1, text_lists, |given| found(given, |value| items(value, as_text))),
        Kernel::new("json_valid", 1..=1, |_| DataType::Boolean, |given| each_text(given, |text| checked(text).is_ok())),
    ]
}

/// Without the space around it. All else here relies on its being valid.
pub fn checked(text: &str) -> Result<&str> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| exec_datafusion_err!("this text is no JSON: {error}"))?;
    Ok(text.trim())
}

/// The value at the start of `rest`, which then goes on behind it and its comma or colon.
fn next_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, later) = rest.split_at(values.byte_offset());
    *rest = later.trim_start().strip_prefix([',', ':']).unwrap_or(later);
    Some(value.trim_start())
}

/// The keys and values of an object, or the items of an array.
fn members(value: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let mut rest = value.strip_prefix(['{', '[']).unwrap_or_default();
    std::iter::from_fn(move || {
        let key = if value.starts_with('{') { Some(next_value(&mut rest)?) } else { None };
        Some((key, next_value(&mut rest)?))
    })
}

fn items(value: &str, show: fn(&str) -> Option<String>) -> Option<Vec<Option<String>>> {
    value.starts_with('[').then(|| members(value).map(|(_, item)| show(item)).collect())
}

pub fn minified(value: &str) -> String {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let keeps = |letter: &char| {
        is_quoted ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        is_quoted || !letter.is_ascii_whitespace()
    };
    value.chars().filter(keeps).collect()
}

/// A string without its quotes, and NULL for null.
fn as_text(value: &str) -> Option<String> {
    (value != "null").then(|| serde_json::from_str(value).unwrap_or_else(|_| minified(value)))
}

/// As DuckDB names them.
fn type_name(value: &str) -> &'static str {
    match value.as_bytes().first() {
        Some(b'{') => "OBJECT",
        Some(b'[') => "ARRAY",
        Some(b'"') => "VARCHAR",
        Some(b't' | b'f') => "BOOLEAN",
        Some(b'n') => "NULL",
        _ if value.parse::<u64>().is_ok() => "UBIGINT",
        _ if value.parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    }
}

enum Step {
    Key(String),
    /// From 0, or from -1 at the end.
    Item(i64),
    /// A key of an object, or the number of an array's item.
    Either(String),
}

fn step<'a>(value: &'a str, wanted: &Step) -> Option<&'a str> {
    let place = match wanted {
        Step::Key(name) | Step::Either(name) if value.starts_with('{') => {
            let is_it = |key: &str| {
                if key.contains('\\') { as_text(key).as_ref() == Some(name) } else { key[1..key.len() - 1] == *name }
            };
            return members(value).find(|(key, _)| key.is_some_and(is_it)).map(|(_, member)| member);
        }
        _ if !value.starts_with('[') => return None,
        Step::Key(_) => return None,
        Step::Either(digits) => digits.parse().ok()?,
        Step::Item(place) => *place,
    };
    let from_start = if place < 0 { place + members(value).count() as i64 } else { place };
    members(value).nth(from_start.try_into().ok()?).map(|(_, item)| item)
}

/// The rest of `$.a."b c"[0][#-1]`, after its `$`.
fn path_steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let name;
        if let Some(quoted) = rest.strip_prefix(".\"") {
            (name, rest) = quoted.split_once('"')?;
            steps.push(Step::Key(name.into()));
        } else if let Some(plain) = rest.strip_prefix('.') {
            (name, rest) = plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len()));
            steps.push(Step::Key(Some(name).filter(|name| !name.is_empty() && !name.starts_with('*'))?.into()));
        } else {
            (name, rest) = rest.strip_prefix('[')?.split_once(']')?;
            steps.push(Step::Item(name.strip_prefix('#').unwrap_or(name).parse().ok()?));
        }
    }
    Some(steps)
}

/// A path, a JSON pointer, or one key.
fn steps_of(written: &str) -> Result<Vec<Step>> {
    if let Some(pointer) = written.strip_prefix('/') {
        return Ok(pointer.split('/').map(|part| Step::Either(part.replace("~1", "/").replace("~0", "~"))).collect());
    }
    let Some(path) = written.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])) else {
        return Ok(vec![Step::Key(written.into())]);
    };
    match path_steps(path) {
        Some(steps) => Ok(steps),
        None => {
            exec_err!("'{written}' is no path to one value, as '$.a[0]' is; json_extract takes wildcards and filters")
        }
    }
}

/// `paths` has one entry for each row.
fn at_paths<T: Cell>(
    documents: &ArrayRef,
    paths: Vec<Option<Vec<Step>>>,
    show: impl Fn(&str) -> Option<T>,
) -> Result<ArrayRef> {
    if documents.data_type().is_nested() {
        return exec_err!("JSON or text is needed here, not {}; to_json makes it", documents.data_type());
    }
    column_of(texts(documents)?.iter().zip(paths).map(|(document, path)| {
        let Some((document, path)) = document.zip(path) else { return Ok(None) };
        Ok(path.iter().try_fold(checked(document)?, step).and_then(&show))
    }))
}

/// The arguments after the first are a number or a path, or else several keys as in PostgreSQL.
fn found<T: Cell>(given: &[ArrayRef], show: impl Fn(&str) -> Option<T>) -> Result<ArrayRef> {
    let paths = match &given[1..] {
        [places] if places.data_type().is_integer() => {
            integers(places)?.iter().map(|n| Some(vec![Step::Item(n?)])).collect()
        }
        [paths] if paths.data_type().is_nested() => {
            return exec_err!("give one path at a time, or a list of keys to #>");
        }
        [paths] => texts(paths)?.iter().map(|path| path.map(steps_of).transpose()).collect::<Result<_>>()?,
        keys => {
            let keys = keys.iter().map(texts).collect::<Result<Vec<_>>>()?;
            let mut keys: Vec<_> = keys.iter().map(|column| column.iter()).collect();
            let path = |_| {
                keys.iter_mut().map(|column| column.next()?.map(|key| Step::Either(key.into()))).collect::<Vec<_>>()
            };
            (0..given[0].len()).map(path).map(|steps| steps.into_iter().collect()).collect()
        }
    };
    at_paths(&given[0], paths, show)
}

/// `document #> '{a,0}'`
fn at_keys(given: &[ArrayRef], show: fn(&str) -> Option<String>) -> Result<ArrayRef> {
    let path = |keys: ArrayRef| texts(&keys).ok()?.iter().map(|key| Some(Step::Either(key?.into()))).collect();
    let lists = plain(&cast(&given[1], &text_lists(&[]))?)?;
    at_paths(&given[0], lists.iter().map(|keys| path(keys?)).collect(), show)
}
