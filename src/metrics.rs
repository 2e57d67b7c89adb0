//! The process's Prometheus metrics. `docs/deploy.md` lists them.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

/// All that `/metrics` gives.
pub struct Metrics {
    registry: Registry,
    pub calls: IntCounterVec,
    pub call_duration: HistogramVec,
    pub rows_sent: IntCounter,
    pub bytes_sent: IntCounter,
    pub rows_written: IntCounter,
    pub running: IntGauge,
    pub queued: IntGauge,
    pub memory: IntGauge,
    pub memory_limit: IntGauge,
    pub spill: IntGauge,
    pub spilled: IntCounter,
    pub cache_hits: IntCounterVec,
    pub cache_misses: IntCounterVec,
    pub cache_bytes: IntGaugeVec,
    pub storage_requests: IntCounterVec,
    pub window_refusals: IntCounterVec,
    pub commits: IntCounterVec,
    pub index_jobs: IntGaugeVec,
    pub upkeep_backlog: IntGaugeVec,
    pub upkeep_steps: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("constant metric definitions"));

const CACHES: &[&str] = &["index", "metadata", "decoded", "disk", "samples"];

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        fn add<C: Collector + Clone + 'static>(registry: &Registry, metric: C) -> prometheus::Result<C> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("lancegate".into()), None)?;
        let counter = |name, help| add(&registry, IntCounter::new(name, help)?);
        let gauge = |name, help| add(&registry, IntGauge::new(name, help)?);
        // Known labels start at zero, so that the first event shows as an increase.
        let counters = |name, help, label, values: &[&str]| {
            let family = IntCounterVec::new(Opts::new(name, help), &[label])?;
            values.iter().for_each(|value| family.with_label_values(&[value]).reset());
            add(&registry, family)
        };
        let gauges = |name, help, label, values: &[&str]| {
            let family = IntGaugeVec::new(Opts::new(name, help), &[label])?;
            values.iter().for_each(|value| family.with_label_values(&[value]).set(0));
            add(&registry, family)
        };
        let durations = HistogramOpts::new("call_duration_seconds", "Time from a call's start to its last byte.")
            .buckets(prometheus::exponential_buckets(0.0005, 2.5, 16)?);
        let calls = IntCounterVec::new(Opts::new("calls_total", "Finished calls."), &["method", "status"])?;
        Ok(Self {
            calls: add(&registry, calls)?,
            call_duration: add(&registry, HistogramVec::new(durations, &["method"])?)?,
            rows_sent: counter("rows_sent_total", "Result rows sent.")?,
            bytes_sent: counter("bytes_sent_total", "Result bytes sent.")?,
            rows_written: counter("rows_written_total", "Rows inserted, updated or deleted.")?,
            running: gauge("statements_running", "Statements at work.")?,
            queued: gauge("statements_queued", "Statements that wait for their turn.")?,
            memory: gauge("query_memory_bytes", "Query memory in use.")?,
            memory_limit: gauge("query_memory_limit_bytes", "Query memory allowed.")?,
            spill: gauge("spill_bytes", "Size of the spill files that exist now.")?,
            spilled: counter("spilled_bytes_total", "Bytes that finished statements spilled.")?,
            cache_hits: counters("cache_hits_total", "Cache hits.", "cache", CACHES)?,
            cache_misses: counters("cache_misses_total", "Cache misses.", "cache", CACHES)?,
            cache_bytes: gauges("cache_bytes", "Cache size.", "cache", CACHES)?,
            storage_requests: counters(
                "storage_requests_total",
                "Requests to storage.",
                "operation",
                &["get", "head", "put", "list", "delete", "copy"],
            )?,
            window_refusals: counters(
                "window_refusals_total",
                "Time windows that were refused.",
                "reason",
                &["END_AFTER_CURRENT_TSO", "TSO_RECOVERING", "VISIBLE_WAIT_TIMEOUT", "EXPIRED"],
            )?,
            commits: counters(
                "commits_total",
                "Commits by outcome.",
                "outcome",
                &["committed", "not_committed", "unknown", "committed_not_refreshed"],
            )?,
            index_jobs: gauges(
                "index_jobs",
                "Index jobs in the shared state, when this replica last looked.",
                "state",
                &["PENDING", "RUNNING", "COMMITTED", "NOT_COMMITTED", "UNKNOWN"],
            )?,
            upkeep_backlog: gauges(
                "upkeep_backlog",
                "What waits for upkeep in the tables that this replica keeps, when it last looked.",
                "kind",
                &["tables", "small_fragments", "unindexed_rows"],
            )?,
            upkeep_steps: counters(
                "upkeep_steps_total",
                "Steps of upkeep by outcome.",
                "outcome",
                &["done", "yielded", "failed"],
            )?,
            registry,
        })
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

/// The hit and miss counters of one cache, looked up once.
#[derive(Clone, Debug)]
pub struct CacheCounters {
    hits: IntCounter,
    misses: IntCounter,
}

impl CacheCounters {
    pub fn of(cache: &str) -> Self {
        let [hits, misses] = [&METRICS.cache_hits, &METRICS.cache_misses].map(|all| all.with_label_values(&[cache]));
        Self { hits, misses }
    }

    pub fn record(&self, hit: bool) {
        if hit { self.hits.inc() } else { self.misses.inc() }
    }
}

/// Holds a gauge one higher while it lives.
pub struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// For each request to a store.
pub fn count_request(operation: &str) {
    METRICS.storage_requests.with_label_values(&[operation]).inc();
}
