//! `INSERT`. Each value of a `VALUES` list is converted straight to its column's type, never through its neighbours'.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, interleave};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::sql::sqlparser::ast;
use futures::{StreamExt, TryStreamExt};

use super::attempt::{Attempt, Reliance, SourceRows};
use super::indexes;
use crate::auth::Right;
use crate::bind::Target;
use crate::dialect::Context;
use crate::engine::answers::Done;
use crate::error::{Error, Result};
use crate::model::Batches;
use crate::model::types::{batch_bytes, conform, conform_batch};
use crate::read::{Layout, indexes_of};
use crate::snapshot::Snapshot;
use crate::sql::{Insert, Parsed, is_default};
use crate::write::{Columns, Placement, default_value};

/// Larger batches are cut, counting the NULLs that fill the columns which are not given.
const BATCH_BYTES: usize = 32 << 20;

/// Which columns so many values are for.
pub fn listed_columns(insert: &Insert, table: &SchemaRef, given: usize, context: &Context<'_>) -> Result<Columns> {
    if insert.columns.is_empty() {
        Columns::in_order(table, given, context)
    } else {
        Columns::named(table, &insert.columns, context)
    }
}

/// The rows, with the table's columns.
pub fn fitted(rows: Batches, columns: Columns) -> Batches {
    let unfilled = columns.unfilled_width();
    let slices = move |batch: RecordBatch| {
        let count = batch.num_rows();
        let step = (BATCH_BYTES / (batch_bytes(&batch) / count.max(1)).saturating_add(unfilled).max(1)).max(1);
        let slice = move |start: usize| Ok::<_, Error>(batch.slice(start, step.min(count - start)));
        futures::stream::iter((0..count).step_by(step).map(slice))
    };
    let whole = move |batch: RecordBatch| std::future::ready(columns.rows(batch.columns(), batch.num_rows(), None));
    rows.map_ok(slices).try_flatten().and_then(whole).boxed()
}

/// The literals that long lists are made of need no planner.
fn plain_literal(cell: &ast::Expr) -> Option<ScalarValue> {
    match cell {
        ast::Expr::Value(value) => match &value.value {
            ast::Value::Null => Some(ScalarValue::Null),
            ast::Value::SingleQuotedString(text) => Some(text.as_str().into()),
            ast::Value::Number(digits, _) => digits.parse::<i64>().ok().map(ScalarValue::from),
            _ => None,
        },
        _ => None,
    }
}

/// The given columns. For each row of parameters, they have every row of the list.
fn evaluate(cells: &[Vec<Arc<dyn PhysicalExpr>>], parameters: &RecordBatch, columns: &Columns) -> Result<RecordBatch> {
    let bound = parameters.num_rows();
    let column = |slot: usize| {
        let value = |row: &Vec<Arc<dyn PhysicalExpr>>| {
            columns.convert(slot, &row[slot].evaluate(parameters)?.into_array(bound)?)
        };
        let pieces = cells.iter().map(value).collect::<Result<Vec<_>>>()?;
        let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
        Ok(match (bound, pieces.len()) {
            (1, _) | (_, 1) => concat(&pieces)?,
            _ => interleave(
                &pieces,
                &(0..bound).flat_map(|row| (0..pieces.len()).map(move |piece| (piece, row))).collect::<Vec<_>>(),
            )?,
        })
    };
    let slots = 0..columns.targets.len();
    let fields: Vec<_> = slots.clone().map(|slot| columns.field(slot).clone().with_nullable(true)).collect();
    conform(&slots.map(column).collect::<Result<Vec<ArrayRef>>>()?, bound * cells.len(), &Schema::new(fields).into())
}

/// An overwrite drops the table's indexes, which takes more than the right to write.
async fn placement(attempt: &Attempt<'_>, insert: &Insert, head: &Snapshot, overwrite: Placement) -> Result<Placement> {
    if !insert.overwrite {
        return Ok(Placement::Append);
    }
    let Err(denied) = attempt.run.call.principal.permit(&head.table().name, Right::Alter) else { return Ok(overwrite) };
    if attempt.within_budget(indexes_of(head)).await?.is_empty() {
        // No index may come between.
        return Ok(Placement::OverwriteAlone);
    }
    Err(denied.context("INSERT OVERWRITE drops the table's indexes"))
}

/// One commit, however many rows of parameters there are.
pub async fn values(
    attempt: &Attempt<'_>,
    parsed: &Parsed,
    insert: &Insert,
    rows: &[&[ast::Expr]],
    mut parameters: Batches,
) -> Result<Done> {
    let Target { permit, head } = attempt.changed_table(parsed, Reliance::Little).await?;
    let columns = listed_columns(
        insert,
        &Layout::of(&head).for_writing,
        rows.first().map_or(0, |row| row.len()),
        attempt.context,
    )?;
    rows.iter().try_for_each(|row| columns.check_count(row.len()))?;
    let Some(first) = attempt.within_budget(parameters.try_next()).await? else { return attempt.done(0).await };
    let fields = first
        .schema_ref()
        .fields()
        .iter()
        .enumerate()
        .map(|(index, field)| Field::new(format!("${index}"), field.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let bound = DFSchema::try_from(schema.clone())?;
    let properties = ExecutionProps::new();
    let compile = |(slot, cell): (usize, &ast::Expr)| {
        if is_default(cell) {
            return Ok(default_value(columns.field(slot), attempt.context)?.unwrap_or_else(|| lit(ScalarValue::Null)));
        }
        if let Some(value) = plain_literal(cell) {
            return Ok(lit(value));
        }
        let expr = attempt
            .context
            .expression(cell, &schema, |index| Some(Expr::Column(Column::new_unqualified(format!("${index}")))))?;
        Ok::<_, Error>(create_physical_expr(&expr, &bound, &properties)?)
    };
    let compile_row = |row: &&[ast::Expr]| {
        attempt.run.activity.budget.check()?;
        row.iter().enumerate().map(compile).collect()
    };
    let cells = attempt.run.activity.compute(|| rows.iter().map(compile_row).collect::<Result<Vec<Vec<_>>>>())?;
    let targets = columns.clone();
    let batches = futures::stream::iter([Ok(first)]).chain(parameters);
    let rows = batches.and_then(move |batch| {
        std::future::ready(conform_batch(&batch, &schema).and_then(|batch| evaluate(&cells, &batch, &columns)))
    });
    let placement = placement(attempt, insert, &head, Placement::Overwrite).await?;
    let rows = fitted(attempt.run.activity.meter().stream(rows.boxed()), targets);
    write(attempt, Target { permit, head }, rows, placement).await
}

async fn write(attempt: &Attempt<'_>, target: Target, rows: Batches, placement: Placement) -> Result<Done> {
    let count = attempt.writer(&target.permit).insert(&target.head, rows, placement).await?;
    if placement != Placement::Append {
        indexes::index_key(attempt, &target.head.timeline, &Layout::of(&target.head).schema).await;
    }
    attempt.done(count).await
}

pub async fn query(attempt: &Attempt<'_>, insert: &Insert, parsed: &Parsed) -> Result<Done> {
    let Target { permit, head } = attempt.changed_table(parsed, Reliance::Little).await?;
    let rows = fitted_rows(attempt, insert, &head, attempt.source_rows(parsed).await?)?;
    let placement = placement(attempt, insert, &head, Placement::OverwriteAlone).await?;
    write(attempt, Target { permit, head }, rows, placement).await
}

/// The rows of the statement's query, with the table's columns.
pub fn fitted_rows(attempt: &Attempt<'_>, insert: &Insert, head: &Snapshot, source: SourceRows) -> Result<Batches> {
    let table = Layout::of(head).for_writing.clone();
    let given = source.schema.fields();
    let columns = if insert.by_name {
        Columns::like(&table, given, attempt.context)
    } else {
        listed_columns(insert, &table, given.len(), attempt.context)
    }?;
    columns.check_count(given.len())?;
    Ok(fitted(source.rows, columns))
}
