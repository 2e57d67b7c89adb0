//! A function of our own. It takes its arguments as they come, without coercion.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::dialect::types::json_field;

/// Computes a column from columns of one length.
pub type Compute = fn(&[ArrayRef]) -> Result<ArrayRef>;

/// A function that is given by its result's type and one computation on columns.
#[derive(Debug)]
pub struct Kernel {
    name: &'static str,
    signature: Signature,
    result_type: fn(&[DataType]) -> DataType,
    compute: Compute,
    /// How many arguments it takes.
    arity: RangeInclusive<usize>,
    gives_json: bool,
}

impl Kernel {
    /// One that the rules put into plans.
    pub fn function(name: &'static str, result_type: fn(&[DataType]) -> DataType, compute: Compute) -> Arc<ScalarUDF> {
        ScalarUDF::from(Self::new(name, 1..=usize::MAX, result_type, compute)).into()
    }

    pub fn new(
        name: &'static str,
        arity: RangeInclusive<usize>,
        result_type: fn(&[DataType]) -> DataType,
        compute: Compute,
    ) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name, signature, result_type, compute, arity, gives_json: false }
    }

    pub fn of_json(name: &'static str, arity: RangeInclusive<usize>, compute: Compute) -> Self {
        Self { gives_json: true, ..Self::new(name, arity, |_| DataType::Utf8, compute) }
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        // DataFusion asks again at each level of a deep expression, and nothing else could stop it there.
        crate::resources::check()?;
        check_arity(self.name, &self.arity, types.len())?;
        Ok((self.result_type)(types))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = arguments.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let field = Field::new(self.name, self.return_type(&types)?, true);
        Ok(if self.gives_json { json_field().with_name(self.name) } else { field }.into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_columns(&call, self.compute)
    }
}

pub fn check_arity(name: &str, arity: &RangeInclusive<usize>, given: usize) -> Result<()> {
    match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => Ok(()),
        (least, usize::MAX) => plan_err!("{name} takes {least} or more arguments, not {given}"),
        (1, 1) => plan_err!("{name} takes 1 argument, not {given}"),
        (least, most) if least == most => plan_err!("{name} takes {least} arguments, not {given}"),
        (least, most) => plan_err!("{name} takes {least} to {most} arguments, not {given}"),
    }
}

/// Constants become columns for `compute`, and its result gets the type that the call has promised.
pub fn on_columns(
    call: &ScalarFunctionArgs,
    compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = converted(&compute(&ColumnarValue::values_to_arrays(&call.args)?)?, call.return_type())?;
    if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
    }
    Ok(ColumnarValue::Array(result))
}

/// A cast that fails for a value that does not fit.
pub fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    ColumnarValue::Array(values.clone()).cast_to(to, None)?.into_array(values.len())
}

pub fn texts(values: &ArrayRef) -> Result<StringArray> {
    Ok(converted(values, &DataType::Utf8)?.as_string().clone())
}

pub fn integers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(converted(values, &DataType::Int64)?.as_primitive().clone())
}

/// The stock function on columns that have passed `prepare`.
pub fn invoke_on(
    stock: &ScalarUDF,
    call: &ScalarFunctionArgs,
    prepare: fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    on_columns(call, |columns| {
        let args = columns.iter().map(|column| Ok(prepare(column)?.into())).collect::<Result<_>>()?;
        let number_rows = columns[0].len();
        stock.invoke_with_args(ScalarFunctionArgs { args, number_rows, ..call.clone() })?.into_array(number_rows)
    })
}

/// Computes the rows in which none of the first `count` arguments is NULL. The others are NULL.
pub fn where_present(
    mut call: ScalarFunctionArgs,
    count: usize,
    compute: impl Fn(ScalarFunctionArgs) -> Result<ColumnarValue>,
) -> Result<ColumnarValue> {
    let mut present = None;
    for argument in call.args.iter().take(count) {
        match argument {
            ColumnarValue::Array(values) => {
                present = NullBuffer::union(present.as_ref(), values.logical_nulls().as_ref())
            }
            ColumnarValue::Scalar(value) if value.is_null() => present = Some(NullBuffer::new_null(call.number_rows)),
            ColumnarValue::Scalar(_) => {}
        }
    }
    let Some(present) = present.filter(|present| present.null_count() > 0) else { return compute(call) };
    let rows = present.len() - present.null_count();
    if rows == 0 {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from(call.return_type())?));
    }
    let kept = BooleanArray::new(present.inner().clone(), None);
    for argument in &mut call.args {
        if let ColumnarValue::Array(values) = argument {
            *values = filter(values, &kept)?;
        }
    }
    let results = compute(ScalarFunctionArgs { number_rows: rows, ..call })?.into_array(rows)?;
    let mut next = 0..;
    let places: UInt64Array = present.iter().map(|is_present| is_present.then(|| next.next()).flatten()).collect();
    Ok(take(&results, &places, None)?.into())
}
