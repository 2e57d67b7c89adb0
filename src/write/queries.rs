//! The queries that a change runs for itself, between writing its files and committing them.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use crate::dialect::Context;
use crate::error::Result;
use crate::model::{Batches, Settings};
use crate::plan::{Planner, is_short};
use crate::read::Reader;
use crate::resources::streamed_in_background;

/// What running one takes.
#[derive(Clone, Copy)]
pub struct Queries<'a> {
    pub planner: &'a Planner,
    pub reader: &'a Arc<Reader>,
    pub settings: &'a Settings,
    pub context: &'a Context<'a>,
}

impl Queries<'_> {
    pub(super) async fn rows(&self, plan: LogicalPlan) -> Result<Batches> {
        let physical = self.planner.physical(plan, self.settings, self.context.now_nanos).boxed().await?;
        let is_long = !is_short(&physical.plan);
        let rows = self.planner.run(physical);
        Ok(if is_long { streamed_in_background(rows) } else { rows })
    }
}
