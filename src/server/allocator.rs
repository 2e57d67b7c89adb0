//! The allocator, and when it gives freed memory back. It keeps that for reuse, which a container may have no room for.
//!
//! It is jemalloc because that can return any unused page from any thread. mimalloc is as fast, but its resident memory
//! grows with each large query.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::time::Duration;

use super::config::Config;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Freed memory is kept for 20 seconds, large blocks too: else each query would fault its memory in again.
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: &u8 = &c"dirty_decay_ms:20000,muzzy_decay_ms:0,oversize_threshold:0".to_bytes_with_nul()[0];

/// 4096 stands for all arenas.
const RETURN_ALL: &CStr = c"arena.4096.purge";
const RETURN_OLD: &CStr = c"arena.4096.decay";

const INTERVAL: Duration = Duration::from_millis(50);

/// None where there is no `/proc`, and while the process is out of open files.
fn resident_bytes() -> Option<usize> {
    let pages: usize = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: it takes and returns a number.
    Some(pages * usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?)
}

/// Above three quarters of the configured shares, all that the allocator can give back is. Below, what has waited its
/// time is, which the allocator does by itself only while there is work.
pub fn watch(config: &Config) -> std::io::Result<()> {
    let shares =
        [config.engine.memory_bytes, config.read.decoded_bytes, config.cache.index_bytes, config.cache.metadata_bytes];
    // The variable is part of the released interface, so it keeps its name.
    let keeps_none = std::env::var_os("MIMALLOC_PURGE_DELAY").is_some_and(|delay| delay == "0");
    let most = if keeps_none { 0 } else { shares.into_iter().fold(0, usize::saturating_add) / 4 * 3 };
    let watch = move || {
        loop {
            let is_over = resident_bytes().is_some_and(|resident| resident > most);
            let order = if is_over { RETURN_ALL } else { RETURN_OLD };
            // SAFETY: these orders read and write no value, and any thread may give them at any time.
            unsafe { tikv_jemalloc_sys::mallctl(order.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
            std::thread::sleep(INTERVAL);
        }
    };
    std::thread::Builder::new().name("memory".into()).spawn(watch).map(drop)
}
