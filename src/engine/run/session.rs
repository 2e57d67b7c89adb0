//! `SET`, `USE`, `KILL`, `REVOKE TOKENS` and Flight's session options. The client carries its settings, so they are only checked here.

use super::attempt::Attempt;
use crate::activity::Call;
use crate::catalog::Catalogs;
use crate::engine::answers::{Done, SettingChanges};
use crate::error::{Error, Kind, Result};
use crate::model::{Name, Settings};
use crate::sql::Argument;

/// No value resets the setting.
pub async fn setting(catalogs: &Catalogs, call: &Call, name: &str, value: Option<&str>) -> Result<SettingChanges> {
    let Call { principal, settings, .. } = call;
    let name = Settings::canonical_name(name)?;
    let Some(value) = value else { return Ok(vec![(name, None)]) };
    settings.clone().set(name, value)?;
    match name {
        "catalog" | "schema" if value.is_empty() => Ok(vec![(name, None)]),
        "catalog" => {
            let catalog = catalogs.catalog(principal, &Name::loose(value)).await?;
            let mut changes = vec![(name, Some(catalog.name.clone()))];
            // A database belongs to its catalog.
            if catalog.name != catalogs.current_names(settings).0 {
                changes.push(("schema", None));
            }
            Ok(changes)
        }
        "schema" => {
            let catalog = catalogs.current(principal, settings).await?;
            Ok(vec![(name, Some(catalog.database(principal, &Name::loose(value)).await?))])
        }
        _ => Ok(vec![(name, Some(value.into()))]),
    }
}

pub async fn set(attempt: &Attempt<'_>, name: &str, value: Option<&Argument>) -> Result<Done> {
    let value = value.map(|value| attempt.context.text("value", value)).transpose()?;
    let settings = setting(&attempt.run.parts.sources.catalogs, attempt.run.call, name, value.as_deref()).await?;
    Ok(Done { settings, ..Done::counted(0)? })
}

pub async fn switch(attempt: &Attempt<'_>, path: &[Name], catalog_only: bool) -> Result<Done> {
    let catalogs = &attempt.run.parts.sources.catalogs;
    let Call { principal, settings, .. } = attempt.run.call;
    let (catalog, database) = if catalog_only {
        (catalogs.catalog(principal, &Name::joined(path)).await?, None)
    } else {
        let (catalog, database) = catalogs.database(principal, settings, path).await?;
        (catalog, Some(database))
    };
    Ok(Done { settings: vec![("catalog", Some(catalog.name.clone())), ("schema", database)], ..Done::counted(0)? })
}

pub fn kill(attempt: &Attempt<'_>, id: &Argument) -> Result<()> {
    if attempt.run.parts.sources.activities.kill(attempt.run.call, &attempt.context.text("query id", id)?) {
        return Ok(());
    }
    Err(Error::new(Kind::NotFound, "no statement of yours with that id is running on this replica"))
}

pub async fn revoke_tokens(attempt: &Attempt<'_>, subject: &Argument) -> Result<()> {
    let parts = attempt.run.parts;
    let admin = attempt.run.call.principal.admin("REVOKE TOKENS")?;
    let subject = attempt.context.text("subject", subject)?;
    // An administrator may revoke its own tokens, which must not end this statement.
    let budget = attempt.run.activity.budget.detached();
    parts.committer.apply(&budget, parts.revocations.add(&admin, &subject), async { Ok(false) }).await
}
