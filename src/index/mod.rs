//! Index builds: a fenced, durable job around a worker process that writes files and a commit that only we make.

mod jobs;
mod owner;
mod release;
mod spec;
mod supervisor;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use lance::dataset::transaction::{Operation, Transaction};
use lance::index::optimize::commit_optimize_indices;
use tokio::sync::Semaphore;

pub use jobs::{Job, Jobs};
pub use spec::Spec;
pub use worker::main as worker_main;

use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer};
use crate::error::{Error, Kind, Result};
use crate::model::IfExists;
use crate::model::{Name, Outcome};
use crate::read::{IndexInfo, indexes_of};
use crate::snapshot::{Snapshot, Timeline};
use owner::Owner;
use worker::{Built, Task};

const DROP_RETRIES: usize = 5;

/// The keys of `[index]`.
#[derive(Clone, Copy)]
pub struct Options {
    pub mutations: bool,
    pub running: usize,
    pub queued: usize,
    pub timeout: Duration,
    pub worker_memory_bytes: usize,
    pub max_unresolved: usize,
    pub lease: Duration,
    pub retention: Duration,
    pub sweep_interval: Duration,
}

/// What a job does to its index.
#[derive(Clone)]
pub enum Change {
    Create(Spec, IfExists),
    Drop {
        if_exists: bool,
    },
    /// Takes in the rows that the index does not cover.
    Refresh,
}

/// A job that is still to be made.
pub struct Request {
    pub permit: Permit,
    pub head: Snapshot,
    pub name: Name,
    pub change: Change,
    pub user: String,
}

/// Runs this replica's index jobs.
pub struct Indexer {
    pub jobs: Arc<Jobs>,
    committer: Arc<Committer>,
    /// Running and queued together.
    places: Arc<Semaphore>,
    running: Semaphore,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Kind::IndexInvalid, message)
}

fn busy(message: impl Into<String>) -> Error {
    Error::new(Kind::IndexBusy, message)
}

/// Before the commit, every failure is a confirmed one.
fn rejected(error: Error) -> Error {
    match error.kind() {
        Kind::IndexInvalid | Kind::IndexBusy | Kind::IndexRejected | Kind::IndexRefreshFailed => error,
        _ => error.with_kind(Kind::IndexRejected).context("nothing was committed"),
    }
}

/// What a request comes to on one snapshot.
enum Decision {
    Nothing,
    /// With the index that it replaces, drops or refreshes.
    Proceed(Option<Arc<IndexInfo>>),
}

impl Request {
    async fn decide(&self, snapshot: &Snapshot) -> Result<Decision> {
        let indexes = indexes_of(snapshot).await?;
        let name = &self.name;
        let stored = Name::loose(&name.text).pick(indexes.iter().map(|index| index.name.as_str()))?;
        let existing = indexes.iter().find(|index| Some(index.name.as_str()) == stored).cloned();
        match (&self.change, existing) {
            (Change::Create(_, IfExists::Skip), Some(_))
            | (Change::Drop { if_exists: true } | Change::Refresh, None) => Ok(Decision::Nothing),
            (Change::Create(_, IfExists::Fail), Some(_)) => {
                Err(invalid(format!("the index '{name}' already exists; use OR REPLACE or IF NOT EXISTS")))
            }
            (Change::Create(spec, _), Some(old)) if old.path != spec.path => Err(invalid(format!(
                "the index '{name}' is on the column '{}'; drop it to use its name for another",
                old.path
            ))),
            (Change::Drop { .. }, None) => Err(invalid(format!("the index '{name}' was not found"))),
            (Change::Refresh, Some(index)) if index.unindexed(snapshot).rows == 0 => Ok(Decision::Nothing),
            (_, existing) => Ok(Decision::Proceed(existing)),
        }
    }
}

/// Opens the latest version and its list of indexes, so that the next statement finds them ready.
async fn refresh(timeline: &Timeline, budget: &Budget) -> Result<()> {
    budget.run(async { indexes_of(&timeline.head().await?).await.map(drop) }).await
}

async fn refresh_after_no_change(timeline: &Timeline, budget: &Budget) -> Result<bool> {
    let failed = |error: Error| {
        error
            .with_kind(Kind::IndexRefreshFailed)
            .context("there was nothing to change, and the table could not be refreshed")
    };
    refresh(timeline, budget).await.map(|()| false).map_err(failed)
}

impl Indexer {
    pub fn new(jobs: Arc<Jobs>, committer: Arc<Committer>) -> Arc<Self> {
        let Options { running, queued, .. } = jobs.options;
        Arc::new(Self {
            jobs,
            committer,
            places: Semaphore::new(running + queued).into(),
            running: Semaphore::new(running),
        })
    }

    /// Whether anything changed. It returns once the index is usable; the job ends by itself if the caller leaves.
    pub async fn run(self: &Arc<Self>, request: Request, budget: &Budget) -> Result<bool> {
        let budget = budget.at_most(self.jobs.options.timeout, "index.timeout").child();
        if let Decision::Nothing = budget.run(request.decide(&request.head)).await.map_err(rejected)? {
            return refresh_after_no_change(&request.head.timeline, &budget).await;
        }
        let place = self
            .places
            .clone()
            .try_acquire_owned()
            .map_err(|_| busy("the queue of index builds is full (index.queued); try again later"))?;
        let this = self.clone();
        let _stops_if_dropped = budget.kill_on_drop();
        let job = self.committer.tasks.spawn(async move {
            let _place = place;
            let owner = Owner::start(&this.jobs, &request, &budget).await.map_err(rejected)?;
            let outcome = this.carry_out_until_settled(&request, &owner, &budget).await;
            owner.finish(&outcome).await;
let id = owner.id;
let timeline = &request.head.timeline;
            let incomplete = |error: Error| {
                error.with_kind(Kind::IndexRefreshIncomplete).context("the change was committed, and then the table could not be refreshed")
            };
            match outcome {
                Outcome::Committed(true) => refresh(timeline, &budget).await.map(|()| true).map_err(incomplete),
                Outcome::Committed(false) => refresh_after_no_change(timeline, &budget).await,
                Outcome::CommittedNotRefreshed(error) => Err(incomplete(error)),
                Outcome::NotCommitted(error) => Err(rejected(error)),
                Outcome::Unknown(error) => Err(error.with_kind(Kind::IndexIndeterminate).context(format_args!(
                    "index job {id} may or may not have committed; see SHOW INDEX, lance_index_entries() and SHOW LANCE INDEX JOB {id}"
                ))),
            }
        });
        job.await.unwrap_or_else(|error| Err(Error::from(error).with_kind(Kind::IndexIndeterminate)))
    }

    /// A drop has built nothing, so after a conflict it simply looks again.
    async fn carry_out_until_settled(&self, request: &Request, owner: &Arc<Owner>, budget: &Budget) -> Outcome<bool> {
        let mut tries_left = if matches!(request.change, Change::Drop { .. }) { DROP_RETRIES } else { 0 };
        loop {
            match self.carry_out(request, owner, budget).await.unwrap_or_else(Outcome::NotCommitted) {
                Outcome::NotCommitted(error) if error.kind() == Kind::WriteConflict && tries_left > 0 => {
                    tries_left -= 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Inside the fence. An error means that nothing was committed.
    async fn carry_out(&self, request: &Request, owner: &Arc<Owner>, budget: &Budget) -> Result<Outcome<bool>> {
        let build = async {
            let is_drop = matches!(request.change, Change::Drop { .. });
            let _turn = if is_drop { None } else { Some(self.running.acquire().await.map_err(Error::internal)?) };
            let base = request.head.timeline.head().await?;
            let Decision::Proceed(existing) = request.decide(&base).await? else { return Ok(None) };
            owner.report("starting");
            let name = existing.as_ref().map_or(&request.name.text, |index| &index.name).clone();
            let task = match &request.change {
                Change::Create(spec, _) => Task::Create(spec.clone()),
                Change::Refresh => {
                    Task::Refresh { segments: existing.as_ref().map_or(1, |index| index.segments.len()) }
                }
                Change::Drop { .. } => return Ok(Some((base, existing, None))),
            };
            let built = supervisor::run(&base, name, task, self.jobs.options.worker_memory_bytes, |progress| {
                owner.report(progress)
            })
            .await?;
            Ok(Some((base, existing, Some(built))))
        };
        let Some((base, existing, built)) = budget.run(build).await? else { return Ok(Outcome::Committed(false)) };
        owner.report("committing");
        let name = existing.as_ref().map_or(&request.name.text, |index| &index.name);
        let commit = Commit::after(&base).gated(owner.approver(&base, name));
        let new_indices = match built {
            None => Vec::new(),
            Some(Built::Segment(encoded)) => vec![worker::decode_segment(&encoded)?],
            Some(Built::Refreshed(results)) if results.is_empty() => return Ok(Outcome::Committed(false)),
            Some(Built::Refreshed(results)) => {
                let publish = |mut dataset: lance::Dataset| async move {
                    Ok(commit_optimize_indices(&mut dataset, results, &Default::default()).await?)
                };
                return Ok(self.committer.operate(&request.permit, commit, budget, publish).await.map(|()| true));
            }
        };
        let removed_indices = existing.map(|index| index.segments.clone()).unwrap_or_default();
        let transaction =
            Transaction::new(base.version(), Operation::CreateIndex { new_indices, removed_indices }, None);
        Ok(self.committer.publish(&request.permit, commit, budget, transaction, None).await.map(|()| true))
    }
}
