//! Arrow data from a client, which is checked before anything is allocated on its word.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{self, root_as_message};
use arrow_flight::FlightData;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::Options;
use crate::error::{Error, Kind, Result};
use crate::model::ipc::{batch_header, check_lengths};
use crate::read::Batches;

pub struct Upload {
    pub schema: SchemaRef,
    pub batches: Batches,
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the Arrow data is damaged: {problem}"))
}

/// Arrow panics on some malformed messages.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("a message does not fit its schema")))
}

/// A compressed buffer begins with the size that it claims to have.
fn check_expansion(batch: ipc::RecordBatch<'_>, body: &[u8], most_bytes: usize) -> Result<()> {
    let claimed = |buffer: &ipc::Buffer| {
        let prefix =
            body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk::<8>().filter(|_| buffer.length() >= 8)?;
        usize::try_from(i64::from_le_bytes(*prefix)).ok()
    };
    let total = batch.buffers().iter().flatten().filter_map(claimed).fold(0, usize::saturating_add);
    match batch.compression().is_some() && total > most_bytes {
        true => Err(Error::new(
            Kind::LimitExceeded,
            format!("a message, once decompressed, is over limits.message_in_bytes ({most_bytes})"),
        )),
        false => Ok(()),
    }
}

fn read(
    data: FlightData,
    schema: &SchemaRef,
    dictionaries: &mut HashMap<i64, ArrayRef>,
    most_bytes: usize,
) -> Result<Option<RecordBatch>> {
    let message = root_as_message(&data.data_header).map_err(|_| damaged("a message's header cannot be read"))?;
    let header = batch_header(&message).ok_or_else(|| damaged("a stream has one schema, and then only batches"))?;
    check_lengths(header).ok_or_else(|| damaged("a length is out of range"))?;
    check_expansion(header, &data.data_body, most_bytes)?;
    let body = Buffer::from(data.data_body.clone());
    match message.header_as_dictionary_batch() {
        Some(dictionary) => {
            read_dictionary(&body, dictionary, schema, dictionaries, &message.version()).map(|()| None).map_err(damaged)
        }
        None => read_record_batch(&body, header, schema.clone(), dictionaries, None, &message.version())
            .map(Some)
            .map_err(damaged),
    }
}

/// None if the client sent no data at all.
pub async fn upload(data: BoxStream<'static, Result<FlightData>>, options: Options) -> Result<Option<Upload>> {
    let stalled = move |_| {
        Error::new(
            Kind::Timeout,
            format!("the client sent nothing for limits.stalled_client_timeout ({:?})", options.stalled_client_timeout),
        )
    };
    let data = tokio_stream::StreamExt::timeout(data, options.stalled_client_timeout)
        .map(move |message| message.map_err(stalled)?);
    let mut data = data.try_filter(|message| std::future::ready(!message.data_header.is_empty())).boxed();
    let Some(first) = data.try_next().await? else { return Ok(None) };
    let schema = guarded(|| {
        let header = root_as_message(&first.data_header).ok().and_then(|message| message.header_as_schema());
        Ok(Arc::new(ipc::convert::fb_to_schema(header.ok_or_else(|| damaged("a stream begins with its schema"))?)))
    })?;
    let (own, mut dictionaries) = (schema.clone(), HashMap::new());
    let batches = data.try_filter_map(move |message| {
        std::future::ready(guarded(|| read(message, &own, &mut dictionaries, options.message_in_bytes)))
    });
    Ok(Some(Upload { schema, batches: batches.boxed() }))
}

/// Lance encodes in bursts, during which the client would otherwise wait. Nothing is read before the first batch is
/// wanted, so an ingest that is queued or refused holds no memory.
pub fn read_ahead(mut batches: Batches) -> Batches {
    const MOST_BYTES: usize = 48 << 20;
    const LEAST_COUNTED_BYTES: usize = 64 << 10;
    let (sender, receiver) = mpsc::unbounded_channel();
    let fill = async move {
        let room = Arc::new(Semaphore::new(MOST_BYTES));
        while let Some(batch) = batches.try_next().await? {
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(MOST_BYTES));
            let bytes = sizes.sum::<usize>().clamp(LEAST_COUNTED_BYTES, MOST_BYTES) as u32;
            drop(sender.send((batch, room.clone().acquire_many_owned(bytes).await.map_err(Error::internal)?)));
        }
        Ok::<_, Error>(())
    };
    let start = async move {
        let task = AbortOnDropHandle::new(tokio::spawn(fill));
        // Only the task knows whether the rows ended or broke off.
        let end = futures::stream::once(async { task.await?.map(|()| None) }).try_filter_map(|none| async { Ok(none) });
        UnboundedReceiverStream::new(receiver).map(|(batch, _room)| Ok(batch)).chain(end)
    };
    futures::stream::once(start).flatten().boxed()
}
