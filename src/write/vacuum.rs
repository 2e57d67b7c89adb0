//! Removes old versions, and the files that only they need.

use std::time::Duration;

use lance::dataset::cleanup::CleanupPolicy;

use super::Writer;
use crate::commit::check_store;
use crate::error::{Error, Kind, Result};
use crate::snapshot::{ShallowClone, Snapshot};

const SEAL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn check_own_versions(head: &Snapshot) -> Result<()> {
    if head.table().managed.is_some() {
        return Err(Error::unsupported("the namespace manages this table's versions, so only it can remove them"));
    }
    Ok(())
}

/// Those that were replaced longer ago than `retention`.
pub async fn expired_versions(head: &Snapshot, retention: Duration) -> Result<Vec<u64>> {
    let retention_ms = retention.as_millis().try_into().unwrap_or(i64::MAX);
    let cutoff = chrono::Utc::now().timestamp_millis().saturating_sub(retention_ms);
    let times = head.timeline.times(0).await?;
    // Only from the oldest on: a hole among the versions that stay would hide commits from conflict checks.
    let replaced = times.windows(2).take_while(|pair| pair[1].1 <= cutoff && pair[0].0 < head.version());
    Ok(replaced.map(|pair| pair[0].0).collect())
}

impl Writer<'_> {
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
        check_own_versions(head)?;
        let expired = self.budget.run(expired_versions(head, retention)).await?;
        let policy = CleanupPolicy {
            versions: Some(expired.into_iter().collect()),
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
