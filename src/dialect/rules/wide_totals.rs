//! The checked `sum` and `avg` of 256-bit decimals. The total has no limit, so only the answer can overflow.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal256Type, DecimalType, UInt64Type, i256};
use arrow::error::ArrowError;
use bigdecimal::num_bigint::BigInt;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;

/// A running sum and count of decimals, in 256 bits.
#[derive(Debug)]
pub(super) struct WideTotal {
    precision: u8,
    scale: i8,
    /// For a mean: how many more decimal places it has than its values.
    more_places: Option<u32>,
    sum: BigInt,
    count: u64,
    /// For distinct values.
    seen: Option<HashSet<i256>>,
}

impl WideTotal {
    pub fn new(arguments: &AccumulatorArgs, is_mean: bool) -> Self {
        let digits = |of: &DataType| {
            if let DataType::Decimal256(precision, scale) = of { (*precision, *scale) } else { (76, 0) }
        };
        let (precision, scale) = digits(arguments.return_type());
        let (_, own_scale) = digits(arguments.expr_fields[0].data_type());
        let more_places = is_mean.then(|| scale.abs_diff(own_scale).into());
        Self {
            precision,
            scale,
            more_places,
            sum: BigInt::ZERO,
            count: 0,
            seen: arguments.is_distinct.then(HashSet::new),
        }
    }

    /// `bytes` has the total or, for distinct values, each of them.
    pub fn state_types() -> [(&'static str, DataType); 2] {
        [("bytes", DataType::Binary), ("count", DataType::UInt64)]
    }

    fn add(&mut self, value: i256) {
        if self.seen.as_mut().is_none_or(|seen| seen.insert(value)) {
            self.sum += BigInt::from_signed_bytes_le(&value.to_le_bytes());
            self.count += 1;
        }
    }
}

impl Accumulator for WideTotal {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<Decimal256Type>().iter().flatten().for_each(|value| self.add(value));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let counts = states[1].as_primitive::<UInt64Type>().iter().flatten();
        for (bytes, count) in states[0].as_binary::<i32>().iter().flatten().zip(counts) {
            if self.seen.is_some() {
                bytes.as_chunks().0.iter().for_each(|value| self.add(i256::from_le_bytes(*value)));
            } else {
                self.sum += BigInt::from_signed_bytes_le(bytes);
                self.count += count;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let bytes = match &self.seen {
            Some(seen) => seen.iter().flat_map(|value| value.to_le_bytes()).collect(),
            None => self.sum.to_signed_bytes_le(),
        };
        Ok(vec![ScalarValue::Binary(Some(bytes)), self.count.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.count == 0 {
            return Ok(ScalarValue::Decimal256(None, self.precision, self.scale));
        }
        let answer = match self.more_places {
            Some(places) => &self.sum * BigInt::from(10).pow(places) / self.count,
            None => self.sum.clone(),
        };
        let fits = |value: &i256| Decimal256Type::is_valid_decimal_precision(*value, self.precision);
        let overflow = || {
            let to = DataType::Decimal256(self.precision, self.scale);
            ArrowError::ArithmeticOverflow(format!("a sum does not fit {to}: cast to DOUBLE first"))
        };
        let answer = i256::from_string(&answer.to_string()).filter(fits).ok_or_else(overflow)?;
        Ok(ScalarValue::Decimal256(Some(answer), self.precision, self.scale))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.seen.as_ref().map_or(0, |seen| seen.capacity() * 33)
    }
}
