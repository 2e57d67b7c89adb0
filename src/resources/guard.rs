//! The last guard of the process's memory. It goes by what is really allocated, whoever reserved it or did not.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Meter, allocator, overflow};
use crate::error::{Error, Kind};

const CALM_INTERVAL: Duration = Duration::from_millis(50);
const TENSE_INTERVAL: Duration = Duration::from_millis(5);
/// The caches are shed no more often.
const SHED_INTERVAL: Duration = Duration::from_millis(250);
/// Failing a smaller statement would be of no help.
const SMALLEST_CULPRIT: usize = 1 << 20;

// Shares of the ceiling. The rest is for the program's code, and for what is allocated between two looks.
const TENSE_PERCENT: usize = 50;
const FULL_PERCENT: usize = 80;
const OVERFLOW_PERCENT: usize = 85;

/// What the watching thread needs to know, and what it may do.
pub struct MemoryGuard {
    /// What the process must stay below.
    pub ceiling_bytes: usize,
    /// Up to here, freed memory is kept for reuse.
    pub kept_bytes: usize,
    pub spill_folder: PathBuf,
    pub shed_caches: Box<dyn Fn() + Send>,
    pub statements: Box<dyn Fn() -> Vec<Arc<Meter>> + Send>,
}

/// Without the pages of files, which the system can take back. None without `/proc`, or out of open files.
fn resident_bytes() -> Option<usize> {
    let figures = std::fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = figures.split(' ').skip(1).map(str::parse::<usize>);
    let resident = pages.next()?.ok()?;
    let of_files = pages.next()?.ok()?;
    // SAFETY: it takes and returns a number.
    Some(resident.saturating_sub(of_files) * usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?)
}

impl MemoryGuard {
    pub fn start(self) -> std::io::Result<()> {
        overflow::use_folder(&self.spill_folder, self.ceiling_bytes);
        allocator::unwind_on_refusal();
        std::thread::Builder::new().name("memory".into()).spawn(move || self.watch()).map(drop)
    }

    fn percent(&self, share: usize) -> usize {
        self.ceiling_bytes / 100 * share
    }

    /// What is in use, after giving back the freed memory that there is no room for.
    fn measure(&self) -> usize {
        overflow::page_out();
        let is_tight = resident_bytes().is_some_and(|bytes| bytes > self.kept_bytes.min(self.percent(60)));
        if is_tight {
            allocator::return_all();
        } else {
            allocator::return_old();
        }
        let in_memory = allocator::keep_below(self.percent(OVERFLOW_PERCENT), || {
            let resident = if is_tight { resident_bytes().unwrap_or(0) } else { 0 };
            resident.max(allocator::active_bytes())
        });
        in_memory + overflow::bytes()
    }

    fn watch(&self) {
        let mut last_shed = None::<Instant>;
        loop {
            let mut used = self.measure();
            if used > self.percent(FULL_PERCENT) && last_shed.is_none_or(|time| time.elapsed() > SHED_INTERVAL) {
                (self.shed_caches)();
                last_shed = Some(Instant::now());
                used = self.measure();
            }
            if used > self.percent(FULL_PERCENT) {
                self.fail_largest(used - self.percent(FULL_PERCENT));
            }
            std::thread::sleep(if used > self.percent(TENSE_PERCENT) { TENSE_INTERVAL } else { CALM_INTERVAL });
        }
    }

    /// Fails as many as hold `excess` bytes. Those that are ending already will free theirs.
    fn fail_largest(&self, mut excess: usize) {
        let mut statements: Vec<_> = (self.statements)().into_iter().map(|meter| (meter.bytes(), meter)).collect();
        statements.sort_by_cached_key(|(bytes, meter)| (!meter.is_ending(), std::cmp::Reverse(*bytes)));
        for (bytes, meter) in statements {
            if excess > 0 && bytes >= SMALLEST_CULPRIT && !meter.is_ending() {
                let message = format!(
                    "the server's memory came near limits.container_bytes ({}), and this statement held the most",
                    self.ceiling_bytes
                );
                meter.budget.fail(Error::new(Kind::MemoryLimit, message));
            }
            excess = excess.saturating_sub(bytes);
        }
    }
}
