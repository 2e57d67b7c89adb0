//! Keeps who may do what up to date: reads users, roles and revocations again, and ends what has lost its rights.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use super::config::{Config, Flags};
use crate::auth::{Authenticator, Directory};
use crate::engine::Engine;
use crate::error::{Error, Result};

const INTERVAL: Duration = Duration::from_secs(2);
/// For so long the file must stay the same.
const SETTLING: Duration = Duration::from_millis(300);
/// So that a store that hangs holds up neither the start nor the next look.
const PATIENCE: Duration = Duration::from_secs(4);

/// Refuses a grant or a policy that is on no catalog, which is a typing error.
pub async fn check_grants(directory: &Directory, engine: &Engine, configured: &[String]) -> Result<()> {
    let mut patterns: Vec<_> =
        directory.roles.values().flat_map(|role| role.patterns().map(move |(key, on)| (role, key, on))).collect();
    patterns.retain(|(_, _, pattern)| !configured.iter().any(|catalog| pattern.matches(&[catalog])));
    // Only a name that is left over makes it ask the shared state.
    patterns.retain(|(_, _, pattern)| !pattern.matches(&[""]));
    if patterns.is_empty() {
        return Ok(());
    }
    let known = engine.catalog_names().await?;
    patterns.retain(|(_, _, pattern)| !known.iter().any(|catalog| pattern.matches(&[catalog])));
    let Some((role, key, pattern)) = patterns.first() else { return Ok(()) };
    let (role, known) = (&role.name, known.join(", "));
    Err(Error::invalid(format!("auth.roles.{role}.{key}: '{pattern}' names no catalog; the catalogs are: {known}")))
}

/// What the watch works on.
pub struct Access {
    pub flags: Flags,
    pub authenticator: Arc<Authenticator>,
    pub engine: Arc<Engine>,
}

impl Access {
    pub async fn read_revocations(&self) {
        let problem = match tokio::time::timeout(PATIENCE, self.engine.revocations().refresh()).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.in_full(),
            Err(_) => "the shared state did not answer".into(),
        };
        tracing::warn!(error = problem, "the list of revoked tokens could not be read");
    }

    fn end_statements(&self) {
        self.engine.end_statements_unless(|caller| self.authenticator.check_standing(caller));
    }

    pub async fn follow_revocations(self: Arc<Self>) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.read_revocations().await;
            self.end_statements();
        }
    }

    fn reload(&self, had_secret: bool) -> Result<()> {
        let auth = Config::load(&self.flags)?.auth;
        // A file that is being written may be empty for a moment.
        if auth.secrets.is_empty() == had_secret {
            return Err(Error::invalid("turning [auth] on or off takes a restart"));
        }
        self.authenticator.replace_directory(auth.directory);
        self.end_statements();
        Ok(())
    }

    /// Reads users and roles again when the file's bytes change, and at each SIGHUP.
    pub async fn follow_file(self: Arc<Self>, mut hangup: Signal, has_secret: bool) {
        // The file may have changed since it was loaded, so the first look reads it again too.
        let mut known = None;
        loop {
            let is_asked = tokio::time::timeout(INTERVAL, hangup.recv()).await.is_ok();
            let Some(file) = &self.flags.file else { continue };
            let bytes = tokio::fs::read(file).await.ok();
            if !is_asked && known.as_ref() == Some(&bytes) {
                continue;
            }
            // A file that is half written may have a role's grants, and not yet its policies.
            tokio::time::sleep(SETTLING).await;
            if tokio::fs::read(file).await.ok() != bytes {
                continue;
            }
            let earlier = known.replace(bytes);
            match self.reload(has_secret) {
                Ok(()) if is_asked || earlier.is_some() => tracing::info!("users and roles were read again"),
                Ok(()) => {}
                Err(error) => tracing::warn!(error = error.in_full(), "the earlier users and roles stay in use"),
            }
        }
    }
}
