//! Everything that a relation can be read from.

use std::sync::Arc;
use std::time::Duration;

use crate::activity::{Activities, Call};
use crate::auth::Admin;
use crate::catalog::Catalogs;
use crate::embed::Models;
use crate::error::{Error, Kind, Result};
use crate::index::Jobs;
use crate::ledger::Ledger;
use crate::model::{TableName, pb};
use crate::plan::Planner;
use crate::read::Reader;
use crate::snapshot::{Snapshot, Snapshots};
use crate::sql;

/// How much a statement may ask for.
#[derive(Clone, Copy)]
pub struct Limits {
    pub sql: sql::Limits,
    pub top_k: usize,
    /// Also how long a dropped table is kept.
    pub min_vacuum_retention: Duration,
}

/// The layers that binding reads from. All statements share them.
pub struct Sources {
    pub catalogs: Arc<Catalogs>,
    pub snapshots: Arc<Snapshots>,
    pub ledger: Arc<Ledger>,
    pub reader: Arc<Reader>,
    pub jobs: Arc<Jobs>,
    pub activities: Arc<Activities>,
    /// For the subqueries among a search's arguments.
    pub planner: Arc<Planner>,
    pub models: Arc<Models>,
    pub limits: Limits,
}

impl Sources {
    /// Every setting with its value, whether it was set or not.
    pub fn settings(&self, Call { principal, settings, .. }: &Call) -> Vec<(&'static str, String)> {
        let (catalog, schema) = self.catalogs.current_names(settings);
        let longest = self.activities.longest_time(principal);
        let timeout = settings.query_timeout.unwrap_or(longest).min(longest);
        vec![
            ("catalog", catalog),
            ("schema", schema),
            ("time_zone", settings.time_zone.name().into()),
            ("query_timeout", timeout.as_secs_f64().to_string()),
            ("change_visible_timeout_ms", settings.change_visible_timeout.as_millis().to_string()),
            ("use_scalar_index", settings.use_scalar_index.to_string()),
            ("use_rewrites", settings.use_rewrites.to_string()),
            ("partitions", settings.partitions.unwrap_or(0).to_string()),
        ]
    }

    /// For a worker, whose coordinator has checked the caller's grants.
    pub async fn pinned_by_coordinator(&self, pin: &pb::Pin) -> Result<Snapshot> {
        let name = TableName::new(&pin.catalog, &pin.database, &pin.table);
        let missing = || Error::new(Kind::TableNotFound, format!("a worker does not have the table '{name}'"));
        let catalog = self.catalogs.stored(&name.catalog).await?.ok_or_else(missing)?;
        let table = catalog.backend.locate(&name).await?.ok_or_else(missing)?;
        let timeline = self.snapshots.timeline(&Admin::server().permit(&name), table)?;
        timeline.on(pin.branch.as_deref())?.pinned(&pin.snapshot.unwrap_or_default()).await
    }
}
