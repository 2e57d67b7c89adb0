//! Carries out the statements that are not reads: once for each row of parameters, and again after a conflict.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::bind::{Binder, Target, inputs};
use super::parameters::row_values;
use super::query::result_schema;
use super::turns::Length;
use super::{Activity, Call, Done, Engine, Parameters};
use crate::auth::{Permit, Right};
use crate::dialect::{Action, Lowered};
use crate::error::{Error, Kind, Result};
use crate::read::Batches;
use crate::sql::{Mutation, Parsed, Statement};
use crate::write::{Repeats, Writer};

impl Engine {
    pub(super) async fn carry_out(
        self: &Arc<Self>,
        call: &Call,
        activity: &Activity,
        parsed: &Parsed,
        parameters: Parameters,
    ) -> Result<Done> {
        let mut batches = activity.uploaded(parameters.batches(parsed.parameter_count)?);
        if let Statement::Insert(insert) = &parsed.statement
            && let Some(rows) = insert.plain_rows()
        {
            let context = self.context(call, Some(&[]));
            let binder = Binder::new(self, call, activity, &context);
            let first = activity.budget.run(batches.try_next()).await?;
            let second = if first.is_some() { activity.budget.run(batches.try_next()).await? } else { None };
            if second.is_some() {
                activity.budget.run(activity.admit(Length::Long)).await?;
                let all = futures::stream::iter([first, second].into_iter().flatten().map(Ok).collect::<Vec<_>>())
                    .chain(batches)
                    .boxed();
                return Done::counted(binder.insert_values(insert, &rows, all).boxed().await?);
            }
            // One batch can be kept, and so inserted again after a conflict.
            let mut retries = Retries::default();
            loop {
                let only = futures::stream::iter(first.clone().map(Ok)).boxed();
                match binder.insert_values(insert, &rows, only).boxed().await {
                    Err(error) if error.kind() == Kind::WriteConflict => {
                        retries.wait(self, activity, parsed, error).await?;
                        binder.forget_snapshots()
                    }
                    count => return Done::counted(count?),
                }
            }
        }
        let (mut total, mut finished) = (Done::counted(0)?, 0);
        let each_row = async {
            while let Some(batch) = activity.budget.run(batches.try_next()).await? {
                for row in 0..batch.num_rows() {
                    let done = self.run_until_settled(call, activity, parsed, &row_values(&batch, row)?).await?;
                    total = if finished == 0 {
                        done
                    } else {
                        Done { settings: done.settings, ..Done::counted(total.count + done.count)? }
                    };
                    finished += 1;
                }
            }
            Ok::<_, Error>(())
        };
        match each_row.await {
            Err(error) if finished > 0 => Err(error
                .with_kind(Kind::WritePartlyApplied)
                .context(format_args!("the first {finished} rows of parameters were applied, and the next failed"))),
            result => result.map(|()| total),
        }
    }

    async fn run_until_settled(
        self: &Arc<Self>,
        call: &Call,
        activity: &Activity,
        parsed: &Parsed,
        values: &[datafusion::common::ScalarValue],
    ) -> Result<Done> {
        let mut retries = Retries::default();
        loop {
            let context = self.context(call, Some(values));
            let mut binder = Binder::new(self, call, activity, &context);
            binder.with_row_ids = parsed.wants_row_ids;
            match binder.run_once(parsed).boxed().await {
                Err(error) if error.kind() == Kind::WriteConflict => {
                    retries.wait(self, activity, parsed, error).await?
                }
                result => return result,
            }
        }
    }
}

/// The rows that a statement writes, or chooses for a change.
pub(super) struct SourceRows {
    pub schema: SchemaRef,
    pub rows: Batches,
    pub actions: Vec<Action>,
}

/// The conflicts that one statement has lost.
#[derive(Default)]
struct Retries {
    count: usize,
    turn: Option<tokio::sync::OwnedMutexGuard<()>>,
}

impl Retries {
    /// Until it is time for the next try. With none left, it gives the conflict back.
    async fn wait(&mut self, engine: &Engine, activity: &Activity, parsed: &Parsed, conflict: Error) -> Result<()> {
        let count = self.count;
        if count == engine.options.write_retries {
            return Err(conflict
                .context(format_args!("nothing was committed, after limits.write_retries ({count}) more tries")));
        }
        self.count += 1;
        let wait = async {
            if self.turn.is_none() {
                let table =
                    parsed.changed_table().map(|table| crate::model::Name::joined(&table.path).text.to_lowercase());
                let turn = engine.reruns.get_with(table.unwrap_or_default(), Arc::default).lock_owned();
                // Whoever holds the turn may be stalled in its commit.
                self.turn = tokio::time::timeout(Duration::from_secs(2), turn).await.ok();
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..2 << count.min(7)))).await;
            Ok(())
        };
        activity.budget.run(wait).await
    }
}

impl Binder<'_> {
    pub(super) fn writer<'w>(&'w self, permit: &'w Permit) -> Writer<'w> {
        let (parts, min_vacuum_retention) = (&self.engine.parts, self.engine.options.min_vacuum_retention);
        let ledger = parts.has_state.then_some(parts.ledger.as_ref());
        Writer { committer: &parts.committer, ledger, permit, budget: &self.activity.budget, min_vacuum_retention }
    }

    /// Like [`Self::target`], within the budget and with a turn.
    pub(super) async fn admitted_target(&self, table: &crate::sql::TableRef, right: Right) -> Result<Target> {
        let admit = async {
            self.activity.admit(Length::Short).await?;
            self.target(table, right).await
        };
        self.activity.budget.run(admit).await
    }

    /// Starts the statement's query.
    pub(super) async fn source_rows(&self, parsed: &Parsed) -> Result<SourceRows> {
        let start = async {
            let inputs = inputs(&self.all(parsed, None).await?);
            let Lowered { plan, actions, .. } =
                self.activity.compute(|| self.context.lower(&parsed.statement, &inputs))?;
            let schema = result_schema(&plan);
            let rows = self.engine.rows_of(self.call, self.activity, plan, self.context.now_nanos).await?;
            Ok(SourceRows { schema, rows, actions })
        };
        self.activity.budget.run(start).await
    }

    /// The budget is never wrapped around a commit, which must say itself what became of it.
    async fn run_once(&self, parsed: &Parsed) -> Result<Done> {
        match (&parsed.statement, parsed.changed_table()) {
            (Statement::Insert(insert), _) => Done::counted(self.insert_query(insert, parsed).boxed().await?),
            (Statement::Mutate(mutation), Some(table)) => {
                let Target { permit, head } = self.admitted_target(table, Right::Write).await?;
                let SourceRows { rows, actions, .. } = self.source_rows(parsed).await?;
                let repeats = if matches!(mutation, Mutation::Delete(_)) { Repeats::Allowed } else { Repeats::Refused };
                Done::counted(
                    self.writer(&permit).mutate(&head, &actions, repeats, rows, self.context.zone).boxed().await?,
                )
            }
            (Statement::CreateTable(create), _) => Done::counted(self.create_table(create, parsed).boxed().await?),
            (Statement::Set { name, value }, _) => self.activity.budget.run(self.set(name, value.as_ref())).await,
            (Statement::Use { path, catalog_only }, _) => {
                self.activity.budget.run(self.switch(path, *catalog_only)).await
            }
            (Statement::Kill(id), _) => {
                self.engine.kill(self.call, &self.context.text("query id", id)?).and_then(|()| Done::counted(0))
            }
            (other, _) => self.define(other).boxed().await,
        }
    }
}
