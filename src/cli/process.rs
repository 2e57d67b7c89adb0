//! Settings of the whole process, which are made before any other thread runs.

pub fn set_up() {
    if std::env::var_os("LANCE_CPU_THREADS").is_none()
        && let Ok(cores) = std::thread::available_parallelism()
    {
        // SAFETY: no other thread runs yet. By itself, Lance would leave two cores unused.
        unsafe { std::env::set_var("LANCE_CPU_THREADS", cores.to_string()) };
    }
    // Lance reserves far more than it fills. Huge pages would make all of that resident, and double our memory.
    // SAFETY: this call takes only numbers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64)
    };
    // Two providers are compiled in, so rustls chooses none by itself.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
}
