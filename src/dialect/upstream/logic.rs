//! DataFusion merges two IN lists, or two equalities, on one column into plain true or false, and so forgets that
//! both are NULL for a NULL. Where that could show, one side is hidden from the simplifier or says it outright.
//!
//! Upstream: apache/datafusion#24258.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

pub(super) static OPAQUE: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Identity::function("opaque"));

/// Its value may be NULL, whatever its argument claims.
pub(super) static OR_NULL: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Identity::function(OR_NULL_NAME));
const OR_NULL_NAME: &str = "or_null";

/// A function that gives its argument back.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    name: &'static str,
    signature: Signature,
}

impl Identity {
    fn function(name: &'static str) -> Arc<ScalarUDF> {
        ScalarUDF::from(Self { name, signature: Signature::any(1, Volatility::Immutable) }).into()
    }
}

impl ScalarUDFImpl for Identity {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let field = arguments.arg_fields[0].as_ref().clone().with_name(self.name);
        let is_nullable = field.is_nullable() || self.name == OR_NULL_NAME;
        Ok(field.with_nullable(is_nullable).into())
    }

    /// Keeps an argument with a false claim from becoming a column of its own.
    fn short_circuits(&self) -> bool {
        self.name == OR_NULL_NAME
    }

    fn invoke_with_args(&self, mut arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(arguments.args.swap_remove(0))
    }
}

/// The same value, which no rewrite can see into.
pub fn opaque(expr: Expr) -> Expr {
    OPAQUE.call(vec![expr])
}

/// Whether the simplifier could merge it with a test beside it.
fn is_mergeable(expr: &Expr) -> bool {
    match expr {
        Expr::InList(_) | Expr::Between(_) => true,
        Expr::Not(inner) => is_mergeable(inner),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            is_mergeable(left) || is_mergeable(right)
        }
        Expr::BinaryExpr(BinaryExpr { op, .. }) => matches!(op, Operator::Eq | Operator::NotEq),
        _ => false,
    }
}

/// In a filter, false and NULL come to the same.
pub fn keep_nulls(expr: Expr, is_filter: bool) -> Result<Expr> {
    guard_at(expr, is_filter, false)
}

fn guard_at(expr: Expr, is_filter: bool, under_or: bool) -> Result<Expr> {
    let values = |expr: Expr| expr.map_children(|child| keep_nulls(child, false).map(Transformed::yes)).data();
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let under_or = under_or || op == Operator::Or;
            let left = guard_at(*left, is_filter, under_or)?;
            let right = guard_at(*right, is_filter, under_or)?;
            let hides = !is_filter && is_mergeable(&left) && is_mergeable(&right);
            Expr::BinaryExpr(BinaryExpr::new(left.into(), op, if hides { opaque(right) } else { right }.into()))
        }
        Expr::Not(inner) if matches!(*inner, Expr::InList(_)) => {
            let Expr::InList(mut list) = *inner else { unreachable!("the guard matched a list") };
            list.negated = !list.negated;
            guard_at(Expr::InList(list), is_filter, under_or)?
        }
        // The simplifier takes the items for distinct values that are not NULL.
        Expr::InList(list) if list.list.iter().any(|item| item.as_literal().is_none_or(|value| value.is_null())) => {
            opaque(values(Expr::InList(list))?)
        }
        Expr::InList(list) if list.negated && is_filter && under_or => match list.expr.try_as_col().cloned() {
            Some(tested) => Expr::InList(list).and(Expr::Column(tested).is_not_null()),
            None => opaque(values(Expr::InList(list))?),
        },
        other => values(other)?,
    })
}
