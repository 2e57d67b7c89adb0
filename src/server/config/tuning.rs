//! The tables of limits and sizes, with their defaults.

use serde::Deserialize;

use super::values::{Count, Flag, KIB, Key, Located, MANY, MIB, Pause, Period, Size, seconds};
use crate::storage::CacheOptions;
use crate::{activity, bind, engine, flight, index, plan, read, sql, upkeep};

/// What the defaults are worked out from.
#[derive(Clone, Copy)]
pub struct Machine {
    pub cores: usize,
    /// The container's limit, or the machine's memory.
    pub memory: usize,
}

/// `[limits]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsTable {
    sql_bytes: Option<Size<1>>,
    nesting: Option<Count<1, 2048>>,
    plan_nodes: Option<Count<1000, MANY>>,
    message_in_bytes: Option<Size<KIB>>,
    message_out_bytes: Option<Size<KIB>>,
    top_k: Option<Count<1, MANY>>,
    container_bytes: Option<Size<{ 256 * MIB }>>,
    memory_bytes: Option<Size<MIB>>,
    spill_path: Option<Located>,
    running: Option<Count<1, MANY>>,
    queued: Option<Count<0, MANY>>,
    query_timeout: Option<Period>,
    stalled_client_timeout: Option<Period>,
    write_retries: Option<Count<0, 10_000>>,
    min_vacuum_retention: Option<Pause>,
}

impl LimitsTable {
    pub fn machine(&self) -> Machine {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        let found = (container.min(system.total_memory()) as usize).max(256 * MIB);
        Machine {
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory: self.container_bytes.or_default(found),
        }
    }

    pub fn engine(&self, Machine { cores, memory }: Machine) -> engine::Options {
        engine::Options {
            activity: activity::Options {
                running: self.running.or_default(8 * cores),
                queued: self.queued.or_default(1024),
                query_timeout: self.query_timeout.or_default(seconds(3600)),
                plan_nodes: self.plan_nodes.or_default(500_000),
            },
            bind: bind::Limits {
                sql: sql::Limits {
                    sql_bytes: self.sql_bytes.or_default(8 * MIB),
                    nesting: self.nesting.or_default(256),
                },
                top_k: self.top_k.or_default(1_000_000),
                min_vacuum_retention: self.min_vacuum_retention.or_default(seconds(86_400)),
            },
            plan: plan::Options {
                memory_bytes: self.memory_bytes.or_default(memory / 100 * 35),
                spill_path: self.spill_path.as_ref().map(Located::path),
                cores,
            },
            write_retries: self.write_retries.or_default(20),
        }
    }

    pub fn flight(&self, server: &ServerTable) -> flight::Options {
        flight::Options {
            message_in_bytes: self.message_in_bytes.or_default(256 * MIB),
            message_out_bytes: self.message_out_bytes.or_default(4 * MIB).min(1024 * MIB),
            stalled_client_timeout: self.stalled_client_timeout.or_default(seconds(300)),
            keepalive: server.keepalive.or_default(seconds(15)),
        }
    }
}

/// `[server]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    pub shutdown_delay: Option<Pause>,
    pub shutdown_grace: Option<Pause>,
    pub max_connection_age: Option<Pause>,
    pub keepalive: Option<Period>,
}

/// `[cache]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheTable {
    index_bytes: Option<Size<0>>,
    metadata_bytes: Option<Size<0>>,
    decoded_bytes: Option<Size<0>>,
    disk_bytes: Option<Size<0>>,
    disk_path: Option<Located>,
}

/// `[scan]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScanTable {
    readahead: Option<Count<1, 256>>,
}

impl CacheTable {
    pub fn storage(&self, Machine { memory, .. }: Machine) -> CacheOptions {
        CacheOptions {
            index_bytes: self.index_bytes.or_default(memory / 100 * 15),
            metadata_bytes: self.metadata_bytes.or_default(memory / 100 * 4),
            disk_bytes: self.disk_bytes.or_default(if self.disk_path.is_some() { 10_240 * MIB } else { 0 }),
            disk_path: self.disk_path.as_ref().map(Located::path),
        }
    }

    pub fn read(&self, scan: &ScanTable, Machine { cores, memory }: Machine) -> read::Options {
        read::Options {
            decoded_bytes: self.decoded_bytes.or_default(memory / 4),
            readahead: scan.readahead.given(),
            cores,
        }
    }
}

/// `[index]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IndexTable {
    mutations: Option<Flag>,
    running: Option<Count<1, 1024>>,
    queued: Option<Count<0, MANY>>,
    timeout: Option<Period>,
    worker_memory_bytes: Option<Size<1>>,
    max_unresolved: Option<Count<1, MANY>>,
    lease: Option<Period>,
    retention: Option<Pause>,
    sweep_interval: Option<Period>,
}

impl IndexTable {
    pub fn options(&self, Machine { memory, .. }: Machine) -> index::Options {
        index::Options {
            mutations: self.mutations.or_default(true),
            running: self.running.or_default(2),
            queued: self.queued.or_default(16),
            timeout: self.timeout.or_default(seconds(3600)),
            worker_memory_bytes: self.worker_memory_bytes.or_default(memory / 4),
            max_unresolved: self.max_unresolved.or_default(256),
            lease: self.lease.or_default(seconds(30)),
            retention: self.retention.or_default(seconds(7 * 86_400)),
            sweep_interval: self.sweep_interval.or_default(seconds(60)),
        }
    }
}

/// `[upkeep]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpkeepTable {
    enabled: Option<Flag>,
    running: Option<Count<1, 1024>>,
    quiet: Option<Period>,
}

impl UpkeepTable {
    pub fn options(&self) -> upkeep::Options {
        upkeep::Options {
            enabled: self.enabled.or_default(true),
            running: self.running.or_default(2),
            quiet: self.quiet.or_default(seconds(5)),
        }
    }
}

/// `[incremental]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IncrementalTable {
    pub clock_margin_ms: Option<Count<0, 3_600_000>>,
}
