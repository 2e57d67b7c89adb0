//! Gives each relation of a statement its rows and its pin. It is the only place that permits a read.

mod binder;
mod browse;
mod listing;
mod policy;
mod search;
mod sources;
mod subquery;
mod tables;
mod values;
mod views;

use futures::FutureExt;

pub use binder::{Binder, Bound, Target, damaged_ticket};
pub use browse::{NamePattern, PrimaryKey, TableEntry, TableFilter};
pub use listing::job_id;
pub use search::{search, search_in};
pub use sources::{Limits, Sources};
pub use tables::{changed_rows, scannable};
pub use views::view_columns;

use crate::activity::Call;
use crate::auth::Right;
use crate::catalog::INFORMATION_SCHEMA;
use crate::dialect::Input;
use crate::error::{Error, Kind, Result};
use crate::model::pb;
use crate::snapshot::Snapshot;
use crate::sql::{Parsed, Relation, TableFunction, TableRef};

/// One for each of the statement's relations. With `pins`, as a ticket recorded them.
pub async fn relations(binder: &Binder<'_>, parsed: &Parsed, pins: Option<&[pb::Pin]>) -> Result<Vec<Bound>> {
    if pins.is_some_and(|pins| pins.len() != parsed.relations.len()) {
        return Err(damaged_ticket());
    }
    let pin = |index: usize| pins.map(|pins| &pins[index]);
    let mut each = Vec::new();
    for (index, named) in parsed.relations.iter().enumerate() {
        let bind = async move {
            if named.has_subquery() { Ok(Bound::pending()) } else { relation(binder, named, pin(index), &[]).await }
        };
        each.push(bind.boxed());
    }
    // All are awaited, so that the error is the first relation's and not the fastest one's.
    let mut bound = futures::future::join_all(each).await.into_iter().collect::<Result<Vec<_>>>()?;
    // One that stands in another's subquery is listed before it.
    for (index, named) in parsed.relations.iter().enumerate() {
        if named.has_subquery() {
            bound[index] = relation(binder, named, pin(index), &inputs(&bound)).boxed().await?;
        }
    }
    if parsed.names_row_ids {
        binder.context.policies.refuse("a sample, or the id of a row,")?;
    }
    Ok(bound)
}

/// For what shows a table's values without binding it: a plan that an earlier call made, or a change.
pub fn check_readable(call: &Call, snapshot: &Snapshot) -> Result<()> {
    call.principal.permit(&snapshot.table().name, Right::Read).map(drop)
}

pub fn inputs(bound: &[Bound]) -> Vec<Input> {
    bound.iter().map(|bound| bound.input.clone()).collect()
}

/// `others` are for the subqueries among its arguments.
async fn relation(binder: &Binder<'_>, relation: &Relation, pin: Option<&pb::Pin>, others: &[Input]) -> Result<Bound> {
    use TableFunction as F;
    match relation {
        Relation::Table(table) => named(binder, table, pin).await,
        Relation::Function(function, arguments) => match *function {
            F::Local | F::S3 => tables::by_location(binder, *function, arguments, pin).await,
            F::Search(kind) => search::table(binder, kind, arguments, pin, others).await,
            F::About(topic) => listing::about_table(binder, topic, arguments, pin).await,
        },
        Relation::Listing(shown) => listing::show(binder, shown, pin).await,
    }
}

async fn named(binder: &Binder<'_>, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Bound> {
    if let [catalog @ .., schema, name] = &table.path[..]
        && catalog.len() < 2
        && schema.matches(INFORMATION_SCHEMA)
    {
        if !table.is_plain() {
            return Err(Error::invalid("information_schema has no versions, tags, branches or changes"));
        }
        return listing::information(binder, catalog.first(), name).await;
    }
    if let Some(pb::Pin { view: Some(view), within, .. }) = pin {
        return views::read(binder, view, Some(within)).await;
    }
    let stored = match &table.window {
        Some(window) => tables::changes(binder, table, window, pin).await,
        None => tables::stored(binder, table, pin).await,
    };
    // Views are sought last, so that they cost a table nothing.
    match stored {
        Err(missing) if missing.kind() == Kind::TableNotFound && pin.is_none() => {
            let view = binder.view(&table.path).await?.ok_or(missing)?;
            if !table.is_plain() {
                return Err(Error::invalid(format!(
                    "'{}' is a view, which has no versions, tags, branches or changes; select those within it",
                    view.full_name()
                )));
            }
            views::read(binder, &view, None).await
        }
        stored => stored,
    }
}
