//! Columns of chosen rows, from the cache or else by the cheaper of decoding whole blocks and taking single rows.

pub mod decode;
mod dictionaries;
pub mod widths;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, UInt64Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate, interleave, take};
use futures::{StreamExt, TryStreamExt};
use lance::dataset::rowids::{get_row_id_index, load_row_id_sequence};
use roaring::RoaringBitmap;

use super::cache::{Key, Zone, compact};
use super::layout::{MORSEL_BYTES, MOST_BLOCK_ROWS};
use super::{Layout, Reader, address};
use crate::error::{Error, Kind, Result};
use crate::snapshot::Snapshot;
use decode::{Wanted, unreadable};
use widths::SAMPLED_ROWS;

/// Below one row in this many, taking rows is cheaper than decoding their blocks.
const SPARSE: usize = 64;
/// The same for numbers, of which a take decodes a thousand for each that it keeps.
const SPARSE_NUMBERS: usize = 256;
const FRAGMENTS_AT_ONCE: usize = 16;

pub fn lost_row() -> Error {
    Error::new(Kind::CorruptData, "an index of the table names a row that does not exist; build it again")
}

/// Reads the rows of one snapshot by their positions.
#[derive(Clone)]
pub struct Rows {
    pub snapshot: Snapshot,
    pub layout: Arc<Layout>,
    pub reader: Arc<Reader>,
}

/// An aligned range of a fragment's rows, and which of them are chosen.
pub struct Block {
    pub range: Range<u32>,
    chosen: Chosen,
}

enum Chosen {
    All,
    Many(BooleanBuffer, FilterPredicate),
    /// Positions within the block.
    Few(UInt32Array),
}

impl Block {
    pub fn whole(range: Range<u32>) -> Self {
        Self { range, chosen: Chosen::All }
    }

    /// `offsets` rise, and lie in `range`.
    pub fn of(range: Range<u32>, offsets: impl Iterator<Item = u32>) -> Self {
        let within = UInt32Array::from_iter_values(offsets.map(|offset| offset - range.start));
        Self { chosen: if within.len() == range.len() { Chosen::All } else { Chosen::Few(within) }, range }
    }

    pub fn count(&self) -> usize {
        match &self.chosen {
            Chosen::All => self.range.len(),
            Chosen::Many(_, predicate) => predicate.count(),
            Chosen::Few(within) => within.len(),
        }
    }

    pub fn offsets(&self) -> Vec<u32> {
        let start = self.range.start;
        match &self.chosen {
            Chosen::All => self.range.clone().collect(),
            Chosen::Many(mask, _) => mask.set_indices_u32().map(|within| start + within).collect(),
            Chosen::Few(within) => within.values().iter().map(|within| start + within).collect(),
        }
    }

    fn pick(&self, whole: &ArrayRef) -> Result<ArrayRef> {
        Ok(match &self.chosen {
            Chosen::All => whole.clone(),
            Chosen::Many(_, predicate) => predicate.filter(whole)?,
            Chosen::Few(within) => take(whole, within, None)?,
        })
    }

    /// Keeps those of the chosen rows for which `keep` is set, also in the arrays that were read for them.
    pub fn narrow<'a>(&mut self, keep: BooleanBuffer, held: impl Iterator<Item = &'a mut ArrayRef>) -> Result<()> {
        let predicate = FilterBuilder::new(&BooleanArray::new(keep.clone(), None)).optimize().build();
        if predicate.count() == keep.len() {
            return Ok(());
        }
        for array in held {
            *array = predicate.filter(array)?;
        }
        if matches!(self.chosen, Chosen::All) {
            self.chosen = Chosen::Many(keep, predicate);
        } else {
            let offsets = self.offsets();
            *self = Self::of(self.range.clone(), keep.set_indices().map(|row| offsets[row]));
        }
        Ok(())
    }
}

impl Rows {
    /// With the deleted ones.
    pub fn table_rows(&self) -> usize {
        self.snapshot.dataset().fragments().iter().filter_map(|fragment| fragment.physical_rows).sum()
    }

    pub async fn physical_rows(&self, position: usize) -> Result<u32> {
        match self.snapshot.dataset().fragments()[position].physical_rows {
            Some(rows) => Ok(rows as u32),
            None => Ok(Box::pin(self.fragment(position).physical_rows()).await? as u32),
        }
    }

    pub async fn deleted(&self, position: usize) -> Result<Option<Arc<RoaringBitmap>>> {
        struct Deletions(Vec<tokio::sync::OnceCell<Arc<RoaringBitmap>>>);
        let fragments = self.snapshot.dataset().fragments();
        if fragments[position].deletion_file.is_none() {
            return Ok(None);
        }
        let all = self.snapshot.derived(|| Deletions(fragments.iter().map(|_| Default::default()).collect()));
        let load = async || {
            let vector = self.fragment(position).get_deletion_vector().await.map_err(|error| {
                unreadable(error.into()).context(format_args!("table {}", self.snapshot.table().name))
            })?;
            Ok::<_, Error>(Arc::new(vector.map(|vector| RoaringBitmap::from(vector.as_ref())).unwrap_or_default()))
        };
        all.0[position].get_or_try_init(|| Box::pin(load())).await.cloned().map(Some)
    }

    /// The offsets of the rows that are not deleted.
    pub async fn live(&self, position: usize) -> Result<RoaringBitmap> {
        let mut live = RoaringBitmap::new();
        live.insert_range(0..self.physical_rows(position).await?);
        if let Some(deleted) = self.deleted(position).await? {
            live -= deleted.as_ref();
        }
        Ok(live)
    }

    /// The ids of rows at rising offsets.
    pub async fn row_ids(&self, position: usize, offsets: &[u32]) -> Result<Vec<u64>> {
        let dataset = self.snapshot.dataset();
        let fragment = &dataset.fragments()[position];
        if !dataset.manifest().uses_stable_row_ids() {
            return Ok(offsets.iter().map(|offset| address(fragment.id, *offset)).collect());
        }
        let sequence = Box::pin(load_row_id_sequence(dataset, fragment)).await?;
        Ok(sequence.select(offsets.iter().map(|offset| *offset as usize)).collect())
    }

    /// Where the rows with these ids are, unless they are deleted.
    pub async fn addresses(&self, ids: &[u64]) -> Result<Vec<Option<u64>>> {
        Ok(match Box::pin(get_row_id_index(self.snapshot.dataset())).await? {
            Some(index) => index.get_many(ids)?.into_iter().map(|found| found.map(u64::from)).collect(),
            None => ids.iter().copied().map(Some).collect(),
        })
    }

    /// The same for rows that a search has found.
    pub async fn live_addresses(&self, ids: &[u64]) -> Result<Vec<u64>> {
        self.addresses(ids).await?.into_iter().map(|address| address.ok_or_else(lost_row)).collect()
    }

    pub(super) fn cache_key(&self, position: usize, column: usize, range: &Range<u32>) -> Key {
        (self.layout.key(&self.snapshot, position, column), range.start, range.end)
    }

    /// None unless the block is cached.
    pub(super) fn zone(&self, position: usize, column: usize, block: &Range<u32>) -> Option<Zone> {
        (column < self.layout.row_id() && self.reader.cache.is_on()).then_some(())?;
        self.reader.cache.zone(&self.cache_key(position, column, block))
    }

    async fn made_up(&self, position: usize, column: usize, block: &Block) -> Result<ArrayRef> {
        let offsets = block.offsets();
        let id = self.snapshot.dataset().fragments()[position].id;
        Ok(Arc::new(UInt64Array::from(if column == self.layout.row_id() {
            self.row_ids(position, &offsets).await?
        } else {
            offsets.into_iter().map(|offset| address(id, offset)).collect()
        })))
    }

    /// For each block, the columns of its chosen rows. The blocks rise and are `block_rows` long.
    pub async fn read(
        &self,
        position: usize,
        blocks: &[Block],
        block_rows: u32,
        columns: &[usize],
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let cache = &self.reader.cache;
        let mut found: Vec<Vec<Option<ArrayRef>>> = Vec::with_capacity(blocks.len());
        for block in blocks {
            let mut arrays = Vec::with_capacity(columns.len());
            for column in columns {
                let array = if *column >= self.layout.row_id() {
                    Some(self.made_up(position, *column, block).await?)
                } else if cache.is_on() {
                    let whole = cache.get(&self.cache_key(position, *column, &block.range));
                    whole.map(|whole| block.pick(&whole)).transpose()?
                } else {
                    None
                };
                arrays.push(array);
            }
            found.push(arrays);
        }
        let slots: Vec<_> =
            (0..columns.len()).filter(|slot| found.iter().any(|arrays| arrays[*slot].is_none())).collect();
        let missing: Vec<_> = slots.iter().map(|slot| columns[*slot]).collect();
        // Blobs are too large to keep, and are read for live rows only.
        let has_blobs = missing.iter().any(|column| self.layout.has_blobs[*column]);
        let are_numbers = missing.iter().all(|column| self.layout.data_type(*column).is_primitive());
        let sparse = if are_numbers { SPARSE_NUMBERS } else { SPARSE };
        let is_dense = |block: &Block| {
            let key = self.cache_key(position, missing[0], &block.range);
            let wanted_whole = || block.offsets().first().is_some_and(|first| cache.is_wanted_whole(key, *first));
            !has_blobs && (block.count().saturating_sub(1) * sparse + 1 >= block.range.len() || wanted_whole())
        };
        let incomplete = (0..blocks.len()).filter(|number| found[*number].iter().any(Option::is_none));
        let (mut dense, mut sparse): (Vec<_>, Vec<_>) = incomplete.partition(|number| is_dense(&blocks[*number]));
        // A block of large values that compress well is not decoded for the sake of some of its rows.
        let unwanted_rows: usize =
            dense.iter().map(|number| blocks[*number].range.len() - blocks[*number].count()).sum();
        if unwanted_rows > SAMPLED_ROWS as usize
            && unwanted_rows * Box::pin(self.large_row_bytes(position, &missing)).await? > 2 * MORSEL_BYTES
        {
            sparse.append(&mut dense);
            sparse.sort_unstable();
        }
        if !dense.is_empty() {
            let ranges: Vec<_> = dense.iter().map(|number| blocks[*number].range.clone()).collect();
            for (slot, arrays) in
                slots.iter().zip(self.decode(position, &missing, Wanted::Blocks(&ranges, block_rows)).await?)
            {
                for (number, whole) in dense.iter().zip(arrays) {
                    if cache.is_on() {
                        cache.insert(self.cache_key(position, columns[*slot], &blocks[*number].range), &whole);
                    }
                    found[*number][*slot] = Some(blocks[*number].pick(&whole)?);
                }
            }
        }
        if !sparse.is_empty() {
            let offsets: Vec<_> = sparse.iter().flat_map(|number| blocks[*number].offsets()).collect();
            for (slot, arrays) in slots.iter().zip(self.decode(position, &missing, Wanted::Offsets(&offsets)).await?) {
                let taken = compact(&arrays[0]);
                let mut start = 0;
                for number in &sparse {
                    found[*number][*slot] = Some(taken.slice(start, blocks[*number].count()));
                    start += blocks[*number].count();
                }
            }
        }
        Ok(found.into_iter().map(|arrays| arrays.into_iter().flatten().collect()).collect())
    }

    /// How many rows of these columns make a batch.
    pub fn batch_rows(&self, columns: &[usize]) -> usize {
        let fragments = self.snapshot.dataset().fragments().iter().take(64);
        fragments.map(|fragment| self.layout.block_rows(fragment, columns)).min().unwrap_or(MOST_BLOCK_ROWS) as usize
    }

    async fn take_from(&self, id: u64, addresses: &[u64], columns: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        let position = *self.layout.positions.get(&id).ok_or_else(lost_row)?;
        let rows = self.physical_rows(position).await?;
        if addresses.last().is_some_and(|last| *last as u32 >= rows) {
            return Err(lost_row());
        }
        let size = self.layout.block_rows(&self.snapshot.dataset().fragments()[position], columns);
        let block = |addresses: &[u64]| {
            let start = addresses[0] as u32 / size * size;
            Block::of(start..rows.min(start + size), addresses.iter().map(|address| *address as u32))
        };
        let blocks: Vec<_> =
            addresses.chunk_by(|left, right| *left as u32 / size == *right as u32 / size).map(block).collect();
        let mut arrays = Vec::new();
        for some in blocks.chunks(32) {
            arrays.extend(self.read(position, some, size, columns).await?);
        }
        Ok(arrays)
    }

    /// The columns of the live rows at these addresses, in their order.
    pub async fn take(&self, addresses: &[u64], columns: &[usize]) -> Result<Vec<ArrayRef>> {
        if addresses.is_empty() || columns.is_empty() {
            return Ok(columns.iter().map(|column| new_empty_array(self.layout.data_type(*column))).collect());
        }
        let mut sorted = addresses.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let reads: Vec<_> = sorted
            .chunk_by(|a, b| a >> 32 == b >> 32)
            .map(|some| self.take_from(some[0] >> 32, some, columns))
            .collect();
        let mut pieces: Vec<Vec<ArrayRef>> =
            futures::stream::iter(reads).buffered(FRAGMENTS_AT_ONCE).try_concat().await?;
        if pieces.len() == 1 && sorted == addresses {
            return Ok(pieces.remove(0));
        }
        let places =
            pieces.iter().enumerate().flat_map(|(piece, arrays)| (0..arrays[0].len()).map(move |row| (piece, row)));
        let places: Vec<_> = places.collect();
        let order: Vec<_> =
            addresses.iter().map(|address| places[sorted.partition_point(|other| other < address)]).collect();
        let gather = |slot: usize| {
            Ok(interleave(&pieces.iter().map(|arrays| arrays[slot].as_ref()).collect::<Vec<_>>(), &order)?)
        };
        (0..columns.len()).map(gather).collect()
    }
}
