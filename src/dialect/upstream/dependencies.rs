//! DataFusion takes a key for unique after a join or an `unnest`, and then drops the other keys of a `GROUP BY`.
//!
//! It never drops a key that has an alias, so the keys get one wherever it may know of such a functional dependency.
//! The dialect plans `DISTINCT` and the default frame itself, and so nothing else goes by them.
//!
//! Upstream: apache/datafusion#23626 and #25892.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection};

pub fn has_dependencies(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)))).unwrap_or(true)
}

/// Moves those aliases above their aggregations, since a join's runtime filter passes only keys that keep their names.
/// No logical rule may run afterwards.
pub fn with_plain_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_renamed = |key: &Expr| matches!(key, Expr::Alias(alias) if alias.expr.try_as_col().is_some());
    let rewrite = |node: LogicalPlan| {
        let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
        let plain = |key: &Expr| if is_renamed(key) { key.clone().unalias() } else { key.clone() };
        let keys: Vec<_> = aggregate.group_expr.iter().map(plain).collect();
        let mut names = HashSet::new();
        let are_distinct =
            keys.iter().chain(&aggregate.aggr_expr).all(|output| names.insert(output.qualified_name().1));
        if !aggregate.group_expr.iter().any(is_renamed) || !are_distinct {
            return Ok(Transformed::no(node));
        }
        let plain = Aggregate::try_new(aggregate.input.clone(), keys, aggregate.aggr_expr.clone())?;
        let columns = plain.schema.columns().into_iter().zip(aggregate.schema.columns());
        let outputs = columns.map(|(own, wanted)| Expr::Column(own).alias_qualified(wanted.relation, wanted.name));
        let renamed = Projection::try_new(outputs.collect(), LogicalPlan::Aggregate(plain).into())?;
        Ok(Transformed::yes(LogicalPlan::Projection(renamed)))
    };
    plan.transform_up_with_subqueries(rewrite).data()
}
