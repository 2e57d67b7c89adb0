//! Preparing: the columns of a statement's result and the types of its parameters. It changes nothing.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::sql::sqlparser::ast;

use super::context::Run;
use super::explain::explain_schema;
use super::{attempt, indexes, insert, maintain, subscribe};
use crate::activity::Length;
use crate::auth::Right;
use crate::bind::{self, Binder};
use crate::clock::{Clock, SystemClock};
use crate::dialect::{Context, result_schema};
use crate::engine::answers::Description;
use crate::engine::parameters::{Parameters, row_values};
use crate::error::{Kind, Result};
use crate::read::Layout;
use crate::sql::{self, Alteration, Argument, Listing, Parsed, Relation, Statement};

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
        | "slop" | "max_fuzzy_distance" | "rrf_k" | "group_size" | "queries" => Some(DataType::Int64),
        "distance_lower_bound" | "distance_upper_bound" | "vector_weight" | "text_weight" => Some(DataType::Float64),
        "prefilter" | "use_index" | "with_scores" => Some(DataType::Boolean),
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
        Statement::UndropTable { id, .. } => id.as_ref(),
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
        _ => None,
    }
}

/// The types of the parameters in an `INSERT`'s list of values. Any change needs its grant even for this.
async fn inserted_types(binder: &Binder<'_>, parsed: &Parsed) -> Result<Types> {
    let mut types = Types::new();
    let Some(table) = parsed.changed_table() else { return Ok(types) };
    let schema = Layout::of(&binder.target(table, Right::Write).await?.head).for_writing.clone();
    if let Statement::Insert(statement) = parsed.statement.explained() {
        let rows = statement.plain_rows().unwrap_or_default();
        let columns =
            insert::listed_columns(statement, &schema, rows.first().map_or(0, |row| row.len()), binder.context)?;
        for row in rows {
            let slots = (0..columns.targets.len()).zip(row);
            let slots = slots.filter_map(|(slot, value)| Some((lone_parameter(value)?, slot)));
            types.extend(slots.map(|(index, slot)| (index, columns.field(slot).data_type().clone())));
        }
    }
    Ok(types)
}

/// The columns of a statement that returns more than a count.
fn report_schema(statement: &Statement) -> Result<Option<SchemaRef>> {
    let sample = match statement {
        Statement::Alter(_, Alteration::Optimize) => maintain::optimized(0, 0, 0),
        Statement::Alter(_, Alteration::Vacuum { .. }) => maintain::vacuumed(0, 0, false),
        Statement::ResolveJob { .. } => indexes::released(),
        _ => return Ok(None),
    };
    sample.map(|batch| Some(batch.schema()))
}

async fn returned_schema(run: Run<'_>, parsed: &Parsed) -> Result<Option<SchemaRef>> {
    let Some(table) = parsed.changed_table() else { return Ok(None) };
    let context = run.context_with(None, run.models().for_preparing().into(), SystemClock.now_nanos());
    let target = run.binder(&context).target(table, Right::Write).await?;
    Ok(attempt::returning(run, &context, parsed, &target)?.map(|clause| clause.schema))
}

pub async fn describe(run: Run<'_>, text: &str, bound: Option<Parameters>) -> Result<Description> {
    let parsed = run.parse_only(text).await?;
    let count = parsed.parameter_count;
    let values = match bound.or_else(|| (count == 0).then(Parameters::none)) {
        Some(bound) if parsed.statement.is_read() => Some(row_values(&bound.rows(count).await?[0], 0)?),
        _ => None,
    };
    let mut types = argument_types(&parsed);
    let mut planned = None;
    if parsed.statement.is_read() || count > 0 {
        let may_need_values = |kind| matches!(kind, Kind::InvalidArgument | Kind::Internal | Kind::NotSupported);
        let context = run.context_with(values.as_deref(), run.models().for_preparing().into(), SystemClock.now_nanos());
        planned = match plan_unbound(run, &context, &parsed, &mut types).await {
            // Some statements can be planned only with their values. Executing reports what is really wrong.
            Err(error) if values.is_none() && may_need_values(error.kind()) => None,
            planned => planned?,
        };
    }
    let unknown = || Schema::new(vec![Field::new("unknown", DataType::Utf8, true)]).into();
    let rows = match &parsed.statement {
        Statement::Query(_) => Some(planned.unwrap_or_else(unknown)),
        Statement::Subscribe(statement) => Some(subscribe::columns(run, statement).await?),
        Statement::Explain { .. } => Some(explain_schema()?),
        _ if parsed.returning()?.is_some() => returned_schema(run, &parsed).await?,
        other => report_schema(other)?,
    };
    let field = |index| Field::new(format!("${}", index + 1), types.get(&index).map_or(DataType::Utf8, bindable), true);
    let parameters = Schema::new((0..count).map(field).collect::<Vec<_>>()).into();
    Ok(Description { rows, parameters, holds_secrets: parsed.holds_secrets })
}

async fn plan_unbound(
    run: Run<'_>,
    context: &Context<'_>,
    parsed: &Parsed,
    types: &mut Types,
) -> Result<Option<SchemaRef>> {
    let mut binder = run.binder(context);
    binder.with_row_ids = parsed.wants_row_ids;
    binder.is_preparing = true;
    types.extend(inserted_types(&binder, parsed).await?);
    let is_values = matches!(&parsed.statement, Statement::Insert(insert) if insert.plain_rows().is_some());
    if is_values || !parsed.statement.reads_rows() {
        return Ok(None);
    }
    let inputs = bind::inputs(&bind::relations(&binder, parsed, None).await?);
    run.activity.admit(Length::Short).await?;
    let lowered = run.activity.compute(|| context.lower(&parsed.statement, &inputs))?;
    for (index, data_type) in lowered.parameter_types {
        types.entry(index).or_insert(data_type);
    }
    Ok(Some(result_schema(&lowered.plan)))
}
