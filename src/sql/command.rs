//! Tells statements apart, and reads queries, `COPY`, `SHOW` and the session's commands.

use datafusion::sql::sqlparser::ast::SetExpr;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::build::{DESCRIBED, SUMMARIZED, about, all_of};
use super::cursor::Cursor;
use super::relation::register;
use super::{Argument, CopyTo, Listing, Mutation, Relation, Statement, definition, insert, mutation, subscribe};
use crate::error::{Error, Result};
use crate::model::Name;

pub fn statement(cursor: &mut Cursor) -> Result<Statement> {
    let Token::Word(word) = cursor.peek(0) else {
        return if cursor.at_end() {
            Err(Error::syntax("the statement is empty"))
        } else {
            cursor.query().map(Statement::Query)
        };
    };
    let verb = word.value.to_uppercase();
    match verb.as_str() {
        "WITH" => return after_with(cursor),
        "SELECT" | "VALUES" | "FROM" => return cursor.query().map(Statement::Query),
        "UPDATE" | "DELETE" | "MERGE" => return mutation::read(cursor).map(Statement::Mutate),
        _ => {}
    }
    let unknown = cursor.expected("an SQL statement");
    cursor.parser.advance_token();
    match verb.as_str() {
        "EXPLAIN" => explain(cursor),
        "INSERT" => insert::read(cursor),
        "COPY" => copy(cursor).map(Statement::Copy),
        "LOAD" => Err(use_load()),
        "SHOW" => show(cursor).and_then(|listing| read_listing(cursor, listing)),
        "DESCRIBE" | "DESC" if sees_query(cursor) => about(cursor.query()?, DESCRIBED).map(Statement::Query),
        "SUMMARIZE" => summarize(cursor),
        "PIVOT" | "UNPIVOT" => Err(Error::unsupported(
            "write SELECT * FROM t PIVOT (sum(x) FOR c IN ('a', 'b')), or SELECT * FROM t UNPIVOT (x FOR c IN (a, b))",
        )),
        "DESCRIBE" | "DESC" => {
            if !matches!(cursor.peek(1), Token::EOF | Token::SemiColon | Token::Period) {
                cursor.take("TABLE");
            }
            cursor.table_ref().and_then(|table| read_listing(cursor, Listing::Columns(table)))
        }
        "SET" => set(cursor),
        "RESET" => Ok(Statement::Set { name: Name::joined(&cursor.path()?).text, value: None }),
        "USE" | "SWITCH" => {
            let has_keyword = matches!(cursor.peek(1), Token::Word(_));
            let catalog_only = verb == "SWITCH" || (has_keyword && cursor.take("CATALOG"));
            if has_keyword {
                cursor.take_any(&["DATABASE", "SCHEMA"]);
            }
            Ok(Statement::Use { path: cursor.path()?, catalog_only })
        }
        "SUBSCRIBE" => Ok(Statement::Subscribe(subscribe::read(cursor)?.into())),
        "REVOKE" if cursor.take("TOKENS FOR") => cursor.argument().map(Statement::RevokeTokens),
        "KILL" => {
            cursor.take("QUERY");
            cursor.argument().map(Statement::Kill)
        }
        "REFRESH" if cursor.take_any(&["CATALOG", "DATABASE"]) => cursor.path().map(|_| Statement::Refresh(None)),
        "REFRESH" => {
            cursor.take("TABLE");
            Ok(Statement::Refresh(Some(cursor.target()?)))
        }
        "BEGIN" | "START" | "COMMIT" | "ROLLBACK" | "SAVEPOINT" => Err(Error::unsupported(
            "transactions are not supported: each statement is one atomic change; \
                 turn autocommit on, and make several changes to a table with one MERGE",
        )),
        "UNLOAD" | "ATTACH" | "INSTALL" | "PREPARE" | "EXECUTE" | "DEALLOCATE" | "GRANT" | "REVOKE" | "CALL"
        | "ANALYZE" => Err(Error::unsupported(format!("{verb} is not supported"))),
        _ => definition::read(cursor, &verb)?.ok_or(unknown),
    }
}

fn sees_query(cursor: &Cursor) -> bool {
    cursor.peek(0) == &Token::LParen || ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| cursor.sees(word))
}

fn summarize(cursor: &mut Cursor) -> Result<Statement> {
    let query = if sees_query(cursor) {
        cursor.query()?
    } else {
        cursor.take("TABLE");
        let table = Relation::Table(cursor.table_ref()?);
        all_of(register(&mut cursor.relations, table))?
    };
    about(query, SUMMARIZED).map(Statement::Query)
}

fn explain(cursor: &mut Cursor) -> Result<Statement> {
    let analyze = cursor.take("ANALYZE");
    let verbose = cursor.take("VERBOSE");
    if cursor.sees("EXPLAIN") {
        return Err(Error::unsupported("EXPLAIN cannot explain itself"));
    }
    let statement = statement(cursor)?;
    if !statement.reads_rows() {
        return Err(Error::unsupported("EXPLAIN needs a statement that reads rows"));
    }
    if analyze && !statement.is_read() {
        return Err(Error::unsupported("EXPLAIN ANALYZE would run the change; use EXPLAIN"));
    }
    Ok(Statement::Explain { analyze, verbose, statement: statement.into() })
}

/// A query, or a change with common tables.
fn after_with(cursor: &mut Cursor) -> Result<Statement> {
    let Some(mut with) = mutation::leading_with(cursor)? else { return cursor.query().map(Statement::Query) };
    match statement(cursor)? {
        Statement::Mutate(change) => Ok(Statement::Mutate(Mutation::With(with, change.into()))),
        Statement::Insert(mut insert) => {
            *with.body = SetExpr::Query(insert.source);
            insert.source = with;
            Ok(Statement::Insert(insert))
        }
        _ => Err(Error::syntax("expected INSERT, UPDATE, DELETE or MERGE")),
    }
}

fn use_load() -> Error {
    Error::unsupported(
        "load your own files with `lancegate load TABLE FILE`, and the server's with \
         INSERT INTO t SELECT * FROM local('path', \"format\" = \"parquet\")",
    )
}

fn copy(cursor: &mut Cursor) -> Result<CopyTo> {
    let source = if cursor.peek(0) == &Token::LParen {
        cursor.subquery()?
    } else {
        let table = Relation::Table(cursor.table_ref()?);
        all_of(register(&mut cursor.relations, table))?
    };
    if !cursor.take("TO") {
        return Err(use_load());
    }
    let location = cursor.argument()?;
    cursor.take("WITH");
    let option = |cursor: &mut Cursor| {
        let key = Name::joined(&cursor.path()?).text;
        let has_sign = cursor.take_token(&Token::Eq) || cursor.take_token(&Token::RArrow);
        // Only a value behind a sign is masked in the log.
        if !has_sign && !key.eq_ignore_ascii_case("format") {
            return Err(Error::syntax("COPY takes FORMAT parquet, and other options as \"name\" = 'value'"));
        }
        Ok((Some(key), cursor.ref_name()?))
    };
    let options = if cursor.at_end() { Vec::new() } else { cursor.parenthesized(|cursor| cursor.list(option))? };
    Ok(CopyTo { source, location, options })
}

fn set(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take("SESSION");
    let name = if cursor.take("TIME ZONE") { "time_zone".into() } else { Name::joined(&cursor.path()?).text };
    if !cursor.take_token(&Token::Eq) {
        cursor.take("TO");
    }
    let value = if cursor.sees("DEFAULT") && name.to_lowercase() != "schema" {
        cursor.parser.advance_token();
        None
    } else if matches!(cursor.peek(0), Token::Word(word) if word.quote_style.is_none()) {
        Some(cursor.ref_name()?)
    } else {
        Some(cursor.argument()?)
    };
    Ok(Statement::Set { name, value })
}

fn show(cursor: &mut Cursor) -> Result<Listing> {
    let from = |cursor: &mut Cursor| cursor.take_any(&["FROM", "IN", "ON"]);
    let table = |cursor: &mut Cursor| if from(cursor) { cursor.table_ref() } else { Err(cursor.expected("FROM")) };
    let like = |cursor: &mut Cursor| match cursor.take("LIKE").then(|| cursor.argument()).transpose()? {
        None => Ok(None),
        Some(Argument::Value(serde_json::Value::String(pattern))) => Ok(Some(pattern)),
        Some(_) => Err(Error::syntax("SHOW ... LIKE takes a pattern in quotes")),
    };
    cursor.take_any(&["FULL", "SESSION"]);
    Ok(if cursor.take("CATALOGS") {
        Listing::Catalogs { like: like(cursor)? }
    } else if cursor.take_any(&["DATABASES", "SCHEMAS"]) {
        Listing::Databases { catalog: from(cursor).then(|| cursor.name()).transpose()?, like: like(cursor)? }
    } else if cursor.take("TABLES") {
        Listing::Tables { database: if from(cursor) { cursor.path()? } else { Vec::new() }, like: like(cursor)? }
    } else if cursor.take("VIEWS") {
        Listing::Views { database: if from(cursor) { cursor.path()? } else { Vec::new() }, like: like(cursor)? }
    } else if cursor.take_any(&["CREATE TABLE", "CREATE VIEW"]) {
        Listing::Definition(cursor.table_ref()?)
    } else if cursor.take("DROPPED TABLES") {
        Listing::DroppedTables { database: if from(cursor) { cursor.path()? } else { Vec::new() } }
    } else if cursor.take("COLUMNS") {
        Listing::Columns(table(cursor)?)
    } else if cursor.take_any(&["INDEX", "INDEXES", "KEYS"]) {
        Listing::Indexes(table(cursor)?)
    } else if cursor.take_any(&["VARIABLES", "ALL"]) {
        Listing::Variables { like: like(cursor)? }
    } else if cursor.take("FUNCTIONS") {
        Listing::Functions { like: like(cursor)? }
    } else if cursor.take("GRANTS") {
        Listing::Grants
    } else if cursor.take("PROCESSLIST") {
        Listing::Processes
    } else if cursor.take("LANCE INDEX JOBS") {
        Listing::Jobs(None)
    } else if cursor.take("LANCE INDEX JOB") {
        Listing::Jobs(Some(cursor.argument()?))
    } else {
        let unknown = cursor.expected(
            "CATALOGS, DATABASES, TABLES, VIEWS, CREATE TABLE, DROPPED TABLES, COLUMNS, INDEX, VARIABLES, FUNCTIONS, GRANTS, PROCESSLIST, LANCE INDEX JOBS or a setting",
        );
        let name = if cursor.take("TIME ZONE") { "time_zone".into() } else { cursor.name()?.text };
        Listing::Variables { like: Some(crate::model::Settings::canonical_name(&name).map_err(|_| unknown)?.into()) }
    })
}

fn read_listing(cursor: &mut Cursor, listing: Listing) -> Result<Statement> {
    let index = register(&mut cursor.relations, Relation::Listing(listing));
    all_of(index).map(Statement::Query)
}
