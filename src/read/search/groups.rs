//! Keeps the best rows for each value of a column.

use std::collections::HashMap;

use arrow::row::{RowConverter, SortField};

use super::hits::Hit;
use crate::error::{Error, Result};
use crate::read::Rows;

/// `group_by` and `group_size`, checked against the table.
pub struct Groups {
    column: usize,
    size: usize,
    keys: RowConverter,
}

impl Groups {
    pub fn new(rows: &Rows, column: usize, size: usize) -> Result<Self> {
        let data_type = rows.layout.data_type(column);
        let keys = RowConverter::new(vec![SortField::new(data_type.clone())])
            .map_err(|_| Error::invalid(format!("'group_by' cannot take a column of the type {data_type}")))?;
        Ok(Self { column, size, keys })
    }

    pub async fn best_of(&self, rows: &Rows, ranking: &[Hit]) -> Result<Vec<Hit>> {
        let mut counts = HashMap::<Vec<u8>, usize>::new();
        let mut kept = Vec::new();
        for hits in ranking.chunks(rows.batch_rows(&[self.column])) {
            let addresses = rows.live_addresses(&Vec::from_iter(hits.iter().map(|hit| hit.id))).await?;
            let keys = self.keys.convert_columns(&rows.take(&addresses, &[self.column]).await?)?;
            for (hit, key) in hits.iter().zip(&keys) {
                let count = counts.entry(key.data().to_vec()).or_default();
                *count += 1;
                if *count <= self.size {
                    kept.push(*hit);
                }
            }
        }
        Ok(kept)
    }
}
