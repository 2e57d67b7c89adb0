//! A permit and a selector to an immutable [`Snapshot`].

mod clones;
mod format;
mod handler;
mod latest;
mod lineage;
mod mem_wal;
mod select;
mod timeline;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use lance::Dataset;
use lance::session::Session;
use lance_table::format::Manifest;
use lance_table::io::commit::ManifestLocation;
use parking_lot::Mutex;

pub use clones::ShallowClone;
pub use handler::{Handler, Publisher};
pub use lineage::{Lineage, fields_in_shared_files};
pub use timeline::Timeline;
pub use window::Changes;

use crate::auth::Permit;
use crate::catalog::Table;
use crate::error::Result;
use crate::ledger::Stamped;
use crate::model::{digest128, pb};
use crate::storage::Storage;

/// One version of one table. Clones are cheap.
#[derive(Clone)]
pub struct Snapshot {
    pub timeline: Timeline,
    opened: Arc<Opened>,
}

struct Opened {
    dataset: Arc<Dataset>,
    stamped: Stamped,
    salt: u128,
    /// What higher layers work out from this version, by its type.
    derived: Mutex<http::Extensions>,
}

/// Manifests name no table, so the stamp and the transaction's id tell a version from another of the same number.
pub fn stamped(manifest: &Manifest) -> Stamped {
    let transaction = manifest.transaction_file.as_deref().unwrap_or_default();
    let digest = digest128([&manifest.timestamp_nanos.to_le_bytes()[..], transaction.as_bytes()]);
    Stamped {
        version: manifest.version,
        fingerprint: (digest as u64).max(1),
        stamp_ms: (manifest.timestamp_nanos / 1_000_000) as i64,
    }
}

impl Snapshot {
    pub fn dataset(&self) -> &Arc<Dataset> {
        &self.opened.dataset
    }

    pub fn table(&self) -> &Table {
        &self.timeline.table
    }

    pub fn stamped(&self) -> Stamped {
        self.opened.stamped
    }

    /// Among the versions that share it, a file's name always stands for the same bytes.
    pub fn cache_salt(&self) -> u128 {
        self.opened.salt
    }

    pub fn version(&self) -> u64 {
        self.opened.stamped.version
    }

    /// As the manifest counts them. An old writer's may leave some fragments uncounted.
    pub fn live_rows(&self) -> usize {
        self.dataset().fragments().iter().filter_map(|fragment| fragment.num_rows()).sum()
    }

    pub fn pinned(&self) -> pb::PinnedVersion {
        pb::PinnedVersion { version: self.version(), fingerprint: self.opened.stamped.fingerprint, time_ms: None }
    }

    pub fn pin(&self) -> pb::Pin {
        let crate::model::TableName { catalog, database, table } = self.table().name.clone();
        pb::Pin {
            catalog,
            database,
            table,
            branch: self.timeline.branch.clone(),
            snapshot: Some(self.pinned()),
            ..pb::Pin::default()
        }
    }

    /// The same version, as if it did not have these columns. It is only for reading.
    pub fn without(&self, hidden: &[String]) -> Self {
        if hidden.is_empty() {
            return self.clone();
        }
        let narrowed = || {
            let mut dataset = Dataset::clone(self.dataset());
            Arc::make_mut(&mut dataset.manifest).schema.fields.retain(|field| !hidden.contains(&field.name));
            Arc::new(Opened { dataset: dataset.into(), derived: Default::default(), ..*self.opened })
        };
        let known = self.derived(Mutex::<HashMap<Vec<String>, Arc<Opened>>>::default);
        let opened = known.lock().entry(hidden.to_vec()).or_insert_with(narrowed).clone();
        Self { timeline: self.timeline.clone(), opened }
    }

    /// Makes a `T` once for as long as this version stays open. It must not hold a `Snapshot`.
    pub fn derived<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.opened.derived.lock().get_or_insert_with(|| Arc::new(make())).clone()
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let branch = self.timeline.branch.as_ref().map(|branch| format!("@{branch}")).unwrap_or_default();
        write!(f, "{}{branch}:{}", self.table().name, self.version())
    }
}

/// One life of a table: its Lance session, and a manifest that exists for as long as the life lasts.
#[derive(Clone)]
struct Life {
    session: Arc<Session>,
    salt: u128,
    witness: ManifestLocation,
}

/// Keeps versions open between statements. Every key holds a manifest's entity tag, so none goes stale.
pub struct Snapshots {
    storage: Arc<Storage>,
    opened: moka::future::Cache<u128, Arc<Opened>>,
    stamps: moka::sync::Cache<u128, Stamped>,
    lives: moka::sync::Cache<u128, Life>,
    latest: latest::LatestOnDisk,
}

impl Snapshots {
    pub fn new(storage: Arc<Storage>, metadata_bytes: usize) -> Arc<Self> {
        let weight = |_: &u128, opened: &Arc<Opened>| {
            let manifest = opened.dataset.manifest();
            (16_384 + 512 * (manifest.fragments.len() + manifest.schema.fields.len())).try_into().unwrap_or(u32::MAX)
        };
        let opened = moka::future::Cache::builder()
            .max_capacity(metadata_bytes as u64 / 8)
            .weigher(weight)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        Arc::new(Self {
            storage,
            opened: opened.build(),
            stamps: moka::sync::Cache::new(200_000),
            lives: moka::sync::Cache::new(20_000),
            latest: latest::LatestOnDisk::new(),
        })
    }

    /// The versions of the table's main branch. Every way to a table's data leads through here.
    pub fn timeline(self: &Arc<Self>, permit: &Permit, table: Table) -> Result<Timeline> {
        permit.check(&table.name, false)?;
        Timeline::new(self.clone(), table.into(), None)
    }
}
