//! Flight SQL's metadata commands, and ListFlights.

use std::sync::Arc;

use arrow::array::{Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{Command, CommandGetPrimaryKeys, CommandGetTables};
use arrow_flight::{Criteria, FlightDescriptor, FlightInfo};

use super::command::select_all;
use super::endpoints::{advertised, flight_info};
use super::session::Session;
use super::{Flight, java, sql_info};
use crate::bind::{NamePattern, TableEntry, TableFilter};
use crate::engine::ResultStream;
use crate::error::{Error, Result};
use crate::model::TableName;
use crate::model::types::{optional_texts, texts};

const TABLE_TYPE: &str = "TABLE";
const VIEW_TYPE: &str = "VIEW";

/// Lance has no foreign keys, so those results have no rows. A `?` marks a column that may be NULL.
fn key_schema(command: &Command) -> Option<Schema> {
    let names = match command {
        Command::CommandGetPrimaryKeys(_) => {
            "catalog_name? db_schema_name? table_name column_name key_name? key_sequence"
        }
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => {
            "pk_catalog_name? pk_db_schema_name? pk_table_name pk_column_name fk_catalog_name? fk_db_schema_name? fk_table_name \
             fk_column_name key_sequence fk_key_name? pk_key_name? update_rule delete_rule"
        }
        _ => return None,
    };
    let field = |name: &str| match name {
        "key_sequence" => Field::new(name, DataType::Int32, false),
        "update_rule" | "delete_rule" => Field::new(name, DataType::UInt8, false),
        _ => Field::new(name.trim_end_matches('?'), DataType::Utf8, name.ends_with('?')),
    };
    Some(Schema::new(names.split(' ').map(field).collect::<Vec<_>>()))
}

pub fn schema(command: Command) -> Result<SchemaRef> {
    Ok(match command {
        Command::CommandGetCatalogs(command) => command.into_builder().schema(),
        Command::CommandGetDbSchemas(command) => command.into_builder().schema(),
        Command::CommandGetTables(command) => command.into_builder().schema(),
        Command::CommandGetTableTypes(command) => command.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => Arc::new(SqlInfoDataBuilder::schema().clone()),
        Command::CommandGetXdbcTypeInfo(_) => sql_info::types()?.schema(),
        other => key_schema(&other)
            .ok_or_else(|| Error::unsupported("this Flight SQL command is not supported here"))?
            .into(),
    })
}

fn catalog_pattern(catalog: Option<String>) -> NamePattern {
    catalog.map_or(NamePattern::Any, NamePattern::Exact)
}

impl Flight {
    async fn tables(&self, session: &Session, command: CommandGetTables) -> Result<RecordBatch> {
        let CommandGetTables {
            catalog,
            db_schema_filter_pattern,
            table_name_filter_pattern,
            table_types,
            include_schema,
        } = command;
        let like = |pattern: Option<String>| NamePattern::like(pattern.as_deref(), true);
        let patterns = TableFilter {
            catalog: catalog_pattern(catalog),
            database: like(db_schema_filter_pattern)?,
            table: like(table_name_filter_pattern)?,
        };
        let mut builder = CommandGetTables { include_schema, ..Default::default() }.into_builder();
        let is_wanted = |kind: &str| {
            let is_named = |wanted: &String| wanted.strip_prefix("BASE ").unwrap_or(wanted).eq_ignore_ascii_case(kind);
            table_types.is_empty() || table_types.iter().any(is_named)
        };
        for TableEntry { name, schema, view, .. } in
            self.engine.tables(&session.call, &patterns, include_schema).await?
        {
            let kind = if view.is_some() { VIEW_TYPE } else { TABLE_TYPE };
            let mut schema = advertised(&schema.unwrap_or_else(|| Schema::empty().into()), session.jdbc_types);
            if session.is_go_driver && !session.jdbc_types {
                schema = java::with_type_names(&schema).into();
            }
            if is_wanted(kind) {
                builder.append(name.catalog, name.database, name.table, kind, &schema).map_err(Error::internal)?;
            }
        }
        builder.build().map_err(Error::internal)
    }

    async fn primary_keys(&self, session: &Session, command: CommandGetPrimaryKeys) -> Result<RecordBatch> {
        let schema = schema(Command::CommandGetPrimaryKeys(command.clone()))?;
        let database = command.db_schema.map_or(NamePattern::Any, NamePattern::Exact);
        let patterns = TableFilter {
            catalog: catalog_pattern(command.catalog),
            database,
            table: NamePattern::Exact(command.table),
        };
        let keys = self.engine.primary_keys(&session.call, &patterns).await?;
        let tables = || keys.iter().flat_map(|key| std::iter::repeat_n(&key.table, key.columns.len()));
        let sequence = keys.iter().flat_map(|key| (1..).take(key.columns.len()));
        let columns = vec![
            texts(tables().map(|name| &name.catalog)),
            texts(tables().map(|name| &name.database)),
            texts(tables().map(|name| &name.table)),
            texts(keys.iter().flat_map(|key| &key.columns)),
            optional_texts(tables().map(|_| None::<&str>)),
            Arc::new(Int32Array::from(sequence.collect::<Vec<i32>>())),
        ];
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    async fn metadata_rows(&self, session: &Session, command: Command) -> Result<RecordBatch> {
        let caller = &session.call.principal;
        match command {
            Command::CommandGetCatalogs(command) => {
                let mut builder = command.into_builder();
                for catalog in self.engine.catalogs(caller).await? {
                    builder.append(&catalog.name);
                }
                builder.build()
            }
            Command::CommandGetDbSchemas(command) => {
                let catalog = catalog_pattern(command.catalog);
                let database = NamePattern::like(command.db_schema_filter_pattern.as_deref(), true)?;
                let mut builder = arrow_flight::sql::CommandGetDbSchemas::default().into_builder();
                self.engine
                    .databases(caller, &catalog, &database)
                    .await?
                    .iter()
                    .for_each(|(catalog, name)| builder.append(&catalog.name, name));
                builder.build()
            }
            Command::CommandGetTables(command) => return self.tables(session, command).await,
            Command::CommandGetPrimaryKeys(command) => return self.primary_keys(session, command).await,
            Command::CommandGetTableTypes(command) => {
                let mut builder = command.into_builder();
                builder.append(TABLE_TYPE);
                builder.append(VIEW_TYPE);
                builder.build()
            }
            Command::CommandGetSqlInfo(command) => command.into_builder(sql_info::server(&self.engine)?).build(),
            Command::CommandGetXdbcTypeInfo(command) => command.into_builder(&sql_info::types()?).build(),
            other => return schema(other).map(RecordBatch::new_empty),
        }
        .map_err(Error::internal)
    }

    pub(super) async fn metadata(&self, session: &Session, command: Command) -> Result<ResultStream> {
        let name = command.type_url().rsplit('.').next().filter(|_| !matches!(command, Command::Unknown(_)));
        let activity = self.engine.begin(&session.call, "metadata", name.unwrap_or_default());
        match activity.budget.run(self.metadata_rows(session, command)).await {
            Ok(batch) => Ok(self.engine.ready(activity, batch)),
            Err(error) => activity.end_quietly(Err(error)),
        }
    }

    /// One flight for each table whose name is like the criteria. Its ticket reads the latest version.
    pub(super) async fn flights(
        &self,
        session: &Session,
        Criteria { expression }: Criteria,
    ) -> Result<Vec<FlightInfo>> {
        let activity = self.engine.begin(&session.call, "metadata", "ListFlights");
        let list = async {
            let pattern = std::str::from_utf8(&expression)
                .map_err(|_| Error::invalid("the criteria must be a LIKE pattern in UTF-8"))?;
            let patterns = TableFilter {
                catalog: NamePattern::Any,
                database: NamePattern::Any,
                table: NamePattern::like(Some(pattern).filter(|pattern| !pattern.is_empty()), true)?,
            };
            let flight = |TableEntry { name: TableName { catalog, database, table }, schema, .. }| {
                let path = vec![catalog, database, table];
                let schema = schema.unwrap_or_else(|| Schema::empty().into());
                let ticket = select_all(&path).into();
                flight_info(
                    FlightDescriptor::new_path(path),
                    &advertised(&schema, session.jdbc_types),
                    vec![ticket],
                    None,
                )
            };
            self.engine
                .tables(&session.call, &patterns, true)
                .await?
                .into_iter()
                .map(flight)
                .collect::<Result<Vec<_>>>()
        };
        let flights = activity.budget.run(list).await;
        activity.add_rows(flights.as_ref().map_or(0, Vec::len) as u64).end(flights.as_ref().map(drop));
        flights
    }
}
