//! Walks a window and sends its rows: for each commit or for the whole, first deletes, then updates, then inserts.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::future::try_join_all;
use roaring::RoaringTreemap;
use tokio::sync::mpsc::Sender;

use super::ChangeTable;
use super::diff::Diff;
use super::net::{Stretch, cancel_equal_rows, chunks};
use super::side::Side;
use crate::error::{Error, Kind, Result};
use crate::model::Increment;
use crate::model::pb::PinnedVersion;
use crate::model::types::{conform, texts, times};
use crate::read::Layout;
use crate::read::scan::Predicate;
use crate::snapshot::Snapshot;

/// Looking for compactions reads every manifest of the window. Beyond this many, comparing the rows is the bound.
const MOST_VERSIONS_SEARCHED: u64 = 2000;

/// Produces the rows of one change read.
pub struct Emitter {
    pub table: ChangeTable,
    pub columns: Vec<usize>,
    /// Every worker works out the whole change, and reads and sends the rows of its own fragments.
    pub share: crate::read::Share,
    /// Each sees only the rows that those before it have kept. A policy comes first.
    pub filters: Vec<Predicate>,
    pub schema: SchemaRef,
    pub memory: MemoryReservation,
    pub output: Sender<datafusion::error::Result<RecordBatch>>,
}

impl Emitter {
    async fn side(&self, snapshot: &Snapshot) -> Result<Side> {
        Side::new(&self.table.reader, snapshot, &self.table.changes.end, &self.table.changes.lineage).await
    }

    pub async fn run(self) -> Result<()> {
        let changes = &self.table.changes;
        let mut before = None;
        if let Some(start) = &changes.window.start {
            before = Some(self.side(&changes.version(start).await?).await?);
        }
        for steps in changes.window.steps.chunks(changes.end.versions_at_once()) {
            let versions = try_join_all(steps.iter().map(|step| changes.version(step))).await?;
            for (step, version) in steps.iter().zip(versions) {
                let after = self.side(&version).await?;
                let diff = Diff::between(before.as_ref(), &after).await?;
                let whole = Stretch { before, after: after.clone(), diff };
                match self.table.increment {
                    Increment::MinDelta => self.net(whole, step).await,
                    _ => self.commit(whole, step).await,
                }
                .map_err(lost_history)?;
                before = Some(after);
            }
        }
        Ok(())
    }

    async fn commit(&self, mut commit: Stretch, step: &PinnedVersion) -> Result<()> {
        let is_rewrite = if commit.diff.is_one_sided() { Some(false) } else { commit.after.is_rewrite().await? };
        if is_rewrite == Some(true) {
            return Ok(());
        }
        let mut updates = commit.pair(None, &self.memory).await?;
        if !commit.after.has_stable_ids() {
            commit.diff.removed.extend(updates.iter().map(|pair| pair.0));
            commit.diff.added.extend(updates.drain(..).map(|pair| pair.1));
            if is_rewrite.is_none() {
                cancel_equal_rows(std::slice::from_mut(&mut commit), &self.memory).await?;
            }
        }
        self.send_all(&[commit], &updates, step).await
    }

    async fn net(&self, mut whole: Stretch, step: &PinnedVersion) -> Result<()> {
        let stretches = if whole.diff.is_one_sided() { None } else { self.between_compactions(&whole).await? };
        if !whole.after.has_stable_ids() || whole.before.as_ref().is_some_and(|before| !before.has_stable_ids()) {
            let mut stretches = stretches.unwrap_or_else(|| vec![whole]);
            cancel_equal_rows(&mut stretches, &self.memory).await?;
            return self.send_all(&stretches, &[], step).await;
        }
        let mut touched = stretches.as_ref().map(|_| RoaringTreemap::new());
        if let Some(touched) = &mut touched {
            for Stretch { before, after, diff } in stretches.iter().flatten() {
                *touched |= before.as_ref().unwrap_or(after).ids(&diff.removed).await? | after.ids(&diff.added).await?;
            }
            if touched.is_empty() {
                return Ok(());
            }
        }
        let updates = whole.pair(touched.as_ref(), &self.memory).await?;
        self.send_all(&[whole], &updates, step).await
    }

    /// The window cut at its compactions, which change nothing and need not be read. None if it has none, or if a
    /// version is gone: comparing the whole then gives the same rows.
    async fn between_compactions(&self, whole: &Stretch) -> Result<Option<Vec<Stretch>>> {
        let (Some(first), last) = (&whole.before, &whole.after.rows.snapshot) else { return Ok(None) };
        let versions = first.rows.snapshot.version() + 1..=last.version();
        let has_gone = |id: &u64| !whole.after.rows.layout.positions.contains_key(id);
        if !first.rows.layout.positions.keys().any(has_gone)
            || versions.end() - versions.start() > MOST_VERSIONS_SEARCHED
        {
            return Ok(None);
        }
        let mut cuts = Vec::new();
        let mut start = first.clone();
        let mut previous = first.clone();
        for version in versions {
            let Some(snapshot) = last.timeline.find(Some(version)).await? else { return Ok(None) };
            // A column that came and went, or changed its type, is known only to the versions between.
            if Layout::of(&snapshot).schema != first.rows.layout.schema {
                return Ok(None);
            }
            let current = self.side(&snapshot).await?;
            if current.is_rewrite().await? == Some(true) {
                cuts.push((std::mem::replace(&mut start, current.clone()), previous));
            }
            previous = current;
        }
        if cuts.is_empty() || previous.rows.snapshot.pinned() != last.pinned() {
            return Ok(None);
        }
        let mut stretches = Vec::new();
        for (before, after) in cuts.into_iter().chain([(start, previous)]) {
            stretches.push(Stretch { diff: Diff::between(Some(&before), &after).await?, before: Some(before), after });
        }
        Ok(Some(stretches))
    }

    /// `updates` belong to the first stretch.
    async fn send_all(&self, stretches: &[Stretch], updates: &[(u64, u64)], step: &PinnedVersion) -> Result<()> {
        for (number, Stretch { before, after, diff }) in stretches.iter().enumerate() {
            let Some(before) = before.as_ref().filter(|_| self.table.increment != Increment::AppendOnly) else {
                continue;
            };
            for chunk in chunks(&diff.removed, before) {
                self.send(before, chunk, "delete", step).await?;
            }
            let pending = if number == 0 { updates } else { &[] };
            for some in pending.chunks(after.batch_rows()) {
                let (old, new) = some.iter().copied().unzip();
                self.send(before, old, "update_before", step).await?;
                self.send(after, new, "update_after", step).await?;
            }
        }
        for Stretch { after, diff, .. } in stretches {
            for chunk in chunks(&diff.added, after) {
                self.send(after, chunk, "insert", step).await?;
            }
        }
        Ok(())
    }

    async fn read(
        &self,
        side: &Side,
        addresses: &[u64],
        columns: &[usize],
        change: &str,
        step: &PinnedVersion,
    ) -> Result<Vec<ArrayRef>> {
        let stored = side.positions.len();
        let rows = addresses.len();
        let own: Vec<_> = columns.iter().copied().filter(|column| *column < stored).collect();
        let read: HashMap<_, _> = own.iter().copied().zip(side.take(addresses, &own).await?).collect();
        let array = |column: &usize| match column.checked_sub(stored) {
            None => read[column].clone(),
            Some(0) => texts(std::iter::repeat_n(change, rows)),
            Some(1) => Arc::new(Int64Array::from_value(step.version as i64, rows)) as _,
            Some(_) => times(std::iter::repeat_n(Some(step.time_ms.unwrap_or_default()), rows)),
        };
        Ok(columns.iter().map(array).collect())
    }

    async fn send(&self, side: &Side, mut addresses: Vec<u64>, change: &str, step: &PinnedVersion) -> Result<()> {
        if self.share.count > 1 {
            let by_fragment = addresses.chunk_by(|left, right| left >> 32 == right >> 32);
            addresses = by_fragment.filter(|run| self.share.has(run[0] >> 32, 0)).flatten().copied().collect();
        }
        for filter in &self.filters {
            let arrays = self.read(side, &addresses, &filter.columns, change, step).await?;
            let keep = filter.keeps(&arrays, addresses.len())?;
            addresses = keep.set_indices().map(|row| addresses[row]).collect();
        }
        if addresses.is_empty() {
            return Ok(());
        }
        let batch =
            conform(&self.read(side, &addresses, &self.columns, change, step).await?, addresses.len(), &self.schema)?;
        self.output.send(Ok(batch)).await.map_err(|_| Error::new(Kind::Cancelled, "the call was cancelled"))
    }
}

/// Cleanup may remove a version's files while they are read.
fn lost_history(error: Error) -> Error {
    if error.is_missing_file() {
        crate::ledger::expired("a file that it needs was cleaned up").caused_by(error.in_full())
    } else {
        error
    }
}
