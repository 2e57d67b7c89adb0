//! `SHOW INDEX`, `lance_index_entries` and `SHOW LANCE INDEX JOBS`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lance::index::DatasetIndexExt;
use lance_table::format::IndexMetadata;

use crate::engine::bind::{Binder, Bound};
use crate::error::Result;
use crate::index::Job;
use crate::model::TableName;
use crate::model::pb::job_step::Kind as StepKind;
use crate::model::types::{flags, integers, optional_texts, table, texts, times};
use crate::read::{Reader, indexes_of};
use crate::snapshot::Snapshot;
use crate::sql::Argument;

struct Described {
    table: String,
    name: String,
    column: String,
    kind: String,
    properties: String,
    unindexed: usize,
    rows: usize,
    is_damaged: bool,
}

async fn describe(reader: Arc<Reader>, snapshot: Snapshot) -> Result<Vec<Described>> {
    let (dataset, mut described) = (snapshot.dataset(), Vec::new());
    let (descriptions, rows) = (dataset.describe_indices(None).await?, dataset.count_rows(None).await?);
    for index in indexes_of(&snapshot).await?.iter() {
        let description = descriptions.iter().find(|description| description.name() == index.name);
        let kind = description
            .map_or("", |description| description.index_type())
            .to_uppercase()
            .replace("LABELLIST", "LABEL_LIST");
        described.push(Described {
            table: snapshot.table().name.table.clone(),
            name: index.name.clone(),
            column: dataset.schema().field_path_minimal(index.field_id)?.replace('`', ""),
            kind,
            properties: description.and_then(|description| description.details().ok()).unwrap_or_else(|| "{}".into()),
            unindexed: index.unindexed(&snapshot).1,
            rows,
            is_damaged: reader.is_damaged(&snapshot, index).await?,
        });
    }
    described.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(described)
}

fn indexes(all: &[Described]) -> Result<RecordBatch> {
    table([
        ("Table", texts(all.iter().map(|index| &index.table))),
        ("Key_name", texts(all.iter().map(|index| &index.name))),
        ("Column_name", texts(all.iter().map(|index| &index.column))),
        ("Index_type", texts(all.iter().map(|index| &index.kind))),
        ("Properties", texts(all.iter().map(|index| &index.properties))),
        ("Indexed_rows", integers(all.iter().map(|index| index.rows.saturating_sub(index.unindexed) as i64))),
        ("Unindexed_rows", integers(all.iter().map(|index| index.unindexed as i64))),
        ("State", texts(all.iter().map(|index| if index.is_damaged { "damaged" } else { "ready" }))),
    ])
}

fn entries(all: &[(TableName, IndexMetadata)]) -> Result<RecordBatch> {
    table([
        ("CatalogName", texts(all.iter().map(|row| &row.0.catalog))),
        ("DatabaseName", texts(all.iter().map(|row| &row.0.database))),
        ("TableName", texts(all.iter().map(|row| &row.0.table))),
        ("IndexName", texts(all.iter().map(|row| &row.1.name))),
        ("IndexUuid", texts(all.iter().map(|row| row.1.uuid.to_string()))),
        ("DatasetVersion", integers(all.iter().map(|row| row.1.dataset_version as i64))),
    ])
}

fn message(job: &Job) -> Option<&str> {
    let failure =
        job.last.as_ref().filter(|last| last.kind() == StepKind::NotCommitted).map(|last| last.message.as_str());
    if job.is_damaged { Some("a record of this job is damaged") } else { failure }
}

fn jobs(all: &[Job]) -> Result<RecordBatch> {
    table([
        ("JobId", integers(all.iter().map(|job| job.id as i64))),
        ("CatalogName", texts(all.iter().map(|job| &job.payload.catalog))),
        ("DatabaseName", texts(all.iter().map(|job| &job.payload.database))),
        ("TableName", texts(all.iter().map(|job| &job.payload.table))),
        ("IndexName", texts(all.iter().map(|job| &job.payload.index))),
        ("Operation", texts(all.iter().map(|job| &job.payload.operation))),
        ("State", texts(all.iter().map(Job::state))),
        ("Progress", optional_texts(all.iter().map(|job| job.heartbeat.as_ref().map(|heartbeat| &heartbeat.progress)))),
        ("Message", optional_texts(all.iter().map(message))),
        ("Creator", texts(all.iter().map(|job| &job.payload.creator))),
        ("CreateTime", times(all.iter().map(|job| Some(job.payload.created_ms)))),
        ("ForceReleased", flags(all.iter().map(|job| job.release().is_some()))),
        ("ForceActor", optional_texts(all.iter().map(|job| job.release().map(|release| &release.actor)))),
        ("ForceTime", times(all.iter().map(|job| job.release().map(|release| release.time_ms)))),
        ("ForceNote", optional_texts(all.iter().map(|job| job.release().map(|release| &release.message)))),
        ("ForceWarning", optional_texts(all.iter().map(|job| job.release().map(|_| Job::RELEASE_WARNING)))),
    ])
}

impl Binder<'_> {
    pub(super) fn indexes(&self, snapshot: Snapshot) -> Result<Bound> {
        self.lazy("indexes", Some(&snapshot.clone()), indexes, |asker| {
            describe(asker.engine.parts.reader.clone(), snapshot)
        })
    }

    pub(super) fn index_entries(&self, snapshot: Snapshot) -> Result<Bound> {
        self.lazy("lance_index_entries", Some(&snapshot.clone()), entries, |_| async move {
            let segments =
                indexes_of(&snapshot).await?.iter().flat_map(|index| index.segments.clone()).collect::<Vec<_>>();
            Ok(segments.into_iter().map(|segment| (snapshot.table().name.clone(), segment)).collect())
        })
    }

    pub(super) async fn jobs(&self, id: Option<&Argument>) -> Result<Bound> {
        let one = match id.filter(|_| !self.is_preparing) {
            Some(id) => Some(self.engine.parts.indexer.jobs.visible(&self.call.principal, self.job_id(id)?).await?),
            None => None,
        };
        self.lazy("jobs", None, jobs, |asker| async move {
            let all = if let Some(job) = one { vec![job] } else { asker.engine.parts.indexer.jobs.all().await? };
            Ok(all.into_iter().filter(|job| job.is_visible_to(&asker.call.principal)).collect())
        })
    }
}
