//! A small table whose rows are found only when it is read, so that preparing costs nothing.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::activity::Call;
use crate::bind::binder::{Binder, Bound};
use crate::bind::sources::Sources;
use crate::dialect::SourceName;
use crate::error::Result;
use crate::snapshot::Snapshot;

type Read = dyn Fn(Vec<Expr>, Option<Vec<usize>>) -> BoxFuture<'static, Result<RecordBatch>> + Send + Sync;

struct Lazy {
    schema: SchemaRef,
    /// The filters are hints, and are applied again afterwards.
    read: Box<Read>,
}

impl std::fmt::Debug for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Listing")
    }
}

#[async_trait]
impl TableProvider for Lazy {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![(self.read)(filters.to_vec(), projection.cloned()).await?]],
            self.schema.clone(),
            projection.cloned(),
        )?)
    }
}

/// What finding a listing's rows has to go by.
#[derive(Clone)]
pub struct Asker {
    pub sources: Arc<Sources>,
    pub call: Call,
    pub filters: Vec<Expr>,
    /// The columns that will be read. None is all.
    pub columns: Option<Vec<usize>>,
}

/// `shape` turns the rows that `find` gives into columns. Of no rows it gives the schema.
pub fn lazy<T: 'static, F: Future<Output = Result<Vec<T>>> + Send + 'static>(
    binder: &Binder<'_>,
    name: &str,
    snapshot: Option<&Snapshot>,
    shape: impl Fn(&[T]) -> Result<RecordBatch> + Copy + Send + Sync + 'static,
    find: impl FnOnce(Asker) -> F + Clone + Send + Sync + 'static,
) -> Result<Bound> {
    let asker =
        Asker { sources: binder.sources.clone(), call: binder.call.clone(), filters: Vec::new(), columns: None };
    let read = Box::new(move |filters, columns| {
        find.clone()(Asker { filters, columns, ..asker.clone() }).map(move |rows| shape(&rows?)).boxed()
    });
    Ok(Bound::new(Lazy { schema: shape(&[])?.schema(), read }, SourceName::Alias(name.into()), snapshot))
}
