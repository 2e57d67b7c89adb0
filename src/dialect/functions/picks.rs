//! Functions that pick or order the items of lists, and the keys that order rows within a window's aggregate.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt64Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::cells::each;
use super::kernel::{Kernel, converted, integers};
use super::lists::{gathered, item_type, places, plain};
use crate::dialect::rules::key_bytes;
use crate::model::sql_type_name;
use crate::sql::FRAME_EXCLUSION;

/// A key of `PARTITION BY` that holds the `ORDER BY` within an aggregate function's parentheses.
pub const FRAME_ORDER: &str = "_frame_order";

pub fn kernels() -> Vec<Kernel> {
    let same_items = |of: &[DataType]| DataType::new_list(item_type(&of[0]), true);
    vec![
        Kernel::new("list_select", 2..=2, same_items, |given| picked(given, DataType::Int64, at_places)),
        Kernel::new("list_where", 2..=2, same_items, |given| picked(given, DataType::Boolean, where_true)),
        Kernel::new("list_grade_up", 1..=1, |_| DataType::new_list(DataType::Int64, true), grade_up),
        Kernel::new(
            "typeof",
            1..=1,
            |_| DataType::Utf8,
            |given| {
                let name = sql_type_name(&Field::new("", given[0].data_type().clone(), true));
                each((0..given[0].len()).map(Some), |_| Ok(name.clone()))
            },
        ),
        Kernel::new(FRAME_ORDER, 3..=usize::MAX, |_| DataType::Binary, order_bytes),
        Kernel::new(FRAME_EXCLUSION, 1..=1, |_| DataType::Utf8, |given| Ok(given[0].clone())),
    ]
}

/// The places from 1 that the second list of a row chooses.
type Choose = fn(&ArrayRef) -> Result<Vec<i64>>;

fn at_places(wanted: &ArrayRef) -> Result<Vec<i64>> {
    Ok(integers(wanted)?.values().to_vec())
}

fn where_true(mask: &ArrayRef) -> Result<Vec<i64>> {
    Ok(mask.as_boolean().values().set_indices().map(|place| place as i64 + 1).collect())
}

/// A place beyond the list gives NULL.
fn picked(given: &[ArrayRef], of_second: DataType, choose: Choose) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let seconds = plain(&converted(&given[1], &DataType::new_list(of_second, true))?)?;
    let mut positions: Vec<Option<u64>> = Vec::new();
    let mut rows = Vec::new();
    for (items, second) in places(&lists).zip(seconds.iter()) {
        let Some((items, second)) = items.zip(second) else {
            rows.push(None);
            continue;
        };
        if second.null_count() > 0 {
            return exec_err!("the second list of list_select or list_where can have no NULL");
        }
        let start = positions.len();
        let position = |place: i64| items.clone().nth(usize::try_from(place).ok()?.checked_sub(1)?);
        positions.extend(choose(&second)?.into_iter().map(|place| Some(position(place)? as u64)));
        rows.push(Some((start..positions.len()).collect()));
    }
    gathered(&take(lists.values(), &UInt64Array::from(positions), None)?, rows.into_iter())
}

fn grade_up(given: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = plain(&given[0])?;
    let keys = key_bytes(lists.values())?;
    let longest = places(&lists).flatten().map(|items| items.len()).max().unwrap_or(0);
    let grades = places(&lists).map(|items| {
        let items = items?;
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_key(|nth| keys.value(items.start + nth));
        Some(order)
    });
    gathered(&(Arc::new(Int64Array::from_iter_values(1..=longest as i64)) as ArrayRef), grades)
}

/// Each key is followed by whether it descends and whether NULL comes first.
fn order_bytes(given: &[ArrayRef]) -> Result<ArrayRef> {
    let is_set = |flags: &ArrayRef| flags.as_boolean().has_true();
    let mut fields = Vec::new();
    let mut keys: Vec<ArrayRef> = Vec::new();
    for [key, descending, nulls_first] in given.as_chunks().0 {
        let options = SortOptions { descending: is_set(descending), nulls_first: is_set(nulls_first) };
        fields.push(SortField::new_with_options(DataType::Binary, options));
        keys.push(Arc::new(key_bytes(key)?));
    }
    Ok(Arc::new(RowConverter::new(fields)?.convert_columns(&keys)?.try_into_binary()?))
}
