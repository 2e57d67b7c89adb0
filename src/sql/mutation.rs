//! Reads `UPDATE`, `DELETE` and `MERGE`, and a `WITH` clause before any change.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, FromTable, OutputClause, TableFactor, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Insert;
use super::connectives::reshaped;
use super::cursor::Cursor;
use super::filters::is_word;
use crate::error::{Error, Result};
use crate::model::Name;

/// A statement that changes the rows which it chooses.
#[derive(Clone, Debug)]
pub enum Mutation {
    Delete(Box<ast::Delete>),
    Update(Box<ast::Update>),
    Merge(Box<ast::Merge>),
    Upsert(Box<Upsert>),
    /// Of the query, only the `WITH` clause counts.
    With(Box<ast::Query>, Box<Mutation>),
}

/// `INSERT ... ON CONFLICT`.
#[derive(Clone, Debug)]
pub struct Upsert {
    pub insert: Insert,
    /// The insert's table as a relation, since it is read too.
    pub target: TableFactor,
    /// Empty if the statement does not name the key's columns.
    pub key: Vec<Name>,
    pub action: OnConflict,
}

/// What becomes of a row whose key is taken.
#[derive(Clone, Debug)]
pub enum OnConflict {
    Nothing,
    /// `INSERT OR REPLACE`: the stored row takes all the values that are given.
    Replace,
    Update {
        assignments: Vec<ast::Assignment>,
        condition: Option<Box<ast::Expr>>,
    },
}

impl Mutation {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Delete(_) => "delete",
            Self::Update(_) => "update",
            Self::Merge(_) => "merge",
            Self::Upsert(_) => "insert",
            Self::With(_, change) => change.verb(),
        }
    }

    /// What stands in the place of the changed table.
    pub fn target(&self) -> Option<&TableFactor> {
        match self {
            Self::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                from.first().map(|table| &table.relation)
            }
            Self::Update(update) => Some(&update.table.relation),
            Self::Merge(merge) => Some(&merge.table),
            Self::Upsert(upsert) => Some(&upsert.target),
            Self::With(_, change) => change.target(),
        }
    }

    /// Empty without a `RETURNING` clause.
    pub fn returning(&self) -> &[ast::SelectItem] {
        match self {
            Self::Delete(delete) => delete.returning.as_deref().unwrap_or_default(),
            Self::Update(update) => update.returning.as_deref().unwrap_or_default(),
            Self::Merge(merge) => match &merge.output {
                Some(OutputClause::Returning { select_items, .. }) => select_items,
                _ => &[],
            },
            Self::Upsert(upsert) => &upsert.insert.returning,
            Self::With(_, change) => change.returning(),
        }
    }

    pub(super) fn visit_trees<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        match self {
            Self::Delete(delete) => delete.visit(visitor),
            Self::Update(update) => update.visit(visitor),
            Self::Merge(merge) => merge.visit(visitor),
            Self::Upsert(upsert) => {
                upsert.insert.source.visit(visitor)?;
                if let OnConflict::Update { assignments, condition } = &mut upsert.action {
                    assignments.visit(visitor)?;
                    condition.visit(visitor)?;
                }
                ControlFlow::Continue(())
            }
            Self::With(query, change) => {
                visitor.pre_visit_query(query)?;
                query.with.visit(visitor)?;
                change.visit_trees(visitor)?;
                visitor.post_visit_query(query)
            }
        }
    }
}

pub fn read(cursor: &mut Cursor) -> Result<Mutation> {
    cursor.lift_relations()?;
    match reshaped(cursor.parser.parse_statement()?, &mut cursor.depth)? {
        ast::Statement::Delete(delete) => Ok(Mutation::Delete(delete.into())),
        ast::Statement::Update(update) => Ok(Mutation::Update(update.into())),
        ast::Statement::Merge(merge) => Ok(Mutation::Merge(merge.into())),
        _ => Err(Error::syntax("expected UPDATE, DELETE or MERGE")),
    }
}

/// If a change follows the `WITH` clause, this reads the clause, as that of a query. Otherwise it reads nothing.
pub fn leading_with(cursor: &mut Cursor) -> Result<Option<Box<ast::Query>>> {
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    let mut depth = 0;
    let mut verb = None;
    while cursor.peek(0) != &Token::EOF {
        let token = cursor.parser.next_token();
        let follows_table = depth == 0 && tokens.last().is_some_and(|last| last.token == Token::RParen);
        if follows_table && verb.is_none() && !is_word(&token, "AS") && token.token != Token::Comma {
            verb = Some(tokens.len());
        }
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        tokens.push(token);
    }
    let is_change = |at: &usize| ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|word| is_word(&tokens[*at], word));
    let Some(verb) = verb.filter(is_change) else {
        cursor.restart(tokens);
        return Ok(None);
    };
    let change = tokens.split_off(verb);
    tokens.extend([Token::make_keyword("SELECT"), Token::make_keyword("NULL")].map(TokenWithSpan::wrap));
    cursor.restart(tokens);
    let query = cursor.query()?;
    cursor.end()?;
    cursor.restart(change);
    Ok(Some(query))
}
