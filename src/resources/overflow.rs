//! Blocks that lie in files, because memory had no room for them.
//!
//! The statement that asks next need not be the one that filled the memory. So it gets its block from a file, which gives
//! the guard time to shed the caches and fail the right one. The allocator calls this: nothing here allocates.

use std::alloc::Layout;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

const MOST_BLOCKS: usize = 16_384;
/// A mapping is aligned to a page, and no page is smaller.
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
struct Block {
    address: usize,
    bytes: usize,
}

struct Blocks {
    all: [Block; MOST_BLOCKS],
    count: usize,
}

static FOLDER: OnceLock<CString> = OnceLock::new();
static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { all: [Block { address: 0, bytes: 0 }; MOST_BLOCKS], count: 0 });
static BYTES: AtomicUsize = AtomicUsize::new(0);
static MOST_BYTES: AtomicUsize = AtomicUsize::new(0);

fn blocks() -> MutexGuard<'static, Blocks> {
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Blocks {
    fn position(&self, block: *mut u8) -> Option<usize> {
        self.all[..self.count].iter().position(|known| known.address == block as usize)
    }
}

pub fn use_folder(folder: &Path, most_bytes: usize) {
    MOST_BYTES.store(most_bytes, Relaxed);
    if let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) {
        FOLDER.get_or_init(|| folder);
    }
}

/// The size of all blocks on disk.
pub fn bytes() -> usize {
    BYTES.load(Relaxed)
}

#[cfg(target_os = "linux")]
fn map_new_file(bytes: usize) -> Option<*mut u8> {
    use libc::{MAP_FAILED, MAP_SHARED, O_CLOEXEC, O_RDWR, O_TMPFILE, PROT_READ, PROT_WRITE};
    // SAFETY: the file has no name and is ours alone. Its space is taken first, so no write to the mapping can fail.
    unsafe {
        let file = libc::open(FOLDER.get()?.as_ptr(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0o600);
        if file < 0 {
            return None;
        }
        let mut block = MAP_FAILED;
        // An attempt at more than there is would fill the disk for all its users before it failed.
        let mut disk = std::mem::zeroed::<libc::statvfs>();
        let has_room =
            libc::fstatvfs(file, &raw mut disk) == 0 && bytes as u64 / disk.f_frsize.max(1) < disk.f_bavail / 2;
        if has_room && libc::fallocate(file, 0, 0, bytes as libc::off_t) == 0 {
            block = libc::mmap(std::ptr::null_mut(), bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        }
        libc::close(file);
        (block != MAP_FAILED).then_some(block.cast())
    }
}

#[cfg(not(target_os = "linux"))]
fn map_new_file(_: usize) -> Option<*mut u8> {
    None
}

/// None if it would pass the most that is allowed, or take half of the disk's free space.
#[cold]
pub fn map(layout: Layout) -> Option<*mut u8> {
    let mut blocks = blocks();
    let count = blocks.count;
    let is_too_much = bytes().saturating_add(layout.size()) > MOST_BYTES.load(Relaxed);
    if is_too_much || count == MOST_BLOCKS || layout.align() > PAGE_BYTES {
        return None;
    }
    let block = map_new_file(layout.size())?;
    blocks.all[count] = Block { address: block as usize, bytes: layout.size() };
    blocks.count += 1;
    BYTES.fetch_add(layout.size(), Relaxed);
    Some(block)
}

pub fn holds(block: *mut u8) -> bool {
    bytes() > 0 && blocks().position(block).is_some()
}

/// False if the block is none of ours.
pub fn unmap(block: *mut u8) -> bool {
    if bytes() == 0 {
        return false;
    }
    let mut blocks = blocks();
    let Some(position) = blocks.position(block) else { return false };
    let length = blocks.all[position].bytes;
    blocks.count -= 1;
    blocks.all[position] = blocks.all[blocks.count];
    BYTES.fetch_sub(length, Relaxed);
    drop(blocks);
    // SAFETY: we mapped exactly this, and its owner has freed it.
    unsafe { libc::munmap(block.cast(), length) };
    true
}

/// Takes the blocks' pages out of the process. Their files keep the values.
pub fn page_out() {
    let blocks = blocks();
    for block in &blocks.all[..blocks.count] {
        // SAFETY: the lock keeps the block mapped, and a shared mapping loses nothing by this.
        unsafe { libc::madvise(block.address as *mut _, block.bytes, libc::MADV_DONTNEED) };
    }
}
