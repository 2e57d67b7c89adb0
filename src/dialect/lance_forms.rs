//! Expressions in Lance's dialect, as the LanceDB clients send them. Where ours differs, they are rewritten to mean the same.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, DataType as Sql, Expr, FunctionArg, FunctionArgExpr};

use super::Context;
use crate::error::Result;
use crate::model::time::Written;
use crate::model::types::children;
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
        Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } | Expr::Nested(expr) => digits(expr),
        _ => None,
    }
}

fn is_arithmetic(op: &BinaryOperator) -> bool {
    use BinaryOperator as B;
    matches!(op, B::Plus | B::Minus | B::Multiply | B::Divide | B::Modulo)
}

fn unnested(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr { unnested(inner) } else { expr }
}

/// Whether it is made of numbers alone.
fn is_number(expr: &Expr) -> bool {
    match unnested(expr) {
        Expr::BinaryOp { left, op, right } => is_arithmetic(op) && is_number(left) && is_number(right),
        other => digits(other).is_some(),
    }
}

/// The text of `'...'`, or of `timestamp '...'`.
fn written(expr: &Expr) -> Option<String> {
    match unnested(expr) {
        Expr::Value(value) | Expr::TypedString(ast::TypedString { value, data_type: Sql::Timestamp(..), .. }) => {
            value.value.clone().into_string()
        }
        _ => None,
    }
}

fn at_time_zone(expr: &mut Expr, zone: &str) {
    let time_zone = Expr::value(ast::Value::SingleQuotedString(zone.into())).into();
    *expr = Expr::AtTimeZone { timestamp: taken(expr).into(), time_zone };
}

/// A time that is written without an offset is on the clock of the column that it stands beside, or goes to.
pub fn in_zone_of(column: &DataType, value: &mut Expr) {
    if let DataType::Timestamp(_, Some(zone)) = column
        && let Some(text) = written(value).filter(|text| matches!(Written::parse(text), Some(Written::Local(_))))
    {
        *value = Expr::value(ast::Value::SingleQuotedString(text));
        cast(value, Sql::Timestamp(Some(9), ast::TimezoneInfo::None));
        at_time_zone(value, zone);
    }
}

/// A number takes the type of the column that it stands beside.
fn fit_number(column: &DataType, number: &mut Expr, is_arithmetic: bool) {
    if let (Expr::Array(list), [item]) = (&mut *number, children(column)) {
        return list.elem.iter_mut().for_each(|each| fit_number(item.data_type(), each, is_arithmetic));
    }
    if !is_number(number) {
        return;
    }
    match number {
        Expr::Nested(inner) => return fit_number(column, inner, is_arithmetic),
        Expr::BinaryOp { left, right, .. } => {
            return [left, right].into_iter().for_each(|side| fit_number(column, side, is_arithmetic));
        }
        _ => {}
    }
    let is_negative = matches!(number, Expr::UnaryOp { .. });
    let whole = digits(number).and_then(|digits| digits.parse::<u64>().ok());
    let fits = |most: u64| is_arithmetic && whole.is_some_and(|whole| whole <= most);
    let to = match column {
        DataType::Float32 => Sql::Real,
        DataType::Float16 => Sql::Custom(vec![ast::Ident::new("FLOAT16")].into(), Vec::new()),
        DataType::Int32 if fits(i32::MAX as u64) => Sql::Int(None),
        DataType::Int16 if fits(i16::MAX as u64) => Sql::SmallInt(None),
        DataType::Int8 if fits(i8::MAX as u64) => Sql::TinyInt(None),
        DataType::UInt64 if !is_negative && fits(u64::MAX) => Sql::UInt64,
        DataType::UInt32 if !is_negative && fits(u32::MAX.into()) => Sql::UInt32,
        DataType::UInt16 if !is_negative && fits(u16::MAX.into()) => Sql::UInt16,
        DataType::UInt8 if !is_negative && fits(u8::MAX.into()) => Sql::UInt8,
        _ => return,
    };
    cast(number, to);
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

    /// Fits the constants among `values` to the column.
    fn fit<'e>(&self, column: &Expr, values: impl IntoIterator<Item = &'e mut Expr>, is_arithmetic: bool) {
        use Expr as E;
        let is_constant =
            |value: &&mut Expr| is_number(value) || written(value).is_some() || matches!(value, E::Array(_));
        let is_column =
            matches!(unnested(column), E::Identifier(_) | E::CompoundIdentifier(_) | E::CompoundFieldAccess { .. });
        let mut constants = values.into_iter().filter(|value| is_column && is_constant(value)).peekable();
        let Some(own) = constants.peek().and_then(|_| self.type_of(column)) else { return };
        for constant in constants {
            fit_number(&own, constant, is_arithmetic);
            in_zone_of(&own, constant);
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
                let is_arithmetic = is_arithmetic(op);
                self.fit(left, [right.as_mut()], is_arithmetic);
                self.fit(right, [left.as_mut()], is_arithmetic);
            }
            Expr::InList { expr, list, .. } => self.fit(expr, list, false),
            Expr::Between { expr, low, high, .. } => self.fit(expr, [low.as_mut(), high.as_mut()], false),
            // Lance cuts a fraction off, where we would round it.
            Expr::Cast { expr, data_type, .. } if is_whole(data_type) && self.has_fractions(expr) => {
                **expr = Expr::Function(sql::call(ast::Ident::new("trunc"), vec![taken(expr)]));
            }
            Expr::Cast { expr, data_type: Sql::Date, .. } => {
                if let Some(DataType::Timestamp(_, Some(zone))) = self.type_of(expr) {
                    at_time_zone(expr, &zone);
                }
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
