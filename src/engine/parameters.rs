//! The values that a client binds to a statement's placeholders.

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};

use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::types::{conform_batch, rewrite_types, without_views};

/// Each gets a ticket, and clients take 4 MiB of those.
const MOST_ROWS_OF_A_QUERY: usize = 1000;

/// Rows of values, one column for each placeholder.
pub struct Parameters(Option<Batches>);

fn check_count(expected: usize, given: usize) -> Result<()> {
    if expected == given {
        Ok(())
    } else {
        Err(Error::invalid(format!("the statement has {expected} parameters, and {given} are bound")))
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

    /// For a query, which runs once for each. There is at least one.
    pub(super) async fn rows(self, count: usize) -> Result<Vec<RecordBatch>> {
        let mut batches = self.batches(count)?;
        let mut rows = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            if rows.len() + batch.num_rows() > MOST_ROWS_OF_A_QUERY {
                let message = format!(
                    "a query takes at most {MOST_ROWS_OF_A_QUERY} rows of parameters; bind a list, and write = ANY(?)"
                );
                return Err(Error::new(Kind::LimitExceeded, message));
            }
            // A slice would carry the whole batch into each ticket.
            let row = |row: usize| take_record_batch(&batch, &UInt32Array::from(vec![row as u32]));
            match batch.num_rows() {
                1 => rows.push(batch),
                count => rows.extend((0..count).map(row).collect::<Result<Vec<_>, _>>()?),
            }
        }
        if rows.is_empty() { Err(Error::invalid("this statement needs a row of parameters")) } else { Ok(rows) }
    }

    pub(super) async fn one_row(self, count: usize) -> Result<RecordBatch> {
        let [only] =
            self.rows(count).await?.try_into().map_err(|_| Error::invalid("a ticket holds one row of parameters"))?;
        Ok(only)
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
