//! Pieces of syntax trees, for the rewrites that make them.

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Ident, Query, SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::relation::marker;
use crate::error::Result;

pub fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

pub fn number(value: usize) -> Expr {
    Expr::value(ast::Value::Number(value.to_string(), false))
}

pub fn call(function: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| ast::FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(ast::Function {
        name: vec![Ident::new(function)].into(),
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            args,
            duplicate_treatment: None,
            clauses: Vec::new(),
        }),
        parameters: ast::FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn has_subquery(tree: &impl ast::Visit) -> bool {
    let is_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => std::ops::ControlFlow::Break(()),
        _ => std::ops::ControlFlow::Continue(()),
    };
    ast::visit_expressions(tree, is_subquery).is_break()
}

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub fn alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

pub fn all_of(table: Ident, except: Option<&str>) -> SelectItem {
    let opt_except =
        except.map(|name| ast::ExceptSelectItem { first_element: quoted(name), additional_elements: Vec::new() });
    let options = ast::WildcardAdditionalOptions { opt_except, ..Default::default() };
    SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(vec![table].into()), options)
}

pub fn marked_table(index: usize, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Table {
        name: marker(index),
        alias,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

pub fn select(projection: Vec<SelectItem>, from: Vec<TableWithJoins>, selection: Option<Expr>) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT 1")?.parse_query()?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        (select.projection, select.from, select.selection) = (projection, from, selection);
    }
    Ok(query)
}
