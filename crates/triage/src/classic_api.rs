//! ArmorFlo's `/grader` request, executed with the same scenario and grader as a live episode.

use std::collections::BTreeMap;

use appsec_gym_classic::{ClassicApi, accept_classic_actions};
use appsec_gym_core::{Error, JsonObject, MAX_STEP_LIMIT, StepContext, ToolError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::classic::ClassicTask;
use crate::flat_action::{convert_flat_action, generate_flat_action_schema};
use crate::scenario::TriageScenario;
use crate::tools::TOOLS;

pub const CLASSIC_API: ClassicApi = ClassicApi {
    generate_action_schema: generate_flat_action_schema,
    grade_request: Some(grade_classic_request),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TriageGraderRequest {
    classify_action: Option<JsonObject>,
    close_action: Option<JsonObject>,
    action_history: Option<Vec<JsonObject>>,
    applicability_decisions: Option<BTreeMap<String, BTreeMap<String, ApplicabilityValue>>>,
    step_count: Option<u32>,
    max_steps: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected {"applicable": true or false}"#)]
enum ApplicabilityValue {
    Boolean(bool),
    Object { applicable: bool },
}

#[derive(Debug, thiserror::Error)]
enum GraderRequestError {
    #[error("invalid grader request: {:.300}", .0.to_string())]
    InvalidField(serde_path_to_error::Error<serde_json::Error>),
    #[error("`action_history` has {0} actions; the limit is {MAX_STEP_LIMIT}")]
    TooManyActions(usize),
    #[error("`classify_action`: {0}")]
    InvalidClassification(ToolError),
}

/// Grades `request`, or returns `None` if its `task_id` is not a classic triage task.
fn grade_classic_request(request: &JsonObject) -> Option<Result<Value, Error>> {
    let task = ClassicTask::from_id(request.get("task_id")?.as_str()?)?;
    Some(grade_task_request(task, request))
}

fn build_applicability_action(report_id: &str, asset_id: &str, value: &ApplicabilityValue) -> Value {
    let (ApplicabilityValue::Boolean(applicable) | ApplicabilityValue::Object { applicable }) = value;
    json!({ "action_type": "check_applicability", "cve_id": report_id, "asset_id": asset_id, "applicable": applicable })
}

fn grade_task_request(task: &'static ClassicTask, request: &JsonObject) -> Result<Value, Error> {
    // The task defines the inventory, so the request's `assets` are ignored.
    let members = request.iter().filter(|(key, _)| !matches!(key.as_str(), "task_id" | "assets"));
    let members = serde::de::value::MapDeserializer::new(members.map(|(key, value)| (key.as_str(), value)));
    let request: TriageGraderRequest = serde_path_to_error::deserialize(members)
        .map_err(|error| Error::rejected(GraderRequestError::InvalidField(error)))?;
    let history = request.action_history.unwrap_or_default();
    if history.len() > MAX_STEP_LIMIT as usize {
        return Err(Error::rejected(GraderRequestError::TooManyActions(history.len())));
    }
    let step = request.step_count.unwrap_or(0).max(history.len() as u32);
    let context = StepContext {
        step,
        max_steps: request.max_steps.unwrap_or(task.max_steps),
        action_error: None,
        end_reason: None,
    };

    let scenario = TriageScenario::from_classic_task(task, context.max_steps)?;
    let mut scenario = accept_classic_actions(scenario, convert_flat_action);
    let mut execute_action = |action: Value| scenario.execute_action(&action, &TOOLS, context);
    for action in history {
        // As in a live episode, an invalid action changes nothing, and `close_report` ends the episode.
        if execute_action(action.into()).is_ok_and(|result| result.end_reason.is_some()) {
            break;
        }
    }
    let tag_action = |action: Option<JsonObject>, action_type: &str| {
        let mut action = action.filter(|action| !action.is_empty())?;
        action.insert("action_type".to_owned(), action_type.into());
        Some(Value::Object(action))
    };
    let decisions = request.applicability_decisions.iter().flatten().flat_map(|(report_id, assets)| {
        assets.iter().map(move |(asset_id, value)| build_applicability_action(report_id, asset_id, value))
    });
    let classify = tag_action(request.classify_action, "classify");
    // A task with several reports cannot attribute a classification without a report id, so it ignores the error.
    if let Some(Err(error @ ToolError::InvalidAction(_))) = classify.map(&mut execute_action)
        && task.reports.len() == 1
    {
        return Err(Error::rejected(GraderRequestError::InvalidClassification(error)));
    }
    for action in decisions.chain(tag_action(request.close_action, "close")) {
        execute_action(action).map_err(|error| match error {
            ToolError::Environment(cause) => cause.into(),
            ToolError::InvalidAction(_) => Error::rejected(error),
        })?;
    }

    let grade = scenario.run_grader(context)?;
    let round_score = |value: f64| (value * 1e4).round() / 1e4 + 0.0;
    let breakdown: JsonObject = grade
        .breakdown
        .iter()
        .map(|&(name, component)| (name.to_owned(), round_score(component).into()))
        .collect();
    Ok(json!({ "task_id": task.id, "score": round_score(grade.score), "breakdown": breakdown }))
}
