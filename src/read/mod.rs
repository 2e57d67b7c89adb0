//! Snapshots as DataFusion tables: scans, searches and changes.

mod cache;
mod changes;
mod indexes;
mod layout;
mod parquet;
mod portion;
mod rows;
mod scan;
mod search;
mod source;
mod take;

use std::sync::Arc;

pub use cache::compact;
pub use changes::{ChangeScan, ChangeTable};
pub use indexes::{IndexInfo, IndexKind, indexes_of};
pub use layout::{Layout, field_ids, stored_bytes};
pub use parquet::ParquetFiles;
pub use portion::{Mask, Portion, Restriction};
pub use scan::{AmendedTable, Amendments, KeySet, Scan, ScanExec, Share, SnapshotTable, TwoPhaseTopN, from_the_end};
pub use search::{Added, Recall, Search, SearchTable, Shape, Trial, declared_metric, vector_column};
pub use source::{SourceExec, StreamTable};
pub use take::ROW_OFFSET;

use crate::error::Result;
use crate::snapshot::Snapshot;
use rows::Rows;

const SAMPLE_BYTES: usize = 16 << 20;

/// What reads may use.
#[derive(Clone, Copy)]
pub struct Options {
    pub decoded_bytes: usize,
    /// Morsels that each core reads at once. None chooses by the kind of storage.
    pub readahead: Option<usize>,
    pub cores: usize,
}

/// What all reads share.
pub struct Reader {
    cache: cache::DecodedCache,
    samples: cache::DecodedCache,
    verdicts: indexes::damage::Verdicts,
    /// The measured bytes of a value, by the key of a fragment's column.
    widths: moka::sync::Cache<u128, usize>,
    options: Options,
}

impl Reader {
    pub fn new(options: Options) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            cache: cache::DecodedCache::new("decoded", options.decoded_bytes)?,
            samples: cache::DecodedCache::new("samples", SAMPLE_BYTES)?,
            verdicts: indexes::damage::Verdicts::new(10_000),
            widths: moka::sync::Cache::new(50_000),
            options,
        }))
    }

    pub fn shed_caches(&self) {
        self.cache.clear();
    }

    pub fn publish_metrics(&self) {
        self.cache.publish_metrics();
        self.samples.publish_metrics();
    }

    fn rows(self: &Arc<Self>, snapshot: &Snapshot) -> Rows {
        Rows { layout: Layout::of(snapshot), snapshot: snapshot.clone(), reader: self.clone() }
    }
}

/// What `EXPLAIN` says of any read of this snapshot.
fn described(snapshot: &Snapshot) -> String {
    let table = snapshot.table();
    format!(
        "table={}, lanceCatalogType={}, lanceVersion={}, lanceManagedVersioning={}{}, lanceFragments={}, \
         lanceFragmentGrouping=FRAGMENT",
        table.name,
        table.kind.name(),
        snapshot.version(),
        table.managed.is_some(),
        snapshot.timeline.branch.as_ref().map(|branch| format!(", lanceBranch={branch}")).unwrap_or_default(),
        snapshot.dataset().fragments().len(),
    )
}

/// A row's address is its fragment's id and its position there.
fn address(fragment: u64, offset: u32) -> u64 {
    fragment << 32 | u64::from(offset)
}
