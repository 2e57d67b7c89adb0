//! The column that is searched, and its values in the rows that no index serves.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringBitmap;

use super::allowed::Kept;
use crate::error::{Error, Result};
use crate::model::{Name, digest128};
use crate::read::Rows;
use crate::read::rows::Block;
use crate::snapshot::Snapshot;

const BLOCKS_IN_A_STRETCH: u32 = 8;
/// Reading a smaller fragment by itself costs more than searching it.
const SMALL_FRAGMENT_ROWS: u32 = 128;
const FRAGMENTS_AT_ONCE: usize = 16;

/// A column, or a field within one.
#[derive(Clone)]
pub struct Column {
    pub field_id: i32,
    /// As Lance spells it.
    pub path: String,
    pub data_type: DataType,
    /// Of the table's column that it is, or lies in.
    pub position: usize,
    /// The names that lead from that column to it.
    pub members: Vec<String>,
}

impl Column {
    pub fn named(snapshot: &Snapshot, name: &str) -> Result<Self> {
        let schema = snapshot.dataset().schema();
        let field = match Name::loose(name).column(schema.fields.iter().map(|field| field.name.as_str())) {
            Ok(stored) => schema.fields.iter().find(|field| field.name == stored),
            Err(missing) => Some(schema.field(name).ok_or(missing)?),
        };
        Self::with_id(snapshot, field.ok_or_else(vanished)?.id)
    }

    pub fn with_id(snapshot: &Snapshot, field_id: i32) -> Result<Self> {
        let schema = snapshot.dataset().schema();
        let ancestry = schema.field_ancestry_by_id(field_id).unwrap_or_default();
        let (top, inner) = ancestry.split_first().ok_or_else(vanished)?;
        Ok(Self {
            field_id,
            path: schema.field_path(field_id)?,
            data_type: inner.last().unwrap_or(top).data_type(),
            position: schema.fields.iter().position(|field| field.id == top.id).ok_or_else(vanished)?,
            members: inner.iter().map(|field| field.name.clone()).collect(),
        })
    }

    /// Its own values, from those of the table's column.
    pub fn within(&self, mut values: ArrayRef) -> Result<ArrayRef> {
        for member in &self.members {
            let parent =
                values.as_struct_opt().ok_or_else(|| Error::invalid("a vector within a list cannot be searched"))?;
            let child = parent.column_by_name(member).ok_or_else(vanished)?;
            values = arrow::compute::nullif(child, &arrow::compute::is_null(parent)?)?;
        }
        Ok(values)
    }
}

fn vanished() -> Error {
    Error::internal("a column vanished")
}

/// Values of the table's column, with their rows' ids.
pub struct Values {
    pub ids: UInt64Array,
    pub values: ArrayRef,
}

/// Rows that are read in one step.
pub enum Stretch {
    Blocks {
        position: usize,
        range: Range<u32>,
    },
    /// Many small fragments, which are cached as one.
    Joined {
        positions: Vec<usize>,
        key: u128,
    },
}

/// Cuts the fragments at these positions into stretches.
pub async fn stretches(rows: &Rows, column: &Column, positions: &[usize]) -> Result<Vec<Stretch>> {
    let fragments = rows.snapshot.dataset().fragments();
    let joined = |positions: Vec<usize>| {
        let name = |position: &usize| {
            let fragment = &fragments[*position];
            let values = rows.layout.key(&rows.snapshot, *position, column.position);
            format!("{values} {} {:?}", fragment.id, fragment.deletion_file)
        };
        Stretch::Joined { key: digest128(positions.iter().map(name)), positions }
    };
    let mut all = Vec::new();
    let mut small = Vec::new();
    let mut small_blocks = 0.0;
    for position in positions.iter().copied() {
        let count = rows.physical_rows(position).await?;
        let block_rows = rows.layout.block_rows(&fragments[position], &[column.position]);
        if count > SMALL_FRAGMENT_ROWS.min(block_rows) {
            let step = block_rows * BLOCKS_IN_A_STRETCH;
            let ranges = (0..count).step_by(step as usize).map(|start| start..count.min(start.saturating_add(step)));
            all.extend(ranges.map(|range| Stretch::Blocks { position, range }));
            continue;
        }
        small.push(position);
        small_blocks += f64::from(count) / f64::from(block_rows);
        if small_blocks >= f64::from(BLOCKS_IN_A_STRETCH) / 2.0 {
            all.push(joined(std::mem::take(&mut small)));
            small_blocks = 0.0;
        }
    }
    if !small.is_empty() {
        all.push(joined(small));
    }
    Ok(all)
}

async fn blocks(
    rows: &Rows,
    column: &Column,
    position: usize,
    range: Range<u32>,
    kept: Option<&RoaringBitmap>,
) -> Result<Vec<Values>> {
    let size = rows.layout.block_rows(&rows.snapshot.dataset().fragments()[position], &[column.position]);
    let deleted = rows.deleted(position).await?;
    let block = |start: u32| {
        let range = start..range.end.min(start + size);
        match (kept, &deleted) {
            (Some(kept), _) => Block::of(range.clone(), kept.range(range)),
            (None, Some(deleted)) => Block::of(range.clone(), range.filter(|offset| !deleted.contains(*offset))),
            (None, None) => Block::whole(range),
        }
    };
    let blocks: Vec<_> = range.clone().step_by(size as usize).map(block).filter(|block| block.count() > 0).collect();
    let read = rows.read(position, &blocks, size, &[rows.layout.row_id(), column.position]).await?;
    Ok(read.iter().map(|arrays| Values::of(&arrays[0], &arrays[1])).collect())
}

impl Values {
    fn of(ids: &ArrayRef, values: &ArrayRef) -> Self {
        Self { ids: ids.as_primitive::<UInt64Type>().clone(), values: values.clone() }
    }
}

async fn joined(rows: &Rows, column: &Column, positions: &[usize], key: u128) -> Result<Vec<Values>> {
    let cache = &rows.reader.cache;
    let [ids_key, values_key] = [(key, 0, 0), (key, 1, 1)];
    if let Some((ids, values)) = cache.get(&ids_key).zip(cache.get(&values_key)) {
        return Ok(vec![Values::of(&ids, &values)]);
    }
    let whole =
        |position| async move { blocks(rows, column, position, 0..rows.physical_rows(position).await?, None).await };
    let reads = futures::stream::iter(positions.to_vec()).map(whole);
    let each: Vec<Values> = reads.buffered(FRAGMENTS_AT_ONCE).try_concat().await?;
    let ids = arrow::compute::concat(&Vec::from_iter(each.iter().map(|one| &one.ids as &dyn Array)));
    let values = arrow::compute::concat(&Vec::from_iter(each.iter().map(|one| one.values.as_ref())));
    // There may be none, or dictionaries that do not fit into one.
    let (Ok(ids), Ok(values)) = (ids, values) else { return Ok(each) };
    if cache.is_on() {
        cache.insert(ids_key, &ids);
        cache.insert(values_key, &values);
    }
    Ok(vec![Values::of(&ids, &values)])
}

impl Stretch {
    /// Its live rows. `kept` only saves reading: some rows that it lacks may come too.
    pub async fn read(&self, rows: &Rows, column: &Column, kept: Option<&Kept>) -> Result<Vec<Values>> {
        match self {
            Self::Joined { positions, key } => joined(rows, column, positions, *key).await,
            Self::Blocks { position, range } => {
                let id = rows.snapshot.dataset().fragments()[*position].id as u32;
                let none = RoaringBitmap::new();
                let kept = kept.map(|kept| kept.offsets.get(&id).unwrap_or(&none));
                blocks(rows, column, *position, range.clone(), kept).await
            }
        }
    }
}
