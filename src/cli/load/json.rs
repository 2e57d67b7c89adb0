//! Reads JSON Lines. The columns and their types come from all lines of all files.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::files::{File, Reader, Sink};
use crate::error::{Error, Result};
use crate::model::types::rewrite_types;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

/// The columns of some files.
pub struct JsonLines(Schema);

/// Those that are not blank, each with its number.
fn lines(file: &File, bar: &ProgressBar) -> Result<impl Iterator<Item = Result<(usize, String)>> + use<>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bar.wrap_read(file.open()?));
    let numbered = (1..).zip(BufReader::new(text).lines()).map(|(number, line)| match line {
        Ok(line) => Ok((number, line)),
        Err(error) => Err(Error::invalid(format!("line {number}: {error}"))),
    });
    Ok(numbered.filter(|line| !line.as_ref().is_ok_and(|(_, line)| line.trim().is_empty())))
}

/// Whether it holds a whole number that would be rounded to a float.
fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_u64() && !number.is_i64(),
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(fields) => fields.values().any(has_huge_number),
        _ => false,
    }
}

/// The keys of the lines so far, in the order in which they first appear. A `Value` sorts its own.
#[derive(Default)]
struct KeyOrder(HashMap<String, usize>);

impl<'de> Visitor<'de> for &mut KeyOrder {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, IgnoredAny)) = object.next_entry()? {
            let next = self.0.len();
            self.0.entry(key).or_insert(next);
        }
        Ok(())
    }
}

impl KeyOrder {
    fn object(&mut self, number: usize, line: &str) -> Result<Value> {
        let problem = match serde_json::from_str::<Value>(line) {
            Ok(value) if has_huge_number(&value) => "has a whole number beyond BIGINT; put it in quotes",
            Ok(Value::Object(object)) => {
                if object.keys().any(|key| !self.0.contains_key(key)) {
                    serde_json::Deserializer::from_str(line).deserialize_map(self).map_err(Error::internal)?;
                }
                return Ok(object.into());
            }
            _ => "is not one JSON object; a file must be JSON Lines, as `jq -c '.[]'` makes of an array",
        };
        Err(Error::invalid(format!("line {number} {problem}")))
    }
}

impl JsonLines {
    pub fn survey(files: &[File], bar: &ProgressBar) -> Result<Self> {
        let mut order = KeyOrder::default();
        let mut failure = Ok(());
        let objects = files.iter().flat_map(|file| {
            let (lines, error) =
                lines(file, bar).map_or_else(|error| (None, Some(Err(error))), |lines| (Some(lines), None));
            lines.into_iter().flatten().chain(error).map(move |line| (file, line))
        });
        let objects = objects.map_while(|(file, line)| {
            let object = line.and_then(|(number, line)| order.object(number, &line));
            object.map_err(|error| failure = Err(file.blame(error))).ok()
        });
        let schema = infer_json_schema_from_iterator(objects.map(Ok));
        failure?;
        let mut fields = schema?.fields().to_vec();
        fields.sort_by_key(|field| order.0.get(field.name()));
        Ok(Self(Schema::new(fields)))
    }
}

impl Reader for JsonLines {
    /// A column of only nulls is made one of text, so that it can take values later.
    fn schema(&self, is_new_table: bool) -> Schema {
        rewrite_types(&self.0, |data_type| (is_new_table && data_type.is_null()).then_some(DataType::Utf8))
    }

    fn read(&self, file: &File, is_new_table: bool, bar: &ProgressBar, sink: &mut Sink<'_>) -> Result<()> {
        let builder = ReaderBuilder::new(Arc::new(self.schema(is_new_table))).with_batch_size(BATCH_ROWS + 1);
        let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
        let mut bytes = 0;
        for line in lines(file, bar)? {
            bytes += decoder.decode(line?.1.as_bytes())?;
            if decoder.len() == BATCH_ROWS || bytes > BATCH_BYTES {
                bytes = 0;
                decoder.flush()?.map_or(Ok(()), &mut *sink)?;
            }
        }
        decoder.flush()?.map_or(Ok(()), sink)
    }
}
