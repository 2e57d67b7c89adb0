//! The kinds of value that a key can have. Each arrives as text, since that is all that a variable can give.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use figment::value::magic::{Either, RelativePathBuf};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::model::parse_flag;
use crate::model::text::read_text;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const MANY: usize = 100_000_000;

/// A key that may have been left out.
pub trait Key<T> {
    fn given(&self) -> Option<T>;

    fn or_default(&self, default: T) -> T {
        self.given().unwrap_or(default)
    }
}

/// Declares a type that serde reads from text. `$parse` gives None for text that is not what is `$wanted`.
macro_rules! from_text {
    ($(#[$doc:meta])* $name:ident $(<$(const $bound:ident: $of:ty),+>)? ($inner:ty), $wanted:expr, $parse:expr) => {
        $(#[$doc])*
        #[derive(Clone, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name $(<$(const $bound: $of),+>)? (pub $inner);

        impl $(<$(const $bound: $of),+>)? TryFrom<String> for $name $(<$($bound),+>)? {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let parse: fn(&str) -> Option<$inner> = $parse;
                parse(text.trim()).map(Self).ok_or_else(|| format!("must be {}, not {text:?}", $wanted))
            }
        }

        impl $(<$(const $bound: $of),+>)? Key<$inner> for Option<$name $(<$($bound),+>)?> {
            fn given(&self) -> Option<$inner> {
                self.clone().map(|value| value.0)
            }
        }
    };
}
pub(super) use from_text;

from_text!(Flag(bool), "true or false", parse_flag);

from_text!(
    Count<const LEAST: usize, const MOST: usize>(usize),
    format!("a whole number from {LEAST} to {MOST}"),
    |text| text.parse().ok().filter(|count| (LEAST..=MOST).contains(count))
);

from_text!(
    Size<const LEAST: usize>(usize),
    format!("a size of at least {LEAST} bytes, such as 1048576 or \"2GiB\""),
    |text| Some(text.parse::<bytesize::ByteSize>().ok()?.0.min(1 << 60) as usize).filter(|bytes| *bytes >= LEAST)
);

from_text!(
    /// A duration that may be zero.
    Pause(Duration), "a duration, such as 30 (seconds), \"500ms\" or \"1h\"", duration
);

from_text!(Period(Duration), "a duration above zero, such as 30 (seconds), \"500ms\" or \"1h\"", |text| {
    duration(text).filter(|length| !length.is_zero())
});

from_text!(Address(SocketAddr), "HOST:PORT, such as 127.0.0.1:50051", |text| {
    text.trim_start_matches("grpc://").to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)
});

from_text!(Url(String), "a URL", |text| text.parse::<http::Uri>().ok()?.scheme().map(|_| text.to_string()));

fn duration(text: &str) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_secs(20 * 365 * 86_400);
    let length = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => humantime::parse_duration(text).ok()?,
    };
    Some(length.min(LONGEST))
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A path or a URI, which knows whether the file or a variable gave it.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Located(RelativePathBuf);

impl Located {
    pub fn text(&self) -> String {
        self.0.original().to_string_lossy().into()
    }

    /// What a relative path starts from.
    pub fn folder(&self) -> &Path {
        self.0.metadata_path().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub fn path(&self) -> PathBuf {
        self.0.relative()
    }
}

/// The file gives a list, or its only item. A variable gives the items with commas between, or as JSON.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct List(Either<RelativePathBuf, Vec<String>>);

impl List {
    pub fn is_from_variable(&self) -> bool {
        matches!(&self.0, Either::Left(one) if one.metadata_path().is_none())
    }

    pub fn items(self) -> Vec<String> {
        let is_from_variable = self.is_from_variable();
        let text = match self.0 {
            Either::Left(one) => Located(one).text(),
            Either::Right(items) => return items,
        };
        if !is_from_variable {
            return vec![text];
        }
        serde_json::from_str(&text).unwrap_or_else(|_| text.split(',').map(|item| item.trim().into()).collect())
    }
}

impl Default for List {
    fn default() -> Self {
        Self(Either::Right(Vec::new()))
    }
}

/// From the key itself, or from the file that its `_file` sibling names.
pub fn secret(key: &str, value: Option<String>, file: Option<Located>) -> Result<Option<String>> {
    match (value, file) {
        (Some(_), Some(_)) => Err(Error::invalid(format!("give {key} or {key}_file, not both"))),
        (None, Some(file)) => {
            let text = read_text(&file.path()).map_err(|error| error.context(format_args!("{key}_file")))?;
            Ok(Some(text.trim().into()))
        }
        (value, None) => Ok(value),
    }
}

/// A table with keys of any name, each of which may be a secret.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Secrets(BTreeMap<String, Located>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(self, table: &str) -> Result<BTreeMap<String, String>> {
        let mut values = BTreeMap::new();
        for (name, given) in &self.0 {
            // `object_store` has keys of its own that end in `_file`.
            let is_the_stores = name.contains("identity_token") || name.contains("federated");
            match name.strip_suffix("_file") {
                Some(own) if !is_the_stores => {
                    let value =
                        secret(&format!("{table}.{own}"), self.0.get(own).map(Located::text), Some(given.clone()))?;
                    values.insert(own.into(), value.unwrap_or_default())
                }
                _ => values.insert(name.clone(), given.text()),
            };
        }
        Ok(values)
    }
}
