//! `CREATE TABLE`, which makes a table or replaces one.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use futures::StreamExt;

use super::attempt::{Attempt, SourceRows};
use super::insert::fitted;
use super::upkeep;
use crate::activity::{Call, Length};
use crate::auth::Right;
use crate::bind::Binder;
use crate::catalog::{Catalog, Table, wait_out_drop};
use crate::error::{Error, Kind, Result};
use crate::model::{Batches, IfExists, Name, Selector, TableName};
use crate::snapshot::{Snapshot, Timeline};
use crate::sql::{CreateTable, Parsed, TableRef};
use crate::write::{Columns, NewTable, Placement, filled, new_table_schema};

/// What has the name of a table to make.
pub enum Occupant {
    Nothing,
    /// A table that is only declared, or is being dropped.
    Unwritten(Box<Table>),
    Written(Snapshot),
}

/// The name of a table to make, with what is there now.
pub struct Creation {
    pub catalog: Arc<Catalog>,
    pub name: TableName,
    pub occupant: Occupant,
}

pub fn exists(name: &TableName) -> Error {
    Error::new(Kind::AlreadyExists, format!("table '{name}' already exists"))
}

pub async fn look_for(binder: &Binder<'_>, path: &[Name]) -> Result<Creation> {
    let Call { principal, settings, .. } = binder.call;
    let (table, parents) = path.split_last().ok_or_else(|| Error::invalid("a table needs a name"))?;
    match binder.find(path, None).await {
        Ok((catalog, found)) => {
            let name = found.name.clone();
            let timeline = binder.sources.snapshots.timeline(&principal.permit_schema(&name)?, found.clone())?;
            let head = if found.only_declared { None } else { timeline.find(None).await? };
            Ok(Creation { catalog, name, occupant: head.map_or(Occupant::Unwritten(found.into()), Occupant::Written) })
        }
        Err(error) if error.kind() == Kind::TableNotFound => {
            let (catalog, database) = binder.sources.catalogs.database(principal, settings, parents).await?;
            let name = TableName::new(&catalog.name, &database, &table.text);
            Ok(Creation { catalog, name, occupant: Occupant::Nothing })
        }
        Err(error) => Err(error),
    }
}

pub async fn creation(binder: &Binder<'_>, table: &TableRef) -> Result<Creation> {
    if binder.selector(table)? != Selector::default() || table.window.is_some() {
        return Err(Error::invalid(
            "a table is created without a selector; ALTER TABLE ... CREATE BRANCH makes a branch",
        ));
    }
    let creation = look_for(binder, &table.path).await?;
    binder.call.principal.permit(&creation.name, Right::Alter)?;
    creation.catalog.check_writable().map(|()| creation)
}

/// Makes the table, or replaces the one that is there.
pub async fn make(
    attempt: &Attempt<'_>,
    creation: Creation,
    schema: SchemaRef,
    rows: Batches,
    wanted: &NewTable,
    placement: Placement,
) -> Result<u64> {
    let permit = attempt.run.call.principal.permit(&creation.name, Right::Alter)?;
    let budget = &attempt.run.activity.budget;
    let writer = attempt.writer(&permit);
    let backend = &creation.catalog.backend;
    let (table, is_ours) = match creation.occupant {
        Occupant::Written(head) => {
            let replaced = writer.replace(&head, schema, rows, wanted, placement).await;
            return announced(attempt, &head.timeline, wanted, replaced).await;
        }
        Occupant::Unwritten(table) => {
            if !table.only_declared {
                budget.run(async { wait_out_drop(&table, backend.trash().await?).await }).await?;
            }
            (*table, false)
        }
        Occupant::Nothing => (budget.run(backend.declare(&creation.name)).await?, true),
    };
    let timeline = attempt.run.parts.sources.snapshots.timeline(&permit, table)?;
    let created = writer.create(&timeline, schema, rows, wanted).await;
    if created
        .as_ref()
        .is_err_and(|error| is_ours && !matches!(error.kind(), Kind::WriteOutcomeUnknown | Kind::WriteConflict))
    {
        backend.abandon(&timeline.table).await;
    }
    announced(attempt, &timeline, wanted, created).await
}

async fn announced(attempt: &Attempt<'_>, table: &Timeline, wanted: &NewTable, made: Result<u64>) -> Result<u64> {
    if made.is_ok() && !wanted.properties.is_empty() {
        upkeep::announce(attempt.run.parts, table).await;
    }
    made
}

pub async fn table(attempt: &Attempt<'_>, create: &CreateTable, parsed: &Parsed) -> Result<u64> {
    let properties = attempt.context.arguments("CREATE TABLE", &create.properties, &[])?;
    let wanted = &NewTable::new(properties, attempt.run.parts.sources.limits.min_vacuum_retention)?;
    let declared = filled::declared(&create.columns, attempt.context)?;
    let look = async {
        attempt.run.activity.admit(Length::Short).await?;
        let found = creation(&attempt.binder, &create.table).await?;
        match &found.occupant {
            Occupant::Written(head) if attempt.is_retry => attempt.take_turn_at(&head.timeline).await?,
            _ => return Ok(found),
        }
        creation(&attempt.binder, &create.table).await
    };
    let creation = attempt.within_budget(look).await?;
    if matches!(creation.occupant, Occupant::Written(_)) {
        match create.if_exists {
            IfExists::Fail => return Err(exists(&creation.name)),
            IfExists::Skip => return Ok(0),
            IfExists::Replace => {}
        }
    }
    if create.source.is_none() {
        let schema = new_table_schema(&Schema::new(declared))?;
        return make(attempt, creation, schema, futures::stream::empty().boxed(), wanted, Placement::Overwrite).await;
    }
    let SourceRows { schema: source, rows, .. } = attempt.source_rows(parsed).await?;
    // That a query's column has no NULL says nothing of the rows to come.
    let inferred = source.fields().iter().map(|field| filled::as_plain(field).with_nullable(true));
    let schema = new_table_schema(&Schema::new(if declared.is_empty() { inferred.collect() } else { declared }))?;
    let columns = Columns::in_order(&schema, source.fields().len(), attempt.context)?;
    columns.check_count(source.fields().len())?;
    make(attempt, creation, schema, fitted(rows, columns), wanted, Placement::OverwriteAlone).await
}
