//! The functions of regular expressions, as PostgreSQL has them. A NULL argument gives NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex::{Captures, Regex};

use super::cells::{Cell, each_text, text_lists};
use super::kernel::{Kernel, integers, texts};

/// DuckDB's, which DataFusion lacks.
pub fn kernels() -> Vec<Kernel> {
    vec![
        Kernel::new("regexp_extract", 2..=4, |_| DataType::Utf8, extract),
        Kernel::new("regexp_extract_all", 2..=4, text_lists, extract_all),
        Kernel::new("regexp_split_to_array", 2..=3, text_lists, split),
        Kernel::new("regexp_escape", 1..=1, |_| DataType::Utf8, |given| each_text(given, escaped)),
    ]
}

/// One row's text, with its compiled pattern.
struct RegexCall<'a> {
    row: usize,
    text: &'a str,
    pattern: &'a Regex,
    /// The flag `g`.
    is_global: bool,
}

fn compiled(pattern: &str, flags: &str) -> Result<Regex> {
    let flags = flags.replace(['g', 'c'], "");
    if !flags.chars().all(|flag| "imsxRU".contains(flag)) {
        return exec_err!("the flags of a regular expression are c, g, i, m, s, x, R and U");
    }
    let whole = if flags.is_empty() { pattern.to_string() } else { format!("(?{flags}){pattern}") };
    Regex::new(&whole).map_err(|error| exec_datafusion_err!("the regular expression is not valid: {error}"))
}

/// The first two arguments are the text and the pattern, and the one at `flags_at` has the flags.
fn each_row<T>(
    given: &[ArrayRef],
    flags_at: usize,
    compute: impl Fn(RegexCall) -> Result<Option<T>>,
) -> Result<Vec<Option<T>>> {
    let wholes = texts(&given[0])?;
    let patterns = texts(&given[1])?;
    let flags = given.get(flags_at).map(texts).transpose()?;
    let nulls: Vec<_> = given.iter().filter_map(|column| column.logical_nulls()).collect();
    let mut latest = None;
    let mut results = Vec::with_capacity(wholes.len());
    for row in 0..wholes.len() {
        if nulls.iter().any(|nulls| nulls.is_null(row)) {
            results.push(None);
            continue;
        }
        let written = (patterns.value(row), flags.as_ref().map_or("", |flags| flags.value(row)));
        let pattern = match latest.take() {
            Some((earlier, pattern)) if earlier == written => pattern,
            _ => compiled(written.0, written.1)?,
        };
        results.push(compute(RegexCall {
            row,
            text: wholes.value(row),
            pattern: &pattern,
            is_global: written.1.contains('g'),
        })?);
        latest = Some((written, pattern));
    }
    Ok(results)
}

/// An optional argument that counts from `least`, which is also its default.
struct Count {
    values: Option<Int64Array>,
    least: i64,
}

impl Count {
    fn of(given: &[ArrayRef], position: usize, least: i64) -> Result<Self> {
        Ok(Self { values: given.get(position).map(integers).transpose()?, least })
    }

    /// How far above `least` it is.
    fn at(&self, row: usize) -> Result<usize> {
        match self.values.as_ref().map_or(self.least, |values| values.value(row)) {
            value if value < self.least => {
                exec_err!("a position or a count of {value} must be {} or greater", self.least)
            }
            value => Ok((value - self.least) as usize),
        }
    }
}

/// The matches behind the first `skipped` letters. An empty match may follow another match at once.
fn matches<'a>(search: &RegexCall<'a>, skipped: usize) -> impl Iterator<Item = Captures<'a>> {
    let RegexCall { text, pattern, .. } = *search;
    let mut from = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(skipped);
    std::iter::from_fn(move || {
        let found = pattern.captures_at(text, from?)?;
        let whole = found.get(0)?;
        let next_letter = || text[whole.end()..].chars().next().map(|letter| whole.end() + letter.len_utf8());
        from = if whole.is_empty() { next_letter() } else { Some(whole.end()) };
        Some(found)
    })
}

/// `regexp_count(text, pattern, start, flags)`
pub fn count(given: &[ArrayRef]) -> Result<ArrayRef> {
    let starts = Count::of(given, 2, 1)?;
    let counts = each_row(given, 3, |search| Ok(Some(matches(&search, starts.at(search.row)?).count() as i64)))?;
    Ok(Arc::new(Int64Array::from(counts)))
}

/// `regexp_instr(text, pattern, start, nth, flags, group)`
pub fn position(given: &[ArrayRef]) -> Result<ArrayRef> {
    let starts = Count::of(given, 2, 1)?;
    let nths = Count::of(given, 3, 1)?;
    let groups = Count::of(given, 5, 0)?;
    let positions = each_row(given, 4, |search| {
        let group = groups.at(search.row)?;
        let found =
            matches(&search, starts.at(search.row)?).nth(nths.at(search.row)?).and_then(|found| found.get(group));
        Ok(Some(found.map_or(0, |found| search.text[..found.start()].chars().count() as i64 + 1)))
    })?;
    Ok(Arc::new(Int64Array::from(positions)))
}

/// `regexp_match(text, pattern, flags)`: the groups of the first match, or the match itself if there are none.
pub fn groups(given: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = each_row(given, 2, |search| {
        if search.is_global {
            return exec_err!("regexp_match does not take the flag g");
        }
        let parts = |found: Captures| {
            let groups = found.iter().skip(usize::from(found.len() > 1));
            groups.map(|group| Some(group?.as_str().to_string())).collect::<Vec<_>>()
        };
        Ok(search.pattern.captures(search.text).map(parts))
    })?;
    Ok(Cell::column(rows))
}

/// `regexp_extract(text, pattern, group, flags)`, which is empty without a match. Flags may also take the group's place.
fn extract(given: &[ArrayRef]) -> Result<ArrayRef> {
    let has_flags_only = given.len() == 3 && given[2].data_type().is_string();
    let groups = Count::of(if has_flags_only { &given[..2] } else { given }, 2, 0)?;
    let rows = each_row(given, if has_flags_only { 2 } else { 3 }, |search| {
        let group = groups.at(search.row)?;
        let found = search.pattern.captures(search.text).and_then(|found| found.get(group));
        Ok(Some(found.map_or("", |found| found.as_str()).to_string()))
    })?;
    Ok(Cell::column(rows))
}

/// `regexp_extract_all(text, pattern, group, flags)`
fn extract_all(given: &[ArrayRef]) -> Result<ArrayRef> {
    let groups = Count::of(given, 2, 0)?;
    let rows = each_row(given, 3, |search| {
        let group = groups.at(search.row)?;
        if group >= search.pattern.captures_len() {
            return exec_err!("the regular expression has no group {group}");
        }
        Ok(Some(matches(&search, 0).map(|found| Some(found.get(group)?.as_str().to_string())).collect::<Vec<_>>()))
    })?;
    Ok(Cell::column(rows))
}

/// `regexp_split_to_array(text, pattern, flags)`. An empty match at either end parts nothing.
fn split(given: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = each_row(given, 2, |RegexCall { text, pattern, .. }| {
        let mut parts = Vec::new();
        let mut start = 0;
        for found in pattern.find_iter(text) {
            if !found.is_empty() || (start < found.start() && found.start() < text.len()) {
                parts.push(Some(text[start..found.start()].to_string()));
                start = found.end();
            }
        }
        parts.push(Some(text[start..].into()));
        Ok(Some(parts))
    })?;
    Ok(Cell::column(rows))
}

/// `\<` and `\>` would be the ends of a word.
fn escaped(text: &str) -> String {
    let needs_escape = |letter: char| letter == ' ' || (letter.is_ascii_punctuation() && !"_<>".contains(letter));
    text.chars().flat_map(|letter| needs_escape(letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// `regexp_replace(text, pattern, replacement, flags)`
pub fn replace(given: &[ArrayRef]) -> Result<ArrayRef> {
    let replacements = texts(&given[2])?;
    let rows = each_row(given, 3, |search| {
        let limit = usize::from(!search.is_global);
        let expand = |found: &Captures| expanded(replacements.value(search.row), found);
        Ok(Some(search.pattern.replacen(search.text, limit, expand).into_owned()))
    })?;
    Ok(Arc::new(StringArray::from(rows)))
}

/// `\1` to `\9` are groups, `\0` and `\&` the match, and `\\` is a backslash.
fn expanded(replacement: &str, found: &Captures) -> String {
    let mut text = String::new();
    let mut letters = replacement.chars().peekable();
    while let Some(letter) = letters.next() {
        match letters.next_if(|next| letter == '\\' && matches!(next, '0'..='9' | '&' | '\\')) {
            None | Some('\\') => text.push(letter),
            Some(group) => text.extend(found.get(group.to_digit(10).unwrap_or(0) as usize).map(|part| part.as_str())),
        }
    }
    text
}
