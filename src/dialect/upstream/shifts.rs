//! `lead` and `lag` with `IGNORE NULLS`, which DataFusion ends at a run of NULLs, or with unusual arguments.
//!
//! Upstream: apache/datafusion#25471.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, ExprSchemable, PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition, WindowUDF, WindowUDFImpl,
    cast, lit,
};

use crate::dialect::functions::own_cast;

pub(super) static SHIFTS: LazyLock<[Arc<WindowUDF>; 2]> = LazyLock::new(|| {
    [false, true]
        .map(|is_ahead| WindowUDF::from(Shift { is_ahead, signature: Signature::any(3, Volatility::Immutable) }).into())
});

/// The call that DataFusion gets right, and can stream.
fn is_usual(call: &WindowFunction) -> bool {
    let has_usual_arguments = match &call.params.args[..] {
        [value] => value.any_column_refs(),
        [value, Expr::Literal(ScalarValue::Int64(Some(0..=1_000_000)), _), default @ ..] => {
            value.any_column_refs() && default.iter().all(|default| default.as_literal().is_some())
        }
        _ => false,
    };
    has_usual_arguments && call.params.null_treatment != Some(NullTreatment::IgnoreNulls)
}

pub fn guard(mut call: WindowFunction, schema: &DFSchema) -> Result<WindowFunction> {
    if let ("nth_value", [_, Expr::Literal(ScalarValue::Int64(Some(..0)), _)]) =
        (call.fun.name(), &call.params.args[..])
    {
        return plan_err!("nth_value counts from 1; for the end of a frame, turn its order around");
    }
    let Some(position) = ["lag", "lead"].iter().position(|name| *name == call.fun.name()) else { return Ok(call) };
    // The default takes the value's type, and a difference of times has no room for days or months.
    if let [value, _, default] = &mut call.params.args[..]
        && let (DataType::Duration(_), interval @ DataType::Interval(_)) =
            (value.get_type(schema)?, default.get_type(schema)?)
    {
        *value = own_cast(cast(std::mem::take(value), interval), schema)?;
    }
    if is_usual(&call) || call.params.args.len() > 3 {
        return Ok(call);
    }
    let mut arguments = std::mem::take(&mut call.params.args).into_iter();
    let value = arguments.next().unwrap_or_default();
    let offset = cast(arguments.next().unwrap_or(lit(1_i64)), DataType::Int64);
    let default = arguments.next().unwrap_or_default();
    let own = if value.get_type(schema)?.is_null() { default.get_type(schema)? } else { value.get_type(schema)? };
    call.params.args = vec![cast(value, own.clone()), offset, own_cast(cast(default, own), schema)?];
    call.fun = WindowFunctionDefinition::WindowUDF(SHIFTS[position].clone());
    Ok(call)
}

/// Of the value, the offset and the default.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Shift {
    is_ahead: bool,
    signature: Signature,
}

impl WindowUDFImpl for Shift {
    fn name(&self) -> &str {
        if self.is_ahead { "own_lead" } else { "own_lag" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(call.name(), call.input_fields()[0].data_type().clone(), true).into())
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Shifter { is_ahead: self.is_ahead, ignores_nulls: call.ignore_nulls() }))
    }
}

#[derive(Debug)]
struct Shifter {
    is_ahead: bool,
    ignores_nulls: bool,
}

impl PartitionEvaluator for Shifter {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let values = &arguments[0];
        let offsets = arguments[1].as_primitive::<Int64Type>();
        let defaults = &arguments[2];
        let nulls = values.logical_nulls().filter(|_| self.ignores_nulls);
        let counted: Vec<_> = (0..rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))).collect();
        // Positions in the values, the defaults and a lone NULL.
        let source = |(row, offset): (usize, Option<i64>)| {
            let Some(offset) = offset else { return (2, 0) };
            let steps = offset.unsigned_abs() as usize;
            let target = if offset == 0 {
                return (0, row);
            } else if (offset > 0) == self.is_ahead {
                counted.partition_point(|other| *other <= row).checked_add(steps - 1)
            } else {
                counted.partition_point(|other| *other < row).checked_sub(steps)
            };
            target.and_then(|target| counted.get(target)).map_or((1, row), |found| (0, *found))
        };
        let sources: Vec<_> = offsets.iter().enumerate().map(source).collect();
        Ok(interleave(&[values, defaults, &new_null_array(values.data_type(), 1)], &sources)?)
    }
}
