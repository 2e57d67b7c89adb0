//! A row policy's condition. It is tried on the rows that it hides too, so its errors must not reach the caller.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    lit,
};
use datafusion::physical_expr::create_physical_expr;
use datafusion::sql::sqlparser::ast;

use super::Context;
use super::withheld::only_shown;
use crate::error::Error;
use crate::model::types::{conform, holds_text};

const SEALED: &str = "row_policy";

fn is_text(of: &DataType) -> bool {
    holds_text(of) || matches!(of, DataType::Dictionary(_, values) if values.is_string())
}

/// The values that an expression compares with each other.
fn compared(expr: &mut ast::Expr) -> Vec<&mut ast::Expr> {
    use ast::{BinaryOperator as B, Expr as E};
    match expr {
        E::BinaryOp { left, op: B::Eq | B::NotEq | B::Lt | B::LtEq | B::Gt | B::GtEq | B::Spaceship, right }
        | E::AnyOp { left, right, .. }
        | E::AllOp { left, right, .. }
        | E::IsDistinctFrom(left, right)
        | E::IsNotDistinctFrom(left, right) => vec![left, right],
        E::Between { expr, low, high, .. } => vec![expr, low, high],
        E::InList { expr, list, .. } => std::iter::once(expr.as_mut()).chain(list).collect(),
        E::Case { operand: Some(tested), conditions, .. } => {
            std::iter::once(tested.as_mut()).chain(conditions.iter_mut().map(|when| &mut when.condition)).collect()
        }
        E::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
            if ["contains", "_has"].iter().any(|word| name.to_string().to_lowercase().contains(word)) =>
        {
            let values = list.args.iter_mut().filter_map(|argument| match argument {
                ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => Some(value),
                _ => None,
            });
            values.collect()
        }
        _ => Vec::new(),
    }
}

impl Context<'_> {
    /// The claims are this context's parameters.
    pub fn row_condition(&self, mut test: ast::Expr, schema: &SchemaRef) -> crate::error::Result<Expr> {
        let columns = DFSchema::try_from(schema.clone())?;
        let _: ControlFlow<()> = ast::visit_expressions_mut(&mut test, |part| {
            self.compare_as_text(compared(part), schema, &columns);
            ControlFlow::Continue(())
        });
        self.filter(test, schema).map(with_errors_withheld)
    }

    /// Beside a number a column of text would be converted, and the tenant 7 would get the rows of '07'.
    fn compare_as_text(&self, values: Vec<&mut ast::Expr>, schema: &SchemaRef, columns: &DFSchema) {
        // One that has a mistake is reported when the whole is planned.
        let planned = |value: &ast::Expr| self.expression(value, schema, |index| self.parameter(index)).ok();
        let planned: Vec<_> = values.iter().map(|value| planned(value)).collect();
        let is_stored_text =
            |value: &Expr| value.any_column_refs() && value.get_type(columns).is_ok_and(|of| is_text(&of));
        if !planned.iter().flatten().any(is_stored_text) {
            return;
        }
        for (value, planned) in values.into_iter().zip(planned) {
            let constant = planned.as_ref().and_then(Expr::as_literal).map(|constant| constant.data_type());
            let data_type = match constant {
                Some(of) if is_text(&of) => continue,
                Some(of) if of.is_list() => {
                    ast::DataType::Array(ast::ArrayElemTypeDef::SquareBracket(ast::DataType::Text.into(), None))
                }
                Some(of) if of.is_numeric() || of == DataType::Boolean => ast::DataType::Text,
                _ => continue,
            };
            let expr = value.clone().into();
            *value = ast::Expr::Cast { kind: ast::CastKind::Cast, expr, data_type, array: false, format: None };
        }
    }
}

/// Whether no value makes the test fail.
pub fn only_compares(test: &Expr) -> bool {
    use Operator as O;
    let may_fail = |part: &Expr| {
        Ok(match part {
            Expr::BinaryExpr(both) => {
                !matches!(both.op, O::And | O::Or | O::Eq | O::NotEq | O::Lt | O::LtEq | O::Gt | O::GtEq)
            }
            Expr::Column(_) | Expr::Literal(..) | Expr::InList(_) | Expr::Between(_) => false,
            Expr::Not(_) | Expr::IsNull(_) | Expr::IsNotNull(_) => false,
            _ => true,
        })
    };
    !test.exists(may_fail).unwrap_or(true)
}

/// The parts that cannot fail stay as they are, for indexes to answer.
fn with_errors_withheld(test: Expr) -> Expr {
    let (mut parts, fallible): (Vec<_>, Vec<_>) =
        split_conjunction_owned(test).into_iter().partition(|part| only_compares(part) || !part.any_column_refs());
    parts.extend(conjunction(fallible).map(sealed));
    conjunction(parts).unwrap_or(lit(true))
}

/// The same test, which says only that it has failed.
fn sealed(test: Expr) -> Expr {
    let mut columns = Vec::from_iter(test.column_refs().into_iter().cloned());
    columns.sort();
    let arguments = columns.iter().cloned().map(Expr::Column).collect();
    ScalarUDF::from(Sealed { test, columns, signature: Signature::variadic_any(Volatility::Immutable) }).call(arguments)
}

/// A filter as it is sent to a worker, which knows functions only by their names. An alias marks each sealed test.
pub fn with_seals_opened(filter: &Expr) -> Result<Expr> {
    let open = |part: Expr| {
        let Expr::ScalarFunction(call) = &part else { return Ok(Transformed::no(part)) };
        let Some(own) = call.func.inner().downcast_ref::<Sealed>() else { return Ok(Transformed::no(part)) };
        let fill_in = |value: Expr| {
            let place = own.columns.iter().position(|column| Some(column) == value.try_as_col());
            Ok(place.map_or(Transformed::no(value), |place| Transformed::yes(call.args[place].clone())))
        };
        Ok(Transformed::yes(own.test.clone().transform_up(fill_in)?.data.alias(SEALED)))
    };
    filter.clone().transform_up(open).data()
}

/// The reverse of [`with_seals_opened`].
pub fn with_seals_closed(filter: Expr) -> Result<Expr> {
    let close = |part: Expr| match part {
        Expr::Alias(alias) if alias.name == SEALED => Ok(Transformed::yes(sealed(*alias.expr))),
        other => Ok(Transformed::no(other)),
    };
    filter.transform_up(close).data()
}

/// A test, as a function of the columns that it reads.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Sealed {
    test: Expr,
    columns: Vec<Column>,
    signature: Signature,
}

impl Sealed {
    fn verdicts(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let named = |(column, given): (&Column, &FieldRef)| given.as_ref().clone().with_name(&column.name);
        let schema =
            SchemaRef::new(Schema::new(self.columns.iter().zip(&call.arg_fields).map(named).collect::<Vec<_>>()));
        let values = |values: ColumnarValue| only_shown(&values.into_array(call.number_rows)?, None);
        let values = call.args.into_iter().map(values).collect::<Result<Vec<_>>>()?;
        let test = create_physical_expr(&self.test, &schema.clone().try_into()?, &ExecutionProps::new())?;
        test.evaluate(&conform(&values, call.number_rows, &schema)?)
    }
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        SEALED
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.verdicts(call).or_else(|cause| {
            crate::resources::check()?;
            Err(Error::denied("your policy does not fit the table's rows; the server's log says why")
                .caused_by(cause)
                .into())
        })
    }
}
