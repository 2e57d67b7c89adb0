//! DataFusion gives all keys of a join one rule for NULLs, also those that it adds later. And when it takes a tree of
//! inner joins apart, it forgets a key that does not stand between two of the tables, such as `c.z = a.x + b.y`.
//! Its rules are kept away from such joins.

use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};

pub(super) fn matches_nulls(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}

fn as_inner(plan: &LogicalPlan) -> Option<&Join> {
    if let LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. }) = plan { Some(join) } else { None }
}

/// Whether the key has columns, all of one of the tables that `side` joins.
fn is_of_one_table(key: &Expr, side: &LogicalPlan) -> bool {
    let columns = key.column_refs();
    let has_all = |plan: &LogicalPlan| !columns.is_empty() && columns.iter().all(|used| plan.schema().has_column(used));
    match as_inner(side) {
        Some(join) => [&join.left, &join.right].into_iter().any(|side| has_all(side) && is_of_one_table(key, side)),
        None => has_all(side),
    }
}

pub(super) fn would_lose_keys(plan: &LogicalPlan) -> bool {
    let has_plain_keys = |join: &Join| {
        join.on.iter().all(|(left, right)| is_of_one_table(left, &join.left) && is_of_one_table(right, &join.right))
    };
    let visit = |node: &LogicalPlan| {
        if as_inner(node).is_some_and(|join| matches_nulls(node) || !has_plain_keys(join)) {
            Ok(TreeNodeRecursion::Stop)
        } else {
            Ok(TreeNodeRecursion::Continue)
        }
    };
    !matches!(plan.apply_with_subqueries(visit), Ok(TreeNodeRecursion::Continue))
}
