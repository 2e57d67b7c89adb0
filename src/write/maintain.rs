//! Compaction and cleanup.

use std::sync::Arc;
use std::time::Duration;

use lance::dataset::cleanup::CleanupPolicy;
use lance::dataset::optimize::remapping::remap_column_index;
use lance::dataset::optimize::{CompactionOptions, compact_files};

use super::Writer;
use super::stage::{PAGE_BYTES, buffer_bytes};
use crate::commit::{Commit, check_store};
use crate::error::{Error, Kind, Result};
use crate::read::{IndexInfo, indexes_of};
use crate::resources::{self, Use};
use crate::snapshot::{ShallowClone, Snapshot};

const SEAL_TIMEOUT: Duration = Duration::from_secs(10);

async fn awaiting_remap(snapshot: &Snapshot) -> Result<Vec<Arc<IndexInfo>>> {
    let mut found = Vec::new();
    for index in indexes_of(snapshot).await?.iter() {
        if index.awaits_remap(snapshot.dataset()).await? {
            found.push(index.clone());
        }
    }
    Ok(found)
}

/// Lance counts a compaction's batches in rows, and has no bound on its pages. Returns the bytes that it will need.
fn fit_to_memory(options: &mut CompactionOptions, columns: usize, row_bytes: usize) -> usize {
    const USUAL_BATCH_ROWS: usize = 8192;
    const READ_BYTES: usize = 16 * PAGE_BYTES;
    let batch_rows = (PAGE_BYTES / row_bytes).max(1);
    if batch_rows < options.batch_size.unwrap_or(USUAL_BATCH_ROWS) {
        options.batch_size = Some(batch_rows);
    }
    let read_bytes = READ_BYTES.max(4 * row_bytes);
    options.io_buffer_size.get_or_insert(read_bytes as u64);
    // With many columns no page fills before the fragment ends, so only a shorter fragment needs less.
    let most_page_bytes = (2 * buffer_bytes()).max(READ_BYTES);
    if columns * PAGE_BYTES > most_page_bytes && row_bytes / columns < 256 {
        options.target_rows_per_fragment = options.target_rows_per_fragment.min((most_page_bytes / row_bytes).max(1));
    }
    let task_bytes = 2 * read_bytes + (columns * PAGE_BYTES).min(most_page_bytes);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let tasks = (resources::room() / 2 / task_bytes).clamp(1, options.num_threads.unwrap_or(cores).max(1));
    options.num_threads = Some(tasks);
    tasks * task_bytes
}

impl Writer<'_> {
    /// Makes the remaps that an earlier compaction put off, and returns the version after them.
    async fn catch_up(&self, base: &Snapshot) -> Result<Snapshot> {
        let indexes = self.budget.run(awaiting_remap(base)).await?;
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

    /// The numbers of fragments removed and added. `row_bytes` is the size of a decoded row.
    pub async fn compact(&self, base: &Snapshot, row_bytes: usize) -> Result<(usize, usize)> {
        let base = &self.catch_up(base).await?;
        // A compaction loses rows from an index that still awaits a remap, so its fragments are left as they are.
        let behind = self.budget.run(awaiting_remap(base)).await?;
        let mut options = CompactionOptions {
            defer_index_remap: false,
            excluded_fragment_ids: behind.iter().flat_map(|index| &index.covered).collect(),
            ..CompactionOptions::from_dataset_config(&base.dataset().manifest().config)?
        };
        let reserved = Use::Buffers.reservation();
        reserved.grow(fit_to_memory(&mut options, base.dataset().schema().fields_pre_order().count(), row_bytes));
        let compact =
            |mut dataset: lance::Dataset| async move { Ok(compact_files(&mut dataset, options, None).await?) };
        let commit = Commit::after(base).in_background();
        let metrics = self.committer.operate(self.permit, commit, self.budget, compact).await.landed()?;
        let lost = || {
            Error::new(Kind::WritePartlyApplied, "the table was compacted, and then the statement failed; run it again")
        };
        metrics.map(|metrics| (metrics.fragments_removed, metrics.fragments_added)).ok_or_else(lost)
    }

    /// Removes the versions that were replaced longer ago than `retention`. Returns their number and their bytes.
    /// It removes nothing if one of `clones` needs any of their files.
    pub async fn vacuum(
        &self,
        head: &Snapshot,
        retention: Duration,
        dry_run: bool,
        clones: impl Future<Output = Result<Vec<ShallowClone>>> + Send,
    ) -> Result<(u64, u64)> {
        self.permit.check(&head.table().name, true)?;
        if retention < self.min_vacuum_retention {
            let least = humantime::format_duration(self.min_vacuum_retention);
            return Err(Error::new(
                Kind::LimitExceeded,
                format!("RETAIN must be at least limits.min_vacuum_retention ({least})"),
            ));
        }
        if head.table().managed.is_some() {
            return Err(Error::unsupported("the namespace manages this table's versions, so only it can remove them"));
        }
        let cutoff =
            chrono::Utc::now().timestamp_millis().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
        let times = self.budget.run(head.timeline.times(0)).await?;
        // Only from the oldest on: a hole among the versions that stay would hide commits from conflict checks.
        let replaced =
            times.windows(2).take_while(|pair| pair[1].1 <= cutoff && pair[0].0 < head.version()).map(|pair| pair[0].0);
        let policy = CleanupPolicy {
            versions: Some(replaced.collect()),
            error_if_tagged_old_versions: false,
            ..CleanupPolicy::default()
        };
        let clones = self.budget.run(clones).await?;
        let mut cleanup = head.dataset().cleanup(policy);
        if !clones.is_empty() {
            cleanup = cleanup.with_max_candidate_files(usize::MAX);
            let doomed = self.budget.run(async { Ok(cleanup.explain().await?.candidate_files) }).await?;
            if let Some(clone) = clones.iter().find(|clone| doomed.iter().any(|file| clone.needs(&file.path))) {
                return Err(clone.refusal("files of the versions to remove"));
            }
        }
        if dry_run {
            let stats = self.budget.run(async { Ok(cleanup.explain().await?.stats) }).await?;
            return Ok((stats.old_versions, stats.bytes_removed));
        }
        self.budget.run(check_store(&head.timeline)).await?;
        if let Some(ledger) = self.ledger {
            self.budget.run(ledger.seal_all(&head.timeline, SEAL_TIMEOUT)).await?;
        }
        let partly = |error: Error| {
            error.with_kind(Kind::WritePartlyApplied).context("some old versions may have been removed; run it again")
        };
        match self.budget.run(async { Ok(cleanup.execute().await?) }).await.map_err(partly)? {
            stats if stats.failed_deletes > 0 => {
                Err(partly(Error::new(Kind::Storage, "storage failed to delete some files")))
            }
            stats => Ok((stats.old_versions, stats.bytes_removed)),
        }
    }
}
