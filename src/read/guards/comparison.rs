//! Finds each comparison, and gives its two sides a common type in which neither loses anything.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery,
    Volatility, binary_expr, cast, lit, when,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::exact::{Place, place};
use super::floats::canonical;
use super::timestamps::{in_session_zone, nanos_for, unit_nanos, written_timestamp};
use crate::model::time::Zone;

fn is_comparison(op: Operator) -> bool {
    use Operator as O;
    matches!(op, O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq | O::IsDistinctFrom | O::IsNotDistinctFrom)
}

fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    match expr.get_type(schema) {
        Ok(DataType::Dictionary(_, values)) => *values,
        other => other.unwrap_or(DataType::Null),
    }
}

/// The value of an expression that is the same for every row and at any time.
fn constant(expr: &Expr, zone: &Zone) -> Result<Option<ScalarValue>> {
    if let Some(value) = expr.as_literal() {
        return Ok(Some(value.clone()));
    }
    // A timestamp literal keeps all its digits, though its type has microseconds.
    if let Some((text, DataType::Timestamp(_, own_zone))) = written_timestamp(expr) {
        let exact = DataType::Timestamp(TimeUnit::Nanosecond, own_zone.clone());
        if let Some(nanos) = nanos_for(text, &exact, zone)? {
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
    let (simplifier, empty) = (ExprSimplifier::new(SimplifyContext::default()), DFSchema::empty());
    let folded = super::guard_expr(expr.clone(), &empty, zone, false)
        .and_then(|expr| simplifier.simplify(simplifier.coerce(expr, &empty)?));
    Ok(folded.ok().and_then(|folded| folded.as_literal().cloned()))
}

/// `verdict` for a value, and NULL for NULL.
fn for_any_value(column: Expr, verdict: bool) -> Result<Expr> {
    when(column.is_not_null(), lit(verdict)).end()
}

fn placed(column: Expr, op: Operator, place: Place) -> Result<Expr> {
    use Operator as O;
    match (op, place) {
        (op, Place::At(value)) => Ok(binary_expr(column, op, lit(value))),
        (O::IsDistinctFrom | O::IsNotDistinctFrom, _) => {
            Ok(column.clone().is_null().or(column.is_not_null()).eq(lit(op == O::IsDistinctFrom)))
        }
        (O::Eq | O::NotEq, _) => for_any_value(column, op == O::NotEq),
        (O::Lt | O::LtEq, Place::JustAbove(value)) => Ok(column.lt_eq(lit(value))),
        (_, Place::JustAbove(value)) => Ok(column.gt(lit(value))),
        (op, place) => for_any_value(column, matches!(op, O::Lt | O::LtEq) == matches!(place, Place::AboveAll)),
    }
}

/// The constant as a float of the column's own width, if that holds it exactly, so that an index can serve.
fn as_narrow_float(value: &ScalarValue, column: &DataType) -> Option<ScalarValue> {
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

/// For exact numbers that together need more digits than 128 bits have.
fn wider_decimal(left: &DataType, right: &DataType) -> Option<DataType> {
    let digits = |side: &DataType| match side {
        DataType::Decimal128(precision, scale) if *scale >= 0 => Some((*precision as i8 - scale, *scale)),
        _ => side.primitive_width().filter(|_| side.is_integer()).map(|bytes| ((5 * bytes).div_ceil(2) as i8, 0)),
    };
    let (left, right) = (digits(left)?, digits(right)?);
    let (whole, scale) = (left.0.max(right.0), left.1.max(right.1));
    (whole + scale > 38).then_some(DataType::Decimal256(76, scale))
}

/// Both sides in a type that holds both, where DataFusion's own choice would not.
fn unified(left: Expr, right: Expr, types: (DataType, DataType), zone: &Zone) -> (Expr, Expr) {
    let to = |expr: Expr, from: &DataType, to: &DataType| if from == to { expr } else { cast(expr, to.clone()) };
    let (a, b) = &types;
    if (a.is_floating() || b.is_floating()) && [a, b].iter().all(|side| side.is_numeric() || side.is_string()) {
        let common = if a == b { a } else { &DataType::Float64 };
        return (canonical(to(left, a, common)), canonical(to(right, b, common)));
    }
    if let Some(common) = super::expressions::missing_common_type(a, b).or_else(|| wider_decimal(a, b)) {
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
    let (unit, common_zone) = (unit_a.max(unit_b), zone_a.clone().or(zone_b.clone()));
    let common = DataType::Timestamp(unit, common_zone.clone());
    let convert = |expr, from, own_zone: Option<Arc<str>>| match (own_zone, &common_zone) {
        (None, Some(_)) => cast(in_session_zone(expr, unit, zone), common.clone()),
        _ => to(expr, from, &common),
    };
    (convert(left, a, zone_a), convert(right, b, zone_b))
}

fn compared(left: Expr, op: Operator, right: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let types = (type_of(&left, schema), type_of(&right, schema));
    let is_plain = |side: &DataType| !side.is_numeric() && unit_nanos(side).is_none();
    if is_plain(&types.0) && is_plain(&types.1) {
        return Ok(binary_expr(left, op, right));
    }
    let (column, column_type, column_op, value) = match (constant(&left, zone)?, constant(&right, zone)?, op.swap()) {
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
            return placed(canonical(column.clone()), column_op, Place::JustAbove((below + 0.0).into()));
        }
    }
    let (left, right) = unified(left, right, types, zone);
    Ok(binary_expr(left, op, right))
}

fn guard_list(InList { expr, list, negated }: InList, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let column = type_of(&expr, schema);
    let values = list.iter().map(|item| constant(item, zone)).collect::<Result<Option<Vec<_>>>>()?;
    let Some(values) = values else {
        // Items that vary are compared one by one, as the standard defines the list.
        if list.len() > 256 {
            return Ok(expr.in_list(list, negated));
        }
        let tests = list.into_iter().map(|item| compared((*expr).clone(), Operator::Eq, item, schema, zone));
        let any = tests.reduce(|left, right| Ok(left?.or(right?))).unwrap_or(Ok(lit(false)))?;
        return Ok(if negated { !any } else { any });
    };
    if column.is_floating() {
        let narrow = values.iter().map(|value| as_narrow_float(value, &column)).collect::<Option<Vec<_>>>();
        let (tested, values) = match narrow {
            Some(narrow) => (*expr, narrow),
            None => (
                cast(*expr, DataType::Float64),
                values.iter().map(|value| value.cast_to(&DataType::Float64)).collect::<Result<_>>()?,
            ),
        };
        return Ok(canonical(tested).in_list(values.into_iter().map(lit).map(canonical).collect(), negated));
    }
    let mut kept = Vec::new();
    for value in values {
        match if value.is_null() { None } else { place(&value, &column, zone)? } {
            Some(Place::At(value)) => kept.push(lit(value)),
            Some(_) => {}
            None => kept.push(lit(value)),
        }
    }
    if kept.is_empty() { for_any_value(*expr, negated) } else { Ok(expr.in_list(kept, negated)) }
}

/// Gives the tested value and the subquery's column one type. With `rename`, the column gets a name of its own.
fn guard_subquery(
    tested: &mut Expr,
    subquery: &mut Subquery,
    rename: bool,
    schema: &DFSchema,
    zone: &Zone,
) -> Result<()> {
    let inner = subquery.subquery.clone();
    let [only] = &inner.schema().columns()[..] else { return Ok(()) };
    let (column, changed) = (Expr::Column(only.clone()), &mut Expr::default());
    let types = (type_of(tested, schema), type_of(&column, inner.schema()));
    (*tested, *changed) = unified(std::mem::take(tested), column.clone(), types, zone);
    let projected = LogicalPlanBuilder::from(inner.clone());
    if rename {
        subquery.subquery = projected.project([changed.clone().alias("#value")])?.alias("#set")?.build()?.into();
    } else if *changed != column {
        let output = changed.clone().alias_qualified(only.relation.clone(), &only.name);
        subquery.subquery = LogicalPlan::Projection(Projection::try_new(vec![output], inner)?).into();
    }
    Ok(())
}

pub fn guard(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => {
            compared(*left, op, *right, schema, zone)
        }
        Expr::Between(Between { expr, negated, low, high }) if !expr.is_volatile() => {
            let (above, below) = if negated { (Operator::Lt, Operator::Gt) } else { (Operator::GtEq, Operator::LtEq) };
            let (low, high) =
                (compared((*expr).clone(), above, *low, schema, zone)?, compared(*expr, below, *high, schema, zone)?);
            Ok(if negated { low.or(high) } else { low.and(high) })
        }
        Expr::InList(list) if !list.expr.is_volatile() => guard_list(list, schema, zone),
        Expr::InSubquery(mut test) => {
            guard_subquery(&mut test.expr, &mut test.subquery, false, schema, zone).map(|()| Expr::InSubquery(test))
        }
        // ANY and ALL would take a column of the same name inside and outside for one, and compare a row with itself.
        Expr::SetComparison(mut test) => {
            guard_subquery(&mut test.expr, &mut test.subquery, true, schema, zone).map(|()| Expr::SetComparison(test))
        }
        Expr::Case(mut case) if case.expr.as_ref().is_some_and(|tested| !tested.is_volatile()) => {
            let tested = case.expr.take().unwrap_or_default();
            for (candidate, _) in &mut case.when_then_expr {
                **candidate = compared((*tested).clone(), Operator::Eq, std::mem::take(candidate), schema, zone)?;
            }
            Ok(Expr::Case(case))
        }
        other => Ok(other),
    }
}

/// The keys of USING, INTERSECT and EXCEPT are pairs, not comparisons.
pub fn guard_join_keys(mut node: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    if let LogicalPlan::Join(join) = &mut node {
        for (left, right) in &mut join.on {
            let types = (type_of(left, join.left.schema()), type_of(right, join.right.schema()));
            (*left, *right) = unified(std::mem::take(left), std::mem::take(right), types, zone);
        }
    }
    Ok(node)
}
