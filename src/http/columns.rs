//! Adding, altering and dropping columns.

use arrow::datatypes::DataType;
use lance::arrow::json::JsonDataType;
use lance_namespace::schema::convert_json_arrow_type;
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Asked, OnBranch, Reply, field_path};
use crate::engine::{Edit, Errand};
use crate::error::{Error, Result, unless_it_panics};
use crate::model::json::Entries;
use crate::write::{ColumnEdit, MetadataEdit};

/// A list of things to do, under whichever key its call has for it.
#[derive(Deserialize)]
struct Listed<T> {
    #[serde(rename = "columns", alias = "new_columns", alias = "alterations", alias = "updates")]
    items: Vec<T>,
    branch: Option<String>,
}

async fn apply(errand: &Errand, asked: &Asked, branch: Option<String>, edit: Edit) -> Result<Reply> {
    errand.edit(&asked.table(errand, OnBranch { branch }).await?, edit).await?;
    Ok(Reply::Json(json!({ "version": errand.activity.changed().version })))
}

#[derive(Deserialize)]
struct NewColumn {
    name: String,
    expression: Option<String>,
    #[serde(alias = "virtual_column")]
    computed: Option<Value>,
}

pub async fn add(errand: &Errand, asked: &Asked) -> Result<Reply> {
    if asked.has_rows() {
        return apply(errand, asked, None, Edit::AddEmpty(asked.rows(errand).await?.schema)).await;
    }
    let Listed::<NewColumn> { items, branch } = asked.json(errand).await?;
    let pair = |column: NewColumn| Some((column.name, column.expression?)).filter(|_| column.computed.is_none());
    let pairs = items.into_iter().map(pair).collect::<Option<_>>();
    let pairs =
        pairs.ok_or_else(|| Error::unsupported("a column cannot stay computed; an expression fills it once"))?;
    apply(errand, asked, branch, Edit::AddComputed(pairs)).await
}

#[derive(Deserialize)]
struct Alteration {
    path: String,
    rename: Option<String>,
    nullable: Option<bool>,
    data_type: Option<Value>,
}

/// The two kinds of client spell types differently.
fn data_type(asked: &Asked, mut spelled: Value) -> Result<DataType> {
    if spelled.is_string() {
        spelled = json!({ "type": spelled });
    }
    let read = || {
        if asked.is_from_lancedb() {
            DataType::try_from(&serde_json::from_value::<JsonDataType>(spelled).ok()?).ok()
        } else {
            convert_json_arrow_type(&serde_json::from_value(spelled).ok()?).ok()
        }
    };
    unless_it_panics(read).flatten().ok_or_else(|| Error::invalid("'data_type' names no type"))
}

pub async fn alter(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Listed::<Alteration> { items, branch } = asked.json(errand).await?;
    let edit = |one: Alteration| {
        let data_type = one.data_type.map(|spelled| data_type(asked, spelled)).transpose()?;
        Ok(ColumnEdit { path: field_path(&one.path)?, name: one.rename, nullable: one.nullable, data_type })
    };
    let edits = items.into_iter().map(edit).collect::<Result<_>>()?;
    apply(errand, asked, branch, Edit::AlterColumns(edits)).await
}

pub async fn remove(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Listed::<String> { items, branch } = asked.json(errand).await?;
    let paths = items.iter().map(|path| field_path(path)).collect::<Result<_>>()?;
    apply(errand, asked, branch, Edit::DropColumns(paths)).await
}

#[derive(Deserialize)]
struct Metadata {
    path: String,
    metadata: Entries<Option<String>>,
    replace: Option<bool>,
}

pub async fn set_metadata(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Listed::<Metadata> { items, branch } = asked.json(errand).await?;
    let edit = |one: Metadata| {
        Ok(MetadataEdit {
            path: field_path(&one.path)?,
            entries: one.metadata.0,
            replace: one.replace.unwrap_or(false),
        })
    };
    let edits = items.into_iter().map(edit).collect::<Result<_>>()?;
    apply(errand, asked, branch, Edit::SetMetadata(edits)).await
}
