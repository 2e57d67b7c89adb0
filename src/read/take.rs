//! Whole rows that are asked for one by one: by their addresses, or by their places in the table.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use super::{Reader, StreamTable, address};
use crate::error::{Error, Result};
use crate::model::types::conform;
use crate::snapshot::Snapshot;

/// A row's place among the live rows of a version, from 0.
pub const ROW_OFFSET: &str = "_rowoffset";

impl Reader {
    /// The live rows at these addresses, in their order.
    pub async fn take(self: &Arc<Self>, snapshot: &Snapshot, addresses: &[u64]) -> Result<RecordBatch> {
        let rows = self.rows(snapshot);
        let columns = Vec::from_iter(0..rows.layout.schema.fields().len());
        conform(&rows.take(addresses, &columns).await?, addresses.len(), &rows.layout.schema)
    }

    /// The rows at those of the offsets that the table has, with their ids and [`ROW_OFFSET`].
    pub async fn at_offsets(self: &Arc<Self>, snapshot: &Snapshot, mut offsets: Vec<u64>) -> Result<StreamTable> {
        offsets.sort_unstable();
        offsets.dedup();
        let rows = self.rows(snapshot);
        let mut addresses = Vec::new();
        let mut start = 0;
        for (position, fragment) in snapshot.dataset().fragments().iter().enumerate() {
            if addresses.len() == offsets.len() {
                break;
            }
            let live = rows.live(position).await?;
            let within = offsets[addresses.len()..].iter().take_while(|offset| **offset < start + live.len());
            let places = within.filter_map(|offset| live.select((offset - start) as u32));
            addresses.extend(places.map(|place| address(fragment.id, place)).collect::<Vec<_>>());
            start += live.len();
        }
        let found: Vec<(u64, u64)> = offsets.into_iter().zip(addresses).collect();
        let stored = rows.layout.with_row_ids.clone();
        let fields = [&stored.fields()[..], &[Field::new(ROW_OFFSET, DataType::UInt64, false).into()]].concat();
        let schema = SchemaRef::new(Schema::new(fields));
        let (whole, count) = (schema.clone(), found.len());
        let start = move |columns: Vec<usize>| {
            let read: Vec<_> = columns.iter().copied().filter(|column| *column < stored.fields().len()).collect();
            let chunks: Vec<_> = found.chunks(rows.batch_rows(&read)).map(<[_]>::to_vec).collect();
            let shared = Arc::new((rows.clone(), whole.clone(), columns, read));
            let batch = move |chunk: Vec<(u64, u64)>| {
                let shared = shared.clone();
                async move {
                    let (rows, whole, columns, read) = &*shared;
                    let (offsets, addresses): (Vec<_>, Vec<_>) = chunk.into_iter().unzip();
                    let mut arrays = rows.take(&addresses, read).await?;
                    if let Some(slot) = columns.iter().position(|column| !read.contains(column)) {
                        arrays.insert(slot, Arc::new(UInt64Array::from(offsets)));
                    }
                    conform(&arrays, addresses.len(), &whole.project(columns)?.into())
                }
            };
            futures::stream::iter(chunks).map(Ok::<_, Error>).and_then(batch).boxed()
        };
        Ok(StreamTable { name: "LanceTake", schema, rows: Some(count), start: Arc::new(start) })
    }
}
