//! The search for the cheapest tree of joins.

use std::collections::HashMap;

/// The search takes three to the power of this many steps. Of more relations, the smallest joins are settled first.
const MOST_SEARCHED: usize = 10;
/// What a row costs on the side that is hashed and on the side that streams, where a row of output costs one.
const BUILD_COST: f64 = 3.0;
const PROBE_COST: f64 = 0.3;

/// One bit for each relation.
pub type Set = usize;

/// For sets of relations, one side of the join that gives each.
pub type Splits = HashMap<Set, Set>;

/// What tells the rows that a set of relations gives.
pub struct Sizes {
    /// Each counts for the sets that hold all its relations.
    pub factors: Vec<(Set, f64)>,
    /// The pairs of relations that keys join.
    pub edges: Vec<(Set, f64)>,
}

impl Sizes {
    pub fn of(&self, set: Set) -> f64 {
        self.factors.iter().filter(|(used, _)| used & !set == 0).map(|(_, by)| by).product::<f64>().max(1.0)
    }

    fn have_keys(&self, left: Set, right: Set) -> bool {
        self.edges.iter().any(|(pair, _)| pair & left != 0 && pair & right != 0)
    }
}

/// A join without keys is the last resort, however small it looks.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cost {
    keyless_joins: u32,
    work: f64,
}

pub fn cheapest(relations: usize, sizes: &Sizes) -> Splits {
    let mut splits = Splits::new();
    let mut parts: Vec<Set> = (0..relations).map(|number| 1 << number).collect();
    while parts.len() > MOST_SEARCHED {
        let pairs = (0..parts.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        let cost = |(first, second): (usize, usize)| Cost {
            keyless_joins: u32::from(!sizes.have_keys(parts[first], parts[second])),
            work: sizes.of(parts[first] | parts[second]),
        };
        let Some((first, second)) = pairs.reduce(|best, pair| if cost(pair) < cost(best) { pair } else { best }) else {
            break;
        };
        let other = parts.remove(second);
        parts[first] |= other;
        splits.insert(parts[first], other);
    }
    search(&parts, sizes, &mut splits);
    splits
}

/// Tries each way to split each choice of `parts`. A choice has one bit for each part.
fn search(parts: &[Set], sizes: &Sizes, splits: &mut Splits) {
    let relations =
        |choice: usize| (0..parts.len()).filter(|part| choice >> part & 1 == 1).map(|part| parts[part]).sum();
    let sets: Vec<Set> = (0..1 << parts.len()).map(relations).collect();
    let rows: Vec<_> = sets.iter().map(|set| sizes.of(*set)).collect();
    let mut costs = vec![Cost::default(); sets.len()];
    for choice in (1..sets.len()).filter(|choice| !choice.is_power_of_two()) {
        let next = |left: &usize| Some((left - 1) & choice).filter(|left| *left > 0);
        let mut best = None;
        for left in std::iter::successors(next(&choice), next) {
            let right = choice ^ left;
            let has_keys = sizes.have_keys(sets[left], sets[right]);
            let output = if has_keys { rows[choice] } else { rows[left] * rows[right] };
            let cost = Cost {
                keyless_joins: costs[left].keyless_joins + costs[right].keyless_joins + u32::from(!has_keys),
                work: costs[left].work
                    + costs[right].work
                    + output
                    + BUILD_COST * rows[left]
                    + PROBE_COST * rows[right],
            };
            if best.is_none() || cost < costs[choice] {
                costs[choice] = cost;
                best = Some(sets[left]);
            }
        }
        splits.extend(best.map(|left| (sets[choice], left)));
    }
}
