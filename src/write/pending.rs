//! The changes of the rows of parameters that have run so far. They are held in memory, so that the next row can see
//! them, and are committed together.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::UInt64Type;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::StreamExt;
use roaring::RoaringTreemap;

use super::blobs::{has_references, keep_references};
use super::mutate::{Senders, Staged, Step, Touched, steps, with_action};
use super::{Placement, Repeats, Writer};
use crate::dialect::{Action, Context};
use crate::error::{Error, Result};
use crate::model::types::{batch_bytes, conform};
use crate::read::{Amendments, Layout};
use crate::resources::Use;
use crate::snapshot::Snapshot;

/// An inserted row's id and address until it is stored. No fragment has this id.
const FIRST_NEW_ADDRESS: u64 = (u32::MAX as u64) << 32;
/// Smaller batches are joined.
const BATCH_BYTES: usize = 256 << 10;

fn numbers(column: &ArrayRef) -> &UInt64Array {
    column.as_primitive::<UInt64Type>()
}

/// Of rows with the columns of [`Layout::with_row_ids`], or of a query whose last column numbers its parameters.
fn last_column(batch: &RecordBatch) -> &UInt64Array {
    numbers(batch.column(batch.num_columns() - 1))
}

fn keeping(batch: &RecordBatch, is_kept: impl Fn(u64) -> bool) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &BooleanArray::from_unary(last_column(batch), is_kept))?)
}

/// What some rows of parameters do.
#[derive(Default)]
pub struct Effects {
    removed: RoaringTreemap,
    /// With the columns of [`Layout::with_row_ids`]. An updated row keeps its id and address.
    written: Vec<RecordBatch>,
    /// The query's rows that they were made from.
    sources: Vec<RecordBatch>,
    inserted: u64,
}

impl Effects {
    /// The written rows as a table of their own, in which a row's address is the number of the parameters that wrote
    /// it. The query must have numbered them.
    pub fn by_writer(&self) -> Result<Vec<RecordBatch>> {
        let readdressed = |(rows, source): (&RecordBatch, &RecordBatch)| {
            let mut columns = rows.columns().to_vec();
            columns.pop();
            columns.push(Arc::new(last_column(source).clone()));
            conform(&columns, rows.num_rows(), rows.schema_ref())
        };
        self.written.iter().zip(&self.sources).map(readdressed).collect()
    }

    /// The first row of parameters that meets a stored row which an earlier one met too.
    pub fn first_repeat(query: &[RecordBatch]) -> Option<u64> {
        let mut earliest = HashMap::new();
        let mut first: Option<u64> = None;
        for batch in query {
            for (address, number) in numbers(batch.column(0)).iter().zip(last_column(batch).values()) {
                let Some(address) = address else { continue };
                let other = earliest.entry(address).or_insert(*number);
                if other != number {
                    let later = (*other).max(*number);
                    first = Some(first.map_or(later, |first| first.min(later)));
                    *other = (*other).min(*number);
                }
            }
        }
        first
    }

    /// The first row of parameters that meets a row which an earlier one wrote. `query` ran on [`Self::by_writer`].
    pub fn first_dependent(query: &[RecordBatch]) -> Option<u64> {
        let pairs = query.iter().flat_map(|batch| numbers(batch.column(0)).iter().zip(last_column(batch).values()));
        pairs.filter(|(writer, number)| writer.is_some_and(|writer| writer < **number)).map(|(_, number)| *number).min()
    }

    /// The query's rows for the parameters before this number.
    pub fn before(query: &[RecordBatch], end: u64) -> Result<Vec<RecordBatch>> {
        query.iter().map(|batch| keeping(batch, |number| number < end)).collect()
    }
}

/// The changes to one version of a table.
pub struct Pending {
    base: Snapshot,
    /// Known once the first row of an `UPDATE`, `DELETE` or `MERGE` has run.
    steps: Vec<Step>,
    amendments: Amendments,
    inserted: u64,
    /// The sum of the counts of all rows of parameters.
    count: u64,
    memory: MemoryReservation,
}

impl Pending {
    pub fn new(base: &Snapshot) -> Self {
        let memory = Use::Buffers.reservation();
        Self { base: base.clone(), steps: Vec::new(), amendments: Amendments::default(), inserted: 0, count: 0, memory }
    }

    /// None while nothing has changed.
    pub fn amendments(&self) -> Option<Amendments> {
        (self.count > 0).then(|| self.amendments.clone())
    }

    pub fn set_actions(&mut self, actions: &[Action], context: &Context<'_>) -> Result<()> {
        let updates = actions.iter().filter(|action| matches!(action, Action::Update(_))).count();
        if updates > 1 && has_references(&self.base) {
            return Err(Error::unsupported(
                "with blobs that may be references, several rows of parameters take at most one UPDATE clause",
            ));
        }
        if self.steps.is_empty() {
            self.steps = steps(actions, &self.base, context)?;
        }
        Ok(())
    }

    fn with_ids(&self, rows: &RecordBatch, ids: &ArrayRef, addresses: &ArrayRef) -> Result<RecordBatch> {
        let columns = [rows.columns(), &[ids.clone(), addresses.clone()]].concat();
        conform(&columns, rows.num_rows(), &Layout::of(&self.base).with_row_ids)
    }

    fn add_inserts(&self, effects: &mut Effects, rows: &RecordBatch) -> Result<()> {
        let first = FIRST_NEW_ADDRESS + self.inserted + effects.inserted;
        let ids: ArrayRef = Arc::new(UInt64Array::from_iter_values(first..first + rows.num_rows() as u64));
        effects.inserted += rows.num_rows() as u64;
        effects.written.push(self.with_ids(rows, &ids, &ids)?);
        Ok(())
    }

    /// Of an `INSERT`, whose rows have the columns of [`Layout::for_writing`].
    pub fn effects_of_insert(&self, rows: &[RecordBatch]) -> Result<Effects> {
        let mut effects = Effects::default();
        rows.iter().try_for_each(|rows| self.add_inserts(&mut effects, rows))?;
        Ok(effects)
    }

    pub fn effects(&self, query: &[RecordBatch], repeats: Repeats) -> Result<Effects> {
        let mut effects = Effects::default();
        let mut touched = Touched::default();
        for batch in query {
            for (number, step) in (0..).zip(&self.steps) {
                let batch = with_action(batch, number)?;
                let count = batch.num_rows();
                if !matches!(step, Step::Insert { .. }) {
                    touched.add(numbers(batch.column(0)).values(), repeats)?;
                }
                match step {
                    Step::Update { columns, values, old } if count > 0 => {
                        let old = &batch.columns()[old.clone()];
                        let rows = columns.rows(&batch.columns()[values.clone()], count, Some(old))?;
                        effects.written.push(self.with_ids(&rows, batch.column(1), batch.column(0))?);
                    }
                    Step::Insert { columns, values } if count > 0 => {
                        self.add_inserts(&mut effects, &columns.rows(&batch.columns()[values.clone()], count, None)?)?
                    }
                    _ => continue,
                }
                effects.sources.push(batch);
            }
        }
        Ok(Effects { removed: touched.addresses, ..effects })
    }

    pub fn apply(&mut self, Effects { removed, written, inserted, .. }: Effects) -> Result<()> {
        let Amendments { hidden, rows } = &mut self.amendments;
        if !removed.is_disjoint(hidden) || removed.max().is_some_and(|last| last >= FIRST_NEW_ADDRESS) {
            for batch in rows.iter_mut() {
                *batch = keeping(batch, |address| !removed.contains(address))?;
            }
        }
        self.count += removed.len() + inserted;
        self.inserted += inserted;
        Arc::make_mut(hidden).extend(removed.into_iter().filter(|address| *address < FIRST_NEW_ADDRESS));
        for batch in written {
            match rows.last_mut().filter(|last| batch_bytes(last) + batch_bytes(&batch) < BATCH_BYTES) {
                Some(last) => *last = concat_batches(batch.schema_ref(), [&*last, &batch])?,
                None => rows.push(batch),
            }
        }
        Ok(self.memory.try_resize(rows.iter().map(batch_bytes).sum())?)
    }

    fn without_ids(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let layout = Layout::of(&self.base);
        conform(&rows.columns()[..layout.row_id()], rows.num_rows(), &layout.for_writing)
    }

    async fn send(&self, [updated, inserted]: Senders) -> Result<Touched> {
        let mut touched = Touched { addresses: RoaringTreemap::clone(&self.amendments.hidden), ..Touched::default() };
        let assigned = self.steps.iter().find_map(|step| match step {
            Step::Update { columns, .. } => Some(&columns.targets[..]),
            Step::Delete(_) | Step::Insert { .. } => None,
        });
        // A writer that has stopped reports its own error.
        for batch in &self.amendments.rows {
            let old = keeping(batch, |address| address < FIRST_NEW_ADDRESS)?;
            if old.num_rows() > 0 {
                touched.updated_ids.extend(numbers(old.column(old.num_columns() - 2)).values());
                let addresses = last_column(&old).values();
                let rows =
                    keep_references(&self.base, self.without_ids(&old)?, addresses, assigned.unwrap_or_default());
                drop(updated.send(rows.await?).await);
            }
            let new = keeping(batch, |address| address >= FIRST_NEW_ADDRESS)?;
            if !last_column(&new).is_empty() {
                drop(inserted.send(self.without_ids(&new)?).await);
            }
        }
        Ok(touched)
    }
}

impl Writer<'_> {
    /// One commit for all of it. Returns the sum of the counts.
    pub async fn publish_pending(&self, pending: Pending) -> Result<u64> {
        let base = &pending.base;
        if pending.steps.is_empty() {
            let rows: Vec<_> = pending.amendments.rows.iter().map(|batch| pending.without_ids(batch)).collect();
            return self.insert(base, futures::stream::iter(rows).boxed(), Placement::Append).await;
        }
        let keys = self.new_keys(base, &pending.steps);
        let staged = self.budget.run(Staged::write(base, keys, |senders| pending.send(senders))).await?;
        self.publish_staged(base, staged, &pending.steps).await?;
        Ok(self.written(&base.timeline, pending.count))
    }
}
