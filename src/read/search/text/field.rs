//! Searches one column for some words: in its index, and in the rows that the index lacks.

use std::sync::Arc;

use arrow::array::AsArray;
use lance_index::pbold::InvertedIndexDetails;
use lance_index::scalar::InvertedIndexParams;
use lance_index::scalar::inverted::query::try_collect_query_tokens;
use prost::Message;

use super::indexed::Segments;
use super::unindexed::Tally;
use crate::error::{Error, Kind, Result};
use crate::model::types::holds_text;
use crate::model::{Coverage, Matching};
use crate::read::indexes::documents::texts_in;
use crate::read::search::allowed::Kept;
use crate::read::search::column::{Column, Values};
use crate::read::search::hits::{HIT_BYTES, Hit};
use crate::read::search::reach::Reach;
use crate::read::{IndexInfo, IndexKind, Rows};
use crate::resources::{self, Use};

fn precondition(message: String) -> Error {
    Error::new(Kind::FailedPrecondition, message)
}

/// A column of text, with its index if it has one.
pub struct TextField {
    pub column: Column,
    index: Option<Arc<IndexInfo>>,
    /// Its index then gives only the tokenizer.
    is_damaged: bool,
    coverage: Coverage,
}

impl TextField {
    pub async fn new(rows: &Rows, indexes: &[Arc<IndexInfo>], column: Column, coverage: Coverage) -> Result<Self> {
        let Column { path, data_type, field_id, .. } = &column;
        let Some(index) = indexes.iter().find(|index| index.kind == IndexKind::Inverted && index.field_id == *field_id)
        else {
            if !holds_text(data_type) {
                let message = format!("column '{path}' has the type {data_type}; full-text search needs a text column");
                return Err(Error::invalid(message));
            }
            if coverage != Coverage::Full {
                let table = &rows.snapshot.table().name.table;
                return Err(precondition(format!(
                    "this coverage_mode needs an INVERTED index on {path}: CREATE INDEX i ON {table} ({path}) USING INVERTED"
                )));
            }
            return Ok(Self { column, index: None, is_damaged: false, coverage });
        };
        if coverage == Coverage::Strict
            && let unindexed @ 1.. = index.unindexed(&rows.snapshot).rows
        {
            return Err(precondition(format!(
                "the index '{}' leaves {unindexed} rows unindexed, and coverage_mode 'strict' allows none; run OPTIMIZE, or set coverage_mode to 'index_only'",
                index.name
            )));
        }
        let is_damaged = rows.reader.is_damaged(&rows.snapshot, index).await?;
        Ok(Self { column, index: Some(index.clone()), is_damaged, coverage })
    }

    fn serving(&self) -> Option<&IndexInfo> {
        if self.is_damaged { None } else { self.index.as_deref() }
    }

    pub fn is_indexed(&self) -> bool {
        self.serving().is_some()
    }

    pub fn check_phrases(&self) -> Result<()> {
        let Some(index) = &self.index else { return Ok(()) };
        let details = index.segments[0].index_details.as_ref();
        let details = details.and_then(|details| InvertedIndexDetails::decode(&details.value[..]).ok());
        if details.is_some_and(|details| !details.with_position) {
            return Err(precondition(format!(
                "the index '{}' has no positions, which a phrase needs; build it again with \"with_position\"=\"true\"",
                index.name
            )));
        }
        Ok(())
    }

    pub fn describe(&self, rows: &Rows) -> String {
        match &self.index {
            None => "lanceIndex=none, lanceNoIndexReason=the column has no text index".into(),
            Some(index) if self.is_damaged => {
                format!("lanceIndex=none, lanceNoIndexReason=the index {} is damaged", index.name)
            }
            Some(index) => {
                format!(
                    "lanceIndex={}, lanceUnindexedFragments={}",
                    index.name,
                    index.unindexed(&rows.snapshot).fragments
                )
            }
        }
    }

    /// The best `count` rows and perhaps more, or without it all that match. None if the text has only stop words.
    pub async fn search(
        &self,
        rows: &Rows,
        kept: Option<&Kept>,
        text: &str,
        matching: Matching,
        count: Option<usize>,
    ) -> Result<Option<Vec<Hit>>> {
        let mut tokenizer = match &self.index {
            Some(index) => index.tokenizer(&rows.snapshot).await?,
            None => InvertedIndexParams::default().build()?,
        };
        let tokens = try_collect_query_tokens(text, &mut tokenizer)?;
        if tokens.is_empty() {
            return Ok(None);
        }
        // An index's scores go by how many of all its rows have a word, and so would tell of the hidden ones.
        let visible = kept.and_then(|kept| kept.visible.as_deref());
        let serving = self.serving().filter(|_| visible.is_none());
        let reach = Reach::of(rows, &self.column, serving).await?;
        let segments = match serving {
            Some(index) => Segments::open(rows, index, &reach, kept).await?,
            None => Segments::default(),
        };
        let mut hits = segments.search(&tokens, matching, count).await?;
        let is_index_only = self.coverage == Coverage::IndexOnly;
        if reach.rest.is_empty() || (is_index_only && !self.is_damaged) {
            return Ok(Some(hits));
        }
        let mut tally = Tally::new(&tokens, matching, tokenizer);
        let reserved = Use::Values.reservation();
        for stretch in &reach.rest {
            for Values { ids, values } in stretch.read(rows, &self.column, visible).await? {
                resources::check()?;
                let texts = texts_in(&values, &self.column.members)?;
                for (id, text) in ids.values().iter().zip(texts.as_string::<i64>()) {
                    if visible.is_none_or(|visible| visible.has(*id)) {
                        tally.add(*id, text.unwrap_or_default(), kept.is_none_or(|kept| kept.has(*id)));
                    }
                }
                reserved.try_resize(tally.matches() * HIT_BYTES)?;
            }
        }
        let statistics = segments.statistics(&tally.terms()).await?;
        hits.extend(tally.scored(statistics));
        if let Some(index) = self.index.as_deref().filter(|_| is_index_only) {
            let covered = Reach::of(rows, &self.column, Some(index)).await?;
            hits.retain(|hit| covered.segments.iter().any(|segment| segment.allowed.has(hit.id)));
        }
        Ok(Some(hits))
    }
}
