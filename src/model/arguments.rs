//! Named arguments from SQL, JSON or protobuf, read one by one with their types.

use serde_json::Value;

use crate::error::{Error, Result, suggestion};

/// Keys match in any letter case. A null value counts as absent.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    owner: String,
    remaining: Vec<(String, Value)>,
    asked: Vec<&'static str>,
}

impl Arguments {
    /// `owner` names the function or statement in errors.
    pub fn new(owner: &str, pairs: Vec<(String, Value)>) -> Result<Self> {
        let mut seen = std::collections::HashSet::new();
        if let Some((key, _)) = pairs.iter().find(|(key, _)| !seen.insert(key.to_lowercase())) {
            return Err(Error::invalid(format!("{owner}: the argument '{key}' is given twice; keep one")));
        }
        let remaining = pairs.into_iter().filter(|(_, value)| !value.is_null()).collect();
        Ok(Self { owner: owner.into(), remaining, asked: Vec::new() })
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}: {problem}", self.owner))
    }

    pub fn has(&self, key: &str) -> bool {
        self.remaining.iter().any(|(name, _)| name.eq_ignore_ascii_case(key))
    }

    pub fn value(&mut self, key: &'static str) -> Option<Value> {
        self.asked.push(key);
        let position = self.remaining.iter().position(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(self.remaining.remove(position).1)
    }

    pub fn add(&mut self, key: &str, value: Value) {
        self.remaining.push((key.into(), value));
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        self.value(key)
            .map(|value| scalar_text(value).ok_or_else(|| self.error(format!("'{key}' must be text"))))
            .transpose()
    }

    /// SQL and JDBC may give it as JSON text.
    pub fn list(&mut self, key: &'static str) -> Result<Option<Vec<Value>>> {
        let items = |value| match value {
            Value::Array(items) => Some(items),
            Value::String(text) => serde_json::from_str(&text).ok(),
            _ => None,
        };
        self.value(key)
            .map(|value| items(value).ok_or_else(|| self.error(format!("'{key}' must be a list"))))
            .transpose()
    }

    pub fn required_text(&mut self, key: &'static str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    /// A missing argument is often a misspelt one.
    pub fn missing(&self, key: &str) -> Error {
        let typo = self.remaining.iter().find(|(name, _)| strsim::damerau_levenshtein(name, key) <= 2);
        let typo = typo.map(|(name, _)| format!(" ('{name}' was given)")).unwrap_or_default();
        self.error(format!("the argument '{key}' is required{typo}"))
    }

    fn parsed<T>(&mut self, key: &'static str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        parse(text.trim()).map(Some).ok_or_else(|| self.error(format!("'{key}' must be {wanted}, not '{text}'")))
    }

    pub fn count(&mut self, key: &'static str, least: u64, most: u64) -> Result<Option<usize>> {
        let wanted = match most {
            u64::MAX => format!("a whole number of at least {least}"),
            _ => format!("a whole number from {least} to {most}"),
        };
        self.parsed(key, &wanted, |text| text.parse().ok().filter(|n| (least..=most).contains(n)).map(|n| n as usize))
    }

    pub fn number(&mut self, key: &'static str) -> Result<Option<f64>> {
        self.parsed(key, "a finite number", |text| text.parse().ok().filter(|n: &f64| n.is_finite()))
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.parsed(key, "true or false", super::settings::parse_flag)
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let wanted = format!("one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "));
        self.parsed(key, &wanted, |text| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|c| c.1))
    }

    /// Takes every argument whose key begins with `prefix`, and returns the rest of the key with the value.
    pub fn prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.remaining.extract_if(.., |(key, _)| key.starts_with(prefix));
        taken.filter_map(|(key, value)| Some((key[prefix.len()..].to_string(), scalar_text(value)?))).collect()
    }

    /// Refuses whatever was not asked for.
    pub fn finish(&self) -> Result<()> {
        let Some((key, _)) = self.remaining.first() else { return Ok(()) };
        let hint = match suggestion(key, self.asked.iter().copied()) {
            _ if self.asked.is_empty() => "; it takes none".into(),
            hint if hint.is_empty() => format!("; the known ones are {}", self.asked.join(", ")),
            hint => hint,
        };
        Err(self.error(format!("unknown argument '{key}'{hint}")))
    }
}

pub(super) fn scalar_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}
