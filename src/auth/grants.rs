//! Roles, and the name patterns that they grant rights on.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::error::{Error, Result};

/// What a grant allows on a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    Alter,
}

impl Right {
    pub(super) const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Alter];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Alter => "alter",
        }
    }
}

/// What its holders may do, and how much of the server they may use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub name: String,
    pub admin: bool,
    pub grants: Vec<(Right, GrantPattern)>,
    /// Conditions, which bound the rows that this role's grants give.
    pub rows: Vec<(GrantPattern, String)>,
    /// The names of those that the conditions ask for.
    pub claims: BTreeSet<String>,
    /// Columns that this role's grants do not give.
    pub hide: Vec<(GrantPattern, Vec<String>)>,
    /// Names of `[models]`, or `*`.
    pub models: Vec<String>,
    pub quota: Quota,
}

/// What one role leaves out of one table.
#[derive(Clone, Debug)]
pub struct Policy {
    pub role: String,
    /// A row must meet all of these conditions.
    pub rows: Vec<String>,
    pub hide: Vec<String>,
}

impl Role {
    pub(super) fn administrator() -> Self {
        Self { admin: true, ..Self::default() }
    }

    /// None if it leaves nothing out.
    pub(super) fn policy_on(&self, table: &[&str]) -> Option<Policy> {
        let rows = self.rows.iter().filter(|(pattern, _)| pattern.bounds(table));
        let hide = self.hide.iter().filter(|(pattern, _)| pattern.bounds(table));
        let rows: Vec<_> = rows.map(|(_, condition)| condition.clone()).collect();
        let hide: Vec<_> = hide.flat_map(|(_, columns)| columns.clone()).collect();
        (!rows.is_empty() || !hide.is_empty()).then(|| Policy { role: self.name.clone(), rows, hide })
    }

    pub(super) fn has_policies(&self) -> bool {
        !self.rows.is_empty() || !self.hide.is_empty()
    }

    /// Whether a policy is on this very name, and not on it among others.
    pub(super) fn singles_out(&self, table: &[&str]) -> bool {
        let mut bounded = self.rows.iter().map(|(on, _)| on).chain(self.hide.iter().map(|(on, _)| on));
        bounded.any(|on| on.bounds(table) && !on.0[2].contains('*'))
    }

    /// Each with the key that it stands under.
    pub fn patterns(&self) -> impl Iterator<Item = (&'static str, &GrantPattern)> {
        let grants = self.grants.iter().map(|(right, pattern)| (right.name(), pattern));
        let rows = self.rows.iter().map(|(pattern, _)| ("rows", pattern));
        grants.chain(rows).chain(self.hide.iter().map(|(pattern, _)| ("hide", pattern)))
    }
}

/// What each user of a role may take of one replica. What is not set is as for everyone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quota {
    pub running: Option<usize>,
    pub memory_bytes: Option<usize>,
    pub query_timeout: Option<Duration>,
}

impl Quota {
    /// The most generous of the values that are set.
    pub fn joined(self, other: Self) -> Self {
        Self {
            running: self.running.max(other.running),
            memory_bytes: self.memory_bytes.max(other.memory_bytes),
            query_timeout: self.query_timeout.max(other.query_timeout),
        }
    }
}

/// A catalog, a database and a table. A `*` matches within its own part only.
#[derive(Clone, Debug, PartialEq)]
pub struct GrantPattern([String; 3]);

impl std::fmt::Display for GrantPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl GrantPattern {
    /// Dots between the first and the last belong to the database. Double quotes protect a dot.
    pub fn parse(text: &str) -> Result<Self> {
        let mut quoted = false;
        let is_separator = |c| {
            quoted ^= c == '"';
            c == '.' && !quoted
        };
        let parts: Vec<String> = text.split(is_separator).map(|part| part.replace('"', "")).collect();
        let any = || "*".to_string();
        match &parts[..] {
            _ if parts.iter().any(String::is_empty) => None,
            [all] if all == "*" => Some([any(), any(), any()]),
            [catalog, all] if all == "*" => Some([catalog.clone(), any(), any()]),
            [catalog, database @ .., table] if !database.is_empty() => {
                Some([catalog.clone(), database.join("."), table.clone()])
            }
            _ => None,
        }
        .map(Self)
        .ok_or_else(|| Error::invalid(format!("the pattern {text:?} is not catalog.database.table, catalog.* or *")))
    }

    /// Whether it matches as many leading parts as are given.
    pub fn matches(&self, parts: &[&str]) -> bool {
        self.0.iter().zip(parts).all(|(pattern, part)| glob(pattern, part))
    }

    /// The same for a policy, in any letter case: a slip there must not leave the table open.
    fn bounds(&self, parts: &[&str]) -> bool {
        self.0.iter().zip(parts).all(|(pattern, part)| glob(&pattern.to_lowercase(), &part.to_lowercase()))
    }

    /// False only if no table can match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let may_meet = |(own, theirs): (&String, &String)| {
            glob(own, theirs) || glob(theirs, own) || (own.contains('*') && theirs.contains('*'))
        };
        self.0.iter().zip(&other.0).all(may_meet)
    }

    pub fn covers_every_table(&self) -> bool {
        self.0[2] == "*"
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inside.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_its_part() {
        let matches = |pattern, name: [&str; 3]| GrantPattern::parse(pattern).unwrap().matches(&name);
        assert!(matches("c.a.b.t*x*", ["c", "a.b", "tax"]));
        assert!(matches("c.*", ["c", "a.b", "t"]));
        assert!(matches("c.d.\"a.b\"", ["c", "d", "a.b"]));
        assert!(!matches("c.a.*", ["c", "a.b", "t"]));
        assert!(!matches("c.d.ab*ba", ["c", "d", "aba"]));
        assert!(GrantPattern::parse("d.t").is_err());
    }
}
