//! Reads the statements that define and maintain catalogs, databases, tables and indexes.

use std::time::Duration;

use datafusion::sql::sqlparser::ast::{
    ColumnOption, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GeneratedExpressionMode,
};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::{Cursor, name_of};
use super::{Alteration, ColumnDefinition, CreateTable, EmbedCall, IndexChange, Statement};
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
        "ALTER" => return Err(Error::unsupported("only tables can be altered")),
        "UNDROP" => {
            cursor.expect("TABLE")?;
            let path = cursor.path()?;
            Statement::UndropTable { path, id: cursor.take("ID").then(|| cursor.argument()).transpose()? }
        }
        "TRUNCATE" => Statement::Alter(target(cursor)?, Alteration::Truncate),
        "OPTIMIZE" => Statement::Alter(target(cursor)?, Alteration::Optimize),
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
    if cursor.take("TABLE") {
        let if_exists = if_exists(cursor, replace)?;
        let table = cursor.target()?;
        let has_columns = cursor.peek(0) == &Token::LParen;
        let columns = if has_columns { cursor.parenthesized(|c| c.list(column))? } else { Vec::new() };
        let properties = cursor.properties()?;
        let source = cursor.take("AS").then(|| cursor.query()).transpose()?;
        if !has_columns && source.is_none() {
            return Err(cursor.expected("a list of columns, or AS and a query"));
        }
        Ok(Statement::CreateTable(CreateTable { table, if_exists, columns, properties, source }))
    } else if cursor.take("INDEX") {
        create_index(cursor, replace)
    } else if !replace && cursor.take_any(&["DATABASE", "SCHEMA"]) {
        Ok(Statement::CreateDatabase { if_not_exists: cursor.take("IF NOT EXISTS"), path: cursor.path()? })
    } else if !replace && cursor.take("CATALOG") {
        let if_not_exists = cursor.take("IF NOT EXISTS");
        let name = cursor.name()?;
        Ok(Statement::CreateCatalog { name, if_not_exists, properties: cursor.properties()? })
    } else {
        Err(Error::unsupported("CREATE supports only TABLE, INDEX, DATABASE and CATALOG"))
    }
}

fn create_index(cursor: &mut Cursor, replace: bool) -> Result<Statement> {
    let invalid = |message| Error::new(Kind::IndexInvalid, message);
    let if_exists = if_exists(cursor, replace).map_err(|error| error.with_kind(Kind::IndexInvalid))?;
    let name = cursor.name()?;
    cursor.expect("ON")?;
    let table = cursor.table_ref()?;
    let using = |cursor: &mut Cursor| cursor.take("USING").then(|| cursor.name()).transpose();
    let early = using(cursor)?;
    let mut columns = cursor.parenthesized(|c| c.list(Cursor::path))?;
    let late = using(cursor)?;
    let method = late.or(early).ok_or_else(|| {
        invalid("name the kind of index: USING BTREE, BITMAP, ZONEMAP, BLOOMFILTER, LABEL_LIST, NGRAM, INVERTED or ANN")
    })?;
    if columns.len() > 1 {
        return Err(invalid("an index covers exactly one column"));
    }
    let column = columns.remove(0);
    let method = method.text.to_uppercase();
    let properties = cursor.properties()?;
    Ok(Statement::Index { table, name, change: IndexChange::Create { if_exists, column, method, properties } })
}

fn embed_call(expr: &Expr) -> Option<EmbedCall> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(model)), FunctionArg::Unnamed(FunctionArgExpr::Expr(source))] =
        &list.args[..]
    else {
        return None;
    };
    let (Expr::Value(name), Expr::Identifier(column)) = (model, source) else { return None };
    // It has no other clause.
    let is_plain = expr.to_string().eq_ignore_ascii_case(&format!("embed({model}, {source})"));
    is_plain.then_some(EmbedCall { model: name.value.clone().into_string()?, source: name_of(column) })
}

fn column(cursor: &mut Cursor) -> Result<ColumnDefinition> {
    let refuse = || Error::unsupported("a column takes only NULL or NOT NULL: Lance has no keys, checks or defaults");
    if ["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT", "UNIQUE", "CHECK"].iter().any(|words| cursor.sees(words)) {
        return Err(refuse());
    }
    let definition = cursor.parser.parse_column_def()?;
    let mut nullable = true;
    let mut filled_by = None;
    for option in definition.options {
        match option.option {
            ColumnOption::NotNull => nullable = false,
            ColumnOption::Null => {}
            ColumnOption::Generated {
                generation_expr: Some(expr),
                generation_expr_mode: None | Some(GeneratedExpressionMode::Stored),
                ..
            } if filled_by.is_none() => {
                filled_by =
                    Some(embed_call(&expr).ok_or_else(|| {
                        Error::unsupported("a column can be computed only AS (embed('model', column))")
                    })?);
            }
            _ => return Err(refuse()),
        }
    }
    Ok(ColumnDefinition { name: definition.name.value, data_type: definition.data_type, nullable, filled_by })
}

fn drop_object(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take("TABLE") {
        Ok(Statement::DropTable {
            if_exists: cursor.take("IF EXISTS"),
            table: cursor.target()?,
            purge: cursor.take("PURGE"),
        })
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
        Err(Error::unsupported("DROP supports only TABLE, INDEX, DATABASE and CATALOG"))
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
    } else if cursor.take("ADD") {
        cursor.take_any(&["COLUMN", "COLUMNS"]);
        let if_not_exists = cursor.take("IF NOT EXISTS");
        let columns = columns(cursor, "ADD", column)?;
        Ok(Alteration::AddColumns { columns, if_not_exists })
    } else if cursor.take("DROP") {
        if let Some(kind) = ref_kind(cursor) {
            return Ok(Alteration::DropRef { kind, if_exists: cursor.take("IF EXISTS"), name: cursor.ref_name()? });
        }
        cursor.take_any(&["COLUMN", "COLUMNS"]);
        Ok(Alteration::DropColumns {
            if_exists: cursor.take("IF EXISTS"),
            columns: columns(cursor, "DROP", Cursor::name)?,
        })
    } else if !cursor.sees("RENAME TO") && cursor.take("RENAME") {
        cursor.take("COLUMN");
        let from = cursor.name()?;
        cursor.take("TO");
        Ok(Alteration::RenameColumn { from, to: cursor.name()?.text })
    } else {
        Err(Error::unsupported(
            "ALTER TABLE supports ADD, DROP and RENAME COLUMN, CREATE and DROP TAG or BRANCH, and SET and UNSET PROPERTIES",
        ))
    }
}

/// `(a, b)`, `a, b` or `a, ADD COLUMN b`.
fn columns<T>(cursor: &mut Cursor, verb: &str, item: fn(&mut Cursor) -> Result<T>) -> Result<Vec<T>> {
    if cursor.peek(0) == &Token::LParen {
        return cursor.parenthesized(|cursor| cursor.list(item));
    }
    cursor.list(|cursor| {
        if cursor.take(verb) {
            cursor.take("COLUMN");
        }
        item(cursor)
    })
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
