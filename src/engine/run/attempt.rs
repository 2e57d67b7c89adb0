//! The steps that all changes have in common.

use std::sync::OnceLock;

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;

use super::context::Run;
use super::execution::{result_schema, rows_of};
use crate::activity::Length;
use crate::auth::{Permit, Right};
use crate::bind::{self, Binder, Target};
use crate::catalog::Table;
use crate::commit::{Hold, TableTurn};
use crate::dialect::{Action, Context, Lowered};
use crate::error::Result;
use crate::model::Batches;
use crate::snapshot::{ShallowClone, Timeline};
use crate::sql::{Parsed, TableRef};
use crate::write::Writer;

/// One try at a change. After a conflict the next try sees the latest versions anew.
pub struct Attempt<'a> {
    pub run: Run<'a>,
    pub context: &'a Context<'a>,
    pub binder: Binder<'a>,
    /// An earlier try has lost a conflict.
    pub is_retry: bool,
    turn: OnceLock<TableTurn>,
}

/// How much a change depends on the version that it reads, which decides when it takes the table's turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reliance {
    /// Most commits would make it run again, so it takes the turn before it reads.
    OnRows,
    /// It does so only after it has lost a conflict.
    Little,
    /// It takes long and makes no conflict of another's write, so it takes the turn only to commit.
    Nothing,
}

/// The rows that a statement writes, or chooses for a change.
pub struct SourceRows {
    pub schema: SchemaRef,
    pub rows: Batches,
    pub actions: Vec<Action>,
}

impl<'a> Attempt<'a> {
    pub fn new(run: Run<'a>, context: &'a Context<'a>) -> Self {
        Self { run, context, binder: run.binder(context), is_retry: false, turn: OnceLock::new() }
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
            groups: &parts.groups,
            recent: &parts.recent_writes,
            activity: self.run.activity,
            has_turn: self.turn.get().is_some(),
            ledger: parts.has_state.then_some(parts.sources.ledger.as_ref()),
            permit,
            budget: &self.run.activity.budget,
            min_vacuum_retention: parts.sources.limits.min_vacuum_retention,
        }
    }

    /// Keeps this replica's other writers off the table until the try ends.
    pub async fn take_turn_at(&self, table: &Timeline) -> Result<()> {
        let turn = self.run.parts.committer.turns.take(table, if self.is_retry { Hold::Firm } else { Hold::Passable });
        drop(self.turn.set(self.run.activity.process.wait_for_others(turn).await?));
        Ok(())
    }

    /// Is admitted, and finds the table to change.
    pub async fn target(&self, table: &TableRef, right: Right, reliance: Reliance) -> Result<Target> {
        let admit = async {
            self.run.activity.admit(Length::Short).await?;
            let (permit, timeline) = self.binder.writable(table, right).await?;
            if reliance == Reliance::OnRows || (reliance == Reliance::Little && self.is_retry) {
                self.take_turn_at(&timeline).await?;
            }
            Ok(Target { permit, head: self.binder.head(&timeline).await? })
        };
        self.within_budget(admit).await
    }

    /// The tables that may need this one's files.
    pub async fn clones_of(&self, table: &Table) -> Result<Vec<ShallowClone>> {
        let sources = &self.run.parts.sources;
        let others = Box::pin(sources.catalogs.neighbours(table)).await?;
        Box::pin(sources.snapshots.clones_among(&self.run.call.principal, others, table)).await
    }

    /// Starts the statement's query.
    pub async fn source_rows(&self, parsed: &Parsed) -> Result<SourceRows> {
        let bound = self.within_budget(bind::relations(&self.binder, parsed, None)).await?;
        let lower = || self.context.lower(&parsed.statement, &bind::inputs(&bound));
        self.start(self.within_budget(async { self.run.activity.compute(lower) }).await?).await
    }

    pub async fn start(&self, Lowered { plan, actions, .. }: Lowered) -> Result<SourceRows> {
        let schema = result_schema(&plan);
        let rows = self.within_budget(rows_of(self.run, plan, self.context.now_nanos)).await?;
        Ok(SourceRows { schema, rows, actions })
    }
}
