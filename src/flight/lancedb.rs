//! The `lancedb` client's SQL. It skips GetFlightInfo, so each statement runs in the one call that brings it.

use std::sync::Arc;

use arrow_flight::FlightData;
use arrow_flight::sql::Command;
use prost::Message;
use tonic::Streaming;

use super::Flight;
use super::command::Asked;
use super::decode::upload;
use super::gate::Frames;
use super::session::Session;
use crate::engine::{Executed, Parameters};
use crate::error::{Error, Result};
use crate::model::types::names;

/// The client's own ticket.
#[derive(Message)]
struct Envelope {
    #[prost(bytes, tag = 2)]
    command: Vec<u8>,
}

/// The statement, if the ticket is one of the client's.
pub fn statement_in(ticket: &[u8]) -> Option<String> {
    // The key of field 2, which is no character that SQL begins with.
    ticket.first().filter(|first| **first == 0x12)?;
    match Asked::from_bytes(&Envelope::decode(ticket).ok()?.command) {
        Ok(Asked::Command(Command::CommandStatementQuery(command))) => Some(command.query),
        _ => None,
    }
}

impl Flight {
    pub(super) async fn run_at_once(&self, session: Arc<Session>, text: String, given: Parameters) -> Result<Frames> {
        let rows = match self.engine.execute(&session.call, &self.plain(text)?, given, 1).await? {
            Executed::Read(pinned) => {
                let [read] = pinned.reads.try_into().map_err(|_| Error::invalid("send one row of parameters"))?;
                self.engine.fetch(&session.call, read).await?
            }
            Executed::Done(done) => self.engine.outcome(&session.call, done.result)?,
        };
        self.flight_data(session, rows, false)
    }

    /// A statement with one row of parameters, whose columns have the names of its placeholders.
    pub(super) async fn exchange(&self, session: Arc<Session>, data: Streaming<FlightData>) -> Result<Frames> {
        let refusal = || Error::unsupported("DoExchange takes only a Flight SQL query with its parameters");
        let Ok((Asked::Command(Command::CommandStatementQuery(command)), data)) = self.opened(data).await else {
            return Err(refusal());
        };
        let values = upload(data, self.options).await?.ok_or_else(refusal)?;
        let text = self.engine.numbered(&command.query, &Vec::from_iter(names(&values.schema)))?;
        self.run_at_once(session, text, Parameters::streamed(values.batches)).await
    }
}
