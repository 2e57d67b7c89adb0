//! DataFusion takes a key for unique after a join or an `unnest`, and then drops the other keys of a `GROUP BY`.
//!
//! It never drops a key that has an alias, so the keys get one wherever it may know of such a functional dependency.
//! The dialect plans `DISTINCT` and the default frame itself, and so nothing else goes by them.
//!
//! Upstream: apache/datafusion#23626 and #25892.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;

pub fn has_dependencies(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)))).unwrap_or(true)
}
