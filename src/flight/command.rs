//! Reads what a descriptor asks for.

use arrow_flight::FlightDescriptor;
use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::sql::{Any, Command, ProstMessageExt};
use prost::Message;

use crate::error::{Error, Result};

/// What a descriptor or a ticket holds.
pub enum Asked {
    /// From a client with no Flight SQL layer.
    Plain(String),
    Command(Command),
}

pub fn no_transactions() -> Error {
    Error::unsupported("transactions are not supported: each statement is one atomic change; turn autocommit on")
}

/// Reads the whole table that these parts name. They are quoted, so they stay names.
pub fn select_all<S: AsRef<str>>(parts: &[S]) -> String {
    let quoted: Vec<_> = parts.iter().map(|part| crate::model::quoted_name(part.as_ref())).collect();
    format!("SELECT * FROM {}", quoted.join("."))
}

impl Asked {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Some(any) = Any::decode(bytes).ok().filter(|any| any.type_url.starts_with("type.googleapis.com/")) else {
            let text = std::str::from_utf8(bytes).map_err(|_| {
                Error::invalid("this is neither a Flight SQL command, a ticket of this server, nor SQL in UTF-8")
            });
            return text.map(|text| Self::Plain(text.into()));
        };
        let command = Command::try_from(any).map_err(|_| Error::invalid("the Flight SQL command is damaged"))?;
        let transaction = match &command {
            Command::CommandStatementQuery(query) => &query.transaction_id,
            Command::CommandStatementUpdate(update) => &update.transaction_id,
            Command::CommandStatementIngest(ingest) => &ingest.transaction_id,
            _ => &None,
        };
        if transaction.as_ref().is_some_and(|id| !id.is_empty()) {
            Err(no_transactions())
        } else {
            Ok(Self::Command(command))
        }
    }

    pub fn from_descriptor(descriptor: &FlightDescriptor) -> Result<Self> {
        match descriptor.r#type() {
            DescriptorType::Path if !descriptor.path.is_empty() => Ok(Self::Plain(select_all(&descriptor.path))),
            _ => Self::from_bytes(&descriptor.cmd),
        }
    }
}

pub fn unpack<M: ProstMessageExt>(body: &[u8]) -> Result<M> {
    Any::decode(body).ok().and_then(|any| any.unpack().ok()?).ok_or_else(damaged_body)
}

pub fn damaged_body() -> Error {
    Error::invalid("the action's body is damaged")
}
