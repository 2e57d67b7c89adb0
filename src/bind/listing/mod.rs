//! What the server tells about itself and its catalogs, as tables: `SHOW`, `DESCRIBE` and `information_schema`.

mod definitions;
mod grants;
mod history;
mod indexes;
mod information;
mod lazy;
mod stats;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;

pub use indexes::job_id;
pub use information::information;

use super::binder::{Binder, Bound};
use super::browse::NamePattern;
use super::views::view_columns;
use crate::activity::{Call, Process};
use crate::auth::Right;
use crate::catalog::{Catalog, Dropped, INFORMATION_SCHEMA};
use crate::error::{Kind, Result};
use crate::model::types::{integers, table, texts, times};
use crate::model::{SearchRequest, pb, sql_type_name};
use crate::read::Portion;
use crate::sql::{self, ArgumentList, Listing, TableRef, Topic};
use crate::write::Properties;
use lazy::{Asker, lazy};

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

fn catalogs(all: &[Arc<Catalog>]) -> Result<RecordBatch> {
    table([
        ("catalog_name", texts(all.iter().map(|catalog| &catalog.name))),
        ("type", texts(all.iter().map(|catalog| catalog.kind.name()))),
    ])
}

fn dropped(all: &[Dropped]) -> Result<RecordBatch> {
    table([
        ("table_name", texts(all.iter().map(|dropped| &dropped.name.table))),
        ("dropped_at", times(all.iter().map(|dropped| Some(dropped.time_ms())))),
        ("id", integers(all.iter().map(|dropped| dropped.id as i64))),
    ])
}

fn pairs<A: AsRef<str>, B: AsRef<str>>(
    [first, second]: [&'static str; 2],
) -> impl Fn(&[(A, B)]) -> Result<RecordBatch> + Copy {
    move |all| table([(first, texts(all.iter().map(|row| &row.0))), (second, texts(all.iter().map(|row| &row.1)))])
}

/// `SHOW` and `DESCRIBE`.
pub async fn show(binder: &Binder<'_>, listing: &Listing, pin: Option<&pb::Pin>) -> Result<Bound> {
    let known = &binder.sources.catalogs;
    let Call { principal, settings, .. } = binder.call;
    let matching = |like: &Option<String>| NamePattern::like(like.as_deref(), false);
    match listing {
        Listing::Catalogs { like } => {
            let pattern = matching(like)?;
            lazy(binder, "catalogs", None, catalogs, |asker| async move {
                let mut visible = asker.sources.catalogs.visible(&asker.call.principal).await?;
                visible.retain(|catalog| pattern.matches(&catalog.name));
                Ok(visible)
            })
        }
        Listing::Databases { catalog, like } => {
            let pattern = matching(like)?;
            let catalog = match catalog {
                Some(name) => known.catalog(principal, name).await?,
                None => known.current(principal, settings).await?,
            };
            lazy(binder, "databases", None, names("database_name"), |asker| async move {
                Ok(pattern.keep(catalog.visible_databases(&asker.call.principal).await?))
            })
        }
        Listing::Tables { database, like } => {
            let pattern = matching(like)?;
            let (catalog, database) = known.database(principal, settings, database).await?;
            lazy(binder, "tables", None, names("table_name"), |asker| async move {
                let members = asker.sources.members(&asker.call.principal, &catalog, &database).await?;
                Ok(pattern.keep(members.into_iter().map(|member| member.name).collect()))
            })
        }
        Listing::Views { database, like } => {
            let pattern = matching(like)?;
            let (catalog, database) = known.database(principal, settings, database).await?;
            lazy(binder, "views", None, names("view_name"), |asker| async move {
                let views =
                    asker.sources.catalogs.views.visible(&asker.call.principal, &catalog.name, &database).await?;
                Ok(pattern.keep(views.iter().map(|view| view.name.clone()).collect()))
            })
        }
        Listing::Definition(table) => {
            let found = described(binder, table, pin).await?;
            binder.context.policies.refuse("SHOW CREATE TABLE")?;
            let row = match &found {
                Described::Table(Portion { whole, .. }) => {
                    (whole.table().name.table.clone(), definitions::of_table(whole)?)
                }
                Described::View(view) => (view.name.clone(), definitions::of_view(view)),
            };
            lazy(binder, "definition", None, pairs(["name", "statement"]), |_| async move { Ok(vec![row]) })
                .map(|bound| Bound { pin: found.pin(), ..bound })
        }
        Listing::DroppedTables { database } => {
            let (catalog, database) = known.database(principal, settings, database).await?;
            lazy(binder, "dropped_tables", None, dropped, |Asker { sources, call, .. }| async move {
                catalog.dropped_tables(&call.principal, &database, sources.limits.min_vacuum_retention).await
            })
        }
        Listing::Columns(table) => describe(binder, table, pin).await,
        Listing::Indexes(table) => {
            let (_, found) = binder.find(&table.path, pin).await?;
            let timeline = binder.sources.snapshots.timeline(&principal.permit(&found.name, Right::Read)?, found)?;
            indexes::show(binder, binder.snapshot(&timeline, binder.selector(table)?, pin).await?)
        }
        Listing::Variables { like } => {
            let pattern = matching(like)?;
            let mut rows = binder.sources.settings(binder.call);
            rows.retain(|(name, _)| pattern.matches(name));
            lazy(binder, "variables", None, pairs(["name", "value"]), |_| async move { Ok(rows) })
        }
        Listing::Functions { like } => {
            let pattern = matching(like)?;
            let all = binder.context.functions.list().into_iter().filter(|(name, _)| pattern.matches(name));
            let rows: Vec<_> = all.map(|(name, kind)| (name.to_string(), kind.name())).collect();
            lazy(binder, "functions", None, pairs(["function_name", "kind"]), |_| async move { Ok(rows) })
        }
        Listing::Grants => {
            lazy(binder, "grants", None, grants::table_of, |asker| async move { Ok(grants::of(&asker.call.principal)) })
        }
        Listing::Processes => lazy(binder, "processes", None, processes, |asker| async move {
            Ok(asker.sources.activities.visible(&asker.call))
        }),
        Listing::Jobs(id) => indexes::show_jobs(binder, id.as_ref()).await,
    }
}

/// What a statement asks about.
enum Described {
    Table(Portion),
    View(pb::StoredView),
}

impl Described {
    fn pin(&self) -> pb::Pin {
        match self {
            Self::Table(portion) => portion.whole.pin(),
            Self::View(view) => pb::Pin { view: Some(view.clone()), ..pb::Pin::default() },
        }
    }
}

/// Any grant on a table or a view shows how it is defined.
async fn described(binder: &Binder<'_>, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Described> {
    if let Some(view) = pin.and_then(|pin| pin.view.clone()) {
        return binder.call.principal.permit_schema(&view.full_name()).map(|_| Described::View(view));
    }
    let found = match binder.find(&table.path, pin).await {
        Err(missing) if missing.kind() == Kind::TableNotFound && pin.is_none() && table.is_plain() => {
            return Ok(Described::View(binder.view(&table.path).await?.ok_or(missing)?.as_ref().clone()));
        }
        found => found?.1,
    };
    binder.described(found, binder.selector(table)?, pin).await.map(Described::Table)
}

async fn describe(binder: &Binder<'_>, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Bound> {
    if let [.., schema, name] = &table.path[..]
        && schema.matches(INFORMATION_SCHEMA)
    {
        let fields = information(binder, None, name).await?.input.provider.schema().fields().to_vec();
        return lazy(binder, "columns", None, columns, |_| async move { Ok(fields) });
    }
    let found = described(binder, table, pin).await?;
    let schema = match &found {
        Described::Table(portion) => portion.columns(),
        Described::View(view) => view_columns(binder, view).await?,
    };
    let bound = lazy(binder, "columns", None, columns, |_| async move { Ok(schema.fields().to_vec()) })?;
    Ok(Bound { pin: found.pin(), ..bound })
}

/// `lance_versions('t')` and its like.
pub async fn about_table(
    binder: &Binder<'_>,
    topic: Topic,
    list: &ArgumentList,
    pin: Option<&pb::Pin>,
) -> Result<Bound> {
    let name = topic.name();
    let positions = if topic == Topic::IndexRecall { &["table", "index"][..] } else { &["table"] };
    let mut arguments = binder.context.arguments(name, list, positions)?;
    let path = sql::parse_name(&arguments.required_text("table")?)?;
    let selector = SearchRequest::selector(&mut arguments, binder.context.zone)?;
    if topic != Topic::IndexRecall {
        arguments.finish()?;
    }
    let snapshot = binder.whole_table(&path, selector, pin).await?;
    let own = snapshot.clone();
    let pinned = Some(&snapshot);
    match topic {
        Topic::Versions => lazy(binder, name, pinned, history::versions, |_| history::find_versions(own)),
        Topic::Tags => lazy(binder, name, pinned, history::tags, |_| history::find_tags(own)),
        Topic::Branches => lazy(binder, name, pinned, history::branches, |_| history::find_branches(own)),
        Topic::IndexEntries => lazy(binder, name, pinned, indexes::entries, |_| indexes::find_entries(own)),
        Topic::Stats => lazy(binder, name, pinned, stats::stats, |asker| stats::find_stats(asker, own)),
        Topic::Properties => {
            lazy(binder, name, pinned, pairs(["name", "value"]), |_| async move { Ok(Properties::listed(&own)) })
        }
        Topic::IndexRecall => indexes::recall(binder, arguments, own).await,
    }
}
