//! Aggregate functions over a frame whose start moves, that leaves rows out, or whose rows have an order of their own.
//!
//! DataFusion takes the rows that leave the frame back out of a running value. That leaves rounding errors, NaNs and
//! old minimums behind, is skipped at an empty frame, and is missing for some functions. Here nothing is ever taken
//! out: a frame is put together from partial results, which a tree keeps for runs of rows.
//!
//! Upstream: apache/datafusion#23872, #24185 and #22763.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::{filter, partition, take};
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, Expr, PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition, WindowUDF,
    WindowUDFImpl, lit,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};

use super::aggregates::without_shortcuts;

/// The runs of one level that make one of the next.
const FANOUT: usize = 64;

/// The rows that a frame leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Exclusion {
    #[default]
    Nothing,
    CurrentRow,
    /// The current row and its peers.
    Group,
    /// Only its peers.
    Ties,
}

impl Exclusion {
    /// By the words after `EXCLUDE`.
    pub fn named(words: Option<&str>) -> Self {
        match words {
            Some("CURRENT ROW") => Self::CurrentRow,
            Some("GROUP") => Self::Group,
            Some("TIES") => Self::Ties,
            _ => Self::Nothing,
        }
    }
}

/// What DataFusion's windows lack.
#[derive(Default, PartialEq)]
pub struct FrameOptions {
    pub exclusion: Exclusion,
    /// Bytes, in whose order the function gets the frame's rows.
    pub order: Option<Expr>,
}

pub fn guard(mut call: WindowFunction, options: FrameOptions) -> WindowFunction {
    let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else { return call };
    if call.params.window_frame.start_bound.is_unbounded() && options == FrameOptions::default() {
        call.fun = WindowFunctionDefinition::AggregateUDF(without_shortcuts(function));
        return call;
    }
    let is_distinct = std::mem::take(&mut call.params.distinct);
    let manner = Manner { is_distinct, exclusion: options.exclusion, has_order: options.order.is_some() };
    call.fun = WindowFunctionDefinition::WindowUDF(manner.of(function.clone()));
    call.params.args.push(call.params.filter.take().map_or(lit(true), |test| *test));
    call.params.args.extend(options.order);
    call
}

/// It takes the function's own arguments, and then whether the row counts.
pub fn sliding(function: Arc<AggregateUDF>) -> Arc<WindowUDF> {
    Manner::default().of(function)
}

/// How a function is given the rows of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Manner {
    is_distinct: bool,
    exclusion: Exclusion,
    /// By one more argument.
    has_order: bool,
}

impl Manner {
    fn of(self, function: Arc<AggregateUDF>) -> Arc<WindowUDF> {
        // Other replicas know only the plain one by its name.
        let name = format!("sliding_{}{}", if self == Self::default() { "" } else { "chosen_" }, function.name());
        let signature = Signature::variadic_any(Volatility::Immutable);
        WindowUDF::from(Sliding { name, function, manner: self, signature }).into()
    }

    fn own_arguments<T>(self, all: &[T]) -> &[T] {
        &all[..all.len().saturating_sub(1 + usize::from(self.has_order))]
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding {
    name: String,
    function: Arc<AggregateUDF>,
    manner: Manner,
    signature: Signature,
}

impl WindowUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let result = self.function.return_field(self.manner.own_arguments(call.input_fields()))?;
        Ok(result.as_ref().clone().with_name(call.name()).with_nullable(true).into())
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let fields = self.manner.own_arguments(call.input_fields());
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
            arguments: self.manner.own_arguments(call.input_exprs()).iter().enumerate().map(argument).collect(),
            result: self.function.return_field(fields)?,
            schema: Schema::new(fields.to_vec()),
            manner: self.manner,
            ignores_nulls: call.ignore_nulls(),
        };
        Ok(Box::new(Tree { call, rows: Vec::new(), levels: Vec::new(), last: None, peers: Vec::new(), current: 0 }))
    }
}

/// What makes fresh accumulators of one call.
#[derive(Debug)]
struct FrameCall {
    function: Arc<AggregateUDF>,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    schema: Schema,
    result: FieldRef,
    manner: Manner,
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
            is_distinct: self.manner.is_distinct,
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
    last: Option<(Runs, ScalarValue)>,
    /// For `EXCLUDE`, which sees a whole partition and each of its rows in turn: the groups of peers, and the next row.
    peers: Vec<Range<usize>>,
    current: usize,
}

/// What is left of a frame.
type Runs = [Range<usize>; 3];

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

    fn gather_in_order(&self, accumulator: &mut dyn Accumulator, runs: &Runs, order: &ArrayRef) -> Result<()> {
        crate::resources::check()?;
        let Some((counts, arguments)) = self.rows.split_last() else { return Ok(()) };
        let counts = counts.as_boolean();
        let mut rows: Vec<_> = runs.iter().cloned().flatten().filter(|row| counts.value(*row)).collect();
        rows.sort_by_key(|row| order.as_binary::<i32>().value(*row));
        let rows = UInt64Array::from_iter_values(rows.into_iter().map(|row| row as u64));
        accumulator
            .update_batch(&arguments.iter().map(|column| take(column, &rows, None)).collect::<Result<Vec<_>, _>>()?)
    }

    /// `keys` are those of the window's order.
    fn remaining(&mut self, frame: &Range<usize>, keys: &[ArrayRef]) -> Result<Runs> {
        let exclusion = self.call.manner.exclusion;
        if exclusion == Exclusion::Nothing {
            return Ok([frame.clone(), 0..0, 0..0]);
        }
        if self.current == 0 {
            self.peers = partition(keys)?.ranges();
        }
        let own = self.current..self.current + 1;
        self.current += 1;
        let peers = self.peers.get(self.peers.partition_point(|peers| peers.end <= own.start));
        // Without an order, all rows are peers.
        let left_out =
            if exclusion == Exclusion::CurrentRow { own.clone() } else { peers.cloned().unwrap_or(0..usize::MAX) };
        let kept = if exclusion == Exclusion::Ties { own } else { 0..0 };
        let within_frame = |run: Range<usize>| {
            let start = run.start.max(frame.start);
            start..run.end.min(frame.end).max(start)
        };
        Ok([0..left_out.start, kept, left_out.end..usize::MAX]
            .map(within_frame)
            .map(|run| if run.is_empty() { 0..0 } else { run }))
    }
}

impl PartitionEvaluator for Tree {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn supports_bounded_execution(&self) -> bool {
        self.call.manner.exclusion == Exclusion::Nothing
    }

    /// `values` has the window's keys after the arguments. They change as rows arrive and are dropped.
    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let rows = &values[..=self.call.arguments.len()];
        if self.rows.is_empty() || !self.rows.iter().zip(rows).all(|(old, new)| Arc::ptr_eq(old, new)) {
            self.rows = rows.to_vec();
            self.levels = Vec::new();
            self.last = None;
        }
        let (order, keys) = values[rows.len()..].split_at(self.call.manner.has_order.into());
        let runs = self.remaining(frame, keys)?;
        if let Some((_, value)) = self.last.as_ref().filter(|(last, _)| *last == runs) {
            return Ok(value.clone());
        }
        let mut accumulator = self.call.accumulator()?;
        match order.first() {
            Some(order) => self.gather_in_order(accumulator.as_mut(), &runs, order)?,
            None => runs.iter().try_for_each(|run| self.gather(accumulator.as_mut(), 0, run.clone()))?,
        }
        let value = accumulator.evaluate()?;
        self.last = Some((runs, value.clone()));
        Ok(value)
    }
}
