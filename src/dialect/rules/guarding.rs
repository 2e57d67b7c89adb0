//! A test guards what stands behind it: `x <> 0 AND 10 / x > 2` never divides by zero.
//!
//! DataFusion evaluates both sides of AND and OR for all rows of a batch. So where a side can fail, it becomes a CASE.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, binary_expr, lit};

use super::once::{ONCE, once};
use super::rows::{all, any};
use super::{Position, has_subquery};
use crate::dialect::functions::can_fail;
use crate::dialect::upstream::{keep_nulls, lazy_test};

pub fn is_regex(op: Operator) -> bool {
    matches!(op, Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch)
}

/// Whether some row could make it fail.
pub fn may_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let fails = |part: &Expr| {
        let is_risky = match part {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => {
                right.any_column_refs()
            }
            Expr::BinaryExpr(BinaryExpr { op, right, .. }) if is_regex(*op) => right.any_column_refs(),
            Expr::Cast(cast) => cast.expr.get_type(schema).is_ok_and(|from| may_not_fit(&from, cast.field.data_type())),
            Expr::ScalarFunction(call) => {
                let has_stored_pattern =
                    call.name().starts_with("regexp_") && call.args.iter().skip(1).any(Expr::any_column_refs);
                call.name() == ONCE || can_fail(call.name()) || has_stored_pattern
            }
            _ => false,
        };
        Ok(is_risky && part.any_column_refs())
    };
    expr.exists(fails).unwrap_or(true)
}

fn may_not_fit(from: &DataType, to: &DataType) -> bool {
    if let DataType::Dictionary(_, values) = from {
        return may_not_fit(values, to);
    }
    let is_exact = to.is_integer() || to.is_decimal();
    let is_wider = !from.is_floating() && to.primitive_width() > from.primitive_width() && !to.is_unsigned_integer();
    (from.is_string() && !to.is_string()) || (from.is_numeric() && is_exact && !is_wider && from != to)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Relation(Option<TableReference>),
    OuterQuery,
}

/// Where its columns come from.
fn origins(expr: &Expr) -> BTreeSet<Origin> {
    let mut found = BTreeSet::new();
    let _ = expr.apply(|part| {
        match part {
            Expr::Column(column) => found.insert(Origin::Relation(column.relation.clone())),
            Expr::OuterReferenceColumn(..) => found.insert(Origin::OuterQuery),
            _ => false,
        };
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// A join needs to see it, and applies it before its other conditions anyway.
fn is_join_key(test: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) = test else {
        return false;
    };
    let left = origins(left);
    let right = origins(right);
    !left.is_empty() && !right.is_empty() && left.is_disjoint(&right)
}

/// Whether it can be tested twice: by a scan or an index, and again as a guard. It has no choice within, so no copy.
pub fn is_plain(test: &Expr, schema: &DFSchema) -> bool {
    let has_choice = test.exists(|part| Ok(matches!(part, Expr::Case(_)))).unwrap_or(true);
    !has_choice && !test.is_volatile() && !may_fail(test, schema)
}

/// `found` for the first test that holds, and else its opposite.
fn first_of(tests: Vec<Expr>, found: bool) -> Expr {
    let branches = tests.into_iter().map(|test| (test.into(), lit(found).into())).collect();
    lazy_test(Case::new(None, branches, Some(lit(!found).into())))
}

pub(super) fn guard(expr: Expr, schema: &DFSchema, position: Position) -> Result<Expr> {
    let is_connective =
        |part: &Expr| Ok(matches!(part, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })));
    if !expr.exists(is_connective)? || !may_fail(&expr, schema) {
        return Ok(expr);
    }
    let each =
        |tests: Vec<Expr>| tests.into_iter().map(|test| guard(test, schema, position)).collect::<Result<Vec<_>>>();
    match (expr, position) {
        (expr @ Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }), Position::Filter) => {
            Ok(conditions(each(split_conjunction_owned(expr))?, schema))
        }
        (expr @ Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }), Position::Filter) => {
            let tests = each(split_binary_owned(expr, Operator::Or))?;
            let is_guarded = tests[1..].iter().any(|test| may_fail(test, schema));
            Ok(if is_guarded { first_of(tests, true) } else { any(tests) })
        }
        (Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }), Position::Value) => {
            let left = guard(*left, schema, position)?;
            let right = guard(*right, schema, position)?;
            if !may_fail(&right, schema) {
                return Ok(binary_expr(left, op, right));
            }
            once(vec![left], schema, |left, _| {
                let decided = lit(op == Operator::Or);
                let decides = left[0].clone().eq(decided.clone());
                let both = keep_nulls(binary_expr(left[0].clone(), op, right), false)?;
                Ok(lazy_test(Case::new(None, vec![(decides.into(), decided.into())], Some(both.into()))))
            })
        }
        (Expr::Case(Case { expr: None, when_then_expr, else_expr }), _) => {
            let value = |value: Box<Expr>| guard(*value, schema, Position::Value).map(Box::new);
            let branch =
                |(test, result): (Box<Expr>, _)| Ok((guard(*test, schema, Position::Filter)?.into(), value(result)?));
            let branches = when_then_expr.into_iter().map(branch).collect::<Result<_>>()?;
            Ok(Expr::Case(Case::new(None, branches, else_expr.map(value).transpose()?)))
        }
        (other, _) => other.map_children(|part| guard(part, schema, Position::Value).map(Transformed::yes)).data(),
    }
}

/// The conditions of a filter. Those on the same relations run in turn, behind the plain ones that apply to them.
fn conditions(tests: Vec<Expr>, schema: &DFSchema) -> Expr {
    let mut kept = Vec::new();
    let mut plain = Vec::new();
    let mut in_turn: BTreeMap<_, Vec<Expr>> = BTreeMap::new();
    for test in tests {
        if has_subquery(&test) || is_join_key(&test) {
            kept.push(test);
        } else if is_plain(&test, schema) {
            plain.push((origins(&test), test));
        } else {
            in_turn.entry(origins(&test)).or_default().push(test);
        }
    }
    for (read, tests) in in_turn {
        let guards: Vec<_> =
            plain.iter().filter(|(own, _)| own.is_subset(&read)).map(|(_, test)| test.clone()).collect();
        if guards.len() + tests.len() == 1 || !tests.iter().any(|test| may_fail(test, schema)) {
            kept.extend(tests);
        } else {
            kept.push(first_of(std::iter::once(all(guards)).chain(tests).map(Expr::is_not_true).collect(), false));
        }
    }
    all(plain.into_iter().map(|(_, test)| test).chain(kept).collect())
}
