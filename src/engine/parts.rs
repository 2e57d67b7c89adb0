//! What the engine is made of.

use std::sync::Arc;

use super::chores::Chores;
use super::plan_cache::PlanCache;
use crate::activity::{self, Activities};
use crate::bind::{self, Sources};
use crate::catalog::Catalogs;
use crate::commit::Committer;
use crate::embed::Models;
use crate::error::Result;
use crate::index::Indexer;
use crate::ledger::Ledger;
use crate::plan::{self, Planner};
use crate::read::Reader;
use crate::revocations::Revocations;
use crate::snapshot::Snapshots;
use crate::write::{Groups, RecentWrites};

/// The keys of `[limits]` that hold for statements.
#[derive(Clone)]
pub struct Options {
    pub activity: activity::Options,
    pub bind: bind::Limits,
    pub plan: plan::Options,
    pub write_retries: usize,
}

/// The layers below, as the server has wired them.
pub struct Layers {
    pub catalogs: Arc<Catalogs>,
    pub snapshots: Arc<Snapshots>,
    pub ledger: Arc<Ledger>,
    pub has_state: bool,
    pub reader: Arc<Reader>,
    pub committer: Arc<Committer>,
    pub indexer: Arc<Indexer>,
    pub models: Arc<Models>,
    pub revocations: Arc<Revocations>,
}

/// What all statements share.
pub struct Parts {
    pub options: Options,
    pub sources: Arc<Sources>,
    pub has_state: bool,
    pub committer: Arc<Committer>,
    pub indexer: Arc<Indexer>,
    pub planner: Arc<Planner>,
    pub plans: PlanCache,
    pub groups: Arc<Groups>,
    pub recent_writes: RecentWrites,
    pub chores: Chores,
    pub revocations: Arc<Revocations>,
}

impl Parts {
    pub fn new(options: Options, layers: Layers) -> Result<Self> {
        let Layers { catalogs, snapshots, ledger, has_state, reader, committer, indexer, models, revocations } = layers;
        let planner = Planner::new(&options.plan)?;
        let sources = Sources {
            catalogs,
            snapshots,
            ledger,
            reader,
            jobs: indexer.jobs.clone(),
            activities: Activities::new(options.activity, planner.pool.clone()),
            planner: planner.clone(),
            models,
            limits: options.bind,
        };
        Ok(Self {
            options,
            sources: sources.into(),
            has_state,
            groups: Groups::new(committer.clone()),
            committer,
            indexer,
            planner,
            plans: PlanCache::new(),
            recent_writes: RecentWrites::default(),
            chores: Chores::new(),
            revocations,
        })
    }
}
