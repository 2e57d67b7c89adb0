//! Walks and rewrites Arrow types, and brings batches to a schema.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, GenericListArray, MutableArrayData, OffsetSizeTrait, RecordBatch,
    RecordBatchOptions, make_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::error::Result;

/// A cast that fails instead of giving NULL.
pub fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

pub fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType as T;
    match data_type {
        T::Struct(fields) => fields,
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) | T::Map(item, _) => std::slice::from_ref(item),
        T::ListView(item) | T::LargeListView(item) => std::slice::from_ref(item),
        _ => &[],
    }
}

/// Applies `change` to the field and every field nested in it, innermost first.
pub fn rewrite_field(field: &Field, change: &impl Fn(Field) -> Field) -> Field {
    use DataType as T;
    let nested = |child: &FieldRef| Arc::new(rewrite_field(child, change));
    let data_type = match field.data_type() {
        T::Struct(fields) => T::Struct(fields.iter().map(nested).collect()),
        T::List(item) => T::List(nested(item)),
        T::LargeList(item) => T::LargeList(nested(item)),
        T::ListView(item) => T::ListView(nested(item)),
        T::LargeListView(item) => T::LargeListView(nested(item)),
        T::FixedSizeList(item, size) => T::FixedSizeList(nested(item), *size),
        T::Map(entries, sorted) => T::Map(nested(entries), *sorted),
        other => other.clone(),
    };
    change(field.clone().with_data_type(data_type))
}

/// Replaces, at any depth, each type for which `change` has a replacement.
pub fn rewrite_types(schema: &Schema, change: impl Fn(&DataType) -> Option<DataType>) -> Schema {
    let change = |mut field: Field| {
        while let Some(replacement) = change(field.data_type()) {
            field.set_data_type(replacement);
        }
        field
    };
    let fields: Vec<_> = schema.fields().iter().map(|field| rewrite_field(field, &change)).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

/// The plain form of a view or run-end type, which Lance and many clients do not take.
pub fn without_views(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8View => Some(DataType::Utf8),
        DataType::BinaryView => Some(DataType::Binary),
        DataType::ListView(item) => Some(DataType::List(item.clone())),
        DataType::LargeListView(item) => Some(DataType::LargeList(item.clone())),
        DataType::RunEndEncoded(_, values) => Some(values.data_type().clone()),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            Some(DataType::Decimal128(*precision, *scale))
        }
        DataType::Dictionary(key, value) => {
            without_views(value).map(|value| DataType::Dictionary(key.clone(), value.into()))
        }
        _ => None,
    }
}

/// The array with exactly this type. Types that differ only in names and metadata share their buffers.
pub fn conform_array(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    // Arrow casts a map by rules of its own, which refuse a mere change of names.
    if let (DataType::Map(..), DataType::Map(entries, _)) = (array.data_type(), to) {
        let data = array.to_data();
        let child = conform_array(&make_array(data.child_data()[0].clone()), entries.data_type())?;
        return Ok(make_array(data.into_builder().data_type(to.clone()).child_data(vec![child.to_data()]).build()?));
    }
    strict_cast(array, to)
}

/// The columns, by position, as a batch of exactly `schema`.
pub fn conform(columns: &[ArrayRef], rows: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| conform_array(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}

pub fn conform_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    conform(batch.columns(), batch.num_rows(), schema)
}

/// The bytes of its own values. A slice does not count the rest of the buffers that it lies in.
pub fn array_bytes(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::Utf8View => 16 * array.len() + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * array.len() + array.as_binary_view().total_buffer_bytes_used(),
        DataType::List(_) => list_bytes(array.as_list::<i32>()),
        DataType::LargeList(_) => list_bytes(array.as_list::<i64>()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(array_bytes).sum(),
        DataType::Dictionary(key, _) => {
            let values = array.as_any_dictionary().values();
            let used = array_bytes(values) / values.len().div_ceil(array.len().max(1)).max(1);
            used + key.primitive_width().unwrap_or(0) * array.len()
        }
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size()),
        },
    }
}

fn list_bytes<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> usize {
    let [first, end] = [0, lists.len()].map(|row| lists.value_offsets()[row].as_usize());
    size_of::<O>() * lists.len() + array_bytes(&lists.values().slice(first, end - first))
}

pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(array_bytes).sum()
}

/// The bytes of a value, if all have the same.
pub fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => Some(*width as usize),
        DataType::FixedSizeList(item, length) => Some(fixed_width(item.data_type())?.saturating_mul(*length as usize)),
        DataType::Struct(fields) => {
            fields.iter().try_fold(0_usize, |sum, field| Some(sum.saturating_add(fixed_width(field.data_type())?)))
        }
        other => other.primitive_width(),
    }
}

pub fn names(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name().as_str())
}

/// A small result from named columns of equal length.
pub fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

pub fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    optional_texts(values.into_iter().map(Some))
}

pub fn optional_texts<S: AsRef<str>>(values: impl IntoIterator<Item = Option<S>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<arrow::array::StringArray>())
}

pub fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(values))
}

pub fn optional_integers(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter(values))
}

pub fn flags(values: impl IntoIterator<Item = bool>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<arrow::array::BooleanArray>())
}

/// Milliseconds since the epoch, as UTC timestamps.
pub fn times(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<arrow::array::TimestampMillisecondArray>().with_timezone("UTC"))
}

/// Whether no value of the one type fails to be cast to the other.
pub fn always_fits(from: &DataType, to: &DataType) -> bool {
    use DataType as T;
    match (from, to) {
        _ if from == to => true,
        (T::Dictionary(_, values), _) => **values == *to,
        (T::Decimal128(digits, scale), T::Decimal128(more_digits, same_scale)) => {
            digits <= more_digits && scale == same_scale
        }
        (_, T::Decimal128(20.., 0)) => from.is_integer(),
        (_, T::Float64) => from.is_integer() || from.is_floating(),
        (T::Utf8, T::LargeUtf8) => true,
        _ => {
            let keeps_sign = to.is_signed_integer() || from.is_unsigned_integer();
            from.is_integer() && to.is_integer() && keeps_sign && to.primitive_width() > from.primitive_width()
        }
    }
}

/// Text, or a list of texts.
pub fn holds_text(of: &DataType) -> bool {
    of.is_string() || (of.is_list() && children(of).iter().any(|item| item.data_type().is_string()))
}

/// The same values, in buffers that hold no others but for a dictionary's.
pub fn copied(data: &ArrayData) -> ArrayData {
    let mut copy = MutableArrayData::new(vec![data], false, data.len());
    copy.extend(0, 0, data.len());
    copy.freeze()
}
