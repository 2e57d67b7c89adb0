//! A commit may land after its table was dropped, in a slot that is free again. It is taken back here.
//!
//! Our own drop on an object store waits for it, but not for ever. A drop on disk or by another program does not.

use std::time::Duration;

use lance_io::object_store::ObjectStore;
use lance_table::io::commit::{CommitHandler, ManifestLocation};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::Commit;
use crate::catalog::{COMMIT_GRACE, is_being_dropped};
use crate::error::Result;

/// A manifest that has landed.
pub struct Landed<'a> {
    /// Its branch's folder.
    folder: &'a Path,
    path: &'a Path,
    version: u64,
    transaction_file: Option<&'a str>,
}

impl<'a> Landed<'a> {
    pub fn new(folder: &'a Path, location: &'a ManifestLocation, transaction_file: Option<&'a str>) -> Self {
        Self { folder, path: &location.path, version: location.version, transaction_file }
    }
}

/// What a drop of the table has made of a manifest that landed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It is, or was, a version of the table.
    Stands,
    /// It came after the drop, and has been removed.
    TookBack,
    /// It overlapped the drop and may have been a version for a moment, or storage could not tell.
    Unclear,
}

/// For a commit that has lost its version while its request got no answer. That may yet land, if a drop frees the slot.
/// A drop waits for transaction files that no manifest names, and Lance is about to remove this commit's.
pub(super) async fn mark_as_under_way(store: &ObjectStore, folder: &Path, version: u64) {
    let mark = folder.clone().join("_transactions").join(format!("{version}-{}.txn", uuid::Uuid::new_v4()));
    drop(store.inner.put(&mark, Default::default()).await);
}

impl Commit {
    /// Whether the table that this commit builds on has been dropped, or its base cleaned up.
    pub(super) async fn has_lost_base(&self) -> Result<bool> {
        let Some(base) = &self.base else { return Ok(false) };
        let table = &self.timeline.table;
        // In this order, a drop that ends between the two looks is still seen.
        if table.managed.is_none() && is_being_dropped(&table.place).await? {
            return Ok(true);
        }
        Ok(!self.timeline.still_holds(base.dataset().manifest_location()).await?)
    }

    /// `flight` is the time since the commit's base was last seen.
    pub(super) async fn standing(&self, landed: &Landed<'_>, flight: Duration) -> Standing {
        let has_base = self.has_base(landed).await;
        let unchecked = if flight < COMMIT_GRACE && !matches!(has_base, Ok(Some(false))) {
            Standing::Stands
        } else {
            Standing::Unclear
        };
        match has_base {
            Ok(Some(true)) => Standing::Stands,
            Ok(_) => self.take_back_if_dropped(landed).await.unwrap_or(unchecked),
            Err(_) => unchecked,
        }
    }

    /// A drop removes the older versions before all else, so it will find this one if its base is still there.
    /// None for a first version, and on a branch.
    async fn has_base(&self, landed: &Landed<'_>) -> Result<Option<bool>> {
        let table = &self.timeline.table;
        match &self.base {
            _ if table.managed.is_some() => Ok(Some(true)),
            Some(base) if *landed.folder == table.place.path => {
                self.timeline.still_holds(base.dataset().manifest_location()).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn take_back_if_dropped(&self, landed: &Landed<'_>) -> Result<Standing> {
        let timeline = &self.timeline;
        let table = &self.timeline.table;
        let store = &table.place.store;
        let is_dropping = is_being_dropped(&table.place).await?;
        // Cleanup may have removed the base too, but it keeps the transaction file of the latest version.
        let was_swept = match landed.transaction_file.filter(|name| !name.is_empty()) {
            Some(name) => !store.exists(&landed.folder.clone().join("_transactions").join(name)).await?,
            None => false,
        };
        if !(is_dropping || was_swept) || !store.exists(landed.path).await? {
            return Ok(Standing::Stands);
        }
        if !is_dropping {
            let latest = timeline.handler(None).resolve_latest_location(landed.folder, store).await?;
            if latest.version != landed.version {
                return Ok(Standing::Unclear);
            }
        }
        match store.inner.delete(landed.path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
            Err(_) => return Ok(Standing::Unclear),
        }
        if let Some(folder) = timeline.place.location.local() {
            remove_empty_table(folder);
        }
        Ok(if was_swept { Standing::TookBack } else { Standing::Unclear })
    }
}

/// The write of the manifest made these folders again. One that a new table uses is not empty, and stays.
fn remove_empty_table(folder: &std::path::Path) {
    drop(std::fs::remove_file(folder.join("_versions/latest_version_hint.json")));
    drop(std::fs::remove_dir(folder.join("_versions")).and_then(|()| std::fs::remove_dir(folder)));
}
