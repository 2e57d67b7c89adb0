//! Argon2 password checks, with failures throttled.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use crate::error::{Error, Kind, Result};

const THROTTLE_PERIOD: Duration = Duration::from_secs(30);
const FAILURES_PER_USER_AND_ADDRESS: u32 = 5;
const FAILURES_PER_ADDRESS: u32 = 100;
/// A check takes a core and 19 MiB for tens of milliseconds.
const CHECKS_AT_ONCE: usize = 2;

/// Someone who logs in with a password.
#[derive(Clone)]
pub struct User {
    pub password_hash: String,
    pub roles: Vec<String>,
    pub claims: BTreeMap<String, String>,
}

impl User {
    /// Tells this password from the user's earlier and later ones, and gives nothing away.
    pub(super) fn password_digest(&self) -> String {
        crate::model::hashed_name([&self.password_hash])
    }
}

pub fn check_hashes(users: &BTreeMap<String, User>) -> Result<()> {
    let is_argon2 =
        |hash| PasswordHash::new(hash).is_ok_and(|h| h.algorithm.as_str().starts_with("argon2") && h.hash.is_some());
    let Some((name, _)) = users.iter().find(|(_, user)| !is_argon2(&user.password_hash)) else { return Ok(()) };
    let message = format!("auth.users.{name}.password_hash is not an argon2 hash; `lancegate hash-password` makes one");
    Err(Error::invalid(message))
}

pub fn hash_password(password: &str) -> Result<String> {
    let salt = SaltString::encode_b64(&rand::random::<[u8; 16]>()).map_err(Error::internal)?;
    Ok(Argon2::default().hash_password(password.as_bytes(), &salt).map_err(Error::internal)?.to_string())
}

/// Checks passwords, and slows down those who guess.
pub struct Passwords {
    failures: moka::sync::Cache<(IpAddr, Option<u128>), Arc<AtomicU32>>,
    checks: Arc<Semaphore>,
}

impl Passwords {
    pub fn new() -> Self {
        let failures = moka::sync::Cache::builder().max_capacity(100_000).time_to_live(THROTTLE_PERIOD).build();
        Self { failures, checks: Semaphore::new(CHECKS_AT_ONCE).into() }
    }

    pub async fn check<'a>(
        &self,
        users: &'a BTreeMap<String, User>,
        name: &str,
        password: &str,
        peer: IpAddr,
    ) -> Result<&'a User> {
        let turn = self.checks.clone().acquire_owned().await.map_err(Error::internal)?;
        let limits =
            [(Some(crate::model::digest128([name])), FAILURES_PER_USER_AND_ADDRESS), (None, FAILURES_PER_ADDRESS)];
        let failed = |user| self.failures.get(&(peer, user)).map_or(0, |count| count.load(Ordering::Relaxed));
        if limits.iter().any(|(user, most)| failed(*user) >= *most) {
            let message = format!("too many failed logins; try again in {} seconds", THROTTLE_PERIOD.as_secs());
            return Err(Error::new(Kind::Overloaded, message));
        }
        // An unknown user is checked against someone's hash, to take as long as a known one.
        let hash = users.get(name).or(users.values().next()).map(|user| user.password_hash.clone());
        let password = password.to_string();
        let matches = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let hash = hash.as_deref().and_then(|hash| PasswordHash::new(hash).ok());
            hash.is_some_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
        });
        if let (true, Some(user)) = (matches.await?, users.get(name)) {
            self.failures.invalidate(&(peer, limits[0].0));
            return Ok(user);
        }
        for (user, _) in limits {
            self.failures.get_with((peer, user), Arc::default).fetch_add(1, Ordering::Relaxed);
        }
        Err(super::refused("the user name or the password is wrong"))
    }
}
