//! The nearest lossless types that the JDBC driver reads, and the column metadata that it shows.

use arrow::datatypes::{DataType, Field, Schema};

use crate::model::types::rewrite_types;
use crate::model::{marks, sql_type_name};

const METADATA_PREFIX: &str = "ARROW:FLIGHT:SQL:";

/// The driver throws on float16 and Null, wraps large unsigned values, misreads other zones than UTC, and shows a dictionary's keys.
fn nearest(data_type: &DataType) -> Option<DataType> {
    Some(match data_type {
        DataType::Float16 => DataType::Float32,
        DataType::UInt8 => DataType::Int16,
        DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Null => DataType::Utf8,
        DataType::Timestamp(unit, Some(zone)) if &**zone != "UTC" => DataType::Timestamp(*unit, Some("UTC".into())),
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        _ => return None,
    })
}

fn described(field: &Field) -> Field {
    let mut entries = vec![("TYPE_NAME", sql_type_name(field))];
    if let DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) = field.data_type() {
        entries.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())]);
    }
    entries.extend(field.metadata().get(marks::COMMENT).map(|comment| ("REMARKS", comment.clone())));
    // Java knows no extension types unless they are registered, and other entries can overwrite a column's label.
    field
        .clone()
        .with_metadata(entries.into_iter().map(|(key, value)| (format!("{METADATA_PREFIX}{key}"), value)).collect())
}

pub fn readable(schema: &Schema) -> Schema {
    let schema = rewrite_types(schema, nearest);
    Schema::new_with_metadata(
        schema.fields().iter().map(|field| described(field)).collect::<Vec<_>>(),
        schema.metadata().clone(),
    )
}

/// For ADBC's GetObjects, which takes a column's type from the same key.
pub fn with_type_names(schema: &Schema) -> Schema {
    let named = |field: &std::sync::Arc<Field>| {
        let mut named = field.as_ref().clone();
        named.metadata_mut().insert(format!("{METADATA_PREFIX}TYPE_NAME"), sql_type_name(field));
        named
    };
    Schema::new_with_metadata(schema.fields().iter().map(named).collect::<Vec<_>>(), schema.metadata().clone())
}
