//! `RESOLVE ... AS FORCE_RELEASE`: an operator frees the name that a job of unknown outcome holds.

use super::jobs::{step, steps_of};
use super::{Job, Jobs, invalid};
use crate::auth::{Principal, Right};
use crate::error::{Error, Kind, Result};
use crate::model::pb::JobStep;
use crate::model::pb::job_step::Kind as StepKind;
use crate::read::indexes_of;
use crate::storage::numbered;

const MOST_NOTE_BYTES: usize = 1024;

/// The same bytes for a job that is missing and for one that is not the caller's to see.
fn not_found() -> Error {
    Error::new(Kind::JobNotFound, "the index job was not found")
}

fn incomplete(error: Error) -> Error {
    error.with_kind(Kind::JobResolutionIncomplete).context("the job is unchanged; mend the cause and run RESOLVE again")
}

impl Job {
    pub const RELEASE_WARNING: &str = "The outcome of this job is still UNKNOWN. Its commit may yet land late, and then overwrite, \
                                       remove or bring back the index of this name.";

    pub fn is_visible_to(&self, caller: &Principal) -> bool {
        // A job's messages tell of all the table's rows.
        let sees_whole = |table| caller.sees_table(&table) && caller.check_no_policy(&table).is_ok();
        caller.is_admin() || (!self.payload.table.is_empty() && sees_whole(self.table()))
    }
}

impl Jobs {
    pub async fn visible(&self, caller: &Principal, id: u64) -> Result<Job> {
        let job = if self.state.is_configured() { self.get(id).await? } else { None };
        job.filter(|job| job.is_visible_to(caller)).ok_or_else(not_found)
    }

    pub async fn release(&self, caller: &Principal, id: u64, note: &str) -> Result<()> {
        loop {
            let job = self
                .visible(caller, id)
                .await
                .map_err(|error| if error.kind() == Kind::JobNotFound { error } else { incomplete(error) })?;
            caller.permit(&job.table(), Right::Alter).map_err(|_| not_found())?;
            // An error says nothing of whether the table is gone, so it never makes the job an orphan.
            let timeline = self.timeline(&job).await;
            if timeline.as_ref().is_ok_and(Option::is_none) && !caller.is_admin() {
                return Err(not_found());
            }
            if job.release().is_some() {
                return Ok(());
            }
            if job.state() != super::jobs::JobState::Unknown {
                return Err(Error::new(
                    Kind::JobNotUnknown,
                    format!("index job {id} is {}; only an UNKNOWN job can be released", job.state().name()),
                ));
            }
            if note.trim().is_empty() || note.len() > MOST_NOTE_BYTES {
                return Err(invalid(format!("the COMMENT must say why, in 1 to {MOST_NOTE_BYTES} bytes")));
            }
            if let Some(timeline) = timeline.map_err(incomplete)?
                && let Some(head) = timeline.find(None).await.map_err(incomplete)?
            {
                indexes_of(&head).await.map_err(incomplete)?;
            }
            let release = JobStep { actor: caller.name().into(), ..step(StepKind::ForceReleased, note) };
            self.state.create(&numbered(&steps_of(id), job.steps + 1), release).await.map_err(incomplete)?;
        }
    }
}
