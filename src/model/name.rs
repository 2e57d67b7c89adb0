//! Names as users type them, and as they are stored.

use std::fmt;

use crate::error::{Error, Result};

/// One identifier. Unless it was quoted, it matches in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub text: String,
    pub quoted: bool,
}

impl Name {
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), quoted: true }
    }

    pub fn loose(text: impl Into<String>) -> Self {
        Self { text: text.into(), quoted: false }
    }

    pub fn matches(&self, stored: &str) -> bool {
        let fold = |text| str::chars(text).flat_map(char::to_lowercase);
        self.text == stored || (!self.quoted && fold(&self.text).eq(fold(stored)))
    }

    /// The stored name that this one means: the same spelling, or else the only one in another case.
    pub fn pick<'a>(&self, stored: impl IntoIterator<Item = &'a str>) -> Result<Option<&'a str>> {
        let mut found: Vec<&str> = stored.into_iter().filter(|stored| self.matches(stored)).collect();
        if let Some(exact) = found.iter().find(|stored| **stored == self.text) {
            return Ok(Some(exact));
        }
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [first, second, ..] => Err(Error::invalid(format!(
                "'{self}' is ambiguous: it could be '{first}' or '{second}'; quote the one that you mean"
            ))),
            _ => Ok(found.pop()),
        }
    }

    /// Like [`Self::pick`], for a column that must exist.
    pub fn column<'a>(&self, columns: impl IntoIterator<Item = &'a str> + Clone) -> Result<&'a str> {
        self.pick(columns.clone())?.ok_or_else(|| Error::no_column(self, crate::error::suggestion(&self.text, columns)))
    }

    /// Several levels as one database name, `a.b`.
    pub fn joined(parts: &[Name]) -> Self {
        let text = parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".");
        Self { text, quoted: parts.iter().all(|part| part.quoted) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A dotted name, not yet looked up. Never empty.
pub type Path = Vec<Name>;

/// A table's name in its stored spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub catalog: String,
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(catalog: &str, database: &str, table: &str) -> Self {
        Self { catalog: catalog.into(), database: database.into(), table: table.into() }
    }

    pub fn path(&self) -> Path {
        [&self.catalog, &self.database, &self.table].map(Name::exact).into()
    }

    /// `database.table`, as selector errors name it.
    pub fn short(&self) -> String {
        if self.database.is_empty() { self.table.clone() } else { format!("{}.{}", self.database, self.table) }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.catalog.is_empty() {
            f.write_str(&self.short())
        } else {
            write!(f, "{}.{}", self.catalog, self.short())
        }
    }
}

/// One branch of a table, by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableBranch {
    pub table: TableName,
    /// None is `main`.
    pub branch: Option<String>,
}

/// Whether `name` is one visible folder and nothing else in a path.
pub fn is_plain_segment(name: &str) -> bool {
    !name.is_empty()
        && name.len() <= 240
        && !name.starts_with(['.', '_'])
        && !name.chars().any(|c| c == '/' || c == '\\' || c.is_control())
}

/// Stricter than [`is_plain_segment`]: other programs must be able to reach what we create, also by URI.
pub fn check_new_name(what: &str, name: &str) -> Result<()> {
    if is_plain_segment(name) && !name.contains(['%', '?', '#', '$', '*']) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} is not a valid {what} name: use 1 to 240 bytes, do not begin with '.' or '_', \
         and leave out / \\ % ? # $ * and control characters"
    )))
}

/// As SQL spells it, so that it stays a name.
pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// In quotes only if it is no plain word.
pub fn name_as_typed(name: &str) -> String {
    let is_word = name.chars().all(|part| part.is_alphanumeric() || part == '_');
    if is_word && name.starts_with(|first: char| !first.is_numeric()) { name.into() } else { quoted_name(name) }
}
