//! Stages changes to tables, and hands them to `commit`.

mod alter;
mod blobs;
mod columns;
pub mod filled;
mod maintain;
mod mutate;
mod refs;
mod stage;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use lance::dataset::WriteMode;
use lance::dataset::transaction::Operation;

pub use columns::{Columns, new_table_schema};
pub use mutate::Repeats;

use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::metrics::METRICS;
use crate::model::Batches;
use crate::read::Layout;
use crate::snapshot::{Snapshot, Timeline};
use stage::Destination;

/// What one statement's changes to one table have in common.
pub struct Writer<'a> {
    pub committer: &'a Committer,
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

fn written(rows: u64) -> u64 {
    METRICS.rows_written.inc_by(rows);
    rows
}

impl Writer<'_> {
    /// `rows` have the columns of [`Layout::for_writing`].
    pub async fn insert(&self, base: &Snapshot, rows: Batches, placement: Placement) -> Result<u64> {
        let schema = Layout::of(base).for_writing.clone();
        self.insert_as(base, schema, rows, placement).await
    }

    async fn insert_as(
        &self,
        base: &Snapshot,
        schema: Arc<Schema>,
        rows: Batches,
        placement: Placement,
    ) -> Result<u64> {
        let mode = if placement == Placement::Append { WriteMode::Append } else { WriteMode::Overwrite };
        let (transaction, count) =
            self.budget.run(stage::write(Destination::Existing(base, mode), schema, rows)).await?;
        if count > 0 || placement != Placement::Append {
            let commit = Commit::after(base).exclusive(placement == Placement::OverwriteAlone);
            self.committer.publish(self.permit, commit, self.budget, transaction, None).await.landed()?;
        }
        Ok(written(count))
    }

    /// Gives an existing table other columns and rows. Its older versions stay.
    pub async fn replace(
        &self,
        base: &Snapshot,
        schema: Arc<Schema>,
        rows: Batches,
        stable_row_ids: Option<bool>,
        placement: Placement,
    ) -> Result<u64> {
        if stable_row_ids.is_some_and(|wanted| wanted != base.dataset().manifest().uses_stable_row_ids()) {
            return Err(Error::invalid("replacing a table cannot change 'stable_row_ids'; drop the table first"));
        }
        self.insert_as(base, schema, rows, placement).await
    }

    pub async fn create(
        &self,
        timeline: &Timeline,
        schema: Arc<Schema>,
        rows: Batches,
        stable_row_ids: Option<bool>,
    ) -> Result<u64> {
        let stable_row_ids = stable_row_ids.unwrap_or(true);
        let (transaction, count) =
            self.budget.run(stage::write(Destination::New(timeline, stable_row_ids), schema, rows)).await?;
        self.committer.publish_first(self.permit, timeline, self.budget, transaction, stable_row_ids).await.landed()?;
        Ok(written(count))
    }

    async fn publish(
        &self,
        commit: Commit,
        base: &Snapshot,
        operation: Operation,
        affected: Option<lance_select::RowAddrTreeMap>,
    ) -> Result<()> {
        let transaction = lance::dataset::transaction::Transaction::new(base.version(), operation, None);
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
        Ok(written(count as u64))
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
