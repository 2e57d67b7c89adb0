//! DataFusion's logical rewrites that may run. One that is not named here does not, whatever an upgrade adds.
//!
//! | Left out | Why |
//! |---|---|
//! | `eliminate_group_by_constant` | It makes a row out of none. Upstream: apache/datafusion#22132 |
//! | `eliminate_duplicated_expr` | It drops sort keys by functional dependencies: see `dependencies` |
//! | `extract_leaf_expressions`, `push_down_leaf_projections` | They lose track of a struct's field in a join key |
//! | `replace_distinct_aggregate`, `rewrite_set_comparison`, `decorrelate_lateral_join` | The dialect plans these itself |

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{Analyzer, ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use super::join_keys::{matches_nulls, would_lose_keys};
use crate::dialect::functions::while_folding;
use crate::dialect::rules::may_fail;
use crate::dialect::size::{check_plan, expression_nodes};
use crate::error::{Error, Result};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type PlanTest = fn(&LogicalPlan) -> bool;

/// In the order in which they run.
const ALL: [&str; 16] = [
    "optimize_unions",
    "simplify_expressions",
    "eliminate_join",
    "decorrelate_predicate_subquery",
    // It acts only in a plan for several replicas, which cannot run a subquery by itself.
    "scalar_subquery_to_join",
    "extract_equijoin_predicate",
    "eliminate_filter",
    "eliminate_cross_join",
    "eliminate_limit",
    "propagate_empty_relation",
    "eliminate_outer_join",
    "push_down_limit",
    "push_down_filter",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "optimize_projections",
];

/// Without these a plan cannot run: `now()` has no value, `IN` no join, and `NOT IN` no key.
const NEEDED: [&str; 3] = ["simplify_expressions", "decorrelate_predicate_subquery", "extract_equijoin_predicate"];

/// What a filter and a projection of one table need, in an order that needs one pass.
const STREAMING: [&str; 5] =
    ["simplify_expressions", "eliminate_filter", "push_down_filter", "push_down_limit", "optimize_projections"];

/// They take filters to their tables, and leave the copies of a subplan alike unless their filters differ.
const FILTERING: [&str; 2] = ["simplify_expressions", "push_down_filter"];

/// The rules that have a wrong case, each with the test for the plans that it must leave alone.
const NARROWED: [(&str, PlanTest); 4] = [
    ("eliminate_cross_join", would_lose_keys),
    ("extract_equijoin_predicate", matches_nulls),
    ("single_distinct_aggregation_to_group_by", has_other_calls),
    ("push_down_filter", must_stay),
];

/// The lists of logical rules, one for each kind of plan.
pub struct Optimizers {
    pub all: Optimizer,
    pub needed: Optimizer,
    pub streaming: Optimizer,
    pub filtering: Optimizer,
    /// Only drops the columns that nothing reads.
    pub pruning: Optimizer,
}

impl Optimizers {
    /// Fails if a rule is gone.
    pub fn new() -> Result<Self> {
        Ok(Self {
            all: optimizer(&ALL)?,
            needed: optimizer(&NEEDED)?,
            streaming: optimizer(&STREAMING)?,
            filtering: optimizer(&FILTERING)?,
            pruning: optimizer(&["optimize_projections"])?,
        })
    }
}

fn optimizer(names: &[&str]) -> Result<Optimizer> {
    let available = Optimizer::new().rules;
    let rule = |name: &&str| -> Result<Rule> {
        let found = available.iter().find(|rule| rule.name() == *name).cloned();
        let rule = found.ok_or_else(|| Error::unsupported(format!("this build's DataFusion has no rule '{name}'")))?;
        let narrowed = NARROWED.iter().find(|(narrowed, _)| narrowed == name);
        Ok(Arc::new(Narrowed { rule, is_wrong_for: narrowed.map(|(_, test)| *test) }))
    };
    let mut rules = names.iter().map(rule).collect::<Result<Vec<_>>>()?;
    rules.push(Arc::new(CheckSize));
    Ok(Optimizer::with_rules(rules))
}

/// Settles a plan's types. Its schema is then the result's.
pub fn analyzed(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let analyzer = Analyzer::with_rules(vec![Arc::new(ResolveGroupingFunction::new()), Arc::new(TypeCoercion::new())]);
    Ok(analyzer.execute_and_check(plan, options, |_, _| {})?)
}

/// The rewrite of `DISTINCT` is right where each call is distinct and of one argument. Upstream: apache/datafusion#25461.
fn has_other_calls(plan: &LogicalPlan) -> bool {
    let is_distinct = |call: &Expr| matches!(call, Expr::AggregateFunction(call) if call.params.distinct && call.params.args.len() == 1);
    matches!(plan, LogicalPlan::Aggregate(aggregate) if !aggregate.aggr_expr.iter().all(is_distinct))
}

/// It takes a filter that names no column below a total, which has a row all the same, a random one below a join,
/// and one that may fail to the side of the subquery's filter that guards it.
fn must_stay(plan: &LogicalPlan) -> bool {
    if has_turned_comparison(plan) || matches!(plan, LogicalPlan::Filter(filter) if would_multiply(filter)) {
        return true;
    }
    if let LogicalPlan::Filter(filter) = plan
        && is_filtered(&filter.input)
        && may_fail(&filter.predicate, filter.input.schema())
    {
        return true;
    }
    let mut node = plan;
    while let LogicalPlan::Filter(filter) = node {
        if filter.predicate.is_volatile() {
            return true;
        }
        node = &filter.input;
    }
    match node {
        LogicalPlan::Aggregate(aggregate) => matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]),
        LogicalPlan::Join(join) => join.filter.as_ref().is_some_and(Expr::is_volatile),
        // Its rows have other readers.
        LogicalPlan::Extension(_) => true,
        _ => false,
    }
}

/// It merges a column's tests by their spelling, and so takes `x = 1 AND 1 = x` for false. A test comes to be turned
/// when it passes a constant column, and the next pass of the simplifier turns it back.
fn has_turned_comparison(plan: &LogicalPlan) -> bool {
    let mut tests = Vec::new();
    let mut node = plan;
    while let LogicalPlan::Filter(filter) = node {
        tests.extend(split_conjunction(&filter.predicate));
        node = &filter.input;
    }
    let is_turned = |test: &&Expr| matches!(test, Expr::BinaryExpr(test) if test.left.as_literal().is_some() && test.right.try_as_col().is_some());
    tests.len() > 1 && tests.iter().any(is_turned)
}

/// A filter takes a copy of each expression that it passes, and is itself copied to each term of a union.
fn would_multiply(filter: &Filter) -> bool {
    const MOST_ADDED_NODES: usize = 1000;
    /// Each copy for a union tests other rows, so these cost only the planner.
    const MOST_COPIED_NODES: usize = 160_000;
    let size = |expr: &Expr| expression_nodes(expr, MOST_COPIED_NODES).unwrap_or(MOST_COPIED_NODES);
    let mut below = filter.input.as_ref();
    while let LogicalPlan::Filter(inner) = below {
        below = &inner.input;
    }
    match below {
        LogicalPlan::Projection(projection) => {
            let copies = |(column, uses): (&Column, usize)| {
                let value = match projection.expr.get(projection.schema.maybe_index_of_column(column)?)? {
                    Expr::Alias(alias) => &alias.expr,
                    other => other,
                };
                Some(uses * (size(value) - 1))
            };
            filter.predicate.column_refs_counts().into_iter().filter_map(copies).sum::<usize>() >= MOST_ADDED_NODES
        }
        LogicalPlan::Union(union) => size(&filter.predicate) * union.inputs.len() >= MOST_COPIED_NODES,
        _ => false,
    }
}

fn is_filtered(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(_) => true,
        LogicalPlan::TableScan(scan) => !scan.filters.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().any(is_filtered)
        }
        _ => false,
    }
}

/// Ends each pass.
#[derive(Debug)]
struct CheckSize;

impl OptimizerRule for CheckSize {
    fn name(&self) -> &str {
        "check_size"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> datafusion::error::Result<Transformed<LogicalPlan>> {
        check_plan(&plan)?;
        Ok(Transformed::no(plan))
    }
}

/// A rule that stops with its statement, and leaves alone the plans that it is wrong for.
#[derive(Debug)]
struct Narrowed {
    rule: Rule,
    is_wrong_for: Option<PlanTest>,
}

impl OptimizerRule for Narrowed {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> datafusion::error::Result<Transformed<LogicalPlan>> {
        crate::resources::check()?;
        if self.is_wrong_for.is_some_and(|test| test(&plan)) {
            return Ok(Transformed::no(plan));
        }
        while_folding(|| self.rule.rewrite(plan, config))
    }
}

#[cfg(test)]
#[test]
fn a_rule_that_is_gone_is_an_error() {
    assert!(
        optimizer(&["simplify_expressions", "no_such_rule"])
            .is_err_and(|error| error.message().contains("no_such_rule"))
    );
}
