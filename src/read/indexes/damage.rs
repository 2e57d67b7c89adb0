//! Finds out whether an index still describes its table. Some of Lance's own maintenance leaves one that does not:
//!
//! - a plain compaction after one with `defer_index_remap` loses rows from BTREE, NGRAM and INVERTED indexes;
//! - a new segment of an INVERTED index for rows that were updated leaves their old words in the earlier segments;
//! - a list column that is rewritten in place stays covered by its index.
//!
//! Metadata cannot tell these from healthy indexes, so the rows that an index holds are compared with the table's, once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, UInt32Type, UInt64Type};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use lance::dataset::index::LanceIndexStoreExt;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::inverted::{DOC_INDEX_COL, NUM_TOKEN_COL};
use lance_index::scalar::lance_format::LanceIndexStore;
use lance_index::scalar::ngram::{NGRAM_TOKENIZER, TEXT_PREPPER};
use lance_index::scalar::{IndexStore, LabelListQuery, SearchResult};
use lance_select::RowSetOps;
use lance_table::format::overlay::TOMBSTONE_FIELD_ID;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::documents::documents;
use crate::error::{Error, Kind, Result};
use crate::model::digest128;
use crate::read::{IndexInfo, IndexKind, Layout, Reader, Rows, field_ids};
use crate::snapshot::Snapshot;

const ROWS_AT_ONCE: usize = 65_536;

/// What was found of one set of segments.
pub struct Verdict {
    is_damaged: bool,
    version: u64,
    /// By its id, each fragment that was compared, with its deleted rows.
    fragments: BTreeMap<u64, Arc<RoaringBitmap>>,
    /// For LABEL_LIST, which goes stale while its segments stay: the column's sources that were compared.
    sources: HashSet<u128>,
}

impl Verdict {
    /// Later versions only delete rows and move them to new fragments. An earlier one, or a restore, shows others.
    fn holds_for(&self, version: u64, fragments: &BTreeMap<u64, Arc<RoaringBitmap>>) -> bool {
        let shows_no_more = |(id, deleted): (&u64, &Arc<RoaringBitmap>)| match self.fragments.get(id) {
            Some(earlier) => earlier.is_subset(deleted),
            None => self.fragments.last_key_value().is_some_and(|(last, _)| last < id),
        };
        self.version <= version && fragments.iter().all(shows_no_more)
    }
}

/// The lock makes all callers wait for one check.
pub type Verdicts = moka::sync::Cache<u128, Arc<tokio::sync::Mutex<Option<Verdict>>>>;

impl Reader {
    /// The first call for an index may read it and its column. The check goes on if its caller leaves.
    pub async fn is_damaged(self: &Arc<Self>, snapshot: &Snapshot, index: &Arc<IndexInfo>) -> Result<bool> {
        if let Some(known) = index.is_damaged.get() {
            return Ok(*known);
        }
        let check = Check { rows: self.rows(snapshot), index: index.clone() };
        let is_damaged = match tokio::spawn(async move { check.remembered().await }).await? {
            Err(error) if error.kind() == Kind::CorruptData => true,
            verdict => verdict?,
        };
        Ok(*index.is_damaged.get_or_init(|| is_damaged))
    }
}

/// The rows that an index holds, by their ids of today.
#[derive(Default)]
struct Held {
    once: RoaringTreemap,
    again: RoaringTreemap,
}

struct Check {
    rows: Rows,
    index: Arc<IndexInfo>,
}

fn unexpected() -> Error {
    Error::new(Kind::CorruptData, "a file of an index is corrupt and cannot be read; build the index again")
}

fn ids_in(column: &ArrayRef) -> Result<&[u64]> {
    Ok(column.as_primitive_opt::<UInt64Type>().ok_or_else(unexpected)?.values())
}

fn has_ngram(text: &str) -> bool {
    let mut prepper = TEXT_PREPPER.clone();
    let mut tokenizer = NGRAM_TOKENIZER.clone();
    let mut prepared = prepper.token_stream(text);
    while prepared.advance() {
        if tokenizer.token_stream(&prepared.token().text).advance() {
            return true;
        }
    }
    false
}

impl Check {
    /// The positions of the fragments that the index covers.
    fn covered(&self) -> Vec<usize> {
        let fragments = self.rows.snapshot.dataset().fragments();
        (0..fragments.len()).filter(|position| self.index.covered.contains(fragments[*position].id as u32)).collect()
    }

    async fn remembered(&self) -> Result<bool> {
        let snapshot = &self.rows.snapshot;
        if self.index.kind != IndexKind::LabelList && self.has_rewritten_list().await? {
            return Ok(true);
        } else if self.index.kind == IndexKind::Vector {
            return Ok(false);
        }
        let segments = digest128(self.index.segments.iter().map(|segment| segment.uuid));
        let shared = self.rows.reader.verdicts.get_with(segments ^ snapshot.cache_salt(), Arc::default);
        let mut known = shared.lock().await;
        let version = snapshot.version();
        let mut fragments = BTreeMap::new();
        for position in self.covered() {
            let deleted = self.rows.deleted(position).await?.unwrap_or_default();
            fragments.insert(snapshot.dataset().fragments()[position].id, deleted);
        }
        let holds = |known: &&Verdict| known.holds_for(version, &fragments);
        let mut sources = HashSet::new();
        let is_damaged = match (self.index.kind, known.as_ref().filter(holds)) {
            (IndexKind::LabelList, known) => {
                sources.extend(self.covered().into_iter().filter_map(|position| self.source(position)));
                match known {
                    Some(known) if known.is_damaged && known.sources == sources => true,
                    _ => self.lacks_labels(known.filter(|known| !known.is_damaged)).await?,
                }
            }
            (_, Some(known)) => return Ok(known.is_damaged),
            (IndexKind::Inverted, None) => self.has_wrong_documents().await?,
            (IndexKind::NGram, None) => self.lacks_texts().await?,
            (_, None) => self.lacks_rows().await?,
        };
        if is_damaged {
            let table = snapshot.table().name.to_string();
            let index = &self.index.name;
            tracing::warn!(?table, ?index, "an index is damaged and is not used; CREATE OR REPLACE INDEX repairs it");
        }
        *known = Some(Verdict { is_damaged, version, fragments, sources });
        Ok(is_damaged)
    }

    /// Reads `columns` of the index's files whose names end in `suffix`. `visit` is told whether a row of the table
    /// is several documents there.
    async fn read_files(
        &self,
        suffix: &str,
        columns: &[&str],
        mut visit: impl FnMut(&RecordBatch, bool) -> Result<()>,
    ) -> Result<()> {
        for segment in &self.index.segments {
            let store = LanceIndexStore::from_dataset_for_existing(self.rows.snapshot.dataset(), segment).await?;
            let names: Vec<_> = match &segment.files {
                Some(files) => files.iter().map(|file| file.path.clone()).collect(),
                None => store.list_files_with_sizes().await?.into_iter().map(|file| file.path).collect(),
            };
            for name in names.iter().filter(|name| name.ends_with(suffix)) {
                let file = store.open_index_file(name).await?;
                let has_parts = file.schema().fields.iter().any(|field| field.name.starts_with(DOC_INDEX_COL));
                // One row of postings may hold every row of the table.
                let step = if self.index.kind == IndexKind::NGram { 256 } else { ROWS_AT_ONCE };
                for start in (0..file.num_rows()).step_by(step) {
                    visit(&file.read_range(start..file.num_rows().min(start + step), Some(columns)).await?, has_parts)?;
                }
            }
        }
        Ok(())
    }

    async fn held(&self) -> Result<Held> {
        let moves = self.rows.snapshot.dataset().frag_reuse_index().await?;
        let today = |id: u64| moves.as_ref().map_or(Some(id), |moves| moves.remap_row_id(id));
        let mut held = Held::default();
        match self.index.kind {
            IndexKind::Inverted => {
                let count = |batch: &RecordBatch, has_parts: bool| {
                    let tokens = batch.column(1).as_primitive_opt::<UInt32Type>().ok_or_else(unexpected)?.values();
                    let with_tokens = ids_in(batch.column(0))?.iter().zip(tokens).filter(|(_, tokens)| **tokens > 0);
                    for id in with_tokens.filter_map(|(id, _)| today(*id)) {
                        if !held.once.insert(id) && !has_parts {
                            held.again.insert(id);
                        }
                    }
                    Ok(())
                };
                self.read_files("docs.lance", &[crate::model::ROW_ID, NUM_TOKEN_COL], count).await?;
            }
            IndexKind::NGram => {
                let mut stored = RoaringTreemap::new();
                let unite = |batch: &RecordBatch, _| {
                    for postings in batch.column(0).as_binary_opt::<i32>().ok_or_else(unexpected)?.iter().flatten() {
                        stored |= RoaringTreemap::deserialize_from(postings)?;
                    }
                    Ok(())
                };
                self.read_files("ngram_postings.lance", &["posting_list"], unite).await?;
                held.once.extend(stored.into_iter().filter_map(today));
            }
            _ => {
                let note = |batch: &RecordBatch, _| {
                    held.once.extend(ids_in(batch.column(0))?.iter().filter_map(|id| today(*id)));
                    Ok(())
                };
                self.read_files("page_data.lance", &["ids"], note).await?;
            }
        }
        Ok(held)
    }

    /// A BTREE holds every row, also those that are NULL. It is checked only where ids are addresses.
    async fn lacks_rows(&self) -> Result<bool> {
        let held = self.held().await?.once;
        let held: HashMap<_, _> = held.bitmaps().collect();
        for position in self.covered() {
            let id = self.rows.snapshot.dataset().fragments()[position].id;
            let live = self.rows.live(position).await?;
            if !held.get(&(id as u32)).map_or(live.is_empty(), |held| live.is_subset(held)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `is_wrong` for any covered row, given its id and its text.
    async fn any_document(&self, mut is_wrong: impl FnMut(u64, Option<&str>) -> bool) -> Result<bool> {
        let mut batches = documents(&self.rows.snapshot, &self.index).await?;
        while let Some(batch) = batches.try_next().await? {
            let mut rows = ids_in(batch.column(0))?.iter().zip(batch.column(1).as_string::<i64>());
            if rows.any(|(id, text)| is_wrong(*id, text)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn lacks_texts(&self) -> Result<bool> {
        let held = self.held().await?.once;
        self.any_document(|id, text| !held.contains(id) && text.is_some_and(has_ngram)).await
    }

    /// The index must hold each row that has a word exactly once, and no other.
    async fn has_wrong_documents(&self) -> Result<bool> {
        let held = self.held().await?;
        let mut tokenizer = self.index.tokenizer(&self.rows.snapshot).await?;
        let is_wrong = |id: u64, text: Option<&str>| {
            let has_word = text.is_some_and(|text| tokenizer.token_stream_for_doc(text).advance());
            held.again.contains(id) || held.once.contains(id) != has_word
        };
        self.any_document(is_wrong).await
    }

    /// None for a column within a struct, whose index no scan asks.
    fn column(&self) -> Option<usize> {
        self.rows.snapshot.dataset().schema().fields.iter().position(|field| field.id == self.index.field_id)
    }

    fn source(&self, position: usize) -> Option<u128> {
        Some(self.rows.layout.source(&self.rows.snapshot, position, self.column()?))
    }

    fn source_in(&self, other: &Snapshot, fragment: u64) -> Option<u128> {
        let column = other.dataset().schema().fields.iter().position(|field| field.id == self.index.field_id)?;
        let layout = Layout::of(other);
        Some(layout.source(other, *layout.positions.get(&fragment)?, column))
    }

    /// For lists of texts or vectors, whose index cannot be compared: whether a fragment that it covers has other
    /// files for the column than it had when the index was built.
    async fn has_rewritten_list(&self) -> Result<bool> {
        let snapshot = &self.rows.snapshot;
        let fragments = self.rows.snapshot.dataset().fragments();
        let is_list =
            |column: &usize| matches!(self.rows.layout.data_type(*column), DataType::List(_) | DataType::LargeList(_));
        let Some(column) = self.column().filter(is_list) else { return Ok(false) };
        let ids = field_ids(&snapshot.dataset().schema().fields[column]);
        for segment in &self.index.segments {
            // A rewrite in place adds a file.
            let is_suspect = |position: &usize| {
                let fragment = &fragments[*position];
                segment.fragment_bitmap.as_ref().is_some_and(|covered| covered.contains(fragment.id as u32))
                    && fragment.files.iter().skip(1).any(|file| file.fields.iter().any(|id| ids.contains(id)))
            };
            let suspects: Vec<_> = (0..fragments.len()).filter(is_suspect).collect();
            if suspects.is_empty() {
                continue;
            }
            let built_on = snapshot.timeline.find(Some(segment.dataset_version)).await?;
            for position in suspects {
                let fragment = &fragments[position];
                let is_rewritten = match built_on.as_ref().and_then(|built_on| self.source_in(built_on, fragment.id)) {
                    Some(then) => Some(then) != self.source(position),
                    None => fragment.files.iter().any(|file| file.fields.contains(&TOMBSTONE_FIELD_ID)),
                };
                if is_rewritten {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Compares the fragments that `known` has not seen.
    async fn lacks_labels(&self, known: Option<&Verdict>) -> Result<bool> {
        let (Some(column), snapshot) = (self.column(), &self.rows.snapshot) else { return Ok(false) };
        let is_new = |source: u128| known.is_none_or(|known| !known.sources.contains(&source));
        let mut labelled = HashMap::<ScalarValue, RoaringTreemap>::new();
        for position in self.covered().into_iter().filter(|position| self.source(*position).is_some_and(is_new)) {
            let fragment = snapshot.dataset().fragments()[position].id;
            let addresses =
                Vec::from_iter(self.rows.live(position).await?.iter().map(|row| crate::read::address(fragment, row)));
            for some in addresses.chunks(ROWS_AT_ONCE) {
                let arrays = self.rows.take(some, &[column, self.rows.layout.row_id()]).await?;
                let lists = ScalarValue::convert_array_to_scalar_vec(&arrays[0])?;
                for (labels, id) in lists.into_iter().zip(ids_in(&arrays[1])?) {
                    for label in labels.into_iter().flatten().filter(|label| !label.is_null()) {
                        labelled.entry(label).or_default().insert(*id);
                    }
                }
            }
        }
        for (label, mut missing) in labelled {
            let query = LabelListQuery::HasAnyLabel(vec![label]);
            for segment in &self.index.segments {
                let opened = self.index.open_scalar(snapshot, segment).await?;
                let (SearchResult::Exact(found) | SearchResult::AtMost(found) | SearchResult::AtLeast(found)) =
                    opened.search(&query, &NoOpMetricsCollector).await?;
                let found = found.selected_rows();
                missing = missing.into_iter().filter(|id| !found.contains(*id)).collect();
            }
            if !missing.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
