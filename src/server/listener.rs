//! Accepts connections, and speaks HTTP/2 for Flight and HTTP/1.1 for the LanceDB clients. tonic's own server takes a
//! body only as single buffers, which would cost a system call for each column of each batch.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::transport::server::TcpIncoming;
use tower::ServiceExt;

use super::gather::Gathering;
use super::tls::Tls;
use crate::flight::Gate;
use crate::resources::{self, On};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 4096;
/// Longer than clients keep an idle connection. One that we close just as a write is sent makes that write fail.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

type Connection = (Box<dyn Socket>, IpAddr);

/// A port. After `stop`, serving closes it and ends when the calls under way have.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Arc<Tls>>,
    pub stop: CancellationToken,
}

/// A connection that sends nothing, such as a TCP probe, would otherwise stay for ever and hold up a shutdown.
async fn once_it_speaks(socket: TcpStream, tls: Option<tokio_rustls::TlsAcceptor>) -> std::io::Result<Connection> {
    let peer = socket.peer_addr()?.ip();
    if let Some(tls) = tls {
        return Ok((Box::new(tls.accept(socket).await?), peer));
    }
    // `readable` would not do: tokio takes a new connection to be so.
    socket.peek(&mut [0]).await?;
    Ok((Box::new(socket), peer))
}

fn connections(socket: TcpListener, tls: Option<Arc<Tls>>, protocol: &'static str) -> BoxStream<'static, Connection> {
    let accepted = TcpIncoming::from(socket).with_nodelay(Some(true)).filter_map(|accepted| async move {
        // An error from `accept`, such as too many open files, would otherwise be met again at once.
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        accepted.ok()
    });
    let acceptor = move || tls.as_ref().map(|tls| tls.acceptor(protocol));
    let greet = move |socket| tokio::time::timeout(HANDSHAKE_TIMEOUT, once_it_speaks(socket, acceptor()));
    accepted.map(greet).buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(|greeted| async { greeted.ok()?.ok() }).boxed()
}

/// Serves a connection. Once the server stops or the connection is so old, it takes no new call. Zero is no age.
async fn until_closed<C: Future>(connection: C, close: fn(Pin<&mut C>), stop: CancellationToken, age: Duration) {
    let mut connection = Box::pin(connection);
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = stop.cancelled() => {}
        () = tokio::time::sleep(age), if !age.is_zero() => {}
    }
    close(connection.as_mut());
    drop(connection.await);
}

impl Listener {
    async fn accept<F>(self, protocol: &'static str, serve: impl Fn(Connection, CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut connections = connections(self.socket, self.tls, protocol);
        let open = TaskTracker::new();
        while let Some(Some(connection)) = self.stop.run_until_cancelled(connections.next()).await {
            open.spawn(serve(connection, self.stop.clone()));
        }
        drop(connections);
        open.close();
        open.wait().await;
    }

    pub async fn serve_http(self, router: axum::Router) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        let serve = |(socket, peer): Connection, stop| {
            let router = router.clone();
            let calls = service_fn(move |mut request: http::Request<Incoming>| {
                request.extensions_mut().insert(peer);
                router.clone().oneshot(request)
            });
            let connection = http.serve_connection(TokioIo::new(socket), calls);
            until_closed(connection, |connection| connection.graceful_shutdown(), stop, Duration::ZERO)
        };
        self.accept("http/1.1", serve).await;
    }

    /// The calls are long work. Their connections stay on these threads, which answer pings however busy that is.
    pub async fn serve_workers(self, routes: tonic::service::Routes) {
        let mut http = http2::Builder::new(On(resources::background().clone()));
        http.timer(TokioTimer::new())
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(16 << 20)
            .max_concurrent_streams(None)
            .max_header_list_size(1 << 20)
            .max_local_error_reset_streams(None)
            .keep_alive_interval(Duration::from_secs(20));
        let serve = |(socket, _): Connection, stop| {
            let routes = routes.clone();
            let calls = service_fn(move |request: http::Request<Incoming>| routes.clone().oneshot(request));
            let connection = http.serve_connection(TokioIo::new(socket), calls);
            until_closed(connection, |connection| connection.graceful_shutdown(), stop, Duration::ZERO)
        };
        self.accept("h2", serve).await;
    }

    pub async fn serve_flight(self, gate: Gate, ping_timeout: Duration, max_connection_age: Duration) {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(16 << 20)
            .max_frame_size(1 << 20)
            .max_concurrent_streams(4096)
            .max_header_list_size(64 << 10)
            .max_local_error_reset_streams(None)
            .keep_alive_interval(Duration::from_secs(60))
            .keep_alive_timeout(ping_timeout)
            .auto_date_header(false);
        let serve = |(socket, peer): Connection, stop| {
            let gate = gate.clone();
            let calls = service_fn(move |request: http::Request<Incoming>| {
                gate.answer(request.map(tonic::body::Body::new), peer).map(Ok::<_, Infallible>)
            });
            let connection = http.serve_connection(TokioIo::new(Gathering::new(socket)), calls);
            until_closed(connection, |connection| connection.graceful_shutdown(), stop, max_connection_age)
        };
        self.accept("h2", serve).await;
    }
}
