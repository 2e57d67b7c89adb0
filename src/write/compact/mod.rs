//! Merges fragments and drops deleted rows. A worker writes the files, and they are committed here.

mod carry;
mod plan;
mod tiers;

use std::sync::Arc;

use lance::dataset::optimize::RewriteResult;
use lance::dataset::optimize::remapping::remap_column_index;
use lance::dataset::transaction::{Operation, RewrittenIndex, Transaction};
use lance_table::format::pb;

pub use plan::{Compaction, Extent, small_fragments};

use super::{Properties, Writer};
use crate::commit::{Approver, Commit, check_store, sync_blobs};
use crate::error::{Error, Kind, Result};
use crate::model::Outcome;
use crate::read::indexes_of;
use crate::snapshot::Snapshot;
use crate::worker::{Built, Task, Workers};

/// Another replica may delete from the same fragments between our look and our commit.
const COMMIT_TRIES: usize = 8;

/// What a compaction did.
#[derive(Clone, Copy, Default)]
pub struct Compacted {
    pub fragments_removed: usize,
    pub fragments_added: usize,
}

/// The files of a compaction, with the ids of its fragments.
struct Rewritten {
    base: Snapshot,
    results: Vec<RewriteResult>,
    indexes: Vec<RewrittenIndex>,
}

fn other_work() -> Error {
    Error::internal("a worker did other work")
}

/// The indexes that hold addresses of the rows that have moved, written anew.
async fn remap(workers: &Workers, base: &Snapshot, results: &[RewriteResult]) -> Result<Vec<RewrittenIndex>> {
    let moved =
        results.iter().filter(|result| result.row_addrs.is_some()).flat_map(|result| &result.original_fragments);
    let indexes = indexes_of(base).await?;
    let mut segments = indexes.iter().flat_map(|index| &index.segments);
    let is_needed = segments.any(|segment| {
        moved.clone().any(|old| segment.fragment_bitmap.as_ref().is_none_or(|ids| ids.contains(old.id as u32)))
    });
    if !is_needed {
        return Ok(Vec::new());
    }
    let Built::Remapped(encoded) = workers.run(base, Task::Remap(results.to_vec()), |_| {}).await? else {
        return Err(other_work());
    };
    let decode = |index: pb::transaction::rewrite::RewrittenIndex| Ok(RewrittenIndex::try_from(&index)?);
    encoded.iter().map(|index| decode(index.decode()?)).collect()
}

impl Writer<'_> {
    /// Makes the remaps that another program's compaction put off, and returns the version after them.
    pub async fn catch_up(&self, base: &Snapshot) -> Result<Snapshot> {
        let indexes = self.budget.run(plan::awaiting_remap(base)).await?;
        if indexes.is_empty() {
            return Ok(base.clone());
        }
        let remap = |mut dataset: lance::Dataset| async move {
            for index in indexes {
                Box::pin(remap_column_index(&mut dataset, &[&index.path], Some(index.name.clone()))).await?;
            }
            Ok(())
        };
        self.committer.operate(self.permit, Commit::after(base), self.budget, remap).await.landed()?;
        self.budget.run(base.timeline.head()).await
    }

    /// `approver` is that of the job, if it has one.
    pub async fn compact(
        &self,
        compaction: Compaction,
        workers: &Workers,
        approver: Option<Arc<dyn Approver>>,
    ) -> Outcome<Compacted> {
        let rewritten = match self.rewrite(compaction, workers).await {
            Ok(rewritten) => rewritten,
            Err(error) => return Outcome::NotCommitted(error),
        };
        let mut tries = 0;
        loop {
            tries += 1;
            match self.commit_rewrite(&rewritten, approver.clone()).await {
                Ok(Outcome::NotCommitted(error)) if error.kind() == Kind::WriteConflict && tries < COMMIT_TRIES => {}
                ended => return ended.unwrap_or_else(Outcome::NotCommitted),
            }
        }
    }

    async fn rewrite(&self, Compaction { base, tasks }: Compaction, workers: &Workers) -> Result<Rewritten> {
        self.permit.check(&base.table().name, true)?;
        self.budget.run(check_store(&base.timeline)).await?;
        let task = Task::Compact { tasks, spills_lineage: Properties::of(&base).spills_lineage };
        let Built::Compacted(mut results) = self.budget.run(workers.run(&base, task, |_| {})).await? else {
            return Err(other_work());
        };
        results.sort_by_key(|result| result.original_fragments.first().map(|first| first.id));
        self.budget.run(sync_blobs(&base.timeline.place, base.dataset())).await?;
        self.give_ids(&base, &mut results).await?;
        let indexes = self.budget.run(remap(workers, &base, &results)).await?;
        Ok(Rewritten { base, results, indexes })
    }

    /// Indexes and deletion files name a fragment by its id, so the ids come before the commit.
    async fn give_ids(&self, base: &Snapshot, results: &mut [RewriteResult]) -> Result<()> {
        let fragments: Vec<_> = results.iter_mut().flat_map(|result| &mut result.new_fragments).collect();
        if fragments.is_empty() {
            return Ok(());
        }
        let _turn = self.turn(&base.timeline).await?;
        let head = self.budget.run(carry::fitting_head(base)).await?;
        let first = self.committer.reserve_fragments(self.permit, &head, self.budget, fragments.len() as u32).await?;
        for (id, fragment) in (first..).zip(fragments) {
            fragment.id = id;
        }
        Ok(())
    }

    /// An error means that it can never be committed.
    async fn commit_rewrite(
        &self,
        rewritten: &Rewritten,
        approver: Option<Arc<dyn Approver>>,
    ) -> Result<Outcome<Compacted>> {
        let Rewritten { base, results, indexes } = rewritten;
        let _turn = self.turn(&base.timeline).await?;
        let head = self.budget.run(carry::fitting_head(base)).await?;
        let mut groups = Vec::new();
        for result in results {
            groups.extend(self.budget.run(carry::carried(result, base, &head)).await?);
        }
        let compacted = Compacted {
            fragments_removed: groups.iter().map(|group| group.old_fragments.len()).sum(),
            fragments_added: groups.iter().map(|group| group.new_fragments.len()).sum(),
        };
        if groups.is_empty() {
            return Ok(Outcome::Committed(compacted));
        }
        let operation = Operation::Rewrite { groups, rewritten_indices: indexes.clone(), frag_reuse_index: None };
        let commit = approver.into_iter().fold(Commit::after(&head), Commit::gated);
        let transaction = Transaction::new(head.version(), operation, None);
        Ok(self.committer.publish(self.permit, commit, self.budget, transaction, None).await.map(|_| compacted))
    }
}
