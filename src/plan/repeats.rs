//! Computes an aggregation or a window once that a plan has several times, as for a common table with several readers.
//!
//! Filters are pushed down first. A copy that has got one of its own reads fewer rows, and so stays apart.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::dialect::{Shared, is_volatile};

/// Each is compared with all others.
const MOST_CANDIDATES: usize = 100;

/// Each relation of a statement has a name of its own, so equal plans read the same snapshots.
fn repeated(plan: &LogicalPlan) -> Vec<LogicalPlan> {
    let mut seen = Vec::new();
    let mut repeated = Vec::new();
    let look = |node: &LogicalPlan| {
        match node {
            // Within a recursion, the same plan gives other rows in each round.
            LogicalPlan::RecursiveQuery(_) => return Ok(TreeNodeRecursion::Stop),
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if seen.len() < MOST_CANDIDATES => {}
            _ => return Ok(TreeNodeRecursion::Continue),
        }
        if !seen.contains(node) {
            seen.push(node.clone());
            return Ok(TreeNodeRecursion::Continue);
        }
        repeated.extend((!repeated.contains(node) && !is_volatile(node)).then(|| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    };
    if plan.apply_with_subqueries(look).is_ok_and(|end| end != TreeNodeRecursion::Stop) { repeated } else { Vec::new() }
}

pub fn has_any(plan: &LogicalPlan) -> bool {
    !repeated(plan).is_empty()
}

pub fn shared(plan: LogicalPlan) -> Result<LogicalPlan> {
    shared_among(plan.clone(), &repeated(&plan))
}

fn shared_among(plan: LogicalPlan, repeated: &[LogicalPlan]) -> Result<LogicalPlan> {
    let share = |node: LogicalPlan| {
        let Some(number) = repeated.iter().position(|other| *other == node) else { return Ok(Transformed::no(node)) };
        // What it is made of may have other readers besides.
        let node = node.map_children(|input| shared_among(input, repeated).map(Transformed::yes)).data()?;
        Ok(Transformed::new(Shared::plan(format!("#repeat {number}"), node), true, TreeNodeRecursion::Jump))
    };
    plan.transform_down_with_subqueries(share).data()
}
