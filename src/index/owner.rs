//! The replica that runs a job: it takes an id and the fence, sends heartbeats, and writes each step before it acts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lance::index::DatasetIndexExt;
use tokio::sync::watch;

use super::jobs::{HEARTBEATS, IDS, JobState, Operation, PAYLOADS, now_ms, step, steps_of};
use super::{Job, Jobs, busy};
use crate::clock::Budget;
use crate::commit::Approver;
use crate::error::{Error, Kind, Result};
use crate::ledger::{History, Stamped};
use crate::model::pb::job_step::Kind as StepKind;
use crate::model::pb::{JobClaim, JobHeartbeat, JobPayload, JobStep};
use crate::model::{FORMAT_VERSION, Outcome, hashed_name};
use crate::snapshot::Snapshot;
use crate::storage::{State, numbered};

/// GCS allows one write a second to an object.
const SHORTEST_HEARTBEAT_GAP: Duration = Duration::from_secs(1);
/// For the last step, which is written whatever is left of the statement's time.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

/// What a job is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub head: &'a Snapshot,
    /// What it fences.
    pub name: &'a str,
    pub operation: Operation,
    pub user: &'a str,
}

/// A job that this replica runs, and keeps alive.
pub struct Owner {
    pub id: u64,
    jobs: Arc<Jobs>,
    is_upkeep: bool,
    /// Dropping it ends the heartbeats.
    heartbeat: watch::Sender<JobHeartbeat>,
}

fn claim(job_id: u64) -> JobClaim {
    JobClaim { format_version: FORMAT_VERSION, job_id, claim_id: uuid::Uuid::new_v4().to_string() }
}

async fn new_id(state: &State, known: u64) -> Result<u64> {
    let mut id = known;
    loop {
        id = state.tip(IDS, id).await? + 1;
        let ours = claim(id);
        if state.create(&numbered(IDS, id), ours.clone()).await? == ours {
            return Ok(id);
        }
    }
}

/// Ends a job of upkeep that stands in a user's way, as a replica ends one whose owner is silent. One that is
/// already committing is waited for.
async fn push_aside(jobs: &Jobs, mut job: Job) -> Result<Option<Job>> {
    const PAUSE: Duration = Duration::from_millis(50);
    if job.steps == 0 {
        let ended = step(StepKind::NotCommitted, "it gave way to a user's statement");
        jobs.state.create(&numbered(&steps_of(job.id), 1), ended).await?;
    }
    loop {
        match jobs.get(job.id).await? {
            Some(running) if running.state() == JobState::Running => job = running,
            ended => return Ok(ended),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// The fence's next slot, unless a job still holds the name.
async fn free_slot(jobs: &Jobs, fence: &str, subject: Subject<'_>) -> Result<u64> {
    let tip = jobs.state.tip(fence, jobs.fence_tips.get(fence).unwrap_or(0)).await?;
    jobs.fence_tips.insert(fence.into(), tip);
    let claim = if tip > 0 { jobs.state.read::<JobClaim>(&numbered(fence, tip)).await? } else { None };
    let mut holder = if let Some(claim) = claim { jobs.get(claim.job_id).await? } else { None };
    if let Some(job) = holder.take_if(|job| job.is_upkeep() && !job.is_resolved() && !subject.operation.is_upkeep()) {
        holder = push_aside(jobs, job).await?;
    }
    let Some(job) = holder.filter(|job| !job.is_resolved()) else { return Ok(tip + 1) };
    let cure = if job.state() == JobState::Unknown { "RESOLVE it" } else { "wait for it" };
    let state = job.state().name();
    Err(busy(format!("index job {} holds the name '{}' and is {state}; {cure}", job.id, subject.name)))
}

async fn beat(state: Arc<State>, id: u64, mut latest: watch::Receiver<JobHeartbeat>, interval: Duration) {
    loop {
        let heartbeat = JobHeartbeat { time_ms: now_ms(), ..latest.borrow_and_update().clone() };
        let written = tokio::time::timeout(3 * interval, state.overwrite(&numbered(HEARTBEATS, id), &heartbeat)).await;
        if heartbeat.gave_up && matches!(written, Ok(Ok(()))) {
            return;
        }
        let gap = SHORTEST_HEARTBEAT_GAP.min(interval);
        tokio::time::sleep(gap).await;
        if let Ok(Err(_)) = tokio::time::timeout(interval - gap, latest.changed()).await {
            return;
        }
    }
}

async fn check_quota(jobs: &Jobs) -> Result<()> {
    let unresolved = jobs.all().await?.iter().filter(|job| !job.is_resolved() && !job.is_upkeep()).count();
    if unresolved >= jobs.options.max_unresolved {
        return Err(busy(
            "as many index jobs are unresolved as index.max_unresolved allows; wait for them, or RESOLVE the UNKNOWN ones",
        ));
    }
    Ok(())
}

impl Owner {
    pub async fn start(jobs: &Arc<Jobs>, subject: Subject<'_>, budget: &Budget) -> Result<Arc<Self>> {
        let timeline = &subject.head.timeline;
        let table = budget.run(jobs.state.key_in_store(timeline.key(), timeline.store())).await?;
        let fence = format!("fences/{}", hashed_name([table, subject.name.to_lowercase()]));
        let owner = budget.run(async {
            free_slot(jobs, &fence, subject).await?;
            if !subject.operation.is_upkeep() {
                check_quota(jobs).await?;
            }
            Self::register(jobs, subject).await
        });
        let owner = owner.await?;
        let take_fence = async {
            let ours = claim(owner.id);
            while jobs.state.create(&numbered(&fence, free_slot(jobs, &fence, subject).await?), ours.clone()).await?
                != ours
            {}
            Ok(())
        };
        if let Err(error) = budget.run(take_fence).await {
            owner.finish(&Outcome::NotCommitted(error.clone())).await;
            return Err(error);
        }
        Ok(owner)
    }

    async fn register(jobs: &Arc<Jobs>, subject: Subject<'_>) -> Result<Arc<Self>> {
        let known = jobs.unresolved.try_lock().map_or(0, |known| known.last_id);
        let id = new_id(&jobs.state, known).await?;
        let table = subject.head.table();
        let payload = JobPayload {
            format_version: FORMAT_VERSION,
            catalog: table.name.catalog.clone(),
            database: table.name.database.clone(),
            table: table.name.table.clone(),
            branch: subject.head.timeline.branch.clone(),
            index: subject.name.into(),
            operation: subject.operation.name().into(),
            creator: subject.user.into(),
            created_ms: now_ms(),
            location_hash: hashed_name([table.place.location.uri()]),
        };
        jobs.state.create(&numbered(PAYLOADS, id), payload).await?;
        let (heartbeat, latest) =
            watch::channel(JobHeartbeat { format_version: FORMAT_VERSION, ..JobHeartbeat::default() });
        tokio::spawn(beat(jobs.state.clone(), id, latest, jobs.options.lease / 4));
        Ok(Arc::new(Self { id, jobs: jobs.clone(), is_upkeep: subject.operation.is_upkeep(), heartbeat }))
    }

    pub fn report(&self, progress: &str) {
        self.heartbeat.send_modify(|heartbeat| (heartbeat.running, heartbeat.progress) = (true, progress.into()));
    }

    /// Writes the next step. False if another replica, or an operator, has already ended the job.
    async fn append(&self, next: JobStep) -> Result<bool> {
        let state = &self.jobs.state;
        let chain = steps_of(self.id);
        // Each slot up to ours is read: one that we lost to a verdict must stop us for good.
        for slot in 1.. {
            let holder = state.create(&numbered(&chain, slot), next.clone()).await?;
            if holder == next || holder.kind() != StepKind::Committing {
                return Ok(holder == next);
            }
        }
        Ok(false)
    }

    pub async fn finish(&self, outcome: &Outcome<bool>) {
        let last = match outcome {
            Outcome::Committed(true) | Outcome::CommittedNotRefreshed(_) => Some(step(StepKind::Committed, "")),
            Outcome::Committed(false) => Some(step(StepKind::NotCommitted, "there was nothing to change")),
            Outcome::NotCommitted(error) => Some(step(StepKind::NotCommitted, error.message())),
            Outcome::Unknown(_) => None,
        };
        let record = async {
            if let Some(last) = last
                && self.append(last).await.is_ok()
            {
                return;
            }
            // Others may settle the job at once, without waiting for its lease to end.
            self.heartbeat.send_modify(|heartbeat| heartbeat.gave_up = true);
            self.heartbeat.closed().await;
        };
        drop(tokio::time::timeout(FINISH_TIMEOUT.min(self.jobs.options.lease), record).await);
        // For the metrics. Upkeep's jobs are too many to list after each.
        if !self.is_upkeep {
            let jobs = self.jobs.clone();
            tokio::spawn(async move { jobs.all().await.map(drop) });
        }
    }

    /// For a commit that changes the index of this name.
    pub fn approver(self: &Arc<Self>, base: &Snapshot, index: &str) -> Arc<dyn Approver> {
        Arc::new(Committing { owner: self.clone(), base: base.clone(), index: index.into() })
    }
}

fn is_a_users(job: &Job) -> bool {
    !job.is_upkeep()
}

struct Committing {
    owner: Arc<Owner>,
    base: Snapshot,
    index: String,
}

impl Committing {
    async fn segments(&self, snapshot: &Snapshot) -> Result<BTreeSet<uuid::Uuid>> {
        let all = snapshot.dataset().load_indices().await?;
        Ok(all.iter().filter(|segment| segment.name == self.index).map(|segment| segment.uuid).collect())
    }

    /// The commit names the segments that it removes. Lance lets it pass a compaction that gave them other names.
    async fn check_segments(&self, version: u64) -> Result<()> {
        if version == self.base.version() + 1 {
            return Ok(());
        }
        match self.base.timeline.find(Some(version - 1)).await? {
            Some(previous) if self.segments(&previous).await? == self.segments(&self.base).await? => Ok(()),
            _ => Err(Error::new(Kind::WriteConflict, "another commit changed the index")),
        }
    }
}

#[async_trait]
impl Approver for Committing {
    async fn before_attempt(&self, Stamped { version, fingerprint, .. }: Stamped) -> Result<()> {
        self.check_segments(version).await?;
        if self.owner.is_upkeep && self.owner.jobs.at_work_on(&self.base.timeline).await?.iter().any(is_a_users) {
            return Err(busy("it gave way to a user's statement"));
        }
        let Stamped { version: base_version, fingerprint: base_fingerprint, .. } = self.base.stamped();
        if self
            .owner
            .append(JobStep { version, fingerprint, base_version, base_fingerprint, ..step(StepKind::Committing, "") })
            .await?
        {
            Ok(())
        } else if self.owner.is_upkeep {
            Err(busy("another replica or a user's statement ended the job"))
        } else {
            Err(Error::new(
                Kind::IndexRejected,
                "nothing was committed: this replica was silent for too long, and the job was ended",
            ))
        }
    }
}
