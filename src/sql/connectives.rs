//! Gives AND, OR and NOT the shape that the planner needs.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::build::binary;

pub const DISTINCT_FROM: &str = "IS DISTINCT FROM";
/// A longer list of rows stays one lookup.
const MOST_ROWS_COMPARED: usize = 256;

fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// The parser lets IS DISTINCT FROM swallow each AND and OR after it. This hands them back, one level at a time, so
/// it must see an expression after its parts.
pub fn reassociate(expr: &mut Expr) {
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
    // As operators, they are planned like the other comparisons.
    match expr {
        Expr::IsDistinctFrom(left, right) => {
            *expr = binary(taken(left), BinaryOperator::Custom(DISTINCT_FROM.into()), taken(right))
        }
        Expr::IsNotDistinctFrom(left, right) => *expr = binary(taken(left), BinaryOperator::Spaceship, taken(right)),
        _ => {}
    }
}

/// `(a, b) = (1, 2)` compares pair by pair. As structs, NULLs would be equal and floats compared by their bits.
pub fn compare_rows(expr: &mut Expr) {
    let (row, others, negated) = match &*expr {
        Expr::BinaryOp { left, op: op @ (BinaryOperator::Eq | BinaryOperator::NotEq), right } => {
            (left, std::slice::from_ref(right.as_ref()), *op == BinaryOperator::NotEq)
        }
        Expr::InList { expr, list, negated } if list.len() <= MOST_ROWS_COMPARED => (expr, &list[..], *negated),
        _ => return,
    };
    let Expr::Tuple(row) = row.as_ref() else { return };
    let nested = |expr: &Expr| Expr::Nested(expr.clone().into());
    let equals = |other: &Expr| match other {
        Expr::Tuple(other) if other.len() == row.len() => {
            let pairs =
                row.iter().zip(other).map(|(ours, theirs)| binary(nested(ours), BinaryOperator::Eq, nested(theirs)));
            pairs.reduce(|all, pair| binary(all, BinaryOperator::And, pair))
        }
        _ => None,
    };
    let tests = others.iter().map(equals).collect::<Option<Vec<_>>>().unwrap_or_default();
    if let Some(any) = tests.into_iter().reduce(|any, test| binary(any, BinaryOperator::Or, test)) {
        let any = Expr::Nested(any.into());
        *expr = if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: any.into() } } else { any };
    }
}

/// The parser leans a chain of ANDs or ORs to the left, as deep as it is long.
pub fn balance(expr: &mut Expr) {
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
