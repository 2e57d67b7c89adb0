//! Gives AND, OR and NOT the shape that the text has, where the parser gives them another.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, TableFactor, UnaryOperator, Value, VisitMut, VisitorMut,
};

use super::depth::Depth;
use crate::error::{Error, Result};

/// The names of two comparisons as operators, which are planned like the others.
pub const DISTINCT_FROM: &str = "IS DISTINCT FROM";
pub const NOT_DISTINCT_FROM: &str = "IS NOT DISTINCT FROM";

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
        reassociate(expr);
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

/// The parser lets IS DISTINCT FROM swallow each AND and OR after it. This hands them back, one level at a time, so
/// it must see an expression after its parts.
fn reassociate(expr: &mut Expr) {
    let (swallowed, outranks_and) = match expr {
        Expr::IsDistinctFrom(_, right) | Expr::IsNotDistinctFrom(_, right) => (right, true),
        Expr::UnaryOp { op: UnaryOperator::Not, expr: operand } => (operand, true),
        Expr::BinaryOp { op: BinaryOperator::And, right, .. } => (right, false),
        _ => return,
    };
    if let Expr::BinaryOp { left, op, right } = swallowed.as_mut()
        && (*op == BinaryOperator::Or || (*op == BinaryOperator::And && outranks_and))
    {
        let (left, op, right) = (taken(left), op.clone(), taken(right));
        **swallowed = left;
        reassociate(expr);
        *expr = binary(taken(expr), op, right);
    }
    let (left, name, right) = match expr {
        Expr::IsDistinctFrom(left, right) => (left, DISTINCT_FROM, right),
        Expr::IsNotDistinctFrom(left, right) => (left, NOT_DISTINCT_FROM, right),
        _ => return,
    };
    *expr = binary(taken(left), BinaryOperator::Custom(name.into()), taken(right));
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
    let (mut rest, mut terms) = (taken(expr), Vec::new());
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
