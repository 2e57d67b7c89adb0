//! Converts values to a column's type, and refuses any that would change on the way. Floats may only be rounded.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray,
    UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, FieldRef, Fields, Float64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::Name;
use super::time::{Written, Zone};
use super::types::{conform_array, optional_texts, strict_cast};
use crate::error::{Error, Result};

fn refusal(array: &dyn Array, row: usize, to: &DataType) -> Error {
    let shown = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))
        .and_then(|values| values.value(row).try_to_string());
    Error::invalid(format!("the value '{:.100}' cannot be stored as {to} without loss", shown.unwrap_or_default()))
}

/// Refuses the first value for which `fails` holds.
fn check(array: &dyn Array, to: &DataType, fails: impl Fn(usize) -> bool) -> Result<()> {
    let valid = array.logical_nulls();
    let failed = (0..array.len()).find(|row| valid.as_ref().is_none_or(|valid| valid.is_valid(*row)) && fails(*row));
    failed.map_or(Ok(()), |row| Err(refusal(array, row, to)))
}

pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    convert_in(array, to, &Zone::default())
}

/// A time without a zone is on the wall clock of `zone`.
pub fn convert_in(array: &ArrayRef, to: &DataType, zone: &Zone) -> Result<ArrayRef> {
    use DataType as T;
    let from = array.data_type();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (T::Dictionary(_, values), _) => convert_in(&strict_cast(array, values)?, to, zone),
        (T::RunEndEncoded(_, values), _) => convert_in(&strict_cast(array, values.data_type())?, to, zone),
        (_, T::Dictionary(_, values)) => strict_cast(&convert_in(array, values, zone)?, to),
        (T::Struct(_), T::Struct(fields)) => Ok(Arc::new(structs(array.as_struct(), fields, zone)?)),
        (T::Map(..), T::Map(entries, sorted)) => {
            let (map, T::Struct(fields)) = (array.as_map(), entries.data_type()) else {
                return conform_array(array, to);
            };
            let parts = [map.keys(), map.values()]
                .into_iter()
                .zip(fields)
                .map(|(part, field)| convert_in(part, field.data_type(), zone));
            let pairs = StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, None)?;
            Ok(Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                *sorted,
            )?))
        }
        (_, T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _)) if from.is_string() => {
            convert_in(&json_lists(array, item, to)?, to, zone)
        }
        (
            T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) | T::ListView(item) | T::LargeListView(item),
            _,
        ) => lists(
            strict_cast(array, &T::LargeList(item.as_ref().clone().with_nullable(true).into()))?.as_list(),
            to,
            zone,
        ),
        (_, T::Timestamp(..) | T::Date32 | T::Date64) if from.is_string() => {
            convert_in(&parsed_times(array, to, zone)?, to, zone)
        }
        (_, T::Timestamp(_, to_zone)) if from.is_temporal() => {
            let (unit, from_zone) = if let T::Timestamp(unit, from_zone) = from {
                (*unit, from_zone.clone())
            } else {
                (TimeUnit::Millisecond, None)
            };
            let session = T::Timestamp(unit, Some(zone.name().into()));
            let mut array = scalars(array, &T::Timestamp(unit, from_zone.clone()))?;
            match (from_zone, to_zone) {
                (None, Some(_)) => {
                    array = scalars(&array, &session)
                        .map_err(|error| error.context("a clock change skips or repeats it"))?
                }
                (Some(_), None) => array = wall_clock(&array, unit, zone)?,
                _ => {}
            }
            scalars(&array, to)
        }
        _ => scalars(array, to),
    }
}

fn wall_clock(instants: &ArrayRef, unit: TimeUnit, zone: &Zone) -> Result<ArrayRef> {
    let seconds = strict_cast(
        &strict_cast(instants, &DataType::Timestamp(TimeUnit::Second, Some("UTC".into())))?,
        &DataType::Int64,
    )?;
    let offset = |seconds| {
        let instant = chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default();
        (Written::Instant(instant).wall_clock(zone) - instant.naive_utc()).num_seconds()
    };
    let offsets =
        seconds.as_primitive::<arrow::datatypes::Int64Type>().unary::<_, arrow::datatypes::DurationSecondType>(offset);
    let naive = strict_cast(&strict_cast(instants, &DataType::Int64)?, &DataType::Timestamp(unit, None))?;
    Ok(arrow::compute::kernels::numeric::add(&naive, &strict_cast(&offsets, &DataType::Duration(unit))?)?)
}

/// Text in the spellings of the contract, as timestamps of the kind of `to`.
fn parsed_times(array: &ArrayRef, to: &DataType, zone: &Zone) -> Result<ArrayRef> {
    let texts = strict_cast(array, &DataType::LargeUtf8)?;
    let is_zoned = matches!(to, DataType::Timestamp(_, Some(_)));
    let in_nanos = matches!(to, DataType::Timestamp(TimeUnit::Nanosecond, _));
    let parse = |(row, text): (usize, Option<&str>)| {
        let Some(text) = text else { return Ok(None) };
        let written = Written::parse(text).ok_or_else(|| refusal(array, row, to))?;
        let time = if is_zoned { written.instant(zone)? } else { written.wall_clock(zone).and_utc() };
        let count = if in_nanos {
            time.timestamp_nanos_opt()
        } else {
            (time.timestamp_subsec_nanos() % 1000 == 0).then(|| time.timestamp_micros())
        };
        count.map(Some).ok_or_else(|| refusal(array, row, to))
    };
    let counts: arrow::array::Int64Array =
        texts.as_string::<i64>().iter().enumerate().map(parse).collect::<Result<_>>()?;
    let naive = strict_cast(
        &counts,
        &DataType::Timestamp(if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, None),
    )?;
    let DataType::Timestamp(unit, _) = naive.data_type() else { return Ok(naive) };
    if is_zoned { strict_cast(&naive, &DataType::Timestamp(*unit, Some("UTC".into()))) } else { Ok(naive) }
}

/// JDBC can bind a vector only as text, such as `[1, 2.5]`.
fn json_lists(array: &ArrayRef, item: &FieldRef, to: &DataType) -> Result<ArrayRef> {
    use serde_json::Value;
    let texts = strict_cast(array, &DataType::LargeUtf8)?;
    let parse = |(row, text): (usize, Option<&str>)| {
        text.map_or(Ok(Vec::new()), serde_json::from_str::<Vec<Value>>).map_err(|_| refusal(array, row, to))
    };
    let rows = texts.as_string::<i64>().iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
    let text =
        |value: &Value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from));
    let items = optional_texts(rows.iter().flatten().map(text));
    let offsets = OffsetBuffer::<i64>::from_lengths(rows.iter().map(Vec::len));
    let item = item.as_ref().clone().with_data_type(DataType::Utf8).with_nullable(true);
    Ok(Arc::new(GenericListArray::try_new(item.into(), offsets, items, texts.nulls().cloned())?))
}

fn lists(lists: &GenericListArray<i64>, to: &DataType, zone: &Zone) -> Result<ArrayRef> {
    fn list<O: OffsetSizeTrait>(
        item: &FieldRef,
        lengths: Vec<usize>,
        items: ArrayRef,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(GenericListArray::<O>::try_new(item.clone(), OffsetBuffer::from_lengths(lengths), items, nulls)?))
    }
    let (item, size) = match to {
        DataType::List(item) | DataType::LargeList(item) => (item, None),
        DataType::FixedSizeList(item, size) => (item, Some(*size as usize)),
        _ => return check(lists, to, |_| true).map(|()| new_null_array(to, lists.len())),
    };
    let length = |row: usize| lists.value_length(row) as usize;
    check(lists, to, |row| size.is_some_and(|size| size != length(row)))
        .map_err(|error| error.context(format_args!("a vector needs {} values", size.unwrap_or(0))))?;
    // Only the items of rows that are not NULL are converted; a NULL vector is padded.
    let offsets = lists.value_offsets();
    let nulls = lists.nulls().cloned();
    let kept = |row: usize| if lists.is_valid(row) { length(row) } else { size.unwrap_or(0) };
    let items = match lists.null_count() {
        0 => lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize),
        _ => {
            let positions = (0..lists.len()).flat_map(|row| {
                (0..kept(row)).map(move |n| lists.is_valid(row).then(|| offsets[row] as u64 + n as u64))
            });
            take(lists.values(), &UInt64Array::from_iter(positions), None)?
        }
    };
    let items = convert_in(&items, item.data_type(), zone)?;
    let lengths = (0..lists.len()).map(kept).collect();
    match (to, size) {
        (_, Some(size)) => Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), size as i32, items, nulls)?)),
        (DataType::List(_), _) => list::<i32>(item, lengths, items, nulls),
        _ => list::<i64>(item, lengths, items, nulls),
    }
}

/// Fields match by name, and missing ones are NULL.
fn structs(given: &StructArray, fields: &Fields, zone: &Zone) -> Result<StructArray> {
    let mut columns: Vec<_> = fields.iter().map(|field| new_null_array(field.data_type(), given.len())).collect();
    for (field, column) in given.fields().iter().zip(given.columns()) {
        let name = Name::loose(field.name()).column(fields.iter().map(|field| field.name().as_str()))?;
        if let Some((position, field)) = fields.find(name) {
            columns[position] = convert_in(column, field.data_type(), zone)?;
        }
    }
    Ok(StructArray::try_new_with_length(fields.clone(), columns, given.nulls().cloned(), given.len())?)
}

/// A decimal's text without the zeros that say nothing.
fn plain_digits(text: &str) -> String {
    let (sign, digits) =
        text.trim().strip_prefix('-').map_or(("", text.trim().trim_start_matches('+')), |digits| ("-", digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let plain = format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    if plain == "." { plain } else { format!("{sign}{plain}") }
}

fn scalars(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    if from == to {
        return Ok(array.clone());
    }
    let is_bytes =
        |side: &DataType| side.is_string() || side.is_binary() || matches!(side, DataType::FixedSizeBinary(_));
    let kind = |side: &DataType| match side {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => 1,
        DataType::Time32(_) | DataType::Time64(_) => 2,
        DataType::Duration(_) | DataType::Interval(_) => 3,
        _ => u8::from(side.is_numeric() || *side == DataType::Boolean) * 4,
    };
    // Arrow would take a number for a count of a timestamp's units, or for its own bytes.
    let is_meaningful = from.is_string()
        || to.is_string()
        || (kind(from) == kind(to) && (kind(to) > 0 || (is_bytes(from) && is_bytes(to))));
    check(array, to, |_| !is_meaningful || from.is_nested() || !arrow::compute::can_cast_types(from, to))?;
    if from.is_floating() && to.is_decimal() {
        // The shortest text that gives a float is the number that was meant.
        let shortest = strict_cast(&strict_cast(array, &DataType::Utf8)?, &DataType::Float64)?;
        return scalars(
            &optional_texts(shortest.as_primitive::<Float64Type>().iter().map(|float| Some(float?.to_string()))),
            to,
        );
    }
    let converted = cast(array, to)?;
    if converted.null_count() > array.logical_null_count() {
        check(array, to, |row| converted.is_null(row))?;
    }
    if to.is_floating() && !from.is_integer() {
        let given = cast(array, &DataType::Float64)?;
        let kept = cast(&converted, &DataType::Float64)?;
        let given = given.as_primitive::<Float64Type>().values();
        let kept = kept.as_primitive::<Float64Type>().values();
        check(array, to, |row| given[row].is_finite() && !kept[row].is_finite())?;
    } else if from.is_string() && to.is_decimal() {
        let given = strict_cast(array, &DataType::LargeUtf8)?;
        let kept = strict_cast(&converted, &DataType::LargeUtf8)?;
        check(array, to, |row| {
            plain_digits(given.as_string::<i64>().value(row)) != plain_digits(kept.as_string::<i64>().value(row))
        })?;
    } else if from.is_string() && kind(to) == 2 && *to != DataType::Time64(TimeUnit::Nanosecond) {
        return scalars(&cast(array, &DataType::Time64(TimeUnit::Nanosecond))?, to);
    } else if !is_bytes(from)
        && !is_bytes(to)
        && !matches!((from, to), (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(_))))
    {
        // -0.0 comes back as 0.0, which is the same number.
        let zero = |floats: ArrayRef| {
            if from.is_floating() {
                Ok::<_, Error>(Arc::new(
                    cast(&floats, &DataType::Float64)?
                        .as_primitive::<Float64Type>()
                        .unary::<_, Float64Type>(|x| x + 0.0),
                ) as ArrayRef)
            } else {
                Ok(floats)
            }
        };
        let changed = distinct(&zero(array.clone())?, &zero(cast(&converted, from)?)?)?;
        check(array, to, |row| changed.value(row))?;
    }
    Ok(converted)
}

#[cfg(test)]
mod tests {
    use arrow::array::Decimal128Array;
    use rand::prelude::*;

    use super::*;

    /// Each type with the least and the greatest hundredths that it holds, and the step between its values.
    const TYPES: [(DataType, i128, i128, i128); 8] = [
        (DataType::Int8, -12_800, 12_700, 100),
        (DataType::UInt8, 0, 25_500, 100),
        (DataType::Int32, i32::MIN as i128 * 100, i32::MAX as i128 * 100, 100),
        (DataType::Int64, i64::MIN as i128 * 100, i64::MAX as i128 * 100, 100),
        (DataType::UInt64, 0, u64::MAX as i128 * 100, 100),
        (DataType::Decimal128(4, 1), -99_990, 99_990, 10),
        (DataType::Decimal256(30, 2), 1 - 10_i128.pow(30), 10_i128.pow(30) - 1, 1),
        (DataType::Utf8, -10_i128.pow(31), 10_i128.pow(31), 1),
    ];

    #[test]
    fn a_number_arrives_whole_if_it_fits_and_is_refused_if_not() {
        let mut random = StdRng::seed_from_u64(1);
        let exact = DataType::Decimal128(38, 2);
        let mut refused = 0;
        for _ in 0..5000 {
            let [from, to, edge] = [(); 3].map(|()| TYPES.choose(&mut random).expect("a type").clone());
            let near = *[edge.1, edge.2, 0].choose(&mut random).expect("a value");
            let hundredths = (near + random.random_range(-3..=3) * edge.3).clamp(from.1, from.2) / from.3 * from.3;
            let number: ArrayRef = Arc::new(Decimal128Array::from(vec![hundredths]).with_data_type(exact.clone()));
            let given = strict_cast(&number, &from.0).expect("it fits its own type");
            // As in PostgreSQL, text with a point is no integer, even '1.00'.
            let is_readable = !(from.0.is_string() && to.0.is_integer());
            let fits = is_readable && (to.1..=to.2).contains(&hundredths) && hundredths % to.3 == 0;
            match convert(&given, &to.0) {
                Ok(stored) => {
                    assert_eq!(&strict_cast(&stored, &exact).expect("a number"), &number, "{from:?} to {to:?}")
                }
                Err(error) => {
                    assert!(!fits, "{hundredths} from {from:?} to {to:?}: {error}");
                    refused += 1;
                }
            }
        }
        assert!((500..4500).contains(&refused), "{refused} were refused");
    }
}
