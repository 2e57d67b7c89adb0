//! Chooses the snapshot that a selector or a pin names, or says exactly why there is none.

use lance::dataset::refs::{TagContents, tag_path};

use super::{Snapshot, Timeline};
use crate::error::{Error, Kind, Result};
use crate::model::time::Zone;
use crate::model::{At, Reference, Selector, pb};

fn not_found(message: String) -> Error {
    Error::new(Kind::SnapshotNotFound, message)
}

impl Timeline {
    fn name(&self) -> String {
        self.table.name.short()
    }

    pub(super) fn no_versions(&self) -> Error {
        let name = self.name();
        match &self.branch {
            Some(branch) => not_found(format!("Lance branch '{branch}' of {name} was not found")),
            None if self.table.only_declared => Error::new(
                Kind::FailedPrecondition,
                format!("Lance table {name} is declared in the namespace but has no data yet"),
            ),
            None if self.table.managed.is_some() => not_found(format!("the namespace lists no versions of {name}")),
            None => Error::new(
                Kind::TableNotFound,
                format!("table '{}' was not found: its folder holds no version", self.table.name),
            ),
        }
    }

    pub async fn head(&self) -> Result<Snapshot> {
        self.find(None).await?.ok_or_else(|| self.no_versions())
    }

    /// The latest version, if it has every row that the table has acknowledged.
    pub(super) async fn whole_head(&self) -> Result<Snapshot> {
        let head = self.head().await?;
        head.check_mem_wal().await?;
        Ok(head)
    }

    async fn version(&self, version: u64, tag: Option<&str>) -> Result<Snapshot> {
        if let Some(snapshot) = self.find(Some(version)).await? {
            return Ok(snapshot);
        }
        self.head().await?;
        let mut place = "";
        if self.table.managed.is_some()
            && self.list(version).await?.first().is_none_or(|first| first.location.version != version)
        {
            place = " in the namespace";
        }
        let tag = tag.map(|tag| format!(" (tag '{tag}')")).unwrap_or_default();
        Err(not_found(format!("Lance version {version} of {}{tag} was not found{place}", self.name())))
    }

    pub async fn tag(&self, tag: &str) -> Result<Option<TagContents>> {
        let root = &self.table.place;
        let path = tag_path(&root.path, tag);
        if root.store.exists(&path).await? {
            Ok(Some(TagContents::from_path(&path, &root.store).await?))
        } else {
            Ok(None)
        }
    }

    /// Commit times need not rise with versions, so all of them are compared.
    async fn at_time(&self, time_ms: i64, written: &str, zone: &Zone) -> Result<Snapshot> {
        let times = self.times(0).await?;
        let Some(position) = times.iter().rposition(|(_, time)| *time <= time_ms) else {
            let earliest = times.iter().map(|(_, time)| *time).min().ok_or_else(|| self.no_versions())?;
            return Err(not_found(format!(
                "Lance dataset has no version at or before '{written}': the earliest valid time of {} is '{}'",
                self.name(),
                zone.format(earliest)
            )));
        };
        let (version, committed) = times[position];
        let before_hole = times.get(position + 1).filter(|(next, _)| *next != version + 1 && committed < time_ms);
        if let Some((_, next_time)) = before_hole.filter(|_| self.table.managed.is_none()) {
            return Err(not_found(format!(
                "Lance version of {} at '{written}' was not found: the versions after {version} were cleaned up, and the next valid time is '{}'",
                self.name(),
                zone.format(*next_time)
            )));
        }
        self.version(version, None).await
    }

    pub async fn select(&self, selector: &Selector, zone: &Zone) -> Result<Snapshot> {
        if let Reference::Tag(tag) = &selector.reference {
            let target = self
                .tag(tag)
                .await?
                .ok_or_else(|| not_found(format!("Lance tag '{tag}' of {} was not found", self.name())))?;
            return self.on(target.branch.as_deref())?.version(target.version, Some(tag)).await;
        }
        let timeline = self.on(selector.branch())?;
        match selector.at {
            At::Latest => timeline.whole_head().await,
            At::Version(version) => timeline.version(version, None).await,
            At::Time(time) => timeline.at_time(time, selector.time_text.as_deref().unwrap_or_default(), zone).await,
        }
    }

    /// None if the version is gone, or its number now belongs to another table's.
    pub async fn find_pinned(&self, pin: &pb::PinnedVersion) -> Result<Option<Snapshot>> {
        let found =
            if (1..=i64::MAX as u64).contains(&pin.version) { self.find(Some(pin.version)).await? } else { None };
        Ok(found.filter(|snapshot| snapshot.stamped().fingerprint == pin.fingerprint))
    }

    pub async fn pinned(&self, pin: &pb::PinnedVersion) -> Result<Snapshot> {
        self.find_pinned(pin).await?.ok_or_else(|| {
            not_found(format!(
                "Lance version {} of {} was not found: since the statement was executed it was cleaned up, or the table was dropped and made again",
                pin.version,
                self.name()
            ))
        })
    }
}
