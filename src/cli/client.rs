//! A Flight SQL client for `lancegate sql` and `lancegate load`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementIngest, CommandStatementQuery, DoPutUpdateResult, ProstMessageExt};
use arrow_flight::{FlightData, FlightDescriptor, HandshakeRequest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Runtime;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Response, Status};

use crate::error::{Error, Kind, Result};
use crate::model::Batches;

/// The flags that say where the server is, and who calls it.
#[derive(clap::Args)]
pub struct Address {
    #[arg(long, env = "LANCEGATE_URI", default_value = "grpc://127.0.0.1:50051")]
    uri: String,
    /// A bearer token
    #[arg(long, value_name = "JWT", env = "LANCEGATE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Log in, with the password from LANCEGATE_PASSWORD or the terminal
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Trust this authority's certificates
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Address {
    /// The client, and the runtime that it works on.
    pub fn connect(self) -> Result<(Client, Runtime)> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut client = runtime.block_on(Client::connect(&self.uri, self.ca_file.as_deref(), self.token))?;
        if let Some(user) = &self.user {
            let password = std::env::var("LANCEGATE_PASSWORD").or_else(|_| rpassword::prompt_password("Password: "));
            let password = password
                .map_err(|_| Error::invalid("--user needs a password: set LANCEGATE_PASSWORD, or use a terminal"))?;
            runtime.block_on(client.log_in(user, &password))?;
        }
        Ok((client, runtime))
    }
}

/// What a statement gives.
pub struct Answer {
    pub schema: Schema,
    pub batches: FlightRecordBatchStream,
    /// How many rows it has changed. None for a read.
    pub changed: Option<u64>,
}

/// A connection to a server.
#[derive(Clone)]
pub struct Client {
    service: FlightServiceClient<Channel>,
    /// The server hands back a new one when a setting changes.
    authorization: Option<String>,
}

/// The server's own message, which already holds the error's name.
pub fn failure(error: impl Into<FlightError>) -> Error {
    match error.into() {
        FlightError::Tonic(status) if status.code() == Code::NotFound => Error::new(Kind::NotFound, status.message()),
        FlightError::Tonic(status) => Error::invalid(status.message()),
        other => Error::invalid(other.to_string()),
    }
}

impl Client {
    async fn connect(uri: &str, ca_file: Option<&Path>, token: Option<String>) -> Result<Self> {
        let (scheme, address) = uri.split_once("://").unwrap_or(("grpc", uri));
        let is_tls = matches!(scheme, "grpc+tls" | "https");
        let unreachable = |error: tonic::transport::Error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Error::invalid(format!(
                "cannot connect to {uri}: {}",
                causes.last().map(ToString::to_string).unwrap_or_default()
            ))
        };
        let mut endpoint = Endpoint::from_shared(format!("{}://{address}", if is_tls { "https" } else { "http" }))
            .map_err(unreachable)?;
        if is_tls {
            let trusted = ca_file.map(crate::model::text::read_text).transpose()?.map(Certificate::from_pem);
            let config = trusted.map_or_else(
                || ClientTlsConfig::new().with_native_roots(),
                |authority| ClientTlsConfig::new().ca_certificate(authority),
            );
            endpoint = endpoint.tls_config(config).map_err(unreachable)?;
        }
        let channel = endpoint
            .connect_timeout(std::time::Duration::from_secs(10))
            .http2_adaptive_window(true)
            .connect()
            .await
            .map_err(unreachable)?;
        let service = FlightServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        Ok(Self { service, authorization: token.map(|token| format!("Bearer {}", token.trim())) })
    }

    fn request<T>(&self, message: T) -> Result<Request<T>> {
        let mut request = Request::new(message);
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert(
                "authorization",
                value.parse().map_err(|_| Error::invalid("the token has characters that no token has"))?,
            );
        }
        Ok(request)
    }

    fn adopt<T>(&mut self, response: std::result::Result<Response<T>, Status>) -> Result<T> {
        let response = response.map_err(failure)?;
        let renewed = response.metadata().get("authorization").and_then(|value| value.to_str().ok());
        self.authorization = renewed.map(String::from).or(self.authorization.take());
        Ok(response.into_inner())
    }

    async fn log_in(&mut self, user: &str, password: &str) -> Result<()> {
        self.authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        let response =
            self.service.handshake(self.request(futures::stream::iter([HandshakeRequest::default()]))?).await;
        self.adopt(response).map(drop)
    }

    pub async fn run(&mut self, sql: &str) -> Result<Answer> {
        let command = CommandStatementQuery { query: sql.into(), transaction_id: None }.as_any().encode_to_vec();
        let response = self.service.get_flight_info(self.request(FlightDescriptor::new_cmd(command))?).await;
        let info = self.adopt(response)?;
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone()).unwrap_or_default();
        let data = self.service.do_get(self.request(ticket)?).await.map_err(failure)?.into_inner();
        Ok(Answer {
            changed: info.total_records.try_into().ok(),
            schema: info.try_decode_schema()?,
            batches: FlightRecordBatchStream::new_from_flight_data(data.err_into()),
        })
    }

    /// For a small result.
    pub async fn fetch_all(&mut self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.run(sql).await?.batches.try_collect().await.map_err(failure)
    }

    /// Returns the number of rows. If `rows` fail, none is committed.
    pub async fn ingest(&mut self, command: CommandStatementIngest, schema: SchemaRef, rows: Batches) -> Result<u64> {
        let own_error = Arc::new(Mutex::new(None));
        let failed = own_error.clone();
        let rows = rows.inspect_err(move |error| *failed.lock() = Some(error.clone()));
        let messages = FlightDataEncoderBuilder::new()
            .with_flight_descriptor(Some(FlightDescriptor::new_cmd(command.as_any().encode_to_vec())))
            .with_schema(schema)
            .build(rows.map_err(|error| FlightError::ExternalError(error.into())));
        // A stream of requests can only end, which would commit. A message that is no batch fails the ingest.
        let messages = messages.map(|message| message.unwrap_or_else(|_| FlightData::new().with_data_header("broken")));
        let request = self.request(messages)?;
        let answer = async { self.service.do_put(request).await?.into_inner().message().await }.await;
        if let Some(error) = own_error.lock().take() {
            return Err(error);
        }
        let result = answer.map_err(failure)?.ok_or_else(|| Error::invalid("the server did not say what it loaded"))?;
        Ok(DoPutUpdateResult::decode(result.app_metadata).map_err(Error::internal)?.record_count as u64)
    }
}
