//! A warehouse on disk or in an object store: `x.lance` is a table, and any other folder a database.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use lance_table::format::is_detached_version;
use lance_table::io::commit::ManifestLocation;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};

use super::manifest_table::ManifestTable;
use super::trash::{self, Dropped, Trash};
use super::{Backend, DEEPEST_DATABASE, Databases, INFORMATION_SCHEMA, REQUESTS_AT_ONCE, Table, tombstone};
use crate::error::{Error, Kind, Result};
use crate::model::{TableName, check_new_name, is_plain_segment};
use crate::storage::{Fence, Location, Place, State, Storage, StorageOptions};

const ROOT_DATABASE: &str = "default";
const SUFFIX: &str = ".lance";
/// Lance's directory namespace hides a table with this file.
const DEREGISTERED: &str = ".lance-deregistered";
/// An object store has no empty folders.
const DATABASE_MARKER: &str = ".database";

/// A catalog whose tables are the folders of a warehouse.
pub struct Folder {
    root: Location,
    options: StorageOptions,
    storage: Arc<Storage>,
    opened: tokio::sync::OnceCell<Place>,
    trash: tokio::sync::OnceCell<Trash>,
    fence: Arc<Fence>,
    listed: ManifestTable,
}

fn is_database_level(name: &str) -> bool {
    is_plain_segment(name) && !name.contains(['.', '$'])
}

/// The folders of a database, or None if no folder can have this name.
fn levels(database: &str) -> Option<Vec<&str>> {
    let levels: Vec<_> = if database == ROOT_DATABASE { Vec::new() } else { database.split('.').collect() };
    (levels.iter().all(|level| is_database_level(level)) && levels.len() <= DEEPEST_DATABASE).then_some(levels)
}

#[derive(Default)]
struct Entries {
    folders: Vec<String>,
    files: Vec<String>,
}

impl Folder {
    pub fn new(root: Location, options: StorageOptions, storage: Arc<Storage>, allowed: &Fence) -> Self {
        let fence = allowed.with(&root).into();
        Self {
            root,
            options,
            storage,
            opened: Default::default(),
            trash: Default::default(),
            fence,
            listed: ManifestTable::default(),
        }
    }

    async fn root(&self) -> Result<&Place> {
        self.opened.get_or_try_init(|| self.storage.open(&self.root, &self.options, None)).await
    }

    /// A link may lead anywhere within its own warehouse.
    fn is_inside(&self, place: &Place) -> bool {
        Fence(vec![self.root.clone()]).allows(&place.location)
    }

    /// Like [`Self::raw_entries`], without the folders that hold no file. Azure keeps those, if the account has a
    /// hierarchical namespace.
    async fn entries(&self, place: &Place) -> Result<Option<Entries>> {
        let entries = self.raw_entries(place).await?;
        let is_azure = ["az://", "abfss://"].iter().any(|scheme| place.location.uri().starts_with(scheme));
        let (true, Some(Entries { folders, files })) = (is_azure, &entries) else { return Ok(entries) };
        let if_filled = |name: String| async move {
            let first = place.store.inner.list(Some(&place.join([name.as_str()])?.path)).try_next().await?;
            Ok::<_, Error>(first.map(|_| name))
        };
        let checks = futures::stream::iter(folders.clone()).map(if_filled).buffered(REQUESTS_AT_ONCE);
        let folders: Vec<_> = checks.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        Ok((folders.len() + files.len() > 0).then(|| Entries { folders, files: files.clone() }))
    }

    /// None if the folder does not exist, or is a link out of the warehouse.
    async fn raw_entries(&self, place: &Place) -> Result<Option<Entries>> {
        let Some(folder) = place.location.local() else {
            let listed = place.store.list_with_delimiter(Some(&place.path)).await?;
            let name = |path: &Path| path.filename().map(String::from);
            let folders: Vec<_> = listed.common_prefixes.iter().filter_map(name).collect();
            let files: Vec<_> = listed.objects.iter().filter_map(|object| name(&object.location)).collect();
            return Ok((folders.len() + files.len() > 0).then_some(Entries { folders, files }));
        };
        if !folder.is_dir() || !self.is_inside(place) {
            return Ok(None);
        }
        let mut entries = Entries::default();
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            let leads_inside =
                || entry.path().is_dir() && place.join([name.as_str()]).is_ok_and(|p| self.is_inside(&p));
            let is_folder = kind.is_dir() || (kind.is_symlink() && leads_inside());
            if is_folder { &mut entries.folders } else { &mut entries.files }.push(name);
        }
        Ok(Some(entries))
    }

    /// The usual case on local disk, told with few system calls: a table that no link leads to.
    fn is_plain_table(&self, place: &Place) -> bool {
        let (Some(root), Some(folder)) = (self.root.local(), place.location.local()) else { return false };
        let is_folder = |path: &std::path::Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        folder.join("_versions").ancestors().take_while(|path| *path != root).all(is_folder)
            && folder.join(DEREGISTERED).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    async fn is_table(&self, place: &Place) -> Result<bool> {
        if self.is_plain_table(place) {
            return Ok(true);
        }
        let entries = self.raw_entries(place).await?.unwrap_or_default();
        Ok(entries.folders.iter().any(|name| name == "_versions")
            && !entries.files.iter().any(|name| name == DEREGISTERED))
    }

    /// What a failed `CREATE TABLE` has left behind, or a writer that a drop overtook, is no table.
    async fn is_debris(&self, place: &Place) -> Result<bool> {
        let is_staged = |name: &String| ["data", "_transactions", "_deletions", "_indices"].contains(&name.as_str());
        Ok(self.entries(place).await?.is_some_and(|entries| entries.folders.iter().all(is_staged)))
    }

    async fn place_of(&self, name: &TableName) -> Result<Option<Place>> {
        let (Some(levels), true) = (levels(&name.database), is_plain_segment(&name.table)) else { return Ok(None) };
        self.root().await?.join(levels)?.join([format!("{}{SUFFIX}", name.table).as_str()]).map(Some)
    }

    fn table(&self, name: &TableName, place: Place) -> Table {
        let fence = Some(self.fence.clone());
        Table {
            name: name.clone(),
            place,
            kind: super::TableKind::Filesystem,
            managed: None,
            fence,
            only_declared: false,
        }
    }

    async fn new_database(&self, database: &str) -> Result<Place> {
        database.split('.').try_for_each(|level| check_new_name("database", level))?;
        let levels =
            levels(database).filter(|levels| !matches!(levels.first(), Some(&ROOT_DATABASE | &INFORMATION_SCHEMA)));
        let place = self
            .root()
            .await?
            .join(levels.ok_or_else(|| Error::invalid(format!("'{database}' is reserved or too deep")))?)?;
        if self.is_inside(&place) { Ok(place) } else { Err(leaves_warehouse()) }
    }
}

fn leaves_warehouse() -> Error {
    Error::new(Kind::PermissionDenied, "the name is a link that leads out of the warehouse")
}

#[async_trait]
impl Backend for Folder {
    fn default_database(&self) -> &str {
        ROOT_DATABASE
    }

    async fn databases(&self) -> Result<Databases> {
        let root = self.root().await?;
        let mut found = self.listed.read(root, &self.storage).await?.databases.clone();
        found.push(ROOT_DATABASE.into());
        let mut level = vec![Vec::<String>::new()];
        for _ in 0..DEEPEST_DATABASE {
            let children = futures::stream::iter(level).map(|parent| async move {
                let folders =
                    self.entries(&root.join(parent.iter().map(String::as_str))?).await?.unwrap_or_default().folders;
                let is_database =
                    |name: &String| is_database_level(name) && (!parent.is_empty() || name != ROOT_DATABASE);
                Ok::<Vec<_>, Error>(
                    folders.into_iter().filter(is_database).map(|name| [&parent[..], &[name]].concat()).collect(),
                )
            });
            level = children.buffered(REQUESTS_AT_ONCE).try_concat().await?;
            found.extend(level.iter().map(|levels| levels.join(".")));
        }
        Ok(Databases { names: found, failure: None })
    }

    async fn tables(&self, database: &str) -> Result<Option<Vec<String>>> {
        let root = self.root().await?;
        let listed = self.listed.read(root, &self.storage).await?;
        let mut names: Vec<_> =
            listed.tables.keys().filter(|(d, _)| d == database).map(|(_, name)| name.clone()).collect();
        let place = levels(database).map(|levels| root.join(levels)).transpose()?;
        let entries = if let Some(place) = &place { self.entries(place).await? } else { None };
        let exists = entries.is_some() || database == ROOT_DATABASE || listed.databases.iter().any(|d| d == database);
        for folder in entries.unwrap_or_default().folders {
            // In an object store this check would cost a request per table.
            let local = place.as_ref().and_then(|place| place.location.local()).map(|parent| parent.join(&folder));
            let is_table =
                local.is_none_or(|table| table.join("_versions").exists() && !table.join(DEREGISTERED).exists());
            names.extend(
                folder.strip_suffix(SUFFIX).filter(|name| is_table && is_plain_segment(name)).map(String::from),
            );
        }
        Ok(exists.then_some(names))
    }

    async fn locate(&self, name: &TableName) -> Result<Option<Table>> {
        let root = self.root().await?;
        let place = self.place_of(name).await?;
        let in_folder = async { if let Some(place) = &place { self.is_table(place).await } else { Ok(false) } };
        let (listed, in_folder) = tokio::join!(self.listed.read(root, &self.storage), in_folder);
        let in_folder = in_folder?;
        // A damaged `__manifest` must not take the tables in plain folders with it.
        let listed = listed.or_else(|error| {
            if in_folder && error.kind() == Kind::CorruptData { Ok(Arc::default()) } else { Err(error) }
        })?;
        let Some(relative) = listed.tables.get(&(name.database.clone(), name.table.clone())) else {
            return Ok(place.filter(|_| in_folder).map(|place| self.table(name, place)));
        };
        let place =
            root.join(relative.split('/').filter(|segment| !segment.is_empty())).ok().filter(|p| self.is_inside(p));
        let Some(place) = place else { return Ok(None) };
        Ok(Some(Table { only_declared: !self.is_table(&place).await?, ..self.table(name, place) }))
    }

    async fn likely(&self, name: &TableName) -> Option<Table> {
        self.root.local().is_none().then_some(())?;
        Some(self.table(name, self.place_of(name).await.ok()??))
    }

    async fn is_beside(&self, place: &Place) -> bool {
        self.root.bucket() == place.location.bucket() && self.root().await.is_ok_and(|root| root.is_in_bucket_of(place))
    }

    async fn latest_manifests(&self) -> Result<Option<HashMap<Path, ManifestLocation>>> {
        const MOST_FILES: usize = 10_000;
        let root = self.root().await?;
        if root.location.local().is_some() {
            return Ok(None);
        }
        let files: Vec<_> = root.store.inner.list(Some(&root.path)).take(MOST_FILES).try_collect().await?;
        if files.len() == MOST_FILES {
            return Ok(None);
        }
        let mut manifests: Vec<_> =
            files.into_iter().filter_map(|file| ManifestLocation::try_from(file).ok()).collect();
        manifests
            .retain(|manifest| manifest.path.extension() == Some("manifest") && !is_detached_version(manifest.version));
        manifests.sort_by_key(|manifest| manifest.version);
        let by_table = |manifest: ManifestLocation| {
            let folder = manifest.path.parent().filter(|folder| folder.filename() == Some("_versions"))?;
            Some((folder.parent()?, manifest))
        };
        Ok(Some(manifests.into_iter().filter_map(by_table).collect()))
    }

    /// Without a request for each. A folder that holds no version is among them.
    async fn locate_all(&self, catalog: &str, database: &str) -> Result<Vec<Table>> {
        let listed = self.listed.read(self.root().await?, &self.storage).await?;
        let mut all = Vec::new();
        for name in self.tables(database).await?.unwrap_or_default() {
            let is_elsewhere = listed.tables.contains_key(&(database.into(), name.clone()));
            let name = TableName::new(catalog, database, &name);
            if is_elsewhere {
                all.extend(self.locate(&name).await?);
            } else {
                all.extend(self.place_of(&name).await?.map(|place| self.table(&name, place)));
            }
        }
        Ok(all)
    }

    async fn declare(&self, name: &TableName) -> Result<Table> {
        check_new_name("table", &name.table)?;
        let place =
            self.place_of(name).await?.ok_or_else(|| Error::invalid("tables cannot be created in this database"))?;
        if !self.is_inside(&place) {
            return Err(leaves_warehouse());
        }
        if place.store.exists(&place.path.clone().join(DEREGISTERED)).await? {
            return Err(Error::new(Kind::AlreadyExists, "a deregistered table still has this name's folder"));
        }
        Ok(self.table(name, place))
    }

    /// Files without a manifest are no table, and another creation may be writing beside them.
    async fn abandon(&self, _: &Table) {}

    async fn drop_table(&self, table: &Table, purge: bool) -> Result<()> {
        let root = self.root().await?;
        let key = (table.name.database.clone(), table.name.table.clone());
        if self.listed.read(root, &self.storage).await?.tables.contains_key(&key) {
            return ManifestTable::drop_table(root, &self.options, &table.name).await;
        }
        let trash = if purge { None } else { self.trash().await? };
        let Some(folder) = table.place.location.local() else {
            if self.entries(&table.place.join(["_versions"])?).await?.is_none() {
                return Err(Error::new(Kind::TableNotFound, format!("table '{}' was not found", table.name)));
            }
            return tombstone::drop_table(table, trash).await;
        };
        // One rename, so that no reader finds half a table.
        let Some(trash) = trash else {
            let hidden = folder.with_file_name(format!(".dropped-{}", uuid::Uuid::new_v4()));
            std::fs::rename(folder, &hidden)?;
            sync_parent(folder)?;
            drop(tokio::fs::remove_dir_all(hidden).await);
            return Ok(());
        };
        let dropped = Dropped::now(&table.name);
        let kept = trash.files(dropped.id)?;
        let kept = kept.location.local().ok_or_else(|| Error::internal("a warehouse's trash is elsewhere"))?;
        trash.record(&dropped).await?;
        kept.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::rename(folder, kept)?;
        [kept.parent().unwrap_or(kept), kept, folder].into_iter().try_for_each(sync_parent)
    }

    async fn rename_table(&self, table: &Table, to: &TableName) -> Result<()> {
        let listed = self.listed.read(self.root().await?, &self.storage).await?;
        if listed.tables.contains_key(&(table.name.database.clone(), table.name.table.clone())) {
            return Err(super::cannot_rename("a table that Lance's directory manifest lists"));
        }
        let new = self.declare(to).await?;
        let Some((old, new)) = table.place.location.local().zip(new.place.location.local()) else {
            return Err(super::cannot_rename("a table on an object store"));
        };
        std::fs::rename(old, new).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory => {
                Error::new(Kind::AlreadyExists, format!("the folder of '{to}' is taken"))
            }
            ErrorKind::NotFound => Error::new(Kind::TableNotFound, format!("table '{}' was not found", table.name)),
            _ => error.into(),
        })?;
        sync_parent(new)
    }

    async fn trash(&self) -> Result<Option<&Trash>> {
        let open = async || {
            let place = self.root().await?.join([trash::FOLDER])?;
            let records = State::new(self.storage.clone(), Some((place.location.clone(), self.options.clone())));
            Ok::<_, Error>(Trash { place, records })
        };
        let trash = self.trash.get_or_try_init(open).await?;
        if self.is_inside(&trash.place) { Ok(Some(trash)) } else { Err(leaves_warehouse()) }
    }

    async fn undrop_table(&self, Dropped { id, name }: &Dropped) -> Result<()> {
        let (trash, place) = self.trash().await?.zip(self.place_of(name).await?).ok_or_else(|| trash::is_gone(name))?;
        let listed = self.listed.read(self.root().await?, &self.storage).await?;
        if listed.tables.contains_key(&(name.database.clone(), name.table.clone())) {
            return Err(trash::name_is_taken(name));
        }
        if !self.is_inside(&place) {
            return Err(leaves_warehouse());
        }
        let kept = trash.files(*id)?;
        match kept.location.local().zip(place.location.local()) {
            Some((kept, folder)) => {
                if self.is_debris(&place).await? {
                    std::fs::remove_dir_all(folder)?;
                }
                std::fs::rename(kept, folder).map_err(|error| match error.kind() {
                    ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory => trash::name_is_taken(name),
                    ErrorKind::NotFound => trash::is_gone(name),
                    _ => error.into(),
                })?;
                sync_parent(folder)?;
            }
            None => tombstone::restore(&self.table(name, place), trash, *id).await?,
        }
        // What is left there expires.
        if let Err(error) = trash.remove(*id).await {
            tracing::warn!(error = error.in_full(), "the copy of a table that is back could not be removed");
        }
        Ok(())
    }

    async fn create_database(&self, database: &str) -> Result<()> {
        let place = self.new_database(database).await?;
        match crate::storage::local::syncing(&place.store)
            .inner
            .put_opts(&place.path.join(DATABASE_MARKER), "".into(), PutMode::Create.into())
            .await
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    async fn drop_database(&self, database: &str) -> Result<()> {
        let place = self.new_database(database).await?;
        let refuse = |problem| Error::new(Kind::FailedPrecondition, format!("the database '{database}' {problem}"));
        let entries = self
            .entries(&place)
            .await?
            .ok_or_else(|| refuse("belongs to Lance's directory namespace; drop it there"))?;
        for folder in &entries.folders {
            if !folder.ends_with(SUFFIX) || !self.is_debris(&place.join([folder.as_str()])?).await? {
                return Err(refuse("is not empty"));
            }
        }
        if entries.files.iter().any(|name| name.split('#').next() != Some(DATABASE_MARKER)) {
            return Err(refuse("is not empty: its folder holds other files"));
        }
        for folder in &entries.folders {
            place.store.remove_dir_all(place.join([folder.as_str()])?.path).await?;
        }
        let Some(folder) = place.location.local() else {
            if !entries.files.is_empty() {
                place.store.inner.delete(&place.path.join(DATABASE_MARKER)).await?;
            }
            return Ok(());
        };
        // A write of the marker that failed may have left its staging file.
        entries.files.iter().try_for_each(|name| std::fs::remove_file(folder.join(name)))?;
        std::fs::remove_dir(folder)?;
        sync_parent(folder)
    }
}

/// A change that shows but is not on disk may come undone in a crash.
fn sync_parent(folder: &std::path::Path) -> Result<()> {
    let synced = folder.parent().map(|parent| std::fs::File::open(parent)?.sync_all()).transpose();
    synced.map(drop).map_err(|error| {
        Error::from(error)
            .with_kind(Kind::WritePartlyApplied)
            .context("it is done, but that could not be synced to disk")
    })
}
