//! Aggregates a plan, for `GROUP BY`, aggregate functions and `DISTINCT`.

use std::collections::HashSet;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, lit, when};

use super::grouping::{Groups, Set};
use super::nodes::{Computed, check_row_wise, column, columns_of, project};
use super::{Lowering, unsupported};
use crate::dialect::names::Output;
use crate::dialect::rules;
use crate::dialect::upstream::has_dependencies;
use crate::error::{Error, Result};

struct Key {
    /// A column of the input, and of the result too.
    column: Expr,
    /// The column of the input in which equal values are the same bytes.
    compared: Expr,
    /// Whether `compared` can stand for the value itself.
    is_readable: bool,
}

/// An aggregation whose functions are still being gathered.
struct Aggregation {
    input: LogicalPlan,
    keys: Vec<Key>,
    sets: Vec<Set>,
    calls: Vec<Expr>,
    call_names: HashSet<String>,
}

impl Aggregation {
    fn new(plan: LogicalPlan, columns: Vec<Expr>, sets: Vec<Set>, lowering: &mut Lowering) -> Result<Self> {
        let mut computed = Computed::default();
        let key = |column: Expr| {
            let rules::GroupKey { value, is_readable } = rules::group_key(column.clone(), plan.schema());
            Key { column, compared: computed.add(value, lowering), is_readable }
        };
        let keys = columns.into_iter().map(key).collect();
        Ok(Self { input: computed.onto(plan)?, keys, sets, calls: Vec::new(), call_names: HashSet::new() })
    }

    /// The column that will hold the call's value.
    ///
    /// DataFusion names a call by its text without casts, so two calls may need telling apart. The others get no alias,
    /// which would keep its rewrite of `count(DISTINCT x)` from them.
    fn add(&mut self, call: Expr, lowering: &mut Lowering) -> Expr {
        let name = call.schema_name().to_string();
        let is_taken = self.input.schema().has_column_with_unqualified_name(&name);
        if !is_taken && self.call_names.insert(name.clone()) {
            self.calls.push(call);
            return column(name);
        }
        let name = lowering.unique_name("#aggregate");
        self.calls.push(call.alias(&name));
        column(name)
    }

    fn finish(mut self, lowering: &mut Lowering) -> Result<LogicalPlan> {
        let mut grouped: Vec<_> = self.keys.iter().map(|key| key.compared.clone()).collect();
        let group_expr = if self.sets.len() > 1 {
            let set = |set: &Set| set.iter().map(|key| grouped[*key].clone()).collect();
            vec![Expr::GroupingSet(GroupingSet::GroupingSets(self.sets.iter().map(set).collect()))]
        } else if grouped.len() > 1 && has_dependencies(&self.input) {
            let rename = |key: &mut Expr| {
                let name = lowering.unique_name("#key");
                std::mem::replace(key, column(&name)).alias(name)
            };
            grouped.iter_mut().map(rename).collect()
        } else {
            grouped.clone()
        };
        if self.calls.is_empty() && self.keys.is_empty() {
            self.add(count(lit(1_i64)), lowering);
        }
        let call_columns: Vec<_> = self.calls.iter().map(|call| column(call.schema_name().to_string())).collect();

        let mut values = Vec::new();
        for (key, mut value) in std::mem::take(&mut self.keys).into_iter().zip(grouped) {
            if !key.is_readable {
                let any = self.add(first_value(key.column.clone(), Vec::new()), lowering);
                value = when(value.is_not_null(), any).end()?;
            }
            values.push(match &key.column {
                Expr::Column(own) if value != key.column => value.alias_qualified(own.relation.clone(), &own.name),
                _ => value,
            });
        }
        values.extend(call_columns);
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(self.input.into(), group_expr, self.calls)?);
        if values.len() == plan.schema().fields().len() && values == columns_of(&plan) {
            Ok(plan)
        } else {
            project(plan, values)
        }
    }
}

/// Rewrites the expressions above an aggregation to read its result, and gathers the aggregate functions in them.
struct Gatherer<'g, 'a> {
    lowering: &'g mut Lowering<'a>,
    aggregation: Aggregation,
    /// The keys as they were written.
    written: Vec<Expr>,
    /// The columns that the statement could name.
    ungrouped: DFSchemaRef,
    outputs: Vec<Output>,
    /// Each call as it was written, and its value.
    gathered: Vec<(Expr, Expr)>,
}

impl Gatherer<'_, '_> {
    fn key(&self, value: &Expr) -> Option<&Key> {
        self.written.iter().position(|key| key == value).map(|position| &self.aggregation.keys[position])
    }

    fn rewrite(&mut self, expr: Expr) -> Result<Expr> {
        let is_constant = expr.as_literal().is_some();
        let done = |expr| Ok(Transformed::new(expr, true, TreeNodeRecursion::Jump));
        let rewrite = |part: Expr| {
            // A constant within an expression stays one, since functions need some of their arguments constant.
            if (is_constant || part.as_literal().is_none())
                && let Some(key) = self.key(&part)
            {
                return done(key.column.clone());
            }
            if let Expr::AggregateFunction(_) = part {
                return done(self.gather(Output::written_out(part, &self.outputs)?)?);
            }
            self.check_grouped(&part)?;
            Ok(Transformed::no(part))
        };
        Ok(expr.transform_down(rewrite).data()?)
    }

    fn gather(&mut self, call: Expr) -> Result<Expr> {
        if let Some((_, value)) = self.gathered.iter().find(|(known, _)| *known == call) {
            return Ok(value.clone());
        }
        call.apply_children(|argument| {
            check_row_wise(argument, "an aggregate function's arguments")?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if call.contains_outer() && !call.any_column_refs() {
            return Err(unsupported("an aggregate function of only an outer query's columns"));
        }
        let value = match call.clone() {
            Expr::AggregateFunction(grouping) if grouping.func.name() == "grouping" => self.grouping(grouping)?,
            other => {
                let ruled = self.lowering.value(other, &self.aggregation.input)?;
                self.aggregation.add(ruled, self.lowering)
            }
        };
        self.gathered.push((call, value.clone()));
        Ok(value)
    }

    fn grouping(&mut self, mut call: AggregateFunction) -> Result<Expr> {
        for argument in &mut call.params.args {
            let written = Output::written_out(std::mem::take(argument), &self.outputs)?;
            let key = self.key(&written).ok_or_else(|| Error::invalid("grouping takes only keys of GROUP BY"))?;
            *argument = key.compared.clone();
        }
        if self.aggregation.sets.len() == 1 {
            return Ok(lit(0_i32));
        }
        Ok(self.aggregation.add(Expr::AggregateFunction(call), self.lowering))
    }

    fn check_grouped(&self, part: &Expr) -> Result<()> {
        let correlated = rules::subquery_of(part).into_iter().flat_map(|subquery| &subquery.outer_ref_columns);
        let correlated = correlated.filter_map(|used| match used {
            Expr::OuterReferenceColumn(_, column) => Some(column),
            _ => None,
        });
        let mut used = correlated.chain(part.try_as_col()).filter(|used| self.ungrouped.has_column(used));
        match used.find(|used| !self.written.iter().any(|key| key.try_as_col() == Some(used))) {
            Some(loose) => Err(Error::invalid(format!(
                "column '{}' must appear in the GROUP BY clause or be used in an aggregate function",
                loose.name
            ))),
            None => Ok(()),
        }
    }
}

impl Lowering<'_> {
    /// Aggregates the plan, and rewrites the outputs and the `later` expressions to read the result.
    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        groups: Groups,
        outputs: &mut [Output],
        later: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let ungrouped = plan.schema().clone();
        let mut keys = groups.keys.clone();
        let plan = self.unnest(plan, keys.iter_mut().collect())?;
        keys.iter().try_for_each(|key| check_row_wise(key, "GROUP BY"))?;
        let plan = self.compute(plan, &mut keys)?;
        let mut gatherer = Gatherer {
            aggregation: Aggregation::new(plan, keys, groups.sets, self)?,
            lowering: self,
            written: groups.keys,
            ungrouped,
            outputs: outputs.to_vec(),
            gathered: Vec::new(),
        };
        for expr in outputs.iter_mut().map(|output| &mut output.value).chain(later) {
            *expr = gatherer.rewrite(std::mem::take(expr))?;
        }
        gatherer.aggregation.finish(gatherer.lowering)
    }

    /// One row for each set of values of these columns, which keep their names.
    pub(super) fn distinct(&mut self, plan: LogicalPlan, mut columns: Vec<Expr>) -> Result<LogicalPlan> {
        let mut seen = HashSet::new();
        columns.retain(|value| seen.insert(value.try_as_col().cloned()));
        let sets = vec![(0..columns.len()).collect()];
        Aggregation::new(plan, columns, sets, self)?.finish(self)
    }
}
