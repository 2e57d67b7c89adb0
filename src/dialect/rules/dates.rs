//! Dates plus intervals and days. DataFusion drops the hours of an interval, and lets a count of days wrap around.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};

use super::keys::{NANOS_PER_DAY, is_span};

fn is_whole_days(span: &Expr) -> bool {
    matches!(span.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.nanoseconds % NANOS_PER_DAY == 0)
}

/// A date plus an interval is a timestamp, unless the interval is a literal of whole days.
pub fn keep_hours(left: &mut Expr, right: &mut Expr, schema: &DFSchema) {
    // The right side comes first, since the left one of a long chain is deep.
    let (date, span) = match right.get_type(schema) {
        Ok(DataType::Date32 | DataType::Date64) => (right, left),
        Ok(other) if is_span(&other) => (left, right),
        _ => return,
    };
    let is_date = || matches!(date.get_type(schema), Ok(DataType::Date32 | DataType::Date64));
    if !is_whole_days(span) && span.get_type(schema).is_ok_and(|of| is_span(&of)) && is_date() {
        *date = cast(std::mem::take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
    }
}

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    // DataFusion has no minus sign for a difference of times.
    if let Expr::Negative(span) = &mut expr
        && let Ok(of @ DataType::Duration(_)) = span.get_type(schema)
        && let Ok(zero) = ScalarValue::new_zero(&of)
    {
        return lit(zero) - std::mem::take(span.as_mut());
    }
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) = &mut expr
        && matches!(right.get_type(schema), Ok(DataType::Int64 | DataType::UInt64))
        && matches!(left.get_type(schema), Ok(DataType::Date32))
    {
        **right = cast(std::mem::take(right), DataType::Int32);
    }
    expr
}
