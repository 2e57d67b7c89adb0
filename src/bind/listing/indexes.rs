//! `SHOW INDEX`, `lance_index_entries`, `lance_index_recall` and `SHOW LANCE INDEX JOBS`.

use std::sync::Arc;

use arrow::array::{Float64Array, RecordBatch};
use lance::index::DatasetIndexExt;
use lance_table::format::IndexMetadata;

use super::lazy::lazy;
use crate::activity::Length;
use crate::bind::binder::{Binder, Bound};
use crate::dialect::Context;
use crate::error::{Error, Kind, Result};
use crate::index::Job;
use crate::model::pb::job_step::Kind as StepKind;
use crate::model::types::{flags, integers, optional_texts, table, texts, times};
use crate::model::{Arguments, Name, TableName, Tuning};
use crate::read::{Reader, Recall, Trial, indexes_of};
use crate::resources::in_background;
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
    let dataset = snapshot.dataset();
    let mut described = Vec::new();
    let descriptions = dataset.describe_indices(None).await?;
    let rows = dataset.count_rows(None).await?;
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
            unindexed: index.unindexed(&snapshot).rows,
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

pub fn entries(all: &[(TableName, IndexMetadata)]) -> Result<RecordBatch> {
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
        ("State", texts(all.iter().map(|job| job.state().name()))),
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

pub fn show(binder: &Binder<'_>, snapshot: Snapshot) -> Result<Bound> {
    lazy(binder, "indexes", Some(&snapshot.clone()), indexes, |asker| describe(asker.sources.reader.clone(), snapshot))
}

pub async fn find_entries(snapshot: Snapshot) -> Result<Vec<(TableName, IndexMetadata)>> {
    let indexes = indexes_of(&snapshot).await?;
    let segments = indexes.iter().flat_map(|index| &index.segments);
    Ok(segments.map(|segment| (snapshot.table().name.clone(), segment.clone())).collect())
}

fn recalls(all: &[Recall]) -> Result<RecordBatch> {
    table([
        ("index", texts(all.iter().map(|one| &one.index))),
        ("queries", integers(all.iter().map(|one| one.queries as i64))),
        ("top_k", integers(all.iter().map(|one| one.top_k as i64))),
        ("recall", Arc::new(all.iter().map(|one| one.recall).collect::<Float64Array>())),
    ])
}

/// `lance_index_recall`, whose table and snapshot are already taken from `arguments`.
pub async fn recall(binder: &Binder<'_>, mut arguments: Arguments, snapshot: Snapshot) -> Result<Bound> {
    let index = if binder.is_preparing {
        arguments.text("index")?.unwrap_or_default()
    } else {
        arguments.required_text("index")?
    };
    let trial = Trial {
        index: Name::loose(index),
        queries: arguments.count("queries", 1, 1000)?.unwrap_or(100),
        top_k: arguments.count("top_k", 1, 1000)?.unwrap_or(10),
        tuning: Tuning::new(&mut arguments)?,
    };
    arguments.finish()?;
    if !binder.is_preparing {
        binder.activity.admit(Length::Long).await?;
    }
    lazy(binder, "lance_index_recall", Some(&snapshot.clone()), recalls, |asker| async move {
        Ok(vec![in_background(trial.run(asker.sources.reader.clone(), snapshot)).await?])
    })
}

pub fn job_id(context: &Context<'_>, id: &Argument) -> Result<u64> {
    context.text("job id", id)?.parse().map_err(|_| Error::new(Kind::IndexInvalid, "a job's id is a whole number"))
}

pub async fn show_jobs(binder: &Binder<'_>, id: Option<&Argument>) -> Result<Bound> {
    let one = match id {
        Some(id) if !binder.is_preparing => {
            Some(binder.sources.jobs.visible(&binder.call.principal, job_id(binder.context, id)?).await?)
        }
        _ => None,
    };
    lazy(binder, "jobs", None, jobs, |asker| async move {
        let all = if let Some(job) = one { vec![job] } else { asker.sources.jobs.all().await? };
        Ok(all.into_iter().filter(|job| job.is_visible_to(&asker.call.principal)).collect())
    })
}
