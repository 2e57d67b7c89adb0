//! Decoded blocks of columns. A full cache keeps a new block only if it is read again soon, so one large scan does not
//! flush what is used often.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, make_array};
use quick_cache::sync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, Weighter};

use crate::error::{Error, Result};
use crate::metrics::{CacheCounters, METRICS};
use crate::model::types::copied;
use crate::model::whole::extent;
use crate::resources;

/// The cache remembers the keys of about half as many dropped blocks as it holds of this size.
const USUAL_BLOCK_BYTES: usize = 64 << 10;
/// Each part of the cache has a lock of its own, and takes no block that is larger than itself.
const PART_BYTES: usize = 256 << 20;

/// A column's key, and a range of rows in its fragment.
pub type Key = (u128, u32, u32);

/// A decoder may return a slice of a whole page, or a few rows in a buffer for thousands.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    let data = array.to_data();
    if !data.get_slice_memory_size().is_ok_and(|needed| array.get_array_memory_size() > needed + needed / 2 + 4096) {
        return array.clone();
    }
    make_array(copied(&data))
}

/// What a block of whole numbers holds.
#[derive(Clone)]
pub struct Zone {
    pub values: RangeInclusive<i128>,
    pub has_nulls: bool,
}

#[derive(Clone)]
struct Entry {
    array: ArrayRef,
    /// Worked out when a filter first asks.
    zone: Arc<OnceLock<Option<Zone>>>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, _: &Key, block: &Entry) -> u64 {
        block.bytes as u64
    }
}

impl Lifecycle<Key, Entry> for ByBytes {
    type RequestState = ();

    fn begin_request(&self) {}

    /// A cached block is no statement's, neither that which read it nor that which frees it.
    fn on_evict(&self, (): &mut (), _: Key, block: Entry) {
        resources::count(block.bytes as isize);
    }
}

/// Blocks of columns, by their bytes in memory.
pub struct DecodedCache {
    blocks: Cache<Key, Entry, ByBytes, quick_cache::DefaultHashBuilder, ByBytes>,
    capacity: u64,
    /// How often a few rows were read lately from a block, or from a row on.
    touched: Cache<Key, u32>,
    counters: CacheCounters,
    name: &'static str,
}

impl DecodedCache {
    pub fn new(name: &'static str, bytes: usize) -> Result<Self> {
        let options = OptionsBuilder::new()
            .weight_capacity(bytes as u64)
            .estimated_items_capacity((bytes / USUAL_BLOCK_BYTES).max(64))
            .shards((bytes / PART_BYTES).clamp(1, 64))
            .build()
            .map_err(Error::internal)?;
        Ok(Self {
            blocks: Cache::with_options(options, ByBytes, Default::default(), ByBytes),
            capacity: bytes as u64,
            touched: Cache::new(100_000),
            counters: CacheCounters::of(name),
            name,
        })
    }

    pub fn is_on(&self) -> bool {
        self.capacity > 0
    }

    pub fn get(&self, key: &Key) -> Option<ArrayRef> {
        let found = self.blocks.get(key);
        self.counters.record(found.is_some());
        found.map(|block| block.array)
    }

    pub fn zone(&self, key: &Key) -> Option<Zone> {
        let Entry { array, zone, .. } = self.blocks.get(key)?;
        zone.get_or_init(|| Some(Zone { values: extent(&array)?, has_nulls: array.null_count() > 0 })).clone()
    }

    pub fn insert(&self, key: Key, array: &ArrayRef) {
        let array = compact(array);
        let bytes = array.get_array_memory_size() + 256;
        resources::count(-(bytes as isize));
        self.blocks.insert(key, Entry { array, zone: Arc::default(), bytes });
    }

    pub fn clear(&self) {
        self.blocks.clear();
    }

    /// Notes a read of a few rows, and says whether the whole block is now worth decoding: when the same row is wanted
    /// again, or when reads of single rows have cost about as much as the block would.
    pub fn is_wanted_whole(&self, block: Key, first_row: u32) -> bool {
        const READS_WORTH_A_BLOCK: u32 = 8;
        if self.capacity < 64 << 20 || self.blocks.weight() >= self.capacity / 4 * 3 {
            return false;
        }
        let touch = |key: Key| {
            let count = self.touched.get(&key).unwrap_or(0) + 1;
            self.touched.insert(key, count);
            count
        };
        touch((block.0, first_row, first_row)) > 1 || touch(block) >= READS_WORTH_A_BLOCK
    }

    pub fn publish_metrics(&self) {
        METRICS.cache_bytes.with_label_values(&[self.name]).set(self.blocks.weight() as i64);
    }
}
