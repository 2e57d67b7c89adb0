//! The plan nodes that can be shared out by fragment: scans and change reads of catalog tables.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DesiredTaskCountHandler, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};

use crate::read::{ChangeScan, Scan, ScanExec, Share, SourceExec};
use crate::snapshot::Snapshot;

/// A node that reads a table.
#[derive(Clone, Copy)]
pub enum Leaf<'a> {
    Scan(&'a ScanExec),
    Changes(&'a ChangeScan),
}

impl<'a> Leaf<'a> {
    pub fn of(node: &'a Arc<dyn ExecutionPlan>) -> Option<Self> {
        let changes = || node.downcast_ref::<SourceExec>()?.request.as_ref()?.downcast_ref().map(Self::Changes);
        // A worker cannot find the dataset of `local()` or `s3()` by a name.
        node.downcast_ref()
            .map(Self::Scan)
            .or_else(changes)
            .filter(|leaf| !leaf.snapshot().table().name.catalog.is_empty())
    }

    /// None if the plan reads anything else, such as a search.
    pub fn all_of(plan: &'a Arc<dyn ExecutionPlan>) -> Option<Vec<Self>> {
        match &plan.children()[..] {
            [] => Self::of(plan).map(|leaf| vec![leaf]),
            children => {
                children.iter().map(|child| Self::all_of(child)).collect::<Option<Vec<_>>>().map(|each| each.concat())
            }
        }
    }

    pub fn snapshot(self) -> &'a Snapshot {
        match self {
            Self::Scan(scan) => scan.snapshot(),
            Self::Changes(changes) => &changes.table.changes.end,
        }
    }

    pub fn scan(self) -> &'a Scan {
        match self {
            Self::Scan(scan) => &scan.scan,
            Self::Changes(changes) => &changes.scan,
        }
    }

    /// One for each `min_bytes` that it reads, and at least two. None if it is not worth sharing.
    pub fn workers_warranted(self, min_bytes: u64) -> Option<usize> {
        let bytes = match self {
            Self::Scan(scan) => scan.bytes_to_read(),
            Self::Changes(changes) => changes.bytes_to_read(),
        };
        let shares = bytes / min_bytes.max(1);
        (self.scan().limit.is_none() && shares > 0).then_some(shares.max(2) as usize)
    }
}

pub fn task_count(min_bytes: u64, workers: usize) -> impl DesiredTaskCountHandler {
    move |event: DesiredTaskCountEvent<'_>| {
        let leaf = Leaf::of(event.plan)?;
        let count = TaskCount::desired(leaf.workers_warranted(min_bytes).map_or(1, |count| count.min(workers)));
        Some(Ok(if leaf.scan().limit.is_some() { TaskCount::maximum(1) } else { count }))
    }
}

/// `workers` has a number for the worker of each task.
pub fn share_out(event: ScaleUpLeafNodeEvent<'_>, workers: &[u64]) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let plan = event.plan;
    let leaf = Leaf::of(event.plan)?;
    let variant = |index| -> Result<Arc<dyn ExecutionPlan>> {
        let workers = workers.get(..event.task_count).unwrap_or_default().to_vec();
        let scan = Scan { share: Share { index, count: event.task_count, workers }, ..leaf.scan().clone() };
        Ok(match leaf {
            Leaf::Scan(whole) => {
                Arc::new(whole.reshaped(scan, plan.schema(), plan.output_partitioning().partition_count()))
            }
            Leaf::Changes(whole) => Arc::new(ChangeScan { table: whole.table.clone(), scan }.into_plan()?),
        })
    };
    let shared = (0..event.task_count)
        .map(variant)
        .collect::<Result<Vec<_>>>()
        .and_then(|each| DistributedLeafExec::try_new(plan.clone(), each));
    Some(shared.map(|shared| ScaleUpLeafNodeEventResponse::new(Arc::new(shared))))
}

/// datafusion-distributed puts no stage boundary directly above a leaf, so a node that needs all rows in one
/// partition would run once for each share. Here every leaf gets a node above it, and its rows are gathered.
#[derive(Debug)]
pub struct GatherLeaves;

impl PhysicalOptimizerRule for GatherLeaves {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let cover = |node: Arc<dyn ExecutionPlan>| {
            if Leaf::of(&node).is_none() {
                return Ok(Transformed::no(node));
            }
            let is_single = node.output_partitioning().partition_count() == 1;
            let covered: Arc<dyn ExecutionPlan> = Arc::new(CooperativeExec::new(node));
            Ok(Transformed::yes(if is_single { Arc::new(CoalescePartitionsExec::new(covered)) } else { covered }))
        };
        plan.transform_up(cover).data()
    }

    fn name(&self) -> &str {
        "GatherLeaves"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
