//! A snapshot's indexes, each with its segments and the fragments that it covers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use lance::index::{DatasetIndexExt, DatasetIndexInternalExt};
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::ScalarIndex;
use lance_index::vector::VectorIndex;
use lance_table::format::IndexMetadata;
use lance_table::system_index::is_system_index;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    BTree,
    Bitmap,
    ZoneMap,
    BloomFilter,
    LabelList,
    NGram,
    Inverted,
    Vector,
    Other,
}

#[derive(Debug)]
pub struct IndexInfo {
    pub name: String,
    pub kind: IndexKind,
    pub field_id: i32,
    /// The column, as Lance spells a path.
    pub path: String,
    pub segments: Vec<IndexMetadata>,
    pub covered: RoaringBitmap,
    /// Compaction put off remapping it. Some sequences of such maintenance lose rows from an index.
    pub awaits_remap: bool,
}

fn kind_of(segment: &IndexMetadata) -> IndexKind {
    use IndexKind as K;
    let url = segment.index_details.as_ref().map(|details| details.type_url.to_lowercase()).unwrap_or_default();
    let kinds = [
        ("btree", K::BTree),
        ("bitmap", K::Bitmap),
        ("zonemap", K::ZoneMap),
        ("bloomfilter", K::BloomFilter),
        ("labellist", K::LabelList),
        ("ngram", K::NGram),
        ("inverted", K::Inverted),
        ("vector", K::Vector),
    ];
    kinds.into_iter().find(|(name, _)| url.ends_with(&format!("{name}indexdetails"))).map_or(K::Other, |(_, kind)| kind)
}

pub async fn indexes_of(snapshot: &Snapshot) -> Result<Arc<[Arc<IndexInfo>]>> {
    let dataset = snapshot.dataset();
    let load = async || {
        let all =
            if dataset.manifest().index_section.is_some() { dataset.load_indices().await? } else { Arc::default() };
        let awaits_remap = all.iter().any(|segment| is_system_index(segment) && segment.name.contains("frag_reuse"));
        let mut indexes: Vec<IndexInfo> = Vec::new();
        for segment in all.iter().filter(|segment| !is_system_index(segment)) {
            let Some(&field_id) = segment.fields.first() else { continue };
            let covered = segment.effective_fragment_bitmap(dataset.fragment_bitmap()).unwrap_or_default();
            if let Some(index) = indexes.iter_mut().find(|index| index.name == segment.name) {
                index.segments.push(segment.clone());
                index.covered |= covered;
            } else if let Ok(path) = dataset.schema().field_path(field_id) {
                let (name, kind, segments) = (segment.name.clone(), kind_of(segment), vec![segment.clone()]);
                indexes.push(IndexInfo { name, kind, field_id, path, segments, covered, awaits_remap });
            }
        }
        Ok::<_, Error>(indexes.into_iter().map(Arc::new).collect())
    };
    snapshot.derived(OnceCell::<Arc<[Arc<IndexInfo>]>>::new).get_or_try_init(|| Box::pin(load())).await.cloned()
}

/// Lance puts an index together anew from its cache for each use. One that is in use is kept open for a moment.
async fn kept_open<T: ?Sized + Send + Sync + 'static>(
    snapshot: &Snapshot,
    segment: &IndexMetadata,
    open: impl Future<Output = lance::Result<Arc<T>>>,
) -> Result<Arc<T>> {
    const KEPT_FOR: Duration = Duration::from_secs(1);
    let kept = snapshot.derived(Mutex::<HashMap<uuid::Uuid, Weak<T>>>::default);
    if let Some(index) = kept.lock().get(&segment.uuid).and_then(Weak::upgrade) {
        return Ok(index);
    }
    let index = open.await?;
    kept.lock().insert(segment.uuid, Arc::downgrade(&index));
    let held = index.clone();
    tokio::spawn(async move {
        tokio::time::sleep(KEPT_FOR).await;
        drop(held);
    });
    Ok(index)
}

impl IndexInfo {
    pub(super) async fn open_scalar(
        &self,
        snapshot: &Snapshot,
        segment: &IndexMetadata,
    ) -> Result<Arc<dyn ScalarIndex>> {
        let open =
            async { snapshot.dataset().open_scalar_index(&self.path, &segment.uuid, &NoOpMetricsCollector).await };
        kept_open(snapshot, segment, open).await
    }

    pub(super) async fn open_vector(
        &self,
        snapshot: &Snapshot,
        segment: &IndexMetadata,
    ) -> Result<Arc<dyn VectorIndex>> {
        let open =
            async { snapshot.dataset().open_vector_index(&self.path, &segment.uuid, &NoOpMetricsCollector).await };
        kept_open(snapshot, segment, open).await
    }

    /// The fragments that it does not cover, and their live rows.
    pub fn unindexed(&self, snapshot: &Snapshot) -> (usize, usize) {
        let outside =
            snapshot.dataset().fragments().iter().filter(|fragment| !self.covered.contains(fragment.id as u32));
        outside.fold((0, 0), |(count, rows), fragment| (count + 1, rows + fragment.num_rows().unwrap_or(0)))
    }
}
