//! Where a table lives, and who records its versions.

mod created;
mod folder;
mod lookup;
mod manifest_table;
mod properties;
mod rest;
mod tombstone;
mod trash;
mod views;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use lance_table::io::commit::ManifestLocation;
use object_store::path::Path;

pub use properties::{s3_options, source_from_properties};
pub use rest::{ManagedVersions, RestOptions};
pub use tombstone::{COMMIT_GRACE, is_being_dropped, is_tombstone, wait_out_drop};
pub use trash::{Dropped, Trash};

use crate::auth::{Admin, Principal, Vault};
use crate::error::{Error, Kind, Result};
use crate::model::TableName;
use crate::storage::{Fence, Location, Place, State, Storage, StorageOptions};

/// The most levels that a database's name has.
const DEEPEST_DATABASE: usize = 8;
const REQUESTS_AT_ONCE: usize = 16;
pub const INFORMATION_SCHEMA: &str = "information_schema";

/// Where a catalog finds its tables.
#[derive(Clone)]
pub enum CatalogSource {
    Folder(Location),
    Rest(RestOptions),
}

/// The keys of `[catalogs.NAME]`, or the properties of `CREATE CATALOG`.
#[derive(Clone)]
pub struct CatalogOptions {
    pub name: String,
    pub source: CatalogSource,
    pub storage: StorageOptions,
    pub read_only: bool,
}

/// How a table was found: in a kind of catalog, or by `local()` or `s3()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Filesystem,
    Rest,
    Local,
    S3,
}

impl TableKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filesystem => "filesystem",
            Self::Rest => "rest",
            Self::Local => "local",
            Self::S3 => "s3",
        }
    }
}

/// A table that was looked up. Nothing of it has been read.
#[derive(Clone)]
pub struct Table {
    pub name: TableName,
    pub place: Place,
    pub kind: TableKind,
    /// Present if a namespace, not storage, says which versions exist.
    pub managed: Option<ManagedVersions>,
    /// Where its files may lie. None trusts them.
    pub fence: Option<Arc<Fence>>,
    /// The namespace has the name, and no data yet.
    pub only_declared: bool,
}

/// A table that could share files with another.
pub struct Neighbour {
    pub table: Table,
    /// None if it has yet to be sought.
    pub latest: Option<ManifestLocation>,
}

/// A catalog's databases, as far as they could be listed.
#[derive(Default)]
pub struct Databases {
    pub names: Vec<String>,
    /// Why some may be missing from `names`.
    pub failure: Option<Error>,
}

/// What each kind of catalog can do.
#[async_trait]
pub trait Backend: Send + Sync {
    fn default_database(&self) -> &str;

    async fn databases(&self) -> Result<Databases>;

    /// None if the database does not exist.
    async fn tables(&self, database: &str) -> Result<Option<Vec<String>>>;

    async fn locate(&self, name: &TableName) -> Result<Option<Table>>;

    /// What [`Self::locate`] will probably give, told without a request. None where a guess would save nothing.
    async fn likely(&self, _: &TableName) -> Option<Table> {
        None
    }

    /// Whether it is a folder in the bucket, or on the disk, that holds `place`.
    async fn is_beside(&self, _: &Place) -> bool {
        false
    }

    /// The latest manifest in each folder that has one, if a few requests tell them all.
    async fn latest_manifests(&self) -> Result<Option<HashMap<Path, ManifestLocation>>> {
        Ok(None)
    }

    /// Every table of a database, for work that must look at them all.
    async fn locate_all(&self, catalog: &str, database: &str) -> Result<Vec<Table>> {
        let names = self.tables(database).await?.unwrap_or_default();
        let locate =
            |name: String| async move { unless_hidden(self.locate(&TableName::new(catalog, database, &name)).await) };
        let found: Vec<_> = futures::stream::iter(names).map(locate).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Where a new table goes. Its first commit creates it.
    async fn declare(&self, name: &TableName) -> Result<Table>;

    /// Takes back [`Self::declare`] after a creation that certainly failed.
    async fn abandon(&self, table: &Table);

    /// Unless it is to `purge` the files, it keeps them if it can.
    async fn drop_table(&self, table: &Table, purge: bool) -> Result<()>;

    /// Within its database.
    async fn rename_table(&self, _: &Table, _: &TableName) -> Result<()> {
        Err(cannot_rename("a REST catalog's table"))
    }

    /// None if it keeps no dropped table.
    async fn trash(&self) -> Result<Option<&Trash>> {
        Ok(None)
    }

    async fn undrop_table(&self, dropped: &Dropped) -> Result<()> {
        Err(trash::is_gone(&dropped.name))
    }

    async fn create_database(&self, database: &str) -> Result<()>;

    async fn drop_database(&self, database: &str) -> Result<()>;
}

pub fn cannot_rename(what: &str) -> Error {
    Error::unsupported(format!(
        "{what} cannot be renamed; copy it with CREATE TABLE new AS SELECT * FROM old, or name it with CREATE VIEW"
    ))
}

/// In a search among all tables, one that stays out of reach must not fail every search. A failure of storage does.
pub fn unless_hidden<T: Default>(found: Result<T>) -> Result<T> {
    found.or_else(|error| {
        if error.kind() == Kind::Storage {
            return Err(error.context("looking for shallow clones"));
        }
        tracing::warn!(error = error.in_full(), "something is left out of a search for shallow clones");
        Ok(T::default())
    })
}

/// A named set of databases.
pub struct Catalog {
    pub name: String,
    pub kind: TableKind,
    read_only: bool,
    pub backend: Box<dyn Backend>,
}

impl Catalog {
    fn new(options: CatalogOptions, storage: &Arc<Storage>, fence: &Fence) -> Self {
        let (kind, backend): (_, Box<dyn Backend>) = match options.source {
            CatalogSource::Folder(root) => {
                (TableKind::Filesystem, Box::new(folder::Folder::new(root, options.storage, storage.clone(), fence)))
            }
            CatalogSource::Rest(rest) => {
                (TableKind::Rest, Box::new(rest::Rest::new(rest, options.storage, storage.clone())))
            }
        };
        Self { name: options.name, kind, read_only: options.read_only, backend }
    }

    /// Those of the last `retention` that the caller may know of, the latest first.
    pub async fn dropped_tables(
        &self,
        caller: &Principal,
        database: &str,
        retention: Duration,
    ) -> Result<Vec<Dropped>> {
        let Some(trash) = self.backend.trash().await? else { return Ok(Vec::new()) };
        let mut all = trash.list(&self.name, retention).await?;
        all.retain(|dropped| dropped.name.database == database && caller.sees_table(&dropped.name));
        Ok(all)
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.read_only {
            return Err(Error::new(Kind::ReadOnly, format!("the catalog '{}' is read-only", self.name)));
        }
        Ok(())
    }
}

/// The configured catalogs, and those that `CREATE CATALOG` made.
pub struct Catalogs {
    configured: Vec<Arc<Catalog>>,
    created: created::Created,
    pub views: views::Views,
    state: Arc<State>,
    storage: Arc<Storage>,
    fence: Arc<Fence>,
    /// The servers that SQL may name: those of `fence`, and those that configured catalogs use.
    servers: Fence,
    /// The storage options of each configured warehouse.
    warehouses: Vec<(Location, StorageOptions)>,
}

impl Catalogs {
    pub fn new(
        options: Vec<CatalogOptions>,
        fence: Fence,
        storage: Arc<Storage>,
        state: Arc<State>,
        vault: Arc<Vault>,
    ) -> Self {
        let mut servers = fence.clone();
        let mut warehouses = Vec::new();
        for catalog in &options {
            servers.0.extend(properties::servers_of(catalog).filter_map(Result::ok));
            if let CatalogSource::Folder(root) = &catalog.source {
                warehouses.push((root.clone(), catalog.storage.clone()));
            }
        }
        Self {
            configured: options.into_iter().map(|options| Catalog::new(options, &storage, &fence).into()).collect(),
            created: created::Created::new(state.clone(), vault),
            views: views::Views::new(state.clone()),
            state,
            storage,
            fence: fence.into(),
            servers,
            warehouses,
        }
    }

    /// Checks a catalog that SQL describes against `allowed_locations`, and lends it a warehouse's credentials.
    fn admit(&self, mut options: CatalogOptions) -> Result<CatalogOptions> {
        properties::servers_of(&options).try_for_each(|server| self.servers.check("the endpoint", &server?))?;
        if let CatalogSource::Folder(root) = &options.source {
            self.fence.check("the location", root)?;
            let around = self.warehouses.iter().find(|(warehouse, _)| warehouse.bucket() == root.bucket());
            if let Some((_, storage)) = around.filter(|_| options.storage.is_empty()) {
                options.storage = storage.clone();
            }
        }
        Ok(options)
    }

    /// A location that SQL names.
    pub async fn place(&self, _: &Admin, location: &Location, storage: StorageOptions) -> Result<Place> {
        let source = CatalogSource::Folder(location.clone());
        let options = self.admit(CatalogOptions { name: String::new(), source, storage, read_only: true })?;
        self.storage.open(location, &options.storage, None).await
    }

    /// A file in an allowed folder may be a link that leads out of it.
    pub fn check_allowed(&self, file: &Location) -> Result<()> {
        self.fence.check("a file", file)
    }

    /// Where `COPY` may make a file: in no table, and not in the shared state.
    pub async fn place_for_file(&self, admin: &Admin, location: &Location, storage: StorageOptions) -> Result<Place> {
        let place = self.place(admin, location, storage.clone()).await?;
        let refuse = |what| Err(Error::new(Kind::PermissionDenied, format!("COPY does not write into {what}")));
        let real = location.real();
        if self.state.holds(&real) {
            return refuse("the shared state");
        }
        for folder in std::iter::successors(Some(real), Location::parent) {
            let name = folder.uri().rsplit('/').next().unwrap_or_default();
            if name.ends_with(".lance") || [trash::FOLDER, "__manifest"].contains(&name) {
                return refuse("a table");
            }
            // A namespace gives a table's folder any name.
            let has_versions = match folder.local() {
                Some(folder) => folder.join("_versions").is_dir(),
                None if self.fence.allows(&folder) => {
                    place.store.inner.list(Some(&folder.path()?.join("_versions"))).try_next().await?.is_some()
                }
                None => false,
            };
            if has_versions {
                return refuse("a table");
            }
        }
        Ok(place)
    }

    /// The dataset of `local()` or `s3()`.
    pub async fn by_location(
        &self,
        admin: &Admin,
        kind: TableKind,
        location: Location,
        storage: StorageOptions,
    ) -> Result<Table> {
        let place = self.place(admin, &location, storage).await?;
        let name = TableName { table: place.path.filename().unwrap_or_default().into(), ..TableName::default() };
        Ok(Table { name, place, kind, managed: None, fence: Some(self.fence.clone()), only_declared: false })
    }
}
