//! Makes JSON text of values.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::common::{DFSchema, exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::cells::{column_of, each, each_pair};
use super::json_steps::{checked, minified};
use super::kernel::{Kernel, texts};
use super::lists::plain;
use crate::model::types::{children, conform_array, rewrite_field};

/// Its argument is no JSON yet.
pub static ENCODED: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| ScalarUDF::from(Kernel::of_json("json_encoded", 1..=1, encoded)).into());

fn array_kernel() -> Kernel {
    Kernel::of_json("json_array", 1..=usize::MAX, |given| each_row(given, array))
}

fn object_kernel() -> Kernel {
    Kernel::of_json("json_object", 2..=usize::MAX, |given| {
        if given.len() % 2 == 1 {
            return exec_err!("json_object takes a value after each key");
        }
        each_row(given, |cells| object(cells.chunks(2).map(|pair| (pair[0], pair[1]))))
    })
}

/// They get their values as JSON: see [`with_json_values`].
pub fn kernels() -> Vec<Kernel> {
    vec![
        Kernel::of_json("to_json", 1..=1, |given| each(&texts(&given[0])?, |text| checked(text).map(minified))),
        array_kernel(),
        object_kernel(),
        Kernel::of_json("_json_array_of", 1..=1, |given| {
            each(plain(&given[0])?.iter(), |items| array(&texts(&items)?.iter().collect::<Vec<_>>()))
        }),
        Kernel::of_json("_json_object_of", 2..=2, |given| {
            each_pair(plain(&given[0])?.iter(), plain(&given[1])?.iter(), |keys, values| {
                object(texts(&keys)?.iter().zip(&texts(&values)?))
            })
        }),
    ]
}

/// Text becomes a JSON string unless its type is JSON, which only planning can tell.
pub fn with_json_values(call: &mut ScalarFunction, schema: &DFSchema) {
    let is_object = call.name() == "json_object";
    for value in call.args.iter_mut().skip(is_object.into()).step_by(if is_object { 2 } else { 1 }) {
        *value = as_json(std::mem::take(value), schema);
    }
}

fn holds_json(value: &Expr, schema: &DFSchema) -> bool {
    match value {
        Expr::ScalarFunction(call) if matches!(call.name(), "make_array" | "named_struct") => {
            call.args.iter().any(|part| holds_json(part, schema))
        }
        other => is_json(other, schema),
    }
}

fn as_json(value: Expr, schema: &DFSchema) -> Expr {
    match value {
        value if is_json(&value, schema) => value,
        // The type of a list or a struct does not tell that its parts are JSON.
        Expr::ScalarFunction(call) if holds_json(&Expr::ScalarFunction(call.clone()), schema) => {
            let function = if call.name() == "make_array" { array_kernel() } else { object_kernel() };
            let mut call = ScalarFunction::new_udf(ScalarUDF::from(function).into(), call.args);
            with_json_values(&mut call, schema);
            Expr::ScalarFunction(call)
        }
        other => ENCODED.call(vec![other]),
    }
}

pub fn is_json(value: &Expr, schema: &DFSchema) -> bool {
    let is_marked = |field: &Field| field.data_type().is_string() && lance_arrow::json::is_arrow_json_field(field);
    let are_json = |choices: Vec<&Expr>| {
        let mut values =
            choices.into_iter().filter(|choice| !choice.as_literal().is_some_and(|value| value.is_null())).peekable();
        values.peek().is_some() && values.all(|value| is_json(value, schema))
    };
    match value {
        Expr::Cast(cast) => is_marked(&cast.field),
        Expr::Case(case) => {
            are_json(case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr).map(Box::as_ref).collect())
        }
        Expr::ScalarFunction(call) if call.name() == "coalesce" => are_json(call.args.iter().collect()),
        Expr::ScalarFunction(call) if matches!(call.name(), "json_extract" | "json_get") => true,
        other => other.to_field(schema).is_ok_and(|(_, field)| is_marked(&field)),
    }
}

fn encoded(given: &[ArrayRef]) -> Result<ArrayRef> {
    let with_text_keys = |mut field: Field| {
        if let DataType::Map(entries, is_sorted) = field.data_type()
            && let [key, value] = children(entries.data_type())
        {
            let parts = vec![key.as_ref().clone().with_data_type(DataType::Utf8), value.as_ref().clone()];
            field.set_data_type(DataType::Map(Field::new_struct(entries.name(), parts, false).into(), *is_sorted));
        }
        field
    };
    let field = Arc::new(rewrite_field(&Field::new("", given[0].data_type().clone(), true), &with_text_keys));
    let values = conform_array(&given[0], field.data_type())?;
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, &values, &options)?;
    let nulls = given[0].logical_nulls();
    column_of((0..given[0].len()).map(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        encoder.encode(row, &mut bytes);
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }))
}

fn each_row(given: &[ArrayRef], join: fn(&[Option<&str>]) -> Result<String>) -> Result<ArrayRef> {
    let columns = given.iter().map(texts).collect::<Result<Vec<StringArray>>>()?;
    let cells = |row| columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))).collect::<Vec<_>>();
    each((0..given[0].len()).map(Some), |row| join(&cells(row)))
}

fn member(value: Option<&str>) -> Result<String> {
    checked(value.unwrap_or("null")).map(minified)
}

fn array(items: &[Option<&str>]) -> Result<String> {
    Ok(format!("[{}]", items.iter().copied().map(member).collect::<Result<Vec<_>>>()?.join(",")))
}

fn object<'a>(pairs: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>) -> Result<String> {
    let pair = |(key, value): (Option<&str>, _)| {
        let key = key.ok_or_else(|| exec_datafusion_err!("the key of a JSON object cannot be NULL"))?;
        Ok(format!("{}:{}", serde_json::Value::from(key), member(value)?))
    };
    Ok(format!("{{{}}}", pairs.map(pair).collect::<Result<Vec<_>>>()?.join(",")))
}
