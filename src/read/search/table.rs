//! A search as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::Search;
use crate::read::described;
use crate::read::source::{SourceExec, predicate_text, properties};

/// What a statement sees of a search.
pub struct SearchTable(pub Arc<Search>);

impl std::fmt::Debug for SearchTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.request.kind.name())
    }
}

#[async_trait]
impl TableProvider for SearchTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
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
        let search = self.0.clone();
        let columns = projection.cloned().unwrap_or_else(|| (0..search.schema.fields().len()).collect());
        let schema = Arc::new(search.schema.project(&columns)?);
        let snapshot = &search.rows.snapshot;
        let parts = search
            .vector
            .iter()
            .map(|vector| vector.describe(snapshot))
            .chain(search.text.iter().map(|text| text.describe()));
        let description = format!(
            "{}, {}, top_k={}, projection=[{}]{}",
            described(snapshot),
            parts.collect::<Vec<_>>().join(", "),
            search.request.top_k,
            Vec::from_iter(crate::model::types::names(&schema)).join(", "),
            predicate_text(search.filter.as_slice()),
        );
        let rows = Some(search.most_rows());
        let properties = properties(schema.clone(), 1);
        let is_short = search.is_short();
        let start = Box::new(move |_| search.clone().batches(columns.clone(), schema.clone()));
        Ok(Arc::new(SourceExec { name: "LanceSearch", description, properties, rows, is_short, request: None, start }))
    }
}
