//! `hash`, which is the same in every release, on every machine and for every width of a type.
//!
//! It is XXH3 (64 bits) of a value's bytes, without its lowest bit, so that it is a `BIGINT` that is not negative.
//! Each argument's whole hash is the seed of the next. `docs/functions.md` says what the bytes of each type are.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDF;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::calendar::intervals;
use super::cells::floats;
use super::clocks::{length, since_epoch};
use super::kernel::{Kernel, converted, texts};
use super::lists::{places, plain};
use crate::dialect::rules::{is_span, unit_nanos};

/// No text has this byte.
const NULL_BYTES: &[u8] = &[0xFF];

pub static HASH: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Kernel::function(
        "hash",
        |_| DataType::Int64,
        |given| {
            let hashes = of_rows(given, given[0].len())?;
            Ok(Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(|hash| (hash >> 1) as i64))))
        },
    )
});

fn of_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    columns.iter().try_for_each(|column| mix(column, &mut hashes))?;
    Ok(hashes)
}

fn add<T: AsRef<[u8]>>(hashes: &mut [u64], values: impl IntoIterator<Item = Option<T>>) -> Result<()> {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = xxh3_64_with_seed(value.as_ref().map_or(NULL_BYTES, AsRef::as_ref), *hash);
    }
    Ok(())
}

fn mix(values: &ArrayRef, hashes: &mut [u64]) -> Result<()> {
    match values.data_type() {
        DataType::Dictionary(_, of) => mix(&converted(values, of)?, hashes),
        DataType::Struct(_) => {
            let rows = of_rows(values.as_struct().columns(), values.len())?.into_iter().enumerate();
            add(hashes, rows.map(|(row, hash)| values.is_valid(row).then(|| hash.to_le_bytes())))
        }
        DataType::Map(entries, _) => {
            let maps = values.as_map();
            let pairs = Arc::new(maps.entries().clone());
            let lists = arrow::array::ListArray::try_new(
                entries.clone(),
                maps.offsets().clone(),
                pairs,
                maps.nulls().cloned(),
            )?;
            mix(&(Arc::new(lists) as ArrayRef), hashes)
        }
        list if list.is_list() => {
            let lists = plain(values)?;
            let items = of_rows(std::slice::from_ref(lists.values()), lists.values().len())?;
            let bytes =
                |range: std::ops::Range<usize>| items[range].iter().flat_map(|hash| hash.to_le_bytes()).collect();
            add::<Vec<u8>>(hashes, places(&lists).map(|row| row.map(bytes)))
        }
        bytes if bytes.is_binary() => add(hashes, converted(values, &DataType::LargeBinary)?.as_binary::<i64>()),
        // Adding zero turns -0.0 into 0.0.
        float if float.is_floating() => add(hashes, floats(values)?.iter().map(|x| Some((x? + 0.0).to_string()))),
        span if is_span(span) => add(hashes, intervals(values)?.iter().map(|span| Some(length(span?).to_string()))),
        time if unit_nanos(time).is_some() => {
            add(hashes, since_epoch(values)?.into_iter().map(|n| Some(n?.to_string())))
        }
        decimal if decimal.is_decimal() => {
            let digits = texts(values)?;
            let shortest =
                |all| if str::contains(all, '.') { str::trim_end_matches(all, '0').trim_end_matches('.') } else { all };
            add(hashes, digits.iter().map(|digits| digits.map(shortest)))
        }
        _ => add(hashes, &texts(values)?),
    }
}
