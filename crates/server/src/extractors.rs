//! The axum extractors for a request's context and body.

use std::sync::Arc;

use appsec_gym_core::{JsonObject, ResetOptions};
use appsec_gym_registry::parse_reset_object;
use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;

use crate::api_error::{ApiError, ErrorCode, Result};
use crate::auth::Role;
use crate::json_parsing::parse_json_object;
use crate::limits::{LINGER_TIMEOUT, MAX_MESSAGE_BYTES, READ_TIMEOUT};
use crate::mount::MountPoint;
use crate::session::SessionHandle;

/// The name of the body field, the query parameter and the cookie that identify a session.
pub(crate) const SESSION_ID_KEY: &str = "session_id";

/// The role, session ids and reset options in a request's headers and query string.
pub(crate) struct RequestContext {
    pub role: Role,
    pub query_session_id: Option<String>,
    pub cookie_session_id: Option<String>,
    /// The session id in an episode URL. The request can neither open nor join any other session.
    path_session_id: Option<String>,
    /// The other query parameters, which are reset options.
    query_options: JsonObject,
}

impl FromRequestParts<Arc<MountPoint>> for RequestContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, mount: &Arc<MountPoint>) -> Result<Self> {
        let Query(mut query) = Query::<JsonObject>::try_from_uri(&parts.uri)
            .map_err(|error| ErrorCode::ValidationError.with_message(error.body_text()))?;
        let role = mount.state.authenticator.authenticate_request(&parts.headers);
        if mount.is_episode_url {
            let Path(session_id) = Path::<String>::from_request_parts(parts, mount)
                .await
                .map_err(|error| ErrorCode::NotFound.with_message(error.body_text()))?;
            return Ok(Self {
                role,
                query_session_id: Some(session_id.clone()),
                cookie_session_id: None,
                path_session_id: Some(session_id),
                query_options: query,
            });
        }
        let cookie_headers =
            parts.headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
        let cookie_session_id = cookie_headers
            .flat_map(|value| value.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(SESSION_ID_KEY)?.strip_prefix('='));
        Ok(Self {
            role,
            query_session_id: take_session_id(&mut query)?,
            cookie_session_id: cookie_session_id.map(str::to_owned),
            path_session_id: None,
            query_options: query,
        })
    }
}

impl RequestContext {
    /// Returns the options in the query string, with the defaults of `mount` for those that are unset.
    pub fn parse_options(&self, mount: &MountPoint) -> Result<ResetOptions> {
        Ok(parse_reset_object(&self.query_options)?.or(&mount.default_options))
    }

    /// Opens a session whose episodes default to this request's options. At an episode URL, it joins that session.
    pub fn open_session(&self, mount: &MountPoint) -> Result<SessionHandle> {
        if let Some(session_id) = &self.path_session_id {
            return self.join_session(mount, session_id);
        }
        let default_options = self.parse_options(mount)?;
        mount.state.validate_reset_options(&default_options, self.role)?;
        let session = mount.sessions.open_session(default_options)?;
        Ok(SessionHandle { store: Arc::clone(&mount.sessions), session, role: self.role })
    }

    pub fn join_session(&self, mount: &MountPoint, session_id: &str) -> Result<SessionHandle> {
        if self.path_session_id.is_some() && !self.query_options.is_empty() {
            return Err(ErrorCode::Forbidden.with_message("an episode URL takes no query parameters"));
        }
        let session = mount.sessions.find_session(self.path_session_id.as_deref().unwrap_or(session_id))?;
        if self.path_session_id.is_some() && !session.is_single_episode {
            return Err(ErrorCode::SessionError
                .with_message("this is not an episode URL; POST /episodes creates one"));
        }
        Ok(SessionHandle { store: Arc::clone(&mount.sessions), session, role: self.role })
    }

    /// Joins the session whose id is in `body`, the query string or the cookie, in that order of precedence.
    pub fn resolve_session(&self, mount: &MountPoint, body: &mut JsonObject) -> Result<SessionHandle> {
        let body_session_id = take_session_id(body)?;
        let session_id =
            body_session_id.as_ref().or(self.query_session_id.as_ref()).or(self.cookie_session_id.as_ref());
        let session_id = session_id.ok_or_else(|| {
            ErrorCode::OutOfOrder.with_message(
                "no session; POST /reset first, then send its `session_id`, or its cookie under the same prefix",
            )
        })?;
        self.join_session(mount, session_id)
    }
}

/// Removes `session_id` from `parameters`, and returns its value.
pub(crate) fn take_session_id(parameters: &mut JsonObject) -> Result<Option<String>> {
    match parameters.shift_remove(SESSION_ID_KEY) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(session_id)) => Ok(Some(session_id)),
        Some(_) => Err(ErrorCode::ValidationError.with_message("`session_id` must be a string")),
    }
}

/// A body of at most [`MAX_MESSAGE_BYTES`] that arrived within [`READ_TIMEOUT`].
pub(crate) struct LimitedBody(pub Bytes);

impl<S: Sync> FromRequest<S> for LimitedBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _state: &S) -> Result<Self> {
        let mut body = request.into_body();
        if body.size_hint().lower() <= MAX_MESSAGE_BYTES as u64 {
            let read_body = Limited::new(&mut body, MAX_MESSAGE_BYTES).collect();
            match tokio::time::timeout(READ_TIMEOUT, read_body).await {
                Ok(Ok(collected)) => return Ok(Self(collected.to_bytes())),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {}
                Ok(Err(error)) => {
                    return Err(
                        ErrorCode::InvalidJson.with_message(format_args!("cannot read the body: {error}"))
                    );
                }
                Err(_) => {
                    let error = ErrorCode::InvalidJson.with_message("the body did not arrive in time");
                    return Err(error.with_status(StatusCode::REQUEST_TIMEOUT));
                }
            }
        }
        // Most clients read the response only after sending the whole body, and would see a connection reset.
        let drain_body = async move { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
        tokio::spawn(tokio::time::timeout(LINGER_TIMEOUT, drain_body));
        Err(ApiError::too_large("body"))
    }
}

impl LimitedBody {
    /// Parses the body as a JSON object regardless of its content type. An empty or `null` body gives `{}`. If
    /// parsing fails, the result of `recover_body` is used if there is one.
    pub fn parse_object(&self, recover_body: fn(&[u8]) -> Option<JsonObject>) -> Result<JsonObject> {
        // Some editors and shells on Windows start a file with a byte order mark.
        match self.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.0).trim_ascii() {
            [] => Ok(JsonObject::new()),
            text => parse_json_object(text, "the body must be a JSON object")
                .map(Option::unwrap_or_default)
                .or_else(|error| recover_body(text).ok_or(error)),
        }
    }
}

/// A body that has no actions, parsed by [`LimitedBody::parse_object`].
pub(crate) struct JsonObjectBody(pub JsonObject);

impl<S: Sync> FromRequest<S> for JsonObjectBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        LimitedBody::from_request(request, state).await?.parse_object(|_| None).map(Self)
    }
}
