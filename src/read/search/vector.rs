//! Nearest neighbours, through the index that has the right metric or else by comparing every row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::datatypes::{DataType, Field, Float64Type};
use futures::{StreamExt, TryStreamExt};
use lance_index::vector::{DEFAULT_QUERY_PARALLELISM, Query};
use lance_linalg::distance::DistanceType;

use super::{Among, Hit, best, field_named, hits_of};
use crate::error::{Error, Result};
use crate::model::types::strict_cast;
use crate::model::{Metric, QueryVectors, VectorQuery};
use crate::read::{IndexInfo, IndexKind, Rows};
use crate::snapshot::Snapshot;

const QUERIES_AT_ONCE: usize = 4;

impl From<Metric> for DistanceType {
    fn from(metric: Metric) -> Self {
        match metric {
            Metric::L2 => Self::L2,
            Metric::Cosine => Self::Cosine,
            Metric::Dot => Self::Dot,
            Metric::Hamming => Self::Hamming,
        }
    }
}

/// What a column of vectors holds.
pub struct Shape {
    pub element: DataType,
    pub dimension: usize,
    /// Each row has several vectors.
    pub is_multi: bool,
}

impl Shape {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::FixedSizeList(item, length)
                if item.data_type().is_floating() || matches!(item.data_type(), DataType::UInt8 | DataType::Int8) =>
            {
                Some(Self { element: item.data_type().clone(), dimension: *length as usize, is_multi: false })
            }
            DataType::List(item) => {
                Self::of(item.data_type()).filter(|inner| !inner.is_multi).map(|inner| Self { is_multi: true, ..inner })
            }
            _ => None,
        }
    }

    /// Lance panics on a query of another type than the column's.
    fn query(&self, column: &str, vectors: &[Vec<f64>], metric: DistanceType) -> Result<ArrayRef> {
        if let Some(wrong) = vectors.iter().find(|vector| vector.len() != self.dimension) {
            let message = format!(
                "the query vector's dimension is {}, and column '{column}' needs {}",
                wrong.len(),
                self.dimension
            );
            return Err(Error::invalid(message));
        }
        if metric == DistanceType::Cosine && vectors.iter().any(|vector| vector.iter().all(|value| *value == 0.0)) {
            return Err(Error::invalid("a query vector of zeros has no cosine distance; use another vector or metric"));
        }
        let values = Float64Array::from(vectors.concat());
        let narrowed = arrow::compute::cast(&values, &self.element)?;
        let fits = |(given, kept): (&f64, Option<f64>)| {
            kept.is_some_and(|kept| if self.element.is_floating() { kept.is_finite() } else { kept == *given })
        };
        let widened = strict_cast(&narrowed, &DataType::Float64)?;
        if let Some((value, _)) =
            values.values().iter().zip(widened.as_primitive::<Float64Type>()).find(|pair| !fits(*pair))
        {
            return Err(Error::invalid(format!(
                "the query vector's value {value:?} does not fit column '{column}', which holds {}",
                self.element
            )));
        }
        let item = Field::new_list_field(self.element.clone(), true).into();
        Ok(if self.is_multi {
            Arc::new(FixedSizeListArray::try_new(item, self.dimension as i32, narrowed, None)?)
        } else {
            narrowed
        })
    }
}

/// A vector query that was checked against its table.
pub struct VectorSearch {
    request: VectorQuery,
    path: String,
    queries: Vec<ArrayRef>,
    metric: DistanceType,
    /// Or why there is none.
    index: Result<Arc<IndexInfo>, &'static str>,
    /// Lance looks only at a column's first index, unless it is told the segments and the fragments.
    fragments: Option<Vec<lance_table::format::Fragment>>,
    is_graph: bool,
    pub is_batch: bool,
}

fn chosen_column(snapshot: &Snapshot, column: Option<&str>) -> Result<(i32, String, Shape)> {
    let mut vectors = snapshot.dataset().schema().fields.iter().filter(|field| Shape::of(&field.data_type()).is_some());
    let name = match (column, vectors.next(), vectors.next()) {
        (Some(name), ..) => name,
        (None, Some(only), None) => &only.name,
        (None, Some(first), Some(second)) => {
            return Err(Error::invalid(format!(
                "both '{}' and '{}' hold vectors; name the column to search",
                first.name, second.name
            )));
        }
        (None, None, _) => return Err(Error::invalid("the table has no vector column, such as FLOAT[384]")),
    };
    let (field, path) = field_named(snapshot, name)?;
    let shape = Shape::of(&field.data_type()).ok_or_else(|| {
        Error::invalid(format!(
            "column '{name}' has the type {}; a vector column is a fixed-size list of floats or bytes",
            field.data_type()
        ))
    })?;
    Ok((field.id, path, shape))
}

impl VectorSearch {
    pub async fn new(rows: &Rows, indexes: &[Arc<IndexInfo>], request: &VectorQuery) -> Result<Self> {
        let snapshot = &rows.snapshot;
        let (field_id, path, shape) = chosen_column(snapshot, request.column.as_deref())?;
        let is_bytes = shape.element == DataType::UInt8;
        let mut metric = request.metric.map(DistanceType::from);
        if metric.is_some_and(|metric| (metric == DistanceType::Hamming) != is_bytes) {
            let cure = if is_bytes { "use hamming" } else { "hamming is for uint8; use l2, cosine or dot" };
            return Err(Error::invalid(format!(
                "that metric does not fit column '{path}', which holds {}: {cure}",
                shape.element
            )));
        }
        let mut index = Err("the column has no vector index");
        let mut fragments = None;
        let mut is_graph = false;
        let on_column = indexes
            .iter()
            .filter(|index| index.field_id == field_id && matches!(index.kind, IndexKind::Vector | IndexKind::Other));
        for (position, candidate) in on_column.enumerate().collect::<Vec<_>>() {
            let Some(segment) = candidate
                .segments
                .iter()
                .find(|segment| segment.fragment_bitmap.as_ref().is_none_or(|ids| !ids.is_empty()))
            else {
                index = Err("the index covers no rows");
                continue;
            };
            let opened = candidate.open_vector(snapshot, segment).await?;
            if *metric.get_or_insert(opened.metric_type()) != opened.metric_type() {
                index = Err("no index has this metric");
                continue;
            }
            if rows.reader.is_damaged(snapshot, candidate).await? {
                index = Err("the index is damaged");
                continue;
            }
            index = if candidate.covered.is_empty() { Err("the index covers no rows") } else { Ok(candidate.clone()) };
            fragments = (position > 0).then(|| snapshot.dataset().fragments().to_vec());
            is_graph = opened.index_type().to_string().contains("HNSW");
            break;
        }
        let metric = metric.unwrap_or(if is_bytes { DistanceType::Hamming } else { DistanceType::L2 });
        let queries = match (&request.vectors, shape.is_multi) {
            (QueryVectors::One(vector), _) => vec![shape.query(&path, std::slice::from_ref(vector), metric)?],
            (QueryVectors::Matrix(vectors), true) => vec![shape.query(&path, vectors, metric)?],
            (QueryVectors::Batch(vectors), false) => {
                vectors.chunks(1).map(|one| shape.query(&path, one, metric)).collect::<Result<_>>()?
            }
            (QueryVectors::Matrix(_), false) => {
                return Err(Error::invalid(format!(
                    "column '{path}' has one vector a row; give several queries as 'query_vectors'"
                )));
            }
            (QueryVectors::Batch(_), true) => {
                return Err(Error::invalid(format!(
                    "column '{path}' has several vectors a row; give one query's as the matrix 'query_vector'"
                )));
            }
        };
        let index = if request.use_index { index } else { Err("use_index is false") };
        let is_batch = matches!(request.vectors, QueryVectors::Batch(_));
        Ok(Self { request: request.clone(), path, queries, metric, index, fragments, is_graph, is_batch })
    }

    pub fn describe(&self, snapshot: &Snapshot) -> String {
        match &self.index {
            Ok(index) => format!(
                "metric={}, lanceIndex={}, lanceUnindexedFragments={}",
                self.metric,
                index.name,
                index.unindexed(snapshot).fragments
            ),
            Err(reason) => format!("metric={}, lanceIndex=none, lanceNoIndexReason={reason}", self.metric),
        }
    }

    pub fn is_indexed(&self) -> bool {
        self.index.is_ok()
    }

    pub fn query_count(&self) -> usize {
        self.queries.len()
    }

    /// The search as an index takes it, if it asks for nothing more than to look into so many partitions.
    fn plain_query(&self, key: &ArrayRef, count: usize) -> Option<Query> {
        let request = &self.request;
        let is_plain = !self.is_graph && request.refine_factor.is_none() && key.data_type().is_floating();
        request.nprobes.filter(|_| is_plain).map(|probes| Query {
            column: self.path.clone(),
            key: key.clone(),
            k: count,
            lower_bound: request.lower_bound.map(|bound| bound as f32),
            upper_bound: request.upper_bound.map(|bound| bound as f32),
            minimum_nprobes: probes,
            maximum_nprobes: Some(probes),
            search_effort: 0.5,
            ef: None,
            refine_factor: None,
            metric_type: Some(self.metric),
            use_index: true,
            query_parallelism: DEFAULT_QUERY_PARALLELISM,
            dist_q_c: 0.0,
            approx_mode: Default::default(),
        })
    }

    async fn fetch(&self, among: &Among<'_>, query: &ArrayRef, count: usize) -> Result<Vec<Hit>> {
        let whole = self.index.as_ref().ok().and_then(|index| among.whole(index));
        if let Some((whole, query)) = whole.zip(self.plain_query(query, count)) {
            return whole.nearest(query).await;
        }
        let request = &self.request;
        let mut scanner = among.scanner();
        if let (Ok(index), Some(fragments)) = (&self.index, &self.fragments) {
            scanner
                .with_fragments(fragments.clone())
                .with_index_segments(index.segments.iter().map(|segment| segment.uuid).collect())?;
        }
        scanner.nearest(&self.path, query, count)?.distance_metric(self.metric).use_index(self.index.is_ok());
        scanner.distance_range(
            request.lower_bound.map(|bound| bound as f32),
            request.upper_bound.map(|bound| bound as f32),
        );
        request.nprobes.map(|count| scanner.nprobes(count));
        request.refine_factor.map(|factor| scanner.refine(factor as u32));
        request.ef.map(|candidates| scanner.ef(candidates));
        hits_of(&mut scanner, "_distance", 1.0).await
    }

    /// One for each query.
    pub async fn rankings(&self, among: &Among<'_>, depth: usize) -> Result<Vec<Vec<Hit>>> {
        // Refining and graphs weigh more candidates when asked for more rows, so they are asked for exactly these.
        let is_approximate = self.index.is_ok()
            && (self.is_graph || self.request.refine_factor.is_some() || self.queries[0].data_type().is_nested());
        let rank = |number: usize| async move {
            let fetch = |count, _| self.fetch(among, &self.queries[number], count);
            let hits = best(depth, depth + usize::from(!is_approximate), fetch).await?;
            Ok(hits.into_iter().map(|hit| Hit { query: number as i32, ..hit }).collect())
        };
        futures::stream::iter(0..self.queries.len()).map(rank).buffered(QUERIES_AT_ONCE).try_collect().await
    }
}
