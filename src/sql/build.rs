//! Small questions about syntax trees, and the few trees that we make ourselves.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Query};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::relation::{marked_name, marker};
use crate::error::Result;

/// The marked aliases of a subquery whose columns are described or summarised, in place of its rows.
pub const DESCRIBED: &str = "described";
pub const SUMMARIZED: &str = "summarized";

pub fn has_subquery(tree: &impl ast::Visit) -> bool {
    let is_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    ast::visit_expressions(tree, is_subquery).is_break()
}

/// The parser takes the word `DEFAULT` for a column.
pub fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// `SELECT * FROM` the relation at this position.
pub fn all_of(relation: usize) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM listing")?.parse_query()?;
    let _: ControlFlow<()> = ast::visit_relations_mut(&mut query, |name| {
        *name = marker(relation);
        ControlFlow::Continue(())
    });
    Ok(query)
}

/// The relation at this position, as a FROM clause names it.
pub fn table(relation: usize, alias: Option<ast::TableAlias>) -> Result<ast::TableFactor> {
    let mut factor = Parser::new(&GenericDialect).try_with_sql("t")?.parse_table_factor()?;
    if let ast::TableFactor::Table { name, alias: own, .. } = &mut factor {
        *name = marker(relation);
        *own = alias;
    }
    Ok(factor)
}

/// `SELECT items FROM` the first relation.
pub fn selected(items: &[ast::SelectItem], alias: Option<ast::TableAlias>) -> Result<Box<Query>> {
    let mut query = all_of(0)?;
    if let ast::SetExpr::Select(select) = query.body.as_mut() {
        select.projection = items.to_vec();
        select.from[0].relation = table(0, alias)?;
    }
    Ok(query)
}

/// `VALUES` with one row of so many values, which may be none.
pub fn one_row(values: Vec<Expr>) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("VALUES (1)")?.parse_query()?;
    if let ast::SetExpr::Values(list) = query.body.as_mut() {
        list.rows[0].content = values;
    }
    Ok(query)
}

/// `SELECT * FROM (query)`, with a marked alias.
pub fn about(query: Box<Query>, mark: &str) -> Result<Box<Query>> {
    let mut outer = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM (SELECT 1) AS about")?.parse_query()?;
    if let ast::SetExpr::Select(select) = outer.body.as_mut()
        && let ast::TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut select.from[0].relation
    {
        *subquery = query;
        alias.name = marked_name(mark);
    }
    Ok(outer)
}

/// A call without clauses.
pub fn call(name: ast::Ident, arguments: Vec<Expr>) -> ast::Function {
    let args = arguments.into_iter().map(|value| ast::FunctionArg::Unnamed(value.into())).collect();
    ast::Function {
        name: vec![name].into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }
}
