//! An older snapshot, read with the columns of the window's last version.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::SchemaRef;
use lance::dataset::transaction::Operation;

use crate::error::{Kind, Result};
use crate::ledger::expired;
use crate::model::lossless;
use crate::read::{Layout, Reader, Rows};
use crate::snapshot::{Lineage, Snapshot};

/// One of two versions that are compared, read with the columns of the window's last.
#[derive(Clone)]
pub struct Side {
    pub rows: Rows,
    /// For each of the last version's columns, its position here.
    pub positions: Vec<Option<usize>>,
    wanted: SchemaRef,
}

impl Side {
    /// A column is known through its renames. One that replaced another, as a new type does, is known by its name.
    pub async fn new(reader: &Arc<Reader>, snapshot: &Snapshot, last: &Snapshot, lineage: &Lineage) -> Result<Self> {
        let own = &snapshot.dataset().schema().fields;
        let wanted = &last.dataset().schema().fields;
        let mut positions = Vec::new();
        for field in wanted {
            let name = &field.name;
            let unknown =
                || expired(format!("the versions that tell whether '{name}' is a new column were cleaned up"));
            let mut position = own.iter().position(|old| old.id == field.id);
            if position.is_some_and(|position| own[position].name != *name) {
                let is_same = lineage.continues(snapshot, field.id).await?.ok_or_else(unknown)?;
                position = position.filter(|_| is_same);
            }
            positions.push(position);
        }
        for (slot, field) in wanted.iter().enumerate() {
            let named = own.iter().position(|old| old.name == field.name);
            if positions[slot].is_none() && !positions.contains(&named) {
                positions[slot] = named;
            }
        }
        Ok(Self { rows: reader.rows(snapshot), positions, wanted: Layout::of(last).schema.clone() })
    }

    pub fn has_stable_ids(&self) -> bool {
        self.rows.snapshot.dataset().manifest().uses_stable_row_ids()
    }

    pub fn batch_rows(&self) -> usize {
        self.rows.batch_rows(&self.positions.iter().flatten().copied().collect::<Vec<_>>())
    }

    /// Whether this version only moved rows, as a compaction does. None if it does not say.
    pub async fn is_rewrite(&self) -> Result<Option<bool>> {
        let transaction = match self.rows.snapshot.dataset().read_transaction().await {
            Err(lance::Error::NotFound { .. }) => None,
            found => found?,
        };
        Ok(transaction.map(|transaction| matches!(transaction.operation, Operation::Rewrite { .. })))
    }

    pub async fn take(&self, addresses: &[u64], columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let own: Vec<_> = columns.iter().filter_map(|column| self.positions[*column]).collect();
        let mut arrays = self.rows.take(addresses, &own).await?.into_iter();
        let convert = |column: &usize| {
            let field = self.wanted.field(*column);
            let Some(array) = self.positions[*column].and_then(|_| arrays.next()) else {
                return Ok(new_null_array(field.data_type(), addresses.len()));
            };
            lossless::convert(&array, field.data_type()).map_err(|error| {
                let context = format!("the type of column '{}' changed within the window", field.name());
                error.with_kind(Kind::FailedPrecondition).context(context)
            })
        };
        columns.iter().map(convert).collect()
    }

    pub async fn take_all(&self, addresses: &[u64]) -> Result<Vec<ArrayRef>> {
        self.take(addresses, &Vec::from_iter(0..self.positions.len())).await
    }
}
