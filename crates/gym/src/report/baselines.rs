use appsec_gym_core::{AgentKind, Error, ResetOptions};
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use super::summary::{compute_mean_score, compute_success_rate};
use crate::Gym;
use crate::registry::SOLVER;
use crate::run_store::EpisodeRecord;

/// The maximum number of scenarios per task that a baseline runs.
const MAX_BASELINE_SCENARIOS: usize = 100;

/// A built-in agent's results on a run's scenarios.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Baseline {
    pub task: String,
    /// `solver` or `best_blind`.
    pub role: &'static str,
    pub agent: &'static str,
    pub episodes: usize,
    pub mean_score: f64,
    pub success_rate: f64,
}

impl Gym {
    /// Runs the solver and every blind agent on the first scenarios of `records`. It skips scenarios of another
    /// task version, key or data set.
    pub fn compute_baselines(&self, records: &[EpisodeRecord]) -> Result<Vec<Baseline>, Error> {
        let headers = records.iter().filter(|record| record.outcome().is_some()).map(|record| &record.header);
        let headers_by_task = headers.into_group_map_by(|header| header.options.task_id.as_str());
        let mut baselines = Vec::new();
        for (task_id, headers) in headers_by_task.into_iter().sorted_by_key(|(task_id, _)| *task_id) {
            let scenarios = (headers.into_iter().unique_by(|header| &header.options))
                .filter_map(|header| {
                    let gym = self.select_scenario_source(header).ok()?;
                    let mismatch = header.find_mismatch(&gym.build_current_header(header).ok()?);
                    mismatch.is_none().then(|| (gym, ResetOptions::from(header.options.clone())))
                })
                .take(MAX_BASELINE_SCENARIOS)
                .collect_vec();
            if scenarios.is_empty() {
                continue;
            }
            let blind_baselines: Vec<_> = (self.list_agents(task_id)?.into_iter())
                .filter(|agent| agent.kind == AgentKind::Blind)
                .map(|agent| Self::run_baseline(task_id, "best_blind", agent.name, &scenarios))
                .try_collect()?;
            baselines.extend(
                blind_baselines
                    .into_iter()
                    .max_by(|left, right| left.mean_score.total_cmp(&right.mean_score)),
            );
            baselines.push(Self::run_baseline(task_id, "solver", SOLVER, &scenarios)?);
        }
        Ok(baselines)
    }

    fn run_baseline(
        task_id: &str,
        role: &'static str,
        agent: &'static str,
        scenarios: &[(Self, ResetOptions)],
    ) -> Result<Baseline, Error> {
        let run_episode = |(gym, options): &(Self, ResetOptions)| {
            gym.run_agent(options.clone(), agent).map(|episode| episode.outcome())
        };
        let outcomes: Vec<_> = scenarios.par_iter().map(run_episode).collect::<Result<_, _>>()?;
        let outcomes = outcomes.iter().flatten().collect_vec();
        Ok(Baseline {
            task: task_id.to_owned(),
            role,
            agent,
            episodes: outcomes.len(),
            mean_score: compute_mean_score(&outcomes),
            success_rate: compute_success_rate(&outcomes),
        })
    }
}
