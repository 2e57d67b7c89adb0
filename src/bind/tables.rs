//! Binds stored tables: by name, by location, and as the changes in a window.

use super::binder::{Binder, Bound, damaged_ticket};
use crate::catalog::{TableKind, s3_options};
use crate::dialect::SourceName;
use crate::error::{Error, Result};
use crate::model::{Increment, SearchRequest, Window, pb};
use crate::read::{ChangeTable, SnapshotTable};
use crate::snapshot::{Changes, Snapshot, Timeline};
use crate::sql::{ArgumentList, TableFunction, TableRef};
use crate::storage::Location;

fn scannable(binder: &Binder<'_>, snapshot: &Snapshot, name: SourceName) -> Bound {
    let table = SnapshotTable {
        reader: binder.sources.reader.clone(),
        snapshot: snapshot.clone(),
        with_row_ids: binder.with_row_ids,
        use_indexes: binder.call.settings.use_scalar_index,
        share: binder.share,
    };
    Bound::new(table, name, Some(snapshot))
}

pub async fn stored(binder: &Binder<'_>, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Bound> {
    let snapshot = binder.read(&table.path, binder.selector(table)?, pin).await?;
    Ok(scannable(binder, &snapshot, SourceName::Stored(snapshot.table().name.clone())))
}

/// `table@incr(bounds)`.
pub async fn changes(
    binder: &Binder<'_>,
    table: &TableRef,
    bounds: &ArgumentList,
    pin: Option<&pb::Pin>,
) -> Result<Bound> {
    let Binder { sources, context, .. } = binder;
    let selector = binder.selector(table)?;
    let window = Window::new(context.arguments("@incr", bounds, &[])?, context.zone)?;
    let timeline = binder.readable(&table.path, pin).await?;
    if !selector.is_head() {
        return Err(Error::invalid("@incr goes with a branch, and not with a tag, a version or a time"));
    }
    let has_null = bounds.iter().any(|(_, bound)| context.value(bound).is_ok_and(|value| value.is_null()));
    if has_null && !binder.is_preparing {
        return Err(Error::invalid("@incr: a bound is NULL; leave it out for a window that is open at that end"));
    }
    let changes = if binder.is_preparing {
        Changes { end: binder.snapshot(&timeline, selector, None).await?, window: Default::default() }
    } else if let Some(pin) = pin {
        pinned_changes(&timeline, pin, window.increment).await?
    } else {
        let patience = binder.call.settings.change_visible_timeout;
        timeline.on(selector.branch())?.changes(&sources.ledger, window, patience).await?
    };
    binder.activity.add_pin(&changes.end);
    let rows = ChangeTable::new(sources.reader.clone(), changes.clone(), window.increment)?;
    let mut bound = Bound::new(rows, SourceName::Stored(timeline.table.name.clone()), Some(&changes.end));
    bound.pin.window = Some(changes.window);
    Ok(bound)
}

async fn pinned_changes(timeline: &Timeline, pin: &pb::Pin, increment: Increment) -> Result<Changes> {
    let end = timeline.on(pin.branch.as_deref())?.needed(&pin.snapshot.ok_or_else(damaged_ticket)?).await?;
    let window = pin.window.clone().filter(|window| is_in_order(window, increment)).ok_or_else(damaged_ticket)?;
    Ok(Changes { end, window })
}

fn is_in_order(window: &pb::PinnedWindow, increment: Increment) -> bool {
    let versions = window.start.iter().chain(&window.steps).map(|pinned| pinned.version);
    versions.is_sorted_by(|earlier, later| earlier < later)
        && (increment != Increment::MinDelta || window.steps.len() <= 1)
}

/// `local(...)` and `s3(...)`.
pub async fn by_location(
    binder: &Binder<'_>,
    function: TableFunction,
    arguments: &ArgumentList,
    pin: Option<&pb::Pin>,
) -> Result<Bound> {
    let owner = format!("{}()", function.name());
    let admin = binder.call.principal.admin(&owner)?;
    let is_local = function == TableFunction::Local;
    let key = if is_local { "file_path" } else { "uri" };
    let mut arguments = binder.context.arguments(&owner, arguments, &[key])?;
    let location = Location::parse(&arguments.required_text(key)?, "".as_ref())?;
    arguments.choice("format", &[("lance", ())])?;
    let storage = if is_local { Default::default() } else { s3_options(&mut arguments)? };
    let selector = SearchRequest::selector(&mut arguments, binder.context.zone)?;
    arguments.finish()?;
    if is_local && location.local().is_none() {
        return Err(arguments.error("'file_path' must be a path"));
    }
    if !is_local && !location.uri().starts_with("s3://") {
        return Err(arguments.error("'uri' must begin with s3://"));
    }
    let kind = if is_local { TableKind::Local } else { TableKind::S3 };
    let table = binder.sources.catalogs.by_location(&admin, kind, location, storage).await?;
    let timeline = binder.sources.snapshots.timeline(&admin.permit(&table.name), table)?;
    let snapshot = binder.snapshot(&timeline, selector, pin).await?;
    Ok(scannable(binder, &snapshot, SourceName::Alias(function.name().into())))
}
