//! Versions, tags and branches.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::request::{Asked, At, OnBranch, Reply};
use crate::engine::Errand;
use crate::error::{Error, Kind, Result};
use crate::model::{IfExists, RefKind, check_ref_name};
use crate::snapshot::Snapshot;
use crate::sql::{Alteration, Argument, Statement};

async fn readable(errand: &Errand, asked: &Asked) -> Result<Snapshot> {
    errand.whole(&asked.table(errand, asked.json::<OnBranch>(errand).await?).await?).await
}

async fn alter(errand: &Errand, asked: &Asked, branch: Option<String>, alteration: Alteration) -> Result<Reply> {
    let table = asked.table(errand, OnBranch { branch }).await?;
    errand.carry_out(Statement::Alter(table, alteration)).await.map(|()| Reply::done())
}

pub async fn versions(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let head = readable(errand, asked).await?;
    let mut times = errand.activity.run(head.timeline.times(0)).await?;
    let number = |key: &str| {
        let parsed = asked.option(key).filter(|text| !text.is_empty()).map(str::parse::<usize>).transpose();
        parsed.map_err(|_| Error::invalid(format!("'{key}' must be a whole number")))
    };
    let is_descending = asked.flag("descending")?;
    if is_descending {
        times.reverse();
    }
    // The token is the last version of the page before.
    if let Some(last) = number("page_token")? {
        times.retain(|(version, _)| if is_descending { *version < last as u64 } else { *version > last as u64 });
    }
    let page = &times[..number("limit")?.unwrap_or(usize::MAX).min(times.len())];
    let token = page.last().filter(|_| page.len() < times.len()).map(|(version, _)| version.to_string());
    // The specification requires the path, but only a namespace that manages versions has a use for it.
    let entry =
        |(version, time): &(u64, i64)| json!({ "version": version, "timestamp_millis": time, "manifest_path": "" });
    Ok(Reply::Json(json!({ "versions": Vec::from_iter(page.iter().map(entry)), "page_token": token })))
}

pub async fn restore(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let at: At = asked.json(errand).await?;
    if at.version.is_none() && at.tag.is_none() {
        return Err(Error::invalid("restoring takes a 'version'"));
    }
    let branch = at.branch.clone();
    alter(errand, asked, branch, Alteration::Restore(asked.table(errand, at).await?.into())).await
}

pub async fn tags(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let head = readable(errand, asked).await?;
    let tags = errand.activity.run(async { Ok(head.dataset().tags().fetch_tags().await?) }).await?;
    let by_name: Map<String, Value> = tags.into_iter().map(|(name, tag)| (name, json!(tag))).collect();
    Ok(Reply::Json(if asked.is_from_lancedb() { by_name.into() } else { json!({ "tags": by_name }) }))
}

#[derive(Deserialize)]
struct Tag {
    tag: String,
    version: Option<u64>,
    branch: Option<String>,
}

/// The version and the branch that a tag names.
async fn tagged(errand: &Errand, table: &Snapshot, name: &str) -> Result<Value> {
    let found = errand.activity.run(table.timeline.tag(&check_ref_name("tag", name.into())?)).await?;
    let missing = || {
        Error::new(
            Kind::SnapshotNotFound,
            format!("Lance tag '{name}' of {} was not found", table.table().name.short()),
        )
    };
    found.map(|tag| json!({ "version": tag.version, "branch": tag.branch })).ok_or_else(missing)
}

pub async fn tag_version(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Tag { tag, .. } = asked.json(errand).await?;
    let table = errand.whole(&asked.table(errand, At::default()).await?).await?;
    tagged(errand, &table, &tag).await.map(Reply::Json)
}

fn creation(kind: RefKind, name: String, version: Option<u64>, if_exists: IfExists) -> Alteration {
    let version = version.map(|number| Argument::Value(number.into()));
    Alteration::CreateRef { kind, name: Argument::Value(name.into()), if_exists, version }
}

fn removal(kind: RefKind, name: String) -> Alteration {
    Alteration::DropRef { kind, name: Argument::Value(name.into()), if_exists: false }
}

pub async fn create_tag(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Tag { tag, version, branch } = asked.json(errand).await?;
    alter(errand, asked, branch, creation(RefKind::Tag, tag, version, IfExists::Fail)).await
}

pub async fn move_tag(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Tag { tag, version, branch } = asked.json(errand).await?;
    tagged(errand, &errand.alterable(&asked.table(errand, At::default()).await?).await?, &tag).await?;
    alter(errand, asked, branch, creation(RefKind::Tag, tag, version, IfExists::Replace)).await
}

pub async fn remove_tag(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Tag { tag, .. } = asked.json(errand).await?;
    alter(errand, asked, None, removal(RefKind::Tag, tag)).await
}

pub async fn branches(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let head = readable(errand, asked).await?;
    let branches = errand.activity.run(async { Ok(head.dataset().branches().fetch().await?) }).await?;
    let by_name: Map<String, Value> = branches.into_iter().map(|(name, branch)| (name, json!(branch))).collect();
    Ok(Reply::Json(json!({ "branches": by_name })))
}

#[derive(Deserialize)]
struct Branch {
    name: String,
    from_branch: Option<String>,
    from_version: Option<u64>,
}

pub async fn create_branch(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Branch { name, from_branch, from_version } = asked.json(errand).await?;
    alter(errand, asked, from_branch, creation(RefKind::Branch, name, from_version, IfExists::Fail)).await
}

pub async fn remove_branch(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Branch { name, .. } = asked.json(errand).await?;
    alter(errand, asked, None, removal(RefKind::Branch, name)).await
}
