//! Index jobs as every replica sees them, worked out from their records in the shared state.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

use super::Options;
use crate::auth::Admin;
use crate::catalog::Catalogs;
use crate::error::{Error, Kind, Result};
use crate::metrics::METRICS;
use crate::model::pb::job_step::Kind as StepKind;
use crate::model::pb::{JobHeartbeat, JobPayload, JobStep, PinnedVersion};
use crate::model::{FORMAT_VERSION, TableName};
use crate::snapshot::{Snapshots, Timeline};
use crate::storage::{Record, State, numbered};

pub const IDS: &str = "jobs/ids";
pub const PAYLOADS: &str = "jobs/payloads";
pub const HEARTBEATS: &str = "jobs/heartbeats";
const REMOVED_PER_SWEEP: usize = 1000;
/// A busy table has a job of upkeep every few seconds.
const UPKEEP_RETENTION: Duration = Duration::from_secs(15 * 60);

/// What a job does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Create,
    Replace,
    Drop,
    Optimize,
    Compact,
    Refresh,
    Retrain,
}

impl Operation {
    const OF_UPKEEP: [Self; 3] = [Self::Compact, Self::Refresh, Self::Retrain];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Replace => "REPLACE",
            Self::Drop => "DROP",
            Self::Optimize => "OPTIMIZE",
            Self::Compact => "COMPACT",
            Self::Refresh => "REFRESH",
            Self::Retrain => "RETRAIN",
        }
    }

    pub fn is_upkeep(self) -> bool {
        Self::OF_UPKEEP.contains(&self)
    }
}

/// A job's state as users see it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Pending,
    Running,
    Committed,
    NotCommitted,
    Unknown,
}

impl JobState {
    const ALL: [Self; 5] = [Self::Pending, Self::Running, Self::Committed, Self::NotCommitted, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Running => "RUNNING",
            Self::Committed => "COMMITTED",
            Self::NotCommitted => "NOT_COMMITTED",
            Self::Unknown => "UNKNOWN",
        }
    }
}

pub fn steps_of(id: u64) -> String {
    numbered("jobs/steps", id)
}

pub fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

pub fn step(kind: StepKind, message: &str) -> JobStep {
    JobStep {
        format_version: FORMAT_VERSION,
        kind: kind.into(),
        time_ms: now_ms(),
        message: message.into(),
        ..JobStep::default()
    }
}

/// One change of an index, as its records tell it.
#[derive(Clone, Default)]
pub struct Job {
    pub id: u64,
    pub payload: JobPayload,
    pub last: Option<JobStep>,
    pub(super) steps: u64,
    /// While its owner is at work on it.
    pub heartbeat: Option<JobHeartbeat>,
    /// One of its records cannot be read.
    pub is_damaged: bool,
}

impl Job {
    pub fn table(&self) -> TableName {
        TableName::new(&self.payload.catalog, &self.payload.database, &self.payload.table)
    }

    pub fn is_upkeep(&self) -> bool {
        Operation::OF_UPKEEP.iter().any(|operation| operation.name() == self.payload.operation)
    }

    pub fn release(&self) -> Option<&JobStep> {
        self.last.as_ref().filter(|last| last.kind() == StepKind::ForceReleased)
    }

    /// It no longer holds its fence.
    pub fn is_resolved(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.kind() != StepKind::Committing)
    }

    /// Its last step, once the versions that would prove its outcome are gone. Nobody waits to hear how upkeep
    /// ended, and its fence would stop the upkeep of every later table in that place. A user's job is left to an operator.
    fn once_unprovable(&self) -> Option<JobStep> {
        let note = "its table was dropped, or the versions that would tell its outcome were cleaned up";
        let actor = self.payload.creator.clone();
        self.is_upkeep().then(|| JobStep { actor, ..step(StepKind::ForceReleased, note) })
    }

    pub fn state(&self) -> JobState {
        match (self.last.as_ref().map(JobStep::kind), &self.heartbeat) {
            (Some(StepKind::Committed), _) => JobState::Committed,
            (Some(StepKind::NotCommitted), _) => JobState::NotCommitted,
            (Some(StepKind::Committing), Some(_)) => JobState::Running,
            (None, Some(heartbeat)) if heartbeat.running => JobState::Running,
            (None, Some(_)) => JobState::Pending,
            _ => JobState::Unknown,
        }
    }
}

/// The jobs that were unresolved when this replica last looked.
#[derive(Default)]
pub(super) struct Unresolved {
    /// No later job has been seen.
    pub last_id: u64,
    ids: Vec<u64>,
}

/// The index jobs of all replicas.
pub struct Jobs {
    pub options: Options,
    pub(super) state: Arc<State>,
    catalogs: Arc<Catalogs>,
    snapshots: Arc<Snapshots>,
    /// A resolved job never changes.
    resolved: moka::sync::Cache<u64, Job>,
    pub(super) unresolved: tokio::sync::Mutex<Unresolved>,
    /// A slot of each fence that is known to be taken.
    pub(super) fence_tips: moka::sync::Cache<String, u64>,
}

impl Jobs {
    pub fn new(options: Options, state: Arc<State>, catalogs: Arc<Catalogs>, snapshots: Arc<Snapshots>) -> Arc<Self> {
        Arc::new(Self {
            options,
            state,
            catalogs,
            snapshots,
            resolved: moka::sync::Cache::new(50_000),
            unresolved: Default::default(),
            fence_tips: moka::sync::Cache::new(10_000),
        })
    }

    async fn record<R: Record>(&self, key: String, is_damaged: &mut bool) -> Result<Option<R>> {
        match self.state.read(&key).await {
            Err(error) if error.kind() == Kind::CorruptData => {
                *is_damaged = true;
                Ok(None)
            }
            record => record,
        }
    }

    /// The job as its records stand. None if it has no payload, which retention removes.
    async fn read(&self, id: u64) -> Result<Option<Job>> {
        let mut job = Job { id, ..Job::default() };
        match self.record(numbered(PAYLOADS, id), &mut job.is_damaged).await? {
            None if !job.is_damaged => return Ok(None),
            payload => job.payload = payload.unwrap_or_default(),
        }
        // Read before the steps: an owner stops its heartbeat only after its last step.
        let heartbeat: Option<JobHeartbeat> = self.record(numbered(HEARTBEATS, id), &mut false).await?;
        let heartbeat =
            heartbeat.unwrap_or(JobHeartbeat { time_ms: job.payload.created_ms, ..JobHeartbeat::default() });
        job.steps = self.state.tip(&steps_of(id), 0).await?;
        if job.steps > 0 {
            job.last = self.record(numbered(&steps_of(id), job.steps), &mut job.is_damaged).await?;
        }
        let is_fresh = now_ms().saturating_sub(heartbeat.time_ms) < self.options.lease.as_millis() as i64;
        job.heartbeat = (is_fresh && !heartbeat.gave_up && !job.is_resolved()).then_some(heartbeat);
        Ok(Some(job))
    }

    /// The dataset that a job was about. None if that is certainly gone.
    pub(super) async fn timeline(&self, job: &Job) -> Result<Option<Timeline>> {
        let Some(catalog) = self.catalogs.stored(&job.payload.catalog).await? else { return Ok(None) };
        let table = catalog.backend.locate(&job.table()).await?;
        let Some(table) =
            table.filter(|table| crate::model::hashed_name([table.place.location.uri()]) == job.payload.location_hash)
        else {
            return Ok(None);
        };
        self.snapshots
            .timeline(&Admin::server().permit(&table.name), table)?
            .on(job.payload.branch.as_deref())
            .map(Some)
    }

    /// What is provable of a job whose owner is silent.
    async fn verdict(&self, job: &Job) -> Result<Option<JobStep>> {
        let Some(attempt) = &job.last else {
            return Ok((job.steps == 0)
                .then(|| step(StepKind::NotCommitted, "its replica went silent before it began to commit")));
        };
        let Some(timeline) = self.timeline(job).await? else { return Ok(job.once_unprovable()) };
        let holder = timeline.find(Some(attempt.version)).await?;
        if holder.as_ref().is_some_and(|holder| holder.stamped().fingerprint == attempt.fingerprint) {
            return Ok(Some(JobStep { version: attempt.version, ..step(StepKind::Committed, "") }));
        }
        let base =
            PinnedVersion { version: attempt.base_version, fingerprint: attempt.base_fingerprint, time_ms: None };
        if timeline.find_pinned(&base).await?.is_none() {
            return Ok(job.once_unprovable());
        }
        Ok(holder.map(|_| step(StepKind::NotCommitted, "another commit took its version")))
    }

    /// The job, settled first if its owner is silent and the outcome can be proved.
    pub async fn get(&self, id: u64) -> Result<Option<Job>> {
        let Some(job) = self.read(id).await? else { return Ok(None) };
        if job.is_resolved() || job.heartbeat.is_some() {
            return Ok(Some(job));
        }
        // The owner's next step competes for this slot, and whoever loses abides by the other's.
        let Ok(Some(verdict)) = self.verdict(&job).await else { return Ok(Some(job)) };
        self.state.create(&numbered(&steps_of(id), job.steps + 1), verdict).await?;
        self.read(id).await
    }

    pub async fn all(&self) -> Result<Vec<Job>> {
        if !self.state.is_configured() {
            return Ok(Vec::new());
        }
        let get = |id| async move {
            if let Some(job) = self.resolved.get(&id) {
                return Ok::<_, Error>(Some(job));
            }
            let job = self.get(id).await?;
            job.iter()
                .filter(|job| job.is_resolved() && !job.is_damaged)
                .for_each(|job| self.resolved.insert(id, job.clone()));
            Ok(job)
        };
        let jobs: Vec<_> =
            futures::stream::iter(self.state.numbers(PAYLOADS).await?).map(get).buffered(16).try_collect().await?;
        let jobs: Vec<_> = jobs.into_iter().flatten().collect();
        for state in JobState::ALL {
            // A released job needs nobody's attention.
            let count = jobs.iter().filter(|job| job.state() == state && job.release().is_none()).count();
            METRICS.index_jobs.with_label_values(&[state.name()]).set(count as i64);
        }
        Ok(jobs)
    }

    /// The pending and running jobs on this branch. It reads only those that are new or were unresolved.
    pub async fn at_work_on(&self, timeline: &Timeline) -> Result<Vec<Job>> {
        if !self.state.is_configured() {
            return Ok(Vec::new());
        }
        let mut known = self.unresolved.lock().await;
        let last_id = self.state.tip(IDS, known.last_id).await?;
        let mut jobs = if last_id - known.last_id > 100 {
            self.all().await?
        } else {
            let ids: Vec<_> = known.ids.iter().copied().chain(known.last_id + 1..=last_id).collect();
            let found: Vec<_> = futures::stream::iter(ids).map(|id| self.get(id)).buffered(16).try_collect().await?;
            found.into_iter().flatten().collect()
        };
        // A job takes its id before it writes its payload, so one that has none yet is sought again.
        let last_id = jobs.iter().map(|job| job.id).fold(known.last_id.max(last_id.saturating_sub(4)), u64::max);
        jobs.retain(|job| job.heartbeat.is_some());
        *known = Unresolved { last_id, ids: jobs.iter().map(|job| job.id).collect() };
        let location = crate::model::hashed_name([timeline.table.place.location.uri()]);
        jobs.retain(|job| job.payload.location_hash == location && job.payload.branch == timeline.branch);
        Ok(jobs)
    }

    /// Settles what can be, and removes the payloads of jobs that were resolved long ago. Ids, fences and steps stay:
    /// deleting a numbered record would open its slot to a writer that had stalled.
    pub async fn sweep(&self) -> Result<()> {
        let is_old = |job: &&Job| {
            let retention = self.options.retention.min(if job.is_upkeep() { UPKEEP_RETENTION } else { Duration::MAX });
            let cutoff = now_ms().saturating_sub(retention.as_millis() as i64);
            job.is_resolved() && !job.is_damaged && job.last.as_ref().is_some_and(|last| last.time_ms < cutoff)
        };
        let old: Vec<_> = self.all().await?.iter().filter(is_old).map(|job| job.id).take(REMOVED_PER_SWEEP).collect();
        for id in old {
            // Read afresh, since a record may have been damaged after it was cached.
            if self.read(id).await?.is_some_and(|job| !job.is_damaged) {
                self.state.delete(&numbered(HEARTBEATS, id)).await?;
                self.state.delete(&numbered(PAYLOADS, id)).await?;
            }
            self.resolved.invalidate(&id);
        }
        Ok(())
    }
}
