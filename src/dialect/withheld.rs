//! Keeps what a policy hides out of a column's buffers. Arrow's own kernels leave it there: a NULL keeps the value
//! under it, and a dictionary the values of the rows that a filter has removed.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, make_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, FieldRef};
use arrow_select::dictionary::garbage_collect_any_dictionary;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::model::types::{children, copied};

pub(super) static ONLY_SHOWN: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| ScalarUDF::from(OnlyShown(Signature::variadic_any(Volatility::Immutable))).into());

pub fn has_dictionary(of: &DataType) -> bool {
    matches!(of, DataType::Dictionary(..)) || children(of).iter().any(|child| has_dictionary(child.data_type()))
}

/// [`only_shown`] as an expression.
pub fn shown_value(value: Expr, shown_if: Option<Expr>) -> Expr {
    ONLY_SHOWN.call([value].into_iter().chain(shown_if).collect())
}

/// The values, with NULL where they are not shown, in buffers that hold nothing else.
pub fn only_shown(values: &ArrayRef, is_shown: Option<&BooleanBuffer>) -> Result<ArrayRef> {
    let Some(is_shown) = is_shown else { return without_unused_words(values) };
    let null = new_null_array(values.data_type(), 1);
    let place = |(row, is_shown): (usize, bool)| if is_shown { (0, row) } else { (1, 0) };
    let places: Vec<_> = is_shown.iter().enumerate().map(place).collect();
    without_unused_words(&interleave(&[values.as_ref(), null.as_ref()], &places)?)
}

fn without_unused_words(values: &ArrayRef) -> Result<ArrayRef> {
    if let Some(dictionary) = values.as_any_dictionary_opt() {
        return Ok(garbage_collect_any_dictionary(dictionary)?);
    }
    if !has_dictionary(values.data_type()) {
        return Ok(values.clone());
    }
    // A slice of a list still has all its items, and a copy does not.
    let copy = copied(&values.to_data());
    let child = |child: &arrow::array::ArrayData| Ok(without_unused_words(&make_array(child.clone()))?.to_data());
    let cleaned = copy.child_data().iter().map(child).collect::<Result<_>>()?;
    Ok(make_array(copy.into_builder().child_data(cleaned).build()?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyShown(Signature);

impl ScalarUDFImpl for OnlyShown {
    fn name(&self) -> &str {
        "only_shown"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let value = arguments.arg_fields[0].as_ref();
        Ok(value.clone().with_nullable(value.is_nullable() || arguments.arg_fields.len() > 1).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let verdicts = arrays.get(1).map(|verdicts| cast(verdicts, &DataType::Boolean)).transpose()?;
        let is_shown = verdicts.map(|verdicts| verdicts.as_boolean().iter().map(|is| is == Some(true)).collect());
        only_shown(&arrays[0], is_shown.as_ref()).map(ColumnarValue::Array)
    }
}
