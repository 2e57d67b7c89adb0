//! Integers fail on overflow, where DataFusion lets them wrap around. A literal such as 0.1 is exact beside a decimal.

use std::sync::{Arc, LazyLock};

use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::keys::is_span;
use crate::dialect::functions::Kernel;

pub(super) static CHECKED: LazyLock<[Arc<ScalarUDF>; 3]> = LazyLock::new(|| {
    [Operator::Plus, Operator::Minus, Operator::Multiply]
        .map(|op| ScalarUDF::from(Checked(op, Signature::any(2, Volatility::Immutable))).into())
});

/// DataFusion's fails for a constant NULL of these types.
pub(super) static NEGATED: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("negated", |of| of[0].clone(), |values| Ok(numeric::neg(&values[0])?)));

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Operator, Signature);

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.0 {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.0 {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel)
    }
}

pub(super) fn guard(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Expr::Negative(operand) = &expr
        && let Some(signed) = operand.get_type(schema).ok().filter(DataType::is_signed_integer)
    {
        return Ok(CHECKED[1].call(vec![lit(ScalarValue::new_zero(&signed)?), operand.as_ref().clone()]));
    }
    if let Expr::Negative(operand) = &expr
        && operand.get_type(schema).is_ok_and(|of| is_span(&of) || of.is_decimal())
    {
        return Ok(NEGATED.call(vec![operand.as_ref().clone()]));
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else { return Ok(expr) };
    let Some(position) = [Operator::Plus, Operator::Minus, Operator::Multiply].iter().position(|checked| checked == op)
    else {
        return Ok(expr);
    };
    let integer = |side: &Expr| side.get_type(schema).ok().filter(DataType::is_integer);
    let Some((right_type, left_type)) = integer(right).and_then(|right| Some((right, integer(left)?))) else {
        return Ok(expr);
    };
    let common = BinaryTypeCoercer::new(&left_type, op, &right_type).get_result_type()?;
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) if common.is_integer() => {
            Ok(CHECKED[position].call(vec![left.cast_to(&common, schema)?, right.cast_to(&common, schema)?]))
        }
        other => Ok(other),
    }
}

/// The shortest text that gives the float is what was typed.
pub(super) fn as_decimal(expr: &Expr) -> Option<Expr> {
    let &ScalarValue::Float64(Some(float)) = expr.as_literal()? else { return None };
    let text = float.to_string();
    let (digits, scale) = (text.replace('.', ""), text.split_once('.').map_or(0, |(_, fraction)| fraction.len()));
    let value = digits.parse().ok().filter(|_| digits.len() <= 38)?;
    Some(lit(ScalarValue::Decimal128(Some(value), digits.len() as u8, scale as i8)))
}

/// Makes a literal with a point a decimal, if it stands beside one.
pub fn keep_decimal(left: &mut Expr, right: &mut Expr, schema: &DFSchema) {
    let exact = |literal: &Expr, other: &Expr| {
        as_decimal(literal).filter(|_| other.get_type(schema).is_ok_and(|of| of.is_decimal()))
    };
    if let Some(decimal) = exact(right, left) {
        *right = decimal;
    } else if let Some(decimal) = exact(left, right) {
        *left = decimal;
    }
}
