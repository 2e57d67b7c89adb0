//! The workers that answer now, in an order that is the same on every replica.

use std::sync::Arc;
use std::time::Duration;

use datafusion::error::Result;
use datafusion_distributed::{RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler, WorkerResolver};
use url::Url;

const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

/// The names under which the replicas are found.
pub struct Peers(Vec<String>);

/// The replicas that one query may use.
#[derive(Clone)]
pub struct Workers(pub Arc<[Url]>);

impl Peers {
    pub fn new(names: Vec<String>) -> Self {
        Self(names)
    }

    /// Asked for each large query, so that a worker that was lost is left out of the next one.
    pub async fn reachable(&self) -> Workers {
        let resolve =
            |name: String| async move { tokio::net::lookup_host(name).await.map(Vec::from_iter).unwrap_or_default() };
        let mut addresses = futures::future::join_all(self.0.clone().into_iter().map(resolve)).await.concat();
        addresses.sort_unstable();
        addresses.dedup();
        let probe = |address| async move {
            tokio::time::timeout(PROBE_TIMEOUT, tokio::net::TcpStream::connect(address)).await.ok()?.ok()?;
            Url::parse(&format!("http://{address}")).ok()
        };
        Workers(futures::future::join_all(addresses.into_iter().map(probe)).await.into_iter().flatten().collect())
    }
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.to_vec())
    }
}

/// The nth share of a table always goes to the nth worker, whose caches then hold it.
impl RouteTasksHandler for Workers {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        Some(Ok(RouteTasksEventResponse::new(self.0.iter().cycle().take(event.task_count).cloned().collect())))
    }
}
