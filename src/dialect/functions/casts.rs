//! The casts that Arrow makes otherwise than SQL's users expect, or with too few digits.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, ListArray, StringArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Decimal256Type, Field, Float32Type, Float64Type, IntervalUnit, i256};
use bigdecimal::{BigDecimal, RoundingMode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, ScalarUDF, TryCast, expr_fn, lit};

use super::calendar::intervals;
use super::kernel::{Kernel, converted, texts};
use super::rounding::scale_of;
use super::text_forms::{bytes_of, items_of, printed_timestamp, readable_time};
use crate::dialect::rules::is_zoned;
use crate::model::types::children;

/// The second argument of each is a NULL of the wanted type.
pub static CAST: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Kernel::function("checked_cast", |of| of[1].clone(), |given| cast(&given[0], given[1].data_type()))
});
pub static EXACT_CAST: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("exact_cast", |of| of[1].clone(), |given| cast(&given[0], given[1].data_type())));
pub static TRY_CAST: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Kernel::function("cast_or_null", |of| of[1].clone(), |given| try_cast(&given[0], given[1].data_type()))
});

type Conversion = fn(&ArrayRef, &DataType) -> Result<ArrayRef>;

fn conversion(from: &DataType, to: &DataType) -> Option<Conversion> {
    use DataType::{Date32, Date64, Decimal128, Decimal256, Float32, Float64, Timestamp};
    Some(match (from, to) {
        (Timestamp(..), _) if to.is_string() => print_timestamps,
        (Decimal128(16.., _) | Decimal256(16.., _), Float64) => nearest_floats,
        // Arrow puts it all into the nanoseconds, which end at 292 years.
        (DataType::Duration(_), DataType::Interval(IntervalUnit::MonthDayNano)) => {
            |spans, _| Ok(Arc::new(intervals(spans)?))
        }
        (Float32 | Float64, _) if to.is_decimal() => printed_digits,
        (_, Timestamp(..) | Date32 | Date64) if from.is_string() => read_times,
        _ if from.is_string() && to.is_integer() => read_integers,
        _ if from.is_string() && to.is_binary() => read_bytes,
        _ if from.is_string() && to.is_list() => read_lists,
        _ => return None,
    })
}

/// Arrow counts the digits of a widened decimal in a byte, and past 127 takes any value to fit. This type has only
/// the digits that do fit, so a cast to it makes the check.
fn step_between_decimals(from: &DataType, to: &DataType) -> Option<DataType> {
    let (&DataType::Decimal256(precision, scale), &DataType::Decimal256(room, finer)) = (from, to) else { return None };
    let added = i32::from(finer) - i32::from(scale);
    let fitting = u8::try_from(i32::from(room) - added).ok()?.max(1);
    (i32::from(precision) + added > i32::from(i8::MAX)).then_some(DataType::Decimal256(fitting, scale))
}

/// Turns a cast into a call of ours, where Arrow's would not do.
pub fn own_cast(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) = &expr else {
        return Ok(expr);
    };
    let (Ok(from), to) = (value.get_type(schema), field.data_type()) else { return Ok(expr) };
    let is_try = matches!(expr, Expr::TryCast(_));
    if let Some(narrow) = step_between_decimals(&from, to) {
        let convert = if is_try { expr_fn::try_cast } else { expr_fn::cast };
        return Ok(convert(convert(value.as_ref().clone(), narrow), to.clone()));
    }
    // Arrow fails for a time out of range even when it is asked to give NULL.
    let is_ours = conversion(&from, to).is_some() || (is_try && from.is_temporal() && to.is_temporal());
    if !is_ours || !field.metadata().is_empty() {
        return Ok(expr);
    }
    if let Some(constant) = value.as_literal()
        && let Ok(result) = cast(&constant.to_array()?, to)
    {
        return Ok(lit(ScalarValue::try_from_array(&result, 0)?));
    }
    let function = if is_try {
        &TRY_CAST
    } else if to.is_string() || to.is_floating() {
        &EXACT_CAST
    } else {
        &CAST
    };
    Ok(function.call(vec![value.as_ref().clone(), lit(ScalarValue::try_from(to)?)]))
}

pub fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match conversion(values.data_type(), to) {
        Some(convert) => converted(&convert(values, to)?, to),
        None => converted(values, to),
    }
}

/// Halves the rows until it has found those that fail.
fn try_cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match cast(values, to) {
        Err(_) if values.len() <= 1 => Ok(new_null_array(to, values.len())),
        Err(_) => {
            let half = values.len() / 2;
            Ok(concat(&[
                &try_cast(&values.slice(0, half), to)?,
                &try_cast(&values.slice(half, values.len() - half), to)?,
            ])?)
        }
        done => done,
    }
}

fn print_timestamps(times: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    Ok(Arc::new(texts(times)?.iter().map(|text| text.map(printed_timestamp)).collect::<StringArray>()))
}

/// Arrow rounds twice: the digits, and then their quotient.
fn nearest_floats(numbers: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let scale = scale_of(numbers.data_type()).unwrap_or(0);
    let nearest = |digits: i256| match digits.to_i128() {
        Some(small) if small.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) => {
            small as f64 / 10_i128.pow(scale as u32) as f64
        }
        _ => format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
    };
    let floats: Float64Array = match numbers.as_primitive_opt::<arrow::datatypes::Decimal128Type>() {
        Some(narrow) => narrow.unary(|digits| nearest(i256::from_i128(digits))),
        None => numbers.as_primitive::<Decimal256Type>().unary(nearest),
    };
    Ok(Arc::new(floats))
}

/// A float counts as the digits that it prints with, so that 1e20 gains none.
fn printed_digits(numbers: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let printed: StringArray = match numbers.as_primitive_opt::<Float32Type>() {
        Some(floats) => floats.iter().map(|number| Some(number?.to_string())).collect(),
        None => numbers.as_primitive::<Float64Type>().iter().map(|number| Some(number?.to_string())).collect(),
    };
    Ok(Arc::new(printed))
}

fn read_times(written: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(Arc::new(texts(written)?.iter().map(|text| Some(readable_time(text?, is_zoned(to)))).collect::<StringArray>()))
}

/// `'1.0'` and `'1e3'` are integers too. A fraction is rounded, as in DuckDB.
fn read_integers(written: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let rounded = |text: &str| {
        // The size is checked first, since an exponent can stand for any number of digits.
        let size = text.parse::<f64>().ok().map(f64::abs).filter(|size| *size < 1e30)?;
        let exact = if size < 0.1 { BigDecimal::from(0) } else { text.parse().ok()? };
        Some(exact.with_scale_round(0, RoundingMode::HalfUp).to_plain_string())
    };
    let written = texts(written)?;
    let digits = written.iter().map(|text| {
        let text = text?.trim();
        let has_more = text.contains(['.', 'e', 'E']);
        Some(has_more.then(|| rounded(text)).flatten().map_or(Cow::Borrowed(text), Cow::Owned))
    });
    Ok(Arc::new(digits.collect::<StringArray>()))
}

fn read_bytes(written: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    Ok(Arc::new(texts(written)?.iter().map(|text| text.map(bytes_of)).collect::<BinaryArray>()))
}

fn read_lists(written: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let rows = texts(written)?.iter().map(|text| text.map(items_of).transpose()).collect::<Result<Vec<_>>>()?;
    let items: ArrayRef = Arc::new(rows.iter().flatten().flatten().map(Option::as_deref).collect::<StringArray>());
    let items = cast(&items, children(to)[0].data_type())?;
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)));
    let present: NullBuffer = rows.iter().map(Option::is_some).collect();
    let item = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, Some(present))?))
}
