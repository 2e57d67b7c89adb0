//! From a logical plan to its rows, on the threads and with the turn that the plan calls for.

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::context::Run;
use crate::activity::{Activity, Arrival, Length};
use crate::dialect;
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::plan::{Physical, is_short, may_hold_top, without_tops};
use crate::resources::{on_own_thread, streamed_in_background};

/// A plan of more nodes may take long to optimise, and to compute for even a few rows.
const QUICK_PLAN_NODES: usize = 500;
/// A statement that looked short is long once it has given more batches.
const SHORT_BATCHES: usize = 16;

fn later(start: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    futures::stream::once(start).try_flatten().boxed()
}

/// Goes on with `second_try` if `rows` fail in this way before the first of them.
fn or_else(
    rows: Batches,
    failure: Kind,
    second_try: impl Future<Output = Result<Batches>> + Send + 'static,
) -> Batches {
    let mut rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed();
    later(async move {
        match rows.try_next().await {
            Ok(None) => Ok(futures::stream::empty().boxed()),
            Ok(Some(first)) => Ok(futures::stream::iter([Ok(first)]).chain(rows).boxed()),
            Err(error) if error.kind() == failure => {
                drop(rows);
                second_try.await.map_err(|other| error.caused_by(other.in_full()))
            }
            Err(error) => Err(error),
        }
    })
}

/// Takes the turn for these rows, and has them computed as this statement's work.
pub async fn drive(activity: &Activity, rows: Batches, length: Length) -> Result<Batches> {
    let rows = activity.meter().stream(rows);
    activity.admit(length).await?;
    if length == Length::Long {
        return Ok(streamed_in_background(rows));
    }
    let process = activity.process.clone();
    let next = move |(mut rows, given): (Batches, usize)| {
        let process = process.clone();
        async move {
            if given == SHORT_BATCHES {
                process.take_turn(Length::Long, Arrival::Returning).await?;
                rows = streamed_in_background(rows);
            }
            let batch: Option<RecordBatch> = rows.try_next().await?;
            Ok::<_, Error>(batch.map(|batch| (batch, (rows, given + 1))))
        }
    };
    Ok(futures::stream::try_unfold((rows, 0), next).fuse().boxed())
}

/// The plan that will run, and the turn that it needs.
pub async fn physical(run: Run<'_>, plan: LogicalPlan, now_nanos: i64) -> Result<(Physical, Length)> {
    let is_small = matches!(plan, LogicalPlan::TableScan(_)) || dialect::plan_nodes(&plan, QUICK_PLAN_NODES).is_some();
    if is_small {
        let physical = run.parts.planner.physical(plan, &run.call.settings, now_nanos).boxed().await?;
        let length = if is_short(&physical.plan) { Length::Short } else { Length::Long };
        return Ok((physical, length));
    }
    let planner = run.parts.planner.clone();
    let settings = run.call.settings.clone();
    let physical = on_own_thread(async move { planner.physical(plan, &settings, now_nanos).boxed().await }).await?;
    Ok((physical, Length::Long))
}

pub async fn rows_of(run: Run<'_>, plan: LogicalPlan, now_nanos: i64) -> Result<Batches> {
    // Sets of distinct values and the heaps of top-Ns cannot spill, but sorts can do the work of both.
    let holds_sets = dialect::holds_distinct_sets(&plan);
    let sortable = (holds_sets || may_hold_top(&plan)).then(|| plan.clone());
    let distributor = run.parts.planner.distributor.get();
    let shareable = distributor.map(|_| plan.clone());
    let (physical, length) = physical(run, plan, now_nanos).await?;
    let is_shared = distributor.is_some_and(|distributor| distributor.is_shared(&physical.plan));
    let mut rows = run.parts.planner.run(physical);
    // The logical plan holds the same snapshots, and planning it again leaves out the workers that are lost. The last
    // try needs none, since workers that this replica reaches may not reach each other, or trust it.
    if let Some(plan) = shareable.filter(|_| is_shared) {
        for distributor in [distributor.cloned(), None] {
            let planner = run.parts.planner.clone();
            let settings = run.call.settings.clone();
            let plan = plan.clone();
            let again = async move {
                Ok(planner.run(planner.physical_with(distributor.as_ref(), plan, &settings, now_nanos).boxed().await?))
            };
            rows = or_else(rows, Kind::Storage, async move { on_own_thread(again).await });
        }
    }
    if let Some(plan) = sortable {
        let planner = run.parts.planner.clone();
        let settings = run.call.settings.clone();
        let account = run.activity.meter().account.clone();
        account.set_can_sort_instead(holds_sets);
        let by_sorting = async move {
            account.set_can_sort_instead(false);
            let plan = dialect::without_distinct_sets(plan)?;
            let Physical { plan, task } = planner.physical(plan, &settings, now_nanos).boxed().await?;
            Ok(planner.run(Physical { plan: without_tops(plan)?, task }))
        };
        rows = or_else(rows, Kind::MemoryLimit, on_own_thread(by_sorting));
    }
    drive(run.activity, rows, length).await
}
