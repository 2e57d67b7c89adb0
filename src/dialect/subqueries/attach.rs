//! Joins the correlated subqueries in an operator's expressions to that operator's input.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, exec_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Aggregate, Expr, Filter, JoinType, LogicalPlan, ScalarUDF, Subquery, lit, when};

use super::domain::{Domain, Keyed, Outer};
use super::{Flattener, filtered, joined};
use crate::dialect::functions::Kernel;
use crate::dialect::lower::{column, columns_of, project};
use crate::dialect::rules;
use crate::error::{Error, Result};

/// Its first argument, unless the second says that the subquery gave more rows than one.
pub static ONLY_ROW: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("checked_only_row", |of| of[0].clone(), only_row));

fn only_row(given: &[ArrayRef]) -> datafusion::error::Result<ArrayRef> {
    if given[1].as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
        return exec_err!("a subquery that stands for a value gave more than one row; add ORDER BY ... LIMIT 1");
    }
    Ok(given[0].clone())
}

pub fn correlated(expr: &Expr) -> Option<&Subquery> {
    rules::subquery_of(expr).filter(|subquery| !subquery.outer_ref_columns.is_empty())
}

pub fn has_correlated(expr: &Expr) -> bool {
    expr.exists(|part| Ok(correlated(part).is_some())).unwrap_or(true)
}

/// The rows of one subquery, and how the outer rows join them.
pub struct Attachment {
    rows: LogicalPlan,
    kind: JoinType,
    tests: Vec<Expr>,
}

/// The joins come last, since the outer rows may yet become shared ones.
pub fn with_attachments(outer: Outer, all: Vec<Attachment>) -> Result<LogicalPlan> {
    all.into_iter().try_fold(outer.into_plan(), |plan, next| joined(plan, next.rows, next.kind, next.tests))
}

impl Domain<'_, '_> {
    fn attachment(&self, rows: Keyed, kind: JoinType, mut tests: Vec<Expr>) -> Result<Attachment> {
        tests.extend(self.tests_for(&rows)?);
        Ok(Attachment { rows: rows.plan, kind, tests })
    }

    /// Without the operators at its top that cannot change whether there is a row.
    fn core<'p>(&self, plan: &'p LogicalPlan) -> Result<&'p LogicalPlan> {
        match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Sort(_) | LogicalPlan::SubqueryAlias(_) => {
                self.core(plan.inputs()[0])
            }
            LogicalPlan::Limit(limit) if matches!(self.bounds(limit)?, (0, None | Some(1..))) => {
                self.core(&limit.input)
            }
            other => Ok(other),
        }
    }

    /// An `EXISTS` that is a whole condition. The tests at its top become the join's own.
    fn semi_join(&mut self, subquery: &LogicalPlan, kind: JoinType) -> Result<Attachment> {
        let (tests, mut plan) = match self.core(subquery)? {
            LogicalPlan::Filter(filter) => (split_conjunction_owned(filter.predicate.clone()), (*filter.input).clone()),
            other => (Vec::new(), other.clone()),
        };
        let can_leave = |test: &Expr| self.is_read_by(test) && !rules::has_subquery(test) && !test.is_volatile();
        let (lifted, kept): (Vec<_>, Vec<_>) = tests.into_iter().partition(can_leave);
        plan = filtered(plan, kept)?;
        // The outer query may have columns of the same names.
        let mut names: HashMap<Column, String> = HashMap::new();
        let mut outputs = Vec::new();
        let mut rename = |part: Expr| {
            let Expr::Column(own) = part else { return Ok(Transformed::no(part)) };
            let name = names.entry(own).or_insert_with_key(|own| {
                let name = self.flattener.fresh_name("inner");
                outputs.push(Expr::Column(own.clone()).alias(&name));
                name
            });
            Ok(Transformed::yes(column(name.clone())))
        };
        let lifted = lifted.into_iter().map(|test| test.transform_up(&mut rename).data());
        let lifted = lifted.collect::<datafusion::error::Result<Vec<_>>>()?;
        let tests = lifted.into_iter().map(|test| self.lifted(test)).collect::<Result<_>>()?;
        let rows = self.projection(outputs, plan)?;
        self.attachment(rows, kind, tests)
    }

    /// The calls over the rows of each key, as columns of the outer rows. They are NULL where there are no rows.
    fn totals(&mut self, plan: LogicalPlan, calls: Vec<Expr>) -> Result<(Attachment, Vec<Expr>)> {
        let rows = self.push(plan)?;
        let own: Vec<_> = calls.iter().map(|call| column(call.schema_name().to_string())).collect();
        let totals = self.grouped(rows, Vec::new(), calls)?;
        let names: Vec<_> = own.iter().map(|_| self.flattener.fresh_name("total")).collect();
        let mut outputs: Vec<_> = own.into_iter().zip(&names).map(|(total, name)| total.alias(name)).collect();
        outputs.extend(totals.key_columns()?);
        let renamed = Keyed { plan: project(totals.plan, outputs)?, ..totals };
        Ok((self.attachment(renamed, JoinType::Left, Vec::new())?, names.into_iter().map(column).collect()))
    }

    fn row_count(&mut self) -> Expr {
        count(lit(1_i64)).alias(self.flattener.fresh_name("rows"))
    }

    fn exists(&mut self, subquery: &LogicalPlan, is_negated: bool) -> Result<(Attachment, Expr)> {
        let calls = vec![self.row_count()];
        let (attachment, totals) = self.totals(self.core(subquery)?.clone(), calls)?;
        let has_rows = totals[0].clone().gt(lit(0_i64));
        Ok((attachment, if is_negated { has_rows.is_not_true() } else { has_rows.is_true() }))
    }

    /// `SELECT value FROM ...` of aggregate functions. The value is computed after the join, so it needs no domain.
    fn value_of_totals(&mut self, value: Expr, aggregate: &Aggregate) -> Result<(Attachment, Expr)> {
        let (attachment, mut totals) = self.totals(aggregate.input.as_ref().clone(), aggregate.aggr_expr.clone())?;
        for ((total, call), field) in totals.iter_mut().zip(&aggregate.aggr_expr).zip(aggregate.schema.fields()) {
            if let Expr::AggregateFunction(call) = call.clone().unalias()
                && let Ok(for_none) = call.func.default_value(field.data_type())
                && !for_none.is_null()
            {
                *total = when(total.clone().is_null(), lit(for_none)).otherwise(total.clone())?;
            }
        }
        let replace = |part: Expr| match part.try_as_col() {
            Some(call) => Ok(Transformed::yes(totals[aggregate.schema.index_of_column(call)?].clone())),
            None => Ok(Transformed::no(part)),
        };
        Ok((attachment, self.lifted(value.unalias().transform_up(replace).data()?)?))
    }

    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<(Attachment, Expr)> {
        if let LogicalPlan::Projection(projection) = subquery
            && let LogicalPlan::Aggregate(aggregate) = projection.input.as_ref()
            && aggregate.group_expr.is_empty()
        {
            return self.value_of_totals(projection.expr[0].clone(), aggregate);
        }
        let value = first_value(columns_of(subquery).remove(0), Vec::new());
        let calls = vec![value.alias(self.flattener.fresh_name("first")), self.row_count()];
        let (attachment, totals) = self.totals(subquery.clone(), calls)?;
        Ok((attachment, ONLY_ROW.call(totals)))
    }
}

impl Flattener<'_> {
    /// Replaces each correlated subquery that `is_wanted` by columns of a new attachment.
    pub(super) fn detach(
        &mut self,
        expr: Expr,
        outer: &mut Outer,
        attachments: &mut Vec<Attachment>,
        is_wanted: impl Fn(&Subquery) -> bool,
    ) -> Result<Expr> {
        let replace = |part: Expr| {
            let Some(subquery) = correlated(&part).filter(|subquery| is_wanted(subquery)) else {
                return Ok(Transformed::no(part));
            };
            let plan = subquery.subquery.as_ref();
            let mut domain = Domain::of(plan, outer, self);
            let (attachment, value) = match &part {
                Expr::ScalarSubquery(_) => domain.scalar(plan)?,
                Expr::Exists(test) => domain.exists(plan, test.negated)?,
                _ => return Err(Error::invalid("this subquery needs its parameters' values").into()),
            };
            attachments.push(attachment);
            Ok(Transformed::yes(value))
        };
        Ok(expr.transform_up(replace).data()?)
    }

    pub(super) fn flatten_filter(&mut self, test: Expr, input: LogicalPlan) -> Result<LogicalPlan> {
        let own_columns = columns_of(&input);
        let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(test).into_iter().partition(has_correlated);
        // They make the domains smaller, and guard the subqueries.
        let mut outer = Outer::new(filtered(input, plain)?);
        let mut attachments = Vec::new();
        let mut values = Vec::new();
        let mut remaining = Vec::new();
        for test in tests {
            if let Expr::Exists(Exists { subquery, negated }) = &test {
                let kind = if *negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
                let plan = subquery.subquery.as_ref();
                attachments.push(Domain::of(plan, &mut outer, self).semi_join(plan, kind)?);
            } else {
                remaining.push(self.detach(test, &mut outer, &mut values, |_| true)?);
            }
        }
        attachments.extend(values);
        let plan = with_attachments(outer, attachments)?;
        match conjunction(remaining) {
            Some(test) => project(LogicalPlan::Filter(Filter::try_new(test, plan.into())?), own_columns),
            None => Ok(plan),
        }
    }

    /// For an operator with one input.
    pub(super) fn flatten_expressions(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        if let LogicalPlan::Filter(filter) = node {
            return self.flatten_filter(filter.predicate, Arc::unwrap_or_clone(filter.input));
        }
        let own_columns = columns_of(&node);
        let input = node.inputs().pop().ok_or_else(|| Error::unsupported("a subquery cannot stand here"))?;
        let mut outer = Outer::new(input.clone());
        let mut attachments = Vec::new();
        let names = NamePreserver::new(&node);
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(self.detach(expr, &mut outer, &mut attachments, |_| true)?)))
        })?;
        let input = with_attachments(outer, attachments)?;
        let node = node.data.map_children(|_| Ok(Transformed::yes(input.clone())))?.data.recompute_schema()?;
        if columns_of(&node) == own_columns { Ok(node) } else { project(node, own_columns) }
    }
}
