//! The one door for every protocol: it binds, plans, admits and runs one statement within one budget.

mod answers;
mod chores;
mod errand;
mod parameters;
mod parts;
mod plan_cache;
mod run;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

pub use answers::{Description, Executed, ResultStream, SettingChanges, Started, count_schema};
pub use errand::{Errand, Outline};
pub use parameters::Parameters;
pub use parts::{Layers, Options};
pub use plan_cache::Explain;
pub use run::edits::Edit;
pub use run::table_query::{Order, Outputs, Sought, TableQuery};
pub use run::upkeep::{Findings, Occasion};
pub use run::{Ingest, IngestMode};

use crate::activity::{Activity, Call};
use crate::auth::Principal;
use crate::bind::{NamePattern, PrimaryKey, TableEntry, TableFilter};
use crate::catalog::Catalog;
use crate::clock::Budget;
use crate::dialect::Functions;
use crate::error::Result;
use crate::model::{Batches, SearchKind, Settings, TableBranch, pb};
use crate::plan::Distributor;
use crate::read::Reader;
use crate::resources::Meter;
use crate::revocations::Revocations;
use crate::snapshot::Snapshot;
use crate::sql::{self, Statement};
use parts::Parts;
use run::Run;

/// Runs the statements of one replica.
pub struct Engine {
    parts: Arc<Parts>,
}

/// Statements.
impl Engine {
    pub fn new(options: Options, layers: Layers) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { parts: Parts::new(options, layers)?.into() }))
    }

    /// Starts the clock, and lists the call until it ends with a line in the audit log.
    pub fn begin(&self, call: &Call, kind: &'static str, statement: &str) -> Activity {
        self.parts.sources.activities.begin(call, kind, statement)
    }

    fn begin_statement(&self, call: &Call, kind: &'static str, text: &str) -> Activity {
        let most_bytes = self.parts.sources.limits.sql.sql_bytes;
        let masked = sql::masked(text, most_bytes);
        let activity = if kind == "query" && sql::is_subscription(&masked) {
            self.parts.sources.activities.begin_endless(call, kind, &masked)
        } else {
            self.begin(call, kind, &masked)
        };
        activity.meter().add_text(text.len().min(most_bytes));
        activity
    }

    fn run<'a>(&'a self, call: &'a Call, activity: &'a Activity) -> Run<'a> {
        Run { parts: &self.parts, call, activity }
    }

    /// Pins a read for at most so many endpoints, or carries out any other statement.
    pub async fn execute(&self, call: &Call, text: &str, parameters: Parameters, endpoints: usize) -> Result<Executed> {
        let activity = self.begin_statement(call, "statement", text);
        let run = self.run(call, &activity);
        let execute = async {
            let parsed = run.parse(text).await?;
            if parsed.statement.is_read() {
                activity.budget.run(run::read::pin(run, text, &parsed, parameters, endpoints)).await.map(Executed::Read)
            } else {
                run::change::carry_out(run, &parsed, parameters).boxed().await.map(Executed::Done)
            }
        };
        let executed = activity.meter().future(execute).await;
        match &executed {
            Ok(Executed::Read(_)) => activity.end_as("pinned"),
            Ok(Executed::Done(done)) => activity.add_rows(done.count).end(Ok(())),
            Err(error) => activity.end(Err(error)),
        }
        executed
    }

    /// Runs a ticket's read, under the settings that it was pinned with.
    pub async fn fetch(&self, call: &Call, read: pb::PinnedRead) -> Result<ResultStream> {
        let call = &Call { settings: Settings::from_pairs(&read.settings)?, ..call.clone() };
        let (text, parameters) = run::read::statement_of(&read)?;
        let activity = self.begin_statement(call, "query", text);
        let started = activity.run(run::read::fetch(self.run(call, &activity), text, parameters, &read)).await;
        ResultStream::of(activity, started)
    }

    /// Pins and runs a read in one step.
    pub async fn query(&self, call: &Call, text: &str) -> Result<ResultStream> {
        let activity = self.begin_statement(call, "query", text);
        let started = activity.run(run::read::query(self.run(call, &activity), text)).await;
        ResultStream::of(activity, started)
    }

    /// With `bound` parameters, the columns are exactly those that executing gives.
    pub async fn describe(&self, call: &Call, text: &str, bound: Option<Parameters>) -> Result<Description> {
        let activity = self.begin_statement(call, "prepare", text);
        let described = activity.run(run::describe::describe(self.run(call, &activity), text, bound)).await;
        activity.end_quietly(described)
    }

    /// A search as an action. A body that could not be read is audited too.
    pub async fn search(
        &self,
        call: &Call,
        kind: SearchKind,
        arguments: Result<Vec<(String, Value)>>,
    ) -> Result<ResultStream> {
        let activity = self.begin(call, kind.name(), kind.name());
        let run = self.run(call, &activity);
        let started = activity.run(async { run::search::search(run, kind, arguments?).await }).await;
        ResultStream::of(activity, started)
    }

    pub async fn ingest(&self, call: &Call, request: Ingest, schema: SchemaRef, rows: Batches) -> Result<u64> {
        let activity = self.begin(call, "ingest", &format!("ingest {:.200?}", request.table.text));
        let ingest = run::ingest::ingest(self.run(call, &activity), request, schema, activity.uploaded(rows));
        let count = activity.meter().future(ingest).await;
        activity.add_rows(*count.as_ref().unwrap_or(&0)).end(count.as_ref().map(drop));
        count
    }

    /// A result that is already there.
    pub fn ready(&self, activity: Activity, batch: RecordBatch) -> ResultStream {
        ResultStream { schema: batch.schema(), batches: futures::stream::iter([Ok(batch)]).boxed(), activity }
    }

    /// The result of a change, which has its own line in the audit log.
    pub fn outcome(&self, call: &Call, result: RecordBatch) -> Result<ResultStream> {
        let activity = self.begin(call, "outcome", "");
        activity.end_quietly(Ok(()))?;
        Ok(self.ready(activity, result))
    }

    /// Begins a call that brings no SQL. `subject` is what it is about, as the caller spelled it.
    pub fn errand(&self, call: Call, kind: &'static str, subject: &str) -> Errand {
        let activity = self.begin(&call, kind, &format!("{kind} {subject:.200?}"));
        Errand { parts: self.parts.clone(), call, activity }
    }

    /// The text with each `$name` as `$n`, by the name's place among `names`.
    pub fn numbered(&self, text: &str, names: &[&str]) -> Result<String> {
        sql::numbered(text, names, self.parts.sources.limits.sql)
    }

    /// Ends the statement of a ticket that the caller shows. False if it is not running here.
    pub fn cancel(&self, call: &Call, query_id: &str) -> bool {
        self.parts.sources.activities.cancel(call, query_id)
    }
}

/// Settings and listings.
impl Engine {
    /// Whether the text is a statement that changes a setting.
    pub fn changes_settings(&self, text: &str) -> bool {
        let is_setting =
            |parsed: sql::Parsed| matches!(parsed.statement, Statement::Set { .. } | Statement::Use { .. });
        text.len() < 4096 && sql::parse(text, self.parts.sources.limits.sql).is_ok_and(is_setting)
    }

    /// Checks a setting, and says what the client is to carry from now on. No value resets it.
    pub async fn setting(&self, call: &Call, name: &str, value: Option<&str>) -> Result<SettingChanges> {
        run::session::setting(&self.parts.sources.catalogs, call, name, value).await
    }

    /// Every setting with its value, whether it was set or not.
    pub fn settings(&self, call: &Call) -> Vec<(&'static str, String)> {
        self.parts.sources.settings(call)
    }

    pub fn functions(&self) -> &Functions {
        &self.parts.planner.functions
    }

    pub async fn catalogs(&self, caller: &Principal) -> Result<Vec<Arc<Catalog>>> {
        self.parts.sources.catalogs.visible(caller).await
    }

    /// Whoever may see them.
    pub async fn catalog_names(&self) -> Result<Vec<String>> {
        self.parts.sources.catalogs.names().await
    }

    pub async fn databases(
        &self,
        caller: &Principal,
        catalog: &NamePattern,
        database: &NamePattern,
    ) -> Result<Vec<(Arc<Catalog>, String)>> {
        self.parts.sources.databases(caller, catalog, database).await
    }

    pub async fn tables(&self, call: &Call, filter: &TableFilter, with_columns: bool) -> Result<Vec<TableEntry>> {
        self.parts.sources.tables(call, filter, with_columns).await
    }

    pub async fn primary_keys(&self, call: &Call, filter: &TableFilter) -> Result<Vec<PrimaryKey>> {
        self.parts.sources.primary_keys(call, filter).await
    }
}

/// Work with other replicas.
impl Engine {
    /// From now on, large queries are shared out.
    pub fn distribute_with(&self, distributor: Arc<dyn Distributor>) {
        self.parts.planner.distributor.get_or_init(|| distributor);
    }

    /// For a worker, whose coordinator has checked the caller's grants.
    pub async fn pinned_by_coordinator(&self, pin: &pb::Pin) -> Result<Snapshot> {
        self.parts.sources.pinned_by_coordinator(pin).await
    }

    /// Gives a worker's session our functions and settings.
    pub fn worker_session(&self, builder: SessionStateBuilder, time_zone: &str) -> SessionStateBuilder {
        let mut builder = self.parts.planner.functions.register(builder);
        self.parts.planner.configure(builder.config().get_or_insert_default(), time_zone);
        builder
    }

    /// The memory and the spill folder of the work that is done for other replicas.
    pub fn worker_runtime(&self) -> Arc<RuntimeEnv> {
        self.parts.planner.runtime.clone()
    }

    /// What the scans of a plan from another replica read through.
    pub fn reader(&self) -> Arc<Reader> {
        self.parts.sources.reader.clone()
    }
}

/// Upkeep.
impl Engine {
    /// How many statements have changed each table since the last call.
    pub fn recent_writes(&self) -> HashMap<TableBranch, usize> {
        self.parts.recent_writes.take()
    }

    pub async fn watched_tables(&self) -> Result<Vec<TableBranch>> {
        self.parts.sources.jobs.watched().await
    }

    /// Does what is due on one table.
    pub async fn keep_up(&self, table: &TableBranch, occasion: Occasion) -> Result<Findings> {
        // Each step has its own time. This turns a panic into an error.
        Budget::new(Duration::MAX, "no limit").run(run::upkeep::keep_up(&self.parts, table, occasion)).await
    }

    pub fn drop_retention(&self) -> Duration {
        self.parts.sources.limits.min_vacuum_retention
    }

    pub async fn empty_trash(&self) -> Result<()> {
        run::upkeep::empty_trash(&self.parts).await
    }

    pub fn stop_upkeep(&self) {
        self.parts.chores.close();
    }
}

/// The life of the process.
impl Engine {
    /// Those of all calls that wait, or have work going on.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.parts.sources.activities.meters()
    }

    pub fn shed_caches(&self) {
        self.parts.sources.reader.shed_caches();
        self.parts.plans.clear();
    }

    pub fn publish_metrics(&self) {
        self.parts.sources.reader.publish_metrics();
        self.parts.planner.publish_metrics();
    }

    /// Settles and removes index jobs, once in each `interval`, for ever.
    pub async fn sweep_jobs(self: Arc<Self>, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            if let Err(error) = self.parts.sources.jobs.sweep().await {
                tracing::debug!(error = error.in_full(), "index jobs could not be swept");
            }
        }
    }

    /// Waits for the commits that have outlived their clients.
    pub async fn finish_commits(&self) {
        self.parts.committer.tasks.close();
        self.parts.committer.tasks.wait().await;
    }

    pub fn revocations(&self) -> &Revocations {
        &self.parts.revocations
    }

    /// Ends the statements of each caller whom `check` refuses, with that error.
    pub fn end_statements_unless(&self, check: impl Fn(&Principal) -> Result<()>) {
        self.parts.sources.activities.end_unless(check);
    }

    pub fn end_subscriptions(&self) {
        self.parts.sources.activities.end_subscriptions();
    }

    pub fn kill_all(&self) {
        self.parts.sources.activities.kill_all();
    }
}
