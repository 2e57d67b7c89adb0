//! A search within the part of a table that a policy gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::UInt64Type;
use datafusion::logical_expr::Expr;

use super::allowed::Kept;
use crate::dialect::only_shown;
use crate::error::{Error, Result};
use crate::model::{Coverage, SearchRequest, digest128};
use crate::read::scan::Predicate;
use crate::read::{Restriction, Rows};

/// The policy, with the rows that have all the columns which it needs.
pub struct Confined {
    pub whole: Rows,
    pub restriction: Arc<Restriction>,
}

impl Confined {
    /// `ranked_by` are the columns whose values decide which rows are found.
    pub fn check<'a>(&self, request: &SearchRequest, mut ranked_by: impl Iterator<Item = &'a str>) -> Result<()> {
        let Restriction { rows, masks, .. } = self.restriction.as_ref();
        if let Some(column) = ranked_by.find(|column| self.restriction.mask_of(column).is_some()) {
            return Err(Error::denied(format!(
                "your roles show '{column}' in only some rows, so it cannot be searched by"
            )));
        }
        if !masks.is_empty() && !request.prefilter {
            return Err(Error::denied(
                "your roles show some columns in only some rows, so a filter must be a prefilter",
            ));
        }
        let by_index = request.text.iter().any(|text| text.coverage != Coverage::Full)
            || request.vector.iter().any(|vector| vector.only_indexed);
        if rows.is_some() && by_index {
            return Err(Error::denied("under a row policy, a search cannot go by which rows an index covers"));
        }
        Ok(())
    }

    /// The rows that the search may find. A text search also needs to know all that the caller may see.
    pub async fn kept(&self, filter: Option<Expr>, is_text: bool, use_indexes: bool) -> Result<Option<Kept>> {
        let by = |test| Kept::by(test, &self.whole, use_indexes);
        let visible = match self.restriction.rows.clone() {
            Some(rows) if is_text || filter.is_none() => Some(by(rows).await?),
            _ => None,
        };
        let kept = match filter {
            Some(filter) => Some(by(self.restriction.guarded(filter, &self.whole.layout.schema)?).await?),
            None => visible.clone(),
        };
        Ok(kept.map(|kept| Kept { visible: visible.map(Box::new), ..kept }))
    }

    /// A column of the rows at these addresses, as the caller may see it.
    pub async fn shown(&self, column: &str, values: ArrayRef, addresses: &[u64]) -> Result<ArrayRef> {
        let table = &self.whole.layout.schema;
        if table.index_of(column).is_err() {
            let disguised = |id: u64| digest128([self.restriction.salt, id.into()].map(u128::to_le_bytes)) as u64;
            return Ok(Arc::new(values.as_primitive::<UInt64Type>().unary::<_, UInt64Type>(disguised)));
        }
        let tests = Vec::from_iter(self.restriction.mask_of(column).map(|mask| mask.shown_if.clone()));
        let Some(test) = Predicate::of(&tests, table)? else { return Ok(only_shown(&values, None)?) };
        let is_shown = test.keeps(&self.whole.take(addresses, &test.columns).await?, addresses.len())?;
        Ok(only_shown(&values, Some(&is_shown))?)
    }
}
