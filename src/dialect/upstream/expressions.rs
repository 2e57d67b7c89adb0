//! Expressions that DataFusion simplifies into wrong or failing ones. Each is hidden from its simplifier.
//!
//! Upstream: apache/datafusion#23095 and #24702 (casts that round), #24248 (`x ^ x`).

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, Subquery, cast, lit};

use super::logic::{OR_NULL, opaque};
use crate::dialect::rules::unit_nanos;

/// Whether different values stay different, and none is rounded.
fn is_one_to_one(from: &DataType, to: &DataType) -> bool {
    let scale = |of: &DataType| match of {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => Some(*scale),
        _ => of.is_integer().then_some(0),
    };
    let is_time_of_day = |of: &DataType| matches!(of, DataType::Time32(_) | DataType::Time64(_));
    if let Some((own, wanted)) = unit_nanos(from).zip(unit_nanos(to)) {
        return wanted <= own && is_time_of_day(from) == is_time_of_day(to);
    }
    let is_wider = to.primitive_width() > from.primitive_width();
    from == to
        || from.is_null()
        || from.is_nested()
        || (from.is_string() && to.is_string())
        || (to.is_floating() && is_wider && !from.is_decimal())
        || scale(from).zip(scale(to)).is_some_and(|(own, wanted)| wanted >= own)
}

/// It turns a match of `.*` into IS NOT NULL, which is false for NULL.
fn respell_any_text(pattern: &mut Expr) {
    if pattern.as_literal().and_then(|text| text.try_as_str()) == Some(Some(".*")) {
        *pattern = lit("(?:.*)");
    }
}

pub fn hide_from_simplifier(mut expr: Expr, schema: &DFSchema) -> Expr {
    match &mut expr {
        // It drops a TRY_CAST from a comparison, and turns a year into a range of times that may overflow.
        Expr::TryCast(_) => return opaque(expr),
        // It takes a subquery's value for one that cannot be NULL if that holds for its rows, although there may be none.
        // Simplifying may show that only later, which does no harm to a correlated one: it has become a join by then.
        Expr::ScalarSubquery(Subquery { subquery, .. })
            if subquery.all_out_ref_exprs().is_empty()
                || subquery.schema().fields().iter().any(|only| !only.is_nullable()) =>
        {
            return OR_NULL.call(vec![expr]);
        }
        // It drops a cast from a comparison, or from a correlated aggregate's key, even if the cast rounds.
        Expr::Cast(rounding)
            if !rounding.expr.as_literal().is_some_and(|value| value.data_type().is_string())
                && rounding
                    .expr
                    .get_type(schema)
                    .is_ok_and(|from| !is_one_to_one(&from, rounding.field.data_type())) =>
        {
            return opaque(expr);
        }
        Expr::BinaryExpr(BinaryExpr { op, left, right }) if is_regex_match(*op) => {
            respell_any_text(right);
            // It turns a backslash into a wrong LIKE, and a choice of words into comparisons of copies of the text.
            if let Some(pattern) = right.as_literal().and_then(|text| text.try_as_str()).flatten()
                && (pattern.contains('\\') || left.try_as_col().is_none())
            {
                **right = lit(format!("(?:{pattern})()"));
            }
        }
        // It takes `x % 1` for 0 if x cannot be NULL, even for a decimal.
        Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, left, right })
            if right.as_literal().is_some() && left.get_type(schema).is_ok_and(|of| of.is_decimal()) =>
        {
            **left = OR_NULL.call(vec![std::mem::take(left)]);
        }
        // It takes `x ^ x` for 0, although x may be NULL.
        Expr::BinaryExpr(BinaryExpr { op: Operator::BitwiseXor, .. }) => return hide_operands(expr),
        // It turns a CASE of truth values into AND and OR, which evaluate the branches that the CASE would skip.
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            let is_boolean =
                results.clone().any(|result| result.get_type(schema).is_ok_and(|of| of == DataType::Boolean));
            if is_boolean
                && (case.when_then_expr.len() > 1 || results.clone().any(|result| result.as_literal().is_none()))
            {
                let case = Case::new(case.expr.take(), std::mem::take(&mut case.when_then_expr), case.else_expr.take());
                return lazy_test(case);
            }
        }
        _ => {}
    }
    expr
}

fn is_regex_match(op: Operator) -> bool {
    matches!(op, Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch)
}

/// Keeps the two sides from looking alike, and the whole from joining a chain.
fn hide_operands(mut expr: Expr) -> Expr {
    if let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = &mut expr {
        **right = OR_NULL.call(vec![std::mem::take(right)]);
        **left = opaque(std::mem::take(left));
    }
    opaque(expr)
}

/// A CASE of truth values, which evaluates no branch that it does not take.
pub fn lazy_test(mut case: Case) -> Expr {
    for result in case.when_then_expr.iter_mut().map(|(_, result)| result).chain(&mut case.else_expr) {
        **result = cast(cast(std::mem::take(result), DataType::Boolean), DataType::Int8);
    }
    cast(Expr::Case(case), DataType::Boolean)
}
