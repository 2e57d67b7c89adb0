//! Vector, text and hybrid search: find the best rows' ids, then read the wanted columns of those alone.

mod allowed;
mod column;
mod confined;
mod groups;
mod hits;
mod reach;
mod recall;
mod table;
mod text;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Expr;
use futures::{FutureExt, StreamExt, TryStreamExt};

pub use recall::{Recall, Trial};
pub use table::SearchTable;
pub use vector::{Shape, declared_metric, vector_column};

use super::scan::{Predicate, SMALL_TABLE_ROWS};
use super::{Portion, Reader, Rows, indexes_of};
use crate::dialect::only_shown;
use crate::error::{Error, Kind, Result};
use crate::model::types::{conform, names};
use crate::model::{Batches, Name, SearchKind, SearchRequest};
use crate::resources::Use;
use crate::snapshot::Snapshot;
use allowed::Kept;
use confined::Confined;
use groups::Groups;
use hits::{HIT_BYTES, Hit, fused, in_stages};
use text::TextSearch;
use vector::VectorSearch;

/// Each side of a hybrid search ranks so many rows for its first pages.
const FIRST_FUSED_ROWS: usize = 100;
const SHORT_CANDIDATES: usize = 2000;

/// A column that a search adds to the table's.
#[derive(Clone, Copy)]
pub enum Added {
    Distance,
    Score,
    QueryIndex,
    /// Of a hybrid search's two sides.
    VectorDistance,
    TextScore,
}

impl Added {
    pub fn by(kind: SearchKind, is_batch: bool, with_scores: bool) -> &'static [Self] {
        match kind {
            SearchKind::Vector if is_batch => &[Self::Distance, Self::QueryIndex],
            SearchKind::Vector => &[Self::Distance],
            SearchKind::Hybrid if with_scores => &[Self::Score, Self::VectorDistance, Self::TextScore],
            SearchKind::Hybrid | SearchKind::Text => &[Self::Score],
        }
    }

    fn field(self) -> Field {
        match self {
            Self::Distance => Field::new("_distance", DataType::Float32, false),
            Self::Score => Field::new("_score", DataType::Float32, false),
            Self::QueryIndex => Field::new("_query_index", DataType::Int32, false),
            Self::VectorDistance => Field::new("_distance", DataType::Float32, true),
            Self::TextScore => Field::new("_text_score", DataType::Float32, true),
        }
    }

    fn values(self, rows: &[Found]) -> ArrayRef {
        let floats = |value: fn(&Found) -> Option<f32>| Arc::new(rows.iter().map(value).collect::<Float32Array>());
        match self {
            Self::Distance => floats(|row| Some(row.hit.rank)),
            Self::Score => floats(|row| Some(-row.hit.rank)),
            Self::QueryIndex => Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.query))),
            Self::VectorDistance => floats(|row| row.sides.distance),
            Self::TextScore => floats(|row| row.sides.score),
        }
    }
}

/// What the two sides of a hybrid search gave a row.
#[derive(Clone, Copy, Default)]
struct Sides {
    distance: Option<f32>,
    score: Option<f32>,
}

/// A row of the result.
#[derive(Clone, Copy)]
struct Found {
    hit: Hit,
    query: i32,
    sides: Sides,
}

/// The first rows in the order of the pages.
struct Rankings {
    /// One for each query.
    each: Vec<Vec<Hit>>,
    sides: HashMap<u64, Sides>,
}

/// A request that was checked against its table.
pub struct Search {
    /// Without the columns that a policy hides.
    rows: Rows,
    confined: Option<Confined>,
    request: SearchRequest,
    filter: Option<Expr>,
    use_indexes: bool,
    vector: Option<VectorSearch>,
    text: Option<TextSearch>,
    groups: Option<Groups>,
    added: &'static [Added],
    /// The table's columns, then those that the search adds.
    pub schema: SchemaRef,
    /// How many of them are the table's.
    pub table_columns: usize,
}

impl Search {
    /// `filter` is the request's, planned against the table's columns.
    pub async fn new(
        reader: &Arc<Reader>,
        portion: &Portion,
        request: SearchRequest,
        filter: Option<Expr>,
        with_row_ids: bool,
        use_indexes: bool,
    ) -> Result<Self> {
        let snapshot = &portion.narrowed();
        let rows = reader.rows(snapshot);
        let mut indexes = indexes_of(&portion.whole).await?.to_vec();
        indexes.retain(|index| snapshot.dataset().schema().field_by_id(index.field_id).is_some());
        let vector = match &request.vector {
            Some(query) => Some(VectorSearch::new(&rows, &indexes, query).await?),
            None => None,
        };
        let text = match &request.text {
            Some(query) => Some(TextSearch::new(&rows, &indexes, query).await?),
            None => None,
        };
        let table = if with_row_ids { &rows.layout.with_row_ids } else { &rows.layout.schema };
        let confined = portion.restriction.clone();
        let confined = confined.map(|restriction| Confined { whole: reader.rows(&portion.whole), restriction });
        let groupable = if confined.is_some() { &rows.layout.schema } else { table };
        let grouped_by =
            request.group_by.as_ref().map(|name| Name::loose(name).column(names(groupable))).transpose()?;
        let groups =
            grouped_by.map(|name| Groups::new(&rows, table.index_of(name)?, request.group_size)).transpose()?;
        if let Some(confined) = &confined {
            let texts = text.iter().flat_map(TextSearch::fields).map(|field| &field.column);
            let searched = vector.iter().map(VectorSearch::column).chain(texts);
            confined.check(
                &request,
                searched.map(|column| table.field(column.position).name().as_str()).chain(grouped_by),
            )?;
        }
        let table = &confined.as_ref().map_or(table.clone(), |confined| confined.restriction.schema(table));
        let is_batch = vector.as_ref().is_some_and(|vector| vector.is_batch);
        let added = Added::by(request.kind, is_batch, request.fusion.with_scores);
        let mut metadata = HashMap::from([("lance.version".to_string(), snapshot.version().to_string())]);
        metadata.extend(snapshot.timeline.branch.clone().map(|branch| ("lance.branch".into(), branch)));
        Ok(Self {
            table_columns: table.fields().len(),
            schema: Self::result_schema(table, request.kind, added)?.with_metadata(metadata).into(),
            rows,
            confined,
            request,
            filter,
            use_indexes,
            vector,
            text,
            groups,
            added,
        })
    }

    pub fn result_schema(table: &Schema, kind: SearchKind, added: &[Added]) -> Result<Schema> {
        let added: Vec<_> = added.iter().map(|column| Arc::new(column.field())).collect();
        if let Some(taken) = added.iter().find(|field| table.fields().find(field.name()).is_some()) {
            let message = format!("the table has a column '{}', which {} adds; rename it", taken.name(), kind.name());
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
        Ok(Schema::new([&table.fields()[..], &added].concat()))
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.rows.snapshot
    }

    fn query_count(&self) -> usize {
        self.vector.as_ref().map_or(1, VectorSearch::query_count)
    }

    pub fn most_rows(&self) -> usize {
        self.request.top_k * self.query_count()
    }

    /// Whether it wants few rows, of a small table or through an index.
    pub fn is_short(&self) -> bool {
        let is_quick = self.vector.as_ref().is_none_or(|vector| vector.index().is_ok())
            && self.text.as_ref().is_none_or(|text| text.is_quick() && self.confined.is_none());
        self.request.candidates() <= SHORT_CANDIDATES && (is_quick || self.rows.table_rows() <= SMALL_TABLE_ROWS)
    }

    async fn rankings(&self, kept: &Option<Arc<Kept>>, depth: usize) -> Result<Rankings> {
        let sides = parking_lot::Mutex::new(HashMap::<u64, Sides>::new());
        let each = match (&self.vector, &self.text) {
            (Some(vector), Some(text)) => {
                let sides = &sides;
                let stage = |count| async move {
                    let (mut by_vector, by_text) =
                        futures::try_join!(vector.rankings(kept, count), text.ranking(kept.as_deref(), count))?;
                    let mut by_vector = by_vector.remove(0);
                    by_vector.sort_unstable_by(Hit::best_first);
                    let best = fused(&by_vector, &by_text, self.request.fusion, count);
                    // A row keeps what it had in the stage that placed it.
                    let mut own = HashMap::<u64, Sides>::new();
                    by_vector.iter().for_each(|hit| own.entry(hit.id).or_default().distance = Some(hit.rank));
                    by_text.iter().for_each(|hit| own.entry(hit.id).or_default().score = Some(-hit.rank));
                    let mut sides = sides.lock();
                    for hit in &best {
                        sides.entry(hit.id).or_insert(own[&hit.id]);
                    }
                    Ok(vec![best])
                };
                in_stages(FIRST_FUSED_ROWS, depth, stage).boxed().await?
            }
            (Some(vector), None) => vector.rankings(kept, depth).await?,
            (None, Some(text)) => vec![text.ranking(kept.as_deref(), depth).await?],
            (None, None) => Vec::new(),
        };
        Ok(Rankings { each, sides: sides.into_inner() })
    }

    /// With groups, it goes deeper until enough rows are kept. `reserved` grows with the hits.
    async fn kept_rankings(&self, reserved: &MemoryReservation) -> Result<Rankings> {
        let kept = match (&self.confined, self.filter.clone().filter(|_| self.request.prefilter)) {
            (Some(confined), filter) => confined.kept(filter, self.text.is_some(), self.use_indexes).await?,
            (None, Some(filter)) => Some(Kept::by(filter, &self.rows, self.use_indexes).await?),
            (None, None) => None,
        };
        let kept = kept.map(Arc::new);
        let wanted = self.request.top_k + self.request.offset;
        let mut depth = wanted;
        loop {
            let hits = depth.min(self.rows.table_rows()).saturating_mul(self.query_count());
            if hits > SHORT_CANDIDATES {
                reserved.try_resize(hits.saturating_mul(HIT_BYTES))?;
            }
            let mut rankings = self.rankings(&kept, depth).await?;
            let Some(groups) = &self.groups else { return Ok(rankings) };
            let mut has_enough = true;
            for ranking in &mut rankings.each {
                let is_over = ranking.len() < depth;
                *ranking = groups.best_of(&self.rows, ranking).await?;
                has_enough &= is_over || ranking.len() >= wanted;
            }
            if has_enough {
                return Ok(rankings);
            }
            depth = depth.saturating_mul(4);
        }
    }

    /// For each query in turn, the best row first.
    async fn page(&self, reserved: &MemoryReservation) -> Result<Vec<Found>> {
        if self.rows.snapshot.dataset().fragments().is_empty() {
            return Ok(Vec::new());
        }
        let Rankings { each, sides } = self.kept_rankings(reserved).await?;
        let mut page = Vec::new();
        for (query, ranking) in (0..).zip(each) {
            if self.request.wants_all && ranking.len() >= self.request.offset + self.request.top_k {
                return Err(Error::new(
                    Kind::LimitExceeded,
                    "the search finds as many rows as limits.top_k allows, or more",
                ));
            }
            let mut hits: Vec<_> = ranking.into_iter().skip(self.request.offset).take(self.request.top_k).collect();
            hits.sort_by(Hit::best_first);
            let found = |hit: Hit| Found { hit, query, sides: sides.get(&hit.id).copied().unwrap_or_default() };
            page.extend(hits.into_iter().map(found));
        }
        Ok(page)
    }

    async fn batch(&self, mut found: Vec<Found>, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let mut addresses = self.rows.live_addresses(&Vec::from_iter(found.iter().map(|row| row.hit.id))).await?;
        if !self.request.prefilter
            && let Some(filter) = Predicate::of(self.filter.as_slice(), &self.rows.layout.with_row_ids)?
        {
            let arrays = self.rows.take(&addresses, &filter.columns).await?;
            // A dictionary's other values may be those of hidden rows.
            let arrays = arrays.iter().map(|values| only_shown(values, None)).collect::<Result<Vec<_>, _>>()?;
            let keeps = filter.keeps(&arrays, found.len())?;
            (found, addresses) = keeps.set_indices().map(|row| (found[row], addresses[row])).unzip();
        }
        let stored = self.stored(columns);
        let mut read: HashMap<_, _> = stored.iter().copied().zip(self.rows.take(&addresses, &stored).await?).collect();
        if let Some(confined) = &self.confined {
            for (column, values) in &mut read {
                *values = confined.shown(self.schema.field(*column).name(), values.clone(), &addresses).await?;
            }
        }
        let array = |column: &usize| match column.checked_sub(self.table_columns) {
            None => read[column].clone(),
            Some(added) => self.added[added].values(&found),
        };
        conform(&columns.iter().map(array).collect::<Vec<_>>(), found.len(), schema)
    }

    fn stored(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().copied().filter(|column| *column < self.table_columns).collect()
    }

    /// The best row comes first. `schema` is that of `columns`.
    pub fn batches(self: Arc<Self>, columns: Vec<usize>, schema: SchemaRef) -> Batches {
        let start = async move {
            let reserved = Use::Values.reservation();
            let page = self.page(&reserved).boxed().await?;
            let chunks: Vec<_> = page.chunks(self.rows.batch_rows(&self.stored(&columns))).map(<[_]>::to_vec).collect();
            let shared = Arc::new((self, columns, schema, reserved));
            Ok::<_, Error>(futures::stream::iter(chunks).then(move |found| {
                let shared = shared.clone();
                async move {
                    let (search, columns, schema, _reserved) = &*shared;
                    search.batch(found, columns, schema).await
                }
            }))
        };
        futures::stream::once(start).try_flatten().boxed()
    }
}
