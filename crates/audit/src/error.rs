//! The crate's typed errors.

use appsec_gym_core::{EnvironmentError, ToolError};

use crate::taxonomy::{FlawClass, InvalidSizeError};

/// A violated invariant of the simulated service. It becomes an [`EnvironmentError`].
#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    #[error("route index {route_index} is out of range")]
    MissingRoute { route_index: usize },
    #[error("route `{endpoint}` refers to collection index {collection_index}, which is out of range")]
    MissingCollection { endpoint: String, collection_index: usize },
    #[error("the list of flaw classes is empty")]
    NoFlawClass,
    #[error("no route of the service can hold flaw class `{class}`")]
    NoEligibleRoute { class: FlawClass },
    #[error("the service has no route for a control probe of a class other than `{class}`")]
    NoControlRoute { class: FlawClass },
    #[error("route `{endpoint}` accepted a malformed request with status {status}")]
    MalformedRequestAccepted { endpoint: String, status: u16 },
}

impl From<SimulationError> for EnvironmentError {
    fn from(error: SimulationError) -> Self {
        Self::new(error)
    }
}

/// An invalid action. The agent sees these messages, so changing one requires a new task version.
#[derive(Debug, thiserror::Error)]
pub enum AuditActionError {
    #[error(transparent)]
    InvalidSize(#[from] InvalidSizeError),
    #[error("no requests are left; report your findings and end the audit")]
    BudgetExhausted,
    #[error("`endpoint` must be a method and a path with no host or query, like `GET /v2/items`")]
    MalformedEndpoint,
    #[error("there is no request #{request_id}; you have sent {request_count}")]
    UnknownRequest { request_id: u32, request_count: usize },
    #[error("request #{request_id} was not answered by `{endpoint}`")]
    ContrastRouteMismatch { request_id: u32, endpoint: String },
    #[error(
        "the baseline, request #{request_id}, must be a request to `{endpoint}` or to its current version"
    )]
    BaselineRouteMismatch { request_id: u32, endpoint: String },
    #[error("the baseline and the contrast must be different requests")]
    IdenticalRequests,
    #[error("there is no finding on `{endpoint}`")]
    UnknownFinding { endpoint: String },
    #[error("`{vulnerability}` has not been confirmed yet")]
    UnconfirmedVulnerability { vulnerability: &'static str },
}

impl From<AuditActionError> for ToolError {
    fn from(error: AuditActionError) -> Self {
        Self::InvalidAction(error.to_string())
    }
}
