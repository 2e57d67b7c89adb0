//! Arithmetic on decimals. Nearly all fit in 64 bits, and then need none of the checks that Arrow makes for each value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use futures::StreamExt;

use crate::model::types::conform;
use crate::model::whole::{widened, with_whole};
use crate::plan::parts::{Stream, feed};

type Expr = Arc<dyn PhysicalExpr>;

/// Finding an expression's type takes as long as it is deep.
const DEEPEST: usize = 8;

/// An expression, and a quicker way to its value if there is one.
pub struct Formula {
    expr: Expr,
    quick: Option<Box<Quick>>,
}

struct Quick {
    step: Step,
    result: DataType,
}

enum Step {
    /// Each side is first multiplied by its factor, which brings it to the result's scale or negates it.
    Add([Formula; 2], [i64; 2]),
    Multiply([Formula; 2]),
    /// An integer becomes a decimal that has room for any.
    Widen(Expr),
}

fn scale(of: &DataType) -> Option<i8> {
    if let DataType::Decimal128(_, scale) = of { Some(*scale) } else { None }
}

fn quick(expr: &Expr, schema: &Schema, depth: usize) -> Option<Quick> {
    if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        let fits = matches!(cast.cast_type(), DataType::Decimal128(20.., 0));
        let is_integer = fits && cast.expr().data_type(schema).ok()?.is_integer();
        return is_integer.then(|| Quick { step: Step::Widen(cast.expr().clone()), result: cast.cast_type().clone() });
    }
    let binary = expr.downcast_ref::<BinaryExpr>().filter(|_| depth < DEEPEST)?;
    let sign = match binary.op() {
        Operator::Plus | Operator::Multiply => 1,
        Operator::Minus => -1,
        _ => return None,
    };
    let result = expr.data_type(schema).ok()?;
    let wanted = scale(&result)?;
    let own = |side: &Expr| scale(&side.data_type(schema).ok()?);
    let scales = [own(binary.left())?, own(binary.right())?];
    let sides = [binary.left(), binary.right()].map(|side| Formula::at_depth(side, schema, depth + 1));
    let factor = |scale: i8| 10_i64.checked_pow(wanted.checked_sub(scale)?.try_into().ok()?);
    let step = if *binary.op() == Operator::Multiply {
        (scales[0].checked_add(scales[1])? == wanted).then_some(Step::Multiply(sides))?
    } else {
        Step::Add(sides, [factor(scales[0])?, sign * factor(scales[1])?])
    };
    Some(Quick { step, result })
}

impl Formula {
    pub fn new(expr: &Expr, schema: &Schema) -> Self {
        Self::at_depth(expr, schema, 0)
    }

    fn at_depth(expr: &Expr, schema: &Schema, depth: usize) -> Self {
        Self { expr: expr.clone(), quick: quick(expr, schema, depth).map(Box::new) }
    }

    pub fn column(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.value(batch)?.into_array(batch.num_rows())
    }

    fn value(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let Some(Quick { step, result }) = self.quick.as_deref() else { return self.expr.evaluate(batch) };
        let product = |left: i64, right: i64| i128::from(left) * i128::from(right);
        let computed = match step {
            Step::Add([left, right], [left_factor, right_factor]) => {
                let sum = |left, right| product(left, *left_factor) + product(right, *right_factor);
                combined(&left.value(batch)?, &right.value(batch)?, sum)
            }
            Step::Multiply([left, right]) => combined(&left.value(batch)?, &right.value(batch)?, product),
            Step::Widen(integers) => {
                let integers = integers.evaluate(batch)?.into_array(batch.num_rows())?;
                let values = with_whole!(integers, values => values.iter().copied().map(widened).collect());
                values.map(|values| Decimal128Array::new(values, integers.nulls().cloned()))
            }
        };
        match computed {
            Some(decimals) => Ok(ColumnarValue::Array(Arc::new(decimals.with_data_type(result.clone())))),
            None => self.expr.evaluate(batch),
        }
    }
}

/// None if a value needs more than 64 bits, or a side is a constant NULL.
fn combined(left: &ColumnarValue, right: &ColumnarValue, step: impl Fn(i64, i64) -> i128) -> Option<Decimal128Array> {
    use ColumnarValue::{Array as Column, Scalar};
    let mut lost_bits = 0;
    let mut apply = |left: i128, right: i128| {
        lost_bits |= (left ^ i128::from(left as i64)) | (right ^ i128::from(right as i64));
        step(left as i64, right as i64)
    };
    let decimals = |column: &ArrayRef| column.as_primitive_opt::<Decimal128Type>().cloned();
    let (values, valid) = match (left, right) {
        (Column(left), Column(right)) => {
            let valid = NullBuffer::union(left.nulls(), right.nulls());
            let (left, right) = (decimals(left)?, decimals(right)?);
            (left.values().iter().zip(right.values()).map(|(left, right)| apply(*left, *right)).collect(), valid)
        }
        (Column(left), Scalar(ScalarValue::Decimal128(Some(right), ..))) => {
            (decimals(left)?.values().iter().map(|left| apply(*left, *right)).collect(), left.nulls().cloned())
        }
        (Scalar(ScalarValue::Decimal128(Some(left), ..)), Column(right)) => {
            (decimals(right)?.values().iter().map(|right| apply(*left, *right)).collect(), right.nulls().cloned())
        }
        _ => return None,
    };
    (lost_bits == 0).then(|| Decimal128Array::new(values, valid))
}

pub fn is_suited(projection: &ProjectionExec) -> bool {
    let schema = projection.schema();
    let mut outputs = projection.expr().iter().zip(schema.fields());
    outputs.any(|(output, field)| output.expr.is::<BinaryExpr>() && scale(field.data_type()).is_some())
}

pub fn project(projection: &ProjectionExec, input: Stream) -> Stream {
    let formulas: Vec<_> = projection.expr().iter().map(|output| Formula::new(&output.expr, &input.schema())).collect();
    let schema = projection.schema();
    let compute = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let columns = formulas.iter().map(|formula| formula.column(&batch)).collect::<Result<Vec<_>>>()?;
        Ok(conform(&columns, batch.num_rows(), &schema)?)
    };
    feed::stream(projection.schema(), input.map(compute))
}
