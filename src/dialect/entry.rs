//! The ways into lowering: a statement, or a lone expression.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::sqlparser::ast;

use super::context::{Context, Input};
use super::lower::{Action, Lowering, check_pairwise, make_exact};
use super::rules::Position;
use super::{size, subqueries, upstream};
use crate::error::{Error, Result};
use crate::model::marks;
use crate::model::types::{rewrite_types, without_views};
use crate::sql::{Statement, all_of};

/// A statement as a plan, whose types are settled.
pub struct Lowered {
    pub plan: LogicalPlan,
    /// What an `UPDATE`, `DELETE` or `MERGE` does with the plan's rows.
    pub actions: Vec<Action>,
    /// While a statement is being prepared, the types that it suggests for its parameters.
    pub parameter_types: HashMap<usize, DataType>,
}

/// The schema that clients are told, and that every batch is brought to.
pub fn result_schema(plan: &LogicalPlan) -> SchemaRef {
    marks::for_result(rewrite_types(plan.schema().as_arrow(), without_views)).into()
}

impl Context<'_> {
    pub(super) fn parameter(&self, index: usize) -> Option<Expr> {
        self.parameters?.get(index).cloned().map(lit)
    }

    /// `inputs` has one entry for each of the statement's relations.
    pub fn lower(&self, statement: &Statement, inputs: &[Input]) -> Result<Lowered> {
        self.lower_with(statement, inputs, None)
    }

    /// An `UPDATE`, `DELETE` or `MERGE` for all these rows of parameters, whose last column numbers them. The plan's
    /// last column does too. This context has the first of them. Most statements with a subquery are refused.
    pub fn lower_for_all(&self, statement: &Statement, inputs: &[Input], rows: RecordBatch) -> Result<Lowered> {
        let rows = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
        let rows = LogicalPlanBuilder::scan("#rows", provider_as_source(Arc::new(rows)), None)?.build()?;
        let lowered = self.lower_with(statement, inputs, Some(rows))?;
        check_pairwise(&lowered.plan).map(|()| lowered)
    }

    fn lower_with(&self, statement: &Statement, inputs: &[Input], rows: Option<LogicalPlan>) -> Result<Lowered> {
        let parameter = |index| self.parameter(index);
        let mut lowering = Lowering::new(self, inputs, &parameter);
        lowering.parameter_rows = rows;
        let mut statement = statement.explained().clone();
        make_exact(|visitor| statement.visit_trees(visitor));
        let (plan, actions) = match statement {
            Statement::Mutate(mutation) => {
                lowering.returns_rows = !mutation.returning().is_empty();
                lowering.mutation(mutation)?
            }
            other => {
                let query = other.into_query().ok_or_else(|| Error::internal("a statement without a query"))?;
                (lowering.query(query, None)?.plan, Vec::new())
            }
        };
        size::check_plan(&plan)?;
        let plan = match self.parameters {
            Some(_) => self.settled(plan)?,
            // Some types can be settled only with the parameters' values.
            None => self.settled(plan.clone()).unwrap_or(plan),
        };
        Ok(Lowered { plan, actions, parameter_types: lowering.parameter_types })
    }

    /// A plan without correlations, whose schema is its result's.
    pub(super) fn settled(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        upstream::analyzed(subqueries::flattened(plan, self)?, self.options())
    }

    /// A value on the columns of `schema`, ready to evaluate. `parameter` says what a parameter becomes.
    pub fn expression(
        &self,
        expr: &ast::Expr,
        schema: &SchemaRef,
        parameter: impl Fn(usize) -> Option<Expr>,
    ) -> Result<Expr> {
        let schema = Arc::new(DFSchema::try_from(schema.clone())?);
        let value = Lowering::new(self, &[], &parameter).on_columns(expr.clone(), &schema, Position::Value)?;
        self.simplified(value, schema)
    }

    /// A value on the columns of `schema`, which are named as in a query, ready to run on its batches.
    pub fn compiled(&self, expr: &ast::Expr, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
        let value = self.expression(expr, schema, |index| self.parameter(index))?;
        Ok(create_physical_expr(&value, &DFSchema::try_from(schema.clone())?, &ExecutionProps::new())?)
    }

    /// The columns of one relation.
    pub fn columns_of(&self, input: Input) -> Result<SchemaRef> {
        Ok(result_schema(&self.lower(&Statement::Query(all_of(0)?), &[input])?.plan))
    }

    /// Like [`Self::expression`], for a test of rows.
    pub fn filter(&self, test: ast::Expr, schema: &SchemaRef) -> Result<Expr> {
        let schema = Arc::new(DFSchema::try_from(schema.clone())?);
        let parameter = |index| self.parameter(index);
        let test = Lowering::new(self, &[], &parameter).on_columns(test, &schema, Position::Filter)?;
        self.simplified(test, schema)
    }

    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let folded = self.expression(expr, &Schema::empty().into(), |index| self.parameter(index))?;
        folded.as_literal().cloned().ok_or_else(|| Error::invalid("an argument must be a constant"))
    }
}
