//! The steps that all changes have in common.

use std::sync::OnceLock;

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::context::Run;
use super::execution::rows_of;
use crate::activity::Length;
use crate::auth::{Permit, Right};
use crate::bind::{self, Binder, Target};
use crate::catalog::Table;
use crate::commit::{Hold, TableTurn};
use crate::dialect::{Action, Context, Lowered, result_schema};
use crate::engine::answers::Done;
use crate::error::{Error, Result};
use crate::model::Batches;
use crate::snapshot::{ShallowClone, Timeline};
use crate::sql::{Parsed, TableRef};
use crate::write::{Returning, Writer};

/// One try at a change. After a conflict the next try sees the latest versions anew.
pub struct Attempt<'a> {
    pub run: Run<'a>,
    pub context: &'a Context<'a>,
    pub binder: Binder<'a>,
    /// An earlier try has lost a conflict.
    pub is_retry: bool,
    turn: Mutex<Option<TableTurn>>,
    returning: OnceLock<Returning>,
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

/// The clause shows stored values, so it takes the grant to read.
pub fn returning(run: Run<'_>, context: &Context<'_>, parsed: &Parsed, target: &Target) -> Result<Option<Returning>> {
    let Some(query) = parsed.returning()? else { return Ok(None) };
    bind::check_readable(run.call, &target.head)?;
    target.permit.check_whole()?;
    run.activity.compute(|| Returning::new(query, &target.head, run.queries(context))).map(Some)
}

impl<'a> Attempt<'a> {
    pub fn new(run: Run<'a>, context: &'a Context<'a>) -> Self {
        Self {
            run,
            context,
            binder: run.binder(context),
            is_retry: false,
            turn: Mutex::default(),
            returning: OnceLock::new(),
        }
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
            has_turn: self.turn.lock().is_some(),
            ledger: parts.has_state.then_some(parts.sources.ledger.as_ref()),
            permit,
            budget: &self.run.activity.budget,
            min_vacuum_retention: parts.sources.limits.min_vacuum_retention,
            retries: parts.options.write_retries,
            queries: self.run.queries(self.context),
            returning: self.returning.get(),
        }
    }

    /// Finds the table of an `INSERT`, `UPDATE`, `DELETE` or `MERGE`, and makes ready for its `RETURNING` clause.
    pub async fn changed_table(&self, parsed: &Parsed, reliance: Reliance) -> Result<Target> {
        let table = parsed.changed_table().ok_or_else(|| Error::invalid("only a table can be changed"))?;
        let target = self.target(table, Right::Write, reliance).await?;
        if let Some(clause) = returning(self.run, self.context, parsed, &target)? {
            drop(self.returning.set(clause));
        }
        Ok(target)
    }

    /// For a change that has touched so many rows.
    pub async fn done(&self, count: u64) -> Result<Done> {
        let Some(clause) = self.returning.get() else { return Done::counted(count) };
        let result = clause.result(self.run.queries(self.context)).await?.clone();
        Ok(Done { count, ..Done::reporting(result) })
    }

    pub fn end_turn(&self) {
        self.turn.lock().take();
    }

    /// Keeps this replica's other writers off the table until the try ends.
    pub async fn take_turn_at(&self, table: &Timeline) -> Result<()> {
        let turn = self.run.parts.committer.turns.take(table, if self.is_retry { Hold::Firm } else { Hold::Passable });
        let turn = self.run.activity.process.wait_for_others(turn).await?;
        *self.turn.lock() = Some(turn);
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
            self.binder.target_at(permit, &timeline).await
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
