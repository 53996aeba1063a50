//! The server's health, metadata, schemas and metrics.

use appsec_gym_core::EnvironmentError;
use appsec_gym_registry::Schemas;
use axum::Json;
use axum::extract::State;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::api_error::Result;
use crate::mount::MountState;
use crate::openapi::{ApiRoute, DocumentedResponse};

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(Method::GET, "/health", get_health, "Check that the server is running"),
        ApiRoute::new(Method::GET, "/metadata", get_metadata, "Get the name and version"),
        ApiRoute::new(
            Method::GET,
            "/schema",
            get_schemas,
            "Get the JSON Schemas of actions, observations, state and reset options",
        ),
        ApiRoute::new(Method::GET, "/metrics", get_metrics, "Get the Prometheus metrics"),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
enum HealthResponse {
    Healthy,
}

async fn get_health() -> Json<HealthResponse> {
    Json(HealthResponse::Healthy)
}

/// OpenEnv's environment metadata.
#[derive(Serialize, JsonSchema)]
pub(super) struct MetadataResponse {
    name: &'static str,
    description: &'static str,
    version: &'static str,
    author: Option<&'static str>,
    readme_content: Option<&'static str>,
    documentation_url: Option<&'static str>,
}

pub(super) async fn get_metadata(State(mount): MountState) -> Json<MetadataResponse> {
    Json(MetadataResponse {
        name: mount.name(),
        description: mount.description(),
        version: env!("CARGO_PKG_VERSION"),
        author: None,
        readme_content: None,
        documentation_url: None,
    })
}

async fn get_schemas(State(mount): MountState) -> Result<Json<Schemas>> {
    Ok(Json(mount.get_schemas()?.clone()))
}

/// Metrics in Prometheus's text format.
struct MetricsResponse(String);

impl IntoResponse for MetricsResponse {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], self.0).into_response()
    }
}

impl DocumentedResponse for MetricsResponse {
    const MEDIA_TYPE: &'static str = "text/plain";
    type Body = String;
}

async fn get_metrics(State(mount): MountState) -> Result<MetricsResponse> {
    let text =
        mount.state.metrics.render_text(mount.sessions.count_sessions()).map_err(EnvironmentError::new)?;
    Ok(MetricsResponse(text))
}
