//! Pins a window of changes to versions.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::{Lineage, Snapshot, Timeline};
use crate::error::{Error, Result};
use crate::ledger::{History, Ledger, Stamped, expired};
use crate::model::pb::{PinnedVersion, PinnedWindow, SealedVersion};
use crate::model::{At, Bounds, Increment, Selector, Window};

/// The versions of a window, and the snapshot that it ends with.
#[derive(Clone)]
pub struct Changes {
    /// The window's last version, whose columns the rows have.
    pub end: Snapshot,
    pub window: PinnedWindow,
    /// Of the columns of `end`, as far back as the window reaches.
    pub lineage: Arc<Lineage>,
    /// Other versions of the window that are open already.
    opened: Vec<Snapshot>,
}

impl Changes {
    pub fn new(end: Snapshot, window: PinnedWindow) -> Self {
        let oldest = window.start.iter().chain(&window.steps).next().map_or(0, |pin| pin.version);
        Self { lineage: Lineage::new(&end, oldest).into(), end, window, opened: Vec::new() }
    }

    /// From one open version to a later one, in one step. The rows come in the columns of `end`.
    pub fn between(before: Snapshot, after: Snapshot, end: Snapshot) -> Self {
        let window = PinnedWindow { start: Some(before.stamped().into()), steps: vec![after.stamped().into()] };
        Self { opened: vec![before, after], ..Self::new(end, window) }
    }

    /// One of the window's versions.
    pub async fn version(&self, pin: &PinnedVersion) -> Result<Snapshot> {
        match self.opened.iter().chain([&self.end]).find(|open| open.version() == pin.version) {
            Some(open) => Ok(open.clone()),
            None => self.end.timeline.needed(pin).await,
        }
    }
}

impl Snapshot {
    /// How many versions like this one to open at once. Each holds the list of all its fragments.
    pub fn versions_at_once(&self) -> usize {
        const MOST_FRAGMENTS: usize = 20_000;
        (MOST_FRAGMENTS / self.dataset().fragments().len().max(1)).clamp(1, 32)
    }
}

impl From<SealedVersion> for PinnedVersion {
    fn from(sealed: SealedVersion) -> Self {
        Self { version: sealed.version, fingerprint: sealed.fingerprint, time_ms: Some(sealed.time_ms) }
    }
}

impl From<Stamped> for PinnedVersion {
    fn from(stamped: Stamped) -> Self {
        Self { version: stamped.version, fingerprint: stamped.fingerprint, time_ms: Some(stamped.stamp_ms) }
    }
}

fn gone(version: u64) -> Error {
    expired(format_args!("version {version} was cleaned up, or the table was dropped and made again"))
}

impl Timeline {
    /// A version that a window cannot do without.
    pub async fn needed(&self, pin: &PinnedVersion) -> Result<Snapshot> {
        self.find_pinned(pin).await?.ok_or_else(|| gone(pin.version))
    }

    /// The version of `seen`, and then the next few up to `head`, each of which a subscriber gets as one step. Net
    /// changes go to `head` at once if it is far, or if the next version is gone.
    pub async fn following(&self, seen: &PinnedVersion, head: Snapshot, increment: Increment) -> Result<Vec<Snapshot>> {
        const MOST_SINGLE_STEPS: u64 = 1000;
        let may_skip = increment == Increment::MinDelta;
        let next = seen.version + 1;
        let mut later = Vec::new();
        if !may_skip || head.version() <= next + MOST_SINGLE_STEPS {
            let numbers = (next..head.version()).take(head.versions_at_once());
            let found = try_join_all(numbers.map(|version| self.find(Some(version)))).await?;
            later.extend(found.into_iter().map_while(|snapshot| snapshot));
        }
        if head.version() == next + later.len() as u64 || (may_skip && later.is_empty() && head.version() > next) {
            later.push(head);
        }
        // Last of all: while it is there, the others are no versions of a later table of this name.
        let seen = self.needed(seen).await?;
        if later.is_empty() {
            return Err(gone(next));
        }
        Ok([vec![seen], later].concat())
    }

    /// A version that bounds a window. One past the head is the caller's mistake; one before it is lost history.
    async fn bound(&self, version: u64) -> Result<PinnedVersion> {
        match self.find(Some(version)).await? {
            Some(snapshot) => Ok(snapshot.stamped().into()),
            None if version < self.head().await?.version() && version >= self.first_version().await? => {
                Err(gone(version))
            }
            None => {
                let selector = Selector { at: At::Version(version), ..Selector::head_of(self.branch.as_deref()) };
                Ok(self.select(&selector, &Default::default()).await?.stamped().into())
            }
        }
    }

    pub async fn changes(&self, ledger: &Ledger, window: Window, timeout: Duration) -> Result<Changes> {
        let every_commit = window.increment != Increment::MinDelta;
        let (start, end, mut steps): (_, _, Vec<PinnedVersion>) = match window.bounds {
            Bounds::Times(start, end) => {
                let sealed = ledger.resolve(self, (start, end), every_commit, timeout).await?;
                let mut last = sealed.end.map(PinnedVersion::from);
                if end.is_none() {
                    let head = self.whole_head().await?.stamped();
                    last = last.filter(|last| last.fingerprint == head.fingerprint).or(Some(head.into()));
                }
                (sealed.start.map(PinnedVersion::from), last, sealed.steps.into_iter().map(Into::into).collect())
            }
            Bounds::Versions(start, end) => {
                let start = if start == 0 { None } else { Some(self.bound(start).await?) };
                let last = match end {
                    None => Some(self.whole_head().await?.stamped().into()),
                    Some(0) => None,
                    Some(end) => Some(self.bound(end).await?),
                };
                (start, last, Vec::new())
            }
        };
        let Some(end) = end else {
            // Before the first version there are no columns, so the oldest that remain stand in.
            let oldest = self.list(0).await?.into_iter().next().ok_or_else(|| self.no_versions())?.location;
            let end = self.open(oldest).await?.ok_or_else(|| gone(1))?;
            return Ok(Changes::new(end, PinnedWindow::default()));
        };
        let snapshot = self.needed(&end).await?;
        if start.is_some_and(|start| (start.version, start.fingerprint) == (end.version, end.fingerprint)) {
            return Ok(Changes::new(snapshot, PinnedWindow { start, steps: Vec::new() }));
        }
        if let Some(start) = &start {
            self.needed(start).await?;
        }
        steps = if every_commit { self.every_step(start, end, steps).await? } else { vec![end] };
        Ok(Changes::new(snapshot, PinnedWindow { start, steps }))
    }

    /// Each version after `start` up to `end`, with its sealed time if it has one.
    async fn every_step(
        &self,
        start: Option<PinnedVersion>,
        end: PinnedVersion,
        sealed: Vec<PinnedVersion>,
    ) -> Result<Vec<PinnedVersion>> {
        let first = match start {
            Some(start) => start.version + 1,
            None => self.first_version().await?,
        };
        let mut listed = self.list(first).await?;
        listed.retain(|listed| listed.location.version <= end.version);
        let mut present = self.stamps(&listed).await?.into_iter();
        let step = |version| {
            let present = present.next().filter(|present| present.version == version).ok_or_else(|| gone(version))?;
            match sealed.binary_search_by_key(&version, |sealed| sealed.version).map(|position| sealed[position]) {
                Ok(sealed) if sealed.fingerprint == present.fingerprint => Ok(sealed),
                Ok(_) => Err(gone(version)),
                Err(_) => Ok(present.into()),
            }
        };
        (first..=end.version).map(step).collect()
    }
}
