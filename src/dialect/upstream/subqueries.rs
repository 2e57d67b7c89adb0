//! DataFusion turns a correlated subquery into a join by lifting its conditions out, also past what they must not
//! pass: a window function, a limit, or an aggregate that gives a row for no rows.
//!
//! Upstream: apache/datafusion#25519.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{NullEquality, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{
    Expr, GroupingSet, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, when,
};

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
pub fn check_subquery(subquery: &Subquery) -> Result<()> {
    refuse_over_correlation(&subquery.subquery, "a window function", |node| matches!(node, LogicalPlan::Window(_)))?;
    let loses_condition = |node: &LogicalPlan| match node {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => false,
        // The side whose rows are kept whatever they meet may be filtered later. The other may not.
        LogicalPlan::Join(join) => {
            let keeps_left = matches!(join.join_type, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti);
            let is_set_operation = join.null_equality == NullEquality::NullEqualsNull;
            let filter_is_correlated = join.filter.as_ref().is_some_and(Expr::contains_outer);
            filter_is_correlated
                || is_correlated(&join.right)
                || (is_correlated(&join.left) && (!keeps_left || is_set_operation))
        }
        LogicalPlan::Union(_) | LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) => is_correlated(node),
        _ => false,
    };
    if subquery.subquery.exists(|node| Ok(loses_condition(node)))? {
        return not_impl_err!(
            "a correlation within an outer join, a set operation or unnest is not supported; write a join"
        );
    }
    let has_total_below = |node: &LogicalPlan| {
        let is_correlated_total = |below: &LogicalPlan| Ok(is_total(below) && is_correlated(below));
        let is_above = matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Join(_));
        is_above && node.inputs().into_iter().any(|input| input.exists(is_correlated_total).unwrap_or(true))
    };
    refuse_over_correlation(&subquery.subquery, "a join or an aggregate of a total", has_total_below)?;
    // Only `count` is given its 0 where no rows match.
    let counts_otherwise = |node: &LogicalPlan| {
        let is_count = |call: &Expr| matches!(call, Expr::AggregateFunction(call) if ["regr_count", "approx_distinct"].iter().any(|name| call.func.name().ends_with(name)));
        is_total(node) && node.expressions().iter().any(|call| call.exists(|part| Ok(is_count(part))).unwrap_or(true))
    };
    refuse_over_correlation(&subquery.subquery, "regr_count or approx_distinct", counts_otherwise)?;
    let skips = |node: &LogicalPlan| matches!(node, LogicalPlan::Limit(limit) if limit.skip.as_deref().is_some_and(|skip| *skip != lit(0_i64)));
    refuse_over_correlation(&subquery.subquery, "OFFSET", skips)
}

/// A lateral total that fails its `HAVING` would become a row of NULLs.
pub fn check_lateral(plan: &LogicalPlan) -> Result<()> {
    let is_having =
        |node: &LogicalPlan| matches!(node, LogicalPlan::Filter(filter) if is_total(below_outputs(&filter.input)));
    refuse_over_correlation(plan, "in LATERAL, a condition on a total", is_having)
}

fn is_total(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty())
}

fn sets_of(node: &LogicalPlan) -> &[Vec<Expr>] {
    match node {
        LogicalPlan::Aggregate(aggregate) => match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets,
            _ => &[],
        },
        _ => &[],
    }
}

fn has_sets(node: &LogicalPlan) -> bool {
    !sets_of(node).is_empty()
}

/// It has a row, whatever its input.
fn has_grand_total(node: &LogicalPlan) -> bool {
    sets_of(node).iter().any(Vec::is_empty)
}

fn below_outputs(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Sort(_) | LogicalPlan::SubqueryAlias(_) => {
            below_outputs(plan.inputs()[0])
        }
        other => other,
    }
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
        P::Limit(_) | P::Projection(_) | P::Sort(_) | P::SubqueryAlias(_) => below_limits(plan.inputs()[0]),
        other => other,
    }
}

pub fn keep_totals(expr: Expr) -> Result<Expr> {
    use datafusion::logical_expr::expr::SetQuantifier;
    let guard = |expr: Expr| {
        if let Expr::ScalarSubquery(subquery) = &expr {
            refuse_over_correlation(&subquery.subquery, "ROLLUP, CUBE or GROUPING SETS", has_sets)?;
        }
        let (Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. })) = &expr
        else {
            return Ok(Transformed::no(expr));
        };
        if let Expr::Exists(Exists { negated, .. }) = &expr
            && has_grand_total(below_outputs(&subquery.subquery))
        {
            return Ok(Transformed::yes(lit(!negated)));
        }
        let Some(total) = Total::of(subquery) else {
            refuse_over_correlation(&subquery.subquery, "ROLLUP, CUBE or GROUPING SETS", has_sets)?;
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
