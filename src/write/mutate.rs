//! Applies the rows of an `UPDATE`'s, `DELETE`'s or `MERGE`'s query: deletes by address, and writes the updated and inserted rows anew.

use std::ops::Range;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, UInt64Type};
use futures::{StreamExt, TryStreamExt};
use lance::dataset::WriteMode;
use lance::dataset::transaction::{Operation, UpdateMode};
use lance_select::RowAddrTreeMap;
use lance_table::format::{Fragment, RowIdMeta};
use lance_table::rowids::{RowIdSequence, write_row_ids};
use roaring::RoaringTreemap;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::blobs::keep_references;
use super::keys::{KeyCheck, NewKeys, Others};
use super::stage::{self, Destination};
use super::{Columns, Queries, Writer};
use crate::commit::Commit;
use crate::dialect::{Action, Context, LEADING_COLUMNS};
use crate::error::{Error, Result};
use crate::model::Batches;
use crate::read::{Layout, field_ids};
use crate::snapshot::Snapshot;
use crate::sql::Mutation;

/// What is done with the rows of the query that have one action.
pub(super) enum Step {
    /// With the columns of the whole row, which the query has if the statement returns rows.
    Delete(Range<usize>),
    /// The ranges are columns of the query: the new values, and the whole row as it was.
    Update {
        columns: Columns,
        values: Range<usize>,
        old: Range<usize>,
    },
    Insert {
        columns: Columns,
        values: Range<usize>,
    },
}

pub(super) fn steps(actions: &[Action], base: &Snapshot, context: &Context<'_>) -> Result<Vec<Step>> {
    let table = &Layout::of(base).for_writing;
    let width = |action: &Action| match action {
        Action::Update(names) | Action::Insert(names) => names.len(),
        Action::Delete => 0,
    };
    let values_end = LEADING_COLUMNS + actions.iter().map(width).sum::<usize>();
    let old = values_end..values_end + table.fields().len();
    let mut next = LEADING_COLUMNS;
    let step = |action: &Action| {
        let values = next..next + width(action);
        next = values.end;
        Ok(match action {
            Action::Delete => Step::Delete(old.clone()),
            Action::Update(names) => {
                Step::Update { columns: Columns::named(table, names, context)?, values, old: old.clone() }
            }
            Action::Insert(names) => Step::Insert { columns: Columns::named(table, names, context)?, values },
        })
    };
    actions.iter().map(step).collect()
}

/// Lance takes every new fragment of an update for rewritten rows, and has the indexes of other fields claim it.
/// Beside inserted rows, all fields therefore count as changed.
fn changed_fields(steps: &[Step], base: &Snapshot, has_inserts: bool) -> Vec<u32> {
    if has_inserts {
        return base.dataset().schema().fields_pre_order().map(|field| field.id as u32).collect();
    }
    let columns = steps
        .iter()
        .filter_map(|step| if let Step::Update { columns, .. } = step { Some(columns.changed()) } else { None });
    columns
        .flatten()
        .flat_map(|column| field_ids(&base.dataset().schema().fields[column]))
        .map(|id| id as u32)
        .collect()
}

/// Whether the query may give one row of the target twice, as the join of a `DELETE` may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Allowed,
    Refused,
}

impl Repeats {
    pub fn of(mutation: &Mutation) -> Self {
        match mutation {
            Mutation::Delete(_) => Self::Allowed,
            Mutation::With(_, change) => Self::of(change),
            Mutation::Update(_) | Mutation::Merge(_) | Mutation::Upsert(_) => Self::Refused,
        }
    }
}

/// The stored rows that are deleted or updated.
#[derive(Default)]
pub(super) struct Touched {
    pub addresses: RoaringTreemap,
    /// Of the updated rows, in the order in which they are written.
    pub updated_ids: Vec<u64>,
}

impl Touched {
    pub fn add(&mut self, addresses: &[u64], repeats: Repeats) -> Result<()> {
        let new = addresses.iter().filter(|address| self.addresses.insert(**address)).count();
        if new < addresses.len() && repeats == Repeats::Refused {
            return Err(Error::invalid(
                "more than one source row matches one row of the target; make the source's keys unique",
            ));
        }
        Ok(())
    }
}

/// The rows of the query that have the action of this number.
pub(super) fn with_action(batch: &RecordBatch, number: i64) -> Result<RecordBatch> {
    let chosen = batch.column(2).as_primitive_opt::<Int64Type>();
    let chosen = chosen.ok_or_else(|| Error::internal("the action is no number"))?;
    Ok(filter_record_batch(batch, &BooleanArray::from_unary(chosen, |action| action == number))?)
}

/// Where the updated rows go, and the inserted ones. The files end when these are dropped.
pub(super) type Senders = [mpsc::Sender<RecordBatch>; 2];

/// Leaves out the rows that the caller may read and not change. Returns the stored rows that remain, whole, since the
/// query has seen only what the caller may.
async fn within_policy(base: &Snapshot, batch: &mut RecordBatch, queries: Queries<'_>) -> Result<RecordBatch> {
    let stored = queries.reader.take(base, batch.column(0).as_primitive::<UInt64Type>().values()).await?;
    let Some(bounds) = queries.context.policies.writes.get() else { return Ok(stored) };
    let allowed = bounds.allows(&stored)?;
    *batch = filter_record_batch(batch, &allowed)?;
    Ok(filter_record_batch(&stored, &allowed)?)
}

/// Sends each row where its action says.
async fn distribute(
    base: &Snapshot,
    mut rows: Batches,
    steps: &[Step],
    repeats: Repeats,
    writer: &Writer<'_>,
    [updated, inserted]: Senders,
) -> Result<Touched> {
    let returning = writer.returning;
    let mut touched = Touched::default();
    while let Some(batch) = rows.try_next().await? {
        for (number, step) in (0..).zip(steps) {
            let mut batch = with_action(&batch, number)?;
            let mut whole = None;
            if writer.queries.context.policies.apply() && !matches!(step, Step::Insert { .. }) {
                whole = Some(within_policy(base, &mut batch, writer.queries).await?);
            }
            let [addresses, ids] = [0, 1].map(|column| batch.column(column).as_primitive::<UInt64Type>().values());
            let count = batch.num_rows();
            if let (Step::Delete(old), Some(clause)) = (step, returning) {
                // A join may give a row twice, and it is deleted once.
                let mut seen = RoaringTreemap::new();
                let is_first = |address: &u64| Some(!touched.addresses.contains(*address) && seen.insert(*address));
                let is_first: BooleanArray = addresses.iter().map(is_first).collect();
                clause.changed.push(&filter_record_batch(&batch.project(&Vec::from_iter(old.clone()))?, &is_first)?)?;
            }
            if !matches!(step, Step::Insert { .. }) {
                touched.add(addresses, repeats)?;
            }
            // A writer that has stopped reports its own error.
            match step {
                Step::Update { columns, values, old } if count > 0 => {
                    touched.updated_ids.extend(ids);
                    let values = &batch.columns()[values.clone()];
                    let old = whole.as_ref().map_or_else(|| &batch.columns()[old.clone()], RecordBatch::columns);
                    let rows = columns.rows(values, count, Some(old))?;
                    returning.iter().try_for_each(|clause| clause.changed.push(&rows))?;
                    drop(updated.send(keep_references(base, rows, addresses, &columns.targets).await?).await);
                }
                Step::Insert { columns, values } if count > 0 => {
                    let rows = columns.rows(&batch.columns()[values.clone()], count, None)?;
                    returning.iter().try_for_each(|clause| clause.changed.push(&rows))?;
                    drop(inserted.send(rows).await)
                }
                _ => {}
            }
        }
    }
    Ok(touched)
}

async fn fragments(
    base: &Snapshot,
    mut rows: mpsc::Receiver<RecordBatch>,
    keys: Option<NewKeys>,
) -> Result<Vec<Fragment>> {
    let Some(first) = rows.recv().await else { return Ok(Vec::new()) };
    let schema = first.schema();
    let with_keys_kept = move |rows| keys.iter().try_for_each(|keys| keys.add(&rows)).map(|()| rows);
    let rows = futures::stream::iter([first]).chain(ReceiverStream::new(rows)).map(with_keys_kept).boxed();
    let (transaction, _) = stage::write(Destination::Existing(base, WriteMode::Append), schema, rows).await?;
    match transaction.operation {
        Operation::Append { fragments } => Ok(fragments),
        _ => Err(Error::internal("an append became something else")),
    }
}

/// The files that a statement has written, and that no version refers to yet.
#[derive(Default)]
pub(super) struct Staged {
    touched: Touched,
    /// The old fragments that lose some rows, with their new deletion files.
    thinned: Vec<Fragment>,
    /// The ids of those that lose all.
    emptied: Vec<u64>,
    updated: Vec<Fragment>,
    inserted: Vec<Fragment>,
    /// Of the updated and the inserted rows. None if no key can be new.
    keys: Option<KeyCheck>,
}

impl Staged {
    /// `send` gives the new rows, and tells which old ones go.
    pub(super) async fn write<F>(
        base: &Snapshot,
        keys: Option<NewKeys>,
        send: impl FnOnce(Senders) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Touched>>,
    {
        let (updates, updated) = mpsc::channel(2);
        let (inserts, inserted) = mpsc::channel(2);
        let (touched, updated, inserted) = tokio::try_join!(
            send([updates, inserts]),
            fragments(base, updated, keys.clone()),
            fragments(base, inserted, keys.clone())
        )?;
        let keys = keys.map(NewKeys::finish).transpose()?;
        let mut staged = Self { touched, updated, inserted, keys, ..Self::default() };
        staged.delete_old_rows(base).await?;
        if base.dataset().manifest().uses_stable_row_ids() {
            staged.keep_row_ids()?;
        }
        Ok(staged)
    }

    async fn delete_old_rows(&mut self, base: &Snapshot) -> Result<()> {
        for (id, offsets) in self.touched.addresses.bitmaps().collect::<Vec<_>>() {
            let fragment =
                base.for_writing().get_fragment(id as usize).ok_or_else(|| Error::internal("a row of no fragment"))?;
            match fragment.extend_deletions(offsets.clone()).await? {
                Some(fragment) => self.thinned.push(fragment.into()),
                None => self.emptied.push(id.into()),
            }
        }
        Ok(())
    }

    fn keep_row_ids(&mut self) -> Result<()> {
        let mut ids = &self.touched.updated_ids[..];
        for fragment in &mut self.updated {
            let rows = fragment.physical_rows.unwrap_or(0);
            let own = ids.split_off(..rows).ok_or_else(|| Error::internal("more rows than ids"))?;
            fragment.row_id_meta = Some(RowIdMeta::Inline(write_row_ids(&RowIdSequence::from(own)).into()));
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// `rows` are those of the statement's query on `base`.
    pub async fn mutate(&self, base: &Snapshot, actions: &[Action], repeats: Repeats, rows: Batches) -> Result<u64> {
        self.check_bounded()?;
        let steps = steps(actions, base, self.queries.context)?;
        let send = |senders| distribute(base, rows, &steps, repeats, self, senders);
        let staged = self.budget.run(Staged::write(base, self.new_keys(base, &steps), send)).await?;
        self.compute_returned().await?;
        let count = self.publish_staged(base, staged, &steps).await?;
        Ok(self.written(&base.timeline, count))
    }

    /// None if the table has no key, or the steps can give no row a new one.
    pub(super) fn new_keys(&self, base: &Snapshot, steps: &[Step]) -> Option<NewKeys> {
        let table = &Layout::of(base).for_writing;
        let keys = NewKeys::of(table, self.queries)?;
        let gives_key = |step: &Step| match step {
            Step::Delete(_) => false,
            Step::Update { columns, .. } => {
                columns.targets.iter().any(|column| keys.involves(table.field(*column).name()))
            }
            Step::Insert { .. } => true,
        };
        steps.iter().any(gives_key).then_some(keys)
    }

    /// Returns the number of rows that it changes.
    pub(super) async fn publish_staged(&self, base: &Snapshot, staged: Staged, steps: &[Step]) -> Result<u64> {
        let Staged { touched, thinned, emptied, updated, inserted, keys } = staged;
        let inserted_rows: usize = inserted.iter().filter_map(|fragment| fragment.physical_rows).sum();
        let count = touched.addresses.len() + inserted_rows as u64;
        if count == 0 {
            return Ok(0);
        }
        let updated_rows = updated.iter().filter_map(|fragment| fragment.physical_rows).sum::<usize>() as u64;
        let deleted_rows = touched.addresses.len().saturating_sub(updated_rows);
        let others = keys.as_ref().map(|_| Others { version: base, leaving: touched.addresses.clone() });
        self.check_keys(keys.as_ref(), others).await?;
        let new_fragments = [updated, inserted].concat();
        let operation = if new_fragments.is_empty() {
            Operation::Delete { updated_fragments: thinned, deleted_fragment_ids: emptied, predicate: String::new() }
        } else if touched.addresses.is_empty() {
            Operation::Append { fragments: new_fragments }
        } else {
            Operation::Update {
                removed_fragment_ids: emptied,
                updated_fragments: thinned,
                new_fragments,
                fields_modified: Vec::new(),
                compacted_sstables: Vec::new(),
                // Despite its name: the fields whose indexes do not cover the rewritten rows.
                fields_for_preserving_frag_bitmap: changed_fields(steps, base, inserted_rows > 0),
                update_mode: Some(UpdateMode::RewriteRows),
                inserted_rows_filter: None,
                updated_fragment_offsets: None,
            }
        };
        // Any commit in between may have inserted a key that this one inserts.
        let commit = Commit::after(base).exclusive(inserted_rows > 0 || keys.is_some());
        self.publish(commit, base, operation, Some(RowAddrTreeMap::from(touched.addresses))).await?;
        self.activity.note_change(|changed| {
            changed.inserted = inserted_rows as u64;
            changed.updated = updated_rows;
            changed.deleted = deleted_rows;
        });
        Ok(count)
    }
}
