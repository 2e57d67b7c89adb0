//! Expressions in Lance's dialect, as the LanceDB clients send them. Where ours differs, they are rewritten to mean the same.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, DataType as Sql, Expr, FunctionArg, FunctionArgExpr};

use super::Context;
use crate::error::Result;
use crate::sql::{self, Limits};

fn taken(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(ast::Value::Null))
}

fn cast(expr: &mut Expr, data_type: Sql) {
    *expr = Expr::Cast { kind: ast::CastKind::Cast, expr: taken(expr).into(), data_type, array: false, format: None };
}

/// The digits of a number, with or without a sign.
fn digits(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => Some(digits),
        Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => digits(expr),
        _ => None,
    }
}

fn is_named(call: &ast::Function, name: &str) -> bool {
    call.name.to_string().eq_ignore_ascii_case(name)
}

/// To Lance, a match is a condition.
fn as_condition(expr: &mut Expr) {
    match expr {
        Expr::Nested(inner) => as_condition(inner),
        Expr::Function(call) if is_named(call, "regexp_match") => *expr = Expr::IsNotNull(taken(expr).into()),
        _ => {}
    }
}

fn is_whole(data_type: &Sql) -> bool {
    data_type.to_string().split(['(', ' ']).next().is_some_and(|name| name.ends_with("INT") || name == "INTEGER")
}

struct Rewriter<'a> {
    context: &'a Context<'a>,
    columns: &'a SchemaRef,
}

impl Rewriter<'_> {
    /// None if it has a mistake, which planning reports.
    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        let value = self.context.expression(expr, self.columns, |_| None).ok()?;
        value.get_type(&DFSchema::try_from(self.columns.clone()).ok()?).ok()
    }

    fn has_fractions(&self, expr: &Expr) -> bool {
        self.type_of(expr).is_some_and(|own| own.is_floating() || own.is_decimal())
    }

    /// A number takes the type of the column that it stands beside.
    fn fit<'e>(&self, column: &Expr, values: impl IntoIterator<Item = &'e mut Expr>, is_arithmetic: bool) {
        let mut numbers = values.into_iter().filter(|value| digits(value).is_some()).peekable();
        let is_column =
            matches!(column, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::CompoundFieldAccess { .. });
        let Some(own) = (is_column && numbers.peek().is_some()).then(|| self.type_of(column)).flatten() else { return };
        for number in numbers {
            let whole = digits(number).and_then(|digits| digits.parse::<i64>().ok());
            let fits = |most: i64| is_arithmetic && whole.is_some_and(|whole| whole <= most);
            match own {
                DataType::Float32 => cast(number, Sql::Real),
                DataType::Int32 if fits(i32::MAX.into()) => cast(number, Sql::Int(None)),
                DataType::Int16 if fits(i16::MAX.into()) => cast(number, Sql::SmallInt(None)),
                DataType::Int8 if fits(i8::MAX.into()) => cast(number, Sql::TinyInt(None)),
                _ => {}
            }
        }
    }

    fn rewrite(&self, expr: &mut Expr) {
        use BinaryOperator as B;
        match expr {
            Expr::BinaryOp { left, op: B::And | B::Or, right } => {
                [left, right].into_iter().for_each(|side| as_condition(side))
            }
            Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => as_condition(expr),
            Expr::BinaryOp { left, op, right } => {
                let is_arithmetic = matches!(op, B::Plus | B::Minus | B::Multiply | B::Divide | B::Modulo);
                self.fit(left, [right.as_mut()], is_arithmetic);
                self.fit(right, [left.as_mut()], is_arithmetic);
            }
            Expr::InList { expr, list, .. } => self.fit(expr, list, false),
            Expr::Between { expr, low, high, .. } => self.fit(expr, [low.as_mut(), high.as_mut()], false),
            // Lance cuts a fraction off, where we would round it.
            Expr::Cast { expr, data_type, .. } if is_whole(data_type) && self.has_fractions(expr) => {
                **expr = Expr::Function(sql::call(ast::Ident::new("trunc"), vec![taken(expr)]));
            }
            Expr::Function(call) if is_named(call, "is_valid") => {
                if let ast::FunctionArguments::List(list) = &mut call.args
                    && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(value))] = &mut list.args[..]
                {
                    *expr = Expr::IsNotNull(taken(value).into());
                }
            }
            _ => {}
        }
    }
}

impl Context<'_> {
    fn rewritten(&self, text: &str, columns: &SchemaRef, limits: Limits) -> Result<Expr> {
        let mut expr = sql::parse_lance(text, limits)?;
        let rewriter = Rewriter { context: self, columns };
        let _: ControlFlow<()> = ast::visit_expressions_mut(&mut expr, |part| {
            rewriter.rewrite(part);
            ControlFlow::Continue(())
        });
        Ok(expr)
    }

    /// A value that one row of `columns` gives.
    pub fn lance_value(&self, text: &str, columns: &SchemaRef, limits: Limits) -> Result<Expr> {
        let value = self.rewritten(text, columns, limits)?;
        self.expression(&value, columns, |_| None).map(|_| value)
    }

    /// Whoever plans it checks its names and its type.
    pub fn lance_condition(&self, text: &str, columns: &SchemaRef, limits: Limits) -> Result<Expr> {
        let mut test = self.rewritten(text, columns, limits)?;
        as_condition(&mut test);
        Ok(test)
    }
}
