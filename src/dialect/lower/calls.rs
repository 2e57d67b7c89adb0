//! Which clauses a function's call may have. DataFusion passes over those that do not fit the kind of function.

use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, Ident, OrderByExpr, Value, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowSpec,
    WindowType,
};

use super::syntax::{arguments_of, has_clauses};
use super::{refuse_any, unsupported};
use crate::dialect::SessionNames;
use crate::dialect::functions::{EMBED, FRAME_ORDER, FunctionKind, Functions, SESSION_NAMES};
use crate::dialect::names::{Names, Windows};
use crate::error::{Error, Result};
use crate::model::{Name, Path};
use crate::sql::{self, mark_of, marked_name, path_of};

/// The functions for which `IGNORE NULLS` means something.
const SKIP_NULLS: [&str; 6] = ["lag", "lead", "first_value", "last_value", "nth_value", "array_agg"];
/// DataFusion's are unsigned, and its arithmetic on an unsigned and a signed number is that of decimals.
const COUNTS: [&str; 10] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "approx_distinct",
    "regr_count",
    "array_length",
    "array_ndims",
    "array_position",
    "cardinality",
];
/// No partition has this many rows, and a row's position plus it cannot overflow.
const FARTHEST_ROW: u64 = 1 << 62;

pub fn name_of(call: &Function) -> String {
    Name::joined(&path_of(&call.name)).text.to_lowercase()
}

/// The parser takes `user` and its like for calls without parentheses. They are columns where there is such a column,
/// unless DataFusion has such a function.
pub fn column_path(call: &Function, functions: &Functions, names: &Names) -> Option<Path> {
    let name = name_of(call);
    if call.args != FunctionArguments::None || functions.kind(&name, false).is_ok() {
        return None;
    }
    let path = path_of(&call.name);
    let is_function = SESSION_NAMES.contains(&name.as_str()) || functions.short_form(&name).is_some();
    (!is_function || names.resolve(&path).is_ok()).then_some(path)
}

/// The value of `current_user` and its like.
pub fn session_name<'a>(call: &Function, names: &'a SessionNames) -> Result<Option<&'a str>> {
    let name = name_of(call);
    if !SESSION_NAMES.contains(&name.as_str()) {
        return Ok(None);
    }
    if !arguments_of(call).is_empty() || has_clauses(call) {
        return Err(Error::invalid(format!("{name} takes no arguments")));
    }
    Ok(Some(match name.rsplit('_').next() {
        Some("user") => &names.user,
        Some("schema") => &names.schema,
        _ => &names.catalog,
    }))
}

/// The model and the text, if it is a call of `embed`.
pub fn embedded(call: &Function) -> Result<Option<[Expr; 2]>> {
    if name_of(call) != EMBED {
        return Ok(None);
    }
    if let FunctionArguments::List(list) = &call.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(model)), FunctionArg::Unnamed(FunctionArgExpr::Expr(text))] =
            &list.args[..]
    {
        return Ok(Some([model.clone(), text.clone()]));
    }
    Err(Error::invalid("embed takes a model's name in quotes, and then a text"))
}

/// What the parentheses hold.
#[derive(Default)]
struct Contents {
    argument_count: usize,
    is_distinct: bool,
    has_null_treatment: bool,
    has_order: bool,
}

fn check_order(order: &mut [OrderByExpr]) -> Result<()> {
    for OrderByExpr { expr, options: _, with_fill } in order {
        refuse_any(&[(with_fill.is_some(), "WITH FILL")])?;
        // A number is a constant here, and DataFusion would take it for a position.
        if let Expr::Value(_) = expr {
            *expr = Expr::Nested(expr.clone().into());
        }
    }
    Ok(())
}

fn check_arguments(name: &str, list: &mut FunctionArgumentList) -> Result<Contents> {
    let FunctionArgumentList { duplicate_treatment, args, clauses } = list;
    let is_distinct = match duplicate_treatment {
        Some(DuplicateTreatment::Distinct) => true,
        Some(DuplicateTreatment::All) | None => false,
    };
    for argument in args.iter() {
        let (FunctionArg::Unnamed(value)
        | FunctionArg::Named { name: _, arg: value, operator: _ }
        | FunctionArg::ExprNamed { name: _, arg: value, operator: _ }) = argument;
        match value {
            FunctionArgExpr::Expr(_) => {}
            FunctionArgExpr::Wildcard if name == "count" && args.len() == 1 && !is_distinct => {}
            FunctionArgExpr::Wildcard
            | FunctionArgExpr::QualifiedWildcard(_)
            | FunctionArgExpr::WildcardWithOptions(_) => {
                return Err(Error::invalid("a star can be an argument only as count(*)"));
            }
        }
    }
    // DataFusion would take the list of keys for one key.
    let is_null =
        |argument: &FunctionArg| *argument == FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::value(Value::Null)));
    if name == "map" && args.len() == 2 && args.iter().any(is_null) {
        return Err(Error::invalid(
            "map takes a list of keys and a list of values; give NULL a type, or put it in a list",
        ));
    }
    let mut contents = Contents { argument_count: args.len(), is_distinct, ..Contents::default() };
    for clause in clauses {
        use FunctionArgumentClause as C;
        match clause {
            C::IgnoreOrRespectNulls(_) => contents.has_null_treatment = true,
            C::OrderBy(order) => {
                // For a percentile, DataFusion takes the key for the value.
                let is_value =
                    |key: &OrderByExpr| args[0] == FunctionArg::Unnamed(FunctionArgExpr::Expr(key.expr.clone()));
                if (name.contains("percentile") || name.contains("quantile"))
                    && args.len() > 1
                    && !order.iter().all(is_value)
                {
                    return Err(Error::invalid(format!("{name} can be ordered only by its own value")));
                }
                check_order(order)?;
                contents.has_order = true;
            }
            C::Limit(_) => return Err(unsupported("LIMIT among a function's arguments")),
            C::OnOverflow(_) => return Err(unsupported("ON OVERFLOW")),
            C::Having(_) => return Err(unsupported("HAVING among a function's arguments")),
            C::Separator(_) => return Err(unsupported("SEPARATOR (give it as the second argument)")),
            C::JsonNullClause(_) | C::JsonReturningClause(_) => {
                return Err(unsupported("this clause of a JSON function"));
            }
        }
    }
    Ok(contents)
}

fn check_offset(offset: &mut Expr, units: WindowFrameUnits) -> Result<()> {
    let is_interval = matches!(offset, Expr::Interval(_));
    let amount = match offset {
        Expr::Interval(interval) if units == WindowFrameUnits::Range => interval.value.as_mut(),
        other => other,
    };
    let Expr::Value(literal) = amount else {
        return Err(unsupported("a frame's offset that is not a literal (use a correlated subquery)"));
    };
    match (&mut literal.value, units) {
        // DataFusion reads an interval's amount only from a text.
        (Value::Number(digits, _), WindowFrameUnits::Range) if is_interval => {
            literal.value = Value::SingleQuotedString(std::mem::take(digits))
        }
        (Value::Number(..), WindowFrameUnits::Range) => {}
        (Value::SingleQuotedString(text), WindowFrameUnits::Range) if !text.trim().starts_with('-') => {}
        (Value::Number(digits, _), _) if digits.parse::<u64>().is_ok() => {
            *digits = digits.parse().unwrap_or(0).min(FARTHEST_ROW).to_string();
        }
        _ => {
            return Err(Error::invalid(
                "a frame's offset must be a count of rows, or for RANGE a number or an interval",
            ));
        }
    }
    Ok(())
}

fn check_window(over: &mut WindowType, windows: Option<&Windows>) -> Result<()> {
    windows.unwrap_or(&Windows::default()).write_out(over)?;
    let WindowType::WindowSpec(WindowSpec { window_name: _, partition_by: _, order_by, window_frame }) = over else {
        return Ok(());
    };
    check_order(order_by)?;
    let Some(WindowFrame { units, start_bound, end_bound }) = window_frame else { return Ok(()) };
    for bound in std::iter::once(start_bound).chain(end_bound) {
        match bound {
            WindowFrameBound::CurrentRow | WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => {}
            WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) => {
                check_offset(offset, *units)?
            }
        }
    }
    Ok(())
}

/// DataFusion has no order within a window's aggregate, so it travels as a key of the partition: see `windows`.
fn move_order(arguments: &mut FunctionArguments, over: &mut WindowType) {
    let (FunctionArguments::List(list), WindowType::WindowSpec(window)) = (arguments, over) else { return };
    let mut keys = Vec::new();
    list.clauses.retain(|clause| {
        let FunctionArgumentClause::OrderBy(order) = clause else { return true };
        for key in order {
            let is_descending = key.options.asc == Some(false);
            let flags = [is_descending, key.options.nulls_first.unwrap_or(is_descending)];
            keys.push(key.expr.clone());
            keys.extend(flags.map(|flag| Expr::value(Value::Boolean(flag))));
        }
        false
    });
    window.partition_by.push(Expr::Function(sql::call(marked_name(FRAME_ORDER), keys)));
}

/// Whether its result is a count or a position, which is a `BIGINT` here.
pub fn is_count(call: &Function, functions: &Functions) -> bool {
    let name = name_of(call);
    COUNTS.contains(&functions.scalar(&name).as_ref().map_or(name.as_str(), |function| function.name()))
}

/// DataFusion names a call of an alias after its whole text, and so doubles the text at each level of nesting.
pub fn resolve_alias(call: &mut Function, functions: &Functions) {
    if let Some(function) = functions.scalar(&name_of(call)) {
        call.name = vec![Ident::new(function.name())].into();
    }
}

/// Whether the call is an aggregate function's, without a window. It also writes a named window out.
pub fn check(call: &mut Function, functions: &Functions, windows: Option<&Windows>) -> Result<bool> {
    let name = name_of(call);
    let Function { name: written, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } =
        call;
    refuse_any(&[(*parameters != FunctionArguments::None, "a second list of arguments")])?;
    let contents = match args {
        FunctionArguments::None => Contents::default(),
        FunctionArguments::Subquery(_) => {
            return Err(unsupported(format_args!("{name} of a query without parentheses of its own")));
        }
        FunctionArguments::List(list) => check_arguments(&name, list)?,
    };
    if name.starts_with('_') && mark_of(written).is_none() {
        return Err(functions.not_found(&name));
    }
    let mut kind = functions.kind(&name, over.is_some())?;
    *written = vec![Ident::new(&name)].into();
    check_order(within_group)?;
    if let Some(over) = over {
        check_window(over, windows)?;
        if contents.has_order && functions.aggregate(&name).is_some() {
            refuse_any(&[(
                contents.is_distinct,
                "DISTINCT together with ORDER BY in a window (sort its list instead)",
            )])?;
            move_order(args, over);
            kind = FunctionKind::Aggregate;
        }
    }
    if contents.argument_count == 0 && SKIP_NULLS.contains(&name.as_str()) {
        return Err(Error::invalid(format!("{name} needs an argument")));
    }

    let is_aggregate = kind == FunctionKind::Aggregate;
    let has_null_treatment = contents.has_null_treatment || null_treatment.is_some();
    let misfits = [
        (contents.is_distinct && !is_aggregate, "DISTINCT"),
        (filter.is_some() && !is_aggregate, "FILTER"),
        (contents.has_order && !is_aggregate, "ORDER BY"),
        (!within_group.is_empty() && !is_aggregate, "WITHIN GROUP"),
        (over.is_some() && kind == FunctionKind::Scalar, "OVER"),
        (has_null_treatment && !SKIP_NULLS.contains(&name.as_str()), "IGNORE NULLS or RESPECT NULLS"),
    ];
    match misfits.iter().find(|(is_present, _)| *is_present) {
        Some((_, clause)) => Err(Error::invalid(format!("{name} takes no {clause}"))),
        None => Ok(is_aggregate && over.is_none()),
    }
}
