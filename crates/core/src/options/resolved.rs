use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parsing::parse_integer;
use crate::{
    EnvironmentOptions, MAX_DIFFICULTY, MAX_STEP_LIMIT, RequestError, ResetOptions, RewardMode, Split,
    TaskKind, TaskSpec, generate_random_id,
};

/// Reset options with all defaults applied. Together with the task version they determine a scenario.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct EpisodeOptions {
    pub task_id: String,
    pub seed: u64,
    pub split: Split,
    pub difficulty: u8,
    /// Null selects the step rewards that the task itself defines.
    pub reward: Option<RewardMode>,
    pub max_steps: u32,
    #[serde(flatten)]
    pub environment_options: EnvironmentOptions,
}

impl From<EpisodeOptions> for ResetOptions {
    fn from(options: EpisodeOptions) -> Self {
        Self {
            task_id: Some(options.task_id),
            seed: Some(options.seed),
            split: Some(options.split),
            difficulty: Some(options.difficulty),
            reward: options.reward,
            max_steps: Some(options.max_steps),
            episode_id: None,
            environment_options: options.environment_options,
        }
    }
}

impl EpisodeOptions {
    /// Applies the defaults of `task`. The caller must have validated `task_id` and `environment_options`.
    pub fn resolve(requested: ResetOptions, task: &TaskSpec) -> Result<Self, RequestError> {
        let difficulty = requested.difficulty.unwrap_or(1);
        let (default_max_steps, default_reward) = match task.kind {
            TaskKind::Generated { max_steps } => {
                (max_steps.get(usize::from(difficulty)).copied(), Some(RewardMode::Final))
            }
            TaskKind::Classic { max_steps, .. } => (Some(max_steps), None),
        };
        let default_max_steps =
            default_max_steps.filter(|_| difficulty <= MAX_DIFFICULTY).ok_or_else(|| {
                RequestError::invalid_value(
                    "difficulty",
                    format!("from 0 to {MAX_DIFFICULTY}"),
                    &difficulty.into(),
                )
            })?;
        let max_steps = requested.max_steps.unwrap_or(default_max_steps);
        Ok(Self {
            task_id: task.task_id.to_owned(),
            seed: requested.seed.unwrap_or_else(generate_random_id),
            split: requested.split.unwrap_or_default(),
            difficulty,
            reward: requested.reward.or(default_reward),
            max_steps: parse_integer("max_steps", &max_steps.into(), 1, MAX_STEP_LIMIT)?,
            environment_options: requested.environment_options,
        })
    }
}
