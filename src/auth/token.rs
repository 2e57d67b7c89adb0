//! Signs tokens, and finds the key that verifies one.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use serde_json::json;

use super::claims::{Claims, OIDC_KEY_CLAIM, PASSWORD_CLAIM, SETTINGS_CLAIM, VALUES_CLAIM, Verifier};
use super::oidc::Oidc;
use super::{Options, refused};
use crate::error::{Error, Result};

const SHORTEST_SECRET: usize = 32;

/// All keys that tokens may be signed with.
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
        let issuer = options.issuer.clone();
        let audience = options.audience.clone();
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
        self.fixed.iter().find_map(|key| key.signed(token)).filter(|claims| claims.is_returned)
    }

    pub fn sign(&self, claims: &Claims) -> Result<String> {
        let mut all = if claims.is_returned {
            json!({ SETTINGS_CLAIM: claims.settings, VALUES_CLAIM: claims.values })
        } else {
            claims.values.clone()
        };
        all["sub"] = json!(claims.subject);
        all["roles"] = json!(claims.roles);
        all["exp"] = json!(claims.expires);
        all["iat"] = json!(claims.issued);
        let optional = [
            ("iss", &self.issuer),
            ("aud", &self.audience),
            (OIDC_KEY_CLAIM, &claims.oidc_key),
            (PASSWORD_CLAIM, &claims.password),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                all[name] = json!(value);
            }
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
