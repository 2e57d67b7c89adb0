//! The kinds of failure, each with its name, code and class.

/// What the caller may do. Each class is one gRPC status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Aborted,
    AlreadyExists,
    Cancelled,
    DataLoss,
    DeadlineExceeded,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    OutOfRange,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    Unimplemented,
    Unknown,
}

impl Class {
    /// As gRPC names the status.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aborted => "ABORTED",
            Self::AlreadyExists => "ALREADY_EXISTS",
            Self::Cancelled => "CANCELLED",
            Self::DataLoss => "DATA_LOSS",
            Self::DeadlineExceeded => "DEADLINE_EXCEEDED",
            Self::FailedPrecondition => "FAILED_PRECONDITION",
            Self::Internal => "INTERNAL",
            Self::InvalidArgument => "INVALID_ARGUMENT",
            Self::NotFound => "NOT_FOUND",
            Self::OutOfRange => "OUT_OF_RANGE",
            Self::PermissionDenied => "PERMISSION_DENIED",
            Self::ResourceExhausted => "RESOURCE_EXHAUSTED",
            Self::Unauthenticated => "UNAUTHENTICATED",
            Self::Unavailable => "UNAVAILABLE",
            Self::Unimplemented => "UNIMPLEMENTED",
            Self::Unknown => "UNKNOWN",
        }
    }
}

macro_rules! kinds {
    ($($kind:ident $code:literal $name:literal $class:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum Kind { $($kind,)* }

        impl Kind {
            pub fn code(self) -> u32 { match self { $(Self::$kind => $code,)* } }
            pub fn name(self) -> &'static str { match self { $(Self::$kind => $name,)* } }
            pub fn class(self) -> Class { match self { $(Self::$kind => Class::$class,)* } }
        }
    };
}

kinds! {
    Syntax 1105 "ERR_SYNTAX" InvalidArgument,
    InvalidArgument 1105 "ERR_INVALID_ARGUMENT" InvalidArgument,
    TableNotFound 1105 "ERR_TABLE_NOT_FOUND" NotFound,
    DatabaseNotFound 1105 "ERR_DATABASE_NOT_FOUND" NotFound,
    CatalogNotFound 1105 "ERR_CATALOG_NOT_FOUND" NotFound,
    SnapshotNotFound 1105 "ERR_SNAPSHOT_NOT_FOUND" NotFound,
    NotFound 1105 "ERR_NOT_FOUND" NotFound,
    AlreadyExists 1105 "ERR_ALREADY_EXISTS" AlreadyExists,
    DuplicateKey 1105 "ERR_DUPLICATE_KEY" AlreadyExists,
    NotSupported 1105 "ERR_NOT_SUPPORTED" Unimplemented,
    Unauthenticated 1105 "ERR_UNAUTHENTICATED" Unauthenticated,
    PermissionDenied 1105 "ERR_PERMISSION_DENIED" PermissionDenied,
    ReadOnly 1105 "ERR_READ_ONLY" FailedPrecondition,
    FailedPrecondition 1105 "ERR_FAILED_PRECONDITION" FailedPrecondition,
    SchemaChanged 1105 "ERR_SCHEMA_CHANGED" FailedPrecondition,
    LimitExceeded 1105 "ERR_LIMIT_EXCEEDED" ResourceExhausted,
    MemoryLimit 1105 "ERR_MEMORY_LIMIT" ResourceExhausted,
    Overloaded 1105 "ERR_OVERLOADED" ResourceExhausted,
    Timeout 1105 "ERR_TIMEOUT" DeadlineExceeded,
    Cancelled 1105 "ERR_CANCELLED" Cancelled,
    ShuttingDown 1105 "ERR_SHUTTING_DOWN" Unavailable,
    Storage 1105 "ERR_STORAGE" Unavailable,
    StorageDenied 1105 "ERR_STORAGE_ACCESS_DENIED" FailedPrecondition,
    Namespace 1105 "ERR_NAMESPACE" Unavailable,
    Model 1105 "ERR_MODEL" Unavailable,
    CorruptData 1105 "ERR_CORRUPT_DATA" DataLoss,
    WriteConflict 1105 "ERR_WRITE_CONFLICT" Aborted,
    WriteOutcomeUnknown 1105 "ERR_WRITE_OUTCOME_UNKNOWN" Unknown,
    WritePartlyApplied 1105 "ERR_WRITE_PARTLY_APPLIED" Unknown,
    Internal 1105 "ERR_INTERNAL" Internal,
    WindowNotReady 5100 "ERR_INCR_WINDOW_NOT_READY" Unavailable,
    VisibleWaitTimeout 5101 "ERR_INCR_VISIBLE_WAIT_TIMEOUT" Unavailable,
    WindowExpired 1105 "ERR_INCR_WINDOW_EXPIRED" OutOfRange,
    IndexInvalid 5100 "ERR_LANCE_INDEX_INVALID" InvalidArgument,
    IndexNotSupported 5101 "ERR_LANCE_INDEX_OPERATION_NOT_SUPPORTED" Unimplemented,
    IndexMutationDisabled 5102 "ERR_LANCE_INDEX_MUTATION_DISABLED" FailedPrecondition,
    JobNotFound 5103 "ERR_LANCE_INDEX_JOB_NOT_FOUND" NotFound,
    IndexIndeterminate 5104 "ERR_LANCE_INDEX_MUTATION_INDETERMINATE" Unknown,
    JobNotUnknown 5104 "ERR_LANCE_INDEX_JOB_NOT_UNKNOWN" FailedPrecondition,
    IndexRefreshIncomplete 5105 "ERR_LANCE_INDEX_MUTATION_COMMITTED_REFRESH_INCOMPLETE" Internal,
    JobResolutionIncomplete 5105 "ERR_LANCE_INDEX_JOB_RESOLUTION_INCOMPLETE" Aborted,
    IndexBusy 5106 "ERR_LANCE_INDEX_MUTATION_BUSY" Aborted,
    IndexRefreshFailed 5107 "ERR_LANCE_INDEX_MUTATION_REFRESH_FAILED" Internal,
    IndexRejected 5108 "ERR_LANCE_INDEX_MUTATION_REJECTED" Aborted,
}

impl Kind {
    /// How long to wait before asking for the same window again.
    pub const RETRY_AFTER_MS: u64 = 1000;

    pub fn is_retryable_window(self) -> bool {
        matches!(self, Self::WindowNotReady | Self::VisibleWaitTimeout)
    }

    /// Storage or a namespace failed, and may well answer the same request later.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Storage | Self::Namespace)
    }

    /// The table, or what should hold it, is not there.
    pub fn is_missing_name(self) -> bool {
        matches!(self, Self::TableNotFound | Self::DatabaseNotFound | Self::CatalogNotFound)
    }
}
