//! Serves the files of the embedded bundle.

use std::path::PathBuf;
use std::sync::Arc;

use appsec_gym_registry::run_store::RunStoreError;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};

use super::runs::build_runs_router;
use crate::mount::MountState;
use crate::state::ServerState;

/// Allows only same-origin resources, and forbids parsing strings as HTML. Hugging Face embeds a Space in a frame.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self' https://huggingface.co; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! serve_bundled_file {
    ($name:literal, $content_type:literal) => {
        serve_static_file(
            include_bytes!(concat!("../../bundle/", $name)),
            $content_type,
            $name.ends_with(".gz"),
        )
    };
}

pub(crate) fn build_web_router(
    state: &Arc<ServerState>,
    run_directories: &[PathBuf],
) -> Result<Router, RunStoreError> {
    Ok(Router::new()
        .route("/web", serve_bundled_file!("index.html", "text/html; charset=utf-8"))
        // The page's URLs are relative to `/web` without a trailing slash.
        .route("/web/", get(Redirect::temporary("../web")))
        .route("/web/app.js", serve_bundled_file!("app.js.gz", "text/javascript; charset=utf-8"))
        .route("/web/app.css", serve_bundled_file!("app.css.gz", "text/css; charset=utf-8"))
        .route("/web/icon.svg", serve_bundled_file!("icon.svg", "image/svg+xml"))
        .route("/web/licences.txt", serve_bundled_file!("licences.txt", "text/plain; charset=utf-8"))
        .merge(build_runs_router(state, run_directories)?))
}

fn serve_static_file(content: &'static [u8], content_type: &'static str, is_gzipped: bool) -> MethodRouter {
    let etag = format!("\"{:.16}\"", blake3::hash(content).to_hex().as_str());
    get(async move |request_headers: HeaderMap| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
            (header::ETAG, &etag),
        ];
        if request_headers.get(header::IF_NONE_MATCH).is_some_and(|cached_etag| *cached_etag == etag) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, is_gzipped.then_some([(header::CONTENT_ENCODING, "gzip")]), content).into_response()
    })
}

/// Redirects a request that prefers HTML from a mount point's root to the page. Other requests reach the route.
pub(crate) async fn redirect_browsers(State(mount): MountState, request: Request, next: Next) -> Response {
    let has_runs = mount.state.has_runs;
    let accept_header = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let mut response =
        match (accept_header.is_some_and(|types| types.starts_with("text/html")), &mount.environment) {
            (false, _) => next.run(request).await,
            (true, None) if has_runs => Redirect::temporary("web#/runs").into_response(),
            (true, None) => Redirect::temporary("web").into_response(),
            (true, Some(environment)) => {
                Redirect::temporary(&format!("web#/?task_id={}", environment.name())).into_response()
            }
        };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    response
}
