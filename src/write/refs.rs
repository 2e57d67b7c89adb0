//! Creates and drops tags and branches.

use lance::dataset::refs::{Ref, branch_contents_path, check_valid_branch, check_valid_tag};

use super::Writer;
use crate::commit::{Commit, check_store, sync_refs, unknown};
use crate::error::{Error, Kind, Result};
use crate::model::Outcome;
use crate::model::{IfExists, RefKind};
use crate::snapshot::Snapshot;

async fn exists(table: &Snapshot, kind: RefKind, name: &str) -> Result<bool> {
    let root = &table.table().place;
    match kind {
        RefKind::Tag => Ok(table.timeline.tag(name).await?.is_some()),
        RefKind::Branch => Ok(name == "main" || root.store.exists(&branch_contents_path(&root.path, name)).await?),
    }
}

impl Writer<'_> {
    pub async fn create_ref(&self, target: &Snapshot, kind: RefKind, name: &str, if_exists: IfExists) -> Result<()> {
        self.permit.check(&target.table().name, true)?;
        if kind == RefKind::Tag && name.parse::<i128>().is_ok() {
            return Err(Error::invalid("a tag cannot be a number, which FOR VERSION AS OF would take for a version"));
        }
        let taken = || {
            Error::new(
                Kind::AlreadyExists,
                format!("Lance {} '{name}' of {} already exists", kind.name(), target.table().name.short()),
            )
        };
        let replaces = match (self.budget.run(exists(target, kind, name)).await?, if_exists) {
            (true, IfExists::Skip) => return Ok(()),
            (true, IfExists::Replace) if kind == RefKind::Tag => true,
            (true, _) => return Err(taken()),
            (false, _) => false,
        };
        let reference = Ref::Version(target.timeline.branch.clone(), Some(target.version()));
        match kind {
            RefKind::Tag => self.create_tag(target, name, reference, replaces).await,
            RefKind::Branch => self.create_branch(target, name, reference).await,
        }
        .map_err(|error| if error.kind() == Kind::AlreadyExists { taken() } else { error })?;
        sync_refs(&target.table().place).await.map_err(unknown)
    }

    async fn create_tag(&self, target: &Snapshot, name: &str, reference: Ref, replaces: bool) -> Result<()> {
        check_valid_tag(name)?;
        self.budget.run(check_store(&target.timeline)).await?;
        let is_ours = || async move {
            let tag = target.timeline.tag(name).await?;
            Ok(tag.is_some_and(|tag| tag.version == target.version() && tag.branch == target.timeline.branch))
        };
        let create = async {
            let dataset = target.for_commit(None).await?;
            let tags = dataset.tags();
            match if replaces { tags.update(name, reference).await } else { tags.create(name, reference).await } {
                // It may be our own, if the request was sent again after a lost reply.
                Err(lance::Error::RefConflict { .. }) => {
                    is_ours().await?.then_some(()).ok_or_else(|| Error::new(Kind::AlreadyExists, ""))
                }
                result => Ok(result?),
            }
        };
        self.committer.apply(self.budget, create, is_ours()).await
    }

    async fn create_branch(&self, target: &Snapshot, name: &str, reference: Ref) -> Result<()> {
        check_valid_branch(name)?;
        if self.budget.run(target.timeline.on(Some(name))?.find(None)).await?.is_some() {
            let message = format!("an earlier attempt left the branch '{name}' half made; DROP BRANCH removes it");
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
        let own_name = name.to_string();
        let create = |mut dataset: lance::Dataset| async move {
            Ok(dataset.create_branch(&own_name, reference, None).await.map(drop)?)
        };
        match self.committer.operate(self.permit, Commit::after(target), self.budget, create).await {
            // The branch's first manifest is there, and perhaps not its entry in the list of branches.
            Outcome::CommittedNotRefreshed(error) => match self.budget.run(exists(target, RefKind::Branch, name)).await
            {
                Ok(true) => Ok(()),
                _ => Err(unknown(error)),
            },
            outcome => outcome.landed().map(drop),
        }
    }

    pub async fn drop_ref(&self, head: &Snapshot, kind: RefKind, name: &str, if_exists: bool) -> Result<()> {
        self.permit.check(&head.table().name, true)?;
        if kind == RefKind::Branch && name == "main" {
            return Err(Error::invalid("the branch 'main' cannot be dropped"));
        }
        let has_versions = || async move {
            Ok::<_, Error>(kind == RefKind::Branch && head.timeline.on(Some(name))?.find(None).await?.is_some())
        };
        let is_listed = self.budget.run(exists(head, kind, name)).await?;
        if !is_listed && !self.budget.run(has_versions()).await? {
            let message = format!("Lance {} '{name}' of {} was not found", kind.name(), head.table().name.short());
            return if if_exists { Ok(()) } else { Err(Error::new(Kind::SnapshotNotFound, message)) };
        }
        let remove = async {
            let dataset = head.dataset();
            Ok(if kind == RefKind::Tag {
                dataset.tags().delete(name).await
            } else {
                dataset.branches().delete(name, !is_listed).await
            }?)
        };
        let is_gone = async { Ok(!exists(head, kind, name).await? && !has_versions().await?) };
        self.committer.apply(self.budget, remove, is_gone).await?;
        sync_refs(&head.table().place).await.map_err(unknown)
    }
}
