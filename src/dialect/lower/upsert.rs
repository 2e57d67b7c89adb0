//! `INSERT ... ON CONFLICT`: a merge, on the primary key, with the rows as they would be stored.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, ScalarUDF, lit, when};
use datafusion::sql::sqlparser::ast;

use super::merge::is_filled_by_model;
use super::mutation::{Action, ChangedTable, Clause, stored_name};
use super::nodes::{check_row_wise, column, columns_of};
use super::parameter_rows::one_at_a_time;
use super::{Heading, Joined, Lowering, Sides, row_number};
use crate::dialect::SourceName;
use crate::dialect::functions::Kernel;
use crate::dialect::names::{Attribute, Names, Scope, Source, Visibility};
use crate::dialect::rules::Position;
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::model::{Name, ROW_ADDRESS, lossless, marks};
use crate::sql::{Insert, OnConflict, Upsert, is_default};

/// Takes a value, a NULL of the column's type, a zone, the column's name, and whether it holds UUIDs.
static STORED_AS: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("stored_as", |types| types[1].clone(), convert));

fn convert(arguments: &[ArrayRef]) -> datafusion::error::Result<ArrayRef> {
    let [values, wanted, zone, name, is_uuid] = arguments else { return Err(Error::internal("stored_as").into()) };
    if values.is_empty() {
        return Ok(wanted.clone());
    }
    let zone = Zone::parse(zone.as_string::<i32>().value(0))?;
    let mut stored = lossless::convert_in(values, wanted.data_type(), &zone);
    if is_uuid.as_boolean().value(0) {
        stored = stored.and_then(|texts| marks::canonical_uuids(&texts));
    }
    Ok(stored.map_err(|error| error.context(format_args!("column '{}'", name.as_string::<i32>().value(0))))?)
}

/// A column of the changed table.
struct Slot<'t> {
    column: &'t Attribute,
    field: FieldRef,
}

/// The rows to insert, with a value for each slot that the statement names.
struct Proposed {
    plan: LogicalPlan,
    /// Positions among the slots.
    given: Vec<usize>,
    values: Vec<Expr>,
}

fn field_of(column: &Attribute, schema: &DFSchema) -> Result<FieldRef> {
    Ok(column.value.to_field(schema)?.1)
}

fn check_key(slots: &[Slot<'_>], target: &ChangedTable, named: &[Name], action: &OnConflict) -> Result<()> {
    let key = slots.iter().filter(|slot| marks::is_key(&slot.field)).map(|slot| slot.column.name.as_str());
    let key: std::collections::BTreeSet<_> = key.collect();
    let named = named.iter().map(|name| Ok(target.column(name)?.name.as_str()));
    let named = named.collect::<Result<std::collections::BTreeSet<_>>>()?;
    if key.is_empty() && !(named.is_empty() && matches!(action, OnConflict::Nothing)) {
        return Err(Error::invalid("the table has no primary key for a row to conflict on; declare one, or use MERGE"));
    }
    if !named.is_empty() && named != key {
        let key = Vec::from_iter(key).join(", ");
        return Err(Error::invalid(format!("ON CONFLICT must name the primary key ({key}); for others use MERGE")));
    }
    Ok(())
}

/// Which slots so many values are for.
fn given_slots(
    target: &ChangedTable,
    slots: &[Slot<'_>],
    named: &[Name],
    width: usize,
    names: &Names,
) -> Result<Vec<usize>> {
    let mut given = Vec::new();
    for name in named {
        let column = target.column(name)?;
        given.extend(slots.iter().position(|slot| slot.column.value == column.value));
    }
    if named.is_empty() && width > 0 {
        let is_given = |slot: &usize| width == slots.len() || !is_filled_by_model(&slots[*slot].column.value, names);
        given.extend((0..slots.len()).filter(is_given));
    }
    if given.len() != width {
        let wanted = given.len();
        return Err(Error::invalid(format!(
            "{width} values are given for {wanted} columns; list the columns that they are for"
        )));
    }
    Ok(given)
}

impl Lowering<'_> {
    pub(super) fn upsert(&mut self, upsert: Upsert) -> Result<(LogicalPlan, Vec<Action>)> {
        let Upsert { insert, target, key, action } = upsert;
        let changed = self.table_factor(target, None)?;
        let target = ChangedTable::of(&changed.scope)?;
        let slot = |column| Ok(Slot { column, field: field_of(column, changed.plan.schema())? });
        let slots = target.columns().map(slot).collect::<Result<Vec<_>>>()?;
        self.context.policies.check_whole_keys()?;
        check_key(&slots, &target, &key, &action)?;

        let is_one_row = insert.plain_rows().is_some_and(|rows| rows.len() == 1);
        let table_names = Names::new(&changed.scope, changed.plan.schema(), None);
        let Proposed { plan, given, values } = self.proposed(insert, &target, &slots, &table_names)?;
        let mut whole = Vec::new();
        for (position, slot) in slots.iter().enumerate() {
            whole.push(match given.iter().position(|given| *given == position) {
                Some(value) => values[value].clone(),
                None => self.default_of(&slot.field).and_then(|value| self.stored_as(value, &slot.field))?,
            });
        }
        let mut plan = self.compute(plan, &mut whole)?;
        let keys: Vec<_> = slots.iter().zip(&whole).filter(|(slot, _)| marks::is_key(&slot.field)).collect();
        if matches!(action, OnConflict::Nothing) && !is_one_row && !keys.is_empty() {
            plan = self.first_of_each(plan, keys.iter().map(|(_, value)| Expr::clone(value)).collect())?;
        }

        // `excluded` is reached only by that name, so a bare name is the stored row's.
        let name = Arc::new(SourceName::Alias("excluded".into()));
        let excluded = |(slot, value): (&Slot<'_>, &Expr)| Attribute {
            owner: name.clone(),
            value: value.clone(),
            ..slot.column.clone()
        };
        let mut scope = changed.scope.clone();
        scope.sources.push(Source { columns: slots.iter().zip(&whole).map(excluded).collect(), name: name.clone() });
        let mut tests: Vec<_> =
            keys.iter().map(|(slot, value)| slot.column.value.clone().eq(Expr::clone(value))).collect();
        tests.extend(keys.is_empty().then(|| lit(false)));
        let sides = Sides { left: changed.plan, right: plan, tests, is_by_names: false, scope };
        let Joined { plan, scope } = self.plain_join(sides, JoinType::Right)?;
        let names = Names::new(&scope, plan.schema(), None);

        let taking = |positions: Vec<usize>, action: fn(Vec<Name>) -> Action| Clause {
            action: action(positions.iter().map(|position| stored_name(slots[*position].column)).collect()),
            values: positions.iter().map(|position| whole[*position].clone()).collect(),
        };
        let is_new = target.system_column(ROW_ADDRESS)?.is_null();
        let mut conditions = vec![is_new.clone()];
        let mut clauses = vec![taking((0..slots.len()).collect(), Action::Insert)];
        match action {
            OnConflict::Nothing => {}
            OnConflict::Replace => {
                conditions.push(!is_new);
                let others = given.into_iter().filter(|given| !marks::is_key(&slots[*given].field));
                clauses.push(taking(others.collect(), Action::Update));
            }
            OnConflict::Update { assignments, condition } => {
                let condition = condition.map(|test| self.expression(*test, &names)).transpose()?;
                condition.iter().try_for_each(|test| check_row_wise(test, "WHERE"))?;
                conditions.push(when(!is_new, condition.unwrap_or(lit(true))).end()?);
                clauses.push(self.assignments(&target, assignments, None, &names)?);
            }
        }
        self.by_choice(&target, plan, conditions, clauses)
    }

    /// The value as the column would hold it, so that keys are compared in their own type.
    fn stored_as(&mut self, value: Expr, field: &FieldRef) -> Result<Expr> {
        self.expect_type(&value, field.data_type());
        if value.as_literal().is_some_and(|literal| literal.data_type() == DataType::Null) {
            return Ok(lit(ScalarValue::try_from(field.data_type())?));
        }
        let wanted = lit(ScalarValue::try_from(field.data_type())?);
        let is_uuid = lit(field.metadata().contains_key(marks::UUID));
        Ok(STORED_AS.call(vec![value, wanted, lit(self.context.zone.name()), lit(field.name()), is_uuid]))
    }

    fn proposed(
        &mut self,
        insert: Insert,
        target: &ChangedTable,
        slots: &[Slot<'_>],
        names: &Names,
    ) -> Result<Proposed> {
        let Some(rows) = insert.plain_rows() else {
            if self.parameter_rows.is_some() {
                return Err(one_at_a_time());
            }
            let rows = self.query(*insert.source, None)?;
            let by_name = || rows.columns.iter().map(|column| Name::loose(&column.name)).collect();
            let named = if insert.by_name { by_name() } else { insert.columns };
            let given = given_slots(target, slots, &named, rows.columns.len(), names)?;
            let plan = self.qualified(rows.plan, "excluded")?;
            let values = columns_of(&plan).into_iter().zip(&given);
            let values =
                values.map(|(value, slot)| self.stored_as(value, &slots[*slot].field)).collect::<Result<_>>()?;
            return Ok(Proposed { plan, given, values });
        };
        let given = given_slots(target, slots, &insert.columns, rows.first().map_or(0, |row| row.len()), names)?;
        if let [only] = rows[..] {
            let plan = self.start_parameter_rows()?.map_or_else(|| LogicalPlanBuilder::empty(true).build(), Ok)?;
            let values = self.stored_row(only, &given, slots, plan.schema())?;
            return Ok(Proposed { plan, given, values });
        }
        if self.parameter_rows.is_some() {
            return Err(one_at_a_time());
        }
        let no_columns = DFSchema::empty();
        let mut cells = Vec::new();
        for row in rows {
            let values = self.stored_row(row, &given, slots, &no_columns)?.into_iter();
            cells.push(values.map(|value| self.ruled(value, &no_columns, Position::Value)).collect::<Result<_>>()?);
        }
        let heading = |slot: usize| Heading { name: format!("#{slot}"), visibility: Visibility::Everywhere };
        let plan = self.constant_rows(cells, &(0..given.len()).map(heading).collect::<Vec<_>>())?;
        let plan = self.qualified(plan, "excluded")?;
        Ok(Proposed { values: columns_of(&plan), plan, given })
    }

    /// Each value of a list goes straight to its column's type, never through its neighbours'.
    fn stored_row(
        &mut self,
        row: &[ast::Expr],
        given: &[usize],
        slots: &[Slot<'_>],
        schema: &DFSchema,
    ) -> Result<Vec<Expr>> {
        if row.len() != given.len() {
            return Err(Error::invalid("each row of VALUES must have the same number of values"));
        }
        let no_columns = Scope::default();
        let names = Names::new(&no_columns, schema, None);
        let cell = |(cell, slot): (&ast::Expr, &usize)| {
            let field = &slots[*slot].field;
            let value = if is_default(cell) { self.default_of(field)? } else { self.expression(cell.clone(), &names)? };
            check_row_wise(&value, "VALUES")?;
            self.stored_as(value, field)
        };
        row.iter().zip(given).map(cell).collect()
    }

    /// Of the rows with one key, the later ones conflict with the first.
    fn first_of_each(&mut self, plan: LogicalPlan, key: Vec<Expr>) -> Result<LogicalPlan> {
        let [position, rank] = ["#position", "#rank"].map(|name| self.unique_name(name));
        let ranked = LogicalPlanBuilder::new(plan)
            .window([row_number(Vec::new(), Vec::new()).alias(&position)])?
            .window([row_number(key, vec![column(position).sort(true, false)]).alias(&rank)])?;
        Ok(ranked.filter(column(rank).eq(lit(1_u64)))?.build()?)
    }
}
