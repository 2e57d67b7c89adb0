//! Tells Lance which versions exist. For a managed table only the namespace does: Lance would fall back to storage.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lance_io::object_store::ObjectStore;
use lance_namespace::models::TableVersion;
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler as InStorage, ManifestLocation, ManifestNamingScheme,
    ManifestWriter,
};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::latest::{self, LatestOnDisk};
use crate::catalog::ManagedVersions;
use crate::error::{Error, Kind, Result};

/// The one thing that may write a manifest. `commit` has the only implementation.
#[async_trait]
pub trait Publisher: Send + Sync + std::fmt::Debug {
    #[allow(clippy::too_many_arguments)]
    async fn publish(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        base: &Path,
        store: &ObjectStore,
        writer: ManifestWriter,
        scheme: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError>;

    fn has_published(&self) -> bool;

    /// Whether a manifest was sent that may still land.
    fn is_unsettled(&self) -> bool;
}

/// Tells Lance where a table's manifests are.
#[derive(Clone, Debug)]
pub struct Handler {
    pub(super) root: Path,
    pub(super) managed: Option<ManagedVersions>,
    /// A manifest that was just found, under its branch's folder, so that Lance opens exactly that one.
    pub(super) known: Option<(Path, ManifestLocation)>,
    pub(super) publisher: Option<Arc<dyn Publisher>>,
    pub(super) latest: LatestOnDisk,
}

/// A version in a list, with the time that a namespace reports.
#[derive(Clone)]
pub struct Listed {
    pub location: ManifestLocation,
    pub time_ms: Option<i64>,
}

fn listed(recorded: TableVersion) -> Result<Listed> {
    let unusable = |_| Error::new(Kind::FailedPrecondition, "the namespace gives a version an invalid manifest path");
    let path = Path::parse(&recorded.manifest_path).map_err(unusable)?;
    let naming_scheme = ManifestNamingScheme::detect_scheme_staging(path.filename().unwrap_or_default());
    let version = recorded.version as u64;
    let location = ManifestLocation { version, path, size: None, naming_scheme, e_tag: None, identity: None };
    Ok(Listed { location, time_ms: recorded.timestamp_millis })
}

/// The location with its size and entity tag, or None if the manifest is gone.
///
/// A staged manifest is read where it lies, so reading needs no right to write. Another reader may have moved it.
pub async fn confirmed(
    store: &dyn object_store::ObjectStore,
    base: &Path,
    location: ManifestLocation,
) -> Result<Option<ManifestLocation>> {
    if location.e_tag.is_some() {
        return Ok(Some(location));
    }
    let finalised = location.naming_scheme.manifest_path(base, location.version);
    for path in std::iter::once(&location.path).chain((finalised != location.path).then_some(&finalised)) {
        match store.head(path).await {
            Ok(meta) => {
                return Ok(Some(ManifestLocation {
                    path: path.clone(),
                    size: Some(meta.size),
                    e_tag: meta.e_tag,
                    ..location
                }));
            }
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

impl Handler {
    /// For a worker, which is told where its version lies: a namespace may keep a manifest under any name.
    pub fn for_manifest(folder: Path, version: u64, path: Path) -> Self {
        let naming_scheme = ManifestNamingScheme::detect_scheme_staging(path.filename().unwrap_or_default());
        let location = ManifestLocation { version, path, size: None, naming_scheme, e_tag: None, identity: None };
        let known = Some((folder.clone(), location));
        Self { root: folder, managed: None, known, publisher: None, latest: LatestOnDisk::new() }
    }

    /// One version, or all.
    async fn recorded(&self, managed: &ManagedVersions, base: &Path, version: Option<u64>) -> Result<Vec<Listed>> {
        let branch = base.as_ref().strip_prefix(self.root.as_ref()).and_then(|rest| rest.strip_prefix("/tree/"));
        let versions = match version {
            Some(version) => managed.describe(branch, version).await.map(Vec::from_iter),
            None => managed.list(branch).await,
        };
        match versions {
            Err(error) if error.kind().is_missing_name() || error.kind() == Kind::SnapshotNotFound => Ok(Vec::new()),
            versions => versions?.into_iter().map(listed).collect(),
        }
    }

    /// The versions from `least` on, in order.
    pub(super) async fn list(&self, base: &Path, store: &ObjectStore, least: u64) -> Result<Vec<Listed>> {
        let mut all = match &self.managed {
            Some(managed) => self.recorded(managed, base, None).await?,
            None => {
                let locations = match least {
                    0 => InStorage.list_manifest_locations(base, store, false),
                    _ => InStorage.list_manifest_locations_since(base, store, least - 1),
                };
                locations.map_ok(|location| Listed { location, time_ms: None }).try_collect().await?
            }
        };
        all.retain(|listed| listed.location.version >= least);
        all.sort_by_key(|listed| listed.location.version);
        Ok(all)
    }

    /// One version, or the latest.
    pub(super) async fn find(
        &self,
        base: &Path,
        store: &ObjectStore,
        version: Option<u64>,
    ) -> Result<Option<ManifestLocation>> {
        match (version, &self.managed) {
            (None, None) => self.latest_in_storage(base, store).await,
            _ => self.find_in(base, store.inner.as_ref(), version).await,
        }
    }

    async fn latest_in_storage(&self, base: &Path, store: &ObjectStore) -> Result<Option<ManifestLocation>> {
        let changed = store.is_local().then(|| latest::changed(base)).flatten();
        if let Some(likely) = changed.and_then(|changed| self.latest.find(base, changed))
            && let Some(location) = confirmed(store.inner.as_ref(), base, likely).await?
        {
            return Ok(Some(location));
        }
        let location = match InStorage.resolve_latest_location(base, store).await {
            Err(lance::Error::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        changed.inspect(|changed| self.latest.note(base, *changed, &location));
        Ok(Some(location))
    }

    async fn find_in(
        &self,
        base: &Path,
        store: &dyn object_store::ObjectStore,
        version: Option<u64>,
    ) -> Result<Option<ManifestLocation>> {
        let Some(managed) = &self.managed else {
            return confirmed(
                store,
                base,
                InStorage.resolve_version_location(base, version.unwrap_or(0), store).await?,
            )
            .await;
        };
        let Some(Listed { location, .. }) = self.recorded(managed, base, version).await?.pop() else { return Ok(None) };
        match confirmed(store, base, location).await? {
            None if version.is_none() => {
                Err(Error::new(Kind::CorruptData, "the manifest of the namespace's latest version is missing"))
            }
            found => Ok(found),
        }
    }

    fn descending<'a>(
        &self,
        base: &Path,
        store: &'a ObjectStore,
        least: u64,
    ) -> BoxStream<'a, lance::Result<ManifestLocation>> {
        let handler = self.clone();
        let base = base.clone();
        let all = async move {
            let listed = futures::stream::iter(handler.list(&base, store, least).await?.into_iter().rev());
            let present = listed.map(move |listed| {
                let base = base.clone();
                async move { Ok(confirmed(store.inner.as_ref(), &base, listed.location).await?) }
            });
            lance::Result::Ok(present.buffered(16).try_filter_map(|location| std::future::ready(Ok(location))))
        };
        futures::stream::once(all).try_flatten().boxed()
    }
}

#[async_trait]
impl CommitHandler for Handler {
    fn is_version_not_found_definitive(&self) -> bool {
        true
    }

    fn propagate_commit_error_after_success(&self) -> bool {
        false
    }

    async fn resolve_latest_location(&self, base: &Path, store: &ObjectStore) -> lance::Result<ManifestLocation> {
        self.find(base, &crate::storage::local::for_reading(store), None)
            .await?
            .ok_or_else(|| lance::Error::not_found(base.to_string()))
    }

    async fn resolve_version_location(
        &self,
        base: &Path,
        version: u64,
        store: &dyn object_store::ObjectStore,
    ) -> lance::Result<ManifestLocation> {
        // Lance would take a free slot for a failed commit, and remove the transaction file that the manifest names.
        if self.publisher.as_ref().is_some_and(|publisher| publisher.is_unsettled()) {
            return Err(Error::new(Kind::Storage, "the commit is not settled").into());
        }
        if let Some((_, known)) =
            self.known.as_ref().filter(|(folder, known)| folder == base && known.version == version)
        {
            return Ok(known.clone());
        }
        self.find_in(base, store, Some(version))
            .await?
            .ok_or_else(|| lance::Error::not_found(format!("{base}@{version}")))
    }

    async fn version_exists(
        &self,
        base: &Path,
        version: u64,
        store: &dyn object_store::ObjectStore,
        _: ManifestNamingScheme,
    ) -> lance::Result<bool> {
        Ok(self.find_in(base, store, Some(version)).await?.is_some())
    }

    fn list_manifest_locations<'a>(
        &self,
        base: &Path,
        store: &'a ObjectStore,
        descending: bool,
    ) -> BoxStream<'a, lance::Result<ManifestLocation>> {
        // After each commit Lance runs the cleanup that `lance.auto_cleanup.*` asks for, and most of its operations
        // cannot be told not to. That cleanup begins with this list, and its failure is only logged.
        if self.publisher.as_ref().is_some_and(|publisher| publisher.has_published()) {
            let refusal = Error::new(Kind::FailedPrecondition, "only VACUUM removes versions");
            futures::stream::iter([Err(refusal.into())]).boxed()
        } else if self.managed.is_some() {
            self.descending(base, store, 0)
        } else {
            InStorage.list_manifest_locations(base, store, descending)
        }
    }

    fn list_manifest_locations_since<'a>(
        &self,
        base: &Path,
        store: &'a ObjectStore,
        since: u64,
    ) -> BoxStream<'a, lance::Result<ManifestLocation>> {
        if self.managed.is_some() {
            self.descending(base, store, since + 1)
        } else {
            InStorage.list_manifest_locations_since(base, store, since)
        }
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        base: &Path,
        store: &ObjectStore,
        writer: ManifestWriter,
        scheme: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        let refused = || CommitError::OtherError(Error::internal("a snapshot for reading was committed to").into());
        self.publisher
            .as_ref()
            .ok_or_else(refused)?
            .publish(manifest, indices, base, store, writer, scheme, transaction)
            .await
    }
}
