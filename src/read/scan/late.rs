//! Takes a top-N bound to the indexes. It is not known when a scan starts, so it is looked up part of the way through.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use super::lookup::{Candidates, Translator};
use super::morsel::Morsel;
use super::predicate::Predicate;
use crate::error::{Error, Result};
use crate::read::{IndexInfo, Rows};

type Indexes = Arc<[Arc<IndexInfo>]>;

/// One scan's wait for a bound that is worth looking up.
#[derive(Default)]
pub struct LateLookup {
    bound: OnceLock<(Arc<Predicate>, Indexes)>,
    candidates: OnceCell<Candidates>,
    skipped: AtomicUsize,
}

impl LateLookup {
    pub fn wait_for(&self, bound: &Arc<Predicate>, indexes: &Indexes) {
        self.bound.get_or_init(|| (bound.clone(), indexes.clone()));
    }

    /// How many rows it has ruled out since the last call.
    pub fn take_skipped(&self) -> usize {
        self.skipped.swap(0, Relaxed)
    }

    /// The morsel with fewer candidates, once the bound has proven so tight that an index answers with few rows.
    /// A bound only tightens, so one answer holds to the end.
    pub async fn narrowed(&self, rows: &Rows, morsel: &Morsel) -> Result<Option<Morsel>> {
        let is_due =
            |(bound, _): &&(Arc<Predicate>, Indexes)| self.candidates.initialized() || bound.keeps_hardly_any();
        let Some((bound, indexes)) = self.bound.get().filter(is_due) else { return Ok(None) };
        let ask = async || {
            let translator = Translator { rows, indexes, columns: &bound.columns, asks_range: |_, _| true };
            match bound.current()?.and_then(|predicate| translator.translate(&predicate)) {
                Some(lookup) => lookup.candidates(rows).await,
                None => Ok::<_, Error>(Candidates::new()),
            }
        };
        let id = rows.snapshot.dataset().fragments()[morsel.position].id as u32;
        let Some(found) = self.candidates.get_or_try_init(ask).await?.get(&id) else { return Ok(None) };
        let candidates = morsel.candidates.as_deref().map_or_else(|| found.clone(), |earlier| earlier & found);
        let range = morsel.range.clone();
        self.skipped.fetch_add(range.len() - candidates.range_cardinality(range.clone()) as usize, Relaxed);
        Ok(Some(Morsel { range, candidates: Some(candidates.into()), ..*morsel }))
    }
}
