//! Stages changes to tables, and hands them to `commit`.

mod alter;
mod blobs;
mod columns;
mod compact;
pub mod filled;
mod group;
mod mutate;
mod pending;
mod properties;
mod refs;
mod stage;
mod vacuum;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use lance::dataset::WriteMode;
use lance::dataset::transaction::{Operation, Transaction};
use lance_select::RowAddrTreeMap;
use parking_lot::Mutex;

pub use columns::{Columns, new_table_schema};
pub use compact::{Compacted, Compaction, Extent, small_fragments};
pub use group::Groups;
pub use mutate::Repeats;
pub use pending::{Effects, Pending};
pub use properties::{NewTable, Properties, PropertyChanges};
pub use vacuum::expired_versions;

use crate::activity::Activity;
use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer, Hold, TableTurn};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::metrics::METRICS;
use crate::model::{Batches, TableBranch};
use crate::read::Layout;
use crate::snapshot::{Snapshot, Timeline};
use stage::Destination;

/// What one statement's changes to one table have in common.
pub struct Writer<'a> {
    pub committer: &'a Committer,
    pub groups: &'a Arc<Groups>,
    pub recent: &'a RecentWrites,
    pub activity: &'a Activity,
    /// The statement took its turn at the table before it read it.
    pub has_turn: bool,
    /// None without a shared state.
    pub ledger: Option<&'a Ledger>,
    pub permit: &'a Permit,
    pub budget: &'a Budget,
    pub min_vacuum_retention: Duration,
}

/// What new rows do to those that are there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Append,
    Overwrite,
    /// An overwrite with rows that were read from some snapshot, so that it must run again after any other commit.
    OverwriteAlone,
}

/// How many statements have changed each table since upkeep last asked.
#[derive(Default)]
pub struct RecentWrites(Mutex<HashMap<TableBranch, usize>>);

impl RecentWrites {
    pub fn take(&self) -> HashMap<TableBranch, usize> {
        std::mem::take(&mut self.0.lock())
    }

    pub fn add(&self, table: &Timeline, statements: usize) {
        *self.0.lock().entry(table.by_name()).or_default() += statements;
    }
}

impl Writer<'_> {
    fn written(&self, table: &Timeline, rows: u64) -> u64 {
        METRICS.rows_written.inc_by(rows);
        if rows > 0 {
            self.recent.add(table, 1);
        }
        rows
    }

    /// For a commit. None if the statement has its turn already.
    async fn turn(&self, table: &Timeline) -> Result<Option<TableTurn>> {
        if self.has_turn {
            return Ok(None);
        }
        let turn = self.committer.turns.take(table, Hold::Passable);
        self.budget.run(self.activity.process.wait_for_others(turn)).await.map(Some)
    }

    /// `rows` have the columns of [`Layout::for_writing`].
    pub async fn insert(&self, base: &Snapshot, mut rows: Batches, placement: Placement) -> Result<u64> {
        // A group would wait for the turn that this statement holds.
        if placement == Placement::Append
            && !self.has_turn
            && let Some(few) = self.budget.run(group::take_if_few(&mut rows)).await?
        {
            let count = self.groups.append(self, base, few).await?;
            return Ok(self.written(&base.timeline, count));
        }
        let schema = Layout::of(base).for_writing.clone();
        self.insert_as(base, schema, rows, placement, &PropertyChanges::default()).await
    }

    async fn insert_as(
        &self,
        base: &Snapshot,
        schema: Arc<Schema>,
        rows: Batches,
        placement: Placement,
        properties: &PropertyChanges,
    ) -> Result<u64> {
        let mode = if placement == Placement::Append { WriteMode::Append } else { WriteMode::Overwrite };
        let (mut transaction, count) =
            self.budget.run(stage::write(Destination::Existing(base, mode), schema, rows)).await?;
        properties.add_to(&mut transaction);
        if count > 0 || placement != Placement::Append {
            let commit = Commit::after(base).exclusive(placement == Placement::OverwriteAlone);
            let _turn = self.turn(&base.timeline).await?;
            self.committer.publish(self.permit, commit, self.budget, transaction, None).await.landed()?;
        }
        Ok(self.written(&base.timeline, count))
    }

    /// Gives an existing table other columns and rows. Its older versions stay.
    pub async fn replace(
        &self,
        base: &Snapshot,
        schema: Arc<Schema>,
        rows: Batches,
        wanted: &NewTable,
        placement: Placement,
    ) -> Result<u64> {
        if wanted.stable_row_ids.is_some_and(|wanted| wanted != base.dataset().manifest().uses_stable_row_ids()) {
            return Err(Error::invalid("replacing a table cannot change 'stable_row_ids'; drop the table first"));
        }
        self.insert_as(base, schema, rows, placement, &wanted.properties).await
    }

    pub async fn create(
        &self,
        timeline: &Timeline,
        schema: Arc<Schema>,
        rows: Batches,
        wanted: &NewTable,
    ) -> Result<u64> {
        let stable_row_ids = wanted.stable_row_ids.unwrap_or(true);
        let (mut transaction, count) =
            self.budget.run(stage::write(Destination::New(timeline, stable_row_ids), schema, rows)).await?;
        if stable_row_ids {
            PropertyChanges::of_new_table().add_to(&mut transaction);
        }
        wanted.properties.add_to(&mut transaction);
        self.committer.publish_first(self.permit, timeline, self.budget, transaction, stable_row_ids).await.landed()?;
        Ok(self.written(timeline, count))
    }

    async fn publish(
        &self,
        commit: Commit,
        base: &Snapshot,
        operation: Operation,
        affected: Option<RowAddrTreeMap>,
    ) -> Result<()> {
        let transaction = Transaction::new(base.version(), operation, None);
        let _turn = self.turn(&base.timeline).await?;
        self.committer.publish(self.permit, commit, self.budget, transaction, affected).await.landed().map(drop)
    }

    /// Keeps the columns and the indexes' definitions.
    pub async fn truncate(&self, base: &Snapshot) -> Result<u64> {
        let count = self.budget.run(async { Ok(base.dataset().count_rows(None).await?) }).await?;
        let deleted_fragment_ids: Vec<_> = base.dataset().fragments().iter().map(|fragment| fragment.id).collect();
        if !deleted_fragment_ids.is_empty() {
            let operation =
                Operation::Delete { updated_fragments: Vec::new(), deleted_fragment_ids, predicate: "true".into() };
            self.publish(Commit::after(base), base, operation, None).await?;
        }
        Ok(self.written(&base.timeline, count as u64))
    }

    pub async fn restore(&self, head: &Snapshot, wanted: &Snapshot) -> Result<()> {
        if wanted.timeline.branch != head.timeline.branch {
            return Err(Error::invalid(
                "that snapshot belongs to another branch; a table is restored to a version of its own",
            ));
        }
        self.publish(Commit::after(head), head, Operation::Restore { version: wanted.version() }, None).await
    }
}
