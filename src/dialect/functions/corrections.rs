//! Small corrections of single functions, mostly around a call of the stock one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::functions_nested::range::gen_series_udf;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::kernel::{integers, on_columns, texts};
use super::kernel::{invoke_on, where_present};
use super::lists;

pub fn with_sane_length(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let lengths = integers(&call.args[1].to_array(call.number_rows)?)?;
    if lengths.iter().flatten().any(|length| length < 0) {
        return exec_err!("array_resize needs a length that is not negative");
    }
    stock.invoke_with_args(call)
}

pub fn with_sane_start(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if let Some(starts) = call.args.get(2)
        && integers(&starts.to_array(1)?)?.iter().flatten().any(|start| start < 1)
    {
        return exec_err!("array_position needs a start of 1 or more");
    }
    stock.invoke_with_args(call)
}

/// Rounding can leave the distance between equal vectors just below zero.
pub fn never_negative(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let rows = call.number_rows;
    let distances = stock.invoke_with_args(call)?.into_array(rows)?;
    let raised = distances
        .as_primitive::<Float64Type>()
        .unary::<_, Float64Type>(|distance| if distance < 0.0 { 0.0 } else { distance });
    Ok(ColumnarValue::Array(Arc::new(raised)))
}

pub fn octet_length(given: &[ArrayRef]) -> Result<ArrayRef> {
    match given {
        [bytes] if bytes.data_type().is_binary() || bytes.data_type().is_string() => Ok(length(bytes)?),
        [other] if !other.data_type().is_nested() => Ok(length(&texts(other)?)?),
        _ => exec_err!("octet_length takes one text, or bytes"),
    }
}

/// DataFusion's goes wrong where only some arguments are constants, and passes over values without keys.
pub fn map(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !call.args.iter().all(|argument| argument.data_type().is_list()) {
        return exec_err!("map takes a list of keys and a list of values");
    }
    let compute = |call: ScalarFunctionArgs| {
        let columns = ColumnarValue::values_to_arrays(&call.args)?;
        if lists::length(&columns[..1])?.to_data() != lists::length(&columns[1..])?.to_data() {
            return exec_err!("map needs as many keys as values");
        }
        invoke_on(stock, &call, lists::compacted)
    };
    where_present(call, 2, compute)
}

/// With a step, DataFusion's takes the wrong direction or overflows.
pub fn slice(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.len() == 4 { on_columns(&call, lists::stepped_slice) } else { stock.invoke_with_args(call) }
}

/// For dates, DataFusion's ends a whole step early.
pub fn range(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.len() != 3 || call.args[1].data_type() != DataType::Date32 {
        return stock.invoke_with_args(call);
    }
    let series = invoke_on(&gen_series_udf(), &call, |column| Ok(column.clone()))?.into_array(call.number_rows)?;
    Ok(lists::edited(&series, &call.args[1].to_array(call.number_rows)?, None, lists::Matches::All)?.into())
}

/// DataFusion finds the empty text between any two letters.
pub fn replace(given: &[ArrayRef]) -> Result<ArrayRef> {
    let wholes = texts(&given[0])?;
    let parts = texts(&given[1])?;
    let others = texts(&given[2])?;
    let replaced = wholes.iter().zip(&parts).zip(&others).map(|((whole, part), other)| {
        let whole = whole?;
        let part = part?;
        let other = other?;
        Some(if part.is_empty() { whole.to_string() } else { whole.replace(part, other) })
    });
    Ok(Arc::new(replaced.collect::<StringArray>()))
}
