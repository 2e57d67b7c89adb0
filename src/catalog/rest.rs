//! A Lance REST namespace.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use lance::io::commit::namespace_manifest::LanceNamespaceExternalManifestStore;
use lance_namespace::LanceNamespace;
use lance_namespace::models::*;
use lance_namespace_impls::RestNamespaceBuilder;
use lance_table::io::commit::external_manifest::ExternalManifestCommitHandler;

use super::{Backend, DEEPEST_DATABASE, Databases, Table};
use crate::error::{Error, Kind, Result};
use crate::model::{TableName, check_new_name};
use crate::storage::{Location, Storage, StorageOptions, Vendor, is_credential};

/// How to reach a REST namespace.
#[derive(Clone)]
pub struct RestOptions {
    pub uri: String,
    /// With the credentials.
    pub headers: BTreeMap<String, String>,
    pub parent: Option<String>,
    pub delimiter: String,
    pub root_database: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
struct Client {
    namespace: Arc<dyn LanceNamespace>,
    timeout: Duration,
}

impl Client {
    async fn ask<T>(&self, request: impl Future<Output = lance::Result<T>>) -> Result<T> {
        let late = |_| {
            Error::new(
                Kind::Namespace,
                format!("the namespace did not answer within the catalog's timeout ({:?})", self.timeout),
            )
        };
        tokio::time::timeout(self.timeout, request).await.map_err(late)?.map_err(|error| match Error::from(error) {
            error if matches!(error.kind(), Kind::Storage | Kind::Internal | Kind::CorruptData) => {
                error.with_kind(Kind::Namespace).with_message("a request to the namespace failed")
            }
            error => error,
        })
    }

    /// For a request that changes something: without an answer, it may have been carried out.
    async fn tell<T>(&self, request: impl Future<Output = lance::Result<T>>) -> Result<()> {
        self.ask(request).await.map(drop).map_err(|error| match error.kind() {
            Kind::Namespace => error.with_kind(Kind::WriteOutcomeUnknown).context("the outcome is unknown"),
            _ => error,
        })
    }

    /// No page size is sent: some servers cut the list there and return no token.
    async fn pages<T, F>(&self, page: impl Fn(Option<String>) -> F) -> Result<Vec<T>>
    where
        F: Future<Output = lance::Result<(Vec<T>, Option<String>)>>,
    {
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        let mut token = None;
        loop {
            let (items, next) = self.ask(page(token)).await?;
            all.extend(items);
            let Some(next) = next.filter(|next| !next.is_empty()) else { return Ok(all) };
            if !seen.insert(next.clone()) {
                return Err(Error::new(Kind::Namespace, "the namespace repeated a page token, so its list has no end"));
            }
            token = Some(next);
        }
    }
}

fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind().is_missing_name() => Ok(None),
        other => other.map(Some),
    }
}

/// The namespace's record of one table's versions.
#[derive(Clone, Debug)]
pub struct ManagedVersions {
    client: Client,
    id: Vec<String>,
    root: object_store::path::Path,
}

impl ManagedVersions {
    /// All of them, in order: neither a server's order nor its limit can be relied on.
    pub async fn list(&self, branch: Option<&str>) -> Result<Vec<TableVersion>> {
        let page = |page_token| async move {
            let id = Some(self.id.clone());
            let branch = branch.map(String::from);
            let request = ListTableVersionsRequest { id, branch, page_token, ..Default::default() };
            self.client.namespace.list_table_versions(request).await.map(|reply| (reply.versions, reply.page_token))
        };
        let mut versions = self.client.pages(page).await?;
        versions.retain(|version| version.version > 0);
        versions.sort_by_key(|version| version.version);
        versions.dedup_by_key(|version| version.version);
        Ok(versions)
    }

    /// One version with one request, or from the list where the namespace has no such call.
    pub async fn describe(&self, branch: Option<&str>, version: u64) -> Result<Option<TableVersion>> {
        let Ok(number) = i64::try_from(version) else { return Ok(None) };
        let request = DescribeTableVersionRequest {
            id: Some(self.id.clone()),
            version: Some(number),
            branch: branch.map(String::from),
            ..Default::default()
        };
        match self.client.ask(self.client.namespace.describe_table_version(request)).await {
            Ok(reply) if reply.version.version == number => Ok(Some(*reply.version)),
            Err(error) if error.kind() != Kind::NotSupported => Err(error),
            _ => Ok(self.list(branch).await?.into_iter().find(|listed| listed.version == number)),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.client.timeout
    }

    pub fn commit_handler(&self) -> ExternalManifestCommitHandler {
        let store =
            LanceNamespaceExternalManifestStore::new(self.client.namespace.clone(), self.id.clone(), self.root.clone());
        ExternalManifestCommitHandler { external_manifest_store: Arc::new(store) }
    }
}

/// Vended credentials, on top of the catalog's own storage options.
struct Renewal {
    id: String,
    client: Client,
    table: Vec<String>,
    base: StorageOptions,
}

#[async_trait]
impl Vendor for Renewal {
    fn id(&self) -> &str {
        &self.id
    }

    async fn renew(&self) -> Result<StorageOptions> {
        let request =
            DescribeTableRequest { id: Some(self.table.clone()), vend_credentials: Some(true), ..Default::default() };
        let reply = self.client.ask(self.client.namespace.describe_table(request)).await?;
        Ok(overlay(&self.base, reply.storage_options.unwrap_or_default()))
    }
}

/// `aws_region` and `region` are one key, so a vended one replaces either.
fn overlay(base: &StorageOptions, vended: HashMap<String, String>) -> StorageOptions {
    let plain = |key: &str| key.trim_start_matches("aws_").to_string();
    let replaced: HashSet<_> = vended.keys().map(|key| plain(key)).collect();
    base.clone().into_iter().filter(|(key, _)| !replaced.contains(&plain(key))).chain(vended).collect()
}

/// A catalog that a REST namespace keeps.
pub struct Rest {
    /// Keeps its credentials from any other catalog, even one that had the same name and address.
    instance: uuid::Uuid,
    options: RestOptions,
    client: std::sync::OnceLock<Client>,
    storage_options: StorageOptions,
    storage: Arc<Storage>,
}

impl Rest {
    pub fn new(options: RestOptions, storage_options: StorageOptions, storage: Arc<Storage>) -> Self {
        Self { instance: uuid::Uuid::new_v4(), options, client: Default::default(), storage_options, storage }
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| {
            let builder =
                RestNamespaceBuilder::new(self.options.uri.trim_end_matches('/')).delimiter(&self.options.delimiter);
            let namespace = Arc::new(builder.headers(self.options.headers.clone().into_iter().collect()).build());
            Client { namespace, timeout: self.options.timeout }
        })
    }

    /// None if a part would read as several levels, or as a step in the request's path.
    fn id(&self, database: &str, table: Option<&str>) -> Option<Vec<String>> {
        let RestOptions { parent, delimiter, root_database, .. } = &self.options;
        let own: Vec<_> = database.split('.').filter(|_| database != root_database).chain(table).collect();
        let is_plain = |part: &&str| {
            !part.trim_matches('.').is_empty() && !part.contains(delimiter.as_str()) && !part.contains(['/', '\\'])
        };
        let parent = parent.iter().flat_map(|parent| parent.split(delimiter.as_str()));
        own.iter().all(is_plain).then(|| parent.chain(own).map(String::from).collect())
    }

    fn new_id(&self, database: &str, table: Option<&str>) -> Result<Option<Vec<String>>> {
        self.id(database, table).map(Some).ok_or_else(|| Error::invalid("the name holds the namespace's delimiter"))
    }

    /// Some servers list whole ids, and not the names within `parent`.
    fn own_name(&self, parent: Option<&[String]>, listed: String) -> String {
        let delimiter = &self.options.delimiter;
        let prefix: String = parent.into_iter().flatten().flat_map(|level| [level.as_str(), delimiter]).collect();
        listed.strip_prefix(&prefix).unwrap_or(&listed).into()
    }

    async fn children(&self, database: &str) -> Result<Vec<String>> {
        let client = self.client();
        let id = &self.id(database, None);
        let page = |page_token| async move {
            let request = ListNamespacesRequest { id: id.clone(), page_token, ..Default::default() };
            client.namespace.list_namespaces(request).await.map(|reply| (reply.namespaces, reply.page_token))
        };
        let names = match client.pages(page).await {
            Err(error) if error.kind() == Kind::NotSupported => Vec::new(),
            names => if_present(names)?.unwrap_or_default(),
        };
        let is_root = database == self.options.root_database;
        let full = names
            .into_iter()
            .map(|name| self.own_name(id.as_deref(), name))
            .filter(|name| !name.contains('.'))
            .map(|name| if is_root { name } else { format!("{database}.{name}") });
        Ok(full.filter(|name| *name != self.options.root_database && self.id(name, None).is_some()).collect())
    }

    async fn open(&self, name: &TableName, id: Vec<String>, reply: DescribeTableResponse) -> Result<Table> {
        let unusable =
            |problem| Error::new(Kind::FailedPrecondition, format!("the namespace gives {} {problem}", name.short()));
        let parse = |text: Option<&String>| {
            text.filter(|text| !text.is_empty()).map(|text| Location::parse(text, "/".as_ref())).transpose()
        };
        let is_managed = reply.managed_versioning == Some(true);
        let location = match (parse(reply.location.as_ref())?, parse(reply.table_uri.as_ref())?) {
            (Some(location), Some(uri)) if is_managed && location != uri => {
                return Err(unusable("a location that differs from its table_uri"));
            }
            (Some(location), None) => location,
            (location, Some(uri)) if location.is_some() || !is_managed => uri,
            _ => return Err(unusable("no location")),
        };
        let client = self.client().clone();
        let vended = reply.storage_options.unwrap_or_default();
        let renewal = vended.keys().any(|key| is_credential(key)).then(|| {
            let client = client.clone();
            let table = id.clone();
            let base = self.storage_options.clone();
            Arc::new(Renewal { id: format!("{}{table:?}", self.instance), client, table, base }) as Arc<dyn Vendor>
        });
        let place = self.storage.open(&location, &overlay(&self.storage_options, vended), renewal).await?;
        Ok(Table {
            name: name.clone(),
            managed: is_managed.then(|| ManagedVersions { client, id, root: place.path.clone() }),
            place,
            kind: super::TableKind::Rest,
            fence: None,
            only_declared: reply.is_only_declared == Some(true),
        })
    }
}

#[async_trait]
impl Backend for Rest {
    fn default_database(&self) -> &str {
        &self.options.root_database
    }

    async fn databases(&self) -> Result<Databases> {
        let root = &self.options.root_database;
        let mut found = Databases { names: vec![root.clone()], failure: None };
        let mut level = self.children(root).await?;
        for _ in 1..DEEPEST_DATABASE {
            found.names.extend(level.iter().cloned());
            let parents = futures::stream::iter(std::mem::take(&mut level));
            let mut lists = parents.map(|parent| async move { self.children(&parent).await }).buffered(8);
            while let Some(children) = lists.next().await {
                match children {
                    Ok(children) => level.extend(children),
                    Err(error) if error.kind().is_passing() => found.failure = Some(error),
                    // A server may deny one namespace, or refuse the levels that it does not have.
                    Err(_) => {}
                }
            }
        }
        found.names.extend(level);
        Ok(found)
    }

    async fn tables(&self, database: &str) -> Result<Option<Vec<String>>> {
        let (client, id @ Some(_)) = (self.client(), &self.id(database, None)) else { return Ok(None) };
        let page = |page_token| async move {
            let request = ListTablesRequest { id: id.clone(), page_token, ..Default::default() };
            client.namespace.list_tables(request).await.map(|reply| (reply.tables, reply.page_token))
        };
        let names = if_present(client.pages(page).await)?;
        Ok(names.map(|names| names.into_iter().map(|name| self.own_name(id.as_deref(), name)).collect()))
    }

    async fn locate(&self, name: &TableName) -> Result<Option<Table>> {
        let Some(id) = self.id(&name.database, Some(&name.table)) else { return Ok(None) };
        let request = DescribeTableRequest {
            id: Some(id.clone()),
            with_table_uri: Some(true),
            check_declared: Some(true),
            vend_credentials: Some(true),
            ..Default::default()
        };
        let client = self.client();
        let Some(reply) = if_present(client.ask(client.namespace.describe_table(request)).await)? else {
            return Ok(None);
        };
        self.open(name, id, reply).await.map(Some)
    }

    async fn declare(&self, name: &TableName) -> Result<Table> {
        check_new_name("table", &name.table)?;
        let client = self.client();
        let id = self.new_id(&name.database, Some(&name.table))?;
        let request = DeclareTableRequest { id: id.clone(), vend_credentials: Some(true), ..Default::default() };
        let DeclareTableResponse { location, storage_options, managed_versioning, .. } =
            client.ask(client.namespace.declare_table(request)).await?;
        let reply = DescribeTableResponse {
            location,
            storage_options,
            managed_versioning,
            is_only_declared: Some(true),
            ..Default::default()
        };
        self.open(name, id.unwrap_or_default(), reply).await
    }

    async fn abandon(&self, table: &Table) {
        if self.locate(&table.name).await.is_ok_and(|found| found.is_some_and(|table| table.only_declared)) {
            drop(self.drop_table(table, true).await);
        }
    }

    async fn drop_table(&self, table: &Table, _: bool) -> Result<()> {
        let client = self.client();
        let id = self.new_id(&table.name.database, Some(&table.name.table))?;
        client.tell(client.namespace.drop_table(DropTableRequest { id, ..Default::default() })).await
    }

    async fn create_database(&self, database: &str) -> Result<()> {
        database.split('.').try_for_each(|level| check_new_name("database", level))?;
        let client = self.client();
        let id = self.new_id(database, None)?;
        client.tell(client.namespace.create_namespace(CreateNamespaceRequest { id, ..Default::default() })).await
    }

    async fn drop_database(&self, database: &str) -> Result<()> {
        let client = self.client();
        let id = self.new_id(database, None)?;
        client.tell(client.namespace.drop_namespace(DropNamespaceRequest { id, ..Default::default() })).await
    }
}
