//! The part of a table that a caller's policies give, as a table of its own.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as PushDown, TableType, lit, when};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::Layout;
use crate::dialect::{has_dictionary, only_compares, shown_value};
use crate::snapshot::Snapshot;

/// A column that is NULL in some of the rows which the caller sees.
#[derive(Debug)]
pub struct Mask {
    pub column: String,
    pub shown_if: Expr,
}

/// What a caller's policies leave out of one snapshot. Its conditions are on all the snapshot's columns.
#[derive(Debug)]
pub struct Restriction {
    /// None allows every row.
    pub rows: Option<Expr>,
    pub hidden: Vec<String>,
    pub masks: Vec<Mask>,
    /// For disguising row ids, whose gaps would count the hidden rows.
    pub salt: u128,
}

/// A snapshot, with what the caller may not see of it.
#[derive(Clone)]
pub struct Portion {
    pub whole: Snapshot,
    pub restriction: Option<Arc<Restriction>>,
}

impl Portion {
    /// It lacks the hidden columns, and still has all rows.
    pub fn narrowed(&self) -> Snapshot {
        self.whole.without(self.restriction.as_ref().map_or(&[], |restriction| &restriction.hidden))
    }

    /// The columns as the caller has them.
    pub fn columns(&self) -> SchemaRef {
        let stored = Layout::of(&self.whole).schema.clone();
        self.restriction.as_ref().map_or(stored.clone(), |restriction| restriction.schema(&stored))
    }

    /// The same with the ids of the rows, if the caller has the whole table.
    pub fn filterable_columns(&self) -> SchemaRef {
        if self.restriction.is_some() { self.columns() } else { Layout::of(&self.whole).with_row_ids.clone() }
    }

    /// `table` has the snapshot's columns, and takes filters as a scan does.
    pub fn table(&self, table: impl TableProvider + 'static) -> Arc<dyn TableProvider> {
        let Some(restriction) = self.restriction.clone() else { return Arc::new(table) };
        Arc::new(RestrictedTable { schema: restriction.schema(&table.schema()), whole: Arc::new(table), restriction })
    }
}

fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

impl Restriction {
    pub fn mask_of(&self, column: &str) -> Option<&Mask> {
        self.masks.iter().find(|mask| mask.column == column)
    }

    pub(super) fn schema(&self, whole: &Schema) -> SchemaRef {
        let shown = whole.fields().iter().filter(|field| !self.hidden.contains(field.name()));
        let loosened = |field: &FieldRef| {
            field.as_ref().clone().with_nullable(field.is_nullable() || self.mask_of(field.name()).is_some())
        };
        Schema::new_with_metadata(shown.map(loosened).collect::<Vec<_>>(), whole.metadata().clone()).into()
    }

    /// Whether a test can be tried on hidden rows too: no value makes it fail, and it reads none that is masked.
    fn is_harmless(&self, test: &Expr) -> bool {
        only_compares(test) && test.column_refs().iter().all(|column| self.mask_of(&column.name).is_none())
    }

    /// Whether the stored values of this column hold more than the caller may see.
    fn must_clean(&self, column: &str, whole: &Schema) -> bool {
        self.mask_of(column).is_some() || whole.field_with_name(column).is_ok_and(|own| has_dictionary(own.data_type()))
    }

    /// A value on the caller's columns, as one on the stored ones.
    fn masked(&self, value: Expr, whole: &Schema) -> FusionResult<Expr> {
        let mask = |part: Expr| {
            let Some(column) = part.try_as_col().filter(|column| self.must_clean(&column.name, whole)) else {
                return Ok(Transformed::no(part));
            };
            let shown_if = self.mask_of(&column.name).map(|mask| mask.shown_if.clone());
            Ok(Transformed::yes(shown_value(part, shown_if)))
        };
        value.transform_up(mask).data()
    }

    /// The test for the allowed rows that pass the caller's own, which is never tried on any other.
    pub(super) fn guarded(&self, test: Expr, whole: &Schema) -> FusionResult<Expr> {
        let is_harmless = self.is_harmless(&test);
        let test = if is_harmless { test } else { self.masked(test, whole)? };
        Ok(match self.rows.clone() {
            None => test,
            Some(rows) if is_harmless => rows.and(test),
            Some(rows) => rows.clone().and(when(rows, test).otherwise(lit(false))?),
        })
    }
}

/// The policy is applied within the scan, so nothing above it ever meets a hidden row or value.
#[derive(Debug)]
struct RestrictedTable {
    whole: Arc<dyn TableProvider>,
    restriction: Arc<Restriction>,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for RestrictedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<PushDown>> {
        let taken =
            |filter: &&Expr| if self.restriction.is_harmless(filter) { PushDown::Exact } else { PushDown::Unsupported };
        Ok(filters.iter().map(taken).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let whole = self.whole.schema();
        let positions = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let wanted: Vec<_> = positions.iter().map(|position| self.schema.field(*position).name()).collect();
        let masks: Vec<_> = wanted.iter().filter_map(|name| self.restriction.mask_of(name)).collect();
        let mut read = wanted.iter().map(|name| whole.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        for needed in masks.iter().flat_map(|mask| mask.shown_if.column_refs()) {
            let position = whole.index_of(&needed.name)?;
            read.extend((!read.contains(&position)).then_some(position));
        }
        let filters: Vec<_> = self.restriction.rows.iter().chain(filters).cloned().collect();
        let scan = self.whole.scan(session, Some(&read), &filters, limit).await?;
        if !wanted.iter().any(|name| self.restriction.must_clean(name, &whole)) {
            return Ok(scan);
        }
        let scanned = DFSchema::try_from(scan.schema())?;
        let output = |name: &&String| {
            let value = self.restriction.masked(column(name), &whole)?;
            Ok((create_physical_expr(&value, &scanned, &ExecutionProps::new())?, String::clone(name)))
        };
        Ok(Arc::new(ProjectionExec::try_new(wanted.iter().map(output).collect::<FusionResult<Vec<_>>>()?, scan)?))
    }
}
