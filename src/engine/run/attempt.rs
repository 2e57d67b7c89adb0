//! The steps that all changes have in common.

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;

use super::context::Run;
use super::execution::{result_schema, rows_of};
use crate::activity::Length;
use crate::auth::{Permit, Right};
use crate::bind::{self, Binder, Target};
use crate::dialect::{Action, Context, Lowered};
use crate::error::Result;
use crate::model::Batches;
use crate::sql::{Parsed, TableRef};
use crate::write::Writer;

/// One try at a change. After a conflict the next try sees the latest versions anew.
pub struct Attempt<'a> {
    pub run: Run<'a>,
    pub context: &'a Context<'a>,
    pub binder: Binder<'a>,
}

/// The rows that a statement writes, or chooses for a change.
pub struct SourceRows {
    pub schema: SchemaRef,
    pub rows: Batches,
    pub actions: Vec<Action>,
}

impl<'a> Attempt<'a> {
    pub fn new(run: Run<'a>, context: &'a Context<'a>) -> Self {
        Self { run, context, binder: run.binder(context) }
    }

    /// Never around a commit, which must say itself what became of it.
    pub fn within_budget<'w, T: 'w>(
        &'w self,
        work: impl Future<Output = Result<T>> + Send + 'w,
    ) -> BoxFuture<'w, Result<T>> {
        self.run.activity.budget.run(work)
    }

    pub fn writer<'w>(&'w self, permit: &'w Permit) -> Writer<'w> {
        let parts = self.run.parts;
        Writer {
            committer: &parts.committer,
            ledger: parts.has_state.then_some(parts.sources.ledger.as_ref()),
            permit,
            budget: &self.run.activity.budget,
            min_vacuum_retention: parts.options.min_vacuum_retention,
        }
    }

    /// Takes a turn, and finds the table to change.
    pub async fn target(&self, table: &TableRef, right: Right) -> Result<Target> {
        let admit = async {
            self.run.activity.admit(Length::Short).await?;
            self.binder.target(table, right).await
        };
        self.within_budget(admit).await
    }

    /// Starts the statement's query.
    pub async fn source_rows(&self, parsed: &Parsed) -> Result<SourceRows> {
        let start = async {
            let inputs = bind::inputs(&bind::relations(&self.binder, parsed, None).await?);
            let lower = || self.context.lower(&parsed.statement, &inputs);
            let Lowered { plan, actions, .. } = self.run.activity.compute(lower)?;
            let schema = result_schema(&plan);
            let rows = rows_of(self.run, plan, self.context.now_nanos).await?;
            Ok(SourceRows { schema, rows, actions })
        };
        self.within_budget(start).await
    }
}
