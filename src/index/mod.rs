//! Index builds: a fenced, durable job around a worker process that writes files and a commit that only we make.

mod jobs;
mod owner;
mod release;
mod reports;
mod staleness;

use std::sync::Arc;
use std::time::Duration;

use lance::dataset::transaction::{Operation, Transaction};
use lance::index::optimize::commit_optimize_indices;
use lance_table::format::pb;
use tokio::sync::Semaphore;

pub use jobs::{Job, Jobs, Operation as JobOperation};
pub use owner::{Owner, Subject};
pub use staleness::{Due, due};

use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer, Hold};
use crate::error::{Error, Kind, Result};
use crate::model::IfExists;
use crate::model::{Name, Outcome};
use crate::read::{IndexInfo, indexes_of};
use crate::snapshot::{Snapshot, Timeline};
use crate::worker::{Built, Spec, Task, Workers};

const RETRIES: usize = 5;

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
    /// Builds a vector index anew, with the same settings.
    Retrain,
}

/// A job that is still to be made.
pub struct Request {
    pub permit: Permit,
    pub head: Snapshot,
    pub name: Name,
    pub change: Change,
    pub is_upkeep: bool,
}

/// Runs this replica's index jobs.
pub struct Indexer {
    pub jobs: Arc<Jobs>,
    committer: Arc<Committer>,
    /// Running and queued together.
    places: Arc<Semaphore>,
    pub workers: Workers,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Kind::IndexInvalid, message)
}

fn busy(message: impl Into<String>) -> Error {
    Error::new(Kind::IndexBusy, message)
}

/// What a request comes to on one snapshot.
enum Decision {
    Nothing,
    /// With the index that it replaces, drops or refreshes.
    Proceed(Option<Arc<IndexInfo>>),
}

impl Request {
    /// Before the commit, every failure is a confirmed one. Upkeep needs the cause, to tell giving way from failing.
    fn failure(&self, error: Error) -> Error {
        match error.kind() {
            Kind::IndexInvalid | Kind::IndexBusy | Kind::IndexRejected | Kind::IndexRefreshFailed => error,
            _ if self.is_upkeep => error,
            _ => error.with_kind(Kind::IndexRejected).context("nothing was committed"),
        }
    }

    fn subject(&self) -> Subject<'_> {
        let operation = match self.change {
            Change::Create(_, IfExists::Replace) => JobOperation::Replace,
            Change::Create(..) => JobOperation::Create,
            Change::Drop { .. } => JobOperation::Drop,
            Change::Refresh if self.is_upkeep => JobOperation::Refresh,
            Change::Refresh => JobOperation::Optimize,
            Change::Retrain => JobOperation::Retrain,
        };
        Subject { head: &self.head, name: &self.name.text, operation, user: self.permit.holder() }
    }

    async fn decide(&self, snapshot: &Snapshot) -> Result<Decision> {
        let indexes = indexes_of(snapshot).await?;
        let name = &self.name;
        let stored = Name::loose(&name.text).pick(indexes.iter().map(|index| index.name.as_str()))?;
        let existing = indexes.iter().find(|index| Some(index.name.as_str()) == stored).cloned();
        match (&self.change, existing) {
            (Change::Create(_, IfExists::Skip), Some(_))
            | (Change::Drop { if_exists: true } | Change::Refresh | Change::Retrain, None) => Ok(Decision::Nothing),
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
        let Options { running, queued, worker_memory_bytes, .. } = jobs.options;
        Arc::new(Self {
            jobs,
            committer,
            places: Semaphore::new(running + queued).into(),
            workers: Workers::new(running, worker_memory_bytes),
        })
    }

    /// Whether anything changed. It returns once the index is usable; the job ends by itself if the caller leaves.
    pub async fn run(self: &Arc<Self>, request: Request, budget: &Budget) -> Result<bool> {
        let budget = budget.at_most(self.jobs.options.timeout, "index.timeout").child();
        let decision = budget.run(request.decide(&request.head)).await.map_err(|error| request.failure(error))?;
        if let Decision::Nothing = decision {
            return refresh_after_no_change(&request.head.timeline, &budget).await;
        }
        let place = (!request.is_upkeep)
            .then(|| self.places.clone().try_acquire_owned())
            .transpose()
            .map_err(|_| busy("the queue of index builds is full (index.queued); try again later"))?;
        let this = self.clone();
        let _stops_if_dropped = budget.kill_on_drop();
        let job = self.committer.tasks.spawn(async move {
            let _place = place;
            this.run_job(&request, &budget).await
        });
        job.await.unwrap_or_else(|error| Err(Error::from(error).with_kind(Kind::IndexIndeterminate)))
    }

    async fn run_job(&self, request: &Request, budget: &Budget) -> Result<bool> {
        let owner =
            Owner::start(&self.jobs, request.subject(), budget).await.map_err(|error| request.failure(error))?;
        let outcome = self.carry_out_until_settled(request, &owner, budget).await;
        owner.finish(&outcome).await;
        let id = owner.id;
        let timeline = &request.head.timeline;
        let incomplete = |error: Error| {
            let context = "the change was committed, and then the table could not be refreshed";
            error.with_kind(Kind::IndexRefreshIncomplete).context(context)
        };
        match outcome {
            Outcome::Committed(true) => refresh(timeline, budget).await.map(|()| true).map_err(incomplete),
            Outcome::Committed(false) => refresh_after_no_change(timeline, budget).await,
            Outcome::CommittedNotRefreshed(error) => Err(incomplete(error)),
            Outcome::NotCommitted(error) => Err(request.failure(error)),
            Outcome::Unknown(error) => Err(error.with_kind(Kind::IndexIndeterminate).context(format_args!(
                "index job {id} may or may not have committed; see SHOW INDEX, lance_index_entries() and SHOW LANCE INDEX JOB {id}"
            ))),
        }
    }

    /// A drop has built nothing, so after a conflict it simply looks again. A user's build starts again only if
    /// a compaction has moved its rows.
    async fn carry_out_until_settled(&self, request: &Request, owner: &Arc<Owner>, budget: &Budget) -> Outcome<bool> {
        let is_drop = matches!(request.change, Change::Drop { .. });
        let mut tries_left = if request.is_upkeep { 0 } else { RETRIES };
        loop {
            let outcome = self.carry_out(request, owner, budget).await.unwrap_or_else(Outcome::NotCommitted);
            let has_lost = matches!(&outcome, Outcome::NotCommitted(error) if error.kind() == Kind::WriteConflict);
            if !has_lost || tries_left == 0 {
                return outcome;
            }
            if !is_drop && !budget.run(was_compacted_since(&request.head)).await.unwrap_or(false) {
                return outcome;
            }
            tries_left -= 1;
        }
    }

    /// Inside the fence. An error means that nothing was committed.
    async fn carry_out(&self, request: &Request, owner: &Arc<Owner>, budget: &Budget) -> Result<Outcome<bool>> {
        let build = async {
            let needs_place = !request.is_upkeep && !matches!(request.change, Change::Drop { .. });
            let _place = if needs_place { Some(self.workers.place().await?) } else { None };
            let base = request.head.timeline.head().await?;
            let Decision::Proceed(existing) = request.decide(&base).await? else { return Ok(None) };
            owner.report("starting");
            let name = existing.as_ref().map_or(&request.name.text, |index| &index.name).clone();
            let task = match &request.change {
                Change::Create(spec, _) => Task::CreateIndex { name, spec: spec.clone() },
                Change::Refresh => {
                    Task::RefreshIndex { name, segments: existing.as_ref().map_or(1, |index| index.segments.len()) }
                }
                Change::Retrain => match existing.as_deref().and_then(Spec::retraining) {
                    Some(spec) => Task::CreateIndex { name, spec },
                    None => return Ok(None),
                },
                Change::Drop { .. } => return Ok(Some((base, existing, None))),
            };
            let built = self.workers.run(&base, task, |progress| owner.report(progress)).await?;
            Ok(Some((base, existing, Some(built))))
        };
        let Some((base, existing, built)) = budget.run(build).await? else { return Ok(Outcome::Committed(false)) };
        owner.report("committing");
        let _turn = budget.run(async { Ok(self.committer.turns.take(&base.timeline, Hold::Passable).await) }).await?;
        let name = existing.as_ref().map_or(&request.name.text, |index| &index.name);
        let commit = Commit::after(&base).gated(owner.approver(&base, name));
        let new_indices = match built {
            None => Vec::new(),
            Some(Built::Segment(encoded)) => vec![encoded.decode::<pb::IndexMetadata>()?.try_into()?],
            Some(Built::Refreshed(results)) if results.is_empty() => return Ok(Outcome::Committed(false)),
            Some(Built::Refreshed(results)) => {
                let publish = |mut dataset: lance::Dataset| async move {
                    Ok(commit_optimize_indices(&mut dataset, results, &Default::default()).await?)
                };
                return Ok(self.committer.operate(&request.permit, commit, budget, publish).await.map(|()| true));
            }
            Some(Built::Compacted(_) | Built::Remapped(_)) => return Err(Error::internal("a worker did other work")),
        };
        let removed_indices = existing.map(|index| index.segments.clone()).unwrap_or_default();
        let transaction =
            Transaction::new(base.version(), Operation::CreateIndex { new_indices, removed_indices }, None);
        Ok(self.committer.publish(&request.permit, commit, budget, transaction, None).await.map(|_| true))
    }
}

async fn was_compacted_since(earlier: &Snapshot) -> Result<bool> {
    let head = earlier.timeline.head().await?;
    for version in earlier.version() + 1..=head.version() {
        let transaction = head.dataset().read_transaction_by_version(version).await?;
        if transaction.is_some_and(|transaction| matches!(transaction.operation, Operation::Rewrite { .. })) {
            return Ok(true);
        }
    }
    Ok(false)
}
