//! The functions that DataFusion gets wrong for some arguments. Each keeps its name, its signature and its result's
//! type. It is never simplified, claims no order, and may always be NULL.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::kernel::{Compute, Kernel, invoke_on, on_columns, where_present};
use super::{calendar, corrections, growth, lists, regexps, time_patterns};

#[derive(Clone, Copy, Debug)]
enum Repair {
    /// Its values are right. What it tells the optimiser is wrong, or it only has its memory counted.
    Unsimplified,
    /// It reads what lies under a NULL in its first argument.
    StrictInFirst,
    Own(Compute),
    /// Our code, which may call the stock function.
    Around(fn(&ScalarUDF, ScalarFunctionArgs) -> Result<ColumnarValue>),
}

fn repair_of(name: &str) -> Option<Repair> {
    Some(match name {
        "power" | "log" | "floor" | "regexp_like" | "array_has" | "concat_ws" => Repair::Unsimplified,
        "array_length" => Repair::Own(lists::length),
        "array_dims" => Repair::Own(lists::dimensions),
        "array_has_all" => Repair::Own(lists::has_all),
        "array_has_any" => Repair::Own(lists::has_any),
        "array_any_value" => Repair::Own(lists::any_value),
        "array_sort" => Repair::Own(lists::sorted),
        "array_remove" => Repair::Own(|given| lists::edited(&given[0], &given[1], None, lists::Matches::First)),
        "array_remove_all" => Repair::Own(|given| lists::edited(&given[0], &given[1], None, lists::Matches::All)),
        "array_remove_n" => {
            Repair::Own(|given| lists::edited(&given[0], &given[1], None, lists::Matches::AtMost(&given[2])))
        }
        "array_replace_n" => {
            Repair::Own(|given| lists::edited(&given[0], &given[1], Some(&given[2]), lists::Matches::AtMost(&given[3])))
        }
        "map_extract" => Repair::Own(lists::map_extract),
        "array_append" | "array_prepend" | "flatten" => {
            Repair::Around(|stock, call| invoke_on(stock, &call, lists::compacted))
        }
        "array_resize" => Repair::Around(corrections::with_sane_length),
        "array_position" => Repair::Around(corrections::with_sane_start),
        "get_field" => Repair::StrictInFirst,
        "map" => Repair::Around(corrections::map),
        "array_slice" => Repair::Around(corrections::slice),
        "range" => Repair::Around(corrections::range),
        "cosine_distance" => Repair::Around(corrections::never_negative),
        "date_trunc" => Repair::Around(calendar::date_trunc),
        "date_part" => Repair::Around(calendar::date_part),
        "date_bin" => Repair::Around(calendar::date_bin),
        "to_char" => Repair::Around(time_patterns::to_char),
        "to_date" => Repair::Around(time_patterns::to_date),
        "to_unixtime"
        | "to_timestamp"
        | "to_timestamp_seconds"
        | "to_timestamp_millis"
        | "to_timestamp_micros"
        | "to_timestamp_nanos" => Repair::Around(time_patterns::to_timestamp),
        "regexp_count" => Repair::Own(regexps::count),
        "regexp_instr" => Repair::Own(regexps::position),
        "regexp_match" => Repair::Own(regexps::groups),
        "regexp_replace" => Repair::Own(regexps::replace),
        "replace" => Repair::Own(corrections::replace),
        _ if growth::grows(name) => Repair::Unsimplified,
        _ => return None,
    })
}

#[derive(Debug)]
struct Repaired {
    stock: Arc<ScalarUDF>,
    repair: Repair,
}

pub fn repaired(stock: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match repair_of(stock.name()) {
        // The signatures of these two refuse good arguments. The rules turn `nvl2` into a CASE.
        _ if stock.name() == "nvl2" => {
            let result_type =
                |of: &[DataType]| of.iter().skip(1).find(|of| !of.is_null()).cloned().unwrap_or(DataType::Null);
            Kernel::function("nvl2", result_type, |_| exec_err!("nvl2 takes three arguments"))
        }
        _ if stock.name() == "octet_length" => {
            Kernel::function("octet_length", |_| DataType::Int32, corrections::octet_length)
        }
        Some(repair) if !stock.inner().is::<Repaired>() => ScalarUDF::from(Repaired { stock, repair }).into(),
        _ => stock,
    }
}

/// DataFusion plans some syntax, such as `s['a']` and `EXTRACT`, into calls of its stock functions.
pub fn mended(mut expr: Expr) -> Expr {
    if let Expr::ScalarFunction(call) = &mut expr {
        call.func = repaired(call.func.clone());
    }
    expr
}

impl PartialEq for Repaired {
    fn eq(&self, other: &Self) -> bool {
        self.stock == other.stock
    }
}

impl Eq for Repaired {}

impl Hash for Repaired {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stock.hash(state);
    }
}

impl ScalarUDFImpl for Repaired {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        self.stock.schema_name(arguments)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.stock.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.stock.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        crate::resources::check()?;
        Ok(self.stock.return_field_from_args(arguments)?.as_ref().clone().with_nullable(true).into())
    }

    fn with_updated_config(&self, options: &ConfigOptions) -> Option<ScalarUDF> {
        let stock = self.stock.inner().with_updated_config(options)?.into();
        Some(Self { stock, repair: self.repair }.into())
    }

    /// A search in a constant list without NULL is an IN list, which an index can serve.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let is_plain = |list: &Expr| {
            matches!(list.as_literal(), Some(ScalarValue::List(one)) if !one.values().is_empty()
                && one.values().logical_null_count() == 0 && !one.value_type().is_nested())
        };
        if self.name() == "array_has" && is_plain(&arguments[0]) {
            return self.stock.simplify(arguments, context);
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let compute = |call| match self.repair {
            Repair::Unsimplified => self.stock.invoke_with_args(call),
            Repair::StrictInFirst => where_present(call, 1, |call| self.stock.invoke_with_args(call)),
            Repair::Own(compute) => on_columns(&call, compute),
            Repair::Around(compute) => compute(&self.stock, call),
        };
        if growth::grows(self.name()) { growth::within_memory(self.name(), call, compute) } else { compute(call) }
    }
}
