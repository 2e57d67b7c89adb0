//! Drops a table from an object store, which cannot remove a folder in one step, and puts one back.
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

use super::trash::{self, Dropped, Trash};
use super::{REQUESTS_AT_ONCE, Table};
use crate::error::{Error, Kind, Result};
use crate::model::FORMAT_VERSION;
use crate::storage::Place;

/// In a manifest's table metadata, with the format's version as its value.
const KEY: &str = "lancegate.dropped";
/// Beside it: the id under which the trash gets the files, so that whoever finishes the drop keeps them.
const KEPT_KEY: &str = "lancegate.kept";
/// Beside it: the table is being put back, and not dropped.
const RESTORING_KEY: &str = "lancegate.restoring";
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

    fn kept_as(&self) -> Option<u64> {
        self.manifest.as_ref()?.table_metadata.get(KEPT_KEY)?.parse().ok()
    }
}

/// Whether a drop of this table has begun and not ended.
pub async fn is_being_dropped(table: &Place) -> Result<bool> {
    Ok(Latest::of(table).await?.is_some_and(|latest| latest.is_tombstone()))
}

fn partly(error: impl Into<Error>) -> Error {
    error.into().with_kind(Kind::WritePartlyApplied).context("the table may be partly dropped; drop it again")
}

fn tombstone(version: u64, previous: Option<&Manifest>) -> Result<Manifest> {
    let schema = match previous {
        Some(manifest) => manifest.schema.clone(),
        None => (&Schema::new(vec![Field::new("dropped", DataType::Null, true)])).try_into()?,
    };
    let mut tombstone = Manifest::new(schema, Arc::default(), DataStorageFormat::default(), Default::default());
    tombstone.version = version;
    tombstone.writer_feature_flags |= NO_WRITER_FLAG;
    tombstone.table_metadata.insert(KEY.into(), FORMAT_VERSION.to_string());
    tombstone.set_timestamp(chrono::Utc::now().timestamp_nanos_opt().unwrap_or_default() as u128);
    Ok(tombstone)
}

async fn write(
    table: &Place,
    mut tombstone: Manifest,
    scheme: ManifestNamingScheme,
) -> Result<ManifestLocation, CommitError> {
    InStorage.commit(&mut tombstone, None, &table.path, &table.store, write_manifest_file_to_path, scheme, None).await
}

/// The table's tombstone: ours, or that of a drop that came first.
async fn place_tombstone(table: &Place, kept: Option<u64>) -> Result<Latest> {
    let mut has_tried = false;
    loop {
        let latest = Latest::of(table).await.map_err(|error| if has_tried { partly(error) } else { error })?;
        let latest = match latest {
            Some(latest) if latest.is_tombstone() => return Ok(latest),
            other => other,
        };
        let scheme = latest.as_ref().map_or(ManifestNamingScheme::V2, |latest| latest.location.naming_scheme);
        let version = latest.as_ref().map_or(0, |latest| latest.location.version) + 1;
        let mut tombstone = tombstone(version, latest.as_ref().and_then(|latest| latest.manifest.as_ref()))?;
        tombstone.table_metadata.extend(kept.map(|id| (KEPT_KEY.into(), id.to_string())));
        match write(table, tombstone.clone(), scheme).await {
            Ok(location) => return Ok(Latest { location, manifest: Some(tombstone) }),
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

/// Makes the trash's copy equal to the table under its tombstone, and records it.
async fn keep(table: &Table, tombstone: &ManifestLocation, trash: &Trash, id: u64) -> Result<()> {
    let kept = trash.files(id)?;
    let (mut files, copies) = tokio::try_join!(trash::files_in(&table.place), trash::files_in(&kept))?;
    // Whoever records the copy goes on to remove the files, so the listing is whole only if that has not happened.
    if trash.is_recorded(id).await? || still_there(&table.place, tombstone).await?.is_none() {
        return Ok(());
    }
    files.retain(|_, file| file.location != tombstone.path);
    trash::copy(&files, &kept, &copies).await?;
    for (_, stale) in copies.iter().filter(|(name, _)| !files.contains_key(*name)) {
        kept.store.inner.delete(&stale.location).await?;
    }
    trash.record(&Dropped { id, name: table.name.clone() }).await
}

/// Manifests go before the other files are listed. A commit checks its base after it has written its transaction
/// file, so that listing holds the file of every commit that can still land. `commit::dropped` goes by this.
async fn sweep(dropped: &Table, latest: &Latest, trash: Option<&Trash>) -> Result<()> {
    let table = &dropped.place;
    let tombstone = &latest.location;
    let Some(file) = still_there(table, tombstone).await? else { return Ok(()) };
    wait_for_commits(table, &file).await?;
    if let Some((trash, id)) = trash.zip(latest.kept_as()) {
        keep(dropped, tombstone, trash, id).await?;
    }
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

/// A sweep beside an `UNDROP` would leave that with some of its files. One that has stopped copying was cut short.
async fn is_being_restored(table: &Place, latest: &Latest) -> Result<bool> {
    if !latest.manifest.as_ref().is_some_and(|manifest| manifest.table_metadata.contains_key(RESTORING_KEY)) {
        return Ok(false);
    }
    let before = trash::files_in(table).await?;
    tokio::time::sleep(COMMIT_GRACE).await;
    Ok(trash::files_in(table).await? != before || still_there(table, &latest.location).await?.is_none())
}

/// Without a `trash` the files are gone for good.
pub async fn drop_table(table: &Table, trash: Option<&Trash>) -> Result<()> {
    table.place.check_create_if_absent().await?;
    let id = Dropped::now(&table.name).id;
    // Most is copied while the table still stands, so that a copy which fails changes nothing.
    if let Some(trash) = trash
        && !is_being_dropped(&table.place).await?
    {
        let copied = trash::copy(&trash::files_in(&table.place).await?, &trash.files(id)?, &Default::default()).await;
        copied.map_err(|error| {
            error.context("the table could not be kept for UNDROP; DROP TABLE ... PURGE keeps nothing")
        })?;
    }
    let tombstone = place_tombstone(&table.place, trash.map(|_| id)).await?;
    if is_being_restored(&table.place, &tombstone).await? {
        return Err(Error::new(Kind::WriteConflict, "an UNDROP of this table came first"));
    }
    sweep(table, &tombstone, trash).await.map_err(partly)
}

/// Before a table is made in a folder that has versions but no table.
pub async fn wait_out_drop(table: &Table, trash: Option<&Trash>) -> Result<()> {
    let Some(latest) = Latest::of(&table.place).await?.filter(Latest::is_tombstone) else { return Ok(()) };
    let Some(file) = still_there(&table.place, &latest.location).await? else { return Ok(()) };
    if file.last_modified + LEASE < chrono::Utc::now() {
        return sweep(table, &latest, trash).await;
    }
    let message = "a table of this name is still being dropped; try again, or repeat its DROP TABLE if that failed";
    Err(Error::new(Kind::WriteConflict, message))
}

/// Takes a version for a table that is being put back.
async fn claim(table: &Table, version: u64, scheme: ManifestNamingScheme) -> Result<ManifestLocation> {
    let mut cover = tombstone(version, None)?;
    cover.table_metadata.insert(RESTORING_KEY.into(), String::new());
    write(&table.place, cover, scheme).await.map_err(|error| match error {
        CommitError::CommitConflict => Error::new(Kind::WriteConflict, "another statement took the name first"),
        CommitError::OtherError(error) => error.into(),
    })
}

/// Copies the versions back under a tombstone, whose removal shows them all at once. One that is cut short looks
/// like a drop, and the trash still has the table.
pub async fn restore(table: &Table, trash: &Trash, id: u64) -> Result<()> {
    let place = &table.place;
    place.check_create_if_absent().await?;
    wait_out_drop(table, Some(trash)).await?;
    if Latest::of(place).await?.is_some() {
        return Err(trash::name_is_taken(&table.name));
    }
    let kept = trash.files(id)?;
    let files = trash::files_in(&kept).await?;
    let latest = Latest::of(&kept).await?.ok_or_else(|| trash::is_gone(&table.name))?.location;
    // These mean nothing without a manifest, and take long, so they need not hold the name.
    let mut bulk = files.clone();
    bulk.retain(|name, _| ["/data/", "/_indices/"].iter().any(|folder| name.starts_with(folder)));
    trash::copy(&bulk, place, &Default::default()).await?;
    // A creation competes for the first version.
    let first = claim(table, 1, latest.naming_scheme).await?;
    let cover = claim(table, latest.version + 1, latest.naming_scheme).await?;
    let mut present = trash::files_in(place).await?;
    present.retain(|_, file| file.location != first.path);
    trash::copy(&files, place, &present).await?;
    if !kept.store.exists(&latest.naming_scheme.manifest_path(&kept.path, 1)).await? {
        place.store.inner.delete(&first.path).await?;
    }
    if still_there(place, &cover).await?.is_none() {
        return Err(Error::new(Kind::WriteConflict, "another statement took the name first"));
    }
    // The record goes before the files, so with it they were all there to copy.
    if !trash.is_recorded(id).await? {
        sweep(table, &Latest { location: cover, manifest: None }, None).await?;
        return Err(trash::is_gone(&table.name));
    }
    Ok(place.store.inner.delete(&cover.path).await?)
}
