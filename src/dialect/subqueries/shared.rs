//! Rows that several parts of a plan read, and that might come out otherwise if each part computed them anew.

use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Of the nodes with one name, only the first to run computes its input. All give those rows, with all their columns.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Shared {
    pub name: String,
    input: LogicalPlan,
}

impl Shared {
    pub fn plan(name: String, input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { name, input }) })
    }
}

impl UserDefinedLogicalNodeCore for Shared {
    fn name(&self) -> &str {
        "Shared"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Shared: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { name: self.name.clone(), input: inputs.swap_remove(0) })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}

/// Whether any node passes the test, apart from those whose rows are shared already.
fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let look = |node: &LogicalPlan| match node {
        LogicalPlan::Extension(_) => Ok(TreeNodeRecursion::Jump),
        _ if test(node) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    !matches!(plan.apply_with_subqueries(look), Ok(TreeNodeRecursion::Continue | TreeNodeRecursion::Jump))
}

fn calls_volatile(node: &LogicalPlan) -> bool {
    let look = |expr: &Expr| Ok(if expr.is_volatile() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    !matches!(node.apply_expressions(look), Ok(TreeNodeRecursion::Continue))
}

/// Whether it calls a function such as `random()`.
pub fn is_volatile(plan: &LogicalPlan) -> bool {
    has_node(plan, calls_volatile)
}

/// Whether the order of its rows leaves the call's value alone. It does change a sum of floats.
fn is_steady(call: &Expr, aggregate: &Aggregate) -> bool {
    let Expr::AggregateFunction(function) = call.clone().unalias() else { return false };
    match function.func.name() {
        "count" | "min" | "max" | "plain_min" | "plain_max" | "bool_and" | "bool_or" | "grouping" => true,
        name if name.ends_with("sum") || name.ends_with("avg") => {
            call.get_type(aggregate.input.schema()).is_ok_and(|result| !result.is_floating())
        }
        _ => false,
    }
}

/// Whether two runs of it surely give the same rows.
pub fn is_repeatable(plan: &LogicalPlan) -> bool {
    !has_node(plan, |node| match node {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(aggregate) if !aggregate.aggr_expr.iter().all(|call| is_steady(call, aggregate)) => true,
        other => calls_volatile(other),
    })
}
