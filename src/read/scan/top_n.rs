//! Scans for `ORDER BY ... LIMIT n`. They have two phases: sort the keys with each row's address, then take only the winning rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as FusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};

use crate::model::types::conform;
use crate::read::source::properties;
use crate::read::{Rows, Scan, ScanExec};

const MOST_ROWS: usize = 10_000;
/// The columns besides the keys must be wider than this for the second read to pay.
const LEAST_BYTES_SAVED: usize = 24;

/// The physical rule that makes this change.
#[derive(Debug)]
pub struct TwoPhaseTopN;

impl PhysicalOptimizerRule for TwoPhaseTopN {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> FusionResult<Arc<dyn ExecutionPlan>> {
        plan.transform_down(|node| Ok(in_two_phases(&node, config)?.map_or(Transformed::no(node), Transformed::yes)))
            .data()
    }

    fn name(&self) -> &str {
        "TwoPhaseTopN"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Has the scan of a top-N of the greatest values start at the table's end. Times and ids rise as rows are added, so
/// from the start each row would displace another, and from the end the bound soon rules out the remaining blocks.
pub fn from_the_end(node: Arc<dyn ExecutionPlan>) -> FusionResult<Arc<dyn ExecutionPlan>> {
    let wants_greatest = |sort: &SortExec| sort.fetch().is_some() && sort.expr().first().options.descending;
    if !node.downcast_ref::<SortExec>().is_some_and(wants_greatest) {
        return Ok(node);
    }
    let turn = |below: Arc<dyn ExecutionPlan>| match below.downcast_ref::<ScanExec>() {
        Some(scan) if scan.scan.limit.is_none() && !scan.is_small() => {
            let mut turned = scan.clone();
            turned.is_backwards = true;
            Ok(Transformed::yes(Arc::new(turned) as _))
        }
        _ if below.is::<ProjectionExec>() => Ok(Transformed::no(below)),
        _ => Ok(Transformed::new(below, false, TreeNodeRecursion::Stop)),
    };
    node.map_children(|input| input.transform_down(turn)).data()
}

fn in_two_phases(
    node: &Arc<dyn ExecutionPlan>,
    config: &ConfigOptions,
) -> FusionResult<Option<Arc<dyn ExecutionPlan>>> {
    let merge = node.downcast_ref::<SortPreservingMergeExec>();
    let Some(sort) = merge.map_or(node, |merge| merge.input()).downcast_ref::<SortExec>() else { return Ok(None) };
    let fetch = sort.fetch().filter(|fetch| *fetch <= MOST_ROWS && node.output_partitioning().partition_count() == 1);
    // The select list may stand between, and be what the keys are taken from.
    let projection = sort.input().downcast_ref::<ProjectionExec>();
    let below = projection.map_or(sort.input(), |projection| projection.input());
    let (Some(fetch), Some(scan)) = (fetch, below.downcast_ref::<ScanExec>()) else { return Ok(None) };
    let outputs = projection.map_or(&[][..], |projection| projection.expr());
    if outputs.iter().any(|output| is_volatile(&output.expr)) {
        return Ok(None);
    }
    let on_scan = |expr: Arc<dyn PhysicalExpr>| {
        let output = expr.downcast_ref::<Column>().and_then(|used| outputs.get(used.index()));
        Ok(output.map_or(Transformed::no(expr), |output| Transformed::yes(output.expr.clone())))
    };
    let order = sort
        .expr()
        .iter()
        .map(|key| Ok(PhysicalSortExpr::new(key.expr.clone().transform_up(on_scan).data()?, key.options)));
    let order = order.collect::<FusionResult<Vec<_>>>()?;
    let layout = &scan.rows.layout;
    let all = &scan.scan.columns;
    let mut keys: Vec<_> =
        order.iter().flat_map(|key| collect_columns(&key.expr)).map(|key| all[key.index()]).collect();
    keys.sort_unstable();
    keys.dedup();
    if all.iter().filter(|column| !keys.contains(column)).map(|column| layout.width(*column)).sum::<usize>()
        <= LEAST_BYTES_SAVED
    {
        return Ok(None);
    }
    keys.push(layout.row_address());
    let schema = Arc::new(layout.with_row_ids.project(&keys)?);
    let key_column = |slot: usize| Arc::new(Column::new(schema.field(slot).name(), slot)) as Arc<dyn PhysicalExpr>;
    let renumber = |expr: Arc<dyn PhysicalExpr>| {
        let slot = expr.downcast_ref::<Column>().and_then(|used| keys.iter().position(|key| *key == all[used.index()]));
        Ok(slot.map_or(Transformed::no(expr), |slot| Transformed::yes(key_column(slot))))
    };
    let order =
        order.iter().map(|key| Ok(PhysicalSortExpr::new(key.expr.clone().transform_up(renumber).data()?, key.options)));
    let Some(order) = LexOrdering::new(order.collect::<FusionResult<Vec<_>>>()?) else { return Ok(None) };
    let partitions = scan.properties().partitioning.partition_count();
    let narrow =
        scan.reshaped(Scan { columns: keys.clone(), ..scan.scan.clone() }, schema.clone(), partitions).without_hints();
    let mut winners: Arc<dyn ExecutionPlan> = Arc::new(
        SortExec::new(order.clone(), Arc::new(narrow)).with_preserve_partitioning(true).with_fetch(Some(fetch)),
    );
    if partitions > 1 {
        winners = Arc::new(SortPreservingMergeExec::new(order, winners).with_fetch(node.fetch().or(Some(fetch))));
    }
    let take = Arc::new(TakeExec {
        // The new sort has a bound of its own to hand to the scan.
        winners: FilterPushdown::new_post_optimization().optimize(winners, config)?,
        rows: scan.rows.clone(),
        columns: all.clone(),
        properties: if projection.is_some() { properties(scan.schema(), 1) } else { node.properties().clone() },
    });
    match projection {
        Some(_) => sort.input().clone().with_new_children(vec![take]).map(Some),
        None => Ok(Some(take)),
    }
}

/// Reads the rows whose addresses are its input's last column.
#[derive(Clone)]
struct TakeExec {
    winners: Arc<dyn ExecutionPlan>,
    rows: Rows,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl fmt::Debug for TakeExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            self.columns.iter().map(|column| self.rows.layout.with_row_ids.field(*column).name().as_str()).collect();
        write!(f, "LanceTake: projection=[{}]", names.join(", "))
    }
}

impl DisplayAs for TakeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for TakeExec {
    fn name(&self) -> &str {
        "LanceTake"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.winners]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { winners: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> FusionResult<SendableRecordBatchStream> {
        let this = Arc::new(self.clone());
        let batch_rows = self.rows.batch_rows(&self.columns);
        let chunks = move |batch: RecordBatch| {
            let addresses = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values();
            futures::stream::iter(addresses.chunks(batch_rows).map(<[u64]>::to_vec).collect::<Vec<_>>())
                .map(FusionResult::Ok)
        };
        let take = move |addresses: Vec<u64>| {
            let this = this.clone();
            async move { Ok(conform(&this.rows.take(&addresses, &this.columns).await?, addresses.len(), &this.schema())?) }
        };
        let batches = self.winners.execute(partition, context)?.map_ok(chunks).try_flatten().and_then(take);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
