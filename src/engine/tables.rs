//! From a table's name to the one snapshot of it that a statement reads.

use std::sync::Arc;

use futures::FutureExt;

use super::bind::{Binder, damaged_ticket};
use crate::auth::Right;
use crate::catalog::{Catalog, Table};
use crate::error::Result;
use crate::model::{Name, Path, Selector, TableName, digest128, pb};
use crate::snapshot::{Snapshot, Timeline};
use crate::sql::{Argument, TableRef};

fn pinned_path(pin: Option<&pb::Pin>) -> Option<Path> {
    pin.map(|pin| TableName::new(&pin.catalog, &pin.database, &pin.table).path())
}

fn identity(table: &Table) -> u128 {
    table.place.cache_key() ^ digest128([table.name.to_string()])
}

impl Binder<'_> {
    pub async fn find(&self, path: &[Name], pin: Option<&pb::Pin>) -> Result<(Arc<Catalog>, Table)> {
        let (catalogs, pinned) = (&self.engine.parts.catalogs, pinned_path(pin));
        catalogs.table(&self.call.principal, &self.call.settings, pinned.as_deref().unwrap_or(path)).await
    }

    fn timeline(&self, table: Table) -> Result<Timeline> {
        self.engine.parts.snapshots.timeline(&self.call.principal.permit(&table.name, Right::Read)?, table)
    }

    pub async fn readable(&self, path: &[Name], pin: Option<&pb::Pin>) -> Result<Timeline> {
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
    pub async fn read(&self, path: &[Name], selector: Selector, pin: Option<&pb::Pin>) -> Result<Snapshot> {
        let pinned = pinned_path(pin);
        let likely = self.engine.parts.catalogs.likely(&self.call.settings, pinned.as_deref().unwrap_or(path)).await;
        let likely = likely.and_then(|table| self.timeline(table).ok());
        let early = async {
            let Some(likely) = &likely else { return Ok(None) };
            Ok(Some((identity(&likely.table), self.choose(likely, &selector, pin).boxed().await)))
        };
        match futures::future::try_join(self.readable(path, pin).boxed(), early).await? {
            (found, Some((sought, early))) if sought == identity(&found.table) && !found.table.only_declared => {
                early.inspect(|snapshot| self.activity.add_pin(snapshot))
            }
            (found, _) => self.snapshot(&found, selector, pin).await,
        }
    }
}
