//! Preparing: the columns of a statement's result and the types of its parameters. It changes and waits for nothing.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;

use super::bind::{Binder, inputs};
use super::parameters::row_values;
use super::plan::Context;
use super::query::{explain_schema, result_schema};
use super::{Activity, Call, Description, Engine, Parameters, define, insert};
use crate::auth::Right;
use crate::error::{Kind, Result};
use crate::read::Layout;
use crate::sql::{self, Action, Alteration, Argument, Assigned, Listing, Parsed, Relation, Statement, TableRef};
use crate::write::Columns;

type Types = HashMap<usize, DataType>;

/// The type to advertise. JDBC narrows a value to it silently, and sends every time in milliseconds.
fn bindable(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => bindable(values),
        DataType::UInt64 => DataType::Decimal128(20, 0),
        _ if data_type.is_integer() => DataType::Int64,
        _ if data_type.is_floating() => DataType::Float64,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.as_ref().map(|_| "UTC".into())),
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date32 | DataType::Date64 => DataType::Date32,
        DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Boolean | DataType::Decimal128(..) | DataType::Decimal256(..) | DataType::Duration(_) => {
            data_type.clone()
        }
        _ => DataType::Utf8,
    }
}

/// The parameters in our own syntax that are numbers or flags. The others are text.
fn argument_types(parsed: &Parsed) -> Types {
    let of_key = |key: &str| match key.to_lowercase().as_str() {
        "top_k" | "offset" | "version" | "startversion" | "endversion" | "nprobes" | "refine_factor" | "ef"
        | "slop" | "max_fuzzy_distance" | "rrf_k" => Some(DataType::Int64),
        "distance_lower_bound" | "distance_upper_bound" => Some(DataType::Float64),
        "prefilter" | "use_index" => Some(DataType::Boolean),
        _ => None,
    };
    let mut keyed: Vec<(&str, &Argument)> = Vec::new();
    for relation in &parsed.relations {
        let (version, list) = match relation {
            Relation::Table(table) | Relation::Listing(Listing::Columns(table) | Listing::Indexes(table)) => {
                (table.version.as_ref(), table.window.as_ref())
            }
            Relation::Function(_, list) => (None, Some(list)),
            Relation::Listing(Listing::Jobs(id)) => (id.as_ref(), None),
            Relation::Listing(_) => (None, None),
        };
        keyed.extend(version.map(|version| ("version", version)));
        keyed.extend(list.into_iter().flatten().filter_map(|(key, argument)| Some((key.as_deref()?, argument))));
    }
    let number = match &parsed.statement {
        Statement::ResolveJob { id, .. } => Some(id),
        Statement::Alter(_, Alteration::CreateRef { version, .. }) => version.as_ref(),
        Statement::Alter(_, Alteration::Restore(source)) => source.version.as_ref(),
        Statement::Alter(_, Alteration::Vacuum { retain, .. }) => retain.as_ref().map(|(amount, _)| amount),
        _ => None,
    };
    keyed.extend(number.map(|number| ("version", number)));
    keyed
        .into_iter()
        .filter_map(
            |(key, argument)| {
                if let Argument::Parameter(index) = argument { Some((*index, of_key(key)?)) } else { None }
            },
        )
        .collect()
}

/// The parameter that stands alone as a column's value.
fn lone_parameter(expr: &ast::Expr) -> Option<usize> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => sql::parameter_index(name),
        ast::Expr::Case { conditions, else_result: None, .. } if conditions.len() == 1 => {
            lone_parameter(&conditions[0].result)
        }
        _ => None,
    }
}

/// The parameters that are cast to numbers. Those cast to other types stay text, which can spell any value.
fn cast_parameters(plan: &LogicalPlan) -> Result<Types> {
    let mut types = Types::new();
    let mut note = |expr: &Expr| {
        if let Expr::Cast(cast) = expr
            && let Expr::Placeholder(slot) = &*cast.expr
            && cast.field.data_type().is_numeric()
        {
            types.extend(sql::parameter_index(&slot.id).map(|index| (index, cast.field.data_type().clone())));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
    Ok(types)
}

impl Binder<'_> {
    /// `EXPLAIN` of a change needs the grant that the change needs.
    pub(super) async fn check_explained(&self, parsed: &Parsed) -> Result<()> {
        match (parsed.statement.explained(), changed_table(parsed)) {
            (Statement::CreateTable(create), _) => self.creation(&create.table).await.map(drop),
            (_, Some(table)) => self.target(table, Right::Write).await.map(drop),
            _ => Ok(()),
        }
    }

    /// The types of the parameters that are assigned to columns.
    async fn assigned_types(&self, parsed: &Parsed) -> Result<Types> {
        let Some(table) = changed_table(parsed) else { return Ok(Types::new()) };
        let (schema, zone) =
            (Layout::of(&self.target(table, Right::Write).await?.head).for_writing.clone(), self.context.zone);
        let mut types = Types::new();
        let mut assign = |columns: &Columns, values: &mut dyn Iterator<Item = &ast::Expr>| {
            let slots =
                (0..columns.targets.len()).zip(values).filter_map(|(slot, value)| Some((lone_parameter(value)?, slot)));
            types.extend(slots.map(|(index, slot)| (index, columns.field(slot).data_type().clone())));
        };
        match parsed.statement.explained() {
            Statement::Insert(statement) => {
                let columns = insert::listed_columns(statement, &schema, zone)?;
                statement.plain_rows().into_iter().flatten().for_each(|row| assign(&columns, &mut row.iter()));
            }
            Statement::Mutate(mutation) => {
                let mut values = mutation.values();
                for action in &mutation.actions {
                    match action {
                        Action::Update(Assigned::Named(names)) | Action::Insert(Assigned::Named(names)) => {
                            assign(&Columns::named(&schema, names, zone)?, &mut values)
                        }
                        Action::Insert(Assigned::Positional(_)) => assign(&Columns::all(&schema, zone), &mut values),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(types)
    }
}

pub(super) fn changed_table(parsed: &Parsed) -> Option<&TableRef> {
    match parsed.statement.explained() {
        Statement::Insert(insert) => Some(&insert.table),
        Statement::Mutate(mutation) => {
            if let Relation::Table(table) = &parsed.relations[mutation.target] {
                Some(table)
            } else {
                None
            }
        }
        _ => None,
    }
}

impl Engine {
    /// With `bound` parameters, the columns are exactly those that executing gives.
    pub async fn describe(self: &Arc<Self>, call: &Call, text: &str, bound: Option<Parameters>) -> Result<Description> {
        let activity = self.begin(call, "prepare", &sql::masked(text));
        let describe = async {
            let parsed = sql::parse(text, self.options.sql)?;
            let (mut types, count) = (argument_types(&parsed), parsed.parameter_count);
            let values = match bound.or_else(|| (count == 0).then(Parameters::none)) {
                Some(bound) if parsed.statement.is_read() => Some(row_values(&bound.one_row(count).await?, 0)?),
                _ => None,
            };
            let context = self.context(call, values.as_deref());
            let needs_plan = parsed.statement.is_read() || count > 0;
            let planned = if needs_plan {
                self.plan_unbound(call, &activity, &context, &parsed, &mut types).await
            } else {
                Ok(None)
            };
            let planned = match planned {
                // Some statements can be planned only with their values. Executing reports what is really wrong.
                Err(error)
                    if values.is_none()
                        && matches!(error.kind(), Kind::InvalidArgument | Kind::Internal | Kind::NotSupported) =>
                {
                    None
                }
                planned => planned?,
            };
            let rows = match &parsed.statement {
                Statement::Query(_) => Some(
                    planned.unwrap_or_else(|| Schema::new(vec![Field::new("unknown", DataType::Utf8, true)]).into()),
                ),
                Statement::Explain { .. } => Some(explain_schema()?),
                other => define::result_schema(other)?,
            };
            let field =
                |index| Field::new(format!("${}", index + 1), types.get(&index).map_or(DataType::Utf8, bindable), true);
            Ok(Description {
                rows,
                parameters: Schema::new((0..count).map(field).collect::<Vec<_>>()).into(),
                holds_secrets: parsed.holds_secrets,
            })
        };
        activity.end_quietly(activity.budget.run(describe).await)
    }

    async fn plan_unbound(
        self: &Arc<Self>,
        call: &Call,
        activity: &Activity,
        context: &Context<'_>,
        parsed: &Parsed,
        types: &mut Types,
    ) -> Result<Option<SchemaRef>> {
        let mut binder = Binder::new(self, call, activity, context);
        (binder.with_row_ids, binder.is_preparing) = (parsed.wants_row_ids, true);
        types.extend(binder.assigned_types(parsed).await?);
        let is_values = matches!(&parsed.statement, Statement::Insert(insert) if insert.plain_rows().is_some());
        let Some(query) = parsed.statement.query().filter(|_| !is_values) else { return Ok(None) };
        let inputs = inputs(&binder.all(parsed, None).await?);
        if context.parameters.is_some() {
            return Ok(Some(result_schema(&context.query(query, inputs)?)));
        }
        let plan = context.unbound_query(query, inputs)?;
        plan.apply_with_subqueries(|node| {
            for bound in if let LogicalPlan::Limit(limit) = node { [&limit.skip, &limit.fetch] } else { [&None, &None] }
            {
                if let Some(Expr::Placeholder(slot)) = bound.as_deref() {
                    types.extend(sql::parameter_index(&slot.id).map(|index| (index, DataType::Int64)));
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for (name, field) in plan.get_parameter_fields()? {
            if let (Some(index), Some(field)) = (sql::parameter_index(&name), field) {
                types.entry(index).or_insert_with(|| field.data_type().clone());
            }
        }
        for (index, data_type) in cast_parameters(&plan)? {
            types.entry(index).or_insert(data_type);
        }
        Ok(Some(result_schema(&context.analyzed(plan.clone()).unwrap_or(plan))))
    }
}
