//! DataFusion merges two IN lists, or two equalities, on one column into plain true or false, and so forgets that
//! both are NULL for a NULL. Where that could show, one side is hidden from the simplifier or says it outright.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

pub(super) static OPAQUE: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Identity::function("opaque", Ok));

/// Its value may be NULL, whatever its argument claims.
pub(super) static OR_NULL: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Identity::function(OR_NULL_NAME, Ok));
const OR_NULL_NAME: &str = "or_null";

/// A function of one argument that keeps its type.
#[derive(Debug)]
pub(super) struct Identity {
    name: &'static str,
    signature: Signature,
    apply: fn(ColumnarValue) -> Result<ColumnarValue>,
}

impl Identity {
    pub fn function(name: &'static str, apply: fn(ColumnarValue) -> Result<ColumnarValue>) -> Arc<ScalarUDF> {
        ScalarUDF::from(Self { name, signature: Signature::any(1, Volatility::Immutable), apply }).into()
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Identity {}

impl std::hash::Hash for Identity {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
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
        (self.apply)(arguments.args.swap_remove(0))
    }
}

pub(super) fn opaque(expr: Expr) -> Expr {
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

pub(super) fn guard(expr: Expr, is_filter: bool) -> Result<Expr> {
    guard_at(expr, is_filter, false)
}

fn guard_at(expr: Expr, is_filter: bool, under_or: bool) -> Result<Expr> {
    let values = |expr: Expr| expr.map_children(|child| guard(child, false).map(Transformed::yes)).data();
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let under_or = under_or || op == Operator::Or;
            let (left, right) = (guard_at(*left, is_filter, under_or)?, guard_at(*right, is_filter, under_or)?);
            let hides = !is_filter && is_mergeable(&left) && is_mergeable(&right);
            Expr::BinaryExpr(BinaryExpr::new(left.into(), op, if hides { opaque(right) } else { right }.into()))
        }
        Expr::Not(inner) if matches!(*inner, Expr::InList(_)) => {
            let Expr::InList(mut list) = *inner else { unreachable!("the guard matched a list") };
            list.negated = !list.negated;
            guard_at(Expr::InList(list), is_filter, under_or)?
        }
        Expr::Not(inner) if matches!(*inner, Expr::InSubquery(_)) => {
            let Expr::InSubquery(mut test) = *inner else { unreachable!("the guard matched a subquery") };
            test.negated = !test.negated;
            guard_at(Expr::InSubquery(test), is_filter, under_or)?
        }
        // Anywhere but alone in a filter, it plans an IN subquery as a join that is only ever true or false.
        Expr::InSubquery(_) if !is_filter => {
            return not_impl_err!(
                "an IN subquery works only under AND and OR in a filter; write it with EXISTS or a join"
            );
        }
        Expr::InSubquery(test) if test.negated && under_or => {
            let (all, tested) = (test.subquery.clone(), (*test.expr).clone());
            let is_null = Expr::Column(all.subquery.schema().qualified_field(0).into()).is_null();
            let nulls = all.with_plan(LogicalPlanBuilder::from(all.subquery.clone()).filter(is_null)?.build()?.into());
            let none = |subquery| Expr::Exists(Exists::new(subquery, true));
            none(all).or(tested.is_not_null().and(none(nulls)).and(Expr::InSubquery(test)))
        }
        // The simplifier takes the items for distinct values that are not NULL.
        Expr::InList(list) if list.list.iter().any(|item| item.as_literal().is_none_or(|value| value.is_null())) => {
            opaque(values(Expr::InList(list))?)
        }
        Expr::InList(list) if list.negated && is_filter && under_or => {
            let tested = guard((*list.expr).clone(), false)?;
            values(Expr::InList(list))?.and(tested.is_not_null())
        }
        other => values(other)?,
    })
}
