//! What the server tells about itself and its catalogs, as tables: `SHOW`, `DESCRIBE` and `information_schema`.

mod browse;
mod history;
mod indexes;
mod information;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;

pub use browse::{Pattern, TableEntry, sql_type_name};

use super::activity::Process;
use super::bind::{Binder, Bound};
use super::{Call, Engine};
use crate::auth::Right;
use crate::dialect::SourceName;
use crate::error::Result;
use crate::model::types::{integers, table, texts};
use crate::model::{Name, pb};
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::sql::Listing;

/// A small table whose rows are found only when it is read, so that preparing costs nothing.
struct Lazy {
    schema: SchemaRef,
    /// The filters are hints, and are applied again afterwards.
    read: Box<dyn Fn(Vec<Expr>) -> BoxFuture<'static, Result<RecordBatch>> + Send + Sync>,
}

impl std::fmt::Debug for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Listing")
    }
}

#[async_trait]
impl TableProvider for Lazy {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> FusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![(self.read)(filters.to_vec()).await?]],
            self.schema.clone(),
            projection.cloned(),
        )?)
    }
}

/// What finding a listing's rows has to go by.
#[derive(Clone)]
struct Asker {
    engine: Arc<Engine>,
    call: Call,
    filters: Vec<Expr>,
}

fn names(column: &'static str) -> impl Fn(&[String]) -> Result<RecordBatch> + Copy {
    move |names| table([(column, texts(names))])
}

fn processes(all: &[Arc<Process>]) -> Result<RecordBatch> {
    table([
        ("query_id", texts(all.iter().map(|process| &process.query_id))),
        ("user", texts(all.iter().map(|process| &process.user))),
        ("state", texts(all.iter().map(|process| if process.is_queued.load(Relaxed) { "queued" } else { "running" }))),
        ("elapsed_ms", integers(all.iter().map(|process| process.started.elapsed().as_millis() as i64))),
        ("rows", integers(all.iter().map(|process| process.rows.load(Relaxed) as i64))),
        ("statement", texts(all.iter().map(|process| &process.statement))),
    ])
}

fn columns(fields: &[arrow::datatypes::FieldRef]) -> Result<RecordBatch> {
    table([
        ("column_name", texts(fields.iter().map(|field| field.name()))),
        ("data_type", texts(fields.iter().map(|field| sql_type_name(field)))),
        ("is_nullable", texts(fields.iter().map(|field| if field.is_nullable() { "YES" } else { "NO" }))),
    ])
}

impl Binder<'_> {
    /// `shape` turns the rows that `find` gives into columns. Of no rows it gives the schema.
    fn lazy<T: 'static, F: Future<Output = Result<Vec<T>>> + Send + 'static>(
        &self,
        name: &str,
        snapshot: Option<&Snapshot>,
        shape: impl Fn(&[T]) -> Result<RecordBatch> + Copy + Send + Sync + 'static,
        find: impl FnOnce(Asker) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Bound> {
        let asker = Asker { engine: self.engine.clone(), call: self.call.clone(), filters: Vec::new() };
        let read = Box::new(move |filters| {
            find.clone()(Asker { filters, ..asker.clone() }).map(move |rows| shape(&rows?)).boxed()
        });
        Ok(Bound::new(Lazy { schema: shape(&[])?.schema(), read }, SourceName::Alias(name.into()), snapshot))
    }

    pub(super) async fn listing(&self, listing: &Listing, pin: Option<&pb::Pin>) -> Result<Bound> {
        let (catalogs, Call { principal, settings, .. }) = (&self.engine.parts.catalogs, self.call);
        let matching = |like: &Option<String>| Pattern::like(like.as_deref(), false);
        match listing {
            Listing::Catalogs { like } => {
                let pattern = matching(like)?;
                let shape = |all: &[Arc<crate::catalog::Catalog>]| {
                    table([
                        ("catalog_name", texts(all.iter().map(|c| &c.name))),
                        ("type", texts(all.iter().map(|c| c.kind))),
                    ])
                };
                self.lazy("catalogs", None, shape, |asker| async move {
                    Ok(asker
                        .engine
                        .parts
                        .catalogs
                        .visible(&asker.call.principal)
                        .await?
                        .into_iter()
                        .filter(|c| pattern.matches(&c.name))
                        .collect())
                })
            }
            Listing::Databases { catalog, like } => {
                let pattern = matching(like)?;
                let catalog = if let Some(name) = catalog {
                    catalogs.catalog(principal, name).await?
                } else {
                    catalogs.current(principal, settings).await?
                };
                self.lazy("databases", None, names("database_name"), |asker| async move {
                    Ok(pattern.keep(catalog.visible_databases(&asker.call.principal).await?))
                })
            }
            Listing::Tables { database, like } => {
                let (pattern, (catalog, database)) =
                    (matching(like)?, catalogs.database(principal, settings, database).await?);
                self.lazy("tables", None, names("table_name"), |asker| async move {
                    Ok(pattern.keep(catalog.visible_tables(&asker.call.principal, &database).await?))
                })
            }
            Listing::Columns(reference) | Listing::Indexes(reference) => {
                if let [.., schema, name] = &reference.path[..]
                    && schema.matches(crate::catalog::INFORMATION_SCHEMA)
                {
                    let fields = self.information(None::<&Name>, name).await?.input.provider.schema().fields().to_vec();
                    return self.lazy("columns", None, columns, |_| async move { Ok(fields) });
                }
                let (_, found) = self.find(&reference.path, pin).await?;
                let permit = match listing {
                    Listing::Indexes(_) => principal.permit(&found.name, Right::Read)?,
                    _ => principal.permit_schema(&found.name)?,
                };
                let timeline = self.engine.parts.snapshots.timeline(&permit, found)?;
                let snapshot = self.snapshot(&timeline, self.selector(reference)?, pin).await?;
                if matches!(listing, Listing::Indexes(_)) {
                    return self.indexes(snapshot);
                }
                let fields = Layout::of(&snapshot).schema.fields().to_vec();
                self.lazy("columns", Some(&snapshot), columns, |_| async move { Ok(fields) })
            }
            Listing::Variables { like } => {
                let pattern = matching(like)?;
                let shape = |all: &[(&str, String)]| {
                    table([
                        ("name", texts(all.iter().map(|row| row.0))),
                        ("value", texts(all.iter().map(|row| &row.1))),
                    ])
                };
                let rows: Vec<_> =
                    self.engine.settings(self.call).into_iter().filter(|(name, _)| pattern.matches(name)).collect();
                self.lazy("variables", None, shape, |_| async move { Ok(rows) })
            }
            Listing::Functions { like } => {
                let pattern = matching(like)?;
                let shape = |all: &[(String, &str)]| {
                    table([
                        ("function_name", texts(all.iter().map(|row| &row.0))),
                        ("kind", texts(all.iter().map(|row| row.1))),
                    ])
                };
                let all = self.context.functions.list().into_iter().filter(|(name, _)| pattern.matches(name));
                let rows: Vec<_> = all.map(|(name, kind)| (name.to_string(), kind.name())).collect();
                self.lazy("functions", None, shape, |_| async move { Ok(rows) })
            }
            Listing::Processes => self.lazy("processes", None, processes, |asker| async move {
                Ok(asker.engine.activities.visible(&asker.call))
            }),
            Listing::Jobs(id) => self.jobs(id.as_ref()).await,
        }
    }
}
