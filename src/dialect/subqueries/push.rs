//! Rewrites each operator of a subquery to work on all outer values at once, and on each apart from the others.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, NullEquality};
use datafusion::functions_aggregate::expr_fn::{count, grouping};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, FetchType, GroupingSet, Join, JoinType, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, Sort, SubqueryAlias, Union, Window, cast, lit, try_cast, when,
};

use super::domain::{Domain, Key, Keyed};
use super::shared::Shared;
use super::{filtered, joined};
use crate::dialect::lower::{column, columns_of, project, row_number};
use crate::dialect::rules;
use crate::error::{Error, Result};

fn input_of(plan: Arc<LogicalPlan>) -> LogicalPlan {
    Arc::unwrap_or_clone(plan)
}

/// An inner value in the type of the outer column that it equals, if equal values of the two are the very same.
fn in_outer_type(inner: &Expr, outer: &Expr, schema: &DFSchema) -> Option<Expr> {
    let own = inner.get_type(schema).ok()?;
    let wanted = outer.get_type(schema).ok()?;
    let is_alike = (own.is_integer() && wanted.is_integer()) || (own.is_string() && wanted.is_string());
    if own == wanted && !own.is_null() {
        Some(inner.clone())
    } else {
        is_alike.then(|| crate::dialect::upstream::opaque(try_cast(inner.clone(), wanted)))
    }
}

fn call_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Alias(alias) => &mut alias.expr,
        other => other,
    }
}

impl Domain<'_, '_> {
    /// The result has the plan's own columns under their names, and others besides.
    pub fn push(&mut self, plan: LogicalPlan) -> Result<Keyed> {
        crate::resources::check()?;
        if self.is_whole && matches!(plan, LogicalPlan::EmptyRelation(_)) {
            return self.rows();
        }
        if !self.is_whole && !self.is_read_in(&plan) {
            return Ok(self.unkeyed(plan));
        }
        match plan {
            LogicalPlan::Projection(projection) => self.projection(projection.expr, input_of(projection.input)),
            LogicalPlan::Filter(filter) => self.filter(filter.predicate, input_of(filter.input)),
            LogicalPlan::SubqueryAlias(aliased) => {
                let rows = self.narrowed(input_of(aliased.input))?;
                let plan = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(rows.plan.into(), aliased.alias)?);
                Ok(Keyed { plan, ..rows })
            }
            LogicalPlan::Sort(sort) => self.push(input_of(sort.input)),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Unnest(unnest) => {
                let rows = self.push(input_of(unnest.input))?;
                let lists = LogicalPlanBuilder::from(rows.plan);
                let plan = lists.unnest_columns_with_options(unnest.exec_columns, unnest.options)?.build()?;
                Ok(Keyed { plan, ..rows })
            }
            LogicalPlan::Extension(extension) => {
                let shared = extension.node.as_any().downcast_ref::<Shared>();
                let name = shared.map(|shared| format!("{} for {}", shared.name, self.name));
                let rows = self.narrowed(extension.node.inputs()[0].clone())?;
                Ok(Keyed { plan: Shared::plan(name.unwrap_or_default(), rows.plan), ..rows })
            }
            _ => Err(Error::unsupported(
                "a recursive query cannot read a column of the query around it; compute it for all values, and join",
            )),
        }
    }

    /// With exactly the plan's own columns, and then the keys.
    fn narrowed(&mut self, plan: LogicalPlan) -> Result<Keyed> {
        self.projection(columns_of(&plan), plan)
    }

    /// The expression on these rows, under the name that it had.
    fn bound_as_named(&self, expr: Expr, rows: &Keyed) -> Result<Expr> {
        if matches!(expr, Expr::Alias(_)) || !self.is_read_by(&expr) {
            return self.bound(expr, &[rows]);
        }
        let name = expr.schema_name().to_string();
        Ok(self.bound(expr, &[rows])?.alias(name))
    }

    pub fn projection(&mut self, outputs: Vec<Expr>, input: LogicalPlan) -> Result<Keyed> {
        let rows = self.push(input)?;
        let rows = self.keyed_for(rows, &outputs)?;
        let outputs = outputs.into_iter().map(|output| self.bound_as_named(output, &rows));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        outputs.extend(rows.key_columns()?);
        Ok(Keyed { plan: project(rows.plan, outputs)?, ..rows })
    }

    /// The outer column that a test ties to a value of the row itself, and that value.
    fn tie(&self, test: &Expr, rows: &Keyed) -> Option<(usize, Expr)> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = test else { return None };
        [(left, right), (right, left)].into_iter().find_map(|(outer, inner)| {
            let position = self.position(outer).filter(|position| rows.keys[*position].is_none())?;
            let is_own = !self.is_read_by(inner) && !inner.is_volatile() && !rules::has_subquery(inner);
            Some((position, in_outer_type(inner, outer, rows.plan.schema()).filter(|_| is_own)?))
        })
    }

    /// Where an outer column must equal a value of the row, that value is the key, and no domain is needed.
    pub fn filter(&mut self, test: Expr, input: LogicalPlan) -> Result<Keyed> {
        let mut rows = self.push(input)?;
        let (tests, own): (Vec<_>, Vec<_>) =
            split_conjunction_owned(test).into_iter().partition(|test| self.is_read_by(test) || test.is_volatile());
        // Its own conditions stay next to its tables, where they make joins.
        rows.plan = filtered(rows.plan, own)?;
        let mut outputs = columns_of(&rows.plan);
        let mut remaining = Vec::new();
        for test in tests {
            let Some((position, value)) = self.tie(&test, &rows) else {
                remaining.push(test);
                continue;
            };
            let key = self.new_key(false);
            outputs.push(value.alias(&key.name));
            remaining.push(column(&key.name).is_not_null());
            rows.keys[position] = Some(key);
        }
        if outputs.len() > rows.plan.schema().fields().len() {
            rows.plan = project(rows.plan, outputs)?;
        }
        let rows = self.keyed_for(rows, &remaining)?;
        let tests = remaining.into_iter().map(|test| self.bound(test, &[&rows])).collect::<Result<_>>()?;
        Ok(Keyed { plan: filtered(rows.plan, tests)?, ..rows })
    }

    /// The rows to skip, and the most to give.
    pub fn bounds(&self, limit: &Limit) -> Result<(usize, Option<usize>)> {
        let constant = |count: &Option<Box<Expr>>| {
            let number = |count: &Expr| cast(count.clone(), DataType::Int64);
            let fold = |count| self.flattener.context.simplified(number(count), DFSchema::empty().into());
            count.as_deref().map(fold).transpose().map(|count| count.map(Box::new))
        };
        let folded = Limit { skip: constant(&limit.skip)?, fetch: constant(&limit.fetch)?, input: limit.input.clone() };
        match (folded.get_skip_type()?, folded.get_fetch_type()?) {
            (SkipType::Literal(skip), FetchType::Literal(most)) => Ok((skip, most)),
            _ => Err(Error::invalid("LIMIT and OFFSET take constants")),
        }
    }

    /// It moves down to the sort that it belongs to, and there numbers the rows of each key.
    fn limit(&mut self, limit: Limit) -> Result<Keyed> {
        let (order, input) = match limit.input.as_ref() {
            above @ (LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) => {
                let limited = LogicalPlan::Limit(Limit { input: above.inputs()[0].clone().into(), ..limit.clone() });
                return self.push(above.with_new_exprs(above.expressions(), vec![limited])?);
            }
            LogicalPlan::Sort(Sort { expr, input, .. }) => (expr.clone(), input.as_ref().clone()),
            other => (Vec::new(), other.clone()),
        };
        let (skip, most) = self.bounds(&limit)?;
        let rows = self.push(input)?;
        let rows = self.keyed_for(rows, order.iter().map(|key| &key.expr))?;
        let mut outputs = columns_of(&rows.plan);
        let mut by_columns = Vec::new();
        for mut key in order {
            key.expr = self.bound(key.expr, &[&rows])?;
            if key.expr.try_as_col().is_none() {
                let name = self.flattener.fresh_name("order");
                outputs.push(std::mem::replace(&mut key.expr, column(&name)).alias(name));
            }
            by_columns.push(key);
        }
        let partition = rows.key_columns()?;
        by_columns.retain(|key| !partition.contains(&key.expr));
        let name = self.flattener.fresh_name("nth");
        let number = row_number(partition, by_columns).alias(&name);
        let plan = LogicalPlan::Window(Window::try_new(vec![number], project(rows.plan, outputs)?.into())?);
        let mut tests = vec![column(&name).gt(lit(skip as u64))];
        tests.extend(most.map(|most| column(&name).lt_eq(lit(skip.saturating_add(most) as u64))));
        Ok(Keyed { plan: filtered(plan, tests)?, ..rows })
    }

    fn window(&mut self, window: Window) -> Result<Keyed> {
        let rows = self.push(input_of(window.input))?;
        let rows = self.keyed_for(rows, &window.window_expr)?;
        let mut calls = Vec::new();
        for call in window.window_expr {
            let mut call = self.bound(call, &[&rows])?;
            if let Expr::WindowFunction(function) = call_mut(&mut call) {
                function.params.partition_by.splice(0..0, rows.key_columns()?);
            }
            calls.push(call);
        }
        Ok(Keyed { plan: LogicalPlan::Window(Window::try_new(calls, rows.plan.into())?), ..rows })
    }

    /// The same groups within each key. A key without rows gets none.
    pub fn grouped(&mut self, rows: Keyed, mut groups: Vec<Expr>, calls: Vec<Expr>) -> Result<Keyed> {
        let mut rows = self.keyed_for(rows, &calls)?;
        let calls = calls.into_iter().map(|call| self.bound_as_named(call, &rows)).collect::<Result<_>>()?;
        let keys = rows.key_columns()?;
        if let [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] = &mut groups[..] {
            sets.iter_mut().for_each(|set| set.extend(keys.clone()));
        } else {
            // An alias keeps DataFusion from dropping a key: see `upstream::dependencies`.
            for (key, value) in rows.keys.iter_mut().flatten().zip(keys) {
                *key = self.new_key(key.may_be_null);
                groups.push(value.alias(&key.name));
            }
        }
        Ok(Keyed { plan: LogicalPlan::Aggregate(Aggregate::try_new(rows.plan.into(), groups, calls)?), ..rows })
    }

    /// A total has a row even where its input has none. So each key without rows gets one that no call counts.
    fn aggregate(&mut self, Aggregate { input, group_expr, mut aggr_expr, .. }: Aggregate) -> Result<Keyed> {
        let rows = self.push(input_of(input))?;
        let sets = match &group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets.clone(),
            keys => vec![keys.to_vec()],
        };
        if !sets.iter().any(Vec::is_empty) {
            return self.grouped(rows, group_expr, aggr_expr);
        }
        let mark = self.flattener.fresh_name("is real");
        let is_real = column(&mark).is_not_null();
        let marked = columns_of(&rows.plan).into_iter().chain([lit(true).alias(mark)]).collect();
        let domain = self.rows()?;
        let tests = domain.tests_with(&rows)?;
        let padded = Keyed { plan: joined(domain.plan, project(rows.plan, marked)?, JoinType::Left, tests)?, ..domain };
        for expr in &mut aggr_expr {
            let name = expr.schema_name().to_string();
            if let Expr::AggregateFunction(call) = call_mut(expr)
                && call.func.name() != "grouping"
            {
                let own = call.params.filter.take().map(|test| *test);
                call.params.filter = Some(own.into_iter().fold(is_real.clone(), Expr::and).into());
                *expr = std::mem::take(expr).unalias().alias(name);
            }
        }
        // The other sets must not make a group of that row.
        let mut is_total = Vec::new();
        for call in sets.into_iter().flatten().map(grouping) {
            is_total.push(column(call.schema_name().to_string()).eq(lit(1_i32)));
            if !aggr_expr.contains(&call) {
                aggr_expr.push(call);
            }
        }
        let Some(is_total) = conjunction(is_total) else { return self.grouped(padded, group_expr, aggr_expr) };
        let real_rows = self.flattener.fresh_name("rows");
        aggr_expr.push(count(when(is_real, lit(1_i64)).end()?).alias(&real_rows));
        let groups = self.grouped(padded, group_expr, aggr_expr)?;
        Ok(Keyed { plan: filtered(groups.plan, vec![is_total.or(column(real_rows).gt(lit(0_i64)))])?, ..groups })
    }

    fn union(&mut self, union: Union) -> Result<Keyed> {
        let keys: Vec<_> = (0..self.columns.len()).map(|_| self.new_key(true)).collect();
        let mut terms = Vec::new();
        for term in union.inputs {
            let mut outputs = columns_of(&term);
            let rows = self.push(input_of(term))?;
            let rows = self.completed(rows)?;
            outputs.extend(rows.key_columns()?.into_iter().zip(&keys).map(|(value, key)| value.alias(&key.name)));
            terms.push(project(rows.plan, outputs)?.into());
        }
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(terms)?);
        Ok(Keyed { plan, keys: keys.into_iter().map(Some).collect() })
    }

    fn join(&mut self, mut join: Join) -> Result<Keyed> {
        use JoinType as J;
        if join.join_type == J::Inner
            && let Some(test) = join.filter.take_if(|test| self.is_read_by(test))
        {
            return self.filter(test, LogicalPlan::Join(join));
        }
        let mut left = self.push(input_of(join.left))?;
        let mut right = self.push(input_of(join.right))?;
        // A side whose rows are kept must say all that decides what they meet.
        let keeps_left = matches!(join.join_type, J::Left | J::LeftSemi | J::LeftAnti | J::Full);
        let keeps_right = matches!(join.join_type, J::Right | J::RightSemi | J::RightAnti | J::Full);
        let lacks = |kept: &Keyed, other: &Keyed| {
            join.join_type == J::Full || kept.keys.iter().zip(&other.keys).any(|keys| matches!(keys, (None, Some(_))))
        };
        if keeps_left {
            left = if lacks(&left, &right) { self.completed(left)? } else { self.keyed_for(left, &join.filter)? };
        }
        if keeps_right {
            right = if lacks(&right, &left) { self.completed(right)? } else { self.keyed_for(right, &join.filter)? };
        }
        let sides = if keeps_right { [&right, &left] } else { [&left, &right] };
        let mut tests: Vec<_> = join.filter.map(|test| self.bound(test, &sides)).transpose()?.into_iter().collect();
        let keys = sides[0].keys.iter().zip(&sides[1].keys).map(|(first, second)| first.clone().or(second.clone()));
        let keys: Vec<Option<Key>> = keys.collect();
        if join.null_equality == NullEquality::NullEqualsNull {
            join.on.extend(left.pairs_with(&right)?);
        } else {
            tests.extend(left.tests_with(&right)?);
        }
        let both_keys: Vec<_> = left.key_columns()?.into_iter().zip(right.key_columns()?).collect();
        let plan = LogicalPlan::Join(Join::try_new(
            left.plan.into(),
            right.plan.into(),
            join.on,
            conjunction(tests),
            join.join_type,
            join.join_constraint,
            join.null_equality,
            false,
        )?);
        if join.join_type == J::Full { self.with_either_key(plan, both_keys) } else { Ok(Keyed { plan, keys }) }
    }

    /// A row of a full join has the keys of one side, or equal ones of both.
    fn with_either_key(&mut self, plan: LogicalPlan, both: Vec<(Expr, Expr)>) -> Result<Keyed> {
        let mut outputs = columns_of(&plan);
        let mut keys = Vec::new();
        for (left, right) in both {
            let key = self.new_key(true);
            outputs.push(when(left.clone().is_not_null(), left).otherwise(right)?.alias(&key.name));
            keys.push(Some(key));
        }
        Ok(Keyed { plan: project(plan, outputs)?, keys })
    }
}
