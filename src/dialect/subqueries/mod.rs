//! Turns correlated subqueries and lateral joins into plain joins, whatever their shape.
//!
//! A subquery is computed once for each distinct set of the outer values that it reads: its *domain*. `push` takes the
//! domain down to the subquery's tables, and brings each row back up with the values that it belongs to: its *keys*. The
//! outer rows then join it by those keys. This follows Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).
//!
//! Only subqueries without outer values are left to DataFusion: a scalar one, and `IN` within a filter.

mod attach;
mod domain;
mod lateral;
mod push;
mod references;
mod shared;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{NullEquality, Spans};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, lit,
};

pub use attach::ONLY_ROW;
pub use domain::ROW_KEY;
pub use references::{is_bound_by, outer_references};
pub use shared::{Shared, is_repeatable, is_volatile};

use super::size::Allowance;
use super::{Context, rules};
use crate::error::Result;

/// The same rows and columns, from a plan without correlations.
pub fn flattened(plan: LogicalPlan, context: &Context) -> Result<LogicalPlan> {
    Flattener { context, names_given: 0, copies: Allowance::of_statement() }.flatten(plan)
}

struct Flattener<'a> {
    context: &'a Context<'a>,
    names_given: usize,
    copies: Allowance,
}

impl Flattener<'_> {
    fn fresh_name(&mut self, what: &str) -> String {
        self.names_given += 1;
        format!("#{what} {}", self.names_given)
    }

    /// From the inside out, so that a subquery holds no other correlated one when its turn comes.
    fn flatten(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let flatten_node = |node: LogicalPlan| {
            crate::resources::check()?;
            let mut is_correlated = false;
            // The node above knows an aggregate by its text, which a rewritten subquery changes.
            let names = NamePreserver::new(&node);
            let node = node.map_expressions(|expr| {
                let name = rules::has_subquery(&expr).then(|| names.save(&expr));
                let flat = expr.transform_up(|part| {
                    let part = self.flatten_within(part)?;
                    is_correlated |= attach::correlated(&part).is_some();
                    Ok(Transformed::yes(part))
                })?;
                Ok(flat.update_data(|expr| name.into_iter().fold(expr, |expr, name| name.restore(expr))))
            })?;
            Ok(Transformed::yes(match node.data {
                LogicalPlan::Join(join) => self.flatten_join(join)?,
                node if is_correlated => self.flatten_expressions(node)?,
                node => node,
            }))
        };
        Ok(plan.transform_up(flatten_node).data()?)
    }

    fn flatten_subquery(&mut self, subquery: Subquery) -> Result<Subquery> {
        let plan = self.flatten(Arc::unwrap_or_clone(subquery.subquery))?;
        Ok(as_subquery(plan))
    }

    fn flatten_within(&mut self, expr: Expr) -> Result<Expr> {
        Ok(match expr {
            Expr::ScalarSubquery(subquery) => Expr::ScalarSubquery(self.flatten_subquery(subquery)?),
            Expr::InSubquery(test) => {
                Expr::InSubquery(InSubquery { subquery: self.flatten_subquery(test.subquery)?, ..test })
            }
            Expr::Exists(Exists { subquery, negated }) => {
                // Flattening may take its last outer column away, with the select list of an EXISTS within it.
                let subquery = self.flatten_subquery(subquery)?;
                if !subquery.outer_ref_columns.is_empty() {
                    return Ok(Expr::Exists(Exists { subquery, negated }));
                }
                let rows = LogicalPlanBuilder::from(subquery.subquery).limit(0, Some(1))?;
                let found = rows.aggregate(Vec::<Expr>::new(), [count(lit(1_i64)).alias(self.fresh_name("found"))])?;
                Expr::ScalarSubquery(as_subquery(found.build()?)).eq(lit(i64::from(!negated)))
            }
            other => other,
        })
    }
}

pub fn as_subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: outer_references(&plan), subquery: plan.into(), spans: Spans::new() }
}

fn filtered(plan: LogicalPlan, tests: Vec<Expr>) -> Result<LogicalPlan> {
    let Some(test) = conjunction(tests) else { return Ok(plan) };
    Ok(LogicalPlan::Filter(Filter::try_new(test, plan.into())?))
}

pub fn joined(left: LogicalPlan, right: LogicalPlan, kind: JoinType, tests: Vec<Expr>) -> Result<LogicalPlan> {
    // Without a condition, DataFusion takes only an inner join.
    let test = conjunction(tests).or((kind != JoinType::Inner).then(|| lit(true)));
    let nulls = NullEquality::NullEqualsNothing;
    let join = Join::try_new(left.into(), right.into(), Vec::new(), test, kind, JoinConstraint::On, nulls, false)?;
    Ok(LogicalPlan::Join(join))
}
