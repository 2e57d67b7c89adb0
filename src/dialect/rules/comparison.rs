//! Compares two values in a type in which neither loses anything.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, Volatility, binary_expr, cast, lit, when};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::common::{missing_common_type, nested_common_type, wider_decimal};
use super::exact::{Fit, place};
use super::keys::{canonical, is_span, order_key};
use super::timestamps::{in_session_zone, is_zoned, nanos_for, without_offset, written_timestamp};
use crate::model::time::Zone;

pub(super) fn is_comparison(op: Operator) -> bool {
    use Operator as O;
    matches!(op, O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq | O::IsDistinctFrom | O::IsNotDistinctFrom)
}

pub(super) fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    match expr.get_type(schema) {
        Ok(DataType::Dictionary(_, values)) => *values,
        other => other.unwrap_or(DataType::Null),
    }
}

/// The value of an expression that is the same for every row and at any time. It is compared with a value of `other`.
pub(super) fn constant(expr: &Expr, other: &DataType, zone: &Zone) -> Result<Option<ScalarValue>> {
    if let Some(value) = expr.as_literal() {
        return Ok(Some(value.clone()));
    }
    // A timestamp literal keeps all its digits, though its type has microseconds.
    if let Some((text, DataType::Timestamp(_, own_zone))) = written_timestamp(expr) {
        // Its offset counts if either side has a zone.
        let is_instant = own_zone.is_none() && is_zoned(other) && without_offset(text) != *text;
        let own_zone = if is_instant { Some(zone.name().into()) } else { own_zone.clone() };
        let text = if own_zone.is_some() { text.clone() } else { without_offset(text) };
        let exact = DataType::Timestamp(TimeUnit::Nanosecond, own_zone.clone());
        if let Some(nanos) = nanos_for(&text, &exact, zone)? {
            let micros = || ScalarValue::TimestampMicrosecond(Some(nanos.div_euclid(1000) as i64), own_zone.clone());
            return Ok(Some(
                nanos
                    .try_into()
                    .map_or_else(|_| micros(), |nanos| ScalarValue::TimestampNanosecond(Some(nanos), own_zone.clone())),
            ));
        }
    }
    let varies = |part: &Expr| {
        Ok(match part {
            Expr::Literal(..) | Expr::Cast(_) | Expr::TryCast(_) | Expr::Negative(_) | Expr::BinaryExpr(_) => false,
            Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Immutable,
            _ => true,
        })
    };
    if expr.exists(varies)? {
        return Ok(None);
    }
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let empty = DFSchema::empty();
    let folded = super::guard_values(expr.clone(), &empty, zone)
        .and_then(|expr| simplifier.simplify(simplifier.coerce(expr, &empty)?));
    Ok(folded.ok().and_then(|folded| folded.as_literal().cloned()))
}

/// `verdict` for a value, and NULL for NULL.
pub(super) fn for_any_value(column: Expr, verdict: bool) -> Result<Expr> {
    when(column.is_not_null(), lit(verdict)).end()
}

fn placed(column: Expr, op: Operator, place: Fit) -> Result<Expr> {
    use Operator as O;
    match (op, place) {
        (op, Fit::At(value)) => Ok(binary_expr(column, op, lit(value))),
        (O::IsDistinctFrom | O::IsNotDistinctFrom, _) => Ok(lit(op == O::IsDistinctFrom)),
        (O::Eq | O::NotEq, _) => for_any_value(column, op == O::NotEq),
        (O::Lt | O::LtEq, Fit::JustAbove(value)) => Ok(column.lt_eq(lit(value))),
        (_, Fit::JustAbove(value)) => Ok(column.gt(lit(value))),
        (op, place) => for_any_value(column, matches!(op, O::Lt | O::LtEq) == matches!(place, Fit::AboveAll)),
    }
}

/// The constant as a float of the column's own width, if that holds it exactly, so that an index can serve.
pub(super) fn as_narrow_float(value: &ScalarValue, column: &DataType) -> Option<ScalarValue> {
    let wide = value
        .cast_to(&DataType::Float64)
        .ok()
        .filter(|_| column.is_floating() && (value.data_type().is_numeric() || value.data_type().is_string()))?;
    wide.cast_to(column).ok().filter(|narrow| narrow.cast_to(&DataType::Float64).is_ok_and(|back| back == wide))
}

/// The greatest float32 that is less than a number which no float32 equals.
fn float32_below(value: &ScalarValue) -> Option<f32> {
    let wide =
        f64::try_from(value.cast_to(&DataType::Float64).ok().filter(|_| value.data_type().is_numeric())?).ok()?;
    let nearest = wide as f32;
    (wide.is_finite() && f64::from(nearest) != wide)
        .then(|| if f64::from(nearest) > wide { nearest.next_down() } else { nearest })
}

/// Both sides in a type that holds both, where DataFusion's own choice would not.
pub fn comparable(left: Expr, right: Expr, schema: &DFSchema, zone: &Zone) -> (Expr, Expr) {
    let types = (type_of(&left, schema), type_of(&right, schema));
    unified(left, right, types, zone)
}

pub(super) fn unified(left: Expr, right: Expr, types: (DataType, DataType), zone: &Zone) -> (Expr, Expr) {
    let to = |expr: Expr, from: &DataType, to: &DataType| if from == to { expr } else { cast(expr, to.clone()) };
    let (a, b) = &types;
    if (a.is_floating() || b.is_floating()) && [a, b].iter().all(|side| side.is_numeric() || side.is_string()) {
        let common = if a == b { a } else { &DataType::Float64 };
        return (canonical(to(left, a, common)), canonical(to(right, b, common)));
    }
    if let Some(common) = nested_common_type(a, b) {
        return (order_key(to(left, a, &common)), order_key(to(right, b, &common)));
    }
    if (is_span(a) || is_span(b)) && !(a == b && matches!(a, DataType::Duration(_))) {
        let interval = DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano);
        let length = |side, own: &DataType| order_key(if is_span(own) { side } else { to(side, own, &interval) });
        if [a, b].iter().all(|side| is_span(side) || side.is_string() || side.is_null()) {
            return (length(left, a), length(right, b));
        }
    }
    if let Some(common) = missing_common_type(a, b).or_else(|| wider_decimal(a, b)) {
        return (to(left, a, &common), to(right, b, &common));
    }
    let timestamp = |side: &DataType| match side {
        DataType::Timestamp(unit, zone) => Some((*unit, zone.clone())),
        DataType::Date32 => Some((TimeUnit::Second, None)),
        DataType::Date64 => Some((TimeUnit::Millisecond, None)),
        _ => None,
    };
    let Some(((unit_a, zone_a), (unit_b, zone_b))) = timestamp(a).zip(timestamp(b)).filter(|_| a != b) else {
        return (left, right);
    };
    let unit = unit_a.max(unit_b);
    let common_zone = zone_a.clone().or(zone_b.clone());
    let common = DataType::Timestamp(unit, common_zone.clone());
    let convert = |expr, from, own_zone: Option<Arc<str>>| match (own_zone, &common_zone) {
        (None, Some(_)) => cast(in_session_zone(expr, unit, zone), common.clone()),
        _ => to(expr, from, &common),
    };
    (convert(left, a, zone_a), convert(right, b, zone_b))
}

pub(super) fn compared(left: Expr, op: Operator, right: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let types = (type_of(&left, schema), type_of(&right, schema));
    let is_plain = |side: &DataType| !side.is_numeric() && !side.is_temporal() && !side.is_nested();
    if is_plain(&types.0) && is_plain(&types.1) {
        return Ok(binary_expr(left, op, right));
    }
    let constants = (constant(&left, &types.1, zone)?, constant(&right, &types.0, zone)?);
    let (column, column_type, column_op, value) = match (constants.0, constants.1, op.swap()) {
        (None, Some(value), _) => (&left, &types.0, op, Some(value)),
        (Some(value), None, Some(swapped)) => (&right, &types.1, swapped, Some(value)),
        _ => (&left, &types.0, op, None),
    };
    if let Some(value) = value.filter(|value| !value.is_null()) {
        if let Some(place) = place(&value, column_type, zone)? {
            return placed(column.clone(), column_op, place);
        }
        if let Some(narrow) = as_narrow_float(&value, column_type) {
            return Ok(binary_expr(canonical(column.clone()), column_op, canonical(lit(narrow))));
        }
        if let Some(below) = float32_below(&value).filter(|_| *column_type == DataType::Float32) {
            return placed(canonical(column.clone()), column_op, Fit::JustAbove((below + 0.0).into()));
        }
    }
    let (left, right) = unified(left, right, types, zone);
    Ok(binary_expr(left, op, right))
}
