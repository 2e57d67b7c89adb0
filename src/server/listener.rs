//! Accepts connections and speaks HTTP/2 on them. tonic's own server takes a body only as single buffers, which would
//! cost a system call for each column of each batch.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::transport::server::TcpIncoming;

use super::gather::Gathering;
use super::tls::Tls;
use crate::flight::Gate;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 4096;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

type Connection = (Box<dyn Socket>, IpAddr);

/// The port of the Flight service.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
    pub ping_timeout: Duration,
    /// Zero is no limit.
    pub max_connection_age: Duration,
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

fn connections(socket: TcpListener, tls: Option<Tls>) -> BoxStream<'static, Connection> {
    let accepted = TcpIncoming::from(socket).with_nodelay(Some(true)).filter_map(|accepted| async move {
        // An error from `accept`, such as too many open files, would otherwise be met again at once.
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        accepted.ok()
    });
    let greet =
        move |socket| tokio::time::timeout(HANDSHAKE_TIMEOUT, once_it_speaks(socket, tls.as_ref().map(Tls::acceptor)));
    accepted.map(greet).buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(|greeted| async { greeted.ok()?.ok() }).boxed()
}

impl Listener {
    /// After `stop`, it closes the port and ends when the calls under way have.
    pub async fn serve(self, gate: Gate, stop: CancellationToken) {
        let mut http = Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(16 << 20)
            .max_frame_size(1 << 20)
            .max_concurrent_streams(4096)
            .max_header_list_size(64 << 10)
            .max_local_error_reset_streams(None)
            .keep_alive_interval(Duration::from_secs(60))
            .keep_alive_timeout(self.ping_timeout)
            .auto_date_header(false);
        let mut connections = connections(self.socket, self.tls);
        let open = TaskTracker::new();
        while let Some(Some((socket, peer))) = stop.run_until_cancelled(connections.next()).await {
            let gate = gate.clone();
            let stop = stop.clone();
            let age = self.max_connection_age;
            let calls = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                gate.answer(request.map(tonic::body::Body::new), peer).map(Ok::<_, Infallible>)
            });
            let mut connection = Box::pin(http.serve_connection(TokioIo::new(Gathering::new(socket)), calls));
            open.spawn(async move {
                tokio::select! {
                    biased;
                    _ = &mut connection => return,
                    () = stop.cancelled() => {}
                    () = tokio::time::sleep(age), if !age.is_zero() => {}
                }
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            });
        }
        drop(connections);
        open.close();
        open.wait().await;
    }
}
