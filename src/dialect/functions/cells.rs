//! For functions that compute one row at a time. A NULL argument gives NULL.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray, ListBuilder,
    StringArray, StringBuilder,
};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::error::Result;

use super::casts::cast;
use super::kernel::texts;

/// A value of which a column can be made.
pub trait Cell: Sized {
    fn column(cells: Vec<Option<Self>>) -> ArrayRef;
}

macro_rules! cells {
    ($($cell:ty => $array:ty),*) => {$(
        impl Cell for $cell {
            fn column(cells: Vec<Option<Self>>) -> ArrayRef {
                Arc::new(cells.into_iter().collect::<$array>())
            }
        }
    )*};
}

cells!(String => StringArray, Vec<u8> => BinaryArray, i64 => Int64Array, f64 => Float64Array, bool => BooleanArray);
cells!(IntervalMonthDayNano => IntervalMonthDayNanoArray);

impl Cell for Vec<Option<String>> {
    fn column(cells: Vec<Option<Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(cells);
        Arc::new(lists.finish())
    }
}

pub fn text_lists(_: &[DataType]) -> DataType {
    DataType::new_list(DataType::Utf8, true)
}

pub fn column_of<T: Cell>(cells: impl Iterator<Item = Result<Option<T>>>) -> Result<ArrayRef> {
    cells.collect::<Result<_>>().map(T::column)
}

pub fn each<A, T: Cell>(
    values: impl IntoIterator<Item = Option<A>>,
    compute: impl Fn(A) -> Result<T>,
) -> Result<ArrayRef> {
    column_of(values.into_iter().map(|value| value.map(&compute).transpose()))
}

pub fn each_pair<A, B, T: Cell>(
    firsts: impl IntoIterator<Item = Option<A>>,
    seconds: impl IntoIterator<Item = Option<B>>,
    compute: impl Fn(A, B) -> Result<T>,
) -> Result<ArrayRef> {
    each(firsts.into_iter().zip(seconds).map(|(first, second)| first.zip(second)), |(a, b)| compute(a, b))
}

pub fn each_text<T: Cell>(given: &[ArrayRef], compute: impl Fn(&str) -> T) -> Result<ArrayRef> {
    each(&texts(&given[0])?, |text| Ok(compute(text)))
}

pub fn floats(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}
