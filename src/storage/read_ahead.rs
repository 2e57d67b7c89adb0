//! Serves a worker's small reads of index files from whole blocks.
//!
//! To refresh or remap a bitmap index, Lance reads the rows of each value by themselves, one request after another.

use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore, Result};

use super::disk_cache::reply;

const BLOCK: u64 = 512 << 10;
const MOST_BLOCKS: u64 = 16;
/// A larger read is worth a request of its own.
const SMALL_READ: u64 = BLOCK / 8;

#[derive(Clone, Debug)]
struct Block {
    file_size: u64,
    bytes: Bytes,
}

/// The blocks that were read last, by their file and their first byte.
#[derive(Debug)]
pub struct ReadAhead(moka::sync::Cache<(Path, u64), Block>);

impl ReadAhead {
    pub fn new() -> Self {
        let blocks = moka::sync::Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        Self(blocks.max_capacity(MOST_BLOCKS).build())
    }

    /// None if the read is not a small one within one block. The file must be one that never changes.
    pub(super) async fn get(
        &self,
        store: &dyn ObjectStore,
        path: &Path,
        wanted: &Range<u64>,
    ) -> Result<Option<GetResult>> {
        let start = wanted.start / BLOCK * BLOCK;
        if wanted.is_empty() || wanted.end - wanted.start > SMALL_READ || wanted.end - start > BLOCK {
            return Ok(None);
        }
        let key = (path.clone(), start);
        let block = match self.0.get(&key) {
            Some(block) => block,
            None => {
                let options = GetOptions::new().with_range(Some(start..start + BLOCK));
                let found = store.get_opts(path, options).await?;
                let block = Block { file_size: found.meta.size, bytes: found.bytes().await? };
                self.0.insert(key, block.clone());
                block
            }
        };
        let within = (wanted.start - start) as usize..(wanted.end - start) as usize;
        if within.end > block.bytes.len() {
            return Ok(None);
        }
        // A slice would keep the whole block for as long as Lance keeps these bytes.
        Ok(Some(reply(path, block.file_size, wanted.start, Bytes::copy_from_slice(&block.bytes[within]))))
    }
}
