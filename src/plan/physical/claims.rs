//! DataFusion works out orders, constants and counts of a plan's rows, and skips work by them. Some are untrue:
//!
//! - a cast, a sum or a running `max` of sorted values is sorted (apache/datafusion#25526);
//! - a constant stays one on the NULL side of an outer join, and in grouping sets (#24421);
//! - `a / 2 = 2` leaves one value of `a` (#25232);
//! - an aggregation of no rows gives none, even with a grand total (#24038).
//!
//! So a sort, a window or an aggregation may go by claims only of the operators that are listed here.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, PlanProperties,
};

use super::Plan;
use crate::read::ScanExec;

fn is_trusted(plan: &Plan) -> bool {
    let is_plain_join =
        |join: &HashJoinExec| !matches!(join.join_type(), JoinType::Left | JoinType::Right | JoinType::Full);
    let is_listed = plan.is::<ProjectionExec>()
        || plan.downcast_ref::<HashJoinExec>().is_some_and(is_plain_join)
        || plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| aggregate.group_expr().is_single());
    plan.is::<ScanExec>() || plan.is::<ForgetExec>() || (is_listed && plan.children().into_iter().all(is_trusted))
}

pub fn without_claims(node: Plan, _: &ConfigOptions) -> Result<Plan> {
    let first_phase =
        node.downcast_ref::<AggregateExec>().filter(|aggregate| *aggregate.mode() == AggregateMode::Partial);
    let has_sets = first_phase.is_some_and(|aggregate| aggregate.group_expr().has_grouping_set());
    let goes_by_claims = first_phase.is_some()
        || node.is::<SortExec>()
        || node.is::<WindowAggExec>()
        || node.is::<BoundedWindowAggExec>();
    if !goes_by_claims || (!has_sets && is_trusted(node.children()[0])) {
        return Ok(node);
    }
    let input = ForgetExec::over(node.children()[0].clone());
    node.with_new_children(vec![input])
}

/// Answers `count(*)` of a whole table from its manifest.
pub fn counted_from_statistics(node: Plan, config: &ConfigOptions) -> Result<Plan> {
    let is_total = |plan: &Plan| {
        plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
            aggregate.group_expr().is_true_no_grouping() && aggregate.aggr_expr().iter().all(|call| !call.is_distinct())
        })
    };
    let is_other = |plan: &Plan| Ok(!is_total(plan) && !plan.is::<ScanExec>());
    if is_total(&node) && !node.exists(is_other)? {
        AggregateStatistics::new().optimize(node, config)
    } else {
        Ok(node)
    }
}

/// Passes rows on, and nothing that is claimed of them but how they are partitioned.
#[derive(Debug)]
pub struct ForgetExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    pub fn over(input: Plan) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { input, properties: properties.into() })
    }
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        "ForgetExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.swap_remove(0)))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Statistics::clone(&*self.input.partition_statistics(partition)?).to_inexact().into())
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
