//! Lance's own writer of local files ignores an error in a file's last bytes, and publishes the file short. Its
//! general writer does not, and is chosen for a store whose prefix is not `file`. Reads keep the faster, direct way.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use lance_io::object_store::providers::local::FileStoreProvider;
use lance_io::object_store::{ObjectStore, ObjectStoreParams, ObjectStoreProvider, ObjectStoreRegistry};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use url::Url;

fn with_prefix(store: &ObjectStore, prefix: &str) -> ObjectStore {
    let mut store = store.clone();
    if store.is_local() {
        store.store_prefix = prefix.into();
    }
    store
}

pub fn for_writing(store: &ObjectStore) -> ObjectStore {
    with_prefix(store, "file$written")
}

pub fn for_reading(store: &ObjectStore) -> ObjectStore {
    with_prefix(store, "file")
}

/// The same store, where a local write is on disk before it shows.
pub fn syncing(store: &ObjectStore) -> ObjectStore {
    let mut store = store.clone();
    if store.is_local() {
        store.inner = Arc::new(LocalFileSystem::new().with_fsync(true));
    }
    store
}

#[derive(Debug)]
struct ForWriting;

#[async_trait]
impl ObjectStoreProvider for ForWriting {
    async fn new_store(&self, base: Url, params: &ObjectStoreParams) -> lance::Result<ObjectStore> {
        Ok(for_writing(&FileStoreProvider.new_store(base, params).await?))
    }

    fn extract_path(&self, url: &Url) -> lance::Result<Path> {
        FileStoreProvider.extract_path(url)
    }

    fn calculate_object_store_prefix(
        &self,
        url: &Url,
        options: Option<&HashMap<String, String>>,
    ) -> lance::Result<String> {
        FileStoreProvider.calculate_object_store_prefix(url, options)
    }
}

/// For Lance to open a new table's store with.
pub fn registry_for_writing() -> Arc<ObjectStoreRegistry> {
    let registry = ObjectStoreRegistry::default();
    registry.insert("file", Arc::new(ForWriting));
    registry.into()
}
