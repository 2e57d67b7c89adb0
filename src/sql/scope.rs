//! Which names a part of a query can see.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableFactor,
    TableWithJoins, WildcardAdditionalOptions,
};

use super::cursor::{name_of, path_of};
use super::from::{self, Part};
use super::marked_relation;
use super::outputs::left_out;
use crate::error::Result;

const UNNAMED: &str = "#table ";

/// A table, subquery or function in a FROM clause.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Its alias, or the parts of its stored name.
    pub qualifier: Vec<String>,
    pub columns: Vec<String>,
    /// The columns that `*` leaves out.
    pub hidden: Vec<String>,
    /// The fields of its structs, at any depth.
    pub nested: Vec<String>,
}

impl Source {
    pub(super) fn is_named(&self, parts: &[Ident]) -> bool {
        parts.len() <= self.qualifier.len()
            && parts.iter().rev().zip(self.qualifier.iter().rev()).all(|(part, stored)| name_of(part).matches(stored))
    }

    /// The columns that `*` gives.
    pub(super) fn shown(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().filter(|name| !self.hidden.contains(name))
    }

    pub(super) fn made_up_name(&self) -> Option<&str> {
        self.qualifier.first().map(String::as_str).filter(|name| name.starts_with(UNNAMED))
    }

    fn aliased(mut self, alias: Option<&TableAlias>) -> Self {
        if let Some(alias) = alias {
            self.qualifier = vec![alias.name.value.clone()];
            let kept = self.columns.split_off(alias.columns.len().min(self.columns.len()));
            self.columns = alias.columns.iter().map(|column| column.name.value.clone()).chain(kept).collect();
        }
        self
    }
}

#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    /// What `*` stands for, if a join makes one column of two.
    pub parts: Vec<Part>,
    pub aliases: Vec<String>,
    /// In ORDER BY, an output's name hides a column's.
    pub aliases_first: bool,
}

impl Scope {
    /// What a bare name means, if it is the key of a USING and no other table has it.
    pub fn key(&self, stored: &str) -> Option<&Expr> {
        let mut holders = self.parts.iter().filter(|part| part.names().iter().any(|name| *name == stored));
        let is_output = self.aliases_first && self.aliases.iter().any(|alias| alias == stored);
        match (holders.next(), holders.next()) {
            (Some(Part::Key(_, value)), None) if !is_output => Some(value),
            _ => None,
        }
    }

    pub fn column(&self, ident: &Ident) -> Result<Option<&str>> {
        let name = name_of(ident);
        let columns = || name.pick(self.sources.iter().flat_map(|source| &source.columns).map(String::as_str));
        let aliases = || name.pick(self.aliases.iter().map(String::as_str));
        match if self.aliases_first { aliases()? } else { columns()? } {
            None if self.aliases_first => columns(),
            None => aliases(),
            found => Ok(found),
        }
    }
}

/// The statement's tables, and the common table expressions in reach.
pub struct Catalog<'a> {
    pub relations: &'a [Source],
    pub common: Vec<HashMap<String, Source>>,
}

impl Catalog<'_> {
    /// Brings the query's common table expressions into reach, until the caller pops them.
    pub fn enter(&mut self, query: &Query) {
        self.common.push(HashMap::new());
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let source = self.result_of(&table.query).aliased(Some(&table.alias));
            self.common.last_mut().map(|level| level.insert(table.alias.name.value.clone(), source));
        }
    }

    fn result_of(&mut self, query: &Query) -> Source {
        self.enter(query);
        let columns = self.scope_after(&query.body).aliases;
        self.common.pop();
        Source { columns, ..Source::default() }
    }

    /// What the ORDER BY after this body sees. Its aliases are the body's output names.
    pub fn scope_after(&mut self, mut body: &SetExpr) -> Scope {
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        let mut scope = Scope::default();
        scope.aliases = match body {
            SetExpr::Select(select) => {
                scope = self.scope_of(select);
                select.projection.iter().flat_map(|item| output_names(item, &scope)).collect()
            }
            SetExpr::Query(query) => self.result_of(query).columns,
            SetExpr::Values(values) => {
                (1..=values.rows.first().map_or(0, |row| row.len())).map(|n| format!("column{n}")).collect()
            }
            _ => Vec::new(),
        };
        Scope { aliases_first: true, ..scope }
    }

    pub fn scope_of(&mut self, select: &Select) -> Scope {
        let mut scope = Scope::default();
        select.from.iter().for_each(|table| self.add_sources(table, &mut scope.sources));
        if select.from.iter().any(from::has_keys) {
            // A join that cannot be rewritten is reported when its own turn comes.
            let mut sources = scope.sources.iter().cloned();
            scope.parts = select
                .from
                .iter()
                .flat_map(|table| from::rewrite(&mut table.clone(), &mut sources))
                .flatten()
                .collect();
        }
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                scope.aliases.push(alias.value.clone());
            }
        }
        scope
    }

    fn add_sources(&mut self, table: &TableWithJoins, sources: &mut Vec<Source>) {
        for factor in std::iter::once(&table.relation).chain(table.joins.iter().map(|join| &join.relation)) {
            let (source, alias) = match factor {
                TableFactor::Table { name, alias, .. } => {
                    let common = || {
                        let name = path_of(name).pop()?.text;
                        self.common.iter().rev().find_map(|level| level.get(&name))
                    };
                    let marked = marked_relation(factor).and_then(|index| self.relations.get(index));
                    (marked.or_else(common).cloned().unwrap_or_default(), alias)
                }
                TableFactor::Derived { subquery, alias, .. } => (self.result_of(subquery), alias),
                TableFactor::NestedJoin { table_with_joins, .. } => {
                    self.add_sources(table_with_joins, sources);
                    continue;
                }
                TableFactor::UNNEST { alias, .. } | TableFactor::Function { alias, .. } => (Source::default(), alias),
                _ => (Source::default(), &None),
            };
            let mut source = source.aliased(alias.as_ref());
            if source.qualifier.is_empty() {
                source.qualifier.push(format!("{UNNAMED}{}", sources.len() + 1));
            }
            sources.push(source);
        }
    }
}

fn kept(options: &WildcardAdditionalOptions, names: &mut dyn Iterator<Item = &String>) -> Vec<String> {
    let left_out = left_out(options);
    names.filter(|name| !left_out.iter().any(|ident| name_of(ident).matches(name))).cloned().collect()
}

fn output_names(item: &SelectItem, scope: &Scope) -> Vec<String> {
    let columns_of = |wanted: &dyn Fn(&Source) -> bool| {
        scope.sources.iter().filter(|source| wanted(source)).flat_map(|source| source.columns.clone()).collect()
    };
    let spelled = |ident: &Ident, among: Vec<String>| {
        let stored = name_of(ident).pick(among.iter().map(String::as_str)).ok().flatten();
        vec![stored.unwrap_or(&ident.value).to_string()]
    };
    match item {
        SelectItem::ExprWithAlias { alias, .. } => vec![alias.value.clone()],
        SelectItem::Wildcard(options) if scope.parts.is_empty() => {
            kept(options, &mut scope.sources.iter().flat_map(Source::shown))
        }
        SelectItem::Wildcard(options) => kept(options, &mut scope.parts.iter().flat_map(Part::names)),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
            kept(options, &mut scope.sources.iter().filter(|source| source.is_named(&parts)).flat_map(Source::shown))
        }
        SelectItem::UnnamedExpr(Expr::Identifier(ident)) => spelled(ident, columns_of(&|_| true)),
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) if parts.len() > 1 => {
            let (table, column) = parts.split_at(parts.len() - 1);
            spelled(&column[0], columns_of(&|source| source.is_named(table)))
        }
        _ => vec![String::new()],
    }
}
