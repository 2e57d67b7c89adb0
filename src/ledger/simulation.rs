//! Seeded schedules of writers and sealers on a faulty store, with the ledger's invariants checked after each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, poll_fn};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::chain::SealStore;
use super::{History, Ledger, Resolved, Stamped};
use crate::clock::Clock;
use crate::error::{Error, Kind, Result};
use crate::model::pb::Seal;

const MARGIN: i64 = 2;
const TIMEOUT: Duration = Duration::from_millis(15);
const BOUNDS: [i64; 9] = [0, 10, 25, 25, 26, 50, 80, 120, 2000];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    HeadBeforeClock,
    NoFloor,
    UnconditionalPut,
}

struct SimulatedCommit {
    stamped: Stamped,
    begun: i64,
    acknowledged: i64,
}

struct World {
    random: StdRng,
    now: i64,
    bug: Option<Bug>,
    commits: Vec<SimulatedCommit>,
    seals: BTreeMap<u64, Seal>,
    answers: Vec<(usize, Resolved)>,
}

/// One machine's view of the world.
#[derive(Clone)]
struct Node {
    world: Arc<Mutex<World>>,
    skew: i64,
    /// How many versions existed when the clock was about to be read.
    seen: Arc<Mutex<usize>>,
}

impl Node {
    fn roll(&self, below: i64) -> i64 {
        self.world.lock().random.random_range(0..below)
    }

    /// A request's latency: mostly short, sometimes a stall.
    async fn delay(&self) {
        let most = if self.roll(8) == 0 { 40 } else { 3 };
        self.sleep(Duration::from_millis(self.roll(most) as u64)).await;
    }

    async fn request(&self) -> Result<()> {
        self.delay().await;
        if self.roll(12) == 0 { Err(Error::new(Kind::Storage, "fault")) } else { Ok(()) }
    }

    async fn write(self, ledger: Option<Arc<Ledger>>) {
        for _ in 0..6 {
            self.sleep(Duration::from_millis(self.roll(25) as u64)).await;
            let begun = self.now_ms() - self.skew;
            let stamp_ms = self.now_ms();
            let _in_flight = ledger.as_ref().map(|ledger| ledger.begin_commit("t"));
            self.delay().await;
            let mut world = self.world.lock();
            let version = world.commits.len() as u64 + 1;
            let acknowledged = world.now;
            world.commits.push(SimulatedCommit {
                stamped: Stamped { version, fingerprint: version, stamp_ms },
                begun,
                acknowledged,
            });
        }
    }

    async fn consume(self, ledger: Arc<Ledger>) {
        for (window, bounds) in BOUNDS.windows(2).enumerate() {
            let start = (window > 0).then_some(bounds[0]);
            loop {
                match ledger.resolve(&self, (start, Some(bounds[1])), true, TIMEOUT).await {
                    Ok(resolved) => break self.world.lock().answers.push((window, resolved)),
                    Err(error) => assert!(error.kind().is_retryable_window(), "{error}"),
                }
                self.sleep(Duration::from_millis(1.max(bounds[1] - self.now_ms()) as u64)).await;
            }
        }
    }
}

#[async_trait]
impl Clock for Node {
    fn now_nanos(&self) -> i64 {
        (self.world.lock().now + self.skew) * 1_000_000
    }

    async fn sleep(&self, duration: Duration) {
        let until = self.now_ms() + duration.as_millis() as i64;
        poll_fn(|_| if self.now_ms() >= until { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

#[async_trait]
impl History for Node {
    fn key(&self) -> &str {
        "t"
    }

    async fn since(&self, version: u64) -> Result<Vec<Stamped>> {
        self.delay().await;
        let present = {
            let world = self.world.lock();
            let seen = if world.bug == Some(Bug::HeadBeforeClock) { *self.seen.lock() } else { world.commits.len() };
            world.commits[..seen].iter().map(|commit| commit.stamped).filter(|v| v.version >= version).collect()
        };
        self.delay().await;
        Ok(present)
    }

    async fn first_version(&self) -> Result<u64> {
        Ok(1)
    }
}

#[async_trait]
impl SealStore for Node {
    async fn check_writable(&self) -> Result<()> {
        *self.seen.lock() = self.world.lock().commits.len();
        Ok(())
    }

    async fn read(&self, _: &str, number: u64) -> Result<Option<Seal>> {
        self.request().await?;
        Ok(self.world.lock().seals.get(&number).cloned())
    }

    async fn create(&self, _: &str, number: u64, mut seal: Seal) -> Result<Seal> {
        self.request().await?;
        let stored = {
            let world = &mut *self.world.lock();
            if world.bug == Some(Bug::NoFloor) {
                let mut earliest = i64::MAX;
                for sealed in seal.versions.iter_mut().rev() {
                    earliest = earliest.min(world.commits[sealed.version as usize - 1].stamped.stamp_ms);
                    sealed.time_ms = earliest;
                }
            }
            if world.bug == Some(Bug::UnconditionalPut) {
                world.seals.remove(&number);
            }
            world.seals.entry(number).or_insert(seal).clone()
        };
        // The reply may be lost after the write took effect.
        self.request().await.map(|()| stored)
    }
}

/// Runs one schedule, and returns the first invariant that it broke.
fn run(seed: u64, bug: Option<Bug>) -> Option<&'static str> {
    let random = StdRng::seed_from_u64(seed);
    let world = World { random, now: 0, bug, commits: Vec::new(), seals: BTreeMap::new(), answers: Vec::new() };
    let world = Arc::new(Mutex::new(world));
    let skewed = seed % 3 == 2;
    let node = || {
        let skew = if skewed { world.lock().random.random_range(-30..30) } else { 0 };
        Node { world: world.clone(), skew, seen: Arc::default() }
    };
    let mut tasks: Vec<BoxFuture<()>> = vec![node().write(None).boxed()];
    for _ in 0..2 {
        let node = node();
        let ledger = Arc::new(Ledger::new(Arc::new(node.clone()), Arc::new(node.clone()), MARGIN));
        tasks.extend([node.clone().write(Some(ledger.clone())).boxed(), node.consume(ledger).boxed()]);
    }
    // A replica that starts late knows only what is stored.
    let late = node();
    tasks.push(Box::pin(async move {
        late.sleep(Duration::from_millis(300)).await;
        let ledger = Arc::new(Ledger::new(Arc::new(late.clone()), Arc::new(late.clone()), MARGIN));
        late.consume(ledger).await;
    }));
    while !tasks.is_empty() {
        let chosen = world.lock().random.random_range(0..tasks.len());
        if tasks[chosen].poll_unpin(&mut Context::from_waker(Waker::noop())).is_ready() {
            drop(tasks.swap_remove(chosen));
        }
        let world = &mut *world.lock();
        world.now += if world.now > 600 { 20 } else { i64::from(world.random.random_ratio(1, 6)) };
    }
    check(&world.lock(), skewed)
}

fn check(world: &World, skewed: bool) -> Option<&'static str> {
    let mut windows = BTreeMap::new();
    if world.answers.iter().any(|(window, answer)| *windows.entry(*window).or_insert(answer) != answer) {
        return Some("a window was answered in two ways");
    }
    let replayed = windows.values().flat_map(|answer| answer.steps.iter().map(|step| step.version));
    if !replayed.eq(1..=world.commits.len() as u64) {
        return Some("adjacent windows do not partition the versions");
    }
    for (window, answer) in &windows {
        let start = if *window == 0 { i64::MIN } else { BOUNDS[*window] };
        let end = BOUNDS[window + 1];
        if answer.steps.iter().any(|step| !(start..end).contains(&step.time_ms)) {
            return Some("a commit's time lies outside its window");
        }
        let (included, later) = world.commits.split_at(answer.end.map_or(0, |last| last.version as usize));
        if !skewed && later.iter().any(|commit| commit.acknowledged < end) {
            return Some("a commit acknowledged before the end was left out");
        }
        // A later version that was begun earlier takes those before it along.
        if !skewed && included.last().is_some_and(|commit| commit.begun >= end) {
            return Some("a commit begun after the end was included");
        }
    }
    let seals: Vec<_> = world.seals.values().collect();
    let chained = |pair: &[&Seal]| {
        pair[1].from_ms == pair[0].until_ms && pair[1].until_ms > pair[1].from_ms && pair[1].base == pair[0].last()
    };
    (!seals.windows(2).all(chained)).then_some("the seals do not chain")
}

#[test]
fn a_thousand_schedules_keep_every_invariant() {
    for seed in 0..1000 {
        assert_eq!(run(seed, None), None, "seed {seed}");
    }
}

#[test]
fn each_planted_bug_is_caught() {
    for bug in [Bug::HeadBeforeClock, Bug::NoFloor, Bug::UnconditionalPut] {
        assert!((0..1000).any(|seed| run(seed, Some(bug)).is_some()), "{bug:?} went unnoticed");
    }
}
