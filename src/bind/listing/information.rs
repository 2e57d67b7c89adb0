//! `information_schema`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use datafusion::logical_expr::{Expr, Operator};

use super::lazy::{Asker, lazy};
use crate::bind::binder::{Binder, Bound};
use crate::bind::browse::{NamePattern, TableEntry, TableFilter};
use crate::catalog::{Catalog, INFORMATION_SCHEMA};
use crate::error::{Error, Kind, Result, suggestion};
use crate::ledger::Status;
use crate::model::sql_type_name;
use crate::model::types::{integers, optional_texts, table, texts};
use crate::model::{Name, TableName, marks};

const VIEWS: [&str; 5] = ["schemata", "tables", "views", "columns", "tso_status"];
/// Among the columns of `tables`. Only for it must each table be opened.
const COMMENT_COLUMN: usize = 4;

impl Asker {
    /// The one name that the filters allow in `column`, so that other tables need not be opened.
    fn pattern(&self, column: &str) -> NamePattern {
        let demanded = |filter: &Expr| match filter {
            Expr::BinaryExpr(test)
                if test.op == Operator::Eq && test.left.try_as_col().is_some_and(|left| left.name == column) =>
            {
                Some(NamePattern::Exact(test.right.as_literal()?.try_as_str()??.into()))
            }
            _ => None,
        };
        self.filters.iter().find_map(demanded).unwrap_or_default()
    }

    async fn tables(&self, catalog: Option<NamePattern>, with_columns: bool) -> Result<Vec<TableEntry>> {
        let filter = TableFilter {
            catalog: catalog.unwrap_or_else(|| self.pattern("table_catalog")),
            database: self.pattern("table_schema"),
            table: self.pattern("table_name"),
        };
        self.sources.tables(&self.call, &filter, with_columns).await
    }
}

fn schemata(all: &[(Arc<Catalog>, String)]) -> Result<RecordBatch> {
    table([
        ("catalog_name", texts(all.iter().map(|row| &row.0.name))),
        ("schema_name", texts(all.iter().map(|row| &row.1))),
    ])
}

fn tables(all: &[TableEntry]) -> Result<RecordBatch> {
    table([
        ("table_catalog", texts(all.iter().map(|entry| &entry.name.catalog))),
        ("table_schema", texts(all.iter().map(|entry| &entry.name.database))),
        ("table_name", texts(all.iter().map(|entry| &entry.name.table))),
        ("table_type", texts(all.iter().map(|entry| if entry.view.is_some() { "VIEW" } else { "BASE TABLE" }))),
        ("table_comment", optional_texts(all.iter().map(|entry| entry.comment.as_ref()))),
    ])
}

fn views(all: &[TableEntry]) -> Result<RecordBatch> {
    let views = || all.iter().filter_map(|entry| entry.view.as_deref());
    table([
        ("table_catalog", texts(views().map(|view| &view.catalog))),
        ("table_schema", texts(views().map(|view| &view.database))),
        ("table_name", texts(views().map(|view| &view.name))),
        ("view_definition", texts(views().map(|view| &view.query))),
    ])
}

fn columns(all: &[TableEntry]) -> Result<RecordBatch> {
    let rows = all.iter().flat_map(|entry| {
        entry
            .schema
            .iter()
            .flat_map(|schema| schema.fields())
            .zip(1..)
            .map(|(field, place)| (&entry.name, field, place))
    });
    let rows: Vec<(&TableName, &FieldRef, i64)> = rows.collect();
    table([
        ("table_catalog", texts(rows.iter().map(|row| &row.0.catalog))),
        ("table_schema", texts(rows.iter().map(|row| &row.0.database))),
        ("table_name", texts(rows.iter().map(|row| &row.0.table))),
        ("column_name", texts(rows.iter().map(|row| row.1.name()))),
        ("ordinal_position", integers(rows.iter().map(|row| row.2))),
        ("is_nullable", texts(rows.iter().map(|row| if row.1.is_nullable() { "YES" } else { "NO" }))),
        ("data_type", texts(rows.iter().map(|row| sql_type_name(row.1)))),
        ("column_default", optional_texts(rows.iter().map(|row| marks::default_of(row.1).ok().flatten()))),
        ("column_comment", optional_texts(rows.iter().map(|row| row.1.metadata().get(marks::COMMENT)))),
    ])
}

fn tso_status(all: &[Status]) -> Result<RecordBatch> {
    let column = |value: fn(&Status) -> i64| integers(all.iter().map(value));
    table([
        ("WINDOW_END_PHYSICAL_TIME", column(|status| Status::physical(status.current_tso))),
        ("CURRENT_TSO", column(|status| status.current_tso)),
        ("CURRENT_TSO_PHYSICAL_TIME", column(|status| Status::physical(status.current_tso))),
        ("CURRENT_TSO_LOGICAL_COUNTER", column(|status| Status::counter(status.current_tso))),
        ("COMMITTED_TSO", column(|status| status.committed_tso)),
        ("COMMITTED_TSO_PHYSICAL_TIME", column(|status| Status::physical(status.committed_tso))),
    ])
}

/// Without a catalog it covers them all.
pub async fn information(binder: &Binder<'_>, catalog: Option<&Name>, view: &Name) -> Result<Bound> {
    let missing = || {
        Error::new(
            Kind::TableNotFound,
            format!("table '{INFORMATION_SCHEMA}.{view}' was not found{}", suggestion(&view.text, VIEWS)),
        )
    };
    let view = view.pick(VIEWS)?.ok_or_else(missing)?;
    let catalog = match catalog {
        Some(name) => {
            Some(NamePattern::Exact(binder.sources.catalogs.catalog(&binder.call.principal, name).await?.name.clone()))
        }
        None => None,
    };
    match view {
        "schemata" => lazy(binder, view, None, schemata, |asker| async move {
            asker
                .sources
                .databases(
                    &asker.call.principal,
                    &catalog.unwrap_or_else(|| asker.pattern("catalog_name")),
                    &NamePattern::Any,
                )
                .await
        }),
        "tables" => lazy(binder, view, None, tables, |asker| async move {
            let with_comments = asker.columns.as_ref().is_none_or(|columns| columns.contains(&COMMENT_COLUMN));
            asker.tables(catalog, with_comments).await
        }),
        "views" => lazy(binder, view, None, views, |asker| async move { asker.tables(catalog, false).await }),
        "columns" => lazy(binder, view, None, columns, |asker| async move { asker.tables(catalog, true).await }),
        _ => lazy(binder, view, None, tso_status, |asker| async move { Ok(vec![asker.sources.ledger.status()]) }),
    }
}
