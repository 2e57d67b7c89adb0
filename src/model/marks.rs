//! What a column's metadata says of it: that it is part of the key, its default and its comment.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use serde::{Deserialize, Serialize};

use super::types::{names, optional_texts};
use super::{FORMAT_VERSION, Filling, Name};
use crate::error::{Error, Kind, Result};

/// Lance's own two marks of a primary key.
const KEY: &str = "lance-schema:unenforced-primary-key";
const KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
pub const DEFAULT: &str = "lancegate:default";
pub const COMMENT: &str = "comment";
/// On text that must be a UUID.
pub const UUID: &str = "lancegate:uuid";

/// As it is stored.
#[derive(Serialize, Deserialize)]
struct StoredDefault {
    format_version: u32,
    expression: String,
}

/// The value of [`DEFAULT`] for this SQL.
pub fn default_mark(expression: &str) -> Result<String> {
    let stored = StoredDefault { format_version: FORMAT_VERSION, expression: expression.into() };
    serde_json::to_string(&stored).map_err(Error::internal)
}

/// The SQL of a column's default.
pub fn default_of(field: &Field) -> Result<Option<String>> {
    let Some(stored) = field.metadata().get(DEFAULT) else { return Ok(None) };
    match serde_json::from_str::<StoredDefault>(stored) {
        Ok(default) if default.format_version == FORMAT_VERSION => Ok(Some(default.expression)),
        _ => {
            let message = format!("the default of column '{}' is damaged, or from a later release", field.name());
            Err(Error::new(Kind::FailedPrecondition, message))
        }
    }
}

/// The column's place in the key, if it has one. Other programs may leave it 0.
fn key_position(field: &Field) -> Option<u32> {
    let position = field.metadata().get(KEY_POSITION).and_then(|position| position.parse().ok());
    let is_key = |flag: &String| ["true", "1", "yes"].contains(&flag.to_lowercase().as_str());
    position.or(field.metadata().get(KEY).is_some_and(is_key).then_some(0))
}

pub fn is_key(field: &Field) -> bool {
    key_position(field).is_some()
}

/// The positions of the key's columns, in the key's order.
pub fn key_columns(schema: &Schema) -> Vec<usize> {
    let mut columns: Vec<_> = (0..schema.fields().len()).filter(|column| is_key(schema.field(*column))).collect();
    columns.sort_by_key(|column| key_position(schema.field(*column)));
    columns
}

/// Makes these columns the primary key. With none, nothing changes.
pub fn with_key(schema: &Schema, key: &[Name]) -> Result<Schema> {
    let mut fields: Vec<_> = schema.fields().iter().map(|field| field.as_ref().clone()).collect();
    if !key.is_empty() {
        fields.iter_mut().for_each(remove_key);
    }
    for (position, name) in (1..).zip(key) {
        let field = &mut fields[schema.index_of(name.column(names(schema))?)?];
        if is_key(field) {
            return Err(Error::invalid(format!("the primary key names '{name}' twice")));
        }
        let data_type = field.data_type();
        let is_json = super::json::is_json(field);
        if data_type.is_nested() || data_type.is_floating() || *data_type == DataType::Null || is_json {
            return Err(Error::invalid(format!(
                "'{name}' cannot be part of a primary key, which takes whole numbers, decimals, text, bytes and times"
            )));
        }
        field.set_nullable(false);
        field.metadata_mut().extend([(KEY.into(), "true".into()), (KEY_POSITION.into(), format!("{position}"))]);
    }
    Ok(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

fn remove_key(field: &mut Field) {
    field.metadata_mut().retain(|name, _| name != KEY && name != KEY_POSITION);
}

/// A column that is copied holds plain values: no model fills it, and it has no default.
pub fn as_plain(field: &Field) -> Field {
    let mut plain = field.clone();
    plain.metadata_mut().retain(|name, _| name != Filling::KEY && name != DEFAULT);
    plain
}

/// A result's rows may repeat a key, so a table that is made of them must not get it.
pub fn for_result(mut schema: Schema) -> Schema {
    let is_marked = |field: &FieldRef| is_key(field) || field.metadata().contains_key(DEFAULT);
    if schema.fields().iter().any(is_marked) {
        let unmarked = |field: &FieldRef| {
            let mut field = field.as_ref().clone();
            remove_key(&mut field);
            field.metadata_mut().remove(DEFAULT);
            field
        };
        schema.fields = schema.fields().iter().map(unmarked).collect();
    }
    schema
}

/// For a query's column, which may repeat a key or be NULL in rows to come.
pub fn as_copied(field: &Field) -> Field {
    let loosened = |mut part: Field| {
        remove_key(&mut part);
        part
    };
    super::types::rewrite_field(&as_plain(field), &loosened).with_nullable(true)
}

/// In lower case and with hyphens, so that equal ones are equal as text.
pub fn canonical_uuid(text: &str) -> Option<String> {
    uuid::Uuid::try_parse(text).ok().map(|id| id.to_string())
}

pub fn canonical_uuids(texts: &ArrayRef) -> Result<ArrayRef> {
    let canonical =
        |text| canonical_uuid(text).ok_or_else(|| Error::invalid(format!("the value '{text:.100}' is no UUID")));
    let Some(all) = texts.as_string_opt::<i32>() else { return Ok(texts.clone()) };
    Ok(optional_texts(all.iter().map(|text| text.map(canonical).transpose()).collect::<Result<Vec<_>>>()?))
}
