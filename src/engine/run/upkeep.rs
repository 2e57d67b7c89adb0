//! One look at a table, and the steps of upkeep that are due. Each step is a call of its own, in the name `upkeep`.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::attempt::Attempt;
use super::context::Run;
use super::indexes::may_change_indexes;
use crate::activity::Call;
use crate::auth::{Permit, Principal, Right};
use crate::commit::unknown;
use crate::engine::chores::Chore;
use crate::engine::parts::Parts;
use crate::error::{Error, Kind, Result};
use crate::index::{self, Change, Due, JobOperation, Owner, Request, Subject};
use crate::metrics::METRICS;
use crate::model::pb::UpkeepReport;
use crate::model::{Name, Outcome, Pace, Settings, TableBranch};
use crate::read::{IndexInfo, IndexKind, indexes_of};
use crate::snapshot::{Snapshot, Timeline};
use crate::write::{Compacted, Compaction, Extent, Properties, expired_versions, small_fragments};

/// The fence of a table's compactions. No user's index can have this name.
const COMPACTION: &str = "__compaction";
const AFTER_FAILURE: Duration = Duration::from_secs(60);
const AFTER_YIELDING: Duration = Duration::from_secs(1);
const LONGEST_VACUUM_PAUSE: Duration = Duration::from_secs(3600);

/// Why a table is looked at.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub pace: Pace,
    /// This replica has written to it.
    pub is_written: bool,
    /// The shared state lists it as one to watch.
    pub is_listed: bool,
}

/// What a look found.
#[derive(Default)]
pub struct Findings {
    /// A step changed the table, so another may be due now.
    pub has_changed: bool,
    /// When something that had to wait is due.
    pub later: Option<Duration>,
    /// Its properties ask for upkeep, whoever writes to it.
    pub is_watched: bool,
    pub small_fragments: usize,
    pub unindexed_rows: usize,
}

/// What is to be done to one version.
enum Step {
    Compact(Compaction),
    Index { index: Arc<IndexInfo>, change: Change, trained_rows: usize },
    Vacuum(Duration),
}

struct Look<'a> {
    parts: &'a Arc<Parts>,
    table: &'a TableBranch,
    principal: Arc<Principal>,
    permit: Permit,
    head: Snapshot,
    pace: Pace,
    findings: Findings,
}

/// After a table was made, put back or given other properties: tells upkeep on all replicas if it is one to watch.
pub async fn announce(parts: &Parts, table: &Timeline) {
    let announce = async {
        if Properties::of(&table.head().await?).is_watched() {
            parts.recent_writes.add(table, 0);
            parts.sources.jobs.set_watched(&table.by_name(), true).await?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = announce.await {
        tracing::warn!(error = error.in_full(), "other replicas could not be told to watch a table");
    }
}

pub async fn keep_up(parts: &Arc<Parts>, table: &TableBranch, occasion: Occasion) -> Result<Findings> {
    let Occasion { pace, is_written, is_listed } = occasion;
    let principal = Arc::new(Principal::upkeep());
    let permit = principal.permit(&table.table, Right::Alter)?;
    let catalog = parts.sources.catalogs.stored(&table.table.catalog).await?;
    // Another replica may have the catalog, and may write to it.
    let Some(catalog) = catalog.filter(|catalog| catalog.check_writable().is_ok()) else {
        return Ok(Findings::default());
    };
    let head = match catalog.backend.locate(&table.table).await? {
        Some(found) => {
            parts.sources.snapshots.timeline(&permit, found)?.on(table.branch.as_deref())?.find(None).await?
        }
        None => None,
    };
    if is_listed && !head.as_ref().is_some_and(|head| Properties::of(head).is_watched()) {
        parts.sources.jobs.set_watched(table, false).await?;
    }
    let Some(head) = head else { return Ok(Findings::default()) };
    let properties = Properties::of(&head);
    if properties.upkeep == Some(false) {
        return Ok(Findings::default());
    }
    let findings = Findings { is_watched: properties.is_watched(), ..Findings::default() };
    let mut look = Look { parts, table, principal, permit, head, pace, findings };
    if properties.upkeep.unwrap_or(is_written) {
        look.compact().boxed().await?;
        look.refresh_indexes().boxed().await?;
        look.findings.small_fragments = small_fragments(&look.head);
    }
    if let Some(retention) = properties.retain {
        look.vacuum(retention.max(parts.sources.limits.min_vacuum_retention)).boxed().await?;
    }
    Ok(look.findings)
}

impl Look<'_> {
    fn come_back(&mut self, pause: Duration) {
        self.findings.later = Some(self.findings.later.map_or(pause, |sooner| sooner.min(pause)));
    }

    fn is_put_off(&mut self, chore: &Chore) -> bool {
        self.parts.chores.time_left(self.table, chore).map(|left| self.come_back(left)).is_some()
    }

    async fn compact(&mut self) -> Result<()> {
        if self.is_put_off(&Chore::Compact) {
            return Ok(());
        }
        let memory_bytes = self.parts.indexer.workers.memory_bytes;
        match Compaction::plan(&self.head, Extent::Tiers(self.pace), &self.parts.sources.reader, memory_bytes).await {
            Ok(Some(compaction)) => self.take(Chore::Compact, Step::Compact(compaction)).await,
            Ok(None) => Ok(()),
            Err(error) => self.conclude(Chore::Compact, Err(error), None).await,
        }
    }

    async fn refresh_indexes(&mut self) -> Result<()> {
        if !may_change_indexes(self.parts, &self.head) {
            return Ok(());
        }
        for index in indexes_of(&self.head).await?.iter() {
            let chore = Chore::Index(index.name.clone());
            let unindexed = index.unindexed(&self.head).rows;
            self.findings.unindexed_rows += unindexed;
            if unindexed == 0 || self.is_put_off(&chore) {
                continue;
            }
            let trained_rows = self.trained_rows(index, self.head.live_rows().saturating_sub(unindexed)).await;
            match index::due(index, &self.head, self.pace, trained_rows) {
                Due::Later(pause) => self.come_back(pause),
                Due::Now(change) => {
                    self.take(chore, Step::Index { index: index.clone(), change, trained_rows }).await?
                }
            }
        }
        Ok(())
    }

    /// Lance does not record them. Until upkeep has refreshed an index, they are taken to be those that it covers.
    async fn trained_rows(&self, index: &IndexInfo, covered: usize) -> usize {
        if index.kind != IndexKind::Vector {
            return covered;
        }
        let report = self.parts.sources.jobs.last_upkeep(self.table).await.ok().flatten().unwrap_or_default();
        report.trained_rows.get(&index.name).map_or(covered, |rows| covered.min(*rows as usize))
    }

    async fn vacuum(&mut self, retention: Duration) -> Result<()> {
        if self.is_put_off(&Chore::Vacuum) {
            return Ok(());
        }
        // It reads every manifest, so a busy table gets it only ten times in a retention.
        let pause = (retention / 10).clamp(AFTER_YIELDING, LONGEST_VACUUM_PAUSE);
        self.parts.chores.put_off(self.table, Chore::Vacuum, pause);
        if expired_versions(&self.head, retention).await?.is_empty() {
            return Ok(());
        }
        self.take(Chore::Vacuum, Step::Vacuum(retention)).await
    }

    async fn take(&mut self, chore: Chore, step: Step) -> Result<()> {
        let Self { parts, table, .. } = *self;
        // Whoever has a job on the table would lose its work to ours, or is doing the same.
        if chore != Chore::Vacuum && !parts.sources.jobs.at_work_on(&self.head.timeline).await?.is_empty() {
            self.come_back(AFTER_YIELDING);
            return Ok(());
        }
        let (verb, trained) = match &step {
            Step::Compact(_) => ("compact", None),
            Step::Index { change: Change::Retrain, .. } => ("retrain", Some(self.head.live_rows())),
            Step::Index { index, trained_rows, .. } => {
                ("refresh", (index.kind == IndexKind::Vector).then_some(*trained_rows))
            }
            Step::Vacuum(_) => ("vacuum", None),
        };
        let query_id = format!("{:016x}", rand::random::<u64>());
        let call = Call { principal: self.principal.clone(), settings: Settings::default(), query_id, deadline: None };
        let activity = parts.sources.activities.begin(&call, "upkeep", verb);
        activity.exempt();
        activity.add_pin(&self.head);
        parts.chores.begin(table, &activity.budget);
        let result = self.carry_out(Run { parts, call: &call, activity: &activity }, step).boxed().await;
        parts.chores.end(table);
        activity.end(result.as_ref().map(drop));
        self.conclude(chore, result, trained).await
    }

    /// What it did, in words. None if there was nothing to do after all.
    async fn carry_out(&self, run: Run<'_>, step: Step) -> Result<Option<String>> {
        let context = run.context(Some(&[]));
        let attempt = Attempt::new(run, &context);
        let Self { head, permit, .. } = self;
        Ok(match step {
            Step::Compact(compaction) => {
                let Compacted { fragments_removed, fragments_added } =
                    self.compact_in_job(&attempt, compaction).await?;
                (fragments_removed > 0).then(|| format!("rewrote {fragments_removed} fragments as {fragments_added}"))
            }
            Step::Index { index, change, .. } => {
                let done = if matches!(change, Change::Retrain) { "retrained" } else { "refreshed" };
                let name = Name::exact(&index.name);
                let request = Request { permit: permit.clone(), head: head.clone(), name, change, is_upkeep: true };
                let has_changed = run.parts.indexer.run(request, &run.activity.budget).await?;
                has_changed.then(|| format!("{done} the index '{}'", index.name))
            }
            Step::Vacuum(retention) => {
                let clones = attempt.clones_of(head.table());
                let (versions, _) = attempt.writer(permit).vacuum(head, retention, false, clones).await?;
                (versions > 0).then(|| format!("removed {versions} versions"))
            }
        })
    }

    /// The job keeps other replicas from doing the same work. Without one, they would only waste it.
    async fn compact_in_job(&self, attempt: &Attempt<'_>, compaction: Compaction) -> Result<Compacted> {
        let Self { parts, head, permit, .. } = self;
        let subject = Subject { head, name: COMPACTION, operation: JobOperation::Compact, user: permit.holder() };
        let mut owner = None;
        if parts.has_state {
            match Owner::start(&parts.sources.jobs, subject, &attempt.run.activity.budget).await {
                // The state cannot be written.
                Err(error) if error.kind() == Kind::FailedPrecondition => {}
                started => owner = Some(started?),
            }
        }
        owner.iter().for_each(|owner| owner.report("rewriting"));
        let approver = owner.as_ref().map(|owner| owner.approver(head, COMPACTION));
        let outcome = attempt.writer(permit).compact(compaction, &parts.indexer.workers, approver).await;
        if let Some(owner) = owner {
            owner.finish(&outcome.clone().map(|compacted| compacted.fragments_removed > 0)).await;
        }
        match outcome {
            Outcome::Committed(compacted) => Ok(compacted),
            Outcome::NotCommitted(error) | Outcome::CommittedNotRefreshed(error) => Err(error),
            Outcome::Unknown(error) => Err(unknown(error)),
        }
    }

    async fn conclude(&mut self, chore: Chore, result: Result<Option<String>>, trained: Option<usize>) -> Result<()> {
        let count = |outcome| METRICS.upkeep_steps.with_label_values(&[outcome]).inc();
        match result {
            Ok(None) => {}
            Ok(Some(done)) => {
                count("done");
                self.findings.has_changed = true;
                self.report(done, &chore, trained).await;
                self.head = self.head.timeline.head().await?;
            }
            Err(error)
                if matches!(
                    error.kind(),
                    Kind::WriteConflict | Kind::IndexBusy | Kind::Cancelled | Kind::ShuttingDown
                ) =>
            {
                count("yielded");
                self.parts.chores.put_off(self.table, chore, AFTER_YIELDING);
                self.come_back(AFTER_YIELDING);
            }
            Err(error) => {
                count("failed");
                tracing::warn!(table = ?self.table.table.to_string(), error = error.in_full(), "upkeep failed");
                self.report(format!("failed: {}", error.message()), &chore, None).await;
                self.parts.chores.put_off(self.table, chore, AFTER_FAILURE);
                self.come_back(AFTER_FAILURE);
            }
        }
        Ok(())
    }

    async fn report(&self, outcome: String, chore: &Chore, trained: Option<usize>) {
        let jobs = &self.parts.sources.jobs;
        let write = async {
            let mut report = UpkeepReport { outcome, ..jobs.last_upkeep(self.table).await?.unwrap_or_default() };
            if let (Chore::Index(name), Some(rows)) = (chore, trained) {
                report.trained_rows.insert(name.clone(), rows as u64);
            }
            jobs.report_upkeep(self.table, report).await
        };
        if let Err(error) = write.await {
            tracing::debug!(error = error.in_full(), "upkeep's report could not be written");
        }
    }
}

/// Removes the dropped tables whose time is up, in every warehouse that can be written.
pub async fn empty_trash(parts: &Parts) -> Result<()> {
    let mut result = Ok(());
    for catalog in parts.sources.catalogs.visible(&Principal::upkeep()).await? {
        let remove = async {
            let Some(trash) = catalog.backend.trash().await? else { return Ok(()) };
            trash.remove_expired(parts.sources.limits.min_vacuum_retention).await
        };
        if catalog.check_writable().is_ok() {
            result = remove.await.and(result);
        }
    }
    result
}
