//! DataFusion takes a tree of inner joins apart and joins it anew. On the way it gives all keys one rule for NULLs, and
//! forgets a key that does not stand between two of the tables, such as `c.z = a.x + b.y`. Such trees are left alone.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::{Optimizer, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
struct KeepingKeys(EliminateCrossJoin);

/// DataFusion's optimiser, with that rule guarded.
pub fn optimizer() -> Optimizer {
    let (mut optimizer, guarded) = (Optimizer::new(), Arc::new(KeepingKeys(EliminateCrossJoin::new())));
    optimizer.rules.iter_mut().filter(|rule| rule.name() == guarded.name()).for_each(|rule| *rule = guarded.clone());
    optimizer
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

fn would_lose_keys(plan: &LogicalPlan) -> bool {
    let is_at_risk = |join: &Join| {
        join.null_equality == NullEquality::NullEqualsNull
            || !join
                .on
                .iter()
                .all(|(left, right)| is_of_one_table(left, &join.left) && is_of_one_table(right, &join.right))
    };
    as_inner(plan).is_some_and(is_at_risk) || plan.inputs().into_iter().any(would_lose_keys)
}

impl OptimizerRule for KeepingKeys {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // The rule goes into subqueries too.
        let mut is_safe = !would_lose_keys(&plan);
        plan.apply_with_subqueries(|node| {
            is_safe &= !(matches!(node, LogicalPlan::Subquery(_)) && would_lose_keys(node));
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        })?;
        if is_safe { self.0.rewrite(plan, config) } else { Ok(Transformed::no(plan)) }
    }
}
