//! Flags, variables and the TOML file to each module's own options. `docs/configuration.md` lists the keys.

mod access;
mod catalogs;
mod reader;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

pub use reader::{decode_text, read_text};

use super::telemetry::TelemetryOptions;
use super::tls::TlsOptions;
use crate::catalog::{CatalogOptions, Source};
use crate::error::{Error, Result};
use crate::storage::{CacheOptions, Fence, Location, StorageOptions};
use crate::{auth, cluster, engine, flight, index, read, sql};
use reader::{Reader, Table};

const MIB: usize = 1 << 20;
const MANY: usize = 100_000_000;

/// What the command line gives.
#[derive(Default)]
pub struct Flags {
    pub file: Option<PathBuf>,
    pub warehouse: Option<String>,
    pub listen: Option<String>,
    pub state: Option<String>,
}

pub struct Config {
    pub listen: SocketAddr,
    pub catalogs: Vec<CatalogOptions>,
    pub state: Option<(Location, StorageOptions)>,
    pub allowed_locations: Fence,
    pub auth: auth::Options,
    pub tls: Option<TlsOptions>,
    pub cache: CacheOptions,
    pub read: read::Options,
    pub engine: engine::Options,
    pub flight: flight::Options,
    pub index: index::Options,
    pub cluster: Option<cluster::Options>,
    /// The container's limit, or the machine's memory.
    pub container_bytes: usize,
    pub clock_margin_ms: i64,
    pub shutdown_delay: Duration,
    pub shutdown_grace: Duration,
    pub max_connection_age: Duration,
    pub telemetry: TelemetryOptions,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The container's limit, or else the machine's memory.
fn memory() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory()).max(256 << 20)
        as usize
}

fn address(what: &str, text: &str) -> Result<SocketAddr> {
    let found = text
        .trim()
        .trim_start_matches("grpc://")
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| Error::invalid(format!("{what} must be HOST:PORT, such as 127.0.0.1:50051, not {text:?}")))
}

fn optional_address(table: &Table<'_>, name: &str) -> Result<Option<SocketAddr>> {
    table.text(name)?.map(|text| address(&table.full_name(name), &text)).transpose()
}

fn engine_options(limits: &Table<'_>, cores: usize, memory: usize) -> Result<engine::Options> {
    Ok(engine::Options {
        sql: sql::Limits {
            sql_bytes: limits.size("sql_bytes", 1, 8 * MIB)?,
            nesting: limits.count("nesting", 1..=2048, 256)?,
        },
        plan_nodes: limits.count("plan_nodes", 1000..=MANY, 500_000)?,
        top_k: limits.count("top_k", 1..=MANY, 1_000_000)?,
        memory_bytes: limits.size("memory_bytes", MIB, memory / 100 * 35)?,
        spill_path: limits.path("spill_path")?,
        cores,
        running: limits.count("running", 1..=MANY, 8 * cores)?,
        queued: limits.count("queued", 0..=MANY, 1024)?,
        query_timeout: limits.duration("query_timeout", false, seconds(3600))?,
        write_retries: limits.count("write_retries", 0..=10_000, 20)?,
        min_vacuum_retention: limits.duration("min_vacuum_retention", true, seconds(86_400))?,
    })
}

fn index_options(index: &Table<'_>, memory: usize) -> Result<index::Options> {
    Ok(index::Options {
        mutations: index.flag("mutations", true)?,
        running: index.count("running", 1..=1024, 2)?,
        queued: index.count("queued", 0..=MANY, 16)?,
        timeout: index.duration("timeout", false, seconds(3600))?,
        worker_memory_bytes: index.size("worker_memory_bytes", 1, memory / 4)?,
        max_unresolved: index.count("max_unresolved", 1..=MANY, 256)?,
        lease: index.duration("lease", false, seconds(30))?,
        retention: index.duration("retention", true, seconds(7 * 86_400))?,
        sweep_interval: index.duration("sweep_interval", false, seconds(60))?,
    })
}

fn cluster_options(cluster: &Table<'_>, auth: &auth::Options) -> Result<Option<cluster::Options>> {
    let (listen, peers, dns) = (optional_address(cluster, "listen")?, cluster.list("peers")?, cluster.text("dns")?);
    let min_bytes = cluster.size("min_bytes", 0, 256 * MIB)? as u64;
    let has_port = |name: &String| {
        name.rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0))
    };
    match (listen.filter(|listen| listen.port() > 0), peers, dns) {
        _ if !cluster.exists() => Ok(None),
        _ if auth.secrets.is_empty() => {
            Err(Error::invalid("[cluster] needs auth.secret, with which replicas authenticate each other"))
        }
        (None, ..) => {
            Err(Error::invalid("cluster.listen must give the address for worker calls, with a port other than 0"))
        }
        (Some(listen), Some(names), None) if !names.is_empty() && names.iter().all(has_port) => {
            Ok(Some(cluster::Options { listen, names, min_bytes }))
        }
        (Some(listen), None, Some(name)) if has_port(&name) => {
            Ok(Some(cluster::Options { listen, names: vec![name], min_bytes }))
        }
        _ => Err(Error::invalid(
            "[cluster] needs either cluster.peers, a list of HOST:PORT, or cluster.dns, one NAME:PORT",
        )),
    }
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let reader = Reader::new(flags.file.as_deref())?;
        let (config, is_anything_said_of_auth) =
            (Self::read(&reader.root(), flags)?, reader.root().table("auth").exists());
        // A misspelt key is the likelier cause of one that is missing.
        reader.finish()?;
        config.check(is_anything_said_of_auth).map(|()| config)
    }

    fn read(root: &Table<'_>, flags: &Flags) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let [limits, cache, server, telemetry, tls] =
            ["limits", "cache", "server", "telemetry", "tls"].map(|name| root.table(name));
        let memory = limits.size("container_bytes", 256 * MIB, memory())?;
        let listen = address(
            "listen",
            flags.listen.as_ref().or(root.text("listen")?.as_ref()).map_or("127.0.0.1:50051", String::as_str),
        )?;
        let (catalogs, auth, disk_path) =
            (catalogs::read(root, flags)?, access::read(&root.table("auth"))?, cache.path("disk_path")?);
        let (cert_file, key_file, client_ca_file) =
            (tls.path("cert_file")?, tls.path("key_file")?, tls.path("client_ca_file")?);
        Ok(Self {
            listen,
            state: catalogs::state(root, flags, &catalogs)?,
            allowed_locations: catalogs::allowed(root, &catalogs)?,
            catalogs,
            cluster: cluster_options(&root.table("cluster"), &auth)?,
            auth,
            tls: tls.exists().then(|| TlsOptions {
                cert_file: cert_file.unwrap_or_default(),
                key_file: key_file.unwrap_or_default(),
                client_ca_file,
            }),
            cache: CacheOptions {
                index_bytes: cache.size("index_bytes", 0, memory / 100 * 15)?,
                metadata_bytes: cache.size("metadata_bytes", 0, memory / 100 * 4)?,
                disk_bytes: cache.size("disk_bytes", 0, if disk_path.is_some() { 10_240 * MIB } else { 0 })?,
                disk_path,
            },
            read: read::Options {
                decoded_bytes: cache.size("decoded_bytes", 0, memory / 4)?,
                readahead: Some(root.table("scan").count("readahead", 1..=256, 0)?).filter(|morsels| *morsels > 0),
                cores,
            },
            engine: engine_options(&limits, cores, memory)?,
            flight: flight::Options {
                message_in_bytes: limits.size("message_in_bytes", 1024, 256 * MIB)?,
                message_out_bytes: limits.size("message_out_bytes", 1024, 4 * MIB)?.min(1024 * MIB),
                stalled_client_timeout: limits.duration("stalled_client_timeout", false, seconds(300))?,
                keepalive: server.duration("keepalive", false, seconds(15))?,
            },
            container_bytes: memory,
            index: index_options(&root.table("index"), memory)?,
            clock_margin_ms: root.table("incremental").count("clock_margin_ms", 0..=3_600_000, 100)? as i64,
            shutdown_delay: server.duration(
                "shutdown_delay",
                true,
                seconds(if listen.ip().is_loopback() { 0 } else { 5 }),
            )?,
            shutdown_grace: server.duration("shutdown_grace", true, seconds(30))?,
            max_connection_age: server.duration("max_connection_age", true, seconds(1800))?,
            telemetry: TelemetryOptions {
                metrics_listen: optional_address(&telemetry, "metrics_listen")?,
                is_json: telemetry.parsed("log_format", "text or json", |text| {
                    ["text", "json"].iter().position(|known| known.eq_ignore_ascii_case(text))
                })? == Some(1),
                log_level: telemetry
                    .parsed("log_level", "a level such as info, or a filter", super::telemetry::checked_filter)?
                    .unwrap_or_else(|| "info".into()),
                otlp_endpoint: telemetry.parsed("otlp_endpoint", "a URL", |text| {
                    text.parse::<http::Uri>().ok()?.scheme().map(|_| text.to_string())
                })?,
            },
        })
    }

    fn check(&self, is_anything_said_of_auth: bool) -> Result<()> {
        access::check(&self.auth, is_anything_said_of_auth)?;
        self.catalogs.iter().try_for_each(catalogs::check)?;
        if self
            .tls
            .as_ref()
            .is_some_and(|tls| tls.cert_file.as_os_str().is_empty() || tls.key_file.as_os_str().is_empty())
        {
            return Err(Error::invalid("[tls] needs both tls.cert_file and tls.key_file"));
        }
        if !self.listen.ip().is_loopback() && self.auth.secrets.is_empty() && !self.auth.allow_anonymous {
            return Err(Error::invalid(format!(
                "listening on {} without [auth] would let anyone on the network do anything; set auth.secret, or auth.allow_anonymous = true",
                self.listen
            )));
        }
        Ok(())
    }

    /// A warehouse that is mistyped would otherwise look empty.
    pub fn check_servable(&self) -> Result<()> {
        for catalog in &self.catalogs {
            if let Source::Folder(root) = &catalog.source
                && let Some(folder) = root.local().filter(|folder| !folder.is_dir())
            {
                let problem =
                    if folder.exists() { "is not a folder" } else { "does not exist; create the folder first" };
                return Err(Error::invalid(format!("the warehouse {} {problem}", folder.display())));
            }
        }
        match self.catalogs.is_empty() && self.state.is_none() {
            true => Err(Error::invalid(
                "there is nothing to serve: give a WAREHOUSE, or [catalogs.NAME] in a configuration file",
            )),
            false => Ok(()),
        }
    }
}
