//! The functions of numbers that DataFusion lacks.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::cells::{Cell, each, each_pair, floats};
use super::kernel::{Kernel, integers};

pub fn kernels() -> Vec<Kernel> {
    let flag = |_: &[DataType]| DataType::Boolean;
    let double = |_: &[DataType]| DataType::Float64;
    vec![
        Kernel::new("isinf", 1..=1, flag, |given| each_float(given, f64::is_infinite)),
        Kernel::new("isfinite", 1..=1, flag, |given| each_float(given, f64::is_finite)),
        Kernel::new("signbit", 1..=1, flag, |given| each_float(given, f64::is_sign_negative)),
        Kernel::new("even", 1..=1, double, |given| each_float(given, |x| ((x.abs() / 2.0).ceil() * 2.0).copysign(x))),
        Kernel::new("gamma", 1..=1, double, |given| each_float(given, libm::tgamma)),
        Kernel::new("lgamma", 1..=1, double, |given| each_float(given, libm::lgamma)),
        Kernel::new("nextafter", 2..=2, double, |given| of_two(given, libm::nextafter)),
        Kernel::new("fmod", 2..=2, double, |given| of_two(given, |x, y| x - y * (x / y).floor())),
        Kernel::new("round_even", 2..=2, double, |given| of_two(given, round_even)),
        Kernel::new("bit_count", 1..=1, |_| DataType::Int8, bit_count),
    ]
}

fn each_float<T: Cell>(given: &[ArrayRef], compute: fn(f64) -> T) -> Result<ArrayRef> {
    each(&floats(&given[0])?, |number| Ok(compute(number)))
}

fn of_two(given: &[ArrayRef], compute: fn(f64, f64) -> f64) -> Result<ArrayRef> {
    each_pair(&floats(&given[0])?, &floats(&given[1])?, |first, second| Ok(compute(first, second)))
}

/// The number counts as the digits that it prints with.
fn round_even(number: f64, places: f64) -> f64 {
    let rounded = || {
        let digits: bigdecimal::BigDecimal = number.to_string().parse().ok()?;
        let places = places.clamp(-400.0, 400.0) as i64;
        digits.with_scale_round(places, bigdecimal::RoundingMode::HalfEven).to_string().parse().ok()
    };
    rounded().unwrap_or(number).copysign(number)
}

/// The bits of integers, as many as their type has.
pub fn bits(numbers: &ArrayRef) -> Result<Vec<Option<u64>>> {
    use arrow::array::AsArray;
    if let Some(unsigned) = numbers.as_primitive_opt::<arrow::datatypes::UInt64Type>() {
        return Ok(unsigned.iter().collect());
    }
    if !numbers.data_type().is_integer() && !numbers.data_type().is_null() {
        return exec_err!("an integer is needed here, not {}", numbers.data_type());
    }
    Ok(integers(numbers)?.iter().map(|number| Some(number? as u64)).collect())
}

fn bit_count(given: &[ArrayRef]) -> Result<ArrayRef> {
    let unused = 64 - 8 * given[0].data_type().primitive_width().unwrap_or(8).min(8);
    each(bits(&given[0])?, |number| Ok(i64::from((number << unused).count_ones())))
}
