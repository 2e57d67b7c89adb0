//! What every request goes through: who sent it, its place in the audit log, and its count in the metrics.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::RawPathParams;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, header};
use tokio_util::task::AbortOnDropHandle;

use super::request::{Asked, Received, Reply, header_text, json_response};
use super::{Http, Operation, failure, rows};
use crate::activity::{Call, audit_credential};
use crate::auth::{API_KEY_HEADER, Identity, refused};
use crate::engine::ResultStream;
use crate::error::{Error, Kind, Result};
use crate::metrics::METRICS;
use crate::model::Settings;

/// The version of the hosted service whose API this is. Clients choose the forms of their requests by it.
const API_VERSION: &str = "0.3.0";
/// How long the rest of a refused request is read, so that a client which is still sending gets to see the refusal.
const DRAIN_TIME: Duration = Duration::from_secs(10);

fn is_loopback_name(host: &str) -> bool {
    let Ok(authority) = host.parse::<http::uri::Authority>() else { return false };
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn call_of(identity: Identity, headers: &HeaderMap, query_id: &str) -> Result<Call> {
    if header_text(headers, "x-lancedb-database-prefix")?.is_some_and(|prefix| !prefix.is_empty()) {
        return Err(Error::unsupported("a URI is db://CATALOG, with no path; give namespace_path for a database"));
    }
    let catalog = header_text(headers, "x-lancedb-database")?.map(|name| ("catalog", name));
    let timeout = header_text(headers, "x-request-timeout-ms")?.and_then(|text| text.parse().ok());
    Ok(Call {
        principal: identity.principal,
        settings: Settings::from_pairs(catalog)?,
        query_id: query_id.into(),
        deadline: timeout.map(Duration::from_millis),
    })
}

impl Http {
    /// Where no token is needed, a web page could otherwise use the server through its visitor's browser: by a form,
    /// or under a name of its own that it has resolve to this machine.
    fn check_no_browser(&self, headers: &HeaderMap) -> Result<()> {
        let is_page = headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site");
        let is_foreign = self.is_on_loopback && !header_text(headers, "host")?.is_none_or(is_loopback_name);
        if is_page || is_foreign {
            return Err(Error::denied("without a token, only a program may call this port, and by a loopback name"));
        }
        Ok(())
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Identity> {
        let bearer = header_text(headers, "authorization")?.map(|value| match value.trim().split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
            _ => Err(refused("the authorization header must be 'Bearer TOKEN'")),
        });
        let token = bearer.transpose()?.or(header_text(headers, API_KEY_HEADER)?);
        let identity = self.authenticator.bearer(token).await?;
        if identity.principal.expires().is_none() {
            self.check_no_browser(headers)?;
        }
        Ok(identity)
    }

    async fn carry_out(&self, operation: Operation, asked: Asked, query_id: &str) -> Result<Response> {
        let started = Instant::now();
        let identity = self.identify(&asked.head.headers).await.inspect_err(|error| {
            let peer = asked.head.extensions.get().copied().unwrap_or(IpAddr::from([0; 4]));
            audit_credential(query_id, operation.name, peer, Err(error), started);
        })?;
        let errand = self.engine.errand(call_of(identity, &asked.head.headers, query_id)?, operation.name, asked.id());
        match (operation.handler)(&errand, &asked).await {
            Ok(Reply::Json(body)) => {
                errand.activity.end(Ok(()));
                Ok(json_response(&body))
            }
            Ok(Reply::Rows(started)) => {
                let result =
                    ResultStream { schema: started.schema, batches: started.batches, activity: errand.activity };
                rows::response(result, rows::Format::of(&asked), self.stalled_client_timeout).await
            }
            Err(mut error) => {
                // The client repeats a write after most failures, so none may pass for harmless after a commit.
                if errand.activity.changed().is_committed {
                    error = error.with_kind(Kind::WritePartlyApplied).context("the change was committed");
                }
                errand.activity.end(Err(&error));
                Err(error)
            }
        }
    }

    /// The work is a task of its own: a panic fails only this call, and a client that leaves stops it.
    pub(super) async fn answer(
        self: Arc<Self>,
        operation: Operation,
        head: Parts,
        names: Option<RawPathParams>,
        body: Body,
    ) -> Response {
        let started = Instant::now();
        let query_id = format!("{:016x}", rand::random::<u64>());
        let received = Received::new(body, self.message_in_bytes, self.stalled_client_timeout);
        let asked = Asked::new(head, names, received.clone());
        let (http, id) = (self.clone(), query_id.clone());
        let work = self.compute.spawn(async move { Box::pin(http.carry_out(operation, asked, &id)).await });
        let result = AbortOnDropHandle::new(work).await.unwrap_or_else(|error| Err(error.into()));
        let status = result.as_ref().map_or_else(|error| error.kind().class().name(), |_| "OK");
        METRICS.calls.with_label_values(&[operation.name, status]).inc();
        METRICS.call_duration.with_label_values(&[operation.name]).observe(started.elapsed().as_secs_f64());
        drop(tokio::time::timeout(DRAIN_TIME, received.drain()).await);
        let mut response = result.unwrap_or_else(|error| failure::response(&error, operation.subject, &query_id));
        response.headers_mut().insert("phalanx-version", HeaderValue::from_static(API_VERSION));
        response
    }
}
