//! JSON as a value of SQL: a parameter of a search's filter, or a claim.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use serde_json::Value;

use crate::error::{Error, Result};

pub fn scalar_of(value: &Value) -> Result<ScalarValue> {
    let refuse = || Error::invalid("a parameter must be text, a number, true, false, null, or a list of one of those");
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => {
            let whole = number.as_i64().map(ScalarValue::from).or(number.as_u64().map(ScalarValue::from));
            whole.or(number.as_f64().map(ScalarValue::from)).ok_or_else(refuse)?
        }
        Value::Array(items) if !items.iter().any(Value::is_array) => {
            let items = items.iter().map(scalar_of).collect::<Result<Vec<_>>>()?;
            let mut types: Vec<_> = items.iter().map(ScalarValue::data_type).filter(|of| !of.is_null()).collect();
            types.dedup();
            let of = match &types[..] {
                [] => DataType::Null,
                [only] => only.clone(),
                several if several.iter().all(DataType::is_numeric) && several.contains(&DataType::Float64) => {
                    DataType::Float64
                }
                _ => return Err(refuse()),
            };
            let items = items.iter().map(|item| item.cast_to(&of)).collect::<Result<Vec<_>, _>>()?;
            ScalarValue::List(ScalarValue::new_list_nullable(&items, &of))
        }
        Value::Array(_) | Value::Object(_) => return Err(refuse()),
    })
}
