//! Joins and windows that go to disk when their rows do not fit. DataFusion's own fail, or count nothing.
//!
//! Each is wrapped in a node that shows as the operator itself. That holds the rows, and has the operator compute one
//! part of them at a time, so a spilled answer comes from the same code as any other. The same node runs our own `operators`.

mod buckets;
mod join;
mod kept;
mod key_filter;
mod pieces;
mod sets;
mod shared;
mod stoppable;
mod tops;
mod window;

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

pub use kept::{Kept, KeptRows};
pub use shared::SharedPlanner;
pub use tops::{may_hold_top, without_tops};

use super::operators;
use super::parts::{Plan, Space, Stream};
use crate::resources::Use;

pub fn wrapped(node: Plan) -> Plan {
    let is_join = node.is::<HashJoinExec>() || node.is::<NestedLoopJoinExec>() || node.is::<CrossJoinExec>();
    let is_window = node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>();
    let has_own = operators::has_own(&node);
    if !is_join && !is_window && !has_own && !sets::hands_on_sets(&node) {
        return node;
    }
    Arc::new(SpillingExec {
        operator: node,
        has_own,
        build: Default::default(),
        sets: OnceLock::new(),
        metrics: Default::default(),
    })
}

/// For a whole plan that is optimised.
pub fn with_spilling(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| Ok(Transformed::yes(wrapped(node)))).data()
}

struct SpillingExec {
    operator: Plan,
    has_own: bool,
    build: join::SharedBuild,
    sets: OnceLock<Arc<MemoryReservation>>,
    metrics: ExecutionPlanMetricsSet,
}

impl fmt::Debug for SpillingExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl DisplayAs for SpillingExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.operator.clone().with_new_children(children).map(wrapped)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.operator.clone().reset_state().map(wrapped)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.operator.partition_statistics(partition)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Stream> {
        let space = Space::new(context, &self.metrics, partition);
        if self.has_own && operators::is_allowed(&space) {
            operators::execute(&self.operator, partition, space)
        } else if let Some(window) = self.operator.downcast_ref::<WindowAggExec>() {
            window::by_partition(window, partition, space)
        } else if self.operator.is::<BoundedWindowAggExec>() {
            window::counted(&self.operator, partition, space)
        } else if sets::hands_on_sets(&self.operator) {
            let reserved = self.sets.get_or_init(|| space.reservation(Use::Values).into()).clone();
            sets::counted(&self.operator, partition, space, reserved)
        } else if self.has_own {
            self.operator.execute(partition, space.context)
        } else {
            Ok(join::execute(&self.operator, &self.build, partition, space))
        }
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.operator.metrics().unwrap_or_default();
        self.metrics.clone_inner().iter().for_each(|metric| all.push(metric.clone()));
        Some(all)
    }
}
