//! Decoded blocks of columns. A full cache takes a block only at its second read, and then by frequency, so one large
//! scan does not flush what is used often.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, MutableArrayData, make_array};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::metrics::{CacheCounters, METRICS};
use crate::resources;

/// A full cache remembers one refused block for so many of its bytes: several times as many blocks as it holds.
const BYTES_PER_REFUSAL: usize = 16 << 10;

/// A column's key, and a range of rows in its fragment.
pub type Key = (u128, u32, u32);

/// A decoder may return a slice of a whole page, or a few rows in a buffer for thousands.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    let data = array.to_data();
    if !data.get_slice_memory_size().is_ok_and(|needed| array.get_array_memory_size() > needed + needed / 2 + 4096) {
        return array.clone();
    }
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.extend(0, 0, data.len());
    make_array(copy.freeze())
}

pub struct DecodedCache {
    blocks: Option<Cache<Key, (ArrayRef, u32)>>,
    capacity: u64,
    /// Unlike moka's own figure, this is never behind the inserts.
    held: Arc<AtomicU64>,
    /// Moka counts no reads until it is half full, so by itself it would let any new block push out the first ones.
    refused: Cache<Key, ()>,
    /// Blocks from which a few rows were read lately.
    touched: Cache<Key, ()>,
    counters: CacheCounters,
    name: &'static str,
}

impl DecodedCache {
    pub fn new(name: &'static str, bytes: usize) -> Self {
        let held = Arc::new(AtomicU64::new(0));
        let (freed, refusals) = (held.clone(), (bytes / BYTES_PER_REFUSAL).max(64) as u64);
        let blocks = Cache::<Key, (ArrayRef, u32)>::builder()
            .max_capacity(bytes as u64)
            .weigher(|_, (_, weight)| *weight)
            .eviction_listener(move |_, (_, weight), _| {
                freed.fetch_sub(weight.into(), Relaxed);
                // A cached block is no statement's, neither that which read it nor that which frees it.
                resources::count(weight as isize);
            });
        Self {
            blocks: (bytes > 0).then(|| blocks.build()),
            capacity: bytes as u64,
            held,
            refused: Cache::builder().max_capacity(refusals).eviction_policy(EvictionPolicy::lru()).build(),
            touched: Cache::new(50_000),
            counters: CacheCounters::of(name),
            name,
        }
    }

    pub fn is_on(&self) -> bool {
        self.blocks.is_some()
    }

    pub fn get(&self, key: &Key) -> Option<ArrayRef> {
        let found = self.blocks.as_ref()?.get(key);
        self.counters.record(found.is_some());
        found.map(|(array, _)| array)
    }

    pub fn insert(&self, key: Key, array: &ArrayRef) {
        let Some(blocks) = &self.blocks else { return };
        // The margin is for the inserts that are under way.
        let is_full = self.held.load(Relaxed) > self.capacity - self.capacity / 16;
        if is_full && self.refused.entry(key).or_default().is_fresh() {
            return;
        }
        let array = compact(array);
        let weight = u32::try_from(array.get_array_memory_size() + 256).unwrap_or(u32::MAX);
        self.held.fetch_add(weight.into(), Relaxed);
        resources::count(-(weight as isize));
        blocks.insert(key, (array, weight));
    }

    pub fn clear(&self) {
        if let Some(blocks) = &self.blocks {
            blocks.invalidate_all();
            blocks.run_pending_tasks();
        }
    }

    /// Notes a read of a few rows, and says whether the whole block is now worth decoding.
    pub fn is_wanted_whole(&self, key: Key) -> bool {
        let has_room = self.blocks.as_ref().is_some_and(|blocks| blocks.weighted_size() < self.capacity / 4 * 3);
        has_room && self.capacity >= 64 << 20 && !self.touched.entry(key).or_default().is_fresh()
    }

    pub fn publish_metrics(&self) {
        let bytes = self.blocks.as_ref().map_or(0, |blocks| {
            blocks.run_pending_tasks();
            blocks.weighted_size()
        });
        METRICS.cache_bytes.with_label_values(&[self.name]).set(bytes as i64);
    }
}
