//! One statement's view of the dialect: its parameters, its zone and its `now()`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as FusionResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;

use super::functions::series_arguments;
use super::policies::Policies;
use super::rules::{self, Position};
use super::types::Types;
use super::{Functions, SourceName, size};
use crate::error::{Error, Result, suggestion};
use crate::model::time::Zone;
use crate::model::{Embedder, marks};
use crate::sql::{ColumnDefinition, Statement, TableFunction};

/// One of a statement's relations, bound to its rows.
#[derive(Clone, Debug)]
pub struct Input {
    /// A view's has no rows and no columns.
    pub provider: Arc<dyn TableProvider>,
    pub name: SourceName,
    pub view: Option<Arc<BoundView>>,
}

impl Input {
    pub fn new(provider: Arc<dyn TableProvider>, name: SourceName) -> Self {
        Self { provider, name, view: None }
    }
}

/// A view's query, which is lowered wherever the view is read.
#[derive(Debug)]
pub struct BoundView {
    pub query: Statement,
    /// One for each of the query's relations.
    pub inputs: Vec<Input>,
    /// Names for the first of its columns.
    pub columns: Vec<String>,
}

/// What `current_user`, `current_database()` and `current_schema()` give.
#[derive(Clone, Default)]
pub struct SessionNames {
    pub user: String,
    pub catalog: String,
    pub schema: String,
}

/// What the meaning of one statement depends on.
pub struct Context<'a> {
    pub functions: &'a Functions,
    pub zone: &'a Zone,
    pub now_nanos: i64,
    /// None while a statement is being prepared.
    pub parameters: Option<&'a [ScalarValue]>,
    pub embedder: Arc<dyn Embedder>,
    pub names: SessionNames,
    pub policies: Policies,
    /// DataFusion's settings for this zone.
    session: Arc<SessionState>,
    parameter_types: PlannerContext,
}

impl<'a> Context<'a> {
    pub fn new(
        functions: &'a Functions,
        session: Arc<SessionState>,
        zone: &'a Zone,
        now_nanos: i64,
        parameters: Option<&'a [ScalarValue]>,
        embedder: Arc<dyn Embedder>,
    ) -> Self {
        let field = |value: &ScalarValue| match value.data_type() {
            DataType::Null => None,
            data_type => Some(Arc::new(Field::new("", data_type, true))),
        };
        let fields = parameters.unwrap_or_default().iter().map(field).collect();
        let parameter_types = PlannerContext::new().with_prepare_param_data_types(fields);
        Self {
            functions,
            zone,
            now_nanos,
            parameters,
            embedder,
            names: SessionNames::default(),
            policies: Policies::default(),
            session,
            parameter_types,
        }
    }

    /// For a text within the statement that has placeholders of its own.
    pub fn with_parameters<'b>(&'b self, values: &'b [ScalarValue]) -> Context<'b> {
        let (session, embedder) = (self.session.clone(), self.embedder.clone());
        let context = Context::new(self.functions, session, self.zone, self.now_nanos, Some(values), embedder);
        Context { names: self.names.clone(), ..context }
    }

    pub(super) fn simplified(&self, expr: Expr, schema: Arc<DFSchema>) -> Result<Expr> {
        let now = chrono::DateTime::from_timestamp_nanos(self.now_nanos / 1000 * 1000);
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(self.session.config_options().clone())
            .with_query_execution_start_time(Some(now));
        let simplifier = ExprSimplifier::new(context.build());
        Ok(simplifier.simplify(simplifier.coerce(expr, &schema)?)?)
    }

    /// The value of a planned expression of text, if that needs no row.
    pub(super) fn constant_text(&self, expr: &Expr) -> Option<String> {
        if expr.any_column_refs() || rules::has_subquery(expr) {
            return None;
        }
        let empty = Arc::new(DFSchema::empty());
        let folded =
            self.simplified(rules::apply(expr.clone(), &empty, self.zone, Position::Value).ok()?, empty).ok()?;
        Some(folded.as_literal()?.try_as_str()??.into())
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
        size::check_written_type(schema.field(0).data_type())?;
        let mut field = schema.field(0).clone().with_nullable(column.nullable);
        let default = column.default.as_deref().map(marks::default_mark).transpose()?;
        field.metadata_mut().extend(default.map(|default| (marks::DEFAULT.into(), default)));
        field.metadata_mut().extend(column.comment.clone().map(|comment| (marks::COMMENT.into(), comment)));
        Ok(field)
    }

    /// For an expression whose only names are those of `slots`.
    pub(super) fn plan_expression(&self, expr: ast::Expr, slots: &DFSchema) -> Result<Expr> {
        let planned = SqlToRel::new(self).sql_to_expr(expr, slots, &mut self.parameter_types.clone())?;
        size::check_casts(&planned, slots)?;
        Ok(planned)
    }

    pub(super) fn table_function(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableProvider>> {
        let known = self.functions.tables();
        let Some(function) = known.iter().find(|function| function.name() == name) else {
            let names = known.iter().map(|function| function.name()).chain(TableFunction::all().map(|own| own.name()));
            let hint = suggestion(name, names.collect::<Vec<_>>());
            return Err(Error::invalid(format!("table function '{name}' was not found{hint}")));
        };
        // While a statement is being prepared, any number gives the same columns.
        let fill = |part: Expr| Ok(Transformed::yes(if let Expr::Placeholder(_) = part { lit(1_i64) } else { part }));
        let empty = Arc::new(DFSchema::empty());
        let fold = |argument: Expr| {
            let argument = rules::apply(argument.transform_up(fill).data()?, &empty, self.zone, Position::Value)?;
            self.simplified(argument, empty.clone())
        };
        let arguments = series_arguments(arguments.into_iter().map(fold).collect::<Result<Vec<_>>>()?)?;
        Ok(function.create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.session.as_ref()))?)
    }
}

/// What DataFusion's planner of expressions asks for.
impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> FusionResult<Arc<dyn TableSource>> {
        plan_err!("table '{name}' cannot stand here")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.functions.planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types { zone: self.zone.name().into() }))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let function = self.functions.scalar(name)?;
        Some(function.inner().with_updated_config(self.options()).map_or_else(|| function.clone(), Arc::new))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.functions.aggregate(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.functions.window(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.session.config_options()
    }

    // These four only serve its hints at a mistyped name, which has been refused by then.
    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
