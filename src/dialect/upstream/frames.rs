//! Aggregate functions over a frame whose start moves.
//!
//! DataFusion takes the rows that leave the frame back out of a running value. That leaves rounding errors, NaNs and
//! old minimums behind, is skipped at an empty frame, and is missing for some functions. Here nothing is ever taken
//! out: a frame is put together from partial results, which a tree keeps for runs of rows.
//!
//! Upstream: apache/datafusion#23872, #24185 and #22763.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::filter;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition, WindowUDF,
    WindowUDFImpl, lit,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};

use super::aggregates::without_shortcuts;

/// The runs of one level that make one of the next.
const FANOUT: usize = 64;

pub fn guard(mut call: WindowFunction) -> WindowFunction {
    let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else { return call };
    if call.params.window_frame.start_bound.is_unbounded() {
        call.fun = WindowFunctionDefinition::AggregateUDF(without_shortcuts(function));
        return call;
    }
    let is_distinct = std::mem::take(&mut call.params.distinct);
    call.fun = WindowFunctionDefinition::WindowUDF(sliding(function.clone(), is_distinct));
    call.params.args.push(call.params.filter.take().map_or(lit(true), |test| *test));
    call
}

/// It takes the function's own arguments, and then whether the row counts.
pub fn sliding(function: Arc<AggregateUDF>, is_distinct: bool) -> Arc<WindowUDF> {
    let name = format!("sliding_{}{}", if is_distinct { "distinct_" } else { "" }, function.name());
    WindowUDF::from(Sliding { name, function, is_distinct, signature: Signature::variadic_any(Volatility::Immutable) })
        .into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding {
    name: String,
    function: Arc<AggregateUDF>,
    is_distinct: bool,
    signature: Signature,
}

fn own_arguments<T>(all: &[T]) -> &[T] {
    all.split_last().map_or(all, |(_, own)| own)
}

impl WindowUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let result = self.function.return_field(own_arguments(call.input_fields()))?;
        Ok(result.as_ref().clone().with_name(call.name()).with_nullable(true).into())
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let fields = own_arguments(call.input_fields());
        // An accumulator may ask for an argument's value if it is constant, and else only for its type.
        let argument = |(position, argument): (usize, &Arc<dyn PhysicalExpr>)| {
            if argument.is::<Literal>() {
                argument.clone()
            } else {
                Arc::new(Column::new(fields[position].name(), position)) as _
            }
        };
        let call = FrameCall {
            function: self.function.clone(),
            arguments: own_arguments(call.input_exprs()).iter().enumerate().map(argument).collect(),
            result: self.function.return_field(fields)?,
            schema: Schema::new(fields.to_vec()),
            is_distinct: self.is_distinct,
            ignores_nulls: call.ignore_nulls(),
        };
        Ok(Box::new(Tree { call, rows: Vec::new(), levels: Vec::new(), last: None }))
    }
}

/// What makes fresh accumulators of one call.
#[derive(Debug)]
struct FrameCall {
    function: Arc<AggregateUDF>,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    schema: Schema,
    result: FieldRef,
    is_distinct: bool,
    ignores_nulls: bool,
}

impl FrameCall {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: self.ignores_nulls,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: self.is_distinct,
            exprs: &self.arguments,
            expr_fields: self.schema.fields(),
        })
    }
}

/// The partial results for the rows of one partition that are at hand.
#[derive(Debug)]
struct Tree {
    call: FrameCall,
    /// The arguments, and whether each row counts.
    rows: Vec<ArrayRef>,
    /// The states of the whole runs of [`FANOUT`] rows, then those of as many runs, and so on. They are made on demand.
    levels: Vec<Vec<ArrayRef>>,
    /// The previous frame and its value, which peers share.
    last: Option<(Range<usize>, ScalarValue)>,
}

impl Tree {
    /// Level 0 is the rows themselves.
    fn feed(&self, accumulator: &mut dyn Accumulator, level: usize, range: Range<usize>) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let columns = if level == 0 { &self.rows } else { &self.levels[level - 1] };
        let mut columns: Vec<_> = columns.iter().map(|column| column.slice(range.start, range.len())).collect();
        if level > 0 {
            return accumulator.merge_batch(&columns);
        }
        if let Some(counts) = columns.pop().filter(|counts| counts.as_boolean().has_false()) {
            columns = columns.iter().map(|column| filter(column, counts.as_boolean())).collect::<Result<_, _>>()?;
        }
        accumulator.update_batch(&columns)
    }

    fn add_level(&mut self) -> Result<()> {
        let below = self.levels.len();
        let length = self.levels.last().unwrap_or(&self.rows)[0].len();
        let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
        for run in 0..length / FANOUT {
            let mut accumulator = self.call.accumulator()?;
            self.feed(accumulator.as_mut(), below, run * FANOUT..(run + 1) * FANOUT)?;
            let state = accumulator.state()?;
            columns.resize(state.len(), Vec::new());
            columns.iter_mut().zip(state).for_each(|(column, value)| column.push(value));
        }
        self.levels.push(columns.into_iter().map(ScalarValue::iter_to_array).collect::<Result<_>>()?);
        Ok(())
    }

    /// From left to right, since some functions keep the order of their rows.
    fn gather(&mut self, accumulator: &mut dyn Accumulator, level: usize, range: Range<usize>) -> Result<()> {
        let runs = range.start.div_ceil(FANOUT)..range.end / FANOUT;
        if runs.len() < 2 {
            return self.feed(accumulator, level, range);
        }
        if self.levels.len() == level {
            self.add_level()?;
        }
        self.feed(accumulator, level, range.start..runs.start * FANOUT)?;
        self.gather(accumulator, level + 1, runs.clone())?;
        self.feed(accumulator, level, runs.end * FANOUT..range.end)
    }
}

impl PartitionEvaluator for Tree {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn supports_bounded_execution(&self) -> bool {
        true
    }

    /// `values` has the window's keys after the arguments. They change as rows arrive and are dropped.
    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let rows = &values[..=self.call.arguments.len()];
        if self.rows.is_empty() || !self.rows.iter().zip(rows).all(|(old, new)| Arc::ptr_eq(old, new)) {
            self.rows = rows.to_vec();
            self.levels = Vec::new();
            self.last = None;
        }
        if let Some((_, value)) = self.last.as_ref().filter(|(last, _)| last == frame) {
            return Ok(value.clone());
        }
        let mut accumulator = self.call.accumulator()?;
        self.gather(accumulator.as_mut(), 0, frame.clone())?;
        let value = accumulator.evaluate()?;
        self.last = Some((frame.clone(), value.clone()));
        Ok(value)
    }
}
