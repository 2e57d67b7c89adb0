//! The two things that the main crate cannot do for itself. `build.rs` compiles this with flags of its own.

#![feature(alloc_error_hook)]

/// `hook` may unwind, where by default the process aborts. Stable Rust cannot say that yet.
pub fn on_failed_allocation(hook: fn(std::alloc::Layout)) {
    std::alloc::set_alloc_error_hook(hook);
}

/// Runs before `main`. Any code of the main crate may use AVX2, even code that would test for it.
#[cfg(all(needs_avx2, target_os = "linux"))]
#[used]
#[unsafe(link_section = ".init_array")]
static CHECK_PROCESSOR: extern "C" fn() = {
    extern "C" fn check() {
        use std::io::Write;
        if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2")) {
            let message = "error: this build of lancegate needs a processor with AVX2; \
                           `RUSTFLAGS= make install` gives one that does not\n";
            drop(std::io::stderr().write_all(message.as_bytes()));
            std::process::exit(1);
        }
    }
    check
};
