//! `OPTIMIZE` and `VACUUM`.

use std::time::Duration;

use arrow::array::RecordBatch;

use super::attempt::Attempt;
use super::context::Run;
use super::indexes::{may_change_indexes, run_job};
use crate::activity::Length;
use crate::bind::Target;
use crate::error::{Error, Kind, Result};
use crate::index::Change;
use crate::model::types::{flags, integers, table};
use crate::model::{Arguments, Name};
use crate::read::indexes_of;
use crate::sql::Argument;
use crate::write::{Compacted, Compaction, Extent};

const DEFAULT_RETENTION: Duration = Duration::from_secs(168 * 3600);

pub fn optimized(removed: usize, added: usize, refreshed: usize) -> Result<RecordBatch> {
    let [removed, added, refreshed] = [removed, added, refreshed].map(|count| integers([count as i64]));
    table([("fragments_removed", removed), ("fragments_added", added), ("indexes_refreshed", refreshed)])
}

pub fn vacuumed(versions: u64, bytes: u64, dry_run: bool) -> Result<RecordBatch> {
    table([
        ("versions_removed", integers([versions as i64])),
        ("bytes_removed", integers([bytes as i64])),
        ("dry_run", flags([dry_run])),
    ])
}

async fn compact(attempt: &Attempt<'_>, Target { permit, head }: &Target) -> Result<Compacted> {
    let Run { parts, activity, .. } = attempt.run;
    let workers = &parts.indexer.workers;
    let writer = attempt.writer(permit);
    parts.chores.stop(&head.table().name);
    attempt.within_budget(activity.admit(Length::Long)).await?;
    let base = writer.catch_up(head).await?;
    let plan = Compaction::plan(&base, Extent::Whole, &parts.sources.reader, workers.memory_bytes);
    let Some(compaction) = attempt.within_budget(plan).await? else { return Ok(Compacted::default()) };
    // Workers have a queue of their own.
    activity.step_aside();
    let _place = attempt.within_budget(workers.place()).await?;
    let lost =
        || Error::new(Kind::WritePartlyApplied, "the table was compacted, and then the statement failed; run it again");
    writer.compact(compaction, workers, None).await.landed()?.ok_or_else(lost)
}

pub async fn optimize(attempt: &Attempt<'_>, target: &Target) -> Result<RecordBatch> {
    let Compacted { fragments_removed: removed, fragments_added: added } = compact(attempt, target).await?;
    let mut refreshed = 0;
    let refresh = async {
        if may_change_indexes(attempt.run.parts, &target.head) {
            let head = attempt.within_budget(target.head.timeline.head()).await?;
            let target = Target { permit: target.permit.clone(), head };
            let mut stale = attempt.within_budget(indexes_of(&target.head)).await?.to_vec();
            stale.retain(|index| index.unindexed(&target.head).rows > 0);
            for index in stale {
                refreshed += usize::from(run_job(attempt, &target, Name::exact(&index.name), Change::Refresh).await?);
            }
        }
        Ok::<_, Error>(())
    };
    match refresh.await {
        Err(error) if removed + refreshed > 0 => {
            let cause = error.kind().name();
            Err(error.with_kind(Kind::WritePartlyApplied).context(format_args!(
                "part of OPTIMIZE was committed, and then an index's refresh failed with {cause}"
            )))
        }
        result => result.and_then(|()| optimized(removed, added, refreshed)),
    }
}

/// `retain` is an amount and its unit.
pub async fn vacuum(
    attempt: &Attempt<'_>,
    Target { permit, head }: &Target,
    retain: Option<&(Argument, Duration)>,
    dry_run: bool,
) -> Result<RecordBatch> {
    let writer = attempt.writer(permit);
    let mut retention = DEFAULT_RETENTION.max(writer.min_vacuum_retention);
    if let Some((amount, unit)) = retain {
        let mut arguments = Arguments::new("VACUUM", vec![("RETAIN".into(), attempt.context.value(amount)?)])?;
        let seconds = arguments.number("RETAIN")?.map(|amount| amount * unit.as_secs_f64());
        let length = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        retention = length.ok_or_else(|| Error::invalid("RETAIN takes a number that is not negative"))?;
    }
    let (versions, bytes) = writer.vacuum(head, retention, dry_run, attempt.clones_of(head.table())).await?;
    vacuumed(versions, bytes, dry_run)
}
