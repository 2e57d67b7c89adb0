//! Syncs what a commit wrote to local disk, which Lance does not: first its files, then its manifest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::progress::WriteFragmentProgress;
use lance::index::DatasetIndexExt;
use lance_table::feature_flags::FLAG_MANAGED_BLOBS;
use lance_table::format::{Fragment, IndexMetadata, Manifest};
use lance_table::io::deletion::relative_deletion_file_path;

use crate::error::{Error, Kind, Result};
use crate::storage::Place;

/// A file, or a folder with all that is in it. What does not exist needs no sync.
fn sync_tree(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        std::fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    sync(path)
}

fn sync(path: &Path) -> std::io::Result<()> {
    match std::fs::File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        file => file?.sync_all(),
    }
}

async fn sync_within(place: &Place, relative: Vec<String>) -> Result<()> {
    let Some(root) = place.location.local().map(PathBuf::from) else { return Ok(()) };
    let sync_all = move || {
        let paths: Vec<_> = relative.iter().map(|path| root.join(path)).collect();
        paths.iter().try_for_each(|path| sync_tree(path))?;
        let folders: HashSet<_> =
            paths.iter().filter_map(|path| path.parent()).chain([root.as_path()]).chain(root.parent()).collect();
        folders.into_iter().try_for_each(sync)
    };
    Ok(tokio::task::spawn_blocking(sync_all).await??)
}

fn files_of(fragment: &Fragment) -> impl Iterator<Item = String> {
    // Large blobs lie in a folder named as their data file.
    let data =
        fragment.referenced_lance_files().flat_map(|file| [file.path.as_str(), file.path.trim_end_matches(".lance")]);
    data.map(|name| format!("data/{name}"))
        .chain(fragment.deletion_file.iter().map(|file| relative_deletion_file_path(fragment.id, file)))
}

pub async fn sync_new_files(
    place: &Place,
    base: Option<&Dataset>,
    manifest: &Manifest,
    indices: Option<&[IndexMetadata]>,
) -> Result<()> {
    if place.location.local().is_none() {
        return Ok(());
    }
    let old: HashSet<_> = base.iter().flat_map(|base| base.fragments().iter()).flat_map(files_of).collect();
    let mut new: Vec<_> = manifest.fragments.iter().flat_map(files_of).filter(|file| !old.contains(file)).collect();
    new.extend(
        manifest.transaction_file.iter().filter(|name| !name.is_empty()).map(|name| format!("_transactions/{name}")),
    );
    if let Some(indices) = indices {
        let old = if let Some(base) = base { base.load_indices().await? } else { Arc::default() };
        let recent = indices.iter().filter(|index| old.iter().all(|old| old.uuid != index.uuid));
        new.extend(recent.map(|index| format!("_indices/{}", index.uuid)));
    }
    if manifest.writer_feature_flags & FLAG_MANAGED_BLOBS != 0 {
        new.extend(recent_blobs(place, base)?);
    }
    sync_within(place, new).await
}

/// For files that were written from `base`, and will be committed on a later version.
pub async fn sync_blobs(place: &Place, base: &Dataset) -> Result<()> {
    let blobs = recent_blobs(place, Some(base))?;
    if blobs.is_empty() { Ok(()) } else { sync_within(place, blobs).await }
}

/// Managed blobs are named only inside data files, so those that are newer than the base's manifest are taken.
fn recent_blobs(place: &Place, base: Option<&Dataset>) -> Result<Vec<String>> {
    let Some(folder) = place.location.local().map(|root| root.join("_blobs")).filter(|folder| folder.is_dir()) else {
        return Ok(Vec::new());
    };
    let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let since = base.and_then(|base| written(&Path::new("/").join(base.manifest_location().path.as_ref())));
    let mut recent = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if written(&entry.path()) >= since {
            recent.push(format!("_blobs/{}", entry.file_name().display()));
        }
    }
    Ok(recent)
}

/// The files of a table that has no version yet look like the debris of a failed write, which DROP DATABASE removes.
pub async fn check_first_files(place: &Place, manifest: &Manifest) -> Result<()> {
    let files = manifest.fragments.iter().flat_map(|fragment| &fragment.files).filter(|file| file.base_id.is_none());
    let paths: Vec<_> = files.map(|file| place.path.clone().join("data").join(file.path.as_str())).collect();
    let check = |path| async move {
        let gone = || Error::new(Kind::FailedPrecondition, "the new table's files were removed while it was written");
        place.store.exists(&path).await?.then_some(()).ok_or_else(gone)
    };
    futures::stream::iter(paths).map(check).buffered(16).try_collect().await
}

/// Starts each finished file on its way to the disk, so that the commit's sync has less to wait for.
#[derive(Debug)]
pub struct EarlyWriteback(Option<PathBuf>);

impl EarlyWriteback {
    pub fn to(place: &Place) -> Arc<Self> {
        Arc::new(Self(place.location.local().map(|root| PathBuf::from(root).join("data"))))
    }
}

/// It waits for nothing, and so leaves any error for the sync to find.
fn start_writeback(_path: &Path) {
    #[cfg(target_os = "linux")]
    if let Ok(file) = std::fs::File::open(_path) {
        // SAFETY: the descriptor is open.
        unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(&file), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

#[async_trait]
impl WriteFragmentProgress for EarlyWriteback {
    async fn begin(&self, _: &Fragment) -> lance::Result<()> {
        Ok(())
    }

    async fn complete(&self, fragment: &Fragment) -> lance::Result<()> {
        for path in self.0.iter().flat_map(|folder| fragment.files.iter().map(|file| folder.join(&file.path))) {
            tokio::task::spawn_blocking(move || start_writeback(&path));
        }
        Ok(())
    }
}

/// For a manifest that is in place although its write reported a failure.
pub async fn sync_versions(place: &Place) -> Result<()> {
    // Naming a file that is not there syncs only its folder.
    sync_within(place, vec!["_versions/none".into()]).await
}

/// After a tag or branch was made or dropped.
pub async fn sync_refs(table: &Place) -> Result<()> {
    sync_within(table, vec!["_refs".into()]).await
}
