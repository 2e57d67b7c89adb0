//! JSON text: its mark, and a bound on its depth, since Lance parses it by recursion.

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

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

/// An object's entries in their order, with any that are repeated.
pub struct Entries<V>(pub Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Self)
    }
}
