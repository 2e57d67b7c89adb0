//! Ranked rows: keeping the best, putting an approximate ranking in one order, and fusing two.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use crate::error::Result;
use crate::model::Fusion;

/// Each stage of an approximate ranking is so many times as deep as the one before.
const STAGE_GROWTH: usize = 4;
/// In our lists, and in Lance's heap and result.
pub const HIT_BYTES: usize = 96;

/// A row that a search has found.
#[derive(Clone, Copy)]
pub struct Hit {
    pub id: u64,
    /// A distance, or a score with its sign turned: less is better.
    pub rank: f32,
}

impl Hit {
    pub fn best_first(&self, other: &Self) -> Ordering {
        self.rank.total_cmp(&other.rank).then(self.id.cmp(&other.id))
    }
}

/// Keeps the best so many of the hits that it is offered. A rank that is NaN is none.
#[derive(Clone)]
pub struct Best {
    hits: Vec<Hit>,
    count: usize,
    /// No worse rank can be among the best.
    pub cutoff: f32,
}

impl Best {
    pub fn new(count: usize) -> Self {
        Self { hits: Vec::new(), count, cutoff: f32::INFINITY }
    }

    #[inline]
    pub fn offer(&mut self, hit: Hit) {
        if hit.rank <= self.cutoff {
            self.hits.push(hit);
            if self.hits.len() / 2 >= self.count {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        if let Some(last) = self.nth(self.count) {
            self.cutoff = last.rank;
            self.hits.truncate(self.count);
        }
    }

    /// From 1.
    pub fn nth(&mut self, place: usize) -> Option<Hit> {
        (self.hits.len() >= place).then(|| *self.hits.select_nth_unstable_by(place - 1, Hit::best_first).1)
    }

    pub fn sorted(mut self) -> Vec<Hit> {
        self.trim();
        self.hits.sort_unstable_by(Hit::best_first);
        self.hits
    }
}

impl Extend<Hit> for Best {
    fn extend<I: IntoIterator<Item = Hit>>(&mut self, hits: I) {
        hits.into_iter().for_each(|hit| self.offer(hit));
    }
}

/// The best `wanted` hits, with ties broken by row id. Lance breaks them at will, so all that tie are fetched.
/// `fetch` gets how many hits to give, and once that is known, the worst rank that matters.
pub async fn with_all_ties<F: Future<Output = Result<Vec<Hit>>>>(
    wanted: usize,
    first_try: usize,
    fetch: impl Fn(usize, Option<f32>) -> F,
) -> Result<Vec<Hit>> {
    let mut count = first_try;
    let mut last = None;
    loop {
        let mut hits = fetch(count, last).await?;
        hits.sort_unstable_by(Hit::best_first);
        if count == wanted || hits.len() < count || hits[wanted - 1].rank < hits[hits.len() - 1].rank {
            hits.truncate(wanted);
            return Ok(hits);
        }
        count = count.saturating_mul(32);
        last = Some(hits[wanted - 1].rank);
    }
}

/// The first `depth` rows of an order that does not depend on `depth`, so that pages join up.
///
/// An approximate search finds other rows when it is asked for more. So it is always asked for `first`, then for four
/// times as many, and so on, and each stage only adds rows. `stage` gives a sorted ranking for each query.
pub async fn in_stages<F: Future<Output = Result<Vec<Vec<Hit>>>>>(
    first: usize,
    depth: usize,
    stage: impl Fn(usize) -> F,
) -> Result<Vec<Vec<Hit>>> {
    let mut count = first;
    let mut orders = stage(count).await?;
    while count < depth && orders.iter().any(|order| order.len() >= count) {
        let earlier = count;
        count = count.saturating_mul(STAGE_GROWTH);
        for (order, ranking) in orders.iter_mut().zip(stage(count).await?) {
            if order.len() >= earlier {
                let placed: HashSet<_> = order.iter().map(|hit| hit.id).collect();
                order.extend(ranking.into_iter().filter(|hit| !placed.contains(&hit.id)));
                order.truncate(count);
            }
        }
    }
    orders.iter_mut().for_each(|order| order.truncate(depth));
    Ok(orders)
}

/// The best `count` by reciprocal rank fusion of two sorted rankings.
pub fn fused(by_vector: &[Hit], by_text: &[Hit], fusion: Fusion, count: usize) -> Vec<Hit> {
    let mut scores = HashMap::<u64, f64>::new();
    for (ranking, weight) in [(by_vector, fusion.vector_weight), (by_text, fusion.text_weight)] {
        for (place, hit) in ranking.iter().enumerate() {
            *scores.entry(hit.id).or_default() += weight / (fusion.rrf_k + place + 1) as f64;
        }
    }
    let mut best = Best::new(count);
    best.extend(scores.into_iter().map(|(id, score)| Hit { id, rank: -score as f32 }));
    best.sorted()
}
