//! What a statement means: from parsed text to a logical plan. It touches no table and does no I/O.
//!
//! - `names` is the one resolver. It gives each relation and each column an identity.
//! - `lower` builds the plan, clause by clause. DataFusion plans only the expressions, and never sees a user's name.
//! - `rules` holds our own semantics: exact comparisons, one order for all values, zones and checked sums.
//! - `subqueries` turns correlated subqueries into joins.
//! - `functions` lists what a statement may call.
//! - `upstream` repairs DataFusion's faults, and names the rewrites that may run.

mod arguments;
mod context;
mod distinct;
mod entry;
mod functions;
mod lance_forms;
mod lower;
mod names;
mod policies;
mod row_condition;
mod rules;
mod size;
mod subqueries;
mod types;
mod upstream;
mod withheld;

pub use arguments::json;
pub use context::{BoundView, Context, Input, SessionNames};
pub use distinct::{holds_distinct_sets, without_distinct_sets};
pub use entry::{Lowered, result_schema};
pub use functions::Functions;
pub use lance_forms::in_zone_of;
pub use lower::{Action, KeyLookup, LEADING_COLUMNS};
pub use names::SourceName;
pub use policies::WriteBounds;
pub use row_condition::{only_compares, with_seals_closed, with_seals_opened};
pub use rules::{CANONICAL_FLOAT, float_aliases, is_regex, value_of};
pub use size::plan_nodes;
pub use subqueries::{Shared, is_volatile};
pub use upstream::{Optimizers, of_all_rows, with_plain_keys};
pub use withheld::{has_dictionary, only_shown, shown_value};

use crate::error::Result;
use crate::sql::{self, Limits, Parsed};

/// Parses a statement, and lists the tables that it reads in [`Parsed::relations`].
pub fn parse(text: &str, limits: Limits) -> Result<Parsed> {
    let mut parsed = sql::parse(text, limits)?;
    names::mark_tables(&mut parsed)?;
    Ok(parsed)
}
