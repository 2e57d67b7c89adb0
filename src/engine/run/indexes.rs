//! `CREATE INDEX`, `DROP INDEX` and `RESOLVE LANCE INDEX JOB`.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::attempt::Attempt;
use crate::auth::Right;
use crate::bind::{Target, job_id};
use crate::catalog::TableKind;
use crate::engine::answers::Done;
use crate::engine::parts::Parts;
use crate::error::{Error, Kind, Result};
use crate::index::{Change, Job, Request};
use crate::model::types::{table, texts};
use crate::model::{IfExists, Name, marks};
use crate::snapshot::{Snapshot, Timeline};
use crate::sql::{Argument, IndexChange, TableRef};
use crate::worker::Spec;

const KEY_INDEX: &str = "primary_key";

pub fn released() -> Result<RecordBatch> {
    table([("Warning", texts([Job::RELEASE_WARNING]))])
}

pub async fn resolve_job(attempt: &Attempt<'_>, id: &Argument, note: &Argument) -> Result<Done> {
    let note = attempt.context.value(note)?;
    let id = job_id(attempt.context, id)?;
    attempt.run.parts.sources.jobs.release(&attempt.run.call.principal, id, note.as_str().unwrap_or_default()).await?;
    released().map(Done::reporting)
}

pub fn may_change_indexes(parts: &Parts, table: &Snapshot) -> bool {
    parts.indexer.jobs.options.mutations && table.table().kind == TableKind::Filesystem
}

/// Whether it changed anything.
pub async fn run_job(attempt: &Attempt<'_>, target: &Target, name: Name, change: Change) -> Result<bool> {
    // Builds have a queue of their own.
    attempt.run.activity.step_aside();
    attempt.run.parts.chores.stop(&target.head.table().name);
    let request = Request { permit: target.permit.clone(), head: target.head.clone(), name, change, is_upkeep: false };
    attempt.run.parts.indexer.run(request, &attempt.run.activity.budget).await
}

/// After a table's rows were written anew: gives its key, if it has one, the index that keys are checked by.
/// The statement has happened, so a failure is only logged. Keys are then checked by a scan.
pub async fn index_key(attempt: &Attempt<'_>, table: &Timeline, schema: &Schema) {
    let Some(first) = marks::key_columns(schema).first().map(|column| schema.field(*column).name()) else { return };
    let Ok(permit) = attempt.run.call.principal.permit(&table.table.name, Right::Alter) else { return };
    attempt.end_turn();
    let build = async {
        let head = attempt.within_budget(table.head()).await?;
        if may_change_indexes(attempt.run.parts, &head) {
            let create =
                Change::Create(Spec::new(&head, &[Name::exact(first)], Some("BTREE"), Vec::new())?, IfExists::Skip);
            run_job(attempt, &Target { permit, head }, Name::exact(KEY_INDEX), create).await?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = Box::pin(build).await {
        tracing::warn!(error = error.in_full(), "a primary key is left without an index");
    }
}

pub async fn change(attempt: &Attempt<'_>, table: &TableRef, name: &Name, change: &IndexChange) -> Result<()> {
    let (catalog, found) = attempt.within_budget(attempt.binder.find_table(&table.path)).await?;
    attempt.run.call.principal.permit(&found.name, Right::Alter)?;
    let invalid = |message: &str| Error::new(Kind::IndexInvalid, message);
    if catalog.kind == TableKind::Rest {
        return Err(Error::new(Kind::IndexNotSupported, "indexes of a REST catalog cannot be changed here"));
    } else if !attempt.run.parts.indexer.jobs.options.mutations {
        return Err(Error::new(Kind::IndexMutationDisabled, "index changes are turned off (index.mutations = false)"));
    } else if !attempt.binder.selector(table)?.is_head() || table.window.is_some() {
        return Err(invalid("an index is changed on the latest version of a table or of a branch"));
    } else if name.text.is_empty()
        || name.text.len() > 240
        || name.text.starts_with("__")
        || name.text.contains(char::is_control)
    {
        return Err(invalid("an index's name has 1 to 240 bytes, no control characters, and does not begin with '__'"));
    }
    let target = attempt.within_budget(attempt.binder.target(table, Right::Alter)).await?;
    let change = match change {
        IndexChange::Create { if_exists, column, method, properties } => {
            let properties = attempt
                .context
                .pairs("CREATE INDEX", properties, &[])
                .map_err(|error| error.with_kind(Kind::IndexInvalid))?;
            Change::Create(Spec::new(&target.head, column, method.as_deref(), properties)?, *if_exists)
        }
        IndexChange::Drop { if_exists } => Change::Drop { if_exists: *if_exists },
    };
    run_job(attempt, &target, name.clone(), change).await.map(drop)
}
