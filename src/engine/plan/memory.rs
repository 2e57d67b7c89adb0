//! The pool of query memory. It shares fairly, and lets an operator that has spilled all it can hold its next batch.

use datafusion::error::Result;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

const LARGEST_OVERDRAFT: usize = 128 << 20;
/// An aggregation that merges its spill files cannot spill again, and holds a batch of two of them at the least.
const LEAST_FOR_AGGREGATION: usize = 32 << 20;

#[derive(Debug)]
pub struct Pool {
    shares: FairSpillPool,
    bytes: usize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { shares: FairSpillPool::new(bytes), bytes }
    }

    /// Every operator that could spill has an equal share, used or not, so an aggregation's is often a small part of an
    /// idle pool. It may pass that while half the pool stays free, and once emptied may hold the rows it is spilling.
    fn lends_to_aggregation(&self, held: usize, additional: usize) -> bool {
        held < LEAST_FOR_AGGREGATION || self.reserved().saturating_add(additional) <= self.bytes / 2
    }
}

impl std::fmt::Display for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "query memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shares.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shares.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.shares.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, freed: usize) {
        self.shares.shrink(reservation, freed);
    }

    /// A refusal makes an operator spill. One that holds less than a few batches has nothing to spill, and would fail.
    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let consumer = reservation.consumer();
        let is_merge =
            ["ExternalSorterMerge", "SortPreservingMerge"].iter().any(|name| consumer.name().starts_with(name));
        let least_batches = if is_merge { 8 } else { usize::from(consumer.can_spill()) * 2 };
        let is_aggregation = consumer.can_spill() && consumer.name().starts_with("GroupedHashAggregate");
        let held = reservation.size();
        let is_overdraft = additional <= LARGEST_OVERDRAFT && held < additional.saturating_mul(least_batches);
        match self.shares.try_grow(reservation, additional) {
            Err(_) if is_overdraft || is_aggregation && self.lends_to_aggregation(held, additional) => {
                self.shares.grow(reservation, additional);
                Ok(())
            }
            result => result,
        }
    }

    fn reserved(&self) -> usize {
        self.shares.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shares.memory_limit()
    }
}
