//! Bulk ingest, which makes a table, replaces one, or appends or upserts to one.

use arrow::datatypes::{Schema, SchemaRef};
use futures::{FutureExt, TryStreamExt};
use serde_json::Value;

use super::attempt::{Attempt, Reliance, SourceRows};
use super::context::Run;
use super::create::{Creation, Occupant, exists, look_for, make};
use super::insert::fitted;
use super::retries::Retries;
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::{self, Binder, Target};
use crate::dialect::{self, Context, Input, SourceName};
use crate::error::{Error, Kind, Result};
use crate::model::{Arguments, Batches, Name, TableName, marks};
use crate::plan::KeptRows;
use crate::read::Layout;
use crate::sql::{Parsed, Relation, TableRef};
use crate::write::{Columns, NewTable, Placement, Repeats, new_table_schema};

/// The values of `on_conflict`, each with the statement that it stands for. The table is its first relation.
const UPSERTS: [(&str, &str); 2] = [
    ("update", "INSERT OR REPLACE INTO stored BY NAME SELECT * FROM given"),
    ("nothing", "INSERT OR IGNORE INTO stored BY NAME SELECT * FROM given"),
];

/// What an ingest does if its table exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IngestMode {
    Fail,
    Append,
    Replace,
}

/// Where a client wants its rows.
pub struct Ingest {
    pub catalog: Option<Name>,
    pub database: Option<Name>,
    pub table: Name,
    pub create_if_missing: bool,
    pub if_exists: IngestMode,
    pub options: Vec<(String, Value)>,
}

async fn destination(binder: &Binder<'_>, request: &Ingest) -> Result<Creation> {
    binder.activity.admit(Length::Long).await?;
    let mut path = Vec::from_iter(request.database.clone());
    if let Some(catalog) = request.catalog.clone() {
        let found = binder.sources.catalogs.catalog(&binder.call.principal, &catalog).await?;
        path = vec![catalog, path.pop().unwrap_or_else(|| Name::exact(found.backend.default_database()))];
    }
    path.push(request.table.clone());
    if !request.create_if_missing {
        binder.find_table(&path).await?;
    }
    look_for(binder, &path).await
}

/// An ingest that asks for a key must not quietly fill a table without it.
fn check_same_key(table: &Schema, wanted: &[Name]) -> Result<()> {
    if marks::key_columns(&marks::with_key(table, wanted)?) == marks::key_columns(table) {
        return Ok(());
    }
    Err(Error::invalid("the table exists, and does not have that primary key"))
}

/// The rows as a relation. They are kept on disk, so that a statement can run again after a conflict.
pub async fn kept(run: Run<'_>, schema: SchemaRef, mut rows: Batches) -> Result<Input> {
    let kept = KeptRows::new(schema, &run.parts.planner.runtime);
    while let Some(batch) = run.activity.budget.run(rows.try_next()).await? {
        kept.push(&batch)?;
    }
    Ok(Input::new(kept.finish()?.table, SourceName::Unnamed))
}

/// The columns of a table that is made of these rows, and the rows in them.
pub fn as_new_table(
    source: &Schema,
    key: &[Name],
    rows: Batches,
    context: &Context<'_>,
) -> Result<(SchemaRef, Batches)> {
    let fields: Vec<_> = source.fields().iter().map(|field| marks::as_plain(field)).collect();
    let schema =
        new_table_schema(&marks::with_key(&Schema::new_with_metadata(fields, source.metadata().clone()), key)?)?;
    let rows = fitted(rows, Columns::in_order(&schema, schema.fields().len(), context)?);
    Ok((schema, rows))
}

async fn upsert_rows(
    run: Run<'_>,
    statement: &str,
    table: &TableName,
    schema: SchemaRef,
    rows: Batches,
) -> Result<u64> {
    let given = kept(run, schema, rows).await?;
    let mut parsed = dialect::parse(statement, run.parts.sources.limits.sql)?;
    parsed.relations = vec![Relation::Table(TableRef { path: table.path(), ..TableRef::default() })];
    let mut retries = Retries::default();
    loop {
        let context = run.context(Some(&[]));
        let mut attempt = retries.attempt(run, &context);
        attempt.binder.with_row_ids = true;
        let tried = upsert_once(&attempt, &parsed, given.clone()).boxed().await;
        drop(attempt);
        match tried {
            Err(error) if error.kind() == Kind::WriteConflict => retries.wait(run, error).await?,
            count => return count,
        }
    }
}

async fn upsert_once(attempt: &Attempt<'_>, parsed: &Parsed, given: Input) -> Result<u64> {
    let target = attempt.changed_table(parsed, Reliance::OnRows).await?;
    mutate_with(attempt, &target, parsed, Some(given)).await
}

/// For a change without joins of its own. `given` follows the statement's relations.
pub async fn mutate_with(attempt: &Attempt<'_>, target: &Target, parsed: &Parsed, given: Option<Input>) -> Result<u64> {
    let mut inputs = bind::inputs(&attempt.within_budget(bind::relations(&attempt.binder, parsed, None)).await?);
    inputs.extend(given);
    let lowered = attempt.run.activity.compute(|| attempt.context.lower(&parsed.statement, &inputs))?;
    let SourceRows { rows, actions, .. } = attempt.start(lowered).await?;
    attempt.writer(&target.permit).mutate(&target.head, &actions, Repeats::Refused, rows).await
}

pub async fn ingest(run: Run<'_>, request: Ingest, source: SchemaRef, rows: Batches) -> Result<u64> {
    let context = run.context(Some(&[]));
    let attempt = Attempt::new(run, &context);
    let mut options = Arguments::new("the ingest's options", request.options.clone())?;
    let upsert = options.choice("on_conflict", &UPSERTS)?;
    let key = options.text("primary_key")?.unwrap_or_default();
    let key: Vec<_> = key.split_terminator(',').map(|column| Name::loose(column.trim())).collect();
    let wanted = NewTable::new(options, run.parts.sources.limits.min_vacuum_retention)?;
    let creation = attempt.within_budget(destination(&attempt.binder, &request)).await?;
    let head = if let Occupant::Written(head) = &creation.occupant { Some(head) } else { None };
    head.inspect(|head| run.activity.add_pin(head));
    let appends = head.is_some() && request.if_exists == IngestMode::Append;
    let caller = &run.call.principal;
    let permit = if appends {
        caller.permit_part(&creation.name, Right::Write)
    } else {
        caller.permit(&creation.name, Right::Alter)
    }?;
    creation.catalog.check_writable()?;
    match (head, request.if_exists) {
        (Some(head), IngestMode::Append) => {
            attempt.within_budget(attempt.binder.bound_writes(&permit, head)).await?;
            if !key.is_empty() {
                context.policies.refuse("naming a primary key")?;
            }
            let table = Layout::of(head).for_writing.clone();
            let columns = check_same_key(&table, &key).and_then(|()| Columns::like(&table, source.fields(), &context));
            let columns = columns.map_err(|error| match error.kind() {
                Kind::InvalidArgument if request.create_if_missing => {
                    error.with_kind(Kind::AlreadyExists).context(format_args!("'{}' has other columns", creation.name))
                }
                _ => error,
            })?;
            return match upsert {
                Some(statement) => upsert_rows(run, statement, &creation.name, source, rows).boxed().await,
                None => attempt.writer(&permit).insert(head, fitted(rows, columns), Placement::Append).await,
            };
        }
        (Some(_), IngestMode::Fail) => return Err(exists(&creation.name)),
        (Some(_), IngestMode::Replace) | (None, _) => {}
    }
    let was_free = match &creation.occupant {
        Occupant::Nothing => true,
        Occupant::Unwritten(table) => table.only_declared,
        Occupant::Written(_) => false,
    };
    let name = creation.name.clone();
    let (schema, rows) = as_new_table(&source, &key, rows, &context)?;
    match make(&attempt, creation, schema, rows, &wanted, Placement::Overwrite).await {
        Err(error) if error.kind() == Kind::WriteConflict && request.if_exists == IngestMode::Fail && was_free => {
            Err(exists(&name))
        }
        made => made,
    }
}
