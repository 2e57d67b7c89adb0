//! Binds a view: its definition is parsed and bound like a statement, with the caller's own grants.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::binder::{Binder, Bound};
use crate::activity::Call;
use crate::dialect::{self, BoundView, SourceName};
use crate::error::{Error, Kind, Result};
use crate::model::pb;
use crate::sql::{Parsed, Relation, Statement};

const DEEPEST: usize = 32;
const MOST_VIEWS: usize = 1100;

fn parse(binder: &Binder<'_>, view: &pb::StoredView) -> Result<Parsed> {
    binder.activity.meter().add_text(view.query.len().min(binder.sources.limits.sql.sql_bytes));
    let parsed = binder.activity.compute(|| dialect::parse(&view.query, binder.sources.limits.sql))?;
    if !matches!(parsed.statement, Statement::Query(_)) || parsed.parameter_count > 0 {
        return Err(Error::invalid("a view must be a query without parameters"));
    }
    let is_secret = |key: &str| ["key", "secret", "token"].iter().any(|word| key.to_lowercase().contains(word));
    let has_secret = |relation: &Relation| match relation {
        Relation::Function(_, arguments) => arguments.iter().any(|(key, _)| key.as_deref().is_some_and(is_secret)),
        Relation::Table(_) | Relation::Listing(_) => false,
    };
    if parsed.holds_secrets && parsed.relations.iter().any(has_secret) {
        return Err(Error::invalid("a view's text is open to its readers, so it cannot hold keys; use CREATE CATALOG"));
    }
    Ok(parsed)
}

fn check_nesting(binder: &Binder<'_>, view: &pb::StoredView) -> Result<()> {
    if binder.within.contains(&view.full_name()) {
        return Err(Error::invalid("it reads itself, in a cycle of views"));
    }
    if binder.within.len() == DEEPEST || binder.views_bound.fetch_add(1, Relaxed) >= MOST_VIEWS {
        let message = format!("a statement reads at most {MOST_VIEWS} views, at most {DEEPEST} deep");
        return Err(Error::new(Kind::LimitExceeded, message));
    }
    Ok(())
}

/// It asks for no grant on the view's own name. With `pins`, its relations are as a ticket recorded them.
fn definition<'a>(
    binder: &'a Binder<'_>,
    view: &'a pb::StoredView,
    pins: Option<&'a [pb::Pin]>,
) -> BoxFuture<'a, Result<Bound>> {
    let bind = async move {
        check_nesting(binder, view)?;
        let parsed = parse(binder, view)?;
        let mut call: Call = binder.call.clone();
        call.settings.catalog = Some(view.session_catalog.clone());
        call.settings.schema = Some(view.session_database.clone());
        let mut inner = binder.entering(view.full_name(), &call);
        inner.with_row_ids = parsed.wants_row_ids;
        let relations = super::relations(&inner, &parsed, pins).await?;

        let mut bound = Bound::pending();
        let inputs = super::inputs(&relations);
        bound.input.view = Some(Arc::new(BoundView { query: parsed.statement, inputs, columns: view.columns.clone() }));
        bound.input.name = SourceName::Stored(view.full_name());
        bound.pin.view = Some(view.clone());
        bound.pin.within = relations.into_iter().map(|relation| relation.pin).collect();
        Ok(bound)
    };
    bind.map(|bound: Result<_>| bound.map_err(|error| error.context(format_args!("view '{}'", view.full_name()))))
        .boxed()
}

/// A forged ticket gains nothing by a definition of its own, since its holder could have typed that query.
pub async fn read(binder: &Binder<'_>, view: &pb::StoredView, pins: Option<&[pb::Pin]>) -> Result<Bound> {
    binder.call.principal.check_view(&view.full_name())?;
    binder.activity.add_table(&view.full_name());
    definition(binder, view, pins).await
}

/// The columns that the view has now.
pub async fn view_columns(binder: &Binder<'_>, view: &pb::StoredView) -> Result<SchemaRef> {
    let mut preparing = Binder::new(binder.sources, binder.call, binder.activity, binder.context);
    preparing.is_preparing = true;
    let bound = definition(&preparing, view, None).await?;
    binder.activity.compute(|| binder.context.columns_of(bound.input))
}
