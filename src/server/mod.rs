//! Wires the layers together, listens, and shuts down cleanly.

mod access;
pub mod config;
mod gather;
mod listener;
mod memory;
mod peer_tls;
mod telemetry;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use crate::auth::{Authenticator, Vault};
use crate::catalog::{CatalogSource, Catalogs};
use crate::clock::SystemClock;
use crate::cluster::Cluster;
use crate::commit::Committer;
use crate::embed::Models;
use crate::engine::{Engine, Layers};
use crate::error::{Error, Result};
use crate::flight::Flight;
use crate::http::Http;
use crate::index::{Indexer, Jobs};
use crate::ledger::Ledger;
use crate::read::Reader;
use crate::resources::{self, Runtimes};
use crate::revocations::Revocations;
use crate::snapshot::Snapshots;
use crate::storage::{CacheOptions, Fence, Location, State, Storage, check_hard_links};
use crate::upkeep;
use access::Access;
use config::Config;
use listener::Listener;
use peer_tls::PeerTls;

const READINESS_SERVICES: [&str; 2] = ["", "arrow.flight.protocol.FlightService"];
const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

pub fn engine(config: &Config, storage: &Arc<Storage>, vault: &Arc<Vault>) -> Result<Arc<Engine>> {
    let state = Arc::new(State::new(storage.clone(), config.state.clone()));
    let catalogs = Arc::new(Catalogs::new(
        config.catalogs.clone(),
        config.allowed_locations.clone(),
        storage.clone(),
        state.clone(),
        vault.clone(),
    ));
    let snapshots = Snapshots::new(storage.clone(), config.cache.metadata_bytes);
    let ledger = Arc::new(Ledger::new(state.clone(), Arc::new(SystemClock), config.clock_margin_ms));
    let committer = Arc::new(Committer::new(ledger.clone()));
    let indexer =
        Indexer::new(Jobs::new(config.index, state.clone(), catalogs.clone(), snapshots.clone()), committer.clone());
    let reader = Reader::new(config.read)?;
    let models = Models::new(&config.models)?;
    let has_state = state.is_configured();
    let revocations = Revocations::new(state);
    let layers = Layers { models, catalogs, snapshots, ledger, has_state, reader, committer, indexer, revocations };
    Engine::new(config.engine.clone(), layers)
}

async fn check_grants(config: &Config, engine: &Engine) -> Result<()> {
    let mut configured: Vec<_> = config.catalogs.iter().map(|catalog| catalog.name.clone()).collect();
    // The warehouse may be left to the command line.
    configured.extend(configured.is_empty().then(|| config::DEFAULT_CATALOG.into()));
    access::check_grants(&config.auth.directory, engine, &configured).await
}

pub fn check(config: &Config) -> Result<()> {
    config.tls.clone().map(tls::Tls::new).transpose()?;
    if config.auth.directory.roles.is_empty() {
        return Ok(());
    }
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let vault = Arc::new(Vault::new(config.auth.secrets.clone()));
        let storage = Arc::new(Storage::new(&CacheOptions::default()));
        check_grants(config, engine(config, &storage, &vault)?.as_ref()).await
    })
}

/// Returns once revoked tokens are known, or their list has proved out of reach.
async fn watch_access(config: &Config, authenticator: &Arc<Authenticator>, engine: &Arc<Engine>) -> Result<()> {
    let has_secret = !config.auth.secrets.is_empty();
    let access =
        Arc::new(Access { flags: config.flags.clone(), authenticator: authenticator.clone(), engine: engine.clone() });
    tokio::spawn(access.clone().follow_file(signal(SignalKind::hangup())?, has_secret));
    if has_secret {
        let check = tokio::time::timeout(Duration::from_secs(4), check_grants(config, engine));
        if let ((), Ok(Err(error))) = tokio::join!(access.read_revocations(), check) {
            tracing::warn!(error = error.in_full(), "a role may be mistyped");
        }
        tokio::spawn(access.follow_revocations());
    }
    Ok(())
}

/// A replica that could never commit must not turn ready.
fn check_volumes(config: &Config) -> Result<()> {
    for catalog in config.catalogs.iter().filter(|catalog| !catalog.read_only) {
        if let CatalogSource::Folder(root) = &catalog.source {
            check_hard_links(root, &format!("the catalog '{}', which is not read_only,", catalog.name))?;
        }
    }
    let is_in_read_only_warehouse = |state| {
        let holds = |root: &Location| Fence(vec![root.clone()]).allows(state);
        config.catalogs.iter().any(|c| c.read_only && matches!(&c.source, CatalogSource::Folder(root) if holds(root)))
    };
    match &config.state {
        Some((state, _)) if !is_in_read_only_warehouse(state) => check_hard_links(state, "the state"),
        _ => Ok(()),
    }
}

async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|address| (listener, address))
    };
    bound.await.map_err(|error| Error::invalid(format!("cannot listen on {address}: {error}")))
}

/// Serves until SIGTERM or SIGINT. `on_ready` gets the server's URI once it has been printed.
pub fn run(config: Config, on_ready: impl FnOnce(&str)) -> Result<()> {
    let cores = config.engine.plan.cores;
    let runtimes = Runtimes::start(cores)?;
    let network = Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(2).min(16))
        .thread_name("network")
        .enable_all()
        .build()?;
    let result = network.block_on(serve(config, &runtimes, on_ready));
    runtimes.stop();
    network.shutdown_background();
    result
}

async fn serve(config: Config, runtimes: &Runtimes, on_ready: impl FnOnce(&str)) -> Result<()> {
    let tracer = telemetry::start(&config.telemetry)?;
    let compute = runtimes.foreground().clone();
    check_volumes(&config)?;
    let storage = Arc::new(Storage::new(&config.cache));
    let vault = Arc::new(Vault::new(config.auth.secrets.clone()));
    let engine = engine(&config, &storage, &vault)?;
    let authenticator = Arc::new(Authenticator::new(config.auth.clone(), engine.revocations().withdrawn.clone())?);
    watch_access(&config, &authenticator, &engine).await?;
    memory::guard(&config, &engine, &storage)?;
    let tls = config.tls.clone().map(tls::Tls::new).transpose()?.map(Arc::new);
    let (socket, address) = bind(config.listen).await?;
    let uri = format!("grpc{}://{address}", if tls.is_some() { "+tls" } else { "" });
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let is_ready = Arc::new(AtomicBool::new(true));
    let stop = CancellationToken::new();
    let mut announcement = format!("listening on {uri}");
    let ports = TaskTracker::new();
    if let Some(address) = config.http_listen {
        let (socket, address) = bind(address).await?;
        announcement += &format!("\nhttp on http{}://{address}", if tls.is_some() { "s" } else { "" });
        let http = Http {
            engine: engine.clone(),
            authenticator: authenticator.clone(),
            compute: compute.clone(),
            message_in_bytes: config.flight.message_in_bytes,
            stalled_client_timeout: config.flight.stalled_client_timeout,
            is_on_loopback: address.ip().is_loopback(),
        };
        ports.spawn(Listener { socket, tls: tls.clone(), stop: stop.clone() }.serve_http(http.into_router()));
    }
    if let Some(address) = config.telemetry.metrics_listen {
        let (listener, address) = bind(address).await?;
        let engine = engine.clone();
        announcement += &format!("\nmetrics on http://{address}/metrics");
        tokio::spawn(telemetry::serve_metrics(listener, is_ready.clone(), move || {
            storage.publish_metrics();
            engine.publish_metrics();
        }));
    }
    if let Some(options) = config.cluster.clone() {
        let peer_tls = config.tls.as_ref().map(|tls| PeerTls::new(tls, options.ca_file.as_deref())).transpose()?;
        let socket = bind(options.listen).await?.0;
        let cluster =
            Cluster::start(options, &engine, vault.clone(), peer_tls.as_ref().map(|tls| tls.connector.clone()));
        // Other replicas' queries may need this one until it exits.
        let listener = Listener { socket, tls: peer_tls.map(|tls| tls.own), stop: CancellationToken::new() };
        tokio::spawn(listener.serve_workers(cluster.routes()));
    }
    compute.spawn(engine.clone().sweep_jobs(config.index.sweep_interval));
    resources::background().spawn(upkeep::run(engine.clone(), config.upkeep));

    let (health, health_service) = tonic_health::server::health_reporter();
    for service in READINESS_SERVICES.into_iter().chain(["liveness"]) {
        health.set_service_status(service, ServingStatus::Serving).await;
    }
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(health_service)
        .add_service(reflection().build_v1().map_err(Error::internal)?)
        .add_service(reflection().build_v1alpha().map_err(Error::internal)?);
    let flight = Flight { options: config.flight, engine: engine.clone(), authenticator, vault, compute };
    let ping_timeout = config.flight.stalled_client_timeout;
    let listener = Listener { socket, tls, stop: stop.clone() };
    ports.spawn(listener.serve_flight(flight.into_gate(routes), ping_timeout, config.max_connection_age));
    ports.close();
    println!("{announcement}");
    if cfg!(debug_assertions) {
        tracing::warn!("this is an unoptimised build, many times slower than the one that `make install` gives");
    }
    on_ready(&uri);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    is_ready.store(false, Ordering::Relaxed);
    engine.stop_upkeep();
    for service in READINESS_SERVICES {
        health.set_service_status(service, ServingStatus::NotServing).await;
    }
    let drain = async {
        tokio::time::sleep(config.shutdown_delay).await;
        stop.cancel();
        engine.end_subscriptions();
        // Ends the streams of those who watch our health.
        let mut health = health;
        for service in READINESS_SERVICES.into_iter().chain(["liveness"]) {
            health.clear_service_status(service).await;
        }
        let finished = async {
            ports.wait().await;
            engine.finish_commits().await;
        };
        tokio::pin!(finished);
        if tokio::time::timeout(config.shutdown_grace, &mut finished).await.is_err() {
            engine.kill_all();
            drop(tokio::time::timeout(Duration::from_secs(1), finished).await);
        }
    };
    tokio::select! {
        () = drain => {}
        _ = interrupt.recv() => {}
    }
    drop(tokio::task::spawn_blocking(move || tracer.map(|tracer| tracer.shutdown())).await);
    Ok(())
}
