//! Doris's property names, as `CREATE CATALOG` and `s3()` take them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CatalogOptions, CatalogSource, RestOptions};
use crate::error::{Error, Result};
use crate::model::Arguments;
use crate::storage::{BUCKET_IN_HOST, Location, StorageOptions};

pub fn s3_options(arguments: &mut Arguments) -> Result<StorageOptions> {
    let mut options = StorageOptions::new();
    for (property, key) in [
        ("s3.endpoint", "aws_endpoint"),
        ("s3.region", "aws_region"),
        ("s3.access_key", "aws_access_key_id"),
        ("s3.secret_key", "aws_secret_access_key"),
        ("s3.session_token", "aws_session_token"),
    ] {
        options.extend(arguments.text(property)?.map(|value| (key.to_string(), value)));
    }
    if let Some(endpoint) = options.get_mut("aws_endpoint").filter(|endpoint| !endpoint.contains("://")) {
        endpoint.insert_str(0, "https://");
    }
    if options.contains_key("aws_access_key_id") != options.contains_key("aws_secret_access_key") {
        return Err(arguments.error("give both 's3.access_key' and 's3.secret_key', or neither"));
    }
    if options.get("aws_region").is_some_and(|region| !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')) {
        return Err(arguments.error("'s3.region' is not a region's name"));
    }
    if arguments.flag("use_path_style")? == Some(false) {
        let key =
            if options.contains_key("aws_endpoint") { BUCKET_IN_HOST } else { "aws_virtual_hosted_style_request" };
        options.insert(key.into(), "true".into());
    }
    Ok(options)
}

pub fn source_from_properties(name: &str, mut arguments: Arguments) -> Result<CatalogOptions> {
    let args = &mut arguments;
    args.choice("type", &[("lance", ())])?;
    let is_rest = args.choice("lance.catalog.type", &[("filesystem", false), ("rest", true)])?.unwrap_or(false);
    let source =
        if is_rest { CatalogSource::Rest(rest_options(args)?) } else { CatalogSource::Folder(warehouse(args)?) };
    let options = CatalogOptions {
        name: name.into(),
        source,
        storage: s3_options(args)?,
        read_only: args.flag("read_only")?.unwrap_or(false),
    };
    arguments.finish().map(|()| options)
}

fn warehouse(args: &mut Arguments) -> Result<Location> {
    let text = args.required_text("warehouse")?;
    let location = Location::parse(&text, "/".as_ref())?;
    // A relative path would mean something else on each replica.
    if location.is_store() && (text.starts_with('/') || text.contains(":/")) {
        Ok(location)
    } else {
        Err(args.error("'warehouse' must be an absolute path, or an s3://, gs:// or az:// URI"))
    }
}

fn rest_options(args: &mut Arguments) -> Result<RestOptions> {
    let uri = args.required_text("lance.rest.uri")?;
    let security = args.choice(
        "lance.rest.security.type",
        &[("none", "none"), ("bearer", "bearer"), ("api_key", "api_key"), ("api-key", "api_key")],
    )?;
    let token = args.text("lance.rest.bearer-token")?;
    let key = args.text("lance.rest.api-key")?;
    let given = token.as_ref().and(Some("bearer")).or(key.as_ref().and(Some("api_key"))).unwrap_or("none");
    if security.is_some_and(|security| security != given) {
        return Err(args.error("'lance.rest.security.type' does not fit: bearer needs 'lance.rest.bearer-token', api_key needs 'lance.rest.api-key', and none takes neither"));
    }
    let mut options = RestOptions::new(uri, token, key, args.prefixed("lance.rest.header.").into_iter().collect())?;
    options.parent = args.text("lance.namespace.parent")?;
    options.delimiter =
        args.text("lance.namespace.delimiter")?.filter(|text| !text.is_empty()).unwrap_or(options.delimiter);
    options.root_database = args.text("lance.namespace.root_database")?.unwrap_or(options.root_database);
    Ok(options)
}

impl RestOptions {
    pub fn new(
        uri: String,
        token: Option<String>,
        key: Option<String>,
        mut headers: BTreeMap<String, String>,
    ) -> Result<Self> {
        if !url::Url::parse(&uri).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::invalid("a namespace's uri must begin with http:// or https://"));
        }
        if token.is_some() && key.is_some() {
            return Err(Error::invalid("a namespace takes a bearer_token or an api_key, not both"));
        }
        headers.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        headers.extend(key.map(|key| ("x-api-key".into(), key)));
        let is_valid = |(name, value): (&String, &String)| {
            http::HeaderName::from_bytes(name.as_bytes()).is_ok() && http::HeaderValue::from_str(value).is_ok()
        };
        if !headers.iter().all(is_valid) {
            return Err(Error::invalid(
                "a header or credential of the namespace has characters that HTTP does not allow",
            ));
        }
        let timeout = Duration::from_secs(30);
        Ok(Self { uri, headers, parent: None, delimiter: "$".into(), root_database: "default".into(), timeout })
    }
}

/// The HTTP servers that a catalog names.
pub(super) fn servers_of(catalog: &CatalogOptions) -> impl Iterator<Item = Result<Location>> {
    let namespace = if let CatalogSource::Rest(rest) = &catalog.source { Some(&rest.uri) } else { None };
    let endpoints = catalog.storage.iter().filter(|(key, _)| key.contains("endpoint")).map(|(_, value)| value);
    namespace.into_iter().chain(endpoints).map(|uri| Location::parse(uri, "/".as_ref()))
}
