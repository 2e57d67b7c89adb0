//! One order and one equality for all values: in filters, joins, groups and sorts.
//!
//! Arrow goes by a float's bits and by an interval's fields, and puts a list's NULL items now first and now last. Here
//! the zeros are equal, NaN is one value above all, an interval counts by its length, and NULL is the greatest item.
//! So values are compared by a key, which is the value itself wherever Arrow agrees.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, make_array};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float16Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    IntervalUnit,
};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF, WindowFrame, WindowFrameBound, WindowFrameUnits};
use half::f16;

use super::timestamps::{is_time_of_day, unit_nanos};
use crate::dialect::functions::Kernel;
use crate::model::types::{children, rewrite_field};

pub const CANONICAL_FLOAT: &str = "canonical_float";
/// An interval's length in nanoseconds.
const LENGTH: DataType = DataType::Decimal128(38, 0);

pub(super) static CANONICAL: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function(CANONICAL_FLOAT, |of| of[0].clone(), |values| each_leaf(&values[0], false)));

pub(super) static ORDER_KEY: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let key_type = |of: &[DataType]| if is_span(&of[0]) { LENGTH } else { DataType::Binary };
    Kernel::function("order_key", key_type, |values| match &values[0] {
        spans if is_span(spans.data_type()) => lengths(spans),
        nested => Ok(Arc::new(key_bytes(nested)?)),
    })
});

pub const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// An interval or a duration.
pub fn is_span(of: &DataType) -> bool {
    matches!(of, DataType::Interval(_) | DataType::Duration(_))
}

/// Whether the type itself, or any within it, passes the test.
pub fn has_part(of: &DataType, test: fn(&DataType) -> bool) -> bool {
    match of {
        DataType::Dictionary(_, values) => has_part(values, test),
        _ => test(of) || children(of).iter().any(|child| has_part(child.data_type(), test)),
    }
}

fn is_interval(of: &DataType) -> bool {
    matches!(of, DataType::Interval(_))
}

/// Whether values of this type are ordered by [`order_key`]. Maps have no order.
pub fn needs_key(of: &DataType) -> bool {
    is_interval(of) || (of.is_nested() && !has_part(of, |part| matches!(part, DataType::Map(..) | DataType::Union(..))))
}

/// A month counts as 30 days, as in PostgreSQL.
fn lengths(spans: &ArrayRef) -> Result<ArrayRef> {
    let lengths = if let DataType::Duration(unit) = spans.data_type() {
        let unit = unit_nanos(&DataType::Timestamp(*unit, None)).unwrap_or(1);
        cast(spans, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary::<_, Decimal128Type>(|count| i128::from(count) * unit)
    } else {
        cast(spans, &DataType::Interval(IntervalUnit::MonthDayNano))?.as_primitive::<IntervalMonthDayNanoType>().unary(
            |span| {
                let days = 30 * i128::from(span.months) + i128::from(span.days);
                days * i128::from(NANOS_PER_DAY) + i128::from(span.nanoseconds)
            },
        )
    };
    Ok(Arc::new(lengths.with_data_type(LENGTH)))
}

/// Makes the floats canonical at any depth and, if asked, turns the intervals into their lengths.
fn each_leaf(array: &ArrayRef, as_lengths: bool) -> Result<ArrayRef> {
    // Adding zero turns -0.0 into 0.0 and leaves all else.
    Ok(match array.data_type() {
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
        span if as_lengths && is_span(span) => lengths(array)?,
        parent if !children(parent).is_empty() || matches!(parent, DataType::Dictionary(..)) => {
            let retype = |field: Field| {
                if as_lengths && is_span(field.data_type()) { field.with_data_type(LENGTH) } else { field }
            };
            let data_type = rewrite_field(&Field::new("", parent.clone(), true), &retype).data_type().clone();
            let data = array.to_data();
            let parts =
                data.child_data().iter().map(|part| Ok(each_leaf(&make_array(part.clone()), as_lengths)?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            make_array(data.into_builder().data_type(data_type).child_data(parts).build()?)
        }
        _ => array.clone(),
    })
}

/// For each value of any type, bytes that compare as it does. NULL stays NULL.
pub fn key_bytes(values: &ArrayRef) -> Result<BinaryArray> {
    let plain = each_leaf(values, true)?;
    let order =
        SortField::new_with_options(plain.data_type().clone(), SortOptions { descending: false, nulls_first: false });
    let (offsets, bytes, _) =
        RowConverter::new(vec![order])?.convert_columns(&[plain])?.try_into_binary()?.into_parts();
    Ok(BinaryArray::try_new(offsets, bytes, values.logical_nulls())?)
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

pub fn canonical(expr: Expr) -> Expr {
    match expr {
        Expr::Literal(value, metadata) if value.data_type().is_floating() => {
            let canonical = value.to_array().and_then(|one| ScalarValue::try_from_array(&each_leaf(&one, false)?, 0));
            Expr::Literal(canonical.unwrap_or(value), metadata)
        }
        Expr::ScalarFunction(call) if call.name() == CANONICAL_FLOAT => Expr::ScalarFunction(call),
        other => CANONICAL.call(vec![other]),
    }
}

/// For an interval, a duration, a list or a struct.
pub(super) fn order_key(expr: Expr) -> Expr {
    ORDER_KEY.call(vec![expr])
}

/// The same value, with one spelling of each float in it.
pub fn with_canonical_floats(expr: Expr, schema: &DFSchema) -> Expr {
    if expr.get_type(schema).is_ok_and(|of| has_part(&of, DataType::is_floating)) { canonical(expr) } else { expr }
}

pub fn sort_key(expr: Expr, schema: &DFSchema) -> Expr {
    if expr.get_type(schema).is_ok_and(|of| needs_key(&of)) {
        order_key(expr)
    } else {
        with_canonical_floats(expr, schema)
    }
}

/// What rows are grouped by.
pub struct GroupKey {
    pub value: Expr,
    /// Whether it can stand for the values of its group. An interval's length cannot, since a month has none.
    pub is_readable: bool,
}

pub fn group_key(expr: Expr, schema: &DFSchema) -> GroupKey {
    if expr.get_type(schema).is_ok_and(|of| needs_key(&of) && has_part(&of, is_interval)) {
        return GroupKey { value: order_key(expr), is_readable: false };
    }
    GroupKey { value: with_canonical_floats(expr, schema), is_readable: true }
}

/// Whether the frame does arithmetic on its key.
pub fn has_range_offset(frame: &WindowFrame) -> bool {
    let is_offset = |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    frame.units == WindowFrameUnits::Range && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound))
}

/// DataFusion has no RANGE frames over times of day or bytes, not even the default one, so those become what it has.
pub fn window_key(expr: Expr, has_offset: bool, schema: &DFSchema) -> Result<Expr> {
    use datafusion::functions::encoding::expr_fn::encode;
    use datafusion::logical_expr::{cast, lit};
    let own = expr.get_type(schema)?;
    if has_offset && !own.is_numeric() && (unit_nanos(&own).is_none() || is_time_of_day(&own)) {
        return plan_err!("a RANGE with an offset needs a key that is a number, a date or a timestamp, not {own}");
    }
    let key = sort_key(expr, schema);
    Ok(match key.get_type(schema)? {
        DataType::Time32(_) => cast(key, DataType::Int32),
        DataType::Time64(_) | DataType::Duration(_) => cast(key, DataType::Int64),
        bytes if bytes.is_binary() => encode(cast(key, DataType::LargeBinary), lit("hex")),
        _ => key,
    })
}
