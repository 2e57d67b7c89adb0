//! `lance_table_stats`: the shape of a table, and what upkeep last did to it.

use arrow::array::RecordBatch;

use super::lazy::Asker;
use crate::error::Result;
use crate::model::pb::UpkeepReport;
use crate::model::types::{integers, optional_texts, table, times};
use crate::read::{indexes_of, stored_bytes};
use crate::snapshot::Snapshot;
use crate::write::small_fragments;

/// The one row.
pub struct Stats {
    rows: usize,
    /// Of the version's data files and indexes.
    bytes: u64,
    fragments: usize,
    small_fragments: usize,
    deleted_rows: usize,
    versions: usize,
    /// Of the index that lacks most.
    unindexed_rows: usize,
    last_upkeep: Option<UpkeepReport>,
}

pub fn stats(all: &[Stats]) -> Result<RecordBatch> {
    let counts = |count: fn(&Stats) -> usize| integers(all.iter().map(|one| count(one) as i64));
    let reports = all.iter().map(|one| one.last_upkeep.as_ref());
    table([
        ("rows", counts(|one| one.rows)),
        ("bytes", integers(all.iter().map(|one| one.bytes as i64))),
        ("fragments", counts(|one| one.fragments)),
        ("small_fragments", counts(|one| one.small_fragments)),
        ("deleted_rows", counts(|one| one.deleted_rows)),
        ("versions", counts(|one| one.versions)),
        ("unindexed_rows", counts(|one| one.unindexed_rows)),
        ("last_upkeep_time", times(reports.clone().map(|report| report.map(|report| report.time_ms)))),
        ("last_upkeep_outcome", optional_texts(reports.map(|report| report.map(|report| &report.outcome)))),
    ])
}

pub async fn find_stats(asker: Asker, snapshot: Snapshot) -> Result<Vec<Stats>> {
    let dataset = snapshot.dataset();
    let timeline = &snapshot.timeline;
    let indexes = indexes_of(&snapshot).await?;
    let mut last_upkeep = asker.sources.jobs.last_upkeep(&timeline.by_name()).await?;
    // A report from before the first version is about an earlier table of this name.
    if last_upkeep.is_some()
        && let Some(first) = timeline.find(Some(1)).await?
    {
        last_upkeep.take_if(|report| report.time_ms < first.stamped().stamp_ms);
    }
    let data_bytes: u64 = dataset.fragments().iter().map(stored_bytes).sum();
    Ok(vec![Stats {
        rows: dataset.count_rows(None).await?,
        bytes: data_bytes + indexes.iter().map(|index| index.stored_bytes()).sum::<u64>(),
        fragments: dataset.fragments().len(),
        small_fragments: small_fragments(&snapshot),
        deleted_rows: dataset.count_deleted_rows().await?,
        versions: timeline.versions().await?.partition_point(|version| *version <= snapshot.version()),
        unindexed_rows: indexes.iter().map(|index| index.unindexed(&snapshot).rows).max().unwrap_or(0),
        last_upkeep,
    }])
}
