use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::parsing::{MAX_STRING_BYTES, parse_integer, parse_string};
use crate::{
    EnvironmentOptions, JsonObject, MAX_DIFFICULTY, MAX_STEP_LIMIT, OptionSpec, RequestError, RewardMode,
    Split,
};

const COMMON_OPTION_NAMES: [&str; 7] =
    ["task_id", "seed", "split", "difficulty", "reward", "max_steps", "episode_id"];

/// The options of a reset. All are optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ResetOptions {
    /// The task to run; `task` is an alias.
    pub task_id: Option<String>,
    /// Selects the scenario. The default is random.
    pub seed: Option<u64>,
    /// `train` by default. `test` (also `hidden_eval`) contains kinds of scenario that `train` never shows.
    pub split: Option<Split>,
    /// From 0, for very small models, to 3. The default is 1.
    #[schemars(range(max = MAX_DIFFICULTY))]
    pub difficulty: Option<u8>,
    /// `final` gives the score as the last step's reward; `shaped` gives a small part of it earlier.
    pub reward: Option<RewardMode>,
    /// Overrides the task's step limit.
    #[schemars(range(min = 1, max = MAX_STEP_LIMIT))]
    pub max_steps: Option<u32>,
    /// A label that `state` returns.
    #[schemars(length(max = MAX_STRING_BYTES))]
    pub episode_id: Option<String>,
    // The registry adds these to the schema.
    #[serde(flatten)]
    #[schemars(skip)]
    pub environment_options: EnvironmentOptions,
}

impl ResetOptions {
    pub fn for_task(task_id: &str) -> Self {
        Self { task_id: Some(task_id.to_owned()), ..Self::default() }
    }

    /// Like [`from_object`](Self::from_object), but `options` may also be null.
    pub fn from_json<'a>(
        options: &Value,
        declared_options: impl IntoIterator<Item = &'a OptionSpec> + Clone,
    ) -> Result<Self, RequestError> {
        match options {
            Value::Null => Ok(Self::default()),
            Value::Object(options) => Self::from_object(options, declared_options),
            other => Err(RequestError::invalid_value("reset options", "an object", other)),
        }
    }

    /// Parses the common options and `declared_options`, and rejects any other. A null value means unset.
    pub fn from_object<'a>(
        options: &JsonObject,
        declared_options: impl IntoIterator<Item = &'a OptionSpec> + Clone,
    ) -> Result<Self, RequestError> {
        let declared_names = || declared_options.clone().into_iter().map(|option| option.name);
        let mut parsed = Self::default();
        for (name, value) in options.iter().filter(|(_, value)| !value.is_null()) {
            match name.as_str() {
                "task_id" | "task" => {
                    let task_id = parse_string(name, value)?;
                    if let Some(previous) = parsed.task_id.replace(task_id.to_owned())
                        && previous != task_id
                    {
                        return Err(RequestError::ConflictingTasks(previous, task_id.to_owned()));
                    }
                }
                "seed" => parsed.seed = Some(parse_integer(name, value, 0, u64::MAX)?),
                "split" => parsed.split = Some(parse_string(name, value)?.parse()?),
                "difficulty" => parsed.difficulty = Some(parse_integer(name, value, 0, MAX_DIFFICULTY)?),
                "reward" => parsed.reward = Some(parse_string(name, value)?.parse()?),
                "max_steps" => parsed.max_steps = Some(parse_integer(name, value, 1, MAX_STEP_LIMIT)?),
                "episode_id" => parsed.episode_id = Some(parse_string(name, value)?.to_owned()),
                _ => {
                    let name = declared_names().find(|declared| declared == name).ok_or_else(|| {
                        let valid_names = COMMON_OPTION_NAMES.into_iter().chain(declared_names());
                        RequestError::unknown_value("reset option", name, valid_names)
                    })?;
                    parsed.environment_options.insert(name, Some(parse_string(name, value)?.to_owned()));
                }
            }
        }
        Ok(parsed)
    }

    /// Fills the unset options from `defaults`.
    pub fn or(self, defaults: &Self) -> Self {
        Self {
            task_id: self.task_id.or_else(|| defaults.task_id.clone()),
            seed: self.seed.or(defaults.seed),
            split: self.split.or(defaults.split),
            difficulty: self.difficulty.or(defaults.difficulty),
            reward: self.reward.or(defaults.reward),
            max_steps: self.max_steps.or(defaults.max_steps),
            episode_id: self.episode_id.or_else(|| defaults.episode_id.clone()),
            environment_options: self.environment_options.with_defaults(&defaults.environment_options),
        }
    }
}
