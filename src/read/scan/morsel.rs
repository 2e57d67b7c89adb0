//! A scan's unit of work.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringBitmap;

/// Some blocks of one fragment.
#[derive(Clone)]
pub struct Morsel {
    pub position: usize,
    pub range: Range<u32>,
    pub block_rows: u32,
    /// The rows that an index leaves in question. None is all.
    pub candidates: Option<Arc<RoaringBitmap>>,
    /// Of the columns that are read. It is a guess, unless it is measured.
    pub row_bytes: usize,
    pub is_measured: bool,
}

impl Morsel {
    /// The most that it can give.
    pub fn rows(&self) -> usize {
        self.candidates.as_ref().map_or(self.range.len(), |rows| rows.range_cardinality(self.range.clone()) as usize)
    }

    pub fn bytes(&self) -> usize {
        self.rows() * self.row_bytes
    }
}
