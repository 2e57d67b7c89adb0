//! DataFusion turns a correlated subquery into a join by lifting its conditions out, also past what they must not
//! pass: a window function, a limit, or an aggregate that gives a row for no rows.

use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, when};

fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

fn refuse_over_correlation(plan: &LogicalPlan, what: &str, is_it: impl Fn(&LogicalPlan) -> bool) -> Result<()> {
    if plan.exists(|node| Ok(is_it(node) && node.inputs().into_iter().any(is_correlated)))? {
        return not_impl_err!("{what} over the rows of a correlated subquery is not supported here; write a join");
    }
    Ok(())
}

/// For every subquery, lateral ones too.
pub(super) fn check(subquery: &Subquery) -> Result<()> {
    refuse_over_correlation(&subquery.subquery, "a window function", |node| matches!(node, LogicalPlan::Window(_)))?;
    let skips = |node: &LogicalPlan| matches!(node, LogicalPlan::Limit(limit) if limit.skip.as_deref().is_some_and(|skip| *skip != lit(0_i64)));
    refuse_over_correlation(&subquery.subquery, "OFFSET", skips)
}

fn is_total(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty())
}

/// `SELECT value FROM ... [HAVING test]` without groups, which has one row or none.
struct Total<'a> {
    subquery: &'a Subquery,
    aggregate: &'a Arc<LogicalPlan>,
    value: &'a Expr,
    having: Option<&'a Expr>,
}

impl<'a> Total<'a> {
    fn of(subquery: &'a Subquery) -> Option<Self> {
        let LogicalPlan::Projection(projection) = subquery.subquery.as_ref() else { return None };
        let (aggregate, having) = match projection.input.as_ref() {
            LogicalPlan::Filter(filter) => (&filter.input, Some(&filter.predicate)),
            _ => (&projection.input, None),
        };
        let total = Self { subquery, aggregate, value: projection.expr.first()?, having };
        (is_total(aggregate) && is_correlated(aggregate)).then_some(total)
    }

    /// DataFusion does provide for no rows in a scalar subquery.
    fn scalar(&self, value: Expr) -> Result<Expr> {
        let plan = LogicalPlanBuilder::from(self.aggregate.clone()).project([value.unalias().alias("#total")])?;
        Ok(Expr::ScalarSubquery(self.subquery.with_plan(plan.build()?.into())))
    }

    fn exists(&self) -> Result<Expr> {
        self.having.map_or(Ok(lit(true)), |test| Ok(self.scalar(test.clone())?.is_true()))
    }

    /// `tested op value`, or `for_none` if there is no row.
    fn test(&self, tested: &Expr, op: Operator, for_none: bool) -> Result<Expr> {
        let test = binary_expr(tested.clone(), op, self.scalar(self.value.clone())?);
        if self.having.is_some() { when(self.exists()?, test).otherwise(lit(for_none)) } else { Ok(test) }
    }
}

/// What is left of an EXISTS once the limits at its top, which change nothing, are set aside.
fn below_limits(plan: &LogicalPlan) -> &LogicalPlan {
    use LogicalPlan as P;
    match plan {
        P::Limit(_) | P::Projection(_) | P::Sort(_) | P::SubqueryAlias(_) | P::Distinct(_) => {
            below_limits(plan.inputs()[0])
        }
        other => other,
    }
}

pub(super) fn guard(expr: Expr) -> Result<Expr> {
    use datafusion::logical_expr::expr::SetQuantifier;
    let guard = |expr: Expr| {
        let (Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. })) = &expr
        else {
            return Ok(Transformed::no(expr));
        };
        let Some(total) = Total::of(subquery) else {
            refuse_over_correlation(&subquery.subquery, "an aggregate without GROUP BY", is_total)?;
            let plan =
                if matches!(expr, Expr::Exists(_)) { below_limits(&subquery.subquery) } else { &subquery.subquery };
            refuse_over_correlation(plan, "LIMIT", |node| matches!(node, LogicalPlan::Limit(_)))?;
            return Ok(Transformed::no(expr));
        };
        Ok(Transformed::yes(match &expr {
            Expr::InSubquery(test) => {
                let op = if test.negated { Operator::NotEq } else { Operator::Eq };
                total.test(&test.expr, op, test.negated)?
            }
            Expr::SetComparison(test) => total.test(&test.expr, test.op, test.quantifier == SetQuantifier::All)?,
            Expr::Exists(Exists { negated: true, .. }) => !total.exists()?,
            _ => total.exists()?,
        }))
    };
    expr.transform_up(guard).data()
}
