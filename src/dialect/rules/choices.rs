//! Expressions that choose one of several values: `CASE`, `coalesce`, `nvl2`, `nullif`, `greatest` and `least`.
//!
//! Their values get one type at once, since DataFusion gives a `CASE` the type of its first branch until it coerces.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TransformedResult, TreeNodeRewriter};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator, cast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::arithmetic::as_decimal;
use super::common::common_type;
use super::comparison::compared;
use super::keys::{is_span, needs_key, with_canonical_floats};
use super::once::once_compared;
use super::rows::{compared_rows, once_by_cell};
use super::zones::align_zones;
use crate::dialect::upstream::hide_from_simplifier;
use crate::model::time::Zone;

pub(super) fn guard(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    match expr {
        Expr::Case(Case { expr: None, when_then_expr, else_expr }) => case(when_then_expr, else_expr, schema, zone),
        Expr::Case(Case { expr: Some(tested), mut when_then_expr, else_expr }) => {
            once_by_cell(*tested, schema, zone, |tested, schema| {
                for (candidate, _) in &mut when_then_expr {
                    **candidate = compared_rows(tested.clone(), Operator::Eq, std::mem::take(candidate), schema, zone)?;
                }
                Ok(hide_from_simplifier(case(when_then_expr, else_expr, schema, zone)?, schema))
            })
        }
        Expr::ScalarFunction(mut call) if call.name() == "nvl2" && call.args.len() == 3 => {
            let [test, present, absent] = [0, 1, 2].map(|position| std::mem::take(&mut call.args[position]));
            either(test.is_not_null(), present, absent, schema, zone)
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" && call.args.len() == 2 => {
            null_if(call.args, schema, zone)
        }
        Expr::ScalarFunction(mut call) if matches!(call.name(), "coalesce" | "greatest" | "least") => {
            align(call.args.iter_mut().collect(), schema, zone)?;
            let has_key =
                call.args.iter().any(|value| value.get_type(schema).is_ok_and(|of| needs_key(&of) || is_span(&of)));
            match call.name() {
                "coalesce" => match coerced(Expr::ScalarFunction(call), schema)? {
                    Expr::ScalarFunction(call) => first_present(call.args, schema, zone),
                    other => Ok(other),
                },
                "greatest" if has_key => extreme(call.args, Operator::Gt, schema, zone),
                "least" if has_key => extreme(call.args, Operator::Lt, schema, zone),
                _ => {
                    call.args = call.args.into_iter().map(|value| with_canonical_floats(value, schema)).collect();
                    Ok(Expr::ScalarFunction(call))
                }
            }
        }
        other => Ok(other),
    }
}

/// Coerces this node's own arguments.
pub fn coerced(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    TypeCoercionRewriter::new(schema).f_up(expr).data()
}

/// Prepares values for getting one type. A literal with a point is exact beside a decimal, zones are the session's, and
/// a date beside a timestamp takes that one's unit.
fn align(mut values: Vec<&mut Expr>, schema: &DFSchema, zone: &Zone) -> Result<()> {
    let has_type = |value: &Expr, test: fn(&DataType) -> bool| value.get_type(schema).is_ok_and(|of| test(&of));
    let has_float = values.iter().any(|value| as_decimal(value).is_none() && has_type(value, DataType::is_floating));
    if !has_float && values.iter().any(|value| has_type(value, DataType::is_decimal)) {
        for value in &mut values {
            if let Some(exact) = as_decimal(value) {
                **value = exact;
            }
        }
    }
    align_zones(values.iter_mut().map(|value| &mut **value), schema, zone);
    let types = values.iter().map(|value| value.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let is_mixed = types.iter().any(DataType::is_decimal) && types.iter().any(DataType::is_floating);
    let has_timestamp = types.iter().any(|of| matches!(of, DataType::Timestamp(..)));
    if (is_mixed || has_timestamp) && !types.iter().any(DataType::is_string) {
        let common = common_type(types.clone())?;
        for (value, _) in values.into_iter().zip(types).filter(|(_, own)| *own != common) {
            *value = cast(std::mem::take(value), common.clone());
        }
    }
    Ok(())
}

type Branches = Vec<(Box<Expr>, Box<Expr>)>;

fn case(mut branches: Branches, mut otherwise: Option<Box<Expr>>, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let results = branches.iter_mut().map(|(_, result)| result).chain(&mut otherwise);
    align(results.map(AsMut::as_mut).collect(), schema, zone)?;
    coerced(Expr::Case(Case::new(None, branches, otherwise)), schema)
}

/// A choice between two values by a test.
fn either(test: Expr, chosen: Expr, otherwise: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    Ok(hide_from_simplifier(case(vec![(test.into(), chosen.into())], Some(otherwise.into()), schema, zone)?, schema))
}

/// DataFusion's `coalesce` computes each value twice: to test it, and to give it.
fn first_present(mut values: Vec<Expr>, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    if values.len() <= 1 {
        return Ok(values.pop().unwrap_or(lit(ScalarValue::Null)));
    }
    let later = first_present(values.split_off(values.len() / 2), schema, zone)?;
    let earlier = first_present(values, schema, zone)?;
    once_compared(vec![earlier], schema, zone, |earlier, schema| {
        either(earlier[0].clone().is_not_null(), earlier[0].clone(), later, schema, zone)
    })
}

/// The first value keeps its type, and the comparison is exact.
fn null_if(mut values: Vec<Expr>, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let other = values.pop().unwrap_or_default();
    once_compared(values, schema, zone, |value, schema| {
        let is_equal = compared(value[0].clone(), Operator::Eq, other, schema, zone)?;
        either(is_equal, lit(ScalarValue::Null), value[0].clone(), schema, zone)
    })
}

/// The value that beats the others by `op`. NULLs are passed over.
fn extreme(mut values: Vec<Expr>, op: Operator, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    if values.len() <= 1 {
        return Ok(values.pop().unwrap_or(lit(ScalarValue::Null)));
    }
    let later = extreme(values.split_off(values.len() / 2), op, schema, zone)?;
    let earlier = extreme(values, op, schema, zone)?;
    once_compared(vec![earlier, later], schema, zone, |pair, schema| {
        let earlier = &pair[0];
        let later = &pair[1];
        let later_wins = earlier.clone().is_null().or(compared(later.clone(), op, earlier.clone(), schema, zone)?);
        either(later_wins, later.clone(), earlier.clone(), schema, zone)
    })
}
