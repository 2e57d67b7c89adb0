//! Turns `UPDATE`, `DELETE` and `MERGE` into one query, so that they touch exactly the rows that it returns.
//!
//! Its columns are the target row's address and id, the number of the action (NULL for none), the values of all actions
//! in order, and the target's own columns if an action updates or the statement returns rows.

use arrow::datatypes::Field;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{
    self, Assignment, AssignmentTarget, Delete, FromTable, JoinOperator, ObjectName, TableWithJoins, Update,
    UpdateTableFromKind, VisitMut,
};

use super::nodes::{check_row_wise, project};
use super::{Joined, Lowering, make_exact, refuse_any, unsupported};
use crate::dialect::names::{Attribute, Names, Scope, Source, field_of};
use crate::error::{Error, Result};
use crate::model::{Name, ROW_ADDRESS, ROW_ID, marks};
use crate::sql::{Mutation, is_default, is_star, parse_default, path_of};

/// The query's columns before the actions' values.
pub const LEADING_COLUMNS: usize = 3;

/// What is done with a row of the query. The names are those of the columns that its values are for.
#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    Update(Vec<Name>),
    Insert(Vec<Name>),
}

/// One thing that a change does to a row, with the values that it needs.
pub struct Clause {
    pub action: Action,
    pub values: Vec<Expr>,
}

/// The table that is changed.
pub struct ChangedTable(Source);

impl ChangedTable {
    pub fn of(scope: &Scope) -> Result<Self> {
        scope.sources.first().cloned().map(Self).ok_or_else(|| Error::invalid("only a table can be changed"))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Attribute> + Clone {
        self.0.columns.iter().filter(|column| column.is_in_stars())
    }

    /// The row's id or address.
    pub fn system_column(&self, name: &str) -> Result<Expr> {
        let column = self.0.columns.iter().find(|column| !column.is_in_stars() && column.name == name);
        column.map(|column| column.value.clone()).ok_or_else(|| Error::invalid("only a stored table can be changed"))
    }

    pub fn column(&self, name: &Name) -> Result<&Attribute> {
        let stored = name.column(self.columns().map(|column| column.name.as_str()))?;
        let mut named = self.columns().filter(|column| column.name == stored);
        match (named.next(), named.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(Error::invalid(format!("'{name}' is ambiguous: the table's alias gives it to two columns"))),
        }
    }

    /// The column that is assigned to, with or without the table's name before it.
    pub fn assigned(&self, written: &ObjectName, names: &Names) -> Result<&Attribute> {
        let path = path_of(written);
        let Some((name, qualifier)) = path.split_last() else { return Err(Error::syntax("SET needs a column")) };
        let Some(parent) = qualifier.last() else { return self.column(name) };
        let has_field = |parent: &Attribute| field_of(&parent.value, name, names.schema).is_ok_and(|own| own.is_some());
        let whole = Name::joined(&path);
        if self.column(parent).is_ok_and(has_field) {
            return Err(unsupported(format_args!("setting the field '{whole}' alone (set its whole column)")));
        }
        if !self.0.name.fits(qualifier) {
            return Err(Error::invalid(format!("column '{whole}' was not found in {}", self.0.name)));
        }
        self.column(name)
    }

    /// `*`: each of the source's columns goes to the target's of its name.
    pub fn whole_row(&self, source: Option<&Scope>, action: fn(Vec<Name>) -> Action) -> Result<Clause> {
        let source = source.ok_or_else(|| Error::syntax("SET * needs the source row of a MERGE"))?;
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for given in source.columns.iter().filter(|column| column.is_in_stars()) {
            columns.push(stored_name(self.column(&Name::loose(&given.name))?));
            values.push(given.value.clone());
        }
        Ok(Clause { action: action(columns), values })
    }
}

/// An alias may have given the column another name.
pub(super) fn stored_name(column: &Attribute) -> Name {
    Name::exact(column.value.try_as_col().map_or(&column.name, |stored| &stored.name))
}

fn check_target_joins(from: &[TableWithJoins]) -> Result<()> {
    use JoinOperator as J;
    let keeps_others = |join: &ast::Join| {
        matches!(
            join.join_operator,
            J::Right(_) | J::RightOuter(_) | J::FullOuter(_) | J::RightSemi(_) | J::RightAnti(_)
        )
    };
    if from.iter().take(1).flat_map(|target| &target.joins).any(keeps_others) {
        return Err(Error::unsupported("the changed table cannot be the optional side of a RIGHT or FULL JOIN"));
    }
    Ok(())
}

impl Lowering<'_> {
    pub fn mutation(&mut self, mutation: Mutation) -> Result<(LogicalPlan, Vec<Action>)> {
        match mutation {
            Mutation::Delete(delete) => self.delete(*delete),
            Mutation::Update(update) => self.update(*update),
            Mutation::Merge(merge) => self.merge(*merge),
            Mutation::Upsert(upsert) => self.upsert(*upsert),
            Mutation::With(query, change) => {
                // Each is taken to have several readers, so that all see the same random values.
                let tables = query.with.iter().flat_map(|with| &with.cte_tables);
                let readers = tables.map(|table| (table.alias.name.value.clone(), 2)).collect();
                self.with(query.with, &readers, None)?;
                self.mutation(*change)
            }
        }
    }

    fn delete(&mut self, delete: Delete) -> Result<(LogicalPlan, Vec<Action>)> {
        let Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from,
            using,
            selection,
            returning: _,
            output,
            order_by,
            limit,
        } = delete;
        let (FromTable::WithFromKeyword(mut from) | FromTable::WithoutKeyword(mut from)) = from;
        refuse_any(&[
            (!tables.is_empty() || from.len() > 1, "a DELETE of several tables (name the others after USING)"),
            (output.is_some(), "OUTPUT (write RETURNING)"),
            (limit.is_some() || !order_by.is_empty(), "ORDER BY or LIMIT in a change"),
        ])?;
        from.extend(using.into_iter().flatten());
        let rows = self.chosen_rows(from, selection)?;
        let clause = Clause { action: Action::Delete, values: Vec::new() };
        self.assemble(&ChangedTable::of(&rows.scope)?, rows.plan, lit(0_i64), vec![clause])
    }

    fn update(&mut self, update: Update) -> Result<(LogicalPlan, Vec<Action>)> {
        let Update {
            update_token: _,
            optimizer_hints: _,
            table,
            assignments,
            from,
            selection,
            returning: _,
            output,
            or,
            order_by,
            limit,
        } = update;
        refuse_any(&[
            (output.is_some(), "OUTPUT (write RETURNING)"),
            (limit.is_some() || !order_by.is_empty(), "ORDER BY or LIMIT in a change"),
            (or.is_some(), "UPDATE OR"),
        ])?;
        use UpdateTableFromKind::{AfterSet, BeforeSet};
        let others = from.into_iter().flat_map(|(AfterSet(tables) | BeforeSet(tables))| tables);
        let rows = self.chosen_rows(std::iter::once(table).chain(others).collect(), selection)?;
        let target = ChangedTable::of(&rows.scope)?;
        let mut clause =
            self.assignments(&target, assignments, None, &Names::new(&rows.scope, rows.plan.schema(), None))?;
        let plan = self.windows(rows.plan, &mut [], clause.values.iter_mut().collect())?;
        self.assemble(&target, plan, lit(0_i64), vec![clause])
    }

    fn chosen_rows(&mut self, from: Vec<TableWithJoins>, selection: Option<ast::Expr>) -> Result<Joined> {
        check_target_joins(&from)?;
        let Joined { mut plan, scope } = self.with_parameter_rows(|lowering| lowering.tables(from, None))?;
        if let Some(test) = selection {
            let test = self.expression(test, &Names::new(&scope, plan.schema(), None))?;
            plan = self.filter(plan, test, "WHERE")?;
        }
        Ok(Joined { plan, scope })
    }

    /// `source` is what a `*` would stand for.
    pub(super) fn assignments(
        &mut self,
        target: &ChangedTable,
        assignments: Vec<Assignment>,
        source: Option<&Scope>,
        names: &Names,
    ) -> Result<Clause> {
        let is_alone = assignments.len() == 1;
        let mut pairs = Vec::new();
        for Assignment { target: assigned, value } in assignments {
            match (assigned, value) {
                (AssignmentTarget::ColumnName(name), _) if is_star(&name) => {
                    refuse_any(&[(!is_alone, "SET * beside other assignments")])?;
                    return target.whole_row(source, Action::Update);
                }
                (AssignmentTarget::ColumnName(name), value) => pairs.push((target.assigned(&name, names)?, value)),
                (AssignmentTarget::Tuple(columns), ast::Expr::Tuple(values)) if columns.len() == values.len() => {
                    for (name, value) in columns.iter().zip(values) {
                        pairs.push((target.assigned(name, names)?, value));
                    }
                }
                (AssignmentTarget::Tuple(columns), value @ ast::Expr::Nested(_)) if columns.len() == 1 => {
                    pairs.push((target.assigned(&columns[0], names)?, value));
                }
                (AssignmentTarget::Tuple(_), _) => {
                    return Err(Error::unsupported("SET takes column = value, or a list of columns = as many values"));
                }
            }
        }
        self.clause(pairs, Action::Update, names)
    }

    pub(super) fn clause(
        &mut self,
        pairs: Vec<(&Attribute, ast::Expr)>,
        action: fn(Vec<Name>) -> Action,
        names: &Names,
    ) -> Result<Clause> {
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for (column, value) in pairs {
            let value = if is_default(&value) {
                self.default_of(&column.value.to_field(names.schema)?.1)?
            } else {
                self.expression(value, names)?
            };
            self.expect_type(&value, &column.value.get_type(names.schema)?);
            columns.push(stored_name(column));
            values.push(value);
        }
        Ok(Clause { action: action(columns), values })
    }

    pub(super) fn default_of(&mut self, column: &Field) -> Result<Expr> {
        let Some(text) = marks::default_of(column)? else { return Ok(lit(ScalarValue::Null)) };
        let mut value = parse_default(&text)?;
        make_exact(|visitor| value.visit(visitor));
        self.expression(value, &Names::new(&Scope::default(), &DFSchema::empty(), None))
    }

    /// `chosen` is the number of a row's action.
    pub(super) fn assemble(
        &mut self,
        target: &ChangedTable,
        plan: LogicalPlan,
        chosen: Expr,
        clauses: Vec<Clause>,
    ) -> Result<(LogicalPlan, Vec<Action>)> {
        let mut columns = vec![target.system_column(ROW_ADDRESS)?, target.system_column(ROW_ID)?, chosen];
        let mut actions = Vec::new();
        for Clause { action, values } in clauses {
            for value in values {
                check_row_wise(&value, "a value that is written")?;
                columns.push(self.value(value, &plan)?);
            }
            actions.push(action);
        }
        if self.returns_rows || actions.iter().any(|action| matches!(action, Action::Update(_))) {
            columns.extend(target.columns().map(|column| column.value.clone()));
        }
        columns.extend(self.parameter_columns.last().cloned());
        let named = columns.into_iter().enumerate().map(|(position, value)| value.alias(format!("#{position}")));
        Ok((project(plan, named.collect())?, actions))
    }
}
