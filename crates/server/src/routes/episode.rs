//! Episodes over plain HTTP. `/reset` returns a session id, which the other routes take.

use std::sync::Arc;

use appsec_gym_core::{Episode, EpisodeState, JsonObject, Step};
use appsec_gym_registry::parse_reset_object;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderName, Method, header};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::request_schemas::{ResetRequest, SessionRequest, StepRequest};
use crate::action_recovery::recover_step_body;
use crate::api_error::{ErrorCode, Result};
use crate::extractors::{JsonObjectBody, LimitedBody, RequestContext, SESSION_ID_KEY, take_session_id};
use crate::mount::MountState;
use crate::openapi::{ApiRoute, RequestSchema, RouteParameter};
use crate::responses::{CloseResponse, ExplanationResponse, ToolsResponse};
use crate::session::{EpisodeCommand, SessionHandle};

pub(super) fn list_routes() -> Vec<ApiRoute> {
    const SESSION_PARAMETER: RouteParameter = RouteParameter::QueryString(SESSION_ID_KEY);
    vec![
        ApiRoute::new(Method::POST, "/reset", reset_episode, "Start an episode")
            .with_request(RequestSchema::with_reset_options::<ResetRequest>())
            .with_example(json!({ "seed": 1 })),
        ApiRoute::new(Method::POST, "/step", execute_step, "Execute an action")
            .with_body::<StepRequest>()
            .with_reset_link(),
        ApiRoute::new(Method::POST, "/finish", finish_episode, "End and score an unfinished episode")
            .with_body::<SessionRequest>()
            .with_example(json!({}))
            .with_reset_link(),
        ApiRoute::new(Method::POST, "/close", close_session, "Close a session")
            .with_body::<SessionRequest>()
            .with_example(json!({}))
            .with_reset_link(),
        ApiRoute::new(Method::GET, "/state", get_state, "Get an episode's state")
            .with_parameter(SESSION_PARAMETER)
            .with_reset_link(),
        ApiRoute::new(
            Method::GET,
            "/explanation",
            get_explanation,
            "Get the graded items of an ended episode",
        )
        .with_parameter(SESSION_PARAMETER)
        .with_reset_link(),
        ApiRoute::new(Method::GET, "/tools", list_tools, "List an episode's tools, also as OpenAI functions")
            .with_parameter(SESSION_PARAMETER)
            .with_parameter(RouteParameter::ResetOption("task_id"))
            .with_parameter(RouteParameter::ResetOption("difficulty")),
    ]
}

/// A response with the id of its session.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Session{T}")]
pub(super) struct SessionResponse<T> {
    #[serde(flatten)]
    body: T,
    session_id: Arc<str>,
}

fn add_session_id<T>(handle: &SessionHandle, body: T) -> Json<SessionResponse<T>> {
    Json(SessionResponse { body, session_id: Arc::clone(&handle.session.id) })
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StepResponse {
    #[serde(flatten)]
    step: Step,
    /// Additional values that the clients of some classic tasks read.
    #[serde(skip_serializing_if = "Option::is_none")]
    info: Option<Value>,
}

impl StepResponse {
    fn new(episode: &Episode, step: Step) -> Self {
        Self { step, info: episode.info() }
    }
}

/// The cookie never selects the session to reset, because concurrent episodes may share a cookie jar.
async fn reset_episode(
    State(mount): MountState,
    request_context: RequestContext,
    JsonObjectBody(mut body): JsonObjectBody,
) -> Result<([(HeaderName, String); 1], Json<SessionResponse<StepResponse>>)> {
    let session_id = take_session_id(&mut body)?.or_else(|| request_context.query_session_id.clone());
    let options = parse_reset_object(&body)?.or(&request_context.parse_options(&mount)?);
    mount.state.validate_reset_options(&options, request_context.role)?;
    let existing_handle =
        session_id.and_then(|session_id| request_context.join_session(&mount, &session_id).ok());
    let (handle, response) = if let Some(handle) = existing_handle {
        let response = handle.reset_episode(options, StepResponse::new).await?;
        (handle, response)
    } else {
        if let Some(cookie_session_id) = &request_context.cookie_session_id
            && let Ok(previous_session) = mount.sessions.find_session(cookie_session_id)
        {
            previous_session.mark_superseded();
        }
        let handle = request_context.open_session(&mount)?;
        // If the reset fails or the client disconnects, no client receives this session's id, so it must be evictable.
        handle.session.mark_superseded();
        let response =
            handle.reset_episode(options, StepResponse::new).await.inspect_err(|_| handle.close_session())?;
        (handle, response)
    };
    // Without `Path`, the cookie is scoped to the prefix that set it, even behind a proxy.
    let cookie = format!("{SESSION_ID_KEY}={}; HttpOnly; SameSite=Strict", handle.session.id);
    Ok(([(header::SET_COOKIE, cookie)], add_session_id(&handle, response)))
}

/// Executes the body's `action`, or the body itself if it has no such field.
async fn execute_step(
    State(mount): MountState,
    request_context: RequestContext,
    body: LimitedBody,
) -> Result<Json<SessionResponse<StepResponse>>> {
    let mut body = body.parse_object(recover_step_body)?;
    let handle = request_context.resolve_session(&mount, &mut body)?;
    let action = match body.remove("action") {
        Some(action) => action,
        None if body.is_empty() => {
            return Err(ErrorCode::ValidationError.with_message("the body has no `action`"));
        }
        None => body.into(),
    };
    Ok(add_session_id(
        &handle,
        handle.execute_command(EpisodeCommand::Step(action), StepResponse::new).await?,
    ))
}

async fn finish_episode(
    State(mount): MountState,
    request_context: RequestContext,
    JsonObjectBody(mut body): JsonObjectBody,
) -> Result<Json<SessionResponse<StepResponse>>> {
    let handle = request_context.resolve_session(&mount, &mut body)?;
    Ok(add_session_id(&handle, handle.execute_command(EpisodeCommand::Finish, StepResponse::new).await?))
}

async fn close_session(
    State(mount): MountState,
    request_context: RequestContext,
    JsonObjectBody(mut body): JsonObjectBody,
) -> Result<Json<SessionResponse<CloseResponse>>> {
    let handle = request_context.resolve_session(&mount, &mut body)?;
    handle.close_session();
    Ok(add_session_id(&handle, CloseResponse { closed: true }))
}

async fn get_state(
    State(mount): MountState,
    request_context: RequestContext,
) -> Result<Json<SessionResponse<EpisodeState>>> {
    let handle = request_context.resolve_session(&mount, &mut JsonObject::new())?;
    Ok(add_session_id(&handle, handle.get_episode_state().await?))
}

async fn get_explanation(
    State(mount): MountState,
    request_context: RequestContext,
) -> Result<Json<ExplanationResponse>> {
    request_context.resolve_session(&mount, &mut JsonObject::new())?.explain_episode().await.map(Json)
}

/// Lists the tools of the session in the query string, or else those of the reset options in it.
async fn list_tools(
    State(mount): MountState,
    request_context: RequestContext,
) -> Result<Json<ToolsResponse>> {
    Ok(Json(match &request_context.query_session_id {
        Some(session_id) => {
            request_context.join_session(&mount, session_id)?.list_tools(ToolsResponse::new).await?
        }
        None => ToolsResponse::new(mount.state.gym.list_tools(request_context.parse_options(&mount)?)?),
    }))
}
