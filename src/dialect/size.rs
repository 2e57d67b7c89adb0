//! Counts the nodes of plans, expressions and types, any of which can double with each few words of a statement.
//!
//! Each count stops once it has passed its bound, so it is quick even where the tree only shares its parts.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::rules::subquery_of;
use crate::error::{Error, Kind, Result};
use crate::model::types::children;
use crate::resources;

/// An operator costs the planner as much as this many nodes of an expression.
const OPERATOR_NODES: usize = 50;
/// DataFusion visits a subquery twice as often as the query around it. From this level on, that counts.
const FREE_SUBQUERY_LEVELS: u32 = 5;
/// DataFusion finds a column by comparing names. This many comparisons cost as much as a node.
const COMPARISONS_PER_NODE: usize = 256;
const MOST_TYPE_NODES: usize = 10_000;
const MOST_TYPE_LEVELS: usize = 512;
const MOST_FIXED_ITEMS: usize = 1 << 24;

struct Count {
    nodes: usize,
    most: usize,
    /// Of the subqueries around the node that is being counted.
    level: u32,
}

impl Count {
    fn add(&mut self, nodes: usize) -> TreeNodeRecursion {
        let visits = 2_usize.saturating_pow(self.level.saturating_sub(FREE_SUBQUERY_LEVELS));
        self.nodes = self.nodes.saturating_add(nodes.saturating_mul(visits));
        if self.nodes > self.most { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
    }

    fn expression(&mut self, expr: &Expr) -> TreeNodeRecursion {
        drop(expr.apply(|part| {
            if let Some(inner) = subquery_of(part) {
                self.level += 1;
                self.plan(&inner.subquery);
                self.level -= 1;
            }
            Ok(self.add(1))
        }));
        self.add(0)
    }

    fn plan(&mut self, plan: &LogicalPlan) {
        drop(plan.apply(|node| {
            node.apply_expressions(|expr| Ok(self.expression(expr)))?;
            Ok(self.add(OPERATOR_NODES))
        }));
    }

    fn within_bound(self) -> Option<usize> {
        (self.nodes <= self.most).then_some(self.nodes)
    }
}

/// None if there are more than `most`.
pub fn plan_nodes(plan: &LogicalPlan, most: usize) -> Option<usize> {
    let mut count = Count { nodes: 0, most, level: 0 };
    count.plan(plan);
    count.within_bound()
}

pub fn expression_nodes(expr: &Expr, most: usize) -> Option<usize> {
    let mut count = Count { nodes: 0, most, level: 0 };
    count.expression(expr);
    count.within_bound()
}

fn too_many_nodes() -> Error {
    let message = "the statement's plan grows by more than limits.plan_nodes; it grows with the square of its \
                   columns, and doubles with each common table that is read twice and each level of subqueries";
    Error::new(Kind::LimitExceeded, message)
}

pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    plan_nodes(plan, resources::most_nodes()).map(drop).ok_or_else(too_many_nodes)
}

/// The nodes that lowering may still copy.
pub struct Allowance(usize);

impl Allowance {
    pub fn of_statement() -> Self {
        Self(resources::most_nodes())
    }

    pub fn copy_plan(&mut self, plan: &LogicalPlan) -> Result<()> {
        self.0 -= plan_nodes(plan, self.0).ok_or_else(too_many_nodes)?;
        Ok(())
    }

    pub fn copy_expression(&mut self, expr: &Expr) -> Result<()> {
        self.0 -= expression_nodes(expr, self.0).ok_or_else(too_many_nodes)?;
        Ok(())
    }

    /// For `wanted` more columns in a select list, which has `given` to choose from.
    pub fn select(&mut self, wanted: usize, given: usize) -> Result<()> {
        let nodes = wanted * (1 + given / COMPARISONS_PER_NODE);
        self.0 = self.0.checked_sub(nodes).ok_or_else(too_many_nodes)?;
        Ok(())
    }
}

pub fn check_type(data_type: &DataType) -> Result<()> {
    if !data_type.is_nested() {
        return Ok(());
    }
    let mut open = vec![(data_type, 1)];
    let mut nodes = 0;
    while let Some((part, level)) = open.pop() {
        nodes += children(part).len();
        if nodes > MOST_TYPE_NODES || level > MOST_TYPE_LEVELS {
            let message = format!("a type may have {MOST_TYPE_NODES} fields in all, nested {MOST_TYPE_LEVELS} deep");
            return Err(Error::new(Kind::LimitExceeded, message));
        }
        open.extend(children(part).iter().map(|field| (field.data_type(), level + 1)));
    }
    Ok(())
}

fn fixed_items(data_type: &DataType) -> usize {
    let inner = children(data_type).iter().map(|field| fixed_items(field.data_type())).fold(0, usize::saturating_add);
    match data_type {
        DataType::FixedSizeList(_, length) => inner.saturating_mul(length.unsigned_abs() as usize),
        DataType::FixedSizeBinary(bytes) => bytes.unsigned_abs() as usize,
        _ => inner.max(1),
    }
}

/// Even a NULL of a fixed-size list has all its items, so a short name can stand for more than any memory holds.
pub fn check_written_type(data_type: &DataType) -> Result<()> {
    if fixed_items(data_type) > MOST_FIXED_ITEMS {
        let message = format!("the fixed-size lists of a type may have {MOST_FIXED_ITEMS} items in all");
        return Err(Error::new(Kind::LimitExceeded, message));
    }
    Ok(())
}

pub fn check_casts(expr: &Expr, schema: &DFSchema) -> Result<()> {
    expr.apply(|part| {
        let is_cast = match part {
            Expr::ScalarFunction(call) => matches!(call.name(), "arrow_cast" | "arrow_try_cast"),
            other => matches!(other, Expr::Cast(_) | Expr::TryCast(_)),
        };
        if is_cast && let Ok(target) = part.get_type(schema) {
            check_written_type(&target)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
