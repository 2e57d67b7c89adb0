//! Reads a join's build side first. If all of it fits, the join runs as it was planned, and else in `pieces`.

use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::key_filter::with_filter_set;
use super::pieces::{Pieces, keeps_build_rows};
use super::stoppable::stoppable;
use crate::error::Error;
use crate::plan::operators;
use crate::plan::parts::{Plan, Space, SpillFile, Spool, Spooled, Stream, feed};

/// Each has one entry for each partition of the build side.
enum Build {
    /// `is_new` if the join no longer shares the planned one's metrics.
    Memory {
        join: Plan,
        is_new: bool,
        reserved: Mutex<Vec<MemoryReservation>>,
    },
    Disk(Vec<SpillFile>),
}

type Building = Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>;

/// All partitions wait for one decision, since they share a runtime filter.
#[derive(Default)]
pub struct SharedBuild {
    building: OnceLock<Building>,
    skipped: Arc<Mutex<Skipped>>,
}

/// The partitions whose rows nobody wants. A join's other partitions wait for each at the runtime filter, until its
/// stream is dropped. So it must be opened all the same, here and in the joins below, once there is a plan to open.
#[derive(Default)]
struct Skipped {
    plan: Option<Plan>,
    partitions: Vec<usize>,
}

impl Skipped {
    fn open_and_drop(&mut self, space: &Space) {
        let Some(plan) = &self.plan else { return };
        for partition in self.partitions.drain(..) {
            drop(plan.execute(partition, space.context.clone()));
        }
    }
}

/// Skips its partition, if it is dropped before that has started.
struct Unstarted {
    partition: Option<usize>,
    skipped: Arc<Mutex<Skipped>>,
    space: Space,
}

impl Unstarted {
    fn start(mut self) {
        self.partition = None;
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        // Opening may spawn a task, and at shutdown there is no runtime.
        if let Some(partition) = self.partition
            && tokio::runtime::Handle::try_current().is_ok()
        {
            let mut skipped = self.skipped.lock();
            skipped.partitions.push(partition);
            skipped.open_and_drop(&self.space);
        }
    }
}

/// Whether one partition probes for all, if the build side is on disk. What becomes of a build row then depends on
/// all probed rows. No partitioning is claimed for such a join.
fn has_one_prober(join: &Plan) -> bool {
    !is_partitioned(join) && keeps_build_rows(join)
}

/// Whether each partition has a build side of its own.
fn is_partitioned(join: &Plan) -> bool {
    join.downcast_ref::<HashJoinExec>().is_some_and(|join| *join.partition_mode() == PartitionMode::Partitioned)
}

async fn spooled(mut rows: Stream, space: Space) -> Result<Spool> {
    let mut spool = Spool::new(rows.schema(), &space);
    while let Some(batch) = rows.try_next().await? {
        spool.push(batch)?;
    }
    Ok(spool)
}

async fn spool_each(input: &Plan, space: &Space) -> Result<Vec<Spool>> {
    let count = input.output_partitioning().partition_count();
    if count == 1 {
        return Ok(vec![spooled(input.execute(0, space.context.clone())?, space.clone()).await?]);
    }
    let mut tasks = JoinSet::new();
    let mut spools = Vec::new();
    for partition in 0..count {
        let rows = input.execute(partition, space.context.clone())?;
        tasks.spawn(spooled(rows, space.clone()).map_ok(move |spool| (partition, spool)));
    }
    while let Some(ended) = tasks.join_next().await {
        spools.push(ended.map_err(Error::from)??);
    }
    spools.sort_by_key(|(partition, _)| *partition);
    Ok(spools.into_iter().map(|(_, spool)| spool).collect())
}

async fn build(join: Plan, space: Space) -> Result<Arc<Build>> {
    let [left, right] = [0, 1].map(|side| join.children()[side].clone());
    let spools = spool_each(&left, &space).await?;
    if spools.iter().any(Spool::is_on_disk) {
        return Ok(Build::Disk(spools.into_iter().map(Spool::into_file).collect::<Result<_>>()?).into());
    }
    let mut batches = Vec::new();
    let mut reserved = Vec::new();
    for spool in spools {
        if let Spooled::Memory(own, reservation) = spool.finish()? {
            batches.push(own);
            reserved.push(reservation);
        }
    }
    let filtered = if operators::is_allowed(&space) { with_filter_set(&join, &batches)? } else { None };
    let is_new = filtered.is_some() || join.is::<NestedLoopJoinExec>();
    let join = stoppable(&filtered.unwrap_or(join))?;
    let batches = Mutex::new(batches);
    let schema = left.schema();
    let held = move |partition: usize| Ok(feed::listed(schema.clone(), std::mem::take(&mut batches.lock()[partition])));
    // The join would hand its own context on, in which nothing is counted.
    let probed = feed::like(&right.clone(), move |partition| right.execute(partition, space.context.clone()));
    let join = join.with_new_children(vec![feed::like(&left, held), probed])?;
    Ok(Build::Memory { join, is_new, reserved: reserved.into() }.into())
}

async fn build_and_skip(join: Plan, space: Space, skipped: Arc<Mutex<Skipped>>) -> Result<Arc<Build>> {
    let built = build(join.clone(), space.clone()).await?;
    let mut skipped = skipped.lock();
    skipped.plan = match &*built {
        Build::Memory { join, .. } => Some(join.clone()),
        Build::Disk(_) if has_one_prober(&join) => None,
        Build::Disk(_) => Some(join.children()[1].clone()),
    };
    skipped.open_and_drop(&space);
    Ok(built)
}

pub fn execute(join: &Plan, shared: &SharedBuild, partition: usize, space: Space) -> Stream {
    let start_build = || {
        let built = build_and_skip(join.clone(), space.clone(), shared.skipped.clone());
        built.map_err(Arc::new).boxed().shared()
    };
    let building = shared.building.get_or_init(start_build).clone();
    let schema = join.schema();
    let planned = join.clone();
    let unstarted = Unstarted { partition: Some(partition), skipped: shared.skipped.clone(), space: space.clone() };
    let start = async move {
        let own = if is_partitioned(&planned) { partition } else { 0 };
        let built = building.await.map_err(DataFusionError::Shared)?;
        unstarted.start();
        match &*built {
            Build::Disk(files) => in_pieces(&planned, files[own].clone(), partition, space),
            Build::Memory { join, is_new, reserved } => {
                // A table that partitions share lasts as long as the plan.
                let reserved = is_partitioned(join).then(|| reserved.lock()[own].take());
                let rows = join.execute(partition, space.prepaid())?;
                let metrics = join.metrics().filter(|_| *is_new).unwrap_or_default();
                let own_metrics = metrics.iter().filter(|metric| metric.partition() == Some(partition));
                own_metrics.for_each(|metric| space.metrics.register(metric.clone()));
                let release = futures::stream::once(async move { drop(reserved) }).filter_map(|()| async { None });
                Ok(feed::stream(rows.schema(), rows.chain(release)))
            }
        }
    };
    feed::later(schema, start)
}

fn in_pieces(join: &Plan, build: SpillFile, partition: usize, space: Space) -> Result<Stream> {
    let mut output = RecordBatchReceiverStreamBuilder::new(join.schema(), 2);
    let pieces = Pieces::new(&stoppable(join)?, space.clone(), output.tx())?;
    let mut probed = join.children()[1].clone();
    if has_one_prober(join) {
        if partition > 0 {
            return Ok(feed::listed(join.schema(), Vec::new()));
        }
        probed = Arc::new(CoalescePartitionsExec::new(probed));
    }
    let probed = probed.execute(partition, space.context.clone())?;
    output.spawn(async move { pieces.join(build, probed, None).await });
    let mut rows = feed::of(output.build());
    // The plan may rely on the probed rows' order, which the pieces have lost.
    if let Some(order) = join.output_ordering() {
        rows = Arc::new(SortExec::new(order.clone(), rows));
    }
    if let Some(most) = join.downcast_ref::<HashJoinExec>().and_then(ExecutionPlan::fetch) {
        rows = Arc::new(LocalLimitExec::new(rows, most));
    }
    rows.execute(0, space.context)
}
