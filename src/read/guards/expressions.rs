//! Expressions that DataFusion refuses, or simplifies into ones that fail.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions::encoding::expr_fn::encode;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, WindowFrameBound, binary_expr, cast, lit};

use super::logic::{OR_NULL, opaque};
use super::timestamps::unit_nanos;

/// It compares no times of day of different units, nor bytes of a fixed size with large ones.
#[derive(Debug)]
pub struct Comparable;

fn is_time_of_day(side: &DataType) -> bool {
    matches!(side, DataType::Time32(_) | DataType::Time64(_))
}

pub(super) fn missing_common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    match (left, right) {
        (DataType::FixedSizeBinary(_), DataType::LargeBinary)
        | (DataType::LargeBinary, DataType::FixedSizeBinary(_)) => Some(DataType::LargeBinary),
        _ => (left != right && is_time_of_day(left) && is_time_of_day(right))
            .then_some(DataType::Time64(TimeUnit::Nanosecond)),
    }
}

impl ExprPlanner for Comparable {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use datafusion::sql::sqlparser::ast::BinaryOperator as Op;
        let is_distinction = matches!(&expr.op, Op::Custom(name) if name == crate::sql::DISTINCT_FROM);
        // The right side comes first, since the left one of a long chain is deep.
        if (is_distinction
            || matches!(expr.op, Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::Spaceship))
            && let Some(right) =
                expr.right.get_type(schema).ok().filter(|right| is_time_of_day(right) || right.is_binary())
            && let Some(common) = expr.left.get_type(schema).ok().and_then(|left| missing_common_type(&left, &right))
        {
            (expr.left, expr.right) = (cast(expr.left, common.clone()), cast(expr.right, common));
        }
        Ok(match is_distinction {
            true => PlannerResult::Planned(binary_expr(expr.left, Operator::IsDistinctFrom, expr.right)),
            false => PlannerResult::Original(expr),
        })
    }
}

fn rounds(from: &DataType, to: &DataType) -> bool {
    let scale = |of: &DataType| match of {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => Some(*scale),
        _ => of.is_integer().then_some(0),
    };
    let is_coarser = unit_nanos(from).zip(unit_nanos(to)).is_some_and(|(from, to)| to > from);
    is_coarser || scale(from).zip(scale(to)).is_some_and(|(from, to)| to < from)
}

/// It turns a match of `.*` into IS NOT NULL, which is false for NULL.
fn respell_any_text(pattern: &mut Expr) {
    if pattern.as_literal().and_then(|text| text.try_as_str()) == Some(Some(".*")) {
        *pattern = lit("(?:.*)");
    }
}

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    match &mut expr {
        // It drops a TRY_CAST from a comparison, and turns a year into a range of times that may overflow.
        Expr::TryCast(_) => return opaque(expr),
        // It takes a subquery's value for one that cannot be NULL, although there may be no row.
        Expr::ScalarSubquery(subquery)
            if subquery.subquery.schema().fields().iter().any(|only| !only.is_nullable()) =>
        {
            return OR_NULL.call(vec![expr]);
        }
        // It drops a cast from a comparison even if the cast rounds.
        Expr::Cast(rounding)
            if rounding.expr.get_type(schema).is_ok_and(|from| rounds(&from, rounding.field.data_type())) =>
        {
            return opaque(expr);
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::RegexMatch | Operator::RegexIMatch, right, .. }) => {
            respell_any_text(right)
        }
        Expr::ScalarFunction(call) if call.name() == "regexp_like" => {
            call.args.iter_mut().skip(1).for_each(respell_any_text)
        }
        Expr::ScalarFunction(call)
            if call.name() == "date_part"
                && call
                    .args
                    .iter()
                    .any(|argument| matches!(argument.get_type(schema), Ok(DataType::Timestamp(..)))) =>
        {
            return opaque(expr);
        }
        // It has no RANGE frames over times of day or bytes, not even the default one.
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let has_offset = [&frame.start_bound, &frame.end_bound]
                .iter()
                .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
            for key in call.params.order_by.iter_mut().filter(|_| !has_offset) {
                key.expr = match (key.expr.get_type(schema), std::mem::take(&mut key.expr)) {
                    (Ok(DataType::Time32(_)), time) => cast(time, DataType::Int32),
                    (Ok(DataType::Time64(_) | DataType::Duration(_)), time) => cast(time, DataType::Int64),
                    (Ok(of), bytes) if of.is_binary() => encode(cast(bytes, DataType::LargeBinary), lit("hex")),
                    (_, other) => other,
                };
            }
        }
        // It turns a CASE of truth values into AND and OR, which evaluate the branches that the CASE would skip.
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            let is_boolean =
                results.clone().any(|result| result.get_type(schema).is_ok_and(|of| of == DataType::Boolean));
            if is_boolean
                && (case.when_then_expr.len() > 1 || results.clone().any(|result| result.as_literal().is_none()))
            {
                for result in case.when_then_expr.iter_mut().map(|(_, result)| result).chain(&mut case.else_expr) {
                    **result = cast(cast(std::mem::take(result), DataType::Boolean), DataType::Int8);
                }
                return cast(expr, DataType::Boolean);
            }
        }
        _ => {}
    }
    expr
}
