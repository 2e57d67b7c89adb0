//! Batches to Arrow IPC messages that are bounded in size and share the batches' memory.
//!
//! The `arrow-flight` encoder is not used: it copies every buffer, splits by capacity, and changes some types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::writer::{CompressionContext, DictionaryTracker, EncodedData, IpcDataGenerator, IpcWriteOptions};
use arrow::ipc::{self, CompressionType, MetadataVersion};
use arrow_flight::{IpcMessage, SchemaAsIpc};
use bytes::Bytes;

use crate::error::Result;

const ALIGNMENT: usize = 8;
static PADDING: [u8; ALIGNMENT] = [0; ALIGNMENT];

pub fn padding(length: usize) -> Bytes {
    Bytes::from_static(&PADDING[..length.next_multiple_of(ALIGNMENT) - length])
}

pub fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

/// One message of an IPC stream. Its body is in pieces, which are the batch's own buffers.
pub struct Message {
    pub header: Bytes,
    pub body: Vec<Bytes>,
}

impl Message {
    pub fn body_length(&self) -> usize {
        self.body.iter().map(Bytes::len).sum()
    }
}

impl From<EncodedData> for Message {
    fn from(data: EncodedData) -> Self {
        Self { header: data.ipc_message.into(), body: vec![data.arrow_data.into()] }
    }
}

struct Shared(Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_slice()
    }
}

/// A batch's buffers in IPC order, cut to the rows that it has.
#[derive(Default)]
struct BodyLayout {
    nodes: Vec<ipc::FieldNode>,
    buffers: Vec<Buffer>,
    /// It holds dictionaries or unions, which Arrow's own writer must encode. Their size counts all the same.
    is_special: bool,
    special_bytes: usize,
}

impl BodyLayout {
    /// Returns the range of values that the offsets span.
    fn offsets<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>) -> (usize, usize) {
        let first = offsets[0];
        let last = offsets[offsets.len() - 1];
        self.buffers.push(if first.as_usize() == 0 {
            offsets.inner().inner().clone()
        } else {
            Buffer::from_iter(offsets.iter().map(|offset| *offset - first))
        });
        (first.as_usize(), (last - first).as_usize())
    }

    fn bytes<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>, values: &Buffer) {
        let (start, length) = self.offsets(offsets);
        self.buffers.push(values.slice_with_length(start, length));
    }

    fn list<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>, items: &dyn Array) {
        let (start, length) = self.offsets(offsets);
        self.add(&items.slice(start, length));
    }

    fn add(&mut self, array: &dyn Array) {
        let rows = array.len();
        let bits = |bits: &arrow::buffer::BooleanBuffer| bits.sliced().slice_with_length(0, bits.len().div_ceil(8));
        if array.data_type() == &DataType::Null {
            return self.nodes.push(ipc::FieldNode::new(rows as i64, rows as i64));
        }
        self.nodes.push(ipc::FieldNode::new(rows as i64, array.null_count() as i64));
        self.buffers.push(
            array
                .nulls()
                .filter(|nulls| nulls.null_count() > 0)
                .map_or_else(Buffer::default, |nulls| bits(nulls.inner())),
        );
        match array.data_type() {
            DataType::Boolean => self.buffers.push(bits(array.as_boolean().values())),
            DataType::Utf8 => self.bytes(array.as_string::<i32>().offsets(), array.as_string::<i32>().values()),
            DataType::LargeUtf8 => self.bytes(array.as_string::<i64>().offsets(), array.as_string::<i64>().values()),
            DataType::Binary => self.bytes(array.as_binary::<i32>().offsets(), array.as_binary::<i32>().values()),
            DataType::LargeBinary => self.bytes(array.as_binary::<i64>().offsets(), array.as_binary::<i64>().values()),
            DataType::List(_) => self.list(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
            DataType::LargeList(_) => self.list(array.as_list::<i64>().offsets(), array.as_list::<i64>().values()),
            DataType::Map(..) => self.list(array.as_map().offsets(), array.as_map().entries()),
            DataType::FixedSizeList(_, length) => {
                self.add(&array.as_fixed_size_list().values().slice(0, rows * *length as usize))
            }
            DataType::Struct(_) => array.as_struct().columns().iter().for_each(|field| self.add(field)),
            DataType::Dictionary(..) => {
                self.is_special = true;
                self.add(array.as_any_dictionary().keys());
                self.add(array.as_any_dictionary().values());
            }
            other => match (other.primitive_width(), other) {
                (Some(width), _) => self.fixed(array, width),
                (None, DataType::FixedSizeBinary(width)) => self.fixed(array, *width as usize),
                _ => (self.is_special, self.special_bytes) = (true, self.special_bytes + 16 * rows),
            },
        }
    }

    fn fixed(&mut self, array: &dyn Array, width: usize) {
        let data = array.to_data();
        self.buffers.push(data.buffers()[0].slice_with_length(data.offset() * width, array.len() * width));
    }

    fn size(&self) -> usize {
        let buffers: usize = self.buffers.iter().map(|buffer| buffer.len().next_multiple_of(ALIGNMENT) + 16).sum();
        buffers + 16 * self.nodes.len() + self.special_bytes + 256
    }

    fn into_message(self, rows: usize) -> Message {
        let mut places = Vec::new();
        let mut body = Vec::new();
        let mut offset = 0;
        for buffer in self.buffers {
            let length = buffer.len();
            places.push(ipc::Buffer::new(offset as i64, length as i64));
            body.extend(
                [Bytes::from_owner(Shared(buffer)), padding(length)].into_iter().filter(|piece| !piece.is_empty()),
            );
            offset += length.next_multiple_of(ALIGNMENT);
        }
        let mut builder = flatbuffers::FlatBufferBuilder::new();
        let nodes = Some(builder.create_vector(&self.nodes));
        let buffers = Some(builder.create_vector(&places));
        let batch = ipc::RecordBatch::create(
            &mut builder,
            &ipc::RecordBatchArgs { length: rows as i64, nodes, buffers, ..Default::default() },
        );
        let version = MetadataVersion::V5;
        let header_type = ipc::MessageHeader::RecordBatch;
        let header = Some(batch.as_union_value());
        let message = ipc::Message::create(
            &mut builder,
            &ipc::MessageArgs { version, header_type, header, bodyLength: offset as i64, custom_metadata: None },
        );
        builder.finish(message, None);
        Message { header: Bytes::copy_from_slice(builder.finished_data()), body }
    }
}

/// Turns the batches of one result into messages of a bounded size.
pub struct Encoder {
    options: IpcWriteOptions,
    is_compressed: bool,
    dictionaries: DictionaryTracker,
    context: CompressionContext,
    most_bytes: usize,
}

/// A slice of a dictionary column still has the whole dictionary.
fn without_unused_values(batch: RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| match column
        .as_any_dictionary_opt()
        .filter(|dictionary| dictionary.values().len() > column.len())
    {
        Some(_) => arrow::compute::cast(
            &arrow::compute::cast(column, column.as_any_dictionary().values().data_type())?,
            column.data_type(),
        ),
        None => Ok(Arc::clone(column)),
    };
    crate::model::types::conform(
        &batch.columns().iter().map(compact).collect::<Result<Vec<_>, _>>()?,
        batch.num_rows(),
        batch.schema_ref(),
    )
}

impl Encoder {
    pub fn new(compression: Option<CompressionType>, most_bytes: usize) -> Result<Self> {
        let options =
            IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?.try_with_compression(compression)?;
        Ok(Self {
            options,
            is_compressed: compression.is_some(),
            dictionaries: DictionaryTracker::new(false),
            context: Default::default(),
            most_bytes,
        })
    }

    pub fn schema(&mut self, schema: &Schema) -> Message {
        IpcDataGenerator::default()
            .schema_to_bytes_with_dictionary_tracker(schema, &mut self.dictionaries, &self.options)
            .into()
    }

    pub fn batch(&mut self, batch: &RecordBatch, messages: &mut Vec<Message>) -> Result<()> {
        let rows = batch.num_rows();
        let mut layout = BodyLayout::default();
        batch.columns().iter().for_each(|column| layout.add(column));
        if layout.size() > self.most_bytes && rows > 1 {
            // Rows differ in size, so each part is measured again.
            let step = rows.div_ceil(layout.size().div_ceil(self.most_bytes / 4 * 3 + 1).max(2));
            return (0..rows).step_by(step).try_for_each(|start| {
                self.batch(&without_unused_values(batch.slice(start, step.min(rows - start)))?, messages)
            });
        }
        if layout.is_special || self.is_compressed {
            let is_oversized = layout.size() > self.most_bytes;
            let batch = &if is_oversized { without_unused_values(batch.clone())? } else { batch.clone() };
            let (dictionaries, data) =
                IpcDataGenerator::default().encode(batch, &mut self.dictionaries, &self.options, &mut self.context)?;
            messages.extend(dictionaries.into_iter().chain([data]).map(Message::from));
        } else {
            messages.push(layout.into_message(rows));
        }
        Ok(())
    }
}
