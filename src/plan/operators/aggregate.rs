//! `GROUP BY`, with our own table of groups and DataFusion's accumulators.
//!
//! A first phase hands on what it has when memory is refused. A last phase puts that on disk, and lets DataFusion's
//! operator finish, which can spill.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, PhysicalGroupBy, aggregate_expressions,
    evaluate_group_by,
};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PhysicalExpr};
use futures::{StreamExt, TryStreamExt};

use super::decimals::Formula;
use super::groups::Groups;
use super::slots::MOST_KEYS;
use super::{BATCH_ROWS, handed_over, sums};
use crate::model::types::conform;
use crate::plan::parts::{Space, Stream, feed};
use crate::resources::{self, Use};

/// A first phase that has seen this many rows, and has about as many groups, passes the others on as they are.
const TRIAL_ROWS: usize = 100_000;
const FUTILE_SHARE: f64 = 0.8;

fn key_types(aggregate: &AggregateExec) -> Vec<DataType> {
    let schema = aggregate.schema();
    schema.fields().iter().take(aggregate.group_expr().num_group_exprs()).map(|key| key.data_type().clone()).collect()
}

pub fn is_suited(aggregate: &AggregateExec) -> bool {
    let is_plain = |call: &Arc<AggregateFunctionExpr>| {
        call.groups_accumulator_supported() && call.order_bys().is_empty() && !call.is_distinct()
    };
    !aggregate.group_expr().expr().is_empty()
        && (aggregate.group_expr().is_single() || *aggregate.mode() == AggregateMode::Partial)
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && aggregate.aggr_expr().iter().all(is_plain)
        && Groups::takes(&key_types(aggregate))
}

struct Call {
    function: Arc<AggregateFunctionExpr>,
    arguments: Vec<Formula>,
    filter: Option<Arc<dyn PhysicalExpr>>,
}

/// One phase of an aggregation: what it reads and what it gives.
struct Phase {
    keys: PhysicalGroupBy,
    calls: Vec<Call>,
    takes_states: bool,
    gives_states: bool,
    /// The keys, and then each call's state.
    states: SchemaRef,
    space: Space,
}

impl Phase {
    fn new(
        aggregate: &AggregateExec,
        keys: PhysicalGroupBy,
        mode: AggregateMode,
        input: &Schema,
        space: &Space,
    ) -> Result<Self> {
        let takes_states = mode.input_mode() == AggregateInputMode::Partial;
        let first_state = if takes_states { keys.expr().len() } else { 0 };
        let arguments = aggregate_expressions(aggregate.aggr_expr(), &mode, first_state)?;
        let mut fields = aggregate.schema().fields()[..keys.num_group_exprs()].to_vec();
        let mut calls = Vec::new();
        for ((function, arguments), filter) in aggregate.aggr_expr().iter().zip(arguments).zip(aggregate.filter_expr())
        {
            fields.extend(function.state_fields()?);
            calls.push(Call {
                function: function.clone(),
                arguments: arguments.iter().map(|argument| Formula::new(argument, input)).collect(),
                filter: filter.clone().filter(|_| !takes_states),
            });
        }
        let gives_states = mode.output_mode() == AggregateOutputMode::Partial;
        Ok(Self { keys, calls, takes_states, gives_states, states: Schema::new(fields).into(), space: space.clone() })
    }

    fn new_table(&self) -> Result<Table> {
        let keys = &self.states.fields()[..self.keys.num_group_exprs()];
        let accumulator = |call: &Call| {
            if self.gives_states && !self.takes_states {
                sums::first_phase(&call.function)
            } else {
                call.function.create_groups_accumulator()
            }
        };
        Ok(Table {
            groups: Groups::new(&keys.iter().map(|key| key.data_type().clone()).collect::<Vec<_>>()),
            accumulators: self.calls.iter().map(accumulator).collect::<Result<_>>()?,
            rows: 0,
            numbers: Vec::new(),
            reserved: self.space.reservation(Use::Spool),
        })
    }

    fn add(&self, table: &mut Table, batch: &RecordBatch) -> Result<()> {
        for keys in evaluate_group_by(&self.keys, batch)? {
            table.groups.assign(&keys, &mut table.numbers)?;
            table.rows += batch.num_rows();
            for (call, accumulator) in self.calls.iter().zip(&mut table.accumulators) {
                let (values, filter) = call.inputs(batch)?;
                if self.takes_states {
                    accumulator.merge_batch(&values, &table.numbers, None, table.groups.count())?;
                } else {
                    let filter = filter.as_ref().map(AsArray::as_boolean);
                    accumulator.update_batch(&values, &table.numbers, filter, table.groups.count())?;
                }
            }
        }
        Ok(())
    }

    /// Each row as a group of its own.
    fn ungrouped(&self, table: &Table, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = evaluate_group_by(&self.keys, batch)?.swap_remove(0);
        for (call, accumulator) in self.calls.iter().zip(&table.accumulators) {
            let (values, filter) = call.inputs(batch)?;
            columns.extend(accumulator.convert_to_state(&values, filter.as_ref().map(AsArray::as_boolean))?);
        }
        Ok(conform(&columns, batch.num_rows(), &self.states)?)
    }

    fn is_futile(&self, table: &Table) -> bool {
        self.gives_states
            && !self.takes_states
            && table.rows >= TRIAL_ROWS
            && table.groups.count() as f64 > FUTILE_SHARE * table.rows as f64
            && table.accumulators.iter().all(|accumulator| accumulator.supports_convert_to_state())
    }

    /// Takes rows into a new table, until there is a reason to stop.
    async fn filled(&self, input: &mut Stream) -> Result<(Table, Stop)> {
        let mut table = self.new_table()?;
        while let Some(batch) = input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            self.add(&mut table, &batch)?;
            if !table.reserve() {
                return Ok((table, Stop::Full));
            }
            if self.is_futile(&table) {
                return Ok((table, Stop::Futile));
            }
        }
        Ok((table, Stop::Ended))
    }

    /// States, among which one group may have several.
    fn states(self: Arc<Self>, input: Stream) -> Stream {
        let schema = self.states.clone();
        let next = move |input: Option<Stream>| {
            let phase = self.clone();
            async move {
                let Some(mut input) = input else { return Result::<_>::Ok(None) };
                let (table, stop) = phase.filled(&mut input).await?;
                let states = table.emitted(true, phase.states.clone())?.boxed();
                Ok(Some(match stop {
                    Stop::Ended => (states, None),
                    Stop::Full => (states, Some(input)),
                    Stop::Futile => {
                        let empty = phase.new_table()?;
                        (states.chain(input.map(move |batch| phase.ungrouped(&empty, &batch?))).boxed(), None)
                    }
                }))
            }
        };
        let parts = futures::stream::try_unfold(Some(input), next);
        feed::stream(schema, TryStreamExt::try_flatten(parts))
    }
}

impl Call {
    fn inputs(&self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<ArrayRef>)> {
        let values = self.arguments.iter().map(|argument| argument.column(batch)).collect::<Result<_>>()?;
        let filter = self.filter.as_ref().map(|test| test.evaluate(batch)?.into_array(batch.num_rows()));
        Ok((values, filter.transpose()?))
    }
}

enum Stop {
    Ended,
    Full,
    Futile,
}

struct Table {
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: usize,
    /// The groups of the latest batch's rows.
    numbers: Vec<usize>,
    reserved: MemoryReservation,
}

impl Table {
    /// False if it may not grow any more. While its vectors double, it holds the old ones too.
    fn reserve(&mut self) -> bool {
        let bytes = self.groups.bytes() + self.accumulators.iter().map(|each| each.size()).sum::<usize>();
        let fits = self.groups.count() < MOST_KEYS && self.reserved.try_resize(bytes + bytes / 2).is_ok();
        fits || (self.groups.hash_always() && self.reserve())
    }

    /// Each group's keys, with its states or else its answers.
    fn emitted(mut self, as_states: bool, schema: SchemaRef) -> Result<Stream> {
        let count = self.groups.count();
        let mut values = Vec::new();
        for mut accumulator in std::mem::take(&mut self.accumulators).into_iter().filter(|_| count > 0) {
            if as_states {
                values.extend(accumulator.state(EmitTo::All)?);
            } else {
                values.push(accumulator.evaluate(EmitTo::All)?);
            }
        }
        let output = schema.clone();
        let batch = move |start: usize| {
            resources::check()?;
            // Names the whole, so that its memory stays reserved.
            let table: &Self = &self;
            let rows = BATCH_ROWS.min(count - start);
            let mut columns = table.groups.columns(start..start + rows)?;
            columns.extend(values.iter().map(|column| column.slice(start, rows)));
            Ok(conform(&columns, rows, &schema)?)
        };
        Ok(feed::stream(output, futures::stream::iter((0..count).step_by(BATCH_ROWS)).map(batch)))
    }
}

pub fn execute(aggregate: &AggregateExec, input: Stream, space: Space) -> Result<Stream> {
    let aggregate = Arc::new(aggregate.clone());
    let schema = aggregate.schema();
    if !aggregate.group_expr().is_single() {
        return Ok(feed::later(schema, by_sets(aggregate, input, space)));
    }
    let phase = Phase::new(&aggregate, aggregate.group_expr().clone(), *aggregate.mode(), &input.schema(), &space)?;
    if phase.gives_states {
        return Ok(Arc::new(Phase { states: schema, ..phase }).states(input));
    }
    Ok(feed::later(schema, answers(aggregate, phase, input)))
}

async fn answers(aggregate: Arc<AggregateExec>, phase: Phase, mut input: Stream) -> Result<Stream> {
    let (table, stop) = phase.filled(&mut input).await?;
    if matches!(stop, Stop::Ended) {
        return table.emitted(false, aggregate.schema());
    }
    let space = phase.space.clone();
    let schema = phase.states.clone();
    let mut file = space.writer(schema.clone())?;
    let mut held = table.emitted(true, schema.clone())?;
    while let Some(batch) = held.try_next().await? {
        file.write(&batch)?;
    }
    drop(held);
    let rest = if phase.takes_states { input } else { Arc::new(Phase { gives_states: true, ..phase }).states(input) };
    let rest = feed::conformed(schema.clone(), rest);
    let states = feed::of(feed::stream(schema, file.finish()?.read()?.chain(rest)));
    let calls = aggregate.aggr_expr().to_vec();
    let no_filters = vec![None; calls.len()];
    let keys = aggregate.group_expr().as_final();
    let last = AggregateExec::try_new(AggregateMode::Final, keys, calls, no_filters, states, aggregate.input_schema())?;
    Ok(feed::conformed(aggregate.schema(), handed_over(Arc::new(last), &space)?))
}

/// The first phase of grouping sets. Rows are grouped once, by all keys, and each set then merges those groups.
async fn by_sets(aggregate: Arc<AggregateExec>, mut input: Stream, space: Space) -> Result<Stream> {
    let rows = input.schema();
    let first = loop {
        match input.try_next().await? {
            Some(batch) if batch.num_rows() == 0 => {}
            Some(batch) => break batch,
            // A grand total has a row all the same.
            None => {
                return handed_over(
                    aggregate.with_new_children(vec![feed::of(feed::listed(rows, Vec::new()))])?,
                    &space,
                );
            }
        }
    };
    let input = feed::stream(rows.clone(), futures::stream::iter([Ok(first)]).chain(input));
    let sets = aggregate.group_expr();
    let all_keys = PhysicalGroupBy::new_single(sets.expr().to_vec());
    let finest = Arc::new(Phase::new(&aggregate, all_keys, AggregateMode::Partial, &rows, &space)?);
    let by_position =
        sets.expr().iter().enumerate().map(|(at, (_, name))| (Arc::new(Column::new(name, at)) as _, name.clone()));
    let sets = PhysicalGroupBy::new(by_position.collect(), sets.null_expr().to_vec(), sets.groups().to_vec(), true);
    let merging = Phase::new(&aggregate, sets, AggregateMode::PartialReduce, &finest.states, &space)?;
    Ok(Arc::new(Phase { states: aggregate.schema(), ..merging }).states(finest.states(input)))
}
