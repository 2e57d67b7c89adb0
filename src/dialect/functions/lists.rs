//! Functions of lists and maps. Items compare as all values do: see `rules::keys`.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, UInt64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::kernel::{converted, integers, texts};
use crate::dialect::rules::key_bytes;
use crate::model::types::children;

/// Any kind of list, or an untyped NULL, as a plain list.
pub fn plain(lists: &ArrayRef) -> Result<ListArray> {
    if !lists.data_type().is_list() && !lists.data_type().is_null() {
        return exec_err!("a list is needed here, not {}", lists.data_type());
    }
    Ok(converted(lists, &DataType::new_list(item_type(lists.data_type()), true))?.as_list().clone())
}

pub fn item_type(list: &DataType) -> DataType {
    children(list).first().map_or(DataType::Null, |item| item.data_type().clone())
}

/// For each row, where its items are among the values of all rows.
pub fn places(lists: &ListArray) -> impl Iterator<Item = Option<Range<usize>>> {
    let bounds = lists.offsets().windows(2).enumerate();
    bounds.map(|(row, bounds)| lists.is_valid(row).then(|| bounds[0] as usize..bounds[1] as usize))
}

fn key(keys: &BinaryArray, place: usize) -> Option<&[u8]> {
    keys.is_valid(place).then(|| keys.value(place))
}

/// Lists of the values at these places.
pub fn gathered(values: &ArrayRef, rows: impl Iterator<Item = Option<Vec<usize>>>) -> Result<ArrayRef> {
    let rows: Vec<_> = rows.collect();
    let items =
        take(values, &UInt64Array::from_iter_values(rows.iter().flatten().flatten().map(|place| *place as u64)), None)?;
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)));
    let present: NullBuffer = rows.iter().map(Option::is_some).collect();
    let item = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, Some(present))?))
}

/// A computed NULL list may still hold items, which some stock functions read.
pub fn compacted(values: &ArrayRef) -> Result<ArrayRef> {
    if !values.data_type().is_list() {
        return Ok(values.clone());
    }
    let lists = plain(values)?;
    let items = compacted(lists.values())?;
    converted(&gathered(&items, places(&lists).map(|row| row.map(Vec::from_iter)))?, values.data_type())
}

/// The length of a list, of its first item, and so on.
fn lengths(list: Option<ArrayRef>) -> Result<Vec<u64>> {
    let Some(items) = list else { return Ok(Vec::new()) };
    let first = if items.data_type().is_list() && !items.is_empty() {
        plain(&items.slice(0, 1))?.iter().next().flatten()
    } else {
        None
    };
    Ok(std::iter::once(items.len() as u64).chain(lengths(first)?).collect())
}

pub fn length(given: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let Some(depths) = given.get(1) else {
        return Ok(Arc::new(places(&lists).map(|row| Some(row?.len() as u64)).collect::<UInt64Array>()));
    };
    let at_depth = |(list, depth): (_, Option<i64>)| {
        let place = depth.and_then(|depth| usize::try_from(depth).ok()?.checked_sub(1));
        Ok(lengths(list)?.get(place.unwrap_or(usize::MAX)).copied())
    };
    Ok(Arc::new(lists.iter().zip(&integers(depths)?).map(at_depth).collect::<Result<UInt64Array>>()?))
}

pub fn dimensions(given: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = plain(&given[0])?.iter().map(lengths).collect::<Result<Vec<_>>>()?;
    let rows =
        rows.into_iter().map(|row| row.first().is_some_and(|length| *length > 0).then(|| row.into_iter().map(Some)));
    Ok(Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>(rows)))
}

/// Whether all or any of the second list's items are in the first. NULL is in no list.
fn has(given: &[ArrayRef], needs_all: bool) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let wanted = plain(&given[1])?;
    let keys = key_bytes(lists.values())?;
    let wanted_keys = key_bytes(wanted.values())?;
    let found = places(&lists).zip(places(&wanted)).map(|(items, wanted)| {
        let items: HashSet<_> = items?.map(|place| key(&keys, place)).collect();
        let mut wanted = wanted?.map(|place| key(&wanted_keys, place));
        Some(if needs_all {
            wanted.all(|item| items.contains(&item))
        } else {
            wanted.any(|item| item.is_some() && items.contains(&item))
        })
    });
    Ok(Arc::new(found.collect::<BooleanArray>()))
}

pub fn has_all(given: &[ArrayRef]) -> Result<ArrayRef> {
    has(given, true)
}

pub fn has_any(given: &[ArrayRef]) -> Result<ArrayRef> {
    has(given, false)
}

pub fn any_value(given: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let nulls = lists.values().logical_nulls();
    let is_present = |place: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*place));
    let firsts: UInt64Array = places(&lists).map(|row| Some(row?.find(is_present)? as u64)).collect();
    Ok(take(lists.values(), &firsts, None)?)
}

/// `array_slice(list, first, last, step)`. Places count from 1, or from -1 at the end.
pub fn stepped_slice(given: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let firsts = integers(&given[1])?;
    let lasts = integers(&given[2])?;
    let steps = integers(&given[3])?;
    if steps.iter().any(|step| step == Some(0)) {
        return exec_err!("array_slice needs a step that is not 0");
    }
    let rows = places(&lists).zip(&firsts).zip(&lasts).zip(&steps).map(|(((items, first), last), step)| {
        let items = items?;
        let step = step?;
        let length = items.len() as i64;
        let from_start = |place: i64| if place < 0 { place + length + 1 } else { place };
        let (low, high) = if step > 0 { (first?, last?) } else { (last?, first?) };
        let between =
            (from_start(low).max(1)..=from_start(high).min(length)).map(|place| items.start + place as usize - 1);
        let stride = step.unsigned_abs() as usize;
        Some(if step > 0 { between.step_by(stride).collect() } else { between.rev().step_by(stride).collect() })
    });
    gathered(lists.values(), rows)
}

/// For each row, whether an optional argument is the second of two words.
fn choices(given: &[ArrayRef], position: usize, [usual, other]: [&str; 2]) -> Result<Vec<Option<bool>>> {
    let Some(words) = given.get(position) else { return Ok(vec![Some(false); given[0].len()]) };
    let choose = |word: &str| match word.to_uppercase() {
        word if word == usual || word == other => Ok(word == other),
        _ => exec_err!("array_sort takes '{usual}' or '{other}' as its argument {}", position + 1),
    };
    texts(words)?.iter().map(|word| word.map(choose).transpose()).collect()
}

pub fn sorted(given: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let keys = key_bytes(lists.values())?;
    let is_descending = choices(given, 1, ["ASC", "DESC"])?;
    // NULL is the greatest item, unless the call says where it goes.
    let nulls_first =
        if given.len() > 2 { choices(given, 2, ["NULLS LAST", "NULLS FIRST"])? } else { is_descending.clone() };
    let orders = is_descending.into_iter().zip(nulls_first);
    let rows = places(&lists).zip(orders).map(|(row, (is_descending, nulls_first))| {
        let (mut present, absent): (Vec<_>, Vec<_>) = row?.partition(|place| keys.is_valid(*place));
        present.sort_by_key(|place| keys.value(*place));
        if is_descending? {
            present.reverse();
        }
        Some(if nulls_first? { [absent, present].concat() } else { [present, absent].concat() })
    });
    gathered(lists.values(), rows)
}

/// Which of a list's matching items a function acts on.
#[derive(Clone, Copy)]
pub enum Matches<'a> {
    First,
    All,
    AtMost(&'a ArrayRef),
}

/// Removes the matches of `old`, or replaces them with `new`. NULL matches NULL, as in PostgreSQL.
pub fn edited(lists: &ArrayRef, old: &ArrayRef, new: Option<&ArrayRef>, matches: Matches) -> Result<ArrayRef> {
    let lists = plain(lists)?;
    let of = lists.value_type();
    let keys = key_bytes(lists.values())?;
    let old = key_bytes(&converted(old, &of)?)?;
    let counts = match matches {
        Matches::First => vec![1; lists.len()].into(),
        Matches::All => vec![i64::MAX; lists.len()].into(),
        Matches::AtMost(counts) => integers(counts)?,
    };
    // The new values stand behind the items.
    let values = match new {
        Some(new) => concat(&[lists.values(), &converted(new, &of)?])?,
        None => lists.values().clone(),
    };
    let rows = places(&lists).zip(&counts).enumerate().map(|(row, (items, count))| {
        let mut left = count?;
        let edit = |place| {
            if left <= 0 || key(&keys, place) != key(&old, row) {
                return Some(place);
            }
            left -= 1;
            new.map(|_| keys.len() + row)
        };
        Some(items?.filter_map(edit).collect())
    });
    gathered(&values, rows)
}

/// A list of the key's value, which is empty if the map lacks the key.
pub fn map_extract(given: &[ArrayRef]) -> Result<ArrayRef> {
    let Some(maps) = given[0].as_map_opt() else { return Ok(given[0].clone()) };
    let keys = key_bytes(maps.keys())?;
    let wanted = key_bytes(&converted(&given[1], maps.key_type())?)?;
    let rows = maps.offsets().windows(2).enumerate().map(|(row, bounds)| {
        let wanted = maps.is_valid(row).then(|| key(&wanted, row))?;
        Some((bounds[0] as usize..bounds[1] as usize).filter(|place| key(&keys, *place) == wanted).collect())
    });
    gathered(maps.values(), rows)
}
