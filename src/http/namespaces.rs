//! Namespaces, which are databases, and the lists of what they hold.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::request::{Asked, Reply, choice, database_path};
use crate::engine::Errand;
use crate::error::{Error, Result};
use crate::sql::Statement;

/// The names after the page's token, which is the last name of the page before.
fn page(asked: &Asked, key: &str, names: BTreeSet<String>) -> Result<Reply> {
    let limit = asked
        .option("limit")
        .map(str::parse)
        .transpose()
        .map_err(|_| Error::invalid("'limit' must be a whole number"))?;
    let after = asked.option("page_token").unwrap_or_default();
    let mut rest = names.into_iter().filter(|name| name.as_str() > after);
    let names: Vec<_> = rest.by_ref().take(limit.unwrap_or(usize::MAX)).collect();
    let token = rest.next().and(names.last());
    Ok(Reply::Json(json!({ key: names, "page_token": token })))
}

/// The database of the id, which exists. None is the root, which every caller may list.
async fn existing(errand: &Errand, asked: &Asked) -> Result<Option<String>> {
    let database = Some(asked.levels()?.join(".")).filter(|name| !name.is_empty());
    let catalog = errand.catalog().await?;
    if let Some(name) = &database {
        errand.check_database(&catalog, name).await?;
    }
    Ok(database)
}

pub async fn list(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let prefix = existing(errand, asked).await?.map_or(String::new(), |parent| parent + ".");
    let catalog = errand.catalog().await?;
    let mut databases = errand.databases(&catalog).await?;
    databases.retain(|database| database != catalog.backend.default_database());
    let child = |database: &String| Some(database.strip_prefix(&prefix)?.split('.').next()?.to_string());
    page(asked, "namespaces", databases.iter().filter_map(child).collect())
}

async fn tables_in(errand: &Errand, asked: &Asked, database: Option<String>) -> Result<Reply> {
    let catalog = errand.catalog().await?;
    let tables = errand.tables(&catalog, database.as_deref().unwrap_or(catalog.backend.default_database())).await?;
    page(asked, "tables", tables.into_iter().collect())
}

pub async fn list_tables(errand: &Errand, asked: &Asked) -> Result<Reply> {
    tables_in(errand, asked, existing(errand, asked).await?).await
}

/// To the `lancedb` clients this means the tables of the root.
pub async fn list_all_tables(errand: &Errand, asked: &Asked) -> Result<Reply> {
    if asked.is_from_lancedb() {
        return tables_in(errand, asked, None).await;
    }
    let catalog = errand.catalog().await?;
    let mut ids = BTreeSet::new();
    for database in errand.databases(&catalog).await? {
        let levels: Vec<_> = database.split('.').filter(|_| database != catalog.backend.default_database()).collect();
        let id = |table: String| [&levels[..], &[&table]].concat().join(asked.delimiter());
        ids.extend(errand.tables(&catalog, &database).await?.into_iter().map(id));
    }
    page(asked, "tables", ids)
}

pub async fn describe(errand: &Errand, asked: &Asked) -> Result<Reply> {
    existing(errand, asked).await.map(|_| Reply::done())
}

#[derive(Deserialize)]
struct Options {
    mode: Option<String>,
    behavior: Option<String>,
    properties: Option<Map<String, Value>>,
}

pub async fn create(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Options { mode, properties, .. } = asked.json(errand).await?;
    if properties.is_some_and(|properties| !properties.is_empty()) {
        return Err(Error::unsupported("a namespace has no properties here"));
    }
    let if_not_exists = choice("mode", mode.as_deref(), &[("create", false), ("exist_ok", true)])?;
    let path = database_path(errand, &asked.levels()?).await?;
    errand.carry_out(Statement::CreateDatabase { path, if_not_exists }).await.map(|()| Reply::done())
}

pub async fn remove(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Options { mode, behavior, .. } = asked.json(errand).await?;
    if choice("behavior", behavior.as_deref(), &[("restrict", false), ("cascade", true)])? {
        return Err(Error::unsupported("only an empty namespace can be dropped; drop its tables first"));
    }
    let if_exists = choice("mode", mode.as_deref(), &[("fail", false), ("skip", true)])?;
    let path = database_path(errand, &asked.levels()?).await?;
    errand.carry_out(Statement::DropDatabase { path, if_exists }).await.map(|()| Reply::done())
}
