//! The allocator. It counts for the statement that is running, and when memory is full it sends large blocks to disk
//! or refuses them.
//!
//! It is jemalloc because that can return any unused page from any thread. mimalloc is as fast, but its resident memory
//! grows with each large query.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tikv_jemallocator::Jemalloc;

use super::{Meter, meter, overflow};
use crate::error::{Error, Kind};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Freed memory is kept for 20 seconds, large blocks too: else each query would fault its memory in again.
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: &u8 = &c"dirty_decay_ms:20000,muzzy_decay_ms:0,oversize_threshold:0".to_bytes_with_nul()[0];

/// Smaller blocks cannot fill the memory between two looks of the guard.
const LARGE_BYTES: usize = 256 << 10;

/// The bytes of the large blocks that are in memory, and the most that they may be.
static LARGE: AtomicUsize = AtomicUsize::new(0);
static MOST_LARGE: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Counting;

fn fits(size: usize) -> bool {
    LARGE.load(Relaxed).saturating_add(size) <= MOST_LARGE.load(Relaxed)
}

/// None leaves the block to jemalloc. Otherwise it is on disk, and zeroed, or it is null.
#[inline]
fn elsewhere(layout: Layout) -> Option<*mut u8> {
    if layout.size() >= LARGE_BYTES {
        if !fits(layout.size())
            && let Some(block) = beyond_memory(layout)
        {
            return Some(block);
        }
        LARGE.fetch_add(layout.size(), Relaxed);
    }
    meter::count(layout.size() as isize);
    None
}

#[cold]
fn beyond_memory(layout: Layout) -> Option<*mut u8> {
    if let Some(block) = overflow::map(layout) {
        meter::count(layout.size() as isize);
        return Some(block);
    }
    // Only a statement can be failed, and a second unwinding would abort.
    let can_be_refused = Meter::current().is_some() && !std::thread::panicking();
    can_be_refused.then(null_mut)
}

/// From now on a refused block fails its statement, and unwinds the step that asked for it.
pub fn unwind_on_refusal() {
    lancegate_startup::on_failed_allocation(|layout| {
        let size = layout.size();
        let message = format!("a step of the statement needs {size} bytes at once, beyond limits.container_bytes");
        let error = Error::new(Kind::MemoryLimit, message);
        if let Some(meter) = Meter::current() {
            meter.budget.fail(error.clone());
        }
        std::panic::resume_unwind(Box::new(error))
    });
}

// SAFETY: a block comes either from jemalloc or from `overflow`, which knows its own, and goes back to the same.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        elsewhere(layout).unwrap_or_else(|| unsafe { Jemalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        elsewhere(layout).unwrap_or_else(|| unsafe { Jemalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        meter::count(-(layout.size() as isize));
        if layout.size() >= LARGE_BYTES {
            if overflow::unmap(block) {
                return;
            }
            LARGE.fetch_sub(layout.size(), Relaxed);
        }
        unsafe { Jemalloc.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let is_large = old.size().max(size) >= LARGE_BYTES;
        if is_large && (overflow::holds(block) || (size > old.size() && !fits(size))) {
            let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, old.align())) };
            if !moved.is_null() {
                unsafe {
                    moved.copy_from_nonoverlapping(block, old.size().min(size));
                    self.dealloc(block, old);
                }
            }
            return moved;
        }
        meter::count(size as isize - old.size() as isize);
        if is_large {
            let counted = |size| if size >= LARGE_BYTES { size } else { 0 };
            LARGE.fetch_add(counted(size).wrapping_sub(counted(old.size())), Relaxed);
        }
        unsafe { Jemalloc.realloc(block, old, size) }
    }
}

fn order(name: &CStr) {
    // SAFETY: these orders read and write no value, and any thread may give them at any time.
    unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}

/// Gives all freed memory back to the system. 4096 stands for all arenas.
pub fn return_all() {
    order(c"arena.4096.purge");
}

/// Gives back what has waited its time, which jemalloc does by itself only while there is work.
pub fn return_old() {
    order(c"arena.4096.decay");
}

/// The bytes of the pages that hold a block, written to or not.
pub fn active_bytes() -> usize {
    let mut epoch = 1_u64;
    let mut active = 0_usize;
    let mut length = size_of::<usize>();
    // SAFETY: each value has the type and the length that jemalloc documents for its name.
    unsafe {
        // This refreshes the figures.
        tikv_jemalloc_sys::mallctl(
            c"epoch".as_ptr(),
            null_mut(),
            null_mut(),
            (&raw mut epoch).cast(),
            size_of::<u64>(),
        );
        tikv_jemalloc_sys::mallctl(c"stats.active".as_ptr(), (&raw mut active).cast(), &raw mut length, null_mut(), 0);
    }
    active
}

/// From now on, large blocks go to disk once memory in use would pass `most_bytes`. Returns what `in_use` gave.
pub fn keep_below(most_bytes: usize, in_use: impl FnOnce() -> usize) -> usize {
    let before = LARGE.load(Relaxed);
    let used = in_use();
    let others = used.saturating_sub(before.max(LARGE.load(Relaxed)));
    MOST_LARGE.store(most_bytes.saturating_sub(others), Relaxed);
    used
}
