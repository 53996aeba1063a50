//! The error that a client receives, with its code and HTTP status.

use std::fmt::Display;

use appsec_gym_core::{EnvironmentError, Error, RequestError, truncate_chars};
use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use crate::limits::MAX_MESSAGE_BYTES;

/// Error messages quote the client's input, which may be large, so they are truncated to this length.
const MAX_ERROR_CHARS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, IntoStaticStr, VariantArray)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum ErrorCode {
    InvalidJson,
    UnknownType,
    ValidationError,
    TooLarge,
    /// The session is unknown or closed.
    SessionError,
    /// The request requires an episode that has started, or one that has ended.
    OutOfOrder,
    NotFound,
    Unauthorized,
    Forbidden,
    CapacityReached,
    Overloaded,
    /// The environment or the server failed. Nothing was scored, and the request can be retried.
    #[serde(rename = "ENVIRONMENT_FAULT")]
    #[strum(serialize = "ENVIRONMENT_FAULT")]
    EnvironmentError,
    /// The model behind `/baseline` failed, or none is configured.
    EndpointError,
}

impl ErrorCode {
    fn default_status(self) -> StatusCode {
        match self {
            Self::InvalidJson | Self::UnknownType => StatusCode::BAD_REQUEST,
            Self::ValidationError => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::SessionError | Self::NotFound => StatusCode::NOT_FOUND,
            Self::OutOfOrder => StatusCode::CONFLICT,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::CapacityReached | Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::EnvironmentError => StatusCode::INTERNAL_SERVER_ERROR,
            Self::EndpointError => StatusCode::BAD_GATEWAY,
        }
    }

    pub fn with_message(self, message: impl Display) -> ApiError {
        ApiError {
            message: truncate_chars(&message.to_string(), MAX_ERROR_CHARS),
            code: self,
            status: self.default_status(),
        }
    }
}

/// Serializes as the `data` of a WebSocket error message.
#[derive(Debug, Clone, Serialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    pub message: String,
    pub code: ErrorCode,
    #[serde(skip)]
    status: StatusCode,
}

/// The body of an HTTP error response.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(crate) struct ErrorResponse {
    detail: String,
    code: ErrorCode,
}

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

impl ApiError {
    /// Returns the error for a request that arrives or waits during shutdown.
    pub fn shutting_down(code: ErrorCode) -> Self {
        code.with_message("the server is shutting down")
    }

    /// Returns the error for a `subject`, such as `body`, that exceeds [`MAX_MESSAGE_BYTES`].
    pub fn too_large(subject: &str) -> Self {
        ErrorCode::TooLarge
            .with_message(format_args!("the {subject} is larger than the limit of {MAX_MESSAGE_BYTES} bytes"))
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl From<EnvironmentError> for ApiError {
    fn from(error: EnvironmentError) -> Self {
        Error::Environment(error).into()
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        Error::Request(error).into()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Request(_) => ErrorCode::ValidationError.with_message(error),
            Error::Environment(_) | Error::Io(_) => ErrorCode::EnvironmentError.with_message(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, Json(ErrorResponse { detail: self.message, code: self.code })).into_response();
        let extra_header = match self.code {
            ErrorCode::CapacityReached | ErrorCode::Overloaded => Some((header::RETRY_AFTER, "1")),
            ErrorCode::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(extra_header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self.code);
        response
    }
}
