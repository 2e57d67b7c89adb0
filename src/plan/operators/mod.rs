//! Our own forms of the operators that took the most time, for their common cases.
//!
//! The plan keeps DataFusion's operator, which still says what the rows are. It also takes over where rows do not fit
//! in memory, and in a plan without rewrites, which is what the differential tester compares ours with.

mod aggregate;
mod decimals;
mod direct;
mod groups;
mod slots;
mod sort;
mod sums;
mod texts;
mod window;

use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use futures::TryStreamExt;

use super::parts::{Plan, Space, Stream, feed};

const BATCH_ROWS: usize = 8192;

/// Marks a session that uses only DataFusion's operators.
pub struct OnlyStock;

pub fn is_allowed(space: &Space) -> bool {
    space.context.session_config().get_extension::<OnlyStock>().is_none()
}

/// Whether we have a form of this operator.
pub fn has_own(node: &Plan) -> bool {
    node.downcast_ref::<AggregateExec>().is_some_and(aggregate::is_suited)
        || node.downcast_ref::<SortExec>().is_some_and(sort::is_suited)
        || node.downcast_ref::<BoundedWindowAggExec>().is_some_and(window::is_suited)
        || node.downcast_ref::<ProjectionExec>().is_some_and(decimals::is_suited)
}

/// For an operator that passed [`has_own`].
pub fn execute(node: &Plan, partition: usize, space: Space) -> Result<Stream> {
    let input = node.children()[0].execute(partition, space.context.clone())?;
    let metrics = BaselineMetrics::new(&space.metrics, partition);
    let rows = if let Some(aggregate) = node.downcast_ref() {
        aggregate::execute(aggregate, input, space)?
    } else if let Some(sort) = node.downcast_ref() {
        sort::execute(sort, input, space)
    } else if let Some(window) = node.downcast_ref() {
        window::execute(window, input)
    } else if let Some(projection) = node.downcast_ref() {
        decimals::project(projection, input)
    } else {
        return node.execute(partition, space.context);
    };
    Ok(feed::stream(node.schema(), rows.inspect_ok(move |batch| metrics.record_output(batch.num_rows()))))
}

/// Has an operator of DataFusion's do the work, and counts what it spills as ours.
fn handed_over(operator: Plan, space: &Space) -> Result<Stream> {
    let rows = operator.execute(0, space.context.clone())?;
    let metrics = operator.metrics().unwrap_or_default();
    let spills = metrics.iter().filter(|metric| metric.value().name().starts_with("spill"));
    spills.for_each(|metric| space.metrics.register(metric.clone()));
    Ok(rows)
}
