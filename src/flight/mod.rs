//! Flight SQL to engine calls and back. `FlightService` is implemented directly: the crate's SQL trait has no room for
//! plain SQL, GetSchema or session options.

mod actions;
mod command;
mod decode;
mod encode;
#[cfg(test)]
mod encode_tests;
mod endpoints;
mod gate;
mod info;
mod java;
mod lancedb;
mod metadata;
mod pump;
mod put;
mod session;
mod sql_info;
mod status;
mod tickets;

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

pub use gate::Gate;
pub use status::to_status;

use crate::auth::{Authenticator, Vault};
use crate::engine::Engine;
use crate::error::Result;
use session::Session;

/// The limits on messages and streams.
#[derive(Clone, Copy)]
pub struct Options {
    pub message_in_bytes: usize,
    pub message_out_bytes: usize,
    pub stalled_client_timeout: Duration,
    pub keepalive: Duration,
}

/// The Flight SQL service.
#[derive(Clone)]
pub struct Flight {
    pub options: Options,
    pub engine: Arc<Engine>,
    pub authenticator: Arc<Authenticator>,
    pub vault: Arc<Vault>,
    /// All work runs there, so that the threads that serve sockets and health checks stay free.
    pub compute: tokio::runtime::Handle,
}

/// How long a handshake waits for a client that neither sends a message nor ends its side.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(5);

type Reply<T> = std::result::Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, std::result::Result<T, Status>>;

fn messages<T: Send + 'static>(items: Vec<T>) -> Messages<T> {
    futures::stream::iter(items).map(Ok).boxed()
}

/// tonic would copy every batch into a buffer of its own, so the gate sends these frames in its place.
fn as_raw(started: Response<gate::Frames>) -> Response<Messages<FlightData>> {
    let (metadata, body, _) = started.into_parts();
    let mut response = Response::from_parts(metadata, messages(Vec::new()), Default::default());
    response.extensions_mut().insert(gate::RawBody::new(body));
    response
}

impl Flight {
    /// Flight beside the other services, all behind one gate.
    pub fn into_gate(self, others: tonic::service::Routes) -> Gate {
        let most_bytes = self.options.message_in_bytes;
        let authenticator = self.authenticator.clone();
        let service = FlightServiceServer::new(self).max_decoding_message_size(most_bytes);
        Gate { routes: others.add_service(service).prepare(), authenticator }
    }

    /// Runs a call's work as a task of its own: a panic fails only this call, and a dropped call stops it.
    async fn serve<I, O, F>(&self, request: Request<I>, work: impl FnOnce(Self, Arc<Session>, I) -> F) -> Reply<O>
    where
        O: Send + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let session = request
            .extensions()
            .get::<Arc<Session>>()
            .cloned()
            .ok_or_else(|| Status::internal("the call passed no gate"))?;
        let work = Box::pin(work(self.clone(), session.clone(), request.into_inner())).in_current_span();
        let result = AbortOnDropHandle::new(self.compute.spawn(work)).await.unwrap_or_else(|error| Err(error.into()));
        let mut response = Response::new(result.map_err(|error| session.status(&error))?);
        session.write_back(&self.authenticator, response.metadata_mut()).map_err(|error| session.status(&error))?;
        Ok(response)
    }
}

#[tonic::async_trait]
impl FlightService for Flight {
    type HandshakeStream = Messages<HandshakeResponse>;
    type ListFlightsStream = Messages<FlightInfo>;
    type DoGetStream = Messages<FlightData>;
    type DoPutStream = Messages<PutResult>;
    type DoExchangeStream = Messages<FlightData>;
    type DoActionStream = Messages<arrow_flight::Result>;
    type ListActionsStream = Messages<ActionType>;

    /// The gate has checked the password or token. The answer is a token that every replica accepts.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        self.serve(request, |_, session, mut requests| async move {
            session.issue_token();
            // The Go driver stops after one message, and would adopt this token again later, over a newer one.
            let replies = messages(Vec::from_iter((!session.is_go_driver).then(HandshakeResponse::default)));
            // pyarrow hangs or fails if the call ends before it has written its own message.
            let client_spoke = async move { drop(tokio::time::timeout(HANDSHAKE_WAIT, requests.message()).await) };
            Ok(replies.chain(futures::stream::pending().take_until(client_spoke)).boxed())
        })
        .await
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        self.serve(request, |flight, session, criteria| async move {
            flight.flights(&session, criteria).await.map(messages)
        })
        .await
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        self.serve(request, |flight, session, descriptor| async move { flight.info(&session, descriptor).await }).await
    }

    /// Pinning is quick, so the first poll has the whole answer.
    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        let done = |info| PollInfo { info: Some(info), progress: Some(1.0), ..PollInfo::default() };
        self.get_flight_info(request).await.map(|response| response.map(done))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        self.serve(request, |flight, session, descriptor| async move { flight.schema(&session, descriptor).await })
            .await
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        self.serve(request, |flight, session, ticket| async move { flight.get(session, ticket).await })
            .await
            .map(as_raw)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        self.serve(request, |flight, session, data| async move {
            flight.put(&session, data).await.map(|result| messages(vec![result]))
        })
        .await
    }

    async fn do_exchange(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        self.serve(request, |flight, session, data| async move { flight.exchange(session, data).await })
            .await
            .map(as_raw)
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        self.serve(request, |flight, session, action| async move { flight.act(session, action).await }).await
    }

    async fn list_actions(&self, request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        self.serve(request, |_, _, _| async { Ok(messages(actions::described())) }).await
    }
}
