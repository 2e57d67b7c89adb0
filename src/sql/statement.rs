//! The statements that the server knows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Query, SelectItem, SetExpr, TableAlias, Values, VisitMut, VisitorMut,
};

use super::{Argument, ArgumentList, Mutation, Subscribe, TableRef};
use crate::model::{IfExists, Name, Path, RefKind};

/// One statement, as it was written.
#[derive(Clone, Debug)]
pub enum Statement {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        verbose: bool,
        statement: Box<Statement>,
    },
    /// No value resets the setting.
    Set {
        name: String,
        value: Option<Argument>,
    },
    Use {
        path: Path,
        catalog_only: bool,
    },
    Subscribe(Box<Subscribe>),
    Kill(Argument),
    /// Of this subject.
    RevokeTokens(Argument),
    Refresh(Option<TableRef>),
    Insert(Insert),
    Mutate(Mutation),
    CreateTable(CreateTable),
    CreateView(CreateView),
    DropView {
        paths: Vec<Path>,
        if_exists: bool,
    },
    CommentOnView {
        path: Path,
        text: Argument,
    },
    Copy(CopyTo),
    DropTable {
        tables: Vec<TableRef>,
        if_exists: bool,
        /// It cannot be undone.
        purge: bool,
    },
    UndropTable {
        path: Path,
        /// Which drop to undo, if not the last.
        id: Option<Argument>,
    },
    Alter(TableRef, Alteration),
    CreateDatabase {
        path: Path,
        if_not_exists: bool,
    },
    DropDatabase {
        path: Path,
        if_exists: bool,
    },
    CreateCatalog {
        name: Name,
        if_not_exists: bool,
        properties: ArgumentList,
    },
    DropCatalog {
        name: Name,
        if_exists: bool,
    },
    Index {
        table: TableRef,
        name: Name,
        change: IndexChange,
    },
    ResolveJob {
        id: Argument,
        note: Argument,
    },
}

impl Statement {
    /// The statement under any `EXPLAIN`.
    pub fn explained(&self) -> &Self {
        if let Self::Explain { statement, .. } = self { statement } else { self }
    }

    pub fn is_read(&self) -> bool {
        matches!(self, Self::Query(_) | Self::Explain { .. } | Self::Subscribe(_))
    }

    /// The query whose rows it returns or writes.
    pub fn query(&self) -> Option<&Query> {
        match self.explained() {
            Self::Query(query) | Self::Insert(Insert { source: query, .. }) => Some(query),
            Self::Copy(copy) => Some(&copy.source),
            Self::CreateTable(create) => create.source.as_deref(),
            _ => None,
        }
    }

    pub fn into_query(self) -> Option<Query> {
        match self {
            Self::Query(query) | Self::Insert(Insert { source: query, .. }) => Some(*query),
            Self::Copy(copy) => Some(*copy.source),
            Self::CreateTable(create) => create.source.map(|query| *query),
            _ => None,
        }
    }

    /// Whether it has a plan: it returns rows, writes a query's, or chooses those that it changes.
    pub fn reads_rows(&self) -> bool {
        self.query().is_some() || matches!(self.explained(), Self::Mutate(_))
    }

    /// Visits the parts that may name tables to read.
    pub fn visit_trees<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        match self {
            Self::Explain { statement, .. } => statement.visit_trees(visitor),
            Self::Query(query) | Self::Insert(Insert { source: query, .. }) => query.visit(visitor),
            Self::CreateTable(create) => create.source.visit(visitor),
            Self::Copy(copy) => copy.source.visit(visitor),
            Self::Mutate(mutation) => mutation.visit_trees(visitor),
            _ => ControlFlow::Continue(()),
        }
    }

    /// For the audit log.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Query(_) => "query",
            Self::Explain { .. } => "explain",
            Self::Set { .. } | Self::Use { .. } => "set",
            Self::Subscribe(_) => "subscribe",
            Self::Kill(_) => "kill",
            Self::RevokeTokens(_) => "revoke_tokens",
            Self::Refresh(_) => "refresh",
            Self::Insert(_) => "insert",
            Self::Mutate(mutation) => mutation.verb(),
            Self::CreateTable(_) => "create_table",
            Self::CreateView(_) => "create_view",
            Self::DropView { .. } => "drop_view",
            Self::CommentOnView { .. } => "alter_view",
            Self::Copy(_) => "copy",
            Self::DropTable { .. } => "drop_table",
            Self::UndropTable { .. } => "undrop_table",
            Self::Alter(_, Alteration::Truncate) => "truncate",
            Self::Alter(_, Alteration::Restore(_)) => "restore",
            Self::Alter(_, Alteration::Optimize) => "optimize",
            Self::Alter(_, Alteration::Vacuum { .. }) => "vacuum",
            Self::Alter(..) => "alter_table",
            Self::CreateDatabase { .. } => "create_database",
            Self::DropDatabase { .. } => "drop_database",
            Self::CreateCatalog { .. } => "create_catalog",
            Self::DropCatalog { .. } => "drop_catalog",
            Self::Index { change: IndexChange::Create { .. }, .. } => "create_index",
            Self::Index { .. } => "drop_index",
            Self::ResolveJob { .. } => "resolve_job",
        }
    }
}

/// `INSERT INTO` and `INSERT OVERWRITE`.
#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableRef,
    pub alias: Option<TableAlias>,
    /// Empty means the table's columns, in order.
    pub columns: Vec<Name>,
    pub by_name: bool,
    pub overwrite: bool,
    pub source: Box<Query>,
    /// Empty without a `RETURNING` clause.
    pub returning: Vec<SelectItem>,
}

/// `CREATE VIEW`.
#[derive(Clone, Debug)]
pub struct CreateView {
    pub path: Path,
    pub if_exists: IfExists,
    /// Names for the first of its columns.
    pub columns: Vec<String>,
    pub comment: Option<String>,
    /// As it was typed.
    pub query: String,
}

/// `COPY (query) TO 'location'`.
#[derive(Clone, Debug)]
pub struct CopyTo {
    pub source: Box<Query>,
    pub location: Argument,
    pub options: ArgumentList,
}

/// `CREATE TABLE`, with columns or a query.
#[derive(Clone, Debug)]
pub struct CreateTable {
    pub table: TableRef,
    pub if_exists: IfExists,
    /// The table whose columns come first.
    pub like: Option<TableRef>,
    pub columns: Vec<ColumnDefinition>,
    /// Empty without a primary key.
    pub key: Vec<Name>,
    pub properties: ArgumentList,
    pub source: Option<Box<Query>>,
}

/// A column of `CREATE TABLE` or `ADD COLUMN`.
#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub is_key: bool,
    /// As it was typed.
    pub default: Option<String>,
    pub comment: Option<String>,
    /// The value that `AS` gives the rows which are there.
    pub computed: Option<Expr>,
    /// If that is a model's, it fills later rows too.
    pub filled_by: Option<EmbedCall>,
}

impl ColumnDefinition {
    pub fn new(name: String, data_type: DataType) -> Self {
        Self {
            name,
            data_type,
            nullable: true,
            is_key: false,
            default: None,
            comment: None,
            computed: None,
            filled_by: None,
        }
    }
}

/// `ALTER COLUMN` and `COMMENT ON COLUMN`.
#[derive(Clone, Debug)]
pub enum ColumnChange {
    Type {
        data_type: DataType,
        using: Option<Box<Expr>>,
    },
    Default(Option<String>),
    Nullable(bool),
    /// NULL removes it.
    Comment(Argument),
}

/// A column's `AS (embed('model', source))`.
#[derive(Clone, Debug)]
pub struct EmbedCall {
    pub model: String,
    pub source: Name,
}

/// A change to one existing table that no query drives.
#[derive(Clone, Debug)]
pub enum Alteration {
    Truncate,
    AddColumns {
        columns: Vec<ColumnDefinition>,
        if_not_exists: bool,
    },
    DropColumns {
        columns: Vec<Name>,
        if_exists: bool,
    },
    Column {
        column: Name,
        change: ColumnChange,
    },
    Rename(Path),
    /// NULL removes it.
    Comment(Argument),
    RenameColumn {
        from: Name,
        to: String,
    },
    CreateRef {
        kind: RefKind,
        name: Argument,
        if_exists: IfExists,
        version: Option<Argument>,
    },
    DropRef {
        kind: RefKind,
        name: Argument,
        if_exists: bool,
    },
    SetProperties(ArgumentList),
    UnsetProperties(Vec<String>),
    /// The same table, with the selector of the snapshot to go back to.
    Restore(Box<TableRef>),
    Optimize,
    Vacuum {
        retain: Option<(Argument, std::time::Duration)>,
        dry_run: bool,
    },
}

/// `CREATE INDEX` and `DROP INDEX`.
#[derive(Clone, Debug)]
pub enum IndexChange {
    Create { if_exists: IfExists, column: Path, method: Option<String>, properties: ArgumentList },
    Drop { if_exists: bool },
}

impl Insert {
    /// The rows of a plain `VALUES` list with no subqueries, whose cells can each be typed by their column.
    pub fn plain_rows(&self) -> Option<Vec<&[Expr]>> {
        let Query {
            with: None,
            body,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = &*self.source
        else {
            return None;
        };
        let SetExpr::Values(values @ Values { explicit_row: _, value_keyword: _, rows }) = body.as_ref() else {
            return None;
        };
        let is_plain = locks.is_empty() && pipe_operators.is_empty() && !self.by_name && !super::has_subquery(values);
        is_plain.then(|| rows.iter().map(|row| &row[..]).collect())
    }
}
