//! Reads the statements that define and maintain catalogs, databases, tables, views and indexes.

use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::Token;

use super::columns::{self, check_constraint, column, table_part};
use super::cursor::Cursor;
use super::{Alteration, ColumnChange, CreateTable, CreateView, IndexChange, Statement, TableRef};
use crate::error::{Error, Kind, Result};
use crate::model::{IfExists, Name, RefKind};

/// The cursor stands after `verb`. None if that begins no statement.
pub fn read(cursor: &mut Cursor, verb: &str) -> Result<Option<Statement>> {
    let target = |cursor: &mut Cursor| {
        cursor.take("TABLE");
        cursor.target()
    };
    Ok(Some(match verb {
        "CREATE" => create(cursor)?,
        "DROP" => drop_object(cursor)?,
        "ALTER" if cursor.take("TABLE") => Statement::Alter(cursor.target()?, alteration(cursor)?),
        "ALTER" => return Err(Error::unsupported("only tables can be altered; for a view, CREATE OR REPLACE it")),
        "COMMENT" => comment(cursor)?,
        "UNDROP" => {
            cursor.expect("TABLE")?;
            let path = cursor.path()?;
            Statement::UndropTable { path, id: cursor.take("ID").then(|| cursor.argument()).transpose()? }
        }
        "TRUNCATE" => Statement::Alter(target(cursor)?, Alteration::Truncate),
        "OPTIMIZE" => {
            let mut table = target(cursor)?;
            // The `lancedb` client's wording. Its sizes are hints, and we go by our own.
            if cursor.take("REWRITE DATA") && cursor.take("WITH") {
                let is_branch =
                    |key: &Option<String>| key.as_ref().is_some_and(|key| key.eq_ignore_ascii_case("branch"));
                if let Some((_, branch)) = cursor.arguments()?.into_iter().find(|(key, _)| is_branch(key))
                    && table.branch.replace(branch).is_some()
                {
                    return Err(Error::invalid("the branch is named twice"));
                }
            }
            Statement::Alter(table, Alteration::Optimize)
        }
        "VACUUM" => Statement::Alter(target(cursor)?, vacuum(cursor)?),
        "RESTORE" => {
            let table = target(cursor)?;
            let mut source = table.clone();
            cursor.take("TO");
            if cursor.take("TIME AS OF") {
                source.time = Some(cursor.argument()?);
            } else if !cursor.as_of(&mut source)? {
                return Err(cursor.expected("TO VERSION AS OF or TO TIMESTAMP AS OF"));
            }
            Statement::Alter(table, Alteration::Restore(source.into()))
        }
        "RESOLVE" => {
            cursor.expect("LANCE INDEX JOB")?;
            let id = cursor.argument()?;
            cursor.expect("AS FORCE_RELEASE")?;
            cursor.expect("COMMENT")?;
            Statement::ResolveJob { id, note: cursor.argument()? }
        }
        "BUILD" => return Err(use_create_index("BUILD INDEX")),
        _ => return Ok(None),
    }))
}

fn use_create_index(what: &str) -> Error {
    Error::new(Kind::IndexNotSupported, format!("{what} is not supported; use CREATE INDEX and DROP INDEX"))
}

fn if_exists(cursor: &mut Cursor, replace: bool) -> Result<IfExists> {
    match (replace, cursor.take("IF NOT EXISTS")) {
        (true, true) => Err(Error::invalid("OR REPLACE and IF NOT EXISTS contradict each other; keep one")),
        (true, false) => Ok(IfExists::Replace),
        (false, true) => Ok(IfExists::Skip),
        (false, false) => Ok(IfExists::Fail),
    }
}

fn create(cursor: &mut Cursor) -> Result<Statement> {
    let replace = cursor.take("OR REPLACE");
    if cursor.take_any(&["TEMP", "TEMPORARY", "LOCAL TEMPORARY", "GLOBAL TEMPORARY"]) {
        Err(Error::unsupported(
            "nothing is temporary, since any replica may get the next statement; use WITH, or make a table and drop it",
        ))
    } else if cursor.take_any(&["MACRO", "FUNCTION"]) {
        Err(Error::unsupported("macros and functions cannot be made; write the expression in place, or in a view"))
    } else if cursor.take("MATERIALIZED") {
        Err(Error::unsupported("materialized views are not supported; use CREATE OR REPLACE TABLE ... AS SELECT"))
    } else if cursor.take("TABLE") {
        create_table(cursor, replace).map(Statement::CreateTable)
    } else if cursor.take("VIEW") {
        create_view(cursor, replace).map(Statement::CreateView)
    } else if cursor.take("INDEX") {
        create_index(cursor, replace)
    } else if !replace && cursor.take_any(&["DATABASE", "SCHEMA"]) {
        Ok(Statement::CreateDatabase { if_not_exists: cursor.take("IF NOT EXISTS"), path: cursor.path()? })
    } else if !replace && cursor.take("CATALOG") {
        let if_not_exists = cursor.take("IF NOT EXISTS");
        let name = cursor.name()?;
        Ok(Statement::CreateCatalog { name, if_not_exists, properties: cursor.properties()? })
    } else {
        check_constraint(cursor)?;
        Err(Error::unsupported("CREATE supports only TABLE, VIEW, INDEX, DATABASE and CATALOG"))
    }
}

fn create_table(cursor: &mut Cursor, replace: bool) -> Result<CreateTable> {
    let mut create = CreateTable {
        if_exists: if_exists(cursor, replace)?,
        table: cursor.target()?,
        like: cursor.take("LIKE").then(|| cursor.table_ref()).transpose()?,
        columns: Vec::new(),
        key: Vec::new(),
        properties: Vec::new(),
        source: None,
    };
    if cursor.peek(0) == &Token::LParen {
        cursor.parenthesized(|cursor| cursor.list(|cursor| table_part(cursor, &mut create)))?;
    }
    create.properties = cursor.properties()?;
    create.source = cursor.take("AS").then(|| cursor.query()).transpose()?;
    if create.columns.is_empty() && create.like.is_none() && create.source.is_none() {
        return Err(cursor.expected("a list of columns, or AS and a query"));
    }
    Ok(create)
}

fn create_view(cursor: &mut Cursor, replace: bool) -> Result<CreateView> {
    let if_exists = if_exists(cursor, replace)?;
    let path = cursor.path()?;
    let has_columns = cursor.peek(0) == &Token::LParen;
    let columns = if has_columns { cursor.parenthesized(|cursor| cursor.list(Cursor::name))? } else { Vec::new() };
    let comment = cursor.take("COMMENT").then(|| cursor.parser.parse_literal_string()).transpose()?;
    cursor.expect("AS")?;
    let start = cursor.place();
    cursor.query()?;
    // The query is parsed again from its text, as it will be at each use.
    cursor.relations.clear();
    let columns = columns.into_iter().map(|name| name.text).collect();
    Ok(CreateView { path, if_exists, columns, comment, query: cursor.typed(start, cursor.place()) })
}

fn comment(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect("ON")?;
    let text = |cursor: &mut Cursor| cursor.expect("IS").and_then(|()| cursor.argument());
    if cursor.take("TABLE") {
        Ok(Statement::Alter(cursor.target()?, Alteration::Comment(text(cursor)?)))
    } else if cursor.take("VIEW") {
        Ok(Statement::CommentOnView { path: cursor.path()?, text: text(cursor)? })
    } else if cursor.take("COLUMN") {
        let mut path = cursor.path()?;
        let column = path.pop().filter(|_| !path.is_empty()).ok_or_else(|| cursor.expected("table.column"))?;
        let change = ColumnChange::Comment(text(cursor)?);
        Ok(Statement::Alter(TableRef { path, ..TableRef::default() }, Alteration::Column { column, change }))
    } else {
        Err(cursor.expected("TABLE, VIEW or COLUMN"))
    }
}

fn create_index(cursor: &mut Cursor, replace: bool) -> Result<Statement> {
    let invalid = |message| Error::new(Kind::IndexInvalid, message);
    let if_exists = if_exists(cursor, replace).map_err(|error| error.with_kind(Kind::IndexInvalid))?;
    let is_named = !cursor.sees("ON") || cursor.sees_at(1, "ON");
    let name = is_named.then(|| cursor.name()).transpose()?;
    cursor.expect("ON")?;
    let table = cursor.table_ref()?;
    let using = |cursor: &mut Cursor| cursor.take("USING").then(|| cursor.name()).transpose();
    let early = using(cursor)?;
    let mut columns = cursor.parenthesized(|c| c.list(Cursor::path))?;
    let late = using(cursor)?;
    let method = late.or(early).map(|method| method.text.to_uppercase());
    if columns.len() > 1 {
        return Err(invalid("an index covers exactly one column; make one for each, and a query uses them together"));
    }
    let column = columns.remove(0);
    let name = name.unwrap_or_else(|| Name::loose(format!("{}_idx", Name::joined(&column))));
    let properties = cursor.properties()?;
    Ok(Statement::Index { table, name, change: IndexChange::Create { if_exists, column, method, properties } })
}

fn drop_object(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take("TABLE") {
        Ok(Statement::DropTable {
            if_exists: cursor.take("IF EXISTS"),
            tables: cursor.list(Cursor::target)?,
            purge: cursor.take("PURGE"),
        })
    } else if cursor.take("VIEW") {
        Ok(Statement::DropView { if_exists: cursor.take("IF EXISTS"), paths: cursor.list(Cursor::path)? })
    } else if cursor.take("INDEX") {
        let if_exists = cursor.take("IF EXISTS");
        let name = cursor.name()?;
        cursor.expect("ON")?;
        Ok(Statement::Index { table: cursor.table_ref()?, name, change: IndexChange::Drop { if_exists } })
    } else if cursor.take_any(&["DATABASE", "SCHEMA"]) {
        let statement = Statement::DropDatabase { if_exists: cursor.take("IF EXISTS"), path: cursor.path()? };
        if cursor.take_any(&["CASCADE", "FORCE"]) {
            return Err(Error::unsupported("DROP DATABASE takes only an empty database; drop its tables first"));
        }
        cursor.take("RESTRICT");
        Ok(statement)
    } else if cursor.take("CATALOG") {
        Ok(Statement::DropCatalog { if_exists: cursor.take("IF EXISTS"), name: cursor.name()? })
    } else {
        Err(Error::unsupported("DROP supports only TABLE, VIEW, INDEX, DATABASE and CATALOG"))
    }
}

/// `TAG` or `BRANCH` with a name after it. Alone, the word is a column.
fn ref_kind(cursor: &mut Cursor) -> Option<RefKind> {
    let named = !matches!(cursor.peek(1), Token::EOF | Token::SemiColon | Token::Comma);
    [RefKind::Tag, RefKind::Branch].into_iter().find(|kind| named && cursor.take(kind.name()))
}

fn alteration(cursor: &mut Cursor) -> Result<Alteration> {
    if cursor.sees("ADD INDEX") || cursor.sees("DROP INDEX") {
        Err(use_create_index("ALTER TABLE ... ADD or DROP INDEX"))
    } else if cursor.take_any(&["SET PROPERTIES", "SET TBLPROPERTIES"]) {
        cursor.arguments().map(Alteration::SetProperties)
    } else if cursor.take_any(&["UNSET PROPERTIES", "UNSET TBLPROPERTIES"]) {
        let name = |cursor: &mut Cursor| Ok(Name::joined(&cursor.path()?).text);
        cursor.parenthesized(|cursor| cursor.list(name)).map(Alteration::UnsetProperties)
    } else if cursor.take("CREATE") {
        let replace = cursor.take("OR REPLACE");
        let kind = ref_kind(cursor).ok_or_else(|| cursor.expected("TAG or BRANCH, and a name"))?;
        let if_exists = if_exists(cursor, replace)?;
        let name = cursor.ref_name()?;
        let version = cursor.take_any(&["AS OF VERSION", "VERSION AS OF"]).then(|| cursor.argument()).transpose()?;
        Ok(Alteration::CreateRef { kind, name, if_exists, version })
    } else if cursor.sees("ADD PRIMARY KEY") || cursor.sees("ADD CONSTRAINT") {
        Err(Error::unsupported(
            "a key is declared with its table: CREATE OR REPLACE TABLE t (PRIMARY KEY (id)) AS SELECT * FROM t",
        ))
    } else if cursor.take("ALTER") {
        cursor.take("COLUMN");
        Ok(Alteration::Column { column: cursor.name()?, change: columns::change(cursor)? })
    } else if cursor.take("RENAME TO") {
        Ok(Alteration::Rename(cursor.path()?))
    } else if cursor.take("ADD") {
        check_constraint(cursor)?;
        cursor.take_any(&["COLUMN", "COLUMNS"]);
        let if_not_exists = cursor.take("IF NOT EXISTS");
        let columns = columns::several(cursor, "ADD", column)?;
        Ok(Alteration::AddColumns { columns, if_not_exists })
    } else if cursor.take("DROP") {
        if let Some(kind) = ref_kind(cursor) {
            return Ok(Alteration::DropRef { kind, if_exists: cursor.take("IF EXISTS"), name: cursor.ref_name()? });
        }
        cursor.take_any(&["COLUMN", "COLUMNS"]);
        Ok(Alteration::DropColumns {
            if_exists: cursor.take("IF EXISTS"),
            columns: columns::several(cursor, "DROP", Cursor::name)?,
        })
    } else if cursor.take("RENAME") {
        cursor.take("COLUMN");
        let from = cursor.name()?;
        cursor.take("TO");
        Ok(Alteration::RenameColumn { from, to: cursor.name()?.text })
    } else {
        Err(Error::unsupported(
            "ALTER TABLE supports ADD, ALTER, DROP and RENAME COLUMN, RENAME TO, CREATE and DROP TAG or BRANCH, and SET and UNSET PROPERTIES",
        ))
    }
}

fn vacuum(cursor: &mut Cursor) -> Result<Alteration> {
    let mut retain = None;
    if cursor.take("RETAIN") {
        let amount = cursor.argument()?;
        let units = [("DAY", 86_400), ("HOUR", 3600), ("MINUTE", 60), ("SECOND", 1)];
        let unit = units.into_iter().find(|(unit, _)| cursor.take_any(&[unit, &format!("{unit}S")]));
        let (_, seconds) = unit.ok_or_else(|| cursor.expected("DAYS, HOURS, MINUTES or SECONDS"))?;
        retain = Some((amount, Duration::from_secs(seconds)));
    }
    Ok(Alteration::Vacuum { retain, dry_run: cursor.take("DRY RUN") })
}
