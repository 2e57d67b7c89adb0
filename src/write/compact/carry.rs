//! Brings a compaction up to date with the rows that were deleted or updated while it ran, so that writers need
//! neither wait for it nor make it start again.

use std::collections::BTreeSet;

use lance::dataset::fragment::FileFragment;
use lance::dataset::optimize::RewriteResult;
use lance::dataset::transaction::RewriteGroup;
use lance::index::DatasetIndexExt;
use roaring::RoaringBitmap;

use crate::error::{Error, Kind, Result};
use crate::snapshot::Snapshot;

fn conflict(what: &str) -> Error {
    Error::new(Kind::WriteConflict, format!("another commit {what} during the compaction"))
}

async fn segments(snapshot: &Snapshot) -> Result<BTreeSet<uuid::Uuid>> {
    Ok(snapshot.dataset().load_indices().await?.iter().map(|segment| segment.uuid).collect())
}

/// The latest version, if what was written from `base` still fits it.
pub async fn fitting_head(base: &Snapshot) -> Result<Snapshot> {
    let head = base.timeline.head().await?;
    if head.stamped().fingerprint == base.stamped().fingerprint {
        return Ok(head);
    }
    if !base.timeline.still_holds(base.dataset().manifest_location()).await? {
        return Err(conflict("removed the version that was read"));
    }
    if head.dataset().schema() != base.dataset().schema() {
        return Err(conflict("changed the columns"));
    }
    if segments(&head).await? != segments(base).await? {
        return Err(conflict("changed an index"));
    }
    Ok(head)
}

async fn deleted(fragment: &FileFragment) -> Result<RoaringBitmap> {
    Ok(fragment.get_deletion_vector().await?.map(|vector| vector.as_ref().into()).unwrap_or_default())
}

/// The positions, among the rows that `then` had, of those that `now` no longer has.
async fn lost_rows(then: &FileFragment, now: Option<&FileFragment>, rows: u32) -> Result<RoaringBitmap> {
    let Some(now) = now else { return Ok((0..rows).collect()) };
    let [old, new] = [then.metadata(), now.metadata()];
    if old.files != new.files || old.overlays != new.overlays {
        return Err(conflict("changed rows in place"));
    }
    if old.deletion_file == new.deletion_file {
        return Ok(RoaringBitmap::new());
    }
    let before = deleted(then).await?;
    let after = deleted(now).await?;
    if !before.is_subset(&after) {
        return Err(conflict("restored rows"));
    }
    Ok((after - &before).iter().map(|offset| offset - before.rank(offset) as u32).collect())
}

/// The result as a change to `head`. None if all its fragments are gone.
pub async fn carried(result: &RewriteResult, base: &Snapshot, head: &Snapshot) -> Result<Option<RewriteGroup>> {
    let mut old_fragments = Vec::new();
    // Positions among all the rows that were written, which keep their order.
    let mut lost = roaring::RoaringTreemap::new();
    let mut start = 0;
    for original in &result.original_fragments {
        let id = original.id as usize;
        let then = base.dataset().get_fragment(id).ok_or_else(|| Error::internal("a compaction of no fragment"))?;
        let now = head.dataset().get_fragment(id);
        let rows = original.num_rows().ok_or_else(|| Error::internal("a fragment's rows were not counted"))?;
        lost.extend(lost_rows(&then, now.as_ref(), rows as u32).await?.iter().map(|row| start + u64::from(row)));
        old_fragments.extend(now.map(|now| now.metadata().clone()));
        start += rows as u64;
    }
    if old_fragments.is_empty() {
        return Ok(None);
    }
    let mut new_fragments = Vec::new();
    let mut start = 0;
    for written in &result.new_fragments {
        let range = start..start + written.physical_rows.unwrap_or(0) as u64;
        start = range.end;
        let own = lost.iter().filter(|row| range.contains(row));
        let offsets: RoaringBitmap = own.map(|row| (row - range.start) as u32).collect();
        if offsets.is_empty() {
            new_fragments.push(written.clone());
        } else {
            let thinned = FileFragment::new(head.for_writing(), written.clone()).extend_deletions(offsets).await?;
            new_fragments.extend(thinned.map(Into::into));
        }
    }
    Ok(Some(RewriteGroup { old_fragments, new_fragments }))
}
