//! `CREATE VIEW`, `DROP VIEW` and `COMMENT ON VIEW`.

use super::alter::comment_text;
use super::attempt::Attempt;
use crate::activity::{Call, Length};
use crate::auth::{Permit, Right};
use crate::bind::view_columns;
use crate::error::{Error, Kind, Result};
use crate::model::{IfExists, Name, Path, TableName, check_new_name, pb};
use crate::sql::{Argument, CreateView};

/// A ticket carries the definitions that it reads, and clients take 4 MiB.
const MOST_QUERY_BYTES: usize = 256 << 10;

/// A view's name, which the caller may make, change or drop.
struct Claim {
    name: TableName,
    permit: Permit,
}

impl Claim {
    async fn new(attempt: &Attempt<'_>, name: TableName) -> Result<Self> {
        let permit = attempt.run.call.principal.permit(&name, Right::Alter)?;
        let catalog = attempt.run.parts.sources.catalogs.stored(&name.catalog).await?;
        catalog.iter().try_for_each(|catalog| catalog.check_writable())?;
        attempt.run.activity.add_table(&name);
        Ok(Self { name, permit })
    }

    async fn change(
        &self,
        attempt: &Attempt<'_>,
        edit: impl Fn(Option<&pb::StoredView>) -> Result<Option<pb::StoredView>> + Send + Sync,
    ) -> Result<()> {
        let parts = attempt.run.parts;
        let change = parts.sources.catalogs.views.change(&self.permit, &self.name, edit);
        parts.committer.apply(&attempt.run.activity.budget, change, async { Ok(false) }).await
    }
}

fn missing(path: &[Name]) -> Error {
    Error::new(Kind::TableNotFound, format!("view '{}' was not found", Name::joined(path)))
}

async fn existing(attempt: &Attempt<'_>, path: &[Name]) -> Result<Claim> {
    if let Some(view) = attempt.binder.view(path).await? {
        return Claim::new(attempt, view.full_name()).await;
    }
    match attempt.binder.find(path, None).await {
        Ok((_, table)) => Err(Error::invalid(format!("'{}' is a table, and this takes a view", table.name))),
        Err(_) => Err(missing(path)),
    }
}

/// The stored spelling if there is such a view, and else the typed one.
async fn name_for(attempt: &Attempt<'_>, path: &[Name]) -> Result<TableName> {
    let Call { principal, settings, .. } = attempt.run.call;
    match attempt.binder.find(path, None).await {
        Ok((_, table)) => {
            return Err(Error::new(Kind::AlreadyExists, format!("'{}' already exists, as a table", table.name)));
        }
        Err(error) if error.kind() == Kind::TableNotFound => {}
        Err(error) => return Err(error),
    }
    if let Some(view) = attempt.binder.view(path).await? {
        return Ok(view.full_name());
    }
    let (name, parents) = path.split_last().ok_or_else(|| Error::invalid("a view needs a name"))?;
    check_new_name("view", &name.text)?;
    let (catalog, database) = attempt.run.parts.sources.catalogs.database(principal, settings, parents).await?;
    Ok(TableName::new(&catalog.name, &database, &name.text))
}

/// It must work for its creator, as it is now.
async fn checked(attempt: &Attempt<'_>, name: &TableName, create: &CreateView) -> Result<pb::StoredView> {
    if create.query.len() > MOST_QUERY_BYTES {
        return Err(Error::new(Kind::LimitExceeded, "a view's query has at most 256 KiB; put its rows into a table"));
    }
    let (session_catalog, session_database) =
        attempt.run.parts.sources.catalogs.current_names(&attempt.run.call.settings);
    let TableName { catalog, database, table } = name.clone();
    let view = pb::StoredView {
        catalog,
        database,
        name: table,
        query: create.query.clone(),
        columns: create.columns.clone(),
        session_catalog,
        session_database,
        comment: create.comment.clone(),
    };
    attempt.run.activity.admit(Length::Short).await?;
    view_columns(&attempt.binder, &view).await.map(|_| view)
}

pub async fn create(attempt: &Attempt<'_>, create: &CreateView) -> Result<()> {
    let prepare = async {
        let claim = Claim::new(attempt, name_for(attempt, &create.path).await?).await?;
        Ok((checked(attempt, &claim.name, create).await?, claim))
    };
    let (view, claim) = attempt.within_budget(prepare).await?;
    let edit = |old: Option<&pb::StoredView>| match (old, create.if_exists) {
        (Some(_), IfExists::Fail) => {
            Err(Error::new(Kind::AlreadyExists, format!("view '{}' already exists", claim.name)))
        }
        (Some(old), IfExists::Skip) => Ok(Some(old.clone())),
        _ => Ok(Some(pb::StoredView {
            comment: view.comment.clone().or(old.and_then(|old| old.comment.clone())),
            ..view.clone()
        })),
    };
    claim.change(attempt, edit).await
}

/// All are looked up and permitted before the first is dropped.
pub async fn remove(attempt: &Attempt<'_>, paths: &[Path], if_exists: bool) -> Result<()> {
    let mut claims = Vec::new();
    for path in paths {
        match attempt.within_budget(existing(attempt, path)).await {
            Err(error) if if_exists && error.kind().is_missing_name() => {}
            claim => claims.push(claim?),
        }
    }
    for claim in claims {
        claim.change(attempt, |_| Ok(None)).await?;
    }
    Ok(())
}

pub async fn comment(attempt: &Attempt<'_>, path: &[Name], text: &Argument) -> Result<()> {
    let comment = comment_text(attempt, text)?;
    let edit = |old: Option<&pb::StoredView>| {
        Ok(Some(pb::StoredView { comment: comment.clone(), ..old.ok_or_else(|| missing(path))?.clone() }))
    };
    attempt.within_budget(existing(attempt, path)).await?.change(attempt, edit).await
}
