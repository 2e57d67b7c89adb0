//! Faults of DataFusion's physical joins.
//!
//! - A join's runtime filter drops NULL keys, although `NOT IN`, `INTERSECT` and `IS NOT DISTINCT FROM` depend on them.
//! - A filter finds its column in the next node by name, so where two columns share one it lands on the wrong table.
//! - A projection is split between the sides of a join even if the join gives the columns of only one.
//! - Computing a filter's parts below a right semi or anti join shifts the columns that it gives.
//! - A join that multiplies rows never yields, so nothing can stop it.
//!
//! Upstream: apache/datafusion#22965, #25259 and #22902.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::remove_unnecessary_projections;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::Plan;
use crate::read::ScanExec;

fn gives_one_side(kind: &JoinType) -> bool {
    !matches!(kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
}

/// No projection passes a join that has one already.
pub fn with_own_projection(node: Plan, _: &ConfigOptions) -> Result<Plan> {
    let all = || Some((0..node.schema().fields().len()).collect());
    if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| gives_one_side(join.join_type())) {
        return Ok(Arc::new(join.with_projection(all())?));
    }
    match node.downcast_ref::<NestedLoopJoinExec>().filter(|join| gives_one_side(join.join_type())) {
        Some(join) => Ok(Arc::new(join.with_projection(all())?)),
        None => Ok(node),
    }
}

/// DataFusion's rule, without its part for the filters of joins if that part would go wrong.
#[derive(Debug)]
pub struct PushProjections;

impl PhysicalOptimizerRule for PushProjections {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let gives_right =
            |join: &NestedLoopJoinExec| matches!(join.join_type(), JoinType::RightSemi | JoinType::RightAnti);
        if plan.exists(|node| Ok(node.downcast_ref().is_some_and(gives_right)))? {
            return plan.transform_down(remove_unnecessary_projections).data();
        }
        ProjectionPushdown::new().optimize(plan, config)
    }

    fn name(&self) -> &str {
        "ProjectionPushdown"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn keeping_runtime_filters(plan: Plan, kept: &HashSet<u64>) -> Result<Plan> {
    let strip = |node: Plan| match node.downcast_ref::<ScanExec>() {
        Some(scan) => Ok(Transformed::yes(Arc::new(scan.clone().keeping_hints(kept)) as _)),
        None => Ok(Transformed::no(node)),
    };
    plan.transform_up(strip).data()
}

/// The runtime filters that come from within `plan`.
fn own_filters(plan: &Plan) -> Result<HashSet<u64>> {
    let mut own = HashSet::new();
    plan.apply(|node| {
        own.extend(node.downcast_ref::<HashJoinExec>().and_then(|join| join.dynamic_filter_expr()?.expression_id()));
        own.extend(node.downcast_ref::<SortExec>().and_then(|sort| sort.dynamic_filter_expr()?.expression_id()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(own)
}

/// Whether a filter from above could take one of this node's columns for another.
fn confuses_names(node: &Plan) -> bool {
    let schema = node.schema();
    let mut names = HashSet::new();
    // A semi-join hands a filter on its key to its other side too.
    let is_misled = |key: &Arc<dyn PhysicalExpr>, partner: &Arc<dyn PhysicalExpr>, other: &Plan| {
        let namesake = key.downcast_ref::<Column>().and_then(|key| other.schema().index_of(key.name()).ok());
        namesake
            .is_some_and(|namesake| partner.downcast_ref::<Column>().is_none_or(|partner| partner.index() != namesake))
    };
    !schema.fields().iter().all(|field| names.insert(field.name()))
        || node.downcast_ref::<HashJoinExec>().filter(|join| gives_one_side(join.join_type())).is_some_and(|join| {
            join.on()
                .iter()
                .any(|(left, right)| is_misled(left, right, join.right()) || is_misled(right, left, join.left()))
        })
}

pub fn guarded(mut node: Plan) -> Result<Plan> {
    let hashed = node.downcast_ref::<HashJoinExec>();
    let is_join = hashed.is_some() || node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>();
    if hashed.is_some_and(|join| join.null_aware || join.null_equality() == NullEquality::NullEqualsNull) {
        node = keeping_runtime_filters(node, &HashSet::new())?;
    } else if confuses_names(&node) {
        let own = own_filters(&node)?;
        node = keeping_runtime_filters(node, &own)?;
    }
    Ok(if is_join { Arc::new(CooperativeExec::new(node)) } else { node })
}
