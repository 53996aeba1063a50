use appsec_gym_registry::report::Comparison;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use super::episode::{SessionResponse, StepResponse};
use super::grading::PlaybackResponse;
use super::tasks::TaskDescription;
use crate::api_error::ErrorResponse;
use crate::responses::{ExplanationResponse, ToolsResponse};
use crate::web::{EpisodePage, ReplayExplanation, RunListing, RunReportResponse};

/// The responses that the web page reads.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "this type only generates a schema")]
struct PageResponses<'a> {
    tasks: Vec<TaskDescription>,
    step: SessionResponse<StepResponse>,
    tools: ToolsResponse,
    explanation: ExplanationResponse,
    playback: PlaybackResponse,
    runs: Vec<RunListing>,
    report: RunReportResponse<'a>,
    comparison: Comparison,
    episodes: EpisodePage<'a>,
    replay_explanation: ReplayExplanation,
    error: ErrorResponse,
}

/// Returns the JSON Schema from which the web page's TypeScript types are generated.
pub fn generate_page_schema() -> Schema {
    SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<PageResponses<'_>>()
}
