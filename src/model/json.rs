//! JSON text: its mark, and a bound on its depth, since Lance parses it by recursion.

use crate::error::{Error, Kind, Result};

const MOST_LEVELS: usize = 256;

pub fn check_depth(text: &str) -> Result<()> {
    if text.len() <= MOST_LEVELS {
        return Ok(());
    }
    let mut bytes = text.bytes();
    let mut depth = 0_usize;
    let mut is_quoted = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            b'[' | b'{' if !is_quoted => depth += 1,
            b']' | b'}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MOST_LEVELS {
            return Err(Error::new(Kind::LimitExceeded, format!("JSON may be nested at most {MOST_LEVELS} deep")));
        }
    }
    Ok(())
}

/// Whether it is text with Arrow's mark of JSON.
pub fn is_json(field: &arrow::datatypes::Field) -> bool {
    field.data_type().is_string() && field.extension_type_name() == Some("arrow.json")
}
