//! From a table's name to the one snapshot of it that a statement sees, if the caller's grants allow.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::catalog::empty::EmptyTable;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::sources::Sources;
use crate::activity::{Activity, Call};
use crate::auth::{Permit, Right};
use crate::catalog::{Catalog, Table};
use crate::dialect::{Context, Input, SourceName};
use crate::error::{Error, Kind, Result};
use crate::model::{Name, Path, Selector, TableName, digest128, pb};
use crate::read::{Portion, Share};
use crate::snapshot::{Snapshot, Timeline};
use crate::sql::{Argument, TableRef};

/// A relation with its rows, and what a ticket must record to read the same rows again.
pub struct Bound {
    pub input: Input,
    pub pin: pb::Pin,
    /// None for a listing and for a part that a policy gives, which are bound anew each time.
    pub snapshot: Option<Snapshot>,
}

impl Bound {
    /// Whether it is a view that reads this table.
    pub fn is_view_of(&self, table: &TableName) -> bool {
        fn reads(pin: &pb::Pin, table: &TableName) -> bool {
            TableName::new(&pin.catalog, &pin.database, &pin.table) == *table
                || pin.within.iter().any(|pin| reads(pin, table))
        }
        self.pin.within.iter().any(|pin| reads(pin, table))
    }

    /// Keeps the place of one that is bound later.
    pub(super) fn pending() -> Self {
        Self::new(EmptyTable::new(Schema::empty().into()), SourceName::Unnamed, None)
    }

    /// `table` has all of the portion's snapshot.
    pub(super) fn within(portion: &Portion, table: impl TableProvider + 'static, name: SourceName) -> Self {
        Self {
            input: Input::new(portion.table(table), name),
            pin: portion.whole.pin(),
            snapshot: portion.restriction.is_none().then(|| portion.whole.clone()),
        }
    }

    pub(super) fn new(provider: impl TableProvider + 'static, name: SourceName, snapshot: Option<&Snapshot>) -> Self {
        Self {
            input: Input::new(Arc::new(provider), name),
            pin: snapshot.map(Snapshot::pin).unwrap_or_default(),
            snapshot: snapshot.cloned(),
        }
    }
}

/// A table that a statement changes, at its latest version.
pub struct Target {
    pub permit: Permit,
    pub head: Snapshot,
}

/// A table, by its [`identity`], and a way to choose one of its versions.
type Choice = (u128, Selector);

/// The lookups of one try at one statement.
pub struct Binder<'a> {
    pub sources: &'a Arc<Sources>,
    pub call: &'a Call,
    pub activity: &'a Activity,
    pub context: &'a Context<'a>,
    pub with_row_ids: bool,
    pub share: Share,
    /// Only the columns are wanted: windows are not made ready, and unknown parameters select the latest version.
    pub is_preparing: bool,
    /// Equal references share one snapshot, however they are spelled.
    chosen: Arc<Mutex<HashMap<Choice, Arc<OnceCell<Snapshot>>>>>,
    /// The views whose definitions lead here, the outermost first.
    pub(super) within: Vec<TableName>,
    /// By the whole statement.
    pub(super) views_bound: Arc<AtomicUsize>,
}

pub fn damaged_ticket() -> Error {
    Error::invalid("the ticket is damaged")
}

fn pinned_path(pin: Option<&pb::Pin>) -> Option<Path> {
    pin.map(|pin| TableName::new(&pin.catalog, &pin.database, &pin.table).path())
}

fn identity(table: &Table) -> u128 {
    table.place.cache_key() ^ digest128([table.name.to_string()])
}

impl<'a> Binder<'a> {
    pub fn new(sources: &'a Arc<Sources>, call: &'a Call, activity: &'a Activity, context: &'a Context<'a>) -> Self {
        Self {
            sources,
            call,
            activity,
            context,
            with_row_ids: false,
            share: Share::ALL,
            is_preparing: false,
            chosen: Arc::default(),
            within: Vec::new(),
            views_bound: Arc::default(),
        }
    }

    /// For the relations of a view. They share their snapshots with the statement's.
    pub(super) fn entering<'b>(&'b self, view: TableName, call: &'b Call) -> Binder<'b> {
        Binder {
            is_preparing: self.is_preparing,
            chosen: self.chosen.clone(),
            within: self.within.iter().cloned().chain([view]).collect(),
            views_bound: self.views_bound.clone(),
            ..Binder::new(self.sources, call, self.activity, self.context)
        }
    }

    pub async fn view(&self, path: &[Name]) -> Result<Option<Arc<pb::StoredView>>> {
        self.sources.catalogs.view(&self.call.principal, &self.call.settings, path).await
    }

    /// Like [`Self::find`], for a statement that no view will do for.
    pub async fn find_table(&self, path: &[Name]) -> Result<(Arc<Catalog>, Table)> {
        self.unless_view(path, self.find(path, None).await).await
    }

    /// The same for [`Self::portion`].
    pub async fn table_portion(&self, path: &[Name], selector: Selector, pin: Option<&pb::Pin>) -> Result<Portion> {
        self.unless_view(path, self.portion(path, selector, pin).await).await
    }

    /// For what cannot honour a policy.
    pub async fn whole_table(&self, path: &[Name], selector: Selector, pin: Option<&pb::Pin>) -> Result<Snapshot> {
        let (permit, snapshot) = self.unless_view(path, self.read(path, selector, pin).await).await?;
        permit.check_whole().map(|()| snapshot)
    }

    /// What the caller may read of a table.
    pub async fn portion(&self, path: &[Name], selector: Selector, pin: Option<&pb::Pin>) -> Result<Portion> {
        let (permit, snapshot) = self.read(path, selector, pin).await?;
        self.portion_of(&permit, snapshot).await
    }

    /// Only for its columns, which any grant shows.
    pub async fn described(&self, found: Table, selector: Selector, pin: Option<&pb::Pin>) -> Result<Portion> {
        let permit = self.call.principal.permit_schema(&found.name)?;
        let timeline = self.sources.snapshots.timeline(&permit, found)?;
        self.portion_of(&permit, self.snapshot(&timeline, selector, pin).await?).await
    }

    pub(super) async fn main_head(&self, timeline: &Timeline) -> Result<Snapshot> {
        self.choose(&timeline.on(None)?, &Selector::default(), None).await
    }

    async fn unless_view<T>(&self, path: &[Name], found: Result<T>) -> Result<T> {
        match found {
            Err(missing) if missing.kind() == Kind::TableNotFound => Err(match self.view(path).await? {
                Some(view) => Error::invalid(format!("'{}' is a view, and this takes a table", view.full_name())),
                None => missing,
            }),
            found => found,
        }
    }

    pub async fn find(&self, path: &[Name], pin: Option<&pb::Pin>) -> Result<(Arc<Catalog>, Table)> {
        let catalogs = &self.sources.catalogs;
        let pinned = pinned_path(pin);
        catalogs.table(&self.call.principal, &self.call.settings, pinned.as_deref().unwrap_or(path)).await
    }

    fn timeline(&self, table: Table) -> Result<(Permit, Timeline)> {
        let permit = self.call.principal.permit_part(&table.name, Right::Read)?;
        self.sources.snapshots.timeline(&permit, table).map(|timeline| (permit, timeline))
    }

    /// Its rows must be read through [`Self::portion_of`], with this permit.
    pub async fn readable(&self, path: &[Name], pin: Option<&pb::Pin>) -> Result<(Permit, Timeline)> {
        self.timeline(self.find(path, pin).await?.1)
    }

    pub fn selector(&self, table: &TableRef) -> Result<Selector> {
        let known =
            |argument: &Option<Argument>| argument.as_ref().map_or(Ok(None), |argument| self.context.known(argument));
        Selector::new(
            known(&table.branch)?,
            known(&table.tag)?,
            known(&table.version)?,
            known(&table.time)?,
            self.context.zone,
        )
    }

    async fn choose(&self, timeline: &Timeline, selector: &Selector, pin: Option<&pb::Pin>) -> Result<Snapshot> {
        if let Some(pin) = pin {
            return timeline.on(pin.branch.as_deref())?.pinned(&pin.snapshot.ok_or_else(damaged_ticket)?).await;
        }
        let shared = self.chosen.lock().entry((identity(&timeline.table), selector.clone())).or_default().clone();
        shared.get_or_try_init(|| timeline.select(selector, self.context.zone)).await.cloned()
    }

    pub async fn snapshot(&self, timeline: &Timeline, selector: Selector, pin: Option<&pb::Pin>) -> Result<Snapshot> {
        self.choose(timeline, &selector, pin).boxed().await.inspect(|snapshot| self.activity.add_pin(snapshot))
    }

    /// Where a lookup costs a round trip, the version is sought meanwhile at the place that the name suggests.
    async fn read(&self, path: &[Name], selector: Selector, pin: Option<&pb::Pin>) -> Result<(Permit, Snapshot)> {
        let pinned = pinned_path(pin);
        let likely = self.sources.catalogs.likely(&self.call.settings, pinned.as_deref().unwrap_or(path)).await;
        let likely = likely.and_then(|table| self.timeline(table).ok());
        let early = async {
            let Some((_, likely)) = &likely else { return Ok(None) };
            Ok(Some((identity(&likely.table), self.choose(likely, &selector, pin).boxed().await)))
        };
        let ((permit, found), early) = futures::future::try_join(self.readable(path, pin).boxed(), early).await?;
        let snapshot = match early {
            Some((sought, early)) if sought == identity(&found.table) && !found.table.only_declared => {
                early.inspect(|snapshot| self.activity.add_pin(snapshot))
            }
            _ => self.snapshot(&found, selector, pin).await,
        };
        Ok((permit, snapshot?))
    }

    /// For a change, which needs `right`.
    pub async fn target(&self, table: &TableRef, right: Right) -> Result<Target> {
        let (permit, timeline) = self.writable(table, right).await?;
        self.target_at(permit, &timeline).await
    }

    /// The second half of [`Self::target`].
    pub async fn target_at(&self, permit: Permit, timeline: &Timeline) -> Result<Target> {
        let head = self.head(timeline).await?;
        self.activity.note_change(|changed| changed.version = head.version());
        self.bound_writes(&permit, &head).await?;
        Ok(Target { permit, head })
    }

    /// The latest version, which the statement's other references to that branch then share.
    async fn head(&self, timeline: &Timeline) -> Result<Snapshot> {
        self.snapshot(timeline, Selector::head_of(timeline.branch.as_deref()), None).await
    }

    /// The first half of [`Self::target`].
    pub async fn writable(&self, table: &TableRef, right: Right) -> Result<(Permit, Timeline)> {
        let selector = self.selector(table)?;
        if !selector.is_head() || table.window.is_some() {
            return Err(Error::invalid(
                "only the latest version of a table or of a branch can be changed; a tag, version, time or window cannot",
            ));
        }
        let (catalog, found) = self.find_table(&table.path).await?;
        let caller = &self.call.principal;
        let permit = if right == Right::Write {
            caller.permit_part(&found.name, right)
        } else {
            caller.permit(&found.name, right)
        }?;
        catalog.check_writable()?;
        let timeline = self.sources.snapshots.timeline(&permit, found)?;
        Ok((permit, timeline.on(selector.branch())?))
    }
}
