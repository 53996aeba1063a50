use std::sync::Arc;

use serde_json::Value;

use crate::truncate_chars;

/// The most characters of the caller's input that an error message quotes.
pub(crate) const MAX_QUOTED_CHARS: usize = 80;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// A failure of the environment itself. It is reported, and never scored.
#[derive(Debug, Clone, thiserror::Error)]
#[error(transparent)]
pub struct EnvironmentError(Arc<dyn std::error::Error + Send + Sync>);

impl EnvironmentError {
    pub fn new(cause: impl Into<BoxedError>) -> Self {
        Self(cause.into().into())
    }
}

/// An invalid option, setting or input file from the caller.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("unknown {kind} `{value}`; valid: {}", valid_values.join(", "))]
    UnknownValue { kind: &'static str, value: String, valid_values: Vec<String> },
    #[error("`{name}` must be {expected}, not {actual}")]
    InvalidValue { name: String, expected: String, actual: String },
    #[error("`task_id` and `task` disagree: `{0}`, `{1}`")]
    ConflictingTasks(String, String),
    #[error("the task `{task_id}` has no `{name}` option")]
    UnsupportedOption { task_id: &'static str, name: String },
    /// A typed error of the crate that rejected the input.
    #[error(transparent)]
    Rejected(BoxedError),
}

impl RequestError {
    /// Returns the error for a `value` that is not in `valid_values`. `kind` is a noun such as `task`.
    pub fn unknown_value(
        kind: &'static str,
        value: &str,
        valid_values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let valid_values = valid_values.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self::UnknownValue { kind, value: truncate_chars(value, MAX_QUOTED_CHARS), valid_values }
    }

    /// Returns the error for a parameter `name` whose value has the wrong type or is out of range.
    pub fn invalid_value(name: &str, expected: impl Into<String>, actual: &Value) -> Self {
        let actual = truncate_chars(&actual.to_string(), MAX_QUOTED_CHARS);
        Self::InvalidValue { name: name.to_owned(), expected: expected.into(), actual }
    }
}

/// The reason that an operation has no result. An agent's invalid action is an observation, not an `Error`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's error.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// A read or write failed for a reason outside the caller's input, such as a full disk.
    #[error(transparent)]
    Io(std::io::Error),
    #[error("environment error: {0}")]
    Environment(EnvironmentError),
}

impl Error {
    /// See [`RequestError::unknown_value`].
    pub fn unknown_value(
        kind: &'static str,
        value: &str,
        valid_values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        RequestError::unknown_value(kind, value, valid_values).into()
    }

    /// Classifies `cause` as the caller's error.
    pub fn rejected(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        RequestError::Rejected(Box::new(cause)).into()
    }

    /// Classifies a failed read of a path that the caller named. A missing, forbidden or malformed file is the
    /// caller's error.
    pub fn from_input_read(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{
            InvalidData, InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound,
            PermissionDenied, UnexpectedEof,
        };
        match error.kind() {
            NotFound | NotADirectory | IsADirectory | InvalidFilename | InvalidInput | InvalidData
            | PermissionDenied | UnexpectedEof => Self::rejected(error),
            _ => Self::Io(error),
        }
    }
}

// `#[from]` would also make the cause the `source`, and error chains would print it twice.
impl From<EnvironmentError> for Error {
    fn from(error: EnvironmentError) -> Self {
        Self::Environment(error)
    }
}
