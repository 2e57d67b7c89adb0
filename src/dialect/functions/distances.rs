//! The distance of a column of vectors from one vector. DataFusion's functions first copy the column to lists of doubles.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::{DFSchema, ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

use super::kernel::converted;
use crate::model::types::children;

/// So many sums are kept apart, which lets the compiler use vector instructions.
const LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Measure {
    Euclidean,
    Cosine,
    Product,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Distance {
    measure: Measure,
    signature: Signature,
}

pub static DISTANCES: LazyLock<[Arc<ScalarUDF>; 3]> = LazyLock::new(|| {
    [Measure::Euclidean, Measure::Cosine, Measure::Product]
        .map(|measure| Arc::new(Distance { measure, signature: Signature::any(2, Volatility::Immutable) }.into()))
});

fn doubles() -> DataType {
    DataType::new_list(DataType::Float64, true)
}

/// Our form of a call, if one side is a column of `FLOAT[n]` and the other has no column.
pub fn quicker_distance(call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
    let function = DISTANCES.iter().find(|function| function.name().strip_suffix("_to_vector") == Some(call.name()))?;
    let [left, right] = &call.args[..] else { return None };
    let (column, other) = if left.any_column_refs() { (left, right) } else { (right, left) };
    // `<=>` has cast both sides.
    let column = match column {
        Expr::Cast(widened) if *widened.field.data_type() == doubles() => widened.expr.as_ref(),
        plain => plain,
    };
    let is_floats = matches!(column.get_type(schema).ok()?, DataType::FixedSizeList(item, 1..) if *item.data_type() == DataType::Float32);
    let of = other.get_type(schema).ok()?;
    let is_numbers = of.is_list() && children(&of)[0].data_type().is_numeric();
    (is_floats && is_numbers && !other.any_column_refs() && !other.is_volatile())
        .then(|| function.call(vec![column.clone(), cast(other.clone(), doubles())]))
}

#[inline]
fn sum(row: &[f32], query: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (row_runs, row_rest) = row.as_chunks::<LANES>();
    let (query_runs, query_rest) = query.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (row, query) in row_runs.iter().zip(query_runs) {
        for lane in 0..LANES {
            sums[lane] += term(row[lane].into(), query[lane]);
        }
    }
    let rest = row_rest.iter().zip(query_rest).map(|(own, other)| term((*own).into(), *other));
    sums.into_iter().chain(rest).fold(0.0, |total, part| total + part)
}

impl Distance {
    /// NULL is as in DataFusion's functions: for a NULL vector or item, and for the cosine of zeros.
    fn to_vector(&self, vectors: &ArrayRef, query: Option<ArrayRef>) -> Result<Float64Array> {
        let vectors = vectors.as_fixed_size_list();
        let Some(query) = query.filter(|_| vectors.null_count() < vectors.len()) else {
            return Ok(Float64Array::new_null(vectors.len()));
        };
        let length = vectors.value_length() as usize;
        if query.len() != length {
            return exec_err!("a distance needs two vectors of the same length, not {length} and {}", query.len());
        }
        if query.null_count() > 0 {
            return Ok(Float64Array::new_null(vectors.len()));
        }
        let query = query.as_primitive::<Float64Type>().values();
        let query_length = query.iter().map(|value| value * value).sum::<f64>().sqrt();
        let items = vectors.values().as_primitive::<Float32Type>();
        let gaps = items.nulls().filter(|valid| valid.null_count() > 0);
        let distance = |(number, row): (usize, &[f32])| {
            if vectors.is_null(number)
                || gaps.is_some_and(|valid| valid.slice(number * length, length).null_count() > 0)
            {
                return None;
            }
            Some(match self.measure {
                Measure::Euclidean => sum(row, query, |own, other| (own - other) * (own - other)).sqrt(),
                Measure::Product => sum(row, query, |own, other| own * other),
                Measure::Cosine => {
                    let lengths =
                        Some(sum(row, query, |own, _| own * own).sqrt() * query_length).filter(|all| *all != 0.0)?;
                    let distance = 1.0 - sum(row, query, |own, other| own * other) / lengths;
                    // Rounding can leave the distance between equal vectors just below zero.
                    if distance < 0.0 { 0.0 } else { distance }
                }
            })
        };
        Ok(items.values().chunks(length).enumerate().map(distance).collect())
    }
}

impl ScalarUDFImpl for Distance {
    fn name(&self) -> &str {
        match self.measure {
            Measure::Euclidean => "array_distance_to_vector",
            Measure::Cosine => "cosine_distance_to_vector",
            Measure::Product => "inner_product_to_vector",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let nth = |lists: &ArrayRef, row| lists.is_valid(row).then(|| lists.as_list::<i32>().value(row));
        Ok(match (&call.args[0], &call.args[1]) {
            (ColumnarValue::Scalar(vector), ColumnarValue::Scalar(query)) => {
                let one = self.to_vector(&vector.to_array()?, nth(&converted(&query.to_array()?, &doubles())?, 0))?;
                ScalarValue::try_from_array(&one, 0)?.into()
            }
            (ColumnarValue::Array(vectors), ColumnarValue::Scalar(query)) => ColumnarValue::Array(Arc::new(
                self.to_vector(vectors, nth(&converted(&query.to_array()?, &doubles())?, 0))?,
            )),
            // A subquery's value may have become a column.
            (vectors, ColumnarValue::Array(queries)) => {
                let vectors = vectors.to_array(queries.len())?;
                let queries = converted(queries, &doubles())?;
                let each =
                    |row| Ok(self.to_vector(&vectors.slice(row, 1), nth(&queries, row))?.iter().next().flatten());
                ColumnarValue::Array(Arc::new((0..queries.len()).map(each).collect::<Result<Float64Array>>()?))
            }
        })
    }
}
