//! What a statement may use of memory, stack and threads, and what stops it when it takes too much.
//!
//! Memory has three defences. Operators reserve it in `pool`, and spill or fail when they are refused. What nobody
//! reserved is seen by `guard`, which sheds caches and then fails the largest statement. And a block that would end
//! the process before the guard can act is put on disk by `overflow`, or else refused by `allocator`.

mod allocator;
mod guard;
mod meter;
mod overflow;
mod pool;
mod threads;

pub use allocator::return_all;
pub use guard::MemoryGuard;
pub use meter::{Meter, check, count, inherited, most_nodes, room};
pub use pool::{Account, Pool, Use};
pub use threads::{
    On, Runtimes, background, blocking, in_background, on_foreground, on_own_thread, streamed_in_background,
};
