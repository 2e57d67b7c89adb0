//! DoAction: prepared statements, session options, cancelling, and the searches.

use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, ProstMessageExt,
};
use arrow_flight::{Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use prost::Message;
use serde_json::Value;

use super::command::{damaged_body, no_transactions, unpack};
use super::encode::schema_bytes;
use super::endpoints::advertised;
use super::session::Session;
use super::tickets::{self, Prepared};
use super::{Flight, Messages, messages};
use crate::error::{Error, Result, suggestion};
use crate::model::json::Entries;
use crate::model::{SearchKind, Settings, pb};

#[allow(clippy::enum_variant_names)]
mod options {
    include!(concat!(env!("OUT_DIR"), "/arrow.flight.session.rs"));
}
use options::session_option_value::Value as OptionValue;

const ACTIONS: [(&str, &str); 10] = [
    ("CreatePreparedStatement", "Prepares a statement. Flight SQL."),
    ("ClosePreparedStatement", "Closes a prepared statement. Handles hold no state on the server. Flight SQL."),
    ("CancelFlightInfo", "Stops a statement that this replica is running. Flight."),
    ("CancelQuery", "The older form of CancelFlightInfo. Flight SQL."),
    ("SetSessionOptions", "Changes settings, which the client then carries. Flight."),
    ("GetSessionOptions", "Gives every setting with its value. Flight."),
    ("CloseSession", "Resets all settings. Flight."),
    (
        "vector_search",
        "Nearest neighbours. Body: lancegate.v1.VectorSearchRequest, or JSON with its field names. The results, concatenated, are one Arrow IPC stream.",
    ),
    (
        "full_text_search",
        "BM25 text search. Body: lancegate.v1.FullTextSearchRequest, or JSON with its field names. The results, concatenated, are one Arrow IPC stream.",
    ),
    (
        "hybrid_search",
        "Both searches, fused by reciprocal rank. Body: lancegate.v1.HybridSearchRequest, or JSON with its field names. The results, concatenated, are one Arrow IPC stream.",
    ),
];

pub fn described() -> Vec<ActionType> {
    ACTIONS
        .into_iter()
        .map(|(name, description)| ActionType { r#type: name.into(), description: description.into() })
        .collect()
}

fn search_arguments(kind: SearchKind, body: &[u8]) -> Result<Vec<(String, Value)>> {
    fn fields<M: Message + Default + serde::Serialize>(body: &[u8], column: &str) -> Option<Vec<(String, Value)>> {
        let Value::Object(fields) = serde_json::to_value(M::decode(body).ok()?).ok()? else { return None };
        // Protobuf cannot tell an empty list or text from none.
        let is_given = |value: &Value| !value.is_null() && *value != Value::Array(Vec::new()) && value != "";
        let given = fields.into_iter().filter(|(_, value)| is_given(value));
        // One JSON field takes several forms, for which protobuf needs a field each.
        let json_name = |key: String| match key.as_str() {
            "query_matrix" => "query_vector".into(),
            "text_columns" => column.into(),
            _ => key,
        };
        Some(given.map(|(key, value)| (json_name(key), value)).collect())
    }
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let problem = match serde_json::from_slice(text) {
        Ok(Entries(entries)) => return Ok(entries),
        Err(problem) => problem,
    };
    let decoded = match kind {
        SearchKind::Vector => fields::<pb::VectorSearchRequest>(body, "column"),
        SearchKind::Text => fields::<pb::FullTextSearchRequest>(body, "column"),
        SearchKind::Hybrid => fields::<pb::HybridSearchRequest>(body, "text_column"),
    };
    decoded.filter(|_| !text.starts_with(b"{")).ok_or_else(|| {
        Error::invalid(format!("{}: the body is neither its protobuf message nor a JSON object ({problem}); JSON numbers must be finite, with no NaN", kind.name()))
    })
}

fn option_text(value: OptionValue) -> String {
    match value {
        OptionValue::Text(text) => text,
        OptionValue::Flag(flag) => flag.to_string(),
        OptionValue::Integer(number) => number.to_string(),
        OptionValue::Number(number) => number.to_string(),
        OptionValue::List(list) => list.values.join("."),
    }
}

impl Flight {
    async fn prepare(&self, session: &Session, request: ActionCreatePreparedStatementRequest) -> Result<Vec<u8>> {
        if request.transaction_id.is_some_and(|id| !id.is_empty()) {
            return Err(no_transactions());
        }
        let description = self.engine.describe(&session.call, &request.query, None).await?;
        // To JDBC, no columns means an update.
        let rows =
            description.rows.map_or_else(|| Schema::empty().into(), |rows| advertised(&rows, session.jdbc_types));
        let result = ActionCreatePreparedStatementResult {
            prepared_statement_handle: self.handle(Prepared {
                text: request.query,
                parameters: None,
                holds_secrets: description.holds_secrets,
            })?,
            dataset_schema: schema_bytes(&rows)?,
            parameter_schema: schema_bytes(&description.parameters)?,
        };
        Ok(result.as_any().encode_to_vec())
    }

    async fn set_options(&self, session: &Session, request: options::SetSessionOptionsRequest) -> Result<Vec<u8>> {
        use options::option_error::Reason;
        let mut result = options::SetSessionOptionsResult::default();
        let mut wanted = Vec::from_iter(request.session_options);
        // `catalog` before `schema`, which is looked up in it.
        wanted.sort_by(|left, right| left.0.cmp(&right.0));
        for (name, value) in wanted {
            let changes =
                self.engine.setting(&session.current()?, &name, value.value.map(option_text).as_deref()).await;
            if let Err(error) = changes.and_then(|changes| session.change(changes)) {
                // An option's own error has no status, and drivers would call this one an invalid argument.
                if error.kind().is_missing_name() {
                    return Err(error);
                }
                let reason =
                    if Settings::canonical_name(&name).is_ok() { Reason::InvalidValue } else { Reason::InvalidName };
                result.errors.insert(name, options::OptionError { reason: reason.into() });
            }
        }
        Ok(result.encode_to_vec())
    }

    fn cancel(&self, session: &Session, info: Option<FlightInfo>) -> Result<CancelStatus> {
        let mut status = CancelStatus::NotCancellable;
        for ticket in info.ok_or_else(damaged_body)?.endpoint.into_iter().filter_map(|endpoint| endpoint.ticket) {
            if tickets::decode(&ticket.ticket)?
                .is_some_and(|ticket| self.engine.cancel(&session.call, &ticket.query_id))
            {
                status = CancelStatus::Cancelled;
            }
        }
        Ok(status)
    }

    async fn session_action(&self, session: &Session, name: &str, body: &[u8]) -> Result<Vec<u8>> {
        match name {
            "SetSessionOptions" => self.set_options(session, Message::decode(body).map_err(|_| damaged_body())?).await,
            "GetSessionOptions" => {
                let option = |(name, text): (&str, String)| {
                    (name.into(), options::SessionOptionValue { value: Some(OptionValue::Text(text)) })
                };
                Ok(options::GetSessionOptionsResult {
                    session_options: self.engine.settings(&session.call).into_iter().map(option).collect(),
                }
                .encode_to_vec())
            }
            "CloseSession" => {
                session.change(
                    session
                        .call
                        .settings
                        .explicit()
                        .keys()
                        .filter_map(|name| Some((Settings::canonical_name(name).ok()?, None)))
                        .collect(),
                )?;
                Ok(options::CloseSessionResult { status: options::close_session_result::Status::Closed.into() }
                    .encode_to_vec())
            }
            "CancelFlightInfo" => {
                let request = CancelFlightInfoRequest::decode(body).map_err(|_| damaged_body())?;
                Ok(CancelFlightInfoResult::new(self.cancel(session, request.info)?).encode_to_vec())
            }
            "CancelQuery" => {
                let info = FlightInfo::decode(unpack::<ActionCancelQueryRequest>(body)?.info).ok();
                // The two enumerations have the same numbers.
                Ok(ActionCancelQueryResult { result: self.cancel(session, info)?.into() }.as_any().encode_to_vec())
            }
            "BeginTransaction" | "EndTransaction" | "BeginSavepoint" | "EndSavepoint" => Err(no_transactions()),
            _ => Err(Error::unsupported(format!(
                "the action '{name:.100}' is not supported{}",
                suggestion(name, ACTIONS.map(|action| action.0))
            ))),
        }
    }

    pub(super) async fn act(
        &self,
        session: Arc<Session>,
        Action { r#type: name, body }: Action,
    ) -> Result<Messages<arrow_flight::Result>> {
        if let Some(kind) = SearchKind::ALL.into_iter().find(|kind| kind.name() == name) {
            let rows = self.engine.search(&session.call, kind, search_arguments(kind, &body)).await?;
            return self.action_results(session, rows);
        }
        let result = match name.as_str() {
            "CreatePreparedStatement" => self.prepare(&session, unpack(&body)?).await?,
            "ClosePreparedStatement" => return Ok(messages(Vec::new())),
            _ => {
                let activity = self.engine.begin(
                    &session.call,
                    "action",
                    ACTIONS.iter().map(|action| action.0).find(|known| *known == name).unwrap_or("unknown"),
                );
                let result = activity.budget.run(self.session_action(&session, &name, &body)).await;
                activity.end(result.as_ref().map(drop));
                result?
            }
        };
        Ok(messages(vec![arrow_flight::Result { body: result.into() }]))
    }
}
