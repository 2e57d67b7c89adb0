//! Measures a vector index against exact search, with some of the table's own vectors as queries.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type, UInt64Type};

use super::column::Column;
use super::hits::Hit;
use super::vector::{Shape, VectorSearch};
use crate::error::{Error, Kind, Result};
use crate::model::types::strict_cast;
use crate::model::{Name, QueryVectors, Tuning, VectorQuery};
use crate::read::{IndexKind, Reader, Rows, address, indexes_of};
use crate::snapshot::Snapshot;

/// What `lance_index_recall` is asked.
#[derive(Clone)]
pub struct Trial {
    pub index: Name,
    pub queries: usize,
    pub top_k: usize,
    pub tuning: Tuning,
}

/// What it answers.
pub struct Recall {
    pub index: String,
    pub queries: usize,
    pub top_k: usize,
    /// None if no row has another near it.
    pub recall: Option<f64>,
}

/// The addresses of so many live rows, spread evenly.
async fn spread(rows: &Rows, count: usize) -> Result<Vec<u64>> {
    let all = rows.snapshot.dataset().count_rows(None).await? as u64;
    let count = all.min(count as u64);
    let mut wanted = (0..count).map(|nth| (2 * nth + 1) * all / (2 * count)).peekable();
    let mut addresses = Vec::new();
    let mut before = 0;
    for position in 0..rows.snapshot.dataset().fragments().len() {
        let live = rows.live(position).await?;
        while let Some(place) = wanted.next_if(|place| *place < before + live.len()) {
            let id = rows.snapshot.dataset().fragments()[position].id;
            addresses.extend(live.select((place - before) as u32).map(|offset| address(id, offset)));
        }
        before += live.len();
    }
    Ok(addresses)
}

/// Vectors that can be queries, each with its row's id.
async fn sample(rows: &Rows, column: &Column, count: usize) -> Result<Vec<(u64, Vec<f64>)>> {
    let mut read = rows.take(&spread(rows, count).await?, &[rows.layout.row_id(), column.position]).await?;
    let vectors = column.within(read.remove(1))?;
    let ids = read[0].as_primitive::<UInt64Type>().values();
    let mut sample = Vec::new();
    for (id, vector) in ids.iter().zip(vectors.as_fixed_size_list().iter()) {
        let Some(vector) = vector.filter(|vector| vector.null_count() == 0) else { continue };
        let values = strict_cast(&vector, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec();
        if values.iter().all(|value| value.is_finite()) && values.iter().any(|value| *value != 0.0) {
            sample.push((*id, values));
        }
    }
    Ok(sample)
}

impl Trial {
    pub async fn run(self, reader: Arc<Reader>, snapshot: Snapshot) -> Result<Recall> {
        let rows = reader.rows(&snapshot);
        let indexes = indexes_of(&snapshot).await?;
        let name = self.index.pick(indexes.iter().map(|index| index.name.as_str()))?;
        let index = indexes.iter().find(|index| Some(index.name.as_str()) == name);
        let index =
            index.ok_or_else(|| Error::new(Kind::NotFound, format!("the table has no index '{}'", self.index)))?;
        let column = Column::with_id(&snapshot, index.field_id)?;
        let is_plain = Shape::of(&column.data_type).is_some_and(|shape| !shape.is_multi);
        if !is_plain || !matches!(index.kind, IndexKind::Vector | IndexKind::Other) {
            return Err(Error::invalid(format!("'{}' is no index on a column with one vector a row", index.name)));
        }
        let (ids, vectors): (Vec<_>, Vec<_>) = sample(&rows, &column, self.queries).await?.into_iter().unzip();
        let mut query = VectorQuery {
            column: Some(column.path),
            vectors: QueryVectors::Batch(vectors),
            metric: None,
            tuning: self.tuning,
            use_index: true,
            only_indexed: false,
            lower_bound: None,
            upper_bound: None,
        };
        let indexed = VectorSearch::new(&rows, std::slice::from_ref(index), &query).await?;
        indexed.index().map_err(|reason| Error::new(Kind::FailedPrecondition, reason))?;
        query.use_index = false;
        let exact = VectorSearch::new(&rows, std::slice::from_ref(index), &query).await?;
        let found = indexed.nearest(&None, self.top_k + 1).await?;
        let nearest = exact.nearest(&None, self.top_k + 1).await?;

        let mut wanted = 0;
        let mut met = 0;
        for (own, (found, nearest)) in ids.iter().zip(found.iter().zip(&nearest)) {
            // A row is its own nearest, which any index finds.
            let others =
                |hits: &[Hit]| Vec::from_iter(hits.iter().filter(|hit| hit.id != *own).take(self.top_k).copied());
            let nearest = others(nearest);
            let Some(worst) = nearest.last() else { continue };
            wanted += nearest.len();
            met += others(found).iter().filter(|hit| hit.rank <= worst.rank).count();
        }
        let recall = (wanted > 0).then(|| met as f64 / wanted as f64);
        Ok(Recall { index: index.name.clone(), queries: ids.len(), top_k: self.top_k, recall })
    }
}
