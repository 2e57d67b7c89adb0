//! Finds the tables that read another table's files, as a shallow clone does. The source keeps no record of them.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lance::index::DatasetIndexExt;
use lance_table::io::commit::ManifestLocation;
use lance_table::io::deletion::relative_deletion_file_path;

use super::{Snapshot, Snapshots, Timeline};
use crate::auth::Principal;
use crate::catalog::{Neighbour, Table, unless_hidden};
use crate::error::{Error, Kind, Result};
use crate::model::TableName;
use crate::storage::{Fence, Location};

const TABLES_AT_ONCE: usize = 32;

/// A table that reads files of another.
pub struct ShallowClone {
    /// None if the caller may not know of it.
    name: Option<TableName>,
    /// The source's files and index folders that it reads, by their whole paths in the store.
    borrowed: HashSet<String>,
}

impl ShallowClone {
    pub fn refusal(&self, files: &str) -> Error {
        let name = self.name.as_ref().map_or("another table".into(), |name| format!("the table '{name}'"));
        let message = format!("{name} is a shallow clone that reads {files}; drop it, or replace it with a full copy");
        Error::new(Kind::FailedPrecondition, message)
    }

    pub fn needs_any_in(&self, folder: &object_store::path::Path) -> bool {
        self.borrowed.iter().any(|path| path.strip_prefix(folder.as_ref()).is_some_and(|rest| rest.starts_with('/')))
    }

    /// `path` is that of one of the source's files.
    pub fn needs(&self, path: &str) -> bool {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.borrowed.contains(path) || self.borrowed.contains(folder)
    }
}

/// The snapshot's bases that lie in the source's folder, with their ids and their paths in the store.
fn bases_within(snapshot: &Snapshot, source: &Location) -> Vec<(u32, String)> {
    let given = source.path();
    let real = source.real();
    let within = |base: &lance_table::format::BasePath| {
        let location = Location::parse(&base.path, "/".as_ref()).ok()?.real();
        Fence(vec![real.clone()]).allows(&location).then_some(())?;
        // A link may lead to the source, whose files are then named as its own catalog names them.
        let rest = location.path().ok()?.as_ref().strip_prefix(real.path().ok()?.as_ref())?.to_string();
        Some((base.id, format!("{}{rest}", given.as_ref().ok()?)))
    };
    snapshot.dataset().manifest().base_paths.values().filter_map(within).collect()
}

async fn borrowed_files(snapshot: &Snapshot, source: &Location) -> Result<Vec<String>> {
    let dataset = snapshot.dataset();
    let mut borrowed = Vec::new();
    let indexes = dataset.load_indices().await?;
    for (id, base) in bases_within(snapshot, source) {
        let is_root = dataset.manifest().base_paths[&id].is_dataset_root;
        let data = if is_root { format!("{base}/data") } else { base.clone() };
        for fragment in dataset.fragments().iter() {
            let files = fragment.referenced_lance_files().filter(|file| file.base_id == Some(id));
            borrowed.extend(files.map(|file| format!("{data}/{}", file.path)));
            let deletions = fragment.deletion_file.iter().filter(|file| file.base_id == Some(id));
            borrowed.extend(deletions.map(|file| format!("{base}/{}", relative_deletion_file_path(fragment.id, file))));
        }
        let indexes = indexes.iter().filter(|index| index.base_id == Some(id));
        borrowed.extend(indexes.map(|index| format!("{base}/_indices/{}", index.uuid)));
    }
    Ok(borrowed)
}

async fn as_clone(
    caller: &Principal,
    timeline: Timeline,
    latest: Option<ManifestLocation>,
    source: &Location,
) -> Result<Option<ShallowClone>> {
    let head = match latest {
        Some(latest) => timeline.open(latest).await?,
        None => timeline.find(None).await?,
    };
    let Some(head) = head else { return Ok(None) };
    if bases_within(&head, source).is_empty() {
        return Ok(None);
    }
    let mut borrowed = HashSet::from_iter(borrowed_files(&head, source).await?);
    // A clone only gives borrowed files up, so its oldest version has all that its tags and branches need.
    if let Some(oldest) = timeline.list(0).await?.into_iter().next()
        && let Some(oldest) = timeline.open(oldest.location).await?
    {
        borrowed.extend(borrowed_files(&oldest, source).await?);
    }
    let name = Some(timeline.table.name.clone()).filter(|name| caller.sees_table(name));
    Ok((!borrowed.is_empty()).then_some(ShallowClone { name, borrowed }))
}

impl Snapshots {
    /// Those of `others` that read files of `source`. It needs no permit, since it gives no row away.
    pub async fn clones_among(
        self: &Arc<Self>,
        caller: &Principal,
        others: Vec<Neighbour>,
        source: &Table,
    ) -> Result<Vec<ShallowClone>> {
        let look = |Neighbour { table, latest }| async move {
            // One whose files lie outside the fence is a clone all the same.
            let timeline = Timeline::new(self.clone(), Table { fence: None, ..table }.into(), None)?;
            unless_hidden(as_clone(caller, timeline, latest, &source.place.location).await)
        };
        let found: Vec<_> = futures::stream::iter(others).map(look).buffered(TABLES_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}
