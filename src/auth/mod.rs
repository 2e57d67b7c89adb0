//! Token to [`Principal`] to [`Permit`].

mod claims;
mod grants;
mod oidc;
mod password;
mod principal;
mod token;
mod vault;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

pub use grants::{GrantPattern, Quota, Right, Role};
pub use oidc::OidcOptions;
pub use password::{User, hash_password};
pub use principal::{Admin, Origin, Permit, Principal};
pub use vault::Vault;

use crate::error::{Error, Kind, Result};
use claims::Claims;
use token::Keys;

/// Marks a token that carries settings and names nobody.
const SETTINGS_ONLY: &str = "settings.";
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
    pub users: BTreeMap<String, User>,
    pub roles: BTreeMap<String, Role>,
}

/// A caller, with the settings that its token carries.
#[derive(Clone)]
pub struct Identity {
    pub principal: Arc<Principal>,
    pub settings: BTreeMap<String, String>,
    claims: Option<Arc<Claims>>,
}

impl Identity {
    /// Of two credentials of one call. The rights are those of the one that lasts longer, as a renewed token does.
    pub fn joined(self, next: Self) -> Result<Self> {
        let caller = |identity: &Self| (identity.principal.origin(), identity.principal.name().to_string());
        if caller(&self) != caller(&next) {
            return Err(two_users());
        }
        let settings = if next.settings.is_empty() { self.settings.clone() } else { next.settings.clone() };
        let expiry = |identity: &Self| identity.claims.as_ref().map(|claims| claims.expires);
        Ok(Self { settings, ..if expiry(&self) > expiry(&next) { self } else { next } })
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
    keys: Option<Keys>,
    passwords: password::Passwords,
    verified: moka::sync::Cache<String, Identity>,
}

pub fn refused(message: impl Into<String>) -> Error {
    Error::new(Kind::Unauthenticated, message)
}

impl Authenticator {
    pub fn new(options: Options) -> Result<Self> {
        // A withdrawn OIDC key must stop working, so nothing is believed for longer than the keys are.
        let remembered = options.oidc.as_ref().map_or(Duration::MAX, |oidc| oidc.refresh).min(Duration::from_secs(60));
        Ok(Self {
            keys: (!options.secrets.is_empty()).then(|| Keys::new(&options)).transpose()?,
            passwords: password::Passwords::new(options.users.clone())?,
            verified: moka::sync::Cache::builder().max_capacity(10_000).time_to_live(remembered).build(),
            options,
        })
    }

    fn identity(&self, claims: Claims) -> Identity {
        let roles = claims.roles.iter().filter_map(|name| self.options.roles.get(name));
        Identity {
            principal: Principal::new(&claims.subject, claims.origin(), roles).into(),
            settings: claims.settings.clone(),
            claims: Some(claims.into()),
        }
    }

    fn anonymous(&self, settings: BTreeMap<String, String>) -> Result<Identity> {
        let principal = match self.keys {
            None => Principal::new(ANONYMOUS, Origin::Anonymous, [&Role { admin: true, ..Role::default() }]),
            Some(_) if self.options.allow_anonymous => {
                Principal::new(ANONYMOUS, Origin::Anonymous, self.options.roles.get(ANONYMOUS))
            }
            Some(_) => return Err(refused("send a bearer token, or log in with a user name and a password")),
        };
        Ok(Identity { principal: principal.into(), settings, claims: None })
    }

    pub async fn bearer(&self, token: Option<&str>) -> Result<Identity> {
        if let Some(encoded) = token.and_then(|token| token.strip_prefix(SETTINGS_ONLY)) {
            let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
            return self.anonymous(serde_json::from_slice(&json).map_err(|_| refused("the token is damaged"))?);
        }
        let (Some(token), Some(keys)) = (token, &self.keys) else { return self.anonymous(BTreeMap::new()) };
        let identity = match self.verified.get(token) {
            Some(identity) => identity,
            None => {
                let identity = self.identity(keys.verify(token).await?);
                self.verified.insert(token.into(), identity.clone());
                identity
            }
        };
        identity.claims.as_deref().map_or(Ok(()), Claims::check_expiry).map(|()| identity)
    }

    /// For a token that [`Self::bearer`] refused.
    pub fn lapsed(&self, token: &str) -> Option<Lapsed> {
        self.keys.as_ref()?.returned(token).map(Lapsed)
    }

    pub async fn login(&self, user: &str, password: &str, peer: IpAddr) -> Result<Identity> {
        if self.keys.is_none() {
            return self.anonymous(BTreeMap::new());
        }
        let roles = self.passwords.check(user, password, peer).await?;
        Ok(self.identity(Claims::new(user, roles, self.options.token_ttl)))
    }

    /// A token for the same caller, with the same expiry, that carries these settings.
    pub fn token(&self, identity: &Identity, settings: &BTreeMap<String, String>) -> Result<String> {
        match (&self.keys, &identity.claims) {
            (Some(keys), Some(claims)) => {
                keys.sign(&Claims { settings: settings.clone(), is_returned: true, ..Claims::clone(claims) })
            }
            _ => {
                let json = serde_json::to_vec(settings).map_err(Error::internal)?;
                Ok(format!("{SETTINGS_ONLY}{}", BASE64_URL_SAFE_NO_PAD.encode(json)))
            }
        }
    }

    pub fn mint(&self, subject: &str, roles: Vec<String>, life: Duration) -> Result<String> {
        let keys = self.keys.as_ref().ok_or_else(|| Error::invalid("the configuration has no auth.secret"))?;
        keys.sign(&Claims::new(subject, roles, life))
    }
}
