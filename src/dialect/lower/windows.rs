//! Computes the window functions of a SELECT into columns.

use std::collections::BTreeMap;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window};

use super::Lowering;
use super::nodes::{Computed, check_row_wise, column, has_window};
use crate::dialect::functions::FRAME_ORDER;
use crate::dialect::names::Output;
use crate::dialect::rules;
use crate::dialect::upstream::{Exclusion, FrameOptions, window_function};
use crate::error::Result;
use crate::sql::FRAME_EXCLUSION;

pub fn row_number(partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params = WindowFunctionParams { partition_by, order_by, ..call.params };
    call.into()
}

/// A window function, and the name of its column.
struct WindowCall {
    function: WindowFunction,
    name: String,
}

/// Takes out the keys of the partition that stand for `EXCLUDE`, and for an order within the function's parentheses.
fn take_frame_options(params: &mut WindowFunctionParams) -> FrameOptions {
    let mut options = FrameOptions::default();
    for key in std::mem::take(&mut params.partition_by) {
        match &key {
            Expr::ScalarFunction(call) if call.name() == FRAME_ORDER => options.order = Some(key),
            Expr::ScalarFunction(call) if call.name() == FRAME_EXCLUSION => {
                options.exclusion = Exclusion::named(call.args[0].as_literal().and_then(|words| words.try_as_str()?));
            }
            _ => params.partition_by.push(key),
        }
    }
    options
}

impl WindowCall {
    fn key_count(&self) -> usize {
        self.function.params.partition_by.len() + self.function.params.order_by.len()
    }

    fn shares_sort_with(&self, other: &WindowFunctionParams) -> bool {
        self.function.params.partition_by == other.partition_by && self.function.params.order_by == other.order_by
    }
}

/// A key that comes again orders nothing more.
fn drop_repeated_keys(params: &mut WindowFunctionParams) {
    for key in std::mem::take(&mut params.partition_by) {
        if !params.partition_by.contains(&key) {
            params.partition_by.push(key);
        }
    }
    for key in std::mem::take(&mut params.order_by) {
        if params.order_by.iter().all(|earlier| earlier.expr != key.expr) {
            params.order_by.push(key);
        }
    }
}

impl Lowering<'_> {
    /// Rewrites the outputs and the `later` expressions to read those columns.
    pub(super) fn windows(
        &mut self,
        plan: LogicalPlan,
        outputs: &mut [Output],
        later: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        if !outputs.iter().any(|output| has_window(&output.value)) && !later.iter().any(|expr| has_window(expr)) {
            return Ok(plan);
        }
        let before = outputs.to_vec();
        let mut calls = Vec::new();
        for expr in outputs.iter_mut().map(|output| &mut output.value).chain(later) {
            *expr = self.gather_windows(std::mem::take(expr), &before, &mut calls)?;
        }
        let mut options: BTreeMap<_, _> =
            calls.iter_mut().map(|call| (call.name.clone(), take_frame_options(&mut call.function.params))).collect();
        let plan = self.compute(plan, options.values_mut().filter_map(|options| options.order.as_mut()))?;
        let mut plan = self.compute_window_keys(plan, &mut calls)?;
        calls.sort_by_key(|call| std::cmp::Reverse(call.key_count()));
        while let Some(keys) = calls.first().map(|first| first.function.params.clone()) {
            let mut functions = Vec::new();
            for mut call in calls.extract_if(.., |call| call.shares_sort_with(&keys)) {
                let options = options.remove(&call.name).unwrap_or_default();
                // `first_value` and its like are aggregate functions too, and only those take such options.
                if options != FrameOptions::default()
                    && let Some(aggregate) = self.context.functions.aggregate(call.function.fun.name())
                {
                    call.function.fun = aggregate.clone().into();
                }
                let function = self.value(call.function.into(), &plan)?;
                functions.push(window_function(function, options, plan.schema())?.alias(call.name));
            }
            plan = LogicalPlan::Window(Window::try_new(functions, plan.into())?);
        }
        Ok(plan)
    }

    fn gather_windows(&mut self, expr: Expr, outputs: &[Output], calls: &mut Vec<WindowCall>) -> Result<Expr> {
        let gather = |part: Expr| {
            if !matches!(part, Expr::WindowFunction(_)) {
                return Ok(Transformed::no(part));
            }
            let part = Output::written_out(part, outputs)?;
            part.apply_children(|argument| {
                check_row_wise(argument, "a window function's arguments or keys")?;
                Ok(TreeNodeRecursion::Continue)
            })?;
            let Expr::WindowFunction(function) = part else { return Ok(Transformed::no(part)) };
            let position = calls.iter().position(|call| call.function == *function).unwrap_or_else(|| {
                calls.push(WindowCall { function: *function, name: self.unique_name("#window") });
                calls.len() - 1
            });
            Ok(Transformed::new(column(&calls[position].name), true, TreeNodeRecursion::Jump))
        };
        Ok(expr.transform_down(gather).data()?)
    }

    /// The sort and the window would each compute a key, and an argument is computed again for each batch.
    fn compute_window_keys(&mut self, plan: LogicalPlan, calls: &mut [WindowCall]) -> Result<LogicalPlan> {
        let mut computed = Computed::default();
        let mut known: Vec<(Expr, Expr)> = Vec::new();
        for WindowCall { function: WindowFunction { params, .. }, .. } in calls {
            let has_offset = rules::has_range_offset(&params.window_frame);
            let partition_keys = params.partition_by.iter_mut().map(|key| (key, false));
            let order_keys = params.order_by.iter_mut().map(|key| (&mut key.expr, has_offset));
            for (key, has_offset) in partition_keys.chain(order_keys) {
                let value = rules::window_key(self.value(std::mem::take(key), &plan)?, has_offset, plan.schema())?;
                *key = match known.iter().find(|(earlier, _)| *earlier == value) {
                    Some((_, column)) => column.clone(),
                    None => {
                        let column = computed.add(value.clone(), self);
                        known.push((value, column.clone()));
                        column
                    }
                };
            }
            drop_repeated_keys(params);
            let arguments = params.args.iter_mut().chain(params.filter.as_deref_mut());
            for argument in arguments.filter(|argument| argument.is_volatile() || rules::has_subquery(argument)) {
                let value = self.value(std::mem::take(argument), &plan)?;
                *argument = computed.add(value, self);
            }
        }
        computed.onto(plan)
    }
}
