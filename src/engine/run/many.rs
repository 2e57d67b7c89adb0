//! A write with many rows of parameters, as one commit. It has the effect of running once for each row, in order.
//!
//! Where the statement allows, many rows run as one query, of which the rows up to the first that depends on an
//! earlier one are taken. Any other row runs alone.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::attempt::{Attempt, Reliance, SourceRows};
use super::context::Run;
use super::insert::fitted_rows;
use super::retries::Retries;
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::{self, Bound, Target};
use crate::dialect::{Input, Lowered};
use crate::engine::parameters::row_values;
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::types::{batch_bytes, conform};
use crate::read::{AmendedTable, Layout};
use crate::resources::Use;
use crate::snapshot::Snapshot;
use crate::sql::{Argument, Parsed, Relation, Statement, TableRef};
use crate::write::{Effects, Pending, Repeats};

const MOST_ROWS_AT_ONCE: usize = 1 << 16;

/// Rows that count against the statement's memory.
struct Held {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

async fn hold(mut rows: Batches) -> Result<Held> {
    let memory = Use::Buffers.reservation();
    let mut batches = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        memory.try_grow(batch_bytes(&batch) + 8 * batch.num_rows())?;
        batches.push(batch);
    }
    Ok(Held { batches, _memory: memory })
}

/// All of them, so that they can run again after a conflict.
pub struct ParameterRows(Held);

impl ParameterRows {
    pub async fn collect(rows: Batches) -> Result<Self> {
        let mut held = hold(rows).await?;
        // Some clients send a batch for each row.
        if let Some(first) = held.batches.first().filter(|_| held.batches.len() > 1)
            && let Ok(whole) = concat_batches(first.schema_ref(), &held.batches)
        {
            held.batches = vec![whole];
        }
        Ok(Self(held))
    }

    pub fn len(&self) -> usize {
        self.0.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn into_stream(self) -> Batches {
        futures::stream::iter(self.0.batches).map(Ok).boxed()
    }
}

/// A table whose latest version the reference reads, whatever the parameters.
fn is_fixed_head(table: &TableRef) -> bool {
    let TableRef { path: _, branch, tag, version, time, window } = table;
    let is_selected = tag.is_some() || version.is_some() || time.is_some() || window.is_some();
    !is_selected && matches!(branch, None | Some(Argument::Value(_)))
}

/// Whether all rows of parameters change the rows of one table. An overwrite would keep only the last row's.
pub fn is_one_commit(parsed: &Parsed) -> bool {
    let overwrites = matches!(&parsed.statement, Statement::Insert(insert) if insert.overwrite);
    !overwrites && parsed.changed_table().is_some_and(is_fixed_head)
}

pub async fn carry_out(run: Run<'_>, parsed: &Parsed, rows: &ParameterRows) -> Result<u64> {
    let first = rows.0.batches.iter().find(|batch| batch.num_rows() > 0);
    let first = row_values(first.ok_or_else(|| Error::internal("no row of parameters"))?, 0)?;
    let mut retries = Retries::default();
    loop {
        let context = run.context(Some(&first));
        let mut attempt = retries.attempt(run, &context);
        attempt.binder.with_row_ids = true;
        let tried = once(&attempt, parsed, rows).boxed().await;
        drop(attempt);
        match tried {
            Err(error) if error.kind() == Kind::WriteConflict => retries.wait(run, error).await?,
            count => return count,
        }
    }
}

async fn once(attempt: &Attempt<'_>, parsed: &Parsed, rows: &ParameterRows) -> Result<u64> {
    let table = parsed.changed_table().ok_or_else(|| Error::invalid("only a table can be changed"))?;
    let is_mutation = matches!(parsed.statement, Statement::Mutate(_));
    let reliance = if is_mutation { Reliance::OnRows } else { Reliance::Little };
    let Target { permit, head } = attempt.target(table, Right::Write, reliance).await?;
    let whole = attempt.run.call.principal.check_no_policy(&head.table().name);
    whole.map_err(|error| error.context("several rows of parameters"))?;
    let run_all = async {
        attempt.run.activity.admit(if rows.len() > 100 { Length::Long } else { Length::Short }).await?;
        let bound = bind::relations(&attempt.binder, parsed, None).await?;
        if bound.iter().any(|bound| bound.is_view_of(&head.table().name)) {
            return Err(Error::unsupported(
                "with several rows of parameters, a change cannot read its own table through a view; write the view out",
            ));
        }
        let at_once = if is_mutation && bound.len() == 1 { MOST_ROWS_AT_ONCE } else { 1 };
        let mut runner = Runner { attempt, parsed, head: &head, bound, pending: Pending::new(&head), at_once, done: 0 };
        for batch in &rows.0.batches {
            runner.run(batch).await?;
        }
        Ok(runner.pending)
    };
    let pending = attempt.within_budget(run_all).await?;
    attempt.writer(&permit).publish_pending(pending).boxed().await
}

fn numbered(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    columns.push(Arc::new(UInt64Array::from_iter_values(0..rows.num_rows() as u64)));
    let field = |(position, data_type): (usize, &DataType)| Field::new(format!("${position}"), data_type.clone(), true);
    let fields: Vec<_> = columns.iter().map(|column| column.data_type()).enumerate().map(field).collect();
    conform(&columns, rows.num_rows(), &Schema::new(fields).into())
}

/// Takes one try through the rows of parameters.
struct Runner<'a> {
    attempt: &'a Attempt<'a>,
    parsed: &'a Parsed,
    head: &'a Snapshot,
    /// As they are for the first row.
    bound: Vec<Bound>,
    pending: Pending,
    /// How many rows the next query gets. 1 is for good.
    at_once: usize,
    done: usize,
}

impl Runner<'_> {
    async fn run(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            self.attempt.run.activity.budget.check()?;
            let rows = batch.slice(start, self.at_once.min(batch.num_rows() - start));
            let mut taken = if rows.num_rows() > 1 { self.several(&rows).boxed().await? } else { 0 };
            if taken == 0 {
                let values = row_values(&rows, 0)?;
                let effects = self.one(&values).boxed().await;
                let effects =
                    effects.map_err(|error| error.context(format_args!("row {} of the parameters", self.done + 1)))?;
                self.pending.apply(effects)?;
                taken = 1;
            }
            start += taken;
            self.done += taken;
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// The statement's relations, in which the changed table has the changes so far.
    async fn inputs(&self, attempt: &Attempt<'_>) -> Result<Vec<Input>> {
        let is_fixed = |relation: &Relation| matches!(relation, Relation::Table(table) if is_fixed_head(table));
        let mut inputs = bind::inputs(&self.bound);
        if !self.parsed.relations.iter().all(is_fixed) {
            let own = bind::relations(&attempt.binder, self.parsed, None).await?;
            for ((input, own), relation) in inputs.iter_mut().zip(own).zip(&self.parsed.relations) {
                if !is_fixed(relation) {
                    *input = own.input;
                }
            }
        }
        let Some(amendments) = self.pending.amendments() else { return Ok(inputs) };
        for ((input, bound), relation) in inputs.iter_mut().zip(&self.bound).zip(&self.parsed.relations) {
            let is_changed = |read: &Snapshot| read.timeline.place.cache_key() == self.head.timeline.place.cache_key();
            if is_fixed(relation) && bound.snapshot.as_ref().is_some_and(is_changed) {
                let stored = input.provider.clone();
                input.provider = Arc::new(AmendedTable { stored, amendments: amendments.clone() });
            }
        }
        Ok(inputs)
    }

    async fn one(&mut self, values: &[ScalarValue]) -> Result<Effects> {
        let context = self.attempt.context.with_parameters(values);
        let mut attempt = Attempt::new(self.attempt.run, &context);
        attempt.binder.with_row_ids = true;
        let inputs = self.inputs(&attempt).await?;
        let lowered = attempt.run.activity.compute(|| context.lower(&self.parsed.statement, &inputs))?;
        let source = attempt.start(lowered).await?;
        match &self.parsed.statement {
            Statement::Insert(insert) => {
                let rows = hold(fitted_rows(&attempt, insert, self.head, source)?).await?;
                self.pending.effects_of_insert(&rows.batches)
            }
            _ => {
                self.pending.set_actions(&source.actions, &context)?;
                self.pending.effects(&hold(source.rows).await?.batches, self.repeats())
            }
        }
    }

    fn repeats(&self) -> Repeats {
        if let Statement::Mutate(mutation) = &self.parsed.statement { Repeats::of(mutation) } else { Repeats::Refused }
    }

    /// Applies the first of these rows, and returns how many. None is no error: the first must run alone.
    async fn several(&mut self, rows: &RecordBatch) -> Result<usize> {
        let rows = numbered(rows)?;
        let inputs = self.inputs(self.attempt).await?;
        let Ok(lowered) = self.lower(&inputs, &rows) else {
            self.at_once = 1;
            return Ok(0);
        };
        self.pending.set_actions(&lowered.actions, self.attempt.context)?;
        // The failure may be that of a row which, in its turn, would not meet what it met here.
        let Ok((effects, taken)) = self.independent_effects(lowered, &inputs[0], &rows).await else {
            self.at_once = (rows.num_rows() / 4).max(2);
            return Ok(0);
        };
        self.pending.apply(effects)?;
        self.at_once = (4 * taken).min(MOST_ROWS_AT_ONCE);
        Ok(taken)
    }

    fn lower(&self, inputs: &[Input], rows: &RecordBatch) -> Result<Lowered> {
        let Attempt { run, context, .. } = self.attempt;
        run.activity.compute(|| context.lower_for_all(&self.parsed.statement, inputs, rows.clone()))
    }

    async fn query(&self, lowered: Lowered) -> Result<Held> {
        let SourceRows { rows, .. } = self.attempt.start(lowered).await?;
        hold(rows).await
    }

    /// The effects of the rows before the first that depends on an earlier one, and their number.
    async fn independent_effects(
        &self,
        lowered: Lowered,
        table: &Input,
        rows: &RecordBatch,
    ) -> Result<(Effects, usize)> {
        let query = self.query(lowered).await?;
        let mut end = Effects::first_repeat(&query.batches).unwrap_or(rows.num_rows() as u64);
        let mut effects = self.pending.effects(&Effects::before(&query.batches, end)?, self.repeats())?;
        let written = effects.by_writer()?;
        if !written.is_empty() {
            let provider = Arc::new(MemTable::try_new(Layout::of(self.head).with_row_ids.clone(), vec![written])?);
            let lowered = self.lower(&[Input::new(provider, table.name.clone())], &rows.slice(0, end as usize))?;
            if let Some(dependent) = Effects::first_dependent(&self.query(lowered).await?.batches) {
                end = dependent;
                effects = self.pending.effects(&Effects::before(&query.batches, end)?, self.repeats())?;
            }
        }
        Ok((effects, end as usize))
    }
}
