//! Arrow IPC from clients: in uploads, tickets and handles. One decoder reads it all, and believes no claimed size.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::writer::StreamWriter;
use arrow::ipc::{self, CompressionType, root_as_message};
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Batches;
use super::types::array_bytes;
use crate::error::{Error, Kind, Result, unless_it_panics};

/// A column of NULLs or of runs needs no buffers, so only this bounds the rows that a message may claim.
const MOST_VALUES_WITHOUT_BYTES: usize = 1 << 24;
const CONTINUATION: [u8; 4] = [255; 4];

/// The rows that a client sends.
pub struct Upload {
    pub schema: SchemaRef,
    pub batches: Batches,
}

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

/// A whole stream, as [`encode`] writes it.
pub fn decode(mut bytes: &[u8]) -> Result<RecordBatch> {
    let read = || {
        let mut decoder = Decoder::new(next_message(&mut bytes)?.header, None).ok()?;
        let mut batches = Vec::new();
        while !bytes.is_empty() && bytes.strip_prefix(&CONTINUATION) != Some(&[0; 4]) {
            let Message { header, body } = next_message(&mut bytes)?;
            batches.extend(decoder.read(header, &Buffer::from(body)).ok()?);
        }
        // More batches could claim more rows than one may.
        (batches.len() <= 1).then(|| concat_batches(&decoder.schema, &batches).ok())?
    };
    let batch = unless_it_panics(read).flatten();
    batch.ok_or_else(|| Error::invalid("the Arrow data in the ticket or handle is damaged"))
}

struct Message<'a> {
    header: &'a [u8],
    body: &'a [u8],
}

fn next_message<'a>(bytes: &mut &'a [u8]) -> Option<Message<'a>> {
    *bytes = bytes.strip_prefix(&CONTINUATION)?;
    let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    let header = bytes.split_off(..length as usize)?;
    let body = bytes.split_off(..usize::try_from(root_as_message(header).ok()?.bodyLength()).ok()?)?;
    Some(Message { header, body })
}

/// Reads the messages of an IPC stream as its bytes arrive.
struct Messages<R> {
    bytes: R,
    most_bytes: usize,
}

impl<R: AsyncRead + Unpin> Messages<R> {
    /// Fewer than `length` only at the end.
    async fn up_to(&mut self, length: usize) -> Result<Vec<u8>> {
        if length > self.most_bytes {
            let message = format!("a batch is over limits.message_in_bytes ({}); send smaller ones", self.most_bytes);
            return Err(Error::new(Kind::LimitExceeded, message));
        }
        let mut bytes = Vec::new();
        let read = (&mut self.bytes).take(length as u64).read_to_end(&mut bytes).await;
        read.map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))?;
        Ok(bytes)
    }

    async fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        let bytes = self.up_to(length).await?;
        if bytes.len() == length { Ok(bytes) } else { Err(damaged("it ends within a message")) }
    }

    /// A header and its body. None only once all the bytes have come, so that a broken upload writes nothing.
    async fn next(&mut self) -> Result<Option<(Vec<u8>, Buffer)>> {
        let start = self.up_to(8).await?;
        if start.is_empty() {
            return Ok(None);
        }
        let length = start.strip_prefix(&CONTINUATION).and_then(|length| length.try_into().ok());
        let length = u32::from_le_bytes(length.ok_or_else(|| damaged("it is not in the IPC stream format"))?);
        if length == 0 {
            return if self.up_to(1).await?.is_empty() { Ok(None) } else { Err(damaged("bytes follow its end")) };
        }
        let header = self.exactly(length as usize).await?;
        let length = root_as_message(&header).ok().and_then(|message| usize::try_from(message.bodyLength()).ok());
        let body = self.exactly(length.ok_or_else(out_of_range)?).await?;
        Ok(Some((header, Buffer::from_vec(body))))
    }
}

impl Upload {
    /// From an IPC stream, each of whose messages has at most so many bytes.
    pub async fn read(bytes: impl AsyncRead + Unpin + Send + 'static, most_bytes: usize) -> Result<Self> {
        let mut messages = Messages { bytes, most_bytes };
        let (first, _) = messages.next().await?.ok_or_else(|| damaged("it is empty"))?;
        let decoder = Decoder::new(&first, Some(most_bytes))?;
        let schema = decoder.schema.clone();
        let batches = futures::stream::try_unfold((messages, decoder), |(mut messages, mut decoder)| async move {
            while let Some((header, body)) = messages.next().await? {
                if let Some(batch) = decoder.read(&header, &body)? {
                    return Ok(Some((batch, (messages, decoder))));
                }
            }
            Ok(None)
        });
        Ok(Self { schema, batches: batches.fuse().boxed() })
    }
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the Arrow data is damaged: {problem}"))
}

fn out_of_range() -> Error {
    damaged("a length is out of range")
}

/// Arrow panics on some malformed messages.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    unless_it_panics(read).unwrap_or_else(|| Err(damaged("a message does not fit its schema")))
}

/// Reads the messages of one stream.
pub struct Decoder {
    pub schema: SchemaRef,
    dictionaries: HashMap<i64, ArrayRef>,
    /// Of one message once it is decompressed, and of the dictionaries. None refuses compression.
    most_bytes: Option<usize>,
    has_union: bool,
}

impl Decoder {
    /// `header` is that of the stream's first message.
    pub fn new(header: &[u8], most_bytes: Option<usize>) -> Result<Self> {
        let schema = root_as_message(header).ok().and_then(|message| message.header_as_schema());
        let schema = schema.ok_or_else(|| damaged("a stream begins with its schema"))?;
        let schema = guarded(|| Ok(Arc::new(ipc::convert::fb_to_schema(schema))))?;
        let has_union = schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Union(..)));
        Ok(Self { schema, dictionaries: HashMap::new(), most_bytes, has_union })
    }

    /// None for a dictionary.
    pub fn read(&mut self, header: &[u8], body: &Buffer) -> Result<Option<RecordBatch>> {
        let message = root_as_message(header).map_err(|_| damaged("a message's header cannot be read"))?;
        let dictionary = message.header_as_dictionary_batch();
        let version = message.version();
        let batch = message.header_as_record_batch().or_else(|| dictionary?.data());
        let batch = batch.ok_or_else(|| damaged("a stream has one schema, and then only batches"))?;
        self.check_sizes(batch, body)?;
        // Arrow aligns the buffers of every other type by itself.
        let body = &if self.has_union { Buffer::from(body.as_slice()) } else { body.clone() };
        let Some(dictionary) = dictionary else {
            let read = || read_record_batch(body, batch, self.schema.clone(), &self.dictionaries, None, &version);
            return guarded(|| read().map(Some).map_err(damaged));
        };
        guarded(|| read_dictionary(body, dictionary, &self.schema, &mut self.dictionaries, &version).map_err(damaged))?;
        self.check_bytes(self.dictionaries.values().map(array_bytes).sum(), "the size of the dictionaries")?;
        Ok(None)
    }

    fn check_bytes(&self, bytes: usize, what: &str) -> Result<()> {
        match self.most_bytes {
            Some(most) if bytes > most => {
                Err(Error::new(Kind::LimitExceeded, format!("{what} is over limits.message_in_bytes ({most})")))
            }
            _ => Ok(()),
        }
    }

    fn check_sizes(&self, batch: ipc::RecordBatch<'_>, body: &[u8]) -> Result<()> {
        let codec = batch.compression().map(|compression| compression.codec());
        if codec.is_some() && self.most_bytes.is_none() {
            return Err(damaged("it is compressed"));
        }
        let mut stored = 0;
        let mut unpacked = 0_usize;
        for buffer in batch.buffers().into_iter().flatten() {
            let bytes = bytes_of(buffer, body).ok_or_else(out_of_range)?;
            // Buffers that overlap would each be copied.
            stored += bytes.len();
            if stored > body.len() {
                return Err(out_of_range());
            }
            // A compressed buffer begins with the size that it claims to have, or with -1 if it is stored as it is.
            let packed = codec.and(bytes.split_first_chunk::<8>());
            let packed = packed.and_then(|(size, rest)| Some((usize::try_from(i64::from_le_bytes(*size)).ok()?, rest)));
            unpacked = unpacked.saturating_add(packed.map_or(bytes.len(), |(claimed, _)| claimed));
            self.check_bytes(unpacked, "a message, once decompressed,")?;
            if let Some((claimed @ 1.., frame)) = packed.filter(|_| codec == Some(CompressionType::LZ4_FRAME)) {
                check_lz4(frame, claimed)?;
            }
        }
        let most_values = MOST_VALUES_WITHOUT_BYTES + 8 * unpacked;
        let mut lengths = batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
        if !lengths.all(|length| usize::try_from(length).is_ok_and(|length| length <= most_values)) {
            return Err(out_of_range());
        }
        Ok(())
    }
}

fn bytes_of<'a>(buffer: &ipc::Buffer, body: &'a [u8]) -> Option<&'a [u8]> {
    body.get(usize::try_from(buffer.offset()).ok()?..)?.get(..usize::try_from(buffer.length()).ok()?)
}

/// Arrow reads an lz4 frame to its end before it compares the size. With zstd it stops at the claim.
fn check_lz4(frame: &[u8], claimed: usize) -> Result<()> {
    let mut unpacked = lz4_flex::frame::FrameDecoder::new(frame).take(claimed as u64 + 1);
    if std::io::copy(&mut unpacked, &mut std::io::sink()).map_err(damaged)? != claimed as u64 {
        return Err(damaged("a compressed buffer does not have the size that it claims"));
    }
    Ok(())
}
