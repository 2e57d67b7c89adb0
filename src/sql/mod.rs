//! Text to a typed [`Statement`]. Nothing here looks a name up.

mod argument;
mod build;
mod command;
mod connectives;
mod cursor;
mod definition;
mod from;
mod keys;
mod mutation;
mod normalize;
mod outputs;
mod relation;
mod scope;
mod spelling;
mod statement;
mod tokens;
mod windows;

use datafusion::sql::sqlparser::ast;

pub use argument::{Argument, ArgumentList, parameter_index};
pub use connectives::DISTINCT_FROM;
pub use keys::KeyLookup;
pub use mutation::{Action, Assigned, Mutation};
pub use relation::{Listing, Relation, TableFunction, TableRef, marked_relation};
pub use scope::Source;
pub use spelling::{respell, respell_expression};
pub use statement::*;
pub use tokens::{Limits, Script, masked};

use crate::error::Result;
use crate::model::Path;
use cursor::Cursor;

pub const ROW_ID: &str = "_rowid";
pub const ROW_ADDRESS: &str = "_rowaddr";

#[derive(Clone, Debug)]
pub struct Parsed {
    pub statement: Statement,
    /// Every table reference. The statement's queries hold markers in their place: see [`marked_relation`].
    pub relations: Vec<Relation>,
    pub parameter_count: usize,
    /// The text may hold storage keys.
    pub holds_secrets: bool,
    /// Tables must offer [`ROW_ID`] and [`ROW_ADDRESS`].
    pub wants_row_ids: bool,
}

pub fn parse(text: &str, limits: Limits) -> Result<Parsed> {
    let tokens = tokens::read(text, limits)?;
    let mentions_row_ids = tokens.mentions(ROW_ID) || tokens.mentions(ROW_ADDRESS);
    let parameter_count = tokens.parameter_count;
    let mut cursor = Cursor::new(tokens.list, limits);
    let statement = command::statement(&mut cursor)?;
    cursor.end()?;
    let relations = cursor.relations;
    Ok(Parsed {
        holds_secrets: relations.iter().any(|relation| matches!(relation, Relation::Function(TableFunction::S3, _)))
            || matches!(statement.explained(), Statement::CreateCatalog { .. }),
        wants_row_ids: mentions_row_ids || matches!(statement.explained(), Statement::Mutate(_)),
        statement,
        relations,
        parameter_count,
    })
}

/// A predicate on one table's columns, as a search's `filter`.
pub fn parse_filter(text: &str, limits: Limits) -> Result<ast::Expr> {
    let tokens = tokens::read(text, limits)?;
    if tokens.parameter_count > 0 {
        return Err(crate::error::Error::invalid("a filter cannot hold placeholders; bind the whole filter instead"));
    }
    let mut cursor = Cursor::new(tokens.list, limits);
    let mut filter = cursor.parser.parse_expr()?;
    cursor.end()?;
    normalize::normalize(&mut filter, &mut cursor.relations)?;
    if !cursor.relations.is_empty() {
        return Err(crate::error::Error::invalid(
            "a filter cannot read other tables; join the search's result instead",
        ));
    }
    Ok(filter)
}

/// A table's name that was given as text. What does not read as dotted identifiers is one name as it stands.
pub fn parse_name(text: &str) -> Result<Path> {
    let limits = Limits { sql_bytes: 4096, nesting: 4 };
    let as_identifiers = || {
        let mut cursor = Cursor::new(tokens::read(text, limits)?.list, limits);
        let path = cursor.path()?;
        cursor.end().map(|()| path)
    };
    as_identifiers().or_else(|_| match text.contains('@') || text.to_uppercase().contains(" AS OF ") {
        true => Err(crate::error::Error::invalid(
            "'table' takes only a name; select the snapshot with 'version', 'timestamp', 'tag' or 'branch'",
        )),
        false => Ok(text.split('.').map(crate::model::Name::loose).collect()),
    })
}
