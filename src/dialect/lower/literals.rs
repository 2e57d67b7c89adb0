//! Keeps the digits of literals, which DataFusion would read through a float or cut to microseconds.

use std::convert::Infallible;
use std::ops::ControlFlow;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    TypedString, UnaryOperator, Value, VisitorMut,
};

const MOST_DIGITS: usize = 76;

/// One step, which sees each expression after its parts.
pub struct Rewrite(fn(&mut Expr));

impl VisitorMut for Rewrite {
    type Break = Infallible;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.0(expr);
        ControlFlow::Continue(())
    }
}

/// `visit` takes a visitor through the tree that is to change.
pub fn make_exact(mut visit: impl FnMut(&mut Rewrite) -> ControlFlow<Infallible>) {
    let ControlFlow::Continue(()) = visit(&mut Rewrite(fold));
    let ControlFlow::Continue(()) = visit(&mut Rewrite(keep_digits));
}

/// A number as it was typed. One with an exponent is approximate, and so is none.
struct Typed {
    value: BigDecimal,
    has_point: bool,
}

fn typed(expr: &Expr) -> Option<Typed> {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => typed(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            typed(expr).map(|number| Typed { value: -number.value, ..number })
        }
        Expr::Value(literal) => match &literal.value {
            Value::Number(digits, _) if digits.len() <= MOST_DIGITS + 1 && !digits.contains(['e', 'E']) => {
                Some(Typed { value: digits.parse().ok()?, has_point: digits.contains('.') })
            }
            _ => None,
        },
        // Integers alone are left to the checked arithmetic of `rules`, but count within a larger sum.
        Expr::BinaryOp {
            left,
            op: op @ (BinaryOperator::Plus | BinaryOperator::Minus | BinaryOperator::Multiply),
            right,
        } => Some(Typed { value: arithmetic(typed(right)?, op, typed(left)?)?, has_point: false })
            .filter(|number| number.value.digits() <= 18),
        _ => None,
    }
}

/// The right side comes first, since the left one of a long chain is deep.
fn arithmetic(right: Typed, op: &BinaryOperator, left: Typed) -> Option<BigDecimal> {
    let left = left.value;
    let right = right.value;
    match op {
        BinaryOperator::Plus => Some(left + right),
        BinaryOperator::Minus => Some(left - right),
        BinaryOperator::Multiply => Some(left * right),
        BinaryOperator::Modulo if !right.is_zero() => Some(left % right),
        BinaryOperator::Divide if !right.is_zero() => Some(&left / &right).filter(|quotient| quotient * &right == left),
        _ => None,
    }
}

fn has_point(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => has_point(inner),
        Expr::Value(_) => typed(expr).is_some_and(|number| number.has_point),
        _ => false,
    }
}

/// `round(2.675, 2)`, where the nearest float lies on the other side of the half.
fn rounded(expr: &Expr) -> Option<BigDecimal> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(number)), FunctionArg::Unnamed(FunctionArgExpr::Expr(places))] =
        &list.args[..]
    else {
        return None;
    };
    let value = has_point(number).then(|| typed(number))??.value;
    let digits: i8 = places.to_string().parse().ok()?;
    let is_bare_call = expr.to_string().eq_ignore_ascii_case(&format!("round({number}, {places})"));
    is_bare_call.then(|| value.with_scale_round(digits.into(), RoundingMode::HalfUp))
}

/// Arithmetic between literals is done in decimal, and gives the literal that one would type for its result.
fn fold(expr: &mut Expr) {
    let result = match &*expr {
        Expr::BinaryOp { left, op, right } if has_point(right) || has_point(left) => {
            typed(right).and_then(|right| arithmetic(right, op, typed(left)?))
        }
        other => rounded(other),
    };
    let Some(result) = result else { return };
    let mut digits = result.abs().normalized().to_plain_string();
    if !digits.contains('.') {
        digits.push_str(".0");
    }
    if digits.len() <= MOST_DIGITS + 1 {
        let number = Expr::value(Value::Number(digits, false));
        let is_negative = result < BigDecimal::zero();
        *expr = if is_negative { Expr::UnaryOp { op: UnaryOperator::Minus, expr: number.into() } } else { number };
    }
}

fn keep_digits(expr: &mut Expr) {
    match expr {
        Expr::Value(literal) => {
            if let Value::Number(digits, _) = &literal.value
                && let Some(exact) = wide_decimal(digits)
            {
                *expr = exact;
            }
        }
        Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) => {
            use DataType::{Datetime, Time, Timestamp};
            if let Timestamp(digits @ None, _) | Time(digits @ None, _) | Datetime(digits @ None) = data_type
                && value.clone().into_string().is_some_and(|text| has_nanoseconds(&text))
            {
                *digits = Some(9);
            }
        }
        _ => {}
    }
}

fn has_nanoseconds(time: &str) -> bool {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.chars().take_while(char::is_ascii_digit).skip(6).any(|digit| digit != '0')
}

/// A number that is no 64-bit integer is a DOUBLE, unless that would change it. It is then a DECIMAL.
fn wide_decimal(digits: &str) -> Option<Expr> {
    if digits.len() < 16 || digits.contains(['e', 'E']) || digits.parse::<u64>().is_ok() {
        return None;
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = whole.trim_start_matches('0');
    let shortest = digits.parse::<f64>().ok()?.to_string();
    let (float_whole, float_fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let survives = float_whole.trim_start_matches('0') == whole && float_fraction == fraction.trim_end_matches('0');
    let precision = whole.len() + fraction.len();
    (precision <= MOST_DIGITS && !(survives && digits.contains('.'))).then(|| Expr::Cast {
        kind: CastKind::Cast,
        expr: Expr::value(Value::SingleQuotedString(digits.into())).into(),
        data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision as u64, fraction.len() as i64)),
        array: false,
        format: None,
    })
}
