//! Adds, drops, renames and changes columns. No data file is rewritten for it.

mod metadata;
mod retype;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::sql::sqlparser::ast;
use lance::Dataset;
use lance::dataset::{ColumnAlteration, NewColumnTransform};
use lance_arrow::json::arrow_json_to_lance_json;
use lance_core::datatypes::format_field_path;

pub use metadata::MetadataEdit;

use super::columns::{check_column_name, check_default};
use super::fill::Computed;
use super::filled::{check_not_needed, declared};
use super::keys::check_not_key;
use super::{Writer, new_table_schema};
use crate::commit::Commit;
use crate::error::{Error, Kind, Result};
use crate::model::Name;
use crate::model::types::names;
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::sql::{ColumnDefinition, parse_default};

/// What is to change about a column, or about a field within one.
#[derive(Clone, Default)]
pub struct ColumnEdit {
    /// The stored names that lead to it.
    pub path: Vec<String>,
    pub name: Option<String>,
    pub nullable: Option<bool>,
    pub data_type: Option<DataType>,
}

fn spelled(path: &[String]) -> String {
    format_field_path(&Vec::from_iter(path.iter().map(String::as_str)))
}

fn stored_field<'a>(base: &'a Snapshot, path: &[String]) -> Result<&'a lance_core::datatypes::Field> {
    base.dataset().schema().field(&spelled(path)).ok_or_else(|| Error::no_column(path.join("."), ""))
}

fn taken(name: &str) -> Error {
    Error::new(Kind::AlreadyExists, format!("the table already has a column '{name}'"))
}

impl Writer<'_> {
    /// One of Lance's own changes to the columns. It gives the dataset back.
    async fn alter<F>(&self, base: &Snapshot, change: impl FnOnce(Dataset) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = lance::Result<Dataset>> + Send + 'static,
    {
        let commit = Commit::after(base).exclusive(true);
        let change = |dataset| async move { Ok(change(dataset).await?.manifest().version) };
        self.noted(self.committer.operate(self.permit, commit, self.budget, change).await)
    }

    pub async fn add_columns(&self, base: &Snapshot, columns: &[ColumnDefinition], if_not_exists: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let exists = |column: &ColumnDefinition| names(&schema).any(|name| Name::loose(&column.name).matches(name));
        let columns: Vec<_> = columns.iter().filter(|column| !(if_not_exists && exists(column))).cloned().collect();
        if let Some(column) = columns.iter().find(|column| exists(column)) {
            return Err(taken(&column.name));
        }
        if columns.iter().any(|column| column.is_key) {
            return Err(Error::unsupported(
                "a key is declared with its table; use CREATE OR REPLACE TABLE ... AS SELECT",
            ));
        }
        if columns.is_empty() {
            return Ok(());
        }
        let value = |column: &ColumnDefinition| {
            column.computed.clone().map(Ok).or(column.default.as_deref().map(parse_default)).transpose()
        };
        let values = columns.iter().map(value).collect::<Result<_>>()?;
        self.add_fields(base, declared(&schema, &columns, self.queries.context)?, values).await
    }

    /// `values` has what each field is in the rows that are there. None is NULL.
    pub async fn add_fields(&self, base: &Snapshot, fields: Vec<Field>, values: Vec<Option<ast::Expr>>) -> Result<()> {
        let new = new_table_schema(&Schema::new(fields))?;
        let old = Layout::of(base).schema.clone();
        let has_values = values.iter().any(Option::is_some);
        let mut computed = Vec::new();
        for (field, value) in new.fields().iter().zip(values) {
            if names(&old).any(|name| Name::loose(field.name()).matches(name)) {
                return Err(taken(field.name()));
            }
            check_default(field, self.queries.context)?;
            if value.is_none() && !field.is_nullable() {
                let name = field.name();
                return Err(Error::invalid(format!(
                    "the new column '{name}' is NULL in every row, so it cannot be NOT NULL; give it a DEFAULT"
                )));
            }
            let value = value.unwrap_or(ast::Expr::value(ast::Value::Null));
            computed.push(Computed { field: field.as_ref().clone(), value });
        }
        if has_values {
            let widened = self.widened(base, &computed, &names(&new).map(String::from).collect::<Vec<_>>()).await?;
            return self.publish_columns(base, widened).await;
        }
        let stored: Vec<_> = new.fields().iter().map(|field| arrow_json_to_lance_json(field)).collect();
        let transform = NewColumnTransform::AllNulls(Arc::new(Schema::new(stored)));
        self.alter(
            base,
            |mut dataset| async move { dataset.add_columns(transform, None, None).await.map(|()| dataset) },
        )
        .await
    }

    /// Makes all the edits in one commit.
    pub async fn edit_columns(&self, base: &Snapshot, edits: &[ColumnEdit]) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let mut edits = edits.to_vec();
        let mut edited = HashSet::new();
        let mut new_names = HashSet::new();
        for edit in &mut edits {
            let old = stored_field(base, &edit.path)?;
            edit.nullable.take_if(|nullable| *nullable == old.nullable);
            edit.data_type.take_if(|data_type| *data_type == old.data_type());
            if !edited.insert(old.id) {
                return Err(Error::invalid(format!("column '{}' is given twice", edit.path.join("."))));
            }
            if edit.nullable.is_some() {
                check_not_key(&schema, &[&edit.path[0]])?;
            }
            let Some(to) = &edit.name else { continue };
            check_not_needed(&schema, &[&edit.path[0]])?;
            check_column_name(to)?;
            let is_taken = names(&schema).any(|name| name == to || (name != old.name && Name::loose(to).matches(name)));
            if edit.path.len() == 1 && (is_taken || !new_names.insert(to.to_lowercase())) {
                return Err(taken(to));
            }
        }
        edits.retain(|edit| edit.name.is_some() || edit.nullable.is_some() || edit.data_type.is_some());
        if edits.iter().any(|edit| edit.data_type.is_some()) {
            return self.retype_columns(base, edits).await;
        }
        let alteration = |edit: ColumnEdit| ColumnAlteration {
            rename: edit.name,
            nullable: edit.nullable,
            ..ColumnAlteration::new(spelled(&edit.path))
        };
        let all: Vec<_> = edits.into_iter().map(alteration).collect();
        if all.is_empty() {
            return Ok(());
        }
        self.alter(base, |mut dataset| async move { dataset.alter_columns(&all).await.map(|()| dataset) }).await
    }

    pub async fn set_nullable(&self, base: &Snapshot, column: &Name, nullable: bool) -> Result<()> {
        let path = vec![column.column(names(&Layout::of(base).schema))?.into()];
        self.edit_columns(base, &[ColumnEdit { path, nullable: Some(nullable), ..ColumnEdit::default() }]).await
    }

    pub async fn rename_column(&self, base: &Snapshot, from: &Name, to: &str) -> Result<()> {
        let path = vec![from.column(names(&Layout::of(base).schema))?.into()];
        self.edit_columns(base, &[ColumnEdit { path, name: Some(to.into()), ..ColumnEdit::default() }]).await
    }

    pub async fn drop_columns(&self, base: &Snapshot, columns: &[Name], if_exists: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let mut paths = Vec::new();
        for column in columns {
            let stored = if if_exists { column.pick(names(&schema))? } else { Some(column.column(names(&schema))?) };
            paths.extend(stored.map(|name| vec![name.to_string()]));
        }
        self.drop_fields(base, &paths).await
    }

    /// Each path has the stored names that lead to a column, or to a field within one.
    pub async fn drop_fields(&self, base: &Snapshot, paths: &[Vec<String>]) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        paths.iter().try_for_each(|path| stored_field(base, path).map(drop))?;
        let touched: Vec<_> = paths.iter().map(|path| path[0].as_str()).collect();
        check_not_needed(&schema, &touched)?;
        check_not_key(&schema, &touched)?;
        let paths: BTreeSet<_> = paths.iter().map(|path| spelled(path)).collect();
        if paths.is_empty() {
            return Ok(());
        } else if names(&schema).all(|name| paths.contains(&format_field_path(&[name]))) {
            return Err(Error::invalid("a table needs at least one column; use DROP TABLE"));
        }
        let remove = |mut dataset: Dataset| async move {
            dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await.map(|()| dataset)
        };
        self.alter(base, remove).await
    }
}
