//! Writes new rows: after a table's own, in their place, or as a new table.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{FutureExt, StreamExt};
use lance::dataset::WriteMode;
use lance::dataset::transaction::Transaction;

use super::keys::{KeyCheck, NewKeys, Others};
use super::stage::{self, Destination};
use super::{NewTable, Placement, PropertyChanges, Writer, group};
use crate::commit::{Commit, Hold};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::read::Layout;
use crate::snapshot::{Snapshot, Timeline};

/// New rows, in files that no version refers to yet.
struct StagedRows {
    transaction: Transaction,
    count: u64,
    /// None for a table without a key.
    keys: Option<KeyCheck>,
}

impl Writer<'_> {
    /// `rows` have the columns of [`Layout::for_writing`].
    pub async fn insert(&self, base: &Snapshot, mut rows: Batches, placement: Placement) -> Result<u64> {
        if placement == Placement::Append { self.check_bounded() } else { self.permit.check_whole() }?;
        let schema = Layout::of(base).for_writing.clone();
        // A group would wait for the turn that this statement holds, and checks no key.
        if placement == Placement::Append
            && !self.has_turn
            && NewKeys::of(&schema, self.queries).is_none()
            && let Some(few) = self.budget.run(group::take_if_few(&mut rows)).await?
        {
            few.iter().try_for_each(|rows| self.returning.map_or(Ok(()), |clause| clause.changed.push(rows)))?;
            self.compute_returned().await?;
            let count = self.groups.append(self, base, few).await?;
            return Ok(self.written(&base.timeline, count));
        }
        self.insert_as(base, schema, rows, placement, &PropertyChanges::default()).await
    }

    /// Passes the rows on, and keeps of them what the key and `RETURNING` need.
    fn watched(&self, rows: Batches, keys: Option<&NewKeys>) -> Batches {
        let keys = keys.cloned();
        let returned = self.returning.map(|clause| clause.changed.clone());
        let watch = move |rows: Result<_>| {
            let rows = rows?;
            keys.iter().try_for_each(|keys| keys.add(&rows))?;
            returned.iter().try_for_each(|returned| returned.push(&rows))?;
            Ok(rows)
        };
        rows.map(watch).boxed()
    }

    pub(super) async fn compute_returned(&self) -> Result<()> {
        let Some(clause) = self.returning else { return Ok(()) };
        self.budget.run(clause.result(self.queries)).await.map(drop)
    }

    /// Writes the rows' files.
    async fn stage(&self, destination: Destination<'_>, schema: Arc<Schema>, rows: Batches) -> Result<StagedRows> {
        let keys = NewKeys::of(&schema, self.queries);
        let rows = self.watched(rows, keys.as_ref());
        let (transaction, count) = self.budget.run(stage::write(destination, schema, rows)).await?;
        self.compute_returned().await?;
        Ok(StagedRows { transaction, count, keys: keys.map(NewKeys::finish).transpose()? })
    }

    pub(super) async fn check_keys(&self, keys: Option<&KeyCheck>, others: Option<Others<'_>>) -> Result<()> {
        let Some(keys) = keys else { return Ok(()) };
        self.budget.run(keys.run(others, self.queries)).await
    }

    /// If another commit comes first, only the check is repeated, since the rows of an ingest cannot be had again.
    async fn append_keyed(&self, base: &Snapshot, mut transaction: Transaction, keys: &KeyCheck) -> Result<()> {
        let mut lost: Option<(u64, Error)> = None;
        let mut tries = 0;
        loop {
            let _turn =
                self.turn_held(&base.timeline, if lost.is_some() { Hold::Firm } else { Hold::Passable }).await?;
            let head = self.budget.run(base.timeline.head()).await?;
            // Without a newer version, the rows themselves conflict with what has happened since `base`.
            if let Some((_, conflict)) = lost.filter(|(seen, _)| *seen == head.version() || tries > self.retries) {
                return Err(conflict);
            }
            if head.dataset().schema() != base.dataset().schema() {
                return Err(Error::new(Kind::WriteConflict, "another commit changed the table's columns"));
            }
            self.check_keys(Some(keys), Some(Others { version: &head, leaving: Default::default() })).await?;
            let commit = Commit::after(base).right_after(&head);
            match self.noted(self.committer.publish(self.permit, commit, self.budget, transaction.clone(), None).await)
            {
                Err(conflict) if conflict.kind() == Kind::WriteConflict => lost = Some((head.version(), conflict)),
                outcome => return outcome,
            }
            transaction.uuid = uuid::Uuid::new_v4().to_string();
            tries += 1;
        }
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
        let StagedRows { mut transaction, count, keys } =
            self.stage(Destination::Existing(base, mode), schema, rows).await?;
        properties.add_to(&mut transaction);
        if let Some(keys) = keys.as_ref().filter(|_| count > 0 && placement == Placement::Append) {
            self.append_keyed(base, transaction, keys).boxed().await?;
        } else if count > 0 || placement != Placement::Append {
            self.check_keys(keys.as_ref(), None).await?;
            let commit = Commit::after(base).exclusive(placement == Placement::OverwriteAlone);
            let _turn = self.turn(&base.timeline).await?;
            self.noted(self.committer.publish(self.permit, commit, self.budget, transaction, None).await)?;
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
        let StagedRows { mut transaction, count, keys } =
            self.stage(Destination::New(timeline, stable_row_ids), schema, rows).await?;
        self.check_keys(keys.as_ref(), None).await?;
        if stable_row_ids {
            PropertyChanges::of_new_table().add_to(&mut transaction);
        }
        wanted.properties.add_to(&mut transaction);
        let outcome =
            self.committer.publish_first(self.permit, timeline, self.budget, transaction, stable_row_ids).await;
        self.noted(outcome.map(|()| 1))?;
        Ok(self.written(timeline, count))
    }
}
