//! Arrow orders floats by their bits, so -0.0 is less than 0.0 and a NaN with its sign set is less than every number.
//! In SQL the zeros are equal and NaN is one value above all. Floats are therefore made canonical before they are
//! compared, grouped or sorted.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Distinct, Expr, ExprSchemable, LogicalPlan, Projection, ScalarUDF, SortExpr,
    WindowFunctionDefinition,
};
use half::f16;

use super::logic::Identity;

pub const CANONICAL_FLOAT: &str = "canonical_float";

pub(super) static CANONICAL: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Identity::function(CANONICAL_FLOAT, canonical_value));

fn canonical_array(array: &ArrayRef) -> ArrayRef {
    // Adding zero turns -0.0 into 0.0 and leaves all else.
    match array.data_type() {
        DataType::Float64 => Arc::new(
            array
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        DataType::Float32 => Arc::new(
            array
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float16 => Arc::new(
            array
                .as_primitive::<Float16Type>()
                .unary::<_, Float16Type>(|x| if x.is_nan() { f16::NAN } else { x + f16::ZERO }),
        ),
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            let data = array.to_data();
            let items = canonical_array(&make_array(data.child_data()[0].clone())).to_data();
            data.into_builder().child_data(vec![items]).build().map_or_else(|_| array.clone(), make_array)
        }
        _ => array.clone(),
    }
}

fn canonical_value(value: ColumnarValue) -> Result<ColumnarValue> {
    Ok(match value {
        ColumnarValue::Array(array) => canonical_array(&array).into(),
        ColumnarValue::Scalar(scalar) => ScalarValue::try_from_array(&canonical_array(&scalar.to_array()?), 0)?.into(),
    })
}

/// The least and the greatest bit pattern that equal `value`, and whether it is NaN, which has too many.
pub fn float_aliases(value: &ScalarValue) -> (ScalarValue, ScalarValue, bool) {
    let number =
        value.data_type().is_floating().then(|| f64::try_from(value.cast_to(&DataType::Float64).ok()?).ok()).flatten();
    let zero = |zero: f64| ScalarValue::from(zero).cast_to(&value.data_type()).unwrap_or_else(|_| value.clone());
    match number {
        Some(0.0) => (zero(-0.0), zero(0.0), false),
        _ => (value.clone(), value.clone(), number.is_some_and(f64::is_nan)),
    }
}

pub(super) fn is_float(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| data_type.is_floating())
}

pub(super) fn canonical(expr: Expr) -> Expr {
    match expr {
        Expr::Literal(value, metadata) => match canonical_value(value.clone().into()) {
            Ok(ColumnarValue::Scalar(canonical)) => Expr::Literal(canonical, metadata),
            _ => Expr::Literal(value, metadata),
        },
        Expr::ScalarFunction(call) if call.name() == CANONICAL_FLOAT => Expr::ScalarFunction(call),
        other => CANONICAL.call(vec![other]),
    }
}

fn guard_in_place(expr: &mut Expr, schema: &DFSchema) {
    if is_float(expr, schema) {
        *expr = canonical(std::mem::take(expr));
    }
}

/// Keeps the name under which the nodes above know the expression.
fn guard_named(expr: &mut Expr, schema: &DFSchema) {
    if !matches!(expr, Expr::GroupingSet(_)) && is_float(expr, schema) {
        let (qualifier, name) = expr.qualified_name();
        *expr = canonical(std::mem::take(expr).unalias()).alias_qualified(qualifier, name);
    }
}

fn guard_order(order: &mut [SortExpr], schema: &DFSchema) {
    order.iter_mut().for_each(|key| guard_in_place(&mut key.expr, schema));
}

/// Functions that compare their arguments.
pub(super) fn guard_call(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let compares = |name: &str| matches!(name, "min" | "max" | "median" | "approx_distinct");
    match &mut expr {
        Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least" | "nullif") => {
            call.args.iter_mut().for_each(|argument| guard_in_place(argument, schema));
        }
        Expr::ScalarFunction(call)
            if ["array_has", "array_position"].iter().any(|name| call.name().starts_with(name)) =>
        {
            let has_floats = |of: DataType| {
                crate::model::types::children(&of).first().is_some_and(|item| item.data_type().is_floating())
            };
            if call.args.first().is_some_and(|list| list.get_type(schema).is_ok_and(has_floats)) {
                call.args.iter_mut().take(2).for_each(|argument| *argument = canonical(std::mem::take(argument)));
            }
        }
        Expr::AggregateFunction(call) => {
            if call.params.distinct || compares(call.func.name()) {
                call.params.args.iter_mut().for_each(|argument| guard_in_place(argument, schema));
            }
            if let Some(extreme) = ["min", "max"].iter().position(|name| *name == call.func.name())
                && call.params.args.iter().any(|argument| is_float(argument, schema))
            {
                call.func = super::arithmetic::FLOAT_EXTREMES[extreme].clone();
            }
            guard_order(&mut call.params.order_by, schema);
        }
        Expr::WindowFunction(call) => {
            if call.params.distinct
                || matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(function) if compares(function.name()))
            {
                call.params.args.iter_mut().for_each(|argument| guard_in_place(argument, schema));
            }
            call.params.partition_by.iter_mut().for_each(|key| guard_in_place(key, schema));
            guard_order(&mut call.params.order_by, schema);
        }
        _ => {}
    }
    Ok(expr)
}

fn with_canonical_columns(input: &Arc<LogicalPlan>, is_key: impl Fn(&Column) -> bool) -> Result<Arc<LogicalPlan>> {
    let plain: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
    let mut columns = plain.clone();
    columns
        .iter_mut()
        .filter(|column| column.try_as_col().is_some_and(&is_key))
        .for_each(|key| guard_named(key, input.schema()));
    Ok(if columns == plain {
        input.clone()
    } else {
        LogicalPlan::Projection(Projection::try_new(columns, input.clone())?).into()
    })
}

/// Nodes that compare their input's values. `schema` is the input's.
pub(super) fn guard_node(mut node: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    match &mut node {
        LogicalPlan::Sort(sort) => guard_order(&mut sort.expr, schema),
        // A member of a grouping set is known by its expression, so it is its columns that change.
        LogicalPlan::Aggregate(aggregate) if matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) => {
            let keys = aggregate.group_expr[0].column_refs();
            aggregate.input = with_canonical_columns(&aggregate.input, |column| keys.contains(column))?;
        }
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter_mut().for_each(|key| guard_named(key, schema)),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            distinct.on_expr.iter_mut().for_each(|key| guard_in_place(key, schema));
            distinct.sort_expr.iter_mut().for_each(|order| guard_order(order, schema));
        }
        LogicalPlan::Distinct(Distinct::All(input)) => *input = with_canonical_columns(input, |_| true)?,
        _ => {}
    }
    Ok(node)
}
