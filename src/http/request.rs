//! What a request says: the names in its path, its options, and its body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::RawPathParams;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::request::Parts;
use http::{HeaderMap, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::io::StreamReader;

use crate::engine::{Errand, Started};
use crate::error::{Error, Kind, Result};
use crate::model::ipc::Upload;
use crate::model::{Name, Path, parse_flag};
use crate::resources;
use crate::sql::{Argument, TableRef};

/// What a call comes to.
pub enum Reply {
    Json(Value),
    Rows(Started),
}

impl Reply {
    pub fn done() -> Self {
        Self::Json(Value::Object(Default::default()))
    }
}

pub fn json_response(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let text = headers.get(name).map(|value| std::str::from_utf8(value.as_bytes()));
    text.transpose().map_err(|_| Error::invalid(format!("the header '{name}' is not UTF-8")))
}

/// The stored names that lead to a column or to a field within one, from Lance's spelling of a path.
pub fn field_path(text: &str) -> Result<Vec<String>> {
    let path = lance_core::datatypes::parse_field_path(text).ok().filter(|path| !path.is_empty());
    path.ok_or_else(|| Error::no_column(text, ""))
}

/// A request's body as it arrives. Clones read the same one.
#[derive(Clone)]
pub struct Received {
    pieces: Arc<Mutex<futures::stream::Fuse<BodyDataStream>>>,
    most_bytes: usize,
    patience: Duration,
}

impl Received {
    pub fn new(body: Body, most_bytes: usize, patience: Duration) -> Self {
        Self { pieces: Arc::new(body.into_data_stream().fuse().into()), most_bytes, patience }
    }

    async fn next(&self) -> Result<Option<Bytes>> {
        let next = async { self.pieces.lock().await.try_next().await };
        match tokio::time::timeout(self.patience, next).await {
            Ok(piece) => piece.map_err(|_| Error::invalid("the request's body broke off")),
            Err(_) => {
                let message =
                    format!("the client sent nothing for limits.stalled_client_timeout ({:?})", self.patience);
                Err(Error::new(Kind::Timeout, message))
            }
        }
    }

    pub async fn drain(&self) {
        while let Ok(Some(_)) = self.next().await {}
    }

    async fn whole(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next().await? {
            if bytes.len() + piece.len() > self.most_bytes {
                let message = format!("the request is over limits.message_in_bytes ({})", self.most_bytes);
                return Err(Error::new(Kind::LimitExceeded, message));
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }
}

/// Which version of its table a call is about. It is part of many bodies.
#[derive(Default, Deserialize)]
pub struct At {
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub version: Option<u64>,
}

/// For a call on the latest version of a branch.
#[derive(Default, Deserialize)]
pub struct OnBranch {
    pub branch: Option<String>,
}

impl From<OnBranch> for At {
    fn from(OnBranch { branch }: OnBranch) -> Self {
        Self { branch, ..Self::default() }
    }
}

/// One request.
pub struct Asked {
    pub head: Parts,
    /// None if they are not UTF-8.
    names: Option<RawPathParams>,
    options: Vec<(String, String)>,
    received: Received,
}

impl Asked {
    pub fn new(head: Parts, names: Option<RawPathParams>, received: Received) -> Self {
        let options =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { head, names, options, received }
    }

    /// Whether it comes from a `lancedb` client, and not from one of the namespace. A few replies differ.
    pub fn is_from_lancedb(&self) -> bool {
        self.head.uri.path().ends_with('/')
    }

    pub fn name(&self, key: &str) -> Option<&str> {
        self.names.iter().flatten().find(|(known, _)| *known == key).map(|(_, name)| name)
    }

    pub fn id(&self) -> &str {
        self.name("id").unwrap_or_default()
    }

    pub fn options(&self, key: &str) -> impl Iterator<Item = &str> {
        self.options.iter().filter(move |(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options(key).next()
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        let parsed = self.option(key).map_or(Some(false), parse_flag);
        parsed.ok_or_else(|| Error::invalid(format!("'{key}' must be true or false")))
    }

    pub fn delimiter(&self) -> &str {
        self.option("delimiter").filter(|delimiter| !delimiter.is_empty()).unwrap_or("$")
    }

    /// Those of the id. The root namespace has none.
    pub fn levels(&self) -> Result<Vec<&str>> {
        if self.id() == self.delimiter() {
            return Ok(Vec::new());
        }
        let levels: Vec<_> = self.id().split(self.delimiter()).collect();
        if levels.contains(&"") {
            Err(Error::invalid("the id has an empty level, or is not UTF-8"))
        } else {
            Ok(levels)
        }
    }

    /// The catalog, the database and the table, each in its stored spelling.
    pub async fn table_path(&self, errand: &Errand) -> Result<Path> {
        let levels = self.levels()?;
        let (table, namespace) = levels.split_last().ok_or_else(|| Error::invalid("the id names no table"))?;
        let mut path = database_path(errand, namespace).await?;
        path.push(Name::exact(*table));
        Ok(path)
    }

    /// A branch may also be named among the options.
    pub async fn table(&self, errand: &Errand, at: impl Into<At>) -> Result<TableRef> {
        let At { branch, tag, version } = at.into();
        Ok(TableRef {
            path: self.table_path(errand).await?,
            branch: branch.as_deref().or(self.option("branch")).map(|name| Argument::Value(name.into())),
            tag: tag.map(|name| Argument::Value(name.into())),
            version: version.map(|number| Argument::Value(number.into())),
            ..TableRef::default()
        })
    }

    /// No body counts as an empty object. Unknown keys are passed over, since clients add some with each release.
    pub async fn json<T: DeserializeOwned>(&self, errand: &Errand) -> Result<T> {
        const QUICK_BYTES: usize = 64 << 10;
        let read = async {
            let bytes = self.received.whole().await?;
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            let parse = || serde_json::from_slice(if text.is_empty() { b"{}" } else { text });
            let parsed = resources::blocking(text.len() > QUICK_BYTES, parse);
            parsed.map_err(|error| Error::invalid(format!("the body is not the JSON that this call takes: {error}")))
        };
        errand.activity.run(read).await
    }

    pub fn has_rows(&self) -> bool {
        self.head
            .headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/vnd.apache.arrow"))
    }

    pub async fn rows(&self, errand: &Errand) -> Result<Upload> {
        let next =
            |received: Received| async move { Ok::<_, Error>(received.next().await?.map(|piece| (piece, received))) };
        let pieces = futures::stream::try_unfold(self.received.clone(), next).map_err(std::io::Error::other);
        errand.activity.run(Upload::read(StreamReader::new(pieces.fuse().boxed()), self.received.most_bytes)).await
    }
}

/// The catalog and the database of a namespace. The root is the default one.
pub async fn database_path(errand: &Errand, levels: &[impl AsRef<str>]) -> Result<Path> {
    let catalog = errand.catalog().await?;
    let joined = levels.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".");
    let database = if levels.is_empty() { catalog.backend.default_database() } else { &joined };
    Ok(vec![Name::exact(&catalog.name), Name::exact(database)])
}

/// One of the specification's words, which it takes in any case and with or without underscores. The first is the default.
pub fn choice<T: Copy>(key: &str, given: Option<&str>, choices: &[(&str, T)]) -> Result<T> {
    let is_given =
        |word: &str| given.is_none_or(|given| given.replace('_', "").eq_ignore_ascii_case(&word.replace('_', "")));
    let found = choices.iter().find(|(word, _)| is_given(word)).map(|(_, value)| *value);
    let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
    found.ok_or_else(|| Error::invalid(format!("'{key}' must be one of {}", words())))
}
