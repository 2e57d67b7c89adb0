//! The clauses that act on a SELECT's outputs: `QUALIFY`, `DISTINCT` and `ORDER BY`.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr, lit};
use datafusion::sql::sqlparser::ast::{self, OrderBy, OrderByExpr, OrderByKind, OrderByOptions};

use super::nodes::check_row_wise;
use super::{Joined, Lowering, Subplan, refuse_any};
use crate::dialect::names::{Attribute, Names, Output, Outputs, Precedence, SourceName};
use crate::dialect::rules;
use crate::error::{Error, Result};
use crate::sql::name_of;

/// A key of ORDER BY, as it was written.
pub struct OrderKey {
    /// None is `ALL`.
    value: Option<ast::Expr>,
    options: OrderByOptions,
}

/// Which repeated rows a `SELECT` keeps.
pub enum Distinctness {
    All,
    Rows,
    On(Vec<Expr>),
}

/// The clauses, with their names resolved.
pub struct Tail {
    pub qualify: Option<Expr>,
    pub distinct: Distinctness,
    pub order: Vec<SortExpr>,
}

impl Tail {
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        let mut all: Vec<_> = self.qualify.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr)).collect();
        if let Distinctness::On(keys) = &mut self.distinct {
            all.extend(keys);
        }
        all
    }
}

pub fn order_keys(order: Option<OrderBy>) -> Result<Vec<OrderKey>> {
    let Some(OrderBy { kind, interpolate }) = order else { return Ok(Vec::new()) };
    refuse_any(&[(interpolate.is_some(), "INTERPOLATE")])?;
    let key = |OrderByExpr { expr, options, with_fill }| {
        refuse_any(&[(with_fill.is_some(), "WITH FILL")])?;
        Ok(OrderKey { value: Some(expr), options })
    };
    match kind {
        OrderByKind::All(options) => Ok(vec![OrderKey { value: None, options }]),
        OrderByKind::Expressions(keys) => keys.into_iter().map(key).collect(),
    }
}

/// The output that a number means in ORDER BY, GROUP BY or DISTINCT ON.
pub fn output_position(key: &ast::Expr, outputs: usize) -> Result<Option<usize>> {
    let is_number =
        |expr: &ast::Expr| matches!(expr, ast::Expr::Value(number) if matches!(number.value, ast::Value::Number(..)));
    let text = match key {
        ast::Expr::Nested(inner) => return output_position(inner, outputs),
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } if is_number(expr) => key.to_string(),
        _ if is_number(key) => key.to_string(),
        _ => return Ok(None),
    };
    match text.parse::<usize>() {
        Ok(number) if (1..=outputs).contains(&number) => Ok(Some(number - 1)),
        _ => Err(Error::invalid(format!("position {text} is not in the select list, which has 1 to {outputs}"))),
    }
}

/// The parser takes `ALL` for a column.
fn is_all(key: &ast::Expr, names: &Names) -> bool {
    let ast::Expr::Identifier(word) = key else { return false };
    word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all") && names.resolve(&[name_of(word)]).is_err()
}

/// Refers to an output wherever the expression repeats its value.
fn over_outputs(expr: Expr, outputs: &[Output]) -> Result<Expr> {
    let replace = |part: Expr| {
        let is_computed = !matches!(part, Expr::Column(_) | Expr::Literal(..));
        match outputs.iter().position(|output| is_computed && output.value == part) {
            Some(position) => Ok(Transformed::new(Output::stand_in(position), true, TreeNodeRecursion::Jump)),
            None => Ok(Transformed::no(part)),
        }
    };
    Ok(expr.transform_down(replace).data()?)
}

impl Lowering<'_> {
    /// In ORDER BY and DISTINCT ON, a position or a bare name means an output before it means a column.
    fn order_value(&mut self, mut key: ast::Expr, names: &Names) -> Result<Expr> {
        let Some(outputs) = names.outputs else { return self.expression(key, names) };
        while let ast::Expr::Nested(inner) = key {
            key = *inner;
        }
        let position = match &key {
            ast::Expr::Identifier(name) => outputs.named(&name_of(name))?,
            other => output_position(other, outputs.all.len())?,
        };
        match position {
            Some(position) => Ok(outputs.at(position)),
            None => over_outputs(self.expression(key, names)?, outputs.all),
        }
    }

    pub(super) fn distinctness(&mut self, distinct: Option<ast::Distinct>, names: &Names) -> Result<Distinctness> {
        Ok(match distinct {
            None | Some(ast::Distinct::All) => Distinctness::All,
            Some(ast::Distinct::Distinct) => Distinctness::Rows,
            Some(ast::Distinct::On(keys)) => {
                Distinctness::On(keys.into_iter().map(|key| self.order_value(key, names)).collect::<Result<_>>()?)
            }
        })
    }

    pub(super) fn order(&mut self, keys: Vec<OrderKey>, names: &Names) -> Result<Vec<SortExpr>> {
        let mut order = Vec::new();
        let is_alone = keys.len() == 1;
        for OrderKey { value, options: OrderByOptions { asc, nulls_first } } in keys {
            let values = match (value, names.outputs) {
                (Some(value), _) if !(is_alone && is_all(&value, names)) => vec![self.order_value(value, names)?],
                (_, Some(outputs)) => (0..outputs.all.len()).map(|position| outputs.at(position)).collect(),
                (_, None) => Vec::new(),
            };
            let is_ascending = asc.unwrap_or(true);
            // NULL is the greatest value.
            let nulls_first = nulls_first.unwrap_or(!is_ascending);
            order.extend(values.into_iter().map(|value| SortExpr::new(value, is_ascending, nulls_first)));
        }
        Ok(order)
    }

    /// ORDER BY after a body that is no SELECT, which sees only that body's columns.
    pub(super) fn sorted(&mut self, rows: Subplan, keys: Vec<OrderKey>, outer: Option<&Names>) -> Result<Subplan> {
        if keys.is_empty() {
            return Ok(rows);
        }
        let Joined { plan, scope } = self.source(rows, SourceName::Unnamed, None)?;
        let output = |column: &Attribute| Output { name: column.name.clone(), value: column.value.clone() };
        let outputs: Vec<_> = scope.columns.iter().map(output).collect();
        let seen = Some(Outputs { all: &outputs, precedence: Precedence::Column });
        let order = self.order(keys, &Names { outputs: seen, ..Names::new(&scope, plan.schema(), outer) })?;
        self.finish(plan, outputs, Tail { qualify: None, distinct: Distinctness::All, order })
    }

    pub(super) fn finish(
        &mut self,
        mut plan: LogicalPlan,
        mut outputs: Vec<Output>,
        mut tail: Tail,
    ) -> Result<Subplan> {
        if matches!(tail.distinct, Distinctness::All) && tail.expressions().is_empty() {
            return self.result(plan, outputs);
        }
        plan = self.compute(plan, outputs.iter_mut().map(|output| &mut output.value))?;
        for expr in tail.expressions() {
            *expr = Output::written_out(std::mem::take(expr), &outputs)?;
            check_row_wise(expr, "ORDER BY, DISTINCT ON or QUALIFY here")?;
        }
        if let Some(test) = tail.qualify {
            plan = self.filter(plan, test, "QUALIFY")?;
        }
        if let Distinctness::Rows = tail.distinct {
            plan = self.distinct(plan, outputs.iter().map(|output| output.value.clone()).collect())?;
            let is_output =
                |key: &SortExpr| key.expr.column_refs().into_iter().all(|used| plan.schema().has_column(used));
            if !tail.order.iter().all(is_output) {
                return Err(Error::invalid("with SELECT DISTINCT, ORDER BY can use only what is in the select list"));
            }
        }
        // A sort computes its keys again at each step, and takes no subquery.
        let is_distinct_on = matches!(tail.distinct, Distinctness::On(_));
        let is_unsteady = |key: &&mut Expr| is_distinct_on || key.is_volatile() || rules::has_subquery(key);
        plan = self.compute(plan, tail.order.iter_mut().map(|key| &mut key.expr).filter(is_unsteady))?;
        if let Distinctness::On(keys) = tail.distinct {
            let mut number = super::windows::row_number(keys, tail.order.clone());
            plan = self.windows(plan, &mut [], vec![&mut number])?;
            plan = self.filter(plan, number.eq(lit(1_u64)), "DISTINCT ON")?;
        }
        plan = self.sort(plan, tail.order)?;
        self.result(plan, outputs)
    }

    fn sort(&self, plan: LogicalPlan, written: Vec<SortExpr>) -> Result<LogicalPlan> {
        let mut order: Vec<SortExpr> = Vec::new();
        for mut key in written.into_iter().filter(|key| key.expr.as_literal().is_none()) {
            key.expr = rules::sort_key(self.value(key.expr, &plan)?, plan.schema());
            if order.iter().all(|earlier| earlier.expr != key.expr) {
                order.push(key);
            }
        }
        Ok(if order.is_empty() {
            plan
        } else {
            LogicalPlan::Sort(Sort { expr: order, input: plan.into(), fetch: None })
        })
    }
}
