//! A call as the process list has it, with its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Call;
use super::turns::{Arrival, Claim, Length, Turn, Turns};
use crate::auth::Principal;
use crate::error::Result;
use crate::resources::Meter;

/// A statement that waits longer for its client gives its turn back meanwhile.
const PATIENCE: Duration = Duration::from_millis(100);

/// A call as `SHOW PROCESSLIST` sees it. Its streams share it.
pub struct Process {
    pub query_id: String,
    pub user: String,
    pub(super) caller: Arc<Principal>,
    /// It is a subscription.
    pub(super) is_endless: bool,
    /// With its literals masked.
    pub statement: String,
    pub started: Instant,
    pub rows: AtomicU64,
    pub is_queued: AtomicBool,
    pub meter: Arc<Meter>,
    /// For a short turn.
    pub(super) claim: Claim,
    pub(super) turn: Mutex<Option<Turn>>,
    pub(super) turns: Arc<Turns>,
}

impl Process {
    pub(super) fn is_of(&self, call: &Call) -> bool {
        self.caller.key() == call.principal.key() && self.caller.has_policies_of(&call.principal)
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
    pub(super) fn step_aside(&self) -> Option<Length> {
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
