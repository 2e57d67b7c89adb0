//! The catalogs of `CREATE CATALOG`: a chain of lists in the shared state, with their properties encrypted.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::{Catalog, CatalogOptions, Catalogs, source_from_properties};
use crate::auth::{Admin, Vault};
use crate::error::{Error, Kind, Result};
use crate::model::{Arguments, FORMAT_VERSION, Name, check_new_name, pb};
use crate::storage::{State, numbered};

const CHAIN: &str = "catalogs";
const PURPOSE: &str = "catalog";

/// The catalogs that `CREATE CATALOG` has stored.
pub struct Created {
    state: Arc<State>,
    vault: Arc<Vault>,
    latest: Mutex<(u64, Vec<pb::StoredCatalog>)>,
    /// By their sealed properties, so that a catalog keeps its connections while others come and go.
    opened: Mutex<HashMap<Vec<u8>, Option<Arc<Catalog>>>>,
}

impl Created {
    pub fn new(state: Arc<State>, vault: Arc<Vault>) -> Self {
        Self { state, vault, latest: Mutex::default(), opened: Mutex::default() }
    }

    async fn latest(&self) -> Result<(u64, Vec<pb::StoredCatalog>)> {
        let known = self.latest.lock().clone();
        let tip = self.state.tip(CHAIN, known.0).await?;
        if tip == known.0 {
            return Ok(known);
        }
        let list: pb::CatalogList = self.state.read(&numbered(CHAIN, tip)).await?.unwrap_or_default();
        *self.latest.lock() = (tip, list.catalogs.clone());
        Ok((tip, list.catalogs))
    }

    /// Applies `edit` to the latest list, again if another replica was faster. It returns false for no change.
    async fn change(&self, edit: impl Fn(&mut Vec<pb::StoredCatalog>) -> Result<bool>) -> Result<()> {
        self.state.probe().await?;
        loop {
            let (tip, mut catalogs) = self.latest().await?;
            if !edit(&mut catalogs)? {
                return Ok(());
            }
            let list = pb::CatalogList {
                format_version: FORMAT_VERSION,
                catalogs,
                change_id: uuid::Uuid::new_v4().to_string(),
            };
            let unknown = |error: Error| error.with_kind(Kind::WriteOutcomeUnknown).context("the outcome is unknown");
            if self.state.create(&numbered(CHAIN, tip + 1), list.clone()).await.map_err(unknown)? == list {
                return Ok(());
            }
        }
    }
}

impl Catalogs {
    fn options_of(&self, name: &str, properties: Map<String, Value>) -> Result<CatalogOptions> {
        self.admit(source_from_properties(name, Arguments::new("CREATE CATALOG", properties.into_iter().collect())?)?)
    }

    fn open_stored(&self, stored: &pb::StoredCatalog) -> Result<Catalog> {
        let sealed = &stored.sealed_properties;
        let json = self.created.vault.open(PURPOSE, sealed).or_else(|| Vault::open_with_own_secret(PURPOSE, sealed));
        let json = json.ok_or_else(|| Error::invalid("it was stored under another auth.secret"))?;
        let options = self.options_of(&stored.name, serde_json::from_slice(&json).map_err(Error::internal)?)?;
        Ok(Catalog::new(options, &self.storage, &self.fence))
    }

    pub(super) async fn created_catalogs(&self) -> Result<Vec<Arc<Catalog>>> {
        let stored = match self.created.latest().await {
            // No state, or none that these credentials may read.
            Err(error) if error.kind() == Kind::FailedPrecondition => return Ok(Vec::new()),
            latest => latest?.1,
        };
        let mut opened = self.created.opened.lock();
        opened.retain(|sealed, _| stored.iter().any(|catalog| catalog.sealed_properties == *sealed));
        let open = |stored: &pb::StoredCatalog| {
            let warn = |error: &Error| tracing::warn!(catalog = ?stored.name, error = error.message(), "a created catalog is left out");
            let catalog = opened.entry(stored.sealed_properties.clone());
            catalog.or_insert_with(|| self.open_stored(stored).inspect_err(warn).ok().map(Arc::new)).clone()
        };
        Ok(stored
            .iter()
            .filter(|stored| self.configured.iter().all(|c| c.name != stored.name))
            .filter_map(open)
            .collect())
    }

    pub async fn create(
        &self,
        _: &Admin,
        name: &str,
        properties: Vec<(String, Value)>,
        if_not_exists: bool,
    ) -> Result<()> {
        check_new_name("catalog", name)?;
        if name.contains('.') {
            return Err(Error::invalid("a catalog's name cannot hold a dot"));
        }
        Arguments::new("CREATE CATALOG", properties.clone())?;
        let properties: Map<_, _> = properties.into_iter().collect();
        self.options_of(name, properties.clone())?;
        let sealed_properties = self.created.vault.seal(PURPOSE, Value::Object(properties).to_string().as_bytes())?;
        let add = |catalogs: &mut Vec<pb::StoredCatalog>| {
            let mut names = self.configured.iter().map(|c| &c.name).chain(catalogs.iter().map(|c| &c.name));
            if names.any(|known| Name::loose(name).matches(known)) {
                let exists = Error::new(Kind::AlreadyExists, format!("the catalog '{name}' already exists"));
                return if if_not_exists { Ok(false) } else { Err(exists) };
            }
            catalogs.push(pb::StoredCatalog { name: name.into(), sealed_properties: sealed_properties.clone() });
            Ok(true)
        };
        self.created.change(add).await
    }

    pub async fn remove(&self, _: &Admin, name: &Name, if_exists: bool) -> Result<()> {
        if self.configured.iter().any(|catalog| name.matches(&catalog.name)) {
            let message = format!("the catalog '{name}' is in the server's configuration; remove it there");
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
        let remove = |catalogs: &mut Vec<pb::StoredCatalog>| match catalogs.iter().position(|c| name.matches(&c.name)) {
            Some(position) => {
                catalogs.remove(position);
                Ok(true)
            }
            None if if_exists => Ok(false),
            None => Err(Error::new(Kind::CatalogNotFound, format!("catalog '{name}' was not found"))),
        };
        self.created.change(remove).await
    }
}
