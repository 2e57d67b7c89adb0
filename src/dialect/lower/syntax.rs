//! Which forms of expression the dialect has. The others are refused here, in the user's own words.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Interval, UnaryOperator, Value,
};

use super::{refuse_any, unsupported};
use crate::error::{Error, Result};
use crate::model::Path;
use crate::sql::{OWN_OPERATORS, name_of};

pub fn path_in(expr: &Expr) -> Option<Path> {
    match expr {
        Expr::Identifier(name) => Some(vec![name_of(name)]),
        Expr::CompoundIdentifier(parts) => Some(parts.iter().map(name_of).collect()),
        _ => None,
    }
}

pub fn value_of(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument { Some(value) } else { None }
}

pub fn arguments_of(call: &Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &call.args { &list.args } else { &[] }
}

pub fn has_clauses(call: &Function) -> bool {
    let has_inner = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    has_inner || call.filter.is_some() || call.over.is_some() || call.null_treatment.is_some()
}

/// Looks at the expression's own fields, not at those of its parts.
pub fn check(expr: &mut Expr) -> Result<()> {
    use Expr as E;
    match expr {
        E::Identifier(_) | E::CompoundIdentifier(_) | E::Nested(_) | E::Function(_) | E::Subquery(_) => Ok(()),
        E::IsTrue(_) | E::IsNotTrue(_) | E::IsFalse(_) | E::IsNotFalse(_) | E::IsUnknown(_) | E::IsNotUnknown(_) => {
            Ok(())
        }
        E::IsNull(_) | E::IsNotNull(_) | E::IsDistinctFrom(..) | E::IsNotDistinctFrom(..) => Ok(()),
        E::Dictionary(_) | E::Map(_) | E::Array(_) | E::TypedString(_) => Ok(()),
        E::InList { expr: _, list: _, negated: _ }
        | E::InSubquery { expr: _, subquery: _, negated: _ }
        | E::Exists { subquery: _, negated: _ }
        | E::Between { expr: _, negated: _, low: _, high: _ }
        | E::AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | E::AllOp { left: _, compare_op: _, right: _ }
        | E::SimilarTo { negated: _, expr: _, pattern: _, escape_char: _ }
        | E::Extract { field: _, syntax: _, expr: _ }
        | E::Position { expr: _, r#in: _ }
        | E::Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | E::Named { expr: _, name: _ }
        | E::Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ } => Ok(()),
        E::Substring { expr: _, substring_from, substring_for, special: _, shorthand: _ } => refuse_any(&[(
            substring_from.is_none() && substring_for.is_none(),
            "SUBSTRING without a start or a length",
        )]),
        E::CompoundFieldAccess { root: _, access_chain: _ } => Ok(()),
        E::Tuple(values) => refuse_any(&[(values.is_empty(), "an empty row")]),
        E::Struct { values: _, fields } => refuse_any(&[(!fields.is_empty(), "STRUCT with a list of types")]),
        E::Like { any, negated: _, expr: _, pattern: _, escape_char: _ }
        | E::ILike { any, negated: _, expr: _, pattern: _, escape_char: _ } => {
            refuse_any(&[(*any, "LIKE ANY (join the tests with OR)")])
        }
        E::Cast { kind: _, expr: _, data_type: _, array, format } => {
            refuse_any(&[(*array, "ARRAY after a cast's type"), (format.is_some(), "FORMAT in a cast")])
        }
        E::AtTimeZone { timestamp, time_zone } => {
            // DataFusion takes an operator here for a bug of its own.
            if let E::BinaryOp { .. } = **timestamp {
                **timestamp = E::Nested(timestamp.clone());
            }
            let is_text = matches!(&**time_zone, E::Value(zone) if matches!(zone.value, Value::SingleQuotedString(_)));
            refuse_any(&[(!is_text, "AT TIME ZONE with anything but a zone in quotes")])
        }
        E::Ceil { expr: _, field } | E::Floor { expr: _, field } => {
            let is_plain = *field == CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
            refuse_any(&[(!is_plain, "CEIL or FLOOR with a unit or a scale")])
        }
        E::Trim { trim_where: _, trim_what: _, expr: _, trim_characters } => {
            refuse_any(&[(trim_characters.as_ref().is_some_and(|all| all.len() > 1), "TRIM with three arguments")])
        }
        E::BinaryOp { left: _, op, right: _ } => check_operator(op),
        E::UnaryOp { op: UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not, expr: _ } => Ok(()),
        E::UnaryOp { op, expr: _ } => Err(unsupported(format_args!("the operator {op}"))),
        E::Value(value) => check_value(&mut value.value),
        E::Interval(interval) => check_interval(interval),
        E::Collate { .. } => Err(unsupported("COLLATE (text is compared by its bytes; use lower or strip_accents)")),
        E::JsonAccess { .. } => Err(unsupported("a path after a colon")),
        E::IsNormalized { .. } => Err(unsupported("IS NORMALIZED")),
        E::InUnnest { .. } => Err(unsupported("IN UNNEST (use = ANY)")),
        E::RLike { .. } => Err(unsupported("RLIKE or REGEXP (use ~ or regexp_like)")),
        E::Convert { .. } => Err(unsupported("CONVERT (use CAST)")),
        E::Prefixed { .. } => Err(unsupported("a character set before a text")),
        E::MatchAgainst { .. } => Err(unsupported("MATCH ... AGAINST (use full_text_search)")),
        E::OuterJoin(_) => Err(unsupported("(+) (use LEFT JOIN)")),
        E::Prior(_) => Err(unsupported("PRIOR")),
        E::Lambda(_) => Err(unsupported("a lambda here")),
        E::MemberOf(_) => Err(unsupported("MEMBER OF")),
        E::GroupingSets(_) | E::Cube(_) | E::Rollup(_) => {
            Err(Error::invalid("ROLLUP, CUBE and GROUPING SETS can stand only as items of GROUP BY"))
        }
        E::Wildcard(_) | E::QualifiedWildcard(..) => Err(Error::invalid("* can stand only in a select list")),
    }
}

fn check_operator(op: &BinaryOperator) -> Result<()> {
    use BinaryOperator as Op;
    match op {
        Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::StringConcat => Ok(()),
        Op::Gt | Op::Lt | Op::GtEq | Op::LtEq | Op::Eq | Op::NotEq | Op::Spaceship | Op::And | Op::Or => Ok(()),
        Op::BitwiseOr | Op::BitwiseAnd | Op::BitwiseXor | Op::PGBitwiseXor | Op::Xor => Ok(()),
        Op::PGBitwiseShiftLeft | Op::PGBitwiseShiftRight | Op::AtArrow | Op::ArrowAt => Ok(()),
        Op::PGRegexMatch | Op::PGRegexIMatch | Op::PGRegexNotMatch | Op::PGRegexNotIMatch => Ok(()),
        Op::PGLikeMatch | Op::PGILikeMatch | Op::PGNotLikeMatch | Op::PGNotILikeMatch => Ok(()),
        Op::Arrow | Op::LongArrow | Op::HashArrow | Op::HashLongArrow | Op::DuckIntegerDivide => Ok(()),
        Op::Custom(name) if OWN_OPERATORS.contains(&name.as_str()) => Ok(()),
        other => Err(unsupported(format_args!("the operator {other}"))),
    }
}

fn check_value(value: &mut Value) -> Result<()> {
    match value {
        Value::Number(..) | Value::Boolean(_) | Value::Null | Value::Placeholder(_) | Value::HexStringLiteral(_) => {}
        Value::SingleQuotedString(_) | Value::DollarQuotedString(_) | Value::EscapedStringLiteral(_) => {}
        Value::DoubleQuotedString(text) | Value::NationalStringLiteral(text) | Value::UnicodeStringLiteral(text) => {
            *value = Value::SingleQuotedString(std::mem::take(text));
        }
        _ => return Err(unsupported("this kind of quoted text")),
    }
    Ok(())
}

fn check_interval(interval: &Interval) -> Result<()> {
    let Interval { value: _, leading_field: _, leading_precision, last_field, fractional_seconds_precision } = interval;
    refuse_any(&[
        (last_field.is_some(), "INTERVAL with a range of units"),
        (leading_precision.is_some() || fractional_seconds_precision.is_some(), "INTERVAL with a precision"),
    ])
}
