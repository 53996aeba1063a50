use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::nested_json::deserialize_nested_json;
use super::{AgentSummary, ModelTurn, TrajectoryHeader};
use crate::{Observation, Step};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trajectory {
    pub header: TrajectoryHeader,
    /// The reset, followed by each step.
    pub entries: Vec<TrajectoryEntry>,
    pub outcome: EpisodeOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredEntry")]
pub struct TrajectoryEntry {
    /// The agent's action. Absent for the reset, and for a `finish` that ended the episode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Value>,
    #[serde(flatten)]
    pub step: Step,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_turn: Option<ModelTurn>,
}

/// A [`TrajectoryEntry`] without `flatten`, through which serde cannot deserialize raw JSON.
#[derive(Deserialize, JsonSchema)]
struct StoredEntry {
    #[serde(default, deserialize_with = "deserialize_nested_json")]
    action: Option<Value>,
    observation: Observation,
    reward: Option<f64>,
    done: bool,
    model_turn: Option<ModelTurn>,
}

impl From<StoredEntry> for TrajectoryEntry {
    fn from(StoredEntry { action, observation, reward, done, model_turn }: StoredEntry) -> Self {
        Self { action, step: Step { observation, reward, done }, model_turn }
    }
}

/// The result of an ended episode.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EpisodeOutcome {
    pub score: f64,
    pub success: bool,
    pub end_reason: String,
    pub steps: u32,
    /// The number of steps whose action was invalid.
    #[serde(rename = "mistakes")]
    pub invalid_action_count: u32,
    pub score_breakdown: IndexMap<String, f64>,
    pub measures: IndexMap<String, f64>,
    pub labels: IndexMap<String, String>,
    #[serde(default, skip_serializing_if = "AgentSummary::is_empty")]
    pub agent: AgentSummary,
}

/// One line of a trajectory file. It is generic so that writing can borrow its payload.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TrajectoryLine<Header, Entry, Outcome> {
    Episode(Header),
    Step(Entry),
    Outcome(Outcome),
}

impl Trajectory {
    /// Iterates over the agent's actions, in order.
    pub fn actions(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().filter_map(|entry| entry.action.as_ref())
    }

    /// Serializes the episode as JSON Lines into one buffer, so that it can be stored with one write.
    pub fn to_jsonl(&self) -> serde_json::Result<Vec<u8>> {
        let lines = std::iter::once(TrajectoryLine::Episode(&self.header))
            .chain(self.entries.iter().map(TrajectoryLine::Step))
            .chain([TrajectoryLine::Outcome(&self.outcome)]);
        let mut bytes = Vec::new();
        for line in lines {
            serde_json::to_writer(&mut bytes, &line)?;
            bytes.push(b'\n');
        }
        Ok(bytes)
    }
}
