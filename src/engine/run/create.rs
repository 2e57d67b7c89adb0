//! `CREATE TABLE`, which makes a table or replaces one.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::StreamExt;

use super::attempt::{Attempt, SourceRows};
use super::insert::fitted;
use super::{indexes, upkeep};
use crate::activity::{Call, Length};
use crate::auth::Right;
use crate::bind::Binder;
use crate::catalog::{Catalog, Table, wait_out_drop};
use crate::error::{Error, Kind, Result};
use crate::model::{Batches, IfExists, Name, Selector, TableName, marks};
use crate::read::Layout;
use crate::snapshot::{Snapshot, Timeline};
use crate::sql::{CreateTable, Parsed, TableRef};
use crate::write::{Columns, NewTable, Placement, check_default, filled, new_table_schema};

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
            if let Some(view) = binder.view(path).await? {
                return Err(Error::new(
                    Kind::AlreadyExists,
                    format!("'{}' already exists, as a view", view.full_name()),
                ));
            }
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
            let replaced = writer.replace(&head, schema.clone(), rows, wanted, placement).await?;
            follow_up(attempt, &head.timeline, &schema, wanted).await;
            return Ok(replaced);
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
    let created = writer.create(&timeline, schema.clone(), rows, wanted).await;
    if created
        .as_ref()
        .is_err_and(|error| is_ours && !matches!(error.kind(), Kind::WriteOutcomeUnknown | Kind::WriteConflict))
    {
        backend.abandon(&timeline.table).await;
    }
    let count = created?;
    follow_up(attempt, &timeline, &schema, wanted).await;
    Ok(count)
}

async fn follow_up(attempt: &Attempt<'_>, table: &Timeline, schema: &Schema, wanted: &NewTable) {
    if !wanted.properties.is_empty() {
        upkeep::announce(attempt.run.parts, table).await;
    }
    indexes::index_key(attempt, table, schema).await;
}

/// Those of its `LIKE` table, and then its own.
async fn declared_columns(attempt: &Attempt<'_>, create: &CreateTable) -> Result<Vec<Field>> {
    let mut model = Schema::empty().into();
    if let Some(like) = &create.like {
        let read = attempt.binder.whole_table(&like.path, attempt.binder.selector(like)?, None);
        model = Layout::of(&attempt.within_budget(read).await?).for_writing.clone();
    }
    let own = filled::declared(&model, &create.columns, attempt.context)?;
    own.iter().try_for_each(|field| check_default(field, attempt.context))?;
    Ok(model.fields().iter().map(|field| field.as_ref().clone()).chain(own).collect())
}

pub async fn table(attempt: &Attempt<'_>, create: &CreateTable, parsed: &Parsed) -> Result<u64> {
    let properties = attempt.context.arguments("CREATE TABLE", &create.properties, &[])?;
    let wanted = &NewTable::new(properties, attempt.run.parts.sources.limits.min_vacuum_retention)?;
    let declared = declared_columns(attempt, create).await?;
    let keyed = |fields: Vec<Field>| new_table_schema(&marks::with_key(&Schema::new(fields), &create.key)?);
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
        let schema = keyed(declared)?;
        return make(attempt, creation, schema, futures::stream::empty().boxed(), wanted, Placement::Overwrite).await;
    }
    let SourceRows { schema: source, rows, .. } = attempt.source_rows(parsed).await?;
    let inferred = source.fields().iter().map(|field| marks::as_copied(field));
    let schema = keyed(if declared.is_empty() { inferred.collect() } else { declared })?;
    let columns = Columns::in_order(&schema, source.fields().len(), attempt.context)?;
    columns.check_count(source.fields().len())?;
    make(attempt, creation, schema, fitted(rows, columns), wanted, Placement::OverwriteAlone).await
}
