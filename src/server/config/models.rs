//! `[models.NAME]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::values::{Count, Key, Located, Period, seconds, secret};
use crate::auth;
use crate::embed::ModelOptions;
use crate::error::{Error, Result, suggestion};

/// `[models.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelTable {
    url: String,
    model: Option<String>,
    api_key: Option<String>,
    api_key_file: Option<Located>,
    dimensions: Option<Count<1, 65_536>>,
    batch_size: Option<Count<1, 2048>>,
    running: Option<Count<1, 1024>>,
    retries: Option<Count<0, 100>>,
    timeout: Option<Period>,
}

impl ModelTable {
    fn options(self, name: &str) -> Result<ModelOptions> {
        let missing = |key| Error::invalid(format!("models.{name}.{key} is required"));
        let url = url::Url::parse(self.url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url =
            url.ok_or_else(|| Error::invalid(format!("models.{name}.url must be an http:// or https:// address")))?;
        url.set_path(&format!("{}/embeddings", url.path().trim_end_matches('/').trim_end_matches("/embeddings")));
        let api_key = secret(&format!("models.{name}.api_key"), self.api_key, self.api_key_file)?;
        let api_key = api_key.map(|key| key.trim().to_string()).filter(|key| !key.is_empty());
        if api_key.as_ref().is_some_and(|key| http::HeaderValue::from_str(key).is_err()) {
            return Err(Error::invalid(format!("models.{name}.api_key has a character that no header can hold")));
        }
        Ok(ModelOptions {
            url,
            model: self.model.ok_or_else(|| missing("model"))?,
            api_key,
            dimensions: self.dimensions.given().ok_or_else(|| missing("dimensions"))?,
            batch_size: self.batch_size.or_default(128),
            running: self.running.or_default(4),
            retries: self.retries.or_default(5),
            timeout: self.timeout.or_default(seconds(60)),
        })
    }
}

pub fn all(tables: BTreeMap<String, ModelTable>, auth: &auth::Options) -> Result<BTreeMap<String, ModelOptions>> {
    for (role, granted) in &auth.directory.roles {
        if let Some(name) = granted.models.iter().find(|name| *name != "*" && !tables.contains_key(*name)) {
            let hint = suggestion(name, tables.keys().map(String::as_str));
            return Err(Error::invalid(format!(
                "auth.roles.{role}.models has '{name}', which [models] does not define{hint}"
            )));
        }
    }
    tables.into_iter().map(|(name, table)| table.options(&name).map(|options| (name, options))).collect()
}
