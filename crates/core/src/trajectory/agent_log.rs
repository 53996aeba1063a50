//! What the evaluation harness records about the agent, beside the environment's own steps. Replay ignores it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::Display;

use super::nested_json::deserialize_nested_json;

/// A failure of the agent's own. The episode is still scored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AgentFailure {
    /// A response was cut off at its token limit.
    Length,
    /// The provider filtered a response.
    ContentFilter,
    /// The model refused.
    Refusal,
    /// The provider rejected a request under its usage policy.
    Blocked,
    /// A tool call could not be parsed.
    MalformedCall,
    /// The model stopped calling tools, or the command exited with an error.
    GaveUp,
    /// The conversation no longer fit the model's context.
    ContextOverflow,
    /// The command reached its timeout.
    Timeout,
    /// The command's changes exceeded the task's limits, and were graded as no work.
    InvalidChanges,
}

/// A change that the harness made to the conditions of an episode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ConditionChange {
    /// Tools moved from the request's `tools` to the system prompt.
    TextToolMode,
    /// The endpoint required the Responses API.
    ResponsesApi,
    /// The harness dropped or shortened earlier turns.
    ContextTrimmed,
    /// The endpoint rejected its own reasoning in the history, so requests omitted it.
    ReasoningOmitted,
}

/// The agent's side of a whole episode.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentSummary {
    pub failures: BTreeSet<AgentFailure>,
    pub condition_changes: BTreeSet<ConditionChange>,
    /// The model ids that the endpoint reported.
    pub served_models: BTreeSet<String>,
}

impl AgentSummary {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One model response. It is stored with the first step that it produced.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelTurn {
    /// Set on the first turn, and whenever it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The changes made since the previous turn.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub condition_changes: BTreeSet<ConditionChange>,
    /// The number of earliest turns that the prompt omitted.
    pub dropped_turns: usize,
    /// The provider's reasoning fields, as received.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_nested_json")]
    pub reasoning: Option<Value>,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<AgentFailure>,
}
