//! Combines the route table, the WebSocket routes, the documentation and the web page into one router.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{OriginalUri, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use swagger_ui_dist::{ApiDefinition, OpenApiSource};

use super::{baseline, episode, episode_url, grading, mcp, server_info, tasks};
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::error::ServerError;
use crate::extractors::{LimitedBody, RequestContext};
use crate::mount::{MountPoint, MountState};
use crate::openapi::{ApiRoute, RouteSpec, build_document};
use crate::session::SessionStore;
use crate::web::{build_web_router, redirect_browsers};
use crate::websocket::{SocketProtocol, upgrade_connection};

pub(crate) fn build_router(
    sessions: &Arc<SessionStore>,
    run_directories: &[PathBuf],
) -> Result<Router, ServerError> {
    let mut router = build_mount_router(MountPoint::new(sessions, None))
        .nest(&format!("{}/{{session_id}}", episode_url::EPISODES_PATH), build_episode_url_router(sessions))
        .merge(build_web_router(&sessions.state, run_directories)?);
    for environment in sessions.state.gym.environments() {
        let mount = MountPoint::new(sessions, Some(environment));
        router = router.nest(&format!("/{}", environment.name()), build_mount_router(mount));
    }
    Ok(router.fallback(reject_unknown_path).method_not_allowed_fallback(reject_method))
}

/// Returns the routes under an episode URL: those of a session, over each transport.
fn build_episode_url_router(sessions: &Arc<SessionStore>) -> Router {
    let routes = episode::list_routes().into_iter().chain(mcp::list_routes());
    routes
        .fold(build_socket_router(), |router, route| router.route(route.spec.path, route.router))
        .with_state(Arc::new(MountPoint::for_episode_urls(sessions)))
}

fn build_socket_router() -> Router<Arc<MountPoint>> {
    Router::new().route("/ws", get(upgrade_to_openenv)).route("/mcp", get(upgrade_to_json_rpc))
}

fn build_mount_router(mount: MountPoint) -> Router {
    // The document's URL is relative, so that each prefix's page loads that prefix's document.
    let swagger_page = ApiDefinition {
        uri_prefix: "/docs",
        api_definition: OpenApiSource::Uri("openapi.json"),
        title: Some(mount.name()),
    };
    let mount = Arc::new(mount);
    let mut router = build_socket_router().route(
        "/",
        get(server_info::get_metadata).layer(from_fn_with_state(Arc::clone(&mount), redirect_browsers)),
    );
    let route_groups = [
        episode::list_routes(),
        episode_url::list_routes(),
        baseline::list_routes(),
        grading::list_routes(),
        tasks::list_routes(),
        server_info::list_routes(),
        mcp::list_routes(),
    ];
    let mut specs = Vec::new();
    for ApiRoute { spec, router: method_router } in route_groups.into_iter().flatten() {
        router = router.route(spec.path, method_router);
        specs.push(spec);
    }
    let specs: Arc<[RouteSpec]> = specs.into();
    router
        .route(
            "/openapi.json",
            get(async move |State(mount): MountState| build_document(&mount, &specs).map(Json)),
        )
        .with_state(mount)
        .merge(swagger_ui_dist::generate_routes(swagger_page))
}

async fn upgrade_to_openenv(
    State(mount): MountState,
    request_context: RequestContext,
    request: Request,
) -> Result<Response> {
    upgrade_connection(mount, request_context, request, SocketProtocol::OpenEnv)
}

async fn upgrade_to_json_rpc(
    State(mount): MountState,
    request_context: RequestContext,
    request: Request,
) -> Result<Response> {
    if !request.headers().contains_key(header::UPGRADE) {
        // A standard MCP client requests an event stream here. Status 405 tells it that there is none.
        return Ok(([(header::ALLOW, "POST, DELETE")], build_method_error(&Method::GET)).into_response());
    }
    upgrade_connection(mount, request_context, request, SocketProtocol::JsonRpc)
}

/// Reads the body first. Otherwise the connection would close without notice, and the client's next request fail.
async fn reject_unknown_path(OriginalUri(uri): OriginalUri, _body: Result<LimitedBody>) -> ApiError {
    let path = uri.path();
    let hint = if path.ends_with('/') { "no route ends with a slash" } else { "/docs lists the routes" };
    ErrorCode::NotFound.with_message(format_args!("nothing is served at `{path}`; {hint}"))
}

async fn reject_method(method: Method, _body: Result<LimitedBody>) -> ApiError {
    build_method_error(&method)
}

fn build_method_error(method: &Method) -> ApiError {
    ErrorCode::ValidationError
        .with_message(format_args!("this route does not take {method}"))
        .with_status(StatusCode::METHOD_NOT_ALLOWED)
}
