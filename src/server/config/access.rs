//! The `[auth]` table.

use super::reader::Table;
use super::{MANY, MIB, seconds};
use crate::auth::{Authenticator, OidcOptions, Options, Pattern, Quota, Right, Role, User};
use crate::error::{Error, Result, suggestion};

fn role(table: &Table<'_>) -> Result<Role> {
    // None of them may be zero, so that default shows that it was not set.
    let quota = Quota {
        running: Some(table.count("running", 1..=MANY, 0)?).filter(|turns| *turns > 0),
        memory_bytes: Some(table.size("memory_bytes", MIB, 0)?).filter(|bytes| *bytes > 0),
        query_timeout: Some(table.duration("query_timeout", false, seconds(0))?).filter(|time| !time.is_zero()),
    };
    let mut role = Role { admin: table.flag("admin", false)?, grants: Vec::new(), quota };
    for right in [Right::Read, Right::Write, Right::Alter] {
        for text in table.list(right.name())?.unwrap_or_default() {
            role.grants
                .push((right, Pattern::parse(&text).map_err(|error| error.context(table.full_name(right.name())))?));
        }
    }
    Ok(role)
}

pub fn read(auth: &Table<'_>) -> Result<Options> {
    let [users, roles, oidc] = ["users", "roles", "oidc"].map(|name| auth.table(name));
    let user = |name: String| {
        let table = users.table(&name);
        Ok((
            name,
            User {
                password_hash: table.secret("password_hash")?.unwrap_or_default().trim().into(),
                roles: table.list("roles")?.unwrap_or_default(),
            },
        ))
    };
    let issuer = OidcOptions {
        issuer: oidc.text("issuer")?.unwrap_or_default(),
        audience: oidc.text("audience")?.unwrap_or_default(),
        roles_claim: oidc.text("roles_claim")?.unwrap_or_else(|| "roles".into()),
        refresh: oidc.duration("refresh", false, seconds(600))?,
        min_refetch: oidc.duration("min_refetch", true, seconds(10))?,
    };
    let (secret, previous) = (auth.secret("secret")?, auth.list("previous_secrets")?.unwrap_or_default());
    Ok(Options {
        secrets: secret.map(|secret| std::iter::once(secret).chain(previous).collect()).unwrap_or_default(),
        allow_anonymous: auth.flag("allow_anonymous", false)?,
        issuer: auth.text("issuer")?,
        audience: auth.text("audience")?,
        public_key: auth.secret("public_key")?,
        oidc: oidc.exists().then_some(issuer),
        token_ttl: auth.duration("token_ttl", false, seconds(3600))?,
        users: users.names().into_iter().map(user).collect::<Result<_>>()?,
        roles: roles
            .names()
            .into_iter()
            .map(|name| Ok((name.clone(), role(&roles.table(&name))?)))
            .collect::<Result<_>>()?,
    })
}

pub fn check(options: &Options, is_anything_said: bool) -> Result<()> {
    let restricts = options.public_key.is_some()
        || options.oidc.is_some()
        || options.issuer.is_some()
        || !options.users.is_empty()
        || !options.roles.is_empty();
    if options.secrets.is_empty() && (restricts || (is_anything_said && !options.allow_anonymous)) {
        return Err(Error::invalid("[auth] needs auth.secret, of at least 32 bytes and the same on every replica"));
    }
    if options.oidc.as_ref().is_some_and(|oidc| !oidc.issuer.starts_with("http") || oidc.audience.is_empty()) {
        return Err(Error::invalid("auth.oidc needs an issuer, which is a URL, and an audience"));
    }
    for (name, user) in &options.users {
        if let Some(role) = user.roles.iter().find(|role| !options.roles.contains_key(*role)) {
            let hint = suggestion(role, options.roles.keys().map(String::as_str));
            return Err(Error::invalid(format!(
                "auth.users.{name} has the role '{role}', which auth.roles does not define{hint}"
            )));
        }
    }
    Authenticator::new(options.clone()).map(drop)
}
