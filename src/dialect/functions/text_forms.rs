//! How times, bytes and lists are written as text in SQL.

use datafusion::common::exec_err;
use datafusion::error::Result;

use crate::dialect::rules::local_part;

/// Arrow's `2024-03-01T10:00:00.500Z` as `2024-03-01 10:00:00.5+00`.
pub fn printed_timestamp(arrows: &str) -> String {
    let local = local_part(arrows);
    let offset = match &arrows[local.len()..] {
        "Z" => "+00",
        other => other.strip_suffix(":00").unwrap_or(other),
    };
    let local = if local.contains('.') { local.trim_end_matches('0').trim_end_matches('.') } else { local };
    local.replacen('T', " ", 1) + offset
}

/// A time as people write it, in a form that Arrow reads: with dashes, with seconds, and with an offset only if asked.
pub fn readable_time(text: &str, keeps_offset: bool) -> String {
    let whole = text.trim();
    let local = local_part(text);
    let mut readable = if local.find('/') == Some(4) { local.replacen('/', "-", 2) } else { local.to_string() };
    if local.matches(':').count() == 1 && local.ends_with(|last: char| last.is_ascii_digit()) {
        readable.push_str(":00");
    }
    if keeps_offset {
        readable.push_str(&whole[local.len()..]);
    }
    readable
}

fn byte_of(digits: &[u8]) -> Option<u8> {
    let [high, low] = digits else { return None };
    Some((char::from(*high).to_digit(16)? * 16 + char::from(*low).to_digit(16)?) as u8)
}

/// PostgreSQL's `\x4142`, or a text in which each `\x41` is one byte.
pub fn bytes_of(text: &str) -> Vec<u8> {
    let mut rest = text.as_bytes();
    if let Some(bytes) = rest.strip_prefix(b"\\x").and_then(|digits| digits.chunks(2).map(byte_of).collect()) {
        return bytes;
    }
    let mut bytes = Vec::new();
    while let [first, later @ ..] = rest {
        let escaped = rest.strip_prefix(b"\\x").and_then(|digits| byte_of(digits.get(..2)?));
        bytes.push(escaped.unwrap_or(*first));
        rest = if escaped.is_some() { &rest[4..] } else { later };
    }
    bytes
}

/// The items of `[a, 'b, c', NULL]`, or of PostgreSQL's `{a,"b, c",NULL}`. An inner list stays text.
pub fn items_of(text: &str) -> Result<Vec<Option<String>>> {
    let between = |open, close| text.trim().strip_prefix(open)?.strip_suffix(close);
    let Some(inner) = between('[', ']').or_else(|| between('{', '}')) else {
        return exec_err!("'{text}' cannot be cast to a list, which is written [a, b]");
    };
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    let mut letters = inner.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => drop(letters.next()),
            (Some(open), _) if letter == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') if depth > 0 || inner[start..at].trim().is_empty() => quote = Some(letter),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth -= 1,
            (None, ',') if depth == 0 => {
                items.push(item_of(&inner[start..at]));
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    if depth != 0 || quote.is_some() {
        return exec_err!("'{text}' cannot be cast to a list: a bracket or a quote is not closed");
    }
    if !inner.trim().is_empty() {
        items.push(item_of(&inner[start..]));
    }
    Ok(items)
}

fn item_of(written: &str) -> Option<String> {
    let written = written.trim();
    let Some(quoted) = ['\'', '"'].iter().find_map(|quote| written.strip_prefix(*quote)?.strip_suffix(*quote)) else {
        return (!written.eq_ignore_ascii_case("NULL")).then(|| written.to_string());
    };
    let mut letters = quoted.chars();
    Some(
        std::iter::from_fn(|| {
            letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) })
        })
        .collect(),
    )
}
