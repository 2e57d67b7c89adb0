//! Libraries that refuse bad input by panicking.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// None if `work` panics, which is then no fault of the server's.
pub fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = IS_EXPECTED.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(outer);
    result.ok()
}

/// For the panic hook.
pub fn is_panic_expected() -> bool {
    IS_EXPECTED.get()
}
