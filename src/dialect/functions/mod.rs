//! What a statement may call. A function of DataFusion's is offered only if `offered` names it, and the functions
//! that it gets wrong are replaced under their own names: see `repairs`. Many others are short forms for
//! these: see `short_forms.txt`.

mod calendar;
mod casts;
mod cells;
mod clocks;
mod collected;
mod corrections;
mod distances;
mod embed;
mod formats;
mod growth;
mod hashes;
mod json;
mod json_steps;
mod json_texts;
mod kernel;
mod lists;
mod numbers;
mod offered;
mod percentile;
mod picks;
mod regexps;
mod registry;
mod repairs;
mod rounding;
mod short_forms;
mod spans;
mod statistics;
mod strings;
mod text_forms;
mod time_parts;
mod time_patterns;
mod variants;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::ScalarUDF;

pub use calendar::shifted_time;
pub use casts::own_cast;
pub use embed::{EMBED, embedding_by};
pub use growth::while_folding;
pub use hashes::HASH;
pub use kernel::{Kernel, converted};
pub use lists::{gathered, item_type, places, plain};
pub use offered::{LIST_AGGREGATES, SESSION_NAMES, STRUCT_PACK};
pub use percentile::own_aggregate;
pub use picks::FRAME_ORDER;
pub use registry::{FunctionKind, Functions};
pub use repairs::mended;
pub use short_forms::{Form, ShortForm};
pub use spans::scaled_interval;
pub use variants::{series_arguments, specialised};

/// The scalar functions that we add to DataFusion's, by name.
static OWN: LazyLock<BTreeMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let families = [clocks::kernels, numbers::kernels, strings::kernels, formats::kernels, regexps::kernels];
    let families = families.into_iter().chain([picks::kernels, json_steps::kernels, json_texts::kernels]);
    let kernels = families.flat_map(|family| family()).map(|kernel| Arc::new(ScalarUDF::from(kernel)));
    kernels.chain(collected::scalars()).map(|function| (function.name().into(), function)).collect()
});

/// Whether an ordinary row can make the function of this name fail.
pub fn can_fail(name: &str) -> bool {
    OWN.contains_key(name) || offered::FALLIBLE.split_whitespace().any(|start| name.starts_with(start))
}
