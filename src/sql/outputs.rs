//! A SELECT's list of outputs: what `*` stands for, and names that DataFusion can tell apart.

use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, ExcludeSelectItem, Expr, Ident, ObjectName, OrderBy, OrderByExpr, OrderByKind, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::build::{has_subquery, number, quoted};
use super::cursor::name_of;
use super::from::{Part, key_item};
use crate::error::{Error, Result};

/// The names after EXCLUDE and EXCEPT.
pub fn left_out(options: &WildcardAdditionalOptions) -> Vec<Ident> {
    let last = |name: &ObjectName| name.0.last()?.as_ident().cloned();
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|except| std::iter::once(&except.first_element).chain(&except.additional_elements));
    excluded.iter().filter_map(last).chain(excepted.cloned()).collect()
}

pub fn leave_out(options: &mut WildcardAdditionalOptions, mut names: Vec<Ident>) {
    options.opt_exclude = None;
    options.opt_except =
        names.pop().map(|first_element| ExceptSelectItem { first_element, additional_elements: names });
}

/// `*` as an item for each part, since EXCEPT takes no qualified names.
pub fn expanded(options: &WildcardAdditionalOptions, parts: &[Part]) -> Result<Vec<SelectItem>> {
    let (left_out, replaced) = (left_out(options), options.opt_replace.iter().flat_map(|replace| &replace.items));
    let has = |part: &Part, ident: &Ident| part.names().iter().any(|name| name_of(ident).matches(name));
    let mut named = left_out.iter().chain(replaced.clone().map(|item| &item.column_name));
    if let Some(unknown) = named.find(|ident| !parts.iter().any(|part| has(part, ident))) {
        return Err(Error::invalid(format!("column '{}' was not found", unknown.value)));
    }
    let item = |part: &Part| {
        let own: Vec<_> = left_out.iter().filter(|ident| has(part, ident)).cloned().collect();
        let items: Vec<_> = replaced.clone().filter(|item| has(part, &item.column_name)).cloned().collect();
        match part {
            Part::Key(..) if !own.is_empty() => None,
            Part::Key(name, value) => Some(match items.first() {
                Some(item) => SelectItem::ExprWithAlias { expr: item.expr.clone(), alias: quoted(name) },
                None => key_item(name, value),
            }),
            Part::Table(source, keys) => {
                let opt_replace =
                    (!items.is_empty()).then_some(datafusion::sql::sqlparser::ast::ReplaceSelectItem { items });
                let mut options = WildcardAdditionalOptions { opt_replace, ..options.clone() };
                leave_out(&mut options, own.into_iter().chain(keys.iter().map(|key| quoted(key))).collect());
                let table: Vec<_> = source.qualifier.iter().map(|part| quoted(part)).collect();
                Some(SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table.into()), options))
            }
        }
    };
    Ok(parts.iter().filter_map(item).collect())
}

/// `ORDER BY ALL`, which the parser takes for a column, as the positions of so many outputs.
pub fn order_by_all(order: &mut OrderBy, outputs: usize) {
    if let OrderByKind::Expressions(keys) = &mut order.kind
        && let [only @ OrderByExpr { expr: Expr::Identifier(word), .. }] = &keys[..]
        && word.quote_style.is_none()
        && word.value.eq_ignore_ascii_case("all")
    {
        *keys = (1..=outputs).map(|position| OrderByExpr { expr: number(position), ..only.clone() }).collect();
    }
}

/// DataFusion refuses two outputs of one name, and names a cast as its argument. A repeat becomes `name:1`.
pub fn name_repeats(projection: &mut [SelectItem]) {
    let mut seen = std::collections::HashMap::new();
    let alias_of = |item: &SelectItem| {
        if let SelectItem::ExprWithAlias { alias, .. } = item { Some(alias.value.clone()) } else { None }
    };
    let aliases: Vec<_> = projection.iter().filter_map(alias_of).collect();
    for item in projection {
        let (expr, name) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            // It does not tell `t.x` from an alias `x` either.
            SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts))
                if parts.len() > 1 && aliases.contains(&parts[parts.len() - 1].value) =>
            {
                let name = parts[parts.len() - 1].value.clone();
                let count = seen.entry(format!("{name}:")).and_modify(|count| *count += 1).or_insert(1);
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: quoted(&format!("{name}:{count}")) };
                continue;
            }
            SelectItem::UnnamedExpr(expr) => {
                let mut named = expr;
                while let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = named {
                    named = inner;
                }
                (expr, if let Expr::Identifier(ident) = named { ident.value.clone() } else { named.to_string() })
            }
            _ => continue,
        };
        let unquoted = match &*item {
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                Vec::from_iter(parts.iter().map(|part| &part.value[..])).join(".")
            }
            _ => name.clone(),
        };
        let count = *seen.entry(unquoted).and_modify(|count| *count += 1).or_insert(0);
        // DataFusion gives all subqueries one name.
        if count == 0 && matches!(item, SelectItem::UnnamedExpr(_)) && has_subquery(expr) {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', format!("subquery {}", seen.len())),
            };
        } else if count > 0 {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', format!("{name}:{count}")),
            };
        }
    }
}
