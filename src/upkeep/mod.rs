//! Decides when upkeep looks at which table. What a look does is the engine's: see `engine/run/upkeep.rs`.
//!
//! It has no leader. Each replica looks at the tables that it has written to, and at those whose properties ask for it.

mod schedule;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::engine::{Engine, Findings};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::TableBranch;
use schedule::Schedule;

const TICK: Duration = Duration::from_millis(100);
/// How often the shared state and the trash are listed, at the least.
const LISTING_INTERVAL: Duration = Duration::from_secs(60);

/// The keys of `[upkeep]`.
#[derive(Clone, Copy)]
pub struct Options {
    pub enabled: bool,
    /// Tables at once.
    pub running: usize,
    /// After so long without a write, a table is tidied up.
    pub quiet: Duration,
}

/// It never ends.
pub async fn run(engine: Arc<Engine>, options: Options) {
    let keeper = Keeper { engine: engine.clone(), options, tables: HashMap::new(), looks: JoinSet::new() };
    tokio::join!(keeper.run(), empty_trash(&engine));
}

/// Even with upkeep off: nothing else would ever remove these files, and no table needs them.
async fn empty_trash(engine: &Engine) {
    let pause = (engine.drop_retention() / 2).clamp(Duration::from_secs(1), LISTING_INTERVAL);
    let pause = if engine.drop_retention().is_zero() { LISTING_INTERVAL } else { pause };
    loop {
        tokio::time::sleep(pause).await;
        if let Err(error) = engine.empty_trash().await {
            tracing::warn!(error = error.in_full(), "dropped tables could not be removed");
        }
    }
}

struct Keeper {
    engine: Arc<Engine>,
    options: Options,
    tables: HashMap<TableBranch, Schedule>,
    looks: JoinSet<(TableBranch, Result<Findings>)>,
}

impl Keeper {
    async fn run(mut self) {
        let mut listings = JoinSet::new();
        let mut next_listing = Instant::now() + self.options.quiet;
        loop {
            tokio::time::sleep(TICK).await;
            let now = Instant::now();
            let written = self.engine.recent_writes();
            if !self.options.enabled {
                continue;
            }
            for (table, writes) in written {
                self.tables.entry(table).or_insert_with(Schedule::new).note_writes(writes, now + self.options.quiet);
            }
            if now >= next_listing && listings.is_empty() {
                next_listing = now + LISTING_INTERVAL;
                let engine = self.engine.clone();
                listings.spawn(async move { engine.watched_tables().await });
            }
            if let Some(listed) = listings.try_join_next() {
                self.watch(listed.unwrap_or_else(|error| Err(Error::from(error))), now);
            }
            while let Some(Ok((table, findings))) = self.looks.try_join_next() {
                self.finish_look(table, findings, now);
            }
            self.start_looks(now);
            self.publish_backlog();
        }
    }

    fn watch(&mut self, listed: Result<Vec<TableBranch>>, now: Instant) {
        match listed {
            Ok(tables) => {
                tables.into_iter().for_each(|table| self.tables.entry(table).or_insert_with(Schedule::new).watch(now))
            }
            Err(error) => tracing::debug!(error = error.in_full(), "the tables to watch could not be listed"),
        }
    }

    fn finish_look(&mut self, table: TableBranch, findings: Result<Findings>, now: Instant) {
        let Some(schedule) = self.tables.get_mut(&table) else { return };
        let findings = findings.unwrap_or_else(|error| {
            tracing::warn!(table = ?table.table.to_string(), error = error.in_full(), "upkeep could not look at a table");
            Findings { later: Some(LISTING_INTERVAL), ..Findings::default() }
        });
        schedule.finish(findings, now, self.options.quiet);
        if schedule.is_settled() {
            self.tables.remove(&table);
        }
    }

    /// Those that have waited longest go first.
    fn start_looks(&mut self, now: Instant) {
        let mut due: Vec<_> = self.tables.iter_mut().filter(|(_, schedule)| schedule.is_due(now)).collect();
        due.sort_by_key(|(_, schedule)| schedule.last_look);
        for (table, schedule) in due.into_iter().take(self.options.running.saturating_sub(self.looks.len())) {
            let reason = schedule.start(now);
            let (engine, table) = (self.engine.clone(), table.clone());
            self.looks.spawn(async move {
                let findings = engine.keep_up(&table, reason).await;
                (table, findings)
            });
        }
    }

    fn publish_backlog(&self) {
        let waiting = self.tables.values().filter(|schedule| schedule.has_backlog());
        let set = |kind, value: usize| METRICS.upkeep_backlog.with_label_values(&[kind]).set(value as i64);
        set("tables", waiting.clone().count());
        set("small_fragments", waiting.clone().map(|schedule| schedule.findings.small_fragments).sum());
        set("unindexed_rows", waiting.map(|schedule| schedule.findings.unindexed_rows).sum());
    }
}
