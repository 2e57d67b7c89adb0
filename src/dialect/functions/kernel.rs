//! A function of our own, which the rules put into plans. It takes its arguments as they come, without coercion.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

/// Computes a column from columns of one length.
pub type Compute = fn(&[ArrayRef]) -> Result<ArrayRef>;

#[derive(Debug)]
pub struct Kernel {
    name: &'static str,
    signature: Signature,
    result_type: fn(&[DataType]) -> DataType,
    compute: Compute,
}

impl Kernel {
    pub fn function(name: &'static str, result_type: fn(&[DataType]) -> DataType, compute: Compute) -> Arc<ScalarUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::from(Self { name, signature, result_type, compute }).into()
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        // DataFusion asks again at each level of a deep expression, and nothing else could stop it there.
        crate::resources::check()?;
        Ok((self.result_type)(types))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_columns(&call, self.compute)
    }
}

/// Constants become columns for `compute`, and its result gets the type that the call has promised.
pub fn on_columns(
    call: &ScalarFunctionArgs,
    compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = converted(&compute(&ColumnarValue::values_to_arrays(&call.args)?)?, call.return_type())?;
    if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
    }
    Ok(ColumnarValue::Array(result))
}

/// A cast that fails for a value that does not fit.
pub fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    ColumnarValue::Array(values.clone()).cast_to(to, None)?.into_array(values.len())
}

pub fn texts(values: &ArrayRef) -> Result<StringArray> {
    Ok(converted(values, &DataType::Utf8)?.as_string().clone())
}

pub fn integers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(converted(values, &DataType::Int64)?.as_primitive().clone())
}
