//! Reads a morsel: the columns of its filters first, and the others only for the rows that remain.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::metrics::Count;

use super::check::Check;
use super::late::LateLookup;
use super::morsel::Morsel;
use super::predicate::Predicate;
use crate::error::Result;
use crate::model::types::conform;
use crate::read::rows::{Block, Rows};

/// What to do with each morsel of a scan.
pub struct Work {
    pub rows: Rows,
    pub tests: Vec<Arc<Predicate>>,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    pub limit: Option<usize>,
    pub late: Arc<LateLookup>,
    /// The last block comes first.
    pub is_backwards: bool,
    pub skipped_blocks: Count,
}

/// A predicate as it is applied to one morsel.
struct Test<'w> {
    predicate: &'w Predicate,
    check: Arc<Check>,
}

impl Work {
    /// Those that it gives, and those that it tests.
    pub fn all_columns(&self) -> Vec<usize> {
        let mut all: Vec<_> = self.tests.iter().flat_map(|test| &test.columns).chain(&self.columns).copied().collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    async fn live_blocks(&self, morsel: &Morsel) -> Result<Vec<Block>> {
        let deleted = self.rows.deleted(morsel.position).await?;
        let block = |start: u32| {
            let range = start..morsel.range.end.min(start + morsel.block_rows);
            let deleted = deleted.as_deref().filter(|deleted| deleted.range_cardinality(range.clone()) > 0);
            let is_live = |offset: &u32| deleted.is_none_or(|deleted| !deleted.contains(*offset));
            if let Some(candidates) = &morsel.candidates {
                return Ok(Block::of(range.clone(), candidates.range(range).filter(is_live)));
            }
            if let Some(limit) = self.limit.filter(|limit| self.tests.is_empty() && *limit < range.len()) {
                return Ok(Block::of(range.clone(), range.filter(is_live).take(limit)));
            }
            let mut block = Block::whole(range.clone());
            if let Some(deleted) = deleted {
                let mut live = arrow::array::BooleanBufferBuilder::new(range.len());
                live.append_n(range.len(), true);
                deleted.range(range).for_each(|offset| live.set_bit((offset - start) as usize, false));
                block.narrow(live.finish(), std::iter::empty())?;
            }
            Ok(block)
        };
        let blocks = morsel.range.clone().step_by(morsel.block_rows as usize).map(block);
        blocks.filter(|block| !block.as_ref().is_ok_and(|block| block.count() == 0)).collect()
    }

    /// Reads those of `columns` that are not held yet.
    async fn fill(
        &self,
        morsel: &Morsel,
        blocks: &[Block],
        held: &mut [HashMap<usize, ArrayRef>],
        columns: &[usize],
    ) -> Result<()> {
        let missing: Vec<_> =
            columns.iter().copied().filter(|column| held.iter().any(|held| !held.contains_key(column))).collect();
        if !missing.is_empty() {
            let read = self.rows.read(morsel.position, blocks, morsel.block_rows, &missing).await?;
            held.iter_mut().zip(read).for_each(|(held, arrays)| held.extend(missing.iter().copied().zip(arrays)));
        }
        Ok(())
    }

    /// Those that remove rows most cheaply come first. Those that may fail keep their order, after all others.
    fn tests_in_order(&self) -> Result<Vec<Test<'_>>> {
        let mut tests = Vec::new();
        for predicate in &self.tests {
            let Some(check) = predicate.current_check()? else { continue };
            let rank = if check.is_safe { predicate.cost_of_removal(&check) } else { f64::INFINITY };
            tests.push((rank, Test { predicate, check }));
        }
        tests.sort_by(|(left, _), (right, _)| left.total_cmp(right));
        Ok(tests.into_iter().map(|(_, test)| test).collect())
    }

    /// Whether the least and greatest values of a cached block show that none of its rows passes.
    fn is_ruled_out(&self, morsel: &Morsel, block: &Block, test: &Test) -> bool {
        let zone = |slot: usize| self.rows.zone(morsel.position, test.predicate.columns[slot], &block.range);
        let Check { exact, implied, lists, .. } = test.check.as_ref();
        exact.iter().chain(implied).any(|set| zone(set.slot).is_some_and(|zone| set.rules_out(&zone)))
            || lists.iter().any(|list| zone(list.slot).is_some_and(|zone| list.rules_out(&zone)))
    }

    pub async fn read(&self, morsel: &Morsel) -> Result<Vec<RecordBatch>> {
        let narrowed = self.late.narrowed(&self.rows, morsel).await?;
        let morsel = narrowed.as_ref().unwrap_or(morsel);
        let tests = self.tests_in_order()?;
        let mut blocks = self.live_blocks(morsel).await?;
        if morsel.candidates.is_none() {
            let before = blocks.len();
            blocks.retain(|block| !tests.iter().any(|test| self.is_ruled_out(morsel, block, test)));
            self.skipped_blocks.add(before - blocks.len());
        }
        let mut held = vec![HashMap::new(); blocks.len()];
        let is_remote = self.rows.snapshot.table().place.location.local().is_none();
        if is_remote && !tests.is_empty() {
            // A second round trip costs more than narrow columns do.
            let narrow = self
                .columns
                .iter()
                .filter(|column| morsel.block_rows >= 4096 && self.rows.layout.width(**column) <= 32);
            let mut early: Vec<_> =
                tests.iter().flat_map(|test| &test.predicate.columns).chain(narrow).copied().collect();
            early.sort_unstable();
            early.dedup();
            self.fill(morsel, &blocks, &mut held, &early).await?;
        }
        for (number, Test { predicate: test, check }) in tests.iter().enumerate() {
            self.fill(morsel, &blocks, &mut held, &test.columns).await?;
            let is_needed = |column: &usize| {
                self.columns.contains(column)
                    || tests[number + 1..].iter().any(|later| later.predicate.columns.contains(column))
            };
            for (block, held) in blocks.iter_mut().zip(&mut held) {
                let arrays: Vec<_> = test.columns.iter().map(|column| held[column].clone()).collect();
                held.retain(|column, _| is_needed(column));
                block.narrow(test.keeps_by(check, &arrays, block.count())?, held.values_mut())?;
            }
            (blocks, held) = blocks.into_iter().zip(held).filter(|(block, _)| block.count() > 0).unzip();
        }
        self.fill(morsel, &blocks, &mut held, &self.columns).await?;
        let batch = |(block, held): (&Block, &HashMap<usize, ArrayRef>)| {
            conform(
                &self.columns.iter().map(|column| held[column].clone()).collect::<Vec<_>>(),
                block.count(),
                &self.schema,
            )
        };
        let mut batches = blocks.iter().zip(&held).map(batch).collect::<Result<Vec<_>>>()?;
        if self.is_backwards {
            batches.reverse();
        }
        Ok(self.joined(batches, morsel.block_rows as usize))
    }

    /// Joins the small batches that a filter leaves. Larger ones are not worth the copy.
    fn joined(&self, batches: Vec<RecordBatch>, block_rows: usize) -> Vec<RecordBatch> {
        let mut rows = 0;
        let fits = |_: &RecordBatch, next: &RecordBatch| {
            rows += next.num_rows();
            let fits = next.num_rows() < block_rows / 4 && rows <= block_rows * 3 / 4;
            rows *= usize::from(fits);
            fits
        };
        // Dictionaries with small keys may not fit into one.
        let join = |group: &[RecordBatch]| match group.len() {
            1 => group.to_vec(),
            _ => concat_batches(&self.schema, group).map_or_else(|_| group.to_vec(), |batch| vec![batch]),
        };
        batches.chunk_by(fits).flat_map(join).collect()
    }
}
