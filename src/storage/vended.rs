//! Credentials that a catalog hands out for one table. They change while the store that uses them stays open.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use lance_io::object_store::storage_options::BaseScopedStorageOptionsProvider;
use lance_io::object_store::{StorageOptionsAccessor, StorageOptionsProvider};
use parking_lot::Mutex;

use super::StorageOptions;
use crate::error::Result;

/// Where one table's credentials come from.
#[async_trait]
pub trait Vendor: Send + Sync {
    /// Differs between tables, and between catalogs even if they ask the same server.
    fn id(&self) -> &str;

    /// All options of the store, with new credentials.
    async fn renew(&self) -> Result<StorageOptions>;
}

/// Whether Lance can change this option in a store that is open.
pub fn is_credential(key: &str) -> bool {
    ["access_key_id", "secret_access_key", "token", "sas_key", "expires_at_millis"].iter().any(|end| key.ends_with(end))
}

/// Storage keys that a namespace gives out, and renews.
pub struct Vended {
    id: String,
    vendor: Arc<dyn Vendor>,
    /// What the last lookup of the table gave.
    latest: Mutex<StorageOptions>,
}

impl Vended {
    pub fn new(id: u128, vendor: Arc<dyn Vendor>, options: &StorageOptions) -> Arc<Self> {
        Arc::new(Self { id: id.to_string(), vendor, latest: options.clone().into() })
    }

    /// Makes the store use these credentials from now on: the earlier ones may have been withdrawn.
    pub async fn adopt(&self, options: &StorageOptions, in_use: Arc<StorageOptionsAccessor>) -> Result<()> {
        if std::mem::replace(&mut *self.latest.lock(), options.clone()) != *options {
            // Lance's only public way to have an accessor ask its provider again.
            BaseScopedStorageOptionsProvider::new(in_use, None).force_fetch_storage_options().await?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Vended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Vended")
    }
}

#[async_trait]
impl StorageOptionsProvider for Vended {
    /// Lance calls this shortly before the credentials expire.
    async fn fetch_storage_options(&self) -> lance::Result<Option<HashMap<String, String>>> {
        Ok(Some(self.vendor.renew().await?.into_iter().collect()))
    }

    async fn force_fetch_storage_options(&self) -> lance::Result<Option<HashMap<String, String>>> {
        Ok(Some(self.latest.lock().clone().into_iter().collect()))
    }

    fn provider_id(&self) -> String {
        self.id.clone()
    }
}
