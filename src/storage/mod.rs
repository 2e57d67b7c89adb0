//! Stores, their caches, and the state that replicas share.

mod disk_cache;
pub mod local;
mod location;
mod observed;
mod sessions;
mod state;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use lance::session::Session;
use lance_io::object_store::{
    ObjectStore, ObjectStoreParams, ObjectStoreRegistry, StorageOptionsAccessor, StorageOptionsProvider,
};
use object_store::path::Path;

pub use location::{Fence, Location};
pub use state::{Record, State, find_tip, numbered};

use crate::error::{Error, Result};
use crate::model::digest128;

/// The `object_store` crate's keys, with their values.
pub type StorageOptions = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct CacheOptions {
    pub index_bytes: usize,
    pub metadata_bytes: usize,
    pub disk_bytes: usize,
    pub disk_path: Option<PathBuf>,
}

/// A location, opened.
#[derive(Clone)]
pub struct Place {
    pub location: Location,
    pub store: Arc<ObjectStore>,
    pub path: Path,
    pub params: ObjectStoreParams,
    /// Tells apart, in cache keys, stores with equal URIs.
    service: u128,
}

impl Place {
    /// The segments must have passed [`crate::model::is_plain_segment`], or be our own.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut place = self.clone();
        for segment in segments {
            // `Path::join` would escape characters that other programs store as they are.
            let part = object_store::path::PathPart::parse(segment);
            place.path =
                place.path.join(part.map_err(|_| Error::invalid(format!("{segment:?} cannot be part of a path")))?);
            place.location = place.location.join(segment);
        }
        Ok(place)
    }

    pub fn cache_key(&self) -> u128 {
        digest128([&self.service.to_le_bytes()[..], self.location.uri().as_bytes()])
    }

    /// Credentials as they are now, for another process.
    pub async fn current_options(&self) -> Result<StorageOptions> {
        let Some(accessor) = self.params.get_accessor() else { return Ok(StorageOptions::new()) };
        Ok(accessor.get_storage_options().await?.0.into_iter().collect())
    }
}

pub struct Storage {
    registry: Arc<ObjectStoreRegistry>,
    caches: sessions::Caches,
    disk: Option<Arc<disk_cache::DiskCache>>,
    /// Keeps connections and credentials alive between statements.
    stores: moka::future::Cache<u128, (Arc<ObjectStore>, ObjectStoreParams)>,
}

impl Storage {
    pub fn new(options: &CacheOptions) -> Self {
        Self {
            registry: Arc::default(),
            caches: sessions::Caches::new(options.index_bytes, options.metadata_bytes),
            disk: (options.disk_bytes > 0).then(|| disk_cache::DiskCache::new(options).into()),
            stores: moka::future::Cache::new(256),
        }
    }

    /// A Lance session that shares the caches' space with the others, but none of their entries.
    pub fn new_session(&self) -> Arc<Session> {
        self.caches.session(self.registry.clone())
    }

    /// A session in which Lance opens this place by itself, to write to it.
    pub fn session_for_writing(&self, place: &Place) -> Arc<Session> {
        if place.store.is_local() { self.caches.session(local::registry_for_writing()) } else { self.new_session() }
    }

    pub fn publish_metrics(&self) {
        self.caches.publish_metrics();
        self.disk.iter().for_each(|disk| disk.publish_metrics());
    }

    /// `renewal` gives new options when these expire.
    pub async fn open(
        &self,
        location: &Location,
        options: &StorageOptions,
        renewal: Option<Arc<dyn StorageOptionsProvider>>,
    ) -> Result<Place> {
        let endpoints = options.iter().filter(|(key, _)| key.contains("endpoint") || key.contains("account_name"));
        let service = digest128(endpoints.map(|(_, value)| value));
        let provider = renewal.as_ref().map(|provider| provider.provider_id()).unwrap_or_default();
        // Options that renew themselves differ on each call, and the store does not.
        let lasting = options.iter().filter(|_| renewal.is_none() || !options.contains_key("expires_at_millis"));
        let parts = [location.bucket().to_string(), provider, service.to_string()];
        let key = digest128(parts.iter().chain(lasting.flat_map(|(key, value)| [key, value])));
        let connect = async {
            let options = with_defaults(location, options);
            let accessor = match renewal {
                Some(provider) => StorageOptionsAccessor::with_initial_and_provider(options, provider),
                None => StorageOptionsAccessor::with_static_options(options),
            };
            let disk = self.disk.clone().filter(|_| location.local().is_none());
            let params = ObjectStoreParams {
                storage_options_accessor: Some(accessor.into()),
                object_store_wrapper: Some(Arc::new(observed::Observer { disk, service })),
                ..ObjectStoreParams::default()
            };
            let (store, _) = ObjectStore::from_uri_and_params(self.registry.clone(), location.uri(), &params).await?;
            Ok::<_, Error>((store, params))
        };
        let (store, params) = self.stores.try_get_with(key, Box::pin(connect)).await.map_err(|e| Error::clone(&e))?;
        Ok(Place { location: location.clone(), store, path: location.path()?, params, service })
    }
}

fn with_defaults(location: &Location, options: &StorageOptions) -> HashMap<String, String> {
    let mut options: HashMap<_, _> = options.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    let endpoint = options.iter().find(|(key, _)| key.contains("endpoint")).map(|(_, value)| value.clone());
    let has = |options: &HashMap<String, String>, part: &str| options.keys().any(|key| key.contains(part));
    if endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) && !has(&options, "allow_http") {
        options.insert("allow_http".into(), "true".into());
    }
    // With an endpoint and no region, the AWS libraries would ask the instance metadata service for one.
    let region_in_environment =
        ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().any(|name| std::env::var_os(name).is_some());
    if location.uri().starts_with("s3") && endpoint.is_some() && !has(&options, "region") && !region_in_environment {
        options.insert("aws_region".into(), "us-east-1".into());
    }
    options
}
