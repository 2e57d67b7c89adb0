//! What `*` and `t.*` stand for, with `EXCLUDE`, `REPLACE` and `RENAME`.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, ExcludeSelectItem, IdentWithAlias, RenameSelectItem, ReplaceSelectElement,
    WildcardAdditionalOptions,
};

use super::{Lowering, refuse_any};
use crate::dialect::names::{Attribute, Names, Output};
use crate::error::{Error, Result};
use crate::model::{Name, Path};
use crate::sql::{name_of, path_of};

fn excluded(exclude: Option<ExcludeSelectItem>, except: Option<ExceptSelectItem>) -> Vec<Path> {
    let mut paths = match exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![path_of(&name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(path_of).collect(),
        None => Vec::new(),
    };
    if let Some(ExceptSelectItem { first_element, additional_elements }) = except {
        paths.extend(std::iter::once(&first_element).chain(&additional_elements).map(|name| vec![name_of(name)]));
    }
    paths
}

/// The positions of the columns that a name after the star means. There is at least one.
fn positions(columns: &[&Attribute], qualifier: &[Name], name: &Name) -> Result<Vec<usize>> {
    let is_owned = |column: &Attribute| qualifier.is_empty() || column.owner.fits(qualifier);
    let stored = name.column(columns.iter().filter(|column| is_owned(column)).map(|column| column.name.as_str()))?;
    Ok((0..columns.len())
        .filter(|position| is_owned(columns[*position]) && columns[*position].name == stored)
        .collect())
}

fn only_position(columns: &[&Attribute], name: Name) -> Result<usize> {
    let found = positions(columns, &[], &name)?;
    if let [first, second, ..] = found[..] {
        return Err(Error::invalid(format!(
            "'{name}' is ambiguous: it could be {}.{name} or {}.{name}; write a star for each table",
            columns[first].owner, columns[second].owner
        )));
    }
    Ok(found[0])
}

impl Lowering<'_> {
    pub(super) fn star(
        &mut self,
        columns: &[Attribute],
        options: WildcardAdditionalOptions,
        names: &Names,
    ) -> Result<Vec<Output>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse_any(&[(opt_ilike.is_some() || opt_alias.is_some(), "ILIKE or an alias after *")])?;
        let all: Vec<_> = columns.iter().collect();
        let mut left_out = Vec::new();
        for (name, qualifier) in excluded(opt_exclude, opt_except).iter().filter_map(|path| path.split_last()) {
            left_out.extend(positions(&all, qualifier, name)?);
        }
        let is_kept = |position: &usize| columns[*position].is_in_stars() && !left_out.contains(position);
        let kept: Vec<_> = (0..columns.len()).filter(is_kept).map(|position| &columns[position]).collect();

        let mut replacements: Vec<Option<Expr>> = vec![None; kept.len()];
        for item in opt_replace.into_iter().flat_map(|replace| replace.items) {
            let ReplaceSelectElement { expr, column_name, as_keyword: _ } = *item;
            let position = only_position(&kept, name_of(&column_name))?;
            if replacements[position].replace(self.expression(expr, names)?).is_some() {
                return Err(Error::invalid(format!("REPLACE names the column '{}' twice", column_name.value)));
            }
        }
        let output = |(column, replacement): (&&Attribute, Option<Expr>)| Output {
            name: column.name.clone(),
            value: replacement.unwrap_or_else(|| column.value.clone()),
        };
        let mut outputs: Vec<_> = kept.iter().zip(replacements).map(output).collect();

        let renamed = match opt_rename {
            Some(RenameSelectItem::Single(only)) => vec![only],
            Some(RenameSelectItem::Multiple(all)) => all,
            None => Vec::new(),
        };
        for IdentWithAlias { ident, alias } in renamed {
            outputs[only_position(&kept, name_of(&ident))?].name = alias.value;
        }
        Ok(outputs)
    }
}
