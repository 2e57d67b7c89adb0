//! Computes a value once, for an expression that needs it several times.
//!
//! A plan has no `let`, and a copy would draw another `random()` and double with each level of nesting. So such an
//! expression becomes the body of a function of its own, whose arguments are the value and the columns that it reads.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::any_of::AnyOf;
use super::{has_subquery, subquery_of};
use crate::dialect::size::expression_nodes;
use crate::model::time::Zone;
use crate::model::types::{conform, conform_array};

pub const ONCE: &str = "once";
const MOST_REPEATED_NODES: usize = 16;

/// Whether it only names a value, as a column, a field or a constant does. To repeat it repeats no work.
fn is_reference(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Literal(..) | Expr::Placeholder(_) => true,
        Expr::Cast(cast) => expression_nodes(expr, MOST_REPEATED_NODES).is_some() && is_reference(&cast.expr),
        Expr::ScalarFunction(call) => call.name() == "get_field" && call.args.iter().all(is_reference),
        _ => false,
    }
}

/// `body` gets a reference to each of the values, and the schema in which those are known. It must leave no rule for
/// its result to pass.
pub fn once(
    mut values: Vec<Expr>,
    schema: &DFSchema,
    body: impl FnOnce(Vec<Expr>, &DFSchema) -> Result<Expr>,
) -> Result<Expr> {
    let mut bound = HashMap::new();
    let mut fields = Vec::new();
    for value in values.iter_mut().filter(|value| !is_reference(value)) {
        let name = format!("#once {}", schema.fields().len() + fields.len());
        fields.push(Field::new(&name, value.get_type(schema)?, true));
        let column = Column::new_unqualified(name);
        bound.insert(column.clone(), std::mem::replace(value, column.into()));
    }
    if bound.is_empty() {
        return body(values, schema);
    }
    let schema = schema.join(&DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?)?;
    let (closure, captured) = Closure::of(body(values, &schema)?, &schema)?;
    let argument = |part: Expr| part.try_as_col().and_then(|column| bound.remove(column)).unwrap_or(part);
    Ok(ScalarUDF::from(closure).call(captured.into_iter().map(argument).collect()))
}

/// [`once`] within the first pass of the rules. The later ones cannot reach into a body, so it has them here.
pub fn once_compared(
    values: Vec<Expr>,
    schema: &DFSchema,
    zone: &Zone,
    body: impl FnOnce(Vec<Expr>, &DFSchema) -> Result<Expr>,
) -> Result<Expr> {
    if values.iter().all(is_reference) {
        return body(values, schema);
    }
    once(values, schema, |values, schema| super::complete(body(values, schema)?, schema, zone, super::Position::Value))
}

/// Whether its value comes from the plan around the body.
fn is_captured(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Placeholder(_) => true,
        Expr::ScalarFunction(call) if call.func.inner().is::<AnyOf>() => has_subquery(expr),
        // `now()` is the statement's.
        Expr::ScalarFunction(call) => call.args.is_empty() && call.func.signature().volatility == Volatility::Stable,
        other => subquery_of(other).is_some(),
    }
}

/// An expression as a function of all that it reads.
#[derive(Debug)]
pub(super) struct Closure {
    /// An expression on the columns of `arguments`.
    body: Expr,
    arguments: SchemaRef,
    pub result: DataType,
    signature: Signature,
    compiled: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl Closure {
    /// The function, and what to call it with.
    pub fn of(body: Expr, schema: &DFSchema) -> Result<(Self, Vec<Expr>)> {
        let mut captured = Vec::new();
        let mut fields = Vec::new();
        let capture = |part: Expr| {
            if !is_captured(&part) {
                return Ok(Transformed::no(part));
            }
            let position = captured.iter().position(|known| *known == part).unwrap_or(captured.len());
            let name = format!("#{position}");
            if position == captured.len() {
                fields.push(Field::new(&name, part.get_type(schema)?, true));
                captured.push(part);
            }
            Ok(Transformed::new(Column::new_unqualified(name).into(), true, TreeNodeRecursion::Jump))
        };
        let body = body.transform_down(capture).data()?;
        let arguments = Arc::new(Schema::new(fields));
        let columns = DFSchema::try_from(arguments.clone())?;
        let body = body.rewrite(&mut TypeCoercionRewriter::new(&columns)).data()?;
        let volatility = if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        let signature =
            if captured.is_empty() { Signature::nullary(volatility) } else { Signature::variadic_any(volatility) };
        Ok((Self { result: body.get_type(&columns)?, body, arguments, signature, compiled: OnceLock::new() }, captured))
    }

    fn compiled(&self, call: &ScalarFunctionArgs) -> Result<&Arc<dyn PhysicalExpr>> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let columns = Arc::new(DFSchema::try_from(self.arguments.clone())?);
        let context = SimplifyContext::builder().with_schema(columns.clone());
        let context = context.with_config_options(call.config_options.clone()).build();
        let body = ExprSimplifier::new(context).simplify(self.body.clone())?;
        let properties = ExecutionProps { config_options: Some(call.config_options.clone()), ..ExecutionProps::new() };
        let compiled = create_physical_expr(&body, &columns, &properties)?;
        Ok(self.compiled.get_or_init(|| compiled))
    }

    /// `call` gives only the session's settings.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let values = self.compiled(call)?.evaluate(&conform(columns, rows, &self.arguments)?)?;
        Ok(conform_array(&values.into_array(rows)?, &self.result)?)
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        self.body == other.body && self.arguments == other.arguments
    }
}

impl Eq for Closure {}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.arguments.hash(state);
    }
}

impl ScalarUDFImpl for Closure {
    fn name(&self) -> &str {
        ONCE
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        crate::resources::check()?;
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns = call.args.iter().map(|argument| argument.to_array(rows)).collect::<Result<Vec<_>>>()?;
        Ok(self.evaluate(&columns, rows, &call)?.into())
    }
}
