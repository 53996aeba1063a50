use appsec_gym_core::{CheckResult, Error, MAX_DIFFICULTY, RequestError, ResetOptions};
use itertools::Itertools;
use serde::Serialize;

use super::agents::check_agents;
use super::generator::check_generator;
use super::target::CheckTarget;
use crate::Gym;

const MAX_EPISODES: u64 = 100_000;

#[derive(Debug, Clone, Default)]
pub struct CheckPlan {
    /// If empty, every generated task.
    pub tasks: Vec<String>,
    /// If empty, every difficulty.
    pub difficulties: Vec<u8>,
    /// Shared by all episodes. Its seed is the first seed.
    pub options: ResetOptions,
    /// The count per agent, task and difficulty. The default is 200, or 24 for a task that runs code.
    pub episodes: Option<u64>,
}

/// The results for one task at one difficulty.
#[derive(Debug, Clone, Serialize)]
pub struct CheckSection {
    pub task_id: String,
    pub difficulty: u8,
    pub episodes: u64,
    #[serde(rename = "findings")]
    pub results: Vec<CheckResult>,
}

impl Gym {
    /// Returns the task id and difficulty of each section of `plan`.
    pub fn list_check_targets(&self, plan: &CheckPlan) -> Result<Vec<(String, u8)>, Error> {
        let generated_tasks = self.tasks().filter(|(_, task)| task.is_generated());
        let generated_ids = generated_tasks.map(|(_, task)| task.task_id.to_owned()).collect_vec();
        if let Some(unknown_id) = plan.tasks.iter().find(|task_id| !generated_ids.contains(task_id)) {
            return Err(Error::unknown_value("generated task", unknown_id, generated_ids));
        }
        let task_ids = if plan.tasks.is_empty() { generated_ids } else { plan.tasks.clone() };
        let difficulties = if plan.difficulties.is_empty() {
            (0..=MAX_DIFFICULTY).collect()
        } else {
            plan.difficulties.clone()
        };
        Ok(task_ids.into_iter().cartesian_product(difficulties).collect())
    }

    pub fn check_task(&self, plan: &CheckPlan, task_id: &str, difficulty: u8) -> Result<CheckSection, Error> {
        let (environment, _) = self.find_task(Some(task_id))?;
        let episode_count = plan.episodes.unwrap_or(if environment.is_blocking() { 24 } else { 200 });
        if !(1..=MAX_EPISODES).contains(&episode_count) {
            let expected = format!("from 1 to {MAX_EPISODES}");
            return Err(RequestError::invalid_value("episodes", expected, &episode_count.into()).into());
        }
        let options = ResetOptions { difficulty: Some(difficulty), ..ResetOptions::for_task(task_id) }
            .or(&plan.options);
        let target = CheckTarget { gym: self, task_id, difficulty, options, episode_count };
        let configs: Vec<_> = (0..episode_count)
            .map(|index| self.resolve_options(target.build_options(index)).map(|(_, config)| config))
            .try_collect()?;
        let results =
            [check_agents(&target)?, check_generator(&target)?, environment.run_checks(&configs)?].concat();
        Ok(CheckSection { task_id: task_id.to_owned(), difficulty, episodes: episode_count, results })
    }
}
