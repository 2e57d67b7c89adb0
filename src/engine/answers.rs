//! What the engine gives back.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::activity::Activity;
use crate::error::Result;
use crate::model::types::{integers, table};
use crate::model::{Batches, pb};

/// Settings with their new values. No value resets one.
pub type SettingChanges = Vec<(&'static str, Option<String>)>;

/// A statement that has happened.
pub struct Done {
    pub result: RecordBatch,
    pub count: u64,
    pub settings: SettingChanges,
}

impl Done {
    pub fn counted(count: u64) -> Result<Self> {
        Ok(Self { result: table([("count", integers([count as i64]))])?, count, settings: Vec::new() })
    }

    /// For a statement that returns more than a count.
    pub fn reporting(result: RecordBatch) -> Self {
        Self { result, count: 0, settings: Vec::new() }
    }
}

pub fn count_schema() -> Result<SchemaRef> {
    Done::counted(0).map(|done| done.result.schema())
}

/// A read whose tables are pinned.
pub struct Pinned {
    pub schema: SchemaRef,
    /// It is a subscription.
    pub is_endless: bool,
    /// One for each endpoint. Their statement is still in plain text.
    pub reads: Vec<pb::PinnedRead>,
    pub holds_secrets: bool,
}

/// A read is only pinned. Any other statement is carried out at once.
pub enum Executed {
    Read(Pinned),
    Done(Done),
}

/// What preparing a statement tells.
pub struct Description {
    /// None for a statement that only counts rows.
    pub rows: Option<SchemaRef>,
    pub parameters: SchemaRef,
    pub holds_secrets: bool,
}

/// Rows that have their turn, and are computed as they are taken.
pub struct Started {
    pub schema: SchemaRef,
    pub batches: Batches,
}

/// A result that is still to be computed. Whoever drains it ends the activity.
pub struct ResultStream {
    pub schema: SchemaRef,
    pub batches: Batches,
    pub activity: Activity,
}

impl ResultStream {
    pub(super) fn of(activity: Activity, started: Result<Started>) -> Result<Self> {
        match started {
            Ok(Started { schema, batches }) => Ok(Self { schema, batches, activity }),
            Err(error) => activity.end_quietly(Err(error)),
        }
    }
}
