//! DataFusion's physical rules that may run, and the repairs around them. A rule that is not named here does not run.
//!
//! | Left out | Why |
//! |---|---|
//! | `LimitAggregation` | It drops the groups whose extreme is NULL. Upstream: apache/datafusion#23440 |
//! | `LimitedDistinctAggregation` | It fails above a window. Upstream: apache/datafusion#25350 |
//! | `LimitPushPastWindows` | It cuts off the rows that a window looks ahead to. Upstream: apache/datafusion#25471 |
//! | `OptimizeAggregateOrder` | It turns an `array_agg` around. Upstream: apache/datafusion#26440 |
//! | `FilterPushdown` of plain filters | It finds columns by name. The logical rule has moved them already |
//! | `WindowTopN`, `TopKRepartition`, `PushdownSort`, `HashJoinBuffering` | We have not tested them |

mod claims;
mod joins;
mod sorts;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::enforce_distribution::EnforceDistribution;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::ExecutionPlan;

pub use claims::ForgetExec;

use crate::read::{TwoPhaseTopN, from_the_end};

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// What a list of rules is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Only what makes a plan valid.
    Plain,
    Local,
    /// For a plan that other replicas take part in.
    Shared,
}

pub fn rules(purpose: Purpose) -> Vec<Rule> {
    let always = true;
    let optional = purpose != Purpose::Plain;
    let local = purpose == Purpose::Local;
    let all: [(bool, Rule); 20] = [
        (optional, Arc::new(Step("CountFromStatistics", claims::counted_from_statistics))),
        (always, Arc::new(Step("ForgetClaims", claims::without_claims))),
        (always, Arc::new(sorts::RequireOrder)),
        (always, Arc::new(Step("PinSorts", sorts::pinned_below_limit))),
        (always, Arc::new(JoinSelection::new())),
        (always, Arc::new(Step("GuardProjections", joins::with_own_projection))),
        (always, Arc::new(EnforceDistribution::new())),
        (optional, Arc::new(CombinePartialFinalAggregate::new())),
        (always, Arc::new(sorts::EnforceSorts)),
        (optional, Arc::new(joins::PushProjections)),
        (always, Arc::new(OutputRequirements::new_remove_mode())),
        (optional, Arc::new(LimitPushdown::new())),
        (optional, Arc::new(joins::PushProjections)),
        (always, Arc::new(EnsureCooperative::new())),
        // The runtime filters: a join's keys, and a top-N's bound.
        (optional, Arc::new(FilterPushdown::new_post_optimization())),
        (always, Arc::new(SanityCheckPlan::new())),
        (local, Arc::new(TwoPhaseTopN)),
        (local, Arc::new(Step("TopFromTheEnd", |node, _| from_the_end(node)))),
        (always, Arc::new(Step("GuardOperators", |node, _| joins::guarded(sorts::with_whole_ranges(node)?)))),
        // A worker adds this to its own part of a plan.
        (purpose != Purpose::Shared, Arc::new(Step("Spill", |node, _| Ok(super::spill::wrapped(node))))),
    ];
    all.into_iter().filter_map(|(runs, rule)| runs.then_some(rule)).collect()
}

/// A rule that looks at each node, after its inputs.
#[derive(Debug)]
struct Step(&'static str, fn(Plan, &ConfigOptions) -> Result<Plan>);

impl PhysicalOptimizerRule for Step {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        crate::resources::check()?;
        plan.transform_up(|node| self.1(node, config).map(Transformed::yes)).data()
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}
