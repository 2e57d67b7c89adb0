//! Gives freed memory back to the system. The allocator keeps it for reuse, which a container may have no room for.

use std::time::Duration;

use super::config::Config;

const INTERVAL: Duration = Duration::from_millis(50);

unsafe extern "C" {
    fn mi_collect(force: bool);
}

/// None where there is no `/proc`, and while the process is out of open files.
fn resident_bytes() -> Option<usize> {
    let pages: usize = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: it takes and returns a number.
    Some(pages * usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?)
}

/// Above half of the configured shares, all that the allocator can give back is. Below, what has waited its time is,
/// which the allocator does by itself only while there is work.
pub fn watch(config: &Config) -> std::io::Result<()> {
    let shares =
        [config.engine.memory_bytes, config.read.decoded_bytes, config.cache.index_bytes, config.cache.metadata_bytes];
    let most = shares.into_iter().fold(0, usize::saturating_add) / 2;
    let watch = move || {
        loop {
            let is_over = resident_bytes().is_some_and(|resident| resident > most);
            // SAFETY: any thread may call it at any time.
            unsafe { mi_collect(is_over) };
            std::thread::sleep(INTERVAL);
        }
    };
    std::thread::Builder::new().name("memory".into()).spawn(watch).map(drop)
}
