//! Streams rows into data files that no version refers to yet.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use lance::dataset::transaction::Transaction;
use lance::dataset::{InsertBuilder, WriteDestination, WriteMode, WriteParams};
use lance_file::version::ConcreteFileVersion;
use lance_file::writer::FileWriterOptions;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::commit::{EarlyWriteback, check_store};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::types::batch_bytes;
use crate::resources::{self, Meter, Use};
use crate::snapshot::{Snapshot, Timeline};

/// Keeps a table of wide rows in fragments that can be compacted and shared out.
const MOST_FILE_BYTES: usize = 4 << 30;
/// What Lance collects of each column before it writes a page, unless it is given less.
pub const PAGE_BYTES: usize = 8 << 20;
const LEAST_BUFFER_BYTES: usize = 2 * PAGE_BYTES;

/// What a write may collect of all columns together.
fn buffer_bytes() -> usize {
    (resources::room() / 6).max(LEAST_BUFFER_BYTES)
}

/// The table that new files are for.
pub enum Destination<'a> {
    Existing(&'a Snapshot, WriteMode),
    /// With or without stable row ids.
    New(&'a Timeline, bool),
}

/// The legacy format stores a NULL number as 0, and empty text as NULL.
pub fn check_format(table: &Snapshot) -> Result<()> {
    if table.dataset().manifest().data_storage_format.lance_file_format() == ConcreteFileVersion::V1 {
        return Err(Error::unsupported(
            "the table has Lance's legacy file format, which loses NULLs; copy it with CREATE TABLE ... AS SELECT",
        ));
    }
    Ok(())
}

/// Joins a batch of one large row with the next. Lance would give that row a page of its own and take it for a
/// constant, and a reader loads all the constants of a file at once.
fn without_lone_rows(rows: Batches) -> Batches {
    const LARGE: RangeInclusive<usize> = 1 << 20..=32 << 20;
    let next = |mut rows: Batches| async move {
        let Some(first) = rows.try_next().await? else { return Ok(None) };
        let mut batches = vec![first];
        if batches[0].num_rows() == 1 && LARGE.contains(&batch_bytes(&batches[0])) {
            batches.extend(rows.try_next().await?);
        }
        // Dictionaries with small keys may not fit into one.
        if batches.get(1).is_some_and(|second| batch_bytes(second) <= *LARGE.end())
            && let Ok(both) = concat_batches(&batches[0].schema(), &batches)
        {
            batches = vec![both];
        }
        Ok::<_, Error>(Some((futures::stream::iter(batches).map(Ok), rows)))
    };
    let rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    futures::stream::try_unfold(rows.fuse().boxed(), next).try_flatten().boxed()
}

/// The transaction that would publish the rows, and their number.
pub async fn write(destination: Destination<'_>, schema: SchemaRef, rows: Batches) -> Result<(Transaction, u64)> {
    let mut params = WriteParams { max_bytes_per_file: MOST_FILE_BYTES, ..WriteParams::default() };
    let buffer_bytes = buffer_bytes().min(PAGE_BYTES * schema.fields().len());
    params.file_writer_options =
        Some(FileWriterOptions { data_cache_bytes: Some(buffer_bytes as u64), ..FileWriterOptions::default() });
    let (dataset, uri) = match destination {
        Destination::Existing(base, mode) => {
            check_format(base)?;
            check_store(&base.timeline).await?;
            // Only an update gives references, and only those that the table already has.
            params.allow_external_blob_outside_bases =
                super::blobs::has_references(base) && matches!(mode, WriteMode::Append);
            params.mode = mode;
            params.enable_stable_row_ids = base.dataset().manifest().uses_stable_row_ids();
            params.progress = EarlyWriteback::to(&base.timeline.place);
            (Some(base.for_writing()), String::new())
        }
        Destination::New(timeline, stable_row_ids) => {
            check_store(timeline).await?;
            params.enable_stable_row_ids = stable_row_ids;
            params.session = Some(timeline.session_for_writing());
            params.progress = EarlyWriteback::to(&timeline.place);
            params.store_params = Some(timeline.place.params.clone());
            params.commit_handler = Some(Arc::new(timeline.handler(None)));
            (None, timeline.place.location.uri().to_string())
        }
    };
    // Lance rewords the errors of its input, so ours is kept aside.
    let count = Arc::new(AtomicU64::new(0));
    let failure = Arc::new(Mutex::new(None));
    let counted = count.clone();
    let failed = failure.clone();
    // Lance awaits the first batch in a task of its own, which would keep the query running after we are dropped.
    let dropped = CancellationToken::new();
    let _on_drop = dropped.clone().drop_guard();
    let meter = Meter::current();
    let reserved = Use::Buffers.reservation();
    let is_long = meter.as_ref().is_some_and(|meter| meter.is_long());
    let hand_over = move |batch: &RecordBatch| {
        counted.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
        let bytes = batch_bytes(batch);
        // Lance copies what it collects when it encodes a page.
        reserved.resize((reserved.size() + 2 * bytes).min(2 * buffer_bytes.max(bytes)));
        meter.iter().for_each(|meter| meter.hand_over(bytes));
    };
    let rows = without_lone_rows(rows)
        .take_until(dropped.cancelled_owned())
        .inspect_ok(hand_over)
        .inspect_err(move |error| *failed.lock() = Some(error.clone()));
    let source: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(schema, rows.err_into()));
    let stage = async move {
        let destination = dataset.map_or(WriteDestination::Uri(&uri), WriteDestination::Dataset);
        Ok(Box::pin(InsertBuilder::new(destination).with_params(&params).execute_uncommitted_stream(source)).await)
    };
    let staged = if is_long { resources::in_background(stage).await? } else { stage.await? };
    if let Some(error) = failure.lock().take() {
        return Err(error);
    }
    let transaction = staged.map_err(|error| match error {
        lance::Error::DatasetAlreadyExists { .. } => {
            Error::new(Kind::WriteConflict, "another statement created the table first")
        }
        lance::Error::Arrow { message, .. } => arrow::error::ArrowError::InvalidArgumentError(message).into(),
        other => Error::from(other),
    })?;
    Ok((transaction, count.load(Ordering::Relaxed)))
}
