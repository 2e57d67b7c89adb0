//! The one mapping from our errors to gRPC statuses and trailers.

use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::error::{Class, Error, Kind};

fn code(class: Class) -> Code {
    match class {
        Class::Aborted => Code::Aborted,
        Class::AlreadyExists => Code::AlreadyExists,
        Class::Cancelled => Code::Cancelled,
        Class::DataLoss => Code::DataLoss,
        Class::DeadlineExceeded => Code::DeadlineExceeded,
        Class::FailedPrecondition => Code::FailedPrecondition,
        Class::Internal => Code::Internal,
        Class::InvalidArgument => Code::InvalidArgument,
        Class::NotFound => Code::NotFound,
        Class::OutOfRange => Code::OutOfRange,
        Class::PermissionDenied => Code::PermissionDenied,
        Class::ResourceExhausted => Code::ResourceExhausted,
        Class::Unauthenticated => Code::Unauthenticated,
        Class::Unavailable => Code::Unavailable,
        Class::Unimplemented => Code::Unimplemented,
        Class::Unknown => Code::Unknown,
    }
}

/// Logs the error's cause, which the caller does not get, under the id that the message quotes.
pub fn to_status(error: &Error, query_id: &str) -> Status {
    let kind = error.kind();
    error.log_cause(query_id);
    // Programs compare these messages whole.
    let is_fixed = kind.is_retryable_window() || kind == Kind::JobNotFound;
    let mut status = Status::new(
        code(kind.class()),
        if is_fixed { error.to_string() } else { format!("{error} (query {query_id})") },
    );
    let trailers = status.metadata_mut();
    trailers.insert("doris-error-code", kind.code().into());
    trailers.insert("doris-error-name", MetadataValue::from_static(kind.name()));
    if kind.is_retryable_window() {
        trailers.insert("retry-after-ms", Kind::RETRY_AFTER_MS.into());
    }
    status
}

/// For a failure that tonic found by itself: in a request's size or encoding, or on its way.
pub fn from_transport(status: &Status) -> Error {
    match status.code() {
        Code::OutOfRange | Code::ResourceExhausted => {
            Error::new(Kind::LimitExceeded, format!("a message is over limits.message_in_bytes: {}", status.message()))
        }
        Code::Internal | Code::InvalidArgument => Error::invalid(format!("a message is damaged: {}", status.message())),
        Code::Unimplemented => {
            Error::unsupported(format!("the call or its compression is not supported {}", status.message()).trim_end())
        }
        _ => Error::new(Kind::Cancelled, "the client abandoned the call"),
    }
}
