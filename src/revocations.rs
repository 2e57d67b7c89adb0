//! `REVOKE TOKENS`, as a chain of records in the shared state that every replica follows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::auth::{Admin, Withdrawn};
use crate::clock::{Clock, SystemClock};
use crate::error::{Kind, Result};
use crate::model::{FORMAT_VERSION, pb};
use crate::storage::{State, numbered};

const CHAIN: &str = "revocations";

/// The chain, and what this replica has read of it.
pub struct Revocations {
    state: Arc<State>,
    pub withdrawn: Arc<Withdrawn>,
    /// The number of the last record that was read.
    last: AtomicU64,
}

impl Revocations {
    pub fn new(state: Arc<State>) -> Arc<Self> {
        Arc::new(Self { state, withdrawn: Arc::default(), last: 0.into() })
    }

    fn take_in(&self, number: u64, record: &pb::Revocation) {
        self.withdrawn.add(&record.subject, record.until_second);
        self.last.fetch_max(number, Relaxed);
    }

    /// Reads the records that are new. With none, it makes one request.
    pub async fn refresh(&self) -> Result<()> {
        loop {
            let number = self.last.load(Relaxed) + 1;
            let key = numbered(CHAIN, number);
            let is_there = match self.state.exists(&key).await {
                // No state, or none that these credentials may use. Nothing can have been revoked through it.
                Err(error) if error.kind() == Kind::FailedPrecondition => false,
                found => found?,
            };
            let record = if is_there { self.state.read(&key).await? } else { None };
            let Some(record) = record else {
                self.withdrawn.set_known();
                return Ok(());
            };
            self.take_in(number, &record);
        }
    }

    /// Revokes the subject's tokens until now.
    pub async fn add(&self, _: &Admin, subject: &str) -> Result<()> {
        let until_second = (SystemClock.now_ms() / 1000) as u64;
        let ours = pb::Revocation { format_version: FORMAT_VERSION, subject: subject.into(), until_second };
        loop {
            let number = self.last.load(Relaxed) + 1;
            let stored = self.state.create(&numbered(CHAIN, number), ours.clone()).await?;
            self.take_in(number, &stored);
            if stored == ours {
                break;
            }
        }
        // A token says only in which second it was issued. One that is issued after our answer must work.
        let left_ms = ((until_second + 1) * 1000).saturating_sub(SystemClock.now_ms() as u64);
        tokio::time::sleep(Duration::from_millis(left_ms.min(1000))).await;
        Ok(())
    }
}
