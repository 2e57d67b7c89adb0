//! Keeps a blob that refers to an outside object a reference, when its row is written anew. A query gives only bytes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericListArray, OffsetSizeTrait, RecordBatch, StringArray, StructArray,
    UInt64Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, Schema, UInt8Type, UInt32Type, UInt64Type};
use lance::Dataset;
use lance::dataset::{ProjectionRequest, TakeBuilder};
use lance_core::datatypes::{BLOB_V2_LOGICAL_FIELDS, BlobKind, Field as StoredField};

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

fn can_refer(field: &StoredField) -> bool {
    field.is_blob_v2() || field.children.iter().any(can_refer)
}

/// Whether a column has blobs of the kind that can be references.
pub fn has_references(table: &Snapshot) -> bool {
    table.dataset().schema().fields.iter().any(can_refer)
}

fn mismatch() -> Error {
    Error::internal("a blob column and its descriptors differ in shape")
}

fn member<'a>(descriptors: &'a ArrayRef, name: &str) -> Result<&'a ArrayRef> {
    descriptors.as_struct_opt().and_then(|members| members.column_by_name(name)).ok_or_else(mismatch)
}

/// The members `uri`, `position` and `size`, which are NULL for a blob that is no reference.
fn references(dataset: &Dataset, descriptors: &ArrayRef) -> Result<[ArrayRef; 3]> {
    let kinds = member(descriptors, "kind")?.as_primitive_opt::<UInt8Type>().ok_or_else(mismatch)?;
    let bases = member(descriptors, "blob_id")?.as_primitive_opt::<UInt32Type>().ok_or_else(mismatch)?;
    let paths = member(descriptors, "blob_uri")?.as_string_opt::<i32>().ok_or_else(mismatch)?;
    let positions = member(descriptors, "position")?.as_primitive_opt::<UInt64Type>().ok_or_else(mismatch)?;
    let sizes = member(descriptors, "size")?.as_primitive_opt::<UInt64Type>().ok_or_else(mismatch)?;
    let refers = |row: usize| descriptors.is_valid(row) && kinds.value(row) == BlobKind::External as u8;
    let uri = |row: usize| match bases.value(row) {
        _ if !refers(row) => Ok(None),
        0 => Ok(Some(paths.value(row).to_string())),
        id => {
            let base = dataset.manifest().base_paths.get(&id).ok_or_else(mismatch)?;
            Ok(Some(format!("{}/{}", base.path.trim_end_matches('/'), paths.value(row))))
        }
    };
    // A whole object is stored as the range (0, 0), and is written without one.
    let has_range = |row: usize| refers(row) && (positions.value(row), sizes.value(row)) != (0, 0);
    let rows = 0..descriptors.len();
    let of_range = |values: &UInt64Array| -> ArrayRef {
        Arc::new(UInt64Array::from_iter(rows.clone().map(|row| has_range(row).then(|| values.value(row)))))
    };
    Ok([Arc::new(rows.clone().map(uri).collect::<Result<StringArray>>()?), of_range(positions), of_range(sizes)])
}

/// A column, or a part of one, with the descriptors of its old blobs. A column that was assigned has none.
struct Part<'a> {
    stored: &'a StoredField,
    field: &'a Field,
    values: &'a ArrayRef,
    descriptors: Option<&'a ArrayRef>,
}

/// The items of all lists, without those that a slice leaves out.
fn items<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> ArrayRef {
    let [first, last] = [0, lists.len()].map(|position| lists.value_offsets()[position].as_usize());
    lists.values().slice(first, last - first)
}

impl Part<'_> {
    /// In the form in which Lance takes blobs that are either bytes or references.
    fn written(&self, dataset: &Dataset) -> Result<(Field, ArrayRef)> {
        if self.descriptors.is_some_and(|descriptors| descriptors.len() != self.values.len()) {
            return Err(mismatch());
        }
        let values = match self.values.data_type() {
            _ if !can_refer(self.stored) => self.values.clone(),
            _ if self.stored.is_blob_v2() => {
                let blobs = self.blobs(dataset)?;
                let field = lance::blob_field(self.field.name(), self.field.is_nullable());
                return Ok((field.with_data_type(blobs.data_type().clone()), blobs));
            }
            DataType::Struct(_) => self.members(dataset)?,
            DataType::List(item) => self.lists::<i32>(dataset, item)?,
            DataType::LargeList(item) => self.lists::<i64>(dataset, item)?,
            other => return Err(Error::unsupported(format!("rows with blobs inside a {other} cannot be updated"))),
        };
        Ok((self.field.clone().with_data_type(values.data_type().clone()), values))
    }

    fn blobs(&self, dataset: &Dataset) -> Result<ArrayRef> {
        let [uris, positions, sizes] = match self.descriptors {
            Some(descriptors) => references(dataset, descriptors)?,
            None => {
                [1, 2, 3].map(|member| new_null_array(BLOB_V2_LOGICAL_FIELDS[member].data_type(), self.values.len()))
            }
        };
        let refers = BooleanArray::from_iter((0..uris.len()).map(|row| Some(uris.is_valid(row))));
        let members = vec![nullif(self.values, &refers)?, uris, positions, sizes];
        Ok(Arc::new(StructArray::try_new(BLOB_V2_LOGICAL_FIELDS.clone(), members, self.values.nulls().cloned())?))
    }

    fn members(&self, dataset: &Dataset) -> Result<ArrayRef> {
        let given = self.values.as_struct();
        let mut fields = Vec::new();
        let mut members = Vec::new();
        for ((stored, field), values) in self.stored.children.iter().zip(given.fields()).zip(given.columns()) {
            let descriptors = self.descriptors.map(|all| member(all, &stored.name)).transpose()?;
            let (field, values) = Part { stored, field, values, descriptors }.written(dataset)?;
            fields.push(field);
            members.push(values);
        }
        Ok(Arc::new(StructArray::try_new(fields.into(), members, given.nulls().cloned())?))
    }

    fn lists<O: OffsetSizeTrait>(&self, dataset: &Dataset, field: &Field) -> Result<ArrayRef> {
        let given = self.values.as_list::<O>();
        let descriptors = self.descriptors.map(|all| all.as_list_opt::<O>().map(items).ok_or_else(mismatch));
        let descriptors = descriptors.transpose()?;
        let stored = self.stored.children.first().ok_or_else(mismatch)?;
        let part = Part { stored, field, values: &items(given), descriptors: descriptors.as_ref() };
        let (field, values) = part.written(dataset)?;
        let offsets = OffsetBuffer::<O>::from_lengths(given.offsets().lengths());
        Ok(Arc::new(GenericListArray::try_new(field.into(), offsets, values, given.nulls().cloned())?))
    }
}

/// `rows` are the new forms of the rows at `addresses`, in which the columns `assigned` have new values.
pub async fn keep_references(
    table: &Snapshot,
    rows: RecordBatch,
    addresses: &[u64],
    assigned: &[usize],
) -> Result<RecordBatch> {
    if !has_references(table) {
        return Ok(rows);
    }
    let dataset = table.dataset();
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    for (position, stored) in dataset.schema().fields.iter().enumerate() {
        let mut old = None;
        if can_refer(stored) && !assigned.contains(&position) {
            let column = lance_core::datatypes::Schema { fields: vec![stored.clone()], metadata: Default::default() };
            let projection = ProjectionRequest::from_schema(column).into_projection_plan(dataset.clone())?;
            let take = TakeBuilder::try_new_from_addresses(dataset.clone(), addresses.to_vec(), projection.into())?;
            old = Box::pin(take.execute()).await?.columns().first().cloned();
        }
        let field = rows.schema_ref().field(position);
        let values = rows.column(position);
        let (field, values) = Part { stored, field, values, descriptors: old.as_ref() }.written(dataset)?;
        fields.push(field);
        columns.push(values);
    }
    let schema = Schema::new_with_metadata(fields, rows.schema_ref().metadata().clone());
    Ok(RecordBatch::try_new(schema.into(), columns)?)
}
