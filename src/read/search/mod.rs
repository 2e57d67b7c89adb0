//! Vector, text and hybrid search: find the best rows' ids, then read the wanted columns of those alone.

mod direct;
mod text;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float32Array, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Float32Type, Schema, SchemaRef, UInt64Type};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as FusionResult;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use lance::dataset::scanner::{RowAddrMask, RowAddrTreeMap, Scanner};
use tokio::sync::OnceCell;

use super::scan::{Predicate, SMALL_TABLE_ROWS};
use super::source::{SourceExec, predicate_text, properties};
use super::{IndexInfo, Reader, Rows, Scan, ScanExec, Share, described, indexes_of};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::ROW_ID;
use crate::model::types::conform;
use crate::model::{Name, SearchKind, SearchRequest};
use crate::resources::Use;
use crate::snapshot::Snapshot;
use direct::Whole;
use text::TextSearch;
pub use vector::Shape;
use vector::VectorSearch;

/// Each side of a hybrid search ranks at least this many rows, so that its first pages share one order.
const LEAST_FUSED_ROWS: usize = 100;
const SHORT_CANDIDATES: usize = 2000;
/// In Lance's heap and result, and in our lists.
const HIT_BYTES: usize = 96;

#[derive(Clone, Copy)]
struct Hit {
    id: u64,
    /// A distance, or a score with its sign turned: less is better.
    rank: f32,
    query: i32,
}

impl Hit {
    fn best_first(&self, other: &Self) -> std::cmp::Ordering {
        self.rank.total_cmp(&other.rank).then(self.id.cmp(&other.id))
    }
}

/// A request that was checked against its table.
pub struct Search {
    rows: Rows,
    request: SearchRequest,
    filter: Option<Expr>,
    use_indexes: bool,
    vector: Option<VectorSearch>,
    text: Option<TextSearch>,
    /// The table's columns, then those that the search adds.
    pub schema: SchemaRef,
    /// How many of them are the table's.
    pub table_columns: usize,
}

/// The field that `name` means, which may be nested, with its path.
fn field_named<'a>(snapshot: &'a Snapshot, name: &str) -> Result<(&'a lance_core::datatypes::Field, String)> {
    let schema = snapshot.dataset().schema();
    let names = schema.fields.iter().map(|field| field.name.as_str());
    let top = Name::loose(name).column(names).map(|stored| schema.fields.iter().find(|field| field.name == stored));
    let field = top
        .or_else(|missing| schema.field(name).map(Some).ok_or(missing))?
        .ok_or_else(|| Error::internal("a column vanished"))?;
    Ok((field, schema.field_path(field.id)?))
}

/// The best `wanted` hits, with ties broken by row id. Lance breaks them at will, so all that tie are fetched.
/// `fetch` gets how many hits to give, and once that is known, the worst rank that matters.
async fn best<F: Future<Output = Result<Vec<Hit>>>>(
    wanted: usize,
    first_try: usize,
    fetch: impl Fn(usize, Option<f32>) -> F,
) -> Result<Vec<Hit>> {
    let mut count = first_try;
    let mut last = None;
    loop {
        let mut hits = fetch(count, last).await?;
        hits.sort_unstable_by(Hit::best_first);
        if count == wanted || hits.len() < count || hits[wanted - 1].rank < hits[hits.len() - 1].rank {
            hits.truncate(wanted);
            return Ok(hits);
        }
        count = count.saturating_mul(32);
        last = Some(hits[wanted - 1].rank);
    }
}

fn hits_in(batch: &RecordBatch, column: &str, sign: f32) -> Result<Vec<Hit>> {
    let ids = batch.column_by_name(ROW_ID).and_then(|ids| ids.as_primitive_opt::<UInt64Type>());
    let ranks = batch.column_by_name(column).and_then(|ranks| ranks.as_primitive_opt::<Float32Type>());
    let (ids, ranks) = ids.zip(ranks).ok_or_else(|| Error::internal("a search returned other columns"))?;
    let hit = |(id, rank): (Option<u64>, Option<f32>)| {
        Some(Hit { id: id?, rank: sign * rank.filter(|rank| !rank.is_nan())?, query: 0 })
    };
    Ok(ids.iter().zip(ranks).filter_map(hit).collect())
}

async fn hits_of(scanner: &mut Scanner, column: &str, sign: f32) -> Result<Vec<Hit>> {
    let mut batches = scanner.empty_project()?.with_row_id().try_into_stream().await?;
    let mut hits = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        hits.extend(hits_in(&batch, column, sign)?);
    }
    Ok(hits)
}

struct LiveRows(RowAddrMask);

impl LiveRows {
    async fn of(rows: &Rows) -> Result<Self> {
        let mut ids = RowAddrTreeMap::new();
        for position in 0..rows.snapshot.dataset().fragments().len() {
            ids.extend(rows.row_ids(position, &Vec::from_iter(rows.live(position).await?)).await?);
        }
        Ok(Self(RowAddrMask::from_allowed(ids)))
    }
}

/// The rows that a search may find.
struct Among<'a> {
    snapshot: &'a Snapshot,
    mask: Option<RowAddrMask>,
}

impl Among<'_> {
    fn scanner(&self) -> Scanner {
        let mut scanner = self.snapshot.dataset().scan();
        scanner.prefilter(true);
        self.mask.clone().map(|mask| scanner.with_row_id_prefilter(mask));
        scanner
    }

    fn whole<'a>(&'a self, index: &'a IndexInfo) -> Option<Whole<'a>> {
        self.mask.is_none().then(|| Whole::of(self.snapshot, index))?
    }
}

impl Search {
    /// `filter` is the request's, planned against the table's columns.
    pub async fn new(
        reader: &Arc<Reader>,
        snapshot: &Snapshot,
        request: SearchRequest,
        filter: Option<Expr>,
        with_row_ids: bool,
        use_indexes: bool,
    ) -> Result<Self> {
        let rows = reader.rows(snapshot);
        let indexes = indexes_of(snapshot).await?;
        let vector = match &request.vector {
            Some(query) => Some(VectorSearch::new(&rows, &indexes, query).await?),
            None => None,
        };
        let text = match &request.text {
            Some(query) => Some(TextSearch::new(&rows, &indexes, query).await?),
            None => None,
        };
        let table = if with_row_ids { &rows.layout.with_row_ids } else { &rows.layout.schema };
        let schema = Self::result_schema(table, request.kind, vector.as_ref().is_some_and(|vector| vector.is_batch))?;
        let mut metadata = HashMap::from([("lance.version".to_string(), snapshot.version().to_string())]);
        metadata.extend(snapshot.timeline.branch.clone().map(|branch| ("lance.branch".into(), branch)));
        Ok(Self {
            table_columns: table.fields().len(),
            schema: schema.with_metadata(metadata).into(),
            rows,
            request,
            filter,
            use_indexes,
            vector,
            text,
        })
    }

    pub fn result_schema(table: &Schema, kind: SearchKind, is_batch: bool) -> Result<Schema> {
        let rank =
            Field::new(if kind == SearchKind::Vector { "_distance" } else { "_score" }, DataType::Float32, false);
        let added: Vec<_> =
            std::iter::once(rank).chain(is_batch.then(|| Field::new("_query_index", DataType::Int32, false))).collect();
        if let Some(taken) = added.iter().find(|field| table.index_of(field.name()).is_ok()) {
            let message = format!("the table has a column '{}', which {} adds; rename it", taken.name(), kind.name());
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
        Ok(Schema::new(table.fields().iter().cloned().chain(added.into_iter().map(Arc::new)).collect::<Vec<_>>()))
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.rows.snapshot
    }

    pub fn most_rows(&self) -> usize {
        self.request.top_k * self.vector.as_ref().map_or(1, VectorSearch::query_count)
    }

    /// Whether it wants few rows, of a small table or through an index.
    pub fn is_short(&self) -> bool {
        let is_indexed = self.vector.as_ref().is_none_or(VectorSearch::is_indexed);
        self.request.candidates() <= SHORT_CANDIDATES && (is_indexed || self.rows.table_rows() <= SMALL_TABLE_ROWS)
    }

    /// For the hits, from their ranking until the last is read.
    fn reserve(&self) -> Result<MemoryReservation> {
        let queries = self.vector.as_ref().map_or(1, VectorSearch::query_count);
        let candidates = self.request.candidates().min(self.rows.table_rows().saturating_mul(queries));
        let reserved = Use::Values.reservation();
        if candidates > SHORT_CANDIDATES {
            reserved.try_grow(candidates.saturating_mul(HIT_BYTES))?;
        }
        Ok(reserved)
    }

    /// Our own scan evaluates the filter, so that it means here what it means in a WHERE.
    async fn prefilter(&self) -> Result<Option<RowAddrMask>> {
        let Some(filter) = self.filter.clone().filter(|_| self.request.prefilter) else { return Ok(None) };
        let columns = vec![self.rows.layout.row_id()];
        let scan =
            Scan { columns, filters: vec![filter], limit: None, use_indexes: self.use_indexes, share: Share::ALL };
        let mut batches = ScanExec::new(&self.rows.reader, &self.rows.snapshot, scan).await?.batches(0);
        let mut allowed = RowAddrTreeMap::new();
        while let Some(batch) = batches.try_next().await? {
            allowed.extend(batch.column(0).as_primitive::<UInt64Type>().values());
        }
        Ok(Some(RowAddrMask::from_allowed(allowed)))
    }

    async fn rankings(&self, mask: Option<RowAddrMask>, depth: usize) -> Result<Vec<Vec<Hit>>> {
        let among = Among { snapshot: &self.rows.snapshot, mask };
        let mut rankings = match &self.vector {
            Some(vector) => vector.rankings(&among, depth).await?,
            None => Vec::new(),
        };
        if let Some(text) = &self.text {
            rankings.push(text.ranking(&among, depth).await?);
        }
        Ok(rankings)
    }

    /// The page of hits, each with its row's address.
    async fn hits(&self) -> Result<Vec<(Hit, u64)>> {
        let request = &self.request;
        let mask = self.prefilter().await?;
        if self.rows.snapshot.dataset().fragments().is_empty()
            || mask.as_ref().is_some_and(|mask| mask.max_len() == Some(0))
        {
            return Ok(Vec::new());
        }
        let least = if request.kind == SearchKind::Hybrid { LEAST_FUSED_ROWS } else { 0 };
        let depth = least.max(request.top_k + request.offset);
        // An index keeps the rows of fragments that are gone, and in some cases Lance fails to hide them. Once one
        // has shown, the searches of this version are held to its live rows.
        let live = self.rows.snapshot.derived(OnceCell::<LiveRows>::new);
        let mask = mask.or_else(|| live.get().map(|live| live.0.clone()));
        let is_open = mask.is_none();
        let mut rankings = self.rankings(mask, depth).await?;
        let ids: Vec<_> = rankings.iter().flatten().map(|hit| hit.id).collect();
        let is_present = |address: u64| self.rows.layout.positions.contains_key(&(address >> 32));
        if is_open && !self.rows.addresses(&ids).await?.into_iter().all(|address| address.is_some_and(is_present)) {
            let live = live.get_or_try_init(|| Box::pin(LiveRows::of(&self.rows))).await?;
            rankings = Box::pin(self.rankings(Some(live.0.clone()), depth)).await?;
        }
        if request.kind == SearchKind::Hybrid {
            rankings = vec![fused(&rankings, request.rrf_k)];
        }
        let page =
            rankings.into_iter().flat_map(|ranking| ranking.into_iter().skip(request.offset).take(request.top_k));
        let hits: Vec<_> = page.collect();
        let addresses = self.rows.addresses(&hits.iter().map(|hit| hit.id).collect::<Vec<_>>()).await?;
        hits.into_iter()
            .zip(addresses)
            .map(|(hit, address)| Ok((hit, address.ok_or_else(super::rows::lost_row)?)))
            .collect()
    }

    async fn batch(&self, mut hits: Vec<(Hit, u64)>, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let addresses = |hits: &[(Hit, u64)]| hits.iter().map(|(_, address)| *address).collect::<Vec<_>>();
        if let (false, Some(test)) =
            (self.request.prefilter, Predicate::of(self.filter.as_slice(), &self.rows.layout.with_row_ids)?)
        {
            let arrays = self.rows.take(&addresses(&hits), &test.columns).await?;
            hits =
                test.keeps(test.predicate.as_ref(), &arrays, hits.len())?.set_indices().map(|row| hits[row]).collect();
        }
        let stored: Vec<_> = columns.iter().copied().filter(|column| *column < self.table_columns).collect();
        let read: HashMap<_, _> =
            stored.iter().copied().zip(self.rows.take(&addresses(&hits), &stored).await?).collect();
        let sign = if self.request.kind == SearchKind::Vector { 1.0 } else { -1.0 };
        let array = |column: &usize| match column.checked_sub(self.table_columns) {
            None => read[column].clone(),
            Some(0) => {
                Arc::new(Float32Array::from_iter_values(hits.iter().map(|(hit, _)| sign * hit.rank))) as ArrayRef
            }
            Some(_) => Arc::new(Int32Array::from_iter_values(hits.iter().map(|(hit, _)| hit.query))),
        };
        conform(&columns.iter().map(array).collect::<Vec<_>>(), hits.len(), schema)
    }

    /// The best row comes first. `schema` is that of `columns`.
    pub fn batches(self: Arc<Self>, columns: Vec<usize>, schema: SchemaRef) -> Batches {
        let start = async move {
            let stored: Vec<_> = columns.iter().copied().filter(|column| *column < self.table_columns).collect();
            let reserved = self.reserve()?;
            let chunks: Vec<_> = self.hits().await?.chunks(self.rows.batch_rows(&stored)).map(<[_]>::to_vec).collect();
            let shared = Arc::new((self, columns, schema, reserved));
            Ok::<_, Error>(futures::stream::iter(chunks).then(move |hits| {
                let shared = shared.clone();
                async move { shared.0.batch(hits, &shared.1, &shared.2).await }
            }))
        };
        futures::stream::once(start).try_flatten().boxed()
    }
}

/// Reciprocal rank fusion.
fn fused(rankings: &[Vec<Hit>], constant: usize) -> Vec<Hit> {
    let mut scores = HashMap::<u64, f64>::new();
    for (place, hit) in rankings.iter().flat_map(|ranking| ranking.iter().enumerate()) {
        *scores.entry(hit.id).or_default() += 1.0 / (constant + place + 1) as f64;
    }
    let mut scores = Vec::from_iter(scores);
    scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    scores.into_iter().map(|(id, score)| Hit { id, rank: -score as f32, query: 0 }).collect()
}

/// What a statement sees of a search.
pub struct SearchTable(pub Arc<Search>);

impl std::fmt::Debug for SearchTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.request.kind.name())
    }
}

#[async_trait]
impl TableProvider for SearchTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let search = self.0.clone();
        let columns = projection.cloned().unwrap_or_else(|| (0..search.schema.fields().len()).collect());
        let schema = Arc::new(search.schema.project(&columns)?);
        let snapshot = &search.rows.snapshot;
        let parts = search
            .vector
            .iter()
            .map(|vector| vector.describe(snapshot))
            .chain(search.text.iter().map(|text| text.describe(snapshot)));
        let description = format!(
            "{}, {}, top_k={}, projection=[{}]{}",
            described(snapshot),
            parts.collect::<Vec<_>>().join(", "),
            search.request.top_k,
            Vec::from_iter(crate::model::types::names(&schema)).join(", "),
            predicate_text(search.filter.as_slice()),
        );
        let rows = Some(search.most_rows());
        let properties = properties(schema.clone(), 1);
        let is_short = search.is_short();
        let start = Box::new(move |_| search.clone().batches(columns.clone(), schema.clone()));
        Ok(Arc::new(SourceExec { name: "LanceSearch", description, properties, rows, is_short, request: None, start }))
    }
}
