//! `RETURNING`. Its rows are computed before the commit, so that nothing can fail after it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use tokio::sync::OnceCell;

use super::Queries;
use crate::dialect::{Context, Input, SourceName, result_schema};
use crate::error::{Error, Kind, Result};
use crate::model::TableName;
use crate::model::types::{batch_bytes, conform_batch};
use crate::plan::{KeptRows, is_streaming};
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::sql::Statement;

/// The rows travel in the ticket, and most clients take messages of 4 MiB.
const MOST_BYTES: usize = 2 << 20;

/// The clause of one try at one change.
pub struct Returning {
    query: Statement,
    table: TableName,
    pub schema: SchemaRef,
    /// Whole rows: as they are written or, if they are deleted, as they were.
    pub(super) changed: KeptRows,
    result: OnceCell<RecordBatch>,
}

fn plan(
    query: &Statement,
    table: &TableName,
    rows: Arc<dyn TableProvider>,
    context: &Context<'_>,
) -> Result<LogicalPlan> {
    let lowered = context.lower(query, &[Input::new(rows, SourceName::Stored(table.clone()))]);
    let plan = lowered.map_err(|error| error.context("RETURNING"))?.plan;
    if !is_streaming(&plan) {
        return Err(Error::invalid("RETURNING gives one row for each that is changed: no aggregate, window or unnest"));
    }
    Ok(plan)
}

impl Returning {
    pub fn new(query: Statement, head: &Snapshot, queries: Queries<'_>) -> Result<Self> {
        let columns = Layout::of(head).schema.clone();
        let table = head.table().name.clone();
        let plan = plan(&query, &table, Arc::new(EmptyTable::new(columns.clone())), queries.context)?;
        let schema = result_schema(&plan);
        let changed = KeptRows::new(columns, &queries.planner.runtime);
        Ok(Self { query, table, schema, changed, result: OnceCell::new() })
    }

    /// No row may be changed after the first call.
    pub async fn result(&self, queries: Queries<'_>) -> Result<&RecordBatch> {
        let compute = async || {
            let plan = plan(&self.query, &self.table, self.changed.finish()?.table, queries.context)?;
            let mut rows = queries.rows(plan).await?;
            let mut batches = Vec::new();
            let mut bytes = 0;
            while let Some(batch) = rows.try_next().await? {
                bytes += batch_bytes(&batch) + batch.num_rows();
                if bytes > MOST_BYTES {
                    let message =
                        "RETURNING gives over 2 MiB, so nothing was changed; return less, or read t@incr(...)";
                    return Err(Error::new(Kind::LimitExceeded, message));
                }
                batches.push(conform_batch(&batch, &self.schema)?);
            }
            Ok(concat_batches(&self.schema, &batches)?)
        };
        self.result.get_or_try_init(compute).await
    }
}
