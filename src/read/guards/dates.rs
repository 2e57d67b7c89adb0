//! DataFusion drops the hours of an interval that is added to a date, and lets a count of days wrap around.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarUDF, cast};

use super::logic::Identity;

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// A date plus an interval with hours is a timestamp.
#[derive(Debug)]
pub struct HoursAfterDates;

impl ExprPlanner for HoursAfterDates {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let has_hours = |side: &Expr| matches!(side.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if !is_whole_days(interval.nanoseconds));
        let date = if has_hours(&expr.right) {
            Some(&mut expr.left)
        } else {
            has_hours(&expr.left).then_some(&mut expr.right)
        };
        if let Some(date) = date.filter(|date| matches!(date.get_type(schema), Ok(DataType::Date32))) {
            *date = cast(std::mem::take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
        }
        Ok(PlannerResult::Original(expr))
    }
}

fn is_whole_days(nanos: i64) -> bool {
    nanos % NANOS_PER_DAY == 0
}

/// For an interval that is computed, and so cannot decide the type.
pub(super) static WHOLE_DAYS: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Identity::function("whole_days", |value: ColumnarValue| {
        let array = value.to_array(1)?;
        let mut intervals = array.as_primitive_opt::<IntervalMonthDayNanoType>().into_iter().flatten().flatten();
        match intervals.all(|interval| is_whole_days(interval.nanoseconds)) {
            true => Ok(value),
            false => exec_err!("a date plus part of a day is no date; cast the date to TIMESTAMP"),
        }
    })
});

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) = &mut expr {
        let is_date = || matches!(left.get_type(schema), Ok(DataType::Date32));
        **right = match (right.get_type(schema), std::mem::take(right.as_mut())) {
            (Ok(DataType::Interval(IntervalUnit::MonthDayNano)), interval) if is_date() => {
                WHOLE_DAYS.call(vec![interval])
            }
            (Ok(DataType::Int64 | DataType::UInt64), days) if is_date() => cast(days, DataType::Int32),
            (_, other) => other,
        };
    }
    expr
}
