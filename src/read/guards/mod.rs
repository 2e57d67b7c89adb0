//! Guards against wrong answers from DataFusion 54 and Arrow. Each file names the upstream fault that it is for, and
//! can be deleted when that is mended. The guards against Lance's indexes are in `lookup`.

mod arithmetic;
mod comparison;
mod dates;
mod exact;
mod expressions;
mod floats;
mod join_keys;
mod joins;
mod json;
mod logic;
mod patterns;
mod subqueries;
mod sums;
mod timestamps;
mod totals;
mod zones;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, ScalarUDF};

pub use arithmetic::DecimalLiterals;
pub use dates::HoursAfterDates;
pub use expressions::Comparable;
pub use floats::{CANONICAL_FLOAT, float_aliases};
pub use join_keys::optimizer;
pub use joins::physical_rules;

use crate::model::time::Zone;

/// The functions that plans may hold once they are guarded, and Lance's JSON functions.
pub fn functions() -> Vec<Arc<ScalarUDF>> {
    [floats::CANONICAL.clone(), logic::OPAQUE.clone(), logic::OR_NULL.clone()]
        .into_iter()
        .chain(arithmetic::CHECKED.clone())
        .chain(patterns::TRANSLATORS.clone())
        .chain([dates::WHOLE_DAYS.clone()])
        .chain(json::functions())
        .collect()
}

pub fn aggregates() -> impl Iterator<Item = Arc<AggregateUDF>> {
    arithmetic::FLOAT_EXTREMES.clone().into_iter().chain(sums::CHECKED_SUMS.clone())
}

/// For a plan as the SQL planner made it, with its parameters filled in and before types are coerced.
pub fn guard_plan(plan: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    let guard = |node: LogicalPlan| {
        let mut schema = merge_schema(&node.inputs());
        if let LogicalPlan::TableScan(scan) = &node {
            schema.merge(&scan.projected_schema);
        }
        if let LogicalPlan::Subquery(subquery) = &node {
            subqueries::check(subquery)?;
        }
        let names = NamePreserver::new(&node);
        let is_filter = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(guard_expr(expr, &schema, zone, is_filter)?)))
        })?;
        let node = zones::guard_union(comparison::guard_join_keys(node.data, zone)?, zone)?;
        Ok(Transformed::yes(floats::guard_node(node, &schema)?))
    };
    plan.transform_up_with_subqueries(guard).data()
}

/// In a filter, false and NULL come to the same.
pub fn guard_expr(expr: Expr, schema: &DFSchema, zone: &Zone, is_filter: bool) -> Result<Expr> {
    let compare = |expr| {
        comparison::guard(expr, schema, zone)
            .and_then(|expr| floats::guard_call(expressions::guard(patterns::guard(expr), schema), schema))
            .map(Transformed::yes)
    };
    let expr = subqueries::guard(expr)?.transform_up(compare).data()?;
    let expr = expr
        .transform_up(|expr| {
            let expr = arithmetic::guard(dates::guard(sums::guard(expr, schema), schema), schema)?;
            zones::guard_cast(zones::guard_call(expr, schema, zone), schema, zone).map(Transformed::yes)
        })
        .data()?;
    logic::guard(expr, is_filter)
}
