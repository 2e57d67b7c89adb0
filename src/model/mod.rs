//! Validated names, selectors, settings, pins and outcomes.

mod arguments;
mod embedding;
pub mod files;
pub mod ipc;
pub mod json;
pub mod lossless;
pub mod marks;
mod name;
mod parquet_encoder;
mod search;
mod selector;
mod settings;
pub mod text;
mod text_query;
pub mod time;
mod type_names;
pub mod types;
pub mod whole;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;

pub use arguments::Arguments;
pub use embedding::{Embedder, Filling};
pub use name::{Name, Path, TableBranch, TableName, check_new_name, is_plain_segment, name_as_typed, quoted_name};
pub use parquet_encoder::ParquetEncoder;
pub use search::{Fusion, Metric, QueryVectors, SearchKind, SearchRequest, Tuning, VectorQuery};
pub use selector::{At, Bounds, Increment, Reference, Selector, Window, check_ref_name};
pub use settings::{Settings, parse_flag};
pub use text_query::{Clause, Coverage, Group, MOST_CLAUSES, Matching, TextQuery, Words};
pub use type_names::sql_type_name;

use crate::error::Error;

#[allow(clippy::enum_variant_names)]
pub mod pb {
    include!(concat!(env!("OUT_DIR"), "/lancegate.v1.rs"));
}

/// The version of every ticket, handle and stored record that this release writes.
pub const FORMAT_VERSION: u32 = 1;

/// The columns that a stored table has besides its own.
pub const ROW_ID: &str = "_rowid";
pub const ROW_ADDRESS: &str = "_rowaddr";

/// Rows that are computed or received as they are asked for.
pub type Batches = BoxStream<'static, Result<RecordBatch, Error>>;

/// What a creation does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Skip,
    Replace,
}

/// The two kinds of named version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefKind {
    Tag,
    Branch,
}

impl RefKind {
    pub fn name(self) -> &'static str {
        if self == Self::Tag { "tag" } else { "branch" }
    }
}

/// Whether a table is still being written. Upkeep does only what is pressing while it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Busy,
    Quiet,
}

/// What became of a commit.
#[must_use]
#[derive(Clone)]
pub enum Outcome<T> {
    Committed(T),
    NotCommitted(Error),
    /// It may have landed, or may still land. It must not be tried again.
    Unknown(Error),
    /// It landed, but the work after it failed.
    CommittedNotRefreshed(Error),
}

impl<T> Outcome<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Self::Committed(value) => Outcome::Committed(change(value)),
            Self::NotCommitted(error) => Outcome::NotCommitted(error),
            Self::Unknown(error) => Outcome::Unknown(error),
            Self::CommittedNotRefreshed(error) => Outcome::CommittedNotRefreshed(error),
        }
    }

    pub fn label(&self) -> &'static str {
        match self {
            Self::Committed(_) => "committed",
            Self::NotCommitted(_) => "not_committed",
            Self::Unknown(_) => "unknown",
            Self::CommittedNotRefreshed(_) => "committed_not_refreshed",
        }
    }
}

/// SHA-256 of the parts, each with its length so that no two lists collide.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> [u8; 32] {
    let mut context = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_le_bytes());
        context.update(part.as_ref());
    }
    let mut bytes = [0; 32];
    bytes.copy_from_slice(context.finish().as_ref());
    bytes
}

/// The first half of [`digest`]: short enough for a key, long enough never to collide.
pub fn digest128<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> u128 {
    digest(parts)[..16].iter().fold(0, |sum, byte| sum << 8 | u128::from(*byte))
}

/// A name for users' text that is safe in any path.
pub fn hashed_name<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    format!("{:032x}", digest128(parts))
}
