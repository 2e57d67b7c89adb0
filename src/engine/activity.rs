//! The calls at work on this replica: their admission, their list, and their lines in the audit log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Call;
use crate::auth::Origin;
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::metrics::{Counted, METRICS};

pub struct Process {
    pub query_id: String,
    pub user: String,
    origin: Origin,
    /// With its literals masked.
    pub statement: String,
    pub started: Instant,
    pub rows: AtomicU64,
    pub is_queued: AtomicBool,
    budget: Budget,
}

impl Process {
    fn is_of(&self, call: &Call) -> bool {
        self.origin == call.principal.origin() && self.user == call.principal.name()
    }
}

/// Whether there was any.
fn kill_each(processes: &[Arc<Process>]) -> bool {
    processes.iter().for_each(|process| process.budget.kill());
    !processes.is_empty()
}

pub struct Activities {
    list: Mutex<(u64, BTreeMap<u64, Arc<Process>>)>,
    running: Arc<Semaphore>,
    queue: Semaphore,
    most_queued: usize,
    timeout: Duration,
}

struct Notes {
    kind: &'static str,
    pins: Vec<String>,
    has_ended: bool,
    turn: Option<(OwnedSemaphorePermit, Counted)>,
}

/// One call. Dropping it without an end counts as cancelled.
pub struct Activity {
    pub budget: Budget,
    process: Arc<Process>,
    notes: Mutex<Notes>,
    number: u64,
    all: Arc<Activities>,
}

impl Activities {
    pub fn new(running: usize, queued: usize, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            list: Mutex::default(),
            running: Semaphore::new(running).into(),
            queue: Semaphore::new(queued),
            most_queued: queued,
            timeout,
        })
    }

    pub fn begin(self: &Arc<Self>, call: &Call, kind: &'static str, statement: &str) -> Activity {
        let limits = [(call.settings.query_timeout, "query_timeout"), (call.deadline, "the client's deadline")];
        let budget = Budget::new(self.timeout, "limits.query_timeout");
        let budget = limits.into_iter().fold(budget, |budget, (length, name)| {
            length.map_or(budget.clone(), |length| budget.at_most(length, name))
        });
        let process = Arc::new(Process {
            query_id: call.query_id.clone(),
            user: call.principal.name().into(),
            origin: call.principal.origin(),
            statement: statement.into(),
            started: Instant::now(),
            rows: 0.into(),
            is_queued: false.into(),
            budget: budget.clone(),
        });
        let (number, list) = &mut *self.list.lock();
        *number += 1;
        list.insert(*number, process.clone());
        Activity {
            budget,
            process,
            notes: Notes { kind, pins: Vec::new(), has_ended: false, turn: None }.into(),
            number: *number,
            all: self.clone(),
        }
    }

    fn matching(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Arc<Process>> {
        self.list.lock().1.values().filter(|process| is_wanted(process)).cloned().collect()
    }

    /// An administrator sees everyone's. Nothing tells one anonymous caller from another, so each sees only this call.
    pub fn visible(&self, call: &Call) -> Vec<Arc<Process>> {
        let is_known = |process: &Process| process.origin != Origin::Anonymous || process.query_id == call.query_id;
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

    pub fn kill_all(&self) {
        self.list.lock().1.values().for_each(|process| process.budget.kill());
    }
}

impl Activity {
    pub fn set_kind(&self, kind: &'static str) {
        self.notes.lock().kind = kind;
    }

    pub fn add_pin(&self, snapshot: &crate::snapshot::Snapshot) {
        let (pins, pin) = (&mut self.notes.lock().pins, format!("{snapshot:?}"));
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

    /// Waits for a turn, which it keeps until it ends.
    pub async fn admit(&self) -> Result<()> {
        if self.notes.lock().turn.is_some() {
            return Ok(());
        }
        let turn = match self.all.running.clone().try_acquire_owned() {
            Ok(turn) => turn,
            Err(_) => {
                let full = |_| {
                    Error::new(
                        Kind::Overloaded,
                        format!(
                            "the server is busy: the queue is at limits.queued ({}); try again later",
                            self.all.most_queued
                        ),
                    )
                };
                let _waiting = (self.all.queue.try_acquire().map_err(full)?, Counted::new(&METRICS.queued));
                self.process.is_queued.store(true, Relaxed);
                self.all.running.clone().acquire_owned().await.map_err(Error::internal)?
            }
        };
        self.process.is_queued.store(false, Relaxed);
        self.notes.lock().turn = Some((turn, Counted::new(&METRICS.running)));
        Ok(())
    }

    /// Gives the turn back, before a long wait that needs none.
    pub fn step_aside(&self) {
        self.notes.lock().turn = None;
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
        let notes = &mut *self.notes.lock();
        notes.turn = None;
        if !std::mem::replace(&mut notes.has_ended, true) {
            let Process { query_id, user, statement, started, rows, .. } = &*self.process;
            let (pins, rows, elapsed_ms) =
                (notes.pins.join(" "), rows.load(Relaxed), started.elapsed().as_millis() as u64);
            tracing::info!(target: "lancegate::audit", query_id, user, kind = notes.kind, statement, pins, outcome, rows, elapsed_ms);
        }
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.end_as(if std::thread::panicking() { Kind::Internal } else { Kind::Cancelled }.name());
        self.all.list.lock().1.remove(&self.number);
    }
}
