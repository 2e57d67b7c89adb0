//! Stages changes to tables, and hands them to `commit`.

mod alter;
mod blobs;
mod columns;
mod compact;
mod fill;
pub mod filled;
mod group;
mod insert;
mod keys;
mod mutate;
mod parquet;
mod pending;
mod properties;
mod queries;
mod refs;
mod returning;
mod stage;
mod vacuum;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lance::dataset::transaction::{Operation, Transaction};
use lance_select::RowAddrTreeMap;
use parking_lot::Mutex;

pub use alter::{ColumnEdit, MetadataEdit};
pub use columns::{Columns, check_default, default_value, new_table_schema};
pub use compact::{Compacted, Compaction, Extent, small_fragments};
pub use group::{Groups, take_if_few};
pub use mutate::Repeats;
pub use parquet::write_parquet;
pub use pending::{Effects, Pending};
pub use properties::{NewTable, Properties, PropertyChanges};
pub use queries::Queries;
pub use returning::Returning;
pub use vacuum::expired_versions;

use crate::activity::Activity;
use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer, Hold, TableTurn};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::metrics::METRICS;
use crate::model::{Outcome, TableBranch};
use crate::snapshot::{Snapshot, Timeline};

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
    pub retries: usize,
    pub queries: Queries<'a>,
    pub returning: Option<&'a Returning>,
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
        self.turn_held(table, Hold::Passable).await
    }

    async fn turn_held(&self, table: &Timeline, hold: Hold) -> Result<Option<TableTurn>> {
        if self.has_turn {
            return Ok(None);
        }
        let turn = self.committer.turns.take(table, hold);
        self.budget.run(self.activity.process.wait_for_others(turn)).await.map(Some)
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
        self.noted(self.committer.publish(self.permit, commit, self.budget, transaction, affected).await)
    }

    fn noted(&self, outcome: Outcome<u64>) -> Result<()> {
        outcome.landed().map(|version| self.activity.note_commit(version))
    }

    /// A write under a policy that nobody has fitted to the table is a bug, and fails closed.
    fn check_bounded(&self) -> Result<()> {
        if self.queries.context.policies.writes.get().is_some() { Ok(()) } else { self.permit.check_whole() }
    }

    /// Keeps the columns and the indexes' definitions.
    pub async fn truncate(&self, base: &Snapshot) -> Result<u64> {
        self.permit.check_whole()?;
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
