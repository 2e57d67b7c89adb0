//! Each table's chain of seals: finding one by time, and reading a window from them.

use std::sync::Arc;

use async_trait::async_trait;

use super::{History, Resolved, expired};
use crate::error::{Error, Kind, Result};
use crate::model::pb::{Seal, SealedVersion};
use crate::storage::{State, find_tip, numbered};

/// A sealer whose clock is far ahead would close windows that have not happened yet.
const MOST_CLOCK_LEAD_MS: i64 = 60_000;
const CACHED_BYTES: u64 = 32 << 20;

/// Where seals are kept. Tests put one in memory.
#[async_trait]
pub trait SealStore: Send + Sync {
    /// The key of this history's chain.
    async fn key_of(&self, history: &dyn History) -> Result<String> {
        Ok(history.key().into())
    }

    async fn check_writable(&self) -> Result<()>;

    async fn read(&self, key: &str, number: u64) -> Result<Option<Seal>>;

    /// Returns what the slot holds, which may be another sealer's.
    async fn create(&self, key: &str, number: u64, seal: Seal) -> Result<Seal>;
}

#[async_trait]
impl SealStore for State {
    async fn key_of(&self, history: &dyn History) -> Result<String> {
        self.key_in_store(history.key(), history.store()).await
    }

    async fn check_writable(&self) -> Result<()> {
        match self.probe().await? {
            lead if lead > MOST_CLOCK_LEAD_MS => Err(Error::new(
                Kind::FailedPrecondition,
                format!(
                    "this replica's clock is {} s ahead of the state store's; set it right and restart",
                    lead / 1000
                ),
            )),
            _ => Ok(()),
        }
    }

    async fn read(&self, key: &str, number: u64) -> Result<Option<Seal>> {
        State::read(self, &numbered(&format!("ledger/{key}"), number)).await
    }

    async fn create(&self, key: &str, number: u64, seal: Seal) -> Result<Seal> {
        State::create(self, &numbered(&format!("ledger/{key}"), number), seal).await
    }
}

/// Seals never change, so they are cached freely.
pub struct Chains {
    pub store: Arc<dyn SealStore>,
    seals: moka::sync::Cache<(String, u64), Arc<Seal>>,
    tips: moka::sync::Cache<String, u64>,
}

impl Chains {
    pub fn new(store: Arc<dyn SealStore>) -> Self {
        let weight = |_: &_, seal: &Arc<Seal>| (256 + seal.versions.len() * size_of::<SealedVersion>()) as u32;
        let seals = moka::sync::Cache::builder().max_capacity(CACHED_BYTES).weigher(weight).build();
        Self { store, seals, tips: moka::sync::Cache::new(100_000) }
    }

    async fn find(&self, key: &str, number: u64) -> Result<Option<Arc<Seal>>> {
        let slot = (key.to_string(), number);
        if let Some(seal) = self.seals.get(&slot) {
            return Ok(Some(seal));
        }
        Ok(self.store.read(key, number).await?.map(Arc::new).inspect(|seal| self.seals.insert(slot, seal.clone())))
    }

    async fn seal(&self, key: &str, number: u64) -> Result<Arc<Seal>> {
        let missing = || Error::new(Kind::CorruptData, "a seal of the time ledger is missing from the shared state");
        self.find(key, number).await?.ok_or_else(missing)
    }

    pub async fn append(&self, key: &str, number: u64, seal: Seal) -> Result<()> {
        self.seals.insert((key.into(), number), self.store.create(key, number, seal).await?.into());
        self.tips.insert(key.into(), number);
        Ok(())
    }

    /// A seal that reaches `time_ms` if there is one, else the last. Number 0 has no seal.
    pub async fn reaching(&self, key: &str, time_ms: i64) -> Result<(u64, Option<Arc<Seal>>)> {
        let mut tip = self.tips.get(key).unwrap_or(0);
        if tip == 0 || self.seal(key, tip).await?.until_ms < time_ms {
            tip = find_tip(tip, |number| async move { Ok(self.find(key, number).await?.is_some()) }).await?;
            self.tips.insert(key.into(), tip);
        }
        Ok((tip, if tip == 0 { None } else { Some(self.seal(key, tip).await?) }))
    }

    /// The first seal that reaches `time_ms`. Seal `tip` does.
    async fn holding(&self, key: &str, tip: u64, time_ms: i64) -> Result<Arc<Seal>> {
        // Consumers read near the tip, so the search starts there.
        let reaches =
            |back: u64| async move { Ok(back < tip && self.seal(key, tip - back).await?.until_ms >= time_ms) };
        let seal = self.seal(key, tip).await?;
        if seal.from_ms < time_ms { Ok(seal) } else { self.seal(key, tip - find_tip(0, reaches).await?).await }
    }

    pub async fn window(
        &self,
        key: &str,
        tip: u64,
        bounds: (Option<i64>, Option<i64>),
        with_steps: bool,
    ) -> Result<Resolved> {
        let (mut seal, end) = match bounds.1 {
            Some(end) => {
                let seal = self.holding(key, tip, end).await?;
                (seal.clone(), seal.before(end)?)
            }
            None => {
                let seal = self.reaching(key, i64::MAX).await?.1.unwrap_or_default();
                (seal.clone(), seal.last())
            }
        };
        let mut resolved = Resolved { start: None, end, steps: Vec::new() };
        if let Some(start) = bounds.0 {
            let first = self.holding(key, tip, start).await?;
            resolved.start = first.before(start)?;
            // Before the first version of a later epoch, the old table may still have been there.
            if first.epoch != seal.epoch || (first.epoch > 0 && resolved.start.is_none()) {
                return Err(expired("the table was dropped and made again"));
            }
        }
        let number = |version: Option<SealedVersion>| version.map_or(0, |version| version.version);
        let wanted = number(resolved.start) + 1..=number(end);
        while with_steps && !wanted.is_empty() {
            resolved.steps.extend(seal.versions.iter().rev().filter(|sealed| wanted.contains(&sealed.version)));
            if number(seal.base) < *wanted.start() {
                break;
            }
            let earlier = self.seal(key, seal.previous_change).await?;
            if earlier.previous_change >= seal.previous_change {
                return Err(Error::new(Kind::CorruptData, "the seals of the time ledger are out of order"));
            }
            seal = earlier;
        }
        resolved.steps.reverse();
        Ok(resolved)
    }
}
