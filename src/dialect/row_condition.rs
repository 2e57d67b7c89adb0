//! A row policy's condition. It is tried on the rows that it hides too, so its errors must not reach the caller.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr::create_physical_expr;

use super::rules::may_fail;
use super::withheld::only_shown;
use crate::error::Error;
use crate::model::types::conform;

/// How many parts of the test some row could make fail.
pub fn fallible_parts(test: &Expr, columns: &DFSchema) -> usize {
    let mut count = 0;
    let _ = test.apply(|part| {
        let computes = matches!(part, Expr::BinaryExpr(both) if both.op.is_numerical_operators());
        count += usize::from(computes || may_fail(part, columns));
        Ok(TreeNodeRecursion::Continue)
    });
    count
}

/// The same test, which says only that it has failed. The parts that cannot fail stay as they are, for indexes to answer.
pub fn with_errors_withheld(test: Expr, columns: &DFSchema) -> Result<Expr> {
    let (mut parts, fallible): (Vec<_>, Vec<_>) =
        split_conjunction_owned(test).into_iter().partition(|part| fallible_parts(part, columns) == 0);
    if let Some(test) = conjunction(fallible) {
        let mut read = Vec::from_iter(test.column_refs().into_iter().cloned());
        read.sort();
        let fields = read.iter().map(|column| Ok(columns.qualified_field_from_column(column)?.1.clone()));
        let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?).into();
        let sealed = Sealed { test, schema, signature: Signature::variadic_any(Volatility::Immutable) };
        parts.push(Arc::new(ScalarUDF::from(sealed)).call(read.into_iter().map(Expr::Column).collect()));
    }
    Ok(conjunction(parts).unwrap_or(lit(true)))
}

/// A function of the columns of `schema`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Sealed {
    test: Expr,
    schema: SchemaRef,
    signature: Signature,
}

impl Sealed {
    fn verdicts(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = |values: ColumnarValue| only_shown(&values.into_array(call.number_rows)?, None);
        let columns = call.args.into_iter().map(column).collect::<Result<Vec<_>>>()?;
        let test = create_physical_expr(&self.test, &self.schema.clone().try_into()?, &ExecutionProps::new())?;
        test.evaluate(&conform(&columns, call.number_rows, &self.schema)?)
    }
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        "row_policy"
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
