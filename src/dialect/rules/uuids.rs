//! A UUID is stored as text in one spelling. A constant that it is compared with is given that spelling.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use crate::model::marks::{UUID, canonical_uuid};

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    let values: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(test) if test.op.supports_propagation() => vec![&mut test.left, &mut test.right],
        Expr::InList(test) => std::iter::once(test.expr.as_mut()).chain(&mut test.list).collect(),
        _ => return expr,
    };
    let is_uuid = |value: &Expr| {
        value.try_as_col().is_some()
            && value.to_field(schema).is_ok_and(|(_, field)| field.metadata().contains_key(UUID))
    };
    if values.iter().take(2).any(|value| is_uuid(value)) {
        for value in values {
            if let Some(canonical) = value.as_literal().and_then(|constant| canonical_uuid(constant.try_as_str()??)) {
                *value = lit(canonical);
            }
        }
    }
    expr
}
