//! Flags, variables and the TOML file to each module's own options. `docs/configuration.md` lists the keys.

mod access;
mod catalogs;
mod models;
mod network;
mod sources;
mod tuning;
mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::telemetry::TelemetryOptions;
use super::tls::TlsOptions;
use crate::catalog::{CatalogOptions, CatalogSource};
use crate::embed::ModelOptions;
use crate::error::{Error, Result};
use crate::storage::{CacheOptions, Fence, Location, StorageOptions};
use crate::{auth, cluster, engine, flight, index, read, upkeep};
pub use catalogs::DEFAULT_CATALOG;
use network::{ClusterTable, HttpTable, TelemetryTable, TlsTable};
use sources::File;
use tuning::{CacheTable, IncrementalTable, IndexTable, LimitsTable, ScanTable, ServerTable, UpkeepTable};
use values::{Address, Key, List, Located, Secrets, seconds};

/// What the command line gives.
#[derive(Clone, Default)]
pub struct Flags {
    pub file: Option<PathBuf>,
    pub warehouse: Option<String>,
    pub listen: Option<String>,
    pub http_listen: Option<String>,
    pub state: Option<String>,
}

/// The whole configuration, checked and with its defaults.
pub struct Config {
    /// To read it again by.
    pub flags: Flags,
    pub listen: SocketAddr,
    pub http_listen: Option<SocketAddr>,
    pub catalogs: Vec<CatalogOptions>,
    pub state: Option<(Location, StorageOptions)>,
    pub allowed_locations: Fence,
    pub auth: auth::Options,
    pub models: BTreeMap<String, ModelOptions>,
    pub tls: Option<TlsOptions>,
    pub cache: CacheOptions,
    pub read: read::Options,
    pub engine: engine::Options,
    pub flight: flight::Options,
    pub index: index::Options,
    pub upkeep: upkeep::Options,
    pub cluster: Option<cluster::Options>,
    /// The container's limit, or the machine's memory.
    pub container_bytes: usize,
    pub clock_margin_ms: i64,
    pub shutdown_delay: Duration,
    pub shutdown_grace: Duration,
    pub max_connection_age: Duration,
    pub telemetry: TelemetryOptions,
}

/// The top level, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    listen: Option<Address>,
    warehouse: Option<Located>,
    state: Option<Located>,
    state_storage: Secrets,
    allowed_locations: Option<List>,
    catalogs: BTreeMap<String, catalogs::CatalogTable>,
    auth: Option<access::AuthTable>,
    models: BTreeMap<String, models::ModelTable>,
    tls: Option<TlsTable>,
    http: HttpTable,
    limits: LimitsTable,
    cache: CacheTable,
    scan: ScanTable,
    index: IndexTable,
    upkeep: UpkeepTable,
    incremental: IncrementalTable,
    cluster: Option<ClusterTable>,
    server: ServerTable,
    telemetry: TelemetryTable,
}

fn address(key: &str, flag: Option<&String>) -> Result<Option<SocketAddr>> {
    let parse = |text: &String| Address::try_from(text.clone()).map(|address| address.0);
    flag.map(parse).transpose().map_err(|problem| Error::invalid(format!("{key} {problem}")))
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let file = flags.file.as_deref().map(File::read).transpose()?.unwrap_or_default();
        let folder = flags.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let catalog_order = file.catalog_order();
        let keys: Keys = file.with_environment()?;

        let listen = address("listen", flags.listen.as_ref())?.or(keys.listen.given());
        let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, 50051).into());
        let http_listen = address("http.listen", flags.http_listen.as_ref())?.or(keys.http.listen.given());
        let auth = access::options(keys.auth)?;
        let public = [listen].into_iter().chain(http_listen).find(|address| !address.ip().is_loopback());
        if let Some(address) = public.filter(|_| auth.secrets.is_empty() && !auth.allow_anonymous) {
            return Err(Error::invalid(format!(
                "listening on {address} without [auth] would let anyone on the network do anything; set auth.secret, or auth.allow_anonymous = true"
            )));
        }
        let warehouse = catalogs::location("warehouse", flags.warehouse.as_ref(), keys.warehouse.as_ref())?;
        let state = catalogs::location("state", flags.state.as_ref(), keys.state.as_ref())?;
        let catalogs = catalogs::all(keys.catalogs, &catalog_order, warehouse)?;
        let machine = keys.limits.machine();
        Ok(Self {
            flags: flags.clone(),
            listen,
            http_listen,
            state: catalogs::state(state, keys.state_storage.read("state_storage")?, &catalogs),
            allowed_locations: catalogs::allowed(keys.allowed_locations, folder, &catalogs)?,
            catalogs,
            cluster: keys.cluster.map(|cluster| cluster.options(&auth)).transpose()?,
            models: models::all(keys.models, &auth)?,
            auth,
            tls: keys.tls.map(TlsTable::options).transpose()?,
            cache: keys.cache.storage(machine),
            read: keys.cache.read(&keys.scan, machine),
            engine: keys.limits.engine(machine),
            flight: keys.limits.flight(&keys.server),
            container_bytes: machine.memory,
            index: keys.index.options(machine),
            upkeep: keys.upkeep.options(),
            clock_margin_ms: keys.incremental.clock_margin_ms.or_default(100) as i64,
            shutdown_delay: keys.server.shutdown_delay.or_default(seconds(if public.is_none() { 0 } else { 5 })),
            shutdown_grace: keys.server.shutdown_grace.or_default(seconds(30)),
            max_connection_age: keys.server.max_connection_age.or_default(seconds(1800)),
            telemetry: keys.telemetry.options(),
        })
    }

    /// A warehouse that is mistyped would otherwise look empty.
    pub fn check_servable(&self) -> Result<()> {
        for catalog in &self.catalogs {
            let CatalogSource::Folder(root) = &catalog.source else { continue };
            if root.local().is_some_and(|folder| folder.join("_versions").is_dir()) {
                let parent = root.parent().unwrap_or_default();
                return Err(Error::invalid(format!(
                    "{} is one table, and a warehouse is a folder of them; serve {}",
                    root.uri(),
                    parent.uri()
                )));
            }
            if let Some(folder) = root.local().filter(|folder| !folder.is_dir()) {
                let problem =
                    if folder.exists() { "is not a folder" } else { "does not exist; create the folder first" };
                return Err(Error::invalid(format!("the warehouse {} {problem}", folder.display())));
            }
        }
        if self.catalogs.is_empty() && self.state.is_none() {
            return Err(Error::invalid(
                "there is nothing to serve: give a WAREHOUSE, or [catalogs.NAME] in a configuration file",
            ));
        }
        Ok(())
    }
}
