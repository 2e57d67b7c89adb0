//! `[tls]`, `[http]`, `[cluster]` and `[telemetry]`.

use serde::Deserialize;

use super::values::{Address, Key, List, Located, MIB, Size, Url, from_text};
use crate::error::{Error, Result};
use crate::server::telemetry::{TelemetryOptions, checked_filter};
use crate::server::tls::TlsOptions;
use crate::{auth, cluster};

/// `[tls]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsTable {
    cert_file: Option<Located>,
    key_file: Option<Located>,
    client_ca_file: Option<Located>,
}

impl TlsTable {
    pub fn options(self) -> Result<TlsOptions> {
        let (Some(cert_file), Some(key_file)) = (self.cert_file, self.key_file) else {
            return Err(Error::invalid("[tls] needs both tls.cert_file and tls.key_file"));
        };
        let client_ca_file = self.client_ca_file.as_ref().map(Located::path);
        Ok(TlsOptions { cert_file: cert_file.path(), key_file: key_file.path(), client_ca_file })
    }
}

/// `[http]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpTable {
    pub listen: Option<Address>,
}

/// `[cluster]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterTable {
    listen: Option<Address>,
    peers: Option<List>,
    dns: Option<String>,
    min_bytes: Option<Size<0>>,
    ca_file: Option<Located>,
}

fn has_port(name: &str) -> bool {
    name.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0))
}

impl ClusterTable {
    pub fn options(self, auth: &auth::Options) -> Result<cluster::Options> {
        if auth.secrets.is_empty() {
            return Err(Error::invalid("[cluster] needs auth.secret, with which replicas authenticate each other"));
        }
        let Some(listen) = self.listen.given().filter(|listen| listen.port() > 0) else {
            return Err(Error::invalid(
                "cluster.listen must give the address for worker calls, with a port other than 0",
            ));
        };
        let names = match (self.peers, self.dns) {
            (Some(peers), None) => peers.items(),
            (None, Some(name)) => vec![name],
            _ => Vec::new(),
        };
        if names.is_empty() || !names.iter().all(|name| has_port(name)) {
            let message = "[cluster] needs either cluster.peers, a list of HOST:PORT, or cluster.dns, one NAME:PORT";
            return Err(Error::invalid(message));
        }
        let ca_file = self.ca_file.as_ref().map(Located::path);
        Ok(cluster::Options { listen, names, ca_file, min_bytes: self.min_bytes.or_default(256 * MIB) as u64 })
    }
}

from_text!(IsJson(bool), "text or json", |text| match text.to_lowercase().as_str() {
    "text" => Some(false),
    "json" => Some(true),
    _ => None,
});

from_text!(LogLevel(String), "a level such as info, or a filter", checked_filter);

/// `[telemetry]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryTable {
    metrics_listen: Option<Address>,
    log_format: Option<IsJson>,
    log_level: Option<LogLevel>,
    otlp_endpoint: Option<Url>,
}

impl TelemetryTable {
    pub fn options(&self) -> TelemetryOptions {
        TelemetryOptions {
            metrics_listen: self.metrics_listen.given(),
            is_json: self.log_format.or_default(false),
            log_level: self.log_level.or_default("info".into()),
            otlp_endpoint: self.otlp_endpoint.given(),
        }
    }
}
