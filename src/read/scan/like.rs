//! `LIKE` with text between percent signs. Arrow searches row by row, and for two such pieces compiles a regular
//! expression for each batch. Here one search runs through all rows, and only those that it stops at are tested.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::{Column, LikeExpr, Literal};
use datafusion::physical_plan::PhysicalExpr;
use memchr::memmem::Finder;

/// A test of one column, such as `note LIKE '%late%delivery%'`.
#[derive(Debug)]
pub struct Like {
    /// Among the predicate's columns.
    pub slot: usize,
    prefix: String,
    /// At least one, and none is empty.
    pieces: Vec<Finder<'static>>,
    suffix: String,
    is_negated: bool,
}

impl Like {
    pub fn of(test: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<Self> {
        let like = test.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive())?;
        let slot = like.expr().downcast_ref::<Column>()?.index();
        (*schema.field(slot).data_type() == DataType::Utf8).then_some(())?;
        let ScalarValue::Utf8(Some(pattern)) = like.pattern().downcast_ref::<Literal>()?.value() else { return None };
        Self::new(slot, pattern, like.negated())
    }

    fn new(slot: usize, pattern: &str, is_negated: bool) -> Option<Self> {
        const MOST_PIECES: usize = 16;
        let (prefix, rest) = pattern.split_once('%')?;
        let (middle, suffix) = rest.rsplit_once('%')?;
        let pieces = middle.split('%').filter(|piece| !piece.is_empty());
        if pattern.contains(['_', '\\']) || !(1..=MOST_PIECES).contains(&pieces.clone().count()) {
            return None;
        }
        let pieces = pieces.map(|piece| Finder::new(piece).into_owned()).collect();
        Some(Self { slot, prefix: prefix.into(), pieces, suffix: suffix.into(), is_negated })
    }

    fn matches(&self, text: &[u8]) -> bool {
        let middle =
            text.strip_prefix(self.prefix.as_bytes()).and_then(|rest| rest.strip_suffix(self.suffix.as_bytes()));
        let after = |middle| self.pieces.iter().try_fold(middle, Self::after);
        middle.and_then(after).is_some()
    }

    fn after<'t>(text: &'t [u8], piece: &Finder) -> Option<&'t [u8]> {
        piece.find(text).map(|start| &text[start + piece.needle().len()..])
    }

    /// For which rows the test is true.
    pub fn passes(&self, column: &ArrayRef) -> BooleanBuffer {
        let column = column.as_string::<i32>();
        let start_of = |row: usize| column.value_offsets()[row] as usize;
        let data = &column.value_data()[..start_of(column.len())];
        let mut found = BooleanBufferBuilder::new(column.len());
        found.append_n(column.len(), false);
        let longest = self.pieces.iter().max_by_key(|piece| piece.needle().len());
        let mut row = 0;
        while let Some(distance) = longest.and_then(|piece| piece.find(&data[start_of(row)..])) {
            let place = start_of(row) + distance;
            while start_of(row + 1) <= place {
                row += 1;
            }
            found.set_bit(row, self.matches(&data[start_of(row)..start_of(row + 1)]));
            row += 1;
        }
        let passes = if self.is_negated { !&found.finish() } else { found.finish() };
        column.nulls().map_or_else(|| passes.clone(), |valid| &passes & valid.inner())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::compute::kernels::comparison::{like, nlike};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_passes_the_rows_that_arrow_does() {
        let mut random = StdRng::seed_from_u64(1);
        let mut text = |from: &[char], longest: usize| -> String {
            (0..random.random_range(0..=longest)).filter_map(|_| from.choose(&mut random)).collect()
        };
        let mut tested = 0;
        for round in 0..2000 {
            let pattern = text(&['a', 'b', 'é', '%', '%'], 7);
            let Some(ours) = Like::new(0, &pattern, round % 2 == 1) else { continue };
            let rows = (0..40).map(|row| Some(text(&['a', 'b', 'é', '\n'], 6)).filter(|_| row % 7 != 0));
            let column = StringArray::from_iter(rows).slice(round % 5, round % 31);
            let test = if ours.is_negated { nlike } else { like };
            let theirs = test(&column, &StringArray::new_scalar(&pattern)).expect("verdicts");
            let passes = ours.passes(&(Arc::new(column) as _));
            assert!(passes.iter().eq(theirs.iter().map(|verdict| verdict == Some(true))), "{pattern}");
            tested += 1;
        }
        assert!(tested > 300);
    }
}
