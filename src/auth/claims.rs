//! What a JWT says, once a key has verified it. A key fixes its algorithms, so a token never chooses how it is checked.

use std::collections::BTreeMap;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, get_current_timestamp};
use serde_json::Value;

use super::refused;
use crate::error::{Error, Result};

pub const SETTINGS_CLAIM: &str = "lancegate_settings";
pub const OIDC_KEY_CLAIM: &str = "lancegate_oidc_key";
pub const PASSWORD_CLAIM: &str = "lancegate_password";
/// In a token that we return, it holds the claims of the caller's own.
pub const VALUES_CLAIM: &str = "lancegate_claims";
/// OAuth defines these as words with spaces between. In any other claim a text is one role's name.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
/// For a token from an issuer whose clock is a little ahead. Expiry has no such allowance.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 5;

/// Who vouches for a caller's name. One name from two origins is two callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Anonymous,
    /// A password, or a token under a configured key.
    Local,
    Oidc,
    /// The server itself.
    Server,
}

/// Who a token stands for, and what it carries.
#[derive(Clone, Debug)]
pub struct Claims {
    pub subject: String,
    pub roles: Vec<String>,
    pub expires: u64,
    /// 0 if the token does not say.
    pub issued: u64,
    /// An object with all that a policy may ask for.
    pub values: Value,
    /// A digest of the hash of the password that bought it.
    pub password: Option<String>,
    pub settings: BTreeMap<String, String>,
    /// It came back to a client in a response, to carry settings.
    pub is_returned: bool,
    /// A digest of the OIDC key that signed it, or signed the token that it stands for.
    pub oidc_key: Option<String>,
}

impl Claims {
    pub fn new(subject: &str, roles: Vec<String>, own: &BTreeMap<String, String>, life: Duration) -> Self {
        let issued = get_current_timestamp();
        let own = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Self {
            subject: subject.into(),
            roles,
            expires: issued.saturating_add(life.as_secs_f64().ceil() as u64),
            issued,
            values: own.chain([("sub", subject)]).collect(),
            password: None,
            settings: BTreeMap::new(),
            is_returned: false,
            oidc_key: None,
        }
    }

    /// Null if there is none.
    pub fn value(&self, name: &str) -> &Value {
        nested(&self.values, name)
    }

    pub fn origin(&self) -> Origin {
        if self.oidc_key.is_some() { Origin::Oidc } else { Origin::Local }
    }

    pub fn check_expiry(&self) -> Result<()> {
        if get_current_timestamp() < self.expires { Ok(()) } else { Err(refused("the token has expired")) }
    }
}

/// Some issuers put dots in a claim's own name.
fn nested<'a>(all: &'a Value, name: &str) -> &'a Value {
    all.get(name).unwrap_or_else(|| name.split('.').fold(all, |value, key| &value[key]))
}

/// Refuses the names that say how a token itself is to be taken.
pub fn check_claim_name(name: &str) -> Result<()> {
    let reserved = ["sub", "roles", "exp", "iat", "nbf", "iss", "aud"];
    if name.is_empty() || reserved.contains(&name) || name.starts_with("lancegate_") {
        return Err(Error::invalid(format!("a claim cannot be named {name:?}, which is empty or reserved")));
    }
    Ok(())
}

/// A key with what it demands of a token.
pub struct Verifier {
    key: DecodingKey,
    validation: Validation,
    roles_claim: String,
}

impl Verifier {
    pub fn new(
        key: DecodingKey,
        algorithms: Vec<Algorithm>,
        issuer: Option<&str>,
        audience: Option<&str>,
        roles_claim: &str,
    ) -> Self {
        let mut validation = Validation::new_for_family(key.family());
        validation.algorithms = algorithms;
        validation.leeway = NOT_BEFORE_LEEWAY_SECONDS;
        validation.validate_nbf = true;
        validation.validate_aud = audience.is_some();
        validation.iss = issuer.map(|issuer| [issuer.to_string()].into());
        validation.aud = audience.map(|audience| [audience.to_string()].into());
        let required = [Some("exp"), Some("sub"), issuer.and(Some("iss"))];
        validation.required_spec_claims = required.into_iter().flatten().map(String::from).collect();
        Self { key, validation, roles_claim: roles_claim.into() }
    }

    /// None if this key did not sign the token.
    pub fn verify(&self, token: &str) -> Option<Result<Claims>> {
        let problem = match jsonwebtoken::decode::<Value>(token, &self.key, &self.validation) {
            Ok(data) if self.has_audience(&data.claims) => return Some(Ok(self.claims(&data.claims))),
            Ok(_) => "lacks the claim 'aud'".into(),
            Err(error) => match error.into_kind() {
                ErrorKind::ExpiredSignature => "has expired".into(),
                ErrorKind::ImmatureSignature => "is not valid yet".into(),
                ErrorKind::InvalidIssuer => "has the wrong issuer".into(),
                ErrorKind::InvalidAudience => "has the wrong audience".into(),
                ErrorKind::MissingRequiredClaim(claim) => format!("lacks the claim '{claim}'"),
                _ => return None,
            },
        };
        Some(Err(refused(format!("the token {problem}"))))
    }

    /// The claims of a token that this key signed with HS256, however long ago.
    pub fn signed(&self, token: &str) -> Option<Claims> {
        let mut signature_only = Validation::new(Algorithm::HS256);
        signature_only.validate_exp = false;
        signature_only.validate_aud = false;
        let data = jsonwebtoken::decode::<Value>(token, &self.key, &signature_only).ok()?;
        Some(self.claims(&data.claims))
    }

    /// The library checks an `aud` that it can read. Cognito's access tokens have none, and name the client instead.
    fn has_audience(&self, all: &Value) -> bool {
        let Some(wanted) = &self.validation.aud else { return true };
        let is_wanted = |value: &Value| value.as_str().is_some_and(|name| wanted.contains(name));
        match all.get("aud") {
            Some(Value::Array(names)) => names.iter().any(is_wanted),
            Some(name) => is_wanted(name),
            None => is_wanted(&all["client_id"]),
        }
    }

    fn claims(&self, all: &Value) -> Claims {
        let roles = match nested(all, &self.roles_claim) {
            Value::Array(roles) => roles.iter().filter_map(Value::as_str).map(String::from).collect(),
            Value::String(roles) if SCOPE_CLAIMS.contains(&self.roles_claim.as_str()) => {
                roles.split_whitespace().map(String::from).collect()
            }
            Value::String(role) => vec![role.clone()],
            _ => Vec::new(),
        };
        Claims {
            subject: all["sub"].as_str().unwrap_or_default().into(),
            roles,
            expires: all["exp"].as_f64().unwrap_or_default() as u64,
            issued: all["iat"].as_f64().unwrap_or_default() as u64,
            values: all.get(VALUES_CLAIM).unwrap_or(all).clone(),
            password: all[PASSWORD_CLAIM].as_str().map(String::from),
            settings: serde_json::from_value(all[SETTINGS_CLAIM].clone()).unwrap_or_default(),
            is_returned: all.get(SETTINGS_CLAIM).is_some(),
            oidc_key: all[OIDC_KEY_CLAIM].as_str().map(String::from),
        }
    }
}
