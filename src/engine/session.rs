//! `SET`, `USE` and Flight's session options: checks a setting, and says what the client is to carry from now on.

use super::bind::Binder;
use super::{Call, Done, Engine};
use crate::error::Result;
use crate::model::{Name, Settings};
use crate::sql::Argument;

type Changes = Vec<(&'static str, Option<String>)>;

impl Engine {
    /// No value resets the setting.
    pub async fn setting(&self, call: &Call, name: &str, value: Option<&str>) -> Result<Changes> {
        let (name, catalogs) = (Settings::canonical_name(name)?, &self.parts.catalogs);
        let Some(value) = value else { return Ok(vec![(name, None)]) };
        call.settings.clone().set(name, value)?;
        Ok(match name {
            "catalog" | "schema" if value.is_empty() => vec![(name, None)],
            "catalog" => {
                let catalog = catalogs.catalog(&call.principal, &Name::loose(value)).await?;
                // A database belongs to its catalog.
                let leaves = catalog.name != catalogs.current_names(&call.settings).0;
                [(name, Some(catalog.name.clone()))].into_iter().chain(leaves.then_some(("schema", None))).collect()
            }
            "schema" => vec![(
                name,
                Some(
                    catalogs
                        .current(&call.principal, &call.settings)
                        .await?
                        .database(&call.principal, &Name::loose(value))
                        .await?,
                ),
            )],
            _ => vec![(name, Some(value.into()))],
        })
    }

    /// Every setting with its value, whether it was set or not.
    pub fn settings(&self, Call { principal, settings, .. }: &Call) -> [(&'static str, String); 8] {
        let (catalog, schema) = self.parts.catalogs.current_names(settings);
        let longest = principal.quota().query_timeout.unwrap_or(self.options.query_timeout);
        let timeout = settings.query_timeout.unwrap_or(longest).min(longest);
        [
            ("catalog", catalog),
            ("schema", schema),
            ("time_zone", settings.time_zone.name().into()),
            ("query_timeout", timeout.as_secs_f64().to_string()),
            ("change_visible_timeout_ms", settings.change_visible_timeout.as_millis().to_string()),
            ("use_scalar_index", settings.use_scalar_index.to_string()),
            ("use_rewrites", settings.use_rewrites.to_string()),
            ("partitions", settings.partitions.unwrap_or(0).to_string()),
        ]
    }
}

impl Binder<'_> {
    pub(super) async fn set(&self, name: &str, value: Option<&Argument>) -> Result<Done> {
        let value = value.map(|value| self.context.text("value", value)).transpose()?;
        Ok(Done { settings: self.engine.setting(self.call, name, value.as_deref()).await?, ..Done::counted(0)? })
    }

    pub(super) async fn switch(&self, path: &[Name], catalog_only: bool) -> Result<Done> {
        let (catalogs, Call { principal, settings, .. }) = (&self.engine.parts.catalogs, self.call);
        let (catalog, database) = match catalog_only {
            true => (catalogs.catalog(principal, &Name::joined(path)).await?, None),
            false => catalogs
                .database(principal, settings, path)
                .await
                .map(|(catalog, database)| (catalog, Some(database)))?,
        };
        Ok(Done { settings: vec![("catalog", Some(catalog.name.clone())), ("schema", database)], ..Done::counted(0)? })
    }
}
