//! Joins whose right side reads the left one, and joins with a subquery in their condition.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Subquery};

use super::attach::{has_correlated, with_attachments};
use super::domain::{Domain, Outer};
use super::references::{is_bound_by, outer_references};
use super::{Flattener, filtered, joined};
use crate::dialect::lower::{columns_of, project};
use crate::dialect::rules;
use crate::error::{Error, Result};

fn reads(references: &[Expr], side: &DFSchema) -> bool {
    references.iter().any(|used| is_bound_by(used, side))
}

/// Whether it makes its rows from the outer values alone, as `unnest` does.
fn is_row_wise(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(none) => none.produce_one_row,
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Filter(_) => is_row_wise(plan.inputs()[0]),
        _ => false,
    }
}

/// The test as a lateral subquery beside `left` would write it.
fn beside(test: Expr, left: &DFSchema) -> Result<Expr> {
    let lift = |part: Expr| match part {
        Expr::Column(own) if left.has_column(&own) => {
            Ok(Transformed::yes(Expr::OuterReferenceColumn(left.field_from_column(&own)?.clone(), own)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(test.transform_up(lift).data()?)
}

impl Flattener<'_> {
    pub(super) fn flatten_join(&mut self, mut join: Join) -> Result<LogicalPlan> {
        // DataFusion makes a join of `IN` only within a filter.
        let as_value = |part: Expr| match part {
            Expr::InSubquery(test) => rules::as_list_test(test).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        };
        match join.filter.take_if(|test| rules::has_subquery(test)) {
            None => self.lateral_join(join),
            Some(test) if join.join_type == JoinType::Inner => {
                let rows = self.lateral_join(join)?;
                self.flatten_filter(test, rows)
            }
            Some(test) => self.outer_join(test.transform_up(as_value).data()?, join),
        }
    }

    /// A subquery that reads only one side is a column of that side.
    fn outer_join(&mut self, test: Expr, mut join: Join) -> Result<LogicalPlan> {
        let own_columns = join.schema.columns().into_iter().map(Expr::Column).collect();
        let [left_schema, right_schema] = [&join.left, &join.right].map(|side| side.schema().clone());
        let mut attach = |test, side: Arc<LogicalPlan>, other: &DFSchema| {
            let mut outer = Outer::new(Arc::unwrap_or_clone(side));
            let mut attachments = Vec::new();
            let is_its_own = |subquery: &Subquery| !reads(&subquery.outer_ref_columns, other);
            let test = self.detach(test, &mut outer, &mut attachments, is_its_own)?;
            Ok::<_, Error>((test, with_attachments(outer, attachments)?))
        };
        let (test, mut left) = attach(test, join.left, &right_schema)?;
        let (mut test, mut right) = attach(test, join.right, &left_schema)?;
        if has_correlated(&test) {
            if join.join_type == JoinType::Full {
                return Err(Error::unsupported(
                    "in the ON of a FULL JOIN, a subquery can read only one side; write a LEFT JOIN and a UNION ALL",
                ));
            }
            if matches!(join.join_type, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti) {
                join.join_type = join.join_type.swap();
                std::mem::swap(&mut left, &mut right);
            }
            let lateral = beside(std::mem::replace(&mut test, datafusion::logical_expr::lit(true)), left.schema())?;
            right = self.flatten_filter(lateral, right)?;
        }
        let plan = self.lateral_join(Join { left: left.into(), right: right.into(), filter: Some(test), ..join })?;
        project(plan.recompute_schema()?, own_columns)
    }

    fn lateral_join(&mut self, join: Join) -> Result<LogicalPlan> {
        if !reads(&outer_references(&join.right), join.left.schema()) {
            return Ok(LogicalPlan::Join(join));
        }
        let left_columns = join.left.schema().columns();
        let mut right_columns = columns_of(&join.right);
        let mut tests: Vec<_> = join.filter.into_iter().collect();
        let mut outer = Outer::new(Arc::unwrap_or_clone(join.left));
        let right = Arc::unwrap_or_clone(join.right);
        if join.join_type == JoinType::Inner && is_row_wise(&right) {
            let rows = Domain::whole(&mut outer, self).push(right)?;
            let keys = rows.key_columns()?.into_iter().zip(left_columns);
            let outputs = keys.map(|(key, own)| key.alias_qualified(own.relation, own.name)).chain(right_columns);
            return filtered(project(rows.plan, outputs.collect())?, tests);
        }
        let mut domain = Domain::of(&right, &mut outer, self);
        let rows = domain.projection(right_columns.clone(), right)?;
        tests.extend(domain.tests_for(&rows)?);
        if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
            right_columns.clear();
        }
        let plan = joined(outer.into_plan(), rows.plan, join.join_type, tests)?;
        project(plan, left_columns.into_iter().map(Expr::Column).chain(right_columns).collect())
    }
}
