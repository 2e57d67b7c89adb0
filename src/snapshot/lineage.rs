//! Whether a field of an older version is still the same column. Its id does not say: Lance gives the id of a
//! dropped column to a new one, and starts again from 0 when a table is replaced.

use std::collections::{HashMap, HashSet};

use lance::dataset::transaction::Operation;
use lance_core::datatypes::Field;
use lance_table::format::Manifest;
use tokio::sync::OnceCell;

use super::Snapshot;
use crate::error::Result;
use crate::storage::has_random_name;

/// How far back the columns of one version reach. The versions before it are read once, and only if needed.
pub struct Lineage {
    last: Snapshot,
    /// The oldest version that will be asked about.
    first: u64,
    traced: OnceCell<Traced>,
}

struct Traced {
    /// For a field's id, the version in which that column began. None for one that is as old as `oldest`.
    began: HashMap<i32, u64>,
    /// The version before this one was not read, or is gone.
    oldest: u64,
}

/// The fields that a file of both versions holds. An id is not given out again while a file holds it.
pub fn fields_in_shared_files(one: &Manifest, other: &Manifest) -> HashSet<i32> {
    let known: HashSet<_> = one.fragments.iter().flat_map(|fragment| &fragment.files).map(|file| &file.path).collect();
    let files = other.fragments.iter().flat_map(|fragment| &fragment.files);
    let shared = files.filter(|file| known.contains(&file.path) && has_random_name(&file.path));
    shared.flat_map(|file| file.fields.iter().copied()).collect()
}

impl Snapshot {
    pub fn shares_a_file(&self, other: &Self, id: i32) -> bool {
        fields_in_shared_files(self.dataset().manifest(), other.dataset().manifest()).contains(&id)
    }

    fn field(&self, id: i32) -> Option<&Field> {
        self.dataset().schema().field_by_id(id)
    }

    /// Whether this version brought columns of its own, where any other commit changes those that were there.
    async fn replaced_columns(&self) -> Result<bool> {
        let operation = match self.dataset().read_transaction().await {
            Err(lance::Error::NotFound { .. }) => None,
            found => found?.map(|transaction| transaction.operation),
        };
        Ok(matches!(operation, None | Some(Operation::Overwrite { .. } | Operation::Restore { .. })))
    }
}

impl Lineage {
    pub fn new(last: &Snapshot, first: u64) -> Self {
        Self { last: last.clone(), first, traced: OnceCell::new() }
    }

    /// Whether `older` has the same column under this id. None if only versions that are gone could tell.
    pub async fn continues(&self, older: &Snapshot, id: i32) -> Result<Option<bool>> {
        let (Some(old), Some(new)) = (older.field(id), self.last.field(id)) else { return Ok(Some(false)) };
        if old.logical_type != new.logical_type || old.parent_id != new.parent_id {
            return Ok(Some(false));
        }
        if older.shares_a_file(&self.last, id) {
            return Ok(Some(true));
        }
        let Traced { began, oldest } = self.traced.get_or_try_init(|| Box::pin(self.trace())).await?;
        Ok(match began.get(&id) {
            Some(began) => Some(*began <= older.version()),
            None => (*oldest <= older.version()).then_some(true),
        })
    }

    async fn trace(&self) -> Result<Traced> {
        let mut began = HashMap::new();
        let mut later = self.last.clone();
        while later.version() > self.first {
            let Some(earlier) = later.timeline.find(Some(later.version() - 1)).await? else { break };
            for field in later.dataset().schema().fields_pre_order() {
                let is_kept = match earlier.field(field.id) {
                    Some(old) if old.name == field.name => true,
                    Some(_) => earlier.shares_a_file(&later, field.id) || !later.replaced_columns().await?,
                    None => false,
                };
                if !is_kept {
                    began.entry(field.id).or_insert(later.version());
                }
            }
            later = earlier;
        }
        Ok(Traced { began, oldest: later.version() })
    }
}
