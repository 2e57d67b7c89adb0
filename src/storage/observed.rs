//! Wraps a store to count its requests, and to read the files that never change through a cache.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use lance_io::object_store::WrappingObjectStore;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetRange, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};

use super::disk_cache::DiskCache;
use super::read_ahead::ReadAhead;
use crate::metrics::count_request;
use crate::model::digest128;
use crate::resources::on_foreground;

/// What Lance wraps each store with.
#[derive(Debug, Default)]
pub struct Observer {
    pub disk: Option<Arc<DiskCache>>,
    pub service: u128,
    pub reads_ahead: bool,
}

impl Observer {
    /// A worker has no disk cache, which only one process may use.
    pub fn for_worker() -> Arc<dyn WrappingObjectStore> {
        Arc::new(Self { reads_ahead: true, ..Self::default() })
    }
}

impl WrappingObjectStore for Observer {
    fn wrap(&self, store_prefix: &str, inner: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        let bucket = digest128([&self.service.to_le_bytes()[..], store_prefix.as_bytes()]);
        Arc::new(Observed { inner, disk: self.disk.clone(), ahead: self.reads_ahead.then(ReadAhead::new), bucket })
    }

    fn wrap_paginated(&self, _: &str, original: Arc<dyn PaginatedListStore>) -> Option<Arc<dyn PaginatedListStore>> {
        Some(original)
    }
}

#[derive(Debug)]
struct Observed {
    inner: Arc<dyn ObjectStore>,
    disk: Option<Arc<DiskCache>>,
    ahead: Option<ReadAhead>,
    bucket: u128,
}

/// Whether Lance made this name up. A writer may choose a name instead, and use it again for other bytes.
pub fn has_random_name(path: &str) -> bool {
    const BINARY_DIGITS: usize = 24;
    const LENGTH: usize = 50;
    let stem = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".lance");
    let is_digit = |(position, digit): (usize, char)| digit.is_digit(if position < BINARY_DIGITS { 2 } else { 16 });
    (stem.len() == LENGTH && stem.char_indices().all(is_digit))
        || uuid::Uuid::try_parse(stem).is_ok_and(|id| id.get_version() == Some(uuid::Version::Random))
}

/// Data and index files under random names. Manifests, tags and our own state are not cached.
fn never_changes(path: &Path) -> bool {
    let mut parts = path.as_ref().rsplit('/');
    let [file, parent] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    (parent == "data" && file.ends_with(".lance") && has_random_name(file)) || is_of_an_index(path)
}

fn is_of_an_index(path: &Path) -> bool {
    let mut folders = path.as_ref().rsplit('/').skip(1);
    folders.next().is_some_and(has_random_name) && folders.next() == Some("_indices")
}

impl fmt::Display for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Observed {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        count_request("put");
        on_foreground(self.inner.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        count_request("put");
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let is_plain = !options.head && options.if_match.is_none() && options.version.is_none();
        if let Some(disk) = self.disk.as_ref().filter(|_| is_plain && never_changes(path)) {
            let file = digest128([&self.bucket.to_le_bytes()[..], path.as_ref().as_bytes()]);
            return on_foreground(disk.get(self.inner.as_ref(), file, path, options)).await;
        }
        if let Some(ahead) = self.ahead.as_ref().filter(|_| is_plain && is_of_an_index(path))
            && let Some(GetRange::Bounded(wanted)) = &options.range
            && let Some(found) = ahead.get(self.inner.as_ref(), path, wanted).await?
        {
            return Ok(found);
        }
        count_request(if options.head { "head" } else { "get" });
        on_foreground(self.inner.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths.inspect(|_| count_request("delete")).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        count_request("list");
        self.inner.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        count_request("list");
        self.inner.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        count_request("list");
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        count_request("copy");
        self.inner.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        count_request("copy");
        self.inner.rename_opts(from, to, options).await
    }
}
