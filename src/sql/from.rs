//! The columns that a FROM clause gives, where `USING` and `NATURAL` make one of two.
//!
//! Such joins are rewritten with `ON`. DataFusion would take either side's column for both, even an outer join's NULL.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, SelectItem, TableFactor, TableWithJoins, Value,
};

use super::build::{binary, call, quoted};
use super::cursor::path_of;
use super::scope::Source;
use crate::error::{Error, Result};
use crate::model::Name;

/// A stretch of what `*` stands for.
#[derive(Clone)]
pub enum Part {
    Key(String, Box<Expr>),
    /// A table, and those of its columns that became keys.
    Table(Source, Vec<String>),
}

impl Part {
    pub fn names(&self) -> Vec<&String> {
        match self {
            Self::Key(name, _) => vec![name],
            Self::Table(source, keys) => source.shown().filter(|name| !keys.contains(name)).collect(),
        }
    }
}

/// A key as an output, under its own name.
pub fn key_item(name: &str, value: &Expr) -> SelectItem {
    match value {
        Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(value.clone()),
        _ => SelectItem::ExprWithAlias { expr: value.clone(), alias: quoted(name) },
    }
}

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator as J;
    match operator {
        J::Join(on) | J::Inner(on) | J::Left(on) | J::LeftOuter(on) | J::Right(on) | J::RightOuter(on) => Some(on),
        J::FullOuter(on) | J::LeftSemi(on) | J::RightSemi(on) | J::LeftAnti(on) | J::RightAnti(on) => Some(on),
        _ => None,
    }
}

/// Takes the column out of its side, and gives its stored name and its value.
fn take_key(side: &mut Vec<Part>, name: &Name) -> Result<(String, Expr)> {
    let stored = name.pick(side.iter().flat_map(Part::names).map(String::as_str))?.map(String::from);
    let may_have = |part: &Part| match (&stored, part) {
        (Some(stored), _) => part.names().contains(&stored),
        // The columns of a table function are not known here.
        (None, Part::Table(source, _)) => side.len() == 1 || source.columns.is_empty(),
        (None, Part::Key(..)) => false,
    };
    let holders: Vec<_> = (0..side.len()).filter(|position| may_have(&side[*position])).collect();
    let name = stored.clone().unwrap_or_else(|| name.text.clone());
    let [position] = holders[..] else {
        let problem = if holders.is_empty() { "is missing from" } else { "is ambiguous on" };
        return Err(Error::invalid(format!("the join's column '{name}' {problem} one side; join with ON")));
    };
    let value = match &mut side[position] {
        Part::Table(source, keys) => {
            keys.push(name.clone());
            Expr::CompoundIdentifier(source.qualifier.iter().chain([&name]).map(|part| quoted(part)).collect())
        }
        Part::Key(_, value) => {
            let value = Expr::clone(value);
            side.remove(position);
            value
        }
    };
    Ok((name, value))
}

fn shared_names(left: &[Part], right: &[Part]) -> Result<Vec<Name>> {
    if left.iter().chain(right).any(|part| matches!(part, Part::Table(source, _) if source.columns.is_empty())) {
        return Err(Error::invalid("NATURAL JOIN needs a function's columns named, as in `AS f(x)`"));
    }
    let (mut shared, theirs) = (Vec::new(), right.iter().flat_map(Part::names).collect::<Vec<_>>());
    for name in left.iter().flat_map(Part::names).filter(|name| !name.is_empty()) {
        if theirs.contains(&name) {
            shared.push(Name::exact(name));
        } else if theirs.iter().any(|other| other.to_lowercase() == name.to_lowercase()) {
            let message = format!("NATURAL JOIN finds the column '{name}' in two letter cases; join with ON");
            return Err(Error::invalid(message));
        }
    }
    Ok(shared)
}

fn joined(mut left: Vec<Part>, mut right: Vec<Part>, join: &mut Join) -> Result<Vec<Part>> {
    use JoinOperator as J;
    let operator = &mut join.join_operator;
    let names = match constraint(operator) {
        Some(JoinConstraint::Using(names)) => Some(names.iter().map(|name| Name::joined(&path_of(name))).collect()),
        Some(JoinConstraint::Natural) => Some(shared_names(&left, &right)?),
        _ => None::<Vec<_>>,
    };
    let (mut keys, mut tests) = (Vec::new(), Vec::new());
    for name in names.iter().flatten() {
        let (ours, theirs) = (take_key(&mut left, name)?, take_key(&mut right, name)?);
        tests.push(binary(ours.1.clone(), BinaryOperator::Eq, theirs.1.clone()));
        keys.push(match operator {
            J::FullOuter(_) => Part::Key(ours.0, call("coalesce", vec![ours.1, theirs.1]).into()),
            J::Right(_) | J::RightOuter(_) | J::RightSemi(_) | J::RightAnti(_) => Part::Key(theirs.0, theirs.1.into()),
            _ => Part::Key(ours.0, ours.1.into()),
        });
    }
    if let Some(on) = constraint(operator).filter(|_| names.is_some()) {
        let all = tests.into_iter().reduce(|all, test| binary(all, BinaryOperator::And, test));
        *on = JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
    }
    Ok(match operator {
        J::LeftSemi(_) | J::LeftAnti(_) => [keys, left].concat(),
        J::RightSemi(_) | J::RightAnti(_) => [keys, right].concat(),
        _ => [keys, left, right].concat(),
    })
}

/// Gives the joins an `ON`, and returns their columns. `sources` has one for each table, in the order of the text.
pub fn rewrite(table: &mut TableWithJoins, sources: &mut dyn Iterator<Item = Source>) -> Result<Vec<Part>> {
    let mut parts_of = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => rewrite(table_with_joins, sources),
        _ => Ok(vec![Part::Table(sources.next().unwrap_or_default(), Vec::new())]),
    };
    let first = parts_of(&mut table.relation)?;
    table.joins.iter_mut().try_fold(first, |left, join| joined(left, parts_of(&mut join.relation)?, join))
}

pub fn has_keys(table: &TableWithJoins) -> bool {
    use JoinOperator as J;
    let merges = |join: &Join| match &join.join_operator {
        J::Join(on)
        | J::Inner(on)
        | J::Left(on)
        | J::LeftOuter(on)
        | J::Right(on)
        | J::RightOuter(on)
        | J::FullOuter(on)
        | J::LeftSemi(on)
        | J::RightSemi(on)
        | J::LeftAnti(on)
        | J::RightAnti(on) => {
            matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
        }
        _ => false,
    };
    let mut factors = std::iter::once(&table.relation).chain(table.joins.iter().map(|join| &join.relation));
    table.joins.iter().any(merges)
        || factors.any(
            |factor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if has_keys(table_with_joins)),
        )
}

/// Gives each table without a name the one that its source has, so that its columns can be told from the others'.
pub fn name_tables<'a>(table: &mut TableWithJoins, sources: &mut impl Iterator<Item = &'a Source>) {
    for factor in std::iter::once(&mut table.relation).chain(table.joins.iter_mut().map(|join| &mut join.relation)) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            name_tables(table_with_joins, sources);
            continue;
        }
        let name: Option<Ident> = sources.next().and_then(Source::made_up_name).map(quoted);
        if let TableFactor::Table { alias: alias @ None, .. }
        | TableFactor::Derived { alias: alias @ None, .. }
        | TableFactor::UNNEST { alias: alias @ None, .. } = factor
        {
            *alias = name.map(super::build::alias);
        }
    }
}
