//! Reads `SUBSCRIBE`.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{Argument, ArgumentList, TableRef, has_subquery};
use crate::error::{Error, Result};
use crate::model::Name;

/// `SUBSCRIBE TO table (columns) FROM offset WITH (options) WHERE filter`.
#[derive(Clone, Debug)]
pub struct Subscribe {
    pub table: TableRef,
    /// Empty means all.
    pub columns: Vec<Name>,
    pub from: Option<Argument>,
    pub options: ArgumentList,
    pub filter: Option<Expr>,
}

/// Tells it from the start of a statement's masked text, before it is parsed.
pub fn is_subscription(masked: &str) -> bool {
    masked.split(' ').next().is_some_and(|verb| verb.eq_ignore_ascii_case("SUBSCRIBE"))
}

/// The cursor stands after the verb. The clauses come in any order.
pub fn read(cursor: &mut Cursor) -> Result<Subscribe> {
    cursor.take("TO");
    let mut table = cursor.table_ref()?;
    let options = table.window.take().unwrap_or_default();
    let mut statement = Subscribe { table, columns: Vec::new(), from: None, options, filter: None };
    while !cursor.at_end() {
        if statement.columns.is_empty() && cursor.peek(0) == &Token::LParen {
            statement.columns = cursor.parenthesized(|cursor| cursor.list(Cursor::name))?;
        } else if statement.from.is_none() && cursor.take("FROM") {
            statement.from = Some(cursor.argument()?);
        } else if cursor.take("WITH") {
            statement.options.extend(cursor.arguments()?);
        } else if statement.filter.is_none() && cursor.take("WHERE") {
            statement.filter = Some(cursor.expression()?);
        } else {
            return Err(cursor.expected("a list of columns, FROM, WITH or WHERE"));
        }
    }
    if statement.filter.iter().any(has_subquery) {
        return Err(Error::unsupported("a subscription follows one table, so its WHERE takes no subquery"));
    }
    Ok(statement)
}
