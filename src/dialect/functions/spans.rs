//! An interval times a number, or divided by one.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ScalarUDF};

use super::calendar::{DAY, intervals};
use super::cells::{each_pair, floats};
use super::clocks::INTERVAL;
use super::kernel::Kernel;

pub static SCALED: LazyLock<[Arc<ScalarUDF>; 2]> = LazyLock::new(|| {
    [
        Kernel::function("checked_interval_times", |_| INTERVAL, |given| scale(given, false)),
        Kernel::function("checked_interval_over", |_| INTERVAL, |given| scale(given, true)),
    ]
});

pub fn scaled_interval(span: Expr, number: Expr, is_division: bool) -> Expr {
    SCALED[usize::from(is_division)].call(vec![span, number])
}

fn scale(given: &[ArrayRef], is_division: bool) -> Result<ArrayRef> {
    each_pair(&intervals(&given[0])?, &floats(&given[1])?, |span, number| {
        if is_division && number == 0.0 {
            return exec_err!("Divide by zero error");
        }
        scaled(span, number, is_division).ok_or_else(|| exec_datafusion_err!("an interval is out of range"))
    })
}

/// A fraction of a month becomes days, and one of a day becomes microseconds, as in PostgreSQL. Hours past the
/// 292 years that the field holds become days.
fn scaled(span: IntervalMonthDayNano, number: f64, is_division: bool) -> Option<IntervalMonthDayNano> {
    let apply =
        |field: f64| Some(if is_division { field / number } else { field * number }).filter(|all| all.abs() < 1e30);
    let to_millionths = |value: f64| (value * 1e6).round() / 1e6;
    let months = apply(span.months.into())?;
    let days = apply(span.days.into())?;
    let more_days = to_millionths(months.fract() * 30.0);
    let seconds = to_millionths((days.fract() + more_days.fract()) * 86_400.0);
    let own_nanos = if !is_division && number.fract() == 0.0 {
        i128::from(span.nanoseconds).checked_mul(number as i128)?
    } else {
        apply(span.nanoseconds as f64 / 1000.0)?.round_ties_even() as i128 * 1000
    };
    let mut days = days as i128 + more_days as i128 + (seconds / 86_400.0) as i128;
    let mut nanos = own_nanos.checked_add(((seconds % 86_400.0) * 1e6).round() as i128 * 1000)?;
    if i64::try_from(nanos).is_err() {
        days += nanos / DAY;
        nanos %= DAY;
    }
    Some(IntervalMonthDayNano::new((months as i128).try_into().ok()?, days.try_into().ok()?, nanos as i64))
}
