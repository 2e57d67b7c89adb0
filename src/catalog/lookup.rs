//! Names as typed to tables. What the caller may not see is never a candidate, so it looks exactly like nothing.

use std::sync::Arc;

use super::{Catalog, Catalogs, Databases, Neighbour, Table, unless_hidden};
use crate::auth::Principal;
use crate::error::{Error, Kind, Result, suggestion};
use crate::model::{Name, Settings, TableName};

fn strs(names: &[String]) -> impl Iterator<Item = &str> + Clone {
    names.iter().map(String::as_str)
}

impl Catalog {
    async fn databases_of(&self, caller: &Principal) -> Result<Databases> {
        let mut found = self.backend.databases().await?;
        found.names.retain(|database| caller.sees(&[&self.name, database]));
        found.names.sort();
        found.names.dedup();
        Ok(found)
    }

    /// One that cannot be listed hides only those within it.
    pub async fn visible_databases(&self, caller: &Principal) -> Result<Vec<String>> {
        let Databases { names, failure } = self.databases_of(caller).await?;
        if let Some(error) = failure {
            tracing::warn!(catalog = ?self.name, error = error.in_full(), "databases may be missing from a listing");
        }
        Ok(names)
    }

    pub async fn visible_tables(&self, caller: &Principal, database: &str) -> Result<Vec<String>> {
        let mut names = self.backend.tables(database).await?.unwrap_or_default();
        names.retain(|table| caller.sees(&[&self.name, database, table]));
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Whoever may see them. What the catalog refuses to list is left out.
    async fn all_tables(&self) -> Result<Vec<Neighbour>> {
        let mut all = Vec::new();
        for database in std::collections::BTreeSet::from_iter(self.backend.databases().await?.names) {
            all.extend(unless_hidden(self.backend.locate_all(&self.name, &database).await)?);
        }
        let Some(known) = self.backend.latest_manifests().await? else {
            return Ok(all.into_iter().map(|table| Neighbour { table, latest: None }).collect());
        };
        let with_latest = |table: Table| Some(Neighbour { latest: Some(known.get(&table.place.path)?.clone()), table });
        Ok(all.into_iter().filter_map(with_latest).collect())
    }

    /// The stored spelling of a database that exists.
    pub async fn database(&self, caller: &Principal, name: &Name) -> Result<String> {
        if name.text == self.backend.default_database() && caller.sees(&[&self.name, &name.text]) {
            return Ok(name.text.clone());
        }
        let Databases { names: known, failure } = self.databases_of(caller).await?;
        if let Some(stored) = name.pick(strs(&known))? {
            return Ok(stored.into());
        }
        // The first level is always listed whole.
        if let Some(error) = failure.filter(|_| name.text.contains('.')) {
            return Err(error);
        }
        let hint = suggestion(&name.text, strs(&known));
        Err(Error::new(Kind::DatabaseNotFound, format!("database '{}.{name}' was not found{hint}", self.name)))
    }

    async fn table(&self, caller: &Principal, database: &Name, table: &Name) -> Result<Table> {
        // The stored spelling, which is the usual case, needs no listing.
        let typed = TableName::new(&self.name, &database.text, &table.text);
        if caller.sees_table(&typed)
            && let Some(found) = self.backend.locate(&typed).await?
        {
            return Ok(found);
        }
        let database = self.database(caller, database).await?;
        let mut known = self.visible_tables(caller, &database).await?;
        if let Some(stored) = table.pick(strs(&known))?
            && let Some(found) = self.backend.locate(&TableName::new(&self.name, &database, stored)).await?
        {
            return Ok(found);
        }
        known.retain(|name| *name != table.text);
        let hint = suggestion(&table.text, strs(&known));
        let missing =
            Error::new(Kind::TableNotFound, format!("table '{}.{database}.{table}' was not found{hint}", self.name));
        Err(if caller.sees(&[&self.name, &database, &table.text]) {
            missing
        } else {
            missing.caused_by("the caller has no grant on this name")
        })
    }
}

impl Catalogs {
    pub async fn visible(&self, caller: &Principal) -> Result<Vec<Arc<Catalog>>> {
        let all = self.configured.iter().cloned().chain(self.created_catalogs().await?);
        Ok(all.filter(|catalog| caller.sees(&[&catalog.name])).collect())
    }

    pub async fn catalog(&self, caller: &Principal, name: &Name) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.configured.iter().find(|c| c.name == name.text && caller.sees(&[&c.name])) {
            return Ok(catalog.clone());
        }
        let known = self.visible(caller).await?;
        let names = known.iter().map(|catalog| catalog.name.as_str());
        let stored = name.pick(names.clone())?;
        known.iter().find(|catalog| Some(catalog.name.as_str()) == stored).cloned().ok_or_else(|| {
            Error::new(
                Kind::CatalogNotFound,
                format!("catalog '{name}' was not found{}", suggestion(&name.text, names)),
            )
        })
    }

    /// The other tables that could share files with this one: those of its catalog, and of the warehouses beside it.
    pub async fn neighbours(&self, table: &Table) -> Result<Vec<Neighbour>> {
        let mut found = Vec::new();
        for catalog in self.configured.iter().cloned().chain(self.created_catalogs().await?) {
            let is_own = catalog.name == table.name.catalog;
            if !is_own && !catalog.backend.is_beside(&table.place).await {
                continue;
            }
            found.extend(unless_hidden(catalog.all_tables().await)?);
        }
        let own = table.place.location.real();
        found.retain(|Neighbour { table: other, .. }| {
            other.place.is_in_bucket_of(&table.place) && other.place.location.real() != own
        });
        Ok(found)
    }

    /// Whoever may see them.
    pub async fn names(&self) -> Result<Vec<String>> {
        let all = self.configured.iter().cloned().chain(self.created_catalogs().await?);
        Ok(all.map(|catalog| catalog.name.clone()).collect())
    }

    /// By its stored name, whoever may see it.
    pub async fn stored(&self, name: &str) -> Result<Option<Arc<Catalog>>> {
        match self.configured.iter().find(|catalog| catalog.name == name) {
            Some(catalog) => Ok(Some(catalog.clone())),
            None => Ok(self.created_catalogs().await?.into_iter().find(|catalog| catalog.name == name)),
        }
    }

    pub async fn current(&self, caller: &Principal, settings: &Settings) -> Result<Arc<Catalog>> {
        match (&settings.catalog, self.configured.first()) {
            (Some(name), _) => self.catalog(caller, &Name::loose(name)).await,
            (None, Some(first)) => Ok(first.clone()),
            (None, None) => Err(Error::new(Kind::CatalogNotFound, "no catalog is selected; name one, or USE it")),
        }
    }

    /// The session's catalog and database, not checked against storage.
    pub fn current_names(&self, settings: &Settings) -> (String, String) {
        let name = settings.catalog.clone().or_else(|| Some(self.configured.first()?.name.clone())).unwrap_or_default();
        let default = self.configured.iter().find(|catalog| catalog.name == name).map(|c| c.backend.default_database());
        (name, settings.schema.clone().unwrap_or_else(|| default.unwrap_or("default").into()))
    }

    /// For a caller with no grant in the default database. It says where else to look.
    async fn no_default(&self, caller: &Principal, current: &Catalog) -> Result<Error> {
        let mut own = Vec::new();
        for catalog in self.visible(caller).await? {
            let databases = catalog.visible_databases(caller).await.unwrap_or_default();
            own.extend(databases.iter().map(|database| format!("{}.{database}", catalog.name)));
        }
        let advice = match own.join(", ") {
            none if none.is_empty() => "or in any other; see SHOW GRANTS".into(),
            own => format!("but in these, which you can USE or name: {own}"),
        };
        let name = format!("{}.{}", current.name, current.backend.default_database());
        Ok(Error::new(
            Kind::DatabaseNotFound,
            format!("database '{name}' was not found: you have no grant in it, {advice}"),
        ))
    }

    /// Splits `[catalog.]database`. Of several parts the first is a catalog if there is one of that name.
    pub async fn split(&self, caller: &Principal, settings: &Settings, path: &[Name]) -> Result<(Arc<Catalog>, Name)> {
        if let [first, rest @ ..] = path
            && !rest.is_empty()
        {
            match self.catalog(caller, first).await {
                Ok(catalog) => return Ok((catalog, Name::joined(rest))),
                Err(error) if error.kind() != Kind::CatalogNotFound => return Err(error),
                Err(missing) => {
                    let current = self.current(caller, settings).await?;
                    let levels = current.visible_databases(caller).await?;
                    let is_database =
                        levels.iter().any(|database| first.matches(database.split('.').next().unwrap_or_default()));
                    return if is_database { Ok((current, Name::joined(path))) } else { Err(missing) };
                }
            }
        }
        let catalog = self.current(caller, settings).await?;
        if path.is_empty()
            && settings.schema.is_none()
            && !caller.sees(&[&catalog.name, catalog.backend.default_database()])
        {
            return Err(Box::pin(self.no_default(caller, &catalog)).await?);
        }
        let default = || Name::loose(settings.schema.as_deref().unwrap_or(catalog.backend.default_database()));
        let database = path.first().cloned().unwrap_or_else(default);
        Ok((catalog, database))
    }

    /// A database that exists. A single name that is no database may be a catalog, and means its default one.
    pub async fn database(
        &self,
        caller: &Principal,
        settings: &Settings,
        path: &[Name],
    ) -> Result<(Arc<Catalog>, String)> {
        let found = async {
            let (catalog, name) = self.split(caller, settings, path).await?;
            catalog.database(caller, &name).await.map(|database| (catalog, database))
        };
        match (found.await, path) {
            (Err(missing), [only]) if missing.kind().is_missing_name() => {
                let catalog = self.catalog(caller, only).await.or(Err(missing))?;
                let database = catalog.backend.default_database().to_string();
                Ok((catalog, database))
            }
            (found, _) => found,
        }
    }

    /// A guess at what [`Self::table`] gives, if every part of the name has its stored spelling. It may not exist.
    pub async fn likely(&self, settings: &Settings, path: &[Name]) -> Option<Table> {
        let (catalog, database) = self.current_names(settings);
        let name = match path {
            [table] => TableName::new(&catalog, &database, &table.text),
            [database, table] => TableName::new(&catalog, &database.text, &table.text),
            [catalog, database, table] => TableName::new(&catalog.text, &database.text, &table.text),
            _ => return None,
        };
        self.configured.iter().find(|catalog| catalog.name == name.catalog)?.backend.likely(&name).await
    }

    pub async fn table(&self, caller: &Principal, settings: &Settings, path: &[Name]) -> Result<(Arc<Catalog>, Table)> {
        let (table, parents) = path.split_last().ok_or_else(|| Error::invalid("a table needs a name"))?;
        let found = async {
            let (catalog, database) = self.split(caller, settings, parents).await?;
            catalog.table(caller, &database, table).await.map(|table| (catalog, table))
        };
        match found.await {
            Err(missing) if missing.kind() == Kind::DatabaseNotFound && parents.len() == 1 => {
                let (catalog, database) = self.database(caller, settings, parents).await?;
                catalog.table(caller, &Name::exact(database), table).await.map(|table| (catalog, table))
            }
            found => found,
        }
    }
}
