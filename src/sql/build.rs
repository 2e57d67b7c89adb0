//! Small questions about syntax trees, and the one tree that we make ourselves.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Query};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::relation::marker;
use crate::error::Result;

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
