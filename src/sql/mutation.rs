//! Reads `UPDATE`, `DELETE` and `MERGE`.

use datafusion::sql::sqlparser::ast::{self, FromTable, TableFactor};

use super::connectives::reshaped;
use super::cursor::Cursor;
use crate::error::{Error, Result};

/// A statement that changes the rows which it chooses.
#[derive(Clone, Debug)]
pub enum Mutation {
    Delete(Box<ast::Delete>),
    Update(Box<ast::Update>),
    Merge(Box<ast::Merge>),
}

impl Mutation {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Delete(_) => "delete",
            Self::Update(_) => "update",
            Self::Merge(_) => "merge",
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
