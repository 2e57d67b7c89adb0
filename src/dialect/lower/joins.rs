//! Joins the items of a FROM clause. `USING` and `NATURAL` become an `ON`, and make one column of two.

use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{JoinType, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins};

use super::{Joined, Lowering, Sides, unsupported};
use crate::dialect::names::{Attribute, Names, Scope, Visibility};
use crate::dialect::subqueries::{is_bound_by, joined, outer_references};
use crate::error::{Error, Result};
use crate::model::Name;
use crate::sql::path_of;

/// Words that other systems put before JOIN. The parser takes them for an alias of the table in front.
const KINDS_OF_JOIN: &str = "ALL ANY BROADCAST DIRECTED EXCEPTION HASH KEY LOCAL LOOKUP LOOP MERGE PASTE POSITIONAL REMOTE SHUFFLE SPLICE STRAIGHT";

fn check_alias_before_join(factor: &TableFactor) -> Result<()> {
    use TableFactor::{Derived, Function, NestedJoin, Table, UNNEST};
    let (Table { alias, .. }
    | Derived { alias, .. }
    | NestedJoin { alias, .. }
    | Function { alias, .. }
    | UNNEST { alias, .. }) = factor
    else {
        return Ok(());
    };
    let Some(TableAlias { explicit: false, name, columns, .. }) = alias else { return Ok(()) };
    let word = name.value.to_uppercase();
    if name.quote_style.is_none() && columns.is_empty() && KINDS_OF_JOIN.split(' ').any(|kind| kind == word) {
        return Err(Error::unsupported(format!("{word} JOIN is not supported; for an alias, write AS {name}")));
    }
    Ok(())
}

/// Whether the item may refer to those before it.
fn is_lateral(factor: &TableFactor) -> bool {
    use TableFactor::{Derived, Function, Table, UNNEST};
    matches!(factor, Derived { lateral: true, .. } | Function { .. } | UNNEST { .. } | Table { args: Some(_), .. })
}

fn kind_of(operator: JoinOperator) -> Result<(JoinType, JoinConstraint)> {
    use JoinOperator as J;
    Ok(match operator {
        J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
        J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
        J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
        J::FullOuter(on) => (JoinType::Full, on),
        J::Semi(on) | J::LeftSemi(on) => (JoinType::LeftSemi, on),
        J::Anti(on) | J::LeftAnti(on) => (JoinType::LeftAnti, on),
        J::RightSemi(on) => (JoinType::RightSemi, on),
        J::RightAnti(on) => (JoinType::RightAnti, on),
        J::CrossApply | J::OuterApply => return Err(unsupported("APPLY (use LATERAL)")),
        J::AsOf { .. } => return Err(unsupported("MATCH_CONDITION")),
        J::StraightJoin(_) => return Err(unsupported("STRAIGHT_JOIN")),
        J::ArrayJoin | J::LeftArrayJoin | J::InnerArrayJoin => return Err(unsupported("ARRAY JOIN")),
    })
}

/// The names that a NATURAL JOIN joins by.
fn shared_names(left: &Scope, right: &Scope) -> Result<Vec<Name>> {
    let mut shared = Vec::new();
    for ours in left.columns.iter().filter(|column| column.visibility == Visibility::Everywhere) {
        let theirs = right.columns.iter().filter(|column| column.is_in_stars()).map(|column| column.name.as_str());
        match Name::loose(&ours.name).pick(theirs)? {
            Some(name) if name == ours.name => shared.push(Name::exact(name)),
            Some(name) => {
                let message = format!("NATURAL JOIN finds the column '{name}' in two letter cases; join with ON");
                return Err(Error::invalid(message));
            }
            None => {}
        }
    }
    Ok(shared)
}

/// Takes a key out of the columns that its side's bare names see.
fn take_key(side: &mut Scope, name: &Name) -> Result<Attribute> {
    let missing = || Error::invalid(format!("the join's column '{name}' is missing from one side; join with ON"));
    let key = side.find(&[], name)?.cloned().ok_or_else(missing)?;
    side.columns.retain(|column| column.value != key.value);
    Ok(key)
}

/// The one column that two keys become.
fn merged_key(ours: Attribute, theirs: Attribute, join_type: JoinType) -> Attribute {
    match join_type {
        JoinType::Full => Attribute { value: coalesce(vec![ours.value, theirs.value]), ..ours },
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => theirs,
        _ => ours,
    }
}

impl Lowering<'_> {
    /// A whole FROM clause. Without one there is a single row.
    pub(super) fn tables(&mut self, tables: Vec<TableWithJoins>, outer: Option<&Names>) -> Result<Joined> {
        let mut tables = tables.into_iter();
        let Some(first) = tables.next() else {
            return Ok(Joined { plan: LogicalPlanBuilder::empty(true).build()?, scope: Scope::default() });
        };
        let mut all = self.joined(first, None, outer)?;
        for table in tables {
            let next = self.joined(table, Some(&all), outer)?;
            all = self.join(all, next, JoinType::Inner, JoinConstraint::None, outer)?;
        }
        Ok(all)
    }

    /// One table with its joins. A lateral item also sees the tables `before` the last comma.
    pub(super) fn joined(
        &mut self,
        table: TableWithJoins,
        before: Option<&Joined>,
        outer: Option<&Names>,
    ) -> Result<Joined> {
        let TableWithJoins { relation, joins } = table;
        let factors = std::iter::once(&relation).chain(joins.iter().map(|join| &join.relation));
        factors.take(joins.len()).try_for_each(check_alias_before_join)?;
        let before = before.map(|before| Names::new(&before.scope, before.plan.schema(), outer));
        let beside = before.as_ref().or(outer);
        let reach = if is_lateral(&relation) { beside } else { outer };
        let mut left = self.table_factor(relation, reach)?;
        // `sql` spells ASOF as GLOBAL, which the parser knows.
        for ast::Join { relation, global: is_asof, join_operator } in joins {
            let (join_type, constraint) = kind_of(join_operator)?;
            let right = if is_lateral(&relation) {
                self.table_factor(relation, Some(&Names::new(&left.scope, left.plan.schema(), beside)))?
            } else {
                self.table_factor(relation, outer)?
            };
            let must_stand_alone = is_asof || !matches!(join_type, JoinType::Inner | JoinType::Left);
            if must_stand_alone
                && outer_references(&right.plan).iter().any(|used| is_bound_by(used, left.plan.schema()))
            {
                return Err(unsupported("LATERAL in a join other than an inner or a left one"));
            }
            let sides = self.sides(left, right, join_type, constraint, outer)?;
            left = if is_asof { self.asof_join(sides, join_type)? } else { self.plain_join(sides, join_type)? };
        }
        Ok(left)
    }

    pub(super) fn join(
        &mut self,
        left: Joined,
        right: Joined,
        join_type: JoinType,
        constraint: JoinConstraint,
        outer: Option<&Names>,
    ) -> Result<Joined> {
        let sides = self.sides(left, right, join_type, constraint, outer)?;
        self.plain_join(sides, join_type)
    }

    fn sides(
        &mut self,
        mut left: Joined,
        mut right: Joined,
        join_type: JoinType,
        constraint: JoinConstraint,
        outer: Option<&Names>,
    ) -> Result<Sides> {
        let both = left.plan.schema().join(right.plan.schema())?;
        let mut tests = Vec::new();
        let mut scope = Scope::default();
        let key_names = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::Natural => shared_names(&left.scope, &right.scope)?,
            JoinConstraint::Using(names) => names.iter().map(|name| Name::joined(&path_of(name))).collect(),
            JoinConstraint::On(test) => {
                let mut sides = left.scope.clone();
                sides.extend(right.scope.clone());
                tests.push(self.expression(test, &Names::new(&sides, &both, outer))?);
                Vec::new()
            }
        };
        for name in &key_names {
            let ours = take_key(&mut left.scope, name)?;
            let theirs = take_key(&mut right.scope, name)?;
            tests.push(ours.value.clone().eq(theirs.value.clone()));
            scope.columns.push(merged_key(ours, theirs, join_type));
        }
        if !matches!(join_type, JoinType::RightSemi | JoinType::RightAnti) {
            scope.extend(left.scope);
        }
        if !matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
            scope.extend(right.scope);
        }
        Ok(Sides { left: left.plan, right: right.plan, tests, is_by_names: !key_names.is_empty(), scope })
    }

    pub(super) fn plain_join(&mut self, sides: Sides, join_type: JoinType) -> Result<Joined> {
        let Sides { left, right, tests, is_by_names: _, scope } = sides;
        let both = left.schema().join(right.schema())?;
        let test = conjunction(tests).map(|test| self.condition(test, &both, "ON")).transpose()?;
        Ok(Joined { plan: joined(left, right, join_type, test.into_iter().collect())?, scope })
    }
}
