//! Token to [`Principal`] to [`Permit`].

mod claims;
mod grants;
mod oidc;
mod password;
mod principal;
mod token;
mod vault;
mod withdrawn;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::RwLock;

pub use claims::{Origin, check_claim_name};
pub use grants::{GrantPattern, Policy, Quota, Right, Role};
pub use oidc::OidcOptions;
pub use password::{User, hash_password};
pub use principal::{Admin, Permit, Principal};
pub use vault::Vault;
pub use withdrawn::Withdrawn;

use crate::error::{Error, Kind, Result};
use claims::Claims;
use token::Keys;

/// Marks a token that carries settings and names nobody.
const SETTINGS_ONLY: &str = "settings.";
/// The LanceDB clients send their token in it.
pub const API_KEY_HEADER: &str = "x-api-key";
const ANONYMOUS: &str = "anonymous";

/// The keys of `[auth]`.
#[derive(Clone, Default)]
pub struct Options {
    /// The current secret, then the previous ones. None at all lets everyone do everything.
    pub secrets: Vec<String>,
    pub allow_anonymous: bool,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub public_key: Option<String>,
    pub oidc: Option<OidcOptions>,
    pub token_ttl: Duration,
    pub directory: Directory,
}

/// The part of `[auth]` that may change while the server runs.
#[derive(Clone, Default)]
pub struct Directory {
    pub users: BTreeMap<String, User>,
    pub roles: BTreeMap<String, Arc<Role>>,
}

/// A caller, with the settings that its token carries.
#[derive(Clone)]
pub struct Identity {
    pub principal: Arc<Principal>,
    pub settings: BTreeMap<String, String>,
}

impl Identity {
    /// Of two credentials of one call. The rights are those of the one that lasts longer, as a renewed token does.
    pub fn joined(self, next: Self) -> Result<Self> {
        let caller = |identity: &Self| (identity.principal.origin(), identity.principal.name().to_string());
        if caller(&self) != caller(&next) {
            return Err(two_users());
        }
        if !self.principal.has_policies_of(&next.principal) {
            return Err(refused("the call carries two tokens whose policies differ; use a connection for each"));
        }
        let settings = if next.settings.is_empty() { self.settings.clone() } else { next.settings.clone() };
        Ok(Self { settings, ..if self.principal.expires() > next.principal.expires() { self } else { next } })
    }

    /// With the settings of a token that no longer proves anything, if it was the same caller's.
    pub fn with_settings_of(mut self, lapsed: Lapsed) -> Result<Self> {
        if self.principal.origin() != lapsed.0.origin() || self.principal.name() != lapsed.0.subject {
            return Err(two_users());
        }
        if self.settings.is_empty() {
            self.settings = lapsed.0.settings;
        }
        Ok(self)
    }
}

/// A token that this server gave to a client, and that is valid no longer.
pub struct Lapsed(Claims);

fn two_users() -> Error {
    refused("the call carries the credentials of two users")
}

/// Turns a token or a password into a caller.
pub struct Authenticator {
    options: Options,
    directory: RwLock<Arc<Directory>>,
    keys: Option<Keys>,
    passwords: password::Passwords,
    verified: moka::sync::Cache<String, Arc<Claims>>,
    withdrawn: Arc<Withdrawn>,
    salt: u128,
}

pub fn refused(message: impl Into<String>) -> Error {
    Error::new(Kind::Unauthenticated, message)
}

impl Authenticator {
    pub fn new(options: Options, withdrawn: Arc<Withdrawn>) -> Result<Self> {
        password::check_hashes(&options.directory.users)?;
        // A withdrawn OIDC key must stop working, so nothing is believed for longer than the keys are.
        let remembered = options.oidc.as_ref().map_or(Duration::MAX, |oidc| oidc.refresh).min(Duration::from_secs(60));
        Ok(Self {
            keys: (!options.secrets.is_empty()).then(|| Keys::new(&options)).transpose()?,
            passwords: password::Passwords::new(),
            verified: moka::sync::Cache::builder().max_capacity(10_000).time_to_live(remembered).build(),
            directory: Arc::new(options.directory.clone()).into(),
            salt: crate::model::digest128(["lancegate salt", options.secrets.first().map_or("", String::as_str)]),
            withdrawn,
            options,
        })
    }

    pub fn replace_directory(&self, directory: Directory) {
        *self.directory.write() = directory.into();
    }

    fn roles(&self, names: &[String]) -> Vec<Arc<Role>> {
        let directory = self.directory.read();
        names.iter().filter_map(|name| directory.roles.get(name).cloned()).collect()
    }

    /// A token that a password bought has what its user has now.
    fn as_of_now(&self, claims: Arc<Claims>) -> Result<Arc<Claims>> {
        self.withdrawn.check(&claims)?;
        let Some(digest) = &claims.password else { return Ok(claims) };
        let directory = self.directory.read();
        let user = directory.users.get(&claims.subject).filter(|user| user.password_digest() == *digest);
        let user = user.ok_or_else(|| refused("the token's user is gone, or has another password; log in again"))?;
        let Claims { roles, values, .. } =
            Claims::new(&claims.subject, user.roles.clone(), &user.claims, Duration::ZERO);
        Ok(Claims { roles, values, ..Claims::clone(&claims) }.into())
    }

    fn identity(&self, claims: Arc<Claims>) -> Result<Identity> {
        claims.check_expiry()?;
        let claims = self.as_of_now(claims)?;
        let mut principal = Principal::new(&claims.subject, claims.origin(), self.roles(&claims.roles));
        let settings = claims.settings.clone();
        principal.claims = Some(claims);
        principal.salt = self.salt;
        Ok(Identity { principal: principal.into(), settings })
    }

    /// For a caller whose statement is running: whether it still has all that it began with.
    pub fn check_standing(&self, caller: &Principal) -> Result<()> {
        let mut names = vec![ANONYMOUS.to_string()];
        let mut has_same_claims = true;
        match &caller.claims {
            Some(claims) => {
                let now = self.as_of_now(claims.clone())?;
                names.clone_from(&now.roles);
                has_same_claims = now.values == claims.values;
            }
            None if self.keys.is_none() || caller.origin() == Origin::Server => return Ok(()),
            None => {}
        }
        let roles = self.roles(&names);
        if has_same_claims && caller.roles().iter().all(|role| roles.contains(role)) {
            return Ok(());
        }
        Err(refused("the caller's roles have changed since the statement began; run it again"))
    }

    fn anonymous(&self, settings: BTreeMap<String, String>) -> Result<Identity> {
        let roles = match self.keys {
            None => vec![Role::administrator().into()],
            Some(_) if self.options.allow_anonymous => self.roles(&[ANONYMOUS.into()]),
            Some(_) => return Err(refused("send a bearer token, or log in with a user name and a password")),
        };
        let mut principal = Principal::new(ANONYMOUS, Origin::Anonymous, roles);
        principal.salt = self.salt;
        Ok(Identity { principal: principal.into(), settings })
    }

    pub async fn bearer(&self, token: Option<&str>) -> Result<Identity> {
        if let Some(encoded) = token.and_then(|token| token.strip_prefix(SETTINGS_ONLY)) {
            let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
            return self.anonymous(serde_json::from_slice(&json).map_err(|_| refused("the token is damaged"))?);
        }
        let (Some(token), Some(keys)) = (token, &self.keys) else { return self.anonymous(BTreeMap::new()) };
        let claims = match self.verified.get(token) {
            Some(claims) => claims,
            None => {
                let claims = Arc::new(keys.verify(token).await?);
                self.verified.insert(token.into(), claims.clone());
                claims
            }
        };
        self.identity(claims)
    }

    /// For a token that [`Self::bearer`] refused.
    pub fn lapsed(&self, token: &str) -> Option<Lapsed> {
        self.keys.as_ref()?.returned(token).map(Lapsed)
    }

    pub async fn login(&self, name: &str, password: &str, peer: IpAddr) -> Result<Identity> {
        if self.keys.is_none() {
            return self.anonymous(BTreeMap::new());
        }
        let directory = self.directory.read().clone();
        let user = self.passwords.check(&directory.users, name, password, peer).await?;
        let claims = Claims::new(name, user.roles.clone(), &user.claims, self.options.token_ttl);
        self.identity(Claims { password: Some(user.password_digest()), ..claims }.into())
    }

    /// A token for the same caller, with the same expiry, that carries these settings.
    pub fn token(&self, identity: &Identity, settings: &BTreeMap<String, String>) -> Result<String> {
        match (&self.keys, &identity.principal.claims) {
            (Some(keys), Some(claims)) => {
                keys.sign(&Claims { settings: settings.clone(), is_returned: true, ..Claims::clone(claims) })
            }
            _ => {
                let json = serde_json::to_vec(settings).map_err(Error::internal)?;
                Ok(format!("{SETTINGS_ONLY}{}", BASE64_URL_SAFE_NO_PAD.encode(json)))
            }
        }
    }

    pub fn mint(
        &self,
        subject: &str,
        roles: Vec<String>,
        claims: &BTreeMap<String, String>,
        life: Duration,
    ) -> Result<String> {
        let keys = self.keys.as_ref().ok_or_else(|| Error::invalid("the configuration has no auth.secret"))?;
        keys.sign(&Claims::new(subject, roles, claims, life))
    }
}
