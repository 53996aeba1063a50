//! The listings of environments, tasks and splits.

use std::sync::Arc;

use appsec_gym_core::{JsonObject, ResetOptions, Split};
use appsec_gym_registry::{TaskListing, find_classic_api};
use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantArray;

use super::request_schemas::{LISTED_SEED_COUNT, SplitRequest, TaskIndexRequest, TaskRangeRequest};
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::auth::Role;
use crate::extractors::{JsonObjectBody, RequestContext};
use crate::json_parsing::deserialize_fields;
use crate::mount::{MountPoint, MountState};
use crate::openapi::ApiRoute;

pub(super) fn list_routes() -> Vec<ApiRoute> {
    vec![
        ApiRoute::new(Method::GET, "/list_environments", list_environments, "List the environments"),
        ApiRoute::new(
            Method::GET,
            "/tasks",
            list_tasks,
            "List every task, with its limits and built-in agents",
        ),
        // Under a prefix, this route has the same URL as the root's `/{env}/tasks`.
        ApiRoute::new(Method::POST, "/tasks", list_split_tasks, "List a split of the default task")
            .with_body::<SplitRequest>(),
        ApiRoute::new(Method::GET, "/{env}/splits", list_splits, "List the splits"),
        ApiRoute::new(Method::POST, "/{env}/num_tasks", count_split_tasks, "Count a split's tasks")
            .with_body::<SplitRequest>(),
        ApiRoute::new(
            Method::POST,
            "/{env}/tasks",
            list_split_tasks,
            "List a split's tasks, as reset options",
        )
        .with_body::<SplitRequest>(),
        ApiRoute::new(Method::POST, "/{env}/task_range", list_split_tasks, "List a slice of a split's tasks")
            .with_body::<TaskRangeRequest>(),
        ApiRoute::new(Method::POST, "/{env}/task", get_split_task, "Get one task of a split")
            .with_body::<TaskIndexRequest>(),
    ]
}

async fn list_environments(State(mount): MountState) -> Json<Vec<&'static str>> {
    Json(mount.environments().iter().map(|environment| environment.name()).collect())
}

/// A task, with the schema of its actions. Other properties are details such as `par_steps`, and the valid values
/// of each environment option.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("additionalProperties" = true))]
pub(super) struct TaskDescription {
    #[serde(flatten)]
    listing: TaskListing,
    #[schemars(with = "JsonObject")]
    action_schema: Value,
}

async fn list_tasks(State(mount): MountState) -> Result<Json<Vec<TaskDescription>>> {
    let gym = &mount.state.gym;
    let mut descriptions = Vec::new();
    for environment in mount.environments() {
        let tool_call_schema = gym.generate_schemas(std::slice::from_ref(environment))?.action;
        for task in environment.tasks() {
            let action_schema = match find_classic_api(environment.name()) {
                Some(classic_api) if !task.is_generated() => (classic_api.generate_action_schema)(),
                _ => tool_call_schema.clone(),
            };
            descriptions.push(TaskDescription { listing: gym.describe_task(task.task_id)?, action_schema });
        }
    }
    Ok(Json(descriptions))
}

/// The name of the environment in the path, or else of the mount point's default environment.
struct EnvironmentName(&'static str);

impl FromRequestParts<Arc<MountPoint>> for EnvironmentName {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, mount: &Arc<MountPoint>) -> Result<Self> {
        let gym = &mount.state.gym;
        let environment = match Option::<Path<String>>::from_request_parts(parts, mount).await {
            Ok(Some(Path(name))) => {
                gym.find_environment(&name).map_err(|error| ErrorCode::NotFound.with_message(error))?
            }
            Ok(None) => gym.find_task(mount.default_options.task_id.as_deref())?.0,
            Err(error) => return Err(ErrorCode::NotFound.with_message(error.body_text())),
        };
        Ok(Self(environment.name()))
    }
}

/// The fields of all split requests. `split` is a string so that its aliases and its error message apply.
#[derive(Deserialize)]
struct SplitQuery {
    split: String,
    index: Option<i64>,
    start: Option<i64>,
    stop: Option<i64>,
}

/// The reset options of one task of a split.
#[derive(Clone, Copy, Serialize, JsonSchema)]
struct SplitTask {
    task_id: &'static str,
    split: Split,
    /// Null on the private split, unless the request has the operator's token.
    seed: Option<i64>,
}

/// Returns a function from a seed to the task that `role` may see for it.
fn create_task_builder(
    mount: &MountPoint,
    role: Role,
    task_id: &'static str,
    split_name: &str,
) -> Result<impl Fn(i64) -> SplitTask + use<>> {
    let split: Split = split_name.parse()?;
    let options = ResetOptions { split: Some(split), ..ResetOptions::for_task(task_id) };
    let (_, config) = mount.state.gym.resolve_options(options)?;
    let is_seed_visible = role.authorize_private_split(&config, "a seed").is_ok();
    Ok(move |seed| SplitTask { task_id, split, seed: is_seed_visible.then_some(seed) })
}

#[derive(Serialize, JsonSchema)]
struct SplitDescription {
    name: Split,
    r#type: Split,
}

async fn list_splits(_: EnvironmentName) -> Json<Vec<SplitDescription>> {
    Json(Split::VARIANTS.iter().map(|&split| SplitDescription { name: split, r#type: split }).collect())
}

#[derive(Serialize, JsonSchema)]
struct TaskCountResponse {
    num_tasks: i64,
}

async fn count_split_tasks(
    _: EnvironmentName,
    JsonObjectBody(body): JsonObjectBody,
) -> Result<Json<TaskCountResponse>> {
    deserialize_fields::<SplitQuery>(body)?.split.parse::<Split>()?;
    Ok(Json(TaskCountResponse { num_tasks: LISTED_SEED_COUNT }))
}

#[derive(Serialize, JsonSchema)]
struct SplitTasksResponse {
    tasks: Vec<SplitTask>,
    env_name: &'static str,
}

async fn list_split_tasks(
    State(mount): MountState,
    EnvironmentName(env_name): EnvironmentName,
    request_context: RequestContext,
    JsonObjectBody(body): JsonObjectBody,
) -> Result<Json<SplitTasksResponse>> {
    let query: SplitQuery = deserialize_fields(body)?;
    let seeds =
        query.start.map_or(0, resolve_slice_index)..query.stop.map_or(LISTED_SEED_COUNT, resolve_slice_index);
    let build_task = create_task_builder(&mount, request_context.role, env_name, &query.split)?;
    Ok(Json(SplitTasksResponse { tasks: seeds.map(build_task).collect(), env_name }))
}

/// Counts a negative `index` from the end and clamps the result, as a Python slice does.
fn resolve_slice_index(index: i64) -> i64 {
    (if index < 0 { index + LISTED_SEED_COUNT } else { index }).clamp(0, LISTED_SEED_COUNT)
}

#[derive(Serialize, JsonSchema)]
struct SplitTaskResponse {
    task: SplitTask,
}

async fn get_split_task(
    State(mount): MountState,
    EnvironmentName(env_name): EnvironmentName,
    request_context: RequestContext,
    JsonObjectBody(body): JsonObjectBody,
) -> Result<Json<SplitTaskResponse>> {
    let query: SplitQuery = deserialize_fields(body)?;
    let index = query.index.filter(|index| (0..LISTED_SEED_COUNT).contains(index)).ok_or_else(|| {
        ErrorCode::ValidationError
            .with_message(format_args!("`index` must be from 0 to {}", LISTED_SEED_COUNT - 1))
            .with_status(StatusCode::BAD_REQUEST)
    })?;
    let build_task = create_task_builder(&mount, request_context.role, env_name, &query.split)?;
    Ok(Json(SplitTaskResponse { task: build_task(index) }))
}
