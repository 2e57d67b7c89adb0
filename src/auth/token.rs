//! Signs and verifies JWTs. A key fixes its algorithms, so a token never chooses how it is checked.

use std::collections::BTreeMap;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use serde_json::{Value, json};

use super::oidc::Oidc;
use super::{Options, Origin, refused};
use crate::error::{Error, Result};

const SHORTEST_SECRET: usize = 32;
const SETTINGS_CLAIM: &str = "lancegate_settings";
const OIDC_KEY_CLAIM: &str = "lancegate_oidc_key";
/// OAuth defines these as words with spaces between. In any other claim a text is one role's name.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];
/// For a token from an issuer whose clock is a little ahead. Expiry has no such allowance.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 5;

#[derive(Clone)]
pub struct Claims {
    pub subject: String,
    pub roles: Vec<String>,
    pub expires: u64,
    pub settings: BTreeMap<String, String>,
    /// It came back to a client in a response, to carry settings.
    pub is_returned: bool,
    /// A digest of the OIDC key that signed it, or signed the token that it stands for.
    pub oidc_key: Option<String>,
}

impl Claims {
    pub fn new(subject: &str, roles: Vec<String>, life: Duration) -> Self {
        let expires = get_current_timestamp().saturating_add(life.as_secs_f64().ceil() as u64);
        Self { subject: subject.into(), roles, expires, settings: BTreeMap::new(), is_returned: false, oidc_key: None }
    }

    pub fn origin(&self) -> Origin {
        if self.oidc_key.is_some() { Origin::Oidc } else { Origin::Local }
    }

    pub fn check_expiry(&self) -> Result<()> {
        if get_current_timestamp() < self.expires { Ok(()) } else { Err(refused("the token has expired")) }
    }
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
        (validation.leeway, validation.validate_nbf) = (NOT_BEFORE_LEEWAY_SECONDS, true);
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
        // Some issuers put dots in a claim's own name.
        let nested = || self.roles_claim.split('.').fold(all, |value, key| &value[key]);
        let roles = match all.get(&self.roles_claim).unwrap_or_else(nested) {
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
            settings: serde_json::from_value(all[SETTINGS_CLAIM].clone()).unwrap_or_default(),
            is_returned: all.get(SETTINGS_CLAIM).is_some(),
            oidc_key: all[OIDC_KEY_CLAIM].as_str().map(String::from),
        }
    }
}

pub struct Keys {
    signing: EncodingKey,
    fixed: Vec<Verifier>,
    oidc: Option<std::sync::Arc<Oidc>>,
    issuer: Option<String>,
    audience: Option<String>,
}

impl Keys {
    pub fn new(options: &Options) -> Result<Self> {
        if let Some(position) = options.secrets.iter().position(|secret| secret.len() < SHORTEST_SECRET) {
            let key = if position == 0 { "auth.secret" } else { "one of auth.previous_secrets" };
            return Err(Error::invalid(format!(
                "{key} is too short: a secret needs at least {SHORTEST_SECRET} bytes; `openssl rand -hex 32` makes one"
            )));
        }
        let mut keys = Vec::new();
        for secret in &options.secrets {
            keys.push((DecodingKey::from_secret(secret.as_bytes()).map_err(Error::internal)?, Algorithm::HS256));
        }
        keys.extend(options.public_key.as_deref().map(public_key).transpose()?);
        let (issuer, audience) = (options.issuer.clone(), options.audience.clone());
        let verifier =
            |(key, algorithm)| Verifier::new(key, vec![algorithm], issuer.as_deref(), audience.as_deref(), "roles");
        Ok(Self {
            signing: EncodingKey::from_secret(options.secrets[0].as_bytes()).map_err(Error::internal)?,
            fixed: keys.into_iter().map(verifier).collect(),
            oidc: options.oidc.clone().map(|options| Oidc::new(options).into()),
            issuer,
            audience,
        })
    }

    pub async fn verify(&self, token: &str) -> Result<Claims> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused("the token is not a valid JWT"))?;
        let mut verdict = self.fixed.iter().find_map(|key| key.verify(token));
        if let Some(Ok(Claims { oidc_key: Some(key), .. })) = &verdict {
            let is_current = if let Some(oidc) = &self.oidc { oidc.has_key(key).await? } else { false };
            if !is_current {
                return Err(refused("the token stands for one whose key the OIDC issuer has withdrawn"));
            }
        }
        if let (None, Some(oidc)) = (&verdict, self.oidc.as_ref().filter(|_| header.alg != Algorithm::HS256)) {
            verdict = oidc.verify(token, header.kid.as_deref()).await?;
        }
        verdict.unwrap_or_else(|| Err(refused("the token's signature is not valid")))
    }

    /// The claims of a token that we returned to a client, however long ago.
    pub fn returned(&self, token: &str) -> Option<Claims> {
        let mut signature_only = Validation::new(Algorithm::HS256);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        let read = |verifier: &Verifier| {
            let data = jsonwebtoken::decode::<Value>(token, &verifier.key, &signature_only).ok()?;
            Some(verifier.claims(&data.claims))
        };
        self.fixed.iter().find_map(read).filter(|claims| claims.is_returned)
    }

    pub fn sign(&self, claims: &Claims) -> Result<String> {
        let mut all = json!({ "sub": claims.subject, "roles": claims.roles, "exp": claims.expires });
        for (name, value) in [("iss", &self.issuer), ("aud", &self.audience), (OIDC_KEY_CLAIM, &claims.oidc_key)] {
            if let Some(value) = value {
                all[name] = json!(value);
            }
        }
        if claims.is_returned {
            all[SETTINGS_CLAIM] = json!(claims.settings);
        }
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &all, &self.signing).map_err(Error::internal)
    }
}

fn public_key(pem: &str) -> Result<(DecodingKey, Algorithm)> {
    if pem.contains("PRIVATE KEY") {
        return Err(Error::invalid("auth.public_key holds a private key; give its public half"));
    }
    let pem = pem.as_bytes();
    DecodingKey::from_rsa_pem(pem)
        .map(|key| (key, Algorithm::RS256))
        .or_else(|_| DecodingKey::from_ec_pem(pem).map(|key| (key, Algorithm::ES256)))
        .or_else(|_| DecodingKey::from_ed_pem(pem).map(|key| (key, Algorithm::EdDSA)))
        .map_err(|_| Error::invalid("auth.public_key is not an RSA, P-256 or Ed25519 public key in PEM"))
}
