//! A result as a response's body, in Arrow or JSON, sent as it is computed.

use std::time::Duration;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use arrow::json::ArrayWriter;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::request::Asked;
use crate::activity::Activity;
use crate::engine::ResultStream;
use crate::error::{Error, Kind, Result};
use crate::metrics::METRICS;
use crate::model::Batches;
use crate::model::types::{conform_batch, rewrite_types};

/// A result of less leaves in one piece, and so can still fail with a status.
const PIECE_BYTES: usize = 256 << 10;

/// How rows are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    ArrowStream,
    ArrowFile,
    Json,
}

impl Format {
    /// The namespace's specification has a file, and the `lancedb` clients take a stream.
    pub fn of(asked: &Asked) -> Self {
        let accepted = asked.head.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if accepted.contains("application/json") && !accepted.contains("arrow") {
            Self::Json
        } else if asked.is_from_lancedb() || accepted.contains("arrow.stream") {
            Self::ArrowStream
        } else {
            Self::ArrowFile
        }
    }

    fn content_type(self) -> &'static str {
        match self {
            Self::ArrowStream => "application/vnd.apache.arrow.stream",
            Self::ArrowFile => "application/vnd.apache.arrow.file",
            Self::Json => "application/json",
        }
    }
}

enum Writer {
    Stream(StreamWriter<Vec<u8>>),
    File(FileWriter<Vec<u8>>),
    Json(ArrayWriter<Vec<u8>>),
}

/// For a time that no calendar reaches, Arrow would write the text of its error as the value.
fn check_times(values: &ArrayRef) -> Result<(), ArrowError> {
    if values.data_type().is_temporal() {
        let texts = ArrayFormatter::try_new(values, &FormatOptions::new())?;
        return (0..values.len()).try_for_each(|row| texts.value(row).try_to_string().map(drop));
    }
    values.to_data().child_data().iter().try_for_each(|child| check_times(&make_array(child.clone())))
}

impl Writer {
    fn new(format: Format, schema: &SchemaRef) -> Result<Self> {
        Ok(match format {
            Format::ArrowStream => Self::Stream(StreamWriter::try_new(Vec::new(), schema)?),
            Format::ArrowFile => Self::File(FileWriter::try_new(Vec::new(), schema)?),
            Format::Json => Self::Json(arrow::json::WriterBuilder::new().with_explicit_nulls(true).build(Vec::new())),
        })
    }

    /// None ends the rows.
    fn write(&mut self, batch: Option<&RecordBatch>) -> Result<()> {
        Ok(match (self, batch) {
            (Self::Stream(writer), Some(batch)) => writer.write(batch),
            (Self::File(writer), Some(batch)) => writer.write(batch),
            (Self::Json(writer), Some(batch)) => {
                batch.columns().iter().try_for_each(check_times).and_then(|()| writer.write(batch))
            }
            (Self::Stream(writer), None) => writer.finish(),
            (Self::File(writer), None) => writer.finish(),
            (Self::Json(writer), None) => writer.finish(),
        }?)
    }

    fn written(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Stream(writer) => writer.get_mut(),
            Self::File(writer) => writer.get_mut(),
            Self::Json(writer) => writer.get_mut(),
        }
    }
}

/// A result, cut into the pieces of a body.
struct Pieces {
    schema: SchemaRef,
    batches: Batches,
    writer: Writer,
    has_ended: bool,
}

impl Pieces {
    async fn next(&mut self, activity: &Activity) -> Result<Bytes> {
        while !self.has_ended && self.writer.written().len() < PIECE_BYTES {
            let batch = self.batches.try_next().await?.map(|batch| conform_batch(&batch, &self.schema)).transpose()?;
            self.writer.write(batch.as_ref())?;
            self.has_ended = batch.is_none();
            let rows = batch.map_or(0, |batch| batch.num_rows() as u64);
            METRICS.rows_sent.inc_by(rows);
            activity.add_rows(rows);
        }
        let piece = std::mem::take(self.writer.written());
        METRICS.bytes_sent.inc_by(piece.len() as u64);
        activity.meter().hand_over(piece.capacity());
        Ok(piece.into())
    }

    async fn send_rest(mut self, output: mpsc::Sender<Bytes>, activity: &Activity, patience: Duration) -> Result<()> {
        while !self.has_ended {
            let piece = self.next(activity).await?;
            let send = async {
                let stalled = format!("the client took nothing for limits.stalled_client_timeout ({patience:?})");
                let sent = tokio::time::timeout(patience, output.send(piece)).await;
                sent.map_err(|_| Error::new(Kind::Timeout, stalled))?
                    .map_err(|_| Error::new(Kind::Cancelled, "the client left"))
            };
            activity.process.wait_for_client(send).await?;
        }
        Ok(())
    }
}

/// A later failure breaks the connection, so that what came before it cannot pass for the whole.
pub async fn response(result: ResultStream, format: Format, patience: Duration) -> Result<Response> {
    let ResultStream { mut schema, batches, activity } = result;
    if format == Format::ArrowFile {
        // A file has one dictionary for each column, and our batches each have their own.
        let values =
            |of: &DataType| if let DataType::Dictionary(_, values) = of { Some(*values.clone()) } else { None };
        schema = rewrite_types(&schema, values).into();
    }
    let begin = async {
        let mut pieces = Pieces { writer: Writer::new(format, &schema)?, schema, batches, has_ended: false };
        Ok((pieces.next(&activity).await?, pieces))
    };
    let (first, pieces) = activity.run(begin).await.inspect_err(|error| activity.end(Err(error)))?;
    let content_type = [(header::CONTENT_TYPE, format.content_type())];
    if pieces.has_ended {
        activity.end(Ok(()));
        return Ok((content_type, first).into_response());
    }
    let (output, rest) = mpsc::channel(1);
    let sending = AbortOnDropHandle::new(tokio::spawn(async move {
        let result = activity.run(pieces.send_rest(output, &activity, patience)).await;
        activity.end(result.as_ref().copied());
        result.inspect_err(|error| error.log_cause(&activity.process.query_id))
    }));
    let end = futures::stream::once(async { sending.await?.map(|()| Bytes::new()) });
    let body = futures::stream::iter([first]).chain(ReceiverStream::new(rest)).map(Ok::<_, Error>).chain(end);
    Ok((content_type, Body::from_stream(body)).into_response())
}
