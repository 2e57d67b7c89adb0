//! Bulk ingest, which makes a table, replaces one or appends to one.

use arrow::datatypes::{Schema, SchemaRef};
use serde_json::Value;

use super::attempt::Attempt;
use super::context::Run;
use super::create::{Creation, Occupant, exists, look_for, make};
use super::insert::fitted;
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::Binder;
use crate::error::{Kind, Result};
use crate::model::{Arguments, Batches, Name};
use crate::read::Layout;
use crate::write::{Columns, NewTable, Placement, filled, new_table_schema};

/// What an ingest does if its table exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IngestMode {
    Fail,
    Append,
    Replace,
}

/// Where a client wants its rows.
pub struct Ingest {
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub table: String,
    pub create_if_missing: bool,
    pub if_exists: IngestMode,
    pub options: Vec<(String, Value)>,
}

async fn destination(binder: &Binder<'_>, request: &Ingest) -> Result<Creation> {
    binder.activity.admit(Length::Long).await?;
    let given = |name: &Option<String>| name.as_deref().filter(|name| !name.is_empty()).map(Name::loose);
    let mut path = Vec::from_iter(given(&request.database));
    if let Some(catalog) = given(&request.catalog) {
        let found = binder.sources.catalogs.catalog(&binder.call.principal, &catalog).await?;
        path = vec![catalog, path.pop().unwrap_or_else(|| Name::exact(found.backend.default_database()))];
    }
    path.push(Name::loose(&request.table));
    if !request.create_if_missing {
        binder.find(&path, None).await?;
    }
    look_for(binder, &path).await
}

pub async fn ingest(run: Run<'_>, request: Ingest, source: SchemaRef, rows: Batches) -> Result<u64> {
    let context = run.context(Some(&[]));
    let attempt = Attempt::new(run, &context);
    let options = Arguments::new("the ingest's options", request.options.clone())?;
    let wanted = NewTable::new(options, run.parts.sources.limits.min_vacuum_retention)?;
    let creation = attempt.within_budget(destination(&attempt.binder, &request)).await?;
    let head = if let Occupant::Written(head) = &creation.occupant { Some(head) } else { None };
    head.inspect(|head| run.activity.add_pin(head));
    let appends = head.is_some() && request.if_exists == IngestMode::Append;
    let permit = run.call.principal.permit(&creation.name, if appends { Right::Write } else { Right::Alter })?;
    creation.catalog.check_writable()?;
    match (head, request.if_exists) {
        (Some(head), IngestMode::Append) => {
            let columns = Columns::like(&Layout::of(head).for_writing, source.fields(), &context)?;
            return attempt.writer(&permit).insert(head, fitted(rows, columns), Placement::Append).await;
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
    let fields: Vec<_> = source.fields().iter().map(|field| filled::as_plain(field)).collect();
    let schema = new_table_schema(&Schema::new_with_metadata(fields, source.metadata().clone()))?;
    let rows = fitted(rows, Columns::in_order(&schema, schema.fields().len(), &context)?);
    match make(&attempt, creation, schema, rows, &wanted, Placement::Overwrite).await {
        Err(error) if error.kind() == Kind::WriteConflict && request.if_exists == IngestMode::Fail && was_free => {
            Err(exists(&name))
        }
        made => made,
    }
}
