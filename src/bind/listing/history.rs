//! `lance_versions`, `lance_tags` and `lance_branches`.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use lance::dataset::refs::{BranchContents, TagContents};

use crate::commit::AUTHOR_KEY;
use crate::error::Result;
use crate::model::types::{integers, optional_integers, optional_texts, table, texts, times};
use crate::snapshot::Snapshot;

/// A row of `lance_versions`.
pub struct Version {
    number: u64,
    time_ms: i64,
    operation: Option<String>,
    rows: Option<usize>,
    author: Option<String>,
}

pub fn versions(all: &[Version]) -> Result<RecordBatch> {
    table([
        ("version", integers(all.iter().map(|version| version.number as i64))),
        ("timestamp", times(all.iter().map(|version| Some(version.time_ms)))),
        ("operation", optional_texts(all.iter().map(|version| version.operation.as_ref()))),
        ("rows", optional_integers(all.iter().map(|version| version.rows.map(|rows| rows as i64)))),
        ("author", optional_texts(all.iter().map(|version| version.author.as_ref()))),
    ])
}

/// Up to the pinned one.
pub async fn find_versions(last: Snapshot) -> Result<Vec<Version>> {
    let mut times = last.timeline.times(0).await?;
    times.retain(|(version, _)| *version <= last.version());
    let describe = |(version, time_ms)| describe(last.clone(), version, time_ms);
    futures::stream::iter(times).map(describe).buffered(16).try_collect().await
}

/// What cannot be read of a version is left out.
async fn describe(last: Snapshot, number: u64, time_ms: i64) -> Result<Version> {
    let transaction = last.dataset().read_transaction_by_version(number).await.ok().flatten();
    let properties = transaction.as_ref().and_then(|transaction| transaction.transaction_properties.as_ref());
    Ok(Version {
        number,
        time_ms,
        author: properties.and_then(|properties| properties.get(AUTHOR_KEY).cloned()),
        operation: transaction.map(|transaction| transaction.operation.name().to_string()),
        rows: last.timeline.rows_at(number).await.ok().flatten(),
    })
}

pub fn tags(all: &[(String, TagContents)]) -> Result<RecordBatch> {
    table([
        ("name", texts(all.iter().map(|row| &row.0))),
        ("branch", texts(all.iter().map(|row| row.1.branch.as_deref().unwrap_or("main")))),
        ("version", integers(all.iter().map(|row| row.1.version as i64))),
    ])
}

pub fn branches(all: &[(String, BranchContents)]) -> Result<RecordBatch> {
    table([
        ("name", texts(all.iter().map(|row| &row.0))),
        ("parent_branch", texts(all.iter().map(|row| row.1.parent_branch.as_deref().unwrap_or("main")))),
        ("parent_version", integers(all.iter().map(|row| row.1.parent_version as i64))),
        ("created_at", times(all.iter().map(|row| (row.1.create_at as i64).checked_mul(1000)))),
    ])
}

fn by_name<T>(mut rows: Vec<(String, T)>) -> Vec<(String, T)> {
    rows.sort_by(|left, right| left.0.cmp(&right.0));
    rows
}

pub async fn find_tags(snapshot: Snapshot) -> Result<Vec<(String, TagContents)>> {
    Ok(by_name(snapshot.dataset().tags().fetch_tags().await?))
}

pub async fn find_branches(snapshot: Snapshot) -> Result<Vec<(String, BranchContents)>> {
    Ok(by_name(snapshot.dataset().branches().fetch().await?))
}
