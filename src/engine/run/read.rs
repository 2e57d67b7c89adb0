//! Reads: pinning one for a ticket, and running one from its ticket or its text.

use std::pin::Pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::future::Either;
use futures::{FutureExt, StreamExt};

use super::context::Run;
use super::execution::rows_of;
use super::explain::{explain, explain_schema};
use super::{create, subscribe};
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::{self, Binder, damaged_ticket};
use crate::clock::{Clock, SystemClock};
use crate::dialect::{KeyLookup, result_schema};
use crate::engine::answers::{Pinned, Started};
use crate::engine::parameters::{Parameters, row_values};
use crate::engine::plan_cache::{Explain, Planned};
use crate::error::{Error, Result};
use crate::model::pb::statement_text::Text;
use crate::model::{ipc, pb};
use crate::plan::{is_streaming, key_scan};
use crate::read::{Share, SnapshotTable};
use crate::snapshot::Snapshot;
use crate::sql::{Parsed, Relation, Statement};

const MOST_ENDPOINTS: usize = 256;

/// Whether the statement reads one stored table, of which this is the snapshot, and nothing else.
fn is_plain_scan(parsed: &Parsed, snapshot: Option<&Snapshot>) -> bool {
    snapshot.is_some() && matches!(&parsed.relations[..], [Relation::Table(table)] if table.window.is_none())
}

fn schema_of(planned: &Planned) -> Result<SchemaRef> {
    if planned.explain.is_some() { explain_schema() } else { Ok(result_schema(&planned.logical)) }
}

/// Whether any replicas can read parts of it side by side.
fn can_be_split(planned: &Planned, parsed: &Parsed) -> bool {
    let has_limit = planned.logical.exists(|node| Ok(matches!(node, LogicalPlan::Limit(_)))).unwrap_or(true);
    // The statement may name a table that its plan never reads, and read something else that has no parts.
    let is_stored = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => Ok(source_as_provider(&scan.source)?.is::<SnapshotTable>()),
        _ => Ok(false),
    };
    let is_scan = is_plain_scan(parsed, planned.snapshots.first().and_then(Option::as_ref))
        && planned.logical.exists(is_stored).unwrap_or(false);
    is_scan && planned.explain.is_none() && is_streaming(&planned.logical) && !has_limit
}

/// `EXPLAIN` of a change needs the grant that the change needs.
async fn check_explained(binder: &Binder<'_>, parsed: &Parsed) -> Result<()> {
    if let Statement::CreateTable(statement) = parsed.statement.explained() {
        create::creation(binder, &statement.table).await?;
    } else if let Statement::Copy(_) = parsed.statement.explained() {
        binder.call.principal.admin("COPY")?;
    } else if let Some(table) = parsed.changed_table() {
        binder.target(table, Right::Write).await?;
    }
    Ok(())
}

/// Binds and lowers a read. Without `pins` it sees the tables as they are now.
async fn plan(
    run: Run<'_>,
    parsed: &Parsed,
    row: &RecordBatch,
    read: &pb::PinnedRead,
    pins: Option<&[pb::Pin]>,
) -> Result<Planned> {
    if !parsed.statement.is_read() {
        let message = "a ticket can hold only a read; send other statements through GetFlightInfo or DoPut";
        return Err(Error::invalid(message));
    }
    let values = row_values(row, 0)?;
    let models = Arc::new(run.models().knowing(read.embeddings.clone()));
    let context = run.context_with(Some(&values), models.clone(), read.now_nanos);
    let mut binder = run.binder(&context);
    binder.with_row_ids = parsed.wants_row_ids;
    binder.share = Share::in_turn(read.part_index as usize, (read.part_count as usize).max(1));
    check_explained(&binder, parsed).await?;
    let bound = bind::relations(&binder, parsed, pins).await?;
    if let Statement::Explain { .. } = parsed.statement {
        context.policies.refuse("EXPLAIN")?;
    }
    run.activity.admit(Length::Short).await?;

    let is_scan = is_plain_scan(parsed, bound.first().and_then(|bound| bound.snapshot.as_ref()));
    let lookup = match parsed.statement.query() {
        Some(query) if is_scan && !parsed.wants_row_ids && run.call.settings.use_rewrites => {
            KeyLookup::of(query, &values).and_then(|lookup| key_scan(lookup, &bound[0].input))
        }
        _ => None,
    };
    let logical = match lookup {
        Some(scan) => scan,
        None => run.activity.compute(|| context.lower(&parsed.statement, &bind::inputs(&bound)))?.plan,
    };
    let explain = match parsed.statement {
        Statement::Explain { analyze, verbose, .. } => Some(Explain { analyze, verbose }),
        _ => None,
    };
    Ok(Planned {
        logical,
        explain,
        pins: bound.iter().map(|bound| bound.pin.clone()).collect(),
        snapshots: bound.into_iter().map(|bound| bound.snapshot).collect(),
        now_nanos: read.now_nanos,
        embeddings: models.pinned(),
    })
}

pub async fn pin(
    run: Run<'_>,
    text: &str,
    parsed: &Parsed,
    parameters: Parameters,
    endpoints: usize,
) -> Result<Pinned> {
    let rows = parameters.rows(parsed.parameter_count).await?;
    let now_nanos = SystemClock.now_nanos();
    let unpinned = |row: &RecordBatch| -> Result<pb::PinnedRead> {
        let parameters = if parsed.parameter_count == 0 { Vec::new() } else { ipc::encode(row)? };
        Ok(pb::PinnedRead {
            statement: Some(pb::StatementText { text: Some(Text::Plain(text.into())), parameters }),
            settings: run.call.settings.explicit().clone().into_iter().collect(),
            now_nanos,
            ..pb::PinnedRead::default()
        })
    };
    let mut read = unpinned(&rows[0])?;
    if let Statement::Subscribe(statement) = &parsed.statement {
        let [row] = &rows[..] else { return Err(Error::invalid("a subscription takes one row of parameters")) };
        let subscription = subscribe::open(run, statement, row_values(row, 0)?, None).boxed().await?;
        read.pins = vec![subscription.pin()];
        return Ok(Pinned { schema: subscription.schema, is_endless: true, reads: vec![read], holds_secrets: false });
    }
    let planned = plan(run, parsed, &rows[0], &read, None).await?;
    read.pins = planned.pins.clone();
    read.embeddings = planned.embeddings.clone().unwrap_or_default();
    let schema = schema_of(&planned)?;
    let mut reads = if endpoints > 1 && rows.len() == 1 && can_be_split(&planned, parsed) {
        let part_count = endpoints.min(MOST_ENDPOINTS) as u32;
        (0..part_count).map(|part_index| pb::PinnedRead { part_index, part_count, ..read.clone() }).collect()
    } else {
        run.parts.plans.offer(run.call, &read, run.activity.meter().text_bytes(), planned);
        vec![read]
    };
    // All rows of parameters see the same versions, unless they may choose others.
    let is_plain = |relation: &Relation| matches!(relation, Relation::Table(table) if table.is_plain());
    let shared_pins = parsed.relations.iter().all(is_plain).then(|| reads[0].pins.clone());
    for row in &rows[1..] {
        let mut read = unpinned(row)?;
        let planned = plan(run, parsed, row, &read, shared_pins.as_deref()).boxed().await?;
        if !schema_of(&planned)?
            .fields()
            .iter()
            .map(|field| field.data_type())
            .eq(schema.fields().iter().map(|field| field.data_type()))
        {
            return Err(Error::invalid(
                "these rows of parameters give results with different columns; run them one by one",
            ));
        }
        read.pins = planned.pins;
        read.embeddings = planned.embeddings.unwrap_or_default();
        reads.push(read);
    }
    Ok(Pinned { schema, is_endless: false, reads, holds_secrets: parsed.holds_secrets })
}

/// A ticket's text, and its parameters as an IPC stream.
pub fn statement_of(read: &pb::PinnedRead) -> Result<(&str, &[u8])> {
    match &read.statement {
        Some(pb::StatementText { text: Some(Text::Plain(text)), parameters }) => Ok((text, parameters)),
        _ => Err(damaged_ticket()),
    }
}

pub async fn fetch(run: Run<'_>, text: &str, parameters: &[u8], read: &pb::PinnedRead) -> Result<Started> {
    if let Some(planned) = run.parts.plans.take(run.call, read)
        && let Resumed::Running(started) = resume(run, planned).boxed().await
    {
        return started;
    }
    if read.part_index >= read.part_count.max(1) {
        return Err(damaged_ticket());
    }
    let parsed = run.parse(text).await?;
    let bound = if parameters.is_empty() { None } else { Some(ipc::decode(parameters)?) };
    let row = Parameters::of(bound).one_row(parsed.parameter_count).await?;
    plan_and_start(run, &parsed, &row, read, Some(&read.pins)).await
}

pub async fn query(run: Run<'_>, text: &str) -> Result<Started> {
    let read = pb::PinnedRead { now_nanos: SystemClock.now_nanos(), ..Default::default() };
    let parsed = run.parse(text).await?;
    let row = Parameters::none().one_row(parsed.parameter_count).await?;
    plan_and_start(run, &parsed, &row, &read, None).await
}

async fn plan_and_start(
    run: Run<'_>,
    parsed: &Parsed,
    row: &RecordBatch,
    read: &pb::PinnedRead,
    pins: Option<&[pb::Pin]>,
) -> Result<Started> {
    if let Statement::Subscribe(statement) = &parsed.statement {
        let pin = pins.map(|pins| pins.first().ok_or_else(damaged_ticket)).transpose()?;
        return subscribe::start(run, statement, row_values(row, 0)?, pin).boxed().await;
    }
    start(run, plan(run, parsed, row, read, pins).await?).await
}

async fn start(run: Run<'_>, planned: Planned) -> Result<Started> {
    run.activity.admit(Length::Short).await?;
    let schema = schema_of(&planned)?;
    let batches = match planned.explain {
        Some(asked) => explain(run, planned.logical, planned.now_nanos, asked).await?,
        None => rows_of(run, planned.logical, planned.now_nanos).await?,
    };
    Ok(Started { schema, batches })
}

/// What became of a cached plan.
enum Resumed {
    Running(Result<Started>),
    /// A grant or a version is gone. Planning again says which.
    Stale,
}

async fn is_still_there(run: Run<'_>, snapshot: &Snapshot) -> bool {
    let catalog = run.parts.sources.catalogs.stored(&snapshot.table().name.catalog).await;
    catalog.is_ok_and(|catalog| catalog.is_some())
        && snapshot.timeline.still_holds(snapshot.dataset().manifest_location()).await.unwrap_or(false)
}

/// A cached plan serves only if the caller may still read its tables, and their versions are still there. It begins to
/// run while the store is asked, but no row leaves before the answer.
async fn resume(run: Run<'_>, planned: Planned) -> Resumed {
    let snapshots: Vec<_> = planned.snapshots.iter().flatten().cloned().collect();
    if snapshots.iter().any(|snapshot| bind::check_readable(run.call, snapshot).is_err()) {
        return Resumed::Stale;
    }
    let checks: Vec<_> = snapshots.iter().map(|snapshot| is_still_there(run, snapshot)).collect();
    let are_there = futures::future::join_all(checks).map(|each| !each.contains(&false)).boxed().shared();
    let get_going = async {
        let Started { schema, batches } = start(run, planned).await?;
        let mut batches = batches.peekable();
        futures::future::select(are_there.clone(), Box::pin(Pin::new(&mut batches).peek())).await;
        Ok(Started { schema, batches: batches.boxed() })
    };
    let started = match futures::future::select(are_there.clone(), get_going.boxed()).await {
        Either::Left((true, going)) => going.await,
        Either::Left((false, _)) => return Resumed::Stale,
        Either::Right((started, _)) => started,
    };
    if !are_there.clone().await {
        return Resumed::Stale;
    }
    snapshots.iter().for_each(|snapshot| run.activity.add_pin(snapshot));
    Resumed::Running(started)
}
