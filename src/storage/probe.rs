//! Finds out whether a store can decide between two writers, which every commit and every shared record relies on.

use std::io::ErrorKind;

use chrono::{DateTime, Utc};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutResult};

use super::Location;
use crate::error::{Error, Kind, Result};

pub fn was_created(result: object_store::Result<PutResult>) -> Result<bool> {
    match result {
        Ok(_) => Ok(true),
        Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Creates one object twice, and removes it. Returns the time that the store gave it.
pub async fn check_create_if_absent(store: &dyn ObjectStore, path: &Path, store_name: &str) -> Result<DateTime<Utc>> {
    let create = || store.put_opts(path, "probe".into(), PutMode::Create.into());
    // The first may be refused too, if it was sent again after a lost reply.
    was_created(create().await)?;
    let written = store.head(path).await?.last_modified;
    let created_twice = was_created(create().await)?;
    // MinIO closes the connection after it has refused a write, which can fail the next request.
    if store.delete(path).await.is_err() {
        drop(store.delete(path).await);
    }
    if created_twice {
        let message = format!(
            "{store_name} ignores create-if-absent (If-None-Match), so writers would overwrite each other; \
             use one that honours it"
        );
        return Err(Error::new(Kind::FailedPrecondition, message));
    }
    Ok(written)
}

/// On local disk, create-if-absent is a hard link. A folder that cannot be written to needs none.
pub fn check_hard_links(location: &Location, setting: &str) -> Result<()> {
    let Some(folder) = location.local().and_then(|path| path.ancestors().find(|folder| folder.is_dir())) else {
        return Ok(());
    };
    let Ok(file) = tempfile::Builder::new().prefix(".probe-").tempfile_in(folder) else { return Ok(()) };
    let link = file.path().with_extension("link");
    match std::fs::hard_link(file.path(), &link) {
        Ok(()) => Ok(std::fs::remove_file(link)?),
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Ok(()),
        Err(error) => Err(Error::invalid(format!(
            "{setting} is on a volume without hard links ({error}), which a commit on disk needs; \
             use another volume or an object store"
        ))),
    }
}
