//! What the caller's policies mean for one statement. Binding fills it in, and writing goes by it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::physical_expr::PhysicalExpr;

use crate::error::{Error, Result};

/// The policies that a statement has met.
#[derive(Default)]
pub struct Policies {
    reads_a_part: AtomicBool,
    hides_a_key: AtomicBool,
    /// On the table that it changes.
    pub writes: OnceLock<Arc<WriteBounds>>,
}

impl Policies {
    pub fn note_part(&self) {
        self.reads_a_part.store(true, Relaxed);
    }

    pub fn note_hidden_key(&self) {
        self.hides_a_key.store(true, Relaxed);
    }

    /// For what matches rows by their key, and would take the part that it sees for the whole.
    pub(super) fn check_whole_keys(&self) -> Result<()> {
        if self.hides_a_key.load(Relaxed) {
            return Err(Error::denied("this needs the whole primary key, and a policy hides a part of it"));
        }
        Ok(())
    }

    pub fn apply(&self) -> bool {
        self.reads_a_part.load(Relaxed) || self.writes.get().is_some()
    }

    /// For what would tell of the rows that a policy hides.
    pub fn refuse(&self, what: &str) -> Result<()> {
        if self.apply() {
            return Err(Error::denied(format!("{what} needs the whole table, and a policy gives you only a part")));
        }
        Ok(())
    }
}

/// What a caller may write to a table.
pub struct WriteBounds {
    /// On whole rows. None allows all.
    pub rows: Option<Arc<dyn PhysicalExpr>>,
    pub hidden: Vec<String>,
    /// False if a new key could collide with a hidden row's, or has a hidden column. A duplicate would tell of those.
    pub may_give_keys: bool,
}

impl WriteBounds {
    pub fn hides(&self, column: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden == column)
    }

    pub fn allows(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let count = rows.num_rows();
        let Some(test) = &self.rows else { return Ok(vec![true; count].into()) };
        let verdicts = test.evaluate(rows)?.into_array(count)?;
        Ok(verdicts.as_boolean_opt().cloned().unwrap_or_else(|| vec![false; count].into()))
    }

    /// For rows as they would be stored.
    pub fn check(&self, rows: &RecordBatch, gives_key: bool) -> Result<()> {
        if gives_key && !self.may_give_keys {
            return Err(Error::denied(
                "under a policy, new keys can be written only if the primary key includes the policy's columns and hides none",
            ));
        }
        if self.allows(rows)?.true_count() < rows.num_rows() {
            return Err(Error::denied("a row would lie outside your policy on this table, so nothing was written"));
        }
        Ok(())
    }
}
