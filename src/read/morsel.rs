//! A scan's unit of work: some blocks of one fragment, filtered before their other columns are read.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::PhysicalExpr;
use roaring::RoaringBitmap;

use super::late::LateLookup;
use super::layout::BLOCK_BYTES;
use super::rows::{Block, Rows};
use crate::error::{Error, Result};
use crate::model::types::conform;

/// A runtime filter that has seen this many rows and kept most of them costs more than it saves.
const TRIAL_ROWS: usize = 200_000;

pub const BLOCKS_IN_A_MORSEL: u32 = 16;
pub const MORSEL_BYTES: usize = BLOCKS_IN_A_MORSEL as usize * BLOCK_BYTES;

#[derive(Clone)]
pub struct Morsel {
    pub position: usize,
    pub range: Range<u32>,
    pub block_rows: u32,
    /// The rows that an index leaves in question. None is all.
    pub candidates: Option<Arc<RoaringBitmap>>,
    /// Of the columns that are read. It is a guess, unless it is measured.
    pub row_bytes: usize,
    pub is_measured: bool,
}

impl Morsel {
    /// The most that it can give.
    pub fn rows(&self) -> usize {
        self.candidates.as_ref().map_or(self.range.len(), |rows| rows.range_cardinality(self.range.clone()) as usize)
    }

    pub fn bytes(&self) -> usize {
        self.rows() * self.row_bytes
    }
}

/// A predicate, with the columns that it needs.
#[derive(Debug)]
pub struct Test {
    pub columns: Vec<usize>,
    schema: SchemaRef,
    pub predicate: Arc<dyn PhysicalExpr>,
    /// It changes as the query runs, and whoever made it checks the rows again.
    is_hint: bool,
    seen: AtomicUsize,
    kept: AtomicUsize,
}

impl Test {
    /// `column` tells, for a column of the predicate's input, its position in `table`.
    pub fn new(
        predicate: &Arc<dyn PhysicalExpr>,
        column: impl Fn(usize) -> usize,
        table: &Schema,
        is_hint: bool,
    ) -> Result<Self> {
        let mut columns: Vec<_> = collect_columns(predicate).iter().map(|used| column(used.index())).collect();
        columns.sort_unstable();
        columns.dedup();
        let renumber = |expr: Arc<dyn PhysicalExpr>| {
            let Some(used) = expr.downcast_ref::<Column>().map(|used| column(used.index())) else {
                return Ok(Transformed::no(expr));
            };
            let slot = columns.partition_point(|other| *other < used);
            Ok(Transformed::yes(Arc::new(Column::new(table.field(used).name(), slot)) as _))
        };
        let predicate = predicate.clone().transform_up(renumber)?.data;
        let fields: Vec<_> =
            columns.iter().map(|column| Field::clone(table.field(*column)).with_nullable(true)).collect();
        Ok(Self { schema: Schema::new(fields).into(), columns, predicate, is_hint, seen: 0.into(), kept: 0.into() })
    }

    /// The predicate as it is now, if it is worth applying.
    pub fn current(&self) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        if !self.is_hint {
            return Ok(Some(self.predicate.clone()));
        }
        let (seen, kept) = (self.seen.load(Relaxed), self.kept.load(Relaxed));
        let predicate = snapshot_physical_expr(self.predicate.clone())?;
        let is_open = predicate.downcast_ref::<Literal>().is_some_and(|literal| *literal.value() == true.into());
        Ok((!is_open && (seen < TRIAL_ROWS || kept < seen / 3)).then_some(predicate))
    }

    /// Whether a hint has been tried on many rows, and has kept less than one in a thousand.
    pub fn keeps_hardly_any(&self) -> bool {
        let (seen, kept) = (self.seen.load(Relaxed), self.kept.load(Relaxed));
        seen >= TRIAL_ROWS && kept < seen / 1000
    }

    /// For which of the rows the predicate is true. `arrays` are this test's columns.
    pub fn keeps(&self, predicate: &dyn PhysicalExpr, arrays: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let verdicts = predicate.evaluate(&conform(arrays, rows, &self.schema)?)?.into_array(rows)?;
        if verdicts.logical_null_count() == rows {
            return Ok(BooleanBuffer::new_unset(rows));
        }
        let verdicts = verdicts.as_boolean_opt().ok_or_else(|| Error::invalid("a filter must be true or false"))?;
        let keep =
            verdicts.nulls().map_or_else(|| verdicts.values().clone(), |valid| verdicts.values() & valid.inner());
        if self.is_hint {
            self.seen.fetch_add(rows, Relaxed);
            self.kept.fetch_add(keep.count_set_bits(), Relaxed);
        }
        Ok(keep)
    }
}

/// What to do with each morsel of a scan.
pub struct Work {
    pub rows: Rows,
    pub tests: Vec<Arc<Test>>,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    pub limit: Option<usize>,
    pub late: Arc<LateLookup>,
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

    pub async fn read(&self, morsel: &Morsel) -> Result<Vec<RecordBatch>> {
        let narrowed = self.late.narrowed(&self.rows, morsel).await?;
        let morsel = narrowed.as_ref().unwrap_or(morsel);
        let mut blocks = self.live_blocks(morsel).await?;
        let mut held = vec![HashMap::new(); blocks.len()];
        let is_remote = self.rows.snapshot.table().place.location.local().is_none();
        let mut tests = Vec::new();
        for test in &self.tests {
            tests.extend(test.current()?.map(|predicate| (test, predicate)));
        }
        if is_remote && !tests.is_empty() {
            // A second round trip costs more than narrow columns do.
            let narrow = self
                .columns
                .iter()
                .filter(|column| morsel.block_rows >= 4096 && self.rows.layout.width(**column) <= 32);
            let mut early: Vec<_> = tests.iter().flat_map(|(test, _)| &test.columns).chain(narrow).copied().collect();
            early.sort_unstable();
            early.dedup();
            self.fill(morsel, &blocks, &mut held, &early).await?;
        }
        for (number, (test, predicate)) in tests.iter().enumerate() {
            self.fill(morsel, &blocks, &mut held, &test.columns).await?;
            let is_needed = |column: &usize| {
                self.columns.contains(column)
                    || tests[number + 1..].iter().any(|(later, _)| later.columns.contains(column))
            };
            for (block, held) in blocks.iter_mut().zip(&mut held) {
                let arrays: Vec<_> = test.columns.iter().map(|column| held[column].clone()).collect();
                held.retain(|column, _| is_needed(column));
                block.narrow(test.keeps(predicate.as_ref(), &arrays, block.count())?, held.values_mut())?;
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
        Ok(self.joined(blocks.iter().zip(&held).map(batch).collect::<Result<_>>()?, morsel.block_rows as usize))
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
