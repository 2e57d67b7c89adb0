//! Reads the condition of a row policy.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::{Limits, parse_filter};
use crate::error::{Error, Result};

const LIMITS: Limits = Limits { sql_bytes: 64 << 10, nesting: 32 };

/// A condition whose calls of `claim` have become placeholders, so that a claim is only ever a value.
pub struct RowCondition {
    pub test: Expr,
    /// The name of the claim for each placeholder.
    pub claims: Vec<String>,
}

fn only_text(arguments: &FunctionArguments) -> Option<String> {
    let FunctionArguments::List(list) = arguments else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(name)))] = &list.args[..] else { return None };
    name.value.clone().into_string()
}

impl RowCondition {
    pub fn parse(text: &str) -> Result<Self> {
        let mut test = parse_filter(text, 0, LIMITS)?;
        let mut claims = Vec::new();
        let lifted = ast::visit_expressions_mut(&mut test, |part| {
            if let Expr::Function(call) = part
                && call.name.to_string().eq_ignore_ascii_case("claim")
            {
                let Some(name) = only_text(&call.args) else { return ControlFlow::Break(()) };
                claims.push(name);
                *part = Expr::value(ast::Value::Placeholder(format!("${}", claims.len())));
            }
            ControlFlow::Continue(())
        });
        if lifted.is_break() {
            return Err(Error::syntax("claim takes one name in single quotes, as in claim('tenant')"));
        }
        Ok(Self { test, claims })
    }
}
