//! A snapshot's columns as they are served, and the size of the blocks that they are read in.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use lance_core::datatypes::Field as StoredField;
use lance_table::format::Fragment;

use crate::model::digest128;
use crate::model::types::{fixed_width, rewrite_field};
use crate::model::{ROW_ADDRESS, ROW_ID};
use crate::snapshot::Snapshot;

pub const MOST_BLOCK_ROWS: u32 = 8192;
pub const BLOCK_BYTES: usize = 2 << 20;
pub const BLOCKS_IN_A_MORSEL: u32 = 16;
pub const MORSEL_BYTES: usize = BLOCKS_IN_A_MORSEL as usize * BLOCK_BYTES;
/// So many bytes of narrow columns make a row wide too.
const NARROW_ROW_BYTES: usize = 1024;
const BLOB_KEY: &str = "lance-encoding:blob";
const EXTENSION_NAME: &str = "ARROW:extension:name";

/// What is worked out once for each snapshot, before any of its rows is read.
pub struct Layout {
    /// The table's columns. JSON is text, and a blob is its bytes.
    pub schema: SchemaRef,
    /// The same, then the row id and the row address.
    pub with_row_ids: SchemaRef,
    /// The table's columns as Lance takes them for writing.
    pub for_writing: SchemaRef,
    /// Whether each column holds a blob.
    pub(super) has_blobs: Vec<bool>,
    /// From a fragment's id to its position.
    pub(super) positions: HashMap<u64, usize>,
    keys: Vec<OnceLock<Vec<u128>>>,
}

fn is_blob(field: &Field) -> bool {
    field.metadata().contains_key(BLOB_KEY)
        || field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == "lance.blob.v2")
}

fn served(field: Field) -> Field {
    if is_blob(&field) {
        Field::new(field.name(), DataType::LargeBinary, field.is_nullable())
    } else if lance_arrow::json::is_json_field(&field) {
        lance_arrow::json::lance_json_to_arrow_json(&field)
    } else {
        field
    }
}

fn written(field: Field) -> Field {
    if is_blob(&field) { served(field).with_metadata([(BLOB_KEY.into(), "true".into())].into()) } else { served(field) }
}

/// A field's id, and those of the fields nested in it.
pub fn field_ids(field: &StoredField) -> Vec<i32> {
    std::iter::once(field.id).chain(field.children.iter().flat_map(field_ids)).collect()
}

impl Layout {
    pub fn of(snapshot: &Snapshot) -> Arc<Self> {
        snapshot.derived(|| {
            let dataset = snapshot.dataset();
            let stored = Schema::from(dataset.schema());
            let fields: Vec<FieldRef> =
                stored.fields().iter().map(|field| rewrite_field(field, &served).into()).collect();
            let extra = [ROW_ID, ROW_ADDRESS].map(|name| Field::new(name, DataType::UInt64, false).into());
            let has_blob = |field: &StoredField| {
                field_ids(field).iter().any(|id| dataset.schema().field_by_id(*id).is_some_and(StoredField::is_blob))
            };
            let written: Vec<_> = stored.fields().iter().map(|field| rewrite_field(field, &written)).collect();
            Self {
                for_writing: Schema::new_with_metadata(written, stored.metadata().clone()).into(),
                with_row_ids: Schema::new_with_metadata([&fields[..], &extra].concat(), stored.metadata().clone())
                    .into(),
                schema: Schema::new_with_metadata(fields, stored.metadata().clone()).into(),
                has_blobs: dataset.schema().fields.iter().map(has_blob).collect(),
                positions: dataset
                    .fragments()
                    .iter()
                    .enumerate()
                    .map(|(position, fragment)| (fragment.id, position))
                    .collect(),
                keys: dataset.fragments().iter().map(|_| OnceLock::new()).collect(),
            }
        })
    }

    pub fn has_blob(&self, column: &str) -> bool {
        self.schema.index_of(column).is_ok_and(|column| self.has_blobs[column])
    }

    pub fn row_id(&self) -> usize {
        self.has_blobs.len()
    }

    pub fn row_address(&self) -> usize {
        self.has_blobs.len() + 1
    }

    pub(super) fn data_type(&self, column: usize) -> &DataType {
        self.with_row_ids.field(column).data_type()
    }

    /// A guess at the bytes per row.
    pub(super) fn width(&self, column: usize) -> usize {
        fixed_width(self.data_type(column)).unwrap_or(32)
    }

    /// Rows per block when these columns are read. A fragment has only two sizes, so that reads share cache entries.
    pub(super) fn block_rows(&self, fragment: &Fragment, columns: &[usize]) -> u32 {
        let is_narrow = |column: &usize| fixed_width(self.data_type(*column)).is_some_and(|width| width <= 32);
        let row_bytes = || columns.iter().map(|column| self.width(*column)).sum::<usize>();
        if columns.iter().all(is_narrow) && row_bytes() <= NARROW_ROW_BYTES {
            MOST_BLOCK_ROWS
        } else {
            self.wide_block_rows(fragment)
        }
    }

    /// A guess at the bytes of these columns in one row of the fragment.
    pub(super) fn row_bytes(&self, fragment: &Fragment, columns: &[usize]) -> usize {
        let is_fixed = columns.iter().all(|column| fixed_width(self.data_type(*column)).is_some());
        let widths = columns.iter().map(|column| self.width(*column)).sum::<usize>();
        widths.max(if is_fixed { 0 } else { stored_row_bytes(fragment) }).max(1)
    }

    pub(super) fn wide_block_rows(&self, fragment: &Fragment) -> u32 {
        // Large blobs lie in files of their own, whose sizes the manifest does not give.
        let least = if self.has_blobs.contains(&true) { BLOCK_BYTES / 64 } else { 1 };
        let decoded: usize = self.schema.fields().iter().filter_map(|field| fixed_width(field.data_type())).sum();
        let row_bytes = stored_row_bytes(fragment).max(decoded).max(least);
        fitting(BLOCK_BYTES, row_bytes, MOST_BLOCK_ROWS)
    }

    /// Names the values of a column in a fragment by the files that hold them, among the versions of one table.
    pub(super) fn source(&self, snapshot: &Snapshot, position: usize, column: usize) -> u128 {
        let keys = || {
            let dataset = snapshot.dataset();
            let fragment = &dataset.fragments()[position];
            let base = |id: u32| dataset.manifest().base_paths.get(&id).map(|base| &base.path);
            let key = |(column, field): (usize, &StoredField)| {
                let ids = field_ids(field);
                let files = fragment.files.iter().filter(|file| file.fields.iter().any(|id| ids.contains(id)));
                let files: Vec<_> = files.map(|file| (file.base_id.and_then(base), &file.path)).collect();
                let ids = if files.is_empty() { &[][..] } else { &ids };
                digest128([format!("{files:?}{ids:?}{:?}{:?}", fragment.overlays, self.data_type(column))])
            };
            dataset.schema().fields.iter().enumerate().map(key).collect()
        };
        self.keys[position].get_or_init(keys)[column]
    }

    /// The same among all tables, for ever.
    pub(super) fn key(&self, snapshot: &Snapshot, position: usize, column: usize) -> u128 {
        self.source(snapshot, position, column) ^ snapshot.cache_salt()
    }
}

/// How many things of `each` bytes fit in `bytes`: a power of two, from 1 to `most`.
pub fn fitting(bytes: usize, each: usize, most: u32) -> u32 {
    1 << (bytes / each.max(1)).clamp(1, most as usize).ilog2()
}

fn stored_row_bytes(fragment: &Fragment) -> usize {
    stored_bytes(fragment) as usize / fragment.physical_rows.unwrap_or(1).max(1)
}

pub fn stored_bytes(fragment: &Fragment) -> u64 {
    fragment.files.iter().filter_map(|file| file.file_size_bytes.get()).map(u64::from).sum()
}
