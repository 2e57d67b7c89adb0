//! Repairs of DataFusion 54's faults, and the list of its rewrites that may run.
//!
//! Each file names the upstream report where there is one. `faults` shows each fault in plain DataFusion, so after an
//! upgrade its failing tests tell which repairs to delete.

mod aggregates;
mod dependencies;
mod expressions;
#[cfg(test)]
mod faults;
mod frames;
mod join_keys;
mod logic;
mod patterns;
mod rewrites;
mod shifts;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowUDF};

pub use aggregates::{of_all_rows, of_distinct_rows, without_shortcuts};
pub use dependencies::{has_dependencies, with_plain_keys};
pub use expressions::{hide_from_simplifier, lazy_test};
pub use frames::{Exclusion, FrameOptions};
pub use logic::{keep_nulls, opaque};
pub use patterns::translate_pattern;
pub use rewrites::{Optimizers, analyzed};

/// The functions that the repairs put into plans.
pub fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [logic::OPAQUE.clone(), logic::OR_NULL.clone()].into_iter().chain(patterns::TRANSLATORS.clone())
}

pub fn windows(aggregates: &[Arc<AggregateUDF>]) -> impl Iterator<Item = Arc<WindowUDF>> {
    let all = aggregates.iter().map(without_shortcuts).chain(aggregates.iter().cloned());
    all.map(frames::sliding).chain(shifts::SHIFTS.clone())
}

/// A call of a window function that has passed the rules, in a form that DataFusion computes rightly.
pub fn window_function(call: Expr, options: FrameOptions, schema: &DFSchema) -> Result<Expr> {
    let Expr::WindowFunction(call) = call else { return Ok(call) };
    match super::rules::coerced(shifts::guard(*call, schema)?.into(), schema)? {
        Expr::WindowFunction(call) => Ok(frames::guard(*call, options).into()),
        other => Ok(other),
    }
}
