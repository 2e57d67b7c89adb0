//! Keeps each sort where the statement has it.
//!
//! - DataFusion moves a sort, and its count of rows, past limits and offsets. Upstream: apache/datafusion#24958.
//! - It drops a sort below an `OFFSET` once a projection hides the key. Upstream: apache/datafusion#23534.
//! - It does not look for the result's order below a node that runs subqueries, and then drops that sort.
//! - A streaming window ends a `RANGE` of NULL keys at the edge of a batch. Upstream: apache/datafusion#25860.

use std::sync::Arc;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{Distribution, OrderingRequirements};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::enforce_sorting::{
    PlanWithCorrespondingCoalescePartitions, PlanWithCorrespondingSort, ensure_sorting, parallelize_sorts,
};
use datafusion::physical_optimizer::output_requirements::{OutputRequirementExec, OutputRequirements};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

use super::Plan;

/// The steps of DataFusion's `EnforceSorting` that add the needed sorts and run them in parallel, and no others.
#[derive(Debug)]
pub struct EnforceSorts;

impl PhysicalOptimizerRule for EnforceSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let sorted = PlanWithCorrespondingSort::new_default(plan).transform_up(ensure_sorting).data()?.plan;
        Ok(PlanWithCorrespondingCoalescePartitions::new_default(sorted).transform_up(parallelize_sorts).data()?.plan)
    }

    fn name(&self) -> &str {
        "EnforceSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Says above the result's sort that its order is needed.
#[derive(Debug)]
pub struct RequireOrder;

impl PhysicalOptimizerRule for RequireOrder {
    fn optimize(&self, mut plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if plan.is::<ScalarSubqueryExec>() {
            let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
            inputs[0] = self.optimize(inputs[0].clone(), config)?;
            plan = plan.with_new_children(inputs)?;
        }
        OutputRequirements::new_add_mode().optimize(plan, config)
    }

    fn name(&self) -> &str {
        "RequireOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Puts a limit right above its sort, and says between them that the order is needed.
pub fn pinned_below_limit(node: Plan, _: &ConfigOptions) -> Result<Plan> {
    if !node.is::<GlobalLimitExec>() {
        return Ok(node);
    }
    let mut projections = Vec::new();
    let mut input = node.children()[0].clone();
    while input.is::<ProjectionExec>() {
        let next = input.children()[0].clone();
        projections.push(std::mem::replace(&mut input, next));
    }
    let Some(sort) = input.downcast_ref::<SortExec>() else { return Ok(node) };
    let order = Some(OrderingRequirements::from(sort.expr().clone()));
    let pinned = OutputRequirementExec::new(input.clone(), order, Distribution::SinglePartition, sort.fetch());
    let limited = node.with_new_children(vec![Arc::new(pinned)])?;
    projections.into_iter().rev().try_fold(limited, |input, projection| projection.with_new_children(vec![input]))
}

/// Has a `RANGE` that ends before its row see its whole partition.
pub fn with_whole_ranges(node: Plan) -> Result<Plan> {
    let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() else { return Ok(node) };
    let ends_before_row = |function: &Arc<dyn WindowExpr>| {
        let frame = function.get_window_frame();
        frame.units == WindowFrameUnits::Range && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
    };
    if window.input_order_mode != InputOrderMode::Sorted || !window.window_expr().iter().any(ends_before_row) {
        return Ok(node);
    }
    let is_partitioned = !matches!(window.required_input_distribution()[0], Distribution::SinglePartition);
    Ok(Arc::new(WindowAggExec::try_new(window.window_expr().to_vec(), window.input().clone(), is_partitioned)?))
}
