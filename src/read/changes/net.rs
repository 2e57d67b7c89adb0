//! Sorts the rows that two snapshots do not share into deletes, updates and inserts, leaving out what did not change.

use std::collections::HashMap;

use datafusion::execution::memory_pool::MemoryReservation;
use roaring::RoaringTreemap;

use super::diff::Diff;
use super::side::Side;
use crate::error::Result;

/// A stretch of versions with no compaction inside.
pub struct Stretch {
    pub before: Option<Side>,
    pub after: Side,
    pub diff: Diff,
}

/// The addresses, a batch at a time.
pub fn chunks<'a>(addresses: &'a RoaringTreemap, side: &Side) -> impl Iterator<Item = Vec<u64>> + Send + 'a {
    let size = side.batch_rows();
    let mut rest = addresses.iter();
    std::iter::from_fn(move || Some(rest.by_ref().take(size).collect::<Vec<_>>()).filter(|chunk| !chunk.is_empty()))
}

impl Stretch {
    /// Takes the rows that are on both sides under one id out of the diff, and returns the addresses, before and
    /// after, of those whose values differ. Ids outside `touched` are known to be unchanged.
    pub async fn pair(
        &mut self,
        touched: Option<&RoaringTreemap>,
        memory: &MemoryReservation,
    ) -> Result<Vec<(u64, u64)>> {
        let (Some(before), after, diff) = (&self.before, &self.after, &mut self.diff) else { return Ok(Vec::new()) };
        if diff.is_one_sided() || before.has_stable_ids() != after.has_stable_ids() {
            return Ok(Vec::new());
        }
        let shared = before.ids(&diff.removed).await? & after.ids(&diff.added).await?;
        let compared = touched.map_or_else(|| shared.clone(), |touched| touched & &shared);
        memory.try_resize(48 * compared.len() as usize)?;
        let mut sides = [Vec::new(), Vec::new()];
        for ((side, addresses), pairs) in
            [(before, &mut diff.removed), (after, &mut diff.added)].into_iter().zip(&mut sides)
        {
            let mut unpaired = RoaringTreemap::new();
            let sort = |id, address| {
                if shared.contains(id) {
                    pairs.extend(compared.contains(id).then_some((id, address)));
                } else {
                    unpaired.insert(address);
                }
            };
            side.each_id(addresses, sort).await?;
            *addresses = unpaired;
            pairs.sort_unstable();
        }
        let pairs: Vec<_> = sides[0].iter().zip(&sides[1]).map(|(old, new)| (old.1, new.1)).collect();
        let mut changed = Vec::new();
        for some in pairs.chunks(after.batch_rows()) {
            let (old, new): (Vec<_>, Vec<_>) = some.iter().copied().unzip();
            let old = before.digests(&old).await?;
            let new = after.digests(&new).await?;
            changed.extend(
                some.iter().zip(old.iter().zip(new)).filter(|(_, (old, new))| *old != new).map(|(pair, _)| *pair),
            );
        }
        Ok(changed)
    }

    fn sides(&mut self) -> impl Iterator<Item = (&Side, &mut RoaringTreemap, i64)> + Send {
        let removed = self.before.as_ref().map(|before| (before, &mut self.diff.removed, -1));
        removed.into_iter().chain([(&self.after, &mut self.diff.added, 1)])
    }
}

/// Without ids to go by, a removed row and an added one with equal values are no change.
pub async fn cancel_equal_rows(stretches: &mut [Stretch], memory: &MemoryReservation) -> Result<()> {
    if stretches.iter().all(|s| s.diff.removed.is_empty()) || stretches.iter().all(|s| s.diff.added.is_empty()) {
        return Ok(());
    }
    let rows: u64 = stretches.iter().map(|stretch| stretch.diff.removed.len() + stretch.diff.added.len()).sum();
    memory.try_resize(64 * rows as usize)?;
    let mut balance = HashMap::<u128, i64>::new();
    let mut all = Vec::new();
    let mut sides: Vec<_> = stretches.iter_mut().flat_map(Stretch::sides).collect();
    for (side, addresses, sign) in &sides {
        for chunk in chunks(addresses, side) {
            let digests = side.digests(&chunk).await?;
            digests.iter().for_each(|digest| *balance.entry(*digest).or_default() += sign);
            all.extend(digests);
        }
    }
    let mut all = all.into_iter();
    for (_, addresses, sign) in &mut sides {
        let remains = |_: &u64| {
            let surplus =
                all.next().and_then(|digest| balance.get_mut(&digest)).filter(|surplus| surplus.signum() == *sign);
            surplus.map(|surplus| *surplus -= *sign).is_some()
        };
        **addresses = addresses.iter().filter(remains).collect();
    }
    Ok(())
}
