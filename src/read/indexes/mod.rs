//! A snapshot's indexes, each with its segments and the fragments that it covers.

pub mod damage;
pub mod documents;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lance::Dataset;
use lance::index::{DatasetIndexExt, DatasetIndexInternalExt};
use lance_index::frag_reuse::FRAG_REUSE_INDEX_NAME;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::scalar::ScalarIndex;
use lance_index::scalar::inverted::InvertedIndex;
use lance_index::scalar::inverted::document_tokenizer::LanceTokenizer;
use lance_index::vector::VectorIndex;
use lance_table::format::{Fragment, IndexMetadata, Manifest};
use lance_table::system_index::is_system_index;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

/// The kinds of index that reads tell apart.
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

/// One index of a snapshot.
#[derive(Debug)]
pub struct IndexInfo {
    pub name: String,
    pub kind: IndexKind,
    pub field_id: i32,
    /// The column, as Lance spells a path.
    pub path: String,
    pub segments: Vec<IndexMetadata>,
    pub covered: RoaringBitmap,
    /// Set from the start unless it takes a look at the index: see [`super::Reader::is_damaged`].
    pub(super) is_damaged: OnceLock<bool>,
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
        let mut indexes: Vec<IndexInfo> = Vec::new();
        for segment in all.iter().filter(|segment| !is_system_index(segment)) {
            let Some(&field_id) = segment.fields.first() else { continue };
            let covered = segment.effective_fragment_bitmap(dataset.fragment_bitmap()).unwrap_or_default();
            if let Some(index) = indexes.iter_mut().find(|index| index.name == segment.name) {
                index.segments.push(segment.clone());
                index.covered |= covered;
            } else if let Ok(path) = dataset.schema().field_path(field_id) {
                let name = segment.name.clone();
                let kind = kind_of(segment);
                let segments = vec![segment.clone()];
                indexes.push(IndexInfo { name, kind, field_id, path, segments, covered, is_damaged: OnceLock::new() });
            }
        }
        let has_deferred = all.iter().any(|segment| segment.name == FRAG_REUSE_INDEX_NAME);
        for index in &mut indexes {
            if let Some(is_damaged) = index.plain_verdict(dataset.manifest(), has_deferred) {
                index.is_damaged = is_damaged.into();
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
    /// Whether it is damaged, if the manifest tells. `has_deferred` says that some compaction put off its remap.
    fn plain_verdict(&self, manifest: &Manifest, has_deferred: bool) -> Option<bool> {
        // Before 0.8.15 Lance listed too few fragments for an index, and up to 0.21 some for two segments.
        let is_too_old = manifest.writer_version.as_ref().is_none_or(|writer| {
            writer.lance_lib_version().is_some_and(|version| (version.major, version.minor, version.patch) < (0, 8, 15))
        });
        let bitmaps = self.segments.iter().filter_map(|segment| segment.fragment_bitmap.as_ref());
        let listed: u64 = bitmaps.map(|fragments| fragments.intersection_len(&self.covered)).sum();
        match self.kind {
            _ if is_too_old || listed > self.covered.len() => Some(true),
            IndexKind::Inverted | IndexKind::LabelList => None,
            IndexKind::Vector
                if manifest.schema.field_by_id(self.field_id).is_some_and(|field| !field.children.is_empty()) =>
            {
                None
            }
            IndexKind::BTree | IndexKind::NGram if has_deferred && !manifest.uses_stable_row_ids() => None,
            _ => Some(false),
        }
    }

    /// Whether a compaction has moved its rows and left it to readers to follow them.
    pub async fn awaits_remap(&self, dataset: &Dataset) -> Result<bool> {
        let Some(moves) = dataset.frag_reuse_index().await? else { return Ok(false) };
        let is_behind = |segment: &IndexMetadata| {
            let later =
                moves.details.versions.iter().filter(|version| version.dataset_version >= segment.dataset_version);
            let mut moved = later.flat_map(|version| &version.groups).flat_map(|group| &group.new_frags);
            moved.any(|fragment| segment.fragment_bitmap.as_ref().is_none_or(|ids| ids.contains(fragment.id as u32)))
        };
        Ok(self.segments.iter().any(is_behind))
    }

    /// Of an INVERTED index.
    pub(super) async fn tokenizer(&self, snapshot: &Snapshot) -> Result<Box<dyn LanceTokenizer>> {
        let opened = self.open_scalar(snapshot, &self.segments[0]).await?;
        let index = opened.as_any().downcast_ref::<InvertedIndex>();
        Ok(index.ok_or_else(|| Error::internal("a text index of another kind"))?.tokenizer())
    }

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

    /// As far as the manifest tells.
    pub fn stored_bytes(&self) -> u64 {
        self.segments.iter().flat_map(|segment| segment.files.iter().flatten()).map(|file| file.size_bytes).sum()
    }

    pub fn unindexed(&self, snapshot: &Snapshot) -> Unindexed {
        let fragments = snapshot.dataset().fragments().iter();
        let outside = fragments.filter(|fragment| !self.covered.contains(fragment.id as u32));
        Unindexed { fragments: outside.clone().count(), rows: outside.filter_map(Fragment::num_rows).sum() }
    }
}

/// What an index does not cover.
pub struct Unindexed {
    pub fragments: usize,
    /// Without the deleted ones.
    pub rows: usize,
}
