//! The first rows of an order by a whole sort, which can spill. The heap of a top-N cannot.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::plan::parts::Plan;

/// Whether the optimiser may give this plan a top-N.
pub fn may_hold_top(plan: &LogicalPlan) -> bool {
    let mut has_sort = false;
    let mut has_limit = false;
    drop(plan.apply_with_subqueries(|node| {
        has_sort |= matches!(node, LogicalPlan::Sort(_));
        has_limit |= matches!(node, LogicalPlan::Limit(_));
        Ok(TreeNodeRecursion::Continue)
    }));
    has_sort && has_limit
}

pub fn without_tops(plan: Plan) -> Result<Plan> {
    let rewrite = |node: Plan| {
        let Some((sort, rows)) = node.downcast_ref::<SortExec>().and_then(|sort| Some((sort, sort.fetch()?))) else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(Arc::new(LocalLimitExec::new(Arc::new(sort.with_fetch(None)), rows)) as Plan))
    };
    plan.transform_up(rewrite).data()
}
