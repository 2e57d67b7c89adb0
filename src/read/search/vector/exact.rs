//! True distances: to every row that no index serves, and to the candidates that an index gives.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array};
use futures::{StreamExt, TryStreamExt};
use lance_linalg::distance::DistanceType;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};
use crate::read::Rows;
use crate::read::search::allowed::Kept;
use crate::read::search::column::{Column, Stretch, Values};
use crate::read::search::hits::{Best, Hit};
use crate::read::search::reach::Reach;
use crate::resources;

/// The queries of one search, and how they are compared with its column.
pub struct Measure {
    pub rows: Rows,
    pub column: Column,
    pub queries: Vec<ArrayRef>,
    pub metric: DistanceType,
    /// The distances that are asked for.
    pub bounds: Range<f32>,
}

/// NULL where a vector is.
pub fn distances(metric: DistanceType, query: &ArrayRef, vectors: &dyn Array) -> Result<Arc<Float32Array>> {
    let vectors = vectors.as_fixed_size_list_opt().ok_or_else(|| Error::internal("a column holds no vectors"))?;
    Ok(metric.arrow_batch_func()(query, vectors)?)
}

/// Gives each result in turn, while other cores compute the next ones.
pub fn on_all_cores<T, F>(rows: &Rows, mut work: Vec<F>) -> futures::stream::BoxStream<'static, Result<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    if work.len() == 1 {
        return futures::stream::once(work.remove(0)).boxed();
    }
    let start = |work: F| async { AbortOnDropHandle::new(tokio::spawn(resources::inherited(work))).await? };
    futures::stream::iter(work).map(start).buffered(rows.reader.options.cores.min(8) + 1).boxed()
}

impl Measure {
    pub fn is_within_bounds(&self, distance: f32) -> bool {
        distance >= self.bounds.start && (distance < self.bounds.end || self.bounds.end == f32::INFINITY)
    }

    async fn nearest_in_stretch(&self, stretch: &Stretch, kept: Option<&Kept>, count: usize) -> Result<Vec<Best>> {
        let mut each = vec![Best::new(count); self.queries.len()];
        for Values { ids, values } in stretch.read(&self.rows, &self.column, kept).await? {
            let vectors = self.column.within(values)?;
            for (query, best) in self.queries.iter().zip(&mut each) {
                resources::check()?;
                for (id, distance) in ids.values().iter().zip(distances(self.metric, query, &vectors)?.iter()) {
                    if let Some(rank) = distance.filter(|rank| *rank <= best.cutoff && self.is_within_bounds(*rank))
                        && kept.is_none_or(|kept| kept.has(*id))
                    {
                        best.offer(Hit { id: *id, rank });
                    }
                }
            }
        }
        Ok(each)
    }

    /// For each query, among the rows that are left to no segment.
    pub async fn nearest_in_rest(
        self: &Arc<Self>,
        reach: &Arc<Reach>,
        kept: &Option<Arc<Kept>>,
        count: usize,
    ) -> Result<Vec<Best>> {
        let search = |number: usize| {
            let measure = self.clone();
            let reach = reach.clone();
            let kept = kept.clone();
            async move { measure.nearest_in_stretch(&reach.rest[number], kept.as_deref(), count).await }
        };
        let mut all = vec![Best::new(count); self.queries.len()];
        let mut found = on_all_cores(&self.rows, (0..reach.rest.len()).map(search).collect());
        while let Some(each) = found.try_next().await? {
            all.iter_mut().zip(each).for_each(|(best, more)| best.extend(more.sorted()));
        }
        Ok(all)
    }

    /// The distance of each row from the query whose number stands beside its id. It is NaN if there is none.
    pub async fn between(&self, pairs: &[(usize, u64)]) -> Result<Vec<f32>> {
        let columns = [self.column.position];
        let mut all = Vec::with_capacity(pairs.len());
        for some in pairs.chunks(self.rows.batch_rows(&columns)) {
            let addresses = self.rows.live_addresses(&Vec::from_iter(some.iter().map(|(_, id)| *id))).await?;
            let vectors = self.column.within(self.rows.take(&addresses, &columns).await?.remove(0))?;
            let mut start = 0;
            for run in some.chunk_by(|left, right| left.0 == right.0) {
                let found = distances(self.metric, &self.queries[run[0].0], &vectors.slice(start, run.len()))?;
                all.extend(found.iter().map(|distance| distance.unwrap_or(f32::NAN)));
                start += run.len();
            }
            resources::check()?;
        }
        Ok(all)
    }
}
