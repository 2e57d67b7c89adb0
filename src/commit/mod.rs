//! The only publisher. Whatever becomes of a commit, its outcome is known to be one of four.

mod dropped;
mod durable;
mod guard;
mod turns;
mod watch;

use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{CommitBuilder, WriteDestination};
use lance_select::RowAddrTreeMap;
use tokio_util::task::TaskTracker;

pub use durable::{EarlyWriteback, sync_blobs, sync_refs};
pub use guard::Approver;
pub use turns::{Hold, TableTurn};
pub use watch::{Watch, Watchers};

use crate::auth::Permit;
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::ledger::Ledger;
use crate::metrics::METRICS;
use crate::model::Outcome;
use crate::resources;
use crate::snapshot::{Snapshot, Timeline};
use guard::Guard;
use turns::TableTurns;

/// Among the properties of a version's transaction.
pub const AUTHOR_KEY: &str = "lancegate.author";

/// What a commit builds on.
#[derive(Clone)]
pub struct Commit {
    timeline: Timeline,
    /// None for a table's first version.
    base: Option<Snapshot>,
    /// Any other commit since `base` is a conflict, even one that Lance could rebase over.
    exclusive: bool,
    /// For an exclusive commit: a version after `base` that it was checked against, and may follow.
    last_seen: Option<u64>,
    /// It was prepared for the fields of `base`, and brings none of its own.
    relies_on_fields: bool,
    /// None for the holder of its permit.
    authors: Option<String>,
    approver: Option<Arc<dyn Approver>>,
}

impl Commit {
    pub fn after(base: &Snapshot) -> Self {
        Self {
            timeline: base.timeline.clone(),
            base: Some(base.clone()),
            exclusive: false,
            last_seen: None,
            relies_on_fields: true,
            authors: None,
            approver: None,
        }
    }

    pub fn first(timeline: &Timeline) -> Self {
        Self {
            timeline: timeline.clone(),
            base: None,
            exclusive: true,
            last_seen: None,
            relies_on_fields: false,
            authors: None,
            approver: None,
        }
    }

    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    pub fn right_after(self, seen: &Snapshot) -> Self {
        Self { exclusive: true, last_seen: Some(seen.version()), ..self }
    }

    /// For a commit that several callers share.
    pub fn by(self, authors: String) -> Self {
        Self { authors: Some(authors), ..self }
    }

    pub fn gated(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }
}

/// Publishes commits in tasks that outlive their clients.
pub struct Committer {
    ledger: Arc<Ledger>,
    /// Commits outlive their callers, and shutdown waits for them.
    pub tasks: TaskTracker,
    pub turns: TableTurns,
    pub watchers: Watchers,
}

impl<T> Outcome<T> {
    /// For a caller to whom a commit that landed is a success, whatever followed.
    pub fn landed(self) -> Result<Option<T>> {
        match self {
            Self::Committed(value) => Ok(Some(value)),
            Self::CommittedNotRefreshed(error) => {
                tracing::warn!(error = error.in_full(), "the work after a commit failed");
                Ok(None)
            }
            Self::NotCommitted(error) => Err(error),
            Self::Unknown(error) => Err(unknown(error)),
        }
    }
}

pub fn unknown(error: Error) -> Error {
    error
        .with_kind(Kind::WriteOutcomeUnknown)
        .context("the outcome is unknown: the change may or may not have been committed, so check before you repeat it")
}

impl Committer {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, tasks: TaskTracker::new(), turns: TableTurns::new(), watchers: Watchers::default() }
    }

    /// Runs one of Lance's operations on the base version. Whatever it commits passes through the guard.
    pub async fn operate<T, F>(
        &self,
        permit: &Permit,
        commit: Commit,
        budget: &Budget,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> Outcome<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let base = commit.base.clone();
        let work = |guard: Arc<Guard>| async move {
            let base = base.ok_or_else(|| Error::internal("an operation on no version"))?;
            work(base.for_commit(Some(guard)).await?).await
        };
        self.run(permit, commit, budget, work).await
    }

    /// Publishes a change whose files are written. `affected` are the rows that it deletes or rewrites.
    /// The outcome holds the new version.
    pub async fn publish(
        &self,
        permit: &Permit,
        commit: Commit,
        budget: &Budget,
        transaction: Transaction,
        affected: Option<RowAddrTreeMap>,
    ) -> Outcome<u64> {
        let relies_on_fields =
            !matches!(transaction.operation, Operation::Overwrite { .. } | Operation::Restore { .. });
        let commit = Commit { relies_on_fields, ..commit };
        let work = |dataset: Dataset| async move {
            let builder = configured(CommitBuilder::new(Arc::new(dataset)));
            affected
                .into_iter()
                .fold(builder, CommitBuilder::with_affected_rows)
                .execute(transaction)
                .await
                .map(|dataset| dataset.manifest().version)
                .map_err(Error::from)
        };
        self.operate(permit, commit, budget, work).await
    }

    /// Takes so many fragment ids, which changes no row. Returns the first.
    pub async fn reserve_fragments(
        &self,
        permit: &Permit,
        base: &Snapshot,
        budget: &Budget,
        count: u32,
    ) -> Result<u64> {
        let transaction = Transaction::new(base.version(), Operation::ReserveFragments { num_fragments: count }, None);
        let reserve = |dataset: Dataset| async move {
            let reserved = configured(CommitBuilder::new(Arc::new(dataset))).execute(transaction).await?;
            Ok(reserved.manifest().max_fragment_id)
        };
        let last = self.operate(permit, Commit::after(base), budget, reserve).await.landed()?.flatten();
        last.map(|last| u64::from(last + 1 - count)).ok_or_else(|| Error::internal("no fragment id was reserved"))
    }

    pub async fn publish_first(
        &self,
        permit: &Permit,
        timeline: &Timeline,
        budget: &Budget,
        transaction: Transaction,
        stable_row_ids: bool,
    ) -> Outcome<()> {
        let own = timeline.clone();
        let work = move |guard: Arc<Guard>| async move {
            configured(CommitBuilder::new(WriteDestination::Uri(own.place.location.uri())))
                .with_store_params(own.place.params.clone())
                .with_session(own.session_for_writing())
                .with_commit_handler(Arc::new(own.handler(Some(guard))))
                .use_stable_row_ids(stable_row_ids)
                .enable_v2_manifest_paths(true)
                .execute(transaction)
                .await?;
            Ok(())
        };
        self.run(permit, Commit::first(timeline), budget, work).await
    }

    async fn run<T, F>(
        &self,
        permit: &Permit,
        mut commit: Commit,
        budget: &Budget,
        work: impl FnOnce(Arc<Guard>) -> F,
    ) -> Outcome<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        if let Err(error) = permit.check(&commit.timeline.table.name, true) {
            return Outcome::NotCommitted(error);
        }
        if let Err(error) = budget.run(check_store(&commit.timeline)).await {
            return Outcome::NotCommitted(error);
        }
        commit.authors.get_or_insert_with(|| permit.holder().into());
        let watchers = self.watchers.clone();
        let table = commit.timeline.clone();
        let guard = Arc::new(Guard::new(commit, self.ledger.clone()));
        let budget = budget.clone();
        let work = work(guard.clone()).boxed();
        let conclude = async move {
            let result = budget.run(work).await;
            let outcome = guard.outcome(result, &budget).await;
            METRICS.commits.with_label_values(&[outcome.label()]).inc();
            watchers.nudge(&table);
            outcome
        };
        let task = self.tasks.spawn(resources::inherited(conclude));
        task.await.unwrap_or_else(|error| Outcome::Unknown(error.into()))
    }

    /// For a change that is no commit, such as a tag. If it fails on the way, `took_effect` may still prove it done.
    pub async fn apply(
        &self,
        budget: &Budget,
        change: impl Future<Output = Result<()>> + Send,
        took_effect: impl Future<Output = Result<bool>> + Send,
    ) -> Result<()> {
        let _running = self.tasks.token();
        match budget.run(change).await {
            Err(error)
                if matches!(
                    error.kind(),
                    Kind::Storage
                        | Kind::Timeout
                        | Kind::Cancelled
                        | Kind::ShuttingDown
                        | Kind::Unauthenticated
                        | Kind::WriteOutcomeUnknown
                        | Kind::Internal
                ) =>
            {
                match budget.run(took_effect).await {
                    Ok(true) => Ok(()),
                    _ if error.kind() == Kind::WriteOutcomeUnknown => Err(error),
                    _ => Err(unknown(error)),
                }
            }
            result => result,
        }
    }
}

/// Refuses a store that would let two writers take one version. A namespace that manages versions decides itself.
pub async fn check_store(timeline: &Timeline) -> Result<()> {
    if timeline.table.managed.is_some() { Ok(()) } else { timeline.table.place.check_create_if_absent().await }
}

/// Cleanup is `VACUUM`'s alone, since it seals the ledger first. The budget is the only time limit.
fn configured(builder: CommitBuilder<'_>) -> CommitBuilder<'_> {
    builder.with_skip_auto_cleanup(true).with_timeout(None)
}
