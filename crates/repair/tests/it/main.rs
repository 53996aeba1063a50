//! Plays the environment as an agent would. These tests run real apps, so they need the sandbox's runtimes.

#![expect(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test helpers may panic")]

mod export;
mod generation;
mod patches;
mod slips;
mod tools;

use std::sync::Arc;

use appsec_gym_core::{
    Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig, Step, build_tool_call,
};
use appsec_gym_repair::RepairEnvironment;
use serde_json::{Value, json};

const FRAMEWORKS: [&str; 3] = ["fastapi", "express", "django"];
/// The number of seeds that a test tries when it searches for a scenario with some property.
const MAX_SEARCH_SEEDS: u64 = 1000;
/// An upper bound on the length of the solver's action list.
const MAX_SOLVER_ACTIONS: usize = 1000;

fn setup(options: Value) -> ScenarioConfig {
    ScenarioConfig::new(
        EpisodeOptions::resolve(
            ResetOptions::from_json(&options, appsec_gym_repair::DEFINITION.options).unwrap(),
            &RepairEnvironment.tasks()[0],
        )
        .unwrap(),
        None,
    )
}

struct Game {
    episode: Episode,
    first: Step,
}

impl Game {
    fn new(setup: &ScenarioConfig) -> Self {
        let (episode, first) =
            Episode::start(Arc::new(RepairEnvironment), setup.clone(), String::new(), false).unwrap();
        Self { episode, first }
    }

    fn step(&mut self, action: &Value) -> Value {
        self.episode.step(action).unwrap().observation.to_value()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.step(&build_tool_call(tool, arguments))
    }

    fn text(&mut self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments)["text"].as_str().unwrap().to_owned()
    }

    fn submit(&mut self) -> Value {
        self.call("submit_fix", json!({}))
    }

    fn measure(&self, name: &str) -> f64 {
        self.episode.outcome().unwrap().measures[name]
    }
}

/// The last observation of a built-in agent's episode.
fn played(agent: &str, setup: &ScenarioConfig) -> Value {
    let Game { mut episode, first } = Game::new(setup);
    episode
        .run_agent(first, RepairEnvironment.create_agent(agent, setup).unwrap().as_mut())
        .unwrap()
        .observation
        .to_value()
}

/// The solver's calls to one tool.
fn solver_calls(setup: &ScenarioConfig, tool: &str) -> Vec<Value> {
    let (first, mut solver) =
        (Game::new(setup).first, RepairEnvironment.create_agent("solver", setup).unwrap());
    let actions: Vec<Value> =
        std::iter::from_fn(|| solver.next_action(&first)).take(MAX_SOLVER_ACTIONS + 1).collect();
    assert!(
        actions.len() <= MAX_SOLVER_ACTIONS,
        "the solver returned more than {MAX_SOLVER_ACTIONS} actions"
    );
    actions.into_iter().filter(|action| action["tool_name"] == tool).collect()
}
