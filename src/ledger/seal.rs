//! The arithmetic of one seal: which versions it takes, at which times, and what it says of a time.

use super::{Stamped, expired};
use crate::error::Result;
use crate::model::FORMAT_VERSION;
use crate::model::pb::{Seal, SealedVersion};

impl SealedVersion {
    /// Whether `present`, the versions from this one on, are those of another table.
    pub(super) fn is_contradicted_by(&self, present: &[Stamped]) -> bool {
        present.first().is_none_or(|first| first.version == self.version && first.fingerprint != self.fingerprint)
    }
}

impl Seal {
    /// The seal after number `number`, still without versions.
    pub(super) fn following(number: u64, previous: Option<&Self>, until_ms: i64) -> Self {
        let first = Self { format_version: FORMAT_VERSION, from_ms: i64::MIN, until_ms, ..Self::default() };
        let Some(previous) = previous else { return first };
        Self {
            epoch: previous.epoch,
            from_ms: previous.until_ms,
            base: previous.last(),
            previous_change: if previous.versions.is_empty() { previous.previous_change } else { number },
            first_version: previous.first_version,
            ..first
        }
    }

    pub(super) fn open_epoch(&mut self) {
        self.epoch += 1;
        self.base = None;
        self.previous_change = 0;
    }

    pub(super) fn last(&self) -> Option<SealedVersion> {
        self.versions.last().copied().or(self.base)
    }

    fn successor(&self, version: Option<SealedVersion>) -> u64 {
        version.map_or(self.first_version, |version| version.version + 1)
    }

    /// Takes the versions up to the last that is stamped before the seal's end. No true stamp is after `latest_ms`.
    pub(super) fn assign(&mut self, present: &[Stamped], latest_ms: i64) {
        let new = &present[present.partition_point(|v| self.base.is_some_and(|base| v.version <= base.version))..];
        let stamp = |version: &Stamped| if version.stamp_ms > latest_ms { self.until_ms - 1 } else { version.stamp_ms };
        let taken = new.iter().rposition(|version| stamp(version) < self.until_ms).map_or(0, |last| last + 1);
        // The minimum over later stamps keeps one fast clock from holding back the commits after it.
        let mut earliest = i64::MAX;
        let sealed = new[..taken].iter().rev().map(|version| {
            earliest = earliest.min(stamp(version));
            SealedVersion {
                version: version.version,
                fingerprint: version.fingerprint,
                time_ms: earliest.max(self.from_ms),
            }
        });
        let mut versions: Vec<_> = sealed.collect();
        versions.reverse();
        self.versions = versions;
        self.hole_follows = new.get(taken).is_some_and(|next| next.version != self.successor(self.last()));
    }

    /// The highest version before `time_ms`, which must lie in `(from_ms, until_ms]`.
    pub(super) fn before(&self, time_ms: i64) -> Result<Option<SealedVersion>> {
        let count = self.versions.partition_point(|version| version.time_ms < time_ms);
        let found = self.versions[..count].last().copied().or(self.base);
        if self.versions.get(count).map_or(self.hole_follows, |next| next.version != self.successor(found)) {
            Err(expired("a version near its bound was cleaned up before its time was recorded"))
        } else {
            Ok(found)
        }
    }
}
