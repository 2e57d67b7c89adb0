//! A word of 64 bits for each text, which is the same exactly where the texts are. A short one is its own word.

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, LargeBinaryBuilder};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType};
use datafusion::error::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::slots::{RUN_ROWS, SEED, Slots};
use crate::model::text::first_word;
use crate::model::types::strict_cast;

/// The word's last byte is the length of a short text, or this mark above the number of a long one.
const LONG: u64 = 0xff << 56;
const SHORT_BYTES: usize = 7;

/// The long texts that have been seen.
pub struct Texts {
    slots: Slots,
    bytes: Vec<u8>,
    /// Where each starts, and then the end.
    starts: Vec<usize>,
}

impl Texts {
    pub fn new() -> Self {
        Self { slots: Slots::default(), bytes: Vec::new(), starts: vec![0] }
    }

    pub fn is_for(of: &DataType) -> bool {
        use DataType as T;
        of.is_string() || matches!(of, T::Binary | T::LargeBinary | T::BinaryView)
    }

    /// Gives `put` each row and its word.
    pub fn encode(&mut self, texts: &ArrayRef, put: impl FnMut(usize, u64)) -> Result<()> {
        match texts.data_type() {
            DataType::Utf8 => self.encode_each(texts.as_string::<i32>(), put),
            DataType::Binary => self.encode_each(texts.as_binary::<i32>(), put),
            _ => self.encode_each(cast(texts, &DataType::LargeBinary)?.as_binary::<i64>(), put),
        }
        Ok(())
    }

    fn encode_each<T: ByteArrayType>(&mut self, texts: &GenericByteArray<T>, mut put: impl FnMut(usize, u64)) {
        let data = texts.value_data();
        let offsets = texts.value_offsets();
        let mut long_rows = Vec::new();
        for (row, ends) in offsets.windows(2).enumerate() {
            let start = ends[0].as_usize();
            let length = ends[1].as_usize() - start;
            if length > SHORT_BYTES {
                long_rows.push(row);
                continue;
            }
            put(row, first_word(data, start, length) | (length as u64) << 56);
        }
        let text = |row: usize| &data[offsets[row].as_usize()..offsets[row + 1].as_usize()];
        let seed = *SEED;
        let hashes: Vec<_> = long_rows.iter().map(|row| xxh3_64_with_seed(text(*row), seed) as u32).collect();
        self.slots.reserve(long_rows.len());
        let Self { slots, bytes, starts } = self;
        for (rows, hashes) in long_rows.chunks(RUN_ROWS).zip(hashes.chunks(RUN_ROWS)) {
            slots.warm(hashes, |number| bytes[starts[number]].into());
            for (row, hash) in rows.iter().zip(hashes) {
                let text = text(*row);
                let known = slots.find_or_add(*hash, |number| bytes[starts[number]..starts[number + 1]] == *text);
                if known.is_none() {
                    bytes.extend_from_slice(text);
                    starts.push(bytes.len());
                }
                put(*row, LONG | known.unwrap_or(slots.count - 1) as u64);
            }
        }
    }

    pub fn decode(&self, words: impl ExactSizeIterator<Item = Option<u64>>, to: &DataType) -> Result<ArrayRef> {
        let mut texts = LargeBinaryBuilder::with_capacity(words.len(), 8 * words.len());
        for word in words {
            match word {
                Some(word) if word >= LONG => {
                    let number = (word - LONG) as usize;
                    texts.append_value(&self.bytes[self.starts[number]..self.starts[number + 1]]);
                }
                Some(word) => texts.append_value(&word.to_le_bytes()[..(word >> 56) as usize]),
                None => texts.append_null(),
            }
        }
        let texts = texts.finish();
        if to.is_string() {
            return Ok(strict_cast(&strict_cast(&texts, &DataType::LargeUtf8)?, to)?);
        }
        Ok(strict_cast(&texts as &dyn Array, to)?)
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.bytes.capacity() + self.starts.capacity() * size_of::<usize>()
    }
}
