//! Reads `INSERT`, with its `ON CONFLICT` and `RETURNING` clauses.

use datafusion::sql::sqlparser::ast::TableAlias;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::connectives::reshaped;
use super::cursor::Cursor;
use super::relation::register;
use super::{Insert, Mutation, OnConflict, Relation, Statement, Upsert, build};
use crate::error::{Error, Result};

/// The cursor stands after `INSERT`.
pub fn read(cursor: &mut Cursor) -> Result<Statement> {
    let mut action = if cursor.take("OR REPLACE") {
        Some(OnConflict::Replace)
    } else {
        cursor.take_any(&["OR IGNORE", "IGNORE"]).then_some(OnConflict::Nothing)
    };
    let mut insert = up_to_conflict(cursor)?;
    let mut key = Vec::new();
    if action.is_none() && cursor.take("ON CONFLICT") {
        if cursor.peek(0) == &Token::LParen {
            key = cursor.parenthesized(|cursor| cursor.list(Cursor::name))?;
        } else if cursor.take("ON CONSTRAINT") {
            // A table has only its primary key.
            cursor.name()?;
        }
        action = Some(on_conflict(cursor)?);
    } else if cursor.sees("ON DUPLICATE") {
        return Err(Error::unsupported("write ON CONFLICT DO UPDATE SET column = excluded.column"));
    }
    if cursor.take("RETURNING") {
        insert.returning = reshaped(cursor.parser.parse_projection()?, &mut cursor.depth)?;
    }
    let Some(action) = action else { return Ok(Statement::Insert(insert)) };
    if insert.overwrite {
        return Err(Error::invalid("INSERT OVERWRITE keeps no row to conflict with; leave out one of the two"));
    }
    let relation = register(&mut cursor.relations, Relation::Table(insert.table.clone()));
    let target = build::table(relation, insert.alias.clone())?;
    Ok(Statement::Mutate(Mutation::Upsert(Upsert { insert, target, key, action }.into())))
}

fn up_to_conflict(cursor: &mut Cursor) -> Result<Insert> {
    let overwrite = cursor.take("OVERWRITE");
    if !cursor.take("INTO") && !overwrite {
        return Err(cursor.expected("INTO or OVERWRITE"));
    }
    cursor.take("TABLE");
    let table = cursor.table_ref()?;
    let alias = cursor.take("AS").then(|| cursor.parser.parse_identifier()).transpose()?;
    let alias = alias.map(|name| TableAlias { explicit: true, name, columns: Vec::new(), at: None });
    let lists_columns = cursor.peek(0) == &Token::LParen && matches!(cursor.peek(2), Token::Comma | Token::RParen);
    let columns = if lists_columns { cursor.parenthesized(|c| c.list(Cursor::name))? } else { Vec::new() };
    let by_name = columns.is_empty() && cursor.take("BY NAME");
    let source = if cursor.take("DEFAULT VALUES") { build::one_row(Vec::new())? } else { cursor.query()? };
    Ok(Insert { table, alias, columns, by_name, overwrite, source, returning: Vec::new() })
}

fn on_conflict(cursor: &mut Cursor) -> Result<OnConflict> {
    if cursor.take("DO NOTHING") {
        return Ok(OnConflict::Nothing);
    }
    if !cursor.take("DO UPDATE SET") {
        return Err(cursor.expected("DO NOTHING or DO UPDATE SET"));
    }
    let assignments = reshaped(cursor.parser.parse_comma_separated(Parser::parse_assignment)?, &mut cursor.depth)?;
    let condition = cursor.take("WHERE").then(|| cursor.expression()).transpose()?;
    Ok(OnConflict::Update { assignments, condition: condition.map(Box::new) })
}
