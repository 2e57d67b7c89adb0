//! A hash table that numbers keys in the order in which they first come. The keys themselves are kept by its user.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::sync::LazyLock;

/// Nobody can choose keys that collide without knowing it.
pub static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
/// Its numbers and hashes have 32 bits.
pub const MOST_KEYS: usize = 1 << 30;
/// So many rows are looked up between two calls of [`Slots::warm`].
pub const RUN_ROWS: usize = 256;
/// A table of more keys is mostly outside the processor's caches.
const CACHED_KEYS: usize = 1 << 13;

/// Open addressing. A slot has a key's hash above its number plus one, or is zero.
#[derive(Default)]
pub struct Slots {
    slots: Vec<u64>,
    pub count: usize,
}

impl Slots {
    /// By the hash's high bits, so that growing moves the slots in their order.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// Makes room for so many new keys.
    pub fn reserve(&mut self, more: usize) {
        let wanted = (2 * (self.count + more)).next_power_of_two();
        if wanted <= self.slots.len() {
            return;
        }
        for slot in std::mem::replace(&mut self.slots, vec![0; wanted]).into_iter().filter(|slot| *slot != 0) {
            let mut place = self.home((slot >> 32) as u32);
            while self.slots[place] != 0 {
                place = (place + 1) & (wanted - 1);
            }
            self.slots[place] = slot;
        }
    }

    /// Reads the slots of these hashes and, through `read_key`, their keys. No read waits for another, so the
    /// processor fetches them side by side, and the lookups that follow find them at hand.
    #[inline]
    pub fn warm(&self, hashes: &[u32], read_key: impl Fn(usize) -> u64) {
        if self.count < CACHED_KEYS {
            return;
        }
        let mut numbers = [0; RUN_ROWS];
        for (number, hash) in numbers.iter_mut().zip(hashes) {
            let slot = self.slots[self.home(*hash)];
            *number = (slot as u32).wrapping_sub(1) * u32::from((slot >> 32) as u32 == *hash && slot != 0);
        }
        black_box(numbers.iter().fold(0, |all, number| all ^ read_key(*number as usize)));
    }

    /// The number of the key with this hash for which `is_same` holds, or else None, after giving it the next number.
    #[inline]
    pub fn find_or_add(&mut self, hash: u32, is_same: impl Fn(usize) -> bool) -> Option<usize> {
        let mut place = self.home(hash);
        loop {
            let slot = self.slots[place];
            if slot == 0 {
                self.count += 1;
                self.slots[place] = u64::from(hash) << 32 | self.count as u64;
                return None;
            }
            let number = slot as u32 as usize - 1;
            if (slot >> 32) as u32 == hash && is_same(number) {
                return Some(number);
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
