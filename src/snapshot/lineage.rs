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

struct Replacement {
    version: u64,
    /// None if the column was added in that version.
    earlier_id: Option<i32>,
}

struct Traced {
    /// For a field's id, the version in which that column began. None for one that is as old as `oldest`.
    began: HashMap<i32, u64>,
    /// For each column of the last version, the ids that it had before it was replaced under its name, as by a change
    /// of type. The latest comes first.
    replaced: HashMap<i32, Vec<Replacement>>,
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
    /// Whether this version, of any branch, has under this id the column that `head`, the latest of `main`, has.
    /// None if only versions that are gone could tell.
    pub async fn has_column_of(&self, head: &Self, id: i32) -> Result<Option<bool>> {
        if self.shares_a_file(head, id) {
            return Ok(Some(true));
        }
        let mut ancestor = self.clone();
        while let Some(branch) = ancestor.timeline.fork().await? {
            let parent = ancestor.timeline.on(branch.parent_branch.as_deref())?;
            let Some(fork) = parent.find(Some(branch.parent_version)).await? else { return Ok(None) };
            crate::resources::check()?;
            match Lineage::new(&ancestor, fork.version()).continues(&fork, id).await? {
                Some(true) => ancestor = fork,
                verdict => return Ok(verdict),
            }
        }
        if ancestor.version() > head.version() {
            return Ok(None);
        }
        Lineage::new(head, ancestor.version()).continues(&ancestor, id).await
    }

    pub fn shares_a_file(&self, other: &Self, id: i32) -> bool {
        fields_in_shared_files(self.dataset().manifest(), other.dataset().manifest()).contains(&id)
    }

    fn field(&self, id: i32) -> Option<&Field> {
        self.dataset().schema().field_by_id(id)
    }

    /// The ids of those that began in this version, after `earlier`.
    async fn new_fields(&self, earlier: &Self) -> Result<HashSet<i32>> {
        let mut new = HashSet::new();
        for field in self.dataset().schema().fields_pre_order() {
            let is_kept = match earlier.field(field.id) {
                Some(old) if old.name == field.name => true,
                Some(_) => earlier.shares_a_file(self, field.id) || !self.replaced_columns().await?,
                None => false,
            };
            new.extend((!is_kept).then_some(field.id));
        }
        Ok(new)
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
        let Traced { began, oldest, .. } = self.traced().await?;
        Ok(match began.get(&id) {
            Some(began) => Some(*began <= older.version()),
            None => (*oldest <= older.version()).then_some(true),
        })
    }

    /// The id in `older` of the last version's column, through any renames and changes of type. None if the column is
    /// newer, or if only versions that are gone could tell.
    pub async fn earlier_id(&self, older: &Snapshot, id: i32) -> Result<Option<i32>> {
        let Traced { replaced, oldest, .. } = self.traced().await?;
        if *oldest > older.version() {
            return Ok(None);
        }
        let since = replaced.get(&id).into_iter().flatten().take_while(|change| change.version > older.version());
        Ok(since.last().map_or(Some(id), |change| change.earlier_id))
    }

    async fn traced(&self) -> Result<&Traced> {
        self.traced.get_or_try_init(|| Box::pin(self.trace())).await
    }

    async fn trace(&self) -> Result<Traced> {
        let mut began = HashMap::new();
        let columns = &self.last.dataset().schema().fields;
        let mut replaced: HashMap<_, Vec<Replacement>> = columns.iter().map(|column| (column.id, Vec::new())).collect();
        let mut later = self.last.clone();
        while later.version() > self.first {
            let Some(earlier) = later.timeline.find(Some(later.version() - 1)).await? else { break };
            let new = later.new_fields(&earlier).await?;
            for id in &new {
                began.entry(*id).or_insert(later.version());
            }
            for (last_id, changes) in &mut replaced {
                let id = changes.last().map_or(Some(*last_id), |change| change.earlier_id);
                let Some(column) = id.filter(|id| new.contains(id)).and_then(|id| later.field(id)) else { continue };
                let is_gone = |old: &&Field| later.field(old.id).is_none() || new.contains(&old.id);
                let old = earlier.dataset().schema().fields.iter().filter(is_gone).find(|old| old.name == column.name);
                changes.push(Replacement { version: later.version(), earlier_id: old.map(|old| old.id) });
            }
            later = earlier;
        }
        Ok(Traced { began, replaced, oldest: later.version() })
    }
}
