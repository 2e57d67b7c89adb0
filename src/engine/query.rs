//! Reads: pinning one for a ticket, and running one from its ticket or its text.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};
use prost::Message;

use super::bind::{Binder, damaged_ticket, inputs};
use super::parameters::row_values;
use super::plan::{Physical, is_short, is_streaming, key_scan};
use super::turns::Length;
use super::{Activity, Call, Engine, Parameters};
use crate::auth::Right;
use crate::clock::{Clock, SystemClock};
use crate::dialect::{self, KeyLookup};
use crate::error::{Error, Result};
use crate::model::types::{rewrite_types, table, texts, without_views};
use crate::model::{Settings, digest128, ipc, pb};
use crate::read::{Batches, Share, SnapshotTable};
use crate::snapshot::Snapshot;
use crate::sql::{Parsed, Relation, Statement};

const MOST_PARTS: usize = 256;
const CACHED_PLANS_BYTES: usize = 32 << 20;
/// A plan that is larger, or deeper, is made again. The cache drops its entries on any thread's stack.
const CACHED_PLAN_NODES: usize = 20_000;
const CACHED_TEXT_BYTES: usize = 32 << 10;
const NODE_BYTES: usize = 256;

/// A read whose tables are pinned.
pub struct Pinned {
    pub schema: SchemaRef,
    /// One for each endpoint. Their statement is still in plain text.
    pub reads: Vec<pb::PinnedRead>,
    pub holds_secrets: bool,
}

/// A result that is still to be computed. Whoever drains it ends the activity.
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Batches,
    pub activity: Activity,
}

type Started = (SchemaRef, Batches);

impl Rows {
    pub(super) fn of(activity: Activity, started: Result<Started>) -> Result<Self> {
        match started {
            Ok((schema, batches)) => Ok(Self { schema, batches, activity }),
            Err(error) => activity.end_quietly(Err(error)),
        }
    }
}

#[derive(Clone)]
pub struct Planned {
    logical: LogicalPlan,
    now_nanos: i64,
    /// With `ANALYZE`, and with `VERBOSE`.
    explain: Option<(bool, bool)>,
    pins: Vec<pb::Pin>,
    /// One for each relation.
    snapshots: Vec<Option<Snapshot>>,
    /// An estimate, for the cache.
    bytes: usize,
}

/// Saves DoGet from planning what GetFlightInfo just did. Each entry is used once.
pub type PlanCache = moka::sync::Cache<u128, Planned>;

pub fn plan_cache() -> PlanCache {
    moka::sync::Cache::builder()
        .max_capacity(CACHED_PLANS_BYTES as u64)
        .weigher(|_, planned: &Planned| planned.bytes as u32)
        .time_to_live(Duration::from_secs(10))
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .build()
}

fn cache_key(call: &Call, read: &pb::PinnedRead) -> u128 {
    // A map is encoded in any order.
    let sorted = format!("{:?}", call.settings.explicit());
    let rest = pb::PinnedRead { settings: Default::default(), ..read.clone() }.encode_to_vec();
    digest128([call.principal.name().as_bytes(), sorted.as_bytes(), &rest])
}

fn explanation(rows: &[(&str, String)]) -> Result<RecordBatch> {
    table([("plan_type", texts(rows.iter().map(|row| row.0))), ("plan", texts(rows.iter().map(|row| &row.1)))])
}

pub fn explain_schema() -> Result<SchemaRef> {
    explanation(&[]).map(|batch| batch.schema())
}

/// The schema that clients are told, and that every batch is brought to.
pub fn result_schema(plan: &LogicalPlan) -> SchemaRef {
    rewrite_types(plan.schema().as_arrow(), without_views).into()
}

/// Whether the statement reads one stored table, of which this is the snapshot, and nothing else.
fn is_plain_scan(parsed: &Parsed, snapshot: Option<&Snapshot>) -> bool {
    snapshot.is_some() && matches!(&parsed.relations[..], [Relation::Table(table)] if table.window.is_none())
}

impl Planned {
    fn schema(&self) -> Result<SchemaRef> {
        if self.explain.is_some() { explain_schema() } else { Ok(result_schema(&self.logical)) }
    }

    /// Whether any replicas can read parts of it side by side.
    fn can_be_split(&self, parsed: &Parsed) -> bool {
        let has_limit = self.logical.exists(|node| Ok(matches!(node, LogicalPlan::Limit(_)))).unwrap_or(true);
        // The statement may name a table that its plan never reads, and read something else that has no parts.
        let is_stored = |node: &LogicalPlan| match node {
            LogicalPlan::TableScan(scan) => Ok(source_as_provider(&scan.source)?.is::<SnapshotTable>()),
            _ => Ok(false),
        };
        let is_scan = is_plain_scan(parsed, self.snapshots.first().and_then(Option::as_ref))
            && self.logical.exists(is_stored).unwrap_or(false);
        is_scan && self.explain.is_none() && is_streaming(&self.logical) && !has_limit
    }
}

impl Engine {
    async fn plan(
        self: &Arc<Self>,
        call: &Call,
        activity: &Activity,
        parsed: &Parsed,
        row: &RecordBatch,
        read: &pb::PinnedRead,
        is_pinned: bool,
    ) -> Result<Planned> {
        let values = row_values(row, 0)?;
        let context = self.parts.planner.context(&call.settings.time_zone, read.now_nanos, Some(&values));
        let mut binder = Binder::new(self, call, activity, &context);
        binder.with_row_ids = parsed.wants_row_ids;
        binder.share = Share { index: read.part_index as usize, count: (read.part_count as usize).max(1) };
        if !parsed.statement.is_read() {
            let message = "a ticket can hold only a read; send other statements through GetFlightInfo or DoPut";
            return Err(Error::invalid(message));
        }
        binder.check_explained(parsed).await?;
        let bound = binder.all(parsed, is_pinned.then_some(&read.pins)).await?;
        activity.admit(Length::Short).await?;
        let is_scan = is_plain_scan(parsed, bound.first().and_then(|bound| bound.snapshot.as_ref()));
        let lookup = match parsed.statement.query() {
            Some(query) if is_scan && !parsed.wants_row_ids && call.settings.use_rewrites => {
                KeyLookup::of(query, &values).and_then(|lookup| key_scan(lookup, &bound[0].input))
            }
            _ => None,
        };
        Ok(Planned {
            logical: match lookup {
                Some(scan) => scan,
                None => activity.compute(|| context.lower(&parsed.statement, &inputs(&bound)))?.plan,
            },
            explain: if let Statement::Explain { analyze, verbose, .. } = parsed.statement {
                Some((analyze, verbose))
            } else {
                None
            },
            pins: bound.iter().map(|bound| bound.pin.clone()).collect(),
            snapshots: bound.into_iter().map(|bound| bound.snapshot).collect(),
            bytes: 0,
            now_nanos: read.now_nanos,
        })
    }

    pub(super) async fn pin(
        self: &Arc<Self>,
        call: &Call,
        activity: &Activity,
        text: &str,
        parsed: &Parsed,
        parameters: Parameters,
        parts: usize,
    ) -> Result<Pinned> {
        let row = parameters.one_row(parsed.parameter_count).await?;
        let parameters = if parsed.parameter_count == 0 { Vec::new() } else { ipc::encode(&row)? };
        let mut read = pb::PinnedRead {
            statement: Some(pb::StatementText { text: Some(pb::statement_text::Text::Plain(text.into())), parameters }),
            settings: call.settings.explicit().clone().into_iter().collect(),
            now_nanos: SystemClock.now_nanos(),
            ..pb::PinnedRead::default()
        };
        let planned = self.plan(call, activity, parsed, &row, &read, false).await?;
        read.pins = planned.pins.clone();
        let schema = planned.schema()?;
        let part_count = if parts > 1 && planned.can_be_split(parsed) { parts.min(MOST_PARTS) as u32 } else { 0 };
        let is_in_folder = |snapshot: &Snapshot| snapshot.table().catalog_type == "filesystem";
        if part_count == 0
            && planned.snapshots.iter().all(|snapshot| snapshot.as_ref().is_some_and(is_in_folder))
            && activity.meter().text_bytes() + read.encoded_len() <= 2 * CACHED_TEXT_BYTES
            && let Some(nodes) = dialect::plan_nodes(&planned.logical, CACHED_PLAN_NODES)
        {
            let bytes = nodes * NODE_BYTES + 2 * read.encoded_len();
            self.plans.insert(cache_key(call, &read), Planned { bytes, ..planned });
        }
        let reads = (0..part_count.max(1))
            .map(|part_index| pb::PinnedRead { part_index, part_count, ..read.clone() })
            .collect();
        Ok(Pinned { schema, reads, holds_secrets: parsed.holds_secrets })
    }

    /// A cached plan serves only if the caller may still read its tables, and their versions are still there. It
    /// begins to run while the store is asked, but yields nothing before the answer.
    async fn resume(self: &Arc<Self>, call: &Call, activity: &Activity, planned: Planned) -> Option<Result<Started>> {
        let snapshots: Vec<_> = planned.snapshots.iter().flatten().cloned().collect();
        snapshots
            .iter()
            .try_for_each(|snapshot| call.principal.permit(&snapshot.table().name, Right::Read).map(drop))
            .ok()?;
        let is_there = |snapshot: Snapshot| async move {
            let catalog = self.parts.catalogs.stored(&snapshot.table().name.catalog).await;
            catalog.is_ok_and(|catalog| catalog.is_some())
                && snapshot.timeline.still_holds(snapshot.dataset().manifest_location()).await.unwrap_or(false)
        };
        let checks = futures::future::join_all(Vec::from_iter(snapshots.iter().cloned().map(is_there)));
        let all_there =
            checks.map(|there| there.into_iter().all(|there| there).then_some(()).ok_or(())).boxed().shared();
        let run = async {
            let (schema, batches) = self.start(call, activity, planned).await?;
            let mut batches = batches.peekable();
            futures::future::select(all_there.clone(), Box::pin(Pin::new(&mut batches).peek())).await;
            Ok((schema, batches.boxed()))
        };
        let ((), started) = futures::future::try_join(all_there.clone(), async { Ok(run.await) }).await.ok()?;
        snapshots.iter().for_each(|snapshot| activity.add_pin(snapshot));
        Some(started)
    }

    /// Runs a ticket's read, under the settings that it was pinned with.
    pub async fn fetch(self: &Arc<Self>, call: &Call, read: pb::PinnedRead) -> Result<Rows> {
        let call = &Call { settings: Settings::from_pairs(&read.settings)?, ..call.clone() };
        let Some(pb::StatementText { text: Some(pb::statement_text::Text::Plain(text)), parameters }) = &read.statement
        else {
            return Err(damaged_ticket());
        };
        let activity = self.begin_statement(call, "query", text);
        let start = async {
            if let Some(planned) = self.plans.remove(&cache_key(call, &read))
                && let Some(started) = self.resume(call, &activity, planned).boxed().await
            {
                return started;
            }
            if read.part_index >= read.part_count.max(1) {
                return Err(damaged_ticket());
            }
            let parsed = self.parse(&activity, text).await?;
            activity.set_kind(parsed.statement.kind());
            let row = Parameters::of((!parameters.is_empty()).then(|| ipc::decode(parameters)).transpose()?)
                .one_row(parsed.parameter_count)
                .await?;
            self.start(call, &activity, self.plan(call, &activity, &parsed, &row, &read, true).await?).await
        };
        let started = activity.run(start).await;
        Rows::of(activity, started)
    }

    /// Pins and runs a read in one step.
    pub async fn query(self: &Arc<Self>, call: &Call, text: &str) -> Result<Rows> {
        let (activity, read) = (
            self.begin_statement(call, "query", text),
            pb::PinnedRead { now_nanos: SystemClock.now_nanos(), ..Default::default() },
        );
        let start = async {
            let parsed = self.parse(&activity, text).await?;
            activity.set_kind(parsed.statement.kind());
            let row = Parameters::none().one_row(parsed.parameter_count).await?;
            self.start(call, &activity, self.plan(call, &activity, &parsed, &row, &read, false).await?).await
        };
        let started = activity.run(start).await;
        Rows::of(activity, started)
    }

    async fn start(self: &Arc<Self>, call: &Call, activity: &Activity, planned: Planned) -> Result<Started> {
        activity.admit(Length::Short).await?;
        let (schema, Planned { logical, now_nanos, explain, .. }) = (planned.schema()?, planned);
        let Some((analyze, verbose)) = explain else {
            return Ok((schema, self.rows_of(call, activity, logical, now_nanos).await?));
        };
        let text = verbose.then(|| logical.display_indent().to_string());
        let physical = self.physical(call, logical, now_nanos).await?;
        let length = if analyze && !is_short(&physical.0) { Length::Long } else { Length::Short };
        let explained = futures::stream::once(self.clone().explain(physical, analyze, text));
        Ok((schema, activity.drive(explained.boxed(), length).await?))
    }

    async fn explain(
        self: Arc<Self>,
        physical: Physical,
        analyze: bool,
        logical: Option<String>,
    ) -> Result<RecordBatch> {
        let plan = physical.0.clone();
        if analyze {
            self.parts.planner.run(physical).try_for_each(|_| std::future::ready(Ok(()))).await?;
        }
        let spread = match self.parts.planner.distributor.get() {
            Some(distributor) => distributor.explained(&plan, analyze).await?,
            None => None,
        };
        let display = if analyze { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
        let text = spread.unwrap_or_else(|| display(plan.as_ref()).indent(false).to_string());
        let rows = logical
            .map(|text| ("logical_plan", text))
            .into_iter()
            .chain([(if analyze { "Plan with Metrics" } else { "physical_plan" }, text)]);
        explanation(&rows.collect::<Vec<_>>())
    }

    /// A result that is already there.
    pub fn ready(&self, activity: Activity, batch: RecordBatch) -> Rows {
        let schema: Arc<Schema> = batch.schema();
        Rows { schema, batches: futures::stream::iter([Ok(batch)]).boxed(), activity }
    }
}
