//! `DROP TABLE`, `UNDROP TABLE` and `RENAME TO`, which take a table's folder from its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attempt::Attempt;
use super::create::{self, Occupant};
use super::upkeep;
use crate::activity::Call;
use crate::auth::Right;
use crate::bind::check_readable;
use crate::catalog::{Catalog, Table, cannot_rename};
use crate::error::{Error, Kind, Result};
use crate::model::{Name, Selector, TableName};
use crate::snapshot::Snapshot;
use crate::sql::{Argument, TableRef};

/// All are looked up and permitted before the first is dropped.
pub async fn drop_tables(attempt: &Attempt<'_>, tables: &[TableRef], if_exists: bool, purge: bool) -> Result<()> {
    let is_excused = |error: &Error| if_exists && error.kind().is_missing_name();
    let mut found = BTreeMap::new();
    for table in tables {
        match droppable(attempt, table).await {
            Ok((catalog, table)) => drop(found.insert(table.name.clone(), (catalog, table))),
            Err(error) if is_excused(&error) => {}
            Err(error) => return Err(error),
        }
    }
    for (done, (catalog, table)) in found.values().enumerate() {
        match drop_table(attempt, catalog, table, purge).await {
            Err(error) if is_excused(&error) => {}
            Err(error) if done > 0 => {
                let error = error.with_kind(Kind::WritePartlyApplied);
                return Err(error.context(format_args!("{done} tables were dropped, and then '{}' failed", table.name)));
            }
            dropped => dropped?,
        }
    }
    Ok(())
}

async fn check_no_clone(attempt: &Attempt<'_>, table: &Table) -> Result<()> {
    let clones = attempt.within_budget(attempt.clones_of(table)).await?;
    clones.first().map_or(Ok(()), |clone| Err(clone.refusal("this table's files")))
}

async fn droppable(attempt: &Attempt<'_>, table: &TableRef) -> Result<(Arc<Catalog>, Table)> {
    if attempt.binder.selector(table)? != Selector::default() || table.window.is_some() {
        return Err(Error::invalid("DROP TABLE takes no selector; ALTER TABLE drops a tag or a branch"));
    }
    let (catalog, table) = attempt.within_budget(attempt.binder.find_table(&table.path)).await?;
    attempt.run.call.principal.permit(&table.name, Right::Alter)?;
    catalog.check_writable()?;
    attempt.run.activity.add_table(&table.name);
    check_no_clone(attempt, &table).await.map(|()| (catalog, table))
}

/// Under another name the rows may be open to other grants, so it takes the grant to read them too.
pub async fn rename(attempt: &Attempt<'_>, head: &Snapshot, path: &[Name]) -> Result<()> {
    let parts = attempt.run.parts;
    let table = head.table();
    check_readable(attempt.run.call, head)?;
    let path = match path {
        [name] => vec![Name::exact(&table.name.catalog), Name::exact(&table.name.database), name.clone()],
        qualified => qualified.to_vec(),
    };
    let new =
        attempt.within_budget(create::creation(&attempt.binder, &TableRef { path, ..TableRef::default() })).await?;
    if !matches!(new.occupant, Occupant::Nothing) {
        return Err(create::exists(&new.name));
    }
    if (&new.name.catalog, &new.name.database) != (&table.name.catalog, &table.name.database) {
        return Err(Error::unsupported(
            "RENAME TO stays within a database; copy the table with CREATE TABLE ... AS SELECT",
        ));
    }
    // A branch's versions name the table's folder.
    let branches = attempt.within_budget(async { Ok(head.dataset().branches().fetch().await?) }).await?;
    if head.timeline.branch.is_some() || !branches.is_empty() {
        return Err(cannot_rename("a table with branches"));
    }
    check_no_clone(attempt, table).await?;
    parts.chores.stop(&table.name);
    let rename = new.catalog.backend.rename_table(table, &new.name);
    parts.committer.apply(&attempt.run.activity.budget, rename, async { Ok(false) }).await?;
    announce(attempt, &new.catalog, &new.name).await
}

/// Tells upkeep of a table that has come to this name.
async fn announce(attempt: &Attempt<'_>, catalog: &Catalog, name: &TableName) -> Result<()> {
    let parts = attempt.run.parts;
    let permit = attempt.run.call.principal.permit(name, Right::Alter)?;
    if let Ok(Some(table)) = attempt.within_budget(catalog.backend.locate(name)).await {
        upkeep::announce(parts, &parts.sources.snapshots.timeline(&permit, table)?).await;
    }
    Ok(())
}

async fn drop_table(attempt: &Attempt<'_>, catalog: &Catalog, table: &Table, purge: bool) -> Result<()> {
    let parts = attempt.run.parts;
    parts.chores.stop(&table.name);
    let purge = purge || parts.sources.limits.min_vacuum_retention.is_zero();
    let is_gone = async { Ok(catalog.backend.locate(&table.name).await?.is_none()) };
    parts.committer.apply(&attempt.run.activity.budget, catalog.backend.drop_table(table, purge), is_gone).await
}

pub async fn undrop(attempt: &Attempt<'_>, path: &[Name], id: Option<&Argument>) -> Result<()> {
    let parts = attempt.run.parts;
    let Call { principal, settings, .. } = attempt.run.call;
    let (table, parents) = path.split_last().ok_or_else(|| Error::invalid("a table needs a name"))?;
    let id = id.map(|id| attempt.context.text("id", id)).transpose()?;
    let (catalog, database) =
        attempt.within_budget(parts.sources.catalogs.database(principal, settings, parents)).await?;
    let retention = parts.sources.limits.min_vacuum_retention;
    let mut kept = attempt.within_budget(catalog.dropped_tables(principal, &database, retention)).await?;
    kept.retain(|dropped| id.as_ref().is_none_or(|id| *id == dropped.id.to_string()));
    let stored = table.pick(kept.iter().map(|dropped| dropped.name.table.as_str()))?;
    let Some(dropped) = kept.iter().find(|dropped| Some(dropped.name.table.as_str()) == stored) else {
        let name = TableName::new(&catalog.name, &database, &table.text);
        return Err(Error::new(
            Kind::TableNotFound,
            format!("no dropped table '{name}' is kept; see SHOW DROPPED TABLES"),
        ));
    };
    principal.permit(&dropped.name, Right::Alter)?;
    if attempt.within_budget(attempt.binder.view(&dropped.name.path())).await?.is_some() {
        return Err(Error::new(Kind::AlreadyExists, format!("a view has taken the name '{}'", dropped.name)));
    }
    catalog.check_writable()?;
    attempt.run.activity.add_table(&dropped.name);
    // A table of this name may as well be another's, so nothing proves it done.
    let restore = catalog.backend.undrop_table(dropped);
    parts.committer.apply(&attempt.run.activity.budget, restore, async { Ok(false) }).await?;
    announce(attempt, &catalog, &dropped.name).await
}
