//! Carries out the statements that are not reads, and again after a conflict.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::attempt::{Attempt, Reliance, SourceRows};
use super::context::Run;
use super::retries::Retries;
use super::{alter, catalogs, copy, create, drops, indexes, insert, many, session, views};
use crate::activity::Length;
use crate::bind::Target;
use crate::engine::answers::Done;
use crate::engine::parameters::{Parameters, row_values};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::sql::{Insert, Mutation, Parsed, Statement};
use crate::write::Repeats;

pub async fn carry_out(run: Run<'_>, parsed: &Parsed, parameters: Parameters) -> Result<Done> {
    let mut batches = run.activity.uploaded(parameters.batches(parsed.parameter_count)?);
    if let Statement::Insert(statement) = &parsed.statement
        && let Some(rows) = statement.plain_rows()
    {
        return insert_at_once(run, parsed, statement, &rows, batches).await;
    }
    let returns_rows = parsed.returning()?.is_some();
    if parsed.parameter_count > 0 && (returns_rows || many::is_one_commit(parsed)) {
        let rows = run.activity.budget.run(many::ParameterRows::collect(batches)).await?;
        if rows.len() > 1 && returns_rows {
            return Err(Error::unsupported(
                "with several rows of parameters, only a plain INSERT ... VALUES takes RETURNING; run them one by one",
            ));
        }
        if rows.len() > 1 {
            return Done::counted(many::carry_out(run, parsed, &rows).boxed().await?);
        }
        batches = rows.into_stream();
    }
    let mut total = Done::counted(0)?;
    let mut finished = 0;
    let each_row = async {
        while let Some(batch) = run.activity.budget.run(batches.try_next()).await? {
            for row in 0..batch.num_rows() {
                let done = until_settled(run, parsed, &row_values(&batch, row)?).await?;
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

/// An `INSERT` of a plain list is one commit, however many rows of parameters there are.
async fn insert_at_once(
    run: Run<'_>,
    parsed: &Parsed,
    statement: &Insert,
    rows: &[&[ast::Expr]],
    mut parameters: Batches,
) -> Result<Done> {
    let budget = &run.activity.budget;
    let context = run.context(Some(&[]));
    let first = budget.run(parameters.try_next()).await?;
    if let Some(first) = &first
        && let Some(second) = budget.run(parameters.try_next()).await?
    {
        budget.run(run.activity.admit(Length::Long)).await?;
        let all = futures::stream::iter([Ok(first.clone()), Ok(second)]).chain(parameters).boxed();
        return insert::values(&Attempt::new(run, &context), parsed, statement, rows, all).boxed().await;
    }
    // One batch can be kept, and so inserted again after a conflict.
    let mut retries = Retries::default();
    loop {
        let only = futures::stream::iter(first.clone().map(Ok)).boxed();
        let tried = insert::values(&retries.attempt(run, &context), parsed, statement, rows, only).boxed().await;
        match tried {
            Err(error) if error.kind() == Kind::WriteConflict => retries.wait(run, error).await?,
            done => return done,
        }
    }
}

async fn until_settled(run: Run<'_>, parsed: &Parsed, values: &[ScalarValue]) -> Result<Done> {
    let mut retries = Retries::default();
    loop {
        let context = run.context(Some(values));
        let mut attempt = retries.attempt(run, &context);
        attempt.binder.with_row_ids = parsed.wants_row_ids;
        let tried = once(&attempt, parsed).boxed().await;
        drop(attempt);
        match tried {
            Err(error) if error.kind() == Kind::WriteConflict => retries.wait(run, error).await?,
            result => return result,
        }
    }
}

async fn once(attempt: &Attempt<'_>, parsed: &Parsed) -> Result<Done> {
    let no_rows = |()| Done::counted(0);
    match &parsed.statement {
        Statement::Query(_) | Statement::Explain { .. } | Statement::Subscribe(_) => {
            Err(Error::internal("a read was taken for a change"))
        }
        Statement::Insert(statement) => insert::query(attempt, statement, parsed).boxed().await,
        Statement::Mutate(mutation) => mutate(attempt, mutation, parsed).boxed().await,
        Statement::CreateTable(statement) => Done::counted(create::table(attempt, statement, parsed).boxed().await?),
        Statement::Alter(table, alteration) => alter::alter(attempt, table, alteration).boxed().await,
        Statement::CreateView(view) => views::create(attempt, view).boxed().await.and_then(no_rows),
        Statement::DropView { paths, if_exists } => {
            views::remove(attempt, paths, *if_exists).boxed().await.and_then(no_rows)
        }
        Statement::CommentOnView { path, text } => views::comment(attempt, path, text).boxed().await.and_then(no_rows),
        Statement::Copy(statement) => Done::counted(copy::to_file(attempt, statement, parsed).boxed().await?),
        Statement::DropTable { tables, if_exists, purge } => {
            drops::drop_tables(attempt, tables, *if_exists, *purge).boxed().await.and_then(no_rows)
        }
        Statement::UndropTable { path, id } => {
            drops::undrop(attempt, path, id.as_ref()).boxed().await.and_then(no_rows)
        }
        Statement::CreateDatabase { path, if_not_exists } => {
            catalogs::create_database(attempt, path, *if_not_exists).boxed().await.and_then(no_rows)
        }
        Statement::DropDatabase { path, if_exists } => {
            catalogs::drop_database(attempt, path, *if_exists).boxed().await.and_then(no_rows)
        }
        Statement::CreateCatalog { name, if_not_exists, properties } => {
            catalogs::create_catalog(attempt, name, properties, *if_not_exists).boxed().await.and_then(no_rows)
        }
        Statement::DropCatalog { name, if_exists } => {
            catalogs::drop_catalog(attempt, name, *if_exists).boxed().await.and_then(no_rows)
        }
        Statement::Refresh(table) => {
            attempt.within_budget(catalogs::refresh(attempt, table.as_ref())).await.and_then(no_rows)
        }
        Statement::Index { table, name, change } => {
            indexes::change(attempt, table, name, change).boxed().await.and_then(no_rows)
        }
        Statement::ResolveJob { id, note } => attempt.within_budget(indexes::resolve_job(attempt, id, note)).await,
        Statement::Set { name, value } => attempt.within_budget(session::set(attempt, name, value.as_ref())).await,
        Statement::Use { path, catalog_only } => {
            attempt.within_budget(session::switch(attempt, path, *catalog_only)).await
        }
        Statement::RevokeTokens(subject) => session::revoke_tokens(attempt, subject).await.and_then(no_rows),
        Statement::Kill(id) => session::kill(attempt, id).and_then(no_rows),
    }
}

async fn mutate(attempt: &Attempt<'_>, mutation: &Mutation, parsed: &Parsed) -> Result<Done> {
    let Target { permit, head } = attempt.changed_table(parsed, Reliance::OnRows).await?;
    let SourceRows { rows, actions, .. } = attempt.source_rows(parsed).await?;
    let count = attempt.writer(&permit).mutate(&head, &actions, Repeats::of(mutation), rows).boxed().await?;
    attempt.done(count).await
}
