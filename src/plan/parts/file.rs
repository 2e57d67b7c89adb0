//! Rows in a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::RefCountedTempFile;
use datafusion::execution::memory_pool::{MemoryReservation, UnboundedMemoryPool};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};

use super::{Stream, feed, with_pool};
use crate::model::types::{batch_bytes, conform};
use crate::resources::Use;

/// Small batches are joined up to this size when they are read.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 256 << 10;

/// The memory and the disk of one partition of an operator.
#[derive(Clone)]
pub struct Space {
    pub context: Arc<TaskContext>,
    pub metrics: ExecutionPlanMetricsSet,
    spills: SpillMetrics,
}

impl Space {
    pub fn new(context: Arc<TaskContext>, metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        Self { context, metrics: metrics.clone(), spills: SpillMetrics::new(metrics, partition) }
    }

    pub fn reservation(&self, purpose: Use) -> MemoryReservation {
        purpose.in_pool(self.context.memory_pool())
    }

    /// For an operator whose memory we have reserved.
    pub fn prepaid(&self) -> Arc<TaskContext> {
        with_pool(&self.context, Arc::new(UnboundedMemoryPool::default()))
    }

    pub fn writer(&self, schema: SchemaRef) -> Result<SpillWriter> {
        let file = self.context.runtime_env().disk_manager.create_tmp_file("a join or a window")?;
        let writer = StreamWriter::try_new_buffered(File::create(file.path())?, &schema)?;
        self.spills.spill_file_count.add(1);
        Ok(SpillWriter {
            writer,
            written: SpillFile { file, schema, size: Size::default() },
            spills: self.spills.clone(),
        })
    }
}

/// Of rows in memory.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    pub fn of(batch: &RecordBatch) -> Self {
        Self { rows: batch.num_rows(), bytes: batch_bytes(batch) }
    }

    /// What an operator needs for them: it copies them into one batch, and keeps something for each row.
    pub fn cost(self) -> usize {
        2 * self.bytes + 32 * self.rows
    }

    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
    }
}

/// Fills one spill file.
pub struct SpillWriter {
    writer: StreamWriter<BufWriter<File>>,
    written: SpillFile,
    spills: SpillMetrics,
}

/// A few views would be written with all the buffers that they point into.
fn without_unused_bytes(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => column.clone(),
    }
}

impl SpillWriter {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns: Vec<_> = batch.columns().iter().map(without_unused_bytes).collect();
        let size = Size::of(batch);
        self.writer.write(&conform(&columns, size.rows, &self.written.schema)?)?;
        self.written.size.add(size);
        self.spills.spilled_rows.add(size.rows);
        self.spills.spilled_bytes.add(size.bytes);
        Ok(())
    }

    pub fn finish(mut self) -> Result<SpillFile> {
        self.writer.finish()?;
        self.writer.flush()?;
        self.written.file.update_disk_usage()?;
        Ok(self.written)
    }
}

/// It is removed with its last clone.
#[derive(Clone)]
pub struct SpillFile {
    file: RefCountedTempFile,
    pub schema: SchemaRef,
    pub size: Size,
}

impl SpillFile {
    pub fn read(&self) -> Result<Stream> {
        let mut reader = StreamReader::try_new(BufReader::new(File::open(self.file.path())?), None)?;
        let this = self.clone();
        let mut next = move || -> Result<Option<RecordBatch>> {
            // Names the whole, so that the file lives as long as the stream.
            let this: &Self = &this;
            let mut batches = Vec::new();
            let mut size = Size::default();
            while size.rows < BATCH_ROWS
                && size.bytes < BATCH_BYTES
                && let Some(batch) = reader.next().transpose()?
            {
                size.add(Size::of(&batch));
                batches.push(batch);
            }
            Ok(if batches.len() <= 1 { batches.pop() } else { Some(concat_batches(&this.schema, &batches)?) })
        };
        let batches = futures::stream::iter(std::iter::from_fn(move || next().transpose()));
        Ok(make_cooperative(feed::stream(self.schema.clone(), batches)))
    }
}
