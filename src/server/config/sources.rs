//! Lays the environment over the TOML file, and words what is wrong with the result.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use figment::error::Kind as Problem;
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};
use regex::Regex;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use crate::error::{Error, Result, nearest};
use crate::model::text::read_text;

const PREFIX: &str = "LANCEGATE_";
const TABLES: &str =
    "catalogs state_storage auth models tls limits cache scan index incremental server telemetry cluster";
/// Read by other commands, or by the project's own scripts.
const NOT_KEYS: [&str; 6] = ["config", "uri", "token", "password", "bin", "cache"];

/// The keys of the file, or the one key of a variable.
struct Layer(Metadata, Dict);

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        self.0.clone()
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.1.clone()))
    }
}

/// A configuration file, which is empty where there is none.
#[derive(Default)]
pub struct File {
    text: String,
    table: toml::Table,
    metadata: Metadata,
}

/// Kubernetes describes each service, ours too, in variables that begin with the service's name.
fn is_of_a_service(name: &str, value: &str) -> bool {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"_SERVICE_HOST$|_SERVICE_PORT(_|$)|_PORT_\d+_(TCP|UDP|SCTP)").expect("a constant pattern")
    });
    NAMES.is_match(name) || (name.ends_with("_PORT") && value.contains("://"))
}

/// `LANCEGATE_A__B` is `a.b`. So is `LANCEGATE_A_B` if `a` is one of the tables.
fn key_of(variable: &str, value: &str) -> Option<Vec<String>> {
    let name = variable.strip_prefix(PREFIX)?.to_lowercase();
    if value.is_empty() || is_of_a_service(variable, value) || NOT_KEYS.contains(&name.as_str()) {
        return None;
    }
    let table = TABLES.split(' ').find(|table| name.strip_prefix(table).is_some_and(|rest| rest.starts_with('_')));
    let rest = table.map_or(name.as_str(), |table| name[table.len()..].trim_start_matches('_'));
    Some(table.into_iter().chain(rest.split("__")).map(String::from).collect())
}

/// Takes a variable's key out of the file, with the `_file` sibling that gives the same. A variable cannot keep the
/// letter case of a name, so `key` gets the file's.
fn override_in(table: &mut toml::Table, key: &mut [String]) {
    let Some((name, rest)) = key.split_first_mut() else { return };
    if let Some(spelled) = table.keys().find(|spelled| spelled.to_lowercase() == *name) {
        *name = spelled.clone();
    }
    if rest.is_empty() {
        let plain = name.strip_suffix("_file").unwrap_or(name);
        table.retain(|other, _| !other.strip_suffix("_file").unwrap_or(other).eq_ignore_ascii_case(plain));
    } else if let Some(toml::Value::Table(inner)) = table.get_mut(name) {
        override_in(inner, rest);
    }
}

/// Replaces each `${NAME}` by that variable.
fn expand(text: &str, key: &str) -> Result<String> {
    let Some((before, rest)) = text.split_once("${") else { return Ok(text.into()) };
    let Some((name, after)) = rest.split_once('}') else { return Ok(text.into()) };
    let value = std::env::var(name)
        .map_err(|_| Error::invalid(format!("{key} needs the environment variable {name}, which is not set")))?;
    Ok(format!("{before}{value}{}", expand(after, key)?))
}

/// With every single value as text.
fn as_texts(value: toml::Value, key: &str) -> Result<Value> {
    Ok(match value {
        toml::Value::Table(table) => table_as_texts(table, &format!("{key}."))?.into(),
        toml::Value::Array(items) => {
            items.into_iter().map(|item| as_texts(item, key)).collect::<Result<Vec<_>>>()?.into()
        }
        toml::Value::String(text) => expand(&text, key)?.into(),
        other => other.to_string().into(),
    })
}

fn table_as_texts(table: toml::Table, prefix: &str) -> Result<Dict> {
    table.into_iter().map(|(name, value)| Ok((name.clone(), as_texts(value, &format!("{prefix}{name}"))?))).collect()
}

/// It never quotes a value that is in the wrong place, which may be a secret.
fn worded(error: figment::Error) -> Error {
    let key = error.path.iter().filter(|part| !part.starts_with("___")).cloned().collect::<Vec<_>>().join(".");
    let variable = error.metadata.filter(|metadata| metadata.name.starts_with(PREFIX));
    let source = variable.map(|variable| format!(" (from {})", variable.name)).unwrap_or_default();
    Error::invalid(match error.kind {
        Problem::UnknownField(name, known) => {
            let hint = match nearest(&name, known.iter().copied()) {
                Some(near) => format!("did you mean '{}{near}'?", key.strip_suffix(&name).unwrap_or_default()),
                None => format!("the known ones here are {}", known.join(", ")),
            };
            format!("unknown configuration key '{key}'{source}; {hint}")
        }
        Problem::Message(problem) if problem.starts_with("must be") => format!("{key}{source} {problem}"),
        _ => format!("{key}{source} has the wrong form: check whether it takes a single value, a list or a table"),
    })
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        // The parser's own message would quote the line, which may hold a secret.
        let table = text.parse().map_err(|error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            Error::invalid(format!("{}, line {line}: {}", path.display(), error.message()))
        })?;
        Ok(Self { text, table, metadata: Metadata::from("the file", path) })
    }

    /// The names of its catalogs, in the order in which it gives them.
    pub fn catalog_order(&self) -> Vec<String> {
        #[derive(Default, serde::Deserialize)]
        struct Names {
            catalogs: BTreeMap<Spanned<String>, IgnoredAny>,
        }
        let mut names = Vec::from_iter(toml::from_str::<Names>(&self.text).unwrap_or_default().catalogs.into_keys());
        names.sort_by_key(|name| name.span().start);
        names.into_iter().map(Spanned::into_inner).collect()
    }

    pub fn with_environment<T: DeserializeOwned>(mut self) -> Result<T> {
        let mut variables = Figment::new();
        for (name, value) in std::env::vars_os().collect::<BTreeMap<_, _>>() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            let Some(mut key) = key_of(name, value) else { continue };
            override_in(&mut self.table, &mut key);
            let nested = key.into_iter().rfold(Value::from(value), |inner, name| Dict::from([(name, inner)]).into());
            let layer = Layer(Metadata::named(name.to_string()), nested.into_dict().unwrap_or_default());
            // A variable with a made-up name may be one that the file refers to.
            let is_unknown = |error: figment::Error| matches!(error.kind, Problem::UnknownField(..));
            if self.text.contains(&format!("${{{name}}}"))
                && Figment::from(&layer).extract::<T>().is_err_and(is_unknown)
            {
                continue;
            }
            variables = variables.merge(layer);
        }
        let file = Layer(self.metadata, table_as_texts(self.table, "")?);
        Figment::from(file).merge(variables).extract().map_err(worded)
    }
}
