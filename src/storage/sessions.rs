//! Lance's index and metadata caches, shared by sessions that cannot see each other's entries.
//!
//! Lance keys some entries by location and version number alone, so a table that was dropped and made again would
//! be served its predecessor's. Each life of a table therefore gets a session whose keys are salted.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use lance::session::{CacheSpec, Session};
use lance_core::cache::{CacheBackend, CacheCodec, CacheEntry, InternalCacheKey, MokaCacheBackend};
use lance_io::object_store::ObjectStoreRegistry;

use crate::metrics::{CacheCounters, METRICS};

#[derive(Clone, Debug)]
struct Salted {
    shared: Arc<dyn CacheBackend>,
    counters: CacheCounters,
    salt: u128,
}

/// Lance's caches of indexes and of metadata.
pub struct Caches([(&'static str, Salted); 2]);

impl Caches {
    pub fn new(index_bytes: usize, metadata_bytes: usize) -> Self {
        Self([("index", index_bytes), ("metadata", metadata_bytes)].map(|(name, bytes)| {
            let shared = if bytes == 0 { MokaCacheBackend::no_cache() } else { MokaCacheBackend::with_capacity(bytes) };
            (name, Salted { shared: Arc::new(shared), counters: CacheCounters::of(name), salt: 0 })
        }))
    }

    pub fn session(&self, registry: Arc<ObjectStoreRegistry>) -> Arc<Session> {
        let salted =
            |(_, cache): &(_, Salted)| CacheSpec::Backend(Arc::new(Salted { salt: rand::random(), ..cache.clone() }));
        Session::with_cache_backends(salted(&self.0[0]), salted(&self.0[1]), registry).into()
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|(_, cache)| futures::executor::block_on(cache.shared.clear()));
    }

    pub fn publish_metrics(&self) {
        for (name, cache) in &self.0 {
            let bytes = futures::executor::block_on(cache.shared.size_bytes());
            METRICS.cache_bytes.with_label_values(&[name]).set(bytes as i64);
        }
    }
}

impl Salted {
    fn key(&self, key: &InternalCacheKey) -> InternalCacheKey {
        InternalCacheKey::from_bytes((u128::from_le_bytes(*key.as_bytes()) ^ self.salt).to_le_bytes())
    }
}

#[async_trait]
impl CacheBackend for Salted {
    async fn get_resident(&self, key: &InternalCacheKey) -> Option<CacheEntry> {
        self.shared.get_resident(&self.key(key)).await
    }

    async fn peek_resident(&self, key: &InternalCacheKey) -> bool {
        self.shared.peek_resident(&self.key(key)).await
    }

    fn plane_admission_gated(&self) -> bool {
        self.shared.plane_admission_gated()
    }

    async fn get(&self, key: &InternalCacheKey, codec: Option<CacheCodec>) -> Option<CacheEntry> {
        let entry = self.shared.get(&self.key(key), codec).await;
        self.counters.record(entry.is_some());
        entry
    }

    async fn insert(&self, key: &InternalCacheKey, entry: CacheEntry, size_bytes: usize, codec: Option<CacheCodec>) {
        self.shared.insert(&self.key(key), entry, size_bytes, codec).await;
    }

    async fn get_or_insert<'a>(
        &self,
        key: &InternalCacheKey,
        loader: Pin<Box<dyn Future<Output = lance::Result<(CacheEntry, usize)>> + Send + 'a>>,
        codec: Option<CacheCodec>,
    ) -> lance::Result<(CacheEntry, bool)> {
        let found = self.shared.get_or_insert(&self.key(key), loader, codec).await;
        found.inspect(|(_, was_cached)| self.counters.record(*was_cached))
    }

    async fn clear(&self) {
        self.shared.clear().await;
    }

    async fn num_entries(&self) -> usize {
        self.shared.num_entries().await
    }

    async fn size_bytes(&self) -> usize {
        self.shared.size_bytes().await
    }

    fn capacity_bytes(&self) -> Option<usize> {
        self.shared.capacity_bytes()
    }
}
