//! Rows that are kept in memory for as long as it is granted, and from then on in a file.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;

use super::file::{Size, Space, SpillFile, SpillWriter};
use crate::resources::Use;

/// Collects rows in memory, and on disk once it is refused more.
pub struct Spool {
    schema: SchemaRef,
    space: Space,
    batches: Vec<RecordBatch>,
    reserved: MemoryReservation,
    writer: Option<SpillWriter>,
}

/// The rows that a spool has collected.
pub enum Spooled {
    /// With the memory that an operator needs for them.
    Memory(Vec<RecordBatch>, MemoryReservation),
    Disk(SpillFile),
}

impl Spool {
    pub fn new(schema: SchemaRef, space: &Space) -> Self {
        Self {
            schema,
            space: space.clone(),
            batches: Vec::new(),
            reserved: space.reservation(Use::Spool),
            writer: None,
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.writer.is_some()
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if !self.is_on_disk() && self.reserved.try_grow(Size::of(&batch).cost()).is_ok() {
            self.batches.push(batch);
            return Ok(());
        }
        let mut writer = self.spill()?;
        writer.write(&batch)?;
        self.writer = Some(writer);
        Ok(())
    }

    fn spill(&mut self) -> Result<SpillWriter> {
        let mut writer = self.writer.take().map_or_else(|| self.space.writer(self.schema.clone()), Ok)?;
        self.batches.drain(..).try_for_each(|batch| writer.write(&batch))?;
        self.reserved.free();
        Ok(writer)
    }

    pub fn into_file(mut self) -> Result<SpillFile> {
        self.spill()?.finish()
    }

    pub fn finish(self) -> Result<Spooled> {
        if self.is_on_disk() {
            self.into_file().map(Spooled::Disk)
        } else {
            Ok(Spooled::Memory(self.batches, self.reserved))
        }
    }
}
