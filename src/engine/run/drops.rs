//! `DROP TABLE` and `UNDROP TABLE`.

use super::attempt::Attempt;
use super::upkeep;
use crate::activity::Call;
use crate::auth::Right;
use crate::error::{Error, Kind, Result};
use crate::model::{Name, Selector, TableName};
use crate::sql::{Argument, TableRef};

pub async fn drop_table(attempt: &Attempt<'_>, table: &TableRef, if_exists: bool, purge: bool) -> Result<()> {
    match drop_existing_table(attempt, table, purge).await {
        Err(error) if if_exists && error.kind().is_missing_name() => Ok(()),
        result => result,
    }
}

async fn drop_existing_table(attempt: &Attempt<'_>, table: &TableRef, purge: bool) -> Result<()> {
    let parts = attempt.run.parts;
    if attempt.binder.selector(table)? != Selector::default() || table.window.is_some() {
        return Err(Error::invalid("DROP TABLE takes no selector; ALTER TABLE drops a tag or a branch"));
    }
    let (catalog, table) = attempt.within_budget(attempt.binder.find(&table.path, None)).await?;
    attempt.run.call.principal.permit(&table.name, Right::Alter)?;
    catalog.check_writable()?;
    attempt.run.activity.add_table(&table.name);
    if let Some(clone) = attempt.within_budget(attempt.clones_of(&table)).await?.first() {
        return Err(clone.refusal("this table's files"));
    }
    parts.chores.stop(&table.name);
    let purge = purge || parts.sources.limits.min_vacuum_retention.is_zero();
    let is_gone = async { Ok(catalog.backend.locate(&table.name).await?.is_none()) };
    parts.committer.apply(&attempt.run.activity.budget, catalog.backend.drop_table(&table, purge), is_gone).await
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
    let permit = principal.permit(&dropped.name, Right::Alter)?;
    catalog.check_writable()?;
    attempt.run.activity.add_table(&dropped.name);
    // A table of this name may as well be another's, so nothing proves it done.
    let restore = catalog.backend.undrop_table(dropped);
    parts.committer.apply(&attempt.run.activity.budget, restore, async { Ok(false) }).await?;
    if let Ok(Some(table)) = attempt.within_budget(catalog.backend.locate(&dropped.name)).await {
        upkeep::announce(parts, &parts.sources.snapshots.timeline(&permit, table)?).await;
    }
    Ok(())
}
