//! Finds each comparison, also within `BETWEEN`, `IN` and subqueries, and makes it exact.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InList, InSubquery, SetComparison};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, LogicalPlan, Operator, Projection, Subquery, cast, lit};

use super::comparison::{as_narrow_float, compared, constant, for_any_value, is_comparison, type_of, unified};
use super::exact::{Fit, place};
use super::keys::{canonical, is_span, needs_key};
use super::once::once_compared;
use super::rows::{self, any, cells_of};
use crate::model::time::Zone;

pub(super) fn guard(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => {
            rows::compared_rows(*left, op, *right, schema, zone)
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            rows::once_by_cell(*expr, schema, zone, |tested, schema| {
                let (above, below) =
                    if negated { (Operator::Lt, Operator::Gt) } else { (Operator::GtEq, Operator::LtEq) };
                let low = rows::compared_rows(tested.clone(), above, *low, schema, zone)?;
                let high = rows::compared_rows(tested, below, *high, schema, zone)?;
                Ok(if negated { low.or(high) } else { low.and(high) })
            })
        }
        Expr::InList(list) if cells_of(&list.expr).is_some() => rows::in_list(list, schema, zone),
        Expr::InList(list) => guard_list(list, schema, zone),
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            let (tested, subquery) = guard_subquery(*expr, subquery, schema, zone)?;
            Ok(Expr::InSubquery(InSubquery::new(tested.into(), subquery, negated)))
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
            let (tested, subquery) = guard_subquery(*expr, subquery, schema, zone)?;
            Ok(Expr::SetComparison(SetComparison::new(tested.into(), subquery, op, quantifier)))
        }
        other => Ok(other),
    }
}

fn guard_list(InList { expr, list, negated }: InList, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let column = type_of(&expr, schema);
    let values = list.iter().map(|item| constant(item, &column, zone)).collect::<Result<Option<Vec<_>>>>()?;
    let Some(values) = values.filter(|_| !is_span(&column) && !needs_key(&column)) else {
        // Items that vary are compared one by one, as the standard defines the list.
        return once_compared(vec![*expr], schema, zone, |tested, schema| {
            let tests = list.into_iter().map(|item| compared(tested[0].clone(), Operator::Eq, item, schema, zone));
            let found = any(tests.collect::<Result<_>>()?);
            Ok(if negated { !found } else { found })
        });
    };
    if column.is_floating() {
        let narrow = values.iter().map(|value| as_narrow_float(value, &column)).collect::<Option<Vec<_>>>();
        let (tested, values) = match narrow {
            Some(narrow) => (*expr, narrow),
            None => (
                cast(*expr, DataType::Float64),
                values.iter().map(|value| value.cast_to(&DataType::Float64)).collect::<Result<_>>()?,
            ),
        };
        return Ok(canonical(tested).in_list(values.into_iter().map(lit).map(canonical).collect(), negated));
    }
    let mut kept = Vec::new();
    for value in values {
        match if value.is_null() { None } else { place(&value, &column, zone)? } {
            Some(Fit::At(value)) => kept.push(lit(value)),
            Some(_) => {}
            None => kept.push(lit(value)),
        }
    }
    if kept.is_empty() { for_any_value(*expr, negated) } else { Ok(expr.in_list(kept, negated)) }
}

/// Gives the tested value and the subquery's column one type, or each cell of a row and its column.
fn guard_subquery(mut tested: Expr, subquery: Subquery, schema: &DFSchema, zone: &Zone) -> Result<(Expr, Subquery)> {
    let inner = subquery.subquery.clone();
    let columns: Vec<_> = inner.schema().columns().into_iter().map(Expr::Column).collect();
    let cells = match &mut tested {
        Expr::ScalarFunction(row) if columns.len() > 1 => &mut row.args[..],
        only => std::slice::from_mut(only),
    };
    let mut items = Vec::new();
    for (cell, column) in cells.iter_mut().zip(&columns) {
        let types = (type_of(cell, schema), type_of(column, inner.schema()));
        let item;
        (*cell, item) = unified(std::mem::take(cell), column.clone(), types, zone);
        items.push(item);
    }
    if items == columns {
        return Ok((tested, subquery));
    }
    let items = items.into_iter().enumerate().map(|(position, item)| item.alias(format!("#compared {position}")));
    let projection = Projection::try_new(items.collect(), inner)?;
    Ok((tested, subquery.with_plan(LogicalPlan::Projection(projection).into())))
}
