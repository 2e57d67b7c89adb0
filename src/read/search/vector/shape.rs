//! What a column of vectors holds, and a query in that form.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::datatypes::{DataType, Field, Float64Type};
use lance_linalg::distance::DistanceType;

use crate::error::{Error, Result};
use crate::model::Metric;
use crate::model::types::strict_cast;

impl From<Metric> for DistanceType {
    fn from(metric: Metric) -> Self {
        match metric {
            Metric::L2 => Self::L2,
            Metric::Cosine => Self::Cosine,
            Metric::Dot => Self::Dot,
            Metric::Hamming => Self::Hamming,
        }
    }
}

/// What a column of vectors holds.
pub struct Shape {
    pub element: DataType,
    pub dimension: usize,
    /// Each row has several vectors.
    pub is_multi: bool,
}

impl Shape {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::FixedSizeList(item, length)
                if item.data_type().is_floating() || matches!(item.data_type(), DataType::UInt8 | DataType::Int8) =>
            {
                Some(Self { element: item.data_type().clone(), dimension: *length as usize, is_multi: false })
            }
            DataType::List(item) => {
                Self::of(item.data_type()).filter(|inner| !inner.is_multi).map(|inner| Self { is_multi: true, ..inner })
            }
            _ => None,
        }
    }

    /// Lance panics on a query of another type than the column's.
    pub(super) fn query(&self, column: &str, vectors: &[Vec<f64>], metric: DistanceType) -> Result<ArrayRef> {
        if let Some(wrong) = vectors.iter().find(|vector| vector.len() != self.dimension) {
            let message = format!(
                "the query vector's dimension is {}, and column '{column}' needs {}",
                wrong.len(),
                self.dimension
            );
            return Err(Error::invalid(message));
        }
        if metric == DistanceType::Cosine && vectors.iter().any(|vector| vector.iter().all(|value| *value == 0.0)) {
            return Err(Error::invalid("a query vector of zeros has no cosine distance; use another vector or metric"));
        }
        let values = Float64Array::from(vectors.concat());
        let narrowed = arrow::compute::cast(&values, &self.element)?;
        let fits = |(given, kept): (&f64, Option<f64>)| {
            kept.is_some_and(|kept| if self.element.is_floating() { kept.is_finite() } else { kept == *given })
        };
        let widened = strict_cast(&narrowed, &DataType::Float64)?;
        if let Some((value, _)) =
            values.values().iter().zip(widened.as_primitive::<Float64Type>()).find(|pair| !fits(*pair))
        {
            return Err(Error::invalid(format!(
                "the query vector's value {value:?} does not fit column '{column}', which holds {}",
                self.element
            )));
        }
        let item = Field::new_list_field(self.element.clone(), true).into();
        Ok(if self.is_multi {
            Arc::new(FixedSizeListArray::try_new(item, self.dimension as i32, narrowed, None)?)
        } else {
            narrowed
        })
    }
}
