//! `POST /episodes`: starts one episode, and returns an opaque URL that a harness gives to its agent.

use std::sync::Arc;

use appsec_gym_registry::parse_reset_object;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::request_schemas::EpisodeUrlRequest;
use crate::api_error::{ErrorCode, Result};
use crate::auth::Role;
use crate::extractors::{JsonObjectBody, RequestContext};
use crate::mount::MountState;
use crate::openapi::{ApiRoute, RequestSchema};
use crate::seeds::derive_secret_seed;
use crate::session::SessionHandle;

/// An episode URL is this path, followed by the id of a single-episode session.
pub(super) const EPISODES_PATH: &str = "/episodes";

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(
            Method::POST,
            EPISODES_PATH,
            create_episode_url,
            "Create an opaque URL for one episode",
        )
        .with_request(RequestSchema::with_reset_options::<EpisodeUrlRequest>())
        .with_example(json!({ "seed": 1 })),
    ]
}

#[derive(Serialize, JsonSchema)]
struct EpisodeUrlResponse {
    /// The base URL for OpenEnv and HTTP clients.
    url: String,
    /// The URL for MCP clients.
    mcp_url: String,
    /// The id for `/finish`, `/explanation` and `/close`.
    session_id: Arc<str>,
}

async fn create_episode_url(
    State(mount): MountState,
    request_context: RequestContext,
    headers: HeaderMap,
    JsonObjectBody(body): JsonObjectBody,
) -> Result<Json<EpisodeUrlResponse>> {
    let (state, role) = (&mount.state, request_context.role);
    // Otherwise an agent could create more episodes on its own scenario, and compare their scores.
    role.require_role(Role::GeneratedTokenHolder, "creating an episode URL")?;
    let origin = get_request_origin(&headers)?;
    let mut options = parse_reset_object(&body)?.or(&request_context.parse_options(&mount)?);
    state.validate_reset_options(&options, role)?;
    let (_, config) = state.gym.resolve_options(options.clone())?;
    // A private scenario already depends on a secret, and its seed must match that of `eval`.
    if !config.is_private() && state.is_generated_task(&config)? {
        options.seed = options.seed.map(|seed| derive_secret_seed(&state.authenticator, seed));
    }
    let session = mount.sessions.open_single_episode_session()?;
    let handle = SessionHandle { store: Arc::clone(&mount.sessions), session, role };
    handle.start_episode(options, |_, _| ()).await.inspect_err(|_| handle.close_session())?;
    let session_id = Arc::clone(&handle.session.id);
    let url = format!("{origin}{EPISODES_PATH}/{session_id}");
    Ok(Json(EpisodeUrlResponse { mcp_url: format!("{url}/mcp"), url, session_id }))
}

/// Returns the scheme and the host by which the client reached the server.
fn get_request_origin(headers: &HeaderMap) -> Result<String> {
    // Each proxy appends its own value, so the first is the client's.
    let get_first_value = |name: &str| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
    let host = get_first_value("x-forwarded-host")
        .or_else(|| get_first_value("host"))
        .ok_or_else(|| ErrorCode::ValidationError.with_message("the header `Host` is missing"))?;
    let scheme = if get_first_value("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    Ok(format!("{scheme}://{host}"))
}
