//! Text: that of the files that users save, and its first bytes as a number.

use std::path::Path;

use crate::error::{Error, Result};

/// UTF-8, unless a byte-order mark says otherwise. None if it is neither.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (!is_damaged).then(|| text.into_owned())
}

pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |problem: &str| Error::invalid(format!("cannot read {}: {problem}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| unreadable(&error.to_string()))?;
    decode_text(&bytes).ok_or_else(|| unreadable("it is not UTF-8; save it as UTF-8"))
}

/// The first eight bytes of the text at `start`, or all if it is shorter.
#[inline]
pub fn first_word(data: &[u8], start: usize, length: usize) -> u64 {
    let word = match data[start..].first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => data[start..].iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    if length < 8 { word & ((1 << (8 * length)) - 1) } else { word }
}
