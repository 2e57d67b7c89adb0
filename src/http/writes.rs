//! Adding, merging, updating and deleting rows.

use serde::Deserialize;
use serde_json::json;

use super::request::{Asked, At, OnBranch, Reply, choice};
use crate::activity::Changed;
use crate::engine::{Edit, Errand};
use crate::error::Result;
use crate::sql::compose::{Applies, Merge};

pub async fn insert(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let is_overwrite = choice("mode", asked.option("mode"), &[("append", false), ("overwrite", true)])?;
    let table = asked.table(errand, At::default()).await?;
    let rows = asked.rows(errand).await?;
    let count = errand.edit(&table, if is_overwrite { Edit::Overwrite(rows) } else { Edit::Append(rows) }).await?;
    Ok(Reply::Json(json!({ "version": errand.activity.changed().version, "num_inserted_rows": count })))
}

fn clause(asked: &Asked, key: &str) -> Result<Applies<String>> {
    Ok(match (asked.flag(key)?, asked.option(&format!("{key}_filt"))) {
        (false, _) => Applies::Never,
        (true, None) => Applies::Always,
        (true, Some(condition)) => Applies::If(condition.into()),
    })
}

pub async fn merge(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let merge = Merge {
        keys: asked.options("on").map(String::from).collect(),
        update_matched: clause(asked, "when_matched_update_all")?,
        insert_new: asked.flag("when_not_matched_insert_all")?,
        delete_unmatched: clause(asked, "when_not_matched_by_source_delete")?,
    };
    let table = asked.table(errand, At::default()).await?;
    errand.edit(&table, Edit::Merge(merge, asked.rows(errand).await?)).await?;
    let Changed { version, inserted, updated, deleted, .. } = errand.activity.changed();
    Ok(Reply::Json(json!({
        "version": version,
        "num_inserted_rows": inserted,
        "num_updated_rows": updated,
        "num_deleted_rows": deleted,
        "num_rows": inserted + updated,
        "num_attempts": 1,
    })))
}

#[derive(Deserialize)]
struct Update {
    updates: Vec<(String, String)>,
    predicate: Option<String>,
    branch: Option<String>,
}

pub async fn update(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Update { updates, predicate, branch } = asked.json(errand).await?;
    let table = asked.table(errand, OnBranch { branch }).await?;
    let count = errand.edit(&table, Edit::Update { values: updates, filter: predicate }).await?;
    // Some clients refuse a reply that has both spellings.
    let key = if asked.is_from_lancedb() { "rows_updated" } else { "updated_rows" };
    Ok(Reply::Json(json!({ "version": errand.activity.changed().version, key: count })))
}

#[derive(Deserialize)]
struct Delete {
    predicate: String,
    branch: Option<String>,
}

pub async fn delete(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Delete { predicate, branch } = asked.json(errand).await?;
    let table = asked.table(errand, OnBranch { branch }).await?;
    let count = errand.edit(&table, Edit::Delete { filter: predicate }).await?;
    Ok(Reply::Json(json!({ "version": errand.activity.changed().version, "num_deleted_rows": count })))
}
