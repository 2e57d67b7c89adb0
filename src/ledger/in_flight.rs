//! This replica's commits that are stamped and not yet settled.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, HighWater};

const COUNTER_BITS: u32 = 18;

struct PendingCommit {
    key: String,
    stamp_ms: i64,
    finished: CancellationToken,
}

/// The clock is read under the lock, so that no commit is stamped before a time that was judged free of them.
pub struct Registry {
    commits: Mutex<(u64, HashMap<u64, PendingCommit>)>,
    clock: Arc<dyn Clock>,
    margin_ms: i64,
    current: HighWater,
    committed: HighWater,
}

/// A commit of this replica that is stamped, and has not ended.
pub struct InFlight {
    registry: Arc<Registry>,
    id: u64,
    pub stamp_nanos: i64,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(commit) = self.registry.commits.lock().1.remove(&self.id) {
            commit.finished.cancel();
        }
    }
}

/// A TSO is epoch milliseconds, shifted left, plus a counter.
pub struct Status {
    pub current_tso: i64,
    pub committed_tso: i64,
}

impl Status {
    pub fn physical(tso: i64) -> i64 {
        tso >> COUNTER_BITS
    }

    pub fn counter(tso: i64) -> i64 {
        tso & ((1 << COUNTER_BITS) - 1)
    }
}

impl Registry {
    pub fn new(clock: Arc<dyn Clock>, margin_ms: i64) -> Self {
        Self {
            commits: Mutex::default(),
            clock,
            margin_ms,
            current: HighWater::default(),
            committed: HighWater::default(),
        }
    }

    pub fn begin(self: &Arc<Self>, key: &str) -> InFlight {
        let (id, commits) = &mut *self.commits.lock();
        let stamp_nanos = self.clock.now_nanos();
        *id += 1;
        let stamp_ms = stamp_nanos.div_euclid(1_000_000);
        commits.insert(*id, PendingCommit { key: key.into(), stamp_ms, finished: CancellationToken::new() });
        InFlight { registry: self.clone(), id: *id, stamp_nanos }
    }

    /// Waits for the table's commits that are now in flight and stamped before `end_ms`.
    pub async fn finished(&self, key: &str, end_ms: i64) {
        let earlier =
            |commit: &PendingCommit| (commit.key == key && commit.stamp_ms < end_ms).then(|| commit.finished.clone());
        let waits: Vec<_> = self.commits.lock().1.values().filter_map(earlier).collect();
        for wait in waits {
            wait.cancelled().await;
        }
    }

    fn settled_until(&self, counts: impl Fn(&PendingCommit) -> bool) -> i64 {
        let commits = self.commits.lock();
        let stamps = commits.1.values().filter(|commit| counts(commit)).map(|commit| commit.stamp_ms);
        stamps.fold(self.clock.now_ms() - self.margin_ms, i64::min)
    }

    /// The latest time up to which this table can be sealed now.
    pub fn sealable(&self, key: &str) -> i64 {
        self.settled_until(|commit| commit.key == key)
    }

    pub fn status(&self) -> Status {
        Status {
            committed_tso: self.committed.raise(self.settled_until(|_| true) << COUNTER_BITS),
            current_tso: self.current.raise(self.clock.now_ms() << COUNTER_BITS),
        }
    }
}
