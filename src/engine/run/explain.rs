//! `EXPLAIN`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use futures::{StreamExt, TryStreamExt};

use super::context::Run;
use super::execution::{drive, physical};
use crate::activity::Length;
use crate::engine::plan_cache::Explain;
use crate::error::Result;
use crate::model::Batches;
use crate::model::types::{table, texts};
use crate::plan::{Physical, Planner};

fn explanation(rows: &[(&str, String)]) -> Result<RecordBatch> {
    table([("plan_type", texts(rows.iter().map(|row| row.0))), ("plan", texts(rows.iter().map(|row| &row.1)))])
}

pub fn explain_schema() -> Result<SchemaRef> {
    explanation(&[]).map(|batch| batch.schema())
}

pub async fn explain(run: Run<'_>, plan: LogicalPlan, now_nanos: i64, asked: Explain) -> Result<Batches> {
    let logical = asked.verbose.then(|| plan.display_indent().to_string());
    let (physical, length) = physical(run, plan, now_nanos).await?;
    let planner = run.parts.planner.clone();
    let explain = async move {
        let mut rows = Vec::from_iter(logical.map(|text| ("logical_plan", text)));
        let heading = if asked.analyze { "Plan with Metrics" } else { "physical_plan" };
        rows.push((heading, physical_text(planner, physical, asked.analyze).await?));
        explanation(&rows)
    };
    drive(run.activity, futures::stream::once(explain).boxed(), if asked.analyze { length } else { Length::Short })
        .await
}

async fn physical_text(planner: Arc<Planner>, physical: Physical, analyze: bool) -> Result<String> {
    let plan = physical.plan.clone();
    if analyze {
        planner.run(physical).try_for_each(|_| std::future::ready(Ok(()))).await?;
    }
    if let Some(distributor) = planner.distributor.get()
        && let Some(text) = distributor.explained(&plan, analyze).await?
    {
        return Ok(text);
    }
    let display = if analyze { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
    Ok(display(plan.as_ref()).indent(false).to_string())
}
