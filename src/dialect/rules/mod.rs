//! Our own semantics, where they differ from DataFusion's. Every expression passes [`apply`] once, before its types
//! are coerced.

mod aggregates;
mod any_of;
mod arithmetic;
mod choices;
mod common;
mod comparison;
mod dates;
mod exact;
mod extremes;
mod guarding;
mod keys;
mod lambdas;
mod membership;
mod once;
mod operators;
mod predicates;
mod rows;
mod sums;
mod timestamps;
mod totals;
mod uuids;
mod wide_totals;
mod zones;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, Subquery};

pub use any_of::compared_with_list;
pub use choices::coerced;
pub use common::{common_type, compared_type, converted};
pub use comparison::comparable;
pub use exact::value_of;
pub use guarding::{is_regex, may_fail};
pub use keys::NANOS_PER_DAY;
pub use keys::{
    CANONICAL_FLOAT, GroupKey, float_aliases, group_key, has_range_offset, is_span, key_bytes, sort_key, window_key,
    with_canonical_floats,
};
pub use lambdas::{Lambda, LambdaKind};
pub use membership::as_list_test;
pub use operators::Operators;
pub use rows::cells_of;
pub use timestamps::{is_zoned, local_part, unit_nanos};

use super::{functions, upstream};
use crate::model::time::Zone;

/// Where an expression stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Value,
    /// Here false and NULL come to the same.
    Filter,
}

/// The functions that the rules put into plans.
pub fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [keys::CANONICAL.clone(), keys::ORDER_KEY.clone(), arithmetic::NEGATED.clone(), arithmetic::CHAIN.clone()]
        .into_iter()
        .chain(arithmetic::CHECKED.clone())
}

pub fn aggregates() -> impl Iterator<Item = Arc<AggregateUDF>> {
    extremes::EXTREMES.clone().into_iter().chain(sums::CHECKED_SUMS.clone())
}

pub fn apply(expr: Expr, schema: &DFSchema, zone: &Zone, position: Position) -> Result<Expr> {
    let guard = |part| guard_comparisons(part, schema, zone).map(Transformed::yes);
    let expr = expr.transform_up(guard).data()?;
    complete(expr, schema, zone, position)
}

/// The first pass, for one node whose parts have had it. Constants are still as they were written.
fn guard_comparisons(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    crate::resources::check()?;
    let expr = functions::specialised(functions::mended(expr), schema, zone)?;
    let expr = choices::guard(uuids::guard(expr, schema), schema, zone)?;
    let expr = predicates::guard(expr, schema, zone)?;
    let expr = aggregates::guard(expr, schema)?;
    Ok(upstream::hide_from_simplifier(upstream::translate_pattern(expr), schema))
}

/// The second pass: arithmetic, casts and zones.
fn guard_values(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let guard = |expr| {
        crate::resources::check()?;
        let expr = arithmetic::guard(dates::guard(sums::guard(expr, schema), schema), schema)?;
        let expr = zones::guard_cast(zones::guard_call(expr, schema, zone), schema, zone)?;
        Ok(Transformed::yes(functions::own_cast(expr, schema)?))
    };
    expr.transform_up(guard).data()
}

/// All but the first pass.
fn complete(expr: Expr, schema: &DFSchema, zone: &Zone, position: Position) -> Result<Expr> {
    let expr = membership::guard(guard_values(expr, schema, zone)?, schema, position)?;
    upstream::keep_nulls(guarding::guard(expr, schema, position)?, position == Position::Filter)
}

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&test.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        _ => None,
    }
}

pub fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}
