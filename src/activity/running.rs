//! One call from its start to its line in the audit log: its budget, and what it has read and changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Activities, Arrival, Call, Length, Process};
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::resources::Meter;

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

impl Activity {
    /// `number` is its place in the list of `all`.
    pub(super) fn new(process: Arc<Process>, kind: &'static str, number: u64, all: Arc<Activities>) -> Self {
        let notes = Notes { kind, ..Notes::default() }.into();
        Self { budget: process.meter.budget.clone(), process, notes, number: Some(number), all }
    }

    /// A part of this call, with its turn and its memory, and with no line of its own in the audit log.
    pub fn part(&self) -> Self {
        let notes = Notes { has_ended: true, ..Notes::default() }.into();
        Self { budget: self.budget.clone(), process: self.process.clone(), notes, number: None, all: self.all.clone() }
    }

    /// A part that has the time of one statement.
    pub fn step(&self, call: &Call) -> Self {
        let mut step = self.part();
        step.budget = self.step_budget(call);
        step
    }

    /// The time of one statement, from now.
    pub fn step_budget(&self, call: &Call) -> Budget {
        self.budget.within(&self.all.budget(call))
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
