//! What a statement reads, and the markers that stand for it in the parser's trees.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, TableFactor};

use super::{Argument, ArgumentList};
use crate::model::{Name, Path, SearchKind};

/// A table's name, with what chooses its version or its changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableRef {
    pub path: Path,
    pub branch: Option<Argument>,
    pub tag: Option<Argument>,
    pub version: Option<Argument>,
    pub time: Option<Argument>,
    /// The arguments of `@incr`.
    pub window: Option<ArgumentList>,
}

impl TableRef {
    /// Whether it is only a name.
    pub fn is_plain(&self) -> bool {
        *self == Self { path: self.path.clone(), ..Self::default() }
    }
}

/// What a function tells about the table that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Versions,
    Tags,
    Branches,
    IndexEntries,
    IndexRecall,
    Stats,
    Properties,
}

impl Topic {
    const ALL: [Self; 7] = [
        Self::Versions,
        Self::Tags,
        Self::Branches,
        Self::IndexEntries,
        Self::IndexRecall,
        Self::Stats,
        Self::Properties,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Versions => "lance_versions",
            Self::Tags => "lance_tags",
            Self::Branches => "lance_branches",
            Self::IndexEntries => "lance_index_entries",
            Self::IndexRecall => "lance_index_recall",
            Self::Stats => "lance_table_stats",
            Self::Properties => "lance_properties",
        }
    }
}

/// A table function of our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFunction {
    Local,
    S3,
    About(Topic),
    Search(SearchKind),
}

impl TableFunction {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Local, Self::S3].into_iter().chain(Topic::ALL.map(Self::About)).chain(SearchKind::ALL.map(Self::Search))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::S3 => "s3",
            Self::About(topic) => topic.name(),
            Self::Search(kind) => kind.name(),
        }
    }
}

/// What `SHOW` and `DESCRIBE` read.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Catalogs {
        like: Option<String>,
    },
    Databases {
        catalog: Option<Name>,
        like: Option<String>,
    },
    Tables {
        database: Path,
        like: Option<String>,
    },
    Views {
        database: Path,
        like: Option<String>,
    },
    /// Of a table or a view.
    Definition(TableRef),
    DroppedTables {
        database: Path,
    },
    Columns(TableRef),
    Indexes(TableRef),
    Variables {
        like: Option<String>,
    },
    Functions {
        like: Option<String>,
    },
    Grants,
    Processes,
    Jobs(Option<Argument>),
}

/// Something with rows that a statement names.
#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    Table(TableRef),
    Function(TableFunction, ArgumentList),
    Listing(Listing),
}

impl Relation {
    /// Whether it can be bound only after the tables that its arguments read.
    pub fn has_subquery(&self) -> bool {
        matches!(self, Self::Function(_, list) if list.iter().any(|(_, argument)| matches!(argument, Argument::Query(_))))
    }
}

/// The tokenizer never gives a name this quote, so users cannot write a marker.
pub const MARKER_QUOTE: char = '[';

pub fn marker(index: usize) -> ObjectName {
    vec![Ident::with_quote(MARKER_QUOTE, index.to_string())].into()
}

/// The position in [`super::Parsed::relations`] that this table stands for.
pub fn marked_relation(factor: &TableFactor) -> Option<usize> {
    let TableFactor::Table { name, .. } = factor else { return None };
    mark_of(name)?.parse().ok()
}

/// Equal references share one entry, and so one pin.
pub fn register(relations: &mut Vec<Relation>, relation: Relation) -> usize {
    relations.iter().position(|known| *known == relation).unwrap_or_else(|| {
        relations.push(relation);
        relations.len() - 1
    })
}

/// Whether this is what `SET *` assigns to.
pub fn is_star(name: &ObjectName) -> bool {
    *name == ObjectName::from(vec![Ident::with_quote(MARKER_QUOTE, "*")])
}

/// The name of a call, a table or an alias that stands for syntax which the parser lacks.
pub fn marked_name(name: &str) -> Ident {
    Ident::with_quote(MARKER_QUOTE, name)
}

/// What [`marked_name`] was given, if this is such a name.
pub fn mark_of(name: &ObjectName) -> Option<&str> {
    let ident = name.0.first()?.as_ident().filter(|ident| ident.quote_style == Some(MARKER_QUOTE))?;
    Some(&ident.value)
}

/// The name of a marked call.
pub fn marker_of(expr: &Expr) -> Option<&str> {
    if let Expr::Function(call) = expr { mark_of(&call.name) } else { None }
}
