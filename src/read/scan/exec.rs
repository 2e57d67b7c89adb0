//! The plan node that scans a snapshot. With one partition, rows keep their stored order.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as FusionResult;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::ahead::ReadAhead;
use super::check::is_safe_key;
use super::late::LateLookup;
use super::lookup::{Lookup, Translator};
use super::morsel::Morsel;
use super::predicate::Predicate;
use super::work::Work;
use crate::error::{Error, Result};
use crate::read::layout::{BLOCKS_IN_A_MORSEL, MORSEL_BYTES, MOST_BLOCK_ROWS, fitting, stored_bytes};
use crate::read::source::{predicate_text, properties};
use crate::read::{IndexInfo, Reader, Rows, Scan, described, indexes_of};
use crate::resources::Use;
use crate::snapshot::Snapshot;

const MOST_BLOCKS_IN_A_REMOTE_MORSEL: u32 = 64;
/// The rows of a fragment go to workers in runs of this length, so that a table of one large fragment is shared too.
const SHARED_RUN_ROWS: u32 = BLOCKS_IN_A_MORSEL * MOST_BLOCK_ROWS;
/// A table that takes a moment, whatever is done with its rows.
pub const SMALL_TABLE_ROWS: usize = 1 << 16;
/// The same for plain comparisons.
const QUICKLY_TESTED_ROWS: usize = 1 << 21;

/// A scan in a physical plan.
#[derive(Clone)]
pub struct ScanExec {
    pub(in crate::read) rows: Rows,
    pub scan: Scan,
    filter: Option<Arc<Predicate>>,
    /// Join keys and top-N bounds, which are known only at run time.
    hints: Vec<Arc<Predicate>>,
    /// It starts with the last rows, in no particular order.
    pub(super) is_backwards: bool,
    indexes: Arc<[Arc<IndexInfo>]>,
    lookup: Option<Lookup>,
    /// The names of the indexes that the filter would have asked.
    damaged: Vec<String>,
    morsels: Arc<OnceCell<Vec<Arc<Morsel>>>>,
    late: Arc<LateLookup>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// Without a look at the rows, each filter is taken to keep a share that depends on its form.
pub(in crate::read) fn guessed_selectivity(filters: &[Expr]) -> f64 {
    let of = |filter: &Expr| match filter {
        Expr::BinaryExpr(binary) if binary.op == Operator::Eq => 0.05,
        Expr::BinaryExpr(binary) if binary.op == Operator::NotEq => 0.9,
        Expr::Like(like) if like.negated => 0.9,
        Expr::Like(_) | Expr::InList(_) => 0.1,
        Expr::IsNotNull(_) | Expr::Not(_) => 0.9,
        _ => 0.4,
    };
    filters.iter().map(of).product::<f64>().max(0.001)
}

/// A join's bounds span most of a column more often than not.
fn is_narrow(lower: &Bound<ScalarValue>, upper: &Bound<ScalarValue>) -> bool {
    let (Bound::Included(lower), Bound::Included(upper)) = (lower, upper) else { return false };
    upper.distance(lower).is_some_and(|distance| distance < 100_000)
}

impl ScanExec {
    pub async fn new(reader: &Arc<Reader>, snapshot: &Snapshot, scan: Scan) -> Result<Self> {
        let indexes = if scan.use_indexes { indexes_of(snapshot).await? } else { Arc::default() };
        let mut planned = Self::with_indexes(reader, snapshot, scan, indexes)?;
        while let Some(name) = planned.first_damaged().await? {
            let sound = planned.indexes.iter().filter(|index| index.name != name).cloned().collect();
            planned.damaged.push(name);
            planned = Self { damaged: planned.damaged, ..Self::with_indexes(reader, snapshot, planned.scan, sound)? };
        }
        Ok(planned)
    }

    async fn first_damaged(&self) -> Result<Option<String>> {
        for (name, index) in self.lookup.as_ref().map(Lookup::indexes).unwrap_or_default() {
            if self.rows.reader.is_damaged(self.snapshot(), index).await? {
                return Ok(Some(name.into()));
            }
        }
        Ok(None)
    }

    pub fn with_indexes(
        reader: &Arc<Reader>,
        snapshot: &Snapshot,
        scan: Scan,
        indexes: Arc<[Arc<IndexInfo>]>,
    ) -> Result<Self> {
        let rows = reader.rows(snapshot);
        let indexes = if scan.use_indexes { indexes } else { Arc::default() };
        let filter = Predicate::of(&scan.filters, &rows.layout.with_row_ids)?.map(Arc::new);
        let lookup = filter.as_ref().filter(|_| !indexes.is_empty()).and_then(|filter| {
            Translator { rows: &rows, indexes: &indexes, columns: &filter.columns, asks_range: |_, _| true }
                .translate(&filter.predicate)
        });
        let properties = properties(rows.layout.with_row_ids.project(&scan.columns)?.into(), 1);
        Ok(Self {
            rows,
            scan,
            filter,
            hints: Vec::new(),
            is_backwards: false,
            indexes,
            lookup,
            damaged: Vec::new(),
            morsels: Arc::default(),
            late: Arc::default(),
            properties,
            metrics: Default::default(),
        })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.rows.snapshot
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// The same scan, not yet started, in another shape.
    pub fn reshaped(&self, scan: Scan, schema: SchemaRef, partitions: usize) -> Self {
        Self {
            scan,
            properties: properties(schema, partitions),
            morsels: Arc::default(),
            late: Arc::default(),
            metrics: Default::default(),
            ..self.clone()
        }
    }

    pub fn without_hints(mut self) -> Self {
        self.hints.clear();
        self
    }

    /// With only the runtime filters that have these ids.
    pub fn keeping_hints(mut self, ids: &std::collections::HashSet<u64>) -> Self {
        self.hints.retain(|hint| hint.predicate.expression_id().is_some_and(|id| ids.contains(&id)));
        self
    }

    /// The size of the table's files, unless an index picks the rows.
    pub fn bytes_to_read(&self) -> u64 {
        if self.lookup.is_some() { 0 } else { self.snapshot().dataset().fragments().iter().map(stored_bytes).sum() }
    }

    pub fn is_small(&self) -> bool {
        let stored = self.snapshot().dataset().fragments().iter().map(stored_bytes).sum::<u64>();
        self.rows.table_rows() <= SMALL_TABLE_ROWS && stored <= MORSEL_BYTES as u64
    }

    /// Whether the time that it takes is mostly that of the rows which it gives.
    pub fn finds_rows_quickly(&self) -> bool {
        let is_costly = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Like(_) | Expr::SimilarTo(_)));
        let are_plain = || self.scan.filters.iter().all(|filter| matches!(filter.exists(is_costly), Ok(false)));
        match &self.filter {
            Some(_) => self.lookup.is_some() || (self.rows.table_rows() <= QUICKLY_TESTED_ROWS && are_plain()),
            None => self.scan.limit.is_some(),
        }
    }

    /// A morsel costs a request for each column, so on an object store one of narrow rows is made longer, as far as
    /// its bytes allow and each partition still gets two.
    fn blocks_in_a_morsel(&self, block_rows: u32, row_bytes: usize, table_rows: usize) -> u32 {
        let block_bytes = block_rows as usize * row_bytes;
        let is_remote = self.snapshot().table().place.location.local().is_none();
        let is_whole = self.scan.limit.is_none() && self.scan.share.count == 1;
        let usual = fitting(MORSEL_BYTES, block_bytes, BLOCKS_IN_A_MORSEL);
        if !is_remote || !is_whole || block_rows < MOST_BLOCK_ROWS {
            return usual;
        }
        let by_rows = table_rows / (2 * self.partitions() * MOST_BLOCK_ROWS as usize);
        ((MORSEL_BYTES / block_bytes).min(by_rows) as u32).clamp(usual, MOST_BLOCKS_IN_A_REMOTE_MORSEL)
    }

    async fn plan_morsels(&self) -> Result<Vec<Arc<Morsel>>> {
        let mut lookups: Vec<_> = self.lookup.iter().cloned().collect();
        let hints = if self.indexes.is_empty() { &[][..] } else { &self.hints };
        for hint in hints {
            let translator =
                Translator { rows: &self.rows, indexes: &self.indexes, columns: &hint.columns, asks_range: is_narrow };
            match hint.current()? {
                Some(predicate) => lookups.extend(translator.translate(&predicate)),
                None => self.late.wait_for(hint, &self.indexes),
            }
        }
        let mut candidates =
            if lookups.is_empty() { Default::default() } else { Lookup::All(lookups).candidates(&self.rows).await? };
        let tested = self.filter.iter().flat_map(|filter| &filter.columns);
        let mut columns: Vec<_> = self.scan.columns.iter().chain(tested).copied().collect();
        columns.sort_unstable();
        columns.dedup();
        let fragments = self.snapshot().dataset().fragments();
        let table_rows = self.rows.table_rows();
        let share = &self.scan.share;
        let mut wanted = self.scan.limit.filter(|_| self.filter.is_none() && share.count == 1).unwrap_or(usize::MAX);
        let mut morsels = Vec::new();
        for (position, fragment) in fragments.iter().enumerate() {
            let candidates = candidates.remove(&(fragment.id as u32)).map(Arc::new);
            if wanted == 0 || candidates.as_ref().is_some_and(|rows| rows.is_empty()) {
                continue;
            }
            let rows = self.rows.physical_rows(position).await?;
            let block_rows = self.rows.layout.block_rows(fragment, &columns);
            let row_bytes = self.rows.layout.row_bytes(fragment, &columns);
            let blocks = if wanted <= block_rows as usize {
                1
            } else {
                self.blocks_in_a_morsel(block_rows, row_bytes, table_rows)
            };
            let step = block_rows * blocks;
            for start in (0..rows).step_by(step as usize) {
                let range = start..rows.min(start.saturating_add(step));
                if share.has(fragment.id, start / SHARED_RUN_ROWS)
                    && wanted > 0
                    && candidates.as_ref().is_none_or(|rows| rows.range_cardinality(range.clone()) > 0)
                {
                    wanted = wanted.saturating_sub(if fragment.deletion_file.is_none() { range.len() } else { 0 });
                    let candidates = candidates.clone();
                    morsels
                        .push(Morsel { position, range, block_rows, candidates, row_bytes, is_measured: false }.into());
                }
            }
        }
        if self.is_backwards {
            morsels.reverse();
        }
        Ok(morsels)
    }

    pub fn batches(&self, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        self.batches_within(partition, Use::Buffers.reservation())
    }

    fn batches_within(&self, partition: usize, memory: MemoryReservation) -> BoxStream<'static, Result<RecordBatch>> {
        let this = self.clone();
        let start = async move {
            let morsels = this.morsels.get_or_try_init(|| this.plan_morsels()).await?;
            let ours: Vec<_> = morsels.iter().skip(partition).step_by(this.partitions()).cloned().collect();
            let table = &this.rows.layout.with_row_ids;
            let mut tests = this.filter.as_ref().map(|filter| filter.split(table)).transpose()?.unwrap_or_default();
            tests.extend(this.hints.iter().cloned());
            let work = Arc::new(Work {
                rows: this.rows.clone(),
                tests,
                columns: this.scan.columns.clone(),
                schema: this.schema(),
                limit: this.scan.limit,
                late: this.late.clone(),
                is_backwards: this.is_backwards,
                skipped_blocks: MetricBuilder::new(&this.metrics).counter("blocks_skipped", partition),
            });
            let options = this.rows.reader.options;
            let is_local = this.snapshot().table().place.location.local().is_some();
            let ahead = options.readahead.unwrap_or(if is_local { 2 } else { 4 })
                * options.cores.min(8).div_ceil(this.partitions());
            let reader = ReadAhead { work, most: ahead.max(1), memory: memory.into() };
            match &ours[..] {
                [only] if morsels.len() == 1 => reader.only(only).await,
                _ => Ok::<_, Error>(reader.all(ours)),
            }
        };
        futures::stream::once(start).try_flatten().boxed()
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self
            .scan
            .columns
            .iter()
            .map(|column| self.rows.layout.with_row_ids.field(*column).name().as_str())
            .collect();
        write!(
            f,
            "LanceScan: {}, projection=[{}]{}",
            described(self.snapshot()),
            names.join(", "),
            predicate_text(&self.scan.filters)
        )?;
        if let Some(lookup) = &self.lookup {
            write!(f, ", lanceScalarIndex={}", Vec::from_iter(lookup.indexes().into_keys()).join("+"))?;
        }
        self.damaged.iter().try_for_each(|name| write!(f, ", lanceUnusedIndex={name} (damaged)"))?;
        if let Some(limit) = self.scan.limit {
            write!(f, ", limit={limit}")?;
        }
        self.hints.iter().try_for_each(|hint| write!(f, ", lanceRuntimeFilter={:.500}", hint.predicate.to_string()))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LanceScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.reshaped(self.scan.clone(), self.schema(), self.partitions()).without_hints()))
    }

    fn repartitioned(&self, target: usize, _: &ConfigOptions) -> FusionResult<Option<Arc<dyn ExecutionPlan>>> {
        // A limit without an order takes the first rows, so that a ticket gives the same ones each time.
        Ok(self.scan.limit.is_none().then(|| Arc::new(self.reshaped(self.scan.clone(), self.schema(), target)) as _))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        Vec::new()
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> FusionResult<Option<Arc<dyn ExecutionPlan>>> {
        let plain =
            projection.expr().iter().map(|item| Some(self.scan.columns[item.expr.downcast_ref::<Column>()?.index()]));
        let reshape =
            |columns| self.reshaped(Scan { columns, ..self.scan.clone() }, projection.schema(), self.partitions());
        Ok(plain.collect::<Option<_>>().map(|columns| Arc::new(reshape(columns)) as _))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> FusionResult<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut scan = self.reshaped(self.scan.clone(), self.schema(), self.partitions());
        let table: &Schema = &self.rows.layout.with_row_ids;
        let is_hint = |filter: &Arc<dyn PhysicalExpr>| {
            filter.is::<DynamicFilterPhysicalExpr>()
                && filter.children().into_iter().all(|key| is_safe_key(key, &self.schema()))
        };
        for offer in offered.parent_filters.iter().filter(|offer| is_hint(&offer.filter) && self.scan.limit.is_none()) {
            scan.hints.push(Predicate::new(&offer.filter, |column| self.scan.columns[column], table, true)?.into());
        }
        // Hints may be skipped, so whoever offers a filter must still apply it.
        let propagation = FilterPushdownPropagation::all_unsupported(offered);
        Ok(if scan.hints.len() > self.hints.len() {
            propagation.with_updated_node(Arc::new(scan) as _)
        } else {
            propagation
        })
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> FusionResult<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let late = self.late.clone();
        let skipped = MetricBuilder::new(&self.metrics).counter("rows_skipped_by_bound", partition);
        let batches = self.batches_within(partition, Use::Buffers.in_pool(context.memory_pool()));
        let batches = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        let batches = batches.chain(futures::stream::poll_fn(move |_| {
            skipped.add(late.take_skipped());
            std::task::Poll::Ready(None)
        }));
        Ok(datafusion::physical_plan::coop::make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.err_into(),
        ))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> FusionResult<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        let fragments = self.snapshot().dataset().fragments().iter();
        let Some(live) = fragments.map(|fragment| fragment.num_rows()).sum::<Option<usize>>() else {
            return Ok(statistics.into());
        };
        let parts = self.scan.share.count * partition.map_or(1, |_| self.partitions());
        let rows = ((live as f64 * guessed_selectivity(&self.scan.filters)).ceil() as usize)
            .div_ceil(parts)
            .min(self.scan.limit.unwrap_or(usize::MAX));
        let is_exact = self.filter.is_none() && self.scan.limit.is_none() && self.hints.is_empty() && parts == 1;
        statistics.num_rows = if is_exact { Precision::Exact(live) } else { Precision::Inexact(rows) };
        let width: usize = self.scan.columns.iter().map(|column| self.rows.layout.width(*column)).sum();
        statistics.total_byte_size = Precision::Inexact(rows * (width + 24));
        Ok(statistics.into())
    }
}
