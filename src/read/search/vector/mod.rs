//! Nearest neighbours, through the index that has the right metric or else by comparing every row.
//!
//! With an index, `partitions` finds candidates by their estimated distance, `refine` measures them, and `odds` tells
//! both when to stop. `exact` searches the rows that the index lacks.

mod codes;
mod exact;
mod multi;
mod odds;
mod partitions;
mod refine;
mod shape;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use lance_linalg::distance::DistanceType;

pub use shape::Shape;

use super::allowed::Kept;
use super::column::Column;
use super::hits::{Best, Hit, in_stages};
use super::reach::Reach;
use crate::error::{Error, Result};
use crate::model::{QueryVectors, Tuning, VectorQuery};
use crate::read::{IndexInfo, IndexKind, Rows};
use crate::snapshot::Snapshot;
use exact::{Measure, on_all_cores};
use partitions::Partitions;

const FIRST_STAGE_ROWS: usize = 10;
/// Measuring so few rows is quicker than finding them in an index, and so is measuring four for each that is wanted.
const FEW_ROWS: usize = 1024;
/// Queries go through the partitions in groups that want at most so many rows together.
const GROUP_ROWS: usize = 2560;

/// The index that serves a search, or why none does.
type Serving = Result<Arc<IndexInfo>, &'static str>;

/// A vector query that was checked against its table.
pub struct VectorSearch {
    measure: Arc<Measure>,
    index: Serving,
    tuning: Tuning,
    is_multi: bool,
    only_indexed: bool,
    pub is_batch: bool,
}

/// The column of that name, or else the only one with vectors.
pub fn vector_column(snapshot: &Snapshot, name: Option<&str>) -> Result<Column> {
    if let Some(name) = name {
        return Column::named(snapshot, name);
    }
    let mut vectors = snapshot.dataset().schema().fields.iter().filter(|field| Shape::of(&field.data_type()).is_some());
    match (vectors.next(), vectors.next()) {
        (Some(only), None) => Column::with_id(snapshot, only.id),
        (Some(first), Some(second)) => Err(Error::invalid(format!(
            "both '{}' and '{}' hold vectors; name the column to search",
            first.name, second.name
        ))),
        (None, _) => Err(Error::invalid("the table has no vector column, such as FLOAT[384]")),
    }
}

pub fn declared_metric(index: &IndexInfo) -> Option<DistanceType> {
    let details = index.segments.first()?.index_details.as_ref().filter(|details| !details.value.is_empty())?;
    let details = details.to_msg::<lance_index::pb::VectorIndexDetails>().ok()?;
    DistanceType::try_from(details.metric_type().as_str_name().to_lowercase().as_str()).ok()
}

/// Without a `metric`, the first index of the column gives it.
async fn chosen_index(
    rows: &Rows,
    indexes: &[Arc<IndexInfo>],
    column: &Column,
    metric: &mut Option<DistanceType>,
) -> Result<Serving> {
    let mut reason = "the column has no vector index";
    for index in indexes {
        if index.field_id != column.field_id || !matches!(index.kind, IndexKind::Vector | IndexKind::Other) {
            continue;
        }
        let mut segments = index.segments.iter();
        let Some(segment) = segments.find(|segment| segment.fragment_bitmap.as_ref().is_none_or(|ids| !ids.is_empty()))
        else {
            // One that is not trained yet already decides what is near.
            *metric = metric.or(declared_metric(index));
            reason = "the index covers no rows";
            continue;
        };
        let own = index.open_vector(&rows.snapshot, segment).await?.metric_type();
        if *metric.get_or_insert(own) != own {
            reason = "no index has this metric";
        } else if rows.reader.is_damaged(&rows.snapshot, index).await? {
            reason = "the index is damaged";
        } else if index.covered.is_empty() {
            reason = "the index covers no rows";
        } else {
            return Ok(Ok(index.clone()));
        }
    }
    Ok(Err(reason))
}

fn queries(vectors: &QueryVectors, shape: &Shape, path: &str, metric: DistanceType) -> Result<Vec<ArrayRef>> {
    match (vectors, shape.is_multi) {
        (QueryVectors::One(vector), _) => Ok(vec![shape.query(path, std::slice::from_ref(vector), metric)?]),
        (QueryVectors::Matrix(vectors), true) => Ok(vec![shape.query(path, vectors, metric)?]),
        (QueryVectors::Batch(vectors), false) => vectors.chunks(1).map(|one| shape.query(path, one, metric)).collect(),
        (QueryVectors::Matrix(_), false) => Err(Error::invalid(format!(
            "column '{path}' has one vector a row; give several queries as 'query_vectors'"
        ))),
        (QueryVectors::Batch(_), true) => Err(Error::invalid(format!(
            "column '{path}' has several vectors a row; give one query's as the matrix 'query_vector'"
        ))),
        (QueryVectors::Text(_), _) => Err(Error::internal("a text was not embedded")),
    }
}

impl VectorSearch {
    pub async fn new(rows: &Rows, indexes: &[Arc<IndexInfo>], request: &VectorQuery) -> Result<Self> {
        let column = vector_column(&rows.snapshot, request.column.as_deref())?;
        let Column { path, data_type, .. } = &column;
        let shape = Shape::of(data_type).ok_or_else(|| {
            Error::invalid(format!(
                "column '{path}' has the type {data_type}; a vector column is a fixed-size list of floats or bytes"
            ))
        })?;
        let is_bytes = shape.element == DataType::UInt8;
        let mut metric = request.metric.map(DistanceType::from);
        if metric.is_some_and(|metric| (metric == DistanceType::Hamming) != is_bytes) {
            let cure = if is_bytes { "use hamming" } else { "hamming is for uint8; use l2, cosine or dot" };
            let element = &shape.element;
            return Err(Error::invalid(format!(
                "that metric does not fit column '{path}', which holds {element}: {cure}"
            )));
        }
        let index = chosen_index(rows, indexes, &column, &mut metric).await?;
        let metric = metric.unwrap_or(if is_bytes { DistanceType::Hamming } else { DistanceType::L2 });
        let lower = request.lower_bound.map_or(f32::NEG_INFINITY, |bound| bound as f32);
        let upper = request.upper_bound.map_or(f32::INFINITY, |bound| bound as f32);
        let queries = queries(&request.vectors, &shape, path, metric)?;
        Ok(Self {
            measure: Measure { rows: rows.clone(), column, queries, metric, bounds: lower..upper }.into(),
            index: if request.use_index { index } else { Err("use_index is false") },
            tuning: request.tuning,
            is_multi: shape.is_multi,
            only_indexed: request.only_indexed,
            is_batch: matches!(request.vectors, QueryVectors::Batch(_)),
        })
    }

    pub fn describe(&self, snapshot: &Snapshot) -> String {
        let metric = self.measure.metric;
        match &self.index {
            Ok(index) => {
                let unindexed = index.unindexed(snapshot).fragments;
                format!("metric={metric}, lanceIndex={}, lanceUnindexedFragments={unindexed}", index.name)
            }
            Err(reason) => format!("metric={metric}, lanceIndex=none, lanceNoIndexReason={reason}"),
        }
    }

    pub fn index(&self) -> Result<&IndexInfo, &'static str> {
        self.index.as_deref().map_err(|reason| *reason)
    }

    pub fn column(&self) -> &Column {
        &self.measure.column
    }

    pub fn query_count(&self) -> usize {
        self.measure.queries.len()
    }

    async fn through_segments(&self, index: &IndexInfo, kept: &Option<Arc<Kept>>, count: usize) -> Result<Vec<Best>> {
        let Measure { rows, column, queries, .. } = &*self.measure;
        let reach = Reach::of(rows, column, Some(index)).await?;
        let mut searches = Vec::new();
        for segment in &reach.segments {
            let opened = index.open_vector(&rows.snapshot, &segment.metadata).await?;
            let segment = Arc::new(Partitions::new(opened, segment.allowed.within(kept.as_deref())));
            for numbers in Vec::from_iter(0..queries.len()).chunks((GROUP_ROWS / count).max(1)) {
                let measure = self.measure.clone();
                let segment = segment.clone();
                let numbers = numbers.to_vec();
                let tuning = self.tuning;
                searches.push(async move { refine::nearest(&measure, &segment, numbers, count, tuning).await });
            }
        }
        let mut all = if self.only_indexed {
            vec![Best::new(count); queries.len()]
        } else {
            self.measure.nearest_in_rest(&reach, kept, count).await?
        };
        let mut found = on_all_cores(rows, searches);
        while let Some(some) = found.try_next().await? {
            some.into_iter().for_each(|(number, best)| all[number].extend(best.sorted()));
        }
        Ok(all)
    }

    /// The nearest `count` rows for each query, sorted.
    pub async fn nearest(&self, kept: &Option<Arc<Kept>>, count: usize) -> Result<Vec<Vec<Hit>>> {
        let Measure { rows, column, .. } = &*self.measure;
        let rows_in_question = kept.as_ref().map_or_else(|| rows.table_rows(), |kept| kept.count);
        let are_few = rows_in_question <= FEW_ROWS.max(count.saturating_mul(4)) && self.tuning.nprobes.is_none();
        let index = if are_few && !self.only_indexed { None } else { self.index().ok() };
        if self.is_multi {
            return Ok(vec![multi::nearest(&self.measure, index, kept.as_deref(), count, self.tuning).await?]);
        }
        let each = match index {
            Some(index) => self.through_segments(index, kept, count).await?,
            None if self.only_indexed => vec![Best::new(count); self.query_count()],
            None => self.measure.nearest_in_rest(&Reach::of(rows, column, None).await?, kept, count).await?,
        };
        Ok(each.into_iter().map(Best::sorted).collect())
    }

    /// For each query, the first rows in the order of its pages.
    pub async fn rankings(&self, kept: &Option<Arc<Kept>>, depth: usize) -> Result<Vec<Vec<Hit>>> {
        let first = if self.index.is_ok() { FIRST_STAGE_ROWS } else { depth };
        in_stages(first, depth, |count| Box::pin(self.nearest(kept, count))).await
    }
}
