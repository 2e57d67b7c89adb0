//! When DataFusion lifts a condition out of a correlated subquery, it finds the condition's columns again by their
//! bare names. Where two tables of the subquery have an `id`, it then tests the wrong one. So such columns get names
//! of their own.

use std::collections::{HashMap, HashSet};

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};

/// The names that more than one column of the plan has. A scan's columns count under their alias.
fn shared_names(plan: &LogicalPlan) -> Result<HashSet<String>> {
    let mut columns = HashSet::new();
    plan.apply(|node| {
        if !matches!(node, LogicalPlan::TableScan(_)) {
            columns.extend(node.schema().columns());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut seen = HashSet::new();
    Ok(columns.into_iter().map(|column| column.name).filter(|name| !seen.insert(name.clone())).collect())
}

fn filtered(plan: LogicalPlan, tests: Vec<Expr>) -> Result<LogicalPlan> {
    let Some(test) = conjunction(tests) else { return Ok(plan) };
    Ok(LogicalPlan::Filter(Filter::try_new(test, plan.into())?))
}

/// `new_name` gives a name that no column has.
pub fn with_unique_correlations(plan: LogicalPlan, mut new_name: impl FnMut() -> String) -> Result<LogicalPlan> {
    let shared = shared_names(&plan)?;
    let mut has_changed = false;
    let rename = |node: LogicalPlan| {
        let node = if has_changed { node.recompute_schema()? } else { node };
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::new_transformed(node, has_changed)) };
        let (correlated, own): (Vec<_>, Vec<_>) =
            split_conjunction_owned(filter.predicate.clone()).into_iter().partition(Expr::contains_outer);
        let mut outputs: Vec<_> = filter.input.schema().columns().into_iter().map(Expr::Column).collect();
        let mut names: HashMap<Column, String> = HashMap::new();
        let mut rename_column = |part: Expr| match part {
            Expr::Column(column) if shared.contains(&column.name) => {
                let name = names.entry(column).or_insert_with_key(|column| {
                    let name = new_name();
                    outputs.push(Expr::Column(column.clone()).alias(&name));
                    name
                });
                Ok(Transformed::yes(Expr::Column(Column::new_unqualified(name.clone()))))
            }
            other => Ok(Transformed::no(other)),
        };
        let correlated = correlated.into_iter().map(|test| test.transform_up(&mut rename_column).data());
        let correlated = correlated.collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            return Ok(Transformed::new_transformed(node, has_changed));
        }
        has_changed = true;
        // The subquery's own conditions stay next to its tables, where they make joins.
        let rows = filtered(filter.input.as_ref().clone(), own)?;
        filtered(LogicalPlan::Projection(Projection::try_new(outputs, rows.into())?), correlated).map(Transformed::yes)
    };
    plan.transform_up(rename).data()
}
