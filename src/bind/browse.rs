//! Walks the catalogs, databases and tables that a caller may see. Tables are opened only for their columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};

use super::binder::Binder;
use super::sources::Sources;
use super::views::view_columns;
use crate::activity::Call;
use crate::auth::Principal;
use crate::catalog::Catalog;
use crate::clock::{Clock, SystemClock};
use crate::embed::StatementModels;
use crate::error::{Error, Result};
use crate::model::{TableName, pb};
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::write::Properties;

const TABLES_AT_ONCE: usize = 16;
/// No name is longer, and clients send whole statements as patterns.
const LONGEST_PATTERN: usize = 2048;

/// Which names a listing keeps.
#[derive(Clone, Default)]
pub enum NamePattern {
    #[default]
    Any,
    Exact(String),
    Like(regex::Regex),
}

impl NamePattern {
    /// `%` and `_` are wildcards, unless a backslash stands before them.
    pub fn like(pattern: Option<&str>, is_case_sensitive: bool) -> Result<Self> {
        let Some(pattern) = pattern else { return Ok(Self::Any) };
        if pattern.len() > LONGEST_PATTERN {
            return Ok(Self::Exact(pattern.into()));
        }
        let mut regex = String::from(if is_case_sensitive { "(?s)^" } else { "(?si)^" });
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                '%' => regex.push_str(".*"),
                '_' => regex.push('.'),
                '\\' => regex.push_str(&regex::escape(&characters.next().unwrap_or('\\').to_string())),
                plain => regex.push_str(&regex::escape(&plain.to_string())),
            }
        }
        regex::Regex::new(&(regex + "$")).map(Self::Like).map_err(|_| Error::invalid("the pattern is too complex"))
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == name,
            Self::Like(regex) => regex.is_match(name),
        }
    }

    pub fn keep(&self, mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| self.matches(name));
        names
    }
}

/// Which tables a listing keeps.
pub struct TableFilter {
    pub catalog: NamePattern,
    pub database: NamePattern,
    pub table: NamePattern,
}

/// A table or a view in a listing.
pub struct TableEntry {
    pub name: TableName,
    /// None if the columns were not asked for, or the table cannot be opened.
    pub schema: Option<SchemaRef>,
    /// A table's is known only with its columns.
    pub comment: Option<String>,
    /// None for a table.
    pub view: Option<Arc<pb::StoredView>>,
}

/// A name in a database.
pub struct Member {
    pub name: String,
    /// None for a table.
    pub view: Option<Arc<pb::StoredView>>,
}

/// The key that a table declares.
pub struct PrimaryKey {
    pub table: TableName,
    pub columns: Vec<String>,
}

/// A catalog or a database that cannot be listed must not hide the others, unless it was asked for by name.
fn or_nothing<T>(found: Result<Vec<T>>, name: &str, is_alone: bool) -> Result<Vec<T>> {
    found.or_else(|error| {
        if is_alone {
            return Err(error);
        }
        tracing::warn!(?name, error = error.in_full(), "a catalog or a database is left out of a listing");
        Ok(Vec::new())
    })
}

impl Sources {
    pub async fn databases(
        &self,
        caller: &Principal,
        catalog: &NamePattern,
        database: &NamePattern,
    ) -> Result<Vec<(Arc<Catalog>, String)>> {
        let mut catalogs = self.catalogs.visible(caller).await?;
        let mut found = Vec::new();
        catalogs.retain(|candidate| catalog.matches(&candidate.name));
        for catalog in &catalogs {
            let names = or_nothing(catalog.visible_databases(caller).await, &catalog.name, catalogs.len() == 1)?;
            found.extend(database.keep(names).into_iter().map(|name| (catalog.clone(), name)));
        }
        Ok(found)
    }

    async fn head(&self, caller: &Principal, catalog: &Catalog, name: &TableName) -> Result<Option<Snapshot>> {
        let open = async {
            let Some(table) = catalog.backend.locate(name).await? else { return Ok(None) };
            let permit = caller.permit_schema(name)?;
            let head = self.snapshots.timeline(&permit, table)?.find(None).await?;
            head.map(|head| super::policy::listed(&permit, head)).transpose()
        };
        // A damaged table fails only the statements that read it.
        open.await.or_else(|error: Error| if error.kind().is_passing() { Err(error) } else { Ok(None) })
    }

    /// The columns of the key that a table declares, in the key's order.
    pub async fn primary_keys(self: &Arc<Self>, call: &Call, filter: &TableFilter) -> Result<Vec<PrimaryKey>> {
        let caller = &call.principal;
        let mut keys = Vec::new();
        for TableEntry { name, .. } in self.tables(call, filter, false).await? {
            let Some(catalog) = self.catalogs.stored(&name.catalog).await? else { continue };
            let Some(head) = self.head(caller, &catalog, &name).await? else { continue };
            let schema = head.dataset().schema();
            let path = |field: &lance_core::datatypes::Field| Ok(schema.field_path_minimal(field.id)?.replace('`', ""));
            let columns = schema.unenforced_primary_key().into_iter().map(path).collect::<Result<_>>()?;
            keys.push(PrimaryKey { table: name, columns });
        }
        Ok(keys)
    }

    /// The tables and views of a database, by name. A table hides a view of its name.
    pub async fn members(&self, caller: &Principal, catalog: &Catalog, database: &str) -> Result<Vec<Member>> {
        let views = self.catalogs.views.visible(caller, &catalog.name, database);
        let (tables, views) = futures::try_join!(catalog.visible_tables(caller, database), views)?;
        let mut all: BTreeMap<_, _> = views.into_iter().map(|view| (view.name.clone(), Some(view))).collect();
        all.extend(tables.into_iter().map(|table| (table, None)));
        Ok(all.into_iter().map(|(name, view)| Member { name, view }).collect())
    }

    /// None for a view that the caller cannot read, or that no longer works.
    async fn columns_of_view(self: &Arc<Self>, call: &Call, view: &pb::StoredView) -> Result<Option<SchemaRef>> {
        let activity = self.activities.begin(call, "prepare", "the columns of a view");
        // The listing has its turn, and its line in the audit log.
        activity.exempt();
        activity.end_quietly(Ok(()))?;
        let models = StatementModels::new(self.models.clone(), call.principal.clone(), activity.budget.clone());
        let now_nanos = SystemClock.now_nanos();
        let context =
            self.planner.context(&call.settings.time_zone, now_nanos, Some(&[]), Arc::new(models.for_preparing()));
        let binder = Binder::new(self, call, &activity, &context);
        let columns = activity.run(view_columns(&binder, view)).await;
        columns.map(Some).or_else(|error| if error.kind().is_passing() { Err(error) } else { Ok(None) })
    }

    async fn entry(self: &Arc<Self>, call: &Call, catalog: Arc<Catalog>, mut entry: TableEntry) -> Result<TableEntry> {
        if let Some(view) = &entry.view {
            entry.schema = self.columns_of_view(call, view).await?;
        } else if let Some(head) = self.head(&call.principal, &catalog, &entry.name).await? {
            entry.schema = Some(Layout::of(&head).schema.clone());
            entry.comment = Properties::comment(&head);
        }
        Ok(entry)
    }

    pub async fn tables(
        self: &Arc<Self>,
        call: &Call,
        filter: &TableFilter,
        with_columns: bool,
    ) -> Result<Vec<TableEntry>> {
        let caller = &call.principal;
        let mut entries = Vec::new();
        let databases = self.databases(caller, &filter.catalog, &filter.database).await?;
        let is_alone = databases.len() == 1;
        for (catalog, database) in databases {
            let listed = self.members(caller, &catalog, &database).await;
            let members = or_nothing(listed, &format!("{}.{database}", catalog.name), is_alone)?;
            for Member { name, view } in members.into_iter().filter(|member| filter.table.matches(&member.name)) {
                let name = TableName::new(&catalog.name, &database, &name);
                let comment = view.as_ref().and_then(|view| view.comment.clone());
                let entry = TableEntry { name, schema: None, comment, view };
                let catalog = catalog.clone();
                entries
                    .push(async move { if with_columns { self.entry(call, catalog, entry).await } else { Ok(entry) } });
            }
        }
        futures::stream::iter(entries).buffered(TABLES_AT_ONCE).try_collect().await
    }
}
