//! A predicate taken apart: sets of numbers, which are quick to test and rule out whole blocks, and the rest.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{ScalarFunctionExpr, conjunction_opt, split_conjunction};
use datafusion::physical_plan::PhysicalExpr;

use super::key_set::KeySet;
use super::like::Like;
use super::text_set::TextSet;
use crate::dialect::{CANONICAL_FLOAT, is_regex};
use crate::model::types::always_fits;
use crate::model::whole::{NumberSet, extent, is_whole, widened, with_whole};
use crate::read::cache::Zone;

type Expr = Arc<dyn PhysicalExpr>;

const LONGEST_LIST: usize = 4096;
const WIDEST_LIST: usize = 1 << 20;

/// A row passes only if this column of it is one of the numbers, or is NULL where that is allowed.
#[derive(Clone, Debug)]
pub struct Allowed {
    /// Among the predicate's columns.
    pub slot: usize,
    pub numbers: NumberSet,
    or_null: bool,
}

impl Allowed {
    pub fn rules_out(&self, zone: &Zone) -> bool {
        let may_pass = (self.or_null && zone.has_nulls) || self.numbers.may_meet(&zone.values);
        !may_pass
    }
}

/// A row passes only if this column of it is one of the numbers.
#[derive(Debug)]
pub struct List {
    pub slot: usize,
    /// In order.
    numbers: Vec<i128>,
}

impl List {
    fn of(test: &Expr, schema: &Schema) -> Option<Self> {
        let (slot, items) = listed(test.downcast_ref()?, schema)?;
        let mut numbers: Vec<_> = with_whole!(items, values => values.iter().copied().map(widened).collect())?;
        numbers.sort_unstable();
        Some(Self { slot, numbers })
    }

    pub fn rules_out(&self, zone: &Zone) -> bool {
        let first = self.numbers.partition_point(|number| number < zone.values.start());
        self.numbers.get(first).is_none_or(|number| number > zone.values.end())
    }
}

/// A row passes if it passes `exact`, `texts`, `likes` and `rest`.
#[derive(Debug)]
pub struct Check {
    pub exact: Vec<Allowed>,
    pub texts: Vec<TextSet>,
    pub likes: Vec<Like>,
    pub rest: Option<Expr>,
    /// What `rest` implies.
    pub implied: Vec<Allowed>,
    /// Those lists in `rest` whose numbers lie too far apart for a set.
    pub lists: Vec<List>,
    /// No row can make it fail, so it may see rows that an earlier test would have removed.
    pub is_safe: bool,
    /// Of one row, where testing a number costs one.
    pub cost: f64,
}

impl Check {
    pub fn of(predicate: &Expr, schema: &Schema) -> Self {
        let mut exact: Vec<Allowed> = Vec::new();
        let mut texts = Vec::new();
        let mut likes = Vec::new();
        let mut others = Vec::new();
        for test in split_conjunction(predicate) {
            let Some(mut allowed) = exactly(test, schema) else {
                if let Some(set) = TextSet::of(test, schema) {
                    texts.push(set);
                } else if let Some(like) = Like::of(test, schema) {
                    likes.push(like);
                } else {
                    others.push(test.clone());
                }
                continue;
            };
            let is_range = |other: &Allowed| other.slot == allowed.slot && other.numbers.member_count().is_none();
            if let Some(position) = exact.iter().position(is_range) {
                allowed.numbers = allowed.numbers.within(&exact.swap_remove(position).numbers.range);
            }
            exact.push(allowed);
        }
        let implied = others.iter().filter_map(|test| at_least(test, schema, 0)).collect();
        let lists = others.iter().filter_map(|test| List::of(test, schema)).collect();
        let is_safe = others.iter().all(is_safe);
        let own_cost = exact.len() + 4 * texts.len() + 10 * likes.len();
        let cost = own_cost as f64 + others.iter().map(|test| cost(test, schema)).sum::<f64>();
        Self { exact, texts, likes, rest: conjunction_opt(others), implied, lists, is_safe, cost }
    }
}

pub fn is_safe(test: &Expr) -> bool {
    let is_listed = |part: &Expr| {
        let compares = |binary: &BinaryExpr| {
            let has_unchecked_pattern = is_regex(*binary.op()) && !binary.right().is::<Literal>();
            (binary.op().supports_propagation() || binary.op().is_logic_operator()) && !has_unchecked_pattern
        };
        part.is::<Column>()
            || part.is::<Literal>()
            || part.is::<InListExpr>()
            || part.is::<IsNullExpr>()
            || part.is::<IsNotNullExpr>()
            || part.is::<NotExpr>()
            || part.downcast_ref::<BinaryExpr>().is_some_and(compares)
            || part.downcast_ref::<LikeExpr>().is_some_and(|like| like.pattern().is::<Literal>())
            || part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.name() == CANONICAL_FLOAT)
    };
    matches!(test.exists(|part| Ok(!is_listed(part))), Ok(false))
}

/// Whether a runtime filter may test this key in a scan. There it is computed a second time, and also for rows that a
/// later step or a policy removes. So it must neither fail nor be random.
pub fn is_safe_key(key: &Expr, schema: &Schema) -> bool {
    if let Some(cast) = key.downcast_ref::<CastExpr>() {
        let from = cast.expr().data_type(schema);
        return from.is_ok_and(|from| always_fits(&from, cast.cast_type())) && is_safe_key(cast.expr(), schema);
    }
    is_safe(key)
}

fn cost(test: &Expr, schema: &Schema) -> f64 {
    let own = match test.downcast_ref::<Column>() {
        Some(column) if schema.field(column.index()).data_type().primitive_width().is_some() => 1.0,
        Some(_) => 6.0,
        None if test.is::<LikeExpr>() => 10.0,
        None => 0.0,
    };
    own + test.children().into_iter().map(|part| cost(part, schema)).sum::<f64>()
}

fn whole_column(expr: &Expr, schema: &Schema) -> Option<usize> {
    let slot = expr.downcast_ref::<Column>()?.index();
    is_whole(schema.field(slot).data_type()).then_some(slot)
}

/// A constant that is not NULL, of the type of this column.
fn constant<'e>(expr: &'e Expr, slot: usize, schema: &Schema) -> Option<&'e ScalarValue> {
    let value = expr.downcast_ref::<Literal>()?.value();
    (!value.is_null() && value.data_type() == *schema.field(slot).data_type()).then_some(value)
}

fn compared(test: &BinaryExpr, schema: &Schema) -> Option<(usize, RangeInclusive<i128>)> {
    let (slot, op, other) = match whole_column(test.left(), schema) {
        Some(slot) => (slot, *test.op(), test.right()),
        None => (whole_column(test.right(), schema)?, test.op().swap()?, test.left()),
    };
    let number = *extent(&constant(other, slot, schema)?.to_array().ok()?)?.start();
    let range = match op {
        Operator::Eq => number..=number,
        Operator::Lt => i128::MIN..=number.checked_sub(1)?,
        Operator::LtEq => i128::MIN..=number,
        Operator::Gt => number.checked_add(1)?..=i128::MAX,
        Operator::GtEq => number..=i128::MAX,
        _ => return None,
    };
    Some((slot, range))
}

/// The column of an `IN`, and its items, of which none is NULL.
fn listed(list: &InListExpr, schema: &Schema) -> Option<(usize, ArrayRef)> {
    let slot = whole_column(list.expr(), schema).filter(|_| !list.negated() && list.len() <= LONGEST_LIST)?;
    let items = list.list().iter().map(|item| constant(item, slot, schema).cloned()).collect::<Option<Vec<_>>>()?;
    Some((slot, ScalarValue::iter_to_array(items).ok()?))
}

/// The numbers for which the test is true.
fn exactly(test: &Expr, schema: &Schema) -> Option<Allowed> {
    let (slot, numbers) = if let Some(set) = test.downcast_ref::<KeySet>() {
        (whole_column(&set.key, schema)?, set.numbers.clone())
    } else if let Some(list) = test.downcast_ref::<InListExpr>() {
        let (slot, items) = listed(list, schema)?;
        (slot, NumberSet::of(&[items], WIDEST_LIST)?)
    } else {
        let (slot, range) = compared(test.downcast_ref()?, schema)?;
        (slot, range.into())
    };
    Some(Allowed { slot, numbers, or_null: false })
}

/// Values among which are all that the test is true for. A top-N's bound is such as `a < 1 OR (a = 1 AND b < 2)`.
fn at_least(test: &Expr, schema: &Schema, depth: usize) -> Option<Allowed> {
    const DEEPEST: usize = 32;
    const NO_NUMBERS: RangeInclusive<i128> = RangeInclusive::new(i128::MAX, i128::MIN);
    if let Some(test) = test.downcast_ref::<IsNullExpr>() {
        return Some(Allowed { slot: whole_column(test.arg(), schema)?, numbers: NO_NUMBERS.into(), or_null: true });
    }
    let Some(both) = test.downcast_ref::<BinaryExpr>().filter(|both| both.op().is_logic_operator()) else {
        return exactly(test, schema);
    };
    let side = |side: &Expr| if depth < DEEPEST { at_least(side, schema, depth + 1) } else { None };
    if *both.op() == Operator::And {
        return side(both.left()).or_else(|| side(both.right()));
    }
    let left = side(both.left())?;
    let right = side(both.right()).filter(|right| right.slot == left.slot)?;
    let least = *left.numbers.range.start().min(right.numbers.range.start());
    let greatest = *left.numbers.range.end().max(right.numbers.range.end());
    Some(Allowed { slot: left.slot, numbers: (least..=greatest).into(), or_null: left.or_null || right.or_null })
}
