//! Integers fail on overflow, where DataFusion lets them wrap around. A literal such as 0.1 is exact beside a decimal.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, UInt8Type};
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
        crate::resources::check()?;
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

/// A first value, and then pairs of a position in [`CHECKED`] and a value.
pub(super) static CHAIN: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("checked_chain", |of| of[0].clone(), chain));

fn chain(given: &[ArrayRef]) -> Result<ArrayRef> {
    let step = |total: ArrayRef, pair: &[ArrayRef]| {
        let position = pair[0].as_primitive::<UInt8Type>().values().first().copied().unwrap_or(0);
        Ok([numeric::add, numeric::sub, numeric::mul][usize::from(position)](&total, &pair[1])?)
    };
    given[1..].chunks(2).try_fold(given[0].clone(), step)
}

/// Planning nested calls takes the cube of their number, so the later terms of a long sum share one call.
fn checked(left: Expr, position: usize, right: Expr) -> Expr {
    const MOST_NESTED_CALLS: usize = 8;
    let calls = std::iter::successors(Some(&left), |side| match side {
        Expr::ScalarFunction(call) if CHECKED.contains(&call.func) => call.args.first(),
        _ => None,
    });
    let is_deep = calls.take(MOST_NESTED_CALLS).count() == MOST_NESTED_CALLS;
    match left {
        Expr::ScalarFunction(mut call) if call.func == *CHAIN => {
            call.args.extend([lit(position as u8), right]);
            Expr::ScalarFunction(call)
        }
        left if is_deep => CHAIN.call(vec![left, lit(position as u8), right]),
        left => CHECKED[position].call(vec![left, right]),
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
            Ok(checked(left.cast_to(&common, schema)?, position, right.cast_to(&common, schema)?))
        }
        other => Ok(other),
    }
}

/// The shortest text that gives the float is what was typed.
pub(super) fn as_decimal(expr: &Expr) -> Option<Expr> {
    let &ScalarValue::Float64(Some(float)) = expr.as_literal()? else { return None };
    let text = float.to_string();
    let digits = text.replace('.', "");
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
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
