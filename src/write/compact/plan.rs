//! What a compaction will rewrite, within the table's `lance.compaction.*` settings and a worker's memory.

use std::sync::Arc;

use lance::dataset::optimize::{CompactionOptions, CompactionTask, plan_compaction};

use super::tiers;
use crate::error::Result;
use crate::model::Pace;
use crate::read::{IndexInfo, Reader, indexes_of};
use crate::snapshot::Snapshot;
use crate::write::stage::PAGE_BYTES;

/// How much of a table to rewrite.
#[derive(Clone, Copy)]
pub enum Extent {
    /// All that Lance would, for `OPTIMIZE`.
    Whole,
    Tiers(Pace),
}

/// A compaction that has work to do.
pub struct Compaction {
    pub(super) base: Snapshot,
    pub(super) tasks: Vec<CompactionTask>,
}

fn options_of(table: &Snapshot) -> Result<CompactionOptions> {
    let options = CompactionOptions::from_dataset_config(table.dataset().config())?;
    Ok(CompactionOptions { defer_index_remap: false, ..options })
}

/// Those that upkeep merges once there are enough.
pub fn small_fragments(table: &Snapshot) -> usize {
    let options = options_of(table).unwrap_or_default();
    table.dataset().fragments().iter().filter(|fragment| tiers::is_small(fragment, &options)).count()
}

pub(super) async fn awaiting_remap(snapshot: &Snapshot) -> Result<Vec<Arc<IndexInfo>>> {
    let mut found = Vec::new();
    for index in indexes_of(snapshot).await?.iter() {
        if index.awaits_remap(snapshot.dataset()).await? {
            found.push(index.clone());
        }
    }
    Ok(found)
}

/// Lance counts a compaction's batches in rows, and has no bound on its pages.
fn fit_to_memory(options: &mut CompactionOptions, columns: usize, row_bytes: usize, memory_bytes: usize) {
    const USUAL_BATCH_ROWS: usize = 8192;
    // Two rows where they fit: see `without_lone_rows`.
    let batch_rows = (PAGE_BYTES / row_bytes).max(if row_bytes <= memory_bytes / 64 { 2 } else { 1 });
    if batch_rows < options.batch_size.unwrap_or(USUAL_BATCH_ROWS) {
        options.batch_size = Some(batch_rows);
    }
    let read_bytes = (memory_bytes / 16).clamp(2 * PAGE_BYTES, 16 * PAGE_BYTES).max(4 * row_bytes);
    options.io_buffer_size.get_or_insert(read_bytes as u64);
    // With many columns no page fills before the fragment ends, so only a shorter fragment needs less.
    let most_page_bytes = (memory_bytes / 8).max(4 * PAGE_BYTES);
    if columns * PAGE_BYTES > most_page_bytes && row_bytes / columns < 256 {
        options.target_rows_per_fragment = options.target_rows_per_fragment.min((most_page_bytes / row_bytes).max(1));
    }
    let task_bytes = 2 * read_bytes + 2 * (columns * PAGE_BYTES).min(most_page_bytes);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    options.num_threads = Some((memory_bytes / 3 / task_bytes).clamp(1, cores));
}

impl Compaction {
    /// None if there is nothing to do. `memory_bytes` is a worker's.
    pub async fn plan(
        base: &Snapshot,
        extent: Extent,
        reader: &Arc<Reader>,
        memory_bytes: usize,
    ) -> Result<Option<Self>> {
        let mut options = options_of(base)?;
        // This needs only the manifest, and is the usual answer.
        if let Extent::Tiers(pace) = extent
            && tiers::due(base, &options, pace).await?.is_empty()
        {
            return Ok(None);
        }
        // A compaction loses rows from an index that still awaits a remap, so its fragments are left as they are.
        options.excluded_fragment_ids = awaiting_remap(base).await?.iter().flat_map(|index| &index.covered).collect();
        let columns = base.dataset().schema().fields_pre_order().count();
        fit_to_memory(&mut options, columns, reader.widest_row(base).await?, memory_bytes);
        let sets = match extent {
            Extent::Whole => vec![base.dataset().fragments().to_vec()],
            Extent::Tiers(pace) => tiers::due(base, &options, pace).await?,
        };
        let has_budget =
            options.max_source_fragments.or(options.max_source_rows).is_some() || options.max_source_bytes.is_some();
        let mut tasks = Vec::new();
        for fragments in sets {
            // Lance's planner makes its checks, and merges only neighbours. So it is shown one set at a time.
            let mut view = lance::Dataset::clone(base.dataset());
            Arc::make_mut(&mut view.manifest).fragments = fragments.into();
            tasks.extend(Box::pin(plan_compaction(&view, &options)).await?.compaction_tasks());
            if has_budget && !tasks.is_empty() {
                break;
            }
        }
        Ok((!tasks.is_empty()).then(|| Self { base: base.clone(), tasks }))
    }
}
