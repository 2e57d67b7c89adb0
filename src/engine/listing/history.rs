//! `lance_versions`, `lance_tags` and `lance_branches`.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use lance::dataset::refs::{BranchContents, TagContents};

use crate::engine::bind::{Binder, Bound};
use crate::error::{Error, Result};
use crate::model::types::{integers, optional_texts, table, texts, times};
use crate::model::{SearchRequest, pb};
use crate::snapshot::Snapshot;
use crate::sql::{self, ArgumentList, TableFunction};

type Version = (u64, i64, Option<String>);

fn versions(all: &[Version]) -> Result<RecordBatch> {
    table([
        ("version", integers(all.iter().map(|row| row.0 as i64))),
        ("timestamp", times(all.iter().map(|row| Some(row.1)))),
        ("operation", optional_texts(all.iter().map(|row| row.2.as_ref()))),
    ])
}

/// Up to the pinned one.
async fn find_versions(last: Snapshot) -> Result<Vec<Version>> {
    let mut times = last.timeline.times(0).await?;
    times.retain(|(version, _)| *version <= last.version());
    let describe = |(version, time): (u64, i64)| {
        let dataset = last.dataset().clone();
        async move {
            let transaction = dataset.read_transaction_by_version(version).await.ok().flatten();
            Ok::<_, Error>((version, time, transaction.map(|transaction| transaction.operation.name().to_string())))
        }
    };
    futures::stream::iter(times).map(describe).buffered(16).try_collect().await
}

fn tags(all: &[(String, TagContents)]) -> Result<RecordBatch> {
    table([
        ("name", texts(all.iter().map(|row| &row.0))),
        ("branch", texts(all.iter().map(|row| row.1.branch.as_deref().unwrap_or("main")))),
        ("version", integers(all.iter().map(|row| row.1.version as i64))),
    ])
}

fn branches(all: &[(String, BranchContents)]) -> Result<RecordBatch> {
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

impl Binder<'_> {
    pub(in crate::engine) async fn history(
        &self,
        function: TableFunction,
        list: &ArgumentList,
        pin: Option<&pb::Pin>,
    ) -> Result<Bound> {
        let name = function.name();
        let mut arguments = self.context.arguments(name, list, &["table"])?;
        let (path, selector) = (
            sql::parse_name(&arguments.required_text("table")?)?,
            SearchRequest::selector(&mut arguments, self.context.zone)?,
        );
        arguments.finish()?;
        let snapshot = self.read(&path, selector, pin).await?;
        let (own, pinned) = (snapshot.clone(), Some(&snapshot));
        match function {
            TableFunction::Versions => self.lazy(name, pinned, versions, |_| find_versions(own)),
            TableFunction::Tags => {
                self.lazy(name, pinned, tags, |_| async move { Ok(by_name(own.dataset().tags().fetch_tags().await?)) })
            }
            TableFunction::Branches => self
                .lazy(name, pinned, branches, |_| async move { Ok(by_name(own.dataset().branches().fetch().await?)) }),
            _ => self.index_entries(own),
        }
    }
}
