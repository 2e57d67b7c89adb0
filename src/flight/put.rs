//! DoPut: binding parameters, updates, and bulk ingest.

use arrow::compute::concat_batches;
use arrow_flight::sql::{
    Command, CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult, TableExistsOption,
    TableNotExistOption,
};
use arrow_flight::{FlightData, PutResult};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::Streaming;

use super::Flight;
use super::command::Asked;
use super::decode::{read_ahead, upload};
use super::session::Session;
use super::status::from_transport;
use super::tickets::Prepared;
use crate::clock::Budget;
use crate::engine::{Executed, Ingest, IngestMode, Parameters};
use crate::error::{Error, Kind, Result};
use crate::model::Name;
use crate::model::ipc::Upload;
use crate::model::types::batch_bytes;

type Received = futures::stream::BoxStream<'static, Result<FlightData>>;

fn ingest_request(command: CommandStatementIngest) -> Result<Ingest> {
    if command.temporary {
        return Err(Error::unsupported(
            "temporary tables are not supported; to upsert a frame, ingest it with the option on_conflict = update",
        ));
    }
    let options = command.table_definition_options.unwrap_or_default();
    let given = |name: Option<String>| name.filter(|name| !name.is_empty()).map(Name::loose);
    Ok(Ingest {
        catalog: given(command.catalog),
        database: given(command.schema),
        table: Name::loose(command.table),
        create_if_missing: options.if_not_exist() != TableNotExistOption::Fail,
        if_exists: match options.if_exists() {
            TableExistsOption::Append => IngestMode::Append,
            TableExistsOption::Replace => IngestMode::Replace,
            TableExistsOption::Fail | TableExistsOption::Unspecified => IngestMode::Fail,
        },
        options: command.options.into_iter().map(|(key, value)| (key, value.into())).collect(),
    })
}

impl Flight {
    /// What the first message asks for, and all the messages.
    pub(super) async fn opened(&self, mut data: Streaming<FlightData>) -> Result<(Asked, Received)> {
        let read = async { data.message().await.map_err(|status| from_transport(&status)) };
        let first = self.patience().run(read).await?.ok_or_else(|| {
            Error::invalid("the client sent nothing; for an empty table send one batch of no rows, or use CREATE TABLE")
        })?;
        let descriptor = first.flight_descriptor.as_ref();
        let asked =
            Asked::from_descriptor(descriptor.ok_or_else(|| Error::invalid("the first message needs a descriptor"))?)?;
        Ok((asked, futures::stream::iter([Ok(first)]).chain(data).map_err(|status| from_transport(&status)).boxed()))
    }

    /// Until the engine has the call, nothing else bounds a client that sends nothing.
    fn patience(&self) -> Budget {
        Budget::new(self.options.stalled_client_timeout, "limits.stalled_client_timeout")
    }

    pub(super) async fn put(&self, session: &Session, data: Streaming<FlightData>) -> Result<PutResult> {
        let patience = self.patience();
        let (asked, data) = self.opened(data).await?;
        let count = match asked {
            Asked::Command(Command::CommandPreparedStatementQuery(command)) => {
                let prepared = self.prepared(&command.prepared_statement_handle)?;
                let handle = patience.run(self.bind(prepared, upload(data, self.options).await?)).await?;
                return Ok(PutResult {
                    app_metadata: DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) }
                        .encode_to_vec()
                        .into(),
                });
            }
            Asked::Command(Command::CommandStatementUpdate(command)) => {
                self.update(session, &command.query, Parameters::none()).await?
            }
            Asked::Command(Command::CommandPreparedStatementUpdate(command)) => {
                let prepared = self.prepared(&command.prepared_statement_handle)?;
                let sent = upload(data, self.options).await?.filter(|upload| !upload.schema.fields().is_empty());
                self.update(
                    session,
                    &prepared.text,
                    sent.map_or_else(|| prepared.parameters(), |upload| Parameters::streamed(upload.batches)),
                )
                .await?
            }
            Asked::Command(Command::CommandStatementIngest(command)) => {
                let Upload { schema, batches } =
                    upload(data, self.options).await?.ok_or_else(|| Error::invalid("an ingest needs a schema"))?;
                self.engine.ingest(&session.call, ingest_request(command)?, schema, read_ahead(batches)).await?
            }
            _ => {
                return Err(Error::unsupported(
                    "DoPut takes a Flight SQL update, an ingest, or a prepared statement's parameters",
                ));
            }
        };
        Ok(PutResult { app_metadata: DoPutUpdateResult { record_count: count as i64 }.encode_to_vec().into() })
    }

    /// A handle that holds these parameters in place of any earlier ones.
    async fn bind(&self, prepared: Prepared, upload: Option<Upload>) -> Result<bytes::Bytes> {
        let Some(Upload { schema, mut batches }) = upload else {
            return self.handle(Prepared { parameters: None, ..prepared });
        };
        let mut all = Vec::new();
        let mut bytes = 0;
        while let Some(batch) = batches.try_next().await? {
            bytes += batch_bytes(&batch) + batch.num_rows() + 64;
            if bytes > self.options.message_in_bytes {
                return Err(Error::new(
                    Kind::LimitExceeded,
                    "the bound parameters are over limits.message_in_bytes; run many rows as an update",
                ));
            }
            all.push(batch);
        }
        self.handle(Prepared { parameters: Some(concat_batches(&schema, &all)?), ..prepared })
    }

    async fn update(&self, session: &Session, text: &str, parameters: Parameters) -> Result<u64> {
        if session.is_go_driver && self.engine.changes_settings(text) {
            return Err(Error::unsupported(
                "this driver would lose a setting that is sent as an update; use execute(), or a request header",
            ));
        }
        match self.engine.execute(&session.call, text, parameters, 1).await? {
            Executed::Done(done) => session.change(done.settings).map(|()| done.count),
            Executed::Read(pinned) if pinned.is_endless => {
                Err(Error::invalid("a subscription has no end to count up to; send it as a query"))
            }
            // A read that is sent as an update still runs, and counts its rows.
            Executed::Read(pinned) => {
                let mut total = 0;
                for read in pinned.reads {
                    let rows = self.engine.fetch(&session.call, read).await?;
                    let counted =
                        rows.batches.try_fold(0, |count, batch| async move { Ok(count + batch.num_rows() as u64) });
                    let count = rows.activity.budget.run(counted).await;
                    rows.activity.add_rows(*count.as_ref().unwrap_or(&0)).end(count.as_ref().map(drop));
                    total += count?;
                }
                Ok(total)
            }
        }
    }
}
