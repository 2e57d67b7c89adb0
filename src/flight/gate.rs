//! The one layer in front of every call but health: it authenticates, traces and counts.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use bytes_utils::SegmentedBuf;
use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body::{Body as HttpBody, Frame};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use opentelemetry::propagation::TextMapPropagator;
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::{Code, Status};
use tower::ServiceExt;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::session::Session;
use super::status::{from_transport, to_status};
use crate::activity::audit_credential;
use crate::auth::{API_KEY_HEADER, Authenticator, Identity, refused};
use crate::error::Result;
use crate::metrics::METRICS;

const HEALTH: &str = "/grpc.health.v1.Health/";
/// Any other path counts as `other`, so that callers cannot make up labels.
const METHODS: [&str; 11] = [
    "Handshake",
    "ListFlights",
    "GetFlightInfo",
    "PollFlightInfo",
    "GetSchema",
    "DoGet",
    "DoPut",
    "DoExchange",
    "DoAction",
    "ListActions",
    "ServerReflectionInfo",
];
const STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];
/// Clients differ in whether they pad.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A response's body. A frame's pieces leave in one write, without being copied together.
pub type Frames = UnsyncBoxBody<SegmentedBuf<Bytes>, Status>;

fn as_frames(body: Body) -> Frames {
    body.map_frame(|frame| frame.map_data(|piece| vec![piece].into())).boxed_unsync()
}

/// Among a response's extensions, it takes the place of the body.
#[derive(Clone)]
pub struct RawBody(Arc<Mutex<Option<Frames>>>);

impl RawBody {
    pub fn new(body: Frames) -> Self {
        Self(Mutex::new(Some(body)).into())
    }
}

/// Stands in front of the gRPC services.
#[derive(Clone)]
pub struct Gate {
    pub(super) routes: Routes,
    pub(super) authenticator: Arc<Authenticator>,
}

fn scheme_and_text(value: &http::HeaderValue) -> (&str, &str) {
    let (scheme, text) = value.to_str().ok().and_then(|value| value.trim().split_once(' ')).unwrap_or_default();
    (scheme, text.trim())
}

async fn credential(
    authenticator: &Authenticator,
    value: &http::HeaderValue,
    may_log_in: bool,
    peer: IpAddr,
) -> Result<Identity> {
    let (scheme, text) = scheme_and_text(value);
    if scheme.eq_ignore_ascii_case("bearer") {
        authenticator.bearer(Some(text)).await
    } else if scheme.eq_ignore_ascii_case("basic") && may_log_in {
        let decoded = BASE64.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (user, password) = decoded.split_once(':').ok_or_else(|| refused("the Basic credentials are damaged"))?;
        authenticator.login(user, password, peer).await
    } else {
        Err(refused("the authorization header must be 'Bearer TOKEN'; a password goes to Handshake"))
    }
}

/// A client that adopts a returned token sends it for good, beside its own. All must name one caller and be valid,
/// but for the returned one, which may have expired since the client renewed its own.
async fn identify(
    authenticator: &Authenticator,
    headers: &HeaderMap,
    may_log_in: bool,
    peer: IpAddr,
) -> Result<Identity> {
    let mut values: Vec<_> = headers.get_all(http::header::AUTHORIZATION).iter().take(4).collect();
    values.dedup();
    let mut identity = None::<Identity>;
    let mut lapsed = Vec::new();
    let mut refusal = None;
    for value in values {
        match credential(authenticator, value, may_log_in, peer).await {
            Ok(next) => identity = Some(if let Some(first) = identity { first.joined(next)? } else { next }),
            Err(error) => {
                lapsed.push(authenticator.lapsed(scheme_and_text(value).1).ok_or_else(|| error.clone())?);
                refusal = Some(error);
            }
        }
    }
    match (identity, refusal) {
        (Some(identity), _) => lapsed.into_iter().try_fold(identity, Identity::with_settings_of),
        (None, Some(refusal)) => Err(refusal),
        (None, None) => authenticator.bearer(headers.get(API_KEY_HEADER).and_then(|key| key.to_str().ok())).await,
    }
}

fn span_of(method: &str, query_id: &str, headers: &HeaderMap) -> Span {
    let span =
        tracing::info_span!(target: "lancegate::trace", "call", otel.name = method, otel.kind = "server", query_id);
    if let Some(parent) =
        headers.get("traceparent").and_then(|value| value.to_str().ok()).filter(|_| !span.is_disabled())
    {
        let carrier = std::collections::HashMap::from([("traceparent".to_string(), parent.to_string())]);
        drop(span.set_parent(opentelemetry_sdk::propagation::TraceContextPropagator::new().extract(&carrier)));
    }
    span
}

async fn route(routes: Routes, request: Request<Body>) -> Response<Body> {
    let Ok(response) = routes.oneshot(request).await;
    response
}

impl Gate {
    pub fn answer(&self, request: Request<Body>, peer: IpAddr) -> BoxFuture<'static, Response<Frames>> {
        let Self { routes, authenticator } = self.clone();
        if request.uri().path().starts_with(HEALTH) {
            return Box::pin(async move { route(routes, request).await.map(as_frames) });
        }
        let method = request
            .uri()
            .path()
            .rsplit('/')
            .next()
            .and_then(|name| METHODS.into_iter().find(|known| *known == name))
            .unwrap_or("other");
        let query_id = format!("{:016x}", rand::random::<u64>());
        let span = span_of(method, &query_id, request.headers());
        let mut tally = Tally { method, started: Instant::now(), code: Code::Cancelled, _span: span.clone() };
        let serve = async move {
            let (mut parts, body) = request.into_parts();
            let identity = identify(&authenticator, &parts.headers, method == "Handshake", peer).await;
            if method == "Handshake" || identity.is_err() {
                let caller = identity.as_ref().map(|identity| identity.principal.as_ref());
                audit_credential(&query_id, method, peer, caller, tally.started);
            }
            let mut response =
                match identity.and_then(|identity| Session::new(identity, &parts.headers, query_id.clone())) {
                    Ok(session) => {
                        parts.extensions.insert(Arc::new(session));
                        route(routes, Request::from_parts(parts, Body::new(Complete(body)))).await
                    }
                    Err(error) => to_status(&error, &query_id).into_http(),
                };
            if let Some(status) = Status::from_header_map(response.headers()) {
                if status.code() != Code::Ok && !response.headers().contains_key("doris-error-name") {
                    response = to_status(&from_transport(&status), &query_id).into_http();
                }
                tally.see(response.headers());
            }
            let raw = response.extensions_mut().remove::<RawBody>().and_then(|raw| raw.0.lock().take());
            response.map(|body| Tallied { body: raw.unwrap_or_else(|| as_frames(body)), tally }.boxed_unsync())
        };
        Box::pin(serve.instrument(span))
    }
}

/// Counts a call when its last byte has gone, or its client has.
struct Tally {
    method: &'static str,
    started: Instant,
    code: Code,
    _span: Span,
}

impl Tally {
    fn see(&mut self, headers: &HeaderMap) {
        self.code = headers.get("grpc-status").map_or(self.code, |code| Code::from_bytes(code.as_bytes()));
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        METRICS.calls.with_label_values(&[self.method, STATUSES[self.code as usize]]).inc();
        METRICS.call_duration.with_label_values(&[self.method]).observe(self.started.elapsed().as_secs_f64());
    }
}

struct Tallied {
    body: Frames,
    tally: Tally,
}

impl HttpBody for Tallied {
    type Data = SegmentedBuf<Bytes>;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(trailers) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.trailers_ref()) {
            self.tally.see(trailers);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// tonic takes a request stream that was cancelled for one that ended, which would commit half an ingest.
struct Complete(Body);

impl HttpBody for Complete {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Poll::Ready(match ready!(Pin::new(&mut self.0).poll_frame(context)) {
            None if self.0.is_end_stream() => None,
            None | Some(Err(_)) => Some(Err(Status::aborted("the client abandoned the call"))),
            frame => frame,
        })
    }
}
