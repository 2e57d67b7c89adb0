//! Makes the plan's simple nodes. Every expression passes the dialect's rules here, on its way into a node.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Filter, LogicalPlan, Projection, SubqueryAlias, cast};

use super::Lowering;
use crate::dialect::rules::{self, Position};
use crate::error::{Error, Result};

/// Without the one that DataFusion adds to grouping sets, and takes away again when it settles `grouping()`.
pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    let mut columns = plan.schema().columns();
    columns.retain(|column| column.relation.is_some() || column.name != Aggregate::INTERNAL_GROUPING_ID);
    columns.into_iter().map(Expr::Column).collect()
}

pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// For expressions that have passed the rules.
pub fn project(plan: LogicalPlan, outputs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(outputs, plan.into())?))
}

pub fn has_aggregate(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::AggregateFunction(_)))).unwrap_or(true)
}

pub fn has_window(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::WindowFunction(_)))).unwrap_or(true)
}

/// Refuses what only a SELECT list and the clauses after it can compute.
pub fn check_row_wise(expr: &Expr, clause: &str) -> Result<()> {
    let mut found = None;
    expr.exists(|part| {
        found = match part {
            Expr::AggregateFunction(_) => Some("an aggregate function"),
            Expr::WindowFunction(_) => Some("a window function"),
            Expr::Unnest(_) => Some("unnest"),
            _ => None,
        };
        Ok(found.is_some())
    })?;
    found.map_or(Ok(()), |what| Err(Error::invalid(format!("{what} is not allowed in {clause}"))))
}

/// Columns that are to be computed, and added to those of a plan.
#[derive(Default)]
pub struct Computed(Vec<Expr>);

impl Computed {
    /// The column that will hold `value`, which has passed the rules.
    pub fn add(&mut self, value: Expr, lowering: &mut Lowering) -> Expr {
        if value.try_as_col().is_some() {
            return value;
        }
        let name = lowering.unique_name("#value");
        self.0.push(value.alias(&name));
        column(name)
    }

    pub fn onto(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.0.is_empty() {
            return Ok(plan);
        }
        let mut outputs = columns_of(&plan);
        outputs.extend(self.0);
        project(plan, outputs)
    }
}

impl Lowering<'_> {
    pub(super) fn ruled(&self, expr: Expr, schema: &DFSchema, position: Position) -> Result<Expr> {
        let zone = self.context.zone;
        if self.context.parameters.is_none() {
            // Some rules need the parameters' values. A statement that is only being prepared goes without them.
            return Ok(rules::apply(expr.clone(), schema, zone, position).unwrap_or(expr));
        }
        Ok(rules::apply(expr, schema, zone, position)?)
    }

    pub(super) fn value(&self, expr: Expr, plan: &LogicalPlan) -> Result<Expr> {
        self.ruled(expr, plan.schema(), Position::Value)
    }

    pub(super) fn condition(&self, test: Expr, schema: &DFSchema, clause: &str) -> Result<Expr> {
        check_row_wise(&test, clause)?;
        let test = self.ruled(test, schema, Position::Filter)?;
        match test.get_type(schema)? {
            DataType::Boolean => Ok(test),
            DataType::Null => Ok(cast(test, DataType::Boolean)),
            DataType::Dictionary(_, values) if *values == DataType::Boolean => Ok(cast(test, DataType::Boolean)),
            other => Err(Error::invalid(format!("{clause} must be true or false, not {other}"))),
        }
    }

    pub(super) fn filter(&self, plan: LogicalPlan, test: Expr, clause: &str) -> Result<LogicalPlan> {
        let test = self.condition(test, plan.schema(), clause)?;
        // A random test stays where it is written, and must not hold back the others.
        let (random, steady) = if test.is_volatile() {
            split_conjunction_owned(test).into_iter().partition(Expr::is_volatile)
        } else {
            (Vec::new(), vec![test])
        };
        let mut tests = [steady, random].into_iter().filter_map(conjunction);
        tests.try_fold(plan, |plan, test| Ok(LogicalPlan::Filter(Filter::try_new(test, plan.into())?)))
    }

    /// Computes each value into a column, and puts that column in its place.
    pub(super) fn compute<'e>(
        &mut self,
        plan: LogicalPlan,
        values: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut computed = Computed::default();
        for value in values.into_iter().filter(|value| value.try_as_col().is_none()) {
            let ruled = self.value(std::mem::take(value), &plan)?;
            *value = computed.add(ruled, self);
        }
        computed.onto(plan)
    }

    /// Gives the plan's columns an identity: a qualifier that no other relation of the statement has.
    pub(super) fn qualified(&mut self, plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
        let qualifier = TableReference::bare(self.unique_name(if name.is_empty() { "subquery" } else { name }));
        Ok(LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(plan.into(), qualifier)?))
    }
}
