//! The stored format of a run, apart from its trajectories.

use std::ops::Range;

use appsec_gym_core::trajectory::{EpisodeOutcome, FORMAT_VERSION, Trajectory, TrajectoryHeader};
use appsec_gym_core::{JsonObject, truncate_chars};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Identifies a run's agent. Episodes can be appended to a run only under an equal manifest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunManifest {
    pub format_version: u32,
    pub agent: String,
    /// The agent's settings that affect results.
    pub conditions: Value,
}

impl RunManifest {
    pub fn new(agent_name: &str, conditions: Value) -> Self {
        Self { format_version: FORMAT_VERSION, agent: agent_name.to_owned(), conditions }
    }

    /// Describes each setting that differs between this stored manifest and `current`. An absent setting is null.
    pub(super) fn list_differences(&self, current: &Self) -> Vec<String> {
        let list_settings = |manifest: &Self| {
            let mut settings =
                JsonObject::from_iter([("agent name".to_owned(), manifest.agent.as_str().into())]);
            settings.extend(manifest.conditions.as_object().cloned().unwrap_or_default());
            settings
        };
        let [stored, current] = [self, current].map(list_settings);
        let describe_difference = |name: &String| {
            let values = [&stored, &current].map(|settings| settings.get(name).unwrap_or(&Value::Null));
            let [before, after] = values.map(|value| match value {
                Value::Null => "unset".to_owned(),
                value => truncate_chars(&value.to_string(), 60),
            });
            (!values.iter().all_equal()).then(|| match (stored.contains_key(name), before == after) {
                (false, _) => format!("`{name}` was not recorded and is now {after}"),
                (true, true) => format!("`{name}` was changed"),
                (true, false) => format!("`{name}` was {before} and is now {after}"),
            })
        };
        stored.keys().chain(current.keys()).unique().filter_map(describe_difference).collect()
    }
}

/// The token counts that a model endpoint reported. An optional field is absent if it reported none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TokenUsage {
    /// Includes `cached_tokens`.
    pub prompt_tokens: u64,
    /// Includes `reasoning_tokens`.
    pub completion_tokens: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    /// In the endpoint's currency.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl TokenUsage {
    pub fn saturating_add(self, other: Self) -> Self {
        let add_counts = |left: Option<u64>, right| left.into_iter().chain(right).reduce(u64::saturating_add);
        Self {
            prompt_tokens: self.prompt_tokens.saturating_add(other.prompt_tokens),
            completion_tokens: self.completion_tokens.saturating_add(other.completion_tokens),
            reasoning_tokens: add_counts(self.reasoning_tokens, other.reasoning_tokens),
            cached_tokens: add_counts(self.cached_tokens, other.cached_tokens),
            cost: self.cost.into_iter().chain(other.cost).reduce(|left, right| left + right),
        }
    }

    pub fn total_tokens(self) -> u64 {
        self.prompt_tokens.saturating_add(self.completion_tokens)
    }
}

/// An episode's line in the index: everything but its steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EpisodeRecord {
    pub header: TrajectoryHeader,
    pub result: EpisodeResult,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<TokenUsage>,
    /// The episode's byte range in `trajectories.jsonl`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Range<u64>>,
    /// Set by `serve --record`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientEpisode>,
}

/// Links an episode that lost its connection to the replay that continues it, which has the same `episode_id`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClientEpisode {
    pub episode_id: String,
    /// The server ended the episode, because the client left it unfinished.
    pub is_abandoned: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every episode is scored")]
pub enum EpisodeResult {
    Scored(EpisodeOutcome),
    /// The environment failed, so the episode has no score.
    EnvironmentError(String),
    /// The model endpoint or the agent command failed, so the episode has no score.
    EndpointError(String),
    /// The run stopped during the episode. The record exists for its token usage, and the episode is unplayed.
    Stopped,
}

impl EpisodeRecord {
    pub fn from_trajectory(trajectory: &Trajectory, usage: Option<TokenUsage>) -> Self {
        let result = EpisodeResult::Scored(trajectory.outcome.clone());
        Self { header: trajectory.header.clone(), result, usage, bytes: None, client: None }
    }

    pub fn outcome(&self) -> Option<&EpisodeOutcome> {
        match &self.result {
            EpisodeResult::Scored(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Returns `true` if the episode has a score or an error.
    pub fn is_played(&self) -> bool {
        self.result != EpisodeResult::Stopped
    }

    pub fn error_message(&self) -> Option<&str> {
        match &self.result {
            EpisodeResult::Scored(_) | EpisodeResult::Stopped => None,
            EpisodeResult::EnvironmentError(message) | EpisodeResult::EndpointError(message) => Some(message),
        }
    }

    pub(crate) fn total_tokens(&self) -> u64 {
        self.usage.map_or(0, TokenUsage::total_tokens)
    }
}

/// The reason that a run has unplayed episodes. Running it again resumes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "snake_case", tag = "reason", content = "cause")]
pub enum StopReason {
    #[error("interrupted")]
    Interrupted,
    #[error("`eval` was killed, failed, or is still running")]
    Unfinished,
    #[error("the token budget is exhausted")]
    TokenBudget,
    #[error("{0}")]
    Failing(String),
}
