//! Reads typed values from the TOML file and the environment. It notes each key that is asked for, and so knows the rest to be unknown.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result, nearest};

const PREFIX: &str = "LANCEGATE_";
const TABLES: [&str; 12] = [
    "catalogs",
    "state_storage",
    "auth",
    "tls",
    "limits",
    "cache",
    "scan",
    "index",
    "incremental",
    "server",
    "telemetry",
    "cluster",
];
/// Read by other commands, or by the project's own scripts.
const NOT_KEYS: [&str; 6] = ["config", "uri", "token", "password", "bin", "cache"];

type Key = Vec<String>;

enum Given {
    One(String),
    List(Vec<String>),
    /// One that is empty.
    Table,
}

struct Entry {
    key: Key,
    value: Given,
    /// The environment variable that gave it.
    variable: Option<String>,
}

pub struct Reader {
    /// In the order of the file, then of the environment. A later one wins.
    entries: Vec<Entry>,
    asked: RefCell<BTreeSet<Key>>,
    folder: PathBuf,
}

/// UTF-8 with or without a byte-order mark, or UTF-16 with one, as editors save them.
pub fn read_text(path: &Path) -> Result<String> {
    let unreadable =
        |problem: &dyn std::fmt::Display| Error::invalid(format!("cannot read {}: {problem}", path.display()));
    decode_text(&std::fs::read(path).map_err(|error| unreadable(&error))?)
        .ok_or_else(|| unreadable(&"it is not UTF-8; save it as UTF-8"))
}

pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => Some(std::str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').to_string()),
    }?;
    // Lines that end in a lone carriage return.
    Some(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).ok().map(|number| number.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn flatten(table: &DeTable<'_>, parent: &[String], entries: &mut Vec<Entry>) -> Result<()> {
    let mut items: Vec<_> = table.iter().collect();
    items.sort_by_key(|(name, _)| name.span().start);
    for (name, value) in items {
        let key = [parent, &[name.get_ref().to_string()]].concat();
        let given = match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => {
                flatten(inner, &key, entries)?;
                continue;
            }
            DeValue::Table(_) => Some(Given::Table),
            DeValue::Array(items) => {
                items.iter().map(|item| scalar(item.get_ref())).collect::<Option<_>>().map(Given::List)
            }
            other => scalar(other).map(Given::One),
        };
        let value = given.ok_or_else(|| {
            Error::invalid(format!("{} must be text, a number, true or false, or a list of them", key.join(".")))
        })?;
        entries.push(Entry { key, value, variable: None });
    }
    Ok(())
}

/// `LANCEGATE_A__B` is `a.b`. So is `LANCEGATE_A_B` if `a` is one of the tables.
fn key_of(variable: &str) -> Option<Key> {
    let name = variable.strip_prefix(PREFIX)?.to_lowercase();
    // Kubernetes describes each service, ours too, in variables that begin with its name.
    let is_service = name.split('_').any(|word| word == "port") || name.ends_with("service_host");
    if is_service || NOT_KEYS.contains(&name.as_str()) {
        return None;
    }
    let table = TABLES.into_iter().find(|table| name.strip_prefix(table).is_some_and(|rest| rest.starts_with('_')));
    let rest = table.map_or(name.as_str(), |table| name[table.len()..].trim_start_matches('_'));
    Some(table.into_iter().chain(rest.split("__")).map(String::from).collect())
}

/// Replaces each `${NAME}` by that variable.
fn expand(text: &str, key: &str) -> Result<String> {
    let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.into());
    };
    let value = std::env::var(name)
        .map_err(|_| Error::invalid(format!("{key} needs the environment variable {name}, which is not set")))?;
    Ok(format!("{before}{value}{}", expand(after, key)?))
}

impl Reader {
    pub fn new(file: Option<&Path>) -> Result<Self> {
        let mut entries = Vec::new();
        if let Some(path) = file {
            let text = read_text(path)?;
            // The parser's own message would quote the line, which may hold a secret.
            let table = DeTable::parse(&text).map_err(|error| {
                let line = error.span().map_or(1, |span| {
                    text.as_bytes()[..span.start.min(text.len())].iter().filter(|byte| **byte == b'\n').count() + 1
                });
                Error::invalid(format!("{}, line {line}: {}", path.display(), error.message()))
            })?;
            flatten(table.get_ref(), &[], &mut entries)?;
        }
        let variables: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        for (name, value) in variables {
            let Some(mut key) = key_of(&name).filter(|_| !value.is_empty()) else { continue };
            // A variable cannot keep the letter case of a name in the file.
            for depth in 0..key.len() {
                let is_same = |entry: &&Entry| {
                    entry.key.len() > depth
                        && entry.key[..depth] == key[..depth]
                        && entry.key[depth].to_lowercase() == key[depth]
                };
                key[depth] = entries.iter().find(is_same).map_or(key[depth].clone(), |entry| entry.key[depth].clone());
            }
            entries.push(Entry { key, value: Given::One(value), variable: Some(name) });
        }
        let folder = file.and_then(Path::parent).map(PathBuf::from).unwrap_or_default();
        Ok(Self { entries, asked: RefCell::default(), folder })
    }

    pub fn root(&self) -> Table<'_> {
        Table { reader: self, path: Vec::new() }
    }

    /// Refuses a key that nobody asked for.
    pub fn finish(&self) -> Result<()> {
        let asked = self.asked.borrow();
        let is_known = |entry: &&Entry| {
            asked.contains(&entry.key)
                || (matches!(entry.value, Given::Table) && asked.iter().any(|key| key.starts_with(&entry.key)))
        };
        // A variable with a made-up name may be one that the file refers to.
        let is_referred_to = |entry: &&Entry| {
            let reference = entry.variable.as_ref().map(|name| format!("${{{name}}}"));
            reference.is_some_and(|reference| {
                self.entries.iter().any(|other| matches!(&other.value, Given::One(text) if text.contains(&reference)))
            })
        };
        let Some(unknown) = self.entries.iter().find(|entry| !is_known(entry) && !is_referred_to(entry)) else {
            return Ok(());
        };
        let depth = (0..unknown.key.len())
            .rfind(|depth| asked.iter().any(|key| key.len() > *depth && key[..*depth] == unknown.key[..*depth]))
            .unwrap_or(0);
        let (parent, name) = (&unknown.key[..depth], &unknown.key[depth]);
        let siblings =
            asked.iter().filter(|key| key.len() > depth && key.starts_with(parent)).map(|key| key[depth].as_str());
        let full = |name: &str| [parent, &[name.into()]].concat().join(".");
        let misplaced =
            asked.iter().find(|key| key.last() == unknown.key.last() && **key != unknown.key).map(|key| key.join("."));
        let hint = match nearest(name, siblings.clone()) {
            Some(same) if same == name => "; it needs a table here, or a value where a table is given".into(),
            near => match near.map(full).or(misplaced) {
                Some(known) => format!("; did you mean '{known}'?"),
                None => {
                    format!("; the known ones here are {}", Vec::from_iter(BTreeSet::from_iter(siblings)).join(", "))
                }
            },
        };
        let source = unknown.variable.as_ref().map(|name| format!(" (from {name})")).unwrap_or_default();
        Err(Error::invalid(format!("unknown configuration key '{}'{source}{hint}", full(name))))
    }
}

#[derive(Clone)]
pub struct Table<'a> {
    reader: &'a Reader,
    path: Key,
}

impl<'a> Table<'a> {
    pub fn table(&self, name: &str) -> Self {
        Self { reader: self.reader, path: [&self.path[..], &[name.into()]].concat() }
    }

    pub fn full_name(&self, name: &str) -> String {
        self.table(name).path.join(".")
    }

    pub fn exists(&self) -> bool {
        self.reader.entries.iter().any(|entry| entry.key.starts_with(&self.path))
    }

    /// The names directly in it, in the order given.
    pub fn names(&self) -> Vec<String> {
        self.entry("NAME");
        let mut seen = BTreeSet::new();
        let inside = self.reader.entries.iter().filter_map(|entry| entry.key.strip_prefix(&self.path[..])?.first());
        inside.filter(|name| seen.insert(*name)).cloned().collect()
    }

    fn entry(&self, name: &str) -> Option<&'a Entry> {
        let key = self.table(name).path;
        self.reader.asked.borrow_mut().insert(key.clone());
        self.reader.entries.iter().rfind(|entry| entry.key == key)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        match self.entry(name) {
            Some(Entry { value: Given::One(text), variable: Some(_), .. }) => Ok(Some(text.clone())),
            Some(Entry { value: Given::One(text), .. }) => expand(text, &self.full_name(name)).map(Some),
            Some(_) => Err(Error::invalid(format!("{} must be a single value", self.full_name(name)))),
            None => Ok(None),
        }
    }

    /// What a relative path in this key starts from.
    pub fn folder(&self, name: &str) -> &'a Path {
        if self.entry(name).is_some_and(|entry| entry.variable.is_none()) { &self.reader.folder } else { Path::new("") }
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(name)?.map(|text| self.folder(name).join(text)))
    }

    /// From the key itself, or from the file that its `_file` sibling names. A variable beats the other in the file.
    pub fn secret(&self, name: &str) -> Result<Option<String>> {
        let sibling = format!("{name}_file");
        let from_variable = |name| self.entry(name).map(|entry| entry.variable.is_some());
        match (from_variable(name), from_variable(&sibling)) {
            (Some(own), Some(other)) if own == other => {
                Err(Error::invalid(format!("give {} or {}, not both", self.full_name(name), self.full_name(&sibling))))
            }
            (Some(true), _) | (_, None) => self.text(name),
            _ => self
                .path(&sibling)?
                .map(|path| {
                    Ok(read_text(&path).map_err(|error| error.context(self.full_name(&sibling)))?.trim().to_string())
                })
                .transpose(),
        }
    }

    /// A variable gives a list with commas between, or as JSON.
    pub fn list(&self, name: &str) -> Result<Option<Vec<String>>> {
        match self.entry(name) {
            Some(Entry { value: Given::List(items), .. }) => {
                items.iter().map(|item| expand(item, &self.full_name(name))).collect::<Result<_>>().map(Some)
            }
            Some(Entry { value: Given::One(text), variable: Some(_), .. }) => Ok(Some(
                serde_json::from_str(text)
                    .unwrap_or_else(|_| text.split(',').map(|item| item.trim().to_string()).collect()),
            )),
            _ => Ok(self.text(name)?.map(|only| vec![only])),
        }
    }

    /// Every key in it, each of which may be a secret.
    pub fn map(&self) -> Result<BTreeMap<String, String>> {
        // `object_store` has keys of its own that end in `_file`.
        let own = |name: &String| {
            name.strip_suffix("_file")
                .filter(|_| !name.contains("identity_token") && !name.contains("federated"))
                .unwrap_or(name)
                .to_string()
        };
        self.names().iter().map(own).map(|name| Ok((name.clone(), self.secret(&name)?.unwrap_or_default()))).collect()
    }

    pub fn parsed<T>(&self, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let refuse = |text| Error::invalid(format!("{} must be {wanted}, not {text:?}", self.full_name(name)));
        self.text(name)?.map(|text| parse(text.trim()).ok_or_else(|| refuse(text))).transpose()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.parsed(name, "true or false", crate::model::parse_flag)?.unwrap_or(default))
    }

    pub fn count(&self, name: &str, range: std::ops::RangeInclusive<usize>, default: usize) -> Result<usize> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        Ok(self
            .parsed(name, &wanted, |text| text.parse().ok().filter(|count| range.contains(count)))?
            .unwrap_or(default))
    }

    pub fn size(&self, name: &str, least: usize, default: usize) -> Result<usize> {
        let parse = |text: &str| {
            text.parse::<bytesize::ByteSize>()
                .ok()
                .map(|size| size.0.min(1 << 60) as usize)
                .filter(|size| *size >= least)
        };
        Ok(self
            .parsed(name, &format!("a size of at least {least} bytes, such as 1048576 or \"2GiB\""), parse)?
            .unwrap_or(default))
    }

    pub fn duration(&self, name: &str, may_be_zero: bool, default: Duration) -> Result<Duration> {
        const LONGEST: Duration = Duration::from_secs(20 * 365 * 86_400);
        let parse = |text: &str| {
            let length = text.parse().map_or_else(
                |_| humantime::parse_duration(text).ok(),
                |seconds| Duration::try_from_secs_f64(seconds).ok(),
            );
            length.filter(|length| may_be_zero || !length.is_zero()).map(|length| length.min(LONGEST))
        };
        let wanted = format!(
            "a duration{}, such as 30 (seconds), \"500ms\" or \"1h\"",
            if may_be_zero { "" } else { " above zero" }
        );
        Ok(self.parsed(name, &wanted, parse)?.unwrap_or(default))
    }
}
