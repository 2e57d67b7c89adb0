//! BM25 search through an INVERTED index.

use std::sync::Arc;

use lance_index::pbold::InvertedIndexDetails;
use lance_index::scalar::FullTextSearchQuery;
use lance_index::scalar::inverted::query::{FtsQuery, MatchQuery, Operator, PhraseQuery};
use prost::Message;

use super::{Among, Hit, best, field_named, hits_of};
use crate::error::{Error, Kind, Result};
use crate::model::{Coverage, TextQuery};
use crate::read::{IndexInfo, IndexKind};
use crate::snapshot::Snapshot;

/// Scores tie often, and a few more hits cost far less than a second search.
const SPARE_HITS: usize = 22;

pub struct TextSearch {
    index: Arc<IndexInfo>,
    query: FtsQuery,
    index_only: bool,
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
        match item.is_string() {
            true => needs_index(&field.name),
            false => Error::invalid(format!(
                "column '{}' has the type {data_type}; full-text search needs a text column",
                field.name
            )),
        }
    })
}

impl TextSearch {
    pub fn new(snapshot: &Snapshot, indexes: &[Arc<IndexInfo>], request: &TextQuery) -> Result<Self> {
        let index = chosen_index(snapshot, indexes, request.column.as_deref())?;
        let (name, (_, unindexed)) = (&index.name, index.unindexed(snapshot));
        let details = index.segments[0]
            .index_details
            .as_ref()
            .and_then(|details| InvertedIndexDetails::decode(&details.value[..]).ok());
        if request.phrase && details.is_some_and(|details| !details.with_position) {
            return Err(precondition(format!(
                "the index '{name}' has no positions, which a phrase needs; build it again with \"with_position\"=\"true\""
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
        let (terms, column) = (request.query.clone(), Some(index.path.clone()));
        let operator = if request.all_words { Operator::And } else { Operator::Or };
        let query = match request.phrase {
            true => PhraseQuery::new(terms).with_column(column).with_slop(request.slop).into(),
            false => MatchQuery::new(terms)
                .with_column(column)
                .with_operator(operator)
                .with_fuzziness(Some(request.fuzziness))
                .into(),
        };
        Ok(Self { index, query, index_only: request.coverage == Coverage::IndexOnly })
    }

    pub fn describe(&self, snapshot: &Snapshot) -> String {
        format!("lanceIndex={}, lanceUnindexedFragments={}", self.index.name, self.index.unindexed(snapshot).0)
    }

    pub async fn ranking(&self, among: &Among<'_>, depth: usize) -> Result<Vec<Hit>> {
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
