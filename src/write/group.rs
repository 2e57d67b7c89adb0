//! Small appends that wait for one table's turn share a data file and a commit.
//!
//! Nobody waits for company: the first to come asks for the turn, and whoever has come by then goes along.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use futures::{StreamExt, TryStreamExt};
use lance::dataset::WriteMode;
use lance::dataset::transaction::Transaction;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Writer;
use super::stage::{self, Destination};
use crate::auth::Permit;
use crate::clock::Budget;
use crate::commit::{Commit, Committer, Hold, unknown};
use crate::error::{Error, Kind, Result};
use crate::model::Batches;
use crate::model::types::batch_bytes;
use crate::read::Layout;
use crate::resources::Use;
use crate::snapshot::{Snapshot, Timeline};

/// More is worth a file of its own.
const FEW_BYTES: usize = 1 << 20;
/// What a batch costs, however few its rows.
const BATCH_BYTES: usize = 1024;
/// How long a statement that must stop still waits to hear what became of its rows.
const GRACE: Duration = Duration::from_secs(1);

/// All the rows, if they are few. Otherwise `rows` still gives them all.
pub async fn take_if_few(rows: &mut Batches) -> Result<Option<Vec<RecordBatch>>> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    while bytes <= FEW_BYTES {
        let Some(batch) = rows.try_next().await? else { return Ok(Some(taken)) };
        bytes += batch_bytes(&batch) + BATCH_BYTES;
        taken.push(batch);
    }
    let rest = std::mem::replace(rows, futures::stream::empty().boxed());
    *rows = futures::stream::iter(taken).map(Ok).chain(rest).boxed();
    Ok(None)
}

/// One statement's rows, which have passed its checks.
struct Member {
    id: uuid::Uuid,
    base: Snapshot,
    rows: Vec<RecordBatch>,
    permit: Permit,
    budget: Budget,
    /// With the new version, if that is known.
    outcome: oneshot::Sender<Result<Option<u64>>>,
}

impl Member {
    /// Whether the two read the same table, in the same life and with the same columns.
    fn fits(&self, other: &Self) -> bool {
        let [ours, theirs] = [&self.base, &other.base];
        ours.table().name == theirs.table().name
            && ours.cache_salt() == theirs.cache_salt()
            && ours.dataset().schema() == theirs.dataset().schema()
    }
}

/// The appends that wait, for each table.
pub struct Groups {
    committer: Arc<Committer>,
    waiting: Mutex<HashMap<u128, Vec<Member>>>,
}

impl Groups {
    pub fn new(committer: Arc<Committer>) -> Arc<Self> {
        Arc::new(Self { committer, waiting: Mutex::default() })
    }

    /// Returns the number of rows, once they are in the table.
    pub(super) async fn append(
        self: &Arc<Self>,
        writer: &Writer<'_>,
        base: &Snapshot,
        rows: Vec<RecordBatch>,
    ) -> Result<u64> {
        writer.permit.check(&base.table().name, true)?;
        let count = rows.iter().map(|batch| batch.num_rows() as u64).sum();
        if count == 0 {
            return stage::check_format(base).map(|()| 0);
        }
        let held = Use::Buffers.reservation();
        held.try_grow(rows.iter().map(batch_bytes).sum())?;
        let id = uuid::Uuid::new_v4();
        let (sender, mut outcome) = oneshot::channel();
        let (permit, budget) = (writer.permit.clone(), writer.budget.clone());
        self.join(Member { id, base: base.clone(), rows, permit, budget, outcome: sender });
        // Its own work is done, and a group may be larger than `limits.running`.
        writer.activity.step_aside();
        let answer = tokio::select! {
            answer = &mut outcome => answer,
            stopped = writer.budget.exhausted() => {
                if self.leave(&base.timeline, id) {
                    return Err(stopped);
                }
                tokio::time::timeout(GRACE, outcome).await.map_err(|_| unknown(stopped))?
            }
        };
        let version = answer.map_err(|lost| unknown(Error::internal(lost)))??;
        writer.activity.note_commit(version);
        Ok(count)
    }

    fn join(self: &Arc<Self>, member: Member) {
        let table = member.base.timeline.clone();
        let mut waiting = self.waiting.lock();
        let members = waiting.entry(table.place.cache_key()).or_insert_with(|| {
            self.committer.tasks.spawn(self.clone().write_waiting(table));
            Vec::new()
        });
        members.push(member);
    }

    /// False if its rows are already on their way.
    fn leave(&self, table: &Timeline, id: uuid::Uuid) -> bool {
        let mut waiting = self.waiting.lock();
        let Some(members) = waiting.get_mut(&table.place.cache_key()) else { return false };
        members.extract_if(.., |member| member.id == id).count() > 0
    }

    async fn write_waiting(self: Arc<Self>, table: Timeline) {
        let _turn = self.committer.turns.take(&table, Hold::Passable).await;
        let mut members = self.waiting.lock().remove(&table.place.cache_key()).unwrap_or_default();
        members.retain(|member| !member.outcome.is_closed());
        while !members.is_empty() {
            let mut group = vec![members.remove(0)];
            let fitting: Vec<_> = members.extract_if(.., |member| member.fits(&group[0])).collect();
            group.extend(fitting);
            self.write(group).await;
        }
    }

    async fn write(&self, members: Vec<Member>) {
        let Some(group) = Group::of(&members) else { return };
        let outcome = match group.stage().await {
            Ok(transaction) => group.publish(&self.committer, transaction).await,
            // Lance has refused a value, and only the statement that gave it may fail or hear of it.
            Err(error) if members.len() > 1 && !matches!(error.kind(), Kind::Storage | Kind::Timeout) => {
                for member in members {
                    Box::pin(self.write(vec![member])).await;
                }
                return;
            }
            Err(error) => Err(error),
        };
        for member in members {
            drop(member.outcome.send(outcome.clone()));
        }
    }
}

/// Members that fit together.
struct Group<'a> {
    members: &'a [Member],
    /// The one that read the latest version.
    newest: &'a Member,
    budget: Budget,
}

impl<'a> Group<'a> {
    fn of(members: &'a [Member]) -> Option<Self> {
        let newest = members.iter().max_by_key(|member| member.base.version())?;
        let longest = &members.iter().max_by_key(|member| member.budget.deadline())?.budget;
        // One statement's end must not be the others'.
        let budget = if members.len() == 1 { longest.clone() } else { longest.detached() };
        Some(Self { members, newest, budget })
    }

    async fn stage(&self) -> Result<Transaction> {
        let base = &self.newest.base;
        let schema = Layout::of(base).for_writing.clone();
        let stage = async {
            let rows = match self.members {
                [only] => only.rows.clone(),
                all => vec![concat_batches(&schema, all.iter().flat_map(|member| &member.rows))?],
            };
            let rows = futures::stream::iter(rows).map(Ok).boxed();
            stage::write(Destination::Existing(base, WriteMode::Append), schema.clone(), rows).await
        };
        self.budget.run(stage).await.map(|(transaction, _)| transaction)
    }

    async fn publish(&self, committer: &Committer, transaction: Transaction) -> Result<Option<u64>> {
        let authors = BTreeSet::from_iter(self.members.iter().map(|member| member.permit.holder()));
        let commit = Commit::after(&self.newest.base).by(Vec::from_iter(authors).join(", "));
        committer.publish(&self.newest.permit, commit, &self.budget, transaction, None).await.landed()
    }
}
