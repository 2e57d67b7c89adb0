//! When one table is next looked at.

use std::time::{Duration, Instant};

use crate::engine::{Findings, Occasion};
use crate::model::Pace;

/// A table that is being written is looked at after so many statements.
const WRITES_A_LOOK: usize = 16;
/// One step may make another due, but not for ever.
const MOST_LOOKS_IN_A_ROW: usize = 16;

/// What this replica remembers of a table, until nothing is left to do.
pub struct Schedule {
    is_written: bool,
    is_listed: bool,
    /// Since the last look.
    writes: usize,
    /// When it counts as quiet. None once a look has seen it so.
    quiet_at: Option<Instant>,
    /// No look has ended since it became quiet.
    owes_quiet_look: bool,
    /// For what the last look left.
    due_at: Option<Instant>,
    looks_in_a_row: usize,
    is_running: bool,
    pub last_look: Option<Instant>,
    pub findings: Findings,
}

impl Schedule {
    pub fn new() -> Self {
        Self {
            is_written: false,
            is_listed: false,
            writes: 0,
            quiet_at: None,
            owes_quiet_look: false,
            due_at: None,
            looks_in_a_row: 0,
            is_running: false,
            last_look: None,
            findings: Findings::default(),
        }
    }

    /// No writes stands for a change of its properties.
    pub fn note_writes(&mut self, writes: usize, quiet_at: Instant) {
        self.is_written |= writes > 0;
        self.writes += writes;
        self.quiet_at = Some(quiet_at);
        self.owes_quiet_look = true;
    }

    /// The shared state lists it as one to watch.
    pub fn watch(&mut self, now: Instant) {
        self.is_listed = true;
        self.due_at.get_or_insert(now);
    }

    pub fn is_due(&self, now: Instant) -> bool {
        let has_come = [self.quiet_at, self.due_at].into_iter().flatten().any(|time| time <= now);
        !self.is_running && (has_come || self.writes >= WRITES_A_LOOK)
    }

    pub fn start(&mut self, now: Instant) -> Occasion {
        self.quiet_at.take_if(|time| *time <= now);
        self.writes = 0;
        self.due_at = None;
        self.is_running = true;
        self.last_look = Some(now);
        let pace = if self.quiet_at.is_some() { Pace::Busy } else { Pace::Quiet };
        Occasion { pace, is_written: self.is_written, is_listed: self.is_listed }
    }

    pub fn finish(&mut self, findings: Findings, now: Instant, quiet: Duration) {
        self.is_running = false;
        self.is_listed &= findings.is_watched;
        self.looks_in_a_row = if findings.has_changed { self.looks_in_a_row + 1 } else { 0 };
        // A table that is being written gets its next look anyway.
        let is_written = self.quiet_at.is_some();
        self.owes_quiet_look = is_written;
        let again = if self.looks_in_a_row < MOST_LOOKS_IN_A_ROW { Duration::ZERO } else { quiet };
        let pauses = [
            (findings.has_changed && !is_written).then_some(again),
            findings.later.map(|pause| if is_written { pause.max(quiet) } else { pause }),
            findings.is_watched.then_some(2 * quiet),
        ];
        self.due_at = pauses.into_iter().flatten().min().map(|pause| now + pause);
        self.findings = findings;
    }

    pub fn has_backlog(&self) -> bool {
        self.owes_quiet_look || self.findings.has_changed || self.findings.later.is_some()
    }

    pub fn is_settled(&self) -> bool {
        !self.is_running && self.quiet_at.is_none() && self.due_at.is_none()
    }
}
