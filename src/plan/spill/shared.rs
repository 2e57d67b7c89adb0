//! Computes the rows of [`Shared`] nodes once, and holds them for all their readers, on disk if it must.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;

use crate::dialect::Shared;
use crate::plan::parts::{Plan, Space, Spool, Spooled, Stream, feed};

/// Any reader that waits for the rows drives their computation, so none depends on another being polled.
type Rows = Arc<OnceLock<futures::future::Shared<BoxFuture<'static, Result<Arc<Spooled>, Arc<DataFusionError>>>>>>;

/// For one plan.
#[derive(Default)]
pub struct SharedPlanner(Mutex<HashMap<String, Rows>>);

#[async_trait]
impl ExtensionPlanner for SharedPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        _: &SessionState,
    ) -> Result<Option<Plan>> {
        let Some(shared) = node.as_any().downcast_ref::<Shared>() else { return Ok(None) };
        let rows = self.0.lock().entry(shared.name.clone()).or_default().clone();
        Ok(Some(SharedExec::plan(inputs[0].clone(), rows)))
    }
}

struct SharedExec {
    input: Plan,
    rows: Rows,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    fn plan(input: Plan, rows: Rows) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self { input, rows, properties: properties.into(), metrics: Default::default() })
    }
}

async fn collect(input: Plan, space: Space) -> Result<Spooled> {
    let mut spool = Spool::new(input.schema(), &space);
    let mut batches = execute_stream(input, space.context)?;
    while let Some(batch) = batches.try_next().await? {
        spool.push(batch)?;
    }
    spool.finish()
}

impl fmt::Debug for SharedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(children.swap_remove(0), self.rows.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Stream> {
        let start = || {
            let collected = collect(self.input.clone(), Space::new(context, &self.metrics, partition));
            collected.map(|rows| rows.map(Arc::new).map_err(Arc::new)).boxed().shared()
        };
        let schema = self.schema();
        let read = self.rows.get_or_init(start).clone().map(move |rows| match rows.as_deref() {
            Ok(Spooled::Memory(batches, _)) => Ok(feed::listed(schema, batches.clone())),
            Ok(Spooled::Disk(file)) => file.read(),
            Err(error) => Err(DataFusionError::Shared(error.clone())),
        });
        // The reader that computed them may call its columns otherwise.
        Ok(feed::conformed(self.schema(), feed::later(self.schema(), read)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
