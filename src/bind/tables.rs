//! Binds stored tables: by name, by location, and as the changes in a window. And Parquet files.

use super::binder::{Binder, Bound, damaged_ticket};
use crate::auth::Permit;
use crate::catalog::{TableKind, s3_options};
use crate::dialect::SourceName;
use crate::error::{Error, Result};
use crate::model::{Increment, SearchRequest, Selector, Window, pb};
use crate::read::{ChangeTable, ParquetFiles, Portion, SnapshotTable};
use crate::snapshot::{Changes, Timeline};
use crate::sql::{ArgumentList, TableFunction, TableRef};
use crate::storage::{Location, Place};

pub fn scannable(binder: &Binder<'_>, portion: &Portion, name: SourceName) -> Bound {
    let table = SnapshotTable {
        reader: binder.sources.reader.clone(),
        snapshot: portion.whole.clone(),
        with_row_ids: binder.with_row_ids,
        use_indexes: binder.call.settings.use_scalar_index,
        share: binder.share.clone(),
    };
    Bound::within(portion, table, name)
}

pub async fn stored(binder: &Binder<'_>, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Bound> {
    let portion = binder.portion(&table.path, binder.selector(table)?, pin).await?;
    Ok(scannable(binder, &portion, SourceName::Stored(portion.whole.table().name.clone())))
}

/// The changes that the permit shows.
pub async fn changed_rows(
    binder: &Binder<'_>,
    permit: &Permit,
    changes: Changes,
    increment: Increment,
) -> Result<Bound> {
    binder.activity.add_pin(&changes.end);
    let portion = binder.portion_of(permit, changes.end.clone()).await?;
    let rows = ChangeTable::new(binder.sources.reader.clone(), changes.clone(), increment)?;
    let mut bound = Bound::within(&portion, rows, SourceName::Stored(changes.end.table().name.clone()));
    bound.pin.window = Some(changes.window);
    Ok(bound)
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
    let mut arguments = context.arguments("@incr", bounds, &[])?;
    let (permit, timeline) = binder.readable(&table.path, pin).await?;
    for (tag_key, version_key) in [("startTag", "startVersion"), ("endTag", "endVersion")] {
        // A ticket has the versions that the tags stood for.
        let Some(tag) = arguments.text(tag_key)?.filter(|_| pin.is_none() && !binder.is_preparing) else { continue };
        if arguments.has(version_key) {
            return Err(arguments.error(format!("give '{tag_key}' or '{version_key}', not both")));
        }
        let by_tag = Selector::new(None, Some(tag.into()), None, None, context.zone)?;
        let tagged = timeline.select(&by_tag, context.zone).await?;
        if tagged.timeline.branch.as_deref() != selector.branch() {
            return Err(arguments.error(format!("'{tag_key}' names a tag on another branch")));
        }
        arguments.add(version_key, tagged.version().into());
    }
    let window = Window::new(arguments, context.zone)?;
    if !selector.is_head() {
        return Err(Error::invalid("@incr goes with a branch, and not with a tag, a version or a time"));
    }
    let has_null = bounds.iter().any(|(_, bound)| context.value(bound).is_ok_and(|value| value.is_null()));
    if has_null && !binder.is_preparing {
        return Err(Error::invalid("@incr: a bound is NULL; leave it out for a window that is open at that end"));
    }
    let changes = if binder.is_preparing {
        Changes::new(binder.snapshot(&timeline, selector, None).await?, Default::default())
    } else if let Some(pin) = pin {
        pinned_changes(&timeline, pin, window.increment).await?
    } else {
        let patience = binder.call.settings.change_visible_timeout;
        timeline.on(selector.branch())?.changes(&sources.ledger, window, patience).await?
    };
    changed_rows(binder, &permit, changes, window.increment).await
}

async fn pinned_changes(timeline: &Timeline, pin: &pb::Pin, increment: Increment) -> Result<Changes> {
    let end = timeline.on(pin.branch.as_deref())?.needed(&pin.snapshot.ok_or_else(damaged_ticket)?).await?;
    let window = pin.window.clone().filter(|window| is_in_order(window, increment)).ok_or_else(damaged_ticket)?;
    Ok(Changes::new(end, window))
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
    let text = arguments.required_text(key)?;
    let format = arguments.choice("format", &[("lance", false), ("parquet", true)]);
    let format = format.map_err(|error| {
        error.clone().with_message(format!("{}; `lancegate load` takes CSV and JSON", error.message()))
    })?;
    let is_parquet = format.unwrap_or(text.ends_with(".parquet"));
    let (text, pattern) = if is_parquet { ParquetFiles::split_pattern(&text) } else { (text.as_str(), None) };
    let location = Location::parse(text, "".as_ref())?;
    let storage = if is_local { Default::default() } else { s3_options(&mut arguments)? };
    let selector =
        if is_parquet { Selector::default() } else { SearchRequest::selector(&mut arguments, binder.context.zone)? };
    arguments.finish()?;
    if is_local && location.local().is_none() {
        return Err(arguments.error("'file_path' must be a path"));
    }
    if !is_local && !location.uri().starts_with("s3://") {
        return Err(arguments.error("'uri' must begin with s3://"));
    }
    if is_parquet {
        let place = binder.sources.catalogs.place(&admin, &location, storage).await?;
        return parquet(binder, &place, pattern, pin, SourceName::Alias(function.name().into())).await;
    }
    let kind = if is_local { TableKind::Local } else { TableKind::S3 };
    let table = binder.sources.catalogs.by_location(&admin, kind, location, storage).await?;
    let timeline = binder.sources.snapshots.timeline(&admin.permit(&table.name), table)?;
    let portion = Portion { whole: binder.snapshot(&timeline, selector, pin).await?, restriction: None };
    Ok(scannable(binder, &portion, SourceName::Alias(function.name().into())))
}

/// Files have no versions, so a ticket can only tell that they are still the same.
async fn parquet(
    binder: &Binder<'_>,
    place: &Place,
    pattern: Option<&str>,
    pin: Option<&pb::Pin>,
    name: SourceName,
) -> Result<Bound> {
    let files = ParquetFiles::list(place, pattern).await?;
    files.locations(&place.location).try_for_each(|file| binder.sources.catalogs.check_allowed(&file))?;
    let pinned = pb::PinnedVersion { fingerprint: files.fingerprint(), ..Default::default() };
    if pin.is_some_and(|pin| pin.snapshot != Some(pinned)) {
        return Err(ParquetFiles::changed());
    }
    let mut bound = Bound::new(files.table().await?, name, None);
    bound.pin.snapshot = Some(pinned);
    Ok(bound)
}
