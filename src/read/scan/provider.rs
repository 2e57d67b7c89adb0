//! A snapshot as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as PushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::read::{Layout, Reader, Scan, ScanExec, Share};
use crate::snapshot::Snapshot;

/// What a statement sees of a stored table.
pub struct SnapshotTable {
    pub reader: Arc<Reader>,
    pub snapshot: Snapshot,
    pub with_row_ids: bool,
    pub use_indexes: bool,
    pub share: Share,
}

impl std::fmt::Debug for SnapshotTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.snapshot.fmt(f)
    }
}

/// A scan evaluates filters with DataFusion itself, so it takes any that depends on its row alone.
pub fn push_down(filters: &[&Expr]) -> FusionResult<Vec<PushDown>> {
    use Expr as E;
    let needs_more = |expr: &Expr| {
        let is_foreign = matches!(
            expr,
            E::Exists(_)
                | E::InSubquery(_)
                | E::ScalarSubquery(_)
                | E::SetComparison(_)
                | E::OuterReferenceColumn(..)
                | E::Placeholder(_)
        );
        Ok(is_foreign || expr.is_volatile_node())
    };
    filters
        .iter()
        .map(|filter| Ok(if filter.exists(needs_more)? { PushDown::Unsupported } else { PushDown::Exact }))
        .collect()
}

#[async_trait]
impl TableProvider for SnapshotTable {
    fn schema(&self) -> SchemaRef {
        let layout = Layout::of(&self.snapshot);
        if self.with_row_ids { layout.with_row_ids.clone() } else { layout.schema.clone() }
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<PushDown>> {
        push_down(filters)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let scan = Scan {
            columns,
            filters: filters.to_vec(),
            limit,
            use_indexes: self.use_indexes,
            share: self.share.clone(),
        };
        Ok(Arc::new(ScanExec::new(&self.reader, &self.snapshot, scan).await?))
    }
}
