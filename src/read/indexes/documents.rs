//! A column as plain text, a value for each row: to check a text index, or to search without one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::model::Batches;
use crate::model::ROW_ID;
use crate::model::types::strict_cast;
use crate::read::IndexInfo;
use crate::snapshot::Snapshot;

const TEXT: &str = "text";

fn schema() -> SchemaRef {
    Schema::new(vec![Field::new(ROW_ID, DataType::UInt64, true), Field::new(TEXT, DataType::LargeUtf8, true)]).into()
}

/// The texts in a list are one document.
fn as_text(values: &ArrayRef) -> Result<ArrayRef> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = values.data_type()
    else {
        return strict_cast(values, &DataType::LargeUtf8);
    };
    let lists = strict_cast(values, &DataType::LargeList(item.clone()))?;
    let joined = |items: ArrayRef| {
        Ok::<_, Error>(Vec::from_iter(as_text(&items)?.as_string::<i64>().iter().flatten()).join(" "))
    };
    let texts = lists.as_list::<i64>().iter().map(|items| items.map(joined).transpose());
    Ok(Arc::new(texts.collect::<Result<LargeStringArray>>()?))
}

/// Follows the names from a column down through its structs and lists.
pub fn texts_in(values: &ArrayRef, members: &[String]) -> Result<ArrayRef> {
    let Some((member, deeper)) = members.split_first() else { return as_text(values) };
    if let Some(parent) = values.as_struct_opt() {
        let child = parent.column_by_name(member).ok_or_else(|| Error::internal("an indexed field vanished"))?;
        return Ok(arrow::compute::nullif(&texts_in(child, deeper)?, &arrow::compute::is_null(parent)?)?);
    }
    let item = crate::model::types::children(values.data_type()).first().cloned();
    let lists =
        strict_cast(values, &DataType::LargeList(item.ok_or_else(|| Error::internal("a field has no items"))?))?;
    let (_, offsets, items, nulls) = lists.as_list::<i64>().clone().into_parts();
    let field = Field::new_list_field(DataType::LargeUtf8, true).into();
    as_text(&(Arc::new(arrow::array::LargeListArray::try_new(field, offsets, texts_in(&items, deeper)?, nulls)?) as _))
}

/// The live rows that the index covers, in the columns of [`schema`].
pub async fn documents(snapshot: &Snapshot, index: &IndexInfo) -> Result<Batches> {
    let dataset = snapshot.dataset();
    let ancestry = dataset.schema().field_ancestry_by_id(index.field_id).unwrap_or_default();
    let members: Vec<_> = ancestry.iter().skip(1).map(|field| field.name.clone()).collect();
    let mut fragments = dataset.fragments().to_vec();
    fragments.retain(|fragment| index.covered.contains(fragment.id as u32));
    if fragments.is_empty() {
        return Ok(futures::stream::empty().boxed());
    }
    let mut scanner = dataset.scan();
    scanner.with_fragments(fragments).project_with_schema(&dataset.schema().project_by_ids(&[index.field_id], true))?;
    let shape = move |batch: RecordBatch| {
        let ids = batch.column_by_name(ROW_ID).ok_or_else(|| Error::internal("a scan gave no row ids"))?;
        Ok(RecordBatch::try_new(schema(), vec![ids.clone(), texts_in(batch.column(0), &members)?])?)
    };
    let batches = Box::pin(scanner.with_row_id().try_into_stream()).await?;
    Ok(batches.err_into().and_then(move |batch| std::future::ready(shape(batch))).boxed())
}
