//! The `__manifest` table, in which Lance's directory namespace lists its tables and namespaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use lance::dataset::builder::DatasetBuilder;
use lance_namespace::LanceNamespace;
use lance_namespace::models::DropTableRequest;
use lance_namespace_impls::DirectoryNamespaceBuilder;
use lance_table::io::commit::{CommitHandler, ConditionalPutCommitHandler};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::model::TableName;
use crate::model::types::strict_cast;
use crate::storage::{Place, Storage, StorageOptions};

const LEVEL_SEPARATOR: char = '$';

/// What a warehouse's manifest table names.
#[derive(Default)]
pub struct Listed {
    pub databases: Vec<String>,
    /// From database and table to a path within the warehouse.
    pub tables: BTreeMap<(String, String), String>,
}

type Revision = (u64, Option<String>);

type Look = Arc<OnceCell<Result<Arc<Listed>>>>;

/// The table in which Lance's directory namespace lists its tables, as it was last read.
#[derive(Default)]
pub struct ManifestTable {
    known: Mutex<Option<(Revision, Arc<Listed>)>>,
    /// Not yet begun, so it cannot be stale for anyone who joins it.
    next_look: Mutex<Option<Look>>,
}

impl ManifestTable {
    /// Its latest version. On an object store, the tables of one statement share a request.
    pub async fn read(&self, root: &Place, storage: &Storage) -> Result<Arc<Listed>> {
        if root.location.local().is_some() {
            return self.look(root, storage).await;
        }
        let ours = self.next_look.lock().get_or_insert_default().clone();
        let look = async || {
            tokio::task::yield_now().await;
            self.next_look.lock().take_if(|next| Arc::ptr_eq(next, &ours));
            self.look(root, storage).await
        };
        ours.get_or_init(|| Box::pin(look())).await.clone()
    }

    /// It is decoded again only when it has changed.
    async fn look(&self, root: &Place, storage: &Storage) -> Result<Arc<Listed>> {
        let place = root.join(["__manifest"])?;
        if place.location.local().is_some_and(|folder| !folder.exists()) {
            return Ok(Arc::default());
        }
        let head = match ConditionalPutCommitHandler.resolve_latest_location(&place.path, &place.store).await {
            Err(lance::Error::NotFound { .. }) => return Ok(Arc::default()),
            head => head?,
        };
        let revision = (head.version, head.e_tag);
        if let Some((_, listed)) = self.known.lock().as_ref().filter(|(known, _)| *known == revision) {
            return Ok(listed.clone());
        }
        let listed = Box::pin(Self::decode(place, head.version, storage))
            .await
            .map_err(|error| error.context("the warehouse's __manifest"))?;
        Ok(self.known.lock().insert((revision, listed.into())).1.clone())
    }

    async fn decode(place: Place, version: u64, storage: &Storage) -> Result<Listed> {
        let builder = DatasetBuilder::from_uri(place.location.uri()).with_store_params(place.params);
        let dataset = builder.with_session(storage.new_session()).with_version(version).load().await?;
        let batch = dataset.scan().project(&["object_id", "object_type", "location"])?.try_into_batch().await?;
        let columns =
            batch.columns().iter().map(|column| strict_cast(column, &DataType::Utf8)).collect::<Result<Vec<_>>>()?;
        let [ids, kinds, locations] = [0, 1, 2].map(|position| columns[position].as_string::<i32>());
        let mut listed = Listed::default();
        let dotted = |levels: &str| levels.replace(LEVEL_SEPARATOR, ".");
        for ((id, kind), location) in ids.iter().zip(kinds).zip(locations) {
            match (id, kind, location) {
                (Some(id), Some("namespace"), _) => listed.databases.push(dotted(id)),
                (Some(id), Some("table"), Some(location)) => {
                    let (levels, table) = id.rsplit_once(LEVEL_SEPARATOR).unwrap_or(("default", id));
                    listed.tables.insert((dotted(levels), table.into()), location.into());
                }
                _ => {}
            }
        }
        Ok(listed)
    }

    /// Through Lance's own namespace, which alone writes the list.
    pub async fn drop_table(root: &Place, options: &StorageOptions, name: &TableName) -> Result<()> {
        let options = root.params.storage_options().cloned().unwrap_or_else(|| options.clone().into_iter().collect());
        let namespace = DirectoryNamespaceBuilder::new(root.location.uri()).storage_options(options).build().await?;
        let levels = name.database.split('.').filter(|_| name.database != "default");
        let id = Some(levels.chain([name.table.as_str()]).map(String::from).collect());
        namespace.drop_table(DropTableRequest { id, ..Default::default() }).await.map(drop).map_err(Error::from)
    }
}
