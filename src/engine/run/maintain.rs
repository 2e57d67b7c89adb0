//! `OPTIMIZE` and `VACUUM`.

use std::time::Duration;

use arrow::array::RecordBatch;

use super::attempt::Attempt;
use super::catalogs::clones_of;
use super::indexes::run_job;
use crate::activity::Length;
use crate::bind::Target;
use crate::catalog::TableKind;
use crate::error::{Error, Kind, Result};
use crate::index::Change;
use crate::model::types::{flags, integers, table};
use crate::model::{Arguments, Name};
use crate::read::indexes_of;
use crate::sql::Argument;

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

pub async fn optimize(attempt: &Attempt<'_>, target: &Target) -> Result<RecordBatch> {
    let measure = async {
        attempt.run.activity.admit(Length::Long).await?;
        attempt.run.parts.sources.reader.widest_row(&target.head).await
    };
    let row_bytes = attempt.within_budget(measure).await?;
    let (removed, added) = attempt.writer(&target.permit).compact(&target.head, row_bytes).await?;
    let mut refreshed = 0;
    let refresh = async {
        if attempt.run.parts.indexer.jobs.options.mutations && target.head.table().kind == TableKind::Filesystem {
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
    let (versions, bytes) = writer.vacuum(head, retention, dry_run, clones_of(attempt, head.table())).await?;
    vacuumed(versions, bytes, dry_run)
}
