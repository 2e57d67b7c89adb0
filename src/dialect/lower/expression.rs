//! Turns an expression's syntax into DataFusion's expression.
//!
//! Each name and each subquery is resolved here, and hidden behind a slot: a made-up column of the right type.
//! DataFusion plans what is left, and the slots are then filled. So it never has a name to look up.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, Subquery, lit};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, BinaryOperator, Ident, Subscript, VisitMut, VisitorMut};

use super::nodes::{check_row_wise, has_aggregate, has_window};
use super::{Lowering, calls, expansion, make_exact, syntax, unsupported};
use crate::dialect::functions::embedding_by;
use crate::dialect::names::{
    Attribute, Names, Output, Outputs, Precedence, Reference, Scope, SourceName, Visibility, field_of,
};
use crate::dialect::rules::{self, Position};
use crate::dialect::size;
use crate::dialect::subqueries::as_subquery;
use crate::error::{Error, Kind, Result};
use crate::model::Name;
use crate::sql::{name_of, parameter_index, path_of};

/// The visitor that puts slots in the place of names and subqueries.
struct Slots<'s, 'a> {
    lowering: &'s mut Lowering<'a>,
    names: &'s Names<'s>,
    /// By the slot's name, which is how its value reads in the name of an output.
    values: HashMap<String, Expr>,
    fields: Vec<Field>,
    /// For each call that is being visited, whether it is an aggregate function's.
    calls: Vec<bool>,
}

fn comparison(op: &BinaryOperator) -> Result<Operator> {
    Ok(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        other => return Err(unsupported(format_args!("{other} before ANY or ALL"))),
    })
}

/// `arrow_cast` takes a type as text, which Arrow parses by recursion.
fn check_type_text(call: &ast::Function, parameter: &dyn Fn(usize) -> Option<Expr>) -> Result<()> {
    const MOST_PARENTHESES: usize = 256;
    let is_cast = |name: &Name| name.matches("arrow_cast") || name.matches("arrow_try_cast");
    let ast::FunctionArguments::List(list) = &call.args else { return Ok(()) };
    let Some(wanted) = list.args.get(1).filter(|_| path_of(&call.name).last().is_some_and(is_cast)) else {
        return Ok(());
    };
    let look = |part: &ast::Expr| {
        let ast::Expr::Value(value) = part else { return ControlFlow::Continue(()) };
        let text = match &value.value {
            ast::Value::Placeholder(name) => parameter_index(name).and_then(parameter).unwrap_or_default().to_string(),
            other => other.to_string(),
        };
        if text.matches('(').count() > MOST_PARENTHESES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    if ast::visit_expressions(wanted, look).is_break() {
        let message = format!("the name of a type may have at most {MOST_PARENTHESES} parentheses");
        return Err(Error::new(Kind::LimitExceeded, message));
    }
    Ok(())
}

fn taken(expr: &mut ast::Expr) -> ast::Expr {
    std::mem::replace(expr, ast::Expr::value(ast::Value::Null))
}

impl<'s> Slots<'s, '_> {
    /// Within an aggregate function, all columns are in reach again.
    fn names(&self) -> Names<'s> {
        let mut names = *self.names;
        if self.calls.contains(&true) {
            names.outputs = names.outputs.map(|outputs| Outputs { precedence: Precedence::Column, ..outputs });
        }
        names
    }

    fn slot(&mut self, mut label: String, value: Expr) -> Result<ast::Expr> {
        while self.values.get(&label).is_some_and(|other| *other != value) {
            label = format!("{label}:{}", self.values.len());
        }
        if !self.values.contains_key(&label) {
            let field = value.to_field(self.names.schema)?.1;
            size::check_type(field.data_type())?;
            self.fields.push(field.as_ref().clone().with_name(&label));
            self.values.insert(label.clone(), value);
        }
        Ok(ast::Expr::Identifier(Ident::with_quote('"', label)))
    }

    fn named(&mut self, path: &[Name]) -> Result<ast::Expr> {
        let Reference { value, label, .. } = self.names().resolve(path)?;
        self.lowering.copies.copy_expression(&value)?;
        self.slot(label, value)
    }

    fn inner(&mut self, expr: ast::Expr) -> Result<Output> {
        let names = self.names();
        self.lowering.named_expression(expr, &names)
    }

    fn subquery(&mut self, query: ast::Query) -> Result<Subquery> {
        Ok(as_subquery(self.lowering.query(query, Some(self.names))?.plan))
    }

    /// One that has one column, or else as many as the row that it is compared with.
    fn of_columns(&mut self, query: ast::Query, tested: Option<&Expr>) -> Result<Subquery> {
        let subquery = self.subquery(query)?;
        match (subquery.subquery.schema().fields().len(), tested.and_then(rules::cells_of)) {
            (1, _) => Ok(subquery),
            (count, Some(cells)) if count == cells.len() => Ok(subquery),
            (count, Some(cells)) => {
                Err(Error::invalid(format!("this subquery must give {} columns, not {count}", cells.len())))
            }
            (count, None) => Err(Error::invalid(format!("this subquery must give one column, not {count}"))),
        }
    }

    /// `tested op ANY (set)`, or `ALL`, where the set is a subquery or a list.
    fn quantified(
        &mut self,
        tested: ast::Expr,
        op: Operator,
        quantifier: SetQuantifier,
        set: ast::Expr,
    ) -> Result<Expr> {
        let tested = self.inner(tested)?.value;
        let ast::Expr::Subquery(query) = set else {
            return Ok(rules::compared_with_list(tested, op, quantifier, self.inner(set)?.value));
        };
        let subquery = self.of_columns(*query, Some(&tested))?;
        self.lowering.expect_type(&tested, subquery.subquery.schema().field(0).data_type());
        Ok(match (op, quantifier) {
            (Operator::Eq, SetQuantifier::Any) => Expr::InSubquery(InSubquery::new(tested.into(), subquery, false)),
            (Operator::NotEq, SetQuantifier::All) => Expr::InSubquery(InSubquery::new(tested.into(), subquery, true)),
            _ => Expr::SetComparison(SetComparison::new(tested.into(), subquery, op, quantifier)),
        })
    }

    /// `a.b[1].c`. DataFusion plans the subscripts.
    fn access(&mut self, root: ast::Expr, chain: Vec<AccessExpr>) -> Result<ast::Expr> {
        let mut chain = chain.into_iter().peekable();
        let is_name = |access: &AccessExpr| matches!(access, AccessExpr::Dot(ast::Expr::Identifier(_)));
        let Output { mut name, mut value } = match syntax::path_in(&root) {
            Some(mut path) => {
                while let Some(AccessExpr::Dot(ast::Expr::Identifier(part))) = chain.next_if(is_name) {
                    path.push(name_of(&part));
                }
                let Reference { value, label, .. } = self.names().resolve(&path)?;
                self.lowering.copies.copy_expression(&value)?;
                Output { name: label, value }
            }
            None => self.inner(root)?,
        };
        for access in chain {
            let field = match access {
                AccessExpr::Dot(ast::Expr::Identifier(field)) => name_of(&field),
                AccessExpr::Dot(ast::Expr::Value(text)) => Name::exact(text.into_string().unwrap_or_default()),
                AccessExpr::Dot(_) => return Err(unsupported("a call after a dot")),
                AccessExpr::Subscript(subscript) => {
                    Output { name, value } = self.subscript(Output { name, value }, subscript)?;
                    continue;
                }
            };
            let missing = || Error::invalid(format!("'{name}' has no field '{field}'"));
            value = field_of(&value, &field, self.names.schema)?.ok_or_else(missing)?;
            name = format!("{name}[{field}]");
        }
        self.slot(name, value)
    }

    fn subscript(&mut self, Output { name, value }: Output, mut subscript: Subscript) -> Result<Output> {
        let is_text = value.get_type(self.names.schema)?.is_string();
        let label = format!("{name}[{subscript}]");
        if let Subscript::Slice { lower_bound, upper_bound, stride: None } = &mut subscript {
            let number = |digits: &str| ast::Expr::value(ast::Value::Number(digits.into(), false));
            lower_bound.get_or_insert_with(|| number("1"));
            upper_bound.get_or_insert_with(|| number("-1"));
        }
        if let ControlFlow::Break(error) = subscript.visit(self) {
            return Err(error);
        }
        let root = self.slot(name, value)?;
        let (first, last) = match subscript {
            Subscript::Index { index } if is_text => (index.clone(), index),
            Subscript::Slice { lower_bound: Some(first), upper_bound: Some(last), stride: None } if is_text => {
                (first, last)
            }
            other => {
                let access_chain = vec![AccessExpr::Subscript(other)];
                return self.plan(ast::Expr::CompoundFieldAccess { root: root.into(), access_chain }, true);
            }
        };
        let value = self.plan(expansion::text_slice(root, first, last), false)?.value;
        self.lowering.copies.copy_expression(&value)?;
        Ok(Output { name: label, value })
    }

    /// The value of a call or an operator that DataFusion is not shown.
    fn own_value(&mut self, expr: &ast::Expr) -> Result<Option<Expr>> {
        let context = self.lowering.context;
        let names = self.names();
        if let ast::Expr::Function(call) = expr {
            if let Some(name) = calls::session_name(call, &context.names)? {
                return Ok(Some(lit(name)));
            }
            if let Some(value) = self.lowering.lambda_call(call, &names)? {
                return Ok(Some(value));
            }
        }
        let Some(meaning) = expansion::expanded(expr, context.functions)? else { return Ok(None) };
        let value = self.lowering.expression(meaning, &names)?;
        // The form of an aggregate function may repeat an argument.
        if has_aggregate(&value) || has_window(&value) {
            self.lowering.copies.copy_expression(&value)?;
        }
        Ok(Some(value))
    }

    /// A constant text is embedded at once, so that a ticket can hold its vector.
    fn embedding(&mut self, model: ast::Expr, text: ast::Expr) -> Result<ast::Expr> {
        let context = self.lowering.context;
        let model = self.inner(model)?.value;
        let model = model.as_literal().and_then(ScalarValue::try_as_str).flatten();
        let model = model.ok_or_else(|| Error::invalid("embed takes a model's name in quotes, and then a text"))?;
        let Output { name, value: text } = self.inner(text)?;
        let of = text.get_type(self.names.schema)?;
        let of = if let DataType::Dictionary(_, values) = &of { values } else { &of };
        if !of.is_string() && !of.is_null() {
            return Err(Error::invalid(format!("embed takes text, not {of}; cast it")));
        }
        let mut vector = None;
        if let Some(constant) = context.constant_text(&text) {
            vector = context.embedder.embed_constant(model, &constant)?;
        }
        let value = match vector {
            Some(vector) => lit(ScalarValue::try_from_array(&vector, 0)?),
            None => embedding_by(model, &context.embedder)?.call(vec![text]),
        };
        self.slot(format!("embed('{model}', {name})"), value)
    }

    /// What takes the place of `expr`, if anything does.
    fn replacement(&mut self, expr: &mut ast::Expr) -> Result<Option<ast::Expr>> {
        use ast::Expr as E;
        crate::resources::check()?;
        syntax::check(expr)?;
        let path = match &*expr {
            E::Function(call) => calls::column_path(call, self.lowering.context.functions, self.names),
            other => syntax::path_in(other),
        };
        if let Some(path) = path {
            return self.named(&path).map(Some);
        }
        if let Some(value) = self.own_value(expr)? {
            return self.slot(expr.to_string(), value).map(Some);
        }
        let test = match expr {
            E::CompoundFieldAccess { root, access_chain } => {
                return self.access(taken(root), std::mem::take(access_chain)).map(Some);
            }
            E::Tuple(values) => return Ok(Some(E::Struct { values: std::mem::take(values), fields: Vec::new() })),
            E::Function(call) => {
                let functions = self.lowering.context.functions;
                check_type_text(call, self.lowering.parameter)?;
                let is_aggregate = calls::check(call, functions, self.names.windows)?;
                if let Some([model, text]) = calls::embedded(call)? {
                    return self.embedding(model, text).map(Some);
                }
                self.calls.push(is_aggregate);
                // The outer calls keep the names that they were written with, which show in the result's.
                if self.calls.len() > 3 {
                    calls::resolve_alias(call, functions);
                }
                return Ok(None);
            }
            E::Subquery(_) | E::Exists { .. } | E::InSubquery { .. } | E::AnyOp { .. } | E::AllOp { .. } => taken(expr),
            _ => return Ok(None),
        };
        let value = match test {
            E::Subquery(query) => Expr::ScalarSubquery(self.of_columns(*query, None)?),
            E::Exists { subquery, negated } => Expr::Exists(Exists::new(self.subquery(*subquery)?, negated)),
            E::InSubquery { expr, subquery, negated: false } => {
                self.quantified(*expr, Operator::Eq, SetQuantifier::Any, E::Subquery(subquery))?
            }
            E::InSubquery { expr, subquery, negated: true } => {
                self.quantified(*expr, Operator::NotEq, SetQuantifier::All, E::Subquery(subquery))?
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(*left, comparison(&compare_op)?, SetQuantifier::Any, *right)?
            }
            E::AllOp { left, compare_op, right } => {
                self.quantified(*left, comparison(&compare_op)?, SetQuantifier::All, *right)?
            }
            other => return Ok(Some(other)),
        };
        self.slot(format!("test {}", self.values.len() + 1), value).map(Some)
    }

    /// Has DataFusion plan an expression whose names are slots by now.
    fn plan(&mut self, expr: ast::Expr, is_named: bool) -> Result<Output> {
        let schema = DFSchema::from_unqualified_fields(self.fields.clone().into(), HashMap::new())?;
        let planned = self.lowering.context.plan_expression(expr, &schema)?;
        let name = if is_named { planned.schema_name().to_string() } else { String::new() };
        let fill = |part: Expr| {
            Ok(Transformed::yes(match part {
                Expr::Column(slot) => self.values.get(&slot.name).cloned().unwrap_or(Expr::Column(slot)),
                Expr::Alias(alias) => *alias.expr,
                other => self.lowering.with_parameter(other),
            }))
        };
        Ok(Output { name, value: planned.transform_up(fill).data()? })
    }
}

impl VisitorMut for Slots<'_, '_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        match self.replacement(expr) {
            Ok(Some(replacement)) => *expr = replacement,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        if let ast::Expr::Function(call) = expr {
            self.calls.pop();
            if calls::is_count(call, self.lowering.context.functions) {
                let kind = ast::CastKind::Cast;
                let data_type = ast::DataType::BigInt(None);
                *expr = ast::Expr::Cast { kind, expr: taken(expr).into(), data_type, array: false, format: None };
            }
        }
        ControlFlow::Continue(())
    }
}

impl Lowering<'_> {
    /// The expression as it was written. It has yet to pass the dialect's rules.
    pub(super) fn expression(&mut self, expr: ast::Expr, names: &Names) -> Result<Expr> {
        Ok(self.lower_expression(expr, names, false)?.value)
    }

    /// With the name that it has as an output without an alias.
    pub(super) fn named_expression(&mut self, expr: ast::Expr, names: &Names) -> Result<Output> {
        self.lower_expression(expr, names, true)
    }

    /// An expression outside any query, on the columns of one row. It has passed the rules.
    pub fn on_columns(&mut self, mut expr: ast::Expr, schema: &DFSchema, position: Position) -> Result<Expr> {
        make_exact(|visitor| expr.visit(visitor));
        let owner = Arc::new(SourceName::Unnamed);
        let attribute = |column: Column| Attribute {
            name: column.name.clone(),
            owner: owner.clone(),
            value: column.into(),
            visibility: Visibility::Everywhere,
        };
        let scope = Scope { sources: Vec::new(), columns: schema.columns().into_iter().map(attribute).collect() };
        let value = self.expression(expr, &Names::new(&scope, schema, None))?;
        if position == Position::Filter {
            return self.condition(value, schema, "it");
        }
        check_row_wise(&value, "a value")?;
        self.ruled(value, schema, position)
    }

    fn lower_expression(&mut self, mut expr: ast::Expr, names: &Names, is_named: bool) -> Result<Output> {
        while let ast::Expr::Nested(inner) = expr {
            expr = *inner;
        }
        if let Some(path) = syntax::path_in(&expr) {
            let Reference { value, label, column } = names.resolve(&path)?;
            self.copies.copy_expression(&value)?;
            return Ok(Output { name: column.unwrap_or(label), value });
        }
        let mut slots = Slots { lowering: self, names, values: HashMap::new(), fields: Vec::new(), calls: Vec::new() };
        if let ControlFlow::Break(error) = expr.visit(&mut slots) {
            return Err(error);
        }
        slots.plan(expr, is_named)
    }

    /// Puts a parameter's value in its place. Where there is none yet, it notes the type that the statement expects.
    fn with_parameter(&mut self, expr: Expr) -> Expr {
        match &expr {
            Expr::Placeholder(slot) => {
                let value = |index| self.parameter_columns.get(index).cloned().or_else(|| (self.parameter)(index));
                if let Some(value) = parameter_index(&slot.id).and_then(value) {
                    return value;
                }
                if let Some(field) = &slot.field {
                    self.expect_type(&expr, field.data_type());
                }
            }
            // A parameter that is cast to another type stays text, which can spell any value.
            Expr::Cast(cast) if cast.field.data_type().is_numeric() => {
                self.expect_type(&cast.expr, cast.field.data_type())
            }
            Expr::ScalarFunction(call) if call.name().starts_with("checked_interval") => {
                self.expect_type(&call.args[1], &DataType::Float64)
            }
            _ => {}
        }
        expr
    }

    /// Notes the type of a parameter that stands alone where a value of this type belongs.
    pub(super) fn expect_type(&mut self, value: &Expr, data_type: &DataType) {
        if let Expr::Placeholder(slot) = value
            && let Some(index) = parameter_index(&slot.id)
        {
            self.parameter_types.entry(index).or_insert_with(|| data_type.clone());
        }
    }
}
