//! Searches a column with several vectors in each row, through Lance's scanner.

use arrow::array::AsArray;
use arrow::datatypes::{Float32Type, UInt64Type};
use futures::TryStreamExt;
use lance_index::vector::DIST_COL;
use lance_select::{RowAddrMask, RowAddrTreeMap};
use tokio::sync::OnceCell;

use super::exact::Measure;
use crate::error::{Error, Result};
use crate::model::{ROW_ID, Tuning};
use crate::read::IndexInfo;
use crate::read::search::allowed::{Kept, live_ids};
use crate::read::search::hits::{Hit, with_all_ties};

/// Nothing here tells when enough has been searched, so all partitions are, and so many times the rows are measured.
const REFINE_FACTOR: usize = 10;
const ALL_PARTITIONS: usize = 1 << 24;

struct LiveRows(RowAddrTreeMap);

/// An index keeps the rows of fragments that are gone, and in some cases Lance fails to hide them.
async fn live_rows(measure: &Measure) -> Result<RowAddrTreeMap> {
    let rows = &measure.rows;
    let positions = Vec::from_iter(0..rows.snapshot.dataset().fragments().len());
    let known = rows.snapshot.derived(OnceCell::<LiveRows>::new);
    Ok(known.get_or_try_init(|| async { live_ids(rows, &positions).await.map(LiveRows) }).await?.0.clone())
}

async fn fetch(
    measure: &Measure,
    index: Option<&IndexInfo>,
    kept: Option<&Kept>,
    count: usize,
    tuning: Tuning,
) -> Result<Vec<Hit>> {
    let dataset = measure.rows.snapshot.dataset();
    let allowed = if let Some(kept) = kept { kept.ids.clone() } else { live_rows(measure).await? };
    let mut scanner = dataset.scan();
    scanner.prefilter(true).with_row_id_prefilter(RowAddrMask::from_allowed(allowed));
    if let Some(index) = index {
        // Lance looks only at a column's first index, unless it is told the segments and the fragments.
        let segments = index.segments.iter().map(|segment| segment.uuid).collect();
        scanner.with_fragments(dataset.fragments().to_vec()).with_index_segments(segments)?;
    }
    scanner.nearest(&measure.column.path, &measure.queries[0], count)?;
    scanner.distance_metric(measure.metric).use_index(index.is_some());
    let [lower, upper] = [measure.bounds.start, measure.bounds.end].map(|bound| bound.is_finite().then_some(bound));
    scanner.distance_range(lower, upper);
    if index.is_some() {
        scanner.nprobes(tuning.nprobes.unwrap_or(ALL_PARTITIONS));
        scanner.refine(tuning.refine_factor.unwrap_or(REFINE_FACTOR) as u32);
        tuning.ef.map(|candidates| scanner.ef(candidates));
    }
    let mut batches = scanner.empty_project()?.with_row_id().try_into_stream().await?;
    let mut hits = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        let ids = batch.column_by_name(ROW_ID).and_then(|ids| ids.as_primitive_opt::<UInt64Type>());
        let ranks = batch.column_by_name(DIST_COL).and_then(|ranks| ranks.as_primitive_opt::<Float32Type>());
        let (ids, ranks) = ids.zip(ranks).ok_or_else(|| Error::internal("a search returned other columns"))?;
        hits.extend(
            ids.iter()
                .zip(ranks)
                .filter_map(|(id, rank)| Some(Hit { id: id?, rank: rank.filter(|rank| !rank.is_nan())? })),
        );
    }
    Ok(hits)
}

pub async fn nearest(
    measure: &Measure,
    index: Option<&IndexInfo>,
    kept: Option<&Kept>,
    count: usize,
    tuning: Tuning,
) -> Result<Vec<Hit>> {
    let fetch = |count, _| Box::pin(fetch(measure, index, kept, count, tuning));
    with_all_ties(count, count + usize::from(index.is_none()), fetch).await
}
