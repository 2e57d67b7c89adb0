//! The functions of text that DataFusion lacks.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::cells::{Cell, column_of, each, each_pair, each_text, text_lists};
use super::kernel::{Kernel, converted, integers, texts};
use super::numbers::bits;
use crate::model::marks::{canonical_uuid, canonical_uuids};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Comparing two texts takes a step for each pair of their letters, and cannot be stopped.
const MOST_PAIRS_OF_LETTERS: usize = 25_000_000;

pub fn kernels() -> Vec<Kernel> {
    let text = |_: &[DataType]| DataType::Utf8;
    let count = |_: &[DataType]| DataType::Int64;
    let share = |_: &[DataType]| DataType::Float64;
    vec![
        Kernel::new("string_split", 2..=2, text_lists, split),
        Kernel::new("_text_slice", 3..=3, text, |given| {
            slice(given, |whole| whole.split_inclusive(|_| true).collect())
        }),
        Kernel::new("_grapheme_slice", 3..=3, text, |given| slice(given, |whole| whole.graphemes(true).collect())),
        Kernel::new("_grapheme_span", 3..=3, text, grapheme_span),
        Kernel::new("_uuid", 1..=1, text, |given| Ok(canonical_uuids(&converted(&given[0], &DataType::Utf8)?)?)),
        Kernel::new("_uuid_or_null", 1..=1, text, |given| {
            column_of(texts(&given[0])?.iter().map(|text| Ok(text.and_then(canonical_uuid))))
        }),
        Kernel::new("left_grapheme", 2..=2, text, |given| end_graphemes(given, true)),
        Kernel::new("right_grapheme", 2..=2, text, |given| end_graphemes(given, false)),
        Kernel::new("length_grapheme", 1..=1, count, |given| {
            each_text(given, |own| own.graphemes(true).count() as i64)
        }),
        Kernel::new("unicode", 1..=1, |_| DataType::Int32, |given| each_text(given, first_code_point)),
        Kernel::new("nfc_normalize", 1..=1, text, |given| each_text(given, |own| own.nfc().collect::<String>())),
        Kernel::new("strip_accents", 1..=1, text, |given| each_text(given, without_accents)),
        Kernel::new("url_encode", 1..=1, text, |given| {
            each_text(given, |own| utf8_percent_encode(own, RESERVED_IN_URLS).to_string())
        }),
        Kernel::new("url_decode", 1..=1, text, |given| each(&texts(&given[0])?, url_decode)),
        Kernel::new("hex", 1..=1, text, |given| digits(given, |x| format!("{x:X}"), |byte| format!("{byte:02X}"))),
        Kernel::new("bin", 1..=1, text, |given| digits(given, |x| format!("{x:b}"), |byte| format!("{byte:08b}"))),
        Kernel::new("unhex", 1..=1, |_| DataType::Binary, |given| each(&texts(&given[0])?, |own| bytes_of(own, 16, 2))),
        Kernel::new("unbin", 1..=1, |_| DataType::Binary, |given| each(&texts(&given[0])?, |own| bytes_of(own, 2, 8))),
        Kernel::new("_to_base", 2..=2, text, |given| each_pair(&integers(&given[0])?, &integers(&given[1])?, to_base)),
        Kernel::new("_backslashed", 2..=2, text, |given| {
            each_pair(&texts(&given[0])?, &texts(&given[1])?, backslashed)
        }),
        Kernel::new("sha1", 1..=1, text, sha1),
        Kernel::new("format_bytes", 1..=1, text, |given| each(&integers(&given[0])?, |bytes| Ok(readable_size(bytes)))),
        Kernel::new("damerau_levenshtein", 2..=2, count, |given| {
            compared(given, |first, second| Ok(strsim::damerau_levenshtein(first, second) as i64))
        }),
        Kernel::new("hamming", 2..=2, count, |given| compared(given, hamming)),
        Kernel::new("jaccard", 2..=2, share, |given| compared(given, jaccard)),
        Kernel::new("jaro_similarity", 2..=2, share, |given| {
            compared(given, |a, b| Ok(similarity(strsim::jaro, a, b)))
        }),
        Kernel::new("jaro_winkler_similarity", 2..=2, share, |given| {
            compared(given, |first, second| Ok(similarity(strsim::jaro_winkler, first, second)))
        }),
    ]
}

/// An empty separator parts the letters, and a NULL one nothing.
fn split(given: &[ArrayRef]) -> Result<ArrayRef> {
    let parts = |whole: &str, separator: Option<&str>| -> Vec<Option<String>> {
        match separator {
            Some("") if !whole.is_empty() => whole.chars().map(|letter| Some(letter.into())).collect(),
            Some("") | None => vec![Some(whole.into())],
            Some(separator) => whole.split(separator).map(|part| Some(part.into())).collect(),
        }
    };
    let separators = texts(&given[1])?;
    column_of(
        texts(&given[0])?.iter().zip(&separators).map(|(whole, separator)| Ok(whole.map(|all| parts(all, separator)))),
    )
}

/// From one place to another, which count from 1, or from -1 at the end.
fn slice(given: &[ArrayRef], units: fn(&str) -> Vec<&str>) -> Result<ArrayRef> {
    let (firsts, lasts) = (integers(&given[1])?, integers(&given[2])?);
    let bounds = firsts.iter().zip(&lasts).map(|(first, last)| first.zip(last));
    each_pair(&texts(&given[0])?, bounds, |whole, (first, last)| {
        let units = units(whole);
        let length = units.len() as i64;
        let from_start = |place: i64| if place < 0 { place + length + 1 } else { place };
        let range = (from_start(first).max(1) - 1) as usize..from_start(last).clamp(0, length) as usize;
        Ok(units.get(range).unwrap_or_default().concat())
    })
}

/// A negative start counts from the end, and a negative count goes backwards from the start.
fn grapheme_span(given: &[ArrayRef]) -> Result<ArrayRef> {
    let (firsts, counts) = (integers(&given[1])?, integers(&given[2])?);
    let spans = firsts.iter().zip(&counts).map(|(first, count)| first.zip(count));
    each_pair(&texts(&given[0])?, spans, |whole, (first, count)| {
        let all: Vec<_> = whole.graphemes(true).collect();
        let length = all.len() as i64;
        let start = if first < 0 { (first + length).max(0) } else { (first - 1).min(length) };
        let [start, end] = [start, start.saturating_add(count)].map(|place| place.clamp(0, length) as usize);
        Ok(all[start.min(end)..start.max(end)].concat())
    })
}

/// Two empty texts have nothing in common, as in DuckDB.
fn similarity(measure: fn(&str, &str) -> f64, first: &str, second: &str) -> f64 {
    if first.is_empty() { 0.0 } else { measure(first, second) }
}

/// A negative count says how many to leave out at the other end.
fn end_graphemes(given: &[ArrayRef], is_left: bool) -> Result<ArrayRef> {
    each_pair(&texts(&given[0])?, &integers(&given[1])?, |whole, count| {
        let all: Vec<_> = whole.graphemes(true).collect();
        let length = all.len() as i64;
        let kept = if count < 0 { length + count } else { count }.clamp(0, length) as usize;
        Ok(if is_left { &all[..kept] } else { &all[all.len() - kept..] }.concat())
    })
}

fn first_code_point(text: &str) -> i64 {
    text.chars().next().map_or(-1, |letter| u32::from(letter).into())
}

fn without_accents(text: &str) -> String {
    text.nfd().filter(|letter| !is_combining_mark(*letter)).nfc().collect()
}

fn url_decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| exec_datafusion_err!("url_decode gives bytes that are no text"))
}

fn digits(given: &[ArrayRef], of_number: fn(u64) -> String, of_byte: fn(&u8) -> String) -> Result<ArrayRef> {
    if given[0].data_type().is_numeric() {
        return each(bits(&given[0])?, |number| Ok(of_number(number)));
    }
    each(converted(&given[0], &DataType::Binary)?.as_binary::<i32>(), |bytes| {
        Ok(bytes.iter().map(of_byte).collect::<String>())
    })
}

/// The first byte may have fewer digits than the others.
fn bytes_of(text: &str, radix: u32, digits_per_byte: usize) -> Result<Vec<u8>> {
    let byte =
        |digits: &[u8]| digits.iter().try_fold(0, |sum, digit| Some(sum * radix + char::from(*digit).to_digit(radix)?));
    let bytes = text.as_bytes().rchunks(digits_per_byte).rev().map(|digits| Some(byte(digits)? as u8));
    bytes.collect::<Option<_>>().ok_or_else(|| exec_datafusion_err!("'{text}' has more than digits of base {radix}"))
}

fn to_base(number: i64, radix: i64) -> Result<String> {
    if number < 0 || !(2..=36).contains(&radix) {
        return exec_err!("to_base takes a number that is not negative, and a base from 2 to 36");
    }
    let rests = std::iter::successors(Some(number), |rest| Some(rest / radix).filter(|rest| *rest > 0));
    let digits: Vec<_> = rests.filter_map(|rest| char::from_digit((rest % radix) as u32, radix as u32)).collect();
    Ok(digits.into_iter().rev().map(|digit| digit.to_ascii_uppercase()).collect())
}

/// A pattern of LIKE, with the backslash in place of another escape.
fn backslashed(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        return exec_err!("an escape is one letter, or none");
    }
    let mut translated = String::new();
    let mut letters = pattern.chars();
    while let Some(mut letter) = letters.next() {
        let is_escaped = escape.starts_with(letter);
        if is_escaped {
            letter = letters.next().ok_or_else(|| exec_datafusion_err!("a pattern cannot end with its escape"))?;
        }
        translated.extend((is_escaped || letter == '\\').then_some('\\').into_iter().chain([letter]));
    }
    Ok(translated)
}

fn sha1(given: &[ArrayRef]) -> Result<ArrayRef> {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    if given[0].data_type().is_numeric() {
        return exec_err!("sha1 takes text or bytes");
    }
    each(converted(&given[0], &DataType::Binary)?.as_binary::<i32>(), |bytes| {
        Ok(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>())
    })
}

/// The digits after the first place are cut off.
fn readable_size(bytes: i64) -> String {
    let sign = if bytes < 0 { "-" } else { "" };
    let bytes = bytes.unsigned_abs();
    let power = (bytes.max(1).ilog2() / 10).min(5);
    match (power, bytes) {
        (0, 1) => format!("{sign}1 byte"),
        (0, _) => format!("{sign}{bytes} bytes"),
        _ => {
            let tenths = (bytes >> (10 * (power - 1))) * 10 / 1024;
            format!("{sign}{}.{} {}", tenths / 10, tenths % 10, ["KiB", "MiB", "GiB", "TiB", "PiB"][power as usize - 1])
        }
    }
}

fn compared<T: Cell>(given: &[ArrayRef], measure: fn(&str, &str) -> Result<T>) -> Result<ArrayRef> {
    each_pair(&texts(&given[0])?, &texts(&given[1])?, |first, second| {
        crate::resources::check()?;
        if first.len().saturating_mul(second.len()) > MOST_PAIRS_OF_LETTERS {
            return exec_err!("these texts are too long to be compared letter by letter; cut them with left()");
        }
        measure(first, second)
    })
}

fn hamming(first: &str, second: &str) -> Result<i64> {
    let count =
        strsim::hamming(first, second).map_err(|_| exec_datafusion_err!("hamming takes texts of one length"))?;
    Ok(count as i64)
}

fn jaccard(first: &str, second: &str) -> Result<f64> {
    let [first, second] = [first, second].map(|text| text.chars().collect::<HashSet<_>>());
    if first.is_empty() || second.is_empty() {
        return exec_err!("jaccard takes texts that are not empty");
    }
    Ok(first.intersection(&second).count() as f64 / first.union(&second).count() as f64)
}
