//! Reads rows of one fragment through Lance, by position and whether or not they are deleted.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, UInt64Type};
use futures::{StreamExt, TryStreamExt};
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use lance::dataset::scanner::RowAddrTreeMap;
use lance_core::datatypes::{BlobHandling, Schema};

use crate::error::{Error, Kind, Result};
use crate::model::types::conform_array;
use crate::read::Rows;

/// Which rows of a fragment to decode.
pub enum Wanted<'a> {
    /// Whole blocks of this many rows.
    Blocks(&'a [Range<u32>], u32),
    /// Rising positions.
    Offsets(&'a [u32]),
}

impl Wanted<'_> {
    fn lengths(&self) -> Vec<usize> {
        match self {
            Self::Blocks(blocks, _) => blocks.iter().map(ExactSizeIterator::len).collect(),
            Self::Offsets(offsets) => vec![offsets.len()],
        }
    }
}

fn mismatch() -> Error {
    Error::new(Kind::CorruptData, "a data file does not hold the rows that the manifest says")
}

/// Cuts a column's pieces anew, to these lengths.
fn recut(pieces: Vec<ArrayRef>, lengths: &[usize]) -> Result<Vec<ArrayRef>> {
    if pieces.iter().map(|piece| piece.len()).eq(lengths.iter().copied()) {
        return Ok(pieces);
    }
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() != lengths.iter().sum::<usize>() {
        return Err(mismatch());
    }
    let whole = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let starts = lengths.iter().scan(0, |start, length| Some(std::mem::replace(start, *start + length)));
    Ok(starts.zip(lengths).map(|(start, length)| whole.slice(start, *length)).collect())
}

impl Rows {
    pub fn fragment(&self, position: usize) -> FileFragment {
        let dataset = self.snapshot.dataset();
        FileFragment::new(dataset.clone(), dataset.fragments()[position].clone())
    }

    /// For each column, one array per block, or one for all the offsets.
    pub async fn decode(&self, position: usize, columns: &[usize], wanted: Wanted<'_>) -> Result<Vec<Vec<ArrayRef>>> {
        let stored = self.snapshot.dataset().schema();
        let lengths = wanted.lengths();
        let mut read: Vec<_> =
            columns.iter().copied().filter(|column| self.layout.data_type(*column) != &DataType::Null).collect();
        read.sort_unstable();
        read.dedup();
        let fields = read.iter().map(|column| stored.fields[*column].clone()).collect();
        let projection = Schema { fields, metadata: Default::default() };
        let batches = match read.iter().any(|column| self.layout.has_blobs[*column]) {
            _ if read.is_empty() => Ok(Vec::new()),
            true => Box::pin(self.scan_blobs(position, &projection, &wanted)).await,
            false => Box::pin(self.read_files(position, &projection, &wanted)).await,
        };
        let batches =
            batches.map_err(|error| unreadable(error).context(format_args!("table {}", self.snapshot.table().name)))?;
        let as_text = |batch: RecordBatch| {
            if batch.schema_ref().fields().iter().any(|field| lance_arrow::json::has_json_fields(field)) {
                Ok(lance_arrow::json::convert_lance_json_to_arrow(&batch)?)
            } else {
                Ok(batch)
            }
        };
        let batches = batches.into_iter().map(as_text).collect::<Result<Vec<_>>>()?;
        let column = |column: &usize| {
            let data_type = self.layout.data_type(*column);
            let Ok(index) = read.binary_search(column) else {
                return Ok(lengths.iter().map(|length| new_null_array(data_type, *length)).collect());
            };
            let pieces =
                batches.iter().map(|batch| conform_array(batch.columns().get(index).ok_or_else(mismatch)?, data_type));
            recut(pieces.collect::<Result<_>>()?, &lengths)
        };
        columns.iter().map(column).collect()
    }

    async fn read_files(&self, position: usize, projection: &Schema, wanted: &Wanted<'_>) -> Result<Vec<RecordBatch>> {
        let fragment = self.fragment(position);
        let config = FragReadConfig::default().with_ignore_deletions(true);
        let (blocks, rows) = match wanted {
            Wanted::Offsets(offsets) => {
                return Ok(vec![fragment.open(projection, config).await?.take_as_batch(offsets, None).await?]);
            }
            Wanted::Blocks(blocks, rows) => (blocks, *rows),
        };
        let reader = &fragment.open(&self.with_dictionaries(position, projection, rows).await?, config).await?;
        let read = |range: Range<u32>| async move {
            let tasks = reader.read_range(range, rows).await?;
            Ok::<_, Error>(tasks.buffered(1).try_collect::<Vec<_>>().await?)
        };
        let mut reads = Vec::new();
        for run in blocks.chunk_by(|left, right| left.end == right.start) {
            reads.push(read(run[0].start..run[run.len() - 1].end));
        }
        Ok(futures::future::try_join_all(reads).await?.concat())
    }

    /// Only Lance's scanner fetches the bytes of blobs.
    async fn scan_blobs(&self, position: usize, projection: &Schema, wanted: &Wanted<'_>) -> Result<Vec<RecordBatch>> {
        let dataset = self.snapshot.dataset();
        let fragment = dataset.fragments()[position].clone();
        let offsets: Vec<u32> = match wanted {
            Wanted::Blocks(blocks, _) => blocks.iter().cloned().flatten().collect(),
            Wanted::Offsets(offsets) => offsets.to_vec(),
        };
        let mut addresses = RowAddrTreeMap::new();
        addresses.insert_bitmap(fragment.id as u32, offsets.iter().copied().collect());
        let mut scanner = dataset.scan();
        scanner.with_fragments(vec![fragment]).with_physical_row_addr_prefilter(addresses).with_row_address();
        let batch =
            scanner.project_with_schema(projection)?.blob_handling(BlobHandling::AllBinary).try_into_batch().await?;
        // The scanner leaves out deleted rows. Callers never ask for one, so each offset has its row.
        let found =
            batch.column_by_name(crate::model::ROW_ADDRESS).and_then(|found| found.as_primitive_opt::<UInt64Type>());
        let mut order: Vec<_> =
            found.ok_or_else(mismatch)?.values().iter().map(|address| *address as u32).zip(0u32..).collect();
        order.sort_unstable();
        if !order.iter().map(|(offset, _)| offset).eq(&offsets) {
            return Err(mismatch());
        }
        let order = UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row));
        let columns = batch.columns().iter().map(|column| take(column, &order, None)).collect::<Result<_, _>>()?;
        Ok(vec![RecordBatch::try_new(batch.schema(), columns)?])
    }
}

/// The request was ours and sound, so what Lance calls bad input or a bug is the file's fault.
pub fn unreadable(error: Error) -> Error {
    match error.kind() {
        Kind::InvalidArgument | Kind::Internal => {
            Error::new(Kind::CorruptData, "a file of the table is corrupt and cannot be read")
                .caused_by(error.in_full())
        }
        _ => error,
    }
}
