//! Finds candidates in one segment of an index, a few partitions at a time. A batch's queries share each one's scan.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, UInt8Type, UInt64Type};
use futures::{StreamExt, TryStreamExt};
use lance::index::vector::ivf::v2::IVFIndex;
use lance_index::IndexType;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::vector::flat::index::FlatIndex;
use lance_index::vector::quantizer::Quantizer;
use lance_index::vector::sq::ScalarQuantizer;
use lance_index::vector::storage::VectorStore;
use lance_index::vector::{DEFAULT_QUERY_PARALLELISM, DIST_COL, Query, SQ_CODE_COLUMN, VectorIndex};
use lance_linalg::distance::DistanceType;

use super::codes::{CodedRows, ROWS_AT_ONCE, Weights};
use super::exact::Measure;
use super::odds::has_probed_enough;
use crate::error::{Error, Result};
use crate::model::ROW_ID;
use crate::model::types::strict_cast;
use crate::read::search::allowed::Allowed;
use crate::read::search::hits::{Best, Hit};
use crate::resources;

const FIRST_PROBES: usize = 8;
const LEAST_MORE_PROBES: usize = 4;
const PARTITIONS_AT_ONCE: usize = 8;
const LEAST_EF: usize = 256;

type IvfSq = IVFIndex<FlatIndex, ScalarQuantizer>;

/// What is asked of each query.
#[derive(Clone, Copy)]
pub struct Demand {
    pub wanted: usize,
    /// How many candidates to keep.
    pub candidates: usize,
    pub nprobes: Option<usize>,
    pub ef: Option<usize>,
}

/// One query on its way through the partitions.
struct Probe {
    /// As Lance takes it.
    query: Query,
    weights: Option<Weights>,
    /// The nearest first.
    partitions: Vec<u32>,
    centres: Vec<f32>,
    searched: usize,
    gaps: Vec<f32>,
    candidates: Best,
    /// In the partition at hand.
    nearest: f32,
}

impl Probe {
    /// The places of the partitions to search next.
    fn next(&mut self, demand: Demand, upper_bound: f32, is_filtered: bool) -> Range<usize> {
        let more = match demand.nprobes {
            // A filter may leave too few rows in the partitions that were asked for.
            Some(all) if is_filtered && self.searched >= all && self.candidates.nth(demand.wanted).is_none() => {
                self.searched
            }
            Some(all) => all.saturating_sub(self.searched),
            None if self.searched == 0 => FIRST_PROBES,
            None => {
                let worst = self.candidates.nth(demand.wanted).map_or(upper_bound, |hit| hit.rank.min(upper_bound));
                let is_done = has_probed_enough(&self.gaps, &self.centres[self.searched..], worst, demand.wanted);
                if is_done { 0 } else { (self.searched / 4).max(LEAST_MORE_PROBES) }
            }
        };
        let start = self.searched;
        self.searched = (start + more).min(self.partitions.len());
        start..self.searched
    }

    #[inline]
    fn is_of_interest(&self, rank: f32) -> bool {
        rank <= self.candidates.cutoff || rank < self.nearest
    }

    #[inline]
    fn offer(&mut self, hit: Hit) {
        self.nearest = self.nearest.min(hit.rank);
        self.candidates.offer(hit);
    }

    fn end_partition(&mut self, place: usize) {
        let gap = std::mem::replace(&mut self.nearest, f32::INFINITY) - self.centres[place];
        self.gaps.extend(gap.is_finite().then_some(gap));
    }
}

/// A query, and the place that a partition has among its partitions.
#[derive(Clone, Copy)]
struct Visit {
    probe: usize,
    place: usize,
}

fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch.column_by_name(name).ok_or_else(|| Error::internal(format!("an index gave no column {name}")))
}

/// An open segment of a vector index.
pub struct Partitions {
    index: Arc<dyn VectorIndex>,
    allowed: Allowed,
    /// Set if we read its codes ourselves.
    code_bounds: Option<Range<f64>>,
    is_graph: bool,
    /// From Lance's estimates to distances.
    factor: f32,
}

impl Partitions {
    pub fn new(index: Arc<dyn VectorIndex>, allowed: Allowed) -> Self {
        use IndexType as T;
        let kind = index.index_type();
        let is_scanned = index.as_any().is::<IvfSq>() && index.ivf_model().dimension() <= Weights::MOST_DIMENSIONS;
        let code_bounds = match is_scanned.then(|| index.quantizer()) {
            Some(Quantizer::Scalar(quantizer)) => Some(quantizer.bounds()),
            _ => None,
        };
        // A quantised index has vectors of length 1 and their squared distance, which is twice the cosine's.
        let is_doubled = index.metric_type() == DistanceType::Cosine && !matches!(kind, T::IvfFlat | T::IvfHnswFlat);
        let is_graph = matches!(kind, T::IvfHnswFlat | T::IvfHnswSq | T::IvfHnswPq);
        Self { index, allowed, code_bounds, is_graph, factor: if is_doubled { 0.5 } else { 1.0 } }
    }

    /// Whether its estimates put the rows in nearly their true order.
    pub fn is_fine(&self) -> bool {
        use IndexType as T;
        matches!(self.index.index_type(), T::IvfSq | T::IvfFlat | T::IvfHnswSq | T::IvfHnswFlat)
    }

    fn probe(&self, measure: &Measure, key: &ArrayRef, demand: Demand) -> Result<Probe> {
        let mut key = match &self.index.ivf_model().centroids {
            Some(centres) => strict_cast(key, &centres.value_type())?,
            None => key.clone(),
        };
        let is_cosine = measure.metric == DistanceType::Cosine;
        if is_cosine {
            key = lance_linalg::kernels::normalize_arrow(&key)?.0;
        }
        let ef = demand.ef.unwrap_or(demand.candidates.max(LEAST_EF)).max(demand.wanted);
        let query = Query {
            column: measure.column.path.clone(),
            key,
            k: if self.is_graph { demand.candidates.min(ef) } else { demand.candidates },
            lower_bound: None,
            upper_bound: None,
            minimum_nprobes: 1,
            maximum_nprobes: None,
            search_effort: 0.5,
            ef: self.is_graph.then_some(ef),
            refine_factor: None,
            metric_type: Some(measure.metric),
            use_index: true,
            query_parallelism: DEFAULT_QUERY_PARALLELISM,
            dist_q_c: 0.0,
            approx_mode: Default::default(),
        };
        let weights = match &self.code_bounds {
            Some(bounds) => {
                let floats = strict_cast(&query.key, &DataType::Float32)?;
                Some(Weights::new(floats.as_primitive::<Float32Type>().values(), bounds, measure.metric))
            }
            None => None,
        };
        let (partitions, centres) = self.index.find_partitions(&query)?;
        Ok(Probe {
            query,
            weights,
            partitions: partitions.values().to_vec(),
            centres: centres.values().iter().map(|centre| if is_cosine { centre / 2.0 } else { *centre }).collect(),
            searched: 0,
            gaps: Vec::new(),
            candidates: Best::new(demand.candidates),
            nearest: f32::INFINITY,
        })
    }

    fn scan_codes(&self, batch: &RecordBatch, visits: &[Visit], probes: &mut [Probe]) -> Result<()> {
        let ids = column(batch, ROW_ID)?.as_primitive::<UInt64Type>().values();
        let codes = column(batch, SQ_CODE_COLUMN)?.as_fixed_size_list();
        let dimension = codes.value_length() as usize;
        let mut coded =
            ids.iter().zip(codes.values().as_primitive::<UInt8Type>().values().chunks(dimension)).filter(|(id, _)| {
                // Without a filter nearly all are allowed, so only those that matter are looked up.
                !self.allowed.is_filtered || self.allowed.has(**id)
            });
        let mut rows = CodedRows::new(dimension);
        let mut row_ids = Vec::with_capacity(ROWS_AT_ONCE);
        loop {
            row_ids.clear();
            for (id, codes) in coded.by_ref().take(ROWS_AT_ONCE) {
                rows.load(row_ids.len(), codes);
                row_ids.push(*id);
            }
            if row_ids.is_empty() {
                return Ok(());
            }
            for visit in visits {
                let probe = &mut probes[visit.probe];
                let Some(weights) = &probe.weights else { continue };
                for (id, rank) in row_ids.iter().zip(weights.distances(&rows)) {
                    if probe.is_of_interest(rank) && (self.allowed.is_filtered || self.allowed.has(*id)) {
                        probe.offer(Hit { id: *id, rank });
                    }
                }
            }
        }
    }

    async fn codes_of(&self, partition: usize) -> Result<Vec<RecordBatch>> {
        let index = self.index.as_any().downcast_ref::<IvfSq>();
        let index = index.ok_or_else(|| Error::internal("a vector index of another kind"))?;
        // Unlike the trait's `partition_reader`, this keeps the partition in Lance's cache.
        let loaded = index.load_partition(partition, true, &NoOpMetricsCollector).await?;
        Ok(loaded.storage.to_batches()?.collect())
    }

    async fn visit_by_codes(&self, round: BTreeMap<u32, Vec<Visit>>, probes: &mut [Probe]) -> Result<()> {
        let load = |(partition, visits): (u32, Vec<Visit>)| async move {
            Ok::<_, Error>((self.codes_of(partition as usize).await?, visits))
        };
        let mut loaded = futures::stream::iter(round).map(load).buffered(PARTITIONS_AT_ONCE);
        while let Some((batches, visits)) = loaded.try_next().await? {
            resources::check()?;
            batches.iter().try_for_each(|batch| self.scan_codes(batch, &visits, probes))?;
            visits.iter().for_each(|visit| probes[visit.probe].end_partition(visit.place));
        }
        Ok(())
    }

    async fn visit_through_lance(&self, round: BTreeMap<u32, Vec<Visit>>, probes: &mut [Probe]) -> Result<()> {
        let mut searches = Vec::new();
        for (partition, visits) in round {
            for visit in visits {
                let Probe { query, centres, .. } = &probes[visit.probe];
                let squared = if query.metric_type == Some(DistanceType::Cosine) { 2.0 } else { 1.0 };
                searches.push((
                    partition as usize,
                    visit,
                    Query { dist_q_c: squared * centres[visit.place], ..query.clone() },
                ));
            }
        }
        let search = |(partition, visit, query): (usize, Visit, Query)| async move {
            let allowed = Arc::new(self.allowed.clone());
            Ok::<_, Error>((
                self.index.search_in_partition(partition, &query, allowed, &NoOpMetricsCollector).await?,
                visit,
            ))
        };
        let mut found = futures::stream::iter(searches).map(search).buffered(PARTITIONS_AT_ONCE);
        while let Some((batch, visit)) = found.try_next().await? {
            let probe = &mut probes[visit.probe];
            let ids = column(&batch, ROW_ID)?.as_primitive::<UInt64Type>().values();
            for (id, estimate) in ids.iter().zip(column(&batch, DIST_COL)?.as_primitive::<Float32Type>().values()) {
                if self.allowed.has(*id) {
                    probe.offer(Hit { id: *id, rank: self.factor * estimate });
                }
            }
            probe.end_partition(visit.place);
        }
        Ok(())
    }

    /// For each of the queries with these numbers, the candidates by their estimated distance.
    pub async fn candidates(&self, measure: &Measure, numbers: &[usize], demand: Demand) -> Result<Vec<Vec<Hit>>> {
        let probe = |number: &usize| self.probe(measure, &measure.queries[*number], demand);
        let mut probes = numbers.iter().map(probe).collect::<Result<Vec<_>>>()?;
        let mut going = Vec::from_iter(0..probes.len());
        while !going.is_empty() {
            let mut round = BTreeMap::<u32, Vec<Visit>>::new();
            going.retain(|number| {
                let probe = &mut probes[*number];
                let places = probe.next(demand, measure.bounds.end, self.allowed.is_filtered);
                for place in places.clone() {
                    round.entry(probe.partitions[place]).or_default().push(Visit { probe: *number, place });
                }
                !places.is_empty()
            });
            round.retain(|partition, _| self.index.partition_size(*partition as usize) > 0);
            if self.code_bounds.is_some() {
                self.visit_by_codes(round, &mut probes).await?;
            } else {
                self.visit_through_lance(round, &mut probes).await?;
            }
        }
        Ok(probes.into_iter().map(|probe| probe.candidates.sorted()).collect())
    }
}
