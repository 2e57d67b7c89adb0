//! The keys of an OIDC issuer: discovered, cached, and fetched again at a bounded rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde_json::Value;

use super::claims::{Claims, Verifier};
use crate::error::{Error, Kind, Result};
use crate::model::hashed_name;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const REFRESH_WAIT: Duration = Duration::from_millis(500);

/// The keys of `[auth.oidc]`.
#[derive(Clone)]
pub struct OidcOptions {
    pub issuer: String,
    pub audience: String,
    pub roles_claim: String,
    pub refresh: Duration,
    pub min_refetch: Duration,
}

struct Key {
    id: Option<String>,
    /// Of the key itself, since an issuer may use an id again.
    digest: String,
    verifier: Verifier,
}

struct KeySet {
    keys: Vec<Key>,
    fetched: Instant,
}

/// One issuer, with the keys that it last gave.
pub struct Oidc {
    options: OidcOptions,
    current: parking_lot::Mutex<Option<Arc<KeySet>>>,
    /// Held during a fetch, so that callers share one.
    last_attempt: tokio::sync::Mutex<Option<Instant>>,
}

impl Oidc {
    pub fn new(options: OidcOptions) -> Self {
        Self { options, current: Default::default(), last_attempt: Default::default() }
    }

    /// None if no key of the issuer signed the token.
    pub async fn verify(self: &Arc<Self>, token: &str, key_id: Option<&str>) -> Result<Option<Result<Claims>>> {
        let is_named = |key: &Key| key_id.is_none() || key.id.as_deref() == key_id;
        let verify = |key: &Key| {
            let verdict = key.verifier.verify(token)?;
            Some(verdict.map(|claims| Claims { oidc_key: Some(key.digest.clone()), ..claims }))
        };
        Ok(self.keys_with(is_named).await?.keys.iter().filter(|key| is_named(key)).find_map(verify))
    }

    pub async fn has_key(self: &Arc<Self>, digest: &str) -> Result<bool> {
        let is_it = |key: &Key| key.digest == digest;
        Ok(self.keys_with(is_it).await?.keys.iter().any(is_it))
    }

    /// The issuer's keys, fetched again if they are old or none is wanted.
    async fn keys_with(self: &Arc<Self>, is_wanted: impl Fn(&Key) -> bool) -> Result<Arc<KeySet>> {
        let current = self.current.lock().clone();
        let known = current.filter(|set| set.keys.iter().any(is_wanted));
        if known.as_ref().is_none_or(|set| set.fetched.elapsed() >= self.options.refresh) {
            let this = self.clone();
            let is_slow = self.last_attempt.try_lock().is_err();
            let fetching = tokio::spawn(async move { this.refetch().await });
            // An issuer that hangs must not hold up callers whose key is known.
            let patience = if known.is_none() {
                3 * REQUEST_TIMEOUT
            } else if is_slow {
                Duration::ZERO
            } else {
                REFRESH_WAIT
            };
            drop(tokio::time::timeout(patience, fetching).await);
        }
        let unreachable = || Error::new(Kind::Namespace, "the OIDC issuer's keys could not be fetched; try again");
        self.current.lock().clone().ok_or_else(unreachable)
    }

    /// While the issuer is down, the keys that it last gave stay in use.
    async fn refetch(&self) {
        let mut last_attempt = self.last_attempt.lock().await;
        if last_attempt.is_some_and(|last| last.elapsed() < self.options.min_refetch.min(self.options.refresh)) {
            return;
        }
        match self.fetch().await {
            Ok(set) => *self.current.lock() = Some(set.into()),
            Err(error) => tracing::warn!(%error, "the OIDC issuer's keys could not be fetched"),
        }
        *last_attempt = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<KeySet, Box<dyn std::error::Error + Send + Sync>> {
        let OidcOptions { issuer, audience, roles_claim, .. } = &self.options;
        let client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        let get = async |url: &str| client.get(url).send().await?.error_for_status()?.json::<Value>().await;
        let discovery = get(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
        let named =
            discovery["issuer"].as_str().filter(|named| named.trim_end_matches('/') == issuer.trim_end_matches('/'));
        let issuer = named.ok_or("the discovery document names another issuer")?;
        let set = get(discovery["jwks_uri"].as_str().ok_or("the discovery document has no jwks_uri")?).await?;
        let usable = |key: &Value| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            let verifier = Verifier::new(
                DecodingKey::from_jwk(&key).ok()?,
                algorithms(&key)?,
                Some(issuer),
                Some(audience),
                roles_claim,
            );
            let digest = hashed_name([serde_json::to_vec(&key.algorithm).ok()?]);
            Some(Key { id: key.common.key_id, digest, verifier })
        };
        let keys = set["keys"].as_array().ok_or("the key set has no keys")?.iter().filter_map(usable).collect();
        Ok(KeySet { keys, fetched: Instant::now() })
    }
}

/// Those that fit the key's type, and its `alg` if it has one. Entra ID's keys have none.
fn algorithms(key: &Jwk) -> Option<Vec<Algorithm>> {
    use Algorithm as A;
    let mut fitting = match &key.algorithm {
        _ if key.common.public_key_use == Some(PublicKeyUse::Encryption) => return None,
        AlgorithmParameters::RSA(_) => vec![A::RS256, A::RS384, A::RS512, A::PS256, A::PS384, A::PS512],
        AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => vec![A::ES256],
        AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => vec![A::ES384],
        AlgorithmParameters::OctetKeyPair(_) => return Some(vec![A::EdDSA]),
        _ => return None,
    };
    fitting.retain(|algorithm| key.common.key_algorithm.is_none_or(|named| named == (*algorithm).into()));
    Some(fitting).filter(|fitting| !fitting.is_empty())
}
