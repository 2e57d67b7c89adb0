//! What a request's headers say, and how changed settings get back to the client: as a cookie and in a new token.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::ipc::CompressionType;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;
use parking_lot::Mutex;
use tonic::Status;
use tonic::metadata::MetadataMap;

use crate::activity::Call;
use crate::auth::{Authenticator, Identity};
use crate::error::{Error, Result};
use crate::model::Settings;

const COOKIE: &str = "lancegate_settings=";

type Values = BTreeMap<String, String>;

/// What the headers of one call say.
pub struct Session {
    identity: Identity,
    pub call: Call,
    /// The client reads only the types that JDBC has accessors for.
    pub jdbc_types: bool,
    /// ADBC for Python wraps it. It does not read the headers of an update's answer.
    pub is_go_driver: bool,
    pub compression: Option<CompressionType>,
    pub endpoints: usize,
    from_headers: Values,
    /// What the client carries, and whether it must be sent back.
    carried: Mutex<(Values, bool)>,
    query_id: Mutex<String>,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let text = |value: &'a http::HeaderValue| {
        std::str::from_utf8(value.as_bytes()).map_err(|_| Error::invalid(format!("the header '{name}' is not UTF-8")))
    };
    headers.get(name).map(text).transpose()
}

fn choice<T: Copy>(headers: &HeaderMap, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let choose = |given: &str| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(given)).map(|choice| choice.1);
        found.ok_or_else(|| Error::invalid(format!("the header '{name}' must be one of {}", names.join(", "))))
    };
    header(headers, name)?.map(choose).transpose()
}

fn from_cookie(headers: &HeaderMap) -> Option<Values> {
    let mut cookies = headers
        .get_all(http::header::COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(';'));
    let encoded = cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE))?.trim_matches('"');
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}

fn deadline(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let units = [
        ("H", 3_600_000_000_000),
        ("M", 60_000_000_000),
        ("S", 1_000_000_000),
        ("m", 1_000_000),
        ("u", 1000),
        ("n", 1),
    ];
    Duration::from_nanos(units.iter().find(|known| known.0 == unit)?.1).checked_mul(amount.parse().ok()?)
}

impl Session {
    /// Headers beat the cookie, which beats the token.
    pub fn new(identity: Identity, headers: &HeaderMap, query_id: String) -> Result<Self> {
        let carried = from_cookie(headers).unwrap_or_else(|| identity.settings.clone());
        let mut from_headers = Values::new();
        // The `lancedb` client names its catalog and its database so. To it, the default one is `public`.
        if let Some(levels) = header(headers, "namespace-path")? {
            from_headers.extend(header(headers, "database")?.map(|catalog| ("catalog".into(), catalog.into())));
            from_headers.extend((levels != "public").then(|| ("schema".into(), levels.replace('$', "."))));
        }
        for name in headers.keys().map(http::HeaderName::as_str) {
            if let Some(setting) = Settings::NAMES
                .iter()
                .find(|setting| setting.bytes().eq(name.bytes().map(|byte| if byte == b'-' { b'_' } else { byte })))
            {
                from_headers.extend(header(headers, name)?.map(|value| (setting.to_string(), value.into())));
            }
        }
        let settings = Settings::from_pairs(carried.iter().chain(&from_headers))?;
        let is_java = header(headers, "user-agent")
            .ok()
            .flatten()
            .is_some_and(|agent| agent.contains("grpc-java") || agent.contains("JDBC"));
        let compressions =
            [("none", None), ("lz4", Some(CompressionType::LZ4_FRAME)), ("zstd", Some(CompressionType::ZSTD))];
        let endpoints = header(headers, "lancegate-endpoints")?
            .map_or(Some(1), |count| count.parse().ok().filter(|count| *count > 0));
        Ok(Self {
            call: Call {
                principal: identity.principal.clone(),
                settings,
                query_id: query_id.clone(),
                deadline: deadline(headers),
            },
            jdbc_types: choice(headers, "arrow-types", &[("native", false), ("jdbc", true)])?.unwrap_or(is_java),
            compression: choice(headers, "arrow-compression", &compressions)?.flatten(),
            endpoints: endpoints
                .ok_or_else(|| Error::invalid("the header 'lancegate-endpoints' must be a whole number above 0"))?,
            is_go_driver: header(headers, "user-agent").ok().flatten().is_some_and(|agent| agent.contains("grpc-go")),
            identity,
            from_headers,
            carried: (carried, false).into(),
            query_id: query_id.into(),
        })
    }

    /// The call, under the id that its ticket was issued with.
    pub fn resuming(&self, query_id: &str) -> Call {
        if query_id.len() == self.call.query_id.len() && query_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            *self.query_id.lock() = query_id.into();
        }
        Call { query_id: self.query_id.lock().clone(), ..self.call.clone() }
    }

    pub fn status(&self, error: &Error) -> Status {
        super::to_status(error, &self.query_id.lock())
    }

    pub fn issue_token(&self) {
        self.carried.lock().1 = true;
    }

    /// The settings after the changes so far.
    pub fn current(&self) -> Result<Call> {
        Ok(Call {
            settings: Settings::from_pairs(self.carried.lock().0.iter().chain(&self.from_headers))?,
            ..self.call.clone()
        })
    }

    pub fn change(&self, changes: Vec<(&'static str, Option<String>)>) -> Result<()> {
        let is_overruled = |(name, value): &&(&str, Option<String>)| {
            self.from_headers
                .get(*name)
                .zip(value.as_ref())
                .is_some_and(|(fixed, wanted)| !fixed.eq_ignore_ascii_case(wanted))
        };
        if let Some((name, _)) = changes.iter().find(is_overruled) {
            return Err(Error::invalid(format!(
                "this connection sends '{name}' as a header, which would overrule the change; change the header"
            )));
        }
        let (carried, has_changed) = &mut *self.carried.lock();
        for (name, value) in changes {
            *has_changed = true;
            match value {
                Some(value) => carried.insert(name.into(), value),
                None => carried.remove(name),
            };
        }
        Ok(())
    }

    /// JDBC keeps cookies. ADBC for Python does not, but adopts any token that a response carries.
    pub fn write_back(&self, authenticator: &Authenticator, headers: &mut MetadataMap) -> Result<()> {
        let (carried, true) = &*self.carried.lock() else { return Ok(()) };
        let cookie = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(carried).map_err(Error::internal)?);
        headers.insert("set-cookie", format!("{COOKIE}{cookie}").parse().map_err(Error::internal)?);
        headers.insert(
            "authorization",
            format!("Bearer {}", authenticator.token(&self.identity, carried)?).parse().map_err(Error::internal)?,
        );
        Ok(())
    }
}
