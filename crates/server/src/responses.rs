//! Response types that several protocols or routes share.

use appsec_gym_core::trajectory::EpisodeOutcome;
use appsec_gym_core::{Episode, EpisodeOptions, Explanation, JsonObject, ToolSpec};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::api_error::{ErrorCode, Result};

/// The options, the outcome and the graded items of an ended episode.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ExplanationResponse {
    pub options: EpisodeOptions,
    pub outcome: EpisodeOutcome,
    pub explanation: Vec<Explanation>,
}

impl ExplanationResponse {
    pub fn from_episode(episode: &Episode) -> Result<Self> {
        let (outcome, explanation) = episode.outcome().zip(episode.explain_grade()).ok_or_else(|| {
            ErrorCode::OutOfOrder
                .with_message("the episode has not ended; send more steps, or `finish` it first")
        })?;
        Ok(Self { options: episode.config().options.clone(), outcome, explanation })
    }
}

/// An episode's tools, in the two formats that clients pass to models.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ToolsResponse {
    tools: Vec<ToolSpec>,
    /// The entries of an OpenAI `tools` list.
    #[schemars(with = "Vec<JsonObject>")]
    functions: Vec<Value>,
}

impl ToolsResponse {
    pub fn new(tools: &[ToolSpec]) -> Self {
        Self { tools: tools.to_vec(), functions: tools.iter().map(ToolSpec::to_openai_function).collect() }
    }
}

/// Confirms that a session was closed.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CloseResponse {
    #[schemars(extend("const" = true))]
    pub closed: bool,
}
