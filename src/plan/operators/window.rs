//! Window functions that go by a row's place: ranks, `lag` and `lead`. A batch is computed at once, however many
//! partitions it has, where DataFusion sets each up by itself.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, interleave, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PhysicalExpr};
use futures::{StreamExt, TryStreamExt};

use crate::model::types::conform;
use crate::plan::parts::{Stream, feed};

type Expr = Arc<dyn PhysicalExpr>;

/// So many rows are carried from one batch to the next, at most.
const FARTHEST: i64 = 64;

enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// The value so many rows later.
    Shift {
        value: Expr,
        rows: isize,
        default: ArrayRef,
    },
}

fn function(call: &dyn WindowExpr, input: &SchemaRef) -> Option<Function> {
    let call = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    let call = call.as_any().downcast_ref::<WindowUDFExpr>()?;
    let direction = match call.fun().name() {
        "row_number" => return Some(Function::RowNumber),
        "rank" => return Some(Function::Rank),
        "dense_rank" => return Some(Function::DenseRank),
        "lag" => -1,
        "lead" => 1,
        _ => return None,
    };
    // Only its debug text tells of these.
    format!("{call:?}").ends_with("is_reversed: false, ignore_nulls: false }").then_some(())?;
    let constant = |position: usize, otherwise: ScalarValue| match call.args().get(position) {
        Some(argument) => Some(argument.downcast_ref::<Literal>()?.value().clone()),
        None => Some(otherwise),
    };
    let ScalarValue::Int64(Some(rows @ 0..=FARTHEST)) = constant(1, 1_i64.into())? else { return None };
    let value = call.args().first()?.clone();
    let own = value.data_type(input).ok().filter(|own| !own.is_null())?;
    let default = constant(2, ScalarValue::Null)?.cast_to(&own).ok()?.to_array().ok()?;
    Some(Function::Shift { value, rows: direction * rows as isize, default })
}

fn functions(window: &BoundedWindowAggExec) -> Option<Vec<Function>> {
    let first = window.window_expr().first()?;
    let own = |call: &Arc<dyn WindowExpr>| {
        let has_same_keys = call.partition_by() == first.partition_by() && call.order_by() == first.order_by();
        function(call.as_ref(), &window.input().schema()).filter(|_| has_same_keys)
    };
    window.window_expr().iter().map(own).collect()
}

pub fn is_suited(window: &BoundedWindowAggExec) -> bool {
    let schema = window.input().schema();
    let has_dictionary = schema.flattened_fields().iter().any(|field| field.dict_is_ordered().is_some());
    window.input_order_mode == InputOrderMode::Sorted && !has_dictionary && functions(window).is_some()
}

/// Where a row stands in its partition.
#[derive(Clone, Copy, Default)]
struct Place {
    number: u64,
    rank: u64,
    dense_rank: u64,
}

struct Window {
    functions: Vec<Function>,
    partition_keys: Vec<Expr>,
    order_keys: Vec<Expr>,
    schema: SchemaRef,
    /// Rows that have been given and that `lag` may need, and then those that wait for the rows that `lead` needs.
    carried: RecordBatch,
    given: usize,
    last: Place,
}

pub fn execute(window: &BoundedWindowAggExec, input: Stream) -> Stream {
    let first = &window.window_expr()[0];
    let mut state = Window {
        functions: functions(window).unwrap_or_default(),
        partition_keys: first.partition_by().to_vec(),
        order_keys: first.order_by().iter().map(|key| key.expr.clone()).collect(),
        schema: window.schema(),
        carried: RecordBatch::new_empty(input.schema()),
        given: 0,
        last: Place::default(),
    };
    let with_end = input.map_ok(Some).chain(futures::stream::iter([Ok(None)]));
    let batches = with_end.map(move |batch| state.next(batch?));
    feed::stream(window.schema(), batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)))
}

/// For each row, the number of its run of equal keys.
fn runs(keys: &[Expr], rows: &RecordBatch) -> Result<Vec<u32>> {
    let mut runs = vec![0; rows.num_rows()];
    if !keys.is_empty() {
        let keys = keys.iter().map(|key| key.evaluate(rows)?.into_array(rows.num_rows()));
        for (number, run) in (0..).zip(partition(&keys.collect::<Result<Vec<_>>>()?)?.ranges()) {
            runs[run].fill(number);
        }
    }
    Ok(runs)
}

impl Window {
    fn shifts(&self) -> impl Iterator<Item = isize> {
        self.functions.iter().map(|function| if let Function::Shift { rows, .. } = function { *rows } else { 0 })
    }

    /// The rows that can be given once `batch` has come. None is the end.
    fn next(&mut self, batch: Option<RecordBatch>) -> Result<RecordBatch> {
        let waiting = if batch.is_some() { self.shifts().fold(0, isize::max) as usize } else { 0 };
        let rows = concat_batches(self.carried.schema_ref(), [&self.carried].into_iter().chain(&batch))?;
        let ready = self.given..rows.num_rows().saturating_sub(waiting).max(self.given);
        let partitions = runs(&self.partition_keys, &rows)?;
        let has_ranks = self.functions.iter().any(|function| matches!(function, Function::Rank | Function::DenseRank));
        let peers = runs(if has_ranks { &self.order_keys } else { &[] }, &rows)?;
        let place = |row: usize| {
            let Place { number, rank, dense_rank } = self.last;
            self.last = if row == 0 || partitions[row] != partitions[row - 1] {
                Place { number: 1, rank: 1, dense_rank: 1 }
            } else if peers[row] != peers[row - 1] {
                Place { number: number + 1, rank: number + 1, dense_rank: dense_rank + 1 }
            } else {
                Place { number: number + 1, rank, dense_rank }
            };
            self.last
        };
        let places: Vec<_> = ready.clone().map(place).collect();
        let numbers = |pick: fn(&Place) -> u64| Arc::new(UInt64Array::from_iter_values(places.iter().map(pick)));
        let mut columns = rows.slice(ready.start, ready.len()).columns().to_vec();
        for function in &self.functions {
            columns.push(match function {
                Function::RowNumber => numbers(|place| place.number),
                Function::Rank => numbers(|place| place.rank),
                Function::DenseRank => numbers(|place| place.dense_rank),
                Function::Shift { value, rows: shift, default } => {
                    let source = |row: usize| {
                        let other = row.checked_add_signed(*shift);
                        other
                            .filter(|other| partitions.get(*other) == Some(&partitions[row]))
                            .map_or((1, 0), |other| (0, other))
                    };
                    let values = value.evaluate(&rows)?.into_array(rows.num_rows())?;
                    interleave(&[&values, default], &ready.clone().map(source).collect::<Vec<_>>())?
                }
            });
        }
        // At least one, to tell whether the next row begins a partition.
        self.given = ready.end.min(self.shifts().fold(-1, isize::min).unsigned_abs());
        let first = ready.end - self.given;
        self.carried = rows.slice(first, rows.num_rows() - first);
        Ok(conform(&columns, ready.len(), &self.schema)?)
    }
}
