//! Text to a typed [`Statement`]. It only parses: what a statement means is `dialect`'s to say.

mod argument;
mod build;
mod columns;
mod command;
pub mod compose;
mod connectives;
mod cursor;
mod definition;
mod depth;
mod filters;
mod grammar;
mod insert;
mod lambdas;
mod lifting;
mod mutation;
mod place;
mod policy;
mod relation;
mod respelling;
mod samples;
mod statement;
mod subscribe;
mod tokens;

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Token;

pub use argument::{Argument, ArgumentList, parameter_index};
pub use build::{DESCRIBED, SUMMARIZED, all_of, call, has_subquery, is_default};
pub use cursor::{name_of, path_of};
pub use grammar::{DISTINCT_FROM, EUCLIDEAN_DISTANCE, NEGATIVE_PRODUCT, NOT_DISTINCT_FROM, OWN_OPERATORS};
pub use lambdas::LAMBDA_FUNCTIONS;
pub use mutation::{Mutation, OnConflict, Upsert};
pub use policy::RowCondition;
pub use relation::{
    Listing, Relation, TableFunction, TableRef, Topic, is_star, mark_of, marked_name, marked_relation, marker,
    marker_of, register,
};
pub use respelling::{FRAME_EXCLUSION, SAMPLE};
pub use statement::*;
pub use subscribe::{Subscribe, is_subscription};
pub use tokens::{Limits, Script, masked, numbered};

use crate::error::{Error, Result};
use crate::model::{Path, ROW_ADDRESS, ROW_ID};
use cursor::Cursor;

/// A statement, with what must be known of it before it is planned.
#[derive(Clone, Debug)]
pub struct Parsed {
    pub statement: Statement,
    /// The tables that it reads. Its trees hold markers in their place: see [`marked_relation`]. The parser lists those
    /// with syntax of our own, and `dialect` adds the plain names.
    pub relations: Vec<Relation>,
    pub parameter_count: usize,
    /// The text may hold storage keys.
    pub holds_secrets: bool,
    /// Tables must offer [`ROW_ID`] and [`ROW_ADDRESS`].
    pub wants_row_ids: bool,
    /// Its own text asks for them.
    pub names_row_ids: bool,
}

impl Parsed {
    /// For a statement that was built rather than read.
    pub fn of(statement: Statement, relations: Vec<Relation>) -> Self {
        let wants_row_ids = matches!(statement, Statement::Mutate(_));
        Self { statement, relations, parameter_count: 0, holds_secrets: false, wants_row_ids, names_row_ids: false }
    }

    /// The table whose rows an `INSERT`, `UPDATE`, `DELETE` or `MERGE` changes.
    pub fn changed_table(&self) -> Option<&TableRef> {
        match self.statement.explained() {
            Statement::Insert(insert) => Some(&insert.table),
            Statement::Mutate(mutation) => match self.relations.get(marked_relation(mutation.target()?)?)? {
                Relation::Table(table) => Some(table),
                Relation::Function(..) | Relation::Listing(_) => None,
            },
            _ => None,
        }
    }

    /// The query of a `RETURNING` clause. It reads the changed rows as its only relation.
    pub fn returning(&self) -> Result<Option<Statement>> {
        let (items, alias) = match &self.statement {
            Statement::Insert(insert) => (&insert.returning[..], insert.alias.clone()),
            Statement::Mutate(mutation) => match mutation.target() {
                Some(ast::TableFactor::Table { alias, .. }) => (mutation.returning(), alias.clone()),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        if items.iter().any(has_subquery) {
            return Err(Error::unsupported("RETURNING takes no subquery; read the other table afterwards"));
        }
        (!items.is_empty()).then(|| build::selected(items, alias).map(Statement::Query)).transpose()
    }

    /// Such a statement must get through to a server that is full.
    pub fn only_looks_at_server(&self) -> bool {
        matches!(
            self.relations[..],
            [Relation::Listing(Listing::Processes | Listing::Variables { .. } | Listing::Jobs(_))]
        )
    }

    pub fn check_target(&self) -> Result<()> {
        if matches!(self.statement.explained(), Statement::Mutate(_)) && self.changed_table().is_none() {
            return Err(Error::invalid("only a table can be changed"));
        }
        Ok(())
    }
}

/// The parser builds a chain of any length in a loop. One that is refused for its depth must still be dropped, by
/// recursion, so there is stack for that.
fn read_all<T>(
    text: &str,
    tokens: tokens::Tokens,
    limits: Limits,
    read: impl FnOnce(&mut Cursor) -> Result<T>,
) -> Result<T> {
    const STACK_PER_TOKEN: usize = if cfg!(debug_assertions) { 256 } else { 96 };
    const SPARE_STACK: usize = 4 << 20;
    let needed = tokens.list.len() * STACK_PER_TOKEN + SPARE_STACK;
    stacker::maybe_grow(needed, needed + SPARE_STACK, || {
        let mut cursor = Cursor::new(text, tokens.list, limits);
        let tree = read(&mut cursor)?;
        cursor.end().map(|()| tree)
    })
}

pub fn parse(text: &str, limits: Limits) -> Result<Parsed> {
    let tokens = tokens::read(text, limits)?;
    // A sample goes by the ids of its rows.
    let mentions_row_ids = [ROW_ID, ROW_ADDRESS, "TABLESAMPLE", "SAMPLE"].iter().any(|word| tokens.mentions(word));
    let parameter_count = tokens.parameter_count;
    let (statement, relations) = read_all(text, tokens, limits, |cursor| {
        Ok((command::statement(cursor)?, std::mem::take(&mut cursor.relations)))
    })?;
    Ok(Parsed {
        holds_secrets: relations.iter().any(|relation| matches!(relation, Relation::Function(TableFunction::S3, _)))
            || matches!(statement.explained(), Statement::CreateCatalog { .. } | Statement::Copy(_)),
        wants_row_ids: mentions_row_ids || matches!(statement.explained(), Statement::Mutate(_)),
        names_row_ids: mentions_row_ids,
        statement,
        relations,
        parameter_count,
    })
}

/// A predicate on one table's columns, as a search's `filter`, with so many values for its placeholders.
pub fn parse_filter(text: &str, values: usize, limits: Limits) -> Result<ast::Expr> {
    let tokens = tokens::read(text, limits)?;
    if tokens.parameter_count != values {
        let count = tokens.parameter_count;
        return Err(Error::invalid(format!(
            "it has {count} placeholders, and 'filter_parameters' has {values} values"
        )));
    }
    let filter = read_all(text, tokens, limits, Cursor::expression)?;
    if has_subquery(&filter) {
        return Err(Error::invalid("a filter cannot read other tables; join the search's result instead"));
    }
    Ok(filter)
}

/// One expression in Lance's dialect, where backticks quote a name and double quotes a text.
pub fn parse_lance(text: &str, limits: Limits) -> Result<ast::Expr> {
    let mut tokens = tokens::read(text, limits)?;
    for token in &mut tokens.list {
        match &token.token {
            Token::Word(word) if word.quote_style == Some('"') => {
                token.token = Token::SingleQuotedString(word.value.clone())
            }
            Token::Placeholder(_) | Token::SemiColon => {
                return Err(Error::syntax("this takes one expression, without placeholders"));
            }
            _ => {}
        }
    }
    let expr = read_all(text, tokens, limits, Cursor::expression)?;
    if has_subquery(&expr) { Err(Error::invalid("an expression cannot read other tables; use SQL")) } else { Ok(expr) }
}

/// A column's default, as it is stored.
pub fn parse_default(text: &str) -> Result<ast::Expr> {
    parse_filter(text, 0, columns::DEFAULT_LIMITS).map_err(|error| error.context("DEFAULT"))
}

/// An expression that is part of the program.
pub fn parse_own(text: &str) -> Result<ast::Expr> {
    let limits = Limits { sql_bytes: 4096, nesting: 16 };
    read_all(text, tokens::read(text, limits)?, limits, Cursor::expression)
}

/// A table's name that was given as text. What does not read as dotted identifiers is one name as it stands.
pub fn parse_name(text: &str) -> Result<Path> {
    let limits = Limits { sql_bytes: 4096, nesting: 4 };
    tokens::read(text, limits).and_then(|tokens| read_all(text, tokens, limits, Cursor::path)).or_else(|_| {
        if text.contains('@') || text.to_uppercase().contains(" AS OF ") {
            Err(Error::invalid(
                "'table' takes only a name; select the snapshot with 'version', 'timestamp', 'tag' or 'branch'",
            ))
        } else {
            Ok(text.split('.').map(crate::model::Name::loose).collect())
        }
    })
}
