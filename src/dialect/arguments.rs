//! The values of the arguments in our own syntax: selectors, window bounds, search arguments and properties.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use serde_json::Value;

use super::Context;
use crate::error::{Error, Result};
use crate::model::Arguments;
use crate::sql::{Argument, ArgumentList};

/// A row's value, as an argument.
pub fn json(array: &dyn Array, row: usize) -> Result<Value> {
    let list = |items: arrow::array::ArrayRef| (0..items.len()).map(|item| json(&items, item)).collect();
    match array.data_type() {
        _ if array.logical_nulls().is_some_and(|valid| valid.is_null(row)) => Ok(Value::Null),
        DataType::List(_) => list(array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => list(array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => list(array.as_fixed_size_list().value(row)),
        DataType::Boolean => Ok(array.as_boolean().value(row).into()),
        number if number.is_floating() || number.is_decimal() => {
            let number = f64::try_from(ScalarValue::try_from_array(array, row)?.cast_to(&DataType::Float64)?)?;
            Ok(serde_json::Number::from_f64(number).map_or_else(|| number.to_string().into(), Value::Number))
        }
        other => {
            let text = arrow::util::display::array_value_to_string(array, row)?;
            Ok(text.parse::<i64>().ok().filter(|_| other.is_integer()).map_or_else(|| text.into(), Value::from))
        }
    }
}

impl Context<'_> {
    /// None while a statement is being prepared, if it depends on a parameter.
    pub fn known(&self, argument: &Argument) -> Result<Option<Value>> {
        let value = match (argument, self.parameters) {
            (Argument::Value(value), _) => return Ok(Some(value.clone())),
            (Argument::Parameter(index), Some(values)) => {
                values.get(*index).cloned().ok_or_else(|| Error::invalid("a parameter is not bound"))?
            }
            (Argument::Computed(expr), Some(_)) => self.constant(expr)?,
            (Argument::Query(_), Some(_)) => {
                return Err(Error::invalid("only the query vector of a search can be a subquery"));
            }
            (_, None) => return Ok(None),
        };
        json(&value.to_array()?, 0).map(Some)
    }

    pub fn value(&self, argument: &Argument) -> Result<Value> {
        Ok(self.known(argument)?.unwrap_or_default())
    }

    pub fn text(&self, what: &'static str, argument: &Argument) -> Result<String> {
        Arguments::new("the statement", vec![(what.into(), self.value(argument)?)])?.required_text(what)
    }

    /// `positions` are the keys of the arguments that may be given without one.
    pub fn pairs(&self, owner: &str, list: &ArgumentList, positions: &[&str]) -> Result<Vec<(String, Value)>> {
        let pair = |(position, (key, argument)): (usize, &(Option<String>, Argument))| {
            let key = key.as_deref().or(positions.get(position).copied());
            let key = key.ok_or_else(|| {
                Error::invalid(format!(
                    "{owner}: argument {} needs a name; write \"key\"=\"value\" or key => value",
                    position + 1
                ))
            })?;
            Ok((key.to_string(), self.value(argument)?))
        };
        list.iter().enumerate().map(pair).collect()
    }

    pub fn arguments(&self, owner: &str, list: &ArgumentList, positions: &[&str]) -> Result<Arguments> {
        Arguments::new(owner, self.pairs(owner, list, positions)?)
    }
}
