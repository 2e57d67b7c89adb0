//! Reaching the other replicas: which of them answer now, and the channels to them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler, WorkerChannel, WorkerResolver,
};
use futures::FutureExt;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::model::digest128;
use crate::resources::On;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// A worker that leaves a ping unanswered for so long is lost. The threads for sockets answer, and are never busy.
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The replicas, by the names under which they are found.
#[derive(Clone)]
pub struct Peers {
    names: Arc<[String]>,
    tls: Option<TlsConnector>,
    /// The threads for sockets.
    network: Handle,
    channels: moka::sync::Cache<Url, Channel>,
}

/// The replicas that one query uses, in an order that is the same on every replica.
#[derive(Clone)]
pub struct Workers(pub Arc<[Url]>);

async fn connect(
    address: SocketAddr,
    tls: Option<TlsConnector>,
) -> io::Result<Either<TcpStream, TlsStream<TcpStream>>> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    match tls {
        Some(tls) => tls.connect(address.ip().into(), socket).await.map(Either::Right),
        None => Ok(Either::Left(socket)),
    }
}

/// The system accepts connections for a process that hangs, so only an answer counts.
async fn probe(address: SocketAddr, tls: Option<TlsConnector>) -> io::Result<()> {
    let mut socket = connect(address, tls).await?;
    socket.write_all(HTTP2_PREFACE).await?;
    socket.flush().await?;
    socket.read_u8().await.map(drop)
}

impl Peers {
    /// To be called on the threads for sockets.
    pub fn new(names: Vec<String>, tls: Option<TlsConnector>) -> Self {
        let channels = moka::sync::Cache::builder().time_to_idle(Duration::from_secs(300)).build();
        Self { names: names.into(), tls, network: Handle::current(), channels }
    }

    /// Asked for each large query, so that a worker that was lost is left out of the next one.
    pub async fn reachable(&self) -> Vec<Url> {
        let resolve =
            |name: String| async move { tokio::net::lookup_host(name).await.map(Vec::from_iter).unwrap_or_default() };
        let mut addresses = futures::future::join_all(self.names.iter().cloned().map(resolve)).await.concat();
        addresses.sort_unstable();
        addresses.dedup();
        let answers = |address| {
            let tls = self.tls.clone();
            self.network.spawn(async move {
                let answer = tokio::time::timeout(PROBE_TIMEOUT, probe(address, tls)).await;
                if let Err(error) = answer.unwrap_or_else(|late| Err(late.into())) {
                    tracing::info!(%address, %error, "a worker is left out of a query");
                    return None;
                }
                Url::parse(&format!("http://{address}")).ok()
            })
        };
        futures::future::join_all(addresses.into_iter().map(answers)).await.into_iter().flatten().flatten().collect()
    }

    fn channel(&self, url: &Url) -> Option<Channel> {
        let address = *url.socket_addrs(|| None).ok()?.first()?;
        let tls = self.tls.clone();
        let connector =
            tower::service_fn(move |_| connect(address, tls.clone()).map(|socket| socket.map(TokioIo::new)));
        let endpoint = Endpoint::from_shared(url.to_string())
            .ok()?
            .executor(On(self.network.clone()))
            .connect_timeout(PING_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        Some(endpoint.connect_with_connector_lazy(connector))
    }
}

#[async_trait]
impl ChannelResolver for Peers {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let channel = self.channels.optionally_get_with_by_ref(url, || self.channel(url));
        let channel = channel.ok_or_else(|| DataFusionError::Internal("a worker has no address".into()))?;
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel)))
    }
}

impl Workers {
    /// At most `count` of them. The same `table` gets the same ones, whose caches then hold it.
    pub fn chosen(mut all: Vec<Url>, count: usize, table: &str) -> Self {
        all.sort_by_cached_key(|worker| digest128([table, worker.as_str()]));
        all.truncate(count);
        Self(all.into())
    }

    /// What places rows on each.
    pub fn numbers(&self) -> Vec<u64> {
        self.0.iter().map(|worker| digest128([worker.as_str()]) as u64).collect()
    }
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.to_vec())
    }
}

/// The nth task goes to the nth worker, for which its share was made.
impl RouteTasksHandler for Workers {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        Some(Ok(RouteTasksEventResponse::new(self.0.iter().cycle().take(event.task_count).cloned().collect())))
    }
}
