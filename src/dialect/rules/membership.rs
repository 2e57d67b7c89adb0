//! `IN`, `ANY` and `ALL` over a subquery, which are NULL where an unknown value could have decided them.
//!
//! DataFusion plans them as joins that are only ever true or false. That is right for `IN` within a filter, and for a
//! `NOT IN` that is a whole condition of one. Any other form becomes an `EXISTS`, a total, or a test against a list.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::{array_agg, max};
use datafusion::functions_nested::expr_fn::array_has;
use datafusion::logical_expr::expr::{Exists, InSubquery, ScalarFunction, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr,
    cast, lit,
};

use super::any_of::AnyOf;
use super::rows::{all, any, cells_of};
use super::{Position, has_subquery};
use crate::dialect::functions::mended;
use crate::dialect::names::as_outer;
use crate::dialect::subqueries::as_subquery;
use crate::dialect::upstream::{lazy_test, opaque};
use crate::model::types::children;

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    /// A filter drops each row for which it is not true.
    Condition,
    /// Under an OR in a filter.
    Alternative,
    Value,
}

pub(super) fn guard(expr: Expr, schema: &DFSchema, position: Position) -> Result<Expr> {
    guard_at(expr, schema, if position == Position::Filter { Usage::Condition } else { Usage::Value })
}

fn guard_at(expr: Expr, schema: &DFSchema, place: Usage) -> Result<Expr> {
    let expr = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let place = if op == Operator::Or && place == Usage::Condition { Usage::Alternative } else { place };
            return Ok(binary_expr(guard_at(*left, schema, place)?, op, guard_at(*right, schema, place)?));
        }
        Expr::Not(inner) if has_subquery(&inner) => match negated(*inner) {
            kept @ Expr::Not(_) => kept,
            opposite => return guard_at(opposite, schema, place),
        },
        other => other,
    };
    match expr.map_children(|part| guard_at(part, schema, Usage::Value).map(Transformed::yes)).data()? {
        Expr::InSubquery(test) => in_subquery(test, schema, place),
        Expr::SetComparison(test) => set_comparison(test, schema, place),
        Expr::ScalarFunction(mut call) if place != Usage::Value && is_plain_search(&call, schema) => {
            // An index can serve this form, and a filter needs no NULL.
            let list = call.args.remove(1);
            let tested = call.args.remove(0);
            Ok(mended(array_has(list, tested)))
        }
        other => Ok(other),
    }
}

/// `x = ANY (list)`, on values that need no care to be compared.
fn is_plain_search(call: &ScalarFunction, schema: &DFSchema) -> bool {
    let is_search =
        call.func.inner().downcast_ref::<AnyOf>().is_some_and(|any| any.op == Operator::Eq && !any.is_null_empty);
    let (true, [tested, list]) = (is_search, &call.args[..]) else { return false };
    let (Ok(tested), Ok(list)) = (tested.get_type(schema), list.get_type(schema)) else { return false };
    let item = children(&list).first().filter(|_| list.is_list()).map(|item| item.data_type());
    item.is_some_and(|item| {
        (item.is_string() && tested.is_string()) || (item.is_signed_integer() && tested.is_signed_integer())
    })
}

/// The opposite of a test, with the NOT as far in as it goes.
fn negated(test: Expr) -> Expr {
    match test {
        Expr::Not(inner) => *inner,
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => negated(*left).or(negated(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => negated(*left).and(negated(*right)),
        Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated: !test.negated, ..test }),
        Expr::Exists(test) => Expr::Exists(Exists { negated: !test.negated, ..test }),
        Expr::SetComparison(test) => {
            let quantifier =
                if test.quantifier == SetQuantifier::Any { SetQuantifier::All } else { SetQuantifier::Any };
            Expr::SetComparison(SetComparison { op: test.op.negate().unwrap_or(test.op), quantifier, ..test })
        }
        other => Expr::Not(other.into()),
    }
}

fn in_subquery(test: InSubquery, schema: &DFSchema, place: Usage) -> Result<Expr> {
    let InSubquery { expr: tested, subquery, negated } = test;
    let is_correlated = !subquery.outer_ref_columns.is_empty();
    let is_join_key = tested.any_column_refs() && can_move_in(&tested) && !is_correlated && !has_rows(&subquery);
    let (op, quantifier) = match (negated, place) {
        (false, Usage::Condition | Usage::Alternative) if is_join_key => {
            return Ok(Expr::InSubquery(InSubquery::new(tested, subquery, false)));
        }
        // From a plain column, DataFusion would copy the query's other conditions to the subquery, and lose its NULLs.
        (true, Usage::Condition) if is_join_key && shows_its_nulls(&tested, schema) => {
            return Ok(Expr::InSubquery(InSubquery::new(opaque(*tested).into(), subquery, true)));
        }
        (false, _) => (Operator::Eq, SetQuantifier::Any),
        (true, _) => (Operator::NotEq, SetQuantifier::All),
    };
    set_comparison(SetComparison::new(tested, subquery, op, quantifier), schema, place)
}

/// DataFusion provides for NULL keys only if one of their columns can be NULL.
fn shows_its_nulls(key: &Expr, schema: &DFSchema) -> bool {
    let is_nullable = |value: &Expr| value.nullable(schema).unwrap_or(true);
    !is_nullable(key) || key.column_refs().into_iter().any(|used| is_nullable(&used.clone().into()))
}

/// Whether it has several columns, as in `(a, b) IN (SELECT x, y ...)`.
fn has_rows(subquery: &Subquery) -> bool {
    subquery.subquery.schema().fields().len() > 1
}

/// Whether the subquery can compute it for each of its own rows.
fn can_move_in(tested: &Expr) -> bool {
    !tested.is_volatile() && !has_subquery(tested)
}

/// An `IN` without a join.
pub fn as_list_test(test: InSubquery) -> Result<Expr> {
    let found = list_test(SetComparison::new(test.expr, test.subquery, Operator::Eq, SetQuantifier::Any))?;
    Ok(if test.negated { !found } else { found })
}

fn total(rows: Arc<LogicalPlan>, call: Expr) -> Result<Expr> {
    let total = LogicalPlanBuilder::from(rows).aggregate(Vec::<Expr>::new(), [call.alias("#verdict")])?;
    Ok(Expr::ScalarSubquery(as_subquery(total.build()?)))
}

fn list_test(SetComparison { expr: tested, subquery, op, quantifier }: SetComparison) -> Result<Expr> {
    let item = Expr::Column(subquery.subquery.schema().qualified_field(0).into());
    Ok(AnyOf::call(*tested, op, quantifier, total(subquery.subquery, array_agg(item))?, true))
}

/// The comparison with one row of the subquery. Both sides have their types already.
fn comparison(tested: Expr, op: Operator, subquery: &Subquery) -> Result<Expr> {
    let mut items = subquery.subquery.schema().columns().into_iter().map(Expr::Column);
    let Some(cells) = cells_of(&tested).filter(|_| has_rows(subquery)) else {
        return Ok(binary_expr(tested, op, items.next().unwrap_or_default()));
    };
    let tests = cells.iter().cloned().zip(items).map(|(cell, item)| binary_expr(cell, op, item)).collect();
    match op {
        Operator::Eq => Ok(all(tests)),
        Operator::NotEq => Ok(any(tests)),
        _ => not_impl_err!("a row can be compared with a subquery's rows only by IN, = and <>; write EXISTS"),
    }
}

fn set_comparison(test: SetComparison, schema: &DFSchema, place: Usage) -> Result<Expr> {
    if !has_rows(&test.subquery) && (test.subquery.outer_ref_columns.is_empty() || !can_move_in(&test.expr)) {
        return list_test(test);
    }
    let SetComparison { expr: tested, subquery, op, quantifier } = test;
    if !can_move_in(&tested) {
        return not_impl_err!("a row before IN cannot hold a subquery or random(); select it in a subquery first");
    }
    let holds = comparison(as_outer(*tested, schema)?, op, &subquery)?;
    let is_all = quantifier == SetQuantifier::All;
    if place == Usage::Value {
        // The best row says whether one decides it, and else whether one might have.
        let decides = if is_all { !holds } else { holds };
        let rank = coalesce(vec![cast(decides, DataType::Int64) * lit(2_i64), lit(1_i64)]);
        let best = Some(total(subquery.subquery, max(rank))?.into());
        let verdicts = [(2_i64, Some(!is_all)), (1, None)];
        let verdicts = verdicts.map(|(rank, verdict)| (lit(rank).into(), lit(ScalarValue::Boolean(verdict)).into()));
        return Ok(lazy_test(Case::new(best, verdicts.into(), Some(lit(is_all).into()))));
    }
    // A filter only has to know whether there is a row that decides it.
    let decides = if is_all { holds.is_not_true() } else { holds };
    let rows = LogicalPlan::Filter(Filter::try_new(decides, subquery.subquery)?);
    Ok(Expr::Exists(Exists::new(as_subquery(rows), is_all)))
}
