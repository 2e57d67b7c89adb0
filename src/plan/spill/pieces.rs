//! A join whose build side is on disk, as many joins that each fit in memory.
//!
//! Both sides are dealt out by their keys until a bucket fits. Where that does not help, because there are no keys or
//! one key has too many rows, one side is taken a chunk at a time, and the other is read again for each.

use std::hash::RandomState;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{JoinType, internal_err, resources_err};
use datafusion::error::Result;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::mpsc::Sender;

use super::buckets::dealt;
use crate::error::Error;
use crate::model::types::conform_batch;
use crate::plan::parts::{Plan, Size, Space, SpillFile, Stream, feed};
use crate::resources::Use;

/// The side that a hash table is built of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
}

/// Joins inputs of which neither fits in memory, a piece at a time.
pub struct Pieces {
    planned: Plan,
    kind: JoinType,
    /// Empty if rows cannot be dealt out.
    left_keys: Vec<Arc<dyn PhysicalExpr>>,
    right_keys: Vec<Arc<dyn PhysicalExpr>>,
    space: Space,
    output: Sender<Result<RecordBatch>>,
}

fn kind_of(join: &Plan) -> JoinType {
    let of_hash = join.downcast_ref::<HashJoinExec>().map(HashJoinExec::join_type);
    let of_loop = join.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type);
    of_hash.or(of_loop).copied().unwrap_or(JoinType::Inner)
}

/// Whether it gives left rows by whether any right row matched them.
pub fn keeps_build_rows(join: &Plan) -> bool {
    use JoinType as J;
    matches!(kind_of(join), J::Left | J::LeftSemi | J::LeftAnti | J::LeftMark | J::Full)
}

impl Pieces {
    pub fn new(planned: &Plan, space: Space, output: Sender<Result<RecordBatch>>) -> Result<Self> {
        let kind = kind_of(planned);
        let mut keys = Vec::new();
        if let Some(join) = planned.downcast_ref::<HashJoinExec>() {
            if join.on().iter().any(|(left, right)| is_volatile(left) || is_volatile(right)) {
                return resources_err!("a join on a random key cannot spill");
            }
            // For NOT IN, a NULL on the right rules out the left rows of every key.
            if !join.null_aware {
                keys = join.on().to_vec();
            }
        }
        let (left_keys, right_keys) = keys.into_iter().unzip();
        Ok(Self { planned: planned.clone(), kind, left_keys, right_keys, space, output })
    }

    /// `dealt_rows` is the number of left rows in the bucket that this one came from.
    pub fn join(&self, left: SpillFile, right: Stream, dealt_rows: Option<usize>) -> BoxFuture<'_, Result<()>> {
        let work = async move {
            let reserved = self.space.reservation(Use::Spool);
            if reserved.try_grow(left.size.cost()).is_ok() {
                return self.run(left.read()?, right, Side::Left).await;
            }
            let has_shrunk = dealt_rows.is_none_or(|rows| left.size.rows < rows / 2);
            if self.left_keys.is_empty() || !has_shrunk {
                return self.in_chunks(left, self.stored(right).await?).await;
            }
            let hasher = RandomState::new();
            let rows = left.size.rows;
            let lefts = dealt(left.read()?, &self.left_keys, &hasher, &self.space).await?;
            drop(left);
            let rights = dealt(right, &self.right_keys, &hasher, &self.space).await?;
            for (left, right) in lefts.into_iter().zip(rights) {
                if left.size.rows + right.size.rows > 0 {
                    self.join(left, right.read()?, Some(rows)).await?;
                }
            }
            Ok(())
        };
        work.boxed()
    }

    async fn stored(&self, mut rows: Stream) -> Result<SpillFile> {
        let mut writer = self.space.writer(rows.schema())?;
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch)?;
        }
        writer.finish()
    }

    /// A side may be cut into chunks if each of its rows is settled by the whole other side alone.
    async fn in_chunks(&self, left: SpillFile, right: SpillFile) -> Result<()> {
        use JoinType as J;
        let (side, chunked, other) = match self.kind {
            J::Inner if right.size.cost() < left.size.cost() => (Side::Right, right, left),
            J::Inner | J::Left | J::LeftSemi | J::LeftAnti | J::LeftMark => (Side::Left, left, right),
            J::Right | J::RightSemi | J::RightAnti | J::RightMark => (Side::Right, right, left),
            J::Full => {
                let reserved = self.space.reservation(Use::Values);
                reserved.try_grow(right.size.cost())?;
                return self.run(left.read()?, right.read()?, Side::Right).await;
            }
        };
        let mut rows = chunked.read()?;
        let mut chunk = Vec::new();
        let reserved = self.space.reservation(Use::Spool);
        loop {
            let next = rows.try_next().await?;
            let cost = next.as_ref().map(|batch| Size::of(batch).cost());
            if cost.is_none_or(|cost| reserved.try_grow(cost).is_err()) {
                if !chunk.is_empty() {
                    let chunk = feed::listed(chunked.schema.clone(), std::mem::take(&mut chunk));
                    match side {
                        Side::Left => self.run(chunk, other.read()?, side).await?,
                        Side::Right => self.run(other.read()?, chunk, side).await?,
                    }
                }
                reserved.resize(cost.unwrap_or(0));
            }
            let Some(batch) = next else { return Ok(()) };
            chunk.push(batch);
        }
    }

    /// The planned join on other inputs, in one partition, and without its limit and its runtime filter.
    fn rebuilt(&self, left: Plan, right: Plan, side: Side) -> Result<Plan> {
        let is_swapped = side == Side::Right;
        if let Some(join) = self.planned.downcast_ref::<HashJoinExec>() {
            let builder = join.builder().reset_state().with_fetch(None).with_partition_mode(PartitionMode::CollectLeft);
            let join = builder.with_new_children(vec![left, right])?.build()?;
            if is_swapped { join.swap_inputs(PartitionMode::CollectLeft) } else { Ok(Arc::new(join)) }
        } else if let Some(join) = self.planned.downcast_ref::<NestedLoopJoinExec>() {
            let projection = join.projection().as_ref().map(|columns| columns.to_vec());
            let join = NestedLoopJoinExec::try_new(left, right, join.filter().cloned(), &self.kind, projection)?;
            if is_swapped { join.swap_inputs() } else { Ok(Arc::new(join)) }
        } else if self.planned.is::<CrossJoinExec>() {
            let join = CrossJoinExec::new(left, right);
            if is_swapped { join.swap_inputs() } else { Ok(Arc::new(join)) }
        } else {
            internal_err!("{} is no join", self.planned.name())
        }
    }

    async fn run(&self, left: Stream, right: Stream, side: Side) -> Result<()> {
        let join = self.rebuilt(feed::of(left), feed::of(right), side)?;
        let mut rows = join.execute(0, self.space.prepaid())?;
        let schema = self.planned.schema();
        while let Some(batch) = rows.try_next().await? {
            let sent = self.output.send(Ok(conform_batch(&batch, &schema)?)).await;
            sent.map_err(|_| Error::internal("nobody reads the join's rows"))?;
        }
        Ok(())
    }
}
