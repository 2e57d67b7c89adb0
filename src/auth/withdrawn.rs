//! The subjects whose earlier tokens were revoked, as far as this replica knows.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::claims::Claims;
use super::refused;
use crate::error::{Error, Kind, Result};

/// What `REVOKE TOKENS` has withdrawn.
#[derive(Default)]
pub struct Withdrawn {
    /// For each subject, the last second in which its revoked tokens were issued.
    until: RwLock<HashMap<String, u64>>,
    is_known: AtomicBool,
}

impl Withdrawn {
    pub fn add(&self, subject: &str, second: u64) {
        let mut all = self.until.write();
        let until = all.entry(subject.into()).or_default();
        *until = second.max(*until);
    }

    /// Once the shared state has been read. Until then no token is taken.
    pub fn set_known(&self) {
        self.is_known.store(true, Relaxed);
    }

    pub(super) fn check(&self, claims: &Claims) -> Result<()> {
        if !self.is_known.load(Relaxed) {
            return Err(Error::new(Kind::Storage, "the list of revoked tokens could not be read yet; try again"));
        }
        match self.until.read().get(&claims.subject) {
            Some(until) if claims.issued <= *until => Err(refused("the token was revoked")),
            _ => Ok(()),
        }
    }
}
