//! Windows, one partition at a time. DataFusion would hold the whole input, or hold rows without counting them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc::Sender;

use crate::error::Error;
use crate::model::types::{array_bytes, conform};
use crate::plan::parts::{Plan, Size, Space, SpillFile, Spool, Spooled, Stream, feed};
use crate::resources::Use;

/// Most functions keep each row's value as a scalar until they have them all.
const BYTES_PER_VALUE: usize = 72;

/// A streaming window, with memory reserved for the rows that it has taken and not yet given.
pub fn counted(window: &Plan, partition: usize, space: Space) -> Result<Stream> {
    let held = Arc::new((space.reservation(Use::Values), AtomicUsize::new(0)));
    let input = window.children()[0].clone();
    let taking = held.clone();
    let context = space.context.clone();
    let counting = feed::like(&input.clone(), move |partition| {
        let taking = taking.clone();
        let take = move |batch: Result<RecordBatch>| {
            let (reserved, rows) = &*taking;
            let batch = batch?;
            // It copies what it holds each time that it takes more.
            let bytes = 2 * Size::of(&batch).bytes;
            if rows.fetch_add(batch.num_rows(), Relaxed) <= 2 * batch.num_rows() {
                reserved.grow(bytes);
            } else {
                reserved.try_grow(bytes)?;
            }
            Ok(batch)
        };
        Ok(feed::stream(input.schema(), input.execute(partition, context.clone())?.map(take)))
    });
    let metrics = BaselineMetrics::new(&space.metrics, partition);
    let give = move |batch: &RecordBatch| {
        let (reserved, rows) = &*held;
        let before = rows.fetch_sub(batch.num_rows(), Relaxed).max(1);
        reserved.resize(reserved.size() / before * before.saturating_sub(batch.num_rows()));
        metrics.record_output(batch.num_rows());
    };
    let rows = window.clone().with_new_children(vec![counting])?.execute(partition, space.context)?;
    Ok(feed::stream(window.schema(), rows.inspect_ok(give)))
}

/// A window whose functions must see the whole of a partition. Its input is sorted by the partitions' keys.
pub fn by_partition(window: &WindowAggExec, partition: usize, space: Space) -> Result<Stream> {
    let input = window.input().execute(partition, space.context.clone())?;
    let mut output = RecordBatchReceiverStreamBuilder::new(window.schema(), 2);
    let metrics = BaselineMetrics::new(&space.metrics, partition);
    let functions = window.window_expr().to_vec();
    let schema = window.schema();
    let window =
        SpillingWindow { functions, input: input.schema(), schema: schema.clone(), space, output: output.tx() };
    output.spawn(window.run(input));
    Ok(feed::stream(schema, output.build().inspect_ok(move |batch| metrics.record_output(batch.num_rows()))))
}

struct SpillingWindow {
    functions: Vec<Arc<dyn WindowExpr>>,
    input: SchemaRef,
    schema: SchemaRef,
    space: Space,
    output: Sender<Result<RecordBatch>>,
}

/// One function's values in one partition.
enum Values {
    Constant(ScalarValue),
    Column(ArrayRef),
}

fn joined(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// The function as an aggregate without a FILTER. Only its debug text tells of that clause.
fn plain_aggregate(function: &dyn WindowExpr) -> Option<&PlainAggregateWindowExpr> {
    let aggregate = function.as_any().downcast_ref::<PlainAggregateWindowExpr>();
    aggregate.filter(|aggregate| format!("{aggregate:?}").ends_with("filter: None }"))
}

impl SpillingWindow {
    async fn run(self, mut input: Stream) -> Result<()> {
        let mut open = Spool::new(self.input.clone(), &self.space);
        let mut last_keys = None::<Vec<ArrayRef>>;
        while let Some(batch) = input.try_next().await? {
            let rows = batch.num_rows();
            if rows == 0 {
                continue;
            }
            let keys = self.functions[0].partition_by().iter().map(|key| key.evaluate(&batch)?.into_array(rows));
            let keys = keys.collect::<Result<Vec<_>>>()?;
            let starts = partition_starts(last_keys.as_deref(), &keys)?;
            last_keys = Some(keys.iter().map(|key| key.slice(rows - 1, 1)).collect());
            let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else {
                open.push(batch)?;
                continue;
            };
            open.push(batch.slice(0, first))?;
            let ended = std::mem::replace(&mut open, Spool::new(self.input.clone(), &self.space));
            self.finish(ended).await?;
            if first < last {
                let whole: Vec<_> = starts.windows(2).map(|pair| batch.slice(pair[0], pair[1] - pair[0])).collect();
                self.send(&batch.slice(first, last - first), self.evaluated(&whole)?).await?;
            }
            open.push(batch.slice(last, rows - last))?;
        }
        self.finish(open).await
    }

    /// For each function, its values in these partitions.
    fn evaluated(&self, partitions: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
        let values = |function: &Arc<dyn WindowExpr>| {
            joined(&partitions.iter().map(|rows| function.evaluate(rows)).collect::<Result<Vec<_>>>()?)
        };
        self.functions.iter().map(values).collect()
    }

    async fn send(&self, rows: &RecordBatch, values: Vec<ArrayRef>) -> Result<()> {
        let batch = conform(&[rows.columns(), &values].concat(), rows.num_rows(), &self.schema)?;
        Ok(self.output.send(Ok(batch)).await.map_err(|_| Error::internal("nobody reads the window's rows"))?)
    }

    /// Computes the functions of a partition that has ended, and sends its rows.
    async fn finish(&self, partition: Spool) -> Result<()> {
        let reserved = self.space.reservation(Use::Values);
        let mut values = Vec::new();
        let partition = partition.finish()?;
        let open = || match &partition {
            Spooled::Memory(batches, _) => Ok(feed::listed(self.input.clone(), batches.clone())),
            Spooled::Disk(file) => file.read(),
        };
        let size = match &partition {
            Spooled::Memory(batches, _) => batches.iter().map(RecordBatch::num_rows).sum(),
            Spooled::Disk(SpillFile { size, .. }) => size.rows,
        };
        if size == 0 {
            return Ok(());
        }
        for function in &self.functions {
            values.push(self.values(function.as_ref(), open()?, &reserved).await?);
        }
        let mut rows = open()?;
        let mut start = 0;
        while let Some(batch) = rows.try_next().await? {
            let count = batch.num_rows();
            let part = |values: &Values| match values {
                Values::Constant(value) => value.to_array_of_size(count),
                Values::Column(column) => Ok(column.slice(start, count)),
            };
            self.send(&batch, values.iter().map(part).collect::<Result<_>>()?).await?;
            start += count;
        }
        Ok(())
    }

    /// `kept` grows by what the result holds.
    async fn values(&self, function: &dyn WindowExpr, mut rows: Stream, kept: &MemoryReservation) -> Result<Values> {
        let frame = function.get_window_frame();
        let aggregate = plain_aggregate(function);
        let working = kept.new_empty();
        if let Some(aggregate) = aggregate
            && frame.start_bound.is_unbounded()
            && frame.end_bound.is_unbounded()
        {
            let mut accumulator = aggregate.get_aggregate_expr().create_accumulator()?;
            while let Some(batch) = rows.try_next().await? {
                accumulator.update_batch(&function.evaluate_args(&batch)?)?;
                resize(&working, accumulator.size())?;
            }
            return Ok(Values::Constant(accumulator.evaluate()?));
        }
        let is_known = aggregate.is_some() || function.as_any().is::<StandardWindowExpr>();
        let arguments = function.all_expressions();
        let read = arguments.args.iter().chain(&arguments.order_by_exprs).flat_map(collect_columns);
        let read: Vec<_> = read.map(|column| column.index()).collect();
        let is_read = |column: usize| !is_known || read.contains(&column);
        let mut narrow = Vec::new();
        let mut bytes = 0;
        while let Some(batch) = rows.try_next().await? {
            let batch = only(&batch, is_read)?;
            bytes += 2 * Size::of(&batch).bytes + BYTES_PER_VALUE * batch.num_rows();
            resize(&working, bytes)?;
            narrow.push(batch);
        }
        let whole = concat_batches(narrow[0].schema_ref(), &narrow)?;
        drop(narrow);
        let column = function.evaluate(&whole)?;
        kept.grow(array_bytes(&column));
        Ok(Values::Column(column))
    }
}

/// A little is always granted: a partition that is small must not fail because others' rows fill the memory.
fn resize(reserved: &MemoryReservation, bytes: usize) -> Result<()> {
    const GRANTED_BYTES: usize = 8 << 20;
    if bytes <= GRANTED_BYTES {
        reserved.resize(bytes);
        return Ok(());
    }
    reserved.try_resize(bytes)
}

/// The batch with columns that take no memory in the place of those that are not wanted.
fn only(batch: &RecordBatch, is_wanted: impl Fn(usize) -> bool) -> Result<RecordBatch> {
    let mut fields = batch.schema_ref().fields().to_vec();
    let mut columns = Vec::<ArrayRef>::new();
    for (position, column) in batch.columns().iter().enumerate() {
        if is_wanted(position) {
            // A column that was read from a file shares its buffer with the others.
            columns.push(crate::read::compact(column));
        } else {
            fields[position] = Field::new(fields[position].name(), DataType::Null, true).into();
            columns.push(Arc::new(NullArray::new(column.len())));
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}

/// The rows at which a new partition begins. `before` has the keys of the row before the first.
fn partition_starts(before: Option<&[ArrayRef]>, keys: &[ArrayRef]) -> Result<Vec<usize>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let mut starts: Vec<_> = arrow::compute::partition(keys)?.ranges().iter().map(|range| range.start).collect();
    let pair = |(before, key): (&ArrayRef, &ArrayRef)| joined(&[before.clone(), key.slice(0, 1)]);
    let pairs = before.unwrap_or_default().iter().zip(keys).map(pair).collect::<Result<Vec<_>>>()?;
    if pairs.is_empty() || arrow::compute::partition(&pairs)?.len() == 1 {
        starts.remove(0);
    }
    Ok(starts)
}
