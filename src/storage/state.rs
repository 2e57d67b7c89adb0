//! What replicas share: small records, most of them numbered, immutable and written with create-if-absent.

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use prost::Message;
use tokio::sync::OnceCell;

use super::observed::Observer;
use super::probe::{check_create_if_absent, was_created};
use super::{Fence, Location, Storage, StorageOptions};
use crate::error::{Error, Kind, Result};
use crate::model::{FORMAT_VERSION, digest, hashed_name, pb};

const CHECKSUM_BYTES: usize = 8;

/// Stored as its protobuf encoding, followed by a checksum.
pub trait Record: Message + Default + PartialEq {
    const NAME: &str;

    fn format_version(&self) -> u32;
}

macro_rules! records {
    ($($record:ident $name:literal,)*) => {$(
        impl Record for pb::$record {
            const NAME: &str = $name;
            fn format_version(&self) -> u32 { self.format_version }
        }
    )*};
}

records! {
    Seal "seal of the time ledger",
    CatalogList "list of created catalogs",
    ViewChange "change to the views",
    JobClaim "claim of an index job",
    JobPayload "record of an index job",
    JobHeartbeat "heartbeat of an index job",
    JobStep "step of an index job",
    StoreClaim "claim of a table's URI",
    UpkeepReport "report of upkeep",
    WatchedTable "name of a table that upkeep watches",
    Revocation "revocation of tokens",
    DroppedTable "record of a dropped table",
}

/// The key of a chain's nth record. Keys sort as their numbers do.
pub fn numbered(chain: &str, number: u64) -> String {
    format!("{chain}/{number:012}")
}

/// The last number of a chain that starts at 1, in a logarithmic number of requests. `known` exists, or is 0.
pub async fn find_tip<F: Future<Output = Result<bool>>>(known: u64, exists: impl Fn(u64) -> F) -> Result<u64> {
    let mut present = known;
    let mut stride = 1;
    while exists(present + stride).await? {
        present += stride;
        stride *= 2;
    }
    let mut absent = present + stride;
    while absent - present > 1 {
        let middle = present.midpoint(absent);
        *(if exists(middle).await? { &mut present } else { &mut absent }) = middle;
    }
    Ok(present)
}

/// Tells a store from others in which the same URIs exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreName {
    pub(super) catalog: String,
    /// A digest of the endpoint and the account.
    pub(super) service: u128,
}

/// The records that replicas share.
pub struct State {
    storage: Arc<Storage>,
    source: Option<(Location, StorageOptions)>,
    opened: OnceCell<(Arc<dyn ObjectStore>, Path)>,
    /// By how many milliseconds our clock was ahead of the store's.
    probed: OnceCell<i64>,
    claimed: moka::sync::Cache<(String, StoreName), String>,
}

impl State {
    pub fn new(storage: Arc<Storage>, source: Option<(Location, StorageOptions)>) -> Self {
        Self {
            storage,
            source,
            opened: OnceCell::new(),
            probed: OnceCell::new(),
            claimed: moka::sync::Cache::new(100_000),
        }
    }

    pub fn is_configured(&self) -> bool {
        self.source.is_some()
    }

    /// Whether the state lies at or around this location.
    pub fn holds(&self, location: &Location) -> bool {
        self.source.as_ref().is_some_and(|(own, _)| Fence(vec![own.clone()]).allows(location))
    }

    async fn at(&self, key: &str) -> Result<(&dyn ObjectStore, Path)> {
        let (location, options) = self.source.as_ref().ok_or_else(|| {
            Error::new(Kind::FailedPrecondition, "this needs the shared state: give --state a writable location")
        })?;
        let open = async || {
            if location.local().is_some() {
                // Lance's own local store does not sync.
                let synced = Arc::new(LocalFileSystem::new().with_fsync(true));
                let observed = lance_io::object_store::WrappingObjectStore::wrap(&Observer::default(), "", synced);
                return Ok::<_, Error>((observed, location.path()?));
            }
            self.storage.open(location, options, None).await.map(|place| (place.store.inner.clone(), place.path))
        };
        let (store, root) = self.opened.get_or_try_init(open).await?;
        Ok((store.as_ref(), key.split('/').fold(root.clone(), |path, part| path.join(part))))
    }

    /// Checks, once, that the store refuses a second create. Returns how far our clock is ahead of the store's.
    pub async fn probe(&self) -> Result<i64> {
        let probe = async || {
            let (store, path) = self.at(&format!("probes/{}", uuid::Uuid::new_v4())).await?;
            let before = chrono::Utc::now();
            let written = check_create_if_absent(store, &path, "the store of --state").await?;
            Ok::<_, Error>((before - written).num_milliseconds())
        };
        self.probed.get_or_try_init(probe).await.copied().map_err(explained)
    }

    pub async fn read<R: Record>(&self, key: &str) -> Result<Option<R>> {
        let (store, path) = self.at(key).await?;
        let bytes = match async { store.get(&path).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            other => other.map_err(|error| explained(error.into()))?,
        };
        let checked = bytes.split_last_chunk::<CHECKSUM_BYTES>().filter(|(body, sum)| digest([body]).starts_with(*sum));
        match checked.and_then(|(body, _)| R::decode(body).ok()) {
            Some(record) if record.format_version() <= FORMAT_VERSION => Ok(Some(record)),
            Some(_) => {
                Err(Error::new(Kind::FailedPrecondition, format!("a newer release wrote a {}; upgrade", R::NAME)))
            }
            None => {
                Err(Error::new(Kind::CorruptData, format!("a {} in the shared state is damaged", R::NAME))
                    .caused_by(key))
            }
        }
    }

    pub async fn exists(&self, key: &str) -> Result<bool> {
        let (store, path) = self.at(key).await?;
        match store.head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            other => other.map(|_| true).map_err(|error| explained(error.into())),
        }
    }

    pub async fn tip(&self, chain: &str, known: u64) -> Result<u64> {
        find_tip(known, |number| async move { self.exists(&numbered(chain, number)).await }).await
    }

    /// Writes the record unless the slot is taken, and returns what the slot holds. After an error it may hold either.
    pub async fn create<R: Record>(&self, key: &str, record: R) -> Result<R> {
        self.probe().await?;
        let (store, path) = self.at(key).await?;
        let failure = match was_created(store.put_opts(&path, encoded(&record), PutMode::Create.into()).await) {
            Ok(true) => return Ok(record),
            Ok(false) => Error::new(Kind::Storage, "a record was neither created nor found"),
            Err(error) => error,
        };
        // Our own write may be what is there: a reply can be lost.
        let holder = self.read(key).await?.ok_or_else(|| explained(failure))?;
        self.sync_folders(key).await.map_err(explained)?;
        Ok(holder)
    }

    /// On local disk a record shows before its folder is synced, and that sync may be what failed.
    async fn sync_folders(&self, key: &str) -> Result<()> {
        let Some(root) = self.source.as_ref().and_then(|(location, _)| location.local()) else { return Ok(()) };
        for folder in root.join(key).ancestors().skip(1).take_while(|folder| folder.starts_with(root)) {
            tokio::fs::File::open(folder).await?.sync_all().await?;
        }
        Ok(())
    }

    /// The key of a table's records. `key` comes from its URI, and stays with the first store that claims it.
    ///
    /// Replicas may reach one store by different endpoints, and a catalog may be renamed, so either name is a match.
    pub async fn key_in_store(&self, key: &str, store: Option<StoreName>) -> Result<String> {
        let Some(store) = store else { return Ok(key.into()) };
        let service = format!("{:032x}", store.service);
        let ours = pb::StoreClaim { format_version: FORMAT_VERSION, catalog: store.catalog.clone(), service };
        let asked = (key.to_string(), store);
        if let Some(known) = self.claimed.get(&asked) {
            return Ok(known);
        }
        let mut number = 1;
        loop {
            let slot = numbered(&format!("stores/{key}"), number);
            let holder = match self.read::<pb::StoreClaim>(&slot).await? {
                Some(holder) => holder,
                None => self.create(&slot, ours.clone()).await?,
            };
            if holder.catalog == ours.catalog || holder.service == ours.service {
                break;
            }
            number += 1;
        }
        let own_key = if number == 1 { key.into() } else { hashed_name([key, &number.to_string()]) };
        self.claimed.insert(asked, own_key.clone());
        Ok(own_key)
    }

    pub async fn overwrite<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        let (store, path) = self.at(key).await?;
        store.put(&path, encoded(record)).await.map(drop).map_err(|error| explained(error.into()))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let (store, path) = self.at(key).await?;
        match store.delete(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(|error| explained(error.into())),
        }
    }

    /// The numbers of the records directly under `chain`, in order.
    pub async fn numbers(&self, chain: &str) -> Result<Vec<u64>> {
        let (store, path) = self.at(chain).await?;
        let listed: Vec<_> = store.list(Some(&path)).try_collect().await.map_err(|error| explained(error.into()))?;
        let mut numbers: Vec<u64> = listed.iter().filter_map(|meta| meta.location.filename()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

fn encoded(record: &impl Record) -> object_store::PutPayload {
    let mut bytes = record.encode_to_vec();
    bytes.extend_from_slice(&digest([&bytes])[..CHECKSUM_BYTES]);
    bytes.into()
}

fn explained(error: Error) -> Error {
    match error.kind() {
        Kind::StorageDenied => error.with_kind(Kind::FailedPrecondition).with_message(
            "this needs the shared state, and storage denied access to it: give --state a writable location",
        ),
        Kind::FailedPrecondition => error,
        _ => error.with_kind(Kind::Storage).context("the shared state"),
    }
}
