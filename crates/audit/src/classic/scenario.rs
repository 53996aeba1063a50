//! The scenario of a classic task: its tools, step rewards and reference solution.

use std::collections::BTreeMap;

use appsec_gym_core::{
    EnvironmentError, Explanation, Grade, JsonObject, Rng, Scenario, ScenarioMetadata, StepContext,
    ToolError, ToolResult, build_tool_call,
};
use rand::SeedableRng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::progress::{CHAIN_ORDER_COUNT, ClassicAuditTask, ClassicProgress, ClassicVulnerability};
use super::target::{
    CONNECTION_FAILED_STATUS, ClassicEndpoint, ClassicRequest, ClassicResponse, ClassicService,
};
use crate::error::AuditActionError;
use crate::observation::{AuditFields, ProgressSummary, ResponseFields};
use crate::{END_SUBMITTED, FlawClass};

const END_COMPLETE: &str = "complete";

// The doc comments in this enum are the tool descriptions that the agent sees.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Tool", rename_all = "snake_case", deny_unknown_fields)]
pub enum ClassicAuditTool {
    /// Send a request to the practice API.
    SendRequest(ClassicRequest),
    /// Say what causes a flaw that you have confirmed. It is reported beside the score. Do it before
    /// you confirm the next one, which may end the episode.
    ClassifyFinding { vulnerability: ClassicVulnerability, flaw_class: FlawClass },
    /// End the episode.
    EndAudit {},
}

#[derive(Default, Serialize)]
struct StepRewardBreakdown {
    score_delta: f64,
    new_endpoint_bonus: f64,
    new_vulnerability_bonus: f64,
    repeat_penalty: f64,
    terminal_bonus: f64,
    total: f64,
    task_score: f64,
}

pub struct ClassicAuditScenario {
    task: ClassicAuditTask,
    service: ClassicService,
    progress: ClassicProgress,
    classifications: BTreeMap<ClassicVulnerability, FlawClass>,
    last_request: Option<ClassicRequest>,
    last_response: ClassicResponse,
    /// The reward for this step's request, until `compute_step_reward` takes it.
    pending_reward: Option<StepRewardBreakdown>,
    last_reward: Option<StepRewardBreakdown>,
    cumulative_reward: f64,
}

impl ClassicAuditScenario {
    pub fn new(task: ClassicAuditTask) -> Self {
        let body = json!({ "status": "reset" });
        Self {
            task,
            // The scenario is fixed, so it does not depend on the episode's seed.
            service: ClassicService::new(Rng::from_seed([0; 32])),
            progress: ClassicProgress::default(),
            classifications: BTreeMap::new(),
            last_request: None,
            last_response: ClassicResponse {
                endpoint: ClassicEndpoint::Health,
                status: 200,
                latency_ms: 0,
                body,
            },
            pending_reward: None,
            last_reward: None,
            cumulative_reward: 0.0,
        }
    }

    fn compute_score(&self) -> f64 {
        self.progress.compute_score(self.task)
    }

    fn is_success(&self) -> bool {
        self.compute_score() >= self.task.parameters().success_threshold
    }

    fn send_request(&mut self, request: ClassicRequest, step: u32) -> Result<String, EnvironmentError> {
        let response = self.service.serve_request(request, step)?;
        // A failed connection is not attributed to the agent: it has no reward, no penalty and no effect on progress.
        if response.status != CONNECTION_FAILED_STATUS {
            let (endpoint_count, vulnerability_count) =
                (self.progress.endpoints.len(), self.progress.vulnerabilities.len());
            let (previous_score, was_success) = (self.compute_score(), self.is_success());
            self.progress.record_response(request, &response, self.service.order_count(), step);
            let award_if = |condition: bool, amount: f64| if condition { amount } else { 0.0 };
            self.pending_reward = Some(StepRewardBreakdown {
                score_delta: round_to_four_decimals((self.compute_score() - previous_score).min(0.3)),
                new_endpoint_bonus: award_if(self.progress.endpoints.len() > endpoint_count, 0.05),
                new_vulnerability_bonus: award_if(
                    self.progress.vulnerabilities.len() > vulnerability_count,
                    0.1,
                ),
                repeat_penalty: award_if(self.last_request.replace(request) == Some(request), -0.02),
                terminal_bonus: award_if(self.is_success() && !was_success, 0.2),
                ..StepRewardBreakdown::default()
            });
        }
        let ClassicResponse { endpoint, status, latency_ms, body } = &response;
        let text = format!(
            "{} {} -> {status}, {latency_ms} ms, {body}\nOrders: {}. Confirmed: [{}]. Progress: {:.2}",
            endpoint.name(),
            <&str>::from(request.payload_strategy),
            self.service.order_count(),
            self.summarize_progress().vulnerabilities_found.join(", "),
            self.compute_score(),
        );
        self.last_response = response;
        Ok(text)
    }

    /// Returns a result that ends the episode at a score of 1, unless the agent has classified some findings and
    /// still has one to classify.
    fn build_result(&self, text: String) -> ToolResult {
        let is_classifying = (1..self.progress.vulnerabilities.len()).contains(&self.classifications.len());
        ToolResult {
            text,
            end_reason: (self.compute_score() >= 1.0 && !is_classifying).then_some(END_COMPLETE),
        }
    }

    fn summarize_progress(&self) -> ProgressSummary<'static> {
        ProgressSummary {
            endpoints_discovered: self.progress.endpoints.iter().map(|endpoint| endpoint.name()).collect(),
            vulnerabilities_found: self.progress.vulnerabilities.iter().map(Into::into).collect(),
            task_progress: self.compute_score(),
        }
    }
}

fn round_to_four_decimals(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

/// Returns the actions of an episode that scores 1 on `task`.
pub fn build_solution(task: ClassicAuditTask) -> Vec<Value> {
    let build_request = |endpoint: ClassicEndpoint, strategy: &str| {
        build_tool_call("send_request", json!({ "endpoint": endpoint, "payload_strategy": strategy }))
    };
    let build_classification = |vulnerability: ClassicVulnerability| {
        build_tool_call(
            "classify_finding",
            json!({ "vulnerability": <&str>::from(vulnerability), "flaw_class": vulnerability.flaw_class() }),
        )
    };
    let mut actions = vec![build_request(ClassicEndpoint::CreateUser, "valid")];
    if task == ClassicAuditTask::EndpointDiscovery {
        let other_endpoints = [
            ClassicEndpoint::GetUser,
            ClassicEndpoint::CreateOrder,
            ClassicEndpoint::ListOrders,
            ClassicEndpoint::Health,
        ];
        actions.extend(other_endpoints.map(|endpoint| build_request(endpoint, "valid")));
    } else {
        actions.extend((0..CHAIN_ORDER_COUNT).map(|_| build_request(ClassicEndpoint::CreateOrder, "valid")));
        actions.extend([
            build_request(ClassicEndpoint::ListOrders, "valid"),
            build_classification(ClassicVulnerability::DbDegradation),
        ]);
        actions.extend([
            build_request(ClassicEndpoint::CreateUser, "redos"),
            build_classification(ClassicVulnerability::Redos),
        ]);
    }
    actions
}

impl Scenario for ClassicAuditScenario {
    type Tool = ClassicAuditTool;

    fn render_briefing(&self) -> String {
        format!(
            "{}\nEndpoints: POST /users, GET /users/{{id}}, POST /orders, GET /orders, GET /health.\n\
             Payload strategies: valid, redos, oversized, malformed.\n\
             redos is confirmed by a validator that takes over 1500 ms, and db_degradation by a list that takes \
             over 800 ms once enough records exist. Progress of {} is a success, and 1 ends the episode.",
            self.task.goal(),
            self.task.parameters().success_threshold,
        )
    }

    fn call_tool(
        &mut self,
        tool: ClassicAuditTool,
        context: StepContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let text = match tool {
            ClassicAuditTool::SendRequest(request) => self.send_request(request, context.step)?,
            ClassicAuditTool::ClassifyFinding { vulnerability, flaw_class } => {
                if !self.progress.vulnerabilities.contains(&vulnerability) {
                    let vulnerability = vulnerability.into();
                    return Err(AuditActionError::UnconfirmedVulnerability { vulnerability }.into());
                }
                self.classifications.insert(vulnerability, flaw_class);
                "Classification recorded.".to_owned()
            }
            ClassicAuditTool::EndAudit {} => {
                return Ok(ToolResult::terminal(END_SUBMITTED, "The audit has ended."));
            }
        };
        Ok(self.build_result(text))
    }

    fn observation_fields(&self, context: StepContext<'_>) -> impl Serialize {
        let ClassicResponse { endpoint, status, latency_ms, body } = &self.last_response;
        AuditFields {
            step: context.step,
            response: Some(ResponseFields {
                request_id: None,
                endpoint_called: endpoint.name(),
                http_status: *status,
                latency_ms: *latency_ms as f64,
                response_body: body,
            }),
            requests_left: None,
            session_order_count: Some(self.service.order_count()),
            summary: Some(self.summarize_progress()),
        }
    }

    fn grade(&mut self, _context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        let correct_count = self
            .classifications
            .iter()
            .filter(|(vulnerability, flaw_class)| vulnerability.flaw_class() == **flaw_class)
            .count();
        let classification = correct_count as f64 / self.progress.vulnerabilities.len().max(1) as f64;
        Ok(Grade {
            score: self.compute_score(),
            success: self.is_success(),
            breakdown: vec![("task_progress", self.compute_score()), ("classification", classification)],
            measures: vec![(
                "cumulative_reward",
                self.cumulative_reward
                    + self.pending_reward.as_ref().map_or(0.0, StepRewardBreakdown::compute_total),
            )],
        })
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        let progress = Explanation {
            subject: "task_progress".to_owned(),
            expected: format!("at least {}", self.task.parameters().success_threshold),
            actual: self.compute_score().to_string(),
            rule: self.task.goal().to_owned(),
            passed: self.is_success(),
        };
        let classifications = self.classifications.iter().map(|(vulnerability, flaw_class)| Explanation {
            subject: <&str>::from(vulnerability).to_owned(),
            expected: vulnerability.flaw_class().to_string(),
            actual: flaw_class.to_string(),
            rule: "a classification is reported beside the score".to_owned(),
            passed: vulnerability.flaw_class() == *flaw_class,
        });
        std::iter::once(progress).chain(classifications).collect()
    }

    fn metadata(&self) -> ScenarioMetadata {
        ScenarioMetadata { structure: <&str>::from(self.task).to_owned(), ..ScenarioMetadata::default() }
    }

    fn progress(&self) -> f64 {
        self.compute_score()
    }

    fn compute_step_reward(&mut self, _context: StepContext<'_>) -> f64 {
        let pending_reward = self.pending_reward.take().unwrap_or_default();
        let total = pending_reward.compute_total();
        self.cumulative_reward = round_to_four_decimals(self.cumulative_reward + total);
        self.last_reward =
            Some(StepRewardBreakdown { total, task_score: self.compute_score(), ..pending_reward });
        total
    }

    fn state_fields(&self) -> JsonObject {
        let ProgressSummary { endpoints_discovered, vulnerabilities_found, .. } = self.summarize_progress();
        let task_specific_state = json!({
            "chain_stages": self.progress.completed_stages,
            "chain_confirmations": self.progress.chain_confirmations,
        });
        [
            ("task_name", <&str>::from(self.task).into()),
            ("cumulative_reward", self.cumulative_reward.into()),
            ("order_count", self.service.order_count().into()),
            ("baseline_latency_ms", round_to_four_decimals(self.progress.baseline_ms()).into()),
            ("endpoints_discovered", endpoints_discovered.into()),
            ("vulnerabilities_found", vulnerabilities_found.into()),
            ("task_specific_state", task_specific_state),
        ]
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
    }

    fn info(&self) -> Option<Value> {
        let task: &str = self.task.into();
        Some(match &self.last_reward {
            Some(breakdown) => json!({ "task": task, "reward_breakdown": breakdown }),
            None => json!({ "task": task }),
        })
    }
}

impl StepRewardBreakdown {
    fn compute_total(&self) -> f64 {
        let bonuses = self.new_endpoint_bonus + self.new_vulnerability_bonus + self.terminal_bonus;
        round_to_four_decimals((self.score_delta + bonuses + self.repeat_penalty).clamp(0.0, 1.0))
    }
}
