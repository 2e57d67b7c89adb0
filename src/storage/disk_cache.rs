//! Blocks of remote files on local disk. A failure of the cache is a miss, never an error.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use foyer::{BlockEngineConfig, DeviceBuilder, FileDeviceBuilder, HybridCache, HybridCacheBuilder, HybridCachePolicy};
use futures::StreamExt;
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, GetResult, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt, Result,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::CacheOptions;
use crate::metrics::{CacheCounters, METRICS, count_request};

const BLOCK: u64 = 256 << 10;
/// The name holds the format's version: an entry is the file's size, then the block.
const FILE_NAME: &str = "blocks-1";

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A writer that has blocks waiting and writes none for this long is stuck.
const STALL: Duration = Duration::from_secs(3);

/// Entries have checksums, so what a crash leaves half-written is a miss.
type Blocks = HybridCache<u128, Bytes>;

/// Blocks of remote files, on a local disk.
#[derive(Debug)]
pub struct DiskCache {
    folder: PathBuf,
    capacity: usize,
    /// Locked, since two processes must not share the cache's file.
    owner: OnceCell<std::fs::File>,
    first_open: OnceCell<()>,
    blocks: Mutex<Option<Blocks>>,
    /// Whether writes may have failed since the cache was opened. It is held during a check.
    is_suspect: Arc<tokio::sync::Mutex<bool>>,
    counters: CacheCounters,
    written: AtomicUsize,
}

/// A store's answer, made of bytes that are at hand.
pub(super) fn reply(path: &Path, file_size: u64, start: u64, bytes: Bytes) -> GetResult {
    let location = path.clone();
    GetResult {
        range: start..start + bytes.len() as u64,
        payload: GetResultPayload::Stream(futures::stream::iter([Ok(bytes)]).boxed()),
        meta: ObjectMeta { location, last_modified: Default::default(), size: file_size, e_tag: None, version: None },
        attributes: Default::default(),
        extensions: Default::default(),
    }
}

impl DiskCache {
    pub fn new(options: &CacheOptions) -> Self {
        // SAFETY: `getuid` has no preconditions.
        let default = || std::env::temp_dir().join(format!("lancegate-cache-{}", unsafe { libc::getuid() }));
        Self {
            folder: options.disk_path.clone().unwrap_or_else(default),
            capacity: options.disk_bytes,
            owner: OnceCell::new(),
            first_open: OnceCell::new(),
            blocks: Mutex::default(),
            is_suspect: Arc::default(),
            counters: CacheCounters::of("disk"),
            written: AtomicUsize::new(0),
        }
    }

    pub fn publish_metrics(&self) {
        let bytes = self.written.load(Ordering::Relaxed).min(self.capacity);
        METRICS.cache_bytes.with_label_values(&["disk"]).set(bytes as i64);
    }

    async fn open(&self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let lock = async || {
            let owner = std::fs::File::create(self.folder.join("lock"))?;
            owner.try_lock().map_err(|_| std::io::Error::other("another process uses cache.disk_path"))?;
            Ok::<_, std::io::Error>(owner)
        };
        self.owner.get_or_try_init(lock).await?;
        let file = self.folder.join(FILE_NAME);
        self.written.store(file.metadata().map_or(0, |file| file.blocks() as usize * 512), Ordering::Relaxed);
        let region = (self.capacity / 16).clamp(4 * BLOCK as usize, 16 << 20).next_power_of_two();
        let device = FileDeviceBuilder::new(file).with_capacity(self.capacity.max(8 * region)).build()?;
        let engine = BlockEngineConfig::new(device)
            .with_block_size(region)
            .with_buffer_pool_size(4 * region)
            .with_submit_queue_size_threshold(16 * region);
        let blocks = HybridCacheBuilder::new()
            .with_policy(HybridCachePolicy::WriteOnInsertion)
            .memory(region)
            .with_shards(2)
            .with_weighter(|_: &u128, block: &Bytes| block.len())
            .storage()
            .with_engine_config(engine);
        let blocks = blocks.build().await?;
        *self.blocks.lock() = Some(blocks);
        Ok(())
    }

    async fn has_room(&self) -> bool {
        let folder = self.folder.clone();
        let write = move || std::io::Write::write_all(&mut tempfile::tempfile_in(folder)?, &[0; 4096]);
        matches!(tokio::task::spawn_blocking(write).await, Ok(Ok(())))
    }

    /// Whether nothing has reached the disk since it had `written` bytes, though blocks were added.
    async fn is_stuck(blocks: &Blocks, written: usize) -> bool {
        // A writer that has died ends the wait at once, or has poisoned a lock that the wait needs.
        let waiting = blocks.clone();
        let wait = tokio::spawn(async move { tokio::time::timeout(STALL, waiting.storage().wait()).await });
        wait.await.is_err() || blocks.statistics().disk_write_bytes() == written
    }

    /// After a failed write Foyer never uses that region again, or stops writing, and reports nothing. So after a
    /// time without room the cache is opened anew, which keeps the blocks that it has.
    fn check_soon(self: &Arc<Self>, written: usize) {
        let Ok(mut is_suspect) = self.is_suspect.clone().try_lock_owned() else { return };
        let this = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let Some(blocks) = this.blocks.lock().clone() else {
                drop(this.open().await);
                return;
            };
            *is_suspect = *is_suspect || Self::is_stuck(&blocks, written).await;
            if !this.has_room().await {
                *is_suspect = true;
            } else if *is_suspect {
                *is_suspect = this.open().await.is_err();
            }
        });
    }

    /// `file` identifies `path` among all stores.
    pub async fn get(
        self: &Arc<Self>,
        store: &dyn ObjectStore,
        file: u128,
        path: &Path,
        options: GetOptions,
    ) -> Result<GetResult> {
        let open = async || self.open().await.unwrap_or_else(|error| tracing::warn!(%error, "the disk cache is off"));
        self.first_open.get_or_init(open).await;
        let blocks = self.blocks.lock().clone();
        if blocks.is_none() {
            self.check_soon(0);
        }
        let wanted = match &options.range {
            Some(GetRange::Bounded(range)) if range.start < range.end => Some(range.clone()),
            // Lance reads only small files whole.
            None => Some(0..BLOCK),
            _ => None,
        };
        if let (Some(blocks), Some(wanted)) = (blocks, wanted) {
            let (size, bytes) = self.read(&blocks, store, file, path, &wanted).await?;
            if !bytes.is_empty() && (options.range.is_some() || size <= BLOCK) {
                return Ok(reply(path, size, wanted.start, bytes));
            }
        }
        count_request("get");
        store.get_opts(path, options).await
    }

    /// The file's size, and as much of `wanted` as it has.
    async fn read(
        self: &Arc<Self>,
        cache: &Blocks,
        store: &dyn ObjectStore,
        file: u128,
        path: &Path,
        wanted: &Range<u64>,
    ) -> Result<(u64, Bytes)> {
        let first = wanted.start / BLOCK;
        let key = |position: usize| file.wrapping_add(u128::from(first) + position as u128);
        let lookups = (0..(wanted.end.div_ceil(BLOCK) - first) as usize).map(|position| cache.get(&key(position)));
        let found = futures::future::join_all(lookups).await.into_iter();
        let mut entries: Vec<_> =
            found.map(|entry| Some(entry.ok()??.value().clone()).filter(|e| e.len() > 8)).collect();
        entries.iter().for_each(|entry| self.counters.record(entry.is_some()));
        if let Some((from, to)) =
            entries.iter().position(Option::is_none).zip(entries.iter().rposition(Option::is_none))
        {
            // One request for all that is missing: latency costs more than the blocks between.
            count_request("get");
            let range = (first + from as u64) * BLOCK..(first + to as u64 + 1) * BLOCK;
            let reply = store.get_opts(path, GetOptions { range: Some(range.into()), ..GetOptions::default() }).await?;
            let size = reply.meta.size;
            let expected = reply.range.end - reply.range.start;
            let bytes = reply.bytes().await?;
            if bytes.len() as u64 != expected {
                return Ok((size, store.get_range(path, wanted.clone()).await?));
            }
            let written = cache.statistics().disk_write_bytes();
            for (position, block) in (from..=to).zip(bytes.chunks(BLOCK as usize)) {
                let mut entry = BytesMut::with_capacity(8 + block.len());
                entry.put_u64(size);
                entry.put_slice(block);
                self.written.fetch_add(entry.len(), Ordering::Relaxed);
                entries[position] = Some(cache.insert(key(position), entry.freeze()).value().clone());
            }
            self.check_soon(written);
        }
        let mut size = 0;
        let mut bytes = BytesMut::with_capacity((wanted.end - wanted.start) as usize);
        for (number, mut entry) in (first..).zip(entries.into_iter().map_while(|entry| entry)) {
            size = entry.get_u64();
            let within = |offset: u64| (offset.saturating_sub(number * BLOCK) as usize).min(entry.len());
            bytes.put_slice(&entry[within(wanted.start)..within(wanted.end)]);
        }
        Ok((size, bytes.freeze()))
    }
}
