//! One query on many replicas, through datafusion-distributed. Every replica coordinates and works.

mod codec;
mod leaves;
mod peers;

use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion_distributed::{
    DistributedExec, DistributedExt, DistributedMetricsFormat, ScaleUpLeafNodeEvent, SessionStateBuilderExt, Worker,
    WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext, display_plan_ascii, explain_analyze,
};
use futures::FutureExt;
use prost::Message;
use tokio_rustls::TlsConnector;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use crate::auth::Vault;
use crate::dialect::with_seals_opened;
use crate::engine::Engine;
use crate::error::{Error, Kind, Result, tells_of_a_lost_worker};
use crate::model::{FORMAT_VERSION, pb};
use crate::plan::{Distributor, with_spilling};
use crate::read::indexes_of;
use crate::snapshot::Snapshot;
use codec::Codec;
use leaves::Leaf;
use peers::{Peers, Workers};

const HEADER: &str = "lancegate-query";
/// Its number changes with the way that rows are placed, since replicas that differ in that must not work together.
const PURPOSE: &str = "cluster 2";
/// Workers call each other as a query's stages start, which is at once.
const CREDENTIAL_LIFE_MS: i64 = 3_600_000;

/// The keys of `[cluster]`.
#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Each is `HOST:PORT`, and stands for all the addresses that it has.
    pub names: Vec<String>,
    pub min_bytes: u64,
    pub ca_file: Option<std::path::PathBuf>,
}

/// This replica as a coordinator and as a worker.
pub struct Cluster {
    min_bytes: u64,
    peers: Peers,
    engine: Arc<Engine>,
    vault: Arc<Vault>,
}

impl Cluster {
    /// From now on the engine shares out its large queries.
    pub fn start(options: Options, engine: &Arc<Engine>, vault: Arc<Vault>, tls: Option<TlsConnector>) -> Arc<Self> {
        let cluster = Arc::new(Self {
            min_bytes: options.min_bytes,
            peers: Peers::new(options.names, tls),
            engine: engine.clone(),
            vault,
        });
        engine.distribute_with(cluster.clone());
        cluster
    }

    /// A user's token is of no use here: only a holder of the secret can seal a query.
    fn authenticate(&self, header: Option<&[u8]>) -> Result<pb::SharedQuery> {
        let opened = header.and_then(|value| self.vault.open(PURPOSE, &BASE64_URL_SAFE_NO_PAD.decode(value).ok()?));
        let query = opened.and_then(|bytes| pb::SharedQuery::decode(&bytes[..]).ok());
        let is_current = |query: &pb::SharedQuery| {
            query.format_version == FORMAT_VERSION && query.expires_ms > chrono::Utc::now().timestamp_millis()
        };
        query
            .filter(is_current)
            .ok_or_else(|| Error::new(Kind::Unauthenticated, "this port serves only other replicas"))
    }

    async fn codec(&self, snapshots: Vec<Snapshot>) -> Result<Codec> {
        let mut tables = Vec::new();
        for snapshot in snapshots {
            tables.push((indexes_of(&snapshot).await?, snapshot));
        }
        Ok(Codec { reader: self.engine.reader(), tables })
    }

    /// A policy is no part of the logical plan, so nobody has looked at its functions yet. They stand in the filters
    /// of the leaves, and in the projections that mask columns.
    fn can_share_policies(&self, plan: &Arc<dyn ExecutionPlan>, leaves: &[Leaf<'_>]) -> Result<bool> {
        let functions = self.engine.functions();
        let is_unknown = |part: &Arc<dyn PhysicalExpr>| {
            Ok(part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| !functions.is_planned(call.name())))
        };
        let has_unknown = |node: &Arc<dyn ExecutionPlan>| {
            let mut outputs = node.downcast_ref::<ProjectionExec>().into_iter().flat_map(ProjectionExec::expr);
            Ok(outputs.any(|output| output.expr.exists(is_unknown).unwrap_or(true)))
        };
        let filters = leaves.iter().flat_map(|leaf| &leaf.scan().filters).map(with_seals_opened);
        let filters = filters.collect::<Result<Vec<_>, _>>()?;
        Ok(filters.iter().all(|filter| functions.can_share(filter)) && !plan.exists(has_unknown)?)
    }

    async fn worker_state(&self, context: WorkerQueryContext) -> Result<SessionState> {
        let query = self.authenticate(context.headers.get(HEADER).map(http::HeaderValue::as_bytes))?;
        let opening: Vec<_> = query.pins.iter().map(|pin| self.engine.pinned_by_coordinator(pin).boxed()).collect();
        let codec = self.codec(futures::future::try_join_all(opening).await?).await?;
        // Workers call each other with the credential that they were called with.
        let credential = context
            .headers
            .get(HEADER)
            .cloned()
            .into_iter()
            .map(|value| (http::HeaderName::from_static(HEADER), value));
        let builder = self.engine.worker_session(context.builder, &query.time_zone).with_distributed_user_codec(codec);
        let builder = builder.with_distributed_channel_resolver(self.peers.clone());
        let builder = builder.with_distributed_worker_plan_rewrite_handler(|event: WorkerPlanRewriteEvent<'_>| {
            with_spilling(event.plan).map(WorkerPlanRewriteEventResponse::new)
        });
        Ok(builder.with_distributed_passthrough_headers(credential.collect())?.build())
    }

    /// What the worker port serves.
    pub fn routes(self: Arc<Self>) -> Routes {
        let sessions = self.clone();
        let guard = self.clone();
        let session = move |context| {
            let cluster = sessions.clone();
            async move { Ok(cluster.worker_state(context).boxed().await?) }
        };
        let worker = Worker::from_session_builder(session).with_runtime_env(self.engine.worker_runtime());
        let check = move |request: tonic::Request<()>| match guard
            .authenticate(request.metadata().get(HEADER).map(|value| value.as_bytes()))
        {
            Ok(_) => Ok(request),
            Err(error) => Err(tonic::Status::unauthenticated(error.to_string())),
        };
        Routes::new(InterceptedService::new(worker.into_worker_server(), check)).prepare()
    }
}

#[async_trait]
impl Distributor for Cluster {
    async fn session(
        &self,
        local: &Arc<dyn ExecutionPlan>,
        builder: SessionStateBuilder,
        time_zone: &str,
    ) -> Result<Option<SessionState>> {
        let leaves = Leaf::all_of(local).unwrap_or_default();
        if !self.can_share_policies(local, &leaves)? {
            return Ok(None);
        }
        let sizes = leaves.iter().filter_map(|leaf| Some((leaf.workers_warranted(self.min_bytes)?, leaf.snapshot())));
        let Some((count, largest)) = sizes.max_by_key(|(count, _)| *count) else { return Ok(None) };
        let workers = Workers::chosen(self.peers.reachable().await, count, &largest.table().name.to_string());
        let numbers = workers.numbers();
        if workers.0.len() < 2 {
            return Ok(None);
        }
        let mut snapshots: Vec<_> = leaves.iter().map(|leaf| leaf.snapshot().clone()).collect();
        snapshots.sort_by_key(|snapshot| snapshot.stamped().fingerprint);
        snapshots.dedup_by_key(|snapshot| snapshot.pin());
        let query = pb::SharedQuery {
            format_version: FORMAT_VERSION,
            expires_ms: chrono::Utc::now().timestamp_millis() + CREDENTIAL_LIFE_MS,
            time_zone: time_zone.into(),
            pins: snapshots.iter().map(Snapshot::pin).collect(),
        };
        let sealed = BASE64_URL_SAFE_NO_PAD.encode(self.vault.seal(PURPOSE, &query.encode_to_vec())?);
        let headers = http::HeaderMap::from_iter([(
            http::HeaderName::from_static(HEADER),
            sealed.parse().map_err(Error::internal)?,
        )]);
        let builder = builder
            .with_physical_optimizer_rule(Arc::new(leaves::GatherLeaves))
            .with_distributed_planner()
            .with_distributed_worker_resolver(workers.clone())
            .with_distributed_route_tasks_handler(workers.clone())
            .with_distributed_desired_task_count_handler(leaves::task_count(self.min_bytes, workers.0.len()))
            .with_distributed_scale_up_leaf_node_handler(move |event: ScaleUpLeafNodeEvent<'_>| {
                leaves::share_out(event, &numbers)
            })
            .with_distributed_channel_resolver(self.peers.clone())
            .with_distributed_user_codec(self.codec(snapshots).await?)
            .with_distributed_broadcast_joins(true)?
            .with_distributed_passthrough_headers(headers)?;
        Ok(Some(builder.build()))
    }

    fn is_shared(&self, plan: &Arc<dyn ExecutionPlan>) -> bool {
        plan.is::<DistributedExec>()
    }

    fn failure(&self, plan: &Arc<dyn ExecutionPlan>, error: DataFusionError) -> Error {
        use DataFusionError as D;
        match error.find_root() {
            D::Execution(message) if !tells_of_a_lost_worker(message) => error.into(),
            D::External(_) | D::Execution(_) | D::Internal(_) | D::ExecutionJoin(_) if plan.is::<DistributedExec>() => {
                let message = "a worker was lost or failed, so the result is not complete; run the statement again";
                Error::new(Kind::Storage, message).caused_by(error)
            }
            _ => error.into(),
        }
    }

    async fn explained(&self, plan: &Arc<dyn ExecutionPlan>, with_metrics: bool) -> Result<Option<String>> {
        Ok(match plan.downcast_ref::<DistributedExec>() {
            Some(_) if with_metrics => Some(explain_analyze(plan.clone(), DistributedMetricsFormat::PerTask).await?),
            Some(_) => Some(display_plan_ascii(plan.as_ref(), false)),
            None => None,
        })
    }
}
