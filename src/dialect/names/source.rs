//! A table, subquery or function in a FROM clause, as names see it.

use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::Expr;

use crate::model::{Name, TableName};

/// What may qualify a source's columns.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceName {
    /// Any tail of the name does, however the table itself was written.
    Stored(TableName),
    Alias(String),
    /// A subquery without an alias.
    Unnamed,
}

impl SourceName {
    /// The part of the name that stands next to a column's.
    pub fn last(&self) -> &str {
        match self {
            Self::Stored(name) => &name.table,
            Self::Alias(alias) => alias,
            Self::Unnamed => "",
        }
    }

    pub fn fits(&self, qualifier: &[Name]) -> bool {
        let Some((last, before)) = qualifier.split_last() else { return false };
        match (self, before) {
            (Self::Unnamed, _) => false,
            _ if !last.matches(self.last()) => false,
            (_, []) => true,
            (Self::Alias(_), _) => false,
            // A database's name may have several levels.
            (Self::Stored(name), [catalog, database @ ..]) => {
                Name::joined(before).matches(&name.database)
                    || (catalog.matches(&name.catalog) && Name::joined(database).matches(&name.database))
            }
        }
    }
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stored(name) => name.fmt(f),
            Self::Alias(alias) => f.write_str(alias),
            Self::Unnamed => f.write_str("(subquery)"),
        }
    }
}

/// How a column can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Everywhere,
    /// `*` leaves it out, as it does a row's id.
    ByName,
    /// It repeats an earlier column of its name, as in `SELECT id, *`, and so makes no name ambiguous.
    InStars,
}

/// A column as a statement can name it.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub owner: Arc<SourceName>,
    /// Its identity: a column of the plan that no other attribute has or, for a full join's key, the first of two.
    pub value: Expr,
    pub visibility: Visibility,
}

impl Attribute {
    pub fn is_in_stars(&self) -> bool {
        self.visibility != Visibility::ByName
    }

    pub fn reference(&self) -> Reference {
        let label = match self.owner.last() {
            "" => self.name.clone(),
            owner => format!("{owner}.{}", self.name),
        };
        Reference { value: self.value.clone(), label, column: Some(self.name.clone()) }
    }
}

/// What a name was found to mean.
pub struct Reference {
    pub value: Expr,
    /// How it reads within the name of a computed output, as in `sum(orders.total)`.
    pub label: String,
    /// The stored spelling, if it is a whole column.
    pub column: Option<String>,
}

/// One relation of a `FROM` clause, with its columns.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: Arc<SourceName>,
    pub columns: Vec<Attribute>,
}
