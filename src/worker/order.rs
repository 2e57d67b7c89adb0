//! What the server and a worker tell each other: one line of JSON in, and lines of JSON out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lance::dataset::optimize::{CompactionTask, RewriteResult};
use lance::index::optimize::IndexSegmentResult;
use serde::{Deserialize, Serialize};

use super::Spec;
use crate::error::{Error, Kind, Result};
use crate::storage::StorageOptions;

/// What a worker writes.
#[derive(Serialize, Deserialize)]
pub enum Task {
    CreateIndex {
        name: String,
        spec: Spec,
    },
    RefreshIndex {
        name: String,
        segments: usize,
    },
    Compact {
        tasks: Vec<CompactionTask>,
        spills_lineage: bool,
    },
    /// The indexes that hold addresses, for rows that have moved to these fragments.
    Remap(Vec<RewriteResult>),
}

/// All that a worker is told, on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub uri: String,
    pub storage: StorageOptions,
    /// The paths, in the store, of the branch's folder and of the version's manifest.
    pub folder: String,
    pub manifest: String,
    pub version: u64,
    pub fingerprint: u64,
    pub task: Task,
}

/// The files that a worker has written, for the server to commit.
#[derive(Serialize, Deserialize)]
pub enum Built {
    Segment(Encoded),
    Refreshed(Vec<IndexSegmentResult>),
    Compacted(Vec<RewriteResult>),
    Remapped(Vec<Encoded>),
}

/// One line of the worker's standard output.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Progress(String),
    Done(Built),
    Failed { kind: Kind, message: String, cause: Option<String> },
}

/// One of Lance's protobuf messages, as text.
#[derive(Serialize, Deserialize)]
pub struct Encoded(String);

impl Encoded {
    pub fn new(message: &impl prost::Message) -> Self {
        Self(BASE64_STANDARD.encode(message.encode_to_vec()))
    }

    pub fn decode<M: prost::Message + Default>(&self) -> Result<M> {
        M::decode(&BASE64_STANDARD.decode(&self.0).map_err(Error::internal)?[..]).map_err(Error::internal)
    }
}
