//! DataFusion lets integers wrap around, takes a decimal to a float when a literal such as 0.1 stands beside it, and
//! starts a group's float minimum or maximum from a finite value, which also misses NaN.

use std::sync::{Arc, LazyLock};

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr_common::datum::apply;

pub(super) static CHECKED: LazyLock<[Arc<ScalarUDF>; 3]> = LazyLock::new(|| {
    [Operator::Plus, Operator::Minus, Operator::Multiply]
        .map(|op| ScalarUDF::from(Checked(op, Signature::any(2, Volatility::Immutable))).into())
});

pub(super) static FLOAT_EXTREMES: LazyLock<[Arc<AggregateUDF>; 2]> = LazyLock::new(|| {
    [("float_min", min_udaf()), ("float_max", max_udaf())]
        .map(|(name, inner)| AggregateUDF::from(Extreme(name, inner)).into())
});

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

/// `min` or `max` without the faulty path for many groups at once.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme(&'static str, Arc<AggregateUDF>);

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        self.1.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.1.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.1.return_type(types)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.1.accumulator(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.1.state_fields(arguments)
    }
}

#[derive(Debug)]
pub struct DecimalLiterals;

/// The shortest text that gives the float is what was typed.
fn as_decimal(expr: &Expr) -> Option<Expr> {
    let &ScalarValue::Float64(Some(float)) = expr.as_literal()? else { return None };
    let text = float.to_string();
    let (digits, scale) = (text.replace('.', ""), text.split_once('.').map_or(0, |(_, fraction)| fraction.len()));
    let value = digits.parse().ok().filter(|_| digits.len() <= 15)?;
    Some(lit(ScalarValue::Decimal128(Some(value), digits.len() as u8, scale as i8)))
}

impl ExprPlanner for DecimalLiterals {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use datafusion::sql::sqlparser::ast::BinaryOperator as Op;
        let exact = |literal: &Expr, other: &Expr| {
            as_decimal(literal).filter(|_| other.get_type(schema).is_ok_and(|of| of.is_decimal()))
        };
        if matches!(expr.op, Op::Plus | Op::Minus | Op::Multiply) {
            if let Some(right) = exact(&expr.right, &expr.left) {
                expr.right = right;
            } else if let Some(left) = exact(&expr.left, &expr.right) {
                expr.left = left;
            }
        }
        Ok(PlannerResult::Original(expr))
    }
}
