//! `min` and `max` of lists, structs and intervals, in the order of `keys`.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

use super::keys::key_bytes;

pub(super) static EXTREMES: LazyLock<[Arc<AggregateUDF>; 2]> = LazyLock::new(|| {
    let signature = || Signature::any(1, Volatility::Immutable);
    [false, true].map(|is_greatest| AggregateUDF::from(ByKey { is_greatest, signature: signature() }).into())
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct ByKey {
    is_greatest: bool,
    signature: Signature,
}

impl AggregateUDFImpl for ByKey {
    fn name(&self) -> &str {
        if self.is_greatest { "max_by_key" } else { "min_by_key" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[best]", arguments.name), arguments.return_type().clone(), true).into()])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let value = ScalarValue::try_from(arguments.return_type())?;
        Ok(Box::new(Best { is_greatest: self.is_greatest, key: None, value }))
    }
}

#[derive(Debug)]
struct Best {
    is_greatest: bool,
    key: Option<Vec<u8>>,
    value: ScalarValue,
}

impl Accumulator for Best {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let keys = key_bytes(&values[0])?;
        let mut best_row = None;
        for row in (0..keys.len()).filter(|row| keys.is_valid(*row)) {
            let key = keys.value(row);
            let best = best_row.map(|row| keys.value(row)).or(self.key.as_deref());
            if best.is_none_or(|best| if self.is_greatest { key > best } else { key < best }) {
                best_row = Some(row);
            }
        }
        if let Some(row) = best_row {
            self.key = Some(keys.value(row).into());
            self.value = ScalarValue::try_from_array(&values[0], row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.key.as_ref().map_or(0, Vec::capacity) + self.value.size()
    }
}
