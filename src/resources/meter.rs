//! One statement's use of the server. Each thread knows whose work it is doing, so that the allocator and code deep
//! within DataFusion can count for that statement without being handed anything.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::task::{Context, Poll};

use datafusion::execution::memory_pool::{MemoryReservation, UnboundedMemoryPool};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};

use super::{Account, Use};
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};

/// A thread adds to its statement's count in steps of this size.
const BOOKING_BYTES: isize = 256 << 10;

/// Trees are walked by recursion, and two bytes of text can make one level.
const STACK_PER_TEXT_BYTE: usize = if cfg!(debug_assertions) { 24 << 10 } else { 6 << 10 };
/// Enough for the deepest tree that the parser lets through. It is address space, mapped for one poll at a time.
const MOST_STACK_BYTES: usize = 256 << 20;
const MIB: usize = 1 << 20;

thread_local! {
    // Neither has a destructor, which the allocator could not register.
    static CURRENT: Cell<*const Meter> = const { Cell::new(std::ptr::null()) };
    static UNBOOKED: Cell<isize> = const { Cell::new(0) };
}

/// The time, memory and stack of one statement.
pub struct Meter {
    pub budget: Budget,
    pub account: Arc<Account>,
    /// `limits.plan_nodes`.
    added_nodes: usize,
    /// Of the statement, and of any search's filter.
    text_bytes: AtomicUsize,
    /// Allocated less freed by its own work. That is an estimate, since buffers change hands.
    allocated: AtomicIsize,
    is_long: AtomicBool,
    has_ended: AtomicBool,
    /// For its syntax tree and its plan.
    trees: MemoryReservation,
}

impl Meter {
    pub fn new(budget: Budget, account: Arc<Account>, added_nodes: usize) -> Arc<Self> {
        let trees = account.reservation(Use::Buffers);
        let (text_bytes, allocated, is_long, has_ended) = Default::default();
        Arc::new(Self { budget, account, added_nodes, text_bytes, allocated, is_long, has_ended, trees })
    }

    /// That of the statement whose work this thread is doing.
    pub fn current() -> Option<Arc<Self>> {
        let meter = CURRENT.get();
        // SAFETY: `enter` took the pointer from an `Arc` that outlives the call.
        (!meter.is_null()).then(|| unsafe {
            Arc::increment_strong_count(meter);
            Arc::from_raw(meter)
        })
    }

    pub fn bytes(&self) -> usize {
        self.account.statement_bytes().max(self.allocated.load(Relaxed).max(0) as usize)
    }

    /// From its next poll on, the statement has the stack and the nodes that this much more text may need.
    pub fn add_text(&self, bytes: usize) {
        self.text_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes.load(Relaxed)
    }

    /// Its heavy work belongs in the background.
    pub fn set_long(&self) {
        self.is_long.store(true, Relaxed);
    }

    pub fn is_long(&self) -> bool {
        self.is_long.load(Relaxed)
    }

    /// Its call is over, though a step that cannot be stopped may still be at work.
    pub fn end(&self) {
        self.has_ended.store(true, Relaxed);
    }

    /// Whether it will free its memory without being told to.
    pub fn is_ending(&self) -> bool {
        self.has_ended.load(Relaxed) || self.budget.is_killed()
    }

    /// For buffers that another owner will free.
    pub fn hand_over(&self, bytes: usize) {
        self.book(-(bytes as isize));
    }

    fn book(&self, bytes: isize) {
        if self.allocated.fetch_add(bytes, Relaxed).saturating_add(bytes) < 0 {
            self.allocated.store(0, Relaxed);
        }
    }

    /// Reserves memory until the statement ends.
    pub fn hold(&self, bytes: usize) {
        self.trees.grow(bytes);
    }

    /// Does `work` as this statement's, with enough stack.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Leave(*const Meter);
        impl Drop for Leave {
            fn drop(&mut self) {
                book();
                CURRENT.set(self.0);
            }
        }
        book();
        let _leave = Leave(CURRENT.replace(Arc::as_ptr(self)));
        let needed = self.text_bytes.load(Relaxed).saturating_mul(STACK_PER_TEXT_BYTE).min(MOST_STACK_BYTES);
        stacker::maybe_grow(needed + MIB, needed + 8 * MIB, work)
    }

    /// The future as this statement's work, each time it is polled and when it is dropped.
    pub fn future<'a, T: 'a>(self: &Arc<Self>, work: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
        Metered { meter: self.clone(), work: Some(work.boxed()) }.boxed()
    }

    pub fn stream<T: 'static>(self: &Arc<Self>, work: BoxStream<'static, T>) -> BoxStream<'static, T> {
        Metered { meter: self.clone(), work: Some(work) }.boxed()
    }
}

#[inline(never)]
fn book() {
    let bytes = UNBOOKED.replace(0);
    // SAFETY: as in `Meter::current`.
    if let Some(meter) = unsafe { CURRENT.get().as_ref() } {
        meter.book(bytes);
    }
}

/// Adds to what the running statement has allocated.
#[inline]
pub fn count(bytes: isize) {
    let unbooked = UNBOOKED.get().saturating_add(bytes);
    UNBOOKED.set(unbooked);
    if !(-BOOKING_BYTES..BOOKING_BYTES).contains(&unbooked) {
        book();
    }
}

impl Use {
    /// An empty reservation of the running statement's.
    pub fn reservation(self) -> MemoryReservation {
        match Meter::current() {
            Some(meter) => meter.account.reservation(self),
            None => self.in_pool(&(Arc::new(UnboundedMemoryPool::default()) as _)),
        }
    }
}

/// What is left of the share of the running statement's user.
pub fn room() -> usize {
    Meter::current().map_or(usize::MAX, |meter| meter.account.room())
}

/// Fails once the running statement must stop. For long work that never awaits.
pub fn check() -> Result<()> {
    let Some(meter) = Meter::current() else { return Ok(()) };
    meter.budget.check()?;
    if meter.is_ending() {
        return Err(Error::new(Kind::Cancelled, "the statement was cancelled"));
    }
    Ok(())
}

/// The most nodes that the running statement's plan may have.
pub fn most_nodes() -> usize {
    /// No statement needs more of its own for a byte of text.
    const NODES_PER_BYTE: usize = 4;
    let most = |meter: Arc<Meter>| meter.added_nodes + NODES_PER_BYTE * meter.text_bytes.load(Relaxed);
    Meter::current().map_or(usize::MAX, most)
}

/// For a task that is about to be spawned: it goes on as the running statement's work.
pub fn inherited<T: 'static>(work: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
    match Meter::current() {
        Some(meter) => meter.future(work),
        None => work.boxed(),
    }
}

struct Metered<W> {
    meter: Arc<Meter>,
    /// None only while it is dropped.
    work: Option<W>,
}

impl<W: Future + Unpin> Future for Metered<W> {
    type Output = W::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<W::Output> {
        let Self { meter, work } = self.get_mut();
        meter.enter(|| work.as_mut().map_or(Poll::Pending, |work| work.poll_unpin(context)))
    }
}

impl<W: Stream + Unpin> Stream for Metered<W> {
    type Item = W::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<W::Item>> {
        let Self { meter, work } = self.get_mut();
        meter.enter(|| work.as_mut().map_or(Poll::Pending, |work| work.poll_next_unpin(context)))
    }
}

impl<W> Drop for Metered<W> {
    fn drop(&mut self) {
        self.meter.enter(|| drop(self.work.take()));
    }
}
