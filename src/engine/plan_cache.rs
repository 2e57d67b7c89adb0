//! Saves DoGet from planning what GetFlightInfo just did. Each entry is used once.

use std::time::Duration;

use datafusion::logical_expr::LogicalPlan;
use prost::Message;

use crate::activity::Call;
use crate::catalog::TableKind;
use crate::dialect;
use crate::model::{digest128, pb};
use crate::snapshot::Snapshot;

const CACHE_BYTES: u64 = 32 << 20;
/// A plan that is larger, or deeper, is made again. The cache drops its entries on any thread's stack.
const MOST_NODES: usize = 20_000;
const MOST_TEXT_BYTES: usize = 32 << 10;
const NODE_BYTES: usize = 256;

/// What `EXPLAIN` was asked for.
#[derive(Clone, Copy)]
pub struct Explain {
    pub analyze: bool,
    pub verbose: bool,
}

/// A read that is bound and lowered.
#[derive(Clone)]
pub struct Planned {
    pub logical: LogicalPlan,
    pub now_nanos: i64,
    pub explain: Option<Explain>,
    pub pins: Vec<pb::Pin>,
    /// None unless it names a model.
    pub embeddings: Option<Vec<pb::PinnedEmbedding>>,
    /// One for each relation.
    pub snapshots: Vec<Option<Snapshot>>,
}

#[derive(Clone)]
struct Entry {
    planned: Planned,
    /// An estimate.
    bytes: u32,
}

/// The plans of the tickets that this replica has just issued.
pub struct PlanCache(moka::sync::Cache<u128, Entry>);

fn key(call: &Call, read: &pb::PinnedRead) -> u128 {
    // A map is encoded in any order.
    let sorted = format!("{:?}", call.settings.explicit());
    let rest = pb::PinnedRead { settings: Default::default(), ..read.clone() }.encode_to_vec();
    digest128([call.principal.name().as_bytes(), sorted.as_bytes(), &rest])
}

impl PlanCache {
    pub fn new() -> Self {
        let entries = moka::sync::Cache::builder()
            .max_capacity(CACHE_BYTES)
            .weigher(|_, entry: &Entry| entry.bytes)
            .time_to_live(Duration::from_secs(10))
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(entries.build())
    }

    /// Keeps the plan if it is small, and all its tables can be checked again without a namespace.
    pub fn offer(&self, call: &Call, read: &pb::PinnedRead, text_bytes: usize, planned: Planned) {
        let is_in_folder = |snapshot: &Snapshot| snapshot.table().kind == TableKind::Filesystem;
        // A model's calls go by the grants and the budget of the call that made the plan.
        if planned.embeddings.is_none()
            && planned.snapshots.iter().all(|snapshot| snapshot.as_ref().is_some_and(is_in_folder))
            && text_bytes + read.encoded_len() <= 2 * MOST_TEXT_BYTES
            && let Some(nodes) = dialect::plan_nodes(&planned.logical, MOST_NODES)
        {
            let bytes = (nodes * NODE_BYTES + 2 * read.encoded_len()) as u32;
            self.0.insert(key(call, read), Entry { planned, bytes });
        }
    }

    pub fn take(&self, call: &Call, read: &pb::PinnedRead) -> Option<Planned> {
        self.0.remove(&key(call, read)).map(|entry| entry.planned)
    }

    pub fn clear(&self) {
        self.0.invalidate_all();
        self.0.run_pending_tasks();
    }
}
