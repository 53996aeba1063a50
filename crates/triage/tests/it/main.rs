//! Integration tests that run triage episodes through the public API.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers fail by panicking")]

mod agents;
mod catalogue;
mod classic;
mod grading;
mod public_data;
mod tools;
mod user_data;

use std::sync::Arc;

use appsec_gym_core::trajectory::EpisodeOutcome;
use appsec_gym_core::{
    Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig, Step, build_tool_call,
};
use appsec_gym_triage::TriageEnvironment;
use serde_json::{Value, json};

/// An environment with the reset options of one episode.
#[derive(Clone)]
struct EpisodeFixture {
    environment: Arc<dyn Environment>,
    options: Value,
}

impl EpisodeFixture {
    fn new(options: Value) -> Self {
        Self { environment: Arc::new(TriageEnvironment::default()), options }
    }

    fn from_seed(difficulty: u8, seed: u64) -> Self {
        Self::new(json!({ "difficulty": difficulty, "seed": seed }))
    }

    fn with_option(&self, option: &str, value: impl Into<Value>) -> Self {
        let mut fixture = self.clone();
        fixture.options[option] = value.into();
        fixture
    }

    fn iter_seeds(&self, count: u64) -> impl Iterator<Item = Self> {
        (0..count).map(|seed| self.with_option("seed", seed))
    }

    fn try_start_episode(&self) -> Result<(Episode, Step), appsec_gym_core::Error> {
        let reset_options = ResetOptions::from_json(&self.options, []).unwrap();
        let task_id = reset_options.task_id.as_deref().unwrap_or("triage");
        let task = self.environment.tasks().iter().find(|task| task.task_id == task_id).unwrap();
        let config = ScenarioConfig::new(EpisodeOptions::resolve(reset_options, task).unwrap(), None);
        Episode::start(Arc::clone(&self.environment), config, String::new(), true)
    }

    fn start_episode(&self) -> (Episode, Step) {
        self.try_start_episode().unwrap()
    }

    fn render_briefing(&self) -> String {
        self.start_episode().0.render_briefing()
    }

    fn run_agent(&self, agent: &str) -> Episode {
        let (mut episode, first) = self.start_episode();
        let mut agent = self.environment.create_agent(agent, episode.config()).unwrap();
        episode.run_agent(first, agent.as_mut()).unwrap();
        episode
    }

    fn collect_solver_actions(&self) -> Vec<Value> {
        self.run_agent("solver").take_trajectory("solver").unwrap().actions().cloned().collect()
    }

    fn run_actions(&self, actions: &[Value]) -> EpisodeOutcome {
        let (mut episode, _) = self.start_episode();
        for action in actions {
            episode.step(action).unwrap();
        }
        episode.finish().unwrap();
        episode.outcome().unwrap()
    }

    /// Returns the mean score and the success rate of `agent` over the seeds `0..episode_count`.
    fn evaluate_agent(&self, agent: &str, episode_count: u64) -> (f64, f64) {
        let outcomes: Vec<EpisodeOutcome> = self
            .iter_seeds(episode_count)
            .map(|fixture| fixture.run_agent(agent).outcome().unwrap())
            .collect();
        let success_count = outcomes.iter().filter(|outcome| outcome.success).count();
        (
            outcomes.iter().map(|outcome| outcome.score).sum::<f64>() / episode_count as f64,
            success_count as f64 / episode_count as f64,
        )
    }
}

fn build_close_call(summary: &str) -> Value {
    build_tool_call("close_report", json!({ "resolution_summary": summary }))
}
