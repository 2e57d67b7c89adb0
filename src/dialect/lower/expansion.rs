//! Writes out the calls and operators that are short for others: see `functions/short_forms.txt`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, Interval, UnaryOperator, Value,
    helpers::attached_token::AttachedToken, visit_expressions_mut,
};

use super::calls::name_of;
use super::syntax::{arguments_of, has_clauses, value_of};
use super::unsupported;
use crate::dialect::functions::{Form, Functions, LIST_AGGREGATES, STRUCT_PACK, ShortForm};
use crate::error::{Error, Result};
use crate::sql::{self, mark_of, marked_name};

fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Function(sql::call(if name.starts_with('_') { marked_name(name) } else { Ident::new(name) }, arguments))
}

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: value.into(), data_type, array: false, format: None }
}

fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

fn argument(value: Expr) -> FunctionArg {
    FunctionArg::Unnamed(value.into())
}

fn list_of(call: &mut Function) -> Result<&mut FunctionArgumentList> {
    match &mut call.args {
        FunctionArguments::List(list) => Ok(list),
        _ => Err(Error::invalid(format!("{} needs its arguments in parentheses", call.name))),
    }
}

fn renamed(mut call: Function, name: &str) -> Expr {
    call.name = vec![Ident::new(name)].into();
    Expr::Function(call)
}

/// What the expression stands for, if it is short for another. That may be short for yet another.
pub fn expanded(expr: &Expr, functions: &Functions) -> Result<Option<Expr>> {
    match expr {
        Expr::BinaryOp { left, op, right } => {
            let name = match op {
                BinaryOperator::Arrow => "json_extract_path",
                BinaryOperator::LongArrow => "json_extract_string",
                BinaryOperator::HashArrow => "_json_at_keys",
                BinaryOperator::HashLongArrow => "_json_text_at_keys",
                BinaryOperator::DuckIntegerDivide => "divide",
                _ => return Ok(None),
            };
            Ok(Some(call(name, vec![left.as_ref().clone(), right.as_ref().clone()])))
        }
        Expr::Cast { kind, expr, data_type: DataType::Uuid, .. } => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            Ok(Some(call(if is_try { "_uuid_or_null" } else { "_uuid" }, vec![expr.as_ref().clone()])))
        }
        Expr::Interval(interval) => computed_interval(interval),
        Expr::Function(written) if mark_of(&written.name).is_none() => expanded_call(written, functions),
        _ => Ok(None),
    }
}

/// `INTERVAL (n) DAY`
fn computed_interval(interval: &Interval) -> Result<Option<Expr>> {
    let mut amount = interval.value.as_ref();
    while let Expr::UnaryOp { op: UnaryOperator::Plus | UnaryOperator::Minus, expr } = amount {
        amount = expr;
    }
    if matches!(amount, Expr::Value(amount) if matches!(amount.value, Value::Number(_, false) | Value::SingleQuotedString(_)))
    {
        return Ok(None);
    }
    let amount = interval.value.as_ref().clone();
    let Some(unit) = interval.leading_field.as_ref().map(|unit| unit.to_string().to_lowercase()) else {
        return Ok(Some(cast(amount, DataType::Interval { fields: None, precision: None })));
    };
    let plural = match unit.trim_end_matches('s') {
        "century" => "centuries".into(),
        "millennium" | "millenium" => "millennia".into(),
        other => format!("{other}s"),
    };
    let number = cast(amount, DataType::DoublePrecision);
    Ok(Some(call(&format!("to_{plural}"), vec![number])))
}

/// A JSON pointer, or a path with `[#-1]`.
fn is_step_from_end_or_pointer(path: &Expr) -> bool {
    let Expr::Value(literal) = path else { return false };
    matches!(&literal.value, Value::SingleQuotedString(path) if path.starts_with('/') || path.contains("[#"))
}

/// The `n` of `max(x, n)`.
fn check_count_of_values(name: &str, count: Option<&Expr>) -> Result<()> {
    let is_wrong = match count {
        Some(Expr::UnaryOp { op: UnaryOperator::Minus, .. }) => true,
        Some(Expr::Value(literal)) => matches!(&literal.value, Value::Number(digits, _) if digits == "0"),
        _ => false,
    };
    if is_wrong { Err(Error::invalid(format!("{name} takes a number of values above 0"))) } else { Ok(()) }
}

fn expanded_call(written: &Function, functions: &Functions) -> Result<Option<Expr>> {
    let name = name_of(written);
    let has_list_of_shares = matches!(arguments_of(written).last().and_then(value_of), Some(Expr::Array(_)));
    match name.as_str() {
        _ if LIST_AGGREGATES.contains(&name.as_str()) => return named_list_function(written.clone()).map(Some),
        // Lance's own function stays for wildcards and filters.
        "json_extract" if arguments_of(written).get(1).and_then(value_of).is_some_and(is_step_from_end_or_pointer) => {
            return Ok(Some(renamed(written.clone(), "json_extract_path")));
        }
        "max" | "min" | "arg_max" | "arg_min"
            if arguments_of(written).len() == 2 + usize::from(name.starts_with("arg")) =>
        {
            check_count_of_values(&name, arguments_of(written).last().and_then(value_of))?;
        }
        STRUCT_PACK => return packed(written.clone()).map(Some),
        _ if has_list_of_shares && (name.contains("quantile") || name.contains("percentile")) => {
            return each_share(written.clone()).map(Some);
        }
        "mode" | "percentile_disc" | "string_agg" | "listagg" if !written.within_group.is_empty() => {
            return without_within_group(written.clone(), &name).map(Some);
        }
        _ => {}
    }
    let forms = match functions.short_form(&name) {
        None => return Ok(None),
        Some(ShortForm::Alias(other)) => return Ok(Some(renamed(written.clone(), other))),
        Some(ShortForm::Forms(forms)) => forms,
    };
    let count = arguments_of(written).len();
    let fits = |form: &&Form| form.parameters.len() == count && (!form.is_for_window || written.over.is_some());
    match forms.iter().rfind(fits) {
        Some(form) => filled(form, written, functions).map(Some),
        None if functions.kind(&name, false).is_ok() => Ok(None),
        None => {
            let mut counts: Vec<_> = forms.iter().map(|form| form.parameters.len().to_string()).collect();
            counts.dedup();
            let noun = if counts == ["1"] { "argument" } else { "arguments" };
            Err(Error::invalid(format!("{name} takes {} {noun}, not {count}", counts.join(" or "))))
        }
    }
}

/// Gives an aggregate function within a form the clauses that its call was written with.
fn add_clauses(inner: &mut Function, written: &Function) {
    inner.over = written.over.clone();
    inner.null_treatment = inner.null_treatment.or(written.null_treatment);
    let tests = written.filter.clone().into_iter().chain(inner.filter.take());
    inner.filter = tests.reduce(|left, right| Expr::BinaryOp { left, op: BinaryOperator::And, right }.into());
    let (FunctionArguments::List(own), FunctionArguments::List(given)) = (&mut inner.args, &written.args) else {
        return;
    };
    own.duplicate_treatment = given.duplicate_treatment;
    for clause in &given.clauses {
        match (own.clauses.first_mut(), clause) {
            (Some(FunctionArgumentClause::OrderBy(first)), FunctionArgumentClause::OrderBy(later)) => {
                first.extend(later.iter().cloned());
            }
            _ => own.clauses.push(clause.clone()),
        }
    }
}

fn filled(form: &Form, written: &Function, functions: &Functions) -> Result<Expr> {
    let name = name_of(written);
    let values: Option<Vec<_>> = arguments_of(written).iter().map(value_of).collect();
    let values = values.ok_or_else(|| Error::invalid(format!("{name} takes values, by position")))?;
    let has_other_syntax =
        written.parameters != FunctionArguments::None || matches!(written.args, FunctionArguments::Subquery(_));
    if has_other_syntax || !written.within_group.is_empty() || (has_clauses(written) && !functions.is_aggregate(&name))
    {
        return Err(Error::invalid(format!("{name} takes no such clause")));
    }
    let mut body = form.body.clone();
    // Parts are visited before the whole, so what is put in here is never visited.
    let _: ControlFlow<()> = visit_expressions_mut(&mut body, |part| {
        match part {
            Expr::Identifier(word) => {
                let position = form.parameters.iter().position(|parameter| *parameter == word.value);
                position.into_iter().for_each(|position| *part = values[position].clone());
            }
            Expr::Function(inner) if functions.is_aggregate(&name_of(inner)) => add_clauses(inner, written),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    Ok(body)
}

/// `list_aggregate(list, 'sum')` is `list_sum(list)`.
fn named_list_function(mut call: Function) -> Result<Expr> {
    let arguments = &mut list_of(&mut call)?.args;
    let name = match arguments.get(1).and_then(value_of) {
        Some(Expr::Value(name)) => name.clone().into_string(),
        _ => None,
    };
    let name = name.filter(|name| !name.starts_with("aggr"));
    let name = name.ok_or_else(|| Error::invalid("list_aggregate takes a list, and a function's name in quotes"))?;
    arguments.remove(1);
    Ok(renamed(call, &format!("list_{name}")))
}

/// `struct_pack(a := 1, b)`
fn packed(mut call: Function) -> Result<Expr> {
    let arguments = &mut list_of(&mut call)?.args;
    for field in std::mem::take(arguments) {
        let (name, value) = match &field {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value @ Expr::Identifier(name))) => (name, value),
            _ => return Err(Error::invalid("struct_pack takes fields as name := value")),
        };
        arguments.extend([text(&name.value), value.clone()].map(argument));
    }
    Ok(renamed(call, "named_struct"))
}

/// `quantile(x, [0.25, 0.75])` gives a list.
fn each_share(mut call: Function) -> Result<Expr> {
    let last = list_of(&mut call)?.args.pop();
    let Some(Expr::Array(shares)) = last.as_ref().and_then(value_of) else { return Err(unsupported("this quantile")) };
    let mut items = Vec::new();
    for share in &shares.elem {
        let mut one = call.clone();
        list_of(&mut one)?.args.push(argument(share.clone()));
        items.push(Expr::Function(one));
    }
    let first = items.first().cloned().ok_or_else(|| Error::invalid("the list of quantiles is empty"))?;
    let result = Expr::Array(Array { elem: items, named: false });
    Ok(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition: Expr::IsNotNull(first.into()), result }],
        else_result: None,
    })
}

/// The key of `WITHIN GROUP` is the value of `mode` and `percentile_disc`, and the order of `string_agg`.
fn without_within_group(mut call: Function, name: &str) -> Result<Expr> {
    let keys = std::mem::take(&mut call.within_group);
    let list = list_of(&mut call)?;
    match (name, &keys[..]) {
        ("string_agg" | "listagg", _) => list.clauses.push(FunctionArgumentClause::OrderBy(keys)),
        (_, [key]) => {
            // A negative share counts from the greatest value.
            if let (Some(false), Some(share)) = (key.options.asc, list.args.first().and_then(value_of)) {
                let share = cast(share.clone(), DataType::DoublePrecision).into();
                list.args[0] = argument(Expr::UnaryOp { op: UnaryOperator::Minus, expr: share });
            }
            list.args.insert(0, argument(key.expr.clone()));
        }
        _ => return Err(Error::invalid(format!("{name} takes one key in WITHIN GROUP"))),
    }
    Ok(Expr::Function(call))
}

/// `text[place]` or `text[first:last]`
pub fn text_slice(text: Expr, first: Expr, last: Expr) -> Expr {
    call("_text_slice", vec![text, first, last])
}
