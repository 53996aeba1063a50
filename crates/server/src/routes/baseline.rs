//! `POST /baseline`: runs the operator's model once on each task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use appsec_gym_core::EnvironmentError;
use appsec_gym_registry::Gym;
use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions};
use appsec_gym_registry::model_client::{Endpoint, ModelSettings};
use appsec_gym_registry::run_store::EpisodeResult;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api_error::{ApiError, ErrorCode, Result};
use crate::extractors::{JsonObjectBody, RequestContext};
use crate::json_parsing::deserialize_fields;
use crate::mount::MountState;
use crate::openapi::ApiRoute;

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(Method::POST, "/baseline", run_baseline, "Run the operator's model once on each task")
            .with_body::<BaselineRequest>()
            .with_example(json!({})),
    ]
}

/// The endpoint and its key are the operator's settings, so the request has no fields for them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BaselineRequest {
    model: Option<String>,
    tasks: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct BaselineResponse {
    model: String,
    /// The score of each task.
    scores: IndexMap<String, f64>,
    average: f64,
}

async fn run_baseline(
    State(mount): MountState,
    request_context: RequestContext,
    headers: HeaderMap,
    JsonObjectBody(body): JsonObjectBody,
) -> Result<Json<BaselineResponse>> {
    let state = &mount.state;
    if !state.origin_validator.is_local(&headers) {
        request_context.role.require_operator("/baseline from another machine")?;
    }
    let BaselineRequest { model, tasks } = deserialize_fields(body)?;
    let tasks = match tasks.filter(|tasks| !tasks.is_empty()) {
        Some(tasks) => tasks,
        None => list_default_tasks(&state.gym, mount.default_options.task_id.as_deref())?,
    };
    for task in &tasks {
        state.gym.find_task(Some(task)).map_err(|error| {
            ErrorCode::ValidationError.with_message(error).with_status(StatusCode::BAD_REQUEST)
        })?;
    }
    let settings = ModelSettings { model, ..ModelSettings::default() };
    let Endpoint { model, .. } = Endpoint::resolve(&settings, |name| std::env::var(name).ok()).map_err(|_| {
        ErrorCode::EndpointError
            .with_message("no model is set up: start the server with API_BASE_URL, MODEL_NAME and the endpoint's key")
            .with_status(StatusCode::SERVICE_UNAVAILABLE)
    })?;
    let baseline_guard = Arc::clone(&state.baseline_lock).try_lock_owned().map_err(|_| {
        ErrorCode::Overloaded.with_message("a baseline is running already").with_status(StatusCode::CONFLICT)
    })?;

    let (gym, interrupt_guard) = (state.gym.clone(), InterruptGuard::default());
    let interrupt = Arc::clone(&interrupt_guard.0);
    let job = tokio::task::spawn_blocking(move || {
        let _baseline_guard = baseline_guard;
        evaluate_model(&gym, tasks, settings, &interrupt)
    });
    let scores = state.shutdown.run_until_cancelled(job).await;
    let scores = scores
        .ok_or_else(|| ApiError::shutting_down(ErrorCode::Overloaded))?
        .map_err(EnvironmentError::new)??;
    let average = scores.values().sum::<f64>() / scores.len() as f64;
    Ok(Json(BaselineResponse { model, scores, average }))
}

/// Returns the classic tasks of the environment of `task_id`, or its generated task if it has none.
fn list_default_tasks(gym: &Gym, task_id: Option<&str>) -> Result<Vec<String>> {
    let (environment, generated_task) = gym.find_task(task_id)?;
    let classic_tasks = environment.tasks().iter().filter(|task| !task.is_generated());
    let classic_tasks: Vec<_> = classic_tasks.map(|task| task.task_id.to_owned()).collect();
    Ok(if classic_tasks.is_empty() { vec![generated_task.task_id.to_owned()] } else { classic_tasks })
}

fn evaluate_model(
    gym: &Gym,
    tasks: Vec<String>,
    settings: ModelSettings,
    interrupt: &AtomicBool,
) -> Result<IndexMap<String, f64>> {
    let plan = EvaluationPlan { tasks, ..EvaluationPlan::new("", 1) };
    let run_options = RunOptions { interrupt: Some(interrupt), ..RunOptions::default() };
    let evaluation = gym.evaluate_agent(&plan, &AgentConfig::Model(settings), run_options)?;
    if let Some(stop_reason) = evaluation.stop_reason {
        return Err(ErrorCode::EndpointError.with_message(stop_reason));
    }
    let scores = evaluation.records.into_iter().map(|record| match record.result {
        EpisodeResult::Scored(outcome) => Ok((record.header.options.task_id, outcome.score)),
        EpisodeResult::EnvironmentError(cause) => Err(EnvironmentError::new(cause).into()),
        EpisodeResult::EndpointError(cause) => Err(ErrorCode::EndpointError.with_message(cause)),
        EpisodeResult::Stopped => Err(ErrorCode::EndpointError.with_message("the evaluation was stopped")),
    });
    scores.collect()
}

/// Interrupts the evaluation on drop, so that a client that disconnects causes no further model costs.
#[derive(Default)]
struct InterruptGuard(Arc<AtomicBool>);

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
