//! Decoded blocks of columns. Admission goes by frequency, so one large scan does not flush what is used often.

use arrow::array::{Array, ArrayRef, MutableArrayData, make_array};
use moka::sync::Cache;

use crate::metrics::{CacheCounters, METRICS};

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
    /// Blocks from which a few rows were read lately.
    touched: Cache<Key, ()>,
    counters: CacheCounters,
    name: &'static str,
}

impl DecodedCache {
    pub fn new(name: &'static str, bytes: usize) -> Self {
        let blocks = Cache::builder().max_capacity(bytes as u64).weigher(|_, (_, weight): &(_, u32)| *weight);
        Self {
            blocks: (bytes > 0).then(|| blocks.build()),
            capacity: bytes as u64,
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
        let array = compact(array);
        let weight = u32::try_from(array.get_array_memory_size() + 256).unwrap_or(u32::MAX);
        blocks.insert(key, (array, weight));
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
