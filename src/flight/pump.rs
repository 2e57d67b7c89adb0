//! Drives a result to the client: a task that computes and encodes, and stops when the client or the budget does.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::{BufMut, Bytes, BytesMut};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use http_body::Frame;
use prost::encoding::{WireType, encode_key, encode_varint};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tracing::Instrument;

use super::encode::{Encoder, Message, padding};
use super::endpoints::advertised;
use super::gate::Frames;
use super::session::Session;
use super::{Flight, Messages, Options};
use crate::activity::Activity;
use crate::engine::ResultStream;
use crate::error::{Error, Kind, Result};
use crate::metrics::METRICS;
use crate::model::Batches;
use crate::model::types::{batch_bytes, conform_batch};
use crate::resources::Use;

/// A write takes at most 16 pieces, so smaller ones are copied together.
const SMALLEST_SHARED_PIECE: usize = 24 << 10;
const QUEUED_BATCHES: usize = 4;
const HEADER_FIELD: u32 = 2;
const BODY_FIELD: u32 = 1000;

struct Pump {
    schema: SchemaRef,
    encoder: Encoder,
    options: Options,
    output: mpsc::Sender<Vec<Message>>,
}

impl Pump {
    async fn send(&self, messages: Vec<Message>, activity: &Activity) -> Result<()> {
        let bytes = messages.iter().map(|message| message.header.len() + message.body_length()).sum::<usize>();
        METRICS.bytes_sent.inc_by(bytes as u64);
        activity.meter().hand_over(bytes);
        let patience = self.options.stalled_client_timeout;
        let send = async {
            match tokio::time::timeout(patience, self.output.send(messages)).await {
                Ok(sent) => sent.map_err(|_| Error::new(Kind::Cancelled, "the call was cancelled")),
                Err(_) => {
                    let message = format!("the client took nothing for limits.stalled_client_timeout ({patience:?})");
                    Err(Error::new(Kind::Timeout, message))
                }
            }
        };
        activity.process.wait_for_client(send).await
    }

    async fn run(&mut self, mut batches: Batches, activity: &Activity) -> Result<()> {
        // The schema waits for the first rows: together they are one write, and an early error comes instead of them.
        let mut messages = vec![self.encoder.schema(&self.schema)];
        let unsent = activity.meter().account.reservation(Use::Buffers);
        loop {
            let batch = match tokio::time::timeout(self.options.keepalive, batches.try_next()).await {
                Ok(Ok(Some(batch))) if batch.num_rows() == 0 => continue,
                Ok(Ok(Some(batch))) => conform_batch(&batch, &self.schema)?,
                // gRPC's C core breaks a connection that has had too many empty frames.
                Ok(Ok(None)) if messages.is_empty() => return Ok(()),
                Ok(Ok(None)) => return self.send(messages, activity).await,
                Ok(Err(error)) => return Err(error),
                Err(_quiet) => RecordBatch::new_empty(self.schema.clone()),
            };
            self.encoder.batch(&batch, &mut messages)?;
            self.send(std::mem::take(&mut messages), activity).await?;
            // Until the client takes the next, the last few batches stay in memory.
            unsent.resize(QUEUED_BATCHES * batch_bytes(&batch));
            METRICS.rows_sent.inc_by(batch.num_rows() as u64);
            activity.add_rows(batch.num_rows() as u64);
        }
    }
}

/// Joins small pieces, and passes large ones on as they are.
#[derive(Default)]
struct Pieces {
    done: Vec<Bytes>,
    open: BytesMut,
}

impl Pieces {
    fn push(&mut self, piece: Bytes) {
        if piece.len() < SMALLEST_SHARED_PIECE {
            return self.open.put(piece);
        }
        self.done.extend([self.open.split().freeze(), piece].into_iter().filter(|piece| !piece.is_empty()));
    }

    fn finish(mut self) -> Vec<Bytes> {
        self.done.extend((!self.open.is_empty()).then(|| self.open.freeze()));
        self.done
    }
}

/// Each message as a gRPC frame that holds a `FlightData`.
fn grpc_frames(messages: Vec<Message>) -> Vec<Bytes> {
    let mut pieces = Pieces::default();
    for message in messages {
        let mut fields = BytesMut::new();
        let body_length = message.body_length();
        encode_key(HEADER_FIELD, WireType::LengthDelimited, &mut fields);
        encode_varint(message.header.len() as u64, &mut fields);
        fields.put(message.header);
        encode_key(BODY_FIELD, WireType::LengthDelimited, &mut fields);
        encode_varint(body_length as u64, &mut fields);
        pieces.open.put_u8(0);
        pieces.open.put_u32((fields.len() + body_length) as u32);
        pieces.open.put(fields);
        message.body.into_iter().for_each(|piece| pieces.push(piece));
    }
    pieces.finish()
}

/// Each message as it stands in an IPC stream.
pub(super) fn stream_bytes(message: Message) -> Bytes {
    let header_padding = padding(message.header.len());
    let mut bytes = BytesMut::with_capacity(16 + message.header.len() + message.body_length());
    bytes.put_u32_le(u32::MAX);
    bytes.put_u32_le((message.header.len() + header_padding.len()) as u32);
    [message.header, header_padding].into_iter().chain(message.body).for_each(|piece| bytes.put(piece));
    bytes.freeze()
}

impl Flight {
    /// The messages, and then how it ended. A stream that was cut short never ends well.
    fn pump(
        &self,
        session: Arc<Session>,
        rows: ResultStream,
        jdbc_types: bool,
    ) -> Result<(impl Stream<Item = Vec<Message>> + use<>, impl Future<Output = Status> + use<>)> {
        let (output, messages) = mpsc::channel(QUEUED_BATCHES);
        let (verdict, ended) = oneshot::channel();
        let encoder = Encoder::new(session.compression, self.options.message_out_bytes)?;
        let mut pump = Pump { schema: advertised(&rows.schema, jdbc_types), encoder, options: self.options, output };
        let ResultStream { batches, activity, .. } = rows;
        let work = async move {
            let result = activity.run(pump.run(batches, &activity)).await;
            activity.end(result.as_ref().copied());
            drop(activity);
            drop(verdict.send(result));
        };
        // A small result is ready at once, and then leaves in one write with the headers.
        let mut work = Box::pin(work.in_current_span());
        let is_done = work.as_mut().now_or_never().is_some();
        let task = (!is_done).then(|| AbortOnDropHandle::new(self.compute.spawn(work)));
        let status = async move {
            let _task = task;
            match ended.await.unwrap_or_else(|_| Err(Error::new(Kind::Storage, "the server is shutting down"))) {
                Ok(()) => Status::ok(""),
                Err(error) => session.status(&error),
            }
        };
        Ok((tokio_stream::wrappers::ReceiverStream::new(messages), status))
    }

    /// The whole body of a DoGet.
    pub(super) fn flight_data(&self, session: Arc<Session>, rows: ResultStream, jdbc_types: bool) -> Result<Frames> {
        let (messages, status) = self.pump(session, rows, jdbc_types)?;
        let trailers = status.map(|status| {
            let mut trailers = http::HeaderMap::new();
            status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
        });
        let frames = messages.map(|messages| Ok(Frame::data(grpc_frames(messages).into())));
        Ok(Frames::new(http_body_util::StreamBody::new(frames.chain(futures::stream::once(trailers)))))
    }

    /// An action's results, which together are one IPC stream.
    pub(super) fn action_results(
        &self,
        session: Arc<Session>,
        rows: ResultStream,
    ) -> Result<Messages<arrow_flight::Result>> {
        const END_OF_STREAM: [u8; 8] = [255, 255, 255, 255, 0, 0, 0, 0];
        let jdbc_types = session.jdbc_types;
        let (messages, status) = self.pump(session, rows, jdbc_types)?;
        let end = status.map(|status| {
            if status.code() == tonic::Code::Ok { Ok(Bytes::from_static(&END_OF_STREAM)) } else { Err(status) }
        });
        let bodies =
            messages.flat_map(futures::stream::iter).map(stream_bytes).map(Ok).chain(futures::stream::once(end));
        Ok(bodies.map_ok(|body| arrow_flight::Result { body }).boxed())
    }
}
