//! Binds, plans, admits and runs one statement within one budget.

mod activity;
mod bind;
mod change;
mod define;
mod describe;
mod execution;
mod ingest;
mod insert;
mod listing;
mod parameters;
mod plan;
mod query;
mod search;
mod session;
mod tables;
mod turns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::FutureExt;

pub use activity::Activity;
pub use ingest::{Ingest, IngestMode};
pub use listing::{Pattern, TableEntry, sql_type_name};
pub use parameters::Parameters;
pub use plan::{Distributor, ForgetExec, Planner, with_spilling};
pub use query::{Pinned, Rows};

use crate::auth::Principal;
use crate::catalog::Catalogs;
use crate::clock::{Clock, SystemClock};
use crate::commit::Committer;
use crate::dialect;
use crate::error::{Error, Result};
use crate::index::Indexer;
use crate::ledger::Ledger;
use crate::model::Settings;
use crate::model::types::{integers, table};
use crate::read::Reader;
use crate::resources::Meter;
use crate::snapshot::Snapshots;
use crate::sql::{self, Parsed};
use turns::Length;

/// A longer text needs a long turn, even to be parsed.
const SHORT_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Options {
    pub sql: sql::Limits,
    pub plan_nodes: usize,
    pub top_k: usize,
    pub memory_bytes: usize,
    pub spill_path: Option<PathBuf>,
    pub cores: usize,
    pub running: usize,
    pub queued: usize,
    pub query_timeout: Duration,
    pub write_retries: usize,
    pub min_vacuum_retention: Duration,
}

/// The layers below.
pub struct Parts {
    pub catalogs: Arc<Catalogs>,
    pub snapshots: Arc<Snapshots>,
    pub ledger: Arc<Ledger>,
    pub has_state: bool,
    pub reader: Arc<Reader>,
    pub committer: Arc<Committer>,
    pub indexer: Arc<Indexer>,
    pub planner: Arc<Planner>,
}

pub struct Engine {
    options: Options,
    pub parts: Parts,
    activities: Arc<activity::Activities>,
    plans: query::PlanCache,
    /// Statements that lost a conflict take turns, so that they do not beat each other again.
    reruns: moka::sync::Cache<String, Arc<tokio::sync::Mutex<()>>>,
}

/// Who asks, and how.
#[derive(Clone)]
pub struct Call {
    pub principal: Arc<Principal>,
    pub settings: Settings,
    pub query_id: String,
    /// What is left of the client's own deadline.
    pub deadline: Option<Duration>,
}

/// A statement that has happened.
pub struct Done {
    pub result: RecordBatch,
    pub count: u64,
    /// The settings that it changed. No value resets one.
    pub settings: Vec<(&'static str, Option<String>)>,
}

impl Done {
    fn counted(count: u64) -> Result<Self> {
        Ok(Self { result: table([("count", integers([count as i64]))])?, count, settings: Vec::new() })
    }
}

pub fn count_schema() -> Result<SchemaRef> {
    Done::counted(0).map(|done| done.result.schema())
}

pub enum Executed {
    Read(Pinned),
    Done(Done),
}

/// What preparing a statement tells.
pub struct Description {
    /// None for a statement that only counts rows.
    pub rows: Option<SchemaRef>,
    pub parameters: SchemaRef,
    pub holds_secrets: bool,
}

impl Engine {
    pub fn new(options: Options, parts: Parts) -> Arc<Self> {
        let activities = activity::Activities::new(&options, parts.planner.pool.clone());
        Arc::new(Self {
            options,
            parts,
            activities,
            plans: query::plan_cache(),
            reruns: moka::sync::Cache::new(10_000),
        })
    }

    /// Starts the clock, and lists the call until it ends with a line in the audit log.
    pub fn begin(&self, call: &Call, kind: &'static str, statement: &str) -> Activity {
        self.activities.begin(call, kind, statement)
    }

    /// For planning a statement that starts now.
    fn context<'a>(&'a self, call: &'a Call, parameters: Option<&'a [ScalarValue]>) -> dialect::Context<'a> {
        self.parts.planner.context(&call.settings.time_zone, SystemClock.now_nanos(), parameters)
    }

    fn begin_statement(&self, call: &Call, kind: &'static str, text: &str) -> Activity {
        let activity = self.begin(call, kind, &sql::masked(text, self.options.sql.sql_bytes));
        activity.meter().add_text(text.len().min(self.options.sql.sql_bytes));
        activity
    }

    async fn parse(&self, activity: &Activity, text: &str) -> Result<Parsed> {
        if (SHORT_TEXT_BYTES..=self.options.sql.sql_bytes).contains(&text.len()) {
            activity.budget.run(activity.admit(Length::Long)).await?;
        }
        let parsed = activity.compute(|| dialect::parse(text, self.options.sql))?;
        if parsed.only_looks_at_server() {
            activity.exempt();
        }
        Ok(parsed)
    }

    /// Pins a read, or carries out any other statement.
    pub async fn execute(
        self: &Arc<Self>,
        call: &Call,
        text: &str,
        parameters: Parameters,
        parts: usize,
    ) -> Result<Executed> {
        let activity = self.begin_statement(call, "statement", text);
        let run = async {
            let parsed = self.parse(&activity, text).await?;
            activity.set_kind(parsed.statement.kind());
            match parsed.statement.is_read() {
                true => activity
                    .budget
                    .run(self.pin(call, &activity, text, &parsed, parameters, parts))
                    .await
                    .map(Executed::Read),
                false => self.carry_out(call, &activity, &parsed, parameters).boxed().await.map(Executed::Done),
            }
        };
        let executed = activity.meter().future(run).await;
        match &executed {
            Ok(Executed::Read(_)) => activity.end_as("pinned"),
            Ok(Executed::Done(done)) => activity.add_rows(done.count).end(Ok(())),
            Err(error) => activity.end(Err(error)),
        }
        executed
    }

    /// Whether the text is a statement that changes a setting.
    pub fn changes_settings(&self, text: &str) -> bool {
        text.len() < 4096 && sql::parse(text, self.options.sql).is_ok_and(|parsed| parsed.statement.kind() == "set")
    }

    /// Ends the statement of a ticket that the caller shows. False if it is not running here.
    pub fn cancel(&self, call: &Call, query_id: &str) -> bool {
        self.activities.cancel(call, query_id)
    }

    fn kill(&self, call: &Call, query_id: &str) -> Result<()> {
        self.activities.kill(call, query_id).then_some(()).ok_or_else(|| {
            Error::new(crate::error::Kind::NotFound, "no statement of yours with that id is running on this replica")
        })
    }

    /// Those of all calls that wait, or have work going on.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.activities.meters()
    }

    pub fn shed_caches(&self) {
        self.parts.reader.shed_caches();
        self.plans.invalidate_all();
        self.plans.run_pending_tasks();
    }

    pub fn kill_all(&self) {
        self.activities.kill_all();
    }
}
