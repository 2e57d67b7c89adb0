//! `SUBSCRIBE`: a table's changes, commit by commit, each followed by an offset to resume from.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};

use super::context::Run;
use super::execution::rows_of;
use crate::activity::{Activity, Call, Length};
use crate::auth::Permit;
use crate::bind::{self, Binder};
use crate::clock::{Clock, SystemClock};
use crate::commit::Watch;
use crate::dialect::{Lowered, result_schema};
use crate::engine::answers::Started;
use crate::engine::parts::Parts;
use crate::error::{Error, Kind, Result};
use crate::model::types::{conform, integers, names, texts};
use crate::model::{Batches, Bounds, FORMAT_VERSION, Increment, Name, Window, pb};
use crate::snapshot::{Changes, Lineage, Snapshot, Timeline};
use crate::sql::Subscribe;
use crate::sql::compose::{self, Output, Select};

const ADDED: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];
const OFFSET: &str = "_offset";
/// A slow client's backlog is looked up again, since the keys that a namespace gave for it may expire.
const BACKLOG_LIFETIME: Duration = Duration::from_secs(10);

/// Where a subscription goes on from.
#[derive(Clone, Copy)]
enum Position {
    /// It begins with all the table's rows.
    Empty,
    /// In milliseconds since the epoch.
    Time(i64),
    /// It still has to send the offset of this version.
    At(pb::PinnedVersion),
    After(pb::PinnedVersion),
}

/// The fingerprint tells this table from a later one of its name.
fn offset_of(pin: &pb::PinnedVersion) -> String {
    format!("v{FORMAT_VERSION}.{}.{:016x}", pin.version, pin.fingerprint)
}

fn read_offset(text: &str) -> Option<pb::PinnedVersion> {
    let (version, fingerprint) = text.strip_prefix(&format!("v{FORMAT_VERSION}."))?.split_once('.')?;
    let fingerprint = u64::from_str_radix(fingerprint, 16).ok().filter(|_| fingerprint.len() == 16)?;
    Some(pb::PinnedVersion { version: version.parse().ok()?, fingerprint, time_ms: None })
}

/// The steps that one look at the table has found, so that a subscriber that is behind needs no lookup for each.
struct Backlog {
    permit: Permit,
    increment: Increment,
    steps: VecDeque<Changes>,
    found: Instant,
}

/// A statement that was checked against its table.
pub struct Subscription {
    statement: Subscribe,
    values: Vec<ScalarValue>,
    increment: Increment,
    /// The latest version when it began. Earlier changes come in its columns.
    first: Snapshot,
    /// Of its columns, for all earlier changes. Tracing them reads every version in between.
    lineage: OnceLock<Arc<Lineage>>,
    /// The table's columns then, as the caller saw them.
    table_columns: SchemaRef,
    position: Position,
    backlog: Option<Backlog>,
    pub schema: SchemaRef,
}

fn lower(binder: &Binder<'_>, statement: &Subscribe, changes: bind::Bound) -> Result<Lowered> {
    let all = changes.input.provider.schema();
    let mut listed = statement.columns.iter().map(|name| name.column(names(&all))).collect::<Result<Vec<_>>>()?;
    if listed.is_empty() {
        listed = names(&all).collect();
    }
    listed.retain(|name| !ADDED.contains(name));
    if listed.contains(&OFFSET) {
        return Err(Error::invalid(format!(
            "the table has a column '{OFFSET}', which SUBSCRIBE adds; list the others"
        )));
    }
    let output = |name: &str| Output { name: name.into(), value: compose::column(&Name::exact(name)) };
    let outputs = listed.into_iter().chain(ADDED).map(output).collect();
    let query = Select { outputs, filter: statement.filter.clone(), ..Select::default() }.into_statement()?;
    binder.activity.compute(|| binder.context.lower(&query, &[changes.input]))
}

/// The table as it is now, or as a ticket has it.
async fn first_version(
    binder: &Binder<'_>,
    statement: &Subscribe,
    pin: Option<&pb::Pin>,
) -> Result<(Permit, Snapshot)> {
    let selector = binder.selector(&statement.table)?;
    if !selector.is_head() {
        return Err(Error::invalid("SUBSCRIBE follows a table or a branch, and no tag, version or time; use FROM"));
    }
    if pin.is_none() {
        binder.find_table(&statement.table.path).await?;
    }
    let (permit, timeline) = binder.readable(&statement.table.path, pin).await?;
    Ok((permit, binder.snapshot(&timeline, selector, pin).await?))
}

async fn schema_at(binder: &Binder<'_>, statement: &Subscribe, permit: &Permit, first: &Snapshot) -> Result<SchemaRef> {
    let nothing = Changes::new(first.clone(), Default::default());
    let bound = bind::changed_rows(binder, permit, nothing, Increment::MinDelta).await?;
    binder.activity.admit(Length::Short).await?;
    let rows = result_schema(&lower(binder, statement, bound)?.plan);
    let fields = rows.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Ok(Schema::new(fields.chain([Field::new(OFFSET, DataType::Utf8, true)]).collect::<Vec<_>>()).into())
}

/// For preparing, when the parameters have no values.
pub async fn columns(run: Run<'_>, statement: &Subscribe) -> Result<SchemaRef> {
    let context = run.context(None);
    let binder = run.binder(&context);
    let (permit, first) = first_version(&binder, statement, None).await?;
    schema_at(&binder, &Subscribe { filter: None, ..statement.clone() }, &permit, &first).await
}

pub async fn open(
    run: Run<'_>,
    statement: &Subscribe,
    values: Vec<ScalarValue>,
    pin: Option<&pb::Pin>,
) -> Result<Subscription> {
    let context = run.context(Some(&values));
    let binder = run.binder(&context);
    let mut options = context.arguments("SUBSCRIBE", &statement.options, &[])?;
    let increment = Increment::among(&mut options)?;
    options.finish()?;
    let (permit, first) = first_version(&binder, statement, pin).await?;
    let position = match statement.from.as_ref().map(|from| context.text("offset", from)).transpose()? {
        None => Position::Empty,
        Some(text) if text.eq_ignore_ascii_case("now") => Position::At(first.pinned()),
        Some(text) => match (read_offset(&text), context.zone.millis(&text)) {
            (Some(offset), _) => Position::At(first.timeline.needed(&offset).await?.pinned()),
            (None, Ok(time)) => Position::Time(time),
            (None, Err(_)) => {
                return Err(Error::invalid("FROM takes an offset as a subscription gave it, a time, or 'now'"));
            }
        },
    };
    let schema = schema_at(&binder, statement, &permit, &first).await?;
    let table_columns = binder.portion_of(&permit, first.clone()).await?.columns();
    let mut statement = statement.clone();
    statement.table.path = first.table().name.path();
    let values = values.clone();
    Ok(Subscription {
        statement,
        values,
        increment,
        first,
        lineage: OnceLock::new(),
        table_columns,
        position,
        backlog: None,
        schema,
    })
}

/// What one look at the table comes to.
enum Step {
    /// The rows that lead to this version.
    Changes(Batches, pb::PinnedVersion),
    Nothing(Timeline),
}

impl Subscription {
    pub fn pin(&self) -> pb::Pin {
        self.first.pin()
    }

    /// It has no steps if there is no new version.
    async fn look(&self, run: Run<'_>, permit: Permit, timeline: &Timeline) -> Result<Backlog> {
        let mut increment = self.increment;
        let whole = async |bounds, increment| {
            let patience = run.call.settings.change_visible_timeout;
            timeline.changes(&run.parts.sources.ledger, Window { bounds, increment }, patience).await
        };
        let steps = match self.position {
            Position::Empty => {
                increment = Increment::MinDelta;
                let version = timeline.needed(&self.first.pinned()).await?.version();
                [whole(Bounds::Versions(0, Some(version)), increment).await?].into()
            }
            Position::Time(start) => {
                let mut since = whole(Bounds::Times(Some(start), None), increment).await?;
                since.window.steps.truncate(1);
                match since.window.start {
                    Some(seen) if !since.window.steps.is_empty() => self.commits_after(&seen, timeline).await?,
                    _ => [since].into(),
                }
            }
            Position::At(seen) | Position::After(seen) => self.commits_after(&seen, timeline).await?,
        };
        Ok(Backlog { permit, increment, steps, found: Instant::now() })
    }

    async fn commits_after(&self, seen: &pb::PinnedVersion, timeline: &Timeline) -> Result<VecDeque<Changes>> {
        let head = timeline.head().await?;
        if head.stamped().fingerprint == seen.fingerprint {
            return Ok(VecDeque::new());
        }
        let versions = timeline.following(seen, head, self.increment).await?;
        let mut first = None;
        if seen.version + 1 < self.first.version() {
            first = Some(timeline.needed(&self.first.pinned()).await?);
        }
        let step = |pair: &[Snapshot]| {
            let (before, after) = (pair[0].clone(), pair[1].clone());
            let Some(first) = first.as_ref().filter(|first| after.version() < first.version()) else {
                return Changes::between(before, after.clone(), after);
            };
            let mut changes = Changes::between(before, after, first.clone());
            changes.lineage = self.lineage.get_or_init(|| Lineage::new(first, seen.version).into()).clone();
            changes
        };
        Ok(versions.windows(2).map(step).collect())
    }

    async fn step(&mut self, run: Run<'_>) -> Result<Step> {
        if let Position::At(version) = self.position {
            return Ok(Step::Changes(futures::stream::empty().boxed(), version));
        }
        run.call.principal.check_expiry()?;
        let kept = self.backlog.take().filter(|backlog| backlog.found.elapsed() < BACKLOG_LIFETIME);
        let context = run.context(Some(&self.values));
        let binder = run.binder(&context);
        let mut backlog = match kept {
            Some(backlog) => backlog,
            None => {
                let (permit, timeline) = binder.readable(&self.statement.table.path, None).await?;
                let timeline = timeline.on(self.first.timeline.branch.as_deref())?;
                let backlog = self.look(run, permit, &timeline).await?;
                if backlog.steps.is_empty() {
                    return Ok(Step::Nothing(timeline));
                }
                backlog
            }
        };
        let changes = backlog.steps.pop_front().ok_or_else(|| Error::internal("an empty backlog was kept"))?;
        let step = self.read(run, &binder, &backlog, changes).await;
        self.backlog = (!backlog.steps.is_empty()).then_some(backlog);
        step
    }

    async fn read(&self, run: Run<'_>, binder: &Binder<'_>, backlog: &Backlog, changes: Changes) -> Result<Step> {
        let Backlog { permit, increment, .. } = backlog;
        let reached = changes.window.steps.last().copied().unwrap_or_else(|| changes.end.pinned());
        let now = binder.portion_of(permit, changes.end.clone()).await?.columns();
        let shape = |columns: &Schema| -> Vec<_> {
            columns.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())).collect()
        };
        if shape(&now) != shape(&self.table_columns) {
            let message =
                format!("version {} has other columns; subscribe again from the last offset", reached.version);
            return Err(Error::new(Kind::SchemaChanged, message));
        }
        let bound = bind::changed_rows(binder, permit, changes, *increment).await?;
        run.activity.process.take_turn(Length::Short, crate::activity::Arrival::Returning).await?;
        let plan = lower(binder, &self.statement, bound)?.plan;
        Ok(Step::Changes(rows_of(run, plan, binder.context.now_nanos).await?, reached))
    }

    fn with_no_offset(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = [rows.columns(), &[new_null_array(&DataType::Utf8, rows.num_rows())]].concat();
        conform(&columns, rows.num_rows(), &self.schema)
    }

    fn offset_row(&self, reached: &pb::PinnedVersion) -> Result<RecordBatch> {
        let value = |field: &Arc<Field>| -> ArrayRef {
            match field.name().as_str() {
                "_change_type" => texts(["offset"]),
                "_commit_version" => integers([reached.version as i64]),
                OFFSET => texts([offset_of(reached)]),
                _ => new_null_array(field.data_type(), 1),
            }
        };
        conform(&self.schema.fields().iter().map(value).collect::<Vec<_>>(), 1, &self.schema)
    }
}

/// The rows of one step that are still to be sent.
struct Sending {
    step: Activity,
    rows: Batches,
    reached: pb::PinnedVersion,
}

/// A subscription that is running.
struct Follower {
    subscription: Subscription,
    parts: Arc<Parts>,
    call: Call,
    activity: Activity,
    watch: Watch,
    sending: Option<Sending>,
}

impl Follower {
    /// Holds no turn meanwhile. It returns in time to notice that the token has expired.
    async fn wait(&mut self, table: &Timeline) {
        let expires_ms = self.call.principal.expires().map_or(u64::MAX, |second| second.saturating_mul(1000));
        let left = Duration::from_millis(expires_ms.saturating_sub(SystemClock.now_ms() as u64));
        drop(tokio::time::timeout(left, self.watch.changed(table)).await);
    }

    async fn next(&mut self) -> Result<RecordBatch> {
        loop {
            if let Some(Sending { step, rows, reached }) = &mut self.sending {
                // The time that the client takes for the rows does not count.
                step.budget = self.activity.step_budget(&self.call);
                if let Some(batch) = step.run(rows.try_next()).await? {
                    return self.subscription.with_no_offset(&batch);
                }
                self.subscription.position = Position::After(*reached);
                let row = self.subscription.offset_row(reached);
                self.sending = None;
                return row;
            }
            let step = self.activity.step(&self.call);
            let run = Run { parts: &self.parts, call: &self.call, activity: &step };
            match step.run(self.subscription.step(run)).await? {
                Step::Changes(rows, reached) => self.sending = Some(Sending { step, rows, reached }),
                Step::Nothing(table) => self.wait(&table).await,
            }
        }
    }
}

pub async fn start(
    run: Run<'_>,
    statement: &Subscribe,
    values: Vec<ScalarValue>,
    pin: Option<&pb::Pin>,
) -> Result<Started> {
    let step = run.activity.step(run.call);
    let subscription = step.run(open(Run { activity: &step, ..run }, statement, values, pin)).await?;
    run.activity.add_pin(&subscription.first);
    let schema = subscription.schema.clone();
    let follower = Follower {
        watch: run.parts.committer.watchers.watch(&subscription.first.timeline, &run.parts.sources.catalogs),
        subscription,
        parts: run.parts.clone(),
        call: run.call.clone(),
        activity: run.activity.part(),
        sending: None,
    };
    let next = |mut follower: Follower| async move { Ok(Some((follower.next().await?, follower))) };
    Ok(Started { schema, batches: futures::stream::try_unfold(follower, next).boxed() })
}
