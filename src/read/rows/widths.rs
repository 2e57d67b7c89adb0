//! How large a column's values are once decoded. A file's size does not tell, since large values may compress to
//! almost nothing. So where its pages leave that open, a few rows are read.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lance_encoding::decoder::{ColumnInfo, PageEncoding, PageInfo};
use lance_encoding::format::metadata::PageLayout;
use lance_encoding::format::metadata::page_layout::Layout as PageKind;

use super::decode::{Wanted, unreadable};
use super::dictionaries::MOST_FIELDS;
use crate::error::Result;
use crate::model::types::{array_bytes, fixed_width};
use crate::read::{Reader, Rows, field_ids};
use crate::snapshot::Snapshot;

pub const SAMPLED_ROWS: u64 = 8;
/// A writer ends a page after some megabytes, so one with this many rows has small values.
const LONG_PAGE_ROWS: u64 = 16_384;
const SAMPLED_FRAGMENTS: usize = 64;

fn has_small_values(column: &ColumnInfo) -> bool {
    let is_plain = |page: &PageInfo| match &page.encoding {
        PageEncoding::Structural(PageLayout { layout: Some(PageKind::MiniBlockLayout(page)) }) => {
            page.dictionary.is_none() && page.rep_compression.is_none()
        }
        _ => false,
    };
    column.page_infos.iter().any(|page| page.num_rows >= LONG_PAGE_ROWS) || column.page_infos.iter().all(is_plain)
}

impl Rows {
    async fn may_be_large(&self, position: usize, column: usize) -> Result<bool> {
        if self.layout.has_blobs[column] {
            return Ok(true);
        }
        let dataset = self.snapshot.dataset();
        let ids = field_ids(&dataset.schema().fields[column]);
        for file in &dataset.fragments()[position].files {
            let own = file.fields.iter().zip(file.column_indices.iter()).filter(|(id, _)| ids.contains(id));
            let own: Vec<_> = own.filter_map(|(_, index)| usize::try_from(*index).ok()).collect();
            // The older formats compress only if they are told to.
            if own.is_empty() || (file.file_major_version, file.file_minor_version) < (2, 1) {
                continue;
            }
            if file.base_id.is_some() || file.fields.len() > MOST_FIELDS {
                return Ok(true);
            }
            let stored = self.stored_columns(position, file).await;
            let stored = stored
                .map_err(|error| unreadable(error).context(format_args!("table {}", self.snapshot.table().name)))?;
            if !own.iter().filter_map(|index| stored.get(*index)).all(|column| has_small_values(column)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The mean bytes of a value in each of these columns.
    async fn sampled(&self, position: usize, columns: &[usize]) -> Result<Vec<usize>> {
        let live = self.live(position).await?;
        let spread =
            (0..SAMPLED_ROWS).filter_map(|nth| live.select((live.len() * (2 * nth + 1) / (2 * SAMPLED_ROWS)) as u32));
        let mut offsets: Vec<_> = spread.collect();
        offsets.dedup();
        if offsets.is_empty() {
            return Ok(vec![0; columns.len()]);
        }
        let arrays = self.decode(position, columns, Wanted::Offsets(&offsets)).await?;
        Ok(arrays.iter().map(|pieces| pieces.iter().map(array_bytes).sum::<usize>() / offsets.len()).collect())
    }

    /// The bytes in one row of those of the columns whose values may be large.
    pub(in crate::read) async fn large_row_bytes(&self, position: usize, columns: &[usize]) -> Result<usize> {
        let key = |column| self.layout.key(&self.snapshot, position, column);
        let known = &self.reader.widths;
        let mut total = 0;
        let mut unknown = Vec::new();
        for column in columns.iter().copied().filter(|column| fixed_width(self.layout.data_type(*column)).is_none()) {
            if let Some(bytes) = known.get(&key(column)) {
                total += bytes;
            } else if Box::pin(self.may_be_large(position, column)).await? {
                unknown.push(column);
            } else {
                known.insert(key(column), 0);
            }
        }
        if !unknown.is_empty() {
            for (column, bytes) in unknown.iter().zip(Box::pin(self.sampled(position, &unknown)).await?) {
                known.insert(key(*column), bytes);
                total += bytes;
            }
        }
        Ok(total)
    }
}

impl Reader {
    /// The bytes of a whole row, in the widest of some of the fragments.
    pub async fn widest_row(self: &Arc<Self>, snapshot: &Snapshot) -> Result<usize> {
        let rows = &self.rows(snapshot);
        let fragments = snapshot.dataset().fragments();
        let columns = &Vec::from_iter(0..rows.layout.row_id());
        let measure = |position: usize| async move {
            let guessed = rows.layout.row_bytes(&fragments[position], columns);
            Ok(rows.large_row_bytes(position, columns).await?.max(guessed))
        };
        let some = (0..fragments.len()).step_by(fragments.len().div_ceil(SAMPLED_FRAGMENTS).max(1));
        let measures: Vec<_> = some.map(measure).collect();
        futures::stream::iter(measures)
            .buffered(4)
            .try_fold(1, |widest, bytes| async move { Ok(bytes.max(widest)) })
            .await
    }
}
