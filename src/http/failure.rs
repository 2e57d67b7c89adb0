//! The one mapping from our errors to HTTP statuses and the namespace's codes.
//!
//! The clients repeat a write after 409, 429 and most of 5xx, so those are only for what has committed nothing.

use axum::response::Response;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use super::request::json_response;
use crate::error::{Class, Error, Kind};

/// What a call makes or looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Namespace,
    Table,
    Column,
    Index,
    Tag,
    Branch,
}

/// The codes of the namespace specification.
#[derive(Clone, Copy)]
enum Code {
    Unsupported = 0,
    NamespaceNotFound = 1,
    NamespaceAlreadyExists = 2,
    NamespaceNotEmpty = 3,
    TableNotFound = 4,
    TableAlreadyExists = 5,
    IndexNotFound = 6,
    IndexAlreadyExists = 7,
    TagNotFound = 8,
    TagAlreadyExists = 9,
    VersionNotFound = 11,
    ColumnNotFound = 12,
    InvalidInput = 13,
    ConcurrentModification = 14,
    PermissionDenied = 15,
    Unauthenticated = 16,
    ServiceUnavailable = 17,
    Internal = 18,
    InvalidTableState = 19,
    Throttling = 21,
    BranchNotFound = 22,
    BranchAlreadyExists = 23,
}

fn code(error: &Error, subject: Subject) -> Code {
    use Subject as S;
    match (error.kind(), subject) {
        _ if error.lacks_column() => Code::ColumnNotFound,
        (Kind::TableNotFound, _) => Code::TableNotFound,
        (Kind::DatabaseNotFound | Kind::CatalogNotFound, _) => Code::NamespaceNotFound,
        (Kind::NotFound, S::Index) => Code::IndexNotFound,
        (Kind::SnapshotNotFound, S::Tag) => Code::TagNotFound,
        (Kind::SnapshotNotFound, S::Branch) => Code::BranchNotFound,
        (Kind::AlreadyExists, S::Namespace) => Code::NamespaceAlreadyExists,
        (Kind::AlreadyExists, S::Table) => Code::TableAlreadyExists,
        (Kind::AlreadyExists, S::Index) => Code::IndexAlreadyExists,
        (Kind::AlreadyExists, S::Tag) => Code::TagAlreadyExists,
        (Kind::AlreadyExists, S::Branch) => Code::BranchAlreadyExists,
        (Kind::FailedPrecondition, S::Namespace) => Code::NamespaceNotEmpty,
        (Kind::WriteConflict, _) => Code::ConcurrentModification,
        (Kind::Overloaded | Kind::IndexBusy, _) => Code::Throttling,
        (kind, _) => match kind.class() {
            Class::NotFound => Code::VersionNotFound,
            Class::InvalidArgument | Class::AlreadyExists | Class::OutOfRange => Code::InvalidInput,
            Class::Unimplemented => Code::Unsupported,
            Class::Unauthenticated => Code::Unauthenticated,
            Class::PermissionDenied => Code::PermissionDenied,
            Class::Unavailable => Code::ServiceUnavailable,
            Class::Unknown | Class::Internal => Code::Internal,
            Class::Aborted | Class::Cancelled | Class::DataLoss | Class::DeadlineExceeded => Code::InvalidTableState,
            Class::FailedPrecondition | Class::ResourceExhausted => Code::InvalidTableState,
        },
    }
}

/// With the name by which the `lancedb` clients choose a class of error.
fn status(code: Code) -> (StatusCode, Option<&'static str>) {
    use {Code as C, StatusCode as S};
    match code {
        C::TableNotFound => (S::NOT_FOUND, Some("table_not_found")),
        C::NamespaceNotFound => (S::NOT_FOUND, Some("not_found")),
        C::TagNotFound | C::VersionNotFound | C::BranchNotFound => (S::NOT_FOUND, Some("reference_not_found")),
        C::IndexNotFound => (S::NOT_FOUND, None),
        C::ColumnNotFound => (S::BAD_REQUEST, Some("column_not_found")),
        C::NamespaceAlreadyExists | C::TableAlreadyExists | C::IndexAlreadyExists | C::TagAlreadyExists => {
            (S::BAD_REQUEST, Some("already_exists"))
        }
        // The clients expect this status here, and do not repeat this call.
        C::BranchAlreadyExists => (S::CONFLICT, Some("already_exists")),
        C::InvalidInput | C::NamespaceNotEmpty | C::InvalidTableState => (S::BAD_REQUEST, None),
        C::Unsupported => (S::NOT_ACCEPTABLE, None),
        C::Unauthenticated => (S::UNAUTHORIZED, None),
        C::PermissionDenied => (S::FORBIDDEN, None),
        C::ConcurrentModification => (S::CONFLICT, None),
        C::Throttling => (S::TOO_MANY_REQUESTS, None),
        C::ServiceUnavailable => (S::SERVICE_UNAVAILABLE, None),
        C::Internal => (S::UNPROCESSABLE_ENTITY, None),
    }
}

pub fn response(error: &Error, subject: Subject, query_id: &str) -> Response {
    error.log_cause(query_id);
    let code = code(error, subject);
    let (status, name) = status(code);
    let mut response = json_response(&json!({ "error": format!("{error} (query {query_id})"), "code": code as u8 }));
    *response.status_mut() = status;
    if let Some(name) = name {
        response.headers_mut().insert("x-lancedb-error-code", HeaderValue::from_static(name));
    }
    response
}
