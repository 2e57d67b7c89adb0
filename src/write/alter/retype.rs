//! Gives columns another type.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::sql::sqlparser::ast;

use super::ColumnEdit;
use crate::error::{Error, Kind, Result};
use crate::model::types::names;
use crate::model::{Filling, Name, marks, sql_type_name};
use crate::read::{IndexInfo, Layout, field_ids, indexes_of};
use crate::snapshot::Snapshot;
use crate::sql::ColumnDefinition;
use crate::write::columns::check_default;
use crate::write::fill::Computed;
use crate::write::filled::check_not_needed;
use crate::write::keys::check_not_key;
use crate::write::{Writer, new_table_schema};

/// A column with another type, at its position.
struct Retyped {
    position: usize,
    computed: Computed,
}

impl Writer<'_> {
    pub async fn change_type(
        &self,
        base: &Snapshot,
        column: &Name,
        data_type: &ast::DataType,
        using: Option<&ast::Expr>,
    ) -> Result<()> {
        let schema = Layout::of(base).schema.clone();
        let name = column.column(names(&schema))?;
        let old = schema.field_with_name(name)?;
        let field = self.queries.context.field(&ColumnDefinition::new(name.into(), data_type.clone()))?;
        if using.is_none() && field.data_type() == old.data_type() && sql_type_name(&field) == sql_type_name(old) {
            return Ok(());
        }
        let retyped = self.retyped(base, field, using).await?;
        self.replace_columns(base, vec![retyped], &[]).await
    }

    /// `field` has the column's name and its new type.
    async fn retyped(&self, base: &Snapshot, mut field: Field, using: Option<&ast::Expr>) -> Result<Retyped> {
        let schema = Layout::of(base).schema.clone();
        let position = schema.index_of(field.name())?;
        let old = schema.field(position);
        let name = old.name().as_str();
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
        Ok(Retyped { position, computed: Computed { field, value } })
    }

    /// Each column is computed anew beside the old one, and then takes its name and its place.
    async fn replace_columns(&self, base: &Snapshot, all: Vec<Retyped>, renames: &[(usize, String)]) -> Result<()> {
        let (positions, computed): (Vec<_>, Vec<_>) = all.into_iter().map(|one| (one.position, one.computed)).unzip();
        let unused_names: Vec<_> = positions.iter().map(|_| format!("new_{}", uuid::Uuid::new_v4().simple())).collect();
        let mut widened = self.widened(base, &computed, &unused_names).await?;
        let fields = &mut widened.schema.fields;
        for (position, new) in positions.into_iter().zip(&computed).rev() {
            fields.swap_remove(position);
            fields[position].name.clone_from(new.field.name());
        }
        for (position, name) in renames {
            fields[*position].name.clone_from(name);
        }
        self.publish_columns(base, widened).await
    }

    pub(super) async fn retype_columns(&self, base: &Snapshot, edits: Vec<ColumnEdit>) -> Result<()> {
        let mut retyped = Vec::new();
        let mut renames = Vec::new();
        for ColumnEdit { path, name, nullable, data_type } in edits {
            let ([column], true) = (&path[..], data_type.is_some() || nullable.is_none()) else {
                let message = "only whole columns can be retyped, and others can then only be renamed in the same call";
                return Err(Error::unsupported(message));
            };
            let position = Layout::of(base).schema.index_of(column)?;
            renames.extend(name.map(|name| (position, name)));
            if let Some(data_type) = data_type {
                let mut one = self.retyped(base, Field::new(column, data_type, true), None).await?;
                nullable.inspect(|nullable| one.computed.field.set_nullable(*nullable));
                retyped.push(one);
            }
        }
        self.replace_columns(base, retyped, &renames).await
    }
}
