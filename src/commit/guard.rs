//! Stands between Lance and the write of a manifest, and so knows what became of it whatever Lance reports.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lance_core::datatypes::Field;
use lance_io::object_store::ObjectStore;
use lance_table::format::{IndexMetadata, Manifest, Transaction, pb};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler as InStorage, ManifestLocation, ManifestNamingScheme,
    ManifestWriter,
};
use object_store::path::Path;
use parking_lot::Mutex;

use super::dropped::{Landed, Standing, mark_as_under_way};
use super::{AUTHOR_KEY, Commit, durable};
use crate::clock::Budget;
use crate::error::{Error, Kind, Result};
use crate::ledger::{History, InFlight, Ledger, Stamped};
use crate::model::Outcome;
use crate::snapshot::{Lineage, Publisher, Snapshot, fields_in_shared_files, stamped};

const SETTLE_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(100), Duration::from_millis(400)];
const MOST_SENDS: usize = 4;

/// Is asked before each attempt to write a manifest, and may forbid it.
#[async_trait]
pub trait Approver: Send + Sync {
    async fn before_attempt(&self, manifest: Stamped) -> Result<()>;
}

/// A manifest that was sent, and is known neither to have landed nor to have lost.
struct Attempt {
    folder: Path,
    manifest: Stamped,
    transaction_file: Option<String>,
    /// False for a commit that only reserves fragment ids.
    is_change: bool,
    _holds_windows: InFlight,
}

#[derive(Default)]
struct Progress {
    landed: bool,
    /// Also for a manifest that is no change.
    has_published: bool,
    open: Option<Attempt>,
    /// Why we stopped Lance, which may wrap or replace the error.
    refusal: Option<Error>,
}

/// Writes the manifests of one commit, and so knows what became of it.
pub struct Guard {
    commit: Commit,
    ledger: Arc<Ledger>,
    progress: Mutex<Progress>,
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Guard")
    }
}

enum Slot {
    Ours(ManifestLocation),
    Foreign,
    Empty,
}

fn conflict(message: &str) -> Error {
    Error::new(Kind::WriteConflict, message)
}

/// A list or a struct is in no file itself, so any field within it speaks for it.
fn is_among(field: &Field, ids: &HashSet<i32>) -> bool {
    ids.contains(&field.id) || field.children.iter().any(|child| is_among(child, ids))
}

/// Lance lets a commit pass the drop of a column and the addition of another, which may have been given its id.
async fn check_fields(base: &Snapshot, manifest: &Manifest) -> Result<()> {
    if manifest.version <= base.version() + 1 {
        return Ok(());
    }
    let proven = fields_in_shared_files(base.dataset().manifest(), manifest);
    let is_in_doubt = |old: &&Field| manifest.schema.field_by_id(old.id).is_some() && !is_among(old, &proven);
    let in_doubt: Vec<_> = base.dataset().schema().fields_pre_order().filter(is_in_doubt).collect();
    if in_doubt.is_empty() {
        return Ok(());
    }
    let previous = base.timeline.find(Some(manifest.version - 1)).await?;
    let lineage = Lineage::new(&previous.ok_or_else(|| conflict("another commit came first"))?, base.version());
    for field in in_doubt {
        if lineage.continues(base, field.id).await? != Some(true) {
            return Err(conflict(&format!("another commit dropped the column '{}'", field.name)));
        }
    }
    Ok(())
}

impl Guard {
    pub fn new(commit: Commit, ledger: Arc<Ledger>) -> Self {
        Self { commit, ledger, progress: Mutex::default() }
    }

    /// Who holds the version that `manifest` was to be.
    async fn slot(&self, folder: &Path, manifest: Stamped) -> Result<Slot> {
        let handler = self.commit.timeline.handler(None);
        let store = &self.commit.timeline.place.store;
        let location = match handler.resolve_version_location(folder, manifest.version, store.inner.as_ref()).await {
            Err(lance::Error::NotFound { .. }) => return Ok(Slot::Empty),
            found => found?,
        };
        let holder = lance_table::io::manifest::read_manifest(store, &location.path, location.size).await?;
        Ok(if stamped(&holder).fingerprint == manifest.fingerprint { Slot::Ours(location) } else { Slot::Foreign })
    }

    async fn settle(&self, folder: &Path, manifest: Stamped) -> Option<Slot> {
        let mut last = None;
        for pause in SETTLE_PAUSES {
            tokio::time::sleep(pause).await;
            last = self.slot(folder, manifest).await.ok();
            if matches!(last, Some(Slot::Ours(_) | Slot::Foreign)) {
                break;
            }
        }
        last
    }

    async fn admit(&self, manifest: &Manifest, indices: Option<&[IndexMetadata]>) -> Result<()> {
        let Commit { timeline, base, exclusive, .. } = &self.commit;
        if self.progress.lock().open.is_some() {
            return Err(Error::new(Kind::Storage, "an earlier attempt to commit is not settled"));
        }
        let last_seen = self.commit.last_seen.or(base.as_ref().map(Snapshot::version)).unwrap_or(0);
        if *exclusive && manifest.version != last_seen + 1 {
            return Err(conflict("another commit came first"));
        }
        if let Some(base) = base.as_ref().filter(|_| self.commit.relies_on_fields) {
            check_fields(base, manifest).await?;
        }
        // Lance lets a new index pass a commit that dropped its column, and then fails every filtered read.
        let lacks_column =
            |index: &IndexMetadata| index.fields.iter().any(|id| manifest.schema.field_by_id(*id).is_none());
        if self.commit.approver.is_some() && indices.into_iter().flatten().any(lacks_column) {
            return Err(conflict("another commit dropped the index's column"));
        }
        if manifest.branch == timeline.branch {
            durable::sync_new_files(
                &timeline.place,
                base.as_ref().map(|base| base.dataset().as_ref()),
                manifest,
                indices,
            )
            .await?;
        }
        if base.is_none() {
            durable::check_first_files(&timeline.place, manifest).await?;
        }
        // Lance would build on a table that was dropped and made again, or skip versions that cleanup removed.
        if let Some(base) = base
            && !timeline.still_holds(base.dataset().manifest_location()).await?
        {
            return Err(conflict("the version that the statement read is gone"));
        }
        Ok(())
    }

    fn refuse(&self, error: Error) -> CommitError {
        self.progress.lock().refusal.get_or_insert(error.clone());
        CommitError::OtherError(error.into())
    }

    /// What became of the commit, given how Lance's work ended.
    pub async fn outcome<T>(self: Arc<Self>, result: Result<T>, budget: &Budget) -> Outcome<T> {
        let Progress { landed, open, refusal, .. } = std::mem::take(&mut *self.progress.lock());
        let error = match result {
            Ok(value) => return Outcome::Committed(value),
            Err(error) => refusal.unwrap_or(error),
        };
        match open {
            Some(attempt) if attempt.is_change => {
                tokio::spawn(self.hold(attempt, budget.deadline()));
                Outcome::Unknown(error)
            }
            _ if landed => Outcome::CommittedNotRefreshed(error),
            _ => Outcome::NotCommitted(self.blame_a_drop(error, budget).await),
        }
    }

    /// To Lance, a table that is dropped under it is damaged or has unknown features.
    async fn blame_a_drop(&self, error: Error, budget: &Budget) -> Error {
        if !matches!(error.kind(), Kind::CorruptData | Kind::NotSupported | Kind::Internal) {
            return error;
        }
        match budget.run(self.commit.has_lost_base()).await {
            Ok(true) => conflict("the version that the statement read is gone").caused_by(error.in_full()),
            Ok(false) => error,
            Err(failure) => failure,
        }
    }

    /// An unknown commit holds back its table's windows until its version is taken, or its time has run out.
    async fn hold(self: Arc<Self>, attempt: Attempt, deadline: tokio::time::Instant) {
        let watch = async {
            loop {
                match self.slot(&attempt.folder, attempt.manifest).await {
                    Ok(Slot::Ours(location)) => {
                        let landed = Landed::new(&attempt.folder, &location, attempt.transaction_file.as_deref());
                        if self.commit.standing(&landed, Duration::MAX).await != Standing::Unclear {
                            return;
                        }
                    }
                    Ok(Slot::Foreign) => return,
                    _ => {}
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        drop(tokio::time::timeout_at(deadline, watch).await);
    }
}

#[async_trait]
impl Publisher for Guard {
    async fn publish(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        folder: &Path,
        store: &ObjectStore,
        writer: ManifestWriter,
        scheme: ManifestNamingScheme,
        mut transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        let timeline = &self.commit.timeline;
        let began = Instant::now();
        self.admit(manifest, indices.as_deref()).await.map_err(|error| self.refuse(error))?;
        let in_flight = self.ledger.begin_commit(timeline.key());
        manifest.set_timestamp(in_flight.stamp_nanos as u128);
        let sent = stamped(manifest);
        if let Some(approver) = &self.commit.approver {
            approver.before_attempt(sent).await.map_err(|error| self.refuse(error))?;
        }
        // Most of Lance's operations take no properties. Readers prefer this copy, which goes into the manifest.
        if let Some((transaction, authors)) = transaction.as_mut().zip(self.commit.authors.clone()) {
            transaction.inner.transaction_properties.insert(AUTHOR_KEY.into(), authors);
        }
        let operation = transaction.as_ref().and_then(|transaction| transaction.as_pb().operation.as_ref());
        let is_change = !matches!(operation, Some(pb::transaction::Operation::ReserveFragments(_)));
        let transaction_file = manifest.transaction_file.clone();
        self.progress.lock().open = Some(Attempt {
            folder: folder.clone(),
            manifest: sent,
            transaction_file: transaction_file.clone(),
            is_change,
            _holds_windows: in_flight,
        });
        let store = crate::storage::local::syncing(store);
        let managed = &timeline.table.managed;
        let mut sends = 0;
        let mut result = loop {
            sends += 1;
            let indices = indices.clone();
            let transaction = transaction.clone();
            let written = match managed {
                None => InStorage.commit(manifest, indices, folder, &store, writer, scheme, transaction).await,
                Some(managed) => {
                    let handler = managed.commit_handler();
                    let commit = handler.commit(manifest, indices, folder, &store, writer, scheme, transaction);
                    // The namespace's handler reports most failures as conflicts.
                    let in_time = tokio::time::timeout(2 * managed.timeout(), commit).await;
                    in_time.unwrap_or(Err(CommitError::CommitConflict))
                }
            };
            let (error, was_turned_away) = match written {
                Ok(location) => {
                    break Ok(ManifestLocation { e_tag: location.e_tag.filter(|_| managed.is_none()), ..location });
                }
                Err(CommitError::OtherError(error)) => (error.into(), false),
                Err(CommitError::CommitConflict) => {
                    (Error::new(Kind::Storage, "the request to commit failed"), managed.is_none())
                }
            };
            // A write to local disk cannot land late, and neither can one that storage refused.
            let is_final = managed.is_none() && (store.is_local() || error.kind() == Kind::StorageDenied);
            // Even a conflict may be with our own manifest, if the request was sent again after a lost reply.
            match self.settle(folder, sent).await {
                Some(Slot::Ours(location)) if durable::sync_versions(&timeline.place).await.is_ok() => {
                    break Ok(location);
                }
                Some(Slot::Foreign) => {
                    if managed.is_none() && !is_final && !was_turned_away {
                        mark_as_under_way(&store, folder, sent.version).await;
                    }
                    break Err(CommitError::CommitConflict);
                }
                Some(Slot::Empty) if is_final => break Err(self.refuse(error)),
                // S3 turns a write away while a rival's is under way, which may then fail. The same manifest is
                // sent again, so it does not matter which copy lands.
                Some(Slot::Empty) if was_turned_away && sends < MOST_SENDS => {}
                _ => return Err(self.refuse(error)),
            }
        };
        if let Ok(location) = &result {
            match self
                .commit
                .standing(&Landed::new(folder, location, transaction_file.as_deref()), began.elapsed())
                .await
            {
                Standing::Stands => {}
                Standing::TookBack => result = Err(self.refuse(conflict("the table was dropped"))),
                Standing::Unclear => {
                    return Err(self.refuse(conflict("the table may have been dropped during the commit")));
                }
            }
        }
        let mut progress = self.progress.lock();
        progress.open = None;
        progress.landed |= is_change && result.is_ok();
        progress.has_published |= result.is_ok();
        result
    }

    fn is_unsettled(&self) -> bool {
        self.progress.lock().open.is_some()
    }

    fn has_published(&self) -> bool {
        self.progress.lock().has_published
    }
}
