//! Stores, their caches, and the state that replicas share.

mod disk_cache;
pub mod local;
mod location;
mod observed;
mod probe;
mod read_ahead;
mod sessions;
mod state;
mod vended;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use lance::session::Session;
use lance_io::object_store::{ObjectStore, ObjectStoreParams, ObjectStoreRegistry, StorageOptionsAccessor};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use tokio::sync::OnceCell;

pub use location::{Fence, Location};
pub use observed::{Observer, has_random_name};
pub use probe::check_hard_links;
pub use state::{Record, State, StoreName, find_tip, numbered};
pub use vended::{Vendor, is_credential};

use crate::error::{Error, Result};
use crate::model::digest128;
use vended::Vended;

/// The `object_store` crate's keys, with their values.
pub type StorageOptions = BTreeMap<String, String>;

/// Our own key among the [`StorageOptions`]: the bucket's name goes in front of the endpoint's host.
pub const BUCKET_IN_HOST: &str = "lancegate_bucket_in_host";

/// The sizes of the caches that storage keeps.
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
    /// Set once the store has shown that it honours create-if-absent.
    probed: Arc<OnceCell<()>>,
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

    /// The file at `path`, unless it is gone or has been replaced since it had `e_tag`.
    pub async fn same_file(&self, path: &Path, e_tag: Option<&str>) -> Result<Option<ObjectMeta>> {
        let bare = |tag: Option<&str>| tag.map(|tag| tag.trim_matches('"').to_string());
        match self.store.inner.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?).filter(|file| bare(file.e_tag.as_deref()) == bare(e_tag))),
        }
    }

    pub fn cache_key(&self) -> u128 {
        digest128([&self.service.to_le_bytes()[..], self.location.uri().as_bytes()])
    }

    /// For a table's folder. It is the one place in the store that the table's credentials surely cover.
    pub async fn check_create_if_absent(&self) -> Result<()> {
        if self.location.local().is_some() {
            return Ok(());
        }
        let probe = async || {
            let path = self.path.clone().join("_transactions").join(format!("{}.probe", uuid::Uuid::new_v4()));
            probe::check_create_if_absent(self.store.inner.as_ref(), &path, "the table's store").await.map(drop)
        };
        self.probed.get_or_try_init(probe).await.copied()
    }

    pub fn is_in_bucket_of(&self, other: &Self) -> bool {
        self.service == other.service && self.location.bucket() == other.location.bucket()
    }

    /// None on local disk, where a path names one folder.
    pub fn store_name(&self, catalog: &str) -> Option<StoreName> {
        self.location.local().is_none().then(|| StoreName { catalog: catalog.into(), service: self.service })
    }

    /// Credentials as they are now, for another process.
    pub async fn current_options(&self) -> Result<StorageOptions> {
        let Some(accessor) = self.params.get_accessor() else { return Ok(StorageOptions::new()) };
        Ok(accessor.get_storage_options().await?.0.into_iter().collect())
    }
}

/// An open store, which keeps its connections and credentials between statements.
#[derive(Clone)]
struct Connection {
    store: Arc<ObjectStore>,
    params: ObjectStoreParams,
    /// With the accessor through which the store reads them.
    vended: Option<(Arc<Vended>, Arc<StorageOptionsAccessor>)>,
    probed: Arc<OnceCell<()>>,
}

/// Opens stores, and holds the caches that they share.
pub struct Storage {
    registry: Arc<ObjectStoreRegistry>,
    caches: sessions::Caches,
    disk: Option<Arc<disk_cache::DiskCache>>,
    connections: moka::future::Cache<u128, Connection>,
}

impl Storage {
    pub fn new(options: &CacheOptions) -> Self {
        Self {
            registry: Arc::default(),
            caches: sessions::Caches::new(options.index_bytes, options.metadata_bytes),
            disk: (options.disk_bytes > 0).then(|| disk_cache::DiskCache::new(options).into()),
            connections: moka::future::Cache::new(256),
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

    pub fn shed_caches(&self) {
        self.caches.clear();
    }

    pub fn publish_metrics(&self) {
        self.caches.publish_metrics();
        self.disk.iter().for_each(|disk| disk.publish_metrics());
    }

    /// With a `vendor`, the credentials among the options are for this location alone.
    pub async fn open(
        &self,
        location: &Location,
        options: &StorageOptions,
        vendor: Option<Arc<dyn Vendor>>,
    ) -> Result<Place> {
        let endpoints = options
            .iter()
            .filter(|(key, _)| ["endpoint", "account_name", "base_url"].iter().any(|part| key.contains(part)));
        let service = digest128(endpoints.map(|(_, value)| value));
        let scope = match &vendor {
            Some(vendor) => [location.uri(), vendor.id()],
            None => [location.bucket(), ""],
        };
        // Vended credentials may differ on each call, and the store does not.
        let lasting = options.iter().filter(|(key, _)| vendor.is_none() || !is_credential(key));
        let key = digest128(scope.into_iter().chain(lasting.flat_map(|(key, value)| [key.as_str(), value])));
        let vended = vendor.map(|vendor| Vended::new(key, vendor, options));
        let connect = Box::pin(self.connect(location, options, service, vended));
        let Connection { store, params, vended, probed } =
            self.connections.try_get_with(key, connect).await.map_err(|error| Error::clone(&error))?;
        if let Some((vended, in_use)) = vended {
            vended.adopt(options, in_use).await?;
        }
        Ok(Place { location: location.clone(), store, path: location.path()?, params, service, probed })
    }

    async fn connect(
        &self,
        location: &Location,
        options: &StorageOptions,
        service: u128,
        vended: Option<Arc<Vended>>,
    ) -> Result<Connection> {
        let options = with_defaults(location, options);
        let accessor = match vended.clone() {
            Some(provider) => StorageOptionsAccessor::with_initial_and_provider(options, provider),
            None => StorageOptionsAccessor::with_static_options(options),
        };
        let disk = self.disk.clone().filter(|_| location.local().is_none());
        let params = ObjectStoreParams {
            storage_options_accessor: Some(accessor.into()),
            object_store_wrapper: Some(Arc::new(Observer { disk, service, reads_ahead: false })),
            ..ObjectStoreParams::default()
        };
        // Lance would make this copy of the accessor by itself, out of our reach.
        let scoped = params.scoped_to_base(None).into_owned();
        let (store, _) = ObjectStore::from_uri_and_params(self.registry.clone(), location.uri(), &scoped).await?;
        Ok(Connection { store, params, vended: vended.zip(scoped.storage_options_accessor), probed: Arc::default() })
    }
}

/// None for an endpoint that is an IP address, which no name can stand in front of.
fn virtual_host(location: &Location, endpoint: &str) -> Option<String> {
    let mut url = url::Url::parse(endpoint).ok()?;
    let bucket = location.bucket().strip_prefix("s3://")?;
    let host = url.domain()?.to_string();
    url.set_host(Some(&format!("{bucket}.{host}"))).ok()?;
    Some(url.as_str().trim_end_matches('/').into())
}

fn with_defaults(location: &Location, options: &StorageOptions) -> HashMap<String, String> {
    let mut options: HashMap<_, _> = options.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    let endpoint = options.iter().find(|(key, _)| key.contains("endpoint")).map(|(_, value)| value.clone());
    let has = |options: &HashMap<String, String>, part: &str| options.keys().any(|key| key.contains(part));
    if endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) && !has(&options, "allow_http") {
        options.insert("allow_http".into(), "true".into());
    }
    if options.remove(BUCKET_IN_HOST).is_some()
        && let Some(endpoint) = options.get_mut("aws_endpoint")
        && let Some(with_bucket) = virtual_host(location, endpoint)
    {
        *endpoint = with_bucket;
        options.insert("aws_virtual_hosted_style_request".into(), "true".into());
    }
    // With an endpoint and no region, the AWS libraries would ask the instance metadata service for one.
    let region_in_environment =
        ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().any(|name| std::env::var_os(name).is_some());
    if location.uri().starts_with("s3") && endpoint.is_some() && !has(&options, "region") && !region_in_environment {
        options.insert("aws_region".into(), "us-east-1".into());
    }
    options
}
