//! The outer values that a subquery is computed for, and rows that say which of them they belong to.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Aggregate, Expr, JoinType, LogicalPlan, ScalarUDF};

use super::references::{is_bound_by, outer_column, outer_references};
use super::shared::{Shared, is_repeatable};
use super::{Flattener, joined};
use crate::dialect::functions::Kernel;
use crate::dialect::lower::{column, project};
use crate::error::{Error, Result};

/// Bytes that are equal exactly where the values are the very same, or both NULL.
pub static ROW_KEY: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Kernel::function("row_key", |_| DataType::Binary, row_key));

fn row_key(given: &[ArrayRef]) -> datafusion::error::Result<ArrayRef> {
    let converter = RowConverter::new(vec![SortField::new(given[0].data_type().clone())])?;
    Ok(Arc::new(converter.convert_columns(given)?.try_into_binary()?))
}

/// The rows of the query around some subqueries.
pub struct Outer {
    plan: LogicalPlan,
    is_copied: bool,
}

impl Outer {
    pub fn new(plan: LogicalPlan) -> Self {
        Self { plan, is_copied: false }
    }

    pub fn schema(&self) -> &DFSchema {
        self.plan.schema()
    }

    /// It has the same rows as its copies.
    pub fn into_plan(self) -> LogicalPlan {
        self.plan
    }

    fn copy(&mut self, flattener: &mut Flattener) -> Result<LogicalPlan> {
        if !self.is_copied {
            check_no_recursion(&self.plan)?;
            if !is_repeatable(&self.plan) {
                self.plan = Shared::plan(flattener.fresh_name("outer"), self.plan.clone());
            }
            self.is_copied = true;
        }
        flattener.copies.copy_plan(&self.plan)?;
        Ok(self.plan.clone())
    }
}

/// The previous round of a recursive query can be read only once.
fn check_no_recursion(plan: &LogicalPlan) -> Result<()> {
    match plan {
        LogicalPlan::RecursiveQuery(_) => Ok(()),
        LogicalPlan::TableScan(scan) if source_as_provider(&scan.source)?.is::<CteWorkTable>() => {
            Err(Error::unsupported(
                "in a recursive query, a subquery can refer to the previous round only by equalities in its WHERE; write a join",
            ))
        }
        other => other.inputs().into_iter().try_for_each(check_no_recursion),
    }
}

/// The column that tells which value of one outer column a row belongs to.
#[derive(Clone)]
pub struct Key {
    /// No other column of the statement has it.
    pub name: String,
    pub may_be_null: bool,
}

impl Key {
    pub fn column_in(&self, plan: &LogicalPlan) -> Result<Expr> {
        Ok(Expr::Column(plan.schema().qualified_field_with_unqualified_name(&self.name)?.into()))
    }
}

/// The rows of a part of a subquery, for all outer values at once. There may be more, under keys that no outer row has.
pub struct Keyed {
    pub plan: LogicalPlan,
    /// One for each column of the domain. With None, each row holds for all values of that column.
    pub keys: Vec<Option<Key>>,
}

impl Keyed {
    pub fn key_columns(&self) -> Result<Vec<Expr>> {
        self.keys.iter().flatten().map(|key| key.column_in(&self.plan)).collect()
    }

    /// Tests that a row of each side belongs to the same outer values, as pairs of equal expressions.
    pub fn pairs_with(&self, other: &Self) -> Result<Vec<(Expr, Expr)>> {
        let both = self.keys.iter().zip(&other.keys).filter_map(|(ours, theirs)| ours.as_ref().zip(theirs.as_ref()));
        let pair = |(ours, theirs): (&Key, &Key)| {
            let sides = (ours.column_in(&self.plan)?, theirs.column_in(&other.plan)?);
            Ok(comparable(sides, ours.may_be_null && theirs.may_be_null))
        };
        both.map(pair).collect()
    }

    pub fn tests_with(&self, other: &Self) -> Result<Vec<Expr>> {
        Ok(self.pairs_with(other)?.into_iter().map(|(ours, theirs)| ours.eq(theirs)).collect())
    }
}

fn comparable((left, right): (Expr, Expr), may_both_be_null: bool) -> (Expr, Expr) {
    if may_both_be_null { (ROW_KEY.call(vec![left]), ROW_KEY.call(vec![right])) } else { (left, right) }
}

/// What takes one subquery's outer values down to its tables.
pub struct Domain<'d, 'a> {
    pub flattener: &'d mut Flattener<'a>,
    pub name: String,
    pub columns: Vec<Column>,
    outer: &'d mut Outer,
    /// It has every outer row and column, and so they need not join the result afterwards.
    pub is_whole: bool,
}

impl<'d, 'a> Domain<'d, 'a> {
    pub fn of(subquery: &LogicalPlan, outer: &'d mut Outer, flattener: &'d mut Flattener<'a>) -> Self {
        let references = outer_references(subquery);
        let own = references.iter().filter(|used| is_bound_by(used, outer.schema()));
        let columns = own.filter_map(outer_column).cloned().collect();
        Self { name: flattener.fresh_name("domain"), flattener, columns, outer, is_whole: false }
    }

    pub fn whole(outer: &'d mut Outer, flattener: &'d mut Flattener<'a>) -> Self {
        let columns = outer.schema().columns();
        Self { name: flattener.fresh_name("domain"), flattener, columns, outer, is_whole: true }
    }

    pub fn position(&self, reference: &Expr) -> Option<usize> {
        let used = outer_column(reference)?;
        self.columns.iter().position(|own| own == used)
    }

    pub fn is_read_by(&self, expr: &Expr) -> bool {
        expr.exists(|part| Ok(self.position(part).is_some())).unwrap_or(true)
    }

    pub fn is_read_in(&self, plan: &LogicalPlan) -> bool {
        outer_references(plan).iter().any(|used| self.position(used).is_some())
    }

    /// For rows that are the same for all outer values.
    pub fn unkeyed(&self, plan: LogicalPlan) -> Keyed {
        Keyed { plan, keys: vec![None; self.columns.len()] }
    }

    pub fn new_key(&mut self, may_be_null: bool) -> Key {
        Key { name: self.flattener.fresh_name("outer"), may_be_null }
    }

    /// The outer values themselves.
    pub fn rows(&mut self) -> Result<Keyed> {
        let keys: Vec<_> = (0..self.columns.len()).map(|_| self.new_key(true)).collect();
        let values = self.columns.iter().zip(&keys).map(|(own, key)| Expr::Column(own.clone()).alias(&key.name));
        let values = values.collect();
        let plan = if self.is_whole {
            project(self.outer.plan.clone(), values)?
        } else {
            let all = project(self.outer.copy(self.flattener)?, values)?;
            let groups = keys.iter().map(|key| column(&key.name)).collect();
            LogicalPlan::Aggregate(Aggregate::try_new(all.into(), groups, Vec::new())?)
        };
        Ok(Keyed { plan, keys: keys.into_iter().map(Some).collect() })
    }

    /// The same rows with all keys: each is repeated for the outer values that it holds for.
    pub fn completed(&mut self, rows: Keyed) -> Result<Keyed> {
        if rows.keys.iter().all(Option::is_some) {
            return Ok(rows);
        }
        let domain = self.rows()?;
        if matches!(&rows.plan, LogicalPlan::EmptyRelation(none) if none.produce_one_row) {
            return Ok(domain);
        }
        let tests = rows.tests_with(&domain)?;
        let keys = rows.keys.into_iter().zip(domain.keys).map(|(own, other)| own.or(other)).collect();
        Ok(Keyed { plan: joined(domain.plan, rows.plan, JoinType::Inner, tests)?, keys })
    }

    /// The same rows, with the keys that these expressions need.
    pub fn keyed_for<'e>(&mut self, rows: Keyed, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Keyed> {
        let is_missing = |part: &Expr| Ok(self.position(part).is_some_and(|position| rows.keys[position].is_none()));
        let lacks_key = exprs.into_iter().any(|expr| expr.exists(is_missing).unwrap_or(true));
        if lacks_key { self.completed(rows) } else { Ok(rows) }
    }

    /// Puts the keys of the first of `sides` that has them in the place of the outer columns.
    pub fn bound(&self, expr: Expr, sides: &[&Keyed]) -> Result<Expr> {
        let bind = |part: Expr| {
            let Some(position) = self.position(&part) else { return Ok(Transformed::no(part)) };
            let found = sides.iter().find_map(|rows| Some(rows.keys[position].as_ref()?.column_in(&rows.plan)));
            Ok(Transformed::yes(found.ok_or_else(|| Error::internal("an outer value has no key"))??))
        };
        Ok(expr.transform_up(bind).data()?)
    }

    /// The expression as the outer query would write it.
    pub fn lifted(&self, expr: Expr) -> Result<Expr> {
        let lift = |part: Expr| match self.position(&part) {
            Some(position) => Ok(Transformed::yes(self.columns[position].clone().into())),
            None => Ok(Transformed::no(part)),
        };
        Ok(expr.transform_up(lift).data()?)
    }

    /// Tests that an outer row and one of these belong together.
    pub fn tests_for(&self, rows: &Keyed) -> Result<Vec<Expr>> {
        let keys = self.columns.iter().zip(&rows.keys).filter_map(|(own, key)| Some((own, key.as_ref()?)));
        let test = |(own, key): (&Column, &Key)| {
            let (outer, inner) = comparable((own.clone().into(), key.column_in(&rows.plan)?), key.may_be_null);
            Ok(outer.eq(inner))
        };
        keys.map(test).collect()
    }
}
