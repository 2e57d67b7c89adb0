//! From a logical plan to its rows, on the threads and with the turn that the plan calls for.

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::plan::{Physical, is_short, may_hold_top, without_tops};
use super::turns::{Arrival, Length};
use super::{Activity, Call, Engine};
use crate::dialect;
use crate::error::{Error, Kind, Result};
use crate::read::Batches;
use crate::resources::{on_own_thread, streamed_in_background};

/// A plan of more nodes may take long to optimise, and to compute for even a few rows.
const QUICK_PLAN_NODES: usize = 500;
/// A statement that looked short is long once it has given more batches.
const SHORT_BATCHES: usize = 16;

fn is_small(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::TableScan(_)) || dialect::plan_nodes(plan, QUICK_PLAN_NODES).is_some()
}

fn later(start: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    futures::stream::once(start).try_flatten().boxed()
}

/// Goes on with `second_try` if `rows` run out of memory before the first of them.
fn or_else(mut rows: Batches, second_try: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    later(async move {
        match rows.try_next().await {
            Ok(None) => Ok(futures::stream::empty().boxed()),
            Ok(Some(first)) => Ok(futures::stream::iter([Ok(first)]).chain(rows).boxed()),
            Err(error) if error.kind() == Kind::MemoryLimit => {
                drop(rows);
                second_try.await.map_err(|other| error.caused_by(other.in_full()))
            }
            Err(error) => Err(error),
        }
    })
}

impl Activity {
    /// Takes the turn for these rows, and has them computed as this statement's work.
    pub(super) async fn drive(&self, rows: Batches, length: Length) -> Result<Batches> {
        let rows = self.meter().stream(rows);
        self.admit(length).await?;
        if length == Length::Long {
            return Ok(streamed_in_background(rows));
        }
        let process = self.process.clone();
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
}

impl Engine {
    pub(super) async fn physical(&self, call: &Call, plan: LogicalPlan, now_nanos: i64) -> Result<Physical> {
        if is_small(&plan) {
            return self.parts.planner.physical(plan, &call.settings, now_nanos).boxed().await;
        }
        let (planner, settings) = (self.parts.planner.clone(), call.settings.clone());
        on_own_thread(async move { planner.physical(plan, &settings, now_nanos).boxed().await }).await
    }

    pub(super) async fn rows_of(
        &self,
        call: &Call,
        activity: &Activity,
        plan: LogicalPlan,
        now_nanos: i64,
    ) -> Result<Batches> {
        // Sets of distinct values and the heaps of top-Ns cannot spill, but sorts can do the work of both.
        let sortable = (dialect::holds_distinct_sets(&plan) || may_hold_top(&plan)).then(|| plan.clone());
        let is_small = is_small(&plan);
        let physical = self.physical(call, plan, now_nanos).await?;
        let length = if is_small && is_short(&physical.0) { Length::Short } else { Length::Long };
        let mut rows = self.parts.planner.run(physical);
        if let Some(plan) = sortable {
            let (planner, settings) = (self.parts.planner.clone(), call.settings.clone());
            let by_sorting = async move {
                let plan = dialect::without_distinct_sets(plan)?;
                let (plan, context) = planner.physical(plan, &settings, now_nanos).boxed().await?;
                Ok(planner.run((without_tops(plan)?, context)))
            };
            rows = or_else(rows, on_own_thread(by_sorting));
        }
        activity.drive(rows, length).await
    }
}
