//! What failed, and what the caller may do about it.

mod foreign;
mod kind;
mod panics;
mod scrub;

use std::fmt;

pub use foreign::tells_of_a_lost_worker;
pub use kind::{Class, Kind};
pub use panics::{is_panic_expected, unless_it_panics};
pub use scrub::without_credentials;

/// The result of all our own code.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The message is for the caller. The cause may hold storage paths, so only the log gets it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: Kind,
    message: String,
    cause: Option<String>,
    /// Some clients have a class of error for this.
    lacks_column: bool,
}

/// A status travels in HTTP/2 trailers, which clients bound to a few kilobytes.
const MESSAGE_BYTES: usize = 1500;

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MESSAGE_BYTES {
            // The cause tends to stand at either end, with the long input between.
            let head = message.floor_char_boundary(MESSAGE_BYTES * 2 / 3);
            let tail = message.ceil_char_boundary(message.len() - MESSAGE_BYTES / 4);
            message.replace_range(head..tail, " ... ");
        }
        Self { kind, message, cause: None, lacks_column: false }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::InvalidArgument, message)
    }

    /// `hint` follows the message.
    pub fn no_column(name: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { lacks_column: true, ..Self::invalid(format!("column '{name}' was not found{hint}")) }
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(Kind::PermissionDenied, message)
    }

    pub fn syntax(message: impl Into<String>) -> Self {
        Self::new(Kind::Syntax, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(Kind::NotSupported, message)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Internal, "internal error; the server's log has the cause").caused_by(cause)
    }

    pub fn caused_by(mut self, cause: impl fmt::Display) -> Self {
        self.cause = Some(without_credentials(&cause.to_string()));
        self
    }

    /// Says where it happened, in front of the message.
    pub fn context(self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {}", self.message);
        self.with_message(message)
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: Self::new(self.kind, message).message, ..self }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn lacks_column(&self) -> bool {
        self.lacks_column
    }

    /// Logs the cause, which the caller does not get, under the id that the caller is told.
    pub fn log_cause(&self, query_id: &str) {
        if self.cause.is_some() || self.kind == Kind::Internal {
            let cause = self.cause().unwrap_or(self.message());
            tracing::warn!(query_id, error = self.kind.name(), cause, "a call failed");
        }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// Message and cause together, for the operator.
    pub fn in_full(&self) -> String {
        self.cause.as_ref().map_or_else(|| self.message.clone(), |cause| format!("{}: {cause}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.name(), self.message)
    }
}

impl std::error::Error for Error {}

/// The known name closest to `name`, if one is close enough to have been meant.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(256).collect();
    known
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.65)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// `; did you mean 'x'?`, or nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, known).map(|candidate| format!("; did you mean '{candidate}'?")).unwrap_or_default()
}
