//! Reads a scan's morsels in order, and some ahead of their time while there is memory for them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::morsel::Morsel;
use super::work::Work;
use crate::error::{Error, Result};
use crate::model::Batches;
use crate::read::layout::{BLOCK_BYTES, BLOCKS_IN_A_MORSEL, MORSEL_BYTES, fitting};
use crate::read::rows::widths::SAMPLED_ROWS;
use crate::resources;

enum Outcome {
    Read(Vec<RecordBatch>),
    /// Its values are larger than its file let us think.
    Cut(Vec<Arc<Morsel>>),
}

async fn read_or_cut(work: &Work, morsel: &Morsel) -> Result<Outcome> {
    if !morsel.is_measured && morsel.rows() > SAMPLED_ROWS as usize {
        let row_bytes = work.rows.large_row_bytes(morsel.position, &work.all_columns()).await?;
        if row_bytes * morsel.rows() > 2 * MORSEL_BYTES {
            let block_rows = fitting(BLOCK_BYTES, row_bytes, morsel.block_rows);
            let step = block_rows * fitting(MORSEL_BYTES, row_bytes * block_rows as usize, BLOCKS_IN_A_MORSEL);
            let part = |start: u32| Morsel {
                range: start..morsel.range.end.min(start.saturating_add(step)),
                block_rows,
                row_bytes,
                is_measured: true,
                ..morsel.clone()
            };
            let parts = morsel.range.clone().step_by(step as usize).map(part);
            return Ok(Outcome::Cut(parts.filter(|part| part.rows() > 0).map(Arc::new).collect()));
        }
    }
    work.read(morsel).await.map(Outcome::Read)
}

/// Reads the morsels of one partition.
#[derive(Clone)]
pub struct ReadAhead {
    pub work: Arc<Work>,
    /// Morsels at once.
    pub most: usize,
    /// Each morsel's reservation is a sibling of this one.
    pub memory: Arc<MemoryReservation>,
}

struct Started {
    task: AbortOnDropHandle<Result<Outcome>>,
    reserved: MemoryReservation,
}

impl ReadAhead {
    /// For the only morsel of a scan, which needs no task.
    pub async fn only(self, morsel: &Morsel) -> Result<Batches> {
        let reserved = self.memory.new_empty();
        reserved.grow(morsel.bytes());
        let outcome = read_or_cut(&self.work, morsel).await?;
        Ok(self.batches_of(outcome, reserved))
    }

    pub fn all(self, morsels: Vec<Arc<Morsel>>) -> Batches {
        let next = move |(mut waiting, mut started): (VecDeque<Arc<Morsel>>, VecDeque<Started>)| {
            while started.len() < self.most
                && let Some(morsel) = waiting.front()
            {
                let reserved = self.memory.new_empty();
                if started.is_empty() {
                    reserved.grow(morsel.bytes());
                } else if reserved.try_grow(morsel.bytes()).is_err() {
                    break;
                }
                let work = self.work.clone();
                let morsel = morsel.clone();
                let task = tokio::spawn(resources::inherited(async move { read_or_cut(&work, &morsel).await }));
                started.push_back(Started { task: AbortOnDropHandle::new(task), reserved });
                waiting.pop_front();
            }
            let this = self.clone();
            async move {
                let Some(Started { task, reserved }) = started.pop_front() else { return Ok(None) };
                Ok::<_, Error>(Some((this.batches_of(task.await??, reserved), (waiting, started))))
            }
        };
        futures::stream::try_unfold((morsels.into(), VecDeque::new()), next).try_flatten().boxed()
    }

    fn batches_of(self, outcome: Outcome, reserved: MemoryReservation) -> Batches {
        match outcome {
            Outcome::Cut(parts) => self.all(parts),
            Outcome::Read(batches) => {
                let each = reserved.size() / batches.len().max(1);
                futures::stream::iter(batches).inspect(move |_| reserved.shrink(each)).map(Ok).boxed()
            }
        }
    }
}
