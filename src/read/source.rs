//! A plan node for rows that come from one stream: a search's hits, a window's changes, or files.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result as FusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::TryStreamExt;

use crate::model::Batches;

pub fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    let properties = PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    properties.with_scheduling_type(SchedulingType::Cooperative).into()
}

pub fn predicate_text(filters: &[Expr]) -> String {
    let texts: Vec<_> =
        filters.iter().map(|filter| unnormalize_col(filter.clone()).human_display().to_string()).collect();
    if texts.is_empty() { String::new() } else { format!(", lancePushdownPredicate={:.2000}", texts.join(" AND ")) }
}

/// A leaf of a physical plan, with one partition.
pub struct SourceExec {
    pub name: &'static str,
    pub description: String,
    pub properties: Arc<PlanProperties>,
    pub rows: Option<usize>,
    /// It will surely be quick.
    pub is_short: bool,
    /// What another replica needs to run it, if one can.
    pub request: Option<Arc<dyn Any + Send + Sync>>,
    pub start: Box<dyn Fn(Arc<TaskContext>) -> Batches + Send + Sync>,
}

impl fmt::Debug for SourceExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.description)
    }
}

impl DisplayAs for SourceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for SourceExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> FusionResult<SendableRecordBatchStream> {
        let batches = RecordBatchStreamAdapter::new(self.schema(), (self.start)(context).err_into());
        Ok(datafusion::physical_plan::coop::make_cooperative(Box::pin(batches)))
    }

    fn partition_statistics(&self, _: Option<usize>) -> FusionResult<Arc<Statistics>> {
        let num_rows = self.rows.map_or(Precision::Absent, Precision::Inexact);
        Ok(Statistics { num_rows, ..Statistics::new_unknown(&self.schema()) }.into())
    }
}

/// A table whose rows are streamed anew for each scan.
pub struct StreamTable {
    pub name: &'static str,
    pub schema: SchemaRef,
    pub rows: Option<usize>,
    /// Gives the columns at these positions.
    pub start: Arc<dyn Fn(Vec<usize>) -> Batches + Send + Sync>,
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[async_trait]
impl TableProvider for StreamTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        const FEW_ROWS: usize = 8192;
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let start = self.start.clone();
        Ok(Arc::new(SourceExec {
            name: self.name,
            description: format!("columns={}", columns.len()),
            properties: properties(self.schema.project(&columns)?.into(), 1),
            rows: self.rows,
            is_short: self.rows.is_some_and(|rows| rows <= FEW_ROWS),
            request: None,
            start: Box::new(move |_| start(columns.clone())),
        }))
    }
}
