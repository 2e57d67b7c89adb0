//! Which columns of the queries around it a plan reads.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::dialect::rules;

pub fn outer_column(expr: &Expr) -> Option<&Column> {
    if let Expr::OuterReferenceColumn(_, column) = expr { Some(column) } else { None }
}

pub fn is_bound_by(reference: &Expr, schema: &DFSchema) -> bool {
    outer_column(reference).is_some_and(|column| schema.has_column(column))
}

/// Each once. Unlike DataFusion's list, it has those of inner subqueries, and not those that a lateral join provides.
pub fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = Vec::new();
    gather(plan, &mut Vec::new(), &mut found);
    found
}

/// `beside` has the left sides of the joins whose right side the plan is part of.
fn gather<'a>(plan: &'a LogicalPlan, beside: &mut Vec<&'a DFSchema>, found: &mut Vec<Expr>) {
    let inputs = plan.inputs();
    let mut look = |part: &Expr| {
        let within = rules::subquery_of(part).into_iter().flat_map(|subquery| &subquery.outer_ref_columns);
        let within = within.filter(|used| !inputs.iter().any(|input| is_bound_by(used, input.schema())));
        for used in within.chain(outer_column(part).map(|_| part)) {
            if !beside.iter().any(|left| is_bound_by(used, left)) && !found.contains(used) {
                found.push(used.clone());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    drop(plan.apply_expressions(|expr| expr.apply(&mut look)));
    if let LogicalPlan::Join(join) = plan {
        gather(&join.left, beside, found);
        beside.push(join.left.schema());
        gather(&join.right, beside, found);
        beside.pop();
    } else {
        inputs.into_iter().for_each(|input| gather(input, beside, found));
    }
}
