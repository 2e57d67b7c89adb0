//! When upkeep takes new rows into an index. Each refresh writes the whole index anew, and old versions keep their
//! copy, so it waits for a share of the table or for a time that grows with the index.

use std::time::Duration;

use super::Change;
use crate::model::Pace;
use crate::read::{IndexInfo, IndexKind};
use crate::snapshot::Snapshot;
use crate::worker::Spec;

/// So few are searched faster than a worker starts.
const FEW_ROWS: usize = 1000;
/// The most that an index of a table with a trickle of writes adds to storage.
const BYTES_A_SECOND: u64 = 16 << 10;
/// By then its partitions are twice as large as a new index would have them.
const OUTGROWN: usize = 4;

/// What an index needs that lacks some rows.
pub enum Due {
    Later(Duration),
    Now(Change),
}

fn time_left(index: &IndexInfo) -> Duration {
    let rest = Duration::from_secs(index.stored_bytes() / BYTES_A_SECOND);
    let built = index.segments.iter().filter_map(|segment| segment.created_at).max();
    let age = built.map_or(Duration::MAX, |built| (chrono::Utc::now() - built).to_std().unwrap_or_default());
    rest.saturating_sub(age)
}

/// `trained_rows` counts only for a vector index.
pub fn due(index: &IndexInfo, head: &Snapshot, pace: Pace, trained_rows: usize) -> Due {
    let rows = head.live_rows();
    let unindexed = index.unindexed(head).rows;
    let is_pressing = match pace {
        Pace::Busy => unindexed >= FEW_ROWS.max(rows / 10),
        Pace::Quiet => unindexed >= rows / 100 || time_left(index).is_zero(),
    };
    if !is_pressing {
        return Due::Later(time_left(index));
    }
    let is_outgrown = index.kind == IndexKind::Vector && rows >= OUTGROWN * trained_rows;
    Due::Now(if is_outgrown && Spec::retraining(index).is_some() { Change::Retrain } else { Change::Refresh })
}
