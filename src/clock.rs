//! Time that tests can replace, and the budget of one statement.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Kind, Result};

/// The time, as the ledger sees it.
#[async_trait]
pub trait Clock: Send + Sync {
    fn now_nanos(&self) -> i64;

    async fn sleep(&self, duration: Duration);

    fn now_ms(&self) -> i64 {
        self.now_nanos().div_euclid(1_000_000)
    }
}

/// The real time.
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now_nanos(&self) -> i64 {
        chrono::Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// When a statement must stop: at its deadline, or when it is killed.
#[derive(Clone, Debug)]
pub struct Budget {
    deadline: Instant,
    length: Duration,
    /// The setting that gave the deadline.
    limit: &'static str,
    killed: CancellationToken,
    /// Why the server itself killed it.
    failure: Arc<OnceLock<Error>>,
}

impl Budget {
    const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    pub fn new(length: Duration, limit: &'static str) -> Self {
        let length = length.min(Self::FOREVER);
        Self {
            deadline: Instant::now() + length,
            length,
            limit,
            killed: CancellationToken::new(),
            failure: Arc::default(),
        }
    }

    /// This budget, cut to `length` from now if that ends sooner.
    pub fn at_most(&self, length: Duration, limit: &'static str) -> Self {
        self.within(&Self::new(length, limit))
    }

    /// This budget, cut to the other's deadline if that is sooner.
    pub fn within(&self, other: &Self) -> Self {
        let other = Self { killed: self.killed.clone(), failure: self.failure.clone(), ..other.clone() };
        if other.deadline < self.deadline { other } else { self.clone() }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The same deadline, for work that goes on whether or not this budget is killed.
    pub fn detached(&self) -> Self {
        Self { killed: CancellationToken::new(), failure: Arc::default(), ..self.clone() }
    }

    /// The same budget, which can be killed without killing this one.
    pub fn child(&self) -> Self {
        Self { killed: self.killed.child_token(), ..self.clone() }
    }

    pub fn kill_on_drop(&self) -> tokio_util::sync::DropGuard {
        self.killed.clone().drop_guard()
    }

    pub fn kill(&self) {
        self.killed.cancel();
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.kill();
    }

    pub fn is_killed(&self) -> bool {
        self.killed.is_cancelled()
    }

    fn reason(&self) -> Error {
        if self.is_killed() {
            let cancelled = || Error::new(Kind::Cancelled, "the statement was cancelled");
            return self.failure.get().cloned().unwrap_or_else(cancelled);
        }
        let length = humantime::format_duration(Duration::from_millis(self.length.as_millis() as u64));
        Error::new(Kind::Timeout, format!("the statement ran out of time ({} is {length})", self.limit))
    }

    /// Fails, with the reason, if the statement must stop.
    pub fn check(&self) -> Result<()> {
        if self.is_killed() || Instant::now() >= self.deadline { Err(self.reason()) } else { Ok(()) }
    }

    /// Resolves, with the reason, once the statement must stop.
    pub async fn exhausted(&self) -> Error {
        tokio::select! {
            () = self.killed.cancelled() => {}
            () = tokio::time::sleep_until(self.deadline) => {}
        }
        self.reason()
    }

    /// Runs `work`, and drops it if the budget ends first. A panic in it becomes its error.
    pub fn run<'a, T: 'a>(&'a self, work: impl Future<Output = Result<T>> + Send + 'a) -> BoxFuture<'a, Result<T>> {
        // Boxed at once: the futures of a statement are large, and each level would otherwise hold a copy.
        let work: BoxFuture<'a, Result<T>> = Box::pin(work);
        let failed = |panic: Box<dyn Any + Send>| Err(Error::from_panic(panic.as_ref()));
        let mut work = AssertUnwindSafe(work).catch_unwind().map(move |ended| ended.unwrap_or_else(failed));
        Box::pin(async move {
            // Short work ends without waiting. It needs no timer, and setting one wakes another thread.
            if self.check().is_ok()
                && let Poll::Ready(result) = futures::poll!(&mut work)
            {
                return result;
            }
            tokio::select! {
                biased;
                error = self.exhausted() => Err(error),
                result = work => result,
            }
        })
    }
}

/// Hands out values that never fall, whatever the clock does.
#[derive(Default)]
pub struct HighWater(Mutex<i64>);

impl HighWater {
    pub fn raise(&self, value: i64) -> i64 {
        let mut high = self.0.lock();
        *high = value.max(*high);
        *high
    }
}
