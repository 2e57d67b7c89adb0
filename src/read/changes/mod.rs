//! A window of changes as a table, worked out by comparing snapshots.
//!
//! Lance's own `delta()` is not used: it is silently empty without stable row ids, for old ranges and across a restore.

mod diff;
mod emit;
mod identity;
mod net;
mod side;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as FusionResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{StreamExt, TryStreamExt};

use super::scan::Predicate;
use super::source::{SourceExec, predicate_text, properties};
use super::{Layout, Reader, Scan, Share, described};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::Increment;
use crate::snapshot::Changes;
use emit::Emitter;

/// What a statement sees of `table@incr(...)`.
#[derive(Clone)]
pub struct ChangeTable {
    reader: Arc<Reader>,
    pub changes: Changes,
    pub increment: Increment,
    schema: SchemaRef,
}

impl std::fmt::Debug for ChangeTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.changes.end.fmt(f)
    }
}

impl ChangeTable {
    pub fn new(reader: Arc<Reader>, changes: Changes, increment: Increment) -> Result<Self> {
        let table = Layout::of(&changes.end).schema.clone();
        let added = [
            Field::new("_change_type", DataType::Utf8, false),
            Field::new("_commit_version", DataType::Int64, false),
            Field::new("_commit_timestamp", DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())), false),
        ];
        if let Some(taken) = added.iter().find(|field| table.index_of(field.name()).is_ok()) {
            let message = format!("the table has a column '{}', which @incr adds; rename it", taken.name());
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
        // An older row has no value for a column that was added since.
        let fields: Vec<_> =
            table.fields().iter().map(|field| Field::clone(field).with_nullable(true)).chain(added).collect();
        Ok(Self { reader, changes, increment, schema: Schema::new(fields).into() })
    }
}

/// One read of a [`ChangeTable`].
#[derive(Clone)]
pub struct ChangeScan {
    pub table: ChangeTable,
    pub scan: Scan,
}

impl ChangeScan {
    /// A guess that opens no other version: the window's share of the table's versions, in bytes.
    pub fn bytes_to_read(&self) -> u64 {
        let Changes { end, window, .. } = &self.table.changes;
        let bytes: u64 = end.dataset().fragments().iter().map(super::layout::stored_bytes).sum();
        bytes / end.version() * end.version().saturating_sub(window.start.map_or(0, |start| start.version))
    }

    fn start(&self, schema: SchemaRef, context: &TaskContext) -> Batches {
        let each = self.scan.filters.chunks(1).filter_map(|one| Predicate::of(one, &self.table.schema).transpose());
        let filters = match each.collect() {
            Ok(_) if self.table.changes.window.steps.is_empty() => return futures::stream::empty().boxed(),
            Ok(filters) => filters,
            Err(error) => return futures::stream::iter([Err(error)]).boxed(),
        };
        let mut builder = RecordBatchReceiverStreamBuilder::new(schema.clone(), 2);
        let memory = MemoryConsumer::new("changes").register(context.memory_pool());
        let table = self.table.clone();
        let columns = self.scan.columns.clone();
        let share = self.scan.share.clone();
        let emitter = Emitter { table, columns, share, filters, schema, memory, output: builder.tx() };
        builder.spawn(async move { Ok(emitter.run().await?) });
        builder.build().err_into().boxed()
    }

    pub fn into_plan(self) -> Result<SourceExec> {
        let Self { table, scan } = &self;
        let schema = Arc::new(table.schema.project(&scan.columns)?);
        let description = format!(
            "{}, startVersion={}, incrementType={:?}, projection=[{}]{}",
            described(&table.changes.end),
            table.changes.window.start.map_or(0, |start| start.version),
            table.increment,
            Vec::from_iter(crate::model::types::names(&schema)).join(", "),
            predicate_text(&scan.filters),
        );
        let request = Some(Arc::new(self.clone()) as _);
        let properties = properties(schema.clone(), 1);
        let start = Box::new(move |context: Arc<TaskContext>| self.start(schema.clone(), &context));
        Ok(SourceExec { name: "LanceChanges", description, properties, rows: None, is_short: false, request, start })
    }
}

#[async_trait]
impl TableProvider for ChangeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<TableProviderFilterPushDown>> {
        super::scan::push_down(filters)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let scan = Scan { columns, filters: filters.to_vec(), limit: None, use_indexes: false, share: Share::ALL };
        Ok(Arc::new(ChangeScan { table: self.clone(), scan }.into_plan()?))
    }
}
