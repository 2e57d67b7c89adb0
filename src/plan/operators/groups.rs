//! Numbers the distinct rows of some columns. Each row is packed into a few words, which are quick to hash and compare.

use std::ops::{Range, RangeInclusive};

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::error::Result;

use super::direct::Direct;
use super::slots::{RUN_ROWS, SEED, Slots};
use super::texts::Texts;

/// Each has a bit in the word that marks NULLs.
const MOST_COLUMNS: usize = 64;
/// Places for each key, up to which a [`Direct`] is begun, and beyond which it is given up.
const DENSE: u64 = 12;
const SPARSE: u64 = 32;

/// From a row's words to its number.
enum Index {
    Hashed(Slots),
    Direct(Direct),
}

/// Where a column lies in a row's words. One of 128 bits takes the next word too.
struct Field {
    data_type: DataType,
    word: usize,
    shift: u32,
    bits: u32,
    texts: Option<Texts>,
}

fn bits_of(of: &DataType) -> Option<u32> {
    match of.primitive_width() {
        Some(bytes @ (1 | 2 | 4 | 8)) => Some(8 * bytes as u32),
        _ if matches!(of, DataType::Decimal128(..)) => Some(128),
        _ if *of == DataType::Boolean => Some(1),
        _ => Texts::is_for(of).then_some(64),
    }
}

/// The distinct rows so far. Floats go by their bits, as in DataFusion: the dialect has made them canonical.
pub struct Groups {
    fields: Vec<Field>,
    /// The words of a row. The last marks its NULLs, once any have come.
    width: usize,
    marks_nulls: bool,
    keys: Vec<u64>,
    index: Index,
    /// Of the keys so far. None once they may not have a [`Direct`].
    extent: Option<RangeInclusive<u64>>,
}

impl Groups {
    pub fn takes(types: &[DataType]) -> bool {
        (1..=MOST_COLUMNS).contains(&types.len()) && types.iter().all(|of| bits_of(of).is_some())
    }

    /// For types that it [`Self::takes`].
    pub fn new(types: &[DataType]) -> Self {
        let mut used_bits: Vec<u32> = Vec::new();
        let field = |data_type: &DataType| {
            let bits = bits_of(data_type).unwrap_or(64);
            let word = used_bits.iter().position(|used| used + bits <= 64).unwrap_or(used_bits.len());
            used_bits.resize(used_bits.len().max(word + bits.div_ceil(64) as usize), 0);
            let shift = used_bits[word];
            used_bits[word..][..bits.div_ceil(64) as usize].iter_mut().for_each(|used| *used += bits.min(64));
            Field { data_type: data_type.clone(), word, shift, bits, texts: Texts::is_for(data_type).then(Texts::new) }
        };
        let fields = types.iter().map(field).collect();
        let width = used_bits.len();
        let extent = (width == 1).then_some(RangeInclusive::new(u64::MAX, 0));
        Self { fields, width, marks_nulls: false, keys: Vec::new(), index: Index::Hashed(Slots::default()), extent }
    }

    pub fn count(&self) -> usize {
        self.keys.len() / self.width
    }

    pub fn bytes(&self) -> usize {
        let texts = self.fields.iter().filter_map(|field| field.texts.as_ref()).map(Texts::bytes);
        let index = match &self.index {
            Index::Hashed(slots) => slots.bytes(),
            Index::Direct(direct) => direct.bytes(),
        };
        index + self.keys.capacity() * size_of::<u64>() + texts.sum::<usize>()
    }

    /// From now on it uses a hash table, which may be smaller. False if it had one already.
    pub fn hash_always(&mut self) -> bool {
        self.extent = None;
        self.hash()
    }

    fn hash(&mut self) -> bool {
        if matches!(self.index, Index::Hashed(_)) {
            return false;
        }
        // The array is freed first.
        self.index = Index::Hashed(Slots::default());
        let mut slots = Slots::default();
        slots.reserve(self.keys.len());
        let seed = *SEED;
        for key in &self.keys {
            slots.find_or_add(hashed(&[*key], false, seed), |_| false);
        }
        self.index = Index::Hashed(slots);
        true
    }

    /// Chooses the index by how close together the keys will be, with these rows.
    fn prepare_for(&mut self, rows: &[u64]) {
        let Some(extent) = &mut self.extent else { return };
        let widen = |(least, greatest): (u64, u64), key: &u64| (least.min(*key), greatest.max(*key));
        let (least, greatest) = rows.iter().fold((*extent.start(), *extent.end()), widen);
        *extent = least..=greatest;
        let places_each = (greatest - least) / (self.keys.len() + rows.len()) as u64;
        match &mut self.index {
            Index::Direct(direct) if places_each <= SPARSE => direct.cover(extent, &self.keys),
            Index::Direct(_) => _ = self.hash(),
            Index::Hashed(_) if places_each <= DENSE => self.index = Index::Direct(Direct::new(extent, &self.keys)),
            Index::Hashed(_) => {}
        }
    }

    /// Sets `numbers` to each row's group. New groups get the next numbers.
    pub fn assign(&mut self, columns: &[ArrayRef], numbers: &mut Vec<usize>) -> Result<()> {
        numbers.clear();
        if columns[0].is_empty() {
            return Ok(());
        }
        if !self.marks_nulls && columns.iter().any(|column| column.null_count() > 0) {
            self.hash_always();
            self.keys = self.keys.chunks(self.width).flat_map(|key| key.iter().copied().chain([0])).collect();
            self.width += 1;
            self.marks_nulls = true;
        }
        let rows = self.packed(columns)?;
        self.prepare_for(&rows);
        // A width that is known when compiling unrolls the loops over a row's words.
        match self.width {
            1 => self.look_up(&rows, 1, numbers),
            2 => self.look_up(&rows, 2, numbers),
            3 => self.look_up(&rows, 3, numbers),
            width => self.look_up(&rows, width, numbers),
        }
        Ok(())
    }

    fn packed(&mut self, columns: &[ArrayRef]) -> Result<Vec<u64>> {
        let width = self.width;
        let mut rows = vec![0; width * columns[0].len()];
        for (position, (field, column)) in self.fields.iter_mut().zip(columns).enumerate() {
            field.pack(column, &mut rows, width)?;
            let Some(valid) = column.nulls().filter(|valid| valid.null_count() > 0) else { continue };
            for row in (!valid.inner()).set_indices() {
                let row = &mut rows[row * width..][..width];
                row[field.word] &= !(field.mask() << field.shift);
                row[field.word + 1..][..field.bits as usize / 128].fill(0);
                row[width - 1] |= 1 << position;
            }
        }
        Ok(rows)
    }

    #[inline(always)]
    fn look_up(&mut self, rows: &[u64], width: usize, numbers: &mut Vec<usize>) {
        let Self { keys, index, marks_nulls, .. } = self;
        let slots = match index {
            Index::Hashed(slots) => slots,
            Index::Direct(direct) => return direct.look_up(rows, keys, numbers),
        };
        slots.reserve(rows.len() / width);
        let seed = *SEED;
        let mut hashes = [0; RUN_ROWS];
        for run in rows.chunks(RUN_ROWS * width) {
            let hashes = &mut hashes[..run.len() / width];
            for (hash, row) in hashes.iter_mut().zip(run.chunks_exact(width)) {
                *hash = hashed(row, *marks_nulls, seed);
            }
            slots.warm(hashes, |number| keys[number * width]);
            for (hash, row) in hashes.iter().zip(run.chunks_exact(width)) {
                let is_same = |number: usize| keys[number * width..][..width].iter().zip(row).all(|(a, b)| a == b);
                let known = slots.find_or_add(*hash, is_same);
                if known.is_none() {
                    keys.extend_from_slice(row);
                }
                numbers.push(known.unwrap_or(slots.count - 1));
            }
        }
    }

    /// The columns of these groups.
    pub fn columns(&self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        let rows = self.keys[groups.start * self.width..groups.end * self.width].chunks_exact(self.width);
        let column = |(position, field): (usize, &Field)| {
            let is_valid = |row: &[u64]| row[self.width - 1] >> position & 1 == 0;
            let valid = self.marks_nulls.then(|| rows.clone().map(is_valid).collect::<NullBuffer>());
            field.unpacked(rows.clone(), valid.filter(|valid| valid.null_count() > 0))
        };
        self.fields.iter().enumerate().map(column).collect()
    }
}

/// A row without NULLs has the hash that it had before there was a word for them.
#[inline(always)]
fn hashed(row: &[u64], marks_nulls: bool, seed: u64) -> u32 {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, word: &u64| {
        let product = u128::from(hash ^ word) * ODD;
        product as u64 ^ (product >> 64) as u64
    };
    let (last, first) = row.split_last().unwrap_or((&0, &[]));
    let hash = first.iter().fold(seed, mix);
    let hash = if marks_nulls { mix(hash, last) } else { mix(mix(hash, last), &0) };
    (hash >> 32) as u32
}

impl Field {
    fn mask(&self) -> u64 {
        u64::MAX >> (64 - self.bits.min(64))
    }

    fn pack(&mut self, column: &ArrayRef, rows: &mut [u64], width: usize) -> Result<()> {
        let Self { word, shift, .. } = *self;
        if let Some(texts) = &mut self.texts {
            return texts.encode(column, |row, value| rows[row * width + word] = value);
        }
        fn put<T: Into<u64>>(rows: &mut [u64], width: usize, word: usize, shift: u32, values: impl Iterator<Item = T>) {
            rows.chunks_exact_mut(width).zip(values).for_each(|(row, value)| row[word] |= value.into() << shift);
        }
        let data = column.to_data();
        match self.bits {
            1 => put(rows, width, word, shift, column.as_boolean().values().iter()),
            8 => put(rows, width, word, shift, data.buffer::<u8>(0).iter().copied()),
            16 => put(rows, width, word, shift, data.buffer::<u16>(0).iter().copied()),
            32 => put(rows, width, word, shift, data.buffer::<u32>(0).iter().copied()),
            64 => put(rows, width, word, 0, data.buffer::<u64>(0).iter().copied()),
            _ => {
                put(rows, width, word, 0, data.buffer::<i128>(0).iter().map(|value| *value as u64));
                put(rows, width, word + 1, 0, data.buffer::<i128>(0).iter().map(|value| (value >> 64) as u64));
            }
        }
        Ok(())
    }

    fn unpacked<'r>(
        &self,
        rows: impl ExactSizeIterator<Item = &'r [u64]>,
        valid: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        fn buffer<T: ArrowNativeType>(values: impl Iterator<Item = T>) -> Buffer {
            Buffer::from_vec(values.collect())
        }
        let count = rows.len();
        let own = |row: &[u64]| row[self.word] >> self.shift & self.mask();
        if let Some(texts) = &self.texts {
            let is_valid = |row: usize| valid.as_ref().is_none_or(|valid| valid.is_valid(row));
            return texts
                .decode(rows.enumerate().map(|(row, words)| is_valid(row).then(|| own(words))), &self.data_type);
        }
        let values = match self.bits {
            1 => return Ok(std::sync::Arc::new(BooleanArray::new(rows.map(|row| own(row) == 1).collect(), valid))),
            8 => buffer(rows.map(|row| own(row) as u8)),
            16 => buffer(rows.map(|row| own(row) as u16)),
            32 => buffer(rows.map(|row| own(row) as u32)),
            64 => buffer(rows.map(own)),
            _ => buffer(rows.map(|row| i128::from(row[self.word + 1] as i64) << 64 | i128::from(own(row)))),
        };
        Ok(make_array(ArrayData::builder(self.data_type.clone()).len(count).add_buffer(values).nulls(valid).build()?))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn numbers_stay_as_the_keys_spread_gather_and_turn_null() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let mut groups = Groups::new(&[DataType::Int64]);
            let mut known = HashMap::new();
            let mut numbers = Vec::new();
            let middle = *[0, 5000, -5000, i64::MAX - 5000, i64::MIN].choose(&mut random).expect("one");
            for _ in 0..12 {
                let reach = 1 << random.random_range(0..13);
                let nulls = if random.random_bool(0.03) { 0.1 } else { 0.0 };
                let rows = random.random_range(0..200);
                let key =
                    |_| (!random.random_bool(nulls)).then(|| middle.wrapping_add(random.random_range(-reach..reach)));
                let keys: Vec<_> = (0..rows).map(key).collect();
                groups.assign(&[Arc::new(Int64Array::from(keys.clone()))], &mut numbers).expect("numbers");
                let number = |key| {
                    let next = known.len();
                    *known.entry(key).or_insert(next)
                };
                assert_eq!(numbers, keys.into_iter().map(number).collect::<Vec<_>>());
                assert_eq!(groups.count(), known.len());
            }
        }
    }
}
