//! Which snapshot of a table, or which range of its changes, a statement asks for.

use serde_json::Value;

use super::Arguments;
use super::arguments::scalar_text;
use super::time::Zone;
use crate::error::{Error, Result};

/// A line of versions, or one that has a name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reference {
    #[default]
    Main,
    Branch(String),
    Tag(String),
}

/// Which version of a branch is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum At {
    #[default]
    Latest,
    Version(u64),
    /// Milliseconds since the epoch.
    Time(i64),
}

/// A tag always goes with [`At::Latest`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub reference: Reference,
    pub at: At,
    /// The time as the user wrote it, for errors.
    pub time_text: Option<String>,
}

impl Selector {
    /// Checks that the parts go together. A `version` that is not a number is a tag.
    pub fn new(
        branch: Option<Value>,
        tag: Option<Value>,
        version: Option<Value>,
        time: Option<Value>,
        zone: &Zone,
    ) -> Result<Self> {
        let text = |what: &str, value: Option<Value>| {
            let refuse = || Error::invalid(format!("the {what} of a table must be a single value that is not NULL"));
            value.map(|value| scalar_text(value).ok_or_else(refuse)).transpose()
        };
        let branch = text("branch", branch)?;
        let mut tag = text("tag", tag)?;
        let version = text("version", version)?;
        let time_text = text("time", time)?;
        if [&tag, &version, &time_text].into_iter().flatten().count() > 1 {
            return Err(Error::invalid("give only one of a version, a time and a tag: each selects the snapshot"));
        }
        let mut at = time_text.as_ref().map(|text| zone.millis(text)).transpose()?.map_or(At::Latest, At::Time);
        match version {
            Some(text) if is_whole_number(text.trim()) => at = At::Version(parse_version(text.trim())?),
            Some(text) => tag = Some(text),
            None => {}
        }
        let reference = match (branch, tag) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("a tag cannot be combined with a branch: it already names its own"));
            }
            (Some(branch), None) if branch != "main" => Reference::Branch(check_ref_name("branch", branch)?),
            (None, Some(tag)) => Reference::Tag(check_ref_name("tag", tag)?),
            _ => Reference::Main,
        };
        Ok(Self { reference, at, time_text })
    }

    pub fn head_of(branch: Option<&str>) -> Self {
        Self { reference: branch.map_or(Reference::Main, |name| Reference::Branch(name.into())), ..Self::default() }
    }

    pub fn branch(&self) -> Option<&str> {
        match &self.reference {
            Reference::Branch(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it names the head of `main` or of a branch, which is all that can be written to.
    pub fn is_head(&self) -> bool {
        self.at == At::Latest && !matches!(self.reference, Reference::Tag(_))
    }
}

fn is_whole_number(text: &str) -> bool {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_version(text: &str) -> Result<u64> {
    match text.parse::<i64>() {
        Ok(version) if version > 0 => Ok(version as u64),
        Ok(_) => Err(Error::invalid(format!("Lance version must be positive, not {text}"))),
        Err(_) => Err(Error::invalid(format!("Lance version {text} is out of range"))),
    }
}

/// Lance's own rule, checked before the name comes near a path.
pub fn check_ref_name(what: &str, name: String) -> Result<String> {
    let valid = |part: &str| {
        !part.is_empty() && part != "." && part.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '-' | '_'))
    };
    let parts_valid = if what == "branch" { name.split('/').all(valid) } else { valid(&name) };
    if parts_valid && !name.contains("..") && name.len() <= 200 {
        return Ok(name);
    }
    Err(Error::invalid(format!("{name:?} is not a valid {what} name: use letters, digits, '.', '-' and '_'")))
}

/// The kinds of change read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Increment {
    MinDelta,
    Detail,
    AppendOnly,
}

impl Increment {
    pub fn among(arguments: &mut Arguments) -> Result<Self> {
        let kinds = [("MIN_DELTA", Self::MinDelta), ("DETAIL", Self::Detail), ("APPEND_ONLY", Self::AppendOnly)];
        Ok(arguments.choice("incrementType", &kinds)?.unwrap_or(Self::MinDelta))
    }
}

/// Where a window begins and ends. None is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bounds {
    /// `[start, end)` in milliseconds since the epoch.
    Times(Option<i64>, Option<i64>),
    /// What leads from one version to the other. Version 0 is the empty table.
    Versions(u64, Option<u64>),
}

/// The arguments of `@incr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub bounds: Bounds,
    pub increment: Increment,
}

impl Window {
    pub fn new(mut arguments: Arguments, zone: &Zone) -> Result<Self> {
        let mut time = |key| arguments.text(key)?.map(|text| zone.millis(&text)).transpose();
        let times = (time("startTimestamp")?, time("endTimestamp")?);
        let mut version = |key| arguments.count(key, 0, i64::MAX as u64).map(|n| n.map(|n| n as u64));
        let versions = (version("startVersion")?, version("endVersion")?);
        let increment = Increment::among(&mut arguments)?;
        arguments.finish()?;
        let bounds = match (times, versions) {
            ((Some(start), Some(end)), _) if start > end => {
                return Err(arguments.error("startTimestamp is after endTimestamp"));
            }
            (_, (Some(start), Some(end))) if start > end => {
                return Err(arguments.error("startVersion is after endVersion"));
            }
            ((None, None), (start, end)) => Bounds::Versions(start.unwrap_or(0), end),
            ((start, end), (None, None)) => Bounds::Times(start, end),
            _ => return Err(arguments.error("bound the window by timestamps or by versions, not by both")),
        };
        Ok(Self { bounds, increment })
    }
}
