//! A call with a lambda, whose parameters are names of their own within it.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, LambdaFunction};

use super::nodes::column;
use super::syntax::{arguments_of, value_of};
use super::{Lowering, refuse_any};
use crate::dialect::functions::item_type;
use crate::dialect::names::{Names, Output};
use crate::dialect::rules::{self, Lambda, LambdaKind};
use crate::error::{Error, Result};
use crate::sql::has_subquery;

/// A lambda's body, with the schema that has its parameters.
struct Body {
    lambda: Lambda,
    schema: DFSchema,
}

impl Lowering<'_> {
    /// None if it is no such call.
    pub(super) fn lambda_call(&mut self, call: &ast::Function, names: &Names) -> Result<Option<Expr>> {
        let given: Vec<_> = arguments_of(call).iter().filter_map(value_of).collect();
        let [list, ast::Expr::Lambda(written), first @ ..] = &given[..] else { return Ok(None) };
        let name = super::calls::name_of(call);
        let kind = match name.rsplit('_').next() {
            Some("filter") => LambdaKind::Filter,
            Some("reduce") => LambdaKind::Reduce,
            _ => LambdaKind::Transform,
        };
        refuse_any(&[
            (has_subquery(&written.body), "a subquery in a lambda (unnest the list instead)"),
            (!first.is_empty() && kind != LambdaKind::Reduce, "an argument after this lambda"),
        ])?;
        let arguments = [list].into_iter().chain(first).map(|value| self.expression((*value).clone(), names));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let types = arguments.iter().map(|value| value.get_type(names.schema)).collect::<Result<Vec<_>, _>>()?;
        if !types[0].is_list() && !types[0].is_null() {
            return Err(Error::invalid(format!("{name} takes a list, not {}", types[0])));
        }
        let item = item_type(&types[0]);
        let mut parameters = vec![item.clone(), DataType::Int64];
        if kind == LambdaKind::Reduce {
            // The total has the type that holds both its first value and its later ones.
            parameters.insert(0, types.get(1).cloned().unwrap_or(item));
            let Body { lambda, schema } = self.lambda_body(kind, written, &parameters, names)?;
            parameters[0] = rules::common_type(vec![parameters[0].clone(), lambda.body.get_type(&schema)?])?;
        }
        let Body { lambda, schema } = self.lambda_body(kind, written, &parameters, names)?;
        Ok(Some(Lambda { arguments, ..lambda }.call(&schema, self.context.zone)?))
    }

    /// The last of the `types`, that of an item's place, needs no parameter.
    fn lambda_body(
        &mut self,
        kind: LambdaKind,
        written: &LambdaFunction,
        types: &[DataType],
        names: &Names,
    ) -> Result<Body> {
        if !(types.len() - 1..=types.len()).contains(&written.params.len()) {
            let least = types.len() - 1;
            return Err(Error::invalid(format!(
                "this lambda takes {least} parameters, or one more for the item's place"
            )));
        }
        let fields: Vec<_> =
            types.iter().map(|of| Field::new(self.unique_name("#parameter"), of.clone(), true)).collect();
        let parameters: Vec<_> = fields.iter().map(|field| column(field.name())).collect();
        let schema = names.schema.join(&DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?)?;
        let own = written.params.iter().zip(&parameters);
        let own = own.map(|(parameter, value)| Output { name: parameter.name.value.clone(), value: value.clone() });
        let visible: Vec<_> = names.parameters.iter().cloned().chain(own).collect();
        let body =
            self.expression(written.body.as_ref().clone(), &Names { schema: &schema, parameters: &visible, ..*names })?;
        let is_across_rows = |part: &Expr| matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        let takes_parameter = |part: &Expr| part.exists(|inner| Ok(parameters.contains(inner)));
        if body.exists(|part| Ok(is_across_rows(part) && takes_parameter(part)?))? {
            return Err(Error::invalid("an aggregate cannot take a lambda's parameter; use list_sum or list_reduce"));
        }
        self.copies.copy_expression(&body)?;
        Ok(Body { lambda: Lambda { kind, parameters, body, arguments: Vec::new() }, schema })
    }
}
