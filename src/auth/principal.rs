//! Who is calling, and the proofs that a check was made.

use std::sync::Arc;

use super::{GrantPattern, Quota, Right, Role};
use crate::error::{Error, Kind, Result};
use crate::model::TableName;

/// Who vouches for a caller's name. One name from two origins is two callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Anonymous,
    /// A password, or a token under a configured key.
    Local,
    Oidc,
    /// The server itself.
    Server,
}

/// A caller, with the grants of all its roles.
#[derive(Debug)]
pub struct Principal {
    name: String,
    origin: Origin,
    admin: bool,
    grants: Vec<(Right, GrantPattern)>,
    models: Vec<String>,
    quota: Quota,
    key: Arc<str>,
}

/// Proof that the caller has a right on one table. Only this module makes one.
#[derive(Clone, Debug)]
pub struct Permit {
    table: TableName,
    right: Right,
    holder: String,
}

impl Permit {
    /// The caller's name.
    pub fn holder(&self) -> &str {
        &self.holder
    }

    /// A permit for another table or right is a bug, and fails closed.
    pub fn check(&self, table: &TableName, changes: bool) -> Result<()> {
        if self.table == *table && (!changes || self.right != Right::Read) {
            Ok(())
        } else {
            Err(Error::internal("a permit was used for something else"))
        }
    }
}

/// Proof that the caller is an administrator.
pub struct Admin(());

impl Admin {
    /// For what the server does on nobody's behalf: settling jobs, and the part of a query that a peer planned.
    pub fn server() -> Self {
        Self(())
    }

    pub fn permit(&self, table: &TableName) -> Permit {
        Permit { table: table.clone(), right: Right::Read, holder: String::new() }
    }
}

impl Principal {
    /// In whose name the server keeps tables up. No token gives it.
    pub fn upkeep() -> Self {
        Self::new("upkeep", Origin::Server, [&Role { admin: true, ..Role::default() }])
    }

    pub(super) fn new<'a>(name: &str, origin: Origin, roles: impl IntoIterator<Item = &'a Role>) -> Self {
        let quota = Quota::default();
        let key = format!("{origin:?} {name}").into();
        let mut principal =
            Self { name: name.into(), origin, admin: false, grants: Vec::new(), models: Vec::new(), quota, key };
        for role in roles {
            principal.admin |= role.admin;
            principal.quota = principal.quota.joined(role.quota);
            principal.models.extend(role.models.iter().cloned());
            principal.grants.extend(role.grants.iter().cloned());
        }
        principal
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Tells this caller from all others, for sharing the server.
    pub fn key(&self) -> Arc<str> {
        self.key.clone()
    }

    pub fn quota(&self) -> Quota {
        self.quota
    }

    pub fn is_admin(&self) -> bool {
        self.admin
    }

    /// Whether the caller may know of this catalog, database or table. What it may not know of looks missing.
    pub fn sees(&self, parts: &[&str]) -> bool {
        self.admin || self.grants.iter().any(|(_, pattern)| pattern.matches(parts))
    }

    pub fn sees_table(&self, table: &TableName) -> bool {
        self.sees(&[&table.catalog, &table.database, &table.table])
    }

    fn require(&self, right: Right, on: impl std::fmt::Display, covers: impl Fn(&GrantPattern) -> bool) -> Result<()> {
        if self.admin || self.grants.iter().any(|(granted, pattern)| *granted == right && covers(pattern)) {
            return Ok(());
        }
        Err(Error::new(Kind::PermissionDenied, format!("this needs the {} grant on {on}", right.name())))
    }

    pub fn permit(&self, table: &TableName, right: Right) -> Result<Permit> {
        self.require(right, table, |pattern| pattern.matches(&[&table.catalog, &table.database, &table.table]))?;
        Ok(Permit { table: table.clone(), right, holder: self.name.clone() })
    }

    /// For the columns of a table, which whoever holds any grant on it may see.
    pub fn permit_schema(&self, table: &TableName) -> Result<Permit> {
        let [read, write, alter] = [Right::Read, Right::Write, Right::Alter].map(|right| self.permit(table, right));
        read.or_else(|denied| write.or(alter).or(Err(denied))).map(|permit| Permit { right: Right::Read, ..permit })
    }

    pub fn permit_model(&self, name: &str) -> Result<()> {
        if self.admin || self.models.iter().any(|granted| granted == name || granted == "*") {
            return Ok(());
        }
        Err(Error::new(Kind::PermissionDenied, format!("this needs a role whose models has '{name}'")))
    }

    pub fn alter_database(&self, catalog: &str, database: &str) -> Result<()> {
        let covers = |pattern: &GrantPattern| pattern.matches(&[catalog, database]) && pattern.covers_every_table();
        self.require(Right::Alter, format_args!("{catalog}.{database}.*"), covers)
    }

    pub fn admin(&self, what: &str) -> Result<Admin> {
        if self.admin {
            Ok(Admin(()))
        } else {
            Err(Error::new(Kind::PermissionDenied, format!("{what} needs a role with admin = true")))
        }
    }
}
