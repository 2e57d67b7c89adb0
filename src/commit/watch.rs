//! Tells subscribers when a table has another latest version. All those of one table share one watcher.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Catalogs, TableKind};
use crate::error::Result;
use crate::snapshot::Timeline;

/// How often it looks for the commits of other replicas and programs.
const ON_DISK: Duration = Duration::from_millis(250);
const ON_A_STORE: Duration = Duration::from_secs(1);
/// How often it asks whether the name still stands for the table.
const IN_A_NAMESPACE: Duration = Duration::from_secs(3);
/// So that one request that hangs does not silence all subscribers.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a watcher's task shares with its subscribers.
struct Shared {
    /// The latest lookup of the table, since the keys that a namespace gave to an earlier one may have expired.
    table: Mutex<Timeline>,
    nudged: Notify,
    /// Each send means that the table may have changed.
    news: watch::Sender<()>,
}

struct Watcher {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

/// The tables that have subscribers on this replica.
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<HashMap<u128, Weak<Watcher>>>>);

/// One subscriber's hold on a watcher.
pub struct Watch {
    watcher: Arc<Watcher>,
    news: watch::Receiver<()>,
}

/// None if the table is gone.
async fn latest_of(table: &Timeline, catalogs: &Catalogs, asks_namespace: bool) -> Result<Option<u64>> {
    // A namespace may give the name to another table, and leave this one's files as they are.
    if asks_namespace
        && let Some(catalog) = catalogs.stored(&table.table.name.catalog).await?
        && catalog.kind == TableKind::Rest
    {
        let named = catalog.backend.locate(&table.table.name).await?;
        if named.is_none_or(|named| named.place.location.uri() != table.table.place.location.uri()) {
            return Ok(None);
        }
    }
    Ok(table.find(None).await?.map(|head| head.stamped().fingerprint))
}

async fn keep_looking(shared: Arc<Shared>, catalogs: Arc<Catalogs>) {
    let mut known = None;
    let mut last_asked = Instant::now();
    loop {
        let table = shared.table.lock().clone();
        let asks_namespace = last_asked.elapsed() >= IN_A_NAMESPACE;
        if asks_namespace {
            last_asked = Instant::now();
        }
        // Subscribers meet a failure for themselves, and report it.
        let look = tokio::time::timeout(PATIENCE, latest_of(&table, &catalogs, asks_namespace));
        let latest = look.await.ok().and_then(Result::ok).flatten();
        if latest.is_none() || latest != known {
            shared.news.send_replace(());
        }
        known = latest;
        let pause = if table.place.location.local().is_some() { ON_DISK } else { ON_A_STORE };
        drop(tokio::time::timeout(pause, shared.nudged.notified()).await);
    }
}

impl Watchers {
    pub fn watch(&self, table: &Timeline, catalogs: &Arc<Catalogs>) -> Watch {
        let mut all = self.0.lock();
        let key = table.place.cache_key();
        let watcher = all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let news = watch::Sender::new(());
            let shared = Arc::new(Shared { table: table.clone().into(), nudged: Notify::new(), news });
            let task = tokio::spawn(keep_looking(shared.clone(), catalogs.clone()));
            let watcher = Arc::new(Watcher { _task: AbortOnDropHandle::new(task), shared });
            all.retain(|_, watcher| watcher.strong_count() > 0);
            all.insert(key, Arc::downgrade(&watcher));
            watcher
        });
        Watch { news: watcher.shared.news.subscribe(), watcher }
    }

    /// After a commit of this replica's, which subscribers then see at once.
    pub(super) fn nudge(&self, table: &Timeline) {
        let watcher = self.0.lock().get(&table.place.cache_key()).and_then(Weak::upgrade);
        watcher.inspect(|watcher| watcher.shared.nudged.notify_one());
    }
}

impl Watch {
    /// Returns once the table may have changed since the last call, or since the watch began.
    pub async fn changed(&mut self, table: &Timeline) {
        *self.watcher.shared.table.lock() = table.clone();
        drop(self.news.changed().await);
    }
}
