//! `CREATE TABLE` and bulk ingest, which may each make a table, replace one or, for an ingest, append to one.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use futures::StreamExt;
use serde_json::Value;

use super::bind::Binder;
use super::change::SourceRows;
use super::insert::fitted;
use super::turns::Length;
use super::{Call, Engine};
use crate::auth::Right;
use crate::catalog::{Catalog, Table, wait_out_drop};
use crate::error::{Error, Kind, Result};
use crate::model::IfExists;
use crate::model::{Arguments, Name, Selector, TableName};
use crate::read::{Batches, Layout};
use crate::snapshot::Snapshot;
use crate::sql::{CreateTable, Parsed, TableRef};
use crate::write::{Columns, Placement, new_table_schema};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IngestMode {
    Fail,
    Append,
    Replace,
}

pub struct Ingest {
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub table: String,
    pub create_if_missing: bool,
    pub if_exists: IngestMode,
    pub options: Vec<(String, Value)>,
}

/// The name of a table to make, with what is there now.
pub struct Creation {
    catalog: Arc<Catalog>,
    name: TableName,
    /// A table that is only declared has no head.
    existing: Option<(Table, Option<Snapshot>)>,
}

fn stable_row_ids(mut properties: Arguments) -> Result<Option<bool>> {
    properties.flag("stable_row_ids").and_then(|flag| properties.finish().map(|()| flag))
}

fn exists(name: &TableName) -> Error {
    Error::new(Kind::AlreadyExists, format!("table '{name}' already exists"))
}

impl Binder<'_> {
    async fn look_for(&self, path: &[Name]) -> Result<Creation> {
        let (catalogs, Call { principal, settings, .. }) = (&self.engine.parts.catalogs, self.call);
        let (table, parents) = path.split_last().ok_or_else(|| Error::invalid("a table needs a name"))?;
        match self.find(path, None).await {
            Ok((catalog, found)) => {
                let timeline =
                    self.engine.parts.snapshots.timeline(&principal.permit_schema(&found.name)?, found.clone())?;
                let head = if found.only_declared { None } else { timeline.find(None).await? };
                Ok(Creation { catalog, name: found.name.clone(), existing: Some((found, head)) })
            }
            Err(error) if error.kind() == Kind::TableNotFound => {
                let (catalog, database) = catalogs.database(principal, settings, parents).await?;
                Ok(Creation { name: TableName::new(&catalog.name, &database, &table.text), catalog, existing: None })
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn creation(&self, table: &TableRef) -> Result<Creation> {
        if self.selector(table)? != Selector::default() || table.window.is_some() {
            return Err(Error::invalid(
                "a table is created without a selector; ALTER TABLE ... CREATE BRANCH makes a branch",
            ));
        }
        let creation = self.look_for(&table.path).await?;
        self.call.principal.permit(&creation.name, Right::Alter)?;
        creation.catalog.check_writable().map(|()| creation)
    }

    /// Makes the table, or replaces the one that is there.
    async fn make(
        &self,
        creation: Creation,
        schema: SchemaRef,
        rows: Batches,
        stable_row_ids: Option<bool>,
        placement: Placement,
    ) -> Result<u64> {
        let (permit, budget) = (self.call.principal.permit(&creation.name, Right::Alter)?, &self.activity.budget);
        let (writer, backend) = (self.writer(&permit), &creation.catalog.backend);
        let (table, is_ours) = match creation.existing {
            Some((_, Some(head))) => return writer.replace(&head, schema, rows, stable_row_ids, placement).await,
            Some((table, None)) if table.only_declared => (table, false),
            Some((table, None)) => {
                budget.run(Box::pin(wait_out_drop(&table.place))).await?;
                (table, false)
            }
            None => (budget.run(backend.declare(&creation.name)).await?, true),
        };
        let timeline = self.engine.parts.snapshots.timeline(&permit, table)?;
        let created = writer.create(&timeline, schema, rows, stable_row_ids).await;
        if created
            .as_ref()
            .is_err_and(|error| is_ours && !matches!(error.kind(), Kind::WriteOutcomeUnknown | Kind::WriteConflict))
        {
            backend.abandon(&timeline.table).await;
        }
        created
    }

    pub(super) async fn create_table(&self, create: &CreateTable, parsed: &Parsed) -> Result<u64> {
        let stable_row_ids = stable_row_ids(self.context.arguments("CREATE TABLE", &create.properties, &[])?)?;
        let declared = create.columns.iter().map(|column| self.context.field(column)).collect::<Result<Vec<_>>>()?;
        let look = async {
            self.activity.admit(Length::Short).await?;
            self.creation(&create.table).await
        };
        let creation = self.activity.budget.run(look).await?;
        match (&creation.existing, create.if_exists) {
            (Some((_, Some(_))), IfExists::Fail) => return Err(exists(&creation.name)),
            (Some((_, Some(_))), IfExists::Skip) => return Ok(0),
            _ => {}
        }
        if create.source.is_none() {
            let schema = new_table_schema(&Schema::new(declared))?;
            return self
                .make(creation, schema, futures::stream::empty().boxed(), stable_row_ids, Placement::Overwrite)
                .await;
        }
        let SourceRows { schema: source, rows, .. } = self.source_rows(parsed).await?;
        // That a query's column has no NULL says nothing of the rows to come.
        let inferred = source.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = new_table_schema(&Schema::new(if declared.is_empty() { inferred.collect() } else { declared }))?;
        let columns = Columns::all(&schema, self.context.zone);
        columns.check_count(source.fields().len())?;
        self.make(creation, schema, fitted(rows, columns), stable_row_ids, Placement::OverwriteAlone).await
    }

    async fn ingest(&self, request: Ingest, source: SchemaRef, rows: Batches) -> Result<u64> {
        let stable_row_ids = stable_row_ids(Arguments::new("the ingest's options", request.options)?)?;
        let given = |name: Option<String>| name.filter(|name| !name.is_empty()).map(Name::loose);
        let look = async {
            self.activity.admit(Length::Long).await?;
            let mut path = Vec::from_iter(given(request.database));
            if let Some(catalog) = given(request.catalog) {
                let found = self.engine.parts.catalogs.catalog(&self.call.principal, &catalog).await?;
                path = vec![catalog, path.pop().unwrap_or_else(|| Name::exact(found.backend.default_database()))];
            }
            path.push(Name::loose(request.table));
            if !request.create_if_missing {
                self.find(&path, None).await?;
            }
            self.look_for(&path).await
        };
        let creation = self.activity.budget.run(look).await?;
        let head =
            creation.existing.as_ref().and_then(|(_, head)| head.as_ref()).inspect(|head| self.activity.add_pin(head));
        let appends = head.filter(|_| request.if_exists == IngestMode::Append);
        let permit =
            self.call.principal.permit(&creation.name, if appends.is_some() { Right::Write } else { Right::Alter })?;
        creation.catalog.check_writable()?;
        if let Some(head) = appends {
            let columns = Columns::like(&Layout::of(head).for_writing, source.fields(), self.context.zone)?;
            return self.writer(&permit).insert(head, fitted(rows, columns), Placement::Append).await;
        } else if head.is_some() && request.if_exists == IngestMode::Fail {
            return Err(exists(&creation.name));
        }
        let (schema, name) = (new_table_schema(&source)?, creation.name.clone());
        let rows = fitted(rows, Columns::all(&schema, self.context.zone));
        let was_free = creation.existing.as_ref().is_none_or(|(table, _)| table.only_declared);
        let made = self.make(creation, schema, rows, stable_row_ids, Placement::Overwrite).await;
        made.map_err(|error| {
            if error.kind() == Kind::WriteConflict && request.if_exists == IngestMode::Fail && was_free {
                exists(&name)
            } else {
                error
            }
        })
    }
}

impl Engine {
    pub async fn ingest(
        self: &Arc<Self>,
        call: &Call,
        request: Ingest,
        schema: SchemaRef,
        rows: Batches,
    ) -> Result<u64> {
        let activity = self.begin(call, "ingest", &format!("ingest {:.200?}", request.table));
        let context = self.context(call, Some(&[]));
        let binder = Binder::new(self, call, &activity, &context);
        let count = activity.meter().future(binder.ingest(request, schema, activity.uploaded(rows))).await;
        activity.add_rows(*count.as_ref().unwrap_or(&0)).end(count.as_ref().map(drop));
        count
    }
}
