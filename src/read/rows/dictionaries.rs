//! Has Lance hand over a column that it stored with a dictionary as one. Lance unpacks such a column value by value,
//! several times slower than Arrow does.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use lance_core::datatypes::{Field, LogicalType, Schema};
use lance_encoding::decoder::{ColumnInfo, PageEncoding, PageInfo};
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::page_layout::Layout;
use lance_encoding::format::metadata::{CompressiveEncoding, PageLayout};
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use lance_table::format::DataFile;
use tokio::sync::OnceCell;

use crate::error::Result;
use crate::read::Rows;

/// Finding out reads all of a file's metadata, which pays only for a long file that is not very wide.
const LEAST_ROWS: usize = 100_000;
pub const MOST_FIELDS: usize = 256;

/// By field id, the values in the largest dictionary of a column whose every page has one.
type Sizes = HashMap<i32, u64>;

/// For each fragment, and each of its files.
struct Known(Vec<Vec<OnceCell<Sizes>>>);

fn bits(encoding: &CompressiveEncoding) -> Option<u64> {
    match encoding.compression.as_ref()? {
        Compression::Flat(flat) => Some(flat.bits_per_value),
        Compression::InlineBitpacking(packed) => Some(packed.uncompressed_bits_per_value),
        Compression::Rle(runs) => bits(runs.values.as_ref()?),
        Compression::General(compressed) => bits(compressed.values.as_ref()?),
        _ => None,
    }
}

fn largest_dictionary(column: &ColumnInfo) -> Option<u64> {
    let size = |page: &PageInfo| match &page.encoding {
        PageEncoding::Structural(PageLayout { layout: Some(Layout::MiniBlockLayout(page)) })
            if page.dictionary.is_some() && page.value_compression.as_ref().and_then(bits) == Some(32) =>
        {
            Some(page.num_dictionary_items)
        }
        _ => None,
    };
    column.page_infos.iter().try_fold(0, |largest, page| Some(size(page)?.max(largest)))
}

/// Lance has no name for a dictionary of decimals or times.
fn dictionary_type(field: &Field) -> Option<LogicalType> {
    use DataType as T;
    let values = field.data_type();
    let is_plain =
        matches!(values, T::Int64 | T::UInt64 | T::Float64 | T::Utf8 | T::LargeUtf8 | T::Binary | T::LargeBinary);
    (is_plain && LogicalType::try_from(&values).ok()? == field.logical_type).then_some(())?;
    LogicalType::try_from(&T::Dictionary(T::Int32.into(), values.into())).ok()
}

impl Rows {
    /// For a file in the table's own folder.
    pub(in crate::read) async fn stored_columns(
        &self,
        position: usize,
        file: &DataFile,
    ) -> Result<Vec<Arc<ColumnInfo>>> {
        let dataset = self.snapshot.dataset();
        let store = dataset.object_store(None).await?;
        let path = dataset.data_dir().join(file.path.as_str());
        let scheduler = ScanScheduler::new(store.clone(), SchedulerConfig::max_bandwidth(&store));
        let opened = scheduler.open_file(&path, &file.file_size_bytes).await?;
        Ok(self.fragment(position).get_file_metadata(&opened).await?.column_infos.clone())
    }

    async fn dictionary_sizes(&self, position: usize, file: &DataFile) -> Result<Sizes> {
        let stored = self.stored_columns(position, file).await?;
        let size =
            |(id, column): (&i32, &i32)| Some((*id, largest_dictionary(stored.get(usize::try_from(*column).ok()?)?)?));
        Ok(file.fields.iter().zip(file.column_indices.iter()).filter_map(size).collect())
    }

    /// The same fields, with the type of a dictionary where that is faster. Each batch has its dictionary checked, so
    /// that may not be longer than the batch.
    pub(in crate::read) async fn with_dictionaries(
        &self,
        position: usize,
        wanted: &Schema,
        batch_rows: u32,
    ) -> Result<Schema> {
        let fragments = self.snapshot.dataset().fragments();
        let mut wanted = wanted.clone();
        let fragment = &fragments[position];
        if fragment.physical_rows < Some(LEAST_ROWS) || !fragment.overlays.is_empty() {
            return Ok(wanted);
        }
        let known = self
            .snapshot
            .derived(|| Known(fragments.iter().map(|fragment| vec![OnceCell::new(); fragment.files.len()]).collect()));
        for (file, sizes) in fragment.files.iter().zip(&known.0[position]) {
            let has_layouts = (file.file_major_version, file.file_minor_version) >= (2, 1);
            if !has_layouts || file.base_id.is_some() || file.fields.len() > MOST_FIELDS {
                continue;
            }
            for field in wanted.fields.iter_mut().filter(|field| file.fields.contains(&field.id)) {
                let Some(dictionary) = dictionary_type(field) else { continue };
                let sizes = sizes.get_or_try_init(|| Box::pin(self.dictionary_sizes(position, file))).await?;
                if sizes.get(&field.id).is_some_and(|size| *size <= batch_rows.into()) {
                    field.logical_type = dictionary;
                }
            }
        }
        Ok(wanted)
    }
}
