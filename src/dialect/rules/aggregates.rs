//! The calls of aggregate functions. Those that compare their arguments do so as everything else does: see `keys`.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFunctionDefinition, cast, when};

use super::extremes::EXTREMES;
use super::guarding::{is_plain, may_fail};
use super::has_subquery;
use super::keys::{group_key, needs_key, sort_key, with_canonical_floats};
use crate::dialect::functions::own_aggregate;
use crate::dialect::upstream::{of_distinct_rows, without_shortcuts};

/// The functions whose value depends on the order of their rows.
const KEEP_ORDER: [&str; 5] = ["array_agg", "string_agg", "nth_value", "first_value", "last_value"];

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let mut is_ordered = false;
    let (function, arguments, filter, is_distinct) = match &mut expr {
        Expr::AggregateFunction(call) => {
            guard_order(call, schema);
            is_ordered = !call.params.order_by.is_empty();
            (&mut call.func, &mut call.params.args, &mut call.params.filter, &mut call.params.distinct)
        }
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                (function, &mut call.params.args, &mut call.params.filter, &mut call.params.distinct)
            }
            WindowFunctionDefinition::WindowUDF(_) => return Ok(expr),
        },
        _ => return Ok(expr),
    };
    guard_filter(filter, arguments, schema)?;
    let name = function.name().to_string();
    for argument in arguments.iter_mut() {
        *argument = guarded_argument(std::mem::take(argument), &name, *is_distinct, schema)?;
    }
    let first = arguments.first().map_or(Ok(DataType::Null), |first| first.get_type(schema))?;
    match name.as_str() {
        "min" | "max" if needs_key(&first) => *function = EXTREMES[usize::from(name == "max")].clone(),
        "min" | "max" if first.is_floating() => *function = without_shortcuts(function),
        "corr" | "regr_count" | "approx_distinct" => *function = without_shortcuts(function),
        "array_agg" | "string_agg" | "nth_value" if is_ordered => *function = without_shortcuts(function),
        _ => *function = own_aggregate(function, &first),
    }
    *is_distinct &= !matches!(name.as_str(), "min" | "max");
    if *is_distinct && !knows_distinct(&name, arguments.len()) {
        *function = of_distinct_rows(function);
        *is_distinct = false;
    }
    Ok(expr)
}

fn knows_distinct(function: &str, arguments: usize) -> bool {
    matches!((function, arguments), ("count", 1) | ("sum" | "avg" | "array_agg" | "string_agg", _))
}

fn guarded_argument(mut argument: Expr, function: &str, is_distinct: bool, schema: &DFSchema) -> Result<Expr> {
    let takes_any_type = matches!(function, "count" | "min" | "max") || KEEP_ORDER.contains(&function);
    if !takes_any_type && argument.get_type(schema)?.is_null() {
        argument = cast(argument, if function.starts_with("bool_") { DataType::Boolean } else { DataType::Int64 });
    }
    Ok(match (function, is_distinct) {
        ("approx_distinct", _) | ("count", true) => group_key(argument, schema).value,
        ("min" | "max" | "median" | "percentile_cont", _) | (_, true) => with_canonical_floats(argument, schema),
        _ => argument,
    })
}

fn guard_order(call: &mut AggregateFunction, schema: &DFSchema) {
    let is_percentile = call.func.name().contains("percentile");
    // DataFusion would take the keys of any other function for further arguments.
    let keeps_order = is_percentile || KEEP_ORDER.contains(&call.func.name());
    let written = std::mem::take(&mut call.params.order_by).into_iter();
    for mut key in written.filter(|key| keeps_order && (is_percentile || key.expr.as_literal().is_none())) {
        // With DISTINCT or a percentile, the key must stay the argument.
        let is_argument = call.params.distinct || is_percentile;
        key.expr = if is_argument { with_canonical_floats(key.expr, schema) } else { sort_key(key.expr, schema) };
        if call.params.order_by.iter().all(|earlier| earlier.expr != key.expr) {
            call.params.order_by.push(key);
        }
    }
}

/// Some functions take a NULL test for true, and all compute their arguments for the rows that fail it.
fn guard_filter(filter: &mut Option<Box<Expr>>, arguments: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let Some(test) = filter else { return Ok(()) };
    **test = std::mem::take(test.as_mut()).is_true();
    if is_plain(test, schema) && !has_subquery(test) {
        for argument in arguments.iter_mut().filter(|argument| may_fail(argument, schema)) {
            *argument = when(test.as_ref().clone(), std::mem::take(argument)).end()?;
        }
    }
    Ok(())
}
