//! Our scan does not go through Lance's, so it must make the repairs that Lance's makes, and refuse what it does not know.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lance::Dataset;
use lance_table::feature_flags as flags;
use lance_table::format::Fragment;

use crate::error::{Error, Result};

/// Lance checks its own list, which an upgrade widens. A feature joins ours once a test compares its rows.
const KNOWN_FEATURES: u64 = flags::FLAG_DELETION_FILES
    | flags::FLAG_STABLE_ROW_IDS
    | flags::FLAG_USE_V2_FORMAT_DEPRECATED
    | flags::FLAG_TABLE_CONFIG
    | flags::FLAG_BASE_PATHS
    | flags::FLAG_DISABLE_TRANSACTION_FILE
    | flags::FLAG_UNSTABLE_DATA_OVERLAY_FILES
    | flags::FLAG_COVERED_INDEX_METADATA
    | flags::FLAG_MIXED_DATA_FILE_VERSIONS
    | flags::FLAG_FRAGMENT_REUSE_INDEX
    | flags::FLAG_SPILLED_ROW_LINEAGE
    | flags::FLAG_MANAGED_BLOBS;
const FILES_AT_ONCE: usize = 16;

fn repeats_a_field(fragment: &Fragment) -> bool {
    let mut seen = HashSet::new();
    let mut ids = fragment.files.iter().flat_map(|file| file.fields.iter()).filter(|id| **id >= 0);
    fragment.files.len() > 1 && ids.any(|id| !seen.insert(id))
}

fn check(dataset: &Dataset) -> Result<()> {
    let unknown = dataset.manifest().reader_feature_flags & !KNOWN_FEATURES;
    if unknown != 0 {
        let bit = unknown.trailing_zeros();
        return Err(Error::unsupported(format!("it needs Lance's reader feature flag {bit}, which lancegate lacks")));
    }
    if dataset.fragment_bitmap().len() != dataset.fragments().len() as u64 {
        return Err(Error::unsupported(
            "an old release of Lance used a fragment id twice, so rows have no single address; copy the table with Lance",
        ));
    }
    if dataset.fragments().iter().any(repeats_a_field) {
        return Err(Error::unsupported(
            "an old release of Lance gave two columns one field id; any commit by a current Lance repairs that",
        ));
    }
    Ok(())
}

/// A manifest that names no writer may give a fragment's live rows as all its rows. Its files know better.
async fn recount(dataset: &mut Dataset) -> Result<()> {
    let count = |fragment: lance::dataset::fragment::FileFragment| async move {
        let physical_rows = Some(fragment.physical_rows().await?);
        Ok::<_, Error>(Fragment { physical_rows, ..fragment.into() })
    };
    let counted = futures::stream::iter(dataset.get_fragments()).map(count).buffered(FILES_AT_ONCE);
    let fragments = Arc::new(counted.try_collect().await?);
    Arc::make_mut(&mut dataset.manifest).fragments = fragments;
    Ok(())
}

pub async fn readable(mut dataset: Dataset) -> Result<Dataset> {
    check(&dataset)?;
    if dataset.manifest().writer_version.is_none() {
        Box::pin(recount(&mut dataset)).await?;
    }
    Ok(dataset)
}
