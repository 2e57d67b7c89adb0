//! The calls at work on this replica: their admission, their list, and their lines in the audit log.

mod process;
mod running;
mod turns;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use process::Process;
pub use running::{Activity, Changed};
pub use turns::{Arrival, Length};

use crate::auth::{Origin, Principal};
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::model::Settings;
use crate::resources::{Meter, Pool};
use turns::{Claim, Turns};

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
            meter: Meter::new(budget, self.pool.account(user.clone(), quota.memory_bytes), self.options.plan_nodes),
            claim: Claim { user, most_turns: quota.running, length: Length::Short },
            turn: Mutex::default(),
            turns: self.turns.clone(),
        });
        let number = self.last_number.fetch_add(1, Relaxed);
        self.list.lock().insert(number, process.clone());
        Activity::new(process, kind, number, self.clone())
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
