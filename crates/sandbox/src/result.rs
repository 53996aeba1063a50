//! The sandbox's output: responses and app failures.

use serde::Deserialize;

/// The app's response to one request. An exception in a handler is a 500 with a traceback in `logs`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct AppResponse {
    pub status: u16,
    /// Header names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The app's standard output and standard error while it handled the request.
    pub logs: String,
}

/// The result of sending a batch of requests.
#[derive(Clone, Debug, Default)]
pub struct BatchResult {
    /// One response per request, in request order. There are fewer only if `failure` is set.
    pub responses: Vec<AppResponse>,
    /// The reason that the app stopped.
    pub failure: Option<AppFailure>,
    /// The app's output while it loaded. Empty except in a session's first batch.
    pub load_logs: String,
}

/// A failure caused by the app. Its message is deterministic, and is shown to the agent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppFailure {
    #[error("the app failed to load:\n{0}")]
    Load(String),
    #[error("the app stopped on an uncaught error:\n{0}")]
    Uncaught(String),
    #[error("the app exited, crashed or ran out of memory")]
    Crashed,
    #[error("the app used up its CPU time")]
    CpuLimit,
    #[error("the app stopped answering")]
    Hung,
    #[error("the app's output was too large")]
    OutputLimit,
    #[error("the app wrote to the runner's channel")]
    ProtocolError,
    /// Seccomp killed the process at the system call, so the app cannot catch or hide the failure.
    #[error("the app tried to reach the network or start a process")]
    Incident,
}
