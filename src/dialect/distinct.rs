//! `DISTINCT` aggregates by sorting, which can spill. The set of values that such a function keeps cannot.
//!
//! Each call's rows are numbered among their equals, and the plain function gets only the first of each. That is much
//! slower than a set, so it is for a statement that has run out of memory.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Window, lit};

use super::lower::{column, columns_of, project, row_number};
use super::upstream::of_all_rows;

/// The same call on all rows, if it is one on distinct rows.
fn plain_call(expr: &Expr) -> Option<AggregateFunction> {
    let call = match expr {
        Expr::AggregateFunction(call) => call,
        Expr::Alias(alias) => return plain_call(&alias.expr),
        _ => return None,
    };
    let func = if call.params.distinct { call.func.clone() } else { of_all_rows(&call.func)? };
    let mut params = call.params.clone();
    params.distinct = false;
    (!expr.is_volatile()).then_some(AggregateFunction { func, params })
}

fn has_sets(aggregate: &Aggregate) -> bool {
    let is_plain = |key: &Expr| !matches!(key, Expr::GroupingSet(_)) && !key.is_volatile();
    aggregate.aggr_expr.iter().any(|call| plain_call(call).is_some()) && aggregate.group_expr.iter().all(is_plain)
}

pub fn holds_distinct_sets(plan: &LogicalPlan) -> bool {
    let look = |node: &LogicalPlan| match node {
        LogicalPlan::Aggregate(aggregate) if has_sets(aggregate) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_with_subqueries(look).is_ok_and(|end| end == TreeNodeRecursion::Stop)
}

pub fn without_distinct_sets(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node| match node {
        LogicalPlan::Aggregate(aggregate) if has_sets(&aggregate) => by_sorting(aggregate).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

fn by_sorting(Aggregate { mut input, group_expr, mut aggr_expr, schema, .. }: Aggregate) -> Result<LogicalPlan> {
    for (position, expr) in aggr_expr.iter_mut().enumerate() {
        let Some(mut call) = plain_call(expr) else { continue };
        let test = call.params.filter.take().map(|test| *test);
        let mut keys = Vec::new();
        for key in group_expr.iter().chain(&call.params.args).chain(&test) {
            let key = key.clone().unalias();
            if key.any_column_refs() && !keys.contains(&key) {
                keys.push(key);
            }
        }
        // DataFusion loses track of an order by expressions, so each key becomes a column.
        let names: Vec<_> = (0..keys.len()).map(|nth| format!("#key {nth} of {position}")).collect();
        let keys = keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
        let columns = columns_of(&input).into_iter().chain(keys).collect();
        input = project(Arc::unwrap_or_clone(input), columns)?.into();

        let name = format!("#nth of its equals {position}");
        let keys = names.into_iter().map(column).collect();
        input = LogicalPlan::Window(Window::try_new(vec![row_number(keys, Vec::new()).alias(&name)], input)?).into();
        let is_first = column(name).eq(lit(1_u64));
        call.params.filter = Some(test.into_iter().fold(is_first, Expr::and).into());
        let output = expr.schema_name().to_string();
        *expr = Expr::AggregateFunction(call).alias(output);
    }
    Aggregate::try_new_with_schema(input, group_expr, aggr_expr, schema).map(LogicalPlan::Aggregate)
}
