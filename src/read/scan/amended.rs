//! A snapshot as it will be after changes that are not committed yet.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef, UInt64Type};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Column;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, TableProviderFilterPushDown as PushDown, TableType, Volatility, create_udf,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::union::UnionExec;
use roaring::RoaringTreemap;

use crate::model::ROW_ADDRESS;

/// The difference from a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Amendments {
    /// The addresses of the stored rows that are deleted or updated.
    pub hidden: Arc<RoaringTreemap>,
    /// The new and the updated rows, with their ids and addresses.
    pub rows: Vec<RecordBatch>,
}

/// What a later row of parameters sees of the table that the statement changes.
#[derive(Debug)]
pub struct AmendedTable {
    /// It offers row ids.
    pub stored: Arc<dyn TableProvider>,
    pub amendments: Amendments,
}

fn is_shown(hidden: Arc<RoaringTreemap>) -> Expr {
    let test = move |arguments: &[ColumnarValue]| {
        let addresses = arguments[0].to_array(1)?;
        let shown =
            BooleanArray::from_unary(addresses.as_primitive::<UInt64Type>(), |address| !hidden.contains(address));
        Ok(ColumnarValue::Array(Arc::new(shown)))
    };
    let function =
        create_udf("is_shown", vec![DataType::UInt64], DataType::Boolean, Volatility::Stable, Arc::new(test));
    function.call(vec![Expr::Column(Column::new_unqualified(ROW_ADDRESS))])
}

#[async_trait]
impl TableProvider for AmendedTable {
    fn schema(&self) -> SchemaRef {
        self.stored.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The rows in memory are not filtered here.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<PushDown>> {
        let inexact = |taken| if taken == PushDown::Exact { PushDown::Inexact } else { taken };
        Ok(self.stored.supports_filters_pushdown(filters)?.into_iter().map(inexact).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let Amendments { hidden, rows } = self.amendments.clone();
        // It comes first, so that no other test fails on a row that is gone.
        let filters = [&[is_shown(hidden)], filters].concat();
        let stored = self.stored.scan(session, projection, &filters, None).await?;
        let changed = MemorySourceConfig::try_new_exec(&[rows], self.schema(), projection.cloned())?;
        Ok(Arc::new(CoalescePartitionsExec::new(UnionExec::try_new(vec![stored, changed])?)))
    }
}
