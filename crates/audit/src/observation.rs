//! The typed fields of an observation, under StateStrike's names.
//!
//! The doc comments and the `rename` values in this file are part of the published observation schema.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename = "Fields")]
pub struct AuditFields<'a, Body> {
    pub step: u32,
    /// Present after a request, and always in a classic task.
    #[serde(flatten)]
    pub response: Option<ResponseFields<'a, Body>>,
    /// Generated task only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_left: Option<u32>,
    /// Classic tasks only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_order_count: Option<u32>,
    /// The generated task shows these at the end only.
    #[serde(flatten)]
    pub summary: Option<ProgressSummary<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename = "LastReply")]
pub struct ResponseFields<'a, Body> {
    /// What a finding cites. Generated task only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<u32>,
    pub endpoint_called: &'a str,
    /// 0 if the connection failed.
    pub http_status: u16,
    /// Simulated, from counted work.
    pub latency_ms: f64,
    pub response_body: Body,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename = "Tally")]
pub struct ProgressSummary<'a> {
    pub endpoints_discovered: Vec<&'a str>,
    pub vulnerabilities_found: Vec<&'a str>,
    pub task_progress: f64,
}
