//! The errors of this module's functions, and their Python exceptions.

use std::io;
use std::time::Duration;

use appsec_gym_core::trajectory::HeaderMismatch;
use appsec_gym_core::{EnvironmentError, Error, RequestError};
use appsec_gym_registry::run_store::RunStoreError;
use pyo3::prelude::*;
use serde::Deserialize;
use tungstenite::http::Uri;

mod exceptions {
    pyo3::import_exception!(appsec_gym.errors, BatchError);
    pyo3::import_exception!(appsec_gym.errors, CapacityError);
    pyo3::import_exception!(appsec_gym.errors, ConnectionFailedError);
    pyo3::import_exception!(appsec_gym.errors, EnvironmentFaultError);
    pyo3::import_exception!(appsec_gym.errors, InvalidRequestError);
    pyo3::import_exception!(appsec_gym.errors, ResetNeededError);
}
pub use exceptions::BatchError;

pub type Result<T, E = BindingError> = std::result::Result<T, E>;

/// The reason that a call from Python has no result. The variant selects the exception class.
#[derive(Debug, thiserror::Error)]
pub enum BindingError {
    #[error(transparent)]
    InvalidRequest(#[from] RequestError),
    #[error("no episode is open; call `reset` first")]
    ResetNeeded,
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    /// The connection was lost. The request can be retried on a new one.
    #[error("{uri}: {cause}")]
    Disconnected { uri: Box<Uri>, cause: Box<TransportError> },
    /// Connecting failed, or the response timed out or was invalid. The request is not retried.
    #[error("{uri}: {cause}")]
    Unreachable { uri: Box<Uri>, cause: Box<TransportError> },
    #[error(transparent)]
    Capacity(RemoteError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Python(#[from] PyErr),
}

/// An invalid argument or call order. It raises `InvalidRequestError`.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("the batch has {expected} environments, but got {actual} items")]
    BatchSizeMismatch { expected: usize, actual: usize },
    #[error("the environment is in use by another call; create one environment per thread")]
    SessionInUse,
    #[error("`action` must not be None; call `finish` to end an episode")]
    MissingAction,
    // The TRL adapter returns this message to the agent.
    #[error("the value is nested more than {max_depth} levels deep")]
    NestingTooDeep { max_depth: usize },
    // The message omits the URL, which may contain a password.
    #[error("`url` must have the form http://host:8000 or https://host/triage")]
    InvalidUrl,
    #[error("`timeout` must be a positive number of seconds, not {0}")]
    InvalidTimeout(f64),
    #[error("`trajectory` requires an environment from `make(..., record=True)`")]
    NotRecording,
    #[error("the episode has not ended; call `finish` first")]
    EpisodeNotEnded,
    #[error("`trajectories` is empty")]
    NoTrajectories,
    #[error("`trajectories` must all have the same agent, but contains `{first_agent}` and `{other_agent}`")]
    MixedAgents { first_agent: String, other_agent: String },
    #[error("a worker's episode does not match the driver's configuration: {0}")]
    WorkerMismatch(HeaderMismatch),
    #[error("the shard collector is closed")]
    CollectorClosed,
    #[error(transparent)]
    InvalidField(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error(transparent)]
    InvalidJson(serde_json::Error),
    #[error(transparent)]
    RejectedByServer(RemoteError),
}

/// A failure that is not the caller's error. It raises `EnvironmentFaultError`.
#[derive(Debug, thiserror::Error)]
pub enum ExecutionError {
    #[error(
        "the episode cannot be restored: the task version, the data or the evaluation key differs, or the server \
         chose its seed"
    )]
    ReplayMismatch,
    #[error("the evaluation thread panicked")]
    EvaluationPanicked,
}

/// The `data` of the server's `error` frame.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RemoteError {
    pub code: String,
    message: String,
}

/// A failure of the WebSocket connection. It raises `ConnectionFailedError`.
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    InvalidHostName(#[from] rustls::pki_types::InvalidDnsNameError),
    #[error(transparent)]
    WebSocket(#[from] tungstenite::Error),
    #[error("the WebSocket handshake timed out after {0:?}")]
    HandshakeTimeout(Duration),
    #[error("the response timed out after {0:?}")]
    ResponseTimeout(Duration),
    #[error("the response is not a valid appsec-gym frame: {0}")]
    InvalidResponse(serde_json::Error),
    #[error("the server closed the connection")]
    ClosedByServer,
    #[error(transparent)]
    SessionLost(RemoteError),
}

impl From<UsageError> for BindingError {
    fn from(error: UsageError) -> Self {
        RequestError::Rejected(Box::new(error)).into()
    }
}

impl From<ExecutionError> for BindingError {
    fn from(error: ExecutionError) -> Self {
        EnvironmentError::new(error).into()
    }
}

impl From<Error> for BindingError {
    fn from(error: Error) -> Self {
        match error {
            Error::Request(cause) => cause.into(),
            Error::Io(cause) => cause.into(),
            Error::Environment(cause) => cause.into(),
        }
    }
}

impl From<RunStoreError> for BindingError {
    fn from(error: RunStoreError) -> Self {
        Self::Io(error.into())
    }
}

impl From<serde_json::Error> for BindingError {
    fn from(error: serde_json::Error) -> Self {
        UsageError::InvalidJson(error).into()
    }
}

impl From<BindingError> for PyErr {
    fn from(error: BindingError) -> Self {
        match error {
            BindingError::InvalidRequest(_) => exceptions::InvalidRequestError::new_err(error.to_string()),
            BindingError::ResetNeeded => exceptions::ResetNeededError::new_err(error.to_string()),
            BindingError::Environment(_) => exceptions::EnvironmentFaultError::new_err(error.to_string()),
            BindingError::Disconnected { .. } | BindingError::Unreachable { .. } => {
                exceptions::ConnectionFailedError::new_err(error.to_string())
            }
            BindingError::Capacity(_) => exceptions::CapacityError::new_err(error.to_string()),
            BindingError::Io(cause) => cause.into(),
            BindingError::Python(cause) => cause,
        }
    }
}
