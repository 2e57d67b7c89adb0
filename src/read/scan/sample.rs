//! Estimates for planning joins, from a few runs of a table's rows. Lance keeps no statistics on values.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::Expr;
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::exec::guessed_selectivity;
use super::predicate::Predicate;
use crate::error::Result;
use crate::model::whole::extent;
use crate::read::rows::decode::Wanted;
use crate::read::{Rows, SnapshotTable};

const RUNS: usize = 4;
const RUN_ROWS: usize = 2048;
/// A few runs miss what is rare or lies together, as one year does in a calendar. So a small table is tested whole.
const WHOLLY_TESTED_ROWS: usize = 1 << 17;

/// What a scan is expected to give. It never decides an answer, only the way to it.
pub struct Estimate {
    pub rows: f64,
    pub table_rows: f64,
    /// How many values each of the asked columns has in the whole table.
    pub distinct: Vec<f64>,
}

#[derive(Default)]
struct Counted(Mutex<HashMap<usize, f64>>);

struct Sample {
    rows: Rows,
    /// A fragment's position, and rows of it. They are evenly spread over the table.
    runs: Vec<(usize, Range<u32>)>,
    table_rows: f64,
}

impl Sample {
    fn of(rows: Rows) -> Option<Self> {
        let fragments = rows.snapshot.dataset().fragments();
        let sizes = fragments.iter().map(|fragment| fragment.physical_rows).collect::<Option<Vec<_>>>()?;
        let total = sizes.iter().sum::<usize>();
        let mut before = 0;
        let mut runs = Vec::new();
        let stride = total.div_ceil(RUNS).max(RUN_ROWS);
        for (position, size) in sizes.into_iter().enumerate() {
            let starts = (usize::next_multiple_of(before, stride) - before..size).step_by(stride);
            runs.extend(starts.map(|start| (position, start as u32..size.min(start + RUN_ROWS) as u32)));
            before += size;
        }
        let table_rows = fragments.iter().map(|fragment| fragment.num_rows()).sum::<Option<usize>>()? as f64;
        Some(Self { rows, runs, table_rows })
    }

    /// All rows, if that is cheap for these columns.
    fn whole(&self, columns: &[usize]) -> Option<Self> {
        let fragments = self.rows.snapshot.dataset().fragments();
        let are_narrow = columns.iter().all(|column| self.rows.layout.data_type(*column).is_primitive());
        (are_narrow && fragments.len() <= RUNS && self.rows.table_rows() <= WHOLLY_TESTED_ROWS).then_some(())?;
        let sizes = fragments.iter().filter_map(|fragment| fragment.physical_rows);
        let runs = sizes.enumerate().filter(|(_, rows)| *rows > 0).map(|(position, rows)| (position, 0..rows as u32));
        Some(Self { rows: self.rows.clone(), runs: runs.collect(), table_rows: self.table_rows })
    }

    fn size(&self) -> f64 {
        self.runs.iter().map(|(_, run)| run.len() as f64).sum()
    }

    fn can_read(&self, column: usize) -> bool {
        let layout = &self.rows.layout;
        let fragments = self.rows.snapshot.dataset().fragments();
        let is_narrow = |(position, _): &(usize, _)| layout.block_rows(&fragments[*position], &[column]) >= 256;
        layout.has_blobs.get(column) == Some(&false) && self.runs.iter().all(is_narrow)
    }

    /// For each run, these columns.
    async fn read(&self, columns: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        let cache = &self.rows.reader.samples;
        let run = async |(position, run): (usize, Range<u32>)| {
            let key = |column: &usize| self.rows.cache_key(position, *column, &run);
            if let Some(arrays) = columns.iter().map(|column| cache.get(&key(column))).collect() {
                return Ok(arrays);
            }
            let wanted = Wanted::Blocks(std::slice::from_ref(&run), run.len() as u32);
            let arrays = self.rows.decode(position, columns, wanted).await?.concat();
            columns.iter().zip(&arrays).for_each(|(column, array)| cache.insert(key(column), array));
            Ok(arrays)
        };
        try_join_all(self.runs.clone().into_iter().map(run).collect::<Vec<_>>()).await
    }

    async fn selectivity(&self, filters: &[Expr]) -> Option<f64> {
        let test = Predicate::of(filters, &self.rows.layout.with_row_ids).ok()??;
        test.columns.iter().all(|column| self.can_read(*column)).then_some(())?;
        let whole = self.whole(&test.columns);
        let sample = whole.as_ref().unwrap_or(self);
        let mut kept = 0;
        for (arrays, (_, run)) in sample.read(&test.columns).await.ok()?.iter().zip(&sample.runs) {
            kept += test.keeps(arrays, run.len()).ok()?.count_set_bits();
        }
        Some((kept as f64).max(0.5) / sample.size().max(1.0))
    }

    async fn distinct(&self, column: usize) -> Option<f64> {
        let counted = self.rows.snapshot.derived(Counted::default);
        if let Some(known) = counted.0.lock().get(&column) {
            return Some(*known);
        }
        self.can_read(column).then_some(())?;
        let converter = RowConverter::new(vec![SortField::new(self.rows.layout.data_type(column).clone())]).ok()?;
        let runs = self.read(&[column]).await.ok()?;
        let most = most_numbers(&runs.concat()).unwrap_or(f64::INFINITY);
        let runs = runs.iter().map(|arrays| converter.convert_columns(arrays).ok()).collect::<Option<Vec<_>>>()?;
        let mut seen_in = HashMap::<_, u32>::new();
        for (number, run) in runs.iter().enumerate() {
            run.iter().for_each(|value| *seen_in.entry(value).or_default() |= 1 << number);
        }
        let estimate = extrapolated(seen_in.values().copied(), self.table_rows / self.size().max(1.0)).min(most);
        counted.0.lock().insert(column, estimate);
        Some(estimate)
    }
}

/// Whole numbers cannot be more than lie between the least and the greatest. The last run starts a quarter before the end.
fn most_numbers(runs: &[ArrayRef]) -> Option<f64> {
    let extent = extent(&concat(&runs.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok()?)?;
    let width = *extent.end() as f64 - *extent.start() as f64;
    (width >= 0.0).then(|| width * RUNS as f64 / (RUNS - 1) as f64 + 1.0)
}

/// Capture and recapture: the fewer values two runs share, the more the table has. `seen_in` has a bit for each run.
fn extrapolated(seen_in: impl Iterator<Item = u32>, table_to_sample: f64) -> f64 {
    let mut in_run = [0.0; RUNS];
    let mut seen = 0.0;
    let mut shared = 0.0;
    for runs in seen_in {
        (0..RUNS).for_each(|run| in_run[run] += f64::from(runs >> run & 1));
        seen += 1.0;
        shared += f64::from(runs.count_ones() * (runs.count_ones() - 1) / 2);
    }
    let pairs: f64 = (0..RUNS).map(|run| in_run[run] * in_run[..run].iter().sum::<f64>()).sum();
    let at_most = seen * table_to_sample;
    if shared > 0.0 { at_most.min(pairs / shared) } else { at_most }.max(seen).max(1.0)
}

impl SnapshotTable {
    /// None if the manifest gives no row counts. What cannot be sampled is guessed: the scan itself reports faults.
    pub async fn estimate(&self, filters: &[Expr], columns: &[usize]) -> Option<Estimate> {
        let sample = Sample::of(self.reader.rows(&self.snapshot))?;
        let table_rows = sample.table_rows.max(1.0);
        let sample = &sample;
        let distinct = |column: usize| async move { sample.distinct(column).await.unwrap_or(table_rows) };
        let distinct = futures::future::join_all(columns.iter().copied().map(distinct).collect::<Vec<_>>());
        let (selectivity, distinct) = futures::join!(sample.selectivity(filters), distinct);
        let rows = table_rows * selectivity.unwrap_or_else(|| guessed_selectivity(filters));
        Some(Estimate { rows, table_rows, distinct })
    }
}
