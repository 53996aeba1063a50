//! Routes that run a whole episode in one request, from a list of actions or with a built-in agent.

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{EnvironmentError, Explanation, JsonObject, MAX_STEP_LIMIT, ResetOptions};
use appsec_gym_registry::{Gym, find_classic_api, parse_reset_object, parse_reset_options};
use axum::Json;
use axum::extract::State;
use axum::http::Method;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::request_schemas::{ClassicGraderRequest, DEFAULT_AGENT, GraderRequest, PlaybackRequest};
use crate::action_recovery::recover_grader_body;
use crate::api_error::{ErrorCode, Result};
use crate::extractors::{JsonObjectBody, LimitedBody, RequestContext};
use crate::json_size::estimate_object_bytes;
use crate::mount::{MountPoint, MountState};
use crate::openapi::{ApiRoute, RequestSchema};
use crate::responses::ExplanationResponse;

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(Method::POST, "/grader", grade_request, "Score a list of actions")
            .with_request(RequestSchema::AnyOf(vec![
                RequestSchema::with_reset_options::<GraderRequest>(),
                RequestSchema::from_type::<ClassicGraderRequest>(),
            ]))
            .with_example(json!({ "seed": 1, "actions": [] })),
        ApiRoute::new(Method::POST, "/playback", run_playback, "Run a built-in agent")
            .with_request(RequestSchema::with_reset_options::<PlaybackRequest>())
            .with_example(json!({ "seed": 1 })),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum GraderResponse {
    Actions(Box<ActionsGrade>),
    Classic(#[schemars(with = "ClassicGrade")] Value),
}

/// The grade of a list of actions.
#[derive(Serialize, JsonSchema)]
struct ActionsGrade {
    task_id: String,
    #[schemars(range(min = 0, max = 1))]
    score: f64,
    success: bool,
    breakdown: IndexMap<String, f64>,
    #[serde(flatten)]
    details: ExplanationResponse,
}

/// The grade of a request in a classic task's own format.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the environment builds this response, and the type only generates its schema")]
struct ClassicGrade {
    task_id: String,
    #[schemars(range(min = 0, max = 1))]
    score: f64,
    breakdown: JsonObject,
}

async fn grade_request(
    State(mount): MountState,
    request_context: RequestContext,
    body: LimitedBody,
) -> Result<Json<GraderResponse>> {
    let mut body = body.parse_object(recover_grader_body)?;
    let (gym, request_bytes) = (&mount.state.gym, estimate_object_bytes(&body));
    let task_id = body.get("task_id").or(body.get("task")).and_then(Value::as_str);
    let (environment, _) = gym
        .find_task(task_id.or(mount.default_options.task_id.as_deref()))
        .map_err(|error| ErrorCode::NotFound.with_message(error))?;
    let actions = match body.shift_remove("actions") {
        Some(Value::Array(actions)) if actions.len() <= MAX_STEP_LIMIT as usize => actions,
        Some(_) => {
            return Err(ErrorCode::ValidationError
                .with_message(format_args!("`actions` must be a list of at most {MAX_STEP_LIMIT} actions")));
        }
        None => {
            let environment_name = environment.name();
            return run_on_worker(&mount, request_bytes, move |_| {
                grade_classic_request(environment_name, &body)
            })
            .await;
        }
    };
    let options = parse_authorized_options(&mount, &request_context, body, "/grader")?;
    let (_, task) = gym.find_task(options.task_id.as_deref())?;
    if options.seed.is_none() && task.is_generated() {
        return Err(ErrorCode::ValidationError
            .with_message("`seed` is missing: it selects the scenario for `actions`"));
    }
    run_on_worker(&mount, request_bytes, move |gym| grade_actions(gym, options, &actions)).await
}

fn grade_classic_request(environment_name: &str, body: &JsonObject) -> Result<GraderResponse> {
    let grader = find_classic_api(environment_name).and_then(|classic_api| classic_api.grade_request);
    let result = grader.and_then(|grader| grader(body)).ok_or_else(|| {
        ErrorCode::ValidationError.with_message("send the reset options and a list of `actions`")
    })?;
    Ok(GraderResponse::Classic(result?))
}

fn grade_actions(gym: &Gym, options: ResetOptions, actions: &[Value]) -> Result<GraderResponse> {
    let details = ExplanationResponse::from_episode(&gym.run_actions(options, actions)?)?;
    Ok(GraderResponse::Actions(Box::new(ActionsGrade {
        task_id: details.options.task_id.clone(),
        score: details.outcome.score,
        success: details.outcome.success,
        breakdown: details.outcome.score_breakdown.clone(),
        details,
    })))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PlaybackResponse {
    trajectory: Trajectory,
    explanation: Vec<Explanation>,
}

#[derive(Debug, thiserror::Error)]
#[error("the episode of the agent `{agent_name}` did not end")]
struct UnfinishedPlaybackError {
    agent_name: String,
}

async fn run_playback(
    State(mount): MountState,
    request_context: RequestContext,
    JsonObjectBody(mut body): JsonObjectBody,
) -> Result<Json<PlaybackResponse>> {
    let agent_name = match body.shift_remove("agent") {
        None | Some(Value::Null) => DEFAULT_AGENT.to_owned(),
        Some(Value::String(agent_name)) => agent_name,
        Some(_) => return Err(ErrorCode::ValidationError.with_message("`agent` must be a string")),
    };
    let options = parse_authorized_options(&mount, &request_context, body, "/playback")?;
    run_on_worker(&mount, agent_name.len(), move |gym| {
        let mut episode = gym.run_agent(options, &agent_name)?;
        let Some(explanation) = episode.explain_grade() else {
            return Err(EnvironmentError::new(UnfinishedPlaybackError { agent_name }).into());
        };
        Ok(PlaybackResponse { trajectory: episode.take_trajectory(&agent_name)?, explanation })
    })
    .await
}

/// Merges the reset options in `body`, its `options` field and the query string, in that order of precedence. The
/// client must have access to the scenario's solution, and that error names `operation`.
fn parse_authorized_options(
    mount: &MountPoint,
    request_context: &RequestContext,
    mut body: JsonObject,
    operation: &str,
) -> Result<ResetOptions> {
    let nested_options = parse_reset_options(&body.shift_remove("options").unwrap_or_default())?;
    let options = parse_reset_object(&body)?.or(&nested_options).or(&request_context.parse_options(mount)?);
    let (_, config) = mount.state.gym.resolve_options(options.clone())?;
    mount.state.authorize_solution(request_context.role, &config, operation)?;
    Ok(options)
}

async fn run_on_worker<T: Send + 'static>(
    MountPoint { state, .. }: &MountPoint,
    request_bytes: usize,
    job: impl FnOnce(&Gym) -> Result<T> + Send + 'static,
) -> Result<Json<T>> {
    let gym = state.gym.clone();
    state.workers.run_job(request_bytes, move || job(&gym)).await.map(Json)
}
