//! Tells statements apart, and reads queries, `INSERT`, `SHOW` and the session's commands.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::build::{DESCRIBED, SUMMARIZED, about, all_of};
use super::cursor::Cursor;
use super::relation::register;
use super::{Argument, Insert, Listing, Relation, Statement, definition, mutation};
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
        "SELECT" | "WITH" | "VALUES" | "FROM" => return cursor.query().map(Statement::Query),
        "UPDATE" | "DELETE" | "MERGE" => return mutation::read(cursor).map(Statement::Mutate),
        _ => {}
    }
    let unknown = cursor.expected("an SQL statement");
    cursor.parser.advance_token();
    match verb.as_str() {
        "EXPLAIN" => explain(cursor),
        "INSERT" => insert(cursor).map(Statement::Insert),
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
        "KILL" => {
            cursor.take("QUERY");
            cursor.argument().map(Statement::Kill)
        }
        "REFRESH" if cursor.take_any(&["CATALOG", "DATABASE"]) => cursor.path().map(|_| Statement::Refresh(None)),
        "REFRESH" => {
            cursor.take("TABLE");
            Ok(Statement::Refresh(Some(cursor.target()?)))
        }
        "BEGIN" | "START" | "COMMIT" | "ROLLBACK" | "SAVEPOINT" => {
            Err(Error::unsupported("transactions are not supported: each statement is one atomic change"))
        }
        "COPY" | "LOAD" | "UNLOAD" | "ATTACH" | "INSTALL" | "PREPARE" | "EXECUTE" | "DEALLOCATE" | "GRANT"
        | "REVOKE" | "CALL" | "ANALYZE" | "COMMENT" => Err(Error::unsupported(format!("{verb} is not supported"))),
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

fn insert(cursor: &mut Cursor) -> Result<Insert> {
    let overwrite = cursor.take("OVERWRITE");
    if !cursor.take("INTO") && !overwrite {
        return Err(cursor.expected("INTO or OVERWRITE"));
    }
    cursor.take("TABLE");
    let table = cursor.table_ref()?;
    let lists_columns = cursor.peek(0) == &Token::LParen && matches!(cursor.peek(2), Token::Comma | Token::RParen);
    let columns = if lists_columns { cursor.parenthesized(|c| c.list(Cursor::name))? } else { Vec::new() };
    let by_name = columns.is_empty() && cursor.take("BY NAME");
    let source = cursor.query()?;
    if cursor.sees("ON") || cursor.sees("RETURNING") {
        return Err(Error::unsupported("INSERT takes no ON or RETURNING clause; use MERGE to upsert"));
    }
    Ok(Insert { table, columns, by_name, overwrite, source })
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
    } else if cursor.take("PROCESSLIST") {
        Listing::Processes
    } else if cursor.take("LANCE INDEX JOBS") {
        Listing::Jobs(None)
    } else if cursor.take("LANCE INDEX JOB") {
        Listing::Jobs(Some(cursor.argument()?))
    } else {
        let unknown = cursor.expected(
            "CATALOGS, DATABASES, TABLES, DROPPED TABLES, COLUMNS, INDEX, VARIABLES, FUNCTIONS, PROCESSLIST, LANCE INDEX JOBS or a setting",
        );
        let name = if cursor.take("TIME ZONE") { "time_zone".into() } else { cursor.name()?.text };
        Listing::Variables { like: Some(crate::model::Settings::canonical_name(&name).map_err(|_| unknown)?.into()) }
    })
}

fn read_listing(cursor: &mut Cursor, listing: Listing) -> Result<Statement> {
    let index = register(&mut cursor.relations, Relation::Listing(listing));
    all_of(index).map(Statement::Query)
}
