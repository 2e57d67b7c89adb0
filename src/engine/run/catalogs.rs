//! The statements that make and remove catalogs and databases.

use super::attempt::Attempt;
use crate::activity::Call;
use crate::catalog::Catalog;
use crate::error::{Error, Kind, Result};
use crate::model::Name;
use crate::sql::{ArgumentList, TableRef};

pub async fn create_catalog(
    attempt: &Attempt<'_>,
    name: &Name,
    properties: &ArgumentList,
    if_not_exists: bool,
) -> Result<()> {
    let admin = attempt.run.call.principal.admin("CREATE CATALOG")?;
    let properties = attempt.context.pairs("CREATE CATALOG", properties, &[])?;
    attempt.run.parts.sources.catalogs.create(&admin, &name.text, properties, if_not_exists).await
}

pub async fn drop_catalog(attempt: &Attempt<'_>, name: &Name, if_exists: bool) -> Result<()> {
    let sources = &attempt.run.parts.sources;
    let admin = attempt.run.call.principal.admin("DROP CATALOG")?;
    let jobs = attempt.within_budget(sources.jobs.all()).await?;
    if let Some(job) =
        jobs.iter().find(|job| !job.is_resolved() && !job.is_upkeep() && name.matches(&job.payload.catalog))
    {
        let state = job.state().name();
        let message = format!("index job {} in the catalog '{name}' is {state}; wait for it, or RESOLVE it", job.id);
        return Err(Error::new(Kind::FailedPrecondition, message));
    }
    sources.catalogs.remove(&admin, name, if_exists).await
}

/// After an unclear answer: whether the database is there, or gone, as `wanted`.
async fn is_listed_as(catalog: &Catalog, database: &String, wanted: bool) -> Result<bool> {
    let found = catalog.backend.databases().await?;
    found.failure.map_or(Ok(found.names.contains(database) == wanted), Err)
}

pub async fn create_database(attempt: &Attempt<'_>, path: &[Name], if_not_exists: bool) -> Result<()> {
    let catalogs = &attempt.run.parts.sources.catalogs;
    let Call { principal, settings, .. } = attempt.run.call;
    let (catalog, name) = match attempt.within_budget(catalogs.split(principal, settings, path)).await {
        // The first of several levels may be new too.
        Err(error) if error.kind() == Kind::CatalogNotFound => {
            (catalogs.current(principal, settings).await?, Name::joined(path))
        }
        split => split?,
    };
    let existing = match attempt.within_budget(catalog.database(principal, &name)).await {
        Err(error) if error.kind() == Kind::DatabaseNotFound => None,
        stored => Some(stored?),
    };
    principal.alter_database(&catalog.name, existing.as_ref().unwrap_or(&name.text))?;
    catalog.check_writable()?;
    if let Some(stored) = existing {
        let message = format!("database '{}.{stored}' already exists", catalog.name);
        return if if_not_exists { Ok(()) } else { Err(Error::new(Kind::AlreadyExists, message)) };
    }
    check_not_default(&catalog, &name.text)?;
    let create = catalog.backend.create_database(&name.text);
    let budget = &attempt.run.activity.budget;
    attempt.run.parts.committer.apply(budget, create, is_listed_as(&catalog, &name.text, true)).await
}

fn check_not_default(catalog: &Catalog, database: &str) -> Result<()> {
    if database == catalog.backend.default_database() {
        return Err(Error::invalid("a catalog's default database cannot be dropped"));
    }
    Ok(())
}

pub async fn drop_database(attempt: &Attempt<'_>, path: &[Name], if_exists: bool) -> Result<()> {
    let Call { principal, settings, .. } = attempt.run.call;
    let (catalog, name) =
        attempt.within_budget(attempt.run.parts.sources.catalogs.split(principal, settings, path)).await?;
    let stored = match attempt.within_budget(catalog.database(principal, &name)).await {
        Err(error) if error.kind() == Kind::DatabaseNotFound && if_exists => return Ok(()),
        stored => stored?,
    };
    principal.alter_database(&catalog.name, &stored)?;
    catalog.check_writable()?;
    check_not_default(&catalog, &stored)?;
    let views =
        attempt.within_budget(attempt.run.parts.sources.catalogs.views.visible(principal, &catalog.name, &stored));
    if let Some(view) = views.await?.first() {
        let message = format!("the database is not empty: it has the view '{}'", view.name);
        return Err(Error::new(Kind::FailedPrecondition, message));
    }
    let remove = catalog.backend.drop_database(&stored);
    let budget = &attempt.run.activity.budget;
    attempt.run.parts.committer.apply(budget, remove, is_listed_as(&catalog, &stored, false)).await
}

/// Every statement looks at the latest version, so this only checks that the table opens.
pub async fn refresh(attempt: &Attempt<'_>, table: Option<&TableRef>) -> Result<()> {
    if let Some(table) = table {
        attempt.binder.portion(&table.path, attempt.binder.selector(table)?, None).await?;
    }
    Ok(())
}
