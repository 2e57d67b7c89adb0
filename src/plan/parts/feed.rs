//! Stands in for an operator's input, and gives it rows of our choosing.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Plan, Stream};
use crate::model::types::conform_batch;

pub fn stream(schema: SchemaRef, batches: impl futures::Stream<Item = Result<RecordBatch>> + Send + 'static) -> Stream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

/// The rows of a stream that takes time to open.
pub fn later(schema: SchemaRef, open: impl Future<Output = Result<Stream>> + Send + 'static) -> Stream {
    stream(schema, futures::stream::once(open).try_flatten())
}

/// The same columns, by position, under the names of `schema`.
pub fn conformed(schema: SchemaRef, rows: Stream) -> Stream {
    stream(schema.clone(), rows.map(move |batch| Ok(conform_batch(&batch?, &schema)?)))
}

pub fn listed(schema: SchemaRef, batches: Vec<RecordBatch>) -> Stream {
    stream(schema, futures::stream::iter(batches.into_iter().map(Ok)))
}

/// In the place of `input`, with its partitions and its order. `open` gives the rows of a partition.
pub fn like(input: &Plan, open: impl Fn(usize) -> Result<Stream> + Send + Sync + 'static) -> Plan {
    Arc::new(FeedExec { properties: input.properties().clone(), open: Box::new(open) })
}

/// One partition in no order, to be read once.
pub fn of(rows: Stream) -> Plan {
    let properties = PlanProperties::new(
        EquivalenceProperties::new(rows.schema()),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    let rows = Mutex::new(Some(rows));
    let open = move |_| rows.lock().take().ok_or_else(|| internal_datafusion_err!("spilled rows were read twice"));
    Arc::new(FeedExec { properties: properties.into(), open: Box::new(open) })
}

struct FeedExec {
    properties: Arc<PlanProperties>,
    open: Box<dyn Fn(usize) -> Result<Stream> + Send + Sync>,
}

impl fmt::Debug for FeedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FeedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FeedExec {
    fn name(&self) -> &str {
        "FeedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<Stream> {
        (self.open)(partition)
    }
}
