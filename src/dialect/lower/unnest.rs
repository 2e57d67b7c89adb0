//! `unnest` in a select list: a list gives a row for each item, and a struct a column for each field.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, UnnestOptions};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};

use super::Lowering;
use super::nodes::{column, columns_of, project};
use crate::dialect::names::Output;
use crate::error::{Error, Result};

/// One output for each field if this one unnests a struct, and else itself. The struct is still computed only once,
/// since equal calls of `unnest` share a column.
pub fn fields_of(output: Output, schema: &DFSchema) -> Result<Vec<Output>> {
    if let Expr::Unnest(Unnest { expr }) = &output.value
        && let DataType::Struct(fields) = expr.get_type(schema)?
    {
        let field =
            |name: &String| Output { name: name.clone(), value: get_field(output.value.clone(), name.as_str()) };
        return Ok(fields.iter().map(|own| field(own.name())).collect());
    }
    Ok(vec![output])
}

fn has_unnest(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::Unnest(_)))).unwrap_or(false)
}

impl Lowering<'_> {
    /// Rewrites the expressions to read the items. Lists at one depth are unnested side by side, the innermost first.
    pub(super) fn unnest(&mut self, mut plan: LogicalPlan, mut exprs: Vec<&mut Expr>) -> Result<LogicalPlan> {
        while exprs.iter().any(|expr| has_unnest(expr)) {
            let mut found = Vec::new();
            for expr in &mut exprs {
                **expr = self.gather_innermost(std::mem::take(expr), &mut found)?;
            }
            let mut outputs = columns_of(&plan);
            let mut lists = Vec::new();
            for Output { name, value } in found {
                let value = self.value(value, &plan)?;
                match value.get_type(plan.schema())? {
                    DataType::Struct(_) => {}
                    list if list.is_list() => lists.push(Column::new_unqualified(&name)),
                    other => return Err(Error::invalid(format!("unnest takes a list or a struct, not {other}"))),
                }
                outputs.push(value.alias(name));
            }
            plan = project(plan, outputs)?;
            if !lists.is_empty() {
                let options = UnnestOptions::new().with_preserve_nulls(false);
                plan = LogicalPlanBuilder::from(plan).unnest_columns_with_options(lists, options)?.build()?;
            }
        }
        Ok(plan)
    }

    /// `found` gets each argument, with the name of its column.
    fn gather_innermost(&mut self, expr: Expr, found: &mut Vec<Output>) -> Result<Expr> {
        let gather = |part: Expr| match part {
            Expr::Unnest(Unnest { expr: argument }) if !has_unnest(&argument) => {
                let position = found.iter().position(|known| known.value == *argument).unwrap_or_else(|| {
                    found.push(Output { name: self.unique_name("#item"), value: *argument });
                    found.len() - 1
                });
                Ok(Transformed::new(column(&found[position].name), true, TreeNodeRecursion::Jump))
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(expr.transform_down(gather).data()?)
    }
}
