//! `ASOF JOIN`: each left row meets the one right row that is nearest to it in time, among those with its keys.
//!
//! The rows of both sides are sorted together, so that a running extreme gives each left row the time of its match.
//! A plain join on the keys and that time then finds the row.

use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, JoinType, LogicalPlan, Operator, SortExpr, Union, WindowFrame, binary_expr, lit,
    when,
};

use super::nodes::{Computed, check_row_wise, column, columns_of, project};
use super::windows::row_number;
use super::{Joined, Lowering, Sides};
use crate::dialect::rules;
use crate::dialect::subqueries::{Shared, is_repeatable};
use crate::error::{Error, Result};

/// `left op right`, where each side reads only its own table.
struct Comparison {
    left: Expr,
    op: Operator,
    right: Expr,
}

fn wrong_condition() -> Error {
    Error::invalid(
        "ASOF JOIN takes one of >=, >, <= and < between its tables, and any number of =; put other tests in WHERE",
    )
}

fn comparison(test: Expr, left_plan: &LogicalPlan, right_plan: &LogicalPlan) -> Option<Comparison> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let is_of =
        |value: &Expr, side: &LogicalPlan| value.column_refs().into_iter().all(|used| side.schema().has_column(used));
    if !left.any_column_refs() || !right.any_column_refs() {
        None
    } else if is_of(&left, left_plan) && is_of(&right, right_plan) {
        Some(Comparison { left: *left, op, right: *right })
    } else if is_of(&left, right_plan) && is_of(&right, left_plan) {
        Some(Comparison {
            left: *right,
            op: op.swap().or((op == Operator::IsNotDistinctFrom).then_some(op))?,
            right: *left,
        })
    } else {
        None
    }
}

/// The keys, and then the times.
fn comparisons(sides: &mut Sides) -> Result<Vec<Comparison>> {
    let tests = std::mem::take(&mut sides.tests);
    tests.iter().try_for_each(|test| check_row_wise(test, "ON"))?;
    let all =
        tests.into_iter().flat_map(split_conjunction_owned).map(|test| comparison(test, &sides.left, &sides.right));
    let mut all = all.collect::<Option<Vec<_>>>().ok_or_else(wrong_condition)?;
    if let Some(last) = all.last_mut().filter(|_| sides.is_by_names) {
        last.op = Operator::GtEq;
    }
    let (mut keys, times): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|test| matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom));
    if !matches!(times[..], [Comparison { op: Operator::GtEq | Operator::Gt | Operator::LtEq | Operator::Lt, .. }]) {
        return Err(wrong_condition());
    }
    keys.extend(times);
    Ok(keys)
}

impl Lowering<'_> {
    /// Computes both sides of each comparison into columns of one type.
    fn compute_compared(&mut self, sides: &mut Sides, all: &mut [Comparison]) -> Result<()> {
        let both = sides.left.schema().join(sides.right.schema())?;
        let zone = self.context.zone;
        let mut computed = [Computed::default(), Computed::default()];
        for test in all {
            let ours = self.value(test.left.clone(), &sides.left)?;
            let theirs = self.value(test.right.clone(), &sides.right)?;
            let (ours, theirs) = rules::comparable(ours, theirs, &both, zone);
            let types = (ours.get_type(&both)?, theirs.get_type(&both)?);
            let common = rules::compared_type(&types.0, &types.1)
                .ok_or_else(|| Error::invalid(format!("{} cannot be compared with {}", types.0, types.1)))?;
            test.left = computed[0].add(rules::converted(ours, &common, &both, zone)?, self);
            test.right = computed[1].add(rules::converted(theirs, &common, &both, zone)?, self);
        }
        let [ours, theirs] = computed;
        sides.left = ours.onto(std::mem::take(&mut sides.left))?;
        sides.right = theirs.onto(std::mem::take(&mut sides.right))?;
        Ok(())
    }

    /// The left rows with one more column: the time of their match, if they have one.
    fn with_matched_time(&mut self, sides: &Sides, all: &[Comparison]) -> Result<(LogicalPlan, Expr)> {
        let own_columns = sides.left.schema().columns();
        let mut ours = vec![lit(true)];
        let mut theirs = vec![lit(false)];
        for test in all {
            ours.push(test.left.clone());
            theirs.push(test.right.clone());
        }
        for (own, field) in own_columns.iter().zip(sides.left.schema().fields()) {
            ours.push(own.clone().into());
            theirs.push(lit(ScalarValue::try_from(field.data_type())?));
        }
        let names: Vec<_> = ours.iter().map(|_| self.unique_name("#asof")).collect();
        let term = |plan: &LogicalPlan, values: Vec<Expr>| {
            project(plan.clone(), values.into_iter().zip(&names).map(|(value, name)| value.alias(name)).collect())
        };
        let terms = vec![term(&sides.left, ours)?.into(), term(&sides.right, theirs)?.into()];
        let mut plan = LogicalPlan::Union(Union::try_new_with_loose_types(terms)?);

        let is_left = column(&names[0]);
        let time = column(&names[all.len()]);
        let op = all[all.len() - 1].op;
        let looks_back = matches!(op, Operator::GtEq | Operator::Gt);
        let takes_equal = matches!(op, Operator::GtEq | Operator::LtEq);
        let their_time = when(!is_left.clone(), time.clone()).end()?;
        let mut nearest = WindowFunction::new(if looks_back { max_udaf() } else { min_udaf() }, vec![their_time]);
        nearest.params.partition_by = names[1..all.len()].iter().map(column).collect();
        nearest.params.order_by =
            vec![SortExpr::new(time, looks_back, true), SortExpr::new(is_left.clone(), takes_equal, true)];
        nearest.params.window_frame = WindowFrame::new(Some(true));
        let mut nearest = Expr::from(nearest);
        plan = self.windows(plan, &mut [], vec![&mut nearest])?;
        plan = self.filter(plan, is_left, "ASOF JOIN")?;
        let restored = names[all.len() + 1..].iter().zip(own_columns);
        let restored = restored.map(|(name, own)| column(name).alias_qualified(own.relation, own.name));
        Ok((project(plan, restored.chain([nearest.clone()]).collect())?, nearest))
    }

    pub(super) fn asof_join(&mut self, mut sides: Sides, join_type: JoinType) -> Result<Joined> {
        let own_columns = [columns_of(&sides.left), columns_of(&sides.right)].concat();
        let mut all = comparisons(&mut sides)?;
        self.compute_compared(&mut sides, &mut all)?;
        self.copies.copy_plan(&sides.right)?;
        if !is_repeatable(&sides.right) {
            sides.right = Shared::plan(self.unique_name("#asof side"), sides.right);
        }
        let (left, matched_time) = self.with_matched_time(&sides, &all)?;
        // Of several right rows with one time, any one is taken.
        let mut nth = row_number(all.iter().map(|test| test.right.clone()).collect(), Vec::new());
        let right = self.windows(sides.right, &mut [], vec![&mut nth])?;
        let right = self.filter(right, nth.eq(lit(1_u64)), "ASOF JOIN")?;
        let time = all.pop().map(|times| matched_time.eq(times.right));
        let tests = all.into_iter().map(|key| binary_expr(key.left, key.op, key.right)).chain(time).collect();
        let Joined { plan, scope } = self.plain_join(Sides { left, right, tests, ..sides }, join_type)?;
        Ok(Joined { plan: project(plan, own_columns)?, scope })
    }
}
