//! Tells stored tables from common table expressions, before any table is looked up.
//!
//! A stored table is replaced by the marker of its [`Relation`]. A common table, and each reference to it, gets a name
//! that no other has.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Cte, Ident, Query, SetExpr, SetOperator, TableFactor, VisitMut, VisitorMut, With,
};

use crate::error::{Error, Kind, Result};
use crate::sql::{Argument, Parsed, Relation, TableRef, mark_of, marker, path_of, register};

const MOST_TABLES: usize = 1100;

pub fn mark_tables(parsed: &mut Parsed) -> Result<()> {
    let lifted = parsed.relations.len();
    let mut marker = Marker {
        relations: &mut parsed.relations,
        visible: Vec::new(),
        open: Vec::new(),
        tables: 0,
        declared: Vec::new(),
        out_of_reach: 0,
    };
    if let ControlFlow::Break(error) = parsed.statement.visit_trees(&mut marker) {
        return Err(error);
    }
    // A function within another's subquery is listed before it.
    for index in (0..lifted).rev() {
        marker.out_of_reach = marker.declared.len();
        let Relation::Function(function, mut arguments) = marker.relations[index].clone() else { continue };
        for (_, argument) in &mut arguments {
            if let Argument::Query(query) = argument
                && let ControlFlow::Break(error) = query.visit(&mut marker)
            {
                return Err(error);
            }
        }
        marker.relations[index] = Relation::Function(function, arguments);
    }
    parsed.check_target()
}

/// The name that a common table was declared with.
pub fn common_table_name(identity: &str) -> &str {
    identity.rsplit_once('#').map_or(identity, |(name, _)| name)
}

/// A query whose visit has begun. Its `WITH` clause is done, and is set aside so that it is not visited twice.
struct OpenQuery {
    with: Option<With>,
    visible_before: usize,
}

struct Marker<'a> {
    relations: &'a mut Vec<Relation>,
    /// The identities of the common tables in reach. The innermost is last.
    visible: Vec<String>,
    open: Vec<OpenQuery>,
    tables: usize,
    /// The names of all common tables so far.
    declared: Vec<String>,
    /// So many of them belong to the statement around the argument that is being visited.
    out_of_reach: usize,
}

impl Marker<'_> {
    fn declare(&mut self, table: &mut Cte, is_recursive: bool) -> ControlFlow<Error> {
        self.declared.push(table.alias.name.value.clone());
        let identity = format!("{}#with {}", table.alias.name.value, self.declared.len());
        table.alias.name.value = identity.clone();
        let is_union = matches!(*table.query.body, SetExpr::SetOperation { op: SetOperator::Union, .. });
        if is_recursive && is_union {
            // Only the last term sees the table itself.
            self.pre_visit_query(&mut table.query)?;
            if let SetExpr::SetOperation { left, right, .. } = table.query.body.as_mut() {
                left.visit(self)?;
                self.visible.push(identity.clone());
                right.visit(self)?;
                self.visible.pop();
            }
            table.query.order_by.visit(self)?;
            table.query.limit_clause.visit(self)?;
            self.post_visit_query(&mut table.query)?;
        } else {
            table.query.visit(self)?;
        }
        self.visible.push(identity);
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Marker<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let visible_before = self.visible.len();
        let mut with = query.with.take();
        if let Some(With { recursive, cte_tables, .. }) = &mut with {
            for table in cte_tables {
                let name = &table.alias.name.value;
                if self.visible[visible_before..].iter().any(|earlier| common_table_name(earlier) == name) {
                    return ControlFlow::Break(Error::invalid(format!("WITH defines '{name}' twice")));
                }
                self.declare(table, *recursive)?;
            }
        }
        self.open.push(OpenQuery { with, visible_before });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(open) = self.open.pop() {
            query.with = open.with;
            self.visible.truncate(open.visible_before);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.tables += 1;
        if self.tables.max(self.declared.len()) > MOST_TABLES {
            let message = format!("the statement joins over {MOST_TABLES} tables");
            return ControlFlow::Break(Error::new(Kind::LimitExceeded, message));
        }
        let TableFactor::Table { name, args: None, .. } = factor else { return ControlFlow::Continue(()) };
        if mark_of(name).is_some() {
            return ControlFlow::Continue(());
        }
        let path = path_of(name);
        let mut innermost_first = self.visible.iter().rev();
        let declared = match &path[..] {
            [only] => only.pick(innermost_first.clone().map(|identity| common_table_name(identity))),
            _ => Ok(None),
        };
        let common = match declared {
            Ok(declared) => innermost_first.find(|identity| Some(common_table_name(identity)) == declared),
            Err(error) => return ControlFlow::Break(error),
        };
        // It must not be taken for a stored table of that name.
        if let ([only], None) = (&path[..], common)
            && self.declared[..self.out_of_reach].iter().any(|outer| only.matches(outer))
        {
            let message =
                format!("a subquery in a search's arguments cannot read the WITH table '{only}'; write it out there");
            return ControlFlow::Break(Error::invalid(message));
        }
        *name = match common {
            Some(identity) => vec![Ident::with_quote('"', identity)].into(),
            None => marker(register(self.relations, Relation::Table(TableRef { path, ..TableRef::default() }))),
        };
        ControlFlow::Continue(())
    }
}
