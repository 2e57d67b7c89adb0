//! Our IPC encoder against Arrow's reader, on random slices of random columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, FixedSizeListArray, Int32Array, ListArray, RecordBatch, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field};
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use rand::prelude::*;

use super::encode::Encoder;
use super::pump::stream_bytes;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Always a slice of a longer array, since offsets are what an encoder gets wrong.
fn column(random: &mut StdRng, rows: usize, depth: usize) -> Outcome<ArrayRef> {
    use DataType as T;
    let skipped = random.random_range(0..10);
    let all = skipped + rows + random.random_range(0..3);
    let nulls = random.random_bool(0.7).then(|| NullBuffer::from_iter((0..all).map(|_| random.random_bool(0.8))));
    let item = |values: &ArrayRef| Arc::new(Field::new_list_field(values.data_type().clone(), true));
    let array: ArrayRef = match random.random_range(0..if depth == 0 { 3 } else { 6 }) {
        0 => Arc::new(BooleanArray::new((0..all).map(|_| random.random::<bool>()).collect(), nulls)),
        1 | 2 => {
            let numbers = Int32Array::new((0..all).map(|_| random.random_range(0..100_000)).collect(), nulls);
            let words = T::Dictionary(T::Int32.into(), T::Utf8.into());
            let types =
                [T::Int32, T::Float64, T::Decimal128(12, 2), T::Utf8, T::LargeUtf8, T::Binary, T::Date32, words];
            cast(&numbers, types.choose(random).ok_or("no type")?)?
        }
        3 => {
            let offsets = OffsetBuffer::<i32>::from_lengths((0..all).map(|_| random.random_range(0..4)));
            let values = column(random, offsets[all] as usize, depth - 1)?;
            Arc::new(ListArray::try_new(item(&values), offsets, values, nulls)?)
        }
        4 => {
            let values = column(random, 3 * all, depth - 1)?;
            Arc::new(FixedSizeListArray::try_new(item(&values), 3, values, nulls)?)
        }
        _ => {
            let values = column(random, all, depth - 1)?;
            Arc::new(StructArray::try_new([item(&values)].into(), vec![values], nulls)?)
        }
    };
    Ok(array.slice(skipped, rows))
}

#[test]
fn arrow_reads_what_we_encode() -> Outcome<()> {
    for seed in 0..500 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = random.random_range(0..80);
        let columns = [("a", column(random, rows, 3)?), ("b", column(random, rows, 1)?)];
        let batch = RecordBatch::try_from_iter(columns)?;
        let compression = random.random_bool(0.1).then_some(CompressionType::LZ4_FRAME);
        let mut encoder = Encoder::new(compression, if random.random() { 1024 } else { 1 << 20 })?;
        let mut messages = vec![encoder.schema(batch.schema_ref())];
        encoder.batch(&batch, &mut messages)?;
        let stream: Vec<u8> = messages.into_iter().flat_map(stream_bytes).collect();
        let read = StreamReader::try_new(&stream[..], None)?.collect::<Result<Vec<_>, _>>()?;
        assert_eq!(concat_batches(batch.schema_ref(), &read)?, batch, "seed {seed}");
    }
    Ok(())
}
