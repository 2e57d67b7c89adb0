//! `round` and `trunc` to a number of places. The result has its argument's type, and no exact number becomes a float.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Decimal256Array, Float64Array};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, i256};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Kernel, converted, integers};

pub static ROUND: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("checked_round", |of| of[0].clone(), |given| to_places(given, true)));
pub static TRUNCATE: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("exact_trunc", |of| of[0].clone(), |given| to_places(given, false)));

/// From here on, a double has no fraction.
const WHOLE: f64 = (1_u64 << 52) as f64;

/// An integer's is 0, and a float has none.
pub fn scale_of(number: &DataType) -> Option<i8> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match number {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        _ => number.is_integer().then_some(0),
    }
}

fn to_places(given: &[ArrayRef], is_to_nearest: bool) -> Result<ArrayRef> {
    let places = integers(&given[1])?;
    let Some(scale) = scale_of(given[0].data_type()) else {
        let numbers = converted(&given[0], &DataType::Float64)?;
        let pairs = numbers.as_primitive::<Float64Type>().iter().zip(&places);
        let rounded = pairs.map(|(number, places)| Some(float_to_places(number?, places?, is_to_nearest)));
        return Ok(Arc::new(rounded.collect::<Float64Array>()));
    };
    let wide = DataType::Decimal256(76, scale);
    let numbers = converted(&given[0], &wide)?;
    let round = |(digits, places): (Option<i256>, Option<i64>)| {
        let Some((digits, places)) = digits.zip(places) else { return Ok(None) };
        let dropped = i64::from(scale).saturating_sub(places).clamp(0, 100) as u32;
        let Some(unit) = i256::from(10).checked_pow(dropped) else { return Ok(Some(i256::ZERO)) };
        let rest = digits % unit;
        let is_carried = is_to_nearest && rest.wrapping_abs() * i256::from(2) >= unit;
        let carry = if is_carried { unit * digits.signum() } else { i256::ZERO };
        (digits - rest).checked_add(carry).map(Some).ok_or_else(|| exec_datafusion_err!("round overflows"))
    };
    let rounded = numbers.as_primitive::<Decimal256Type>().iter().zip(&places).map(round);
    Ok(Arc::new(rounded.collect::<Result<Decimal256Array>>()?.with_data_type(wide)))
}

fn float_to_places(number: f64, places: i64, is_to_nearest: bool) -> f64 {
    let unit = 10_f64.powf(places.unsigned_abs() as f64);
    let scaled = if places < 0 { number / unit } else { number * unit };
    if !scaled.is_finite() || scaled.abs() >= WHOLE {
        return number;
    }
    match if is_to_nearest { scaled.round() } else { scaled.trunc() } {
        zero @ 0.0 => zero,
        whole if places < 0 => whole * unit,
        whole => whole / unit,
    }
}
