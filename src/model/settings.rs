//! A session's settings. They travel with the client as text, so each is checked whenever it arrives.

use std::collections::BTreeMap;
use std::time::Duration;

use super::time::Zone;
use crate::error::{Error, Result, suggestion};

const MOST_PARTITIONS: usize = 16;

/// What a client has set, and carries from call to call.
#[derive(Clone, Debug)]
pub struct Settings {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub time_zone: Zone,
    pub query_timeout: Option<Duration>,
    pub change_visible_timeout: Duration,
    pub use_scalar_index: bool,
    /// False plans a statement as it is written, for checking the rewrites against.
    pub use_rewrites: bool,
    /// How many streams a statement's work is split into. None is one for each core.
    pub partitions: Option<usize>,
    /// The values that were set, as text.
    explicit: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            catalog: None,
            schema: None,
            time_zone: Zone::default(),
            query_timeout: None,
            change_visible_timeout: Duration::from_secs(10),
            use_scalar_index: true,
            use_rewrites: true,
            partitions: None,
            explicit: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub const NAMES: [&str; 8] = [
        "catalog",
        "schema",
        "time_zone",
        "query_timeout",
        "change_visible_timeout_ms",
        "use_scalar_index",
        "use_rewrites",
        "partitions",
    ];

    pub fn canonical_name(name: &str) -> Result<&'static str> {
        let folded = name.to_lowercase().replace('-', "_").replace("timezone", "time_zone");
        Self::NAMES.into_iter().find(|known| *known == folded).ok_or_else(|| {
            let hint = suggestion(name, Self::NAMES);
            Error::invalid(format!("unknown setting '{name}' (the settings are {}){hint}", Self::NAMES.join(", ")))
        })
    }

    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Result<Self> {
        let mut settings = Self::default();
        pairs.into_iter().try_for_each(|(name, value)| settings.set(name.as_ref(), value.as_ref()))?;
        Ok(settings)
    }

    pub fn explicit(&self) -> &BTreeMap<String, String> {
        &self.explicit
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = Self::canonical_name(name)?;
        let refuse = |wanted| Error::invalid(format!("{name} must be {wanted}, not '{value}'"));
        if value.len() > 512 {
            return Err(refuse("at most 512 bytes long"));
        }
        match name {
            "catalog" => self.catalog = Some(value.to_string()).filter(|text| !text.is_empty()),
            "schema" => self.schema = Some(value.to_string()).filter(|text| !text.is_empty()),
            "time_zone" => self.time_zone = Zone::parse(value)?,
            "query_timeout" => {
                let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let seconds = seconds.ok_or_else(|| refuse("a number of seconds"))?;
                self.query_timeout = Some(seconds).filter(|length| !length.is_zero());
            }
            "change_visible_timeout_ms" => {
                let millis: u32 = value.trim().parse().map_err(|_| refuse("a whole number of milliseconds"))?;
                self.change_visible_timeout = Duration::from_millis(millis.into());
            }
            "partitions" => {
                let count = value.trim().parse().ok().filter(|count| *count <= MOST_PARTITIONS);
                let count = count.ok_or_else(|| refuse("a number from 1 to 16, or 0 for one for each core"))?;
                self.partitions = Some(count).filter(|count| *count > 0);
            }
            "use_rewrites" => self.use_rewrites = parse_flag(value.trim()).ok_or_else(|| refuse("true or false"))?,
            _ => self.use_scalar_index = parse_flag(value.trim()).ok_or_else(|| refuse("true or false"))?,
        }
        self.explicit.insert(name.into(), value.into());
        Ok(())
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "1" | "yes" => Some(true),
        "false" | "off" | "0" | "no" => Some(false),
        _ => None,
    }
}
