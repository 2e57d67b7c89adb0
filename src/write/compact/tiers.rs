//! Which fragments upkeep merges.
//!
//! A fragment is merged only with others that together are nearly as large. So a row's fragment grows by a factor with
//! each rewrite, and the row is rewritten a logarithmic number of times.

use std::collections::BTreeMap;

use lance::dataset::optimize::CompactionOptions;
use lance_table::format::Fragment;

use crate::error::Result;
use crate::model::Pace;
use crate::read::{indexes_of, stored_bytes};
use crate::snapshot::Snapshot;

/// However few its rows, such a fragment is large enough.
const LARGE_BYTES: u64 = 512 << 20;

/// How much it takes to be worth a job.
struct Rule {
    fragments: usize,
    /// How many times larger than the rest together the largest may be.
    imbalance: usize,
    deleted_rows: usize,
}

impl Rule {
    fn at(pace: Pace) -> Self {
        match pace {
            Pace::Busy => Self { fragments: 64, imbalance: 1, deleted_rows: 1000 },
            Pace::Quiet => Self { fragments: 4, imbalance: 4, deleted_rows: 1 },
        }
    }

    /// How many of these rising sizes to merge.
    fn merged(&self, sizes: &[usize]) -> usize {
        let mut count = 0;
        let mut smaller = 0;
        for (position, size) in sizes.iter().enumerate() {
            if *size <= self.imbalance * smaller {
                count = position + 1;
            }
            smaller += size;
        }
        if count >= self.fragments { count } else { 0 }
    }
}

fn live_rows(fragment: &Fragment) -> usize {
    fragment.num_rows().or(fragment.physical_rows).unwrap_or(0)
}

pub fn is_small(fragment: &Fragment, options: &CompactionOptions) -> bool {
    2 * live_rows(fragment) < options.target_rows_per_fragment && stored_bytes(fragment) < LARGE_BYTES
}

fn is_thinned(fragment: &Fragment, options: &CompactionOptions, rule: &Rule) -> bool {
    let all = fragment.physical_rows.unwrap_or(0);
    let deleted = all.saturating_sub(live_rows(fragment));
    options.materialize_deletions
        && deleted >= rule.deleted_rows
        && deleted as f32 > options.materialize_deletions_threshold * all as f32
}

/// The sets of fragments to rewrite, each in the table's order.
pub async fn due(table: &Snapshot, options: &CompactionOptions, pace: Pace) -> Result<Vec<Vec<Fragment>>> {
    let rule = Rule::at(pace);
    let indexes = indexes_of(table).await?;
    // A merged fragment is in an index as a whole or not at all.
    let mut by_segments = BTreeMap::<Vec<bool>, Vec<&Fragment>>::new();
    for fragment in table.dataset().fragments().iter() {
        let bitmaps = indexes.iter().flat_map(|index| &index.segments).flat_map(|segment| &segment.fragment_bitmap);
        by_segments.entry(bitmaps.map(|ids| ids.contains(fragment.id as u32)).collect()).or_default().push(fragment);
    }
    let mut sets = Vec::new();
    for fragments in by_segments.into_values() {
        let (mut small, mut rest): (Vec<_>, Vec<_>) = fragments.into_iter().partition(|one| is_small(one, options));
        small.sort_by_key(|fragment| live_rows(fragment));
        let sizes: Vec<_> = small.iter().map(|fragment| live_rows(fragment)).collect();
        rest.extend(small.split_off(rule.merged(&sizes)));
        small.sort_by_key(|fragment| fragment.id);
        sets.push(small);
        sets.extend(rest.into_iter().filter(|fragment| is_thinned(fragment, options, &rule)).map(|one| vec![one]));
    }
    sets.retain(|set| !set.is_empty());
    Ok(sets.into_iter().map(|set| set.into_iter().cloned().collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows rewritten, and the most fragments, when a look follows each of so many one-row appends.
    fn simulate(rule: &Rule, appends: usize) -> (usize, usize) {
        let mut sizes = Vec::new();
        let mut rewritten = 0;
        let mut most = 0;
        for _ in 0..appends {
            sizes.insert(0, 1);
            most = most.max(sizes.len());
            let merged: usize = sizes.drain(..rule.merged(&sizes)).sum();
            if merged > 0 {
                sizes.insert(sizes.partition_point(|size| *size < merged), merged);
                rewritten += merged;
            }
        }
        (rewritten, most)
    }

    #[test]
    fn rewrites_and_fragments_grow_with_the_logarithm() {
        const APPENDS: usize = 1 << 16;
        let (rewritten, most) = simulate(&Rule::at(Pace::Busy), APPENDS);
        assert!(rewritten <= 16 * APPENDS && most <= 64 + 16, "{rewritten} {most}");
        let (rewritten, most) = simulate(&Rule::at(Pace::Quiet), APPENDS);
        assert!(rewritten <= 32 * APPENDS && most <= 16, "{rewritten} {most}");
    }
}
