//! The `[auth]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::values::{Count, Flag, Key, List, Located, MANY, MIB, Pause, Period, Size, seconds, secret};
use crate::auth::{
    Authenticator, Directory, GrantPattern, OidcOptions, Options, Quota, Right, Role, User, check_claim_name,
};
use crate::error::{Error, Result, suggestion};
use crate::sql::RowCondition;

/// `[auth]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthTable {
    secret: Option<String>,
    secret_file: Option<Located>,
    previous_secrets: List,
    allow_anonymous: Option<Flag>,
    issuer: Option<String>,
    audience: Option<String>,
    public_key: Option<String>,
    public_key_file: Option<Located>,
    oidc: Option<OidcTable>,
    token_ttl: Option<Period>,
    users: BTreeMap<String, UserTable>,
    roles: BTreeMap<String, RoleTable>,
}

/// `[auth.oidc]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OidcTable {
    issuer: String,
    audience: String,
    roles_claim: Option<String>,
    refresh: Option<Period>,
    min_refetch: Option<Pause>,
}

/// `[auth.users.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UserTable {
    password_hash: Option<String>,
    password_hash_file: Option<Located>,
    roles: List,
    claims: BTreeMap<String, String>,
}

/// `[auth.roles.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RoleTable {
    read: List,
    write: List,
    alter: List,
    rows: BTreeMap<String, String>,
    hide: BTreeMap<String, List>,
    models: List,
    admin: Option<Flag>,
    running: Option<Count<1, MANY>>,
    memory_bytes: Option<Size<MIB>>,
    query_timeout: Option<Period>,
}

impl RoleTable {
    fn role(self, name: &str) -> Result<Role> {
        let mut grants = Vec::new();
        for (right, patterns) in [(Right::Read, self.read), (Right::Write, self.write), (Right::Alter, self.alter)] {
            let within = |error: Error| error.context(format_args!("auth.roles.{name}.{}", right.name()));
            for text in patterns.items() {
                grants.push((right, GrantPattern::parse(&text).map_err(within)?));
            }
        }
        let mut rows = Vec::new();
        let mut claims = std::collections::BTreeSet::new();
        for (pattern, condition) in self.rows {
            let within = |error: Error| error.context(format_args!("auth.roles.{name}.rows.{pattern:?}"));
            claims.extend(RowCondition::parse(&condition).map_err(within)?.claims);
            rows.push((GrantPattern::parse(&pattern).map_err(within)?, condition));
        }
        let mut hide = Vec::new();
        for (pattern, columns) in self.hide {
            let within = |error: Error| error.context(format_args!("auth.roles.{name}.hide"));
            hide.push((GrantPattern::parse(&pattern).map_err(within)?, columns.items()));
        }
        let admin = self.admin.or_default(false);
        if admin && !(rows.is_empty() && hide.is_empty()) {
            return Err(Error::invalid(format!("auth.roles.{name} is an admin, whom neither rows nor hide can bound")));
        }
        // A mistyped name would leave the table that was meant wide open.
        let mut bounded = rows.iter().map(|(on, _)| on).chain(hide.iter().map(|(on, _)| on));
        if let Some(on) = bounded.find(|on| !grants.iter().any(|(_, granted)| granted.may_overlap(on))) {
            return Err(Error::invalid(format!(
                "auth.roles.{name} has a policy on '{on}' and no grant on it; a policy bounds only its own role's grants"
            )));
        }
        let quota = Quota {
            running: self.running.given(),
            memory_bytes: self.memory_bytes.given(),
            query_timeout: self.query_timeout.given(),
        };
        Ok(Role { name: name.into(), admin, grants, rows, claims, hide, models: self.models.items(), quota })
    }
}

impl UserTable {
    fn user(self, name: &str) -> Result<User> {
        let hash = secret(&format!("auth.users.{name}.password_hash"), self.password_hash, self.password_hash_file)?;
        let named = self.claims.keys().try_for_each(|claim| check_claim_name(claim));
        named.map_err(|error| error.context(format_args!("auth.users.{name}.claims")))?;
        Ok(User {
            password_hash: hash.unwrap_or_default().trim().into(),
            roles: self.roles.items(),
            claims: self.claims,
        })
    }
}

impl OidcTable {
    fn options(self) -> OidcOptions {
        OidcOptions {
            issuer: self.issuer,
            audience: self.audience,
            roles_claim: self.roles_claim.unwrap_or_else(|| "roles".into()),
            refresh: self.refresh.or_default(seconds(600)),
            min_refetch: self.min_refetch.or_default(seconds(10)),
        }
    }
}

pub fn options(auth: Option<AuthTable>) -> Result<Options> {
    let is_anything_said = auth.is_some();
    let auth = auth.unwrap_or_default();
    let mut secrets = Vec::from_iter(secret("auth.secret", auth.secret, auth.secret_file)?);
    if !secrets.is_empty() {
        secrets.extend(auth.previous_secrets.items());
    }
    let users = auth.users.into_iter().map(|(name, table)| table.user(&name).map(|user| (name, user)));
    let roles = auth.roles.into_iter().map(|(name, table)| table.role(&name).map(|role| (name, role.into())));
    let options = Options {
        secrets,
        allow_anonymous: auth.allow_anonymous.or_default(false),
        issuer: auth.issuer,
        audience: auth.audience,
        public_key: secret("auth.public_key", auth.public_key, auth.public_key_file)?,
        oidc: auth.oidc.map(OidcTable::options),
        token_ttl: auth.token_ttl.or_default(seconds(3600)),
        directory: Directory { users: users.collect::<Result<_>>()?, roles: roles.collect::<Result<_>>()? },
    };
    check(&options, is_anything_said).map(|()| options)
}

fn check(options: &Options, is_anything_said: bool) -> Result<()> {
    let Directory { users, roles } = &options.directory;
    let restricts = options.public_key.is_some()
        || options.oidc.is_some()
        || options.issuer.is_some()
        || !users.is_empty()
        || !roles.is_empty();
    if options.secrets.is_empty() && (restricts || (is_anything_said && !options.allow_anonymous)) {
        return Err(Error::invalid("[auth] needs auth.secret, of at least 32 bytes and the same on every replica"));
    }
    if options.oidc.as_ref().is_some_and(|oidc| !oidc.issuer.starts_with("http") || oidc.audience.is_empty()) {
        return Err(Error::invalid("auth.oidc needs an issuer, which is a URL, and an audience"));
    }
    for (name, user) in users {
        if let Some(role) = user.roles.iter().find(|role| !roles.contains_key(*role)) {
            let hint = suggestion(role, roles.keys().map(String::as_str));
            return Err(Error::invalid(format!(
                "auth.users.{name} has the role '{role}', which auth.roles does not define{hint}"
            )));
        }
    }
    Authenticator::new(options.clone(), Default::default()).map(drop)
}
