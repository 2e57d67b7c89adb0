//! Finds functions by their names.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableFunction;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::{AggregateUDF, Documentation, Expr, LogicalPlan, ScalarUDF, WindowUDF};
use datafusion::sql::sqlparser::ast;

use super::short_forms::{self, ShortForm};
use super::{HASH, OWN, collected, embed, json, offered, percentile, repairs, variants};
use crate::dialect::{rules, subqueries, upstream, withheld};
use crate::error::{Error, Result, suggestion};
use crate::sql::LAMBDA_FUNCTIONS;

/// As `SHOW FUNCTIONS` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FunctionKind {
    Scalar,
    Aggregate,
    Window,
}

impl FunctionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Aggregate => "aggregate",
            Self::Window => "window",
        }
    }
}

type ByName<F> = BTreeMap<String, Arc<F>>;

/// Each function under its name and its aliases.
#[derive(Default)]
struct Registry {
    scalars: ByName<ScalarUDF>,
    aggregates: ByName<AggregateUDF>,
    windows: ByName<WindowUDF>,
}

/// All functions that the server knows.
pub struct Functions {
    /// What users can call.
    offered: Registry,
    /// What a plan can hold, and so what replicas must know by name.
    planned: Registry,
    short_forms: BTreeMap<&'static str, ShortForm>,
    tables: Vec<Arc<TableFunction>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

/// The functions of these names. One that an upgrade has taken away is an error, which stops the server's start.
fn chosen<F>(names: &str, stock: &[Arc<F>], name_of: fn(&F) -> &str) -> Result<Vec<Arc<F>>> {
    let find = |name| {
        let found = stock.iter().find(|function| name_of(function) == name).cloned();
        found.ok_or_else(|| Error::internal(format!("DataFusion has no function '{name}'")))
    };
    names.split_whitespace().map(find).collect()
}

fn add<F>(to: &mut ByName<F>, name: &str, aliases: &[String], function: &Arc<F>) {
    to.extend(aliases.iter().map(String::as_str).chain([name]).map(|name| (name.to_string(), function.clone())));
}

impl Registry {
    fn of(scalars: &[Arc<ScalarUDF>], aggregates: &[Arc<AggregateUDF>], windows: &[Arc<WindowUDF>]) -> Self {
        let mut all = Self::default();
        scalars.iter().for_each(|one| add(&mut all.scalars, one.name(), one.aliases(), one));
        aggregates.iter().for_each(|one| add(&mut all.aggregates, one.name(), one.aliases(), one));
        windows.iter().for_each(|one| add(&mut all.windows, one.name(), one.aliases(), one));
        all
    }
}

impl Functions {
    pub fn new() -> Result<Self> {
        let stock = chosen(offered::SCALARS, &SessionStateDefaults::default_scalar_functions(), ScalarUDF::name)?;
        let mut scalars: Vec<_> = stock.into_iter().map(repairs::repaired).chain(json::functions()).collect();
        let stock = SessionStateDefaults::default_aggregate_functions();
        let mut aggregates = chosen(offered::AGGREGATES, &stock, AggregateUDF::name)?;
        let mut windows = chosen(offered::WINDOWS, &SessionStateDefaults::default_window_functions(), WindowUDF::name)?;
        let tables = chosen(offered::TABLES, &SessionStateDefaults::default_table_functions(), TableFunction::name)?;

        scalars.extend(OWN.values().cloned().chain([HASH.clone()]));
        aggregates.extend(collected::aggregates());
        let mut offered = Registry::of(&scalars, &aggregates, &windows);
        // DataFusion's own `nvl` turns a decimal into a float, and a date into text.
        let coalesce = datafusion::functions::core::coalesce();
        add(&mut offered.scalars, "nvl", &["ifnull".into()], &coalesce);

        add(&mut offered.scalars, embed::EMBED, &[], &embed::listed());

        scalars.extend(rules::scalars().chain(upstream::scalars()).chain(variants::kernels()));
        scalars.extend([subqueries::ONLY_ROW.clone(), subqueries::ROW_KEY.clone(), withheld::ONLY_SHOWN.clone()]);
        aggregates.extend(rules::aggregates().chain([percentile::PERCENTILE.clone()]));
        windows.extend(upstream::windows(&aggregates));
        aggregates.extend(aggregates.clone().iter().map(upstream::without_shortcuts));

        let mut planners = SessionStateDefaults::default_expr_planners();
        planners.insert(0, Arc::new(rules::Operators));
        let planned = Registry::of(&scalars, &aggregates, &windows);
        Ok(Self { offered, planned, short_forms: short_forms::all()?, tables, planners })
    }

    pub(in crate::dialect) fn short_form(&self, name: &str) -> Option<&ShortForm> {
        self.short_forms.get(name)
    }

    /// Whether a call of this name gathers rows, by itself or within its short form.
    pub(in crate::dialect) fn is_aggregate(&self, name: &str) -> bool {
        let is_aggregate_call = |part: &ast::Expr| match part {
            ast::Expr::Function(call) if self.aggregate(&call.name.to_string()).is_some() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        match self.short_form(name) {
            _ if self.aggregate(name).is_some() => true,
            Some(ShortForm::Alias(other)) => self.is_aggregate(other),
            Some(ShortForm::Forms(forms)) => ast::visit_expressions(&forms[0].body, is_aggregate_call).is_break(),
            None => false,
        }
    }

    pub(in crate::dialect) fn scalar(&self, name: &str) -> Option<&Arc<ScalarUDF>> {
        self.offered.scalars.get(name)
    }

    pub(in crate::dialect) fn aggregate(&self, name: &str) -> Option<&Arc<AggregateUDF>> {
        self.offered.aggregates.get(name)
    }

    pub(in crate::dialect) fn window(&self, name: &str) -> Option<&Arc<WindowUDF>> {
        self.offered.windows.get(name)
    }

    pub(in crate::dialect) fn tables(&self) -> &[Arc<TableFunction>] {
        &self.tables
    }

    pub(in crate::dialect) fn planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    /// What a call of this name is, with or without `OVER`.
    pub(in crate::dialect) fn kind(&self, name: &str, has_window: bool) -> Result<FunctionKind> {
        let is_window = self.window(name).is_some();
        if self.scalar(name).is_some() || offered::SYNTAX.contains(&name) {
            Ok(FunctionKind::Scalar)
        } else if is_window && has_window {
            Ok(FunctionKind::Window)
        } else if self.aggregate(name).is_some() {
            Ok(FunctionKind::Aggregate)
        } else if is_window {
            Err(Error::invalid(format!("{name} is a window function, and needs OVER")))
        } else {
            Err(self.not_found(name))
        }
    }

    pub(in crate::dialect) fn not_found(&self, name: &str) -> Error {
        let hint = suggestion(name, self.list().into_iter().map(|(known, _)| known).collect::<Vec<_>>());
        Error::invalid(format!("function '{name}' was not found{hint}"))
    }

    /// By name.
    pub fn list(&self) -> Vec<(&str, FunctionKind)> {
        let Registry { scalars, aggregates, windows } = &self.offered;
        let mut all = Vec::new();
        all.extend(scalars.keys().map(|name| (name.as_str(), FunctionKind::Scalar)));
        all.extend(aggregates.keys().map(|name| (name.as_str(), FunctionKind::Aggregate)));
        all.extend(windows.keys().map(|name| (name.as_str(), FunctionKind::Window)));
        let lowered = offered::LIST_AGGREGATES.into_iter().chain(offered::SESSION_NAMES).chain(LAMBDA_FUNCTIONS);
        all.extend(lowered.chain([offered::STRUCT_PACK]).map(|name| (name, FunctionKind::Scalar)));
        all.extend(self.short_forms.iter().map(|(name, form)| match form {
            _ if self.is_aggregate(name) => (*name, FunctionKind::Aggregate),
            ShortForm::Alias(other) if self.window(other).is_some() => (*name, FunctionKind::Window),
            _ => (*name, FunctionKind::Scalar),
        }));
        all.retain(|(name, _)| !name.starts_with('_'));
        all.sort();
        all.dedup();
        all
    }

    /// The scalar functions, each with the heading that it is documented under.
    pub fn sections(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let heading = |text: &Documentation| text.doc_section.label;
        self.offered.scalars.iter().map(move |(name, function)| (name.as_str(), function.documentation().map(heading)))
    }

    /// Lets a session decode the plans of other replicas.
    pub fn register(&self, builder: SessionStateBuilder) -> SessionStateBuilder {
        builder
            .with_scalar_functions(self.planned.scalars.values().cloned().collect())
            .with_aggregate_functions(self.planned.aggregates.values().cloned().collect())
            .with_window_functions(self.planned.windows.values().cloned().collect())
    }

    /// Whether another replica would know a scalar function of this name.
    pub fn is_planned(&self, name: &str) -> bool {
        self.planned.scalars.contains_key(name)
    }

    /// Whether another replica would know every function of the expression by its name.
    pub fn can_share(&self, expr: &Expr) -> bool {
        let Registry { aggregates, windows, .. } = &self.planned;
        let is_unknown = |part: &Expr| {
            Ok(match part {
                Expr::ScalarFunction(call) => !self.is_planned(call.name()),
                Expr::AggregateFunction(call) => !aggregates.contains_key(call.func.name()),
                Expr::WindowFunction(call) => {
                    !windows.contains_key(call.fun.name()) && !aggregates.contains_key(call.fun.name())
                }
                // It would become a join, which does not fail on a second row.
                Expr::ScalarSubquery(value) => value.subquery.max_rows().is_none_or(|rows| rows > 1),
                _ => false,
            })
        };
        !expr.exists(is_unknown).unwrap_or(true)
    }

    /// The same for a whole plan.
    pub fn are_shared(&self, plan: &LogicalPlan) -> bool {
        let check =
            |expr: &Expr| Ok(if self.can_share(expr) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop });
        let check_node = |node: &LogicalPlan| match node {
            // Rows that are computed once for several readers stay in one process.
            LogicalPlan::Extension(_) => Ok(TreeNodeRecursion::Stop),
            other => other.apply_expressions(check),
        };
        plan.apply_with_subqueries(check_node).is_ok_and(|end| end != TreeNodeRecursion::Stop)
    }
}
