//! Balances long chains of AND and OR, and measures the tree that results.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, Select, TableFactor, Value, VisitMut, VisitorMut};

use super::depth::Depth;
use crate::error::{Error, Result};

/// It also measures the tree, whose depth is known only once its chains are balanced.
pub fn reshaped<T: VisitMut>(mut tree: T, depth: &mut Depth) -> Result<T> {
    tree.visit(&mut Reshaper(depth)).break_value().map_or(Ok(tree), Err)
}

struct Reshaper<'a>(&'a mut Depth);

fn flow(checked: Result<()>) -> ControlFlow<Error> {
    checked.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Reshaper<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(self.0.count_set_operations(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(self.0.count_joins(select))
    }

    fn pre_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.0.enter())
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Error> {
        self.0.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        balance(expr);
        flow(self.0.enter())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.0.leave();
        if let Expr::Value(value) = expr
            && let Value::Number(digits, _) = &mut value.value
        {
            digits.retain(|c| c != '_');
        }
        ControlFlow::Continue(())
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// The parser leans a chain of ANDs or ORs to the left, as deep as it is long.
fn balance(expr: &mut Expr) {
    const TOLERATED_DEPTH: usize = 32;
    let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr else { return };
    let op = op.clone();
    let spine = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op: same, .. } if *same == op => Some(left.as_ref()),
        _ => None,
    });
    if spine.take(TOLERATED_DEPTH).count() < TOLERATED_DEPTH {
        return;
    }
    let mut rest = taken(expr);
    let mut terms = Vec::new();
    loop {
        match rest {
            Expr::BinaryOp { left, op: same, right } if same == op => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    terms.reverse();
    while terms.len() > 1 {
        let mut pairs = std::mem::take(&mut terms).into_iter();
        while let Some(left) = pairs.next() {
            terms.push(match pairs.next() {
                Some(right) => binary(left, op.clone(), right),
                None => left,
            });
        }
    }
    *expr = terms.remove(0);
}
