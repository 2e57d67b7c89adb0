//! Which versions a time window holds. The ledger defines commit time; `docs/architecture.md` gives the protocol.

mod chain;
mod in_flight;
mod seal;
#[cfg(test)]
mod simulation;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use in_flight::{InFlight, Status};

use crate::clock::Clock;
use crate::error::{Error, Kind, Result};
use crate::metrics::METRICS;
use crate::model::pb::{Seal, SealedVersion};
use crate::storage::StoreName;
use chain::{Chains, SealStore};
use in_flight::Registry;

/// A version with the time that its writer gave it.
#[derive(Clone, Copy, Debug)]
pub struct Stamped {
    pub version: u64,
    pub fingerprint: u64,
    pub stamp_ms: i64,
}

/// The versions of one branch of one dataset.
#[async_trait]
pub trait History: Send + Sync {
    /// The same on every replica, and safe in a path.
    fn key(&self) -> &str;

    /// Where the key alone does not tell it from a dataset in another store.
    fn store(&self) -> Option<StoreName> {
        None
    }

    /// Those that exist now, from `version` on, in order. Never from a cache.
    async fn since(&self, version: u64) -> Result<Vec<Stamped>>;

    /// 1, or where the branch was forked.
    async fn first_version(&self) -> Result<u64>;
}

/// What the ledger says of a window.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    /// The last version before the window. None is the empty table.
    pub start: Option<SealedVersion>,
    /// The last version in or before it; for a window with no end, the last that is sealed.
    pub end: Option<SealedVersion>,
    /// Those after `start`, up to `end`, if they were asked for.
    pub steps: Vec<SealedVersion>,
}

/// Says which versions a window of time holds.
pub struct Ledger {
    chains: Chains,
    registry: Arc<Registry>,
    clock: Arc<dyn Clock>,
    margin_ms: i64,
}

pub fn expired(problem: impl std::fmt::Display) -> Error {
    METRICS.window_refusals.with_label_values(&["EXPIRED"]).inc();
    Error::new(
        Kind::WindowExpired,
        format!("the window has expired: {problem}; start again with a window that has no start"),
    )
}

/// Why a window cannot be given yet.
enum Refusal {
    Recovering,
    EndIsAhead,
    WaitedTooLong,
}

impl Ledger {
    pub fn new(store: Arc<dyn SealStore>, clock: Arc<dyn Clock>, margin_ms: i64) -> Self {
        Self { chains: Chains::new(store), registry: Registry::new(clock.clone(), margin_ms).into(), clock, margin_ms }
    }

    /// Stamps a commit and holds back its table's windows until the guard is dropped.
    pub fn begin_commit(&self, key: &str) -> InFlight {
        self.registry.begin(key)
    }

    pub fn status(&self) -> Status {
        self.registry.status()
    }

    fn refusal(&self, why: Refusal, end_ms: i64, timeout: Duration) -> Error {
        let (reason, kind) = match why {
            Refusal::Recovering => ("TSO_RECOVERING", Kind::WindowNotReady),
            Refusal::EndIsAhead => ("END_AFTER_CURRENT_TSO", Kind::WindowNotReady),
            Refusal::WaitedTooLong => ("VISIBLE_WAIT_TIMEOUT", Kind::VisibleWaitTimeout),
        };
        METRICS.window_refusals.with_label_values(&[reason]).inc();
        let Status { current_tso, committed_tso, .. } = self.status();
        Error::new(
            kind,
            format!(
                "reason={reason}, requestedEndTimestampMs={end_ms}, currentTSO={current_tso}, \
                 currentTSOPhysicalTimeMs={}, committedTSO={committed_tso}, committedTSOPhysicalTimeMs={}, \
                 retryAfterMs={}, timeoutMs={}",
                Status::physical(current_tso),
                Status::physical(committed_tso),
                Kind::RETRY_AFTER_MS,
                timeout.as_millis(),
            ),
        )
    }

    /// The window `[start, end)`, complete and the same forever, or a refusal.
    pub async fn resolve(
        &self,
        history: &dyn History,
        (start, end): (Option<i64>, Option<i64>),
        with_steps: bool,
        timeout: Duration,
    ) -> Result<Resolved> {
        let Some(needed) = end.or(start) else { return Ok(Resolved::default()) };
        let recovering = |error: Error| match error.kind() {
            Kind::Storage => self.refusal(Refusal::Recovering, needed, timeout).caused_by(error.in_full()),
            _ => error,
        };
        let key = self.chains.store.key_of(history).await.map_err(recovering)?;
        let tip = self.seal_until(history, &key, needed, timeout, &recovering).await?;
        self.chains.window(&key, tip, (start, end), with_steps).await.map_err(recovering)
    }

    /// Records the times of all versions so far, before cleanup removes their manifests.
    pub async fn seal_all(&self, history: &dyn History, timeout: Duration) -> Result<()> {
        let unready = |error: Error| {
            if error.kind().is_retryable_window() {
                Error::new(Kind::WriteConflict, "a commit to the table is still in flight; try again")
            } else {
                error
            }
        };
        let key = self.chains.store.key_of(history).await?;
        self.seal_until(history, &key, self.clock.now_ms(), timeout, &|error| error).await.map(drop).map_err(unready)
    }

    /// The number of a durable seal that reaches `end`. `on_state` is applied to failures of the ledger's own store.
    async fn seal_until(
        &self,
        history: &dyn History,
        key: &str,
        end: i64,
        timeout: Duration,
        on_state: &(dyn Fn(Error) -> Error + Sync),
    ) -> Result<u64> {
        loop {
            let (number, previous) = self.chains.reaching(key, end).await.map_err(on_state)?;
            if previous.as_ref().is_some_and(|seal| end <= seal.until_ms) {
                return Ok(number);
            }
            let now = self.clock.now_ms();
            if end > now {
                return Err(self.refusal(Refusal::EndIsAhead, end, timeout));
            }
            self.chains.store.check_writable().await.map_err(on_state)?;
            if end + self.margin_ms > now {
                self.clock.sleep(Duration::from_millis((end + self.margin_ms - now) as u64)).await;
            }
            tokio::select! {
                biased;
                () = self.registry.finished(history.key(), end) => {}
                () = self.clock.sleep(timeout) => return Err(self.refusal(Refusal::WaitedTooLong, end, timeout)),
            }
            // The time is taken before the head is read: the other way round loses acknowledged commits.
            let until = self.registry.sealable(history.key());
            if until >= end {
                let seal = self.next_seal(history, number, previous.as_deref(), until).await?;
                self.chains.append(key, number + 1, seal).await.map_err(on_state)?;
            }
        }
    }

    async fn next_seal(&self, history: &dyn History, number: u64, previous: Option<&Seal>, until: i64) -> Result<Seal> {
        let mut seal = Seal::following(number, previous, until);
        let mut versions = history.since(seal.base.map_or(0, |base| base.version)).await?;
        if seal.base.is_some_and(|base| base.is_contradicted_by(&versions)) {
            seal.open_epoch();
            versions = history.since(0).await?;
        }
        if seal.base.is_none() {
            seal.first_version = history.first_version().await?;
        }
        seal.assign(&versions, self.clock.now_ms() + self.margin_ms);
        Ok(seal)
    }
}
