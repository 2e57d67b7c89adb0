//! Changes the metadata of columns, which also holds their defaults and comments.

use std::collections::HashMap;

use lance::dataset::transaction::{Operation, UpdateMap};

use super::stored_field;
use crate::commit::Commit;
use crate::error::{Error, Result};
use crate::model::Name;
use crate::model::types::names;
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::write::Writer;
use crate::write::columns::check_default;

/// New metadata for a column, or for a field within one.
pub struct MetadataEdit {
    pub path: Vec<String>,
    /// None removes a key.
    pub entries: Vec<(String, Option<String>)>,
    /// The other keys go, but for those that the server or Lance goes by.
    pub replace: bool,
}

fn is_reserved(key: &str) -> bool {
    ["lancegate:", "lance-schema:", "lance-encoding:blob", "ARROW:extension:"]
        .iter()
        .any(|start| key.starts_with(start))
}

impl Writer<'_> {
    pub async fn edit_metadata(&self, base: &Snapshot, edits: &[MetadataEdit]) -> Result<()> {
        let mut updates = HashMap::<i32, UpdateMap>::new();
        for MetadataEdit { path, entries, replace } in edits {
            if let Some((key, _)) = entries.iter().find(|(key, _)| is_reserved(key)) {
                return Err(Error::unsupported(format!(
                    "the metadata '{key}' cannot be set by itself; a key, a default or a type is declared in SQL"
                )));
            }
            let field = stored_field(base, path)?;
            let leaving = field.metadata.keys().filter(|key| *replace && !is_reserved(key));
            let entries = leaving.map(|key| (key.clone(), None)).chain(entries.iter().cloned());
            let update = updates.entry(field.id).or_insert(UpdateMap { update_entries: Vec::new(), replace: false });
            update.update_entries.extend(entries.map(Into::into));
        }
        self.publish_metadata(base, updates).await
    }

    async fn publish_metadata(&self, base: &Snapshot, field_metadata_updates: HashMap<i32, UpdateMap>) -> Result<()> {
        let operation = Operation::UpdateConfig {
            config_updates: None,
            table_metadata_updates: None,
            schema_metadata_updates: None,
            field_metadata_updates,
        };
        self.publish(Commit::after(base).exclusive(true), base, operation, None).await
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
        self.publish_metadata(base, [(base.dataset().schema().fields[position].id, update)].into()).await
    }
}
