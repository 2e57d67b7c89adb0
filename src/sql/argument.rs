//! A value in our own syntax: a selector, a window bound, a search argument or a property.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, UnaryOperator};
use serde_json::Value;

use crate::error::{Error, Result};

/// A value as it is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Value(Value),
    /// From 0.
    Parameter(usize),
    /// Anything else, for the planner to evaluate.
    Computed(Box<Expr>),
    /// Only a search's query vector.
    Query(Box<ast::Query>),
}

/// An argument with no key is given by position.
pub type ArgumentList = Vec<(Option<String>, Argument)>;

/// Which parameter, from 0, the placeholder `$n` stands for.
pub fn parameter_index(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

impl Argument {
    pub fn new(expr: Expr) -> Result<Self> {
        if let Some(value) = literal(&expr) {
            return Ok(Self::Value(value));
        }
        if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = &expr
            && let Some(index) = parameter_index(name)
        {
            return Ok(Self::Parameter(index));
        }
        if super::has_subquery(&expr) {
            return Err(Error::invalid(
                "an argument cannot be a subquery, but for a whole query vector; bind its value as a parameter",
            ));
        }
        Ok(Self::Computed(expr.into()))
    }

    /// The expression, if it names a column and so is no constant.
    pub fn on_columns(&self) -> Option<&Expr> {
        let Self::Computed(expr) = self else { return None };
        let look = |part: &Expr| match part {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        ast::visit_expressions(expr, look).is_break().then_some(expr)
    }
}

/// Names count as text, since `"key"="value"` is how properties are written.
fn literal(expr: &Expr) -> Option<Value> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone().into()),
        Expr::CompoundIdentifier(parts) => {
            Some(parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(".").into())
        }
        Expr::TypedString(typed) => typed.value.value.clone().into_string().map(Value::from),
        Expr::Array(array) => array.elem.iter().map(literal).collect(),
        Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => match expr.as_ref() {
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                Some(number(&format!("{op}{digits}")))
            }
            _ => None,
        },
        Expr::Value(value) => match &value.value {
            ast::Value::Number(digits, _) => Some(number(digits)),
            ast::Value::Boolean(flag) => Some((*flag).into()),
            ast::Value::Null => Some(Value::Null),
            other => other.clone().into_string().map(Value::from),
        },
        _ => None,
    }
}

/// What no JSON number holds exactly enough stays text, so that an error can quote it.
fn number(text: &str) -> Value {
    let float = || text.parse().ok().filter(|_| text.contains(['.', 'e', 'E'])).and_then(serde_json::Number::from_f64);
    text.parse::<i64>().map(Value::from).unwrap_or_else(|_| float().map_or_else(|| text.into(), Value::Number))
}
