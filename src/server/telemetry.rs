//! Logs, traces, and the port for metrics and probes.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::routing::get;
use http::StatusCode;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::error::{Error, Result, without_credentials};
use crate::metrics::METRICS;

const TRACE_TARGET: &str = "lancegate::trace";

/// The keys of `[telemetry]`.
#[derive(Clone)]
pub struct TelemetryOptions {
    pub metrics_listen: Option<SocketAddr>,
    pub is_json: bool,
    pub log_level: String,
    pub otlp_endpoint: Option<String>,
}

/// A bare word that is no level would be taken for the name of a module, and silence everything else.
pub fn checked_filter(text: &str) -> Option<String> {
    let is_filter = text.parse::<LevelFilter>().is_ok() || (text.contains('=') && text.parse::<Targets>().is_ok());
    is_filter.then(|| text.to_string())
}

/// A level is ours alone: other libraries log statements' values and requests' headers below their errors.
fn filter(text: &str) -> Targets {
    match text.parse::<LevelFilter>() {
        Ok(level) => Targets::new().with_default(level.min(LevelFilter::ERROR)).with_target("lancegate", level),
        Err(_) => text.parse().unwrap_or_default(),
    }
}

/// The provider must be shut down, so that the last spans are sent.
pub fn start(options: &TelemetryOptions) -> Result<Option<SdkTracerProvider>> {
    let provider = options.otlp_endpoint.as_ref().map(|endpoint| {
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().with_endpoint(endpoint).build();
        let resource = opentelemetry_sdk::Resource::builder().with_service_name("lancegate").build();
        let exporter = exporter.map_err(|error| Error::invalid(format!("telemetry.otlp_endpoint: {error}")))?;
        Ok::<_, Error>(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
    });
    let provider = provider.transpose()?;
    let traces = provider
        .as_ref()
        .map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer("lancegate")).boxed());
    let targets = filter(&options.log_level)
        .with_target(TRACE_TARGET, if traces.is_some() { LevelFilter::INFO } else { LevelFilter::OFF });
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && !options.is_json);
    let logs = if options.is_json {
        logs.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
    } else {
        logs.boxed()
    };
    // One filter for all layers: with one for each, a library's own check of its level can swallow the next line.
    let layers: Vec<_> = std::iter::once(logs).chain(traces).collect();
    tracing_subscriber::registry().with(layers).with(targets).try_init().map_err(Error::internal)?;
    std::panic::set_hook(Box::new(|panic| {
        if !crate::error::is_panic_expected() {
            tracing::error!(panic = without_credentials(&panic.to_string()), "a task failed");
        }
    }));
    Ok(provider)
}

/// `refresh` brings the gauges up to date. Liveness depends on nothing but this process.
pub async fn serve_metrics(
    listener: tokio::net::TcpListener,
    is_ready: Arc<AtomicBool>,
    refresh: impl Fn() + Clone + Send + Sync + 'static,
) {
    let metrics = move || async move {
        drop(tokio::task::spawn_blocking(refresh).await);
        ([(http::header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())
    };
    let ready = move || async move {
        if is_ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
        }
    };
    let routes = axum::Router::new()
        .route("/metrics", get(metrics))
        .route("/livez", get(|| async { "alive\n" }))
        .route("/readyz", get(ready));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the metrics port has stopped");
    }
}
