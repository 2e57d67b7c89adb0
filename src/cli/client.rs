//! A Flight SQL client for `lancegate sql`.

use std::path::Path;

use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{FlightDescriptor, HandshakeRequest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::TryStreamExt;
use prost::Message;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Response, Status};

use crate::error::{Error, Result};

/// The shell's connection to a server.
#[derive(Clone)]
pub struct Client {
    service: FlightServiceClient<Channel>,
    /// The server hands back a new one when a setting changes.
    authorization: Option<String>,
}

/// The server's own message, which already holds the error's name.
pub fn failure(error: impl Into<FlightError>) -> Error {
    Error::invalid(match error.into() {
        FlightError::Tonic(status) => status.message().to_string(),
        other => other.to_string(),
    })
}

impl Client {
    pub async fn connect(uri: &str, ca_file: Option<&Path>, token: Option<String>) -> Result<Self> {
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

    pub async fn log_in(&mut self, user: &str, password: &str) -> Result<()> {
        self.authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        let response =
            self.service.handshake(self.request(futures::stream::iter([HandshakeRequest::default()]))?).await;
        self.adopt(response).map(drop)
    }

    /// The result's schema and rows, and whether it only reports a change.
    pub async fn run(&mut self, sql: &str) -> Result<(arrow::datatypes::Schema, FlightRecordBatchStream, bool)> {
        let command = CommandStatementQuery { query: sql.into(), transaction_id: None }.as_any().encode_to_vec();
        let response = self.service.get_flight_info(self.request(FlightDescriptor::new_cmd(command))?).await;
        let info = self.adopt(response)?;
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone()).unwrap_or_default();
        let data = self.service.do_get(self.request(ticket)?).await.map_err(failure)?.into_inner();
        let is_change = info.total_records >= 0;
        Ok((info.try_decode_schema()?, FlightRecordBatchStream::new_from_flight_data(data.err_into()), is_change))
    }
}
