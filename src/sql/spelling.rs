//! Gives unquoted names their stored spelling, since DataFusion knows only exact and lower-case matching.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, VisitMut,
    VisitorMut, WildcardAdditionalOptions,
};

use super::cursor::name_of;
use super::normalize::flow;
use super::scope::{Catalog, Scope, Source};
use super::{from, outputs};
use crate::error::{Error, Result};

/// `relations` describes [`super::Parsed::relations`].
pub fn respell(query: &mut Query, relations: &[Source]) -> Result<()> {
    run(query, relations, Vec::new())
}

pub fn respell_expression(expr: &mut Expr, table: Source) -> Result<()> {
    let scope = Scope { sources: vec![table.clone()], ..Scope::default() };
    run(expr, &[table], vec![scope])
}

fn run(tree: &mut impl VisitMut, relations: &[Source], scopes: Vec<Scope>) -> Result<()> {
    let mut speller = Speller { catalog: Catalog { relations, common: Vec::new() }, scopes };
    tree.visit(&mut speller).break_value().map_or(Ok(()), Err)
}

struct Speller<'a> {
    catalog: Catalog<'a>,
    /// The innermost is last.
    scopes: Vec<Scope>,
}

fn spell<'a>(ident: &mut Ident, stored: impl IntoIterator<Item = &'a String>) -> Result<bool> {
    let found = name_of(ident).pick(stored.into_iter().map(String::as_str))?;
    Ok(found.map(|stored| ident.value = stored.into()).is_some())
}

fn spell_qualifier(parts: &mut [Ident], source: &Source) {
    parts.iter_mut().rev().zip(source.qualifier.iter().rev()).for_each(|(part, stored)| part.value = stored.clone());
}

fn idents(name: &mut ObjectName) -> impl Iterator<Item = &mut Ident> {
    name.0.iter_mut().filter_map(|part| if let ObjectNamePart::Identifier(ident) = part { Some(ident) } else { None })
}

impl Speller<'_> {
    /// Returns what the name stands for if it is the key of a USING.
    fn column(&self, ident: &mut Ident) -> Result<Option<&Expr>> {
        for scope in self.scopes.iter().rev() {
            if let Some(stored) = scope.column(ident)? {
                ident.value = stored.into();
                return Ok(scope.key(stored));
            }
        }
        Ok(None)
    }

    fn source(&self, parts: &[Ident]) -> Option<&Source> {
        self.scopes.iter().rev().find_map(|scope| {
            let named = || scope.sources.iter().filter(|source| source.is_named(parts));
            let exact = named().find(|source| source.qualifier.last() == parts.last().map(|part| &part.value));
            exact.or_else(|| named().next())
        })
    }

    /// `[qualifier.]column[.field]...`
    fn compound(&self, parts: &mut [Ident]) -> Result<()> {
        let qualified = (1..parts.len().min(4)).rev().find_map(|length| Some((length, self.source(&parts[..length])?)));
        let column = qualified.map_or(0, |(length, _)| length);
        match qualified {
            Some((_, source)) => {
                spell_qualifier(&mut parts[..column], source);
                spell(&mut parts[column], &source.columns)?;
            }
            None => drop(self.column(&mut parts[0])?),
        }
        for field in &mut parts[column + 1..] {
            spell(field, self.catalog.relations.iter().flat_map(|source| &source.nested))?;
        }
        Ok(())
    }

    fn wildcard(&self, options: &mut WildcardAdditionalOptions, hidden: &[String]) -> Result<()> {
        let mut left_out = outputs::left_out(options);
        left_out.iter_mut().try_for_each(|ident| self.column(ident).map(drop))?;
        left_out.retain(|ident| !hidden.contains(&ident.value));
        left_out.extend(hidden.iter().map(|name| Ident::with_quote('"', name)));
        outputs::leave_out(options, left_out);
        let mut replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
        replaced.try_for_each(|item| self.column(&mut item.column_name).map(drop))
    }

    fn select(&self, select: &mut Select) -> Result<()> {
        let Some(scope @ Scope { sources, .. }) = self.scopes.last() else { return Ok(()) };
        if select.from.iter().any(from::has_keys)
            || sources.iter().filter(|source| !source.hidden.is_empty()).count() > 1
        {
            let (mut named, mut each, mut parts) = (sources.iter(), sources.iter().cloned(), Vec::new());
            for table in &mut select.from {
                from::name_tables(table, &mut named);
                parts.extend(from::rewrite(table, &mut each)?);
            }
            let spelled_out = |item: SelectItem| match &item {
                SelectItem::Wildcard(options) => outputs::expanded(options, &parts),
                SelectItem::UnnamedExpr(Expr::Identifier(ident)) => {
                    let key = scope.column(ident)?.and_then(|stored| Some(from::key_item(stored, scope.key(stored)?)));
                    Ok(vec![key.unwrap_or(item)])
                }
                _ => Ok(vec![item]),
            };
            let items = std::mem::take(&mut select.projection).into_iter().map(spelled_out);
            select.projection = items.collect::<Result<Vec<_>>>()?.concat();
        }
        for item in &mut select.projection {
            match item {
                SelectItem::Wildcard(options) => {
                    self.wildcard(options, &sources.iter().flat_map(|s| s.hidden.clone()).collect::<Vec<_>>())?;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let parts: Vec<_> = idents(name).map(|ident| ident.clone()).collect();
                    let Some(source) = self.source(&parts) else { continue };
                    // DataFusion expands a wildcard only under its table's whole qualifier.
                    *name = source.qualifier.iter().map(|part| Ident::with_quote('"', part)).collect::<Vec<_>>().into();
                    self.wildcard(options, &source.hidden)?;
                }
                _ => {}
            }
        }
        outputs::name_repeats(&mut select.projection);
        Ok(())
    }
}

impl VisitorMut for Speller<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.catalog.enter(query);
        let scope = if query.order_by.is_some() { self.catalog.scope_after(&query.body) } else { Scope::default() };
        let are_known = scope.sources.iter().all(|source| !source.columns.is_empty());
        if let Some(order) =
            query.order_by.as_mut().filter(|_| are_known && matches!(scope.column(&"all".into()), Ok(None)))
        {
            outputs::order_by_all(order, scope.aliases.len());
        }
        self.scopes.push(scope);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.catalog.common.pop();
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.scopes.push(self.catalog.scope_of(select));
        flow(self.select(select))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(match expr {
            Expr::Identifier(ident) => {
                self.column(ident).map(|key| key.into_iter().for_each(|key| *expr = key.clone()))
            }
            Expr::CompoundIdentifier(parts) if !parts.is_empty() => self.compound(parts),
            _ => Ok(()),
        })
    }
}
