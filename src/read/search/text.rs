//! BM25 search through an INVERTED index, or with its tokenizer over every row if the index is damaged.

use std::sync::Arc;

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;
use lance_index::pbold::InvertedIndexDetails;
use lance_index::scalar::FullTextSearchQuery;
use lance_index::scalar::inverted::query::{FtsQuery, MatchQuery, Operator, PhraseQuery};
use lance_index::scalar::inverted::{
    DocumentGranularity, FlatBm25SearchOptions, flat_bm25_search_stream_with_options_and_scorer,
};
use prost::Message;

use super::{Among, Hit, best, field_named, hits_in, hits_of};
use crate::error::{Error, Kind, Result};
use crate::model::{Coverage, TextQuery};
use crate::read::indexes::documents::{self, documents};
use crate::read::{IndexInfo, IndexKind, Rows};
use crate::snapshot::Snapshot;

/// Scores tie often, and a few more hits cost far less than a second search.
const SPARE_HITS: usize = 22;

/// A text query that was checked against its table.
pub struct TextSearch {
    index: Arc<IndexInfo>,
    query: FtsQuery,
    index_only: bool,
    is_damaged: bool,
}

fn precondition(message: String) -> Error {
    Error::new(Kind::FailedPrecondition, message)
}

fn chosen_index(snapshot: &Snapshot, indexes: &[Arc<IndexInfo>], column: Option<&str>) -> Result<Arc<IndexInfo>> {
    let mut inverted = indexes.iter().filter(|index| index.kind == IndexKind::Inverted);
    let needs_index = |column: &str| {
        precondition(format!(
            "full-text search needs an INVERTED index on {column}: CREATE INDEX i ON {} ({column}) USING INVERTED",
            snapshot.table().name.table
        ))
    };
    let Some(column) = column else {
        let first = inverted.next().ok_or_else(|| needs_index("column"))?;
        return match inverted.find(|other| other.field_id != first.field_id) {
            Some(other) => Err(Error::invalid(format!(
                "both '{}' and '{}' have a text index; give 'column'",
                first.path, other.path
            ))),
            None => Ok(first.clone()),
        };
    };
    let (field, _) = field_named(snapshot, column)?;
    inverted.find(|index| index.field_id == field.id).cloned().ok_or_else(|| {
        let data_type = field.data_type();
        let item = crate::model::types::children(&data_type).first().map_or(&data_type, |item| item.data_type());
        if item.is_string() {
            needs_index(&field.name)
        } else {
            Error::invalid(format!(
                "column '{}' has the type {data_type}; full-text search needs a text column",
                field.name
            ))
        }
    })
}

impl TextSearch {
    pub async fn new(rows: &Rows, indexes: &[Arc<IndexInfo>], request: &TextQuery) -> Result<Self> {
        let snapshot = &rows.snapshot;
        let index = chosen_index(snapshot, indexes, request.column.as_deref())?;
        let is_damaged = rows.reader.is_damaged(snapshot, &index).await?;
        let name = &index.name;
        let unindexed = index.unindexed(snapshot).rows;
        let details = index.segments[0]
            .index_details
            .as_ref()
            .and_then(|details| InvertedIndexDetails::decode(&details.value[..]).ok());
        if request.phrase && details.is_some_and(|details| !details.with_position) {
            return Err(precondition(format!(
                "the index '{name}' has no positions, which a phrase needs; build it again with \"with_position\"=\"true\""
            )));
        }
        if is_damaged && request.fuzziness > 0 {
            return Err(precondition(format!(
                "the index '{name}' is damaged, and a fuzzy match needs it; CREATE OR REPLACE INDEX repairs it"
            )));
        }
        // Lance matches unindexed rows exactly, whatever the distance.
        let need = match request.coverage {
            Coverage::Strict => Some("coverage_mode 'strict' allows none"),
            Coverage::Full => (request.fuzziness > 0).then_some("a fuzzy match cannot search them"),
            Coverage::IndexOnly => None,
        };
        if let Some(need) = need.filter(|_| unindexed > 0) {
            return Err(precondition(format!(
                "the index '{name}' leaves {unindexed} rows unindexed, and {need}; run OPTIMIZE, or set coverage_mode to 'index_only'"
            )));
        }
        let terms = request.query.clone();
        let column = Some(index.path.clone());
        let operator = if request.all_words { Operator::And } else { Operator::Or };
        let query = if request.phrase {
            PhraseQuery::new(terms).with_column(column).with_slop(request.slop).into()
        } else {
            MatchQuery::new(terms)
                .with_column(column)
                .with_operator(operator)
                .with_fuzziness(Some(request.fuzziness))
                .into()
        };
        Ok(Self { index, query, index_only: request.coverage == Coverage::IndexOnly, is_damaged })
    }

    pub fn describe(&self, snapshot: &Snapshot) -> String {
        if self.is_damaged {
            return format!("lanceIndex=none, lanceNoIndexReason=the index {} is damaged", self.index.name);
        }
        format!("lanceIndex={}, lanceUnindexedFragments={}", self.index.name, self.index.unindexed(snapshot).fragments)
    }

    async fn ranking_by_scan(&self, among: &Among<'_>, depth: usize) -> Result<Vec<Hit>> {
        let (terms, operator, phrase_slop) = match &self.query {
            FtsQuery::Phrase(phrase) => (&phrase.terms, Operator::And, Some(phrase.slop)),
            FtsQuery::Match(words) => (&words.terms, words.operator, None),
            _ => return Err(Error::internal("a text query of another kind")),
        };
        let options = FlatBm25SearchOptions {
            target_batch_size: 8192,
            elapsed_compute: None,
            document_granularity: DocumentGranularity::Row,
            operator,
            boost: 1.0,
            phrase_slop,
        };
        let texts = documents(among.snapshot, &self.index, self.index_only).await?;
        let texts = Box::pin(RecordBatchStreamAdapter::new(documents::schema(), texts.err_into()));
        let column = documents::TEXT.into();
        let tokenizer = self.index.tokenizer(among.snapshot).await?;
        let (mut scored, _) =
            flat_bm25_search_stream_with_options_and_scorer(texts, column, terms.clone(), tokenizer, None, options)
                .await?;
        let mut hits = Vec::new();
        while let Some(batch) = scored.try_next().await? {
            let is_allowed = |hit: &Hit| among.mask.as_ref().is_none_or(|mask| mask.selected(hit.id));
            hits.extend(hits_in(&batch, "_score", -1.0)?.into_iter().filter(is_allowed));
            hits.sort_unstable_by(Hit::best_first);
            hits.truncate(depth);
        }
        Ok(hits)
    }

    pub async fn ranking(&self, among: &Among<'_>, depth: usize) -> Result<Vec<Hit>> {
        if self.is_damaged {
            return Box::pin(self.ranking_by_scan(among, depth)).await;
        }
        let field = among.snapshot.dataset().schema().field_by_id(self.index.field_id);
        let whole = among
            .whole(&self.index)
            .filter(|_| field.is_some_and(|field| field.parent_id < 0 && field.data_type().is_string()));
        let fetch = |count: usize, last: Option<f32>| async move {
            if let (Some(whole), FtsQuery::Match(query @ MatchQuery { fuzziness: Some(0), .. })) = (whole, &self.query)
            {
                return whole.matching(query, count, last.map(|rank| -rank)).await;
            }
            let mut scanner = among.scanner();
            scanner.full_text_search(FullTextSearchQuery::new_query(self.query.clone()).limit(Some(count as i64)))?;
            if self.index_only {
                scanner.fast_search();
            }
            hits_of(&mut scanner, "_score", -1.0).await
        };
        best(depth, depth + SPARE_HITS, fetch).await
    }
}
