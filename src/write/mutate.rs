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
use super::stage::{self, Destination};
use super::{Columns, Writer, written};
use crate::commit::Commit;
use crate::dialect::{Action, LEADING_COLUMNS};
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::read::{Batches, Layout, field_ids};
use crate::snapshot::Snapshot;

enum Step {
    Delete,
    /// With where its values are, and where the row's old ones.
    Update(Columns, Range<usize>, Range<usize>),
    Insert(Columns, Range<usize>),
}

fn steps(actions: &[Action], base: &Snapshot, zone: &Zone) -> Result<Vec<Step>> {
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
            Action::Delete => Step::Delete,
            Action::Update(names) => Step::Update(Columns::named(table, names, zone)?, values, old.clone()),
            Action::Insert(names) => Step::Insert(Columns::named(table, names, zone)?, values),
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
        .filter_map(|step| if let Step::Update(columns, ..) = step { Some(&columns.targets) } else { None });
    columns
        .flatten()
        .flat_map(|column| field_ids(&base.dataset().schema().fields[*column]))
        .map(|id| id as u32)
        .collect()
}

/// Whether the query may give one row of the target twice, as the join of a `DELETE` may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Allowed,
    Refused,
}

#[derive(Default)]
struct Touched {
    addresses: RoaringTreemap,
    /// Of the updated rows, in the order in which they are written.
    updated_ids: Vec<u64>,
}

/// Sends each row where its action says. The writers end when the senders are dropped.
async fn distribute(
    base: &Snapshot,
    mut rows: Batches,
    steps: &[Step],
    repeats: Repeats,
    [updated, inserted]: [mpsc::Sender<RecordBatch>; 2],
) -> Result<Touched> {
    let mut touched = Touched::default();
    while let Some(batch) = rows.try_next().await? {
        for (number, step) in (0..).zip(steps) {
            let chosen = batch
                .column(2)
                .as_primitive_opt::<Int64Type>()
                .ok_or_else(|| Error::internal("the action is no number"))?;
            let batch = filter_record_batch(&batch, &BooleanArray::from_unary(chosen, |action| action == number))?;
            let ([addresses, ids], count) =
                ([0, 1].map(|column| batch.column(column).as_primitive::<UInt64Type>().values()), batch.num_rows());
            if !matches!(step, Step::Insert(..))
                && addresses.iter().filter(|address| touched.addresses.insert(**address)).count() < count
                && repeats == Repeats::Refused
            {
                return Err(Error::invalid(
                    "more than one source row matches one row of the target; make the source's keys unique",
                ));
            }
            // A writer that has stopped reports its own error.
            match step {
                Step::Update(columns, values, old) if count > 0 => {
                    touched.updated_ids.extend(ids);
                    let (values, old) = (&batch.columns()[values.clone()], &batch.columns()[old.clone()]);
                    let rows = columns.rows(values, count, Some(old))?;
                    drop(updated.send(keep_references(base, rows, addresses, &columns.targets).await?).await);
                }
                Step::Insert(columns, values) if count > 0 => {
                    drop(inserted.send(columns.rows(&batch.columns()[values.clone()], count, None)?).await)
                }
                _ => {}
            }
        }
    }
    Ok(touched)
}

async fn fragments(base: &Snapshot, mut rows: mpsc::Receiver<RecordBatch>) -> Result<(Vec<Fragment>, u64)> {
    let Some(first) = rows.recv().await else { return Ok((Vec::new(), 0)) };
    let (schema, rows) =
        (first.schema(), futures::stream::iter([first]).chain(ReceiverStream::new(rows)).map(Ok).boxed());
    match stage::write(Destination::Existing(base, WriteMode::Append), schema, rows).await? {
        (lance::dataset::transaction::Transaction { operation: Operation::Append { fragments }, .. }, count) => {
            Ok((fragments, count))
        }
        _ => Err(Error::internal("an append became something else")),
    }
}

/// The fragments with their new deletion files, and the ids of those that have no row left.
async fn without(base: &Snapshot, addresses: &RoaringTreemap) -> Result<(Vec<Fragment>, Vec<u64>)> {
    let (mut kept, mut emptied) = (Vec::new(), Vec::new());
    for (id, offsets) in addresses.bitmaps().collect::<Vec<_>>() {
        let fragment =
            base.for_writing().get_fragment(id as usize).ok_or_else(|| Error::internal("a row of no fragment"))?;
        match fragment.extend_deletions(offsets.clone()).await? {
            Some(fragment) => kept.push(fragment.into()),
            None => emptied.push(id.into()),
        }
    }
    Ok((kept, emptied))
}

impl Writer<'_> {
    /// `rows` are those of the statement's query on `base`.
    pub async fn mutate(
        &self,
        base: &Snapshot,
        actions: &[Action],
        repeats: Repeats,
        rows: Batches,
        zone: &Zone,
    ) -> Result<u64> {
        let steps = steps(actions, base, zone)?;
        let stage = async {
            let ((updates, updated), (inserts, inserted)) = (mpsc::channel(2), mpsc::channel(2));
            let staged = tokio::try_join!(
                distribute(base, rows, &steps, repeats, [updates, inserts]),
                fragments(base, updated),
                fragments(base, inserted)
            )?;
            Ok((without(base, &staged.0.addresses).await?, staged))
        };
        let ((updated_fragments, removed_fragment_ids), (touched, (mut new_fragments, _), (added, inserted))) =
            self.budget.run(stage).await?;
        let count = touched.addresses.len() + inserted;
        if count == 0 {
            return Ok(0);
        }
        let mut ids = &touched.updated_ids[..];
        for fragment in new_fragments.iter_mut().filter(|_| base.dataset().manifest().uses_stable_row_ids()) {
            let own = ids
                .split_off(..fragment.physical_rows.unwrap_or(0))
                .ok_or_else(|| Error::internal("more rows than ids"))?;
            fragment.row_id_meta = Some(RowIdMeta::Inline(write_row_ids(&RowIdSequence::from(own)).into()));
        }
        new_fragments.extend(added);

        let operation = match new_fragments.is_empty() {
            true => Operation::Delete {
                updated_fragments,
                deleted_fragment_ids: removed_fragment_ids,
                predicate: String::new(),
            },
            false if touched.addresses.is_empty() => Operation::Append { fragments: new_fragments },
            false => Operation::Update {
                removed_fragment_ids,
                updated_fragments,
                new_fragments,
                fields_modified: Vec::new(),
                compacted_sstables: Vec::new(),
                // Despite its name: the fields whose indexes do not cover the rewritten rows.
                fields_for_preserving_frag_bitmap: changed_fields(&steps, base, inserted > 0),
                update_mode: Some(UpdateMode::RewriteRows),
                inserted_rows_filter: None,
                updated_fragment_offsets: None,
            },
        };
        // Any commit in between may have inserted a key that this one inserts.
        let commit = Commit::after(base).exclusive(inserted > 0);
        self.publish(commit, base, operation, Some(RowAddrTreeMap::from(touched.addresses))).await?;
        Ok(written(count))
    }
}
