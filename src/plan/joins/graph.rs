//! Relations with the inner joins between them, and the plans that join them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection};

use super::search::{Set, Sizes, Splits, cheapest};
use super::{Estimated, UNKNOWN_SELECTIVITY, Values};

/// Larger joins are ordered in parts.
const MOST_RELATIONS: usize = 30;

/// An expression on one relation.
type Side = (usize, Expr);

/// Relations that inner joins connect, and that may be joined in any order.
pub struct Graph {
    relations: Vec<Estimated>,
    keys: Vec<(Side, Side)>,
    filters: Vec<(Set, Expr)>,
    /// The columns to give, in their order.
    schema: DFSchemaRef,
}

impl From<Estimated> for Graph {
    fn from(only: Estimated) -> Self {
        Self { schema: only.plan.schema().clone(), relations: vec![only], keys: Vec::new(), filters: Vec::new() }
    }
}

/// The chance that a row of one side meets a given row of the other. Several columns seldom vary independently.
fn key_selectivity(keys: &[(Values, Values)]) -> f64 {
    if let [(left, right)] = keys {
        // Where the sides have different ranges, as a calendar and some years of sales do, a filter's values may be
        // spread over the wider one, or all lie in the narrower. This takes the middle.
        let spread = left.distinct.max(right.distinct);
        let contained = left.distinct.min(left.kept_rows).max(right.distinct.min(right.kept_rows));
        return 1.0 / (spread * contained.max(left.distinct.min(right.distinct))).sqrt();
    }
    let combinations = |side: fn(&(Values, Values)) -> Values| {
        let most = keys.iter().map(|key| side(key).table_rows).fold(1.0, f64::max);
        keys.iter().map(|key| side(key).distinct).product::<f64>().min(most)
    };
    let left = combinations(|key| key.0);
    let right = combinations(|key| key.1);
    1.0 / left.min(right)
}

fn projected(sized: Estimated, schema: &DFSchemaRef) -> Result<Estimated> {
    if sized.plan.schema().columns() == schema.columns() {
        return Ok(sized);
    }
    let exprs: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
    let columns = exprs.iter().map(|expr| sized.values(expr)).collect();
    let projection = Projection::try_new_with_schema(exprs, sized.plan.into(), schema.clone())?;
    Ok(Estimated { plan: LogicalPlan::Projection(projection), rows: sized.rows, columns })
}

/// `join` on these inputs, with the smaller on the left.
fn build(left: Estimated, right: Estimated, join: Join) -> Result<Estimated> {
    use JoinType as J;
    let Join { mut on, filter, mut join_type, null_equality, null_aware, .. } = join;
    let keys: Vec<_> = on.iter().map(|(ours, theirs)| (left.values(ours), right.values(theirs))).collect();
    let inner = left.rows * right.rows * key_selectivity(&keys) * filter.as_ref().map_or(1.0, |_| UNKNOWN_SELECTIVITY);
    let rows = match join_type {
        J::Inner => inner,
        J::Left => inner.max(left.rows),
        J::Right => inner.max(right.rows),
        J::Full => inner.max(left.rows + right.rows),
        J::LeftSemi => inner.min(left.rows),
        J::RightSemi => inner.min(right.rows),
        J::LeftAnti | J::LeftMark => left.rows,
        J::RightAnti | J::RightMark => right.rows,
    };
    let mut sides = [left, right];
    if sides[1].rows < sides[0].rows && join_type.supports_swap() && !null_aware {
        sides.reverse();
        on = on.into_iter().map(|(left, right)| (right, left)).collect();
        join_type = join_type.swap();
    }
    let [left, right] = sides.each_ref().map(|side| Arc::new(side.plan.clone()));
    let join = Join::try_new(left, right, on, filter, join_type, JoinConstraint::On, null_equality, null_aware)?;
    let values = |column| {
        let known = |side: &Estimated| side.columns.get(side.plan.schema().maybe_index_of_column(&column)?).copied();
        sides.iter().find_map(known).unwrap_or(Values::unique(2.0))
    };
    let columns = join.schema.columns().into_iter().map(values).collect();
    Ok(Estimated { plan: LogicalPlan::Join(join), rows: rows.max(1.0), columns })
}

/// A join that keeps its place. Only its sides may change.
pub fn pair(left: Estimated, right: Estimated, join: Join) -> Result<Estimated> {
    let schema = join.schema.clone();
    projected(build(left, right, join)?, &schema)
}

impl Graph {
    pub fn giving(self, schema: DFSchemaRef) -> Self {
        Self { schema, ..self }
    }

    fn used_by(&self, expr: &Expr) -> Set {
        let columns = expr.column_refs();
        let is_used = |relation: &Estimated| columns.iter().any(|column| relation.plan.schema().has_column(column));
        self.relations.iter().enumerate().map(|(number, relation)| Set::from(is_used(relation)) << number).sum()
    }

    fn owner(&self, expr: &Expr) -> Option<usize> {
        let used = self.used_by(expr);
        used.is_power_of_two().then(|| used.ilog2() as usize)
    }

    /// Whether these relations' columns can stand side by side, those that a projection hid too.
    fn have_distinct_names<'a>(mut relations: impl Iterator<Item = &'a Estimated>) -> bool {
        relations.try_fold(DFSchema::empty(), |all, relation| all.join(relation.plan.schema())).is_ok()
    }

    /// The inner join of the two.
    pub fn merged(mut self, other: Self, join: Join) -> Result<Self> {
        let first = self.relations.len();
        let key = |(left, right): &(Expr, Expr)| {
            Some(((self.owner(left)?, left.clone()), (first + other.owner(right)?, right.clone())))
        };
        let keys = join.on.iter().map(key).collect::<Option<Vec<_>>>().filter(|_| {
            first + other.relations.len() <= MOST_RELATIONS
                && Self::have_distinct_names(self.relations.iter().chain(&other.relations))
        });
        let Some(keys) = keys else { return Ok(pair(self.joined()?, other.joined()?, join)?.into()) };
        let moved = |(relation, expr): Side| (first + relation, expr);
        self.keys.extend(other.keys.into_iter().map(|(left, right)| (moved(left), moved(right))).chain(keys));
        self.filters.extend(other.filters.into_iter().map(|(used, filter)| (used << first, filter)));
        self.relations.extend(other.relations);
        for filter in join.filter.into_iter().flat_map(split_conjunction_owned) {
            // A filter needs a join to stand in, so one on fewer than two relations waits for all of these.
            let used = Some(self.used_by(&filter)).filter(|used| used.count_ones() > 1);
            self.filters.push((used.unwrap_or((1 << self.relations.len()) - 1), filter));
        }
        Ok(self.giving(join.schema))
    }

    /// A semi-join goes to the one relation that it tests, if that has fewer rows than the joins give.
    pub fn narrowed(mut self, subquery: Estimated, join: Join) -> Result<Self> {
        let tests = join.on.iter().map(|(ours, _)| ours).chain(&join.filter);
        let used = tests.fold(0, |used, test| used | self.used_by(test));
        let owner = used.is_power_of_two().then(|| used.ilog2() as usize).filter(|owner| {
            self.relations[*owner].rows <= self.sizes().of(self.all())
                && Self::have_distinct_names(self.relations.iter().chain([&subquery]))
        });
        let Some(owner) = owner else { return Ok(pair(self.joined()?, subquery, join)?.into()) };
        self.relations[owner] = build(self.relations[owner].clone(), subquery, join)?;
        Ok(self)
    }

    /// The pairs of relations that keys join, each with the share of their product that is left.
    fn edges(&self) -> Vec<(Set, f64)> {
        let mut pairs = HashMap::<Set, Vec<_>>::new();
        for (left, right) in &self.keys {
            let (first, second) = if left.0 < right.0 { (left, right) } else { (right, left) };
            let values = |(relation, key): &Side| self.relations[*relation].values(key);
            pairs.entry(1 << first.0 | 1 << second.0).or_default().push((values(first), values(second)));
        }
        let mut edges: Vec<_> = pairs.into_iter().map(|(pair, keys)| (pair, key_selectivity(&keys))).collect();
        // Every replica must come to the same plan, down to the rounding.
        edges.sort_unstable_by_key(|(pair, _)| *pair);
        edges
    }

    fn all(&self) -> Set {
        (1 << self.relations.len()) - 1
    }

    fn sizes(&self) -> Sizes {
        let single = self.relations.iter().enumerate().map(|(number, relation)| (1 << number, relation.rows));
        let filters = self.filters.iter().map(|(used, _)| (*used, UNKNOWN_SELECTIVITY));
        let edges = self.edges();
        Sizes { factors: single.chain(edges.clone()).chain(filters).collect(), edges }
    }

    fn tree(&self, set: Set, sizes: &Sizes, splits: &Splits) -> Result<Estimated> {
        if set.is_power_of_two() {
            return Ok(self.relations[set.ilog2() as usize].clone());
        }
        let left = splits[&set];
        let right = set ^ left;
        let both_ways = self.keys.iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        let across = both_ways.filter(|(a, b)| 1 << a.0 & left != 0 && 1 << b.0 & right != 0);
        let on = across.map(|(a, b)| (a.1.clone(), b.1.clone())).collect();
        let is_due = |used: Set| used & !set == 0 && used & left != 0 && used & right != 0;
        let filter = conjunction(self.filters.iter().filter(|(used, _)| is_due(*used)).map(|(_, test)| test.clone()));
        let left = self.tree(left, sizes, splits)?;
        let right = self.tree(right, sizes, splits)?;
        let [a, b] = [&left, &right].map(|side| Arc::new(side.plan.clone()));
        let kind = JoinType::Inner;
        let equality = NullEquality::NullEqualsNothing;
        let join = Join::try_new(a, b, on, filter, kind, JoinConstraint::On, equality, false)?;
        Ok(Estimated { rows: sizes.of(set), ..build(left, right, join)? })
    }

    pub fn joined(self) -> Result<Estimated> {
        let sizes = self.sizes();
        projected(self.tree(self.all(), &sizes, &cheapest(self.relations.len(), &sizes))?, &self.schema)
    }
}
