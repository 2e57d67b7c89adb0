//! Lowers an `UPDATE`, `DELETE` or `MERGE` for many rows of parameters at once, as a join with those rows.
//!
//! The query then gives what it would give for each row of parameters alone, with that row's number as its last column.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, JoinType, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, SelectItem, SetExpr, TableFactor};

use super::nodes::columns_of;
use super::{Joined, Lowering};
use crate::dialect::names::{Names, Scope};
use crate::error::{Error, Result};

pub(super) fn one_at_a_time() -> Error {
    Error::unsupported("this statement takes its rows of parameters one at a time")
}

/// The values of `(SELECT values)` or of `(VALUES (values))`.
fn listed_values(source: &TableFactor) -> Option<Vec<ast::Expr>> {
    let TableFactor::Derived { subquery, .. } = source else { return None };
    let value = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr.clone()),
        _ => None,
    };
    match subquery.body.as_ref() {
        SetExpr::Select(select) if select.from.is_empty() => select.projection.iter().map(value).collect(),
        SetExpr::Values(values) if values.rows.len() == 1 => Some(values.rows[0].to_vec()),
        _ => None,
    }
}

fn is_one_row(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan as P;
    let is_other =
        |node: &P| Ok(!matches!(node, P::Projection(_) | P::SubqueryAlias(_) | P::EmptyRelation(_) | P::Values(_)));
    Ok(!plan.exists(is_other)?)
}

/// A constant is compared exactly, where a column may be read from text or rounded to a float.
fn compares_loosely(node: &LogicalPlan) -> datafusion::error::Result<bool> {
    let schema = merge_schema(&node.inputs());
    let is_loose = |part: &Expr| {
        let Expr::Cast(cast) = part else { return Ok(false) };
        let (from, to) = (cast.expr.get_type(&schema)?, cast.field.data_type());
        let changes_kind = from.is_string() != to.is_string() || from.is_floating() != to.is_floating();
        Ok(changes_kind && cast.expr.any_column_refs())
    };
    let has_loose_side = |part: &Expr| match part {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => Ok(false),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_numerical_operators() => Ok(false),
        Expr::BinaryExpr(_) | Expr::InList(_) | Expr::Between(_) => part.exists(is_loose),
        _ => Ok(false),
    };
    node.expressions().iter().try_fold(false, |found, expr| Ok(found || expr.exists(has_loose_side)?))
}

/// Refuses a plan in which a pair of a stored row and a row of parameters depends on any other row.
pub fn check_pairwise(plan: &LogicalPlan) -> Result<()> {
    let mut scans = 0;
    let mut is_pairwise = true;
    plan.apply_with_subqueries(|node| {
        is_pairwise &= match node {
            LogicalPlan::TableScan(_) => {
                scans += 1;
                true
            }
            LogicalPlan::Join(join) => matches!(join.join_type, JoinType::Inner | JoinType::Right),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => true,
            _ => false,
        };
        is_pairwise = is_pairwise && !compares_loosely(node)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if is_pairwise && scans == 2 { Ok(()) } else { Err(one_at_a_time()) }
}

impl Lowering<'_> {
    /// From here on, a parameter is a column of the rows that this returns.
    pub(super) fn start_parameter_rows(&mut self) -> Result<Option<LogicalPlan>> {
        let Some(rows) = self.parameter_rows.take() else { return Ok(None) };
        let plan = self.qualified(rows, "#parameters")?;
        self.parameter_columns = columns_of(&plan);
        Ok(Some(plan))
    }

    /// For the tables of an `UPDATE` or a `DELETE`.
    pub(super) fn with_parameter_rows(&mut self, tables: impl FnOnce(&mut Self) -> Result<Joined>) -> Result<Joined> {
        let rows = self.start_parameter_rows()?;
        let tables = tables(self)?;
        let Some(plan) = rows else { return Ok(tables) };
        self.join(tables, Joined { plan, scope: Scope::default() }, JoinType::Inner, JoinConstraint::None, None)
    }

    /// The source of a `MERGE`. With rows of parameters, it must be one row for each.
    pub(super) fn merge_source(&mut self, source: TableFactor) -> Result<Joined> {
        if self.parameter_rows.is_none() {
            return self.table_factor(source, None);
        }
        let listed = listed_values(&source).ok_or_else(one_at_a_time)?;
        // Lowered for the first row, it gives the names and shows whether it has any other clause.
        let Joined { plan: first, mut scope } = self.table_factor(source, None)?;
        let rows = self.start_parameter_rows()?.ok_or_else(one_at_a_time)?;
        if !is_one_row(&first)? || scope.columns.len() != listed.len() {
            return Err(one_at_a_time());
        }
        let no_columns = Scope::default();
        let names = Names::new(&no_columns, rows.schema(), None);
        let mut values = listed.into_iter().map(|value| self.expression(value, &names)).collect::<Result<Vec<_>>>()?;
        let plan = self.compute(rows, &mut values)?;
        for columns in scope.sources.iter_mut().map(|source| &mut source.columns).chain([&mut scope.columns]) {
            for (column, value) in columns.iter_mut().zip(&values) {
                column.value = value.clone();
            }
        }
        Ok(Joined { plan, scope })
    }
}
