//! The calls at work on this replica: their admission, their list, and their lines in the audit log.

mod turns;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

pub use turns::{Arrival, Length};

use crate::auth::{Origin, Principal};
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::Settings;
use crate::resources::{Meter, Pool};
use turns::{Claim, Turn, Turns};

/// A statement that waits longer for its client gives its turn back meanwhile.
const PATIENCE: Duration = Duration::from_millis(100);

/// A longer text needs a long turn, even to be parsed.
pub const SHORT_TEXT_BYTES: usize = 64 << 10;

/// The limits that hold for every call.
#[derive(Clone, Copy)]
pub struct Options {
    pub running: usize,
    pub queued: usize,
    pub query_timeout: Duration,
    pub plan_nodes: usize,
}

/// Who asks, and how.
#[derive(Clone)]
pub struct Call {
    pub principal: Arc<Principal>,
    pub settings: Settings,
    pub query_id: String,
    /// What is left of the client's own deadline.
    pub deadline: Option<Duration>,
}

/// A call as `SHOW PROCESSLIST` sees it. Its streams share it.
pub struct Process {
    pub query_id: String,
    pub user: String,
    caller: Arc<Principal>,
    /// It is a subscription.
    is_endless: bool,
    /// With its literals masked.
    pub statement: String,
    pub started: Instant,
    pub rows: AtomicU64,
    pub is_queued: AtomicBool,
    pub meter: Arc<Meter>,
    /// For a short turn.
    claim: Claim,
    turn: Mutex<Option<Turn>>,
    turns: Arc<Turns>,
}

impl Process {
    fn is_of(&self, call: &Call) -> bool {
        self.caller.origin() == call.principal.origin() && self.user == call.principal.name()
    }

    /// Waits for a turn, unless it has one that will do.
    pub async fn take_turn(&self, length: Length, arrival: Arrival) -> Result<()> {
        if length == Length::Long {
            self.meter.set_long();
        }
        if self.turn.lock().as_mut().is_some_and(|turn| turn.claim.length >= length || turn.lengthen()) {
            return Ok(());
        }
        self.step_aside();
        self.is_queued.store(true, Relaxed);
        let turn = self.turns.take(Claim { length, ..self.claim.clone() }, arrival).await?;
        self.is_queued.store(false, Relaxed);
        *self.turn.lock() = Some(turn);
        Ok(())
    }

    /// Gives the turn back, and tells of which length it was.
    fn step_aside(&self) -> Option<Length> {
        let turn = self.turn.lock().take();
        turn.map(|turn| turn.claim.length)
    }

    /// Waits for the client to take or to send something, and soon without a turn.
    pub async fn wait_for_client<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait_aside(PATIENCE, wait).await
    }

    /// Waits for what another statement holds. That one may need a turn, so this one keeps none meanwhile.
    pub async fn wait_for_others<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        self.wait_aside(Duration::ZERO, async { Ok(wait.await) }).await
    }

    async fn wait_aside<T>(&self, patience: Duration, wait: impl Future<Output = Result<T>>) -> Result<T> {
        let mut wait = std::pin::pin!(wait);
        if let Ok(result) = tokio::time::timeout(patience, &mut wait).await {
            return result;
        }
        let length = self.step_aside();
        let value = wait.await?;
        if let Some(length) = length {
            self.take_turn(length, Arrival::Returning).await?;
        }
        Ok(value)
    }
}

/// Whether there was any.
fn kill_each(processes: &[Arc<Process>]) -> bool {
    processes.iter().for_each(|process| process.meter.budget.kill());
    !processes.is_empty()
}

/// All calls at work on this replica.
pub struct Activities {
    options: Options,
    last_number: AtomicU64,
    list: Mutex<BTreeMap<u64, Arc<Process>>>,
    /// Of calls that are over, for as long as any of their work goes on.
    ended: Mutex<Vec<Weak<Meter>>>,
    turns: Arc<Turns>,
    pool: Arc<Pool>,
    is_stopping: AtomicBool,
}

/// What a call has done to its table.
#[derive(Clone, Copy, Default)]
pub struct Changed {
    /// The version that it made, or else the one that it saw.
    pub version: u64,
    pub is_committed: bool,
    /// Only an `UPDATE`, a `DELETE` and a `MERGE` count these.
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Default)]
struct Notes {
    kind: &'static str,
    pins: Vec<String>,
    changed: Changed,
    has_ended: bool,
    /// It only looks at the server itself, so it need not wait for a turn.
    is_exempt: bool,
}

/// One call. Dropping it without an end counts as cancelled.
pub struct Activity {
    pub budget: Budget,
    pub process: Arc<Process>,
    notes: Mutex<Notes>,
    /// Its place in the list. None for a part of another call.
    number: Option<u64>,
    all: Arc<Activities>,
}

impl Activities {
    pub fn new(options: Options, pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self {
            options,
            last_number: 0.into(),
            list: Mutex::default(),
            ended: Mutex::default(),
            turns: Turns::new(options.running, options.queued),
            pool,
            is_stopping: false.into(),
        })
    }

    /// The longest that a statement of this caller may take, whatever its settings ask for.
    pub fn longest_time(&self, principal: &Principal) -> Duration {
        principal.quota().query_timeout.unwrap_or(self.options.query_timeout)
    }

    /// The time that a statement of this caller has, from now.
    fn budget(&self, call: &Call) -> Budget {
        let budget = match call.principal.quota().query_timeout {
            Some(timeout) => Budget::new(timeout, "the role's query_timeout"),
            None => Budget::new(self.options.query_timeout, "limits.query_timeout"),
        };
        call.settings.query_timeout.map_or(budget.clone(), |timeout| budget.at_most(timeout, "query_timeout"))
    }

    /// Starts the clock, and lists the call until it ends with a line in the audit log.
    pub fn begin(self: &Arc<Self>, call: &Call, kind: &'static str, statement: &str) -> Activity {
        self.begin_as(call, kind, statement, false)
    }

    /// For a subscription. Only each of its steps has a time limit.
    pub fn begin_endless(self: &Arc<Self>, call: &Call, kind: &'static str, statement: &str) -> Activity {
        let activity = self.begin_as(call, kind, statement, true);
        if self.is_stopping.load(Relaxed) {
            activity.budget.fail(shutting_down());
        }
        activity
    }

    fn begin_as(self: &Arc<Self>, call: &Call, kind: &'static str, statement: &str, is_endless: bool) -> Activity {
        let user = call.principal.key();
        let quota = call.principal.quota();
        let mut budget = if is_endless { Budget::new(Duration::MAX, "no limit") } else { self.budget(call) };
        if let Some(deadline) = call.deadline {
            budget = budget.at_most(deadline, "the client's deadline");
        }
        let process = Arc::new(Process {
            query_id: call.query_id.clone(),
            user: call.principal.name().into(),
            caller: call.principal.clone(),
            is_endless,
            statement: statement.into(),
            started: Instant::now(),
            rows: 0.into(),
            is_queued: false.into(),
            meter: Meter::new(
                budget.clone(),
                self.pool.account(user.clone(), quota.memory_bytes),
                self.options.plan_nodes,
            ),
            claim: Claim { user, most_turns: quota.running, length: Length::Short },
            turn: Mutex::default(),
            turns: self.turns.clone(),
        });
        let number = self.last_number.fetch_add(1, Relaxed);
        self.list.lock().insert(number, process.clone());
        let notes = Notes { kind, ..Notes::default() }.into();
        Activity { budget, process, notes, number: Some(number), all: self.clone() }
    }

    fn matching(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Arc<Process>> {
        self.list.lock().values().filter(|process| is_wanted(process)).cloned().collect()
    }

    /// An administrator sees everyone's. Nothing tells one anonymous caller from another, so each sees only this call.
    pub fn visible(&self, call: &Call) -> Vec<Arc<Process>> {
        let is_known =
            |process: &Process| process.caller.origin() != Origin::Anonymous || process.query_id == call.query_id;
        self.matching(|process| call.principal.is_admin() || (process.is_of(call) && is_known(process)))
    }

    pub fn kill(&self, call: &Call, query_id: &str) -> bool {
        let mut found = self.visible(call);
        found.retain(|process| process.query_id == query_id);
        kill_each(&found)
    }

    /// For a caller who shows the statement's ticket, which even an anonymous one can only have been given.
    pub fn cancel(&self, call: &Call, query_id: &str) -> bool {
        let may_end = |process: &Process| call.principal.is_admin() || process.is_of(call);
        kill_each(&self.matching(|process| process.query_id == query_id && may_end(process)))
    }

    pub fn meters(&self) -> Vec<Arc<Meter>> {
        let mut meters: Vec<_> = self.list.lock().values().map(|process| process.meter.clone()).collect();
        meters.extend(self.ended.lock().iter().filter_map(Weak::upgrade));
        meters
    }

    /// Ends each call that `check` refuses, with that error.
    pub fn end_unless(&self, check: impl Fn(&Principal) -> Result<()>) {
        for process in self.matching(|_| true) {
            if let Err(reason) = check(&process.caller) {
                process.meter.budget.fail(reason);
            }
        }
    }

    /// They would never finish by themselves. Those that begin later end at once.
    pub fn end_subscriptions(&self) {
        self.is_stopping.store(true, Relaxed);
        self.matching(|process| process.is_endless)
            .iter()
            .for_each(|process| process.meter.budget.fail(shutting_down()));
    }

    pub fn kill_all(&self) {
        self.end_unless(|_| Err(shutting_down()));
    }
}

/// Not `Cancelled`: clients do not try that again, and pyarrow turns it into a `KeyboardInterrupt`.
fn shutting_down() -> Error {
    Error::new(Kind::ShuttingDown, "this replica is shutting down")
}

impl Activity {
    /// A part of this call, with its turn and its memory, and with no line of its own in the audit log.
    pub fn part(&self) -> Self {
        let notes = Notes { has_ended: true, ..Notes::default() }.into();
        Self { budget: self.budget.clone(), process: self.process.clone(), notes, number: None, all: self.all.clone() }
    }

    /// A part that has the time of one statement.
    pub fn step(&self, call: &Call) -> Self {
        let mut step = self.part();
        step.budget = self.budget.within(&self.all.budget(call));
        step
    }

    pub fn changed(&self) -> Changed {
        self.notes.lock().changed
    }

    pub fn note_change(&self, note: impl FnOnce(&mut Changed)) {
        note(&mut self.notes.lock().changed);
    }

    /// None if the commit landed, and its version is not known.
    pub fn note_commit(&self, version: Option<u64>) {
        let changed = &mut self.notes.lock().changed;
        changed.version = version.unwrap_or(changed.version);
        changed.is_committed = true;
    }

    pub fn set_kind(&self, kind: &'static str) {
        self.notes.lock().kind = kind;
    }

    pub fn add_pin(&self, snapshot: &crate::snapshot::Snapshot) {
        let pins = &mut self.notes.lock().pins;
        let pin = format!("{snapshot:?}");
        if !pins.contains(&pin) {
            pins.push(pin);
        }
    }

    /// For a statement that opens no version of its table.
    pub fn add_table(&self, table: &crate::model::TableName) {
        self.notes.lock().pins.push(table.to_string());
    }

    pub fn add_rows(&self, rows: u64) -> &Self {
        self.process.rows.fetch_add(rows, Relaxed);
        self
    }

    pub fn meter(&self) -> &Arc<Meter> {
        &self.process.meter
    }

    /// Does all of the call's work that is no commit, within its budget.
    pub fn run<'a, T: 'a>(&'a self, work: impl Future<Output = Result<T>> + Send + 'a) -> BoxFuture<'a, Result<T>> {
        self.budget.run(self.meter().future(work))
    }

    /// For parsing and lowering, which take long for a long text and never await.
    pub fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        const QUICK_TEXT_BYTES: usize = 512;
        crate::resources::blocking(self.meter().text_bytes() > QUICK_TEXT_BYTES, work)
    }

    pub fn exempt(&self) {
        self.notes.lock().is_exempt = true;
    }

    /// Waits for a turn, unless it has one that will do.
    pub async fn admit(&self, length: Length) -> Result<()> {
        if self.notes.lock().is_exempt {
            return Ok(());
        }
        self.process.take_turn(length, Arrival::New).await
    }

    /// Gives the turn back, before a long wait that needs none.
    pub fn step_aside(&self) {
        self.process.step_aside();
    }

    /// The rows that a client sends, which hold no turn while none come.
    pub fn uploaded(&self, rows: Batches) -> Batches {
        let next = |(mut rows, process): (Batches, Arc<Process>)| async move {
            let batch = process.wait_for_client(rows.try_next()).await?;
            Ok(batch.map(|batch| (batch, (rows, process))))
        };
        self.meter().stream(futures::stream::try_unfold((rows, self.process.clone()), next).fuse().boxed())
    }

    pub fn end(&self, result: Result<(), &Error>) {
        self.end_as(result.map_or_else(|error| error.kind().name(), |()| "ok"));
    }

    /// For a call that only looked: it needs a line only if it failed.
    pub fn end_quietly<T>(&self, result: Result<T>) -> Result<T> {
        match &result {
            Ok(_) => self.notes.lock().has_ended = true,
            Err(error) => self.end(Err(error)),
        }
        result
    }

    pub fn end_as(&self, outcome: &str) {
        self.step_aside();
        let notes = &mut *self.notes.lock();
        if !std::mem::replace(&mut notes.has_ended, true) {
            let Process { query_id, user, statement, started, rows, .. } = &*self.process;
            let pins = notes.pins.join(" ");
            let rows = rows.load(Relaxed);
            let elapsed_ms = started.elapsed().as_millis() as u64;
            tracing::info!(target: "lancegate::audit", query_id, user, kind = notes.kind, statement, pins, outcome, rows, elapsed_ms);
        }
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.end_as(if std::thread::panicking() { Kind::Internal } else { Kind::Cancelled }.name());
        let Some(number) = self.number else { return };
        self.meter().end();
        self.all.list.lock().remove(&number);
        let mut ended = self.all.ended.lock();
        ended.retain(|meter| meter.strong_count() > 0);
        ended.push(Arc::downgrade(self.meter()));
    }
}

/// The audit log's line for a login, and for a credential that was refused.
pub fn audit_credential(
    query_id: &str,
    method: &str,
    peer: IpAddr,
    caller: Result<&Principal, &Error>,
    since: Instant,
) {
    let (user, outcome) = caller.map_or_else(|error| ("", error.kind().name()), |caller| (caller.name(), "ok"));
    let elapsed_ms = since.elapsed().as_millis() as u64;
    tracing::info!(target: "lancegate::audit", query_id, user, peer = peer.to_string(), kind = "authenticate", statement = method, pins = "", outcome, rows = 0, elapsed_ms);
}
