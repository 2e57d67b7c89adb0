//! Bound parameters, and the values of the arguments in our own syntax.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::dialect::Context;
use crate::error::{Error, Result};
use crate::model::Arguments;
use crate::model::types::{conform_batch, rewrite_types, without_views};
use crate::read::Batches;
use crate::sql::{Argument, ArgumentList};

/// Rows of values, one column for each placeholder.
pub struct Parameters(Option<Batches>);

fn check_count(expected: usize, given: usize) -> Result<()> {
    match expected == given {
        true => Ok(()),
        false => Err(Error::invalid(format!("the statement has {expected} parameters, and {given} are bound"))),
    }
}

impl Parameters {
    pub fn none() -> Self {
        Self(None)
    }

    pub fn streamed(batches: Batches) -> Self {
        Self(Some(batches))
    }

    pub fn of(batch: Option<RecordBatch>) -> Self {
        Self(batch.map(|batch| futures::stream::iter([Ok(batch)]).boxed()))
    }

    /// A statement without placeholders runs once, with one row of nothing.
    pub(super) fn batches(self, count: usize) -> Result<Batches> {
        let plain = move |batch: RecordBatch| {
            check_count(count, batch.num_columns())?;
            let values = |data_type: &DataType| {
                if let DataType::Dictionary(_, values) = data_type {
                    Some(*values.clone())
                } else {
                    without_views(data_type)
                }
            };
            conform_batch(&batch, &rewrite_types(batch.schema_ref(), values).into())
        };
        match self.0 {
            Some(batches) if count > 0 => Ok(batches.and_then(move |batch| std::future::ready(plain(batch))).boxed()),
            Some(batches) => {
                let unwanted = batches
                    .try_filter_map(|batch| std::future::ready(check_count(0, batch.num_columns()).map(|()| None)));
                Ok(unwanted.chain(Self::none().batches(0)?).boxed())
            }
            None => check_count(count, 0).map(|()| {
                futures::stream::iter([crate::model::types::conform(&[], 1, &Schema::empty().into())]).boxed()
            }),
        }
    }

    pub(super) async fn one_row(self, count: usize) -> Result<RecordBatch> {
        let filled = self.batches(count)?.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        match &filled.take(2).try_collect::<Vec<_>>().await?[..] {
            [only] if only.num_rows() == 1 => Ok(only.clone()),
            _ => Err(Error::invalid("this statement takes exactly one row of parameters")),
        }
    }
}

pub fn row_values(batch: &RecordBatch, row: usize) -> Result<Vec<ScalarValue>> {
    let value = |column: &arrow::array::ArrayRef| match ScalarValue::try_from_array(column, row)? {
        // DataFusion loses the row of such a list.
        ScalarValue::FixedSizeList(list) if list.is_empty() => {
            Err(Error::invalid("a parameter cannot be a fixed-size list of no items; send a list"))
        }
        ScalarValue::Union(member, ..) => Ok(member.map_or(ScalarValue::Null, |(_, value)| *value)),
        value => Ok(value),
    };
    batch.columns().iter().map(value).collect()
}

fn json(array: &dyn Array, row: usize) -> Result<Value> {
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
