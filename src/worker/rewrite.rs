//! A worker's two parts of a compaction: it writes the merged fragments, and the indexes that follow their rows.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::index::DatasetIndexRemapperOptions;
use lance::dataset::optimize::{CompactionTask, IndexRemapperOptions, RemappedIndex, RewriteResult};
use lance::dataset::transaction::RewrittenIndex;
use lance_core::utils::row_addr_remap::{GroupInput, RowAddrRemap};
use lance_table::format::{Fragment, RowDatasetVersionMeta, pb};
use roaring::RoaringTreemap;

use super::order::Encoded;
use crate::error::{Error, Result};

const SPILL_KEY: &str = "lance.row_lineage.spill";
const INLINE_BYTES_KEY: &str = "lance.row_lineage.inline_max_bytes";
/// About 200 commits.
const MOST_INLINE_BYTES: usize = 2048;

/// With stable row ids, a manifest lists which commit made each row. Every later manifest repeats that list, so
/// a table of small commits would grow with their square.
fn has_long_lineage(task: &CompactionTask) -> bool {
    let bytes = |fragment: &Fragment| match &fragment.last_updated_at_version_meta {
        Some(RowDatasetVersionMeta::Inline(runs)) => runs.len(),
        Some(_) => MOST_INLINE_BYTES,
        None => 0,
    };
    task.task.fragments.iter().map(bytes).sum::<usize>() >= MOST_INLINE_BYTES
}

pub async fn compact(
    dataset: &Dataset,
    tasks: Vec<CompactionTask>,
    spills_lineage: bool,
) -> Result<Vec<RewriteResult>> {
    let at_once = tasks.first().and_then(|task| task.options.num_threads).unwrap_or(1);
    let execute = |task: CompactionTask| async move {
        let mut dataset = dataset.clone();
        // Only for this task: other programs' compactions go by the table's own settings.
        if spills_lineage && has_long_lineage(&task) {
            let config = &mut Arc::make_mut(&mut dataset.manifest).config;
            config.entry(SPILL_KEY.into()).or_insert("true".into());
            config.entry(INLINE_BYTES_KEY.into()).or_insert((MOST_INLINE_BYTES / 2).to_string());
        }
        Ok::<_, Error>(Box::pin(task.execute(&dataset)).await?)
    };
    futures::stream::iter(tasks).map(execute).buffer_unordered(at_once).try_collect().await
}

fn moves(result: &RewriteResult) -> Result<GroupInput> {
    let addresses = result.row_addrs.as_deref().ok_or_else(|| Error::internal("a compaction kept no addresses"))?;
    let layout = |fragment: &Fragment| (fragment.id as u32, fragment.physical_rows.unwrap_or(0) as u32);
    Ok(GroupInput {
        rewritten_old_row_addrs: RoaringTreemap::deserialize_from(addresses)?,
        old_frag_ids: result.original_fragments.iter().map(|fragment| fragment.id as u32).collect(),
        new_frags: result.new_fragments.iter().map(layout).collect(),
    })
}

pub async fn remap(dataset: &Dataset, results: &[RewriteResult]) -> Result<Vec<Encoded>> {
    let Some(remapper) = DatasetIndexRemapperOptions::default().create_remapper(dataset).await? else {
        return Ok(Vec::new());
    };
    let moved = RowAddrRemap::compact(results.iter().map(moves).collect::<Result<Vec<_>>>()?)?;
    let old_ids: Vec<_> = results.iter().flat_map(|result| &result.original_fragments).map(|old| old.id).collect();
    let encode = |RemappedIndex { old_id, new_id, index_details, index_version, files }| {
        let index = RewrittenIndex {
            old_id,
            new_id,
            new_index_details: index_details,
            new_index_version: index_version,
            new_index_files: files,
        };
        Encoded::new(&pb::transaction::rewrite::RewrittenIndex::from(&index))
    };
    Ok(remapper.remap_indices(moved, &old_ids).await?.into_iter().map(encode).collect())
}
