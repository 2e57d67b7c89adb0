//! The Arrow data that a client uploads, as a stream of batches.

use std::sync::Arc;

use arrow::buffer::Buffer;
use arrow_flight::FlightData;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::Options;
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::ipc::{Decoder, Upload};
use crate::model::types::batch_bytes;
use crate::resources::{self, Use};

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
    let mut decoder = Decoder::new(&first.data_header, Some(options.message_in_bytes))?;
    let schema = decoder.schema.clone();
    let batches = data.try_filter_map(move |message| {
        std::future::ready(decoder.read(&message.data_header, &Buffer::from(message.data_body)))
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
            let reserved = Use::Buffers.reservation();
            reserved.grow(batch_bytes(&batch));
            let counted = reserved.size().clamp(LEAST_COUNTED_BYTES, MOST_BYTES) as u32;
            let place = room.clone().acquire_many_owned(counted).await.map_err(Error::internal)?;
            drop(sender.send((batch, place, reserved)));
        }
        Ok::<_, Error>(())
    };
    let start = async move {
        let task = AbortOnDropHandle::new(tokio::spawn(resources::inherited(fill)));
        // Only the task knows whether the rows ended or broke off.
        let end = futures::stream::once(async { task.await?.map(|()| None) }).try_filter_map(|none| async { Ok(none) });
        UnboundedReceiverStream::new(receiver).map(|(batch, _place, _reserved)| Ok(batch)).chain(end)
    };
    futures::stream::once(start).flatten().boxed()
}
