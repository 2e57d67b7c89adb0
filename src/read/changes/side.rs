//! An older snapshot, read with the columns of the window's last version.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::SchemaRef;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Field;

use super::identity::digests;
use crate::error::{Error, Kind, Result};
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
            // A column that is left over may have been renamed, before or after it was replaced.
            let is_left_over =
                |(position, old): (usize, &Field)| !positions.contains(&Some(position)) && old.name != field.name;
            if positions[slot].is_none() && own.iter().enumerate().any(is_left_over) {
                let id = lineage.earlier_id(snapshot, field.id).await?;
                let traced = own.iter().position(|old| Some(old.id) == id);
                positions[slot] = traced.filter(|_| !positions.contains(&traced));
            }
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

    /// In this version's own types.
    async fn take_stored(&self, addresses: &[u64], columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let own: Vec<_> = columns.iter().filter_map(|column| self.positions[*column]).collect();
        let mut arrays = self.rows.take(addresses, &own).await?.into_iter();
        let array = |column: &usize| {
            let stored = self.positions[*column].and_then(|_| arrays.next());
            stored.unwrap_or_else(|| new_null_array(self.wanted.field(*column).data_type(), addresses.len()))
        };
        Ok(columns.iter().map(array).collect())
    }

    pub async fn take(&self, addresses: &[u64], columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let convert = |(array, column): (&ArrayRef, &usize)| {
            let field = self.wanted.field(*column);
            // The message has no value, since a policy's own column is read for hidden rows too.
            lossless::convert(array, field.data_type()).map_err(|cause| {
                let (name, to) = (field.name(), field.data_type());
                let message =
                    format!("the type of column '{name}' changed within the window, and an older value is no {to}");
                Error::new(Kind::FailedPrecondition, message).caused_by(cause)
            })
        };
        self.take_stored(addresses, columns).await?.iter().zip(columns).map(convert).collect()
    }

    /// Of all the rows' values. One that its column's later type cannot hold equals none of that type, and is no error:
    /// the statement may want neither its row nor its column.
    pub async fn digests(&self, addresses: &[u64]) -> Result<Vec<u128>> {
        let stored = self.take_stored(addresses, &Vec::from_iter(0..self.positions.len())).await?;
        let converted = |columns: &[ArrayRef]| -> Result<Vec<_>> {
            let pairs = columns.iter().zip(self.wanted.fields());
            pairs.map(|(array, field)| lossless::convert(array, field.data_type())).collect()
        };
        if let Ok(all) = converted(&stored) {
            return digests(&all, addresses.len());
        }
        let of_row = |row: usize| {
            let values: Vec<_> = stored.iter().map(|array| array.slice(row, 1)).collect();
            Ok(match converted(&values) {
                Ok(values) => digests(&values, 1)?[0],
                Err(_) => !digests(&values, 1)?[0],
            })
        };
        (0..addresses.len()).map(of_row).collect()
    }
}
