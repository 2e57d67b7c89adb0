//! What a statement may call. A function of DataFusion's is offered only if `offered` names it, and the functions
//! that it gets wrong are replaced under their own names: see `repairs`.

mod calendar;
mod casts;
mod corrections;
mod distances;
mod embed;
mod growth;
mod json;
mod kernel;
mod lists;
mod offered;
mod percentile;
mod regexps;
mod registry;
mod repairs;
mod rounding;
mod text_forms;
mod time_patterns;
mod variants;

pub use calendar::shifted_time;
pub use casts::own_cast;
pub use embed::{EMBED, embedding_by};
pub use growth::while_folding;
pub use kernel::Kernel;
pub use percentile::own_aggregate;
pub use registry::{FunctionKind, Functions};
pub use repairs::mended;
pub use variants::{series_arguments, specialised};

/// Whether an ordinary row can make the function of this name fail.
pub fn can_fail(name: &str) -> bool {
    offered::FALLIBLE.split_whitespace().any(|start| name.starts_with(start))
}
