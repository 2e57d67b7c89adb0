//! A sort of rows that fit in memory. Each key becomes a rank of as few bits as it needs, so that several share one
//! integer with the row's number, and it is those integers that are sorted. Equal rows keep their order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, cast, concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt};

use super::groups::Groups;
use super::{BATCH_ROWS, handed_over};
use crate::model::whole::{extent, widened, with_whole};
use crate::plan::parts::{Size, Space, Spool, Spooled, Stream, feed};
use crate::resources;

/// The rows are copied into one batch, whose offsets have 32 bits.
const MOST_BYTES: usize = 1 << 30;
const ROW_BITS: u32 = 32;
/// Other work gets its turn after so many rows have been sorted.
const ROWS_AT_ONCE: usize = 1 << 20;

pub fn is_suited(sort: &SortExec) -> bool {
    let schema = sort.schema();
    let is_plain = |of: &DataType| !of.is_nested() && !matches!(of, DataType::Dictionary(..));
    let has_rank = |of: DataType| Groups::takes(&[of]);
    sort.fetch().is_none()
        && schema.fields().iter().all(|field| is_plain(field.data_type()))
        && sort.expr().iter().all(|key| key.expr.data_type(&schema).is_ok_and(has_rank))
}

pub fn execute(sort: &SortExec, input: Stream, space: Space) -> Stream {
    feed::later(sort.schema(), sorted(sort.expr().clone(), input, space))
}

async fn sorted(order: LexOrdering, mut input: Stream, space: Space) -> Result<Stream> {
    let schema = input.schema();
    let mut spool = Spool::new(schema.clone(), &space);
    let mut size = Size::default();
    let mut has_ended = false;
    while !has_ended && !spool.is_on_disk() && size.bytes + size.rows <= MOST_BYTES {
        match input.try_next().await? {
            Some(batch) => {
                size.add(Size::of(&batch));
                spool.push(batch)?;
            }
            None => has_ended = true,
        }
    }
    let held = if has_ended { spool.finish()? } else { Spooled::Disk(spool.into_file()?) };
    match held {
        Spooled::Memory(batches, reserved) => {
            let rows = concat_batches(&schema, &batches)?;
            drop(batches);
            in_order(rows, &order, reserved).await
        }
        Spooled::Disk(file) => {
            let all = feed::of(feed::stream(schema, file.read()?.chain(input)));
            handed_over(Arc::new(SortExec::new(order, all)), &space)
        }
    }
}

async fn in_order(rows: RecordBatch, order: &LexOrdering, reserved: MemoryReservation) -> Result<Stream> {
    let count = rows.num_rows();
    let mut entries: Vec<u128> = (0..count as u128).collect();
    // The runs of entries whose order the keys so far leave open.
    let mut ties = Vec::from_iter((count > 1).then_some(0..count));
    let mut used_bits = 0;
    for key in order.iter().take_while(|_| count > 1) {
        let ranks = Ranks::of(&key.expr.evaluate(&rows)?.into_array(count)?, key.options)?;
        if used_bits + ranks.bits + ROW_BITS > u128::BITS {
            sort_runs(&mut entries, &ties).await?;
            ties = remaining_ties(&mut entries, &ties);
            used_bits = 0;
        }
        for run in &ties {
            for entry in &mut entries[run.clone()] {
                let row = *entry as u32;
                let keys = *entry >> ROW_BITS << ranks.bits | u128::from(ranks.values[row as usize]);
                *entry = keys << ROW_BITS | u128::from(row);
            }
        }
        used_bits += ranks.bits;
        if ties.is_empty() {
            break;
        }
    }
    sort_runs(&mut entries, &ties).await?;
    let order = UInt32Array::from_iter_values(entries.into_iter().map(|entry| entry as u32));
    reserved.resize(reserved.size() / 2);
    let schema = rows.schema();
    let batch = move |start: usize| {
        // It lasts as long as the rows do.
        let _: &MemoryReservation = &reserved;
        resources::check()?;
        Ok(take_record_batch(&rows, &order.slice(start, BATCH_ROWS.min(count - start)))?)
    };
    Ok(feed::stream(schema, futures::stream::iter((0..count).step_by(BATCH_ROWS)).map(batch)))
}

async fn sort_runs(entries: &mut [u128], runs: &[Range<usize>]) -> Result<()> {
    let mut sorted_rows = 0;
    let mut open = Vec::new();
    for run in runs {
        open.push(run.clone());
        while let Some(run) = open.pop() {
            let part = &mut entries[run.clone()];
            if part.len() <= ROWS_AT_ONCE {
                part.sort_unstable();
            } else if !part.is_sorted() {
                let half = part.len() / 2;
                part.select_nth_unstable(half);
                open.extend([run.start..run.start + half, run.start + half..run.end]);
            }
            sorted_rows += run.len();
            if sorted_rows >= ROWS_AT_ONCE {
                sorted_rows = 0;
                tokio::task::yield_now().await;
                resources::check()?;
            }
        }
    }
    Ok(())
}

/// The runs of equal keys within sorted runs. It then clears the keys.
fn remaining_ties(entries: &mut [u128], runs: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut ties = Vec::new();
    for run in runs {
        let mut start = run.start;
        for equal in entries[run.clone()].chunk_by_mut(|left, right| left >> ROW_BITS == right >> ROW_BITS) {
            ties.extend((equal.len() > 1).then_some(start..start + equal.len()));
            start += equal.len();
            equal.iter_mut().for_each(|entry| *entry = u128::from(*entry as u32));
        }
    }
    ties
}

/// For each row, a number that orders as its key does.
struct Ranks {
    values: Vec<u64>,
    bits: u32,
}

impl Ranks {
    fn of(keys: &ArrayRef, options: SortOptions) -> Result<Self> {
        if keys.data_type().is_floating() {
            // Arrow's order of floats is that of their bits, with the negative ones turned around.
            let turned = |float: f64| float.to_bits() as i64 ^ ((float.to_bits() as i64 >> 63) as u64 >> 1) as i64;
            let floats = cast(keys, &DataType::Float64)?;
            return Self::of(
                &(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Int64Type>(turned)) as _),
                options,
            );
        }
        match Self::by_distance(keys, options) {
            Some(ranks) => Ok(ranks),
            None => Self::by_distinct_values(keys, options),
        }
    }

    fn with_greatest(values: Vec<u64>, greatest: u64) -> Self {
        Self { values, bits: u64::BITS - greatest.leading_zeros() }
    }

    /// For whole numbers: how far each is from the first in the order.
    fn by_distance(keys: &ArrayRef, options: SortOptions) -> Option<Self> {
        let extent = extent(keys).filter(|extent| !extent.is_empty())?;
        let has_nulls = keys.null_count() > 0;
        let greatest = u64::try_from(extent.end().checked_sub(*extent.start())?).ok()?.checked_add(has_nulls.into())?;
        let first = u64::from(has_nulls && options.nulls_first);
        let distance = |key: i128| {
            if options.descending { extent.end().wrapping_sub(key) } else { key.wrapping_sub(*extent.start()) }
        };
        let rank = |key: i128| (distance(key) as u64).wrapping_add(first);
        let mut values: Vec<_> = with_whole!(keys, keys => keys.iter().map(|key| rank(widened(*key))).collect())?;
        if let Some(valid) = keys.nulls() {
            (!valid.inner()).set_indices().for_each(|row| values[row] = if options.nulls_first { 0 } else { greatest });
        }
        Some(Self::with_greatest(values, greatest))
    }

    fn by_distinct_values(keys: &ArrayRef, options: SortOptions) -> Result<Self> {
        let mut groups = Groups::new(&[keys.data_type().clone()]);
        let mut values = Vec::with_capacity(keys.len());
        let mut numbers = Vec::new();
        for start in (0..keys.len()).step_by(BATCH_ROWS) {
            resources::check()?;
            groups.assign(&[keys.slice(start, BATCH_ROWS.min(keys.len() - start))], &mut numbers)?;
            values.extend(numbers.iter().map(|number| *number as u64));
        }
        let in_order = sort_to_indices(&groups.columns(0..groups.count())?[0], Some(options), None)?;
        let mut ranks = vec![0; groups.count()];
        in_order.values().iter().zip(0..).for_each(|(group, rank)| ranks[*group as usize] = rank);
        values.iter_mut().for_each(|value| *value = ranks[*value as usize]);
        Ok(Self::with_greatest(values, groups.count() as u64))
    }
}
