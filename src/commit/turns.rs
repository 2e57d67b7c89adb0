//! This replica's writers of one table take turns, in the order of their arrival, so that they do not undo each
//! other's work. Turns only save conflicts: what decides a commit is the write of its manifest.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::snapshot::Timeline;

/// How long a writer that is slow, or stalled in its commit, holds up the others.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether the next writer may go ahead before a turn has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// After [`PATIENCE`].
    Passable,
    /// Never. It is for a writer that has lost a conflict, and might lose each one.
    Firm,
}

/// A writer's turn at a table, until it is dropped.
pub struct TableTurn {
    _ends: DropGuard,
}

struct Holder {
    ended: CancellationToken,
    hold: Hold,
    since: Instant,
}

/// For each table, the last writer that got a turn. Whoever has the lock is the first in line.
pub struct TableTurns(moka::sync::Cache<u128, Arc<Mutex<Option<Holder>>>>);

impl TableTurns {
    pub(super) fn new() -> Self {
        Self(moka::sync::Cache::builder().time_to_idle(Duration::from_secs(3600)).build())
    }

    pub async fn take(&self, table: &Timeline, hold: Hold) -> TableTurn {
        let line = self.0.get_with(table.place.cache_key(), Arc::default);
        let mut last = line.lock().await;
        match &*last {
            Some(Holder { ended, hold: Hold::Firm, .. }) => ended.cancelled().await,
            Some(Holder { ended, since, .. }) => {
                drop(tokio::time::timeout_at(*since + PATIENCE, ended.cancelled()).await)
            }
            None => {}
        }
        let ended = CancellationToken::new();
        *last = Some(Holder { ended: ended.clone(), hold, since: Instant::now() });
        TableTurn { _ends: ended.drop_guard() }
    }
}
