//! Drops a table from an object store, which cannot remove a folder in one step.
//!
//! The drop first takes the table's next version with a tombstone: an empty manifest that no Lance writer builds on.
//! The table is gone from then on, and its name stays taken until the tombstone, the last file, is removed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt};
use lance_table::format::{DataStorageFormat, Manifest};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler as InStorage, ManifestLocation, ManifestNamingScheme,
    write_manifest_file_to_path,
};
use lance_table::io::manifest::read_manifest;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::REQUESTS_AT_ONCE;
use crate::error::{Error, Kind, Result};
use crate::model::FORMAT_VERSION;
use crate::storage::Place;

/// In a manifest's table metadata, with the format's version as its value.
const KEY: &str = "lancegate.dropped";
/// A writer feature that Lance does not know, so that it refuses to write.
const NO_WRITER_FLAG: u64 = 1 << 62;
/// A drop that is older was cut short, and a creation may finish it.
const LEASE: Duration = Duration::from_secs(60);
/// How long a drop waits for the commits that are on their way.
pub const COMMIT_GRACE: Duration = Duration::from_secs(5);

pub fn is_tombstone(manifest: &Manifest) -> bool {
    manifest.table_metadata.contains_key(KEY)
}

/// None if it is gone or damaged, which must not keep a table from being dropped.
async fn read_if_sound(table: &Place, path: Path) -> Result<Option<Manifest>> {
    let store = table.store.clone();
    // Lance panics on some damaged manifests.
    match tokio::spawn(async move { read_manifest(&store, &path, None).await.map_err(Error::from) }).await {
        Ok(Err(error)) if matches!(error.kind(), Kind::Storage | Kind::StorageDenied) && !error.is_cut_short() => {
            Err(error)
        }
        read => Ok(read.ok().and_then(Result::ok)),
    }
}

struct Latest {
    location: ManifestLocation,
    manifest: Option<Manifest>,
}

impl Latest {
    async fn of(table: &Place) -> Result<Option<Self>> {
        let location = match InStorage.resolve_latest_location(&table.path, &table.store).await {
            Err(lance::Error::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        Ok(Some(Self { manifest: read_if_sound(table, location.path.clone()).await?, location }))
    }

    fn is_tombstone(&self) -> bool {
        self.manifest.as_ref().is_some_and(is_tombstone)
    }
}

/// Whether a drop of this table has begun and not ended.
pub async fn is_being_dropped(table: &Place) -> Result<bool> {
    Ok(Latest::of(table).await?.is_some_and(|latest| latest.is_tombstone()))
}

fn partly(error: impl Into<Error>) -> Error {
    error.into().with_kind(Kind::WritePartlyApplied).context("the table may be partly dropped; drop it again")
}

fn tombstone_after(latest: Option<&Latest>) -> Result<Manifest> {
    let schema = match latest.and_then(|latest| latest.manifest.as_ref()) {
        Some(manifest) => manifest.schema.clone(),
        None => (&Schema::new(vec![Field::new("dropped", DataType::Null, true)])).try_into()?,
    };
    let mut tombstone = Manifest::new(schema, Arc::default(), DataStorageFormat::default(), Default::default());
    tombstone.version = latest.map_or(0, |latest| latest.location.version) + 1;
    tombstone.writer_feature_flags |= NO_WRITER_FLAG;
    tombstone.table_metadata.insert(KEY.into(), FORMAT_VERSION.to_string());
    tombstone.set_timestamp(chrono::Utc::now().timestamp_nanos_opt().unwrap_or_default() as u128);
    Ok(tombstone)
}

/// The table's tombstone: ours, or that of a drop that came first.
async fn place_tombstone(table: &Place) -> Result<ManifestLocation> {
    let mut has_tried = false;
    loop {
        let latest = Latest::of(table).await.map_err(|error| if has_tried { partly(error) } else { error })?;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.is_tombstone()) {
            return Ok(latest.location.clone());
        }
        let scheme = latest.as_ref().map_or(ManifestNamingScheme::V2, |latest| latest.location.naming_scheme);
        let mut tombstone = tombstone_after(latest.as_ref())?;
        let Place { path, store, .. } = table;
        match InStorage.commit(&mut tombstone, None, path, store, write_manifest_file_to_path, scheme, None).await {
            Ok(location) => return Ok(location),
            Err(CommitError::CommitConflict) => {
                has_tried = true;
                tokio::time::sleep(Duration::from_millis(rand::random_range(1..20))).await;
            }
            Err(CommitError::OtherError(error)) => match Error::from(error) {
                denied if denied.kind() == Kind::StorageDenied => return Err(denied),
                error => return Err(partly(error)),
            },
        }
    }
}

/// None once another drop has finished the work, after which the folder may hold a new table.
async fn still_there(table: &Place, tombstone: &ManifestLocation) -> Result<Option<ObjectMeta>> {
    table.same_file(&tombstone.path, tombstone.e_tag.as_deref()).await
}

/// The transaction files of the last minute that no manifest names. Lance writes one before each attempt to commit,
/// and removes it when the attempt has failed.
async fn pending_commits(table: &Place, tombstone: &ObjectMeta) -> Result<Vec<Path>> {
    let mut transactions = Vec::new();
    let mut manifests = Vec::new();
    let mut files = table.store.inner.list(Some(&table.path));
    while let Some(file) = files.try_next().await? {
        match file.location.extension() {
            _ if file.last_modified + LEASE < tombstone.last_modified || file.location == tombstone.location => {}
            Some("txn") => transactions.push(file.location),
            Some("manifest") => manifests.push(file.location),
            _ => {}
        }
    }
    let reads = futures::stream::iter(manifests).map(|path| read_if_sound(table, path)).buffered(REQUESTS_AT_ONCE);
    let named: HashSet<_> = reads
        .try_filter_map(|read| std::future::ready(Ok(read.and_then(|manifest| manifest.transaction_file))))
        .try_collect()
        .await?;
    transactions.retain(|path| !named.contains(path.filename().unwrap_or_default()));
    Ok(transactions)
}

/// While the versions are there, a commit that is on its way finds its slot taken. Later it would find it free.
async fn wait_for_commits(table: &Place, tombstone: &ObjectMeta) -> Result<()> {
    let pending = pending_commits(table, tombstone).await?;
    let all_ended = async {
        for path in pending {
            while table.store.exists(&path).await? {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    };
    tokio::time::timeout(COMMIT_GRACE, all_ended).await.unwrap_or(Ok(()))
}

/// Removes the files under `folder` that `is_chosen`, but none that was listed after the tombstone had gone.
async fn remove(table: &Place, tombstone: &ManifestLocation, folder: Path, is_chosen: fn(&Path) -> bool) -> Result<()> {
    const FILES_AT_ONCE: usize = 10_000;
    let listed = table.store.inner.list(Some(&folder)).map_ok(|file| file.location);
    let chosen = listed.try_filter(|path| std::future::ready(*path != tombstone.path && is_chosen(path)));
    let mut batches = chosen.try_chunks(FILES_AT_ONCE);
    while let Some(paths) = batches.try_next().await.map_err(|error| error.1)? {
        if still_there(table, tombstone).await?.is_none() {
            break;
        }
        let mut removals = table.store.inner.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
        while let Some(removal) = removals.next().await {
            if !matches!(removal, Err(object_store::Error::NotFound { .. })) {
                removal?;
            }
        }
    }
    Ok(())
}

/// Manifests go before the other files are listed. A commit checks its base after it has written its transaction
/// file, so that listing holds the file of every commit that can still land. `commit::dropped` goes by this.
async fn sweep(table: &Place, tombstone: &ManifestLocation) -> Result<()> {
    let Some(file) = still_there(table, tombstone).await? else { return Ok(()) };
    wait_for_commits(table, &file).await?;
    for folder in ["_versions", "tree"] {
        remove(table, tombstone, table.path.clone().join(folder), |path| path.extension() == Some("manifest")).await?;
    }
    remove(table, tombstone, table.path.clone(), |_| true).await?;
    if still_there(table, tombstone).await?.is_some() {
        match table.store.inner.delete(&tombstone.path).await {
            Err(object_store::Error::NotFound { .. }) => {}
            removal => removal?,
        }
    }
    Ok(())
}

pub async fn drop_table(table: &Place) -> Result<()> {
    table.check_create_if_absent().await?;
    let tombstone = place_tombstone(table).await?;
    sweep(table, &tombstone).await.map_err(partly)
}

/// Before a table is made in a folder that has versions but no table.
pub async fn wait_out_drop(table: &Place) -> Result<()> {
    let Some(latest) = Latest::of(table).await?.filter(Latest::is_tombstone) else { return Ok(()) };
    let Some(file) = still_there(table, &latest.location).await? else { return Ok(()) };
    if file.last_modified + LEASE < chrono::Utc::now() {
        return sweep(table, &latest.location).await;
    }
    let message = "a table of this name is still being dropped; try again, or repeat its DROP TABLE if that failed";
    Err(Error::new(Kind::WriteConflict, message))
}
