//! DataFusion compares a column with a constant by casting one of them, which rounds: a timestamp to the coarser
//! unit, a large integer or a decimal through a float. Here the constant is placed exactly among the column's values.

use arrow::datatypes::{DataType, TimeUnit, i256};
use datafusion::common::ScalarValue;

use super::timestamps::{nanos_for, unit_nanos};
use crate::model::time::Zone;

/// Where a constant lies among the values that a column can hold.
pub enum Fit {
    At(ScalarValue),
    /// Between this value and the next.
    JustAbove(ScalarValue),
    BelowAll,
    AboveAll,
}

fn ten_to(power: u32) -> Option<i256> {
    i256::from_i128(10).checked_pow(power)
}

/// `digits` times ten to the power.
fn decimal(text: &str) -> Option<(i256, i32)> {
    let (mantissa, exponent) = text
        .trim()
        .split_once(['e', 'E'])
        .map_or(Some((text.trim(), 0)), |(m, e)| Some((m, e.parse::<i16>().ok()?)))?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let is_number = digits.strip_prefix(['-', '+']).unwrap_or(&digits).bytes().all(|byte| byte.is_ascii_digit())
        && !fraction.starts_with(['-', '+']);
    Some((
        i256::from_string(&digits).filter(|_| is_number && digits.ends_with(|c: char| c.is_ascii_digit()))?,
        i32::from(exponent) - fraction.len() as i32,
    ))
}

/// The floor of a quotient, and whether nothing remains. None if it is too large for any column.
fn floor(dividend: i256, divisor: i256) -> (i256, bool) {
    let quotient = dividend / divisor;
    let is_exact = dividend % divisor == i256::ZERO;
    (if !is_exact && dividend.is_negative() { quotient - i256::ONE } else { quotient }, is_exact)
}

/// A number in units of ten to the `-scale`. What overflows becomes the greatest or least there is.
fn scaled(value: &ScalarValue, scale: i8) -> Option<(i256, bool)> {
    let beyond = |is_negative| Some((if is_negative { i256::MIN } else { i256::MAX }, false));
    let (digits, exponent) = match value {
        ScalarValue::Decimal128(Some(digits), _, scale) => (i256::from_i128(*digits), -i32::from(*scale)),
        ScalarValue::Decimal256(Some(digits), _, scale) => (*digits, -i32::from(*scale)),
        _ if value.data_type().is_floating() => match f64::try_from(value.cast_to(&DataType::Float64).ok()?).ok()? {
            float if !float.is_finite() => return beyond(float < 0.0),
            // The shortest text that gives this float is what was typed.
            float => decimal(&format!("{float:e}"))?,
        },
        _ if value.data_type().is_integer() => decimal(&value.to_string())?,
        _ => decimal(value.try_as_str()??)?,
    };
    match exponent + i32::from(scale) {
        _ if digits == i256::ZERO => Some((digits, true)),
        shift @ 0.. => ten_to(shift as u32)
            .and_then(|factor| digits.checked_mul(factor))
            .map(|n| (n, true))
            .or_else(|| beyond(digits.is_negative())),
        shift => Some(
            ten_to(-shift as u32)
                .map_or((if digits.is_negative() { i256::MINUS_ONE } else { i256::ZERO }, false), |divisor| {
                    floor(digits, divisor)
                }),
        ),
    }
}

/// The column's value with this count of its unit, if it has one.
pub fn value_of(column: &DataType, units: i256) -> Option<ScalarValue> {
    use ScalarValue as S;
    let small = || units.to_i128();
    let within =
        |precision: u8| ten_to(precision.into()).filter(|limit| units < *limit && units > limit.wrapping_neg());
    Some(match column {
        DataType::Int8 => S::Int8(Some(small()?.try_into().ok()?)),
        DataType::Int16 => S::Int16(Some(small()?.try_into().ok()?)),
        DataType::Int32 => S::Int32(Some(small()?.try_into().ok()?)),
        DataType::Int64 => S::Int64(Some(small()?.try_into().ok()?)),
        DataType::UInt8 => S::UInt8(Some(small()?.try_into().ok()?)),
        DataType::UInt16 => S::UInt16(Some(small()?.try_into().ok()?)),
        DataType::UInt32 => S::UInt32(Some(small()?.try_into().ok()?)),
        DataType::UInt64 => S::UInt64(Some(small()?.try_into().ok()?)),
        DataType::Date32 => S::Date32(Some(small()?.try_into().ok()?)),
        DataType::Date64 => S::Date64(Some(small()?.try_into().ok()?)),
        DataType::Decimal128(precision, scale) => {
            S::Decimal128(within(*precision).and(small()).map(Some)?, *precision, *scale)
        }
        DataType::Decimal256(precision, scale) => {
            S::Decimal256(within(*precision).map(|_| Some(units))?, *precision, *scale)
        }
        DataType::Timestamp(unit, zone) => {
            let count = Some(small()?.try_into().ok()?);
            let zone = zone.clone();
            match unit {
                TimeUnit::Second => S::TimestampSecond(count, zone),
                TimeUnit::Millisecond => S::TimestampMillisecond(count, zone),
                TimeUnit::Microsecond => S::TimestampMicrosecond(count, zone),
                TimeUnit::Nanosecond => S::TimestampNanosecond(count, zone),
            }
        }
        DataType::Time32(_) => S::Int32(Some(small()?.try_into().ok()?)).cast_to(column).ok()?,
        DataType::Time64(_) => S::Int64(Some(small()?.try_into().ok()?)).cast_to(column).ok()?,
        _ => return None,
    })
}

/// None if the column does not count in whole units, or the constant is not of its kind.
pub fn place(constant: &ScalarValue, column: &DataType, zone: &Zone) -> crate::error::Result<Option<Fit>> {
    let counted = match column {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => scaled(constant, *scale),
        _ if column.is_integer() => scaled(constant, 0),
        _ => match unit_nanos(column) {
            Some(unit) => {
                nanos_for(constant, column, zone)?.map(|nanos| floor(i256::from_i128(nanos), i256::from_i128(unit)))
            }
            None => None,
        },
    };
    Ok(counted.map(|(units, is_exact)| match value_of(column, units) {
        Some(value) if is_exact => Fit::At(value),
        Some(value) => Fit::JustAbove(value),
        None if units.is_negative() => Fit::BelowAll,
        None => Fit::AboveAll,
    }))
}

#[cfg(test)]
mod tests {
    use bigdecimal::BigDecimal;
    use bigdecimal::num_bigint::BigInt;
    use rand::prelude::*;

    use super::*;

    fn exactly(value: &ScalarValue) -> BigDecimal {
        match value {
            ScalarValue::Decimal128(Some(digits), _, scale) => BigDecimal::new((*digits).into(), (*scale).into()),
            integer => integer.to_string().parse().expect("an integer"),
        }
    }

    #[test]
    fn a_constant_lies_where_exact_arithmetic_puts_it() {
        // Each with its least and greatest count of units, and its scale.
        let columns = [
            (DataType::Int8, -128, 127, 0),
            (DataType::UInt16, 0, 65_535, 0),
            (DataType::Int64, i64::MIN.into(), i64::MAX.into(), 0),
            (DataType::UInt64, 0, u64::MAX.into(), 0),
            (DataType::Decimal128(5, 2), -99_999, 99_999, 2),
            (DataType::Decimal128(38, 10), 1 - 10_i128.pow(38), 10_i128.pow(38) - 1, 10),
        ];
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let (column, least, greatest, scale) = columns.choose(&mut random).expect("a column");
            let units = |count: i128| BigDecimal::new(count.into(), *scale);
            let near =
                *[*least, *greatest, 0, random.random_range(*least..=*greatest)].choose(&mut random).expect("a value");
            let offset = BigDecimal::new(BigInt::from(random.random_range(-20..=20)), random.random_range(-3..20));
            let constant = units(near) + offset;
            let text = constant.to_plain_string();
            let fit = place(&text.as_str().into(), column, &Zone::default()).expect("no error").expect("a number");
            let is_right = match fit {
                Fit::At(value) => exactly(&value) == constant,
                Fit::JustAbove(value) => exactly(&value) < constant && constant < exactly(&value) + units(1),
                Fit::BelowAll => constant < units(*least),
                Fit::AboveAll => constant > units(*greatest),
            };
            assert!(is_right, "{text} among {column}");
        }
    }
}
