//! Lance's MemWAL acknowledges rows into a log beside the table. We read only the table, so we refuse it until they are merged.

use lance::Dataset;
use lance::dataset::mem_wal::{DatasetMemWalExt, ShardManifestStore, WalTailer};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::Snapshot;
use crate::error::{Error, Result};

/// For each shard that the table names, the last generation that was merged into it. None without a MemWAL.
struct Merged(Option<Vec<(Uuid, u64)>>);

async fn has_unmerged_rows(dataset: &Dataset, shard: Uuid, merged: u64) -> Result<bool> {
    const MANIFESTS_AT_ONCE: usize = 2;
    let store = dataset.object_store(None).await?;
    let base = dataset.branch_location().path;
    let manifests = ShardManifestStore::new(store.clone(), &base, shard, MANIFESTS_AT_ONCE);
    let Some(manifest) = manifests.latest().await? else { return Ok(false) };
    if manifest.current_generation > merged + 1 {
        return Ok(true);
    }
    // Each new writer of a shard begins with an entry that has no rows.
    let log = WalTailer::new(store, base, shard);
    let mut position = manifest.replay_after_wal_entry_position + 1;
    while let Some(entry) = log.read_entry(position).await? {
        if !entry.batches.is_empty() {
            return Ok(true);
        }
        position += 1;
    }
    Ok(false)
}

impl Snapshot {
    /// For a table's latest version. A write to the log makes no new version, so each statement looks again.
    pub(super) async fn check_mem_wal(&self) -> Result<()> {
        let dataset = self.dataset();
        if dataset.manifest().index_section.is_none() {
            return Ok(());
        }
        let load = async || {
            let details = dataset.mem_wal_index_details().await?;
            let tables = details.map(|details| details.compacted_sstables);
            Ok::<_, Error>(Merged(tables.map(|all| all.iter().map(|last| (last.shard_id, last.generation)).collect())))
        };
        let known = self.derived(OnceCell::<Merged>::new);
        let Merged(Some(merged)) = known.get_or_try_init(|| Box::pin(load())).await? else { return Ok(()) };
        for shard in dataset.list_mem_wal_latest_shard_ids().await? {
            let generation = merged.iter().find(|(id, _)| *id == shard).map_or(0, |(_, generation)| *generation);
            if Box::pin(has_unmerged_rows(dataset, shard, generation)).await? {
                return Err(Error::unsupported(format!(
                    "{} has rows in its MemWAL that are not merged into the table, and lancegate cannot read them; \
                     merge them, or name a version to read the table without them",
                    self.table().name.short()
                )));
            }
        }
        Ok(())
    }
}
