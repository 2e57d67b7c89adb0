//! Searches an index without Lance's scanner, whose planning takes longer than a small search does.
//!
//! The scanner is still needed to merge segments, to add unindexed rows, to filter, and to choose the probes.

use std::sync::Arc;

use futures::TryStreamExt;
use lance::index::prefilter::DatasetPreFilter;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::inverted::InvertedIndex;
use lance_index::scalar::inverted::query::{FtsSearchParams, MatchQuery, try_collect_query_tokens};
use lance_index::vector::Query;
use lance_linalg::distance::DistanceType;
use lance_table::format::IndexMetadata;

use super::{Hit, hits_in};
use crate::error::{Error, Result};
use crate::read::IndexInfo;
use crate::snapshot::Snapshot;

/// An index of one segment that has every row of its snapshot as it is now.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    snapshot: &'a Snapshot,
    index: &'a IndexInfo,
    segment: &'a IndexMetadata,
}

impl<'a> Whole<'a> {
    pub fn of(snapshot: &'a Snapshot, index: &'a IndexInfo) -> Option<Self> {
        let [segment] = &index.segments[..] else { return None };
        let mut fragments = snapshot.dataset().fragments().iter();
        let is_current =
            fragments.all(|fragment| index.covered.contains(fragment.id as u32) && fragment.overlays.is_empty());
        is_current.then_some(Self { snapshot, index, segment })
    }

    /// It hides the rows that were deleted since the index was built.
    fn live_rows(&self) -> DatasetPreFilter {
        DatasetPreFilter::new(self.snapshot.dataset().clone(), std::slice::from_ref(self.segment), None)
    }

    /// The nearest `query.k` rows of the nearest `query.minimum_nprobes` partitions.
    pub async fn nearest(&self, mut query: Query) -> Result<Vec<Hit>> {
        let index = self.index.open_vector(self.snapshot, self.segment).await?;
        if index.metric_type() == DistanceType::Cosine {
            query.key = lance_linalg::kernels::normalize_arrow(&query.key)?.0;
        }
        let (partitions, distances) = index.find_partitions(&query)?;
        let probes = query.minimum_nprobes.min(partitions.len());
        let live = Arc::new(self.live_rows());
        let count = query.k;
        let metrics = Arc::new(NoOpMetricsCollector);
        let search =
            index.search_partitions(query, partitions.into(), distances.into(), 0, probes, live, None, metrics);
        let mut batches = search.await?;
        let mut hits = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            hits.extend(hits_in(&batch, "_distance", 1.0)?);
        }
        // Older indexes give that many rows of each partition.
        hits.sort_unstable_by(|a, b| a.rank.total_cmp(&b.rank));
        hits.truncate(count);
        Ok(hits)
    }

    /// For a match without fuzziness on a column of plain text. Rows well below `least_score` may be left out.
    pub async fn matching(&self, query: &MatchQuery, count: usize, least_score: Option<f32>) -> Result<Vec<Hit>> {
        let opened = self.index.open_scalar(self.snapshot, self.segment).await?;
        let index = opened.as_any().downcast_ref::<InvertedIndex>();
        let index = index.ok_or_else(|| Error::internal("a text index of another kind"))?;
        let mut live = self.live_rows();
        if !index.deleted_fragments().is_empty() {
            live.set_deleted_fragments(index.deleted_fragments().clone());
        }
        lance::index::PreFilter::wait_for_ready(&live).await?;
        let tokens = try_collect_query_tokens(&query.terms, &mut index.tokenizer())?;
        let params = FtsSearchParams::new().with_limit(Some(count));
        let metrics = Arc::new(NoOpMetricsCollector);
        let tokens = Arc::new(tokens);
        let params = Arc::new(params);
        let operator = query.operator;
        let live = Arc::new(live);
        let found = match least_score {
            None => index.bm25_search_documents(tokens, params, operator, live, metrics, None).await?,
            // The floor is exclusive, and is compared with sums that round differently.
            Some(least) => {
                index
                    .bm25_search_documents_with_score_floor(
                        tokens,
                        params,
                        operator,
                        live,
                        metrics,
                        None,
                        least * 0.999,
                    )
                    .await?
            }
        };
        Ok(found.into_iter().map(|row| Hit { id: row.row_id, rank: -row.score.0, query: 0 }).collect())
    }
}
