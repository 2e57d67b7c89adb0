//! The catalogs, the shared state and `allowed_locations`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::values::{Flag, Key, List, Located, Period, Secrets, from_text, seconds, secret};
use crate::catalog::{CatalogOptions, CatalogSource, RestOptions};
use crate::error::{Error, Result};
use crate::storage::{Fence, Location, StorageOptions};

pub const DEFAULT_CATALOG: &str = "lance";
const STATE_FOLDER: &str = "_lancegate";

from_text!(IsRest(bool), "filesystem or rest", |text| match text.to_lowercase().as_str() {
    "filesystem" => Some(false),
    "rest" => Some(true),
    _ => None,
});

/// `[catalogs.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogTable {
    r#type: Option<IsRest>,
    warehouse: Option<Located>,
    storage: Secrets,
    read_only: Option<Flag>,
    uri: Option<String>,
    bearer_token: Option<String>,
    bearer_token_file: Option<Located>,
    api_key: Option<String>,
    api_key_file: Option<Located>,
    headers: Secrets,
    parent: Option<String>,
    delimiter: Option<String>,
    root_database: Option<String>,
    timeout: Option<Period>,
}

/// A flag beats the key.
pub fn location(key: &str, flag: Option<&String>, given: Option<&Located>) -> Result<Option<Location>> {
    let location = match (flag, given) {
        (Some(text), _) => Location::parse(text, Path::new("")),
        (None, Some(given)) => Location::parse(&given.text(), given.folder()),
        (None, None) => return Ok(None),
    };
    let location = location.map_err(|error| error.context(key))?;
    if !location.is_store() {
        return Err(Error::invalid(format!("{key} must be a folder, or an s3://, gs:// or az:// URI")));
    }
    Ok(Some(location))
}

impl CatalogTable {
    fn rest(self, table: &str) -> Result<RestOptions> {
        let token = secret(&format!("{table}.bearer_token"), self.bearer_token, self.bearer_token_file)?;
        let key = secret(&format!("{table}.api_key"), self.api_key, self.api_key_file)?;
        let headers = self.headers.read(&format!("{table}.headers"))?;
        let defaults = RestOptions::new(self.uri.unwrap_or_default(), token, key, headers)
            .map_err(|error| error.context(table))?;
        Ok(RestOptions {
            parent: self.parent,
            delimiter: self.delimiter.filter(|text| !text.is_empty()).unwrap_or(defaults.delimiter.clone()),
            root_database: self.root_database.unwrap_or(defaults.root_database.clone()),
            timeout: self.timeout.or_default(seconds(30)),
            ..defaults
        })
    }

    fn folder(self, table: &str, warehouse: Option<Location>) -> Result<Location> {
        let rest_keys = [
            ("bearer_token", self.bearer_token.is_some() || self.bearer_token_file.is_some()),
            ("api_key", self.api_key.is_some() || self.api_key_file.is_some()),
            ("headers", !self.headers.is_empty()),
            ("parent", self.parent.is_some()),
            ("delimiter", self.delimiter.is_some()),
            ("root_database", self.root_database.is_some()),
            ("timeout", self.timeout.is_some()),
        ];
        if let Some((key, _)) = rest_keys.iter().find(|(_, is_given)| *is_given) {
            return Err(Error::invalid(format!("{table}.{key} belongs to a REST catalog, which needs {table}.uri")));
        }
        let key = format!("{table}.warehouse");
        let own = location(&key, None, self.warehouse.as_ref())?;
        warehouse.or(own).ok_or_else(|| Error::invalid(format!("{key} is required")))
    }

    fn options(mut self, name: String, warehouse: Option<Location>) -> Result<CatalogOptions> {
        crate::model::check_new_name("catalog", &name)?;
        if name.contains('.') {
            return Err(Error::invalid(format!("the catalog's name '{name}' cannot hold a dot")));
        }
        let table = format!("catalogs.{name}");
        let storage = std::mem::take(&mut self.storage).read(&format!("{table}.storage"))?;
        let read_only = self.read_only.or_default(false);
        let source = if self.r#type.or_default(self.uri.is_some()) {
            CatalogSource::Rest(self.rest(&table)?)
        } else {
            CatalogSource::Folder(self.folder(&table, warehouse)?)
        };
        Ok(CatalogOptions { name, source, storage, read_only })
    }
}

/// That of `warehouse` comes first, then those of the file in their `order`, then those of variables.
pub fn all(
    mut tables: BTreeMap<String, CatalogTable>,
    order: &[String],
    warehouse: Option<Location>,
) -> Result<Vec<CatalogOptions>> {
    let mut catalogs = Vec::new();
    if warehouse.is_some() {
        catalogs.push(tables.remove(DEFAULT_CATALOG).unwrap_or_default().options(DEFAULT_CATALOG.into(), warehouse)?);
    }
    let listed: Vec<_> = order.iter().filter_map(|name| tables.remove_entry(name)).collect();
    for (name, table) in listed.into_iter().chain(tables) {
        catalogs.push(table.options(name, None)?);
    }
    Ok(catalogs)
}

fn warehouses(catalogs: &[CatalogOptions]) -> impl Iterator<Item = (&Location, &CatalogOptions)> {
    catalogs.iter().filter_map(|catalog| match &catalog.source {
        CatalogSource::Folder(root) => Some((root, catalog)),
        CatalogSource::Rest(_) => None,
    })
}

/// Where the state lies, and the keys for it: its `own`, or else those of a warehouse.
pub fn state(
    given: Option<Location>,
    own: StorageOptions,
    catalogs: &[CatalogOptions],
) -> Option<(Location, StorageOptions)> {
    let (state, lender) = match given {
        Some(state) => {
            let same_store = warehouses(catalogs).find(|(root, _)| root.bucket() == state.bucket());
            (state, same_store.or(warehouses(catalogs).next()).map(|(_, catalog)| catalog))
        }
        None => {
            let (root, catalog) = warehouses(catalogs).find(|(_, catalog)| !catalog.read_only)?;
            (root.join(STATE_FOLDER), Some(catalog))
        }
    };
    match lender {
        Some(catalog) if own.is_empty() => Some((state, catalog.storage.clone())),
        _ => Some((state, own)),
    }
}

/// `folder` is that of the file.
pub fn allowed(listed: Option<List>, folder: &Path, catalogs: &[CatalogOptions]) -> Result<Fence> {
    let Some(listed) = listed else { return Ok(Fence(warehouses(catalogs).map(|(root, _)| root.clone()).collect())) };
    let folder = if listed.is_from_variable() { Path::new("") } else { folder };
    let locations: Result<_> = listed.items().iter().map(|text| Location::parse(text, folder)).collect();
    locations.map(Fence).map_err(|error| error.context("allowed_locations"))
}
