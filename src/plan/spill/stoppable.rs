//! Lets a join be stopped. While no pair passes its test it gives no batch, and so never yields.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};

use crate::plan::parts::Plan;
use crate::resources;

type Expr = Arc<dyn PhysicalExpr>;

/// The same join, whose test first looks whether its statement has ended. A nested loop gets metrics of its own.
pub fn stoppable(join: &Plan) -> Result<Plan> {
    let checking = |filter: &JoinFilter| {
        let test = Arc::new(Stoppable(filter.expression().clone()));
        JoinFilter::new(test, filter.column_indices().to_vec(), filter.schema().clone())
    };
    if let Some(join) = join.downcast_ref::<HashJoinExec>().filter(|join| join.filter().is_some()) {
        return join.builder().with_filter(join.filter().map(checking)).build_exec();
    }
    let Some(join) = join.downcast_ref::<NestedLoopJoinExec>() else { return Ok(join.clone()) };
    let projection = join.projection().as_ref().map(|columns| columns.to_vec());
    let (left, right) = (join.left().clone(), join.right().clone());
    Ok(Arc::new(NestedLoopJoinExec::try_new(left, right, join.filter().map(checking), join.join_type(), projection)?))
}

#[derive(Debug, Eq)]
struct Stoppable(Expr);

impl PartialEq for Stoppable {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq(&other.0)
    }
}

impl Hash for Stoppable {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl PhysicalExpr for Stoppable {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.0.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.0.nullable(schema)
    }

    fn evaluate(&self, pairs: &RecordBatch) -> Result<ColumnarValue> {
        resources::check()?;
        self.0.evaluate(pairs)
    }

    fn children(&self) -> Vec<&Expr> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Expr>) -> Result<Expr> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}
