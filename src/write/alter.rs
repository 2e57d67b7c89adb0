//! Adds, drops, renames and changes columns. No data file is rewritten for it.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast;
use lance::dataset::transaction::{Operation, UpdateMap};
use lance::dataset::{ColumnAlteration, NewColumnTransform};
use lance_arrow::json::arrow_json_to_lance_json;
use lance_core::datatypes::format_field_path;

use super::columns::{check_column_name, check_default};
use super::fill::Computed;
use super::filled::{check_not_needed, declared};
use super::keys::check_not_key;
use super::{Writer, new_table_schema};
use crate::commit::Commit;
use crate::error::{Error, Kind, Result};
use crate::model::types::names;
use crate::model::{Filling, Name, marks, sql_type_name};
use crate::read::{IndexInfo, Layout, field_ids, indexes_of};
use crate::snapshot::Snapshot;
use crate::sql::{ColumnDefinition, parse_default};

fn taken(name: &str) -> Error {
    Error::new(Kind::AlreadyExists, format!("the table already has a column '{name}'"))
}

impl Writer<'_> {
    /// One of Lance's own changes to the columns.
    async fn alter<F>(&self, base: &Snapshot, change: impl FnOnce(lance::Dataset) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let commit = Commit::after(base).exclusive(true);
        self.committer.operate(self.permit, commit, self.budget, change).await.landed().map(drop)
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
        let new = new_table_schema(&Schema::new(declared(&schema, &columns, self.queries.context)?))?;
        let mut computed = Vec::new();
        for (column, field) in columns.iter().zip(new.fields()) {
            check_default(field, self.queries.context)?;
            let value = column.computed.clone().map(Ok).or(column.default.as_deref().map(parse_default)).transpose()?;
            if value.is_none() && !field.is_nullable() {
                let name = field.name();
                return Err(Error::invalid(format!(
                    "the new column '{name}' is NULL in every row, so it cannot be NOT NULL; give it a DEFAULT"
                )));
            }
            let value = value.unwrap_or(ast::Expr::value(ast::Value::Null));
            computed.push(Computed { field: field.as_ref().clone(), value });
        }
        if columns.iter().any(ColumnDefinition::has_value) {
            let widened = self.widened(base, &computed, &names(&new).map(String::from).collect::<Vec<_>>()).await?;
            return self.publish_columns(base, widened).await;
        }
        let stored: Vec<_> = new.fields().iter().map(|field| arrow_json_to_lance_json(field)).collect();
        let transform = NewColumnTransform::AllNulls(Arc::new(Schema::new(stored)));
        self.alter(base, |mut dataset| async move { Ok(dataset.add_columns(transform, None, None).await?) }).await
    }

    /// The column is computed anew beside the old one, and then takes its name and its place.
    pub async fn change_type(
        &self,
        base: &Snapshot,
        column: &Name,
        data_type: &ast::DataType,
        using: Option<&ast::Expr>,
    ) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let name = column.column(names(&schema))?;
        let position = schema.index_of(name)?;
        let old = schema.field(position);
        let mut field = self.queries.context.field(&ColumnDefinition::new(name.into(), data_type.clone()))?;
        if using.is_none() && field.data_type() == old.data_type() && sql_type_name(&field) == sql_type_name(old) {
            return Ok(());
        }
        check_not_key(&schema, &[name])?;
        check_not_needed(&schema, &[name])?;
        if Filling::of(old)?.is_some() {
            return Err(Error::new(Kind::FailedPrecondition, format!("a model fills column '{name}'; add another")));
        }
        let ids = field_ids(&base.dataset().schema().fields[position]);
        let indexes = self.budget.run(indexes_of(base)).await?;
        let is_on_it =
            |index: &&Arc<IndexInfo>| index.segments.iter().flat_map(|part| &part.fields).any(|id| ids.contains(id));
        if let Some(index) = indexes.iter().find(is_on_it).map(|index| &index.name) {
            let message =
                format!("column '{name}' has the index '{index}'; drop that first, and create it again after");
            return Err(Error::new(Kind::FailedPrecondition, message));
        }

        field.set_nullable(old.is_nullable() || old.data_type().is_null());
        let kept = [marks::DEFAULT, marks::COMMENT].map(|key| old.metadata().get_key_value(key));
        field.metadata_mut().extend(kept.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())));
        let field = new_table_schema(&Schema::new(vec![field]))?.field(0).clone();
        check_default(&field, self.queries.context)?;
        let value = using.cloned().unwrap_or(ast::Expr::Identifier(ast::Ident::with_quote('"', name)));
        let unused_name = format!("new_{}", uuid::Uuid::new_v4().simple());
        let mut widened = self.widened(base, &[Computed { field, value }], &[unused_name]).await?;
        widened.schema.fields.swap_remove(position);
        widened.schema.fields[position].name = name.into();
        self.publish_columns(base, widened).await
    }

    pub async fn set_nullable(&self, base: &Snapshot, column: &Name, nullable: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let name = column.column(names(&schema))?;
        if schema.field_with_name(name)?.is_nullable() == nullable {
            return Ok(());
        }
        check_not_key(&schema, &[name])?;
        let alteration = ColumnAlteration::new(format_field_path(&[name])).set_nullable(nullable);
        self.alter(base, |mut dataset| async move { Ok(dataset.alter_columns(&[alteration]).await?) }).await
    }

    /// Sets one key of the column's metadata, or removes it.
    pub async fn mark_column(&self, base: &Snapshot, column: &Name, key: &str, value: Option<String>) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let position = schema.index_of(column.column(names(&schema))?)?;
        let mut field = schema.field(position).clone();
        if field.metadata().get(key) == value.as_ref() {
            return Ok(());
        }
        if let Some(value) = &value {
            field.metadata_mut().insert(key.into(), value.clone());
            check_default(&field, self.queries.context)?;
        }
        let update = UpdateMap { update_entries: vec![(key.to_string(), value).into()], replace: false };
        let operation = Operation::UpdateConfig {
            config_updates: None,
            table_metadata_updates: None,
            schema_metadata_updates: None,
            field_metadata_updates: [(base.dataset().schema().fields[position].id, update)].into(),
        };
        self.publish(Commit::after(base).exclusive(true), base, operation, None).await
    }

    pub async fn drop_columns(&self, base: &Snapshot, columns: &[Name], if_exists: bool) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let mut leaving = Vec::new();
        for column in columns {
            let stored = if if_exists { column.pick(names(&schema))? } else { Some(column.column(names(&schema))?) };
            leaving.extend(stored);
        }
        check_not_needed(&schema, &leaving)?;
        check_not_key(&schema, &leaving)?;
        let paths: std::collections::BTreeSet<_> = leaving.iter().map(|stored| format_field_path(&[stored])).collect();
        if paths.is_empty() {
            return Ok(());
        } else if paths.len() == schema.fields().len() {
            return Err(Error::invalid("a table needs at least one column; use DROP TABLE"));
        }
        let remove = |mut dataset: lance::Dataset| async move {
            Ok(dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await?)
        };
        self.alter(base, remove).await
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
        self.alter(base, rename).await
    }
}
