//! A table's properties. They are keys of Lance's table configuration, so they travel with the table.

use std::collections::HashMap;
use std::time::Duration;

use lance::dataset::optimize::{COMPACTION_CONFIG_PREFIX, CompactionOptions};
use lance::dataset::transaction::{Operation, Transaction, UpdateMap};

use super::Writer;
use crate::commit::Commit;
use crate::error::{Error, Kind, Result};
use crate::model::{Arguments, parse_flag};
use crate::snapshot::Snapshot;

/// Before each of our own keys, where it is stored.
const PREFIX: &str = "lancegate.";
const RETAIN: &str = "retain";
const COMMENT: &str = "comment";
const UPKEEP: &str = "upkeep";
const SPILL_LINEAGE: &str = "spill_lineage";
/// Lance passes over a key that it does not know.
const COMPACTION_KEYS: &str = "target_rows_per_fragment max_rows_per_group max_bytes_per_file materialize_deletions \
    materialize_deletions_threshold defer_index_remap index_remap_mode batch_size io_buffer_size compaction_mode \
    binary_copy_read_batch_bytes max_source_fragments max_source_rows max_source_bytes max_overlays_per_fragment";

/// What a table asks of upkeep. A value that another program has spoilt counts as not set.
pub struct Properties {
    pub retain: Option<Duration>,
    pub upkeep: Option<bool>,
    pub spills_lineage: bool,
}

impl Properties {
    pub fn of(table: &Snapshot) -> Self {
        let value = |key: &str| table.dataset().config().get(&format!("{PREFIX}{key}"));
        Self {
            retain: value(RETAIN).and_then(|text| humantime::parse_duration(text).ok()),
            upkeep: value(UPKEEP).and_then(|text| parse_flag(text)),
            spills_lineage: value(SPILL_LINEAGE).and_then(|text| parse_flag(text)).unwrap_or(false),
        }
    }

    pub fn comment(table: &Snapshot) -> Option<String> {
        table.dataset().config().get(&format!("{PREFIX}{COMMENT}")).cloned()
    }

    /// Those that `SET PROPERTIES` takes.
    pub fn settable(table: &Snapshot) -> Vec<(String, String)> {
        let mut all = Self::listed(table);
        all.retain(|(name, _)| PropertyChanges::removing(std::slice::from_ref(name)).is_ok());
        all
    }

    /// Whether it needs upkeep even if only others write to it.
    pub fn is_watched(&self) -> bool {
        self.upkeep.unwrap_or(self.retain.is_some())
    }

    /// All of the table's configuration, by the names that `SET PROPERTIES` takes.
    pub fn listed(table: &Snapshot) -> Vec<(String, String)> {
        let named = |(key, value): (&String, &String)| (key.strip_prefix(PREFIX).unwrap_or(key).into(), value.clone());
        let mut all: Vec<_> = table.dataset().config().iter().map(named).collect();
        all.sort();
        all
    }
}

/// Stored keys with their new values. No value removes one.
#[derive(Default)]
pub struct PropertyChanges(Vec<(String, Option<String>)>);

fn check_compaction_key(key: &str) -> Result<()> {
    let is_known = |name| COMPACTION_KEYS.split(' ').any(|known| known == name);
    if key.strip_prefix(COMPACTION_CONFIG_PREFIX).is_some_and(is_known) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "'{key}' is no property; there are {COMMENT}, {RETAIN}, {UPKEEP}, {SPILL_LINEAGE} and Lance's lance.compaction.* settings"
    )))
}

impl PropertyChanges {
    /// Takes the properties out of `arguments`, and refuses what is left.
    pub fn setting(mut arguments: Arguments, least_retention: Duration) -> Result<Self> {
        let mut values = HashMap::new();
        for (name, value) in arguments.prefixed(COMPACTION_CONFIG_PREFIX) {
            let key = format!("{COMPACTION_CONFIG_PREFIX}{name}");
            check_compaction_key(&key)?;
            values.insert(key, value);
        }
        CompactionOptions::from_dataset_config(&values)?.validate()?;
        if let Some(text) = arguments.text(RETAIN)? {
            let unreadable = |_| arguments.error(format!("'{RETAIN}' must be a duration such as '7d', not '{text}'"));
            if humantime::parse_duration(&text).map_err(unreadable)? < least_retention {
                let least = humantime::format_duration(least_retention);
                let message = format!("'{RETAIN}' must be at least limits.min_vacuum_retention ({least})");
                return Err(Error::new(Kind::LimitExceeded, message));
            }
            values.insert(format!("{PREFIX}{RETAIN}"), text);
        }
        for key in [UPKEEP, SPILL_LINEAGE] {
            values.extend(arguments.flag(key)?.map(|flag| (format!("{PREFIX}{key}"), flag.to_string())));
        }
        values.extend(arguments.text(COMMENT)?.map(|text| (format!("{PREFIX}{COMMENT}"), text)));
        arguments.finish()?;
        Ok(Self(values.into_iter().map(|(key, value)| (key, Some(value))).collect()))
    }

    pub fn commenting(text: Option<String>) -> Self {
        Self(vec![(format!("{PREFIX}{COMMENT}"), text)])
    }

    pub fn removing(names: &[String]) -> Result<Self> {
        let stored = |name: &String| match name.to_lowercase().as_str() {
            own @ (COMMENT | RETAIN | UPKEEP | SPILL_LINEAGE) => Ok((format!("{PREFIX}{own}"), None)),
            _ => check_compaction_key(name).map(|()| (name.clone(), None)),
        };
        names.iter().map(stored).collect::<Result<_>>().map(Self)
    }

    /// Only Lance 14 and later read a lineage that is spilled, so a table of another program's must ask for it.
    pub(super) fn of_new_table() -> Self {
        Self(vec![(format!("{PREFIX}{SPILL_LINEAGE}"), Some("true".into()))])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a commit that makes or replaces a table.
    pub(super) fn add_to(&self, transaction: &mut Transaction) {
        if let Operation::Overwrite { config_upsert_values, .. } = &mut transaction.operation {
            for (key, value) in &self.0 {
                config_upsert_values.get_or_insert_default().extend(value.clone().map(|value| (key.clone(), value)));
            }
        }
    }
}

/// The `PROPERTIES` of a table to make.
#[derive(Default)]
pub struct NewTable {
    pub stable_row_ids: Option<bool>,
    pub properties: PropertyChanges,
}

impl NewTable {
    pub fn new(mut arguments: Arguments, least_retention: Duration) -> Result<Self> {
        let stable_row_ids = arguments.flag("stable_row_ids")?;
        Ok(Self { stable_row_ids, properties: PropertyChanges::setting(arguments, least_retention)? })
    }
}

impl Writer<'_> {
    pub async fn change_properties(
        &self,
        base: &Snapshot,
        PropertyChanges(mut changes): PropertyChanges,
    ) -> Result<()> {
        let retains = changes.iter().any(|(key, value)| key.strip_prefix(PREFIX) == Some(RETAIN) && value.is_some());
        if retains {
            super::vacuum::check_own_versions(base)?;
        }
        changes.retain(|(key, value)| base.dataset().config().get(key) != value.as_ref());
        if changes.is_empty() {
            return Ok(());
        }
        let updates = UpdateMap { update_entries: changes.into_iter().map(Into::into).collect(), replace: false };
        let operation = Operation::UpdateConfig {
            config_updates: Some(updates),
            table_metadata_updates: None,
            schema_metadata_updates: None,
            field_metadata_updates: HashMap::new(),
        };
        self.publish(Commit::after(base), base, operation, None).await
    }
}
