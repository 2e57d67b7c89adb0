//! Finds the latest version of a table on local disk without listing all its versions each time.
//!
//! A listing stands for as long as the folder is unchanged. While it changes, the search goes up from the later of
//! the last version found and the hint that Lance leaves after a commit. Only a writer that leaves no hint, and then
//! removes versions after one that it keeps, could mislead that search, so a listing is made anew each second.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use lance_table::io::commit::{ManifestLocation, ManifestNamingScheme};
use object_store::path::Path;

/// Fewer are quickly listed.
const MANY_VERSIONS: u64 = 200;
const TRUSTED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Listing {
    made: Instant,
    /// The folder's time of change, taken before it was listed.
    changed: SystemTime,
    scheme: ManifestNamingScheme,
    latest: u64,
}

/// By a table's folder.
#[derive(Clone, Debug)]
pub struct LatestOnDisk(moka::sync::Cache<Path, Listing>);

fn on_disk(path: &Path) -> PathBuf {
    lance_io::local::to_local_path(path).into()
}

/// When a version was last added or removed.
pub fn changed(table: &Path) -> Option<SystemTime> {
    on_disk(table).join("_versions").metadata().and_then(|folder| folder.modified()).ok()
}

fn hint(table: &Path) -> Option<u64> {
    let text = std::fs::read(on_disk(table).join("_versions/latest_version_hint.json")).ok()?;
    serde_json::from_slice::<serde_json::Value>(&text).ok()?["version"].as_u64()
}

impl LatestOnDisk {
    pub fn new() -> Self {
        Self(moka::sync::Cache::new(10_000))
    }

    /// None if it takes a listing. The location still has to be confirmed.
    pub fn find(&self, table: &Path, changed: SystemTime) -> Option<ManifestLocation> {
        let listing = self.0.get(table)?;
        let mut version = listing.latest;
        if changed != listing.changed {
            if listing.made.elapsed() > TRUSTED_FOR {
                return None;
            }
            version = version.max(hint(table)?);
        }
        let naming_scheme = listing.scheme;
        while on_disk(&naming_scheme.manifest_path(table, version.checked_add(1)?)).try_exists().ok()? {
            version += 1;
        }
        let path = naming_scheme.manifest_path(table, version);
        Some(ManifestLocation { version, path, size: None, naming_scheme, e_tag: None, identity: None })
    }

    /// After a listing that began when the folder had last `changed`.
    pub fn note(&self, table: &Path, changed: SystemTime, latest: &ManifestLocation) {
        if latest.version >= MANY_VERSIONS {
            let listing =
                Listing { made: Instant::now(), changed, scheme: latest.naming_scheme, latest: latest.version };
            self.0.insert(table.clone(), listing);
        }
    }
}
