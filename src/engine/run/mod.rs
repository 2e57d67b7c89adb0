//! One file of functions for each kind of statement.

mod alter;
mod attempt;
mod catalogs;
pub mod change;
mod context;
mod copy;
mod create;
pub mod describe;
mod drops;
pub mod edits;
mod execution;
mod explain;
mod indexes;
pub mod ingest;
mod insert;
mod maintain;
mod many;
pub mod read;
mod retries;
pub mod search;
pub mod session;
mod subscribe;
pub mod table_query;
pub mod upkeep;
mod views;

pub use context::Run;
pub use ingest::{Ingest, IngestMode};
