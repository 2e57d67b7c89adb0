//! One statement's view for DataFusion's SQL planner: its bound tables, its parameters, its zone and its `now()`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
    TypePlanner,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;

use super::Planner;
use super::aliases::ColumnLists;
use super::types::Types;
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::read::guards;
use crate::sql::{self, ColumnDefinition, ROW_ADDRESS, ROW_ID, Source};

/// A relation, bound.
#[derive(Clone, Debug)]
pub struct Input {
    pub provider: Arc<dyn TableProvider>,
    /// What qualifies its columns: as many parts of its stored name as were typed.
    pub name: TableReference,
}

fn source_of(schema: &arrow::datatypes::Schema, qualifier: Vec<String>) -> Source {
    fn nested(data_type: &DataType) -> Vec<String> {
        let children = crate::model::types::children(data_type).iter();
        children.flat_map(|field| nested(field.data_type()).into_iter().chain([field.name().clone()])).collect()
    }
    let columns: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let hidden = columns.iter().filter(|name| [ROW_ID, ROW_ADDRESS].contains(&name.as_str())).cloned().collect();
    Source {
        qualifier,
        columns,
        hidden,
        nested: schema.fields().iter().flat_map(|field| nested(field.data_type())).collect(),
    }
}

#[derive(Debug)]
struct Inputs(Vec<Input>);

impl RelationPlanner for Inputs {
    fn plan_relation(
        &self,
        relation: ast::TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> FusionResult<RelationPlanning> {
        let (Some(index), ast::TableFactor::Table { alias, .. }) = (sql::marked_relation(&relation), &relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let Some(Input { provider, name }) = self.0.get(index) else { return plan_err!("a table cannot stand here") };
        // DataFusion takes scans of one name for equal, whatever versions they read, so each gets a name of its own.
        let scan = LogicalPlanBuilder::scan(
            TableReference::bare(format!("{}#{index}", name.table())),
            provider_as_source(provider.clone()),
            None,
        )?;
        let plan = if alias.is_some() { scan } else { scan.alias(name.clone())? }.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()))
    }
}

#[derive(Clone)]
pub struct Context<'a> {
    planner: &'a Planner,
    pub zone: &'a Zone,
    pub now_nanos: i64,
    /// None while a statement is being prepared.
    pub parameters: Option<&'a [ScalarValue]>,
    options: Arc<ConfigOptions>,
    relations: Vec<Arc<dyn RelationPlanner>>,
}

impl<'a> Context<'a> {
    pub fn new(planner: &'a Planner, zone: &'a Zone, now_nanos: i64, parameters: Option<&'a [ScalarValue]>) -> Self {
        let options = planner.states(zone).parallel.config_options().clone();
        Self { planner, zone, now_nanos, parameters, options, relations: Vec::new() }
    }

    fn parameter_context(&self) -> PlannerContext {
        let field = |value: &ScalarValue| {
            Some(Arc::new(Field::new("", value.data_type(), true))).filter(|_| value.data_type() != DataType::Null)
        };
        PlannerContext::new()
            .with_prepare_param_data_types(self.parameters.unwrap_or_default().iter().map(field).collect())
    }

    /// The plan as the SQL planner makes it, which still has its placeholders.
    pub fn unbound_query(&self, query: &ast::Query, inputs: Vec<Input>) -> Result<LogicalPlan> {
        let sources: Vec<_> =
            inputs.iter().map(|input| source_of(&input.provider.schema(), input.name.to_vec())).collect();
        let mut query = query.clone();
        sql::respell(&mut query, &sources)?;
        let context = Self { relations: vec![Arc::new(ColumnLists), Arc::new(Inputs(inputs))], ..self.clone() };
        Ok(SqlToRel::new(&context)
            .sql_statement_to_plan_with_context(ast::Statement::Query(query.into()), &mut self.parameter_context())?)
    }

    /// Guards the plan and settles its types. Its schema is then the result's.
    pub fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.planner.analyzer.execute_and_check(guards::guard_plan(plan, self.zone)?, &self.options, |_, _| {})?)
    }

    pub fn query(&self, query: &ast::Query, inputs: Vec<Input>) -> Result<LogicalPlan> {
        let plan = self.unbound_query(query, inputs)?;
        match self.parameters.filter(|values| !values.is_empty()) {
            Some(values) => self.analyzed(plan.with_param_values(values.to_vec())?),
            None => self.analyzed(plan),
        }
    }

    /// An expression on the columns of `schema`, ready to evaluate. `placeholder` says what a parameter becomes.
    pub fn expression(
        &self,
        expr: &ast::Expr,
        schema: &SchemaRef,
        is_filter: bool,
        placeholder: impl Fn(usize) -> Option<Expr>,
    ) -> Result<Expr> {
        let (mut expr, columns) = (expr.clone(), Arc::new(DFSchema::try_from(schema.clone())?));
        sql::respell_expression(&mut expr, source_of(schema, Vec::new()))?;
        let expr = SqlToRel::new(self).sql_to_expr(expr, &columns, &mut self.parameter_context())?;
        let fill = |expr: Expr| {
            let Expr::Placeholder(slot) = &expr else { return Ok(Transformed::no(expr)) };
            sql::parameter_index(&slot.id)
                .and_then(&placeholder)
                .map_or_else(|| plan_err!("parameter {} is not bound", slot.id), |value| Ok(Transformed::yes(value)))
        };
        let expr = expr.transform_up(fill).data()?;
        // Names the nearest column, which a later step would not.
        expr.column_refs().into_iter().try_for_each(|column| columns.index_of_column(column).map(drop))?;
        let now = Some(chrono::DateTime::from_timestamp_nanos(self.now_nanos / 1000 * 1000));
        let context = SimplifyContext::builder().with_schema(columns.clone()).with_config_options(self.options.clone());
        let simplifier = ExprSimplifier::new(context.with_query_execution_start_time(now).build());
        Ok(simplifier
            .simplify(simplifier.coerce(guards::guard_expr(expr, &columns, self.zone, is_filter)?, &columns)?)?)
    }

    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let value = |index: usize| self.parameters?.get(index).cloned().map(datafusion::logical_expr::lit);
        let folded = self.expression(expr, &arrow::datatypes::Schema::empty().into(), false, value)?;
        folded.as_literal().cloned().ok_or_else(|| Error::invalid("an argument must be a constant"))
    }

    pub fn field(&self, column: &ColumnDefinition) -> Result<Field> {
        let definition = ast::ColumnDef {
            name: ast::Ident::with_quote('"', &column.name),
            data_type: column.data_type.clone(),
            options: Vec::new(),
        };
        let schema = SqlToRel::new(self)
            .build_schema(vec![definition])
            .map_err(|error| Error::from(error).context(format_args!("column '{}'", column.name)))?;
        Ok(schema.field(0).clone().with_nullable(column.nullable))
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> FusionResult<Arc<dyn TableSource>> {
        plan_err!("table '{name}' cannot stand here")
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> FusionResult<Arc<dyn TableSource>> {
        let functions = datafusion::execution::SessionStateDefaults::default_table_functions();
        let Some(function) = functions.iter().find(|function| function.name().eq_ignore_ascii_case(name)) else {
            let known =
                functions.iter().map(|function| function.name()).chain(sql::TableFunction::all().map(|own| own.name()));
            return plan_err!(
                "table function '{name}' was not found{}",
                crate::error::suggestion(name, known.collect::<Vec<_>>())
            );
        };
        let simplifier = ExprSimplifier::new(SimplifyContext::default());
        let fold = |argument: Expr| match &argument {
            Expr::Placeholder(slot) => {
                let value = sql::parameter_index(&slot.id).and_then(|index| self.parameters?.get(index).cloned());
                Ok(datafusion::logical_expr::lit(value.unwrap_or(1_i64.into())))
            }
            _ => simplifier.simplify(
                simplifier
                    .coerce(guards::guard_expr(argument, &DFSchema::empty(), self.zone, false)?, &DFSchema::empty())?,
            ),
        };
        let (arguments, states) =
            (arguments.into_iter().map(fold).collect::<FusionResult<Vec<_>>>()?, self.planner.states(self.zone));
        Ok(provider_as_source(function.create_table_provider_with_args(
            datafusion::catalog::TableFunctionArgs::new(&arguments, &states.parallel),
        )?))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> FusionResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planner.expressions
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relations
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types { zone: self.zone.name().into() }))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = self.planner.scalars.get(name)?;
        Some(function.inner().with_updated_config(&self.options).map_or_else(|| function.clone(), Arc::new))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.planner.higher_order.get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.planner.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.planner.windows.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.planner.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.planner.higher_order.keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.planner.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.planner.windows.keys().cloned().collect()
    }
}
