//! Calls that become something else for some types of arguments, before DataFusion's coercion loses those types.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, IntervalUnit, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::string::octet_length;
use datafusion::functions_nested::expr_fn::{array_length, flatten};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, ScalarUDF, cast, lit};

use super::json_texts::{ENCODED, is_json, with_json_values};
use super::kernel::Kernel;
use super::repairs::mended;
use super::spans::SCALED;
use super::{calendar, casts, distances, rounding};
use crate::dialect::rules::with_canonical_floats;
use crate::model::time::Zone;
use crate::model::types::children;

/// The list functions that compare items with Arrow's equality or order.
const COMPARE_ITEMS: &str = "array_has array_position array_positions array_distinct array_union array_intersect \
    array_except array_replace array_replace_all array_max array_min";

/// The second argument is a NULL of the wanted type.
static FROM_SECONDS: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("checked_from_seconds", |of| of[1].clone(), microseconds));

pub fn kernels() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let casts = [&casts::CAST, &casts::EXACT_CAST, &casts::TRY_CAST];
    let others = [&FROM_SECONDS, &rounding::ROUND, &rounding::TRUNCATE, &calendar::SHIFTED_TIME, &ENCODED];
    casts
        .into_iter()
        .chain(others)
        .map(|kernel| Arc::clone(kernel))
        .chain(distances::DISTANCES.clone())
        .chain(SCALED.clone())
}

fn microseconds(given: &[ArrayRef]) -> Result<ArrayRef> {
    let seconds = casts::cast(&given[0], &DataType::Decimal128(30, 6))?;
    calendar::counts(seconds.as_primitive::<Decimal128Type>().iter().collect(), 1)
}

pub fn specialised(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    match expr {
        Expr::ScalarFunction(call) if !call.args.is_empty() => specialised_call(call, schema, zone),
        Expr::BinaryExpr(BinaryExpr { mut left, op: Operator::StringConcat, mut right }) => {
            // The left side of a long chain is deep, and is text.
            if !matches!(*left, Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. })) {
                cast_if(&mut left, is_timestamp, &DataType::Utf8, schema);
            }
            cast_if(&mut right, is_timestamp, &DataType::Utf8, schema);
            Ok(Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }))
        }
        Expr::BinaryExpr(mut sum) if matches!(sum.op, Operator::Plus | Operator::Minus) => {
            align_spans(&mut sum, schema);
            Ok(Expr::BinaryExpr(sum))
        }
        other => Ok(other),
    }
}

/// A difference of times becomes an interval beside one. DataFusion would leave that to Arrow's cast, which overflows.
fn align_spans(sum: &mut BinaryExpr, schema: &DFSchema) {
    let is_duration = |of: &DataType| matches!(of, DataType::Duration(_));
    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
    // The left side of a long chain is deep, so the right one is looked at first.
    match sum.right.get_type(schema) {
        Ok(DataType::Interval(_)) => cast_if(&mut sum.left, is_duration, &interval, schema),
        Ok(DataType::Duration(_)) if matches!(sum.left.get_type(schema), Ok(DataType::Interval(_))) => {
            cast_if(&mut sum.right, is_duration, &interval, schema);
        }
        _ => {}
    }
}

fn is_timestamp(of: &DataType) -> bool {
    matches!(of, DataType::Timestamp(..))
}

fn cast_if(value: &mut Expr, test: fn(&DataType) -> bool, to: &DataType, schema: &DFSchema) {
    if value.get_type(schema).is_ok_and(|of| test(&of)) {
        *value = cast(std::mem::take(value), to.clone());
    }
}

fn specialised_call(mut call: ScalarFunction, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    if let Some(quicker) = distances::quicker_distance(&call, schema) {
        return Ok(quicker);
    }
    let function = call.func.clone();
    let Ok(first) = call.args[0].get_type(schema) else { return Ok(Expr::ScalarFunction(call)) };
    let is_null = |value: &Expr| value.get_type(schema).is_ok_and(|of| of.is_null());
    let is_null_column =
        first.is_null() && call.args.iter().all(is_null) && call.args.iter().any(Expr::any_column_refs);
    let mut cast_each = |test, to| call.args.iter_mut().for_each(|value| cast_if(value, test, &to, schema));
    match function.name() {
        "power" | "log" => cast_each(DataType::is_decimal, DataType::Float64),
        "atan2" | "nanvl" => cast_each(|of| of.is_integer() || of.is_decimal(), DataType::Float64),
        // DataFusion makes one list, however many rows of untyped NULLs there are.
        "make_array" if is_null_column => cast_each(DataType::is_null, DataType::Int32),
        "concat" | "concat_ws" | "format" | "printf" => cast_each(is_timestamp, DataType::Utf8),
        "to_json" | "json_array" | "json_object" => with_json_values(&mut call, schema),
        // Lance's function would read the number as a path.
        "json_extract"
            if call.args.get(1).is_some_and(|place| place.get_type(schema).is_ok_and(|of| of.is_integer())) =>
        {
            return Ok(ScalarUDF::from(super::json_steps::extract_path()).call(call.args));
        }
        "typeof" if call.args.len() == 1 && is_json(&call.args[0], schema) => return Ok(lit("JSON")),
        "_strptime" | "_try_strptime" if !call.args[1].any_column_refs() && call.args[1].to_string().contains("%z") => {
            call.args.push(lit(ScalarValue::TimestampMicrosecond(None, Some(zone.name().into()))));
        }
        "round" | "trunc" | "floor" | "ceil" if first.is_numeric() => {
            let narrower = with_fewer_places(&call, &first);
            let result = rounded(call, &first, schema);
            return Ok(narrower.into_iter().fold(result, cast));
        }
        "character_length" if first.is_list() && call.args.len() == 1 => {
            return Ok(cast(mended(array_length(call.args.remove(0))), DataType::Int64));
        }
        "character_length" if first.is_binary() && call.args.len() == 1 => {
            return Ok(mended(octet_length().call(call.args)));
        }
        "array_distance" if children(&first).iter().any(|item| item.data_type().is_list()) => {
            return plan_err!("array_distance takes two lists of numbers, not lists of lists");
        }
        "cardinality" => {
            let mut list = &first;
            while let [item] = children(list)
                && list.is_list()
                && item.data_type().is_list()
            {
                call.args[0] = mended(flatten(std::mem::take(&mut call.args[0])));
                list = item.data_type();
            }
        }
        "encode" if call.args.get(1).and_then(|name| name.as_literal()?.try_as_str()?) == Some("base64") => {
            call.args[1] = lit("base64pad");
        }
        "to_timestamp" if first.is_numeric() && call.args.len() == 1 => {
            let wanted = ScalarValue::TimestampMicrosecond(None, Some(zone.name().into()));
            return Ok(FROM_SECONDS.call(vec![call.args.remove(0), lit(wanted)]));
        }
        name if name.starts_with("array_") && COMPARE_ITEMS.split_whitespace().any(|known| known == name) => {
            call.args = call.args.into_iter().map(|value| with_canonical_floats(value, schema)).collect();
        }
        _ => {}
    }
    Ok(Expr::ScalarFunction(call))
}

/// The type of a decimal that is cut to a constant number of places. DataFusion's `round` narrows its own.
fn with_fewer_places(call: &ScalarFunction, number: &DataType) -> Option<DataType> {
    let places = match (call.name(), &call.args[..]) {
        ("round", _) => return None,
        (_, [_]) => 0,
        (_, [_, Expr::Literal(ScalarValue::Int64(Some(places)), _)]) => i8::try_from(*places.max(&0)).ok()?,
        _ => return None,
    };
    match *number {
        DataType::Decimal128(precision, scale) if places < scale => Some(DataType::Decimal128(precision, places)),
        DataType::Decimal256(precision, scale) if places < scale => Some(DataType::Decimal256(precision, places)),
        _ => None,
    }
}

fn rounded(mut call: ScalarFunction, number: &DataType, schema: &DFSchema) -> Expr {
    let function = call.func.clone();
    let has_places = matches!(function.name(), "round" | "trunc")
        && matches!(&call.args[..], [_, places] if places.get_type(schema).is_ok_and(|of| of.is_integer() || of.is_null()));
    match (function.name(), number) {
        _ if call.args.len() == 1 && number.is_integer() => return call.args.remove(0),
        ("round", _) if has_places && !number.is_decimal() => return rounding::ROUND.call(call.args),
        ("trunc", _) if has_places => return rounding::TRUNCATE.call(call.args),
        ("trunc", _) if call.args.len() == 1 && number.is_decimal() => {
            return rounding::TRUNCATE.call(vec![call.args.remove(0), lit(0_i64)]);
        }
        // The result may have one more digit.
        ("floor" | "ceil", DataType::Decimal128(precision @ ..38, scale)) => {
            call.args[0] = cast(std::mem::take(&mut call.args[0]), DataType::Decimal128(precision + 1, *scale));
        }
        _ => {}
    }
    Expr::ScalarFunction(call)
}

/// The constants of `generate_series` or `range` as a table, in the form that DataFusion takes.
pub fn series_arguments(arguments: Vec<Expr>) -> Result<Vec<Expr>> {
    let integer =
        |position: usize| i64::try_from(arguments.get(position)?.as_literal()?.cast_to(&DataType::Int64).ok()?).ok();
    let end = integer(usize::from(arguments.len() > 1));
    if end.is_some_and(|end| end.checked_add(integer(2).unwrap_or(1)).is_none()) {
        return plan_err!("a series must end at least one step short of the ends of BIGINT");
    }
    let converted = |argument: Expr| match argument.as_literal().map(|value| (value, value.data_type())) {
        Some((value, DataType::Timestamp(_, zone))) => {
            Ok(lit(value.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, zone))?))
        }
        Some((value, of)) if of.is_integer() => Ok(lit(value.cast_to(&DataType::Int64)?)),
        _ => Ok(argument),
    };
    arguments.into_iter().map(converted).collect()
}
