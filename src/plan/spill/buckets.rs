//! Deals rows out to files by their keys, so that rows with equal keys are in the same one.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_plan::PhysicalExpr;
use futures::TryStreamExt;

use crate::model::types::conform;
use crate::plan::parts::{Space, SpillFile, Stream};

const BUCKETS: usize = 32;

/// Both sides of a join must be dealt with one `hasher`.
pub async fn dealt(
    mut rows: Stream,
    keys: &[Arc<dyn PhysicalExpr>],
    hasher: &RandomState,
    space: &Space,
) -> Result<Vec<SpillFile>> {
    let schema = rows.schema();
    let fields = keys.iter().map(|key| key.data_type(&schema).map(SortField::new));
    let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
    let mut writers = (0..BUCKETS).map(|_| space.writer(schema.clone())).collect::<Result<Vec<_>>>()?;
    while let Some(batch) = rows.try_next().await? {
        let values = keys.iter().map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
        let values = converter.convert_columns(&values.collect::<Result<Vec<_>>>()?)?;
        let mut positions = vec![Vec::new(); BUCKETS];
        for (position, key) in (0_u32..).zip(&values) {
            positions[hasher.hash_one(key) as usize % BUCKETS].push(position);
        }
        for (writer, positions) in writers.iter_mut().zip(positions).filter(|(_, positions)| !positions.is_empty()) {
            writer.write(&taken(&batch, positions.into())?)?;
        }
    }
    writers.into_iter().map(|writer| writer.finish()).collect()
}

fn taken(batch: &RecordBatch, positions: UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| take(column, &positions, None));
    Ok(conform(&columns.collect::<Result<Vec<_>, _>>()?, positions.len(), batch.schema_ref())?)
}
