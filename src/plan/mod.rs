//! DataFusion, set up for this server: from a logical plan to one that runs.

mod joins;
mod keys;
mod length;
mod operators;
mod parts;
mod physical;
mod repeats;
mod spill;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerConfig};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt};

pub use keys::key_scan;
pub use length::is_short;
pub use physical::ForgetExec;
pub use spill::{Kept, KeptRows, may_hold_top, with_spilling, without_tops};

use crate::dialect::{Context, Functions, Optimizers, with_plain_keys};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::Batches;
use crate::model::time::Zone;
use crate::model::{Embedder, Settings};
use crate::resources::{Meter, Pool};
use physical::Purpose;

/// Divided by the cores, the most rows of a hash table that all partitions share.
const SHARED_BUILD_ROWS: usize = 4 << 20;

/// What plans may use.
#[derive(Clone)]
pub struct Options {
    pub memory_bytes: usize,
    pub spill_path: Option<PathBuf>,
    pub cores: usize,
}

/// Spreads a large query over other replicas.
#[async_trait]
pub trait Distributor: Send + Sync {
    /// A session that plans for several replicas. None leaves the query to this one, which would run `local`.
    async fn session(
        &self,
        local: &Arc<dyn ExecutionPlan>,
        builder: SessionStateBuilder,
        time_zone: &str,
    ) -> Result<Option<SessionState>>;

    fn is_shared(&self, plan: &Arc<dyn ExecutionPlan>) -> bool;

    /// What a running plan's error means, which differs if it came over the network.
    fn failure(&self, plan: &Arc<dyn ExecutionPlan>, error: DataFusionError) -> Error;

    /// The text of a distributed plan. None for any other.
    async fn explained(&self, plan: &Arc<dyn ExecutionPlan>, with_metrics: bool) -> Result<Option<String>>;
}

/// A plan that is ready to run.
pub struct Physical {
    pub plan: Arc<dyn ExecutionPlan>,
    pub task: Arc<TaskContext>,
}

/// DataFusion's sessions for one time zone and one count of partitions. They hold no functions, which keeps them cheap.
struct States {
    parallel: Arc<SessionState>,
    /// For a plan whose joins are in order already.
    ordered: SessionState,
    /// Without the optional rewrites.
    plain: SessionState,
    streaming: SessionState,
    streaming_task: Arc<TaskContext>,
}

/// Optimises plans and starts them.
pub struct Planner {
    pub pool: Arc<Pool>,
    /// Its memory is that of the work done for other replicas, which counts as one user's.
    pub runtime: Arc<RuntimeEnv>,
    pub functions: Functions,
    cores: usize,
    memory_bytes: usize,
    optimizers: Optimizers,
    states: moka::sync::Cache<(String, usize), Arc<States>>,
    pub distributor: std::sync::OnceLock<Arc<dyn Distributor>>,
}

/// Whether rows just flow from one table to the client. They then keep their stored order, and planning is short.
pub fn is_streaming(plan: &LogicalPlan) -> bool {
    use LogicalPlan as P;
    let is_more = |node: &P| {
        Ok(!matches!(
            node,
            P::Projection(_) | P::Filter(_) | P::Limit(_) | P::SubqueryAlias(_) | P::TableScan(_) | P::EmptyRelation(_)
        ))
    };
    !plan.exists(is_more).unwrap_or(true) && !has_subqueries(plan)
}

/// For one plan.
fn physical_planner() -> DefaultPhysicalPlanner {
    DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(spill::SharedPlanner::default())])
}

impl Planner {
    pub fn new(options: &Options) -> Result<Arc<Self>> {
        let folder = options
            .spill_path
            .clone()
            .map_or(DiskManagerMode::OsTmpDirectory, |path| DiskManagerMode::Directories(vec![path]));
        options
            .spill_path
            .iter()
            .try_for_each(std::fs::create_dir_all)
            .map_err(|error| Error::from(error).context("limits.spill_path"))?;
        let disk = DiskManagerBuilder::default().with_mode(folder).with_max_temp_directory_size(u64::MAX);
        let pool = Pool::new(options.memory_bytes);
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.account("other replicas".into(), None));
        METRICS.memory_limit.set(options.memory_bytes as i64);
        Ok(Arc::new(Self {
            pool,
            runtime: runtime.with_disk_manager_builder(disk).build_arc()?,
            cores: options.cores,
            memory_bytes: options.memory_bytes,
            functions: Functions::new()?,
            optimizers: Optimizers::new()?,
            states: moka::sync::Cache::new(1024),
            distributor: Default::default(),
        }))
    }

    pub fn publish_metrics(&self) {
        METRICS.memory.set(self.pool.reserved() as i64);
        METRICS.spill.set(self.runtime.disk_manager.used_disk_space() as i64);
    }

    /// For lowering one statement. `parameters` is None while it is being prepared.
    pub fn context<'a>(
        &'a self,
        zone: &'a Zone,
        now_nanos: i64,
        parameters: Option<&'a [ScalarValue]>,
        embedder: Arc<dyn Embedder>,
    ) -> Context<'a> {
        Context::new(
            &self.functions,
            self.states(zone, self.cores).parallel.clone(),
            zone,
            now_nanos,
            parameters,
            embedder,
        )
    }

    pub fn configure(&self, config: &mut SessionConfig, time_zone: &str) {
        let ConfigOptions { catalog, execution, optimizer, sql_parser, .. } = config.options_mut();
        // With several extremes, it drops the rows that only some of them need.
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        // An array by key is much faster than a hash table, so it pays even where most of it is empty.
        execution.perfect_hash_join_min_key_density = 0.03;
        execution.perfect_hash_join_small_build_threshold = 1 << 18;
        catalog.create_default_catalog_and_schema = false;
        sql_parser.enable_ident_normalization = false;
        sql_parser.map_string_types_to_utf8view = false;
        execution.target_partitions = self.cores;
        execution.time_zone = Some(time_zone.into());
        execution.skip_physical_aggregate_schema_check = true;
        execution.sort_spill_reservation_bytes =
            execution.sort_spill_reservation_bytes.min(self.memory_bytes / (8 * self.cores));
    }

    fn states(&self, zone: &Zone, partitions: usize) -> Arc<States> {
        self.states.get_with((zone.name().into(), partitions), || {
            let mut config = SessionConfig::new();
            self.configure(&mut config, zone.name());
            let config = config.with_target_partitions(partitions);
            let state = |config, rules| {
                let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone());
                builder.with_physical_optimizer_rules(rules).build()
            };
            let mut ordered = config.clone();
            let optimizer = &mut ordered.options_mut().optimizer;
            optimizer.join_reordering = false;
            // One core builds a shared hash table while the others wait. With few cores that beats a shuffle.
            optimizer.hash_join_single_partition_threshold_rows = SHARED_BUILD_ROWS / self.cores;
            optimizer.hash_join_single_partition_threshold = 64 * SHARED_BUILD_ROWS / self.cores;
            let streaming = state(config.clone().with_target_partitions(1), Vec::new());
            Arc::new(States {
                streaming_task: streaming.task_ctx(),
                streaming,
                ordered: state(ordered, physical::rules(Purpose::Local)),
                plain: state(
                    config.clone().with_extension(Arc::new(operators::OnlyStock)),
                    physical::rules(Purpose::Plain),
                ),
                parallel: state(config, physical::rules(Purpose::Local)).into(),
            })
        })
    }

    /// The optimised plan, and whether it has joins whose order and sides are settled.
    async fn in_join_order(
        &self,
        plan: LogicalPlan,
        state: &SessionState,
        now_nanos: i64,
    ) -> Result<(LogicalPlan, bool)> {
        let plan = optimized(&self.optimizers.all, plan, state, now_nanos)?;
        Ok(match Box::pin(joins::ordered(&plan)).await? {
            Some(ordered) => (with_plain_keys(optimized(&self.optimizers.pruning, ordered, state, now_nanos)?)?, true),
            None => (plan, false),
        })
    }

    /// `plan` is from [`Context::lower`], or the bare scan of [`key_scan`].
    pub async fn physical(&self, plan: LogicalPlan, settings: &Settings, now_nanos: i64) -> Result<Physical> {
        self.physical_with(self.distributor.get(), plan, settings, now_nanos).await
    }

    /// Without a distributor, it runs on this replica alone.
    pub async fn physical_with(
        &self,
        distributor: Option<&Arc<dyn Distributor>>,
        plan: LogicalPlan,
        settings: &Settings,
        now_nanos: i64,
    ) -> Result<Physical> {
        let zone = &settings.time_zone;
        let planner = physical_planner();
        let states = self.states(zone, settings.partitions.unwrap_or(self.cores));
        if !settings.use_rewrites {
            let plan = optimized(&self.optimizers.needed, plan, &states.plain, now_nanos)?;
            let plan = planner.create_physical_plan(&plan, &states.plain).await?;
            return Ok(Physical { plan, task: states.plain.task_ctx() });
        }
        if let LogicalPlan::TableScan(scan) = &plan {
            let table = source_as_provider(&scan.source)?;
            let scan = table.scan(&states.streaming, scan.projection.as_ref(), &scan.filters, None).await?;
            return Ok(Physical { plan: scan, task: states.streaming_task.clone() });
        }
        if is_streaming(&plan) {
            let plan = optimized(&self.optimizers.streaming, plan, &states.streaming, now_nanos)?;
            let plan = planner.create_physical_plan(&plan, &states.streaming).await?;
            return Ok(Physical { plan, task: states.streaming_task.clone() });
        }
        let distributor = distributor.filter(|_| self.functions.are_shared(&plan));
        let distributor = distributor.map(|distributor| (distributor, plan.clone()));
        let plan = if repeats::has_any(&plan) {
            repeats::shared(optimized(&self.optimizers.filtering, plan, &states.parallel, now_nanos)?)?
        } else {
            plan
        };
        let (plan, is_ordered) = self.in_join_order(plan, &states.parallel, now_nanos).await?;
        let state = if is_ordered { &states.ordered } else { states.parallel.as_ref() };
        let local = match planner.create_physical_plan(&plan, state).await {
            // An optional rule can lose the equality of two columns that an earlier one relied on.
            Err(DataFusionError::Context(rule, _)) if rule == "SanityCheckPlan" => {
                let planner = physical_planner();
                return Ok(Physical {
                    plan: planner.create_physical_plan(&plan, &states.plain).await?,
                    task: states.plain.task_ctx(),
                });
            }
            local => local?,
        };
        if let Some((distributor, plan)) = distributor {
            let mut config = states.parallel.config().clone();
            config.options_mut().optimizer.join_reordering = !is_ordered;
            // A runtime filter does not cross from one replica to another.
            config.options_mut().set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
            let builder = self
                .functions
                .register(SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone()));
            if let Some(state) = distributor
                .session(&local, builder.with_physical_optimizer_rules(physical::rules(Purpose::Shared)), zone.name())
                .await?
            {
                let (plan, _) = self.in_join_order(plan, &state, now_nanos).await?;
                match state.query_planner().create_physical_plan(&plan, &state).await {
                    // A subquery stands where it could not become a join, so this replica runs it all.
                    Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => {}
                    shared => return Ok(Physical { plan: shared?, task: state.task_ctx() }),
                }
            }
        }
        Ok(Physical { plan: local, task: state.task_ctx() })
    }

    /// Nothing starts before the first poll, which decides the threads and the statement that the work belongs to.
    pub fn run(&self, Physical { plan, task: context }: Physical) -> Batches {
        let counter = SpillCounter(plan.clone());
        let distributor = self.distributor.get().cloned();
        let start = async move {
            match Meter::current() {
                Some(meter) => execute_stream(plan, parts::with_pool(&context, meter.account.clone())),
                None => execute_stream(plan, context),
            }
        };
        let batches = futures::stream::once(start).try_flatten().map_err(move |error| {
            // Names the whole counter, so that it lives as long as the stream.
            let counter: &SpillCounter = &counter;
            match &distributor {
                Some(distributor) => distributor.failure(&counter.0, error),
                None => error.into(),
            }
        });
        batches.boxed()
    }
}

/// Counts what a plan spilled, when its stream ends.
struct SpillCounter(Arc<dyn ExecutionPlan>);

impl Drop for SpillCounter {
    fn drop(&mut self) {
        drop(self.0.apply(|node| {
            METRICS.spilled.inc_by(node.metrics().and_then(|metrics| metrics.spilled_bytes()).unwrap_or(0) as u64);
            Ok(TreeNodeRecursion::Continue)
        }));
    }
}

/// A session's settings, with one statement's `now()`, which has the microseconds that a TIMESTAMP holds.
struct AtTime<'a>(&'a SessionState, i64, Arc<AliasGenerator>);

impl OptimizerConfig for AtTime<'_> {
    fn query_execution_start_time(&self) -> Option<chrono::DateTime<chrono::Utc>> {
        Some(chrono::DateTime::from_timestamp_nanos(self.1 / 1000 * 1000))
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.2
    }

    fn options(&self) -> Arc<ConfigOptions> {
        self.0.config_options().clone()
    }

    fn function_registry(&self) -> Option<&dyn datafusion::execution::FunctionRegistry> {
        Some(self.0)
    }
}

fn optimized(optimizer: &Optimizer, plan: LogicalPlan, state: &SessionState, now_nanos: i64) -> Result<LogicalPlan> {
    Ok(optimizer.optimize(plan, &AtTime(state, now_nanos, Arc::default()), |_, _| {})?)
}

fn has_subqueries(plan: &LogicalPlan) -> bool {
    plan.exists(|node| {
        node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)).map(|next| next == TreeNodeRecursion::Stop)
    })
    .unwrap_or(true)
}
