//! Sorts the errors of Lance, DataFusion, Arrow and object stores into kinds, by their type.

use std::any::Any;
use std::error::Error as StdError;
use std::sync::LazyLock;

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use lance_namespace::error::NamespaceError;
use regex::Regex;

use super::scrub::for_caller;
use super::{Error, Kind, suggestion};

/// The libraries wrap each other's errors in any order; the first one that says more than "wrapped" decides.
fn classify(error: &(dyn StdError + 'static)) -> Option<Error> {
    if let Some(error) = error.downcast_ref::<Error>() {
        Some(error.clone())
    } else if let Some(error) = error.downcast_ref::<lance::Error>() {
        Some(from_lance(error))
    } else if let Some(error) = error.downcast_ref::<DataFusionError>() {
        Some(from_datafusion(error))
    } else if let Some(error) = error.downcast_ref::<ArrowError>() {
        Some(from_arrow(error))
    } else if let Some(error) = error.downcast_ref::<object_store::Error>() {
        Some(from_store(error))
    } else if let Some(error) = error.downcast_ref::<NamespaceError>() {
        Some(from_namespace(error))
    } else if let Some(error) = error.downcast_ref::<std::io::Error>() {
        Some(from_io(error))
    } else {
        error.source().and_then(classify)
    }
}

const MISSING_FILE: &str = "a file of the table is missing; it was cleaned up, or the table is damaged";

fn missing_file() -> Error {
    Error::new(Kind::CorruptData, MISSING_FILE)
}

impl Error {
    pub fn is_missing_file(&self) -> bool {
        self.kind == Kind::CorruptData && self.message.ends_with(MISSING_FILE)
    }

    pub fn out_of_memory() -> Self {
        let message = "the statement needs more memory than its user's share of limits.memory_bytes, \
                       or its role's memory_bytes, allows";
        Self::new(Kind::MemoryLimit, message)
    }

    /// The allocator unwinds with an error of ours. Arrow panics where a column's values pass the 2 GiB that its
    /// offsets can count.
    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        if let Some(error) = panic.downcast_ref::<Self>() {
            return error.clone();
        }
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("a task panicked");
        if text.contains("overflow") && text.to_lowercase().contains("offset") {
            return too_large_for_a_batch();
        }
        Self::internal(text)
    }

    /// Lance reports a file that ends too early as a failed read.
    pub fn is_cut_short(&self) -> bool {
        self.in_full().contains("file size is too small")
    }
}

fn too_large_for_a_batch() -> Error {
    Error::new(Kind::MemoryLimit, "a column's values in one batch of rows are over the limit of 2 GiB")
}

fn corrupt() -> Error {
    Error::new(Kind::CorruptData, "a file of the table is corrupt and cannot be read")
}

fn storage_failed() -> Error {
    Error::new(Kind::Storage, "a storage request failed")
}

fn storage_denied() -> Error {
    Error::new(Kind::StorageDenied, "storage denied access; check the credentials and their rights")
}

fn from_lance(error: &lance::Error) -> Error {
    use lance::Error as L;
    let told = |kind, text: &dyn std::fmt::Display| Error::new(kind, for_caller(&text.to_string()));
    let sorted = match error {
        L::Shared { source } => return from_lance(source),
        L::InvalidInput { source, .. } => told(Kind::InvalidArgument, source),
        L::NotSupported { source, .. } => told(Kind::NotSupported, source),
        L::SchemaMismatch { difference: message, .. }
        | L::Schema { message, .. }
        | L::Index { message, .. }
        | L::Unprocessable { message, .. }
        | L::InvalidRef { message } => told(Kind::InvalidArgument, message),
        L::FieldNotFound { source } => told(Kind::InvalidArgument, source),
        L::RefConflict { message } | L::Cleanup { message } => told(Kind::FailedPrecondition, message),
        L::RefNotFound { message } | L::VersionNotFound { message } => told(Kind::SnapshotNotFound, message),
        L::IndexNotFound { .. } => Error::new(Kind::NotFound, "the index was not found"),
        L::DatasetAlreadyExists { .. } => Error::new(Kind::AlreadyExists, "the table already exists"),
        L::DatasetNotFound { .. } => Error::new(Kind::TableNotFound, "the table was not found"),
        L::NotFound { .. } => missing_file(),
        L::CorruptFile { .. } | L::VersionConflict { .. } | L::Arrow { .. } => corrupt(),
        L::CommitConflict { .. }
        | L::RetryableCommitConflict { .. }
        | L::IncompatibleTransaction { .. }
        | L::TooMuchWriteContention { .. } => Error::new(Kind::WriteConflict, "another commit conflicts with this one"),
        L::Timeout { .. } => Error::new(Kind::Timeout, "a storage operation timed out"),
        L::DiskCapExceeded { .. } => Error::new(Kind::LimitExceeded, "the space for temporary files is used up"),
        L::Namespace { source, .. } => classify(source.as_ref()).unwrap_or_else(namespace_failed),
        L::IO { source, .. } => classify(source.as_ref()).unwrap_or_else(storage_failed),
        L::External { source } | L::Wrapped { error: source, .. } => match classify(source.as_ref()) {
            Some(inner) => return inner,
            None => storage_failed(),
        },
        L::Cloned { .. } | L::Execution { .. } => Error::new(Kind::Storage, "the table's files could not be read"),
        _ => Error::internal(""),
    };
    // A message about the input may quote the caller's values, which the log must not get.
    if sorted.kind == Kind::InvalidArgument { sorted } else { sorted.caused_by(error) }
}

fn namespace_failed() -> Error {
    Error::new(Kind::Namespace, "a request to the namespace failed")
}

fn from_namespace(error: &NamespaceError) -> Error {
    use NamespaceError as N;
    let (kind, message) = match error {
        N::TableNotFound { .. } => (Kind::TableNotFound, "the table was not found in the namespace"),
        N::NamespaceNotFound { .. } => (Kind::DatabaseNotFound, "the database was not found in the namespace"),
        N::TableVersionNotFound { .. } | N::TableBranchNotFound { .. } | N::TableTagNotFound { .. } => {
            (Kind::SnapshotNotFound, "the version was not found in the namespace")
        }
        N::TableAlreadyExists { .. } | N::NamespaceAlreadyExists { .. } => {
            (Kind::AlreadyExists, "the name already exists in the namespace")
        }
        N::NamespaceNotEmpty { .. } => (Kind::FailedPrecondition, "the database is not empty"),
        N::Unsupported { .. } => (Kind::NotSupported, "the namespace does not support this"),
        N::InvalidInput { .. } => (Kind::InvalidArgument, "the namespace refused the request as invalid"),
        N::ConcurrentModification { .. } => (Kind::WriteConflict, "another change in the namespace conflicts"),
        N::PermissionDenied { .. } | N::Unauthenticated { .. } => {
            (Kind::StorageDenied, "the namespace denied access; check the catalog's credentials")
        }
        // A gateway's refusal has no body that the client could read.
        _ if is_refusal(error) => (Kind::StorageDenied, "the namespace denied access; check the catalog's credentials"),
        _ => return namespace_failed().caused_by(error),
    };
    Error::new(kind, message).caused_by(error)
}

fn is_refusal(error: impl std::fmt::Display) -> bool {
    ["403 Forbidden", "401 Unauthorized"].iter().any(|status| error.to_string().contains(status))
}

/// The distributed engine has no type for these faults. A caller's value may stand in a message, but never first.
pub fn tells_of_a_lost_worker(message: &str) -> bool {
    const BEGINNINGS: [&str; 4] = [
        "Error connecting to Distributed DataFusion worker",
        "Error waiting for Distributed DataFusion channel",
        "Worker::execute_task timed-out",
        "0 URLs available",
    ];
    BEGINNINGS.iter().any(|beginning| message.starts_with(beginning))
}

fn from_store(error: &object_store::Error) -> Error {
    use object_store::Error as S;
    match error {
        S::NotFound { .. } => missing_file(),
        S::PermissionDenied { .. } | S::Unauthenticated { .. } => storage_denied(),
        // The crate has no type for these answers when it lists or reads a range, only their text.
        S::Generic { source, .. } if is_refusal(source) => storage_denied(),
        S::Generic { source, .. }
            if ["Invalid range", "416 Range", "Requested range was invalid"]
                .iter()
                .any(|text| source.to_string().contains(text)) =>
        {
            corrupt()
        }
        S::Generic { source, .. } => classify(source.as_ref()).unwrap_or_else(storage_failed),
        _ => storage_failed(),
    }
    .caused_by(error)
}

fn from_io(error: &std::io::Error) -> Error {
    use std::io::ErrorKind as I;
    match error.kind() {
        I::NotFound => missing_file(),
        I::UnexpectedEof | I::InvalidData => corrupt(),
        I::PermissionDenied | I::ReadOnlyFilesystem => storage_denied(),
        I::StorageFull | I::QuotaExceeded => Error::new(Kind::LimitExceeded, "the disk is full"),
        I::InvalidFilename => Error::invalid("the name is too long for the file system"),
        _ => error.get_ref().and_then(|inner| classify(inner)).unwrap_or_else(storage_failed),
    }
    .caused_by(error)
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(source) => classify(source.as_ref()).unwrap_or_else(|| Error::internal(source)),
        ArrowError::IoError(_, source) => from_io(source),
        ArrowError::OffsetOverflowError(_) => too_large_for_a_batch(),
        ArrowError::CastError(message) if message == "Cannot cast timezone to different timezone" => {
            Error::invalid("a clock change in the zone skips or repeats this time; write it with its offset")
        }
        ArrowError::NotYetImplemented(message) if message.starts_with("Row format support") => {
            Error::unsupported("values of this type, such as maps, cannot be compared")
        }
        ArrowError::NotYetImplemented(message) => Error::unsupported(for_caller(message)),
        _ => Error::invalid(for_caller(&error.to_string())),
    }
}

fn from_datafusion(error: &DataFusionError) -> Error {
    use DataFusionError as D;
    match error {
        D::Context(_, inner) | D::Diagnostic(_, inner) => from_datafusion(inner),
        D::Shared(inner) => from_datafusion(inner),
        D::Collection(all) if !all.is_empty() => from_datafusion(&all[0]),
        D::External(source) => {
            classify(source.as_ref()).unwrap_or_else(|| Error::invalid(for_caller(&source.to_string())))
        }
        D::ArrowError(source, _) if matches!(**source, ArrowError::IoError(..)) => {
            from_arrow(source).context("spilling to limits.spill_path")
        }
        D::ArrowError(source, _) => from_arrow(source),
        D::IoError(source) => from_io(source).context("spilling to limits.spill_path"),
        D::SQL(source, _) => Error::syntax(source.to_string()),
        D::NotImplemented(message) if message.starts_with("Physical plan does not support") => {
            Error::unsupported("this expression is not supported here; compute it in the select list of a subquery")
        }
        D::NotImplemented(message) => Error::unsupported(for_caller(message)),
        D::Plan(message) | D::Execution(message) | D::Configuration(message) => {
            Error::invalid(for_caller(&without_blame(message)))
        }
        D::SchemaError(source, _) => match source.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let hint = suggestion(&field.name, valid_fields.iter().map(|column| column.name.as_str()));
                Error::no_column(field.flat_name(), hint)
            }
            other => Error::invalid(other.to_string()),
        },
        D::ResourcesExhausted(_) => Error::out_of_memory().caused_by(error),
        // DataFusion reports a type or a value that a function has no case for as its own bug.
        D::Internal(message) => Error::unsupported(for_caller(&without_blame(message))).caused_by(error),
        _ => Error::internal(error),
    }
}

/// The message without DataFusion's words about itself, which it also adds to a caller's mistakes.
fn without_blame(message: &str) -> String {
    static BLAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Internal error: |Assertion failed: |\s*This issue was likely caused by a bug[^\n]*?/issues")
            .expect("a constant pattern")
    });
    BLAME.replace_all(message, "").into_owned()
}

macro_rules! convert {
    ($($source:ty => $sort:ident,)*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self { $sort(&error) }
        }
    )*};
}

convert! {
    lance::Error => from_lance,
    DataFusionError => from_datafusion,
    ArrowError => from_arrow,
    object_store::Error => from_store,
    std::io::Error => from_io,
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        match error {
            parquet::errors::ParquetError::External(cause) => {
                cause.downcast().map_or_else(|other| Self::invalid(other.to_string()), |own| *own)
            }
            other => Self::invalid(other.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        match error.try_into_panic() {
            Ok(panic) => Self::from_panic(panic.as_ref()),
            Err(_) => Self::new(Kind::Cancelled, "the call was cancelled"),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for lance::Error {
    fn from(error: Error) -> Self {
        Self::External { source: Box::new(error) }
    }
}
