//! `list_transform`, `list_filter` and `list_reduce`, which compute an expression for the items of lists.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, UInt64Array, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::Position;
use super::once::Closure;
use crate::dialect::functions::{converted, gathered, places, plain};
use crate::model::time::Zone;

/// What is made of the values of the expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LambdaKind {
    Transform,
    Filter,
    Reduce,
}

/// Where one input of the expression comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Source {
    /// The value so far, of a reduction.
    Total,
    Item,
    /// The item's place, from 1.
    Place,
    Argument(usize),
}

/// A lambda as it was written.
pub struct Lambda {
    pub kind: LambdaKind,
    /// The columns that stand for its parameters within `body`.
    pub parameters: Vec<Expr>,
    pub body: Expr,
    /// The list, and for a reduction perhaps its first value.
    pub arguments: Vec<Expr>,
}

impl Lambda {
    /// The body passes the rules here. What it reads of the query becomes arguments, which pass them later.
    pub fn call(self, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
        let Self { kind, parameters, body, mut arguments } = self;
        let mut of_query = HashMap::new();
        let mut fields = Vec::new();
        let set_aside = |part: Expr| {
            if !matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_)) {
                return Ok(Transformed::no(part));
            }
            let name = format!("#for lambda {}", fields.len());
            fields.push(Field::new(&name, part.get_type(schema)?, true));
            let column = Column::new_unqualified(name);
            of_query.insert(column.clone(), part);
            Ok(Transformed::new(column.into(), true, TreeNodeRecursion::Jump))
        };
        let body = body.transform_down(set_aside).data()?;
        let inner = schema.join(&DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?)?;
        let (closure, captured) = Closure::of(super::apply(body, &inner, zone, Position::Value)?, &inner)?;

        let has_first = arguments.len() > 1;
        let own = [Source::Total, Source::Item, Source::Place];
        let own = if kind == LambdaKind::Reduce { &own[..] } else { &own[1..] };
        let source = |part: Expr| match parameters.iter().position(|parameter| *parameter == part) {
            Some(position) => own[position],
            None => {
                arguments.push(part.try_as_col().and_then(|column| of_query.remove(column)).unwrap_or(part));
                Source::Argument(arguments.len() - 1)
            }
        };
        let sources = captured.into_iter().map(source).collect();
        let result = match kind {
            LambdaKind::Transform => DataType::new_list(closure.result.clone(), true),
            LambdaKind::Filter => DataType::new_list(parameters[0].get_type(schema)?, true),
            LambdaKind::Reduce => parameters[0].get_type(schema)?,
        };
        let is_volatile = closure.signature().volatility == Volatility::Volatile;
        let signature = Signature::variadic_any(if is_volatile { Volatility::Volatile } else { Volatility::Immutable });
        Ok(ScalarUDF::from(OverItems { kind, closure, sources, has_first, result, signature }).call(arguments))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OverItems {
    kind: LambdaKind,
    closure: Closure,
    sources: Vec<Source>,
    has_first: bool,
    result: DataType,
    signature: Signature,
}

/// Some items, each with the row of its list.
#[derive(Default)]
struct Items {
    rows: Vec<u64>,
    /// Among the values of all lists.
    positions: Vec<u64>,
    places: Vec<i64>,
}

impl Items {
    fn add(&mut self, row: usize, start: usize, nth: usize) {
        self.rows.push(row as u64);
        self.positions.push((start + nth) as u64);
        self.places.push(nth as i64 + 1);
    }
}

/// One batch of a call.
struct Batch<'a> {
    call: &'a ScalarFunctionArgs,
    arguments: Vec<ArrayRef>,
    lists: ListArray,
}

impl OverItems {
    fn evaluate(&self, batch: &Batch, items: Items, totals: &ArrayRef) -> Result<ArrayRef> {
        let rows = UInt64Array::from(items.rows);
        let positions = UInt64Array::from(items.positions);
        let places: ArrayRef = Arc::new(Int64Array::from(items.places));
        let column = |source: &Source| match source {
            Source::Total => take(totals, &rows, None),
            Source::Item => take(batch.lists.values(), &positions, None),
            Source::Place => Ok(places.clone()),
            Source::Argument(position) => take(&batch.arguments[*position], &rows, None),
        };
        let columns = self.sources.iter().map(column).collect::<Result<Vec<_>, _>>()?;
        self.closure.evaluate(&columns, rows.len(), batch.call)
    }

    fn each_item(&self, batch: &Batch) -> Result<ArrayRef> {
        let mut items = Items::default();
        for (row, range) in places(&batch.lists).enumerate() {
            let range = range.unwrap_or_default();
            (0..range.len()).for_each(|nth| items.add(row, range.start, nth));
        }
        let values = self.evaluate(batch, items, &new_null_array(&DataType::Null, 0))?;
        let mut next = 0..;
        if self.kind == LambdaKind::Transform {
            return gathered(&values, places(&batch.lists).map(|row| Some(next.by_ref().take(row?.len()).collect())));
        }
        let tests = converted(&values, &DataType::Boolean)?;
        let mut tests = tests.as_boolean().iter();
        let kept = places(&batch.lists).map(|row| Some(row?.filter(|_| tests.next() == Some(Some(true))).collect()));
        gathered(batch.lists.values(), kept)
    }

    /// Each round takes one more item of all lists that have it.
    fn reduce(&self, batch: &Batch) -> Result<ArrayRef> {
        let ranges: Vec<_> = places(&batch.lists).collect();
        if !self.has_first && ranges.iter().flatten().any(|range| range.is_empty()) {
            return exec_err!("list_reduce of an empty list needs a first value, as its third argument");
        }
        let first_of = |(row, range): (usize, &Option<std::ops::Range<usize>>)| {
            range.as_ref().map(|range| if self.has_first { row } else { range.start } as u64)
        };
        let firsts: UInt64Array = ranges.iter().enumerate().map(first_of).collect();
        let source = if self.has_first { &batch.arguments[1] } else { batch.lists.values() };
        let mut totals = converted(&take(source, &firsts, None)?, &self.result)?;
        let longest = ranges.iter().flatten().map(|range| range.len()).max().unwrap_or(0);
        for nth in usize::from(!self.has_first)..longest {
            crate::resources::check()?;
            let mut items = Items::default();
            let mut picks = Vec::new();
            for (row, range) in ranges.iter().enumerate() {
                let Some(range) = range.as_ref().filter(|range| range.len() > nth) else {
                    picks.push((0, row));
                    continue;
                };
                picks.push((1, items.rows.len()));
                items.add(row, range.start, nth);
            }
            let next = converted(&self.evaluate(batch, items, &totals)?, &self.result)?;
            totals = interleave(&[&totals, &next], &picks)?;
        }
        Ok(totals)
    }
}

impl ScalarUDFImpl for OverItems {
    fn name(&self) -> &str {
        "checked_lambda"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        crate::resources::check()?;
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.iter().map(|argument| argument.to_array(call.number_rows));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let batch = Batch { call: &call, lists: plain(&arguments[0])?, arguments };
        let values = if self.kind == LambdaKind::Reduce { self.reduce(&batch)? } else { self.each_item(&batch)? };
        Ok(converted(&values, &self.result)?.into())
    }
}
