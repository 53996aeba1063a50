#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test helpers may panic")]

mod agents;
mod classic;
mod cost_model;
mod episode;
mod evidence;
mod practice;

use std::sync::Arc;

use appsec_gym_audit::AuditEnvironment;
use appsec_gym_core::{
    Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig, ScenarioMetadata, Step,
    build_tool_call,
};
use serde_json::{Value, json};

const MAX_SEARCH_SEEDS: u64 = 20_000;

fn start_episode(options: &Value) -> (Episode, Step) {
    let environment = Arc::new(AuditEnvironment::default());
    let reset_options = ResetOptions::from_json(options, []).unwrap();
    let task_id = reset_options.task_id.as_deref().unwrap_or("audit");
    let task = environment.tasks().iter().find(|task| task.task_id == task_id).unwrap();
    let config = ScenarioConfig::new(EpisodeOptions::resolve(reset_options, task).unwrap(), None);
    Episode::start(environment, config, String::new(), true).unwrap()
}

fn get_metadata(options: &Value) -> ScenarioMetadata {
    let (episode, _) = start_episode(options);
    episode.metadata()
}

fn run_agent_episode(agent: &str, options: &Value) -> Episode {
    let (mut episode, first_step) = start_episode(options);
    let mut agent = episode.environment().create_agent(agent, episode.config()).unwrap();
    episode.run_agent(first_step, agent.as_mut()).unwrap();
    episode
}

struct SolverActions {
    requests: Vec<Value>,
    reports: Vec<Value>,
}

/// Runs the solver on the scenario of `options`, and returns its actions by tool.
fn record_solver_actions(options: &Value) -> SolverActions {
    let trajectory = run_agent_episode("solver", options).take_trajectory("solver").unwrap();
    let filter_actions =
        |name: &str| trajectory.actions().filter(|action| action["tool_name"] == name).cloned().collect();
    SolverActions { requests: filter_actions("send_request"), reports: filter_actions("report_finding") }
}

/// Returns the options of the first scenario with exactly `flaws`, each given as `class/variant` or a prefix of it.
fn find_scenario_options(flaws: &[&str], split: &str) -> Value {
    let has_expected_flaws = |options: &Value| {
        let actual_flaws = get_metadata(options).secrets;
        actual_flaws.len() == flaws.len()
            && actual_flaws.iter().zip(flaws).all(|(flaw, expected)| flaw.starts_with(expected))
    };
    (0..MAX_SEARCH_SEEDS)
        .map(|seed| json!({ "seed": seed, "split": split }))
        .find(has_expected_flaws)
        .unwrap_or_else(|| {
            panic!("no `{split}` seed below {MAX_SEARCH_SEEDS} has exactly the flaws {flaws:?}")
        })
}

/// Executes `actions`, ends the audit, and returns the score.
fn score_actions<'a>(options: &Value, actions: impl IntoIterator<Item = &'a Value>) -> f64 {
    let (mut episode, _) = start_episode(options);
    for action in actions {
        episode.step(action).unwrap();
    }
    episode.step(&build_tool_call("end_audit", json!({}))).unwrap();
    episode.outcome().unwrap().score
}

/// Returns `action` with the arguments in `overrides` replaced.
fn override_arguments(action: &Value, overrides: Value) -> Value {
    let mut modified_action = action.clone();
    modified_action["arguments"].as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    modified_action
}

fn build_request_action(endpoint: &str, strategy: &str, size: u32) -> Value {
    build_tool_call(
        "send_request",
        json!({ "endpoint": endpoint, "payload_strategy": strategy, "size": size }),
    )
}
