//! Precomputed episodes, so that the client only sends actions and verifies responses.

use anyhow::{Context, Result};
use appsec_gym_core::{Episode, ResetOptions, build_tool_call};
use appsec_gym_registry::Gym;
use rayon::prelude::*;
use serde_json::json;

/// The difficulty of every benchmark that does not specify one.
pub const DEFAULT_DIFFICULTY: u8 = 1;

pub struct EpisodeScript {
    pub task_id: String,
    pub seed: u64,
    pub difficulty: u8,
    /// Each action, serialized as JSON.
    pub actions: Vec<String>,
    /// The expected final observation, from running the same episode in this process.
    pub last_observation: String,
}

impl EpisodeScript {
    pub fn to_reset_options(&self) -> ResetOptions {
        build_reset_options(&self.task_id, self.seed, self.difficulty)
    }

    pub fn to_options_json(&self) -> String {
        let Self { task_id, seed, difficulty, .. } = self;
        format!(r#"{{"task_id":"{task_id}","seed":{seed},"difficulty":{difficulty}}}"#)
    }
}

fn build_reset_options(task_id: &str, seed: u64, difficulty: u8) -> ResetOptions {
    ResetOptions { seed: Some(seed), difficulty: Some(difficulty), ..ResetOptions::for_task(task_id) }
}

/// Generates scripts, each with a unique seed.
pub struct ScriptGenerator {
    pub gym: Gym,
    next_seed: u64,
}

impl ScriptGenerator {
    pub fn new(gym: Gym, first_seed: u64) -> Self {
        Self { gym, next_seed: first_seed }
    }

    /// Returns `count` triage scripts of eight `check_applicability` calls and one `close_report` call.
    pub fn generate_decision_scripts(&mut self, count: usize) -> Result<Vec<EpisodeScript>> {
        self.generate_scripts("triage", DEFAULT_DIFFICULTY, count, |gym, options| {
            let (mut episode, first_step) = gym.reset_recorded(options)?;
            let observation = first_step.observation.to_value();
            let list_ids = |list: &str, key: &'static str| {
                observation
                    .get(list)
                    .and_then(|list| list.as_array())
                    .into_iter()
                    .flatten()
                    .filter_map(move |item| item.get(key))
            };
            let pairs = list_ids("reports", "cve_id")
                .flat_map(|cve| list_ids("assets", "asset_id").map(move |asset| (cve, asset)));
            for (cve, asset) in pairs.cycle().step_by(3).take(8) {
                let decision = json!({ "cve_id": cve, "asset_id": asset, "applicable": true });
                episode.step(&build_tool_call("check_applicability", decision))?;
            }
            episode.step(&build_tool_call("close_report", json!({ "resolution_summary": "Done." })))?;
            let outcome = episode.outcome().context("the episode did not terminate")?;
            anyhow::ensure!(
                (outcome.steps, outcome.invalid_action_count) == (9, 0),
                "expected 9 valid steps; got {} steps, of which {} were invalid",
                outcome.steps,
                outcome.invalid_action_count
            );
            Ok(episode)
        })
    }

    pub fn generate_solver_scripts(
        &mut self,
        task_id: &str,
        difficulty: u8,
        count: usize,
    ) -> Result<Vec<EpisodeScript>> {
        self.generate_scripts(
            task_id,
            difficulty,
            count,
            |gym, options| Ok(gym.run_agent(options, "solver")?),
        )
    }

    /// Returns `count` solver scripts for each environment, or for each blocking one if `blocking_only` is set.
    pub fn generate_mixed_scripts(
        &mut self,
        count: usize,
        blocking_only: bool,
    ) -> Result<Vec<EpisodeScript>> {
        let mut scripts = Vec::new();
        for environment in self.gym.environments().to_vec() {
            if environment.is_blocking() || !blocking_only {
                scripts.extend(self.generate_solver_scripts(
                    environment.name(),
                    DEFAULT_DIFFICULTY,
                    count,
                )?);
            }
        }
        Ok(scripts)
    }

    fn generate_scripts(
        &mut self,
        task_id: &str,
        difficulty: u8,
        count: usize,
        run_episode: impl Fn(&Gym, ResetOptions) -> Result<Episode> + Sync,
    ) -> Result<Vec<EpisodeScript>> {
        let seeds = self.next_seed..self.next_seed + count as u64;
        self.next_seed = seeds.end;
        let build_script = |seed| {
            let options = build_reset_options(task_id, seed, difficulty);
            let trajectory = run_episode(&self.gym, options)?
                .take_trajectory("")
                .context("the episode did not terminate")?;
            Ok(EpisodeScript {
                task_id: task_id.to_owned(),
                seed,
                difficulty,
                actions: trajectory.actions().map(ToString::to_string).collect(),
                last_observation: trajectory
                    .entries
                    .last()
                    .context("the trajectory has no entries")?
                    .step
                    .observation
                    .json()
                    .to_owned(),
            })
        };
        seeds.into_par_iter().map(build_script).collect()
    }
}
