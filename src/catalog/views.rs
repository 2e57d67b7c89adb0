//! The views of `CREATE VIEW`: a chain of changes in the shared state, whose end each lookup checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Catalogs, REQUESTS_AT_ONCE};
use crate::auth::{Permit, Principal};
use crate::error::{Error, Kind, Result};
use crate::model::{FORMAT_VERSION, Name, Settings, TableName, pb};
use crate::storage::{State, numbered};

const CHAIN: &str = "views";
/// One record in so many lists all views, so that a replica which starts need not read the earlier ones.
const WHOLE_EVERY: u64 = 64;

/// All views, after some number of changes.
#[derive(Clone, Default)]
struct Known {
    changes: u64,
    views: BTreeMap<TableName, Arc<pb::StoredView>>,
}

impl Known {
    fn apply(&mut self, change: pb::ViewChange) {
        if change.is_whole {
            self.views.clear();
        }
        for view in change.views {
            if view.query.is_empty() {
                self.views.remove(&view.full_name());
            } else {
                self.views.insert(view.full_name(), view.into());
            }
        }
    }
}

impl pb::StoredView {
    pub fn full_name(&self) -> TableName {
        TableName::new(&self.catalog, &self.database, &self.name)
    }
}

/// The stored views.
pub struct Views {
    state: Arc<State>,
    known: Mutex<Arc<Known>>,
}

impl Views {
    pub(super) fn new(state: Arc<State>) -> Self {
        Self { state, known: Mutex::default() }
    }

    async fn latest(&self) -> Result<Arc<Known>> {
        let mut known = self.known.lock().clone();
        let tip = match self.state.tip(CHAIN, known.changes).await {
            // No state, or none that these credentials may read.
            Err(error) if error.kind() == Kind::FailedPrecondition && known.changes == 0 => 0,
            tip => tip?,
        };
        if tip == known.changes {
            return Ok(known);
        }
        let read = |number| async move {
            let change = self.state.read::<pb::ViewChange>(&numbered(CHAIN, number)).await?;
            change
                .ok_or_else(|| Error::new(Kind::CorruptData, "a change to the views is missing from the shared state"))
        };
        let first = (known.changes + 1).max(tip - tip % WHOLE_EVERY);
        let changes: Vec<_> =
            futures::stream::iter(first..=tip).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let caught_up = Arc::make_mut(&mut known);
        changes.into_iter().for_each(|change| caught_up.apply(change));
        caught_up.changes = tip;
        *self.known.lock() = known.clone();
        Ok(known)
    }

    /// Whoever may see them, in the order of their names.
    pub async fn all(&self) -> Result<Vec<Arc<pb::StoredView>>> {
        Ok(self.latest().await?.views.values().cloned().collect())
    }

    /// Those of one database that the caller may know of.
    pub async fn visible(&self, caller: &Principal, catalog: &str, database: &str) -> Result<Vec<Arc<pb::StoredView>>> {
        let mut all = self.all().await?;
        all.retain(|view| view.catalog == catalog && view.database == database && caller.sees_table(&view.full_name()));
        Ok(all)
    }

    /// `edit` gives what is to stand in place of the view of this name, if anything. After a race it is asked again.
    pub async fn change(
        &self,
        permit: &Permit,
        name: &TableName,
        edit: impl Fn(Option<&pb::StoredView>) -> Result<Option<pb::StoredView>>,
    ) -> Result<()> {
        permit.check(name, true)?;
        self.state.probe().await?;
        loop {
            let known = self.latest().await?;
            let old = known.views.get(name).map(Arc::as_ref);
            let new = edit(old)?;
            if new.as_ref() == old {
                return Ok(());
            }
            let number = known.changes + 1;
            let is_whole = number % WHOLE_EVERY == 0;
            let others = known.views.values().filter(|_| is_whole).map(|view| view.as_ref().clone());
            let TableName { catalog, database, table } = name.clone();
            let own = pb::StoredView { catalog, database, name: table, ..new.unwrap_or_default() };
            let change = pb::ViewChange {
                format_version: FORMAT_VERSION,
                views: others.chain([own]).collect(),
                is_whole,
                change_id: uuid::Uuid::new_v4().to_string(),
            };
            let unknown = |error: Error| error.with_kind(Kind::WriteOutcomeUnknown).context("the outcome is unknown");
            if self.state.create(&numbered(CHAIN, number), change.clone()).await.map_err(unknown)? == change {
                return Ok(());
            }
        }
    }
}

impl Catalogs {
    /// The view of this name, if the caller may know of one.
    pub async fn view(
        &self,
        caller: &Principal,
        settings: &Settings,
        path: &[Name],
    ) -> Result<Option<Arc<pb::StoredView>>> {
        let Some((name, parents)) = path.split_last() else { return Ok(None) };
        let mut views = self.views.all().await?;
        views.retain(|view| name.matches(&view.name) && caller.sees_table(&view.full_name()));
        if views.is_empty() {
            return Ok(None);
        }
        let (catalog, database) = self.database(caller, settings, parents).await?;
        views.retain(|view| view.catalog == catalog.name && view.database == database);
        let stored = name.pick(views.iter().map(|view| view.name.as_str()))?;
        Ok(views.iter().find(|view| Some(view.name.as_str()) == stored).cloned())
    }
}
