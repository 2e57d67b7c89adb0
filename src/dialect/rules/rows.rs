//! Rows such as `(a, b)` compare pair by pair, so a NULL cell can make the outcome NULL. Stored structs do not.

use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::r#struct;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, binary_expr, lit};

use super::comparison::compared;
use super::keys::order_key;
use super::once::once_compared;
use crate::dialect::upstream::lazy_test;
use crate::model::time::Zone;

/// A longer list of rows is looked up by hash.
const MOST_ROWS_COMPARED: usize = 256;

pub fn cells_of(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "struct" => Some(&call.args),
        _ => None,
    }
}

/// Joins the tests into a tree that is no deeper than it must be.
fn balanced(mut tests: Vec<Expr>, op: Operator) -> Expr {
    if tests.len() <= 1 {
        return tests.pop().unwrap_or(lit(op == Operator::And));
    }
    let later = tests.split_off(tests.len() / 2);
    binary_expr(balanced(tests, op), op, balanced(later, op))
}

pub fn all(tests: Vec<Expr>) -> Expr {
    balanced(tests, Operator::And)
}

pub fn any(tests: Vec<Expr>) -> Expr {
    balanced(tests, Operator::Or)
}

/// The cells of a row, and of the rows within it. Any other value is its own only cell.
fn leaves(value: &mut Expr) -> Vec<&mut Expr> {
    if cells_of(value).is_none() {
        return vec![value];
    }
    match value {
        Expr::ScalarFunction(row) => row.args.iter_mut().flat_map(leaves).collect(),
        _ => Vec::new(),
    }
}

/// `body` gets the value or row, and may repeat it.
pub fn once_by_cell(
    mut value: Expr,
    schema: &DFSchema,
    zone: &Zone,
    body: impl FnOnce(Expr, &DFSchema) -> Result<Expr>,
) -> Result<Expr> {
    let cells = leaves(&mut value).into_iter().map(std::mem::take).collect();
    once_compared(cells, schema, zone, |references, schema| {
        leaves(&mut value).into_iter().zip(references).for_each(|(cell, reference)| *cell = reference);
        body(value, schema)
    })
}

/// The values that are compared with each other, in order.
fn pairs(left: Expr, right: Expr) -> Result<Vec<[Expr; 2]>> {
    match (left, right) {
        (Expr::ScalarFunction(left), Expr::ScalarFunction(right))
            if left.name() == "struct" && right.name() == "struct" =>
        {
            if left.args.len() != right.args.len() {
                return plan_err!(
                    "a row of {} values cannot be compared with one of {}",
                    left.args.len(),
                    right.args.len()
                );
            }
            let cells = left.args.into_iter().zip(right.args).map(|(left, right)| pairs(left, right));
            Ok(cells.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        }
        (left, right) => Ok(vec![[left, right]]),
    }
}

fn each_compared(cells: Vec<[Expr; 2]>, op: Operator, schema: &DFSchema, zone: &Zone) -> Result<Vec<Expr>> {
    cells.into_iter().map(|[left, right]| compared(left, op, right, schema, zone)).collect()
}

/// Any comparison, of rows or of single values.
pub fn compared_rows(left: Expr, op: Operator, right: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let cells = pairs(left, right)?;
    let is_ordered = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
    if !is_ordered || cells.len() == 1 {
        let tests = each_compared(cells, op, schema, zone)?;
        return Ok(if matches!(op, Operator::NotEq | Operator::IsDistinctFrom) { any(tests) } else { all(tests) });
    }
    // The first pair that is not equal decides, and one with a NULL makes it NULL.
    once_compared(cells.into_iter().flatten().collect(), schema, zone, |cells, schema| {
        let test = |pair: &[Expr], op| compared(pair[0].clone(), op, pair[1].clone(), schema, zone);
        let (earlier, last) = cells.split_at(cells.len() - 2);
        let branch = |pair: &[Expr]| {
            let strict = if matches!(op, Operator::Lt | Operator::LtEq) { Operator::Lt } else { Operator::Gt };
            Ok((test(pair, Operator::Eq)?.is_not_true().into(), test(pair, strict)?.into()))
        };
        let branches = earlier.chunks(2).map(branch).collect::<Result<_>>()?;
        Ok(lazy_test(Case::new(None, branches, Some(test(last, op)?.into()))))
    })
}

pub fn in_list(InList { expr, list, negated }: InList, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    once_by_cell(*expr, schema, zone, |row, schema| {
        let tests = list.into_iter().map(|item| each_compared(pairs(row.clone(), item)?, Operator::Eq, schema, zone));
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let lookup = if tests.len() > MOST_ROWS_COMPARED { lookup(&tests, schema) } else { None };
        let one_by_one = any(tests.into_iter().map(all).collect());
        let found = match lookup {
            Some((has_no_null, is_listed)) => {
                lazy_test(Case::new(None, vec![(has_no_null.into(), is_listed.into())], Some(one_by_one.into())))
            }
            None => one_by_one,
        };
        Ok(if negated { !found } else { found })
    })
}

/// If each test is `cell = constant` on the same cells: whether no cell is NULL, and whether such a row is listed.
fn lookup(tests: &[Vec<Expr>], schema: &DFSchema) -> Option<(Expr, Expr)> {
    let sides = |test: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = test else { return None };
        let constant = right.as_literal().filter(|value| !value.is_null())?;
        let own = left.get_type(schema).ok()?;
        let is_exact = constant.data_type() == own || (own.is_string() && constant.data_type().is_string());
        Some((left.as_ref().clone(), lit(constant.cast_to(&own).ok().filter(|_| is_exact)?)))
    };
    let mut cells = None;
    let mut keys = Vec::new();
    for row in tests {
        let (own, constants): (Vec<_>, Vec<_>) = row.iter().map(sides).collect::<Option<Vec<_>>>()?.into_iter().unzip();
        if *cells.get_or_insert_with(|| own.clone()) != own {
            return None;
        }
        keys.push(order_key(r#struct().call(constants)));
    }
    let cells = cells?;
    let has_no_null = all(cells.iter().cloned().map(Expr::is_not_null).collect());
    Some((has_no_null, order_key(r#struct().call(cells)).in_list(keys, false)))
}
