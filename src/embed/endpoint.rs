//! One endpoint with OpenAI's embeddings API: its batches, its retries and its errors.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::error::{Error, Kind, Result};

/// The API takes 300,000 tokens in a request, and a token has at least one byte.
const MOST_REQUEST_BYTES: usize = 300_000;
/// For each number of an answer, which some servers print on a line of its own.
const MOST_NUMBER_BYTES: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// The keys of `[models.NAME]`.
#[derive(Clone)]
pub struct ModelOptions {
    pub url: url::Url,
    pub model: String,
    pub api_key: Option<String>,
    pub dimensions: usize,
    pub batch_size: usize,
    pub running: usize,
    pub retries: usize,
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    index: usize,
    embedding: Vec<f32>,
}

/// One request's error. Only one of the kind [`Kind::Model`] may pass.
struct Failure {
    error: Error,
    retry_after: Duration,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

/// `Retry-After` has seconds or a date.
fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let text = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok(),
    }
}

/// A model, and this replica's connection to it.
pub struct Endpoint {
    name: String,
    pub options: ModelOptions,
    client: reqwest::Client,
    turns: Semaphore,
    /// Set once the model has given vectors of another length without being told.
    needs_dimensions: AtomicBool,
}

impl Endpoint {
    pub fn new(name: &str, options: ModelOptions) -> Result<Self> {
        // A redirect would take users' text to an address that the operator did not name.
        let client = reqwest::Client::builder().timeout(options.timeout).redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            name: name.into(),
            client: client.build().map_err(Error::internal)?,
            turns: Semaphore::new(options.running),
            needs_dimensions: false.into(),
            options,
        })
    }

    fn error(&self, kind: Kind, problem: impl std::fmt::Display) -> Error {
        Error::new(kind, format!("the model '{}' {problem}", self.name))
    }

    /// What the endpoint says is passed on only if it is about the caller's text. Else it may quote the key.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        let said = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let said = &said["error"];
        match status.as_u16() {
            _ if said["code"] == "insufficient_quota" || said["type"] == "insufficient_quota" => {
                self.error(Kind::FailedPrecondition, "has used up its quota")
            }
            408 | 409 | 429 | 500.. => self.error(Kind::Model, format_args!("answered {status}")),
            400 | 413 | 422 => {
                let mut reason = said["message"].as_str().or(said.as_str()).unwrap_or(status.as_str()).to_string();
                if let Some(key) = &self.options.api_key {
                    reason = reason.replace(key, "***");
                }
                self.error(Kind::InvalidArgument, format_args!("refused the request: {reason:.300}"))
            }
            _ => self
                .error(Kind::FailedPrecondition, format_args!("answered {status}; check its url, model and api_key")),
        }
    }

    async fn request(&self, texts: &[String], with_dimensions: bool) -> Result<Vec<Embedding>, Failure> {
        let ModelOptions { url, model, api_key, dimensions, .. } = &self.options;
        let mut body = json!({ "model": model, "input": texts, "encoding_format": "float" });
        if with_dimensions {
            body["dimensions"] = json!(dimensions);
        }
        let mut request = self.client.post(url.clone()).json(&body);
        if let Some(key) = api_key {
            request = request.bearer_auth(key);
        }
        let _turn = self.turns.acquire().await.map_err(Error::internal)?;
        let unanswered = || self.error(Kind::Model, "did not answer");
        let response =
            request.send().await.map_err(|error| unanswered().caused_by(format!("{:?}", error.without_url())))?;
        let (head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
        let most_bytes = (texts.len() * dimensions.max(&8192) + 1024) * MOST_NUMBER_BYTES;
        let body = Limited::new(body, most_bytes).collect().await.map_err(|_| unanswered())?.to_bytes();
        if !head.status.is_success() {
            let retry_after = retry_after(&head.headers).unwrap_or_default();
            return Err(Failure { error: self.refusal(head.status, &body), retry_after });
        }
        let answer = serde_json::from_slice::<Answer>(&body);
        Ok(answer
            .map_err(|_| self.error(Kind::FailedPrecondition, "answered with something other than embeddings"))?
            .data)
    }

    async fn request_until_answered(&self, texts: &[String], with_dimensions: bool) -> Result<Vec<Embedding>> {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).with_jitter();
        (|| self.request(texts, with_dimensions))
            .retry(pauses.with_max_times(self.options.retries))
            .when(|failure| failure.error.kind() == Kind::Model)
            .adjust(|failure, pause| pause.map(|pause| pause.max(failure.retry_after)))
            .await
            .map_err(|failure| failure.error)
    }

    async fn batch(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let dimensions = self.options.dimensions;
        let wrong_length =
            |all: &[Embedding]| all.iter().map(|one| one.embedding.len()).find(|length| *length != dimensions);
        let mut answer = self.request_until_answered(texts, self.needs_dimensions.load(Relaxed)).await?;
        // Some models shorten their vectors when asked to, and others refuse to be asked.
        if let Some(length) = wrong_length(&answer) {
            let wrong =
                self.error(Kind::FailedPrecondition, format_args!("gives {length} dimensions, not {dimensions}"));
            answer = match self.request_until_answered(texts, true).await {
                Err(error) if error.kind() != Kind::InvalidArgument => return Err(error),
                Ok(shortened) if wrong_length(&shortened).is_none() => shortened,
                _ => return Err(wrong),
            };
            self.needs_dimensions.store(true, Relaxed);
        }
        answer.sort_by_key(|one| one.index);
        let are_finite = answer.iter().flat_map(|one| &one.embedding).all(|value| value.is_finite());
        if !are_finite || !answer.iter().map(|one| one.index).eq(0..texts.len()) {
            return Err(self.error(Kind::FailedPrecondition, "did not give one vector of finite numbers for each text"));
        }
        Ok(answer.into_iter().map(|one| one.embedding).collect())
    }

    /// One vector for each text, none of which is empty.
    pub async fn embed(&self, mut texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut batches = Vec::new();
        while !texts.is_empty() {
            let totals = texts.iter().take(self.options.batch_size).scan(0, |bytes, text| {
                *bytes += text.len();
                Some(*bytes)
            });
            let (batch, rest) = texts.split_at(totals.take_while(|bytes| *bytes <= MOST_REQUEST_BYTES).count().max(1));
            batches.push(self.batch(batch));
            texts = rest;
        }
        futures::stream::iter(batches).buffered(self.options.running).try_concat().await
    }
}
