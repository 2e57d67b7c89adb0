//! Rows that a statement keeps aside, to query them later. All but a few go to disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::model::types::conform_batch;
use crate::plan::parts::{Size, Space, SpillWriter};
use crate::read::StreamTable;

const FEW_ROWS: usize = 8192;
const FEW_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Collected {
    /// Empty once there is a file.
    batches: Vec<RecordBatch>,
    size: Size,
    file: Option<SpillWriter>,
}

/// Collects rows. Clones add to the same ones.
#[derive(Clone)]
pub struct KeptRows {
    schema: SchemaRef,
    runtime: Arc<RuntimeEnv>,
    collected: Arc<Mutex<Collected>>,
}

/// All that were collected.
pub struct Kept {
    pub table: Arc<StreamTable>,
    /// None if they are on disk.
    pub few: Option<Vec<RecordBatch>>,
}

impl KeptRows {
    pub fn new(schema: SchemaRef, runtime: &Arc<RuntimeEnv>) -> Self {
        Self { schema, runtime: runtime.clone(), collected: Arc::default() }
    }

    /// Its columns go by position.
    pub fn push(&self, batch: &RecordBatch) -> Result<()> {
        let batch = conform_batch(batch, &self.schema)?;
        let Collected { batches, size, file } = &mut *self.collected.lock();
        size.add(Size::of(&batch));
        batches.push(batch);
        if file.is_none() && (size.rows > FEW_ROWS || size.bytes > FEW_BYTES) {
            let context = TaskContext::default().with_runtime(self.runtime.clone());
            let space = Space::new(context.into(), &ExecutionPlanMetricsSet::new(), 0);
            *file = Some(space.writer(self.schema.clone())?);
        }
        if let Some(file) = file {
            batches.drain(..).try_for_each(|batch| file.write(&batch))?;
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<Kept> {
        let Collected { batches, size, file } = std::mem::take(&mut *self.collected.lock());
        let file = file.map(SpillWriter::finish).transpose()?;
        let few = file.is_none().then(|| batches.clone());
        let start = move |columns: Vec<usize>| {
            let on_disk = futures::stream::iter(file.as_ref().map(|file| file.read())).try_flatten();
            let all = futures::stream::iter(batches.clone()).map(Ok).chain(on_disk);
            all.map(move |batch| Ok::<_, Error>(batch?.project(&columns)?)).boxed()
        };
        let schema = self.schema.clone();
        let table = StreamTable { name: "KeptRows", schema, rows: Some(size.rows), start: Arc::new(start) };
        Ok(Kept { table: table.into(), few })
    }
}
