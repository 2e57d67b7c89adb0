//! Sets the guard of the process's memory to work.

use std::sync::Arc;

use super::config::Config;
use crate::engine::Engine;
use crate::resources::MemoryGuard;
use crate::storage::Storage;

/// What the default shares of query memory and the caches add up to.
const SHARES_PERCENT: usize = 79;
const LEAST_IMPLIED_BYTES: usize = 1 << 30;

pub fn guard(config: &Config, engine: &Arc<Engine>, storage: &Arc<Storage>) -> std::io::Result<()> {
    let shares = [
        config.engine.plan.memory_bytes,
        config.read.decoded_bytes,
        config.cache.index_bytes,
        config.cache.metadata_bytes,
    ];
    let shares = shares.into_iter().fold(0, usize::saturating_add);
    // Whoever sets small shares on a large machine means the process to stay small.
    let implied = (shares / SHARES_PERCENT).saturating_mul(100).max(LEAST_IMPLIED_BYTES);
    let shedding = engine.clone();
    let listing = engine.clone();
    let storage = storage.clone();
    let guard = MemoryGuard {
        ceiling_bytes: config.container_bytes.min(implied),
        kept_bytes: shares / 4 * 3,
        spill_folder: config.engine.plan.spill_path.clone().unwrap_or_else(std::env::temp_dir),
        shed_caches: Box::new(move || {
            shedding.shed_caches();
            storage.shed_caches();
        }),
        statements: Box::new(move || listing.meters()),
    };
    guard.start()
}
