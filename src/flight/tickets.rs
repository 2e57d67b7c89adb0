//! Tickets and prepared handles: versioned, untrusted, and encrypted where they hold storage keys.

use arrow::array::RecordBatch;
use bytes::Bytes;
use prost::Message;

use super::Flight;
use super::session::Session;
use crate::engine::Parameters;
use crate::error::{Error, Result};
use crate::model::pb::statement_text::Text;
use crate::model::{FORMAT_VERSION, ipc, pb};

const PURPOSE: &str = "statement";
/// The key of field 1, which is no character that SQL begins with.
const FIRST_BYTE: u8 = 0x08;

fn check_version(what: &str, version: u32) -> Result<()> {
    match version {
        1..=FORMAT_VERSION => Ok(()),
        _ => Err(Error::invalid(format!(
            "the {what} is damaged, or a newer release made it; execute the statement again"
        ))),
    }
}

/// A prepared statement, with the parameters that were last bound to it.
pub struct Prepared {
    pub text: String,
    pub parameters: Option<RecordBatch>,
    pub holds_secrets: bool,
}

impl Prepared {
    pub fn parameters(&self) -> Parameters {
        Parameters::of(self.parameters.clone())
    }
}

impl Flight {
    /// The parameters are sealed with the text, since a key may be bound too.
    pub(super) fn protect(&self, statement: pb::StatementText, holds_secrets: bool) -> Result<pb::StatementText> {
        if !holds_secrets || !self.vault.is_shared() {
            return Ok(statement);
        }
        Ok(pb::StatementText {
            text: Some(Text::Sealed(self.vault.seal(PURPOSE, &statement.encode_to_vec())?)),
            parameters: Vec::new(),
        })
    }

    pub(super) fn reveal(&self, statement: pb::StatementText) -> Result<pb::StatementText> {
        let Some(Text::Sealed(sealed)) = &statement.text else { return Ok(statement) };
        let opened = self.vault.open(PURPOSE, sealed).and_then(|bytes| pb::StatementText::decode(&bytes[..]).ok());
        opened.ok_or_else(|| Error::invalid("the ticket or handle is damaged, or was made under another auth.secret"))
    }

    pub(super) fn handle(&self, Prepared { text, parameters, holds_secrets }: Prepared) -> Result<Bytes> {
        let parameters = parameters.as_ref().map(ipc::encode).transpose()?.unwrap_or_default();
        let statement = self.protect(pb::StatementText { text: Some(Text::Plain(text)), parameters }, holds_secrets)?;
        Ok(pb::PreparedHandle { format_version: FORMAT_VERSION, statement: Some(statement) }.encode_to_vec().into())
    }

    pub(super) fn prepared(&self, handle: &[u8]) -> Result<Prepared> {
        let handle = pb::PreparedHandle::decode(handle).unwrap_or_default();
        check_version("prepared statement's handle", handle.format_version)?;
        let statement = handle.statement.unwrap_or_default();
        let holds_secrets = matches!(statement.text, Some(Text::Sealed(_)));
        let pb::StatementText { text: Some(Text::Plain(text)), parameters } = self.reveal(statement)? else {
            return Err(Error::invalid("the prepared statement's handle is damaged"));
        };
        Ok(Prepared {
            text,
            parameters: (!parameters.is_empty()).then(|| ipc::decode(&parameters)).transpose()?,
            holds_secrets,
        })
    }
}

pub fn encode(session: &Session, content: pb::ticket::Content) -> Bytes {
    let query_id = session.call.query_id.clone();
    let jdbc_types = session.jdbc_types;
    pb::Ticket { format_version: FORMAT_VERSION, content: Some(content), query_id, jdbc_types }.encode_to_vec().into()
}

/// None for SQL or a metadata command.
pub fn decode(bytes: &[u8]) -> Result<Option<pb::Ticket>> {
    if bytes.first() != Some(&FIRST_BYTE) {
        return Ok(None);
    }
    let ticket = pb::Ticket::decode(bytes).unwrap_or_default();
    check_version("ticket", ticket.format_version).map(|()| Some(ticket))
}
