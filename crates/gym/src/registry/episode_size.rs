//! Measures the token count of a solver's episodes.

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{Error, ResetOptions, ToolSpec, estimate_tokens};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::{Gym, SOLVER};

/// The estimated tokens in the text of all observations and in all actions, each counted once.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct EpisodeSize {
    /// The median.
    pub typical_tokens: usize,
    /// The 95th percentile.
    pub large_tokens: usize,
    /// The tokens of the tool schemas, which the other counts exclude.
    pub schema_tokens: usize,
    pub typical_steps: usize,
}

impl EpisodeSize {
    pub(crate) fn from_trajectories<'a>(
        trajectories: impl Iterator<Item = &'a Trajectory>,
        tools: &[ToolSpec],
    ) -> Self {
        let (token_counts, step_counts): (Vec<_>, Vec<_>) = trajectories
            .map(|trajectory| (count_tokens(trajectory), trajectory.outcome.steps as usize))
            .unzip();
        Self {
            typical_tokens: compute_percentile(&token_counts, 50),
            large_tokens: compute_percentile(&token_counts, 95),
            schema_tokens: tools
                .iter()
                .map(|tool| estimate_tokens(&tool.to_openai_function().to_string()))
                .sum(),
            typical_steps: compute_percentile(&step_counts, 50),
        }
    }
}

fn count_tokens(trajectory: &Trajectory) -> usize {
    let observation_tokens =
        trajectory.entries.iter().map(|entry| estimate_tokens(entry.step.observation.text()));
    observation_tokens.chain(trajectory.actions().map(|action| estimate_tokens(&action.to_string()))).sum()
}

/// Returns the nearest-rank percentile of `values`, or 0 if `values` is empty.
fn compute_percentile(values: &[usize], percent: usize) -> usize {
    values.iter().copied().sorted().nth((values.len() * percent).div_ceil(100).saturating_sub(1)).unwrap_or(0)
}

impl Gym {
    /// Measures the solver's episodes on the first `seed_count` seeds.
    pub fn measure_episode_size(
        &self,
        options: &ResetOptions,
        seed_count: u64,
    ) -> Result<EpisodeSize, Error> {
        let run_solver = |seed| -> Result<Trajectory, Error> {
            let options = ResetOptions { seed: Some(seed), ..options.clone() };
            Ok(self.run_agent(options, SOLVER)?.take_trajectory(SOLVER)?)
        };
        let trajectories: Vec<_> =
            (0..seed_count).into_par_iter().map(run_solver).collect::<Result<_, _>>()?;
        Ok(EpisodeSize::from_trajectories(trajectories.iter(), self.list_tools(options.clone())?))
    }
}
