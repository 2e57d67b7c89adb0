//! Who is calling, and the proofs that a check was made.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::claims::{Claims, Origin};
use super::{GrantPattern, Policy, Quota, Right, Role};
use crate::error::{Error, Result};
use crate::model::TableName;

/// A caller, with the grants of all its roles.
#[derive(Debug)]
pub struct Principal {
    name: String,
    origin: Origin,
    admin: bool,
    roles: Vec<Arc<Role>>,
    quota: Quota,
    key: Arc<str>,
    /// None without a token.
    pub(super) claims: Option<Arc<Claims>>,
    /// The same on every replica, and known to no caller.
    pub(super) salt: u128,
}

/// Proof that the caller has a right on one table. Only this module makes one.
#[derive(Clone, Debug)]
pub struct Permit {
    table: TableName,
    right: Right,
    holder: String,
    /// One for each role that gives the right. Empty if some role gives the whole table.
    policies: Vec<Policy>,
}

impl Permit {
    pub fn policies(&self) -> &[Policy] {
        &self.policies
    }

    /// For what cannot honour a policy.
    pub fn check_whole(&self) -> Result<()> {
        if self.policies.is_empty() {
            return Ok(());
        }
        Err(Error::denied(format!("this needs the whole of {}, and a policy gives you only a part", self.table)))
    }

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
        Permit { table: table.clone(), right: Right::Read, holder: String::new(), policies: Vec::new() }
    }
}

impl Principal {
    /// In whose name the server keeps tables up. No token gives it.
    pub fn upkeep() -> Self {
        Self::new("upkeep", Origin::Server, vec![Role::administrator().into()])
    }

    pub(super) fn new(name: &str, origin: Origin, roles: Vec<Arc<Role>>) -> Self {
        Self {
            name: name.into(),
            origin,
            admin: roles.iter().any(|role| role.admin),
            quota: roles.iter().map(|role| role.quota).fold(Quota::default(), Quota::joined),
            roles,
            key: format!("{origin:?} {name}").into(),
            claims: None,
            salt: 0,
        }
    }

    pub fn roles(&self) -> &[Arc<Role>] {
        &self.roles
    }

    /// Dots lead into a nested claim.
    pub fn claim(&self, name: &str) -> Option<&Value> {
        Some(self.claims.as_ref()?.value(name)).filter(|value| !value.is_null())
    }

    /// Whether policies give both the same rows. A service may have one subject, and a token for each tenant.
    pub fn has_policies_of(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|caller| {
            let bounded = caller.roles.iter().filter(|role| role.has_policies());
            let claims = |role: &Role| Vec::from_iter(role.claims.iter().map(|name| caller.claim(name)));
            BTreeMap::from_iter(bounded.map(|role| (&role.name, claims(role))))
        });
        own == theirs
    }

    pub fn salt(&self) -> u128 {
        self.salt
    }

    /// In seconds since the epoch. None without a token.
    pub fn expires(&self) -> Option<u64> {
        self.claims.as_ref().map(|claims| claims.expires)
    }

    pub fn check_expiry(&self) -> Result<()> {
        self.claims.as_deref().map_or(Ok(()), Claims::check_expiry)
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
        self.admin || self.roles.iter().flat_map(|role| &role.grants).any(|(_, pattern)| pattern.matches(parts))
    }

    pub fn sees_table(&self, table: &TableName) -> bool {
        self.sees(&[&table.catalog, &table.database, &table.table])
    }

    fn granting(&self, covers: impl Fn(Right, &GrantPattern) -> bool) -> impl Iterator<Item = &Arc<Role>> {
        let gives = move |role: &&Arc<Role>| role.grants.iter().any(|(right, pattern)| covers(*right, pattern));
        self.roles.iter().filter(move |role| role.admin || gives(role))
    }

    /// A permit for `right`, to whoever has one of the `rights`.
    fn permit_by(&self, table: &TableName, right: Right, rights: &[Right]) -> Result<Permit> {
        let parts = [table.catalog.as_str(), &table.database, &table.table];
        let roles = self.granting(|granted, pattern| rights.contains(&granted) && pattern.matches(&parts));
        let policies: Vec<_> = roles.map(|role| role.policy_on(&parts)).collect();
        if policies.is_empty() {
            return Err(lacks_grant(right, table));
        }
        let policies = policies.into_iter().collect::<Option<_>>().unwrap_or_default();
        Ok(Permit { table: table.clone(), right, holder: self.name.clone(), policies })
    }

    /// For the whole table. A caller whom a policy bounds is refused.
    pub fn permit(&self, table: &TableName, right: Right) -> Result<Permit> {
        let permit = self.permit_part(table, right)?;
        if right == Right::Alter {
            // Whoever renames a policy's columns can slip out of it, even if another role gives that right.
            self.check_no_policy(table)?;
        }
        permit.check_whole().map(|()| permit)
    }

    /// Whoever asks for this must apply the permit's policies.
    pub fn permit_part(&self, table: &TableName, right: Right) -> Result<Permit> {
        self.permit_by(table, right, &[right])
    }

    /// A view's tables are read under their own policies. One that names the view itself cannot be honoured.
    pub fn check_view(&self, view: &TableName) -> Result<()> {
        let permit = self.permit_part(view, Right::Read)?;
        let parts = [view.catalog.as_str(), &view.database, &view.table];
        let is_named = self.roles.iter().any(|role| role.singles_out(&parts));
        if is_named { permit.check_whole() } else { Ok(()) }
    }

    /// For the columns of a table, which whoever holds any grant on it may see, but for those that its policies hide.
    pub fn permit_schema(&self, table: &TableName) -> Result<Permit> {
        self.permit_by(table, Right::Read, &Right::ALL)
    }

    /// Refuses a caller who has any right on only a part of the table.
    pub fn check_no_policy(&self, table: &TableName) -> Result<()> {
        let permits = Right::ALL.into_iter().filter_map(|right| self.permit_part(table, right).ok());
        permits.into_iter().try_for_each(|permit| permit.check_whole())
    }

    pub fn permit_model(&self, name: &str) -> Result<()> {
        let mut granted = self.roles.iter().flat_map(|role| &role.models);
        if self.admin || granted.any(|granted| granted == name || granted == "*") {
            return Ok(());
        }
        Err(Error::denied(format!("this needs a role whose models has '{name}'")))
    }

    pub fn alter_database(&self, catalog: &str, database: &str) -> Result<()> {
        let covers = |right, pattern: &GrantPattern| {
            right == Right::Alter && pattern.matches(&[catalog, database]) && pattern.covers_every_table()
        };
        match self.granting(covers).next() {
            Some(_) => Ok(()),
            None => Err(lacks_grant(Right::Alter, format_args!("{catalog}.{database}.*"))),
        }
    }

    pub fn admin(&self, what: &str) -> Result<Admin> {
        if self.admin { Ok(Admin(())) } else { Err(Error::denied(format!("{what} needs a role with admin = true"))) }
    }
}

fn lacks_grant(right: Right, on: impl std::fmt::Display) -> Error {
    Error::denied(format!("this needs the {} grant on {on}", right.name()))
}
