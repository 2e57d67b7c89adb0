//! Walks the catalogs, databases and tables that a caller may see. Tables are opened only for their columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use futures::{StreamExt, TryStreamExt};

use super::sources::Sources;
use crate::auth::Principal;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::model::TableName;
use crate::read::Layout;
use crate::snapshot::Snapshot;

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

/// A table in a listing.
pub struct TableEntry {
    pub name: TableName,
    /// None if the columns were not asked for, or the table cannot be opened.
    pub schema: Option<SchemaRef>,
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
            self.snapshots.timeline(&caller.permit_schema(name)?, table)?.find(None).await
        };
        // A damaged table fails only the statements that read it.
        open.await.or_else(|error| if error.kind().is_passing() { Err(error) } else { Ok(None) })
    }

    /// The columns of the key that a table declares and Lance does not enforce, in the key's order.
    pub async fn primary_keys(&self, caller: &Principal, filter: &TableFilter) -> Result<Vec<PrimaryKey>> {
        let mut keys = Vec::new();
        for TableEntry { name, .. } in self.tables(caller, filter, false).await? {
            let Some(catalog) = self.catalogs.stored(&name.catalog).await? else { continue };
            let Some(head) = self.head(caller, &catalog, &name).await? else { continue };
            let schema = head.dataset().schema();
            let path = |field: &lance_core::datatypes::Field| Ok(schema.field_path_minimal(field.id)?.replace('`', ""));
            let columns = schema.unenforced_primary_key().into_iter().map(path).collect::<Result<_>>()?;
            keys.push(PrimaryKey { table: name, columns });
        }
        Ok(keys)
    }

    pub async fn tables(
        &self,
        caller: &Principal,
        TableFilter { catalog, database, table }: &TableFilter,
        with_columns: bool,
    ) -> Result<Vec<TableEntry>> {
        let mut names = Vec::new();
        let databases = self.databases(caller, catalog, database).await?;
        let is_alone = databases.len() == 1;
        for (catalog, database) in databases {
            let listed = catalog.visible_tables(caller, &database).await;
            let tables = table.keep(or_nothing(listed, &format!("{}.{database}", catalog.name), is_alone)?);
            names.extend(tables.iter().map(|table| (catalog.clone(), TableName::new(&catalog.name, &database, table))));
        }
        let entry = |(catalog, name): (Arc<Catalog>, TableName)| async move {
            let head = if with_columns { self.head(caller, &catalog, &name).await? } else { None };
            let schema = head.map(|head| Layout::of(&head).schema.clone());
            Ok::<_, Error>(TableEntry { name, schema })
        };
        let entries: Vec<_> = names.into_iter().map(entry).collect();
        futures::stream::iter(entries).buffered(TABLES_AT_ONCE).try_collect().await
    }
}

/// A column's type as `CREATE TABLE` spells it, or else as Arrow does.
pub fn sql_type_name(field: &Field) -> String {
    use DataType as T;
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "(0)",
        TimeUnit::Millisecond => "(3)",
        TimeUnit::Microsecond => "",
        TimeUnit::Nanosecond => "(9)",
    };
    let plain = match field.data_type() {
        _ if lance_arrow::json::is_arrow_json_field(field) => "JSON",
        T::Boolean => "BOOLEAN",
        T::Int8 => "TINYINT",
        T::Int16 => "SMALLINT",
        T::Int32 => "INTEGER",
        T::Int64 => "BIGINT",
        T::UInt8 => "TINYINT UNSIGNED",
        T::UInt16 => "SMALLINT UNSIGNED",
        T::UInt32 => "INTEGER UNSIGNED",
        T::UInt64 => "BIGINT UNSIGNED",
        T::Float16 => "FLOAT16",
        T::Float32 => "FLOAT",
        T::Float64 => "DOUBLE",
        T::Utf8 | T::LargeUtf8 => "VARCHAR",
        T::Binary | T::LargeBinary => "VARBINARY",
        T::Date32 | T::Date64 => "DATE",
        T::Null => "NULL",
        T::FixedSizeBinary(width) => return format!("BINARY({width})"),
        T::Decimal128(precision, scale) | T::Decimal256(precision, scale) => {
            return format!("DECIMAL({precision},{scale})");
        }
        T::Time32(unit) | T::Time64(unit) => return format!("TIME{}", digits(unit)),
        T::Timestamp(unit, zone) => {
            return format!("TIMESTAMP{}{}", digits(unit), if zone.is_some() { " WITH TIME ZONE" } else { "" });
        }
        T::FixedSizeList(item, length) => return format!("{}[{length}]", sql_type_name(item)),
        T::List(item) | T::LargeList(item) => return format!("{}[]", sql_type_name(item)),
        T::Dictionary(_, values) => return sql_type_name(&Field::new("", values.as_ref().clone(), true)),
        T::Struct(fields) => {
            return format!(
                "STRUCT<{}>",
                fields.iter().map(|f| format!("{} {}", f.name(), sql_type_name(f))).collect::<Vec<_>>().join(", ")
            );
        }
        other => return other.to_string(),
    };
    plain.into()
}
