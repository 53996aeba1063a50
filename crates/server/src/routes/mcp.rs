//! `/mcp` over streamable HTTP.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::api_error::{ErrorCode, Result};
use crate::extractors::{LimitedBody, RequestContext};
use crate::mount::MountState;
use crate::openapi::{ApiRoute, DocumentedResponse, RouteParameter};
use crate::protocol::json_rpc::RpcRequest;
use crate::protocol::mcp::{McpResponse, handle_in_session, handle_without_session, prepend_briefing_tool};
use crate::responses::CloseResponse;

const SESSION_HEADER: &str = "mcp-session-id";

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(Method::POST, "/mcp", handle_rpc_request, "Call MCP, standard or in OpenEnv's dialect")
            .with_body::<RpcRequest>()
            .with_example(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" })),
        ApiRoute::new(Method::DELETE, "/mcp", close_mcp_session, "Close an MCP session")
            .with_parameter(RouteParameter::RequiredHeader("Mcp-Session-Id")),
    ]
}

/// A serialized [`McpResponse`], or status 202 for a notification.
struct McpHttpResponse(Response);

impl IntoResponse for McpHttpResponse {
    fn into_response(self) -> Response {
        self.0
    }
}

impl DocumentedResponse for McpHttpResponse {
    type Body = McpResponse;
}

fn get_session_header(headers: &HeaderMap) -> Option<&str> {
    headers.get(SESSION_HEADER)?.to_str().ok()
}

async fn handle_rpc_request(
    State(mount): MountState,
    request_context: RequestContext,
    headers: HeaderMap,
    LimitedBody(body): LimitedBody,
) -> McpHttpResponse {
    let metrics = &mount.state.metrics;
    let mut request = match RpcRequest::from_slice(&body) {
        Ok(request) if request.is_notification() => {
            return McpHttpResponse(StatusCode::ACCEPTED.into_response());
        }
        Ok(request) => request,
        Err(error) => {
            return McpHttpResponse(Json(McpResponse::from_invalid_request(metrics, error)).into_response());
        }
    };
    let opens_session = matches!(request.method.as_str(), "initialize" | "openenv/session/create");
    let header_session_id = get_session_header(&headers);
    let session_id = request
        .get_string_param("session_id")
        .or(header_session_id)
        .or(request_context.query_session_id.as_deref());
    let handle = match session_id {
        _ if opens_session => request_context.open_session(&mount).map(Some),
        Some(session_id) => request_context.join_session(&mount, session_id).map(Some),
        None => Ok(None),
    };
    let result = match &handle {
        Ok(Some(handle)) => handle_in_session(&mut request, handle).await,
        Ok(None) => handle_without_session(&request, || {
            Ok(prepend_briefing_tool(mount.state.gym.list_tools(request_context.parse_options(&mount)?)?))
        }),
        Err(error) => Err(error.clone()),
    };
    // Status 404 tells a standard client that its session has closed. OpenEnv's client reads errors only with 200.
    let status = match &result {
        Err(error) if error.code == ErrorCode::SessionError && header_session_id.is_some() => {
            StatusCode::NOT_FOUND
        }
        _ => StatusCode::OK,
    };
    let opened_handle = handle.ok().flatten().filter(|_| opens_session);
    let session_header = opened_handle.map(|handle| [(SESSION_HEADER, handle.session.id.to_string())]);
    McpHttpResponse((status, session_header, Json(request.into_response(metrics, result))).into_response())
}

async fn close_mcp_session(
    State(mount): MountState,
    request_context: RequestContext,
    headers: HeaderMap,
) -> Result<Json<CloseResponse>> {
    let session_id = get_session_header(&headers)
        .ok_or_else(|| ErrorCode::ValidationError.with_message("the header `Mcp-Session-Id` is missing"))?;
    request_context.join_session(&mount, session_id)?.close_session();
    Ok(Json(CloseResponse { closed: true }))
}
