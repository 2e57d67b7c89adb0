//! The versions of one branch of one table: finding their manifests, and opening them.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::refs::{BranchContents, branch_contents_path};
use lance::session::Session;
use lance_io::object_store::ObjectStore;
use lance_table::io::commit::ManifestLocation;

use super::handler::{Handler, Listed, Publisher, confirmed};
use super::{Life, Opened, Snapshot, Snapshots, stamped};
use crate::catalog::{Table, is_tombstone};
use crate::error::{Error, Kind, Result};
use crate::ledger::{History, Stamped};
use crate::model::{TableBranch, digest128, hashed_name};
use crate::storage::{Location, Place, StoreName, has_random_name, local};

const MANIFESTS_AT_ONCE: usize = 32;

/// The versions of one branch of a table.
#[derive(Clone)]
pub struct Timeline {
    pub table: Arc<Table>,
    pub branch: Option<String>,
    /// The branch's own folder.
    pub place: Arc<Place>,
    key: Arc<str>,
    snapshots: Arc<Snapshots>,
}

impl Timeline {
    pub(super) fn new(snapshots: Arc<Snapshots>, table: Arc<Table>, branch: Option<&str>) -> Result<Self> {
        let place = table.place.join(branch.iter().flat_map(|name| std::iter::once("tree").chain(name.split('/'))))?;
        let key = hashed_name([table.place.location.uri(), branch.unwrap_or_default()]).into();
        Ok(Self { table, branch: branch.map(String::from), place: place.into(), key, snapshots })
    }

    /// Another branch of the same table. None is `main`.
    pub fn on(&self, branch: Option<&str>) -> Result<Self> {
        if branch == self.branch.as_deref() {
            return Ok(self.clone());
        }
        branch.map(|name| crate::model::check_ref_name("branch", name.into())).transpose()?;
        Self::new(self.snapshots.clone(), self.table.clone(), branch)
    }

    /// Where the branch began. None for `main`.
    pub(super) async fn fork(&self) -> Result<Option<BranchContents>> {
        let Some(branch) = &self.branch else { return Ok(None) };
        let root = &self.table.place;
        Ok(Some(BranchContents::from_path(&branch_contents_path(&root.path, branch), &root.store, branch).await?))
    }

    pub fn handler(&self, publisher: Option<Arc<dyn Publisher>>) -> Handler {
        let root = self.table.place.path.clone();
        let latest = self.snapshots.latest.clone();
        Handler { root, managed: self.table.managed.clone(), known: None, publisher, latest }
    }

    pub fn by_name(&self) -> TableBranch {
        TableBranch { table: self.table.name.clone(), branch: self.branch.clone() }
    }

    pub fn session_for_writing(&self) -> Arc<Session> {
        self.snapshots.storage.session_for_writing(&self.place)
    }

    pub(super) async fn list(&self, least: u64) -> Result<Vec<Listed>> {
        self.handler(None).list(&self.place.path, &self.place.store, least).await
    }

    /// One version, or the latest, as it is now.
    pub async fn find(&self, version: Option<u64>) -> Result<Option<Snapshot>> {
        match self.handler(None).find(&self.place.path, &self.place.store, version).await? {
            Some(location) => self.open(location).await,
            None => Ok(None),
        }
    }

    fn cache_key(&self, location: &ManifestLocation) -> u128 {
        // A store without entity tags gets no hits.
        let tag = location.e_tag.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let parts = [location.path.as_ref(), tag.trim_matches('"')].map(str::as_bytes);
        digest128([&self.place.cache_key().to_le_bytes()[..], parts[0], parts[1]])
    }

    pub(super) async fn open(&self, location: ManifestLocation) -> Result<Option<Snapshot>> {
        let Some(location) = confirmed(self.place.store.inner.as_ref(), &self.place.path, location).await? else {
            return Ok(None);
        };
        // A dataset holds its store, with that catalog's credentials.
        let key = self.cache_key(&location) ^ Arc::as_ptr(&self.place.store) as usize as u128;
        let load = async {
            let store = &self.place.store;
            let mut life = self.life_of(&location).await;
            let mut dataset = self.load(&location, life.session.clone(), store.clone(), None).await?;
            // A writer that chooses its files' names may write them again, so such a version shares no cache entry.
            if has_chosen_file_names(&dataset) {
                life = self.new_life(&location);
                dataset = self.load(&location, life.session, store.clone(), None).await?;
            }
            let dataset = super::format::readable(dataset).await?;
            let stamped = stamped(dataset.manifest());
            Ok(Arc::new(Opened { stamped, salt: life.salt, dataset: dataset.into(), derived: Default::default() }))
        };
        let opened = match self.snapshots.opened.get(&key).await {
            Some(opened) => opened,
            None => match self.snapshots.opened.try_get_with(key, Box::pin(load)).await {
                Ok(opened) => opened,
                Err(_) if self.is_gone(&location).await => return Ok(None),
                Err(error) => {
                    return Err(Error::clone(&error).context(format_args!(
                        "version {} of {}",
                        location.version,
                        self.table.name.short()
                    )));
                }
            },
        };
        if is_tombstone(opened.dataset.manifest()) {
            return Ok(None);
        }
        self.check_fence(&opened.dataset)?;
        Ok(Some(Snapshot { timeline: self.clone(), opened }))
    }

    async fn is_gone(&self, location: &ManifestLocation) -> bool {
        self.place.store.exists(&location.path).await.is_ok_and(|exists| !exists)
    }

    /// A manifest may send readers to files elsewhere, and a branch's folder may be a link.
    fn check_fence(&self, dataset: &Dataset) -> Result<()> {
        let Some(fence) = &self.table.fence else { return Ok(()) };
        for base in dataset.manifest().base_paths.values() {
            fence.check("a location that the table's files lie in", &Location::parse(&base.path, "/".as_ref())?)?;
        }
        if self.branch.is_some() { fence.check("the branch", &self.place.location) } else { Ok(()) }
    }

    fn new_life(&self, witness: &ManifestLocation) -> Life {
        Life { session: self.snapshots.storage.new_session(), salt: rand::random(), witness: witness.clone() }
    }

    async fn life_of(&self, location: &ManifestLocation) -> Life {
        let key = self.place.cache_key() ^ Arc::as_ptr(&self.place.store) as usize as u128;
        let mut life = match self.snapshots.lives.get(&key) {
            Some(known) if self.is_unchanged(&known.witness).await => known,
            _ => self.new_life(location),
        };
        // The newest manifest is the last that cleanup removes.
        if location.version >= life.witness.version {
            life.witness = location.clone();
        }
        self.snapshots.lives.insert(key, life.clone());
        life
    }

    async fn is_unchanged(&self, manifest: &ManifestLocation) -> bool {
        self.still_holds(manifest).await.unwrap_or(false)
    }

    /// Whether this very manifest still exists, which it does not once the table is dropped.
    pub async fn still_holds(&self, manifest: &ManifestLocation) -> Result<bool> {
        Ok(self.place.same_file(&manifest.path, manifest.e_tag.as_deref()).await?.is_some())
    }

    async fn load(
        &self,
        location: &ManifestLocation,
        session: Arc<Session>,
        store: Arc<ObjectStore>,
        publisher: Option<Arc<dyn Publisher>>,
    ) -> Result<Dataset> {
        let Place { location: uri, path, params, .. } = Place::clone(&self.place);
        let handler = Arc::new(Handler { known: Some((path.clone(), location.clone())), ..self.handler(publisher) });
        let version = Some(location.version);
        let loading = DatasetBuilder::load_by_uri(
            session,
            None,
            None,
            uri.uri().into(),
            version,
            store,
            path,
            handler,
            Some(params),
            None,
        );
        let dataset = parsed(location, loading.boxed()).await?;
        if dataset.manifest().version != location.version || dataset.manifest().branch != self.branch {
            return Err(Error::new(Kind::CorruptData, "the manifest belongs to another version or branch"));
        }
        Ok(dataset)
    }

    /// Each version's stamp, read at most once. One that cleanup removes meanwhile is left out.
    pub(super) async fn stamps(&self, listed: &[Listed]) -> Result<Vec<Stamped>> {
        let store = &self.place.store;
        let read = |location: ManifestLocation| async move {
            let Some(location) = confirmed(store.inner.as_ref(), &self.place.path, location).await? else {
                return Ok(None);
            };
            let key = self.cache_key(&location);
            if let Some(stamp) = self.snapshots.stamps.get(&key) {
                return Ok(Some(stamp));
            }
            match parsed(
                &location,
                lance_table::io::manifest::read_manifest(store, &location.path, location.size).boxed(),
            )
            .await
            {
                Ok(manifest) if is_tombstone(&manifest) => Err(self.no_versions()),
                Ok(manifest) => Ok(Some(stamped(&manifest)).inspect(|stamp| self.snapshots.stamps.insert(key, *stamp))),
                Err(_) if self.is_gone(&location).await => Ok(None),
                Err(error) => Err(error),
            }
        };
        let reads: Vec<_> = listed.iter().map(|listed| listed.location.clone()).collect();
        let stamps: Vec<_> = futures::stream::iter(reads).map(read).buffered(MANIFESTS_AT_ONCE).try_collect().await?;
        Ok(stamps.into_iter().flatten().collect())
    }

    /// A version's rows, if its manifest counts them. It is not opened, which would push others out of the cache.
    pub async fn rows_at(&self, version: u64) -> Result<Option<usize>> {
        let Place { path, store, .. } = self.place.as_ref();
        let Some(location) = self.handler(None).find(path, store, Some(version)).await? else { return Ok(None) };
        let read = lance_table::io::manifest::read_manifest(store, &location.path, location.size);
        let manifest = parsed(&location, read.boxed()).await?;
        let rows: Option<usize> = manifest.fragments.iter().map(|fragment| fragment.num_rows()).sum();
        // See `format::recount`.
        Ok(rows.filter(|_| manifest.writer_version.is_some()))
    }

    /// The numbers of all versions, in order.
    pub async fn versions(&self) -> Result<Vec<u64>> {
        Ok(self.list(0).await?.iter().map(|listed| listed.location.version).collect())
    }

    /// Every version from `least` on, with the time that `FOR TIME AS OF` goes by.
    pub async fn times(&self, least: u64) -> Result<Vec<(u64, i64)>> {
        let listed = self.list(least).await?;
        match listed.iter().map(|listed| Some((listed.location.version, listed.time_ms?))).collect() {
            Some(reported) => Ok(reported),
            None => Ok(self.stamps(&listed).await?.iter().map(|stamp| (stamp.version, stamp.stamp_ms)).collect()),
        }
    }
}

fn has_chosen_file_names(dataset: &Dataset) -> bool {
    let mut files = dataset.fragments().iter().flat_map(|fragment| fragment.referenced_lance_files());
    files.any(|file| !has_random_name(&file.path))
}

/// Lance reports some damaged manifests as bad input, as its own faults or as a failed read, and panics on others.
async fn parsed<T>(location: &ManifestLocation, read: BoxFuture<'_, lance::Result<T>>) -> Result<T> {
    const FOOTER_BYTES: u64 = 16;
    let corrupt = || Error::new(Kind::CorruptData, "the manifest is corrupt and cannot be read");
    if location.size.is_some_and(|size| size < FOOTER_BYTES) {
        return Err(corrupt());
    }
    match std::panic::AssertUnwindSafe(read).catch_unwind().await.map_err(|_| corrupt())?.map_err(Error::from) {
        Err(error) if matches!(error.kind(), Kind::InvalidArgument | Kind::Internal) || error.is_cut_short() => {
            Err(corrupt().caused_by(error.in_full()))
        }
        result => result,
    }
}

impl Snapshot {
    /// This version as a dataset that data files may be written through.
    pub fn for_writing(&self) -> Arc<Dataset> {
        self.dataset().with_object_store(local::for_writing(&self.timeline.place.store).into(), None).into()
    }

    /// The same, for tags and branches too. Its commits go through `publisher`.
    pub async fn for_commit(&self, publisher: Option<Arc<dyn Publisher>>) -> Result<Dataset> {
        let dataset = self.dataset();
        let store = local::for_writing(&self.timeline.place.store).into();
        self.timeline.load(dataset.manifest_location(), dataset.session(), store, publisher).await
    }
}

#[async_trait]
impl History for Timeline {
    fn key(&self) -> &str {
        &self.key
    }

    fn store(&self) -> Option<StoreName> {
        self.place.store_name(&self.table.name.catalog)
    }

    async fn since(&self, version: u64) -> Result<Vec<Stamped>> {
        let present = self.stamps(&self.list(version).await?).await?;
        if present.is_empty() && version == 0 { Err(self.no_versions()) } else { Ok(present) }
    }

    async fn first_version(&self) -> Result<u64> {
        Ok(self.fork().await?.map_or(1, |fork| fork.parent_version))
    }
}
