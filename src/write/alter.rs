//! Adds, drops and renames columns. None of it touches a data file.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use lance::dataset::{ColumnAlteration, NewColumnTransform};
use lance_core::datatypes::format_field_path;

use super::columns::check_column_name;
use super::filled::check_not_needed;
use super::{Writer, new_table_schema};
use crate::commit::Commit;
use crate::error::{Error, Kind, Result};
use crate::model::Name;
use crate::model::types::names;
use crate::read::Layout;
use crate::snapshot::Snapshot;

fn taken(name: &str) -> Error {
    Error::new(Kind::AlreadyExists, format!("the table already has a column '{name}'"))
}

impl Writer<'_> {
    pub async fn add_columns(&self, base: &Snapshot, mut fields: Vec<Field>, if_not_exists: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let exists = |field: &Field| names(&schema).any(|name| Name::loose(field.name()).matches(name));
        fields.retain(|field| !(if_not_exists && exists(field)));
        if let Some(field) = fields.iter().find(|field| exists(field)) {
            return Err(taken(field.name()));
        }
        if let Some(field) = fields.iter().find(|field| !field.is_nullable()) {
            return Err(Error::invalid(format!(
                "the new column '{}' is NULL in every row, so it cannot be NOT NULL",
                field.name()
            )));
        }
        if fields.is_empty() {
            return Ok(());
        }
        let stored = new_table_schema(&Schema::new(fields))?
            .fields()
            .iter()
            .map(|field| lance_arrow::json::arrow_json_to_lance_json(field))
            .collect::<Vec<_>>();
        let transform = NewColumnTransform::AllNulls(Arc::new(Schema::new(stored)));
        let add = |mut dataset: lance::Dataset| async move { Ok(dataset.add_columns(transform, None, None).await?) };
        self.committer
            .operate(self.permit, Commit::after(base).exclusive(true), self.budget, add)
            .await
            .landed()
            .map(drop)
    }

    pub async fn drop_columns(&self, base: &Snapshot, columns: &[Name], if_exists: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let mut leaving = Vec::new();
        for column in columns {
            let stored = if if_exists { column.pick(names(&schema))? } else { Some(column.column(names(&schema))?) };
            leaving.extend(stored);
        }
        check_not_needed(&schema, &leaving)?;
        let paths: std::collections::BTreeSet<_> = leaving.iter().map(|stored| format_field_path(&[stored])).collect();
        if paths.is_empty() {
            return Ok(());
        } else if paths.len() == schema.fields().len() {
            return Err(Error::invalid("a table needs at least one column; use DROP TABLE"));
        }
        let remove = |mut dataset: lance::Dataset| async move {
            Ok(dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await?)
        };
        self.committer
            .operate(self.permit, Commit::after(base).exclusive(true), self.budget, remove)
            .await
            .landed()
            .map(drop)
    }

    pub async fn rename_column(&self, base: &Snapshot, from: &Name, to: &str) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let from = from.column(names(&schema))?;
        check_not_needed(&schema, &[from])?;
        check_column_name(to)?;
        if names(&schema).any(|name| name == to || (name != from && Name::loose(to).matches(name))) {
            return Err(taken(to));
        }
        let alteration = ColumnAlteration::new(format_field_path(&[from])).rename(to.into());
        let rename = |mut dataset: lance::Dataset| async move { Ok(dataset.alter_columns(&[alteration]).await?) };
        self.committer
            .operate(self.permit, Commit::after(base).exclusive(true), self.budget, rename)
            .await
            .landed()
            .map(drop)
    }
}
