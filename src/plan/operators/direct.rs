//! Numbers keys of one word that lie close together, as ids do, by an array with a place for each. It needs no hashing,
//! and keys that come in order read it in order.

use std::ops::RangeInclusive;

/// A place has its key's number plus one, or is zero.
pub struct Direct {
    least: u64,
    places: Vec<u32>,
}

impl Direct {
    /// `keys` are in the order of their numbers, and lie in `extent`.
    pub fn new(extent: &RangeInclusive<u64>, keys: &[u64]) -> Self {
        let least = *extent.start();
        let mut places = vec![0; (extent.end() - least) as usize + 1];
        for (number, key) in (1..).zip(keys) {
            places[(key - least) as usize] = number;
        }
        Self { least, places }
    }

    /// Makes a place for each key of `extent`, with some to spare on the side that grows.
    pub fn cover(&mut self, extent: &RangeInclusive<u64>, keys: &[u64]) {
        let spare = (extent.end() - extent.start()) / 2;
        if *extent.start() < self.least {
            *self = Self::new(&(extent.start().saturating_sub(spare)..=*extent.end()), keys);
        }
        let needed = (extent.end() - self.least) as usize + 1;
        if needed > self.places.capacity() {
            self.places.reserve_exact(needed + spare as usize - self.places.len());
        }
        self.places.resize(needed.max(self.places.len()), 0);
    }

    /// Adds each row's number to `numbers`, and the new keys to `keys`.
    pub fn look_up(&mut self, rows: &[u64], keys: &mut Vec<u64>, numbers: &mut Vec<usize>) {
        let mut count = keys.len();
        keys.resize(count + rows.len(), 0);
        // Without a branch, which would often be mispredicted.
        numbers.extend(rows.iter().map(|key| {
            let place = &mut self.places[(key - self.least) as usize];
            let is_new = *place == 0;
            keys[count] = *key;
            count += usize::from(is_new);
            *place |= count as u32 * u32::from(is_new);
            *place as usize - 1
        }));
        keys.truncate(count);
    }

    pub fn bytes(&self) -> usize {
        self.places.capacity() * size_of::<u32>()
    }
}
