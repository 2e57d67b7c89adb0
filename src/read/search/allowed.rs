//! The rows that a search may find: those that its filter keeps, and those that an index may still answer for.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use async_trait::async_trait;
use datafusion::logical_expr::Expr;
use futures::TryStreamExt;
use lance::dataset::rowids::load_row_id_sequence;
use lance::index::PreFilter;
use lance_select::{RowAddrMask, RowAddrTreeMap, RowSetOps};
use roaring::RoaringBitmap;

use crate::error::Result;
use crate::read::{Rows, Scan, ScanExec, Share};

/// Numbers by their upper half, which for an address is its fragment.
type Halves = BTreeMap<u32, RoaringBitmap>;

fn add(set: &mut Halves, numbers: &[u64]) {
    for run in numbers.chunk_by(|left, right| left >> 32 == right >> 32) {
        let lower_halves = run.iter().map(|number| *number as u32);
        let known = set.entry((run[0] >> 32) as u32).or_default();
        // A scan mostly gives them in order, and appending needs no search.
        if known.append(lower_halves.clone()).is_err() {
            known.extend(lower_halves);
        }
    }
}

/// The live rows that a filter keeps.
#[derive(Clone)]
pub struct Kept {
    pub ids: RowAddrTreeMap,
    /// The offsets in each fragment, by its id.
    pub offsets: Halves,
    pub count: usize,
    /// Under a row policy: all rows that it allows. Only they count for text scores.
    pub visible: Option<Box<Kept>>,
}

impl Kept {
    /// Our own scan evaluates the filter, so that it means here what it means in a WHERE.
    pub async fn by(filter: Expr, rows: &Rows, use_indexes: bool) -> Result<Self> {
        let has_own_ids = rows.snapshot.dataset().manifest().uses_stable_row_ids();
        let mut columns = vec![rows.layout.row_address()];
        columns.extend(has_own_ids.then_some(rows.layout.row_id()));
        let scan = Scan { columns, filters: vec![filter], limit: None, use_indexes, share: Share::ALL };
        let mut batches = ScanExec::new(&rows.reader, &rows.snapshot, scan).await?.batches(0);
        let mut offsets = Halves::new();
        let mut own_ids = Halves::new();
        let mut count = 0;
        while let Some(batch) = batches.try_next().await? {
            count += batch.num_rows();
            for (set, column) in [&mut offsets, &mut own_ids].into_iter().zip(batch.columns()) {
                add(set, column.as_primitive::<UInt64Type>().values());
            }
        }
        let mut ids = RowAddrTreeMap::new();
        for (upper, lower) in if has_own_ids { own_ids } else { offsets.clone() } {
            ids.insert_bitmap(upper, lower);
        }
        Ok(Self { ids, offsets, count, visible: None })
    }

    pub fn has(&self, id: u64) -> bool {
        self.ids.contains(id)
    }
}

/// The ids of the live rows of these fragments.
pub async fn live_ids(rows: &Rows, positions: &[usize]) -> Result<RowAddrTreeMap> {
    let dataset = rows.snapshot.dataset();
    let mut all = RowAddrTreeMap::new();
    for position in positions.iter().copied() {
        let fragment = &dataset.fragments()[position];
        if !dataset.manifest().uses_stable_row_ids() {
            all.insert_bitmap(fragment.id as u32, rows.live(position).await?);
            continue;
        }
        let mut ids = RowAddrTreeMap::from(Box::pin(load_row_id_sequence(dataset, fragment)).await?.as_ref());
        if let Some(deleted) = rows.deleted(position).await? {
            ids -= &RowAddrTreeMap::from_iter(rows.row_ids(position, &Vec::from_iter(deleted.iter())).await?);
        }
        all |= ids;
    }
    Ok(all)
}

/// The ids that one segment of an index may give. It keeps those of rows that were deleted, updated or moved.
#[derive(Clone)]
pub struct Allowed {
    mask: Arc<RowAddrMask>,
    pub is_filtered: bool,
}

impl Allowed {
    pub fn new(live: RowAddrTreeMap) -> Self {
        Self { mask: RowAddrMask::from_allowed(live).into(), is_filtered: false }
    }

    pub fn within(&self, kept: Option<&Kept>) -> Self {
        match kept.zip(self.mask.allow_list()) {
            Some((kept, live)) => Self { is_filtered: true, ..Self::new(kept.ids.clone() & live) },
            None => self.clone(),
        }
    }

    #[inline]
    pub fn has(&self, id: u64) -> bool {
        self.mask.selected(id)
    }
}

#[async_trait]
impl PreFilter for Allowed {
    async fn wait_for_ready(&self) -> lance::Result<()> {
        Ok(())
    }

    /// Whether it hides nothing, which only a partition's own ids can tell.
    fn is_empty(&self) -> bool {
        false
    }

    fn needs_partition_row_ids(&self) -> bool {
        !self.is_filtered
    }

    fn is_empty_for(&self, ids: &RowAddrTreeMap) -> bool {
        self.mask.selects_all(ids)
    }

    fn mask(&self) -> Arc<RowAddrMask> {
        self.mask.clone()
    }

    fn filter_row_ids<'a>(&self, ids: Box<dyn Iterator<Item = &'a u64> + 'a>) -> Vec<u64> {
        self.mask.selected_indices(ids)
    }
}
