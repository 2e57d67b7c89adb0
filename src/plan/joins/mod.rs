//! Chooses the order of joins and the side that each builds on. DataFusion would join tables as they were typed.

mod graph;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, FetchType, JoinType, LogicalPlan, TableScan};

use crate::read::{SearchTable, SnapshotTable};
use graph::Graph;

/// The share of rows that a test is taken to keep where no sample tells.
const UNKNOWN_SELECTIVITY: f64 = 0.25;

/// A plan with its expected size.
#[derive(Clone)]
struct Estimated {
    plan: LogicalPlan,
    rows: f64,
    columns: Vec<Values>,
}

/// What a column held before any filter, which is what the chance that two keys meet depends on.
#[derive(Clone, Copy)]
struct Values {
    distinct: f64,
    table_rows: f64,
    /// The rows of its table that the scan's filters leave.
    kept_rows: f64,
}

impl Values {
    fn unique(rows: f64) -> Self {
        Self { distinct: rows.max(1.0), table_rows: rows.max(1.0), kept_rows: rows.max(1.0) }
    }
}

impl Estimated {
    fn of_unknown_values(plan: LogicalPlan, rows: f64) -> Self {
        Self { columns: vec![Values::unique(rows); plan.schema().fields().len()], plan, rows }
    }

    /// An expression is taken to have as many values as the most varied column in it.
    fn values(&self, expr: &Expr) -> Values {
        let positions =
            expr.column_refs().into_iter().filter_map(|used| self.plan.schema().maybe_index_of_column(used));
        let columns = positions.filter_map(|position| self.columns.get(position).copied());
        columns.max_by(|a, b| a.distinct.total_cmp(&b.distinct)).unwrap_or(Values::unique(1.0))
    }
}

/// A common table expression that is used twice gives two scans of one name.
type ScanKey = (TableReference, Option<Vec<usize>>, Vec<Expr>);

fn key_of(scan: &TableScan) -> ScanKey {
    (scan.table_name.clone(), scan.projection.clone(), scan.filters.clone())
}

async fn sized_scan(scan: TableScan, keys: &HashSet<String>) -> Option<(ScanKey, Estimated)> {
    let provider = source_as_provider(&scan.source).ok()?;
    let key = key_of(&scan);
    if let Some(search) = provider.downcast_ref::<SearchTable>() {
        return Some((key, Estimated::of_unknown_values(LogicalPlan::TableScan(scan), search.0.most_rows() as f64)));
    }
    let fields = scan.projected_schema.fields().iter().enumerate();
    let slots: Vec<_> = fields.filter(|(_, field)| keys.contains(field.name())).map(|(slot, _)| slot).collect();
    let columns: Vec<_> = slots.iter().map(|slot| scan.projection.as_ref().map_or(*slot, |all| all[*slot])).collect();
    let estimate = provider.downcast_ref::<SnapshotTable>()?.estimate(&scan.filters, &columns).await?;
    let mut sized = Estimated::of_unknown_values(LogicalPlan::TableScan(scan), estimate.table_rows);
    slots.into_iter().zip(estimate.distinct).for_each(|(slot, distinct)| sized.columns[slot].distinct = distinct);
    sized.columns.iter_mut().for_each(|column| column.kept_rows = estimate.rows);
    Some((key, Estimated { rows: estimate.rows, ..sized }))
}

/// None if there is no join, or an input whose size cannot be told. Every join of the result builds on its left side.
pub async fn ordered(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut scans = Vec::new();
    let mut keys = HashSet::new();
    let mut has_join = false;
    let mut is_known = true;
    plan.apply_with_subqueries(|node| {
        let exprs = match node {
            LogicalPlan::Join(join) => join.on.iter().flat_map(|(left, right)| [left, right]).collect(),
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().collect(),
            // It may give a key another name.
            LogicalPlan::Projection(projection) => projection
                .expr
                .iter()
                .filter(|expr| matches!(expr, Expr::Alias(alias) if keys.contains(&alias.name)))
                .collect(),
            _ => Vec::new(),
        };
        keys.extend(exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
        match node {
            LogicalPlan::Join(_) => has_join = true,
            LogicalPlan::TableScan(scan) => scans.push(scan.clone()),
            // Its columns go by position.
            LogicalPlan::Union(union) => {
                let terms =
                    union.inputs.iter().flat_map(|term| term.schema().fields().iter().zip(union.schema.fields()));
                let names: Vec<_> = terms
                    .filter(|(_, own)| keys.contains(own.name()))
                    .map(|(of_term, _)| of_term.name().clone())
                    .collect();
                keys.extend(names);
            }
            LogicalPlan::RecursiveQuery(_) | LogicalPlan::Unnest(_) => is_known = false,
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_join || !is_known {
        return Ok(None);
    }
    let sized = futures::future::join_all(scans.into_iter().map(|scan| sized_scan(scan, &keys)).collect::<Vec<_>>());
    let Some(scans) = sized.await.into_iter().collect() else { return Ok(None) };
    Ok(Some(Orderer { scans }.sized(plan.clone())?.plan))
}

struct Orderer {
    scans: HashMap<ScanKey, Estimated>,
}

impl Orderer {
    /// The same rows and columns as `plan`, with its joins in order.
    fn sized(&self, plan: LogicalPlan) -> Result<Estimated> {
        if matches!(plan, LogicalPlan::Join(_)) {
            return self.graph(plan)?.joined();
        }
        let mut inputs = Vec::new();
        let plan = plan.map_subqueries(|subquery| Ok(Transformed::yes(self.sized(subquery)?.plan))).data()?;
        let visit = |input| {
            let sized = self.sized(input)?;
            inputs.push(sized.clone());
            Ok(Transformed::yes(sized.plan))
        };
        let plan = plan.map_children(visit).data()?;
        let (rows, columns) = match (&plan, &inputs[..]) {
            (LogicalPlan::TableScan(scan), _) => match self.scans.get(&key_of(scan)) {
                Some(sized) => (sized.rows, sized.columns.clone()),
                None => (1.0, Vec::new()),
            },
            (LogicalPlan::Values(values), _) => (values.values.len() as f64, Vec::new()),
            (LogicalPlan::Filter(_), [input]) => (input.rows * UNKNOWN_SELECTIVITY, input.columns.clone()),
            (LogicalPlan::Projection(projection), [input]) => {
                (input.rows, projection.expr.iter().map(|expr| input.values(expr)).collect())
            }
            (LogicalPlan::Aggregate(aggregate), [input]) => {
                let keys: Vec<_> = aggregate.group_expr.iter().map(|key| input.values(key)).collect();
                (keys.iter().map(|key| key.distinct).product::<f64>().min(input.rows), keys)
            }
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(fetch))) => (input.rows.min(fetch as f64), input.columns.clone()),
                _ => (input.rows, input.columns.clone()),
            },
            (LogicalPlan::Union(union), _) => {
                let most_varied = |position: usize| {
                    let terms = inputs.iter().filter_map(|term| term.columns.get(position).copied());
                    terms.max_by(|a, b| a.distinct.total_cmp(&b.distinct)).unwrap_or(Values::unique(1.0))
                };
                (inputs.iter().map(|term| term.rows).sum(), (0..union.schema.fields().len()).map(most_varied).collect())
            }
            (_, [input]) => (input.rows, input.columns.clone()),
            _ => (inputs.iter().map(|input| input.rows).sum(), Vec::new()),
        };
        let mut sized = Estimated::of_unknown_values(plan, rows.max(1.0));
        sized.columns.iter_mut().zip(columns).for_each(|(unknown, known)| *unknown = known);
        Ok(sized)
    }

    /// Takes a tree of inner joins apart.
    fn graph(&self, plan: LogicalPlan) -> Result<Graph> {
        match plan {
            LogicalPlan::Projection(projection)
                if matches!(*projection.input, LogicalPlan::Join(_))
                    && projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) =>
            {
                Ok(self.graph(projection.input.as_ref().clone())?.giving(projection.schema))
            }
            LogicalPlan::Join(join) => {
                let left = self.graph(join.left.as_ref().clone())?;
                let right = self.graph(join.right.as_ref().clone())?;
                let is_volatile =
                    join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter).any(Expr::is_volatile);
                let can_move = !join.null_aware && !is_volatile;
                match join.join_type {
                    JoinType::Inner if can_move && join.null_equality == NullEquality::NullEqualsNothing => {
                        left.merged(right, join)
                    }
                    JoinType::LeftSemi if can_move => left.narrowed(right.joined()?, join),
                    _ => Ok(graph::pair(left.joined()?, right.joined()?, join)?.into()),
                }
            }
            other => Ok(self.sized(other)?.into()),
        }
    }
}
