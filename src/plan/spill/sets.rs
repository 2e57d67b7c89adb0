//! Counts the large sets of distinct values that the first half of a grouped aggregate hands on.
//!
//! They travel as a few huge rows, which the exchange gathers into one batch that nobody counts or can spill. So the
//! statement runs out of memory here, and is then run again by sorting.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::StreamExt;

use crate::dialect::of_all_rows;
use crate::plan::parts::{Plan, Size, Space, Stream, feed};

/// A batch of smaller rows can be spilled.
const LARGE_ROW_BYTES: usize = 16 << 10;

pub fn hands_on_sets(node: &Plan) -> bool {
    let Some(aggregate) = node.downcast_ref::<AggregateExec>() else { return false };
    let has_sets = aggregate.aggr_expr().iter().any(|call| call.is_distinct() || of_all_rows(call.fun()).is_some());
    let groups = aggregate.group_expr();
    has_sets && *aggregate.mode() == AggregateMode::Partial && !groups.expr().is_empty() && groups.is_single()
}

/// `reserved` is shared by all partitions, and lasts as long as the plan.
pub fn counted(aggregate: &Plan, partition: usize, space: Space, reserved: Arc<MemoryReservation>) -> Result<Stream> {
    let count = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let size = Size::of(&batch);
        if size.bytes > LARGE_ROW_BYTES * size.rows {
            reserved.try_grow(size.cost())?;
        }
        Ok(batch)
    };
    Ok(feed::stream(aggregate.schema(), aggregate.execute(partition, space.context)?.map(count)))
}
