//! A filter as a scan evaluates it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::PhysicalExpr;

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
        Ok(Self { schema: Schema::new(fields).into(), columns, predicate, is_hint, seen: 0.into(), kept: 0.into() })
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
        Ok((!is_open && (seen < TRIAL_ROWS || kept < seen / 3)).then_some(predicate))
    }

    /// Whether a hint has been tried on many rows, and has kept less than one in a thousand.
    pub fn keeps_hardly_any(&self) -> bool {
        let seen = self.seen.load(Relaxed);
        let kept = self.kept.load(Relaxed);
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
