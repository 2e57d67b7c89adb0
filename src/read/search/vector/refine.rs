//! Ranks an index's candidates by their true distance, and asks for more until the rest are unlikely to be better.

use super::exact::Measure;
use super::odds::Errors;
use super::partitions::{Demand, Partitions};
use crate::error::Result;
use crate::model::Tuning;
use crate::read::search::hits::{Best, HIT_BYTES, Hit};
use crate::resources::Use;

/// Candidates for each row that is wanted, at first.
const FINE_CANDIDATES: usize = 6;
const COARSE_CANDIDATES: usize = 50;
const LEAST_SPARE_ROWS: usize = 6;
/// Fewer are as any other batch.
const UNRESERVED_CANDIDATES: usize = 50_000;

/// One query's candidates, of which the first so many have been measured.
struct Refining {
    number: usize,
    candidates: Vec<Hit>,
    /// The index has more.
    is_cut: bool,
    measured: usize,
    errors: Errors,
    best: Best,
}

impl Refining {
    fn is_settled(&mut self, wanted: usize, upper_bound: f32) -> bool {
        let worst = self.best.nth(wanted).map_or(upper_bound, |hit| hit.rank);
        // As many again are taken to follow the last, and to be no worse.
        let beyond = self.candidates.last().filter(|_| self.is_cut).map(|last| vec![*last; self.candidates.len()]);
        let rest = self.candidates[self.measured..].iter().chain(beyond.iter().flatten());
        let is_over = !self.is_cut && self.measured == self.candidates.len();
        is_over || self.errors.rule_out(rest.map(|hit| hit.rank), worst, wanted)
    }
}

/// Measures each query's candidates up to the place that `end` gives for those that are measured already.
async fn measure_more(measure: &Measure, all: &mut [Refining], end: impl Fn(usize) -> usize) -> Result<()> {
    let next = |one: &Refining| one.measured..end(one.measured).min(one.candidates.len());
    let mut pairs = Vec::new();
    for one in all.iter() {
        pairs.extend(one.candidates[next(one)].iter().map(|hit| (one.number, hit.id)));
    }
    let mut distances = measure.between(&pairs).await?.into_iter();
    for one in all {
        let places = next(one);
        one.measured = places.end;
        for (candidate, rank) in one.candidates[places].iter().zip(&mut distances) {
            one.errors.add(candidate.rank, rank);
            if measure.is_within_bounds(rank) {
                one.best.offer(Hit { id: candidate.id, rank });
            }
        }
    }
    Ok(())
}

/// The nearest `wanted` rows of one segment, for each query with its number.
pub async fn nearest(
    measure: &Measure,
    segment: &Partitions,
    mut numbers: Vec<usize>,
    wanted: usize,
    tuning: Tuning,
) -> Result<Vec<(usize, Best)>> {
    let Tuning { nprobes, refine_factor, ef } = tuning;
    // The odds are for the nearest rows. With a lower bound those are not wanted, and the others may be anywhere.
    let has_lower_bound = measure.bounds.start > f32::NEG_INFINITY;
    let nprobes = nprobes.or(has_lower_bound.then_some(usize::MAX));
    let factor = refine_factor.unwrap_or(if segment.is_fine() { FINE_CANDIDATES } else { COARSE_CANDIDATES });
    let mut demand = Demand { wanted, candidates: wanted.saturating_mul(factor), nprobes, ef };
    let mut done = Vec::new();
    while !numbers.is_empty() {
        let reserved = Use::Values.reservation();
        let count = demand.candidates.min(measure.rows.table_rows()).saturating_mul(numbers.len());
        if count > UNRESERVED_CANDIDATES {
            reserved.try_grow(count.saturating_mul(HIT_BYTES))?;
        }
        let found = segment.candidates(measure, &numbers, demand).await?;
        let begin = |(number, candidates): (usize, Vec<Hit>)| Refining {
            number,
            is_cut: candidates.len() == demand.candidates,
            candidates,
            measured: 0,
            errors: Errors::default(),
            best: Best::new(wanted),
        };
        let mut going: Vec<_> = numbers.drain(..).zip(found).map(begin).collect();
        while !going.is_empty() {
            let first = if refine_factor.is_some() { usize::MAX } else { wanted + (wanted / 2).max(LEAST_SPARE_ROWS) };
            measure_more(measure, &mut going, |measured| first.max(2 * measured)).await?;
            for mut one in std::mem::take(&mut going) {
                let is_as_asked = refine_factor.is_some() && !(has_lower_bound && one.best.nth(wanted).is_none());
                if is_as_asked || one.is_settled(wanted, measure.bounds.end) {
                    done.push((one.number, one.best));
                } else if one.measured == one.candidates.len() {
                    numbers.push(one.number);
                } else {
                    going.push(one);
                }
            }
        }
        demand.candidates = demand.candidates.saturating_mul(8);
    }
    Ok(done)
}
