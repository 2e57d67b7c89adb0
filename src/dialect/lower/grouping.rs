//! The keys and the grouping sets of `GROUP BY`.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::nodes::{has_aggregate, has_window};
use super::ordering::output_position;
use super::{Lowering, unsupported};
use crate::dialect::names::{Names, Output};
use crate::dialect::rules;
use crate::error::{Error, Kind, Result};

const MOST_SETS: usize = 4096;

/// Positions in [`Groups::keys`].
pub type Set = Vec<usize>;

/// What a SELECT is grouped by.
pub struct Groups {
    pub keys: Vec<Expr>,
    pub sets: Vec<Set>,
    pub is_written: bool,
}

impl Groups {
    fn add(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// The columns that the keys are made of.
    pub fn columns(&self) -> HashSet<Column> {
        self.keys.iter().flat_map(Expr::column_refs).cloned().collect()
    }
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MOST_SETS {
        return Err(Error::new(Kind::LimitExceeded, format!("GROUP BY makes over {MOST_SETS} grouping sets")));
    }
    Ok(())
}

/// Each set of `left` together with each of `right`.
fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    check_set_count(left.len().saturating_mul(right.len()))?;
    let both = |ours: &Set, theirs: &Set| {
        let mut set = [&ours[..], theirs].concat();
        set.sort_unstable();
        set.dedup();
        set
    };
    Ok(left.iter().flat_map(|ours| right.iter().map(move |theirs| both(ours, theirs))).collect())
}

/// The keys with `WITH ROLLUP` and its like, as the standard writes them.
fn with_modifiers(keys: Vec<ast::Expr>, modifiers: Vec<GroupByWithModifier>) -> Result<Vec<ast::Expr>> {
    let each = |keys: Vec<ast::Expr>| keys.into_iter().map(|key| vec![key]).collect();
    match &modifiers[..] {
        [] => Ok(keys),
        [GroupByWithModifier::Rollup] if !keys.is_empty() => Ok(vec![ast::Expr::Rollup(each(keys))]),
        [GroupByWithModifier::Cube] if !keys.is_empty() => Ok(vec![ast::Expr::Cube(each(keys))]),
        _ => Err(unsupported("this form of GROUP BY (use ROLLUP, CUBE or GROUPING SETS)")),
    }
}

impl Lowering<'_> {
    pub(super) fn group_keys(&mut self, group_by: GroupByExpr, names: &Names) -> Result<Groups> {
        let mut groups = Groups { keys: Vec::new(), sets: vec![Vec::new()], is_written: false };
        match group_by {
            GroupByExpr::All(modifiers) => {
                with_modifiers(Vec::new(), modifiers)?;
                for Output { value, .. } in names.outputs.iter().flat_map(|outputs| outputs.all) {
                    let varies = value.any_column_refs() || value.is_volatile() || rules::has_subquery(value);
                    if varies && !has_aggregate(value) && !has_window(value) {
                        groups.add(value.clone());
                    }
                }
                groups.sets = vec![(0..groups.keys.len()).collect()];
                groups.is_written = !groups.keys.is_empty();
            }
            GroupByExpr::Expressions(keys, modifiers) => {
                for key in with_modifiers(keys, modifiers)? {
                    let sets = self.grouping_sets(key, &mut groups, names)?;
                    groups.sets = product(&groups.sets, &sets)?;
                    groups.is_written = true;
                }
            }
        }
        Ok(groups)
    }

    fn grouping_sets(&mut self, item: ast::Expr, groups: &mut Groups, names: &Names) -> Result<Vec<Set>> {
        let mut units = |units: Vec<Vec<ast::Expr>>| {
            units.into_iter().map(|unit| self.grouping_set(unit, groups, names)).collect::<Result<Vec<_>>>()
        };
        match item {
            ast::Expr::GroupingSets(sets) => units(sets),
            ast::Expr::Rollup(levels) => {
                check_set_count(levels.len() + 1)?;
                let levels = units(levels)?;
                Ok((0..=levels.len()).rev().map(|length| levels[..length].concat()).collect())
            }
            ast::Expr::Cube(sides) => {
                units(sides)?.into_iter().try_fold(vec![Vec::new()], |sets, side| product(&sets, &[side, Vec::new()]))
            }
            key => units(vec![vec![key]]),
        }
    }

    fn grouping_set(&mut self, keys: Vec<ast::Expr>, groups: &mut Groups, names: &Names) -> Result<Set> {
        let outputs = names.outputs.map_or(&[][..], |outputs| outputs.all);
        let mut set = Vec::new();
        for key in keys {
            if let ast::Expr::Tuple(keys) = key {
                set.extend(self.grouping_set(keys, groups, names)?);
                continue;
            }
            let key = match output_position(&key, outputs.len())? {
                Some(position) => outputs[position].value.clone(),
                None => Output::written_out(self.expression(key, names)?, outputs)?,
            };
            set.push(groups.add(key));
        }
        Ok(set)
    }
}
