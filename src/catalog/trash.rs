//! Keeps the files of a warehouse's dropped tables for a while, in its folder `.dropped`, and puts them back.
//!
//! A table's folder is renamed on local disk, and copied within an object store. Its record is what makes it count.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::REQUESTS_AT_ONCE;
use crate::error::{Error, Kind, Result};
use crate::model::pb::DroppedTable;
use crate::model::{FORMAT_VERSION, TableName};
use crate::storage::{Place, State, numbered};

pub const FOLDER: &str = ".dropped";
const RECORDS: &str = "tables";
const FILES: &str = "files";
/// Files without a record may belong to a drop that is still copying them.
const LONGEST_DROP: Duration = Duration::from_secs(24 * 3600);

/// One drop that can be undone.
#[derive(Clone)]
pub struct Dropped {
    /// Its time, in microseconds since 1970.
    pub id: u64,
    pub name: TableName,
}

impl Dropped {
    pub fn now(name: &TableName) -> Self {
        Self { id: chrono::Utc::now().timestamp_micros() as u64, name: name.clone() }
    }

    pub fn time_ms(&self) -> i64 {
        (self.id / 1000) as i64
    }
}

fn is_older(id: u64, age: Duration) -> bool {
    u128::from(id) + age.as_micros() <= chrono::Utc::now().timestamp_micros() as u128
}

/// The dropped tables of one warehouse.
pub struct Trash {
    pub(super) place: Place,
    pub(super) records: State,
}

/// The files under a folder, by the rest of their paths.
pub(super) async fn files_in(folder: &Place) -> Result<HashMap<String, ObjectMeta>> {
    let start = folder.path.as_ref().len();
    let keyed = |file: ObjectMeta| (file.location.as_ref()[start..].to_string(), file);
    Ok(folder.store.inner.list(Some(&folder.path)).map_ok(keyed).try_collect().await?)
}

/// Copies those of `files` that `present`, the files in `to`, lacks or has in an older state. One that has gone
/// meanwhile is left out.
pub(super) async fn copy(
    files: &HashMap<String, ObjectMeta>,
    to: &Place,
    present: &HashMap<String, ObjectMeta>,
) -> Result<()> {
    let mut copies = Vec::new();
    for (name, file) in files {
        if present.get(name).is_none_or(|copy| copy.size != file.size || copy.last_modified <= file.last_modified) {
            copies.push((file.location.clone(), Path::parse(format!("{}{name}", to.path)).map_err(Error::internal)?));
        }
    }
    let copy = |(from, target): (Path, Path)| async move {
        match to.store.inner.copy(&from, &target).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(Error::from(error)),
        }
    };
    futures::stream::iter(copies).map(copy).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}

impl Trash {
    pub(super) fn files(&self, id: u64) -> Result<Place> {
        self.place.join([FILES, id.to_string().as_str()])
    }

    pub(super) async fn is_recorded(&self, id: u64) -> Result<bool> {
        self.records.exists(&numbered(RECORDS, id)).await
    }

    pub(super) async fn record(&self, Dropped { id, name }: &Dropped) -> Result<()> {
        let record =
            DroppedTable { format_version: FORMAT_VERSION, database: name.database.clone(), table: name.table.clone() };
        self.records.overwrite(&numbered(RECORDS, *id), &record).await
    }

    /// The drops of the last `retention`, the latest first.
    pub async fn list(&self, catalog: &str, retention: Duration) -> Result<Vec<Dropped>> {
        let mut ids = self.records.numbers(RECORDS).await?;
        // On disk the record comes first, and a crash may follow it.
        let has_files =
            |id: u64| self.files(id).is_ok_and(|files| files.location.local().is_none_or(|path| path.exists()));
        ids.retain(|id| !is_older(*id, retention) && has_files(*id));
        let read = |id| async move {
            let record: Option<DroppedTable> = self.records.read(&numbered(RECORDS, id)).await?;
            Ok::<_, Error>(
                record.map(|record| Dropped { id, name: TableName::new(catalog, &record.database, &record.table) }),
            )
        };
        let found: Vec<_> = futures::stream::iter(ids).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().rev().collect())
    }

    pub(super) async fn remove(&self, id: u64) -> Result<()> {
        self.records.delete(&numbered(RECORDS, id)).await?;
        let files = self.files(id)?;
        match files.location.local() {
            Some(folder) if folder.symlink_metadata().is_err() => Ok(()),
            // It does not follow a link, which the table's folder may have been.
            Some(folder) => Ok(tokio::fs::remove_dir_all(folder).await?),
            None => Ok(files.store.remove_dir_all(files.path).await?),
        }
    }

    pub async fn remove_expired(&self, retention: Duration) -> Result<()> {
        let mut ids = self.records.numbers(RECORDS).await?;
        ids.retain(|id| is_older(*id, retention));
        let folders = self.place.store.list_with_delimiter(Some(&self.place.path.clone().join(FILES))).await?;
        let with_files = folders.common_prefixes.iter().filter_map(|folder| folder.filename()?.parse::<u64>().ok());
        ids.extend(with_files.filter(|id| is_older(*id, retention.saturating_add(LONGEST_DROP))));
        for id in ids {
            self.remove(id).await?;
        }
        Ok(())
    }
}

pub(super) fn name_is_taken(name: &TableName) -> Error {
    let message = format!("table '{name}' already exists; drop it, and choose by ID from SHOW DROPPED TABLES");
    Error::new(Kind::AlreadyExists, message)
}

pub(super) fn is_gone(name: &TableName) -> Error {
    Error::new(Kind::TableNotFound, format!("no dropped table '{name}' is kept; see SHOW DROPPED TABLES"))
}
