//! Lance's JSON functions, over the text that JSON columns are served as. They never reach a JSON index, which
//! answers a nested path differently from the function.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use lance_arrow::json::JsonArray;
use lance_datafusion::udf::json as stored;

#[derive(Debug, PartialEq, Eq, Hash)]
struct OverText {
    inner: ScalarUDF,
    signature: Signature,
}

pub fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let all = [
        stored::json_extract_udf(),
        stored::json_exists_udf(),
        stored::json_get_udf(),
        stored::json_get_string_udf(),
        stored::json_get_int_udf(),
        stored::json_get_float_udf(),
        stored::json_get_bool_udf(),
        stored::json_array_contains_udf(),
        stored::json_array_length_udf(),
    ];
    all.into_iter().map(|inner| {
        let arguments = if inner.name() == "json_array_contains" { 3 } else { 2 };
        ScalarUDF::from(OverText {
            inner,
            signature: Signature::uniform(arguments, vec![DataType::Utf8], Volatility::Immutable),
        })
        .into()
    })
}

impl ScalarUDFImpl for OverText {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types).map(|own| if own == DataType::LargeBinary { DataType::Utf8 } else { own })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut arrays =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        arrays[0].as_string::<i32>().iter().flatten().try_for_each(crate::model::json::check_depth)?;
        // Lance takes the empty text for null.
        let mut blank = arrays[0].as_string::<i32>().iter().flatten().filter(|text| text.trim().is_empty());
        blank.try_for_each(|text| super::json_steps::checked(text).map(drop))?;
        arrays[0] = Arc::new(
            JsonArray::try_from(arrays[0].as_string::<i32>())
                .map_err(|error| exec_datafusion_err!("{}: {error}", self.name()))?
                .into_inner(),
        );
        call.args = arrays.into_iter().map(ColumnarValue::Array).collect();
        call.arg_fields[0] = Field::new("json", DataType::LargeBinary, true).into();
        call.return_field = Field::new("result", self.inner.return_type(&[])?, true).into();
        let rows = call.number_rows;
        let result = self.inner.invoke_with_args(call)?.into_array(rows)?;
        Ok(ColumnarValue::Array(match result.as_binary_opt::<i64>() {
            Some(values) => crate::model::types::optional_texts(
                values.iter().map(|value| value.map(lance_arrow::json::decode_json)),
            ),
            None => result,
        }))
    }
}
