//! BM25 through the segments of an `INVERTED` index, which share their statistics.

use std::sync::Arc;

use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::inverted::query::{FtsSearchParams, Operator, Tokens};
use lance_index::scalar::inverted::{InvertedIndex, MemBM25Scorer, prepare_bm25_query};

use crate::error::{Error, Result};
use crate::model::Matching;
use crate::read::search::allowed::{Allowed, Kept};
use crate::read::search::hits::{Hit, with_all_ties};
use crate::read::search::reach::Reach;
use crate::read::{IndexInfo, Rows};

/// Scores tie often, and a few more hits cost far less than a second search.
const SPARE_HITS: usize = 22;

/// The open segments, each with the rows that it may give.
#[derive(Default)]
pub struct Segments {
    indexes: Vec<Arc<InvertedIndex>>,
    allowed: Vec<Arc<Allowed>>,
}

impl Segments {
    pub async fn open(rows: &Rows, index: &IndexInfo, reach: &Reach, kept: Option<&Kept>) -> Result<Self> {
        let mut all = Self::default();
        for segment in &reach.segments {
            let opened = index.open_scalar(&rows.snapshot, &segment.metadata).await?;
            let inverted = opened.as_any().downcast_ref::<InvertedIndex>();
            all.indexes.push(inverted.ok_or_else(|| Error::internal("a text index of another kind"))?.clone().into());
            all.allowed.push(segment.allowed.within(kept).into());
        }
        Ok(all)
    }

    /// How many documents and words they hold, and how many documents have each term.
    pub async fn statistics(&self, terms: &[String]) -> Result<MemBM25Scorer> {
        let mut all = MemBM25Scorer::new(0, 0, terms.iter().map(|term| (term.clone(), 0)).collect());
        for index in &self.indexes {
            let (words, documents, counts) = index.bm25_stats_for_terms(terms, None).await?;
            all.total_tokens += words;
            all.num_docs += documents;
            for (term, count) in terms.iter().zip(counts) {
                *all.token_docs.entry(term.clone()).or_default() += count;
            }
        }
        Ok(all)
    }

    /// The best `count` rows, or without it all that match.
    pub async fn search(&self, tokens: &Tokens, matching: Matching, count: Option<usize>) -> Result<Vec<Hit>> {
        if self.indexes.is_empty() {
            return Ok(Vec::new());
        }
        let mut params = FtsSearchParams::new();
        // By itself Lance keeps the first 50 near words of the alphabet.
        params.max_expansions = 1 << 20;
        let operator = match matching {
            Matching::Phrase { slop } => {
                params.phrase_slop = Some(slop);
                params.fuzziness = Some(0);
                Operator::And
            }
            Matching::Words { needs_all, fuzziness } => {
                params.fuzziness = fuzziness.edits();
                if needs_all { Operator::And } else { Operator::Or }
            }
        };
        let query = &Arc::new(prepare_bm25_query(&self.indexes, tokens.clone(), &params, None, None).await?);
        let params = &params;
        let fetch = |limit: Option<usize>, worst: Option<f32>| async move {
            let params = Arc::new(params.clone().with_limit(limit));
            let mut hits = Vec::new();
            for (index, allowed) in self.indexes.iter().zip(&self.allowed) {
                let query = query.clone();
                let params = params.clone();
                let allowed = allowed.clone();
                let metrics = Arc::new(NoOpMetricsCollector);
                let found = match worst {
                    // The floor is exclusive, and is compared with sums that round differently.
                    Some(worst) if !index.is_legacy() && operator == Operator::Or => {
                        let floor = -worst * 0.999;
                        index
                            .bm25_search_prepared_documents_with_score_floor(
                                query, params, operator, allowed, metrics, floor,
                            )
                            .await?
                    }
                    _ => index.bm25_search_prepared_documents(query, params, operator, allowed, metrics).await?,
                };
                hits.extend(found.into_iter().map(|row| Hit { id: row.row_id, rank: -row.score.0 }));
            }
            // Past the limit, one segment's rows may hide another's that were not fetched.
            hits.sort_unstable_by(Hit::best_first);
            hits.truncate(limit.unwrap_or(usize::MAX));
            Ok(hits)
        };
        match count {
            Some(count) => with_all_ties(count, count + SPARE_HITS, |limit, worst| fetch(Some(limit), worst)).await,
            None => fetch(None, None).await,
        }
    }
}
