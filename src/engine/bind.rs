//! Looks each relation of a statement up, checks the caller's grants, and pins it to one snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Activity, Call, Engine};
use crate::auth::{Permit, Right};
use crate::catalog::{INFORMATION_SCHEMA, s3_options};
use crate::dialect::{Context, Input, SourceName};
use crate::error::{Error, Result};
use crate::model::{Increment, Selector, Window, pb};
use crate::read::{ChangeTable, Share, SnapshotTable};
use crate::snapshot::{Changes, Snapshot};
use crate::sql::{ArgumentList, Parsed, Relation, TableFunction, TableRef};
use crate::storage::Location;

pub struct Bound {
    pub input: Input,
    pub pin: pb::Pin,
    /// None for a listing, which is read anew each time.
    pub snapshot: Option<Snapshot>,
}

impl Bound {
    pub(super) fn new(provider: impl TableProvider + 'static, name: SourceName, snapshot: Option<&Snapshot>) -> Self {
        Self {
            input: Input { provider: Arc::new(provider), name },
            pin: snapshot.map(Snapshot::pin).unwrap_or_default(),
            snapshot: snapshot.cloned(),
        }
    }
}

pub fn inputs(bound: &[Bound]) -> Vec<Input> {
    bound.iter().map(|bound| bound.input.clone()).collect()
}

/// A table that a statement changes, at its latest version.
pub struct Target {
    pub permit: Permit,
    pub head: Snapshot,
}

type Shared = Arc<OnceCell<Snapshot>>;

pub struct Binder<'a> {
    pub engine: &'a Arc<Engine>,
    pub call: &'a Call,
    pub activity: &'a Activity,
    pub context: &'a Context<'a>,
    pub with_row_ids: bool,
    pub share: Share,
    /// Only the columns are wanted: windows are not made ready, and unknown parameters select the latest version.
    pub is_preparing: bool,
    /// Equal references share one snapshot, however they are spelled.
    pub(super) chosen: Mutex<HashMap<(u128, Selector), Shared>>,
}

pub fn damaged_ticket() -> Error {
    Error::invalid("the ticket is damaged")
}

impl<'a> Binder<'a> {
    pub fn new(engine: &'a Arc<Engine>, call: &'a Call, activity: &'a Activity, context: &'a Context<'a>) -> Self {
        Self {
            engine,
            call,
            activity,
            context,
            with_row_ids: false,
            share: Share::ALL,
            is_preparing: false,
            chosen: Mutex::default(),
        }
    }

    /// Lets the next reference see the latest version again.
    pub fn forget_snapshots(&self) {
        self.chosen.lock().clear();
    }

    /// With `pins`, as a ticket recorded them.
    pub async fn all(&self, parsed: &Parsed, pins: Option<&[pb::Pin]>) -> Result<Vec<Bound>> {
        if pins.is_some_and(|pins| pins.len() != parsed.relations.len()) {
            return Err(damaged_ticket());
        }
        let each = parsed
            .relations
            .iter()
            .enumerate()
            .map(|(index, relation)| self.relation(relation, pins.map(|pins| &pins[index])).boxed());
        // All are awaited, so that the error is the first relation's and not the fastest one's.
        futures::future::join_all(Vec::from_iter(each)).await.into_iter().collect()
    }

    async fn relation(&self, relation: &Relation, pin: Option<&pb::Pin>) -> Result<Bound> {
        match relation {
            Relation::Table(table) => match &table.path[..] {
                [catalog @ .., schema, name] if catalog.len() < 2 && schema.matches(INFORMATION_SCHEMA) => {
                    match *table == (TableRef { path: table.path.clone(), ..TableRef::default() }) {
                        true => self.information(catalog.first(), name).await,
                        false => Err(Error::invalid("information_schema has no versions, tags, branches or changes")),
                    }
                }
                _ => self.table(table, pin).await,
            },
            Relation::Function(function @ (TableFunction::Local | TableFunction::S3), arguments) => {
                self.by_location(*function, arguments, pin).await
            }
            Relation::Function(TableFunction::Search(kind), arguments) => {
                self.search_table(*kind, arguments, pin).await
            }
            Relation::Function(function, arguments) => self.history(*function, arguments, pin).await,
            Relation::Listing(listing) => self.listing(listing, pin).await,
        }
    }

    fn scannable(&self, snapshot: &Snapshot, name: SourceName) -> Bound {
        let (reader, use_indexes) = (self.engine.parts.reader.clone(), self.call.settings.use_scalar_index);
        Bound::new(
            SnapshotTable {
                reader,
                snapshot: snapshot.clone(),
                with_row_ids: self.with_row_ids,
                use_indexes,
                share: self.share,
            },
            name,
            Some(snapshot),
        )
    }

    async fn table(&self, table: &TableRef, pin: Option<&pb::Pin>) -> Result<Bound> {
        let selector = self.selector(table)?;
        let window = table
            .window
            .as_ref()
            .map(|arguments| Window::new(self.context.arguments("@incr", arguments, &[])?, self.context.zone))
            .transpose()?;
        let Some(window) = window else {
            let snapshot = self.read(&table.path, selector, pin).await?;
            return Ok(self.scannable(&snapshot, SourceName::Stored(snapshot.table().name.clone())));
        };
        let timeline = self.readable(&table.path, pin).await?;
        let name = SourceName::Stored(timeline.table.name.clone());
        if !selector.is_head() {
            return Err(Error::invalid("@incr goes with a branch, and not with a tag, a version or a time"));
        }
        if !self.is_preparing
            && table
                .window
                .iter()
                .flatten()
                .any(|(_, bound)| self.context.value(bound).is_ok_and(|value| value.is_null()))
        {
            return Err(Error::invalid("@incr: a bound is NULL; leave it out for a window that is open at that end"));
        }
        let changes = match pin {
            _ if self.is_preparing => {
                Changes { end: self.snapshot(&timeline, selector, None).await?, window: Default::default() }
            }
            None => {
                timeline
                    .on(selector.branch())?
                    .changes(&self.engine.parts.ledger, window, self.call.settings.change_visible_timeout)
                    .await?
            }
            Some(pin) => {
                let end = timeline.on(pin.branch.as_deref())?.needed(&pin.snapshot.ok_or_else(damaged_ticket)?).await?;
                Changes {
                    end,
                    window: pin
                        .window
                        .clone()
                        .filter(|pinned| is_in_order(pinned, window.increment))
                        .ok_or_else(damaged_ticket)?,
                }
            }
        };
        self.activity.add_pin(&changes.end);
        let mut bound = Bound::new(
            ChangeTable::new(self.engine.parts.reader.clone(), changes.clone(), window.increment)?,
            name,
            Some(&changes.end),
        );
        bound.pin.window = Some(changes.window);
        Ok(bound)
    }

    async fn by_location(
        &self,
        function: TableFunction,
        arguments: &ArgumentList,
        pin: Option<&pb::Pin>,
    ) -> Result<Bound> {
        let (owner, is_local) = (format!("{}()", function.name()), function == TableFunction::Local);
        let admin = self.call.principal.admin(&owner)?;
        let key = if is_local { "file_path" } else { "uri" };
        let mut arguments = self.context.arguments(&owner, arguments, &[key])?;
        let location = Location::parse(&arguments.required_text(key)?, "".as_ref())?;
        arguments.choice("format", &[("lance", ())])?;
        let storage = if is_local { Default::default() } else { s3_options(&mut arguments)? };
        let selector = crate::model::SearchRequest::selector(&mut arguments, self.context.zone)?;
        arguments.finish()?;
        if is_local != location.local().is_some() || (!is_local && !location.uri().starts_with("s3://")) {
            return Err(arguments.error(if is_local {
                "'file_path' must be a path"
            } else {
                "'uri' must begin with s3://"
            }));
        }
        let table = self.engine.parts.catalogs.by_location(&admin, function.name(), location, storage).await?;
        let timeline = self.engine.parts.snapshots.timeline(&admin.permit(&table.name), table)?;
        Ok(self.scannable(&self.snapshot(&timeline, selector, pin).await?, SourceName::Alias(function.name().into())))
    }

    pub async fn target(&self, table: &TableRef, right: Right) -> Result<Target> {
        let selector = self.selector(table)?;
        if !selector.is_head() || table.window.is_some() {
            return Err(Error::invalid(
                "only the latest version of a table or of a branch can be changed; a tag, version, time or window cannot",
            ));
        }
        let (catalog, found) = self.find(&table.path, None).await?;
        let permit = self.call.principal.permit(&found.name, right)?;
        catalog.check_writable()?;
        let timeline = self.engine.parts.snapshots.timeline(&permit, found)?;
        Ok(Target { permit, head: self.snapshot(&timeline, selector, None).await? })
    }
}

fn is_in_order(window: &pb::PinnedWindow, increment: Increment) -> bool {
    let versions = window.start.iter().chain(&window.steps).map(|pinned| pinned.version);
    versions.is_sorted_by(|earlier, later| earlier < later)
        && (increment != Increment::MinDelta || window.steps.len() <= 1)
}
