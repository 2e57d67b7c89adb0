//! Runs a subquery that gives a search its query vector. It reads pinned tables, so a ticket gets the same vector.

use futures::{FutureExt, TryStreamExt};
use serde_json::Value;

use super::binder::Binder;
use crate::activity::Length;
use crate::dialect::{self, Input};
use crate::error::{Error, Kind, Result};
use crate::model::types::batch_bytes;
use crate::plan::is_short;
use crate::resources::{Use, on_own_thread, streamed_in_background};
use crate::sql::Statement;

/// What a number takes as an argument, over what it takes in a column.
const GROWTH: usize = 12;

/// The value of the argument `key`: one row's, or for `query_vectors` a list of all rows'.
pub async fn value(binder: &Binder<'_>, key: &str, query: Statement, inputs: &[Input]) -> Result<Value> {
    let Binder { sources, call, activity, context, .. } = binder;
    activity.admit(Length::Short).await?;
    let plan = activity.compute(|| context.lower(&query, inputs))?.plan;
    if plan.schema().fields().len() != 1 {
        return Err(Error::invalid(format!("the subquery of '{key}' must give one column")));
    }
    let planner = sources.planner.clone();
    let settings = call.settings.clone();
    let now_nanos = context.now_nanos;
    let physical = on_own_thread(async move { planner.physical(plan, &settings, now_nanos).boxed().await }).await?;
    let is_long = !is_short(&physical.plan);
    let mut batches = sources.planner.run(physical);
    if is_long {
        activity.admit(Length::Long).await?;
        batches = streamed_in_background(batches);
    }
    let is_batch = key.eq_ignore_ascii_case("query_vectors");
    let reserved = Use::Values.reservation();
    let mut rows = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        let count = rows.len() + batch.num_rows();
        if !is_batch && count > 1 {
            return Err(Error::invalid(format!("the subquery of '{key}' gave more than one row")));
        }
        if count > sources.limits.top_k {
            return Err(Error::new(
                Kind::LimitExceeded,
                format!("the subquery of '{key}' gave more rows than limits.top_k"),
            ));
        }
        reserved.try_grow(GROWTH * batch_bytes(&batch))?;
        for row in 0..batch.num_rows() {
            rows.push(dialect::json(batch.column(0), row)?);
        }
    }
    if rows.is_empty() || rows.contains(&Value::Null) {
        return Err(Error::invalid(format!("the subquery of '{key}' gave no row, or NULL, in place of a vector")));
    }
    Ok(if is_batch { rows.into() } else { rows.remove(0) })
}
