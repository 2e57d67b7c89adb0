//! A filter as a scan evaluates it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{conjunction as all_of, create_physical_expr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::PhysicalExpr;

use super::check::{Check, is_safe};
use crate::error::{Error, Result};
use crate::model::types::conform;

/// A runtime filter that has seen this many rows and kept most of them costs more than it saves.
const TRIAL_ROWS: usize = 200_000;

/// A predicate, with the columns that it needs.
#[derive(Debug)]
pub struct Predicate {
    pub columns: Vec<usize>,
    schema: SchemaRef,
    pub predicate: Arc<dyn PhysicalExpr>,
    /// It changes as the query runs, and whoever made it checks the rows again.
    is_hint: bool,
    /// Unless it is a hint.
    check: OnceLock<Arc<Check>>,
    seen: AtomicUsize,
    kept: AtomicUsize,
}

impl Predicate {
    /// The conjunction of filters on `schema`, ready to evaluate.
    pub fn of(filters: &[Expr], schema: &SchemaRef) -> Result<Option<Self>> {
        let Some(predicate) = conjunction(filters.iter().cloned().map(unnormalize_col)) else { return Ok(None) };
        let predicate = create_physical_expr(&predicate, &DFSchema::try_from(schema.clone())?, &ExecutionProps::new())?;
        Self::new(&predicate, |column| column, schema, false).map(Some)
    }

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
        Ok(Self {
            schema: Schema::new(fields).into(),
            columns,
            predicate,
            is_hint,
            check: OnceLock::new(),
            seen: 0.into(),
            kept: 0.into(),
        })
    }

    /// Its conditions as predicates of their own, so that each reads its columns only for the rows that are left.
    /// Those on the same columns stay together. So do all that may fail, which come last.
    pub fn split(self: &Arc<Self>, table: &Schema) -> Result<Vec<Arc<Self>>> {
        const MOST_PARTS: usize = 16;
        if self.columns.len() <= 1 {
            return Ok(vec![self.clone()]);
        }
        let mut parts = Vec::<(_, Vec<_>)>::new();
        let mut last = Vec::new();
        for test in split_conjunction(&self.predicate).into_iter().cloned() {
            let columns = collect_columns(&test);
            match parts.iter().position(|(theirs, _)| *theirs == columns) {
                _ if !is_safe(&test) => last.push(test),
                Some(position) => parts[position].1.push(test),
                None if parts.len() < MOST_PARTS => parts.push((columns, vec![test])),
                None => last.push(test),
            }
        }
        let parts = parts.into_iter().map(|(_, tests)| tests).chain([last]).filter(|tests| !tests.is_empty());
        parts.map(|tests| Self::new(&all_of(tests), |slot| self.columns[slot], table, false).map(Arc::new)).collect()
    }

    /// [`Self::current`], ready to apply.
    pub fn current_check(&self) -> Result<Option<Arc<Check>>> {
        if !self.is_hint {
            return Ok(Some(self.check().clone()));
        }
        Ok(self.current()?.map(|predicate| Check::of(&predicate, &self.schema).into()))
    }

    fn check(&self) -> &Arc<Check> {
        self.check.get_or_init(|| Check::of(&self.predicate, &self.schema).into())
    }

    /// What it has cost so far to remove a row. One that has seen none counts as removing half.
    pub fn cost_of_removal(&self, check: &Check) -> f64 {
        let kept = (self.kept.load(Relaxed) + 1) as f64 / (self.seen.load(Relaxed) + 2) as f64;
        check.cost / (1.0 - kept).max(0.001)
    }

    /// The predicate as it is now, if it is worth applying.
    pub fn current(&self) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        if !self.is_hint {
            return Ok(Some(self.predicate.clone()));
        }
        let seen = self.seen.load(Relaxed);
        let kept = self.kept.load(Relaxed);
        let predicate = snapshot_physical_expr(self.predicate.clone())?;
        let is_open = predicate.downcast_ref::<Literal>().is_some_and(|literal| *literal.value() == true.into());
        Ok((!is_open && (seen < TRIAL_ROWS || kept < seen / 2)).then_some(predicate))
    }

    /// Whether a hint has been tried on many rows, and has kept less than one in a thousand.
    pub fn keeps_hardly_any(&self) -> bool {
        let seen = self.seen.load(Relaxed);
        let kept = self.kept.load(Relaxed);
        seen >= TRIAL_ROWS && kept < seen / 1000
    }

    /// For which of the rows the predicate is true. `arrays` are this test's columns.
    pub fn keeps(&self, arrays: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        self.keeps_by(self.check(), arrays, rows)
    }

    /// The same, by what [`Self::current_check`] gave.
    pub fn keeps_by(&self, check: &Check, arrays: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let batch = conform(arrays, rows, &self.schema)?;
        let mut keep = BooleanBuffer::new_set(rows);
        for allowed in &check.exact {
            let found = allowed.numbers.contains(batch.column(allowed.slot));
            keep &= &found.ok_or_else(|| Error::internal("a column of numbers holds none"))?;
        }
        for texts in &check.texts {
            keep &= &texts.passes(batch.column(texts.slot));
        }
        for like in &check.likes {
            keep &= &like.passes(batch.column(like.slot));
        }
        if let Some(rest) = check.rest.as_ref().filter(|_| keep.count_set_bits() > 0) {
            // A test that may fail must not see a row that another has refused.
            let verdicts = if check.is_safe {
                rest.evaluate(&batch)?
            } else {
                rest.evaluate_selection(&batch, &BooleanArray::new(keep.clone(), None))?
            };
            keep &= &are_true(&verdicts.into_array(rows)?)?;
        }
        self.seen.fetch_add(rows, Relaxed);
        self.kept.fetch_add(keep.count_set_bits(), Relaxed);
        Ok(keep)
    }
}

fn are_true(verdicts: &ArrayRef) -> Result<BooleanBuffer> {
    if verdicts.logical_null_count() == verdicts.len() {
        return Ok(BooleanBuffer::new_unset(verdicts.len()));
    }
    let verdicts = verdicts.as_boolean_opt().ok_or_else(|| Error::invalid("a filter must be true or false"))?;
    Ok(verdicts.nulls().map_or_else(|| verdicts.values().clone(), |valid| verdicts.values() & valid.inner()))
}
