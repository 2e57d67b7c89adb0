//! Query memory. It is shared between users first, and then between each user's operators.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

const LARGEST_OVERDRAFT: usize = 128 << 20;
/// An aggregation that merges its spill files cannot spill again, and holds a batch of two of them at the least.
const LEAST_FOR_AGGREGATION: usize = 32 << 20;
const LEAST_FOR_MERGE: usize = 16 << 20;
/// Failing an operator that holds less would free nothing worth having.
const LEAST_FOR_FIXED: usize = 1 << 20;
/// With less, a join would read its other side once for every few rows.
const LEAST_FOR_SPOOL: usize = 512 << 10;

// DataFusion tells its consumers apart only by their names.
const PARTITION_MERGE: &str = "SortPreservingMerge";
const RUN_MERGE: &str = "ExternalSorterMerge";
const UNGROUPED_AGGREGATION: &str = "AggregateStream";

/// What our own code reserves memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Work that fails if it is refused.
    Values,
    /// Rows on their way, of scans and writes. Beyond a quarter of a share they are refused, or taken all the same.
    Buffers,
    /// Rows that go to disk if they are refused. They leave room for the operators that cannot do that so cheaply.
    Spool,
}

impl Use {
    fn name(self) -> &'static str {
        match self {
            Self::Values => "values",
            Self::Buffers => "buffers",
            Self::Spool => "spool",
        }
    }

    /// An empty reservation in this pool.
    pub fn in_pool(self, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
        MemoryConsumer::new(self.name()).register(pool)
    }
}

/// What one user's statements hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Held {
    fixed: usize,
    buffers: usize,
    spillable: usize,
    /// By the merges of sorts, which end by themselves.
    merging: usize,
    /// The operators that could spill.
    spillers: usize,
}

impl Held {
    fn total(&self) -> usize {
        self.fixed + self.buffers + self.spillable + self.merging
    }

    fn of(&mut self, consumer: &MemoryConsumer) -> &mut usize {
        if consumer.can_spill() {
            &mut self.spillable
        } else if consumer.name() == Use::Buffers.name() {
            &mut self.buffers
        } else if [PARTITION_MERGE, RUN_MERGE].iter().any(|name| consumer.name().starts_with(name)) {
            &mut self.merging
        } else {
            &mut self.fixed
        }
    }

    fn grants(&self, share: usize, reservation: &MemoryReservation, additional: usize) -> bool {
        let consumer = reservation.consumer();
        let own = reservation.size();
        let wanted = own.saturating_add(additional);
        let for_operators = share - self.buffers.min(share / 4);
        let all_operators = (self.fixed + self.spillable + self.merging).saturating_add(additional);
        if consumer.name() == Use::Buffers.name() {
            return self.buffers.saturating_add(additional) <= share / 4;
        }
        if consumer.name() == Use::Spool.name() {
            return wanted <= (share / 64).max(LEAST_FOR_SPOOL) || all_operators <= for_operators / 5 * 3;
        }
        let fits = if consumer.can_spill() {
            wanted <= for_operators.saturating_sub(self.fixed + self.merging) / self.spillers.max(1)
        } else if consumer.name().starts_with(RUN_MERGE) {
            all_operators <= for_operators
        } else {
            // A refusal ends the statement, so those that can make room count for no more than half.
            let others = (self.spillable + self.merging).min(for_operators / 2);
            wanted <= (share / 8).min(LEAST_FOR_FIXED)
                || (self.fixed + others).saturating_add(additional) <= for_operators
        };
        // Every operator that could spill has an equal part, used or not, so an aggregation's is often a small part
        // of an idle share. It may pass that while half stays free, and once emptied may hold the rows it is spilling.
        let is_aggregation = consumer.can_spill() && consumer.name().starts_with("GroupedHashAggregate");
        let is_loan = is_aggregation && (own < LEAST_FOR_AGGREGATION || all_operators <= share / 2);
        fits || is_loan || is_overdraft(reservation, additional)
    }
}

/// A refusal makes an operator spill. One that holds less than a few batches has nothing to spill, and would fail.
fn is_overdraft(reservation: &MemoryReservation, additional: usize) -> bool {
    let consumer = reservation.consumer();
    let name = consumer.name();
    let own = reservation.size();
    let least_bytes = if name.starts_with(PARTITION_MERGE) {
        // It holds a batch of each partition, and can do nothing else.
        usize::MAX
    } else if name.starts_with(RUN_MERGE) {
        additional.saturating_mul(8).max(LEAST_FOR_MERGE)
    } else {
        additional.saturating_mul(if consumer.can_spill() { 2 } else { 0 })
    };
    additional <= LARGEST_OVERDRAFT && own < least_bytes
}

type Users = HashMap<Arc<str>, Held>;

/// `limits.memory_bytes`, and who holds how much of it.
#[derive(Debug)]
pub struct Pool {
    bytes: usize,
    /// Those who hold anything.
    users: Mutex<Users>,
}

impl Pool {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { bytes, users: Mutex::default() })
    }

    pub fn reserved(&self) -> usize {
        self.users.lock().values().map(Held::total).sum()
    }

    /// For one statement. `most_bytes` bounds all of that user's together.
    pub fn account(self: &Arc<Self>, user: Arc<str>, most_bytes: Option<usize>) -> Arc<Account> {
        Arc::new(Account { pool: self.clone(), user, most_bytes, reserved: 0.into(), can_sort_instead: false.into() })
    }
}

/// One statement's way into the pool.
#[derive(Debug)]
pub struct Account {
    pool: Arc<Pool>,
    user: Arc<str>,
    most_bytes: Option<usize>,
    reserved: AtomicUsize,
    can_sort_instead: AtomicBool,
}

impl Account {
    /// Whether a refusal only makes the statement run again, with sorts in place of its sets of distinct values.
    pub fn set_can_sort_instead(&self, can: bool) {
        self.can_sort_instead.store(can, Relaxed);
    }

    /// A set doubles before it reserves, beside its old copy. If that took the process to its last guard, there would be
    /// no second try. So a set is refused one doubling earlier.
    fn headroom(&self, reservation: &MemoryReservation, additional: usize) -> usize {
        if self.can_sort_instead.load(Relaxed) && reservation.consumer().name().starts_with(UNGROUPED_AGGREGATION) {
            reservation.size().saturating_add(additional).saturating_mul(2)
        } else {
            0
        }
    }

    /// What is left of its user's share.
    pub fn room(&self) -> usize {
        let (share, held) = self.standing(&self.pool.users.lock());
        share.saturating_sub(held.total())
    }

    pub fn reservation(self: &Arc<Self>, purpose: Use) -> MemoryReservation {
        purpose.in_pool(&(self.clone() as _))
    }

    pub fn statement_bytes(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    /// The user's share, and what it holds. A share is an equal part of the pool, and what others leave of theirs.
    /// So a newcomer has its part at once, and whoever holds too much gets nothing more until it has spilled.
    fn standing(&self, users: &Users) -> (usize, Held) {
        let others = || users.iter().filter(|(user, _)| **user != self.user).map(|(_, held)| held.total());
        let part = self.pool.bytes / (others().count() + 1);
        let share = self.pool.bytes - others().map(|held| held.min(part)).sum::<usize>();
        (share.min(self.most_bytes.unwrap_or(usize::MAX)), users.get(&self.user).copied().unwrap_or_default())
    }

    fn change(&self, users: &mut Users, change: impl FnOnce(&mut Held)) {
        let held = users.entry(self.user.clone()).or_default();
        change(held);
        if *held == Held::default() {
            users.remove(&self.user);
        }
    }

    fn add(&self, users: &mut Users, reservation: &MemoryReservation, bytes: usize) {
        self.change(users, |held| *held.of(reservation.consumer()) += bytes);
        self.reserved.fetch_add(bytes, Relaxed);
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Account {
    fn name(&self) -> &str {
        "query memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if consumer.can_spill() {
            self.change(&mut self.pool.users.lock(), |held| held.spillers += 1);
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        if consumer.can_spill() {
            self.change(&mut self.pool.users.lock(), |held| held.spillers -= 1);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.add(&mut self.pool.users.lock(), reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, freed: usize) {
        self.change(&mut self.pool.users.lock(), |held| *held.of(reservation.consumer()) -= freed);
        self.reserved.fetch_sub(freed, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let mut users = self.pool.users.lock();
        let (share, held) = self.standing(&users);
        let needed = additional.saturating_add(self.headroom(reservation, additional));
        if additional > 0 && !held.grants(share, reservation, needed) {
            let name = reservation.consumer().name();
            let total = held.total();
            return resources_err!("{name} asked for {additional} bytes, and its user holds {total} of {share}");
        }
        self.add(&mut users, reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pool.bytes.min(self.most_bytes.unwrap_or(usize::MAX)))
    }
}

#[cfg(test)]
#[test]
fn a_newcomer_has_its_part_of_a_full_pool() {
    let pool = Pool::new(1000);
    let [first, second] = ["a", "b"].map(|user| pool.account(user.into(), None).reservation(Use::Values));
    assert!(first.try_grow(1000).is_ok());
    assert!(second.try_grow(501).is_err());
    assert!(second.try_grow(500).is_ok());
    first.shrink(400);
    assert!(first.try_grow(1).is_err());
    drop((first, second));
    assert_eq!(pool.reserved(), 0);
}
