//! The operators whose meaning, or whose result's type, depends on the types of their sides.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::math::trunc;
use datafusion::functions_nested::cosine_distance::cosine_distance_udf;
use datafusion::functions_nested::distance::array_distance_udf;
use datafusion::functions_nested::inner_product::inner_product_udf;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator as Op;

use super::arithmetic::keep_decimal;
use super::common::{missing_common_type, nested_common_type, wider_decimal};
use super::dates::keep_hours;
use super::keys::is_span;
use super::rows::cells_of;
use super::timestamps::is_time_of_day;
use crate::dialect::functions::{scaled_interval, shifted_time};
use crate::model::types::children;
use crate::sql::{DISTINCT_FROM, EUCLIDEAN_DISTANCE, NEGATIVE_PRODUCT, NOT_DISTINCT_FROM};

const ANY_INTEGER: DataType = DataType::Decimal128(20, 0);

/// Plans the operators that differ from DataFusion's.
#[derive(Debug)]
pub struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let RawBinaryExpr { op, mut left, mut right } = expr;
        let planned = |expr| Ok(PlannerResult::Planned(expr));
        let is = |side: &Expr, test: fn(&DataType) -> bool| side.get_type(schema).is_ok_and(|of| test(&of));
        let is_arithmetic = matches!(op, Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo);
        if is_arithmetic && mixes_signs(&left, &right, schema) {
            left = cast(left, ANY_INTEGER);
            right = cast(right, ANY_INTEGER);
            if op == Op::Divide {
                return planned(cast(trunc().call(vec![left / right]), ANY_INTEGER));
            }
        }
        // A product of numbers is no interval, and finding the type of a long one takes long.
        let is_product =
            matches!(&left, Expr::BinaryExpr(inner) if matches!(inner.op, Operator::Multiply | Operator::Divide));
        let is_number = |of: &DataType| of.is_numeric() || of.is_null();
        match &op {
            Op::Multiply if is(&right, is_span) && is(&left, is_number) => {
                return planned(scaled_interval(right, left, false));
            }
            Op::Multiply | Op::Divide if !is_product && is(&right, is_number) && is(&left, is_span) => {
                return planned(scaled_interval(left, right, op == Op::Divide));
            }
            Op::Plus | Op::Minus if is(&right, is_span) && is(&left, is_time_of_day) => {
                return planned(shifted_time(left, right, op == Op::Plus));
            }
            Op::Plus if is(&right, is_time_of_day) && is(&left, is_span) => {
                return planned(shifted_time(right, left, true));
            }
            Op::Plus | Op::Minus => {
                keep_decimal(&mut left, &mut right, schema);
                keep_hours(&mut left, &mut right, schema);
            }
            Op::Multiply | Op::Modulo => keep_decimal(&mut left, &mut right, schema),
            Op::Spaceship if is(&right, DataType::is_list) || is(&left, DataType::is_list) => {
                return planned(cosine_distance_udf().call(vec![vector(left, schema)?, vector(right, schema)?]));
            }
            Op::Custom(name) if name == EUCLIDEAN_DISTANCE => {
                return planned(array_distance_udf().call(vec![vector(left, schema)?, vector(right, schema)?]));
            }
            Op::Custom(name) if name == NEGATIVE_PRODUCT => {
                return planned(
                    lit(0.0) - inner_product_udf().call(vec![vector(left, schema)?, vector(right, schema)?]),
                );
            }
            Op::StringConcat => {
                for (list, other) in [(&left, &right), (&right, &left)] {
                    if other.as_literal() == Some(&ScalarValue::Null) && is(list, DataType::is_list) {
                        return planned(lit(ScalarValue::try_from(list.get_type(schema)?)?));
                    }
                }
            }
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::Spaceship | Op::Custom(_) => {
                make_comparable(&mut left, &mut right, schema);
            }
            _ => {}
        }
        match &op {
            Op::Custom(name) if name == DISTINCT_FROM => planned(binary_expr(left, Operator::IsDistinctFrom, right)),
            Op::Custom(name) if name == NOT_DISTINCT_FROM => {
                planned(binary_expr(left, Operator::IsNotDistinctFrom, right))
            }
            _ => Ok(PlannerResult::Original(RawBinaryExpr { op, left, right })),
        }
    }
}

/// No integer holds both sides then. DataFusion takes decimals too, but only after it has given the result a type.
fn mixes_signs(left: &Expr, right: &Expr, schema: &DFSchema) -> bool {
    // Finding the type of a long chain anew for each of its terms would take the square of its length.
    let has_signed_term = match left {
        Expr::BinaryExpr(chain) => chain.right.get_type(schema).is_ok_and(|of| of.is_signed_integer()),
        _ => false,
    };
    match right.get_type(schema) {
        Ok(DataType::UInt64) => left.get_type(schema).is_ok_and(|ours| ours.is_signed_integer()),
        Ok(theirs) if theirs.is_signed_integer() && !has_signed_term => {
            matches!(left.get_type(schema), Ok(DataType::UInt64))
        }
        _ => false,
    }
}

/// The type for two decimals whose digits DataFusion cannot even count.
fn beyond_counting(left: &DataType, right: &DataType) -> Option<DataType> {
    let (&DataType::Decimal256(p1, s1), &DataType::Decimal256(p2, s2)) = (left, right) else { return None };
    let whole = (i32::from(p1) - i32::from(s1)).max(i32::from(p2) - i32::from(s2));
    (whole + i32::from(s1.max(s2)) > i32::from(i8::MAX)).then(|| wider_decimal(left, right))?
}

/// DataFusion asks for a comparison's type while it plans, and fails for sides that only we can compare.
fn make_comparable(left: &mut Expr, right: &mut Expr, schema: &DFSchema) {
    // The right side comes first, since the left one of a long chain is deep.
    let Ok(theirs) = right.get_type(schema) else { return };
    if !is_time_of_day(&theirs)
        && !theirs.is_binary()
        && !theirs.is_nested()
        && !matches!(theirs, DataType::Decimal256(..))
    {
        return;
    }
    let Ok(ours) = left.get_type(schema) else { return };
    let are_rows = cells_of(left).is_some() && cells_of(right).is_some();
    let common = missing_common_type(&ours, &theirs).or_else(|| beyond_counting(&ours, &theirs));
    if let Some(common) = common.or_else(|| nested_common_type(&ours, &theirs))
        && ours != theirs
        && !are_rows
    {
        *left = cast(std::mem::take(left), common.clone());
        *right = cast(std::mem::take(right), common);
    }
}

/// A side of `<=>`, `<->` or `<#>` as pgvector has it. A vector may be given as text, which is all that JDBC can bind.
fn vector(side: Expr, schema: &DFSchema) -> Result<Expr> {
    let own = side.get_type(schema)?;
    let has_numbers = own.is_list() && children(&own).iter().all(|item| item.data_type().is_numeric());
    if !has_numbers && !own.is_string() && !own.is_null() {
        return plan_err!(
            "<->, <#> and <=> (the cosine distance) take two vectors, not {own}; for equality, use IS NOT DISTINCT FROM"
        );
    }
    Ok(cast(side, DataType::new_list(DataType::Float64, true)))
}
