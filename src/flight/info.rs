//! GetFlightInfo, GetSchema and DoGet. Writes happen in the first: some clients never fetch a result.

use std::sync::Arc;

use arrow_flight::sql::Command;
use arrow_flight::{FlightDescriptor, FlightInfo, SchemaResult, Ticket};

use super::command::Asked;
use super::encode::schema_bytes;
use super::endpoints::{advertised, flight_info};
use super::gate::Frames;
use super::session::Session;
use super::{Flight, lancedb, metadata, tickets};
use crate::engine::{Executed, Parameters};
use crate::error::{Error, Result};
use crate::model::pb::ticket::Content;
use crate::model::{ipc, pb};

enum Wanted {
    Statement(String, Option<Parameters>),
    Metadata(Command),
}

impl Flight {
    fn wanted(&self, descriptor: &FlightDescriptor) -> Result<Wanted> {
        Ok(match Asked::from_descriptor(descriptor)? {
            Asked::Plain(text) => Wanted::Statement(self.plain(text)?, None),
            Asked::Command(Command::CommandStatementQuery(query)) => Wanted::Statement(query.query, None),
            Asked::Command(Command::CommandPreparedStatementQuery(query)) => {
                let prepared = self.prepared(&query.prepared_statement_handle)?;
                let parameters = prepared.parameters.is_some().then(|| prepared.parameters());
                Wanted::Statement(prepared.text, parameters)
            }
            Asked::Command(other) => Wanted::Metadata(other),
        })
    }

    pub(super) fn plain(&self, text: String) -> Result<String> {
        if self.engine.changes_settings(&text) {
            Err(Error::unsupported(
                "a client that sends plain SQL keeps no session, so SET and USE would be lost; send the setting as a request header, such as 'time-zone' or 'schema'",
            ))
        } else {
            Ok(text)
        }
    }

    pub(super) async fn info(&self, session: &Session, descriptor: FlightDescriptor) -> Result<FlightInfo> {
        let (text, parameters) = match self.wanted(&descriptor)? {
            Wanted::Statement(text, parameters) => (text, parameters.unwrap_or_else(Parameters::none)),
            Wanted::Metadata(command) => {
                return flight_info(
                    descriptor.clone(),
                    metadata::schema(command)?.as_ref(),
                    vec![descriptor.cmd],
                    None,
                );
            }
        };
        let (schema, contents, rows) =
            match self.engine.execute(&session.call, &text, parameters, session.endpoints).await? {
                Executed::Read(pinned) => {
                    let protect = |read: pb::PinnedRead| {
                        let statement = read
                            .statement
                            .map(|statement| self.protect(statement, pinned.holds_secrets))
                            .transpose()?;
                        Ok(Content::Read(pb::PinnedRead { statement, ..read }))
                    };
                    (pinned.schema, pinned.reads.into_iter().map(protect).collect::<Result<_>>()?, None)
                }
                Executed::Done(done) => {
                    session.change(done.settings)?;
                    (done.result.schema(), vec![Content::Outcome(ipc::encode(&done.result)?)], Some(done.count))
                }
            };
        let tickets = contents.into_iter().map(|content| tickets::encode(session, content)).collect();
        flight_info(descriptor, &advertised(&schema, session.jdbc_types), tickets, rows)
    }

    pub(super) async fn schema(&self, session: &Session, descriptor: FlightDescriptor) -> Result<SchemaResult> {
        let schema = match self.wanted(&descriptor)? {
            Wanted::Statement(text, parameters) => {
                let rows = self.engine.describe(&session.call, &text, parameters).await?.rows;
                advertised(&rows.map_or_else(crate::engine::count_schema, Ok)?, session.jdbc_types)
            }
            Wanted::Metadata(command) => metadata::schema(command)?,
        };
        Ok(SchemaResult { schema: schema_bytes(&schema)? })
    }

    pub(super) async fn get(&self, session: Arc<Session>, Ticket { ticket }: Ticket) -> Result<Frames> {
        if let Some(text) = lancedb::statement_in(&ticket) {
            return self.run_at_once(session, text, Parameters::none()).await;
        }
        let engine = &self.engine;
        let (rows, jdbc_types) = match tickets::decode(&ticket)? {
            Some(pb::Ticket { content: Some(Content::Read(read)), query_id, jdbc_types, .. }) => {
                let statement = read.statement.map(|statement| self.reveal(statement)).transpose()?;
                (engine.fetch(&session.resuming(&query_id), pb::PinnedRead { statement, ..read }).await?, jdbc_types)
            }
            Some(pb::Ticket { content: Some(Content::Outcome(result)), query_id, jdbc_types, .. }) => {
                (engine.outcome(&session.resuming(&query_id), ipc::decode(&result)?)?, jdbc_types)
            }
            Some(_) => return Err(Error::invalid("the ticket is damaged")),
            None => match Asked::from_bytes(&ticket)? {
                Asked::Plain(text) => (
                    engine.query(&session.call, &text).await.or_else(|error| self.plain(text).and(Err(error)))?,
                    session.jdbc_types,
                ),
                Asked::Command(command) => (self.metadata(&session, command).await?, false),
            },
        };
        self.flight_data(session, rows, jdbc_types)
    }
}
