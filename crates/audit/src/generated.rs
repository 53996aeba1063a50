//! The generated task from difficulty 1 up: probe a service, and report its flaws with evidence.

use std::fmt::Write;

use appsec_gym_core::{
    EnvironmentError, Explanation, Grade, Scenario, ScenarioConfig, ScenarioMetadata, StepContext, ToolError,
    ToolResult,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::error::AuditActionError;
use crate::evidence::describe_rule;
use crate::grader::{AuditState, ReportedFinding};
use crate::observation::{AuditFields, ProgressSummary, ResponseFields};
use crate::service::{HttpExchange, PracticeService, RouteKind, RouteMatch, ServiceRequest, ServiceRoute};
use crate::{END_SUBMITTED, FlawClass, Mitigation, PayloadStrategy};

const MAX_ENDPOINT_BYTES: usize = 200;

// The doc comments in this enum are the tool descriptions that the agent sees.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Tool", rename_all = "snake_case", deny_unknown_fields)]
pub enum AuditTool {
    /// Send a request to the API. It uses one of the budget, a burst too.
    SendRequest {
        /// Method and path, as documented.
        endpoint: String,
        #[serde(default)]
        payload_strategy: PayloadStrategy,
        /// Default 10. valid: page size. oversized: page size, or body in KB. redos: length of a text that
        /// nearly matches, to 200. burst: valid calls at once, to 1000.
        size: Option<u32>,
    },
    /// Report a route's flaw, replacing any earlier report on it.
    ReportFinding {
        endpoint: String,
        flaw_class: FlawClass,
        /// Number of a request to this route (or its current version) that behaved well.
        baseline_request: u32,
        /// Number of the request to this route that shows the flaw.
        contrast_request: u32,
        mitigation: Mitigation,
    },
    /// Take back the report on a route.
    WithdrawFinding { endpoint: String },
    /// End the audit.
    EndAudit {},
}

struct LastRequest {
    step: u32,
    /// The endpoint as the agent wrote it.
    endpoint: String,
}

pub struct AuditScenario {
    state: AuditState,
    request_budget: u32,
    /// A bit set of the route indices that have returned any response.
    reached_routes: u32,
    /// A bit set of the route indices that have returned a 2xx response.
    succeeded_routes: u32,
    last_request: Option<LastRequest>,
}

impl AuditScenario {
    pub fn new(config: &ScenarioConfig) -> Self {
        let mut service = PracticeService::generate_baseline(config);
        // The budget is computed before flaws are injected, so that it reveals nothing about them.
        let request_budget = service.compute_request_budget();
        let flaws = service.inject_flaws(config.options.split);
        let exchanges = Vec::with_capacity(request_budget as usize);
        let state = AuditState { service, flaws, exchanges, findings: Vec::new(), is_submitted: false };
        Self { state, request_budget, reached_routes: 0, succeeded_routes: 0, last_request: None }
    }

    fn count_remaining_requests(&self) -> u32 {
        self.request_budget - self.state.exchanges.len() as u32
    }

    fn send_request(
        &mut self,
        endpoint: String,
        strategy: PayloadStrategy,
        size: Option<u32>,
        step: u32,
    ) -> Result<ToolResult, ToolError> {
        let size = strategy.resolve_size(size).map_err(AuditActionError::from)?;
        if self.count_remaining_requests() == 0 {
            return Err(AuditActionError::BudgetExhausted.into());
        }
        let route_match = self.resolve_endpoint(&endpoint)?;
        let route_index = route_match.map(|route_match| route_match.route_index);
        let record_id = route_match.and_then(|route_match| route_match.record_id);
        let kind = self.state.service.get_route_kind(route_index);
        let request = ServiceRequest { record_id, ..ServiceRequest::new(kind, strategy, size) };
        let exchange = self.state.service.serve_request(route_index, &request)?;
        self.state.exchanges.push(exchange);

        let mut text = String::with_capacity(160);
        let _ = write!(text, "#{} {endpoint} {strategy}", self.state.exchanges.len());
        let _ = match strategy {
            PayloadStrategy::Valid | PayloadStrategy::Oversized if kind == RouteKind::List => {
                write!(text, " limit={size}")
            }
            PayloadStrategy::Valid | PayloadStrategy::Malformed => Ok(()),
            PayloadStrategy::Oversized => write!(text, " {size} KB"),
            PayloadStrategy::Redos => write!(text, " {size} chars"),
            PayloadStrategy::Burst => write!(text, " {size}, {} accepted", exchange.accepted_calls),
        };
        let HttpExchange { status, latency_ms, work, body, .. } = exchange;
        let body = serde_json::to_string(&body).map_err(EnvironmentError::new)?;
        let (query_count, remaining_requests) = (work.query_count, self.count_remaining_requests());
        let unit = if query_count == 1 { "query" } else { "queries" };
        let _ = write!(
            text,
            " -> {status}, {latency_ms} ms, {query_count} {unit}, {body} ({remaining_requests} left)"
        );
        if let Some(route_index) = route_index {
            self.reached_routes |= 1 << route_index;
            if exchange.is_success() && self.succeeded_routes & 1 << route_index == 0 {
                self.succeeded_routes |= 1 << route_index;
                for linked_route in self.state.service.list_linked_routes(route_index) {
                    text.push_str("\nLink: ");
                    self.state.service.write_route_documentation(linked_route, &mut text);
                }
            }
        }
        self.last_request = Some(LastRequest { step, endpoint });
        Ok(ToolResult::new(text))
    }

    fn report_finding(
        &mut self,
        endpoint: String,
        class: FlawClass,
        baseline_id: u32,
        contrast_id: u32,
        mitigation: Mitigation,
    ) -> Result<ToolResult, AuditActionError> {
        let reported_index = self.resolve_endpoint(&endpoint)?.map(|route_match| route_match.route_index);
        let (baseline, contrast) = (self.get_exchange(baseline_id)?, self.get_exchange(contrast_id)?);
        let Some(route_index) = contrast.route_index.filter(|&index| Some(index) == reported_index) else {
            return Err(AuditActionError::ContrastRouteMismatch { request_id: contrast_id, endpoint });
        };
        if baseline_id == contrast_id {
            return Err(AuditActionError::IdenticalRequests);
        }
        let successor = self.state.service.routes.get(route_index).and_then(|route| route.successor);
        if baseline.route_index.is_none_or(|index| index != route_index && Some(index) != successor) {
            return Err(AuditActionError::BaselineRouteMismatch { request_id: baseline_id, endpoint });
        }
        let is_replacement = self.remove_finding(route_index);
        self.state.findings.push(ReportedFinding { route_index, class, baseline, contrast, mitigation });
        Ok(ToolResult::new(if is_replacement { "Finding replaced." } else { "Finding recorded." }))
    }

    fn withdraw_finding(&mut self, endpoint: String) -> Result<ToolResult, AuditActionError> {
        let route_match = self.resolve_endpoint(&endpoint)?;
        if !route_match.is_some_and(|route_match| self.remove_finding(route_match.route_index)) {
            return Err(AuditActionError::UnknownFinding { endpoint });
        }
        Ok(ToolResult::new("Finding withdrawn."))
    }

    /// Returns the route that `endpoint` matches, if any. Only the syntax of `endpoint` can cause an error, so
    /// an error does not reveal whether a route exists.
    fn resolve_endpoint(&self, endpoint: &str) -> Result<Option<RouteMatch>, AuditActionError> {
        let is_path = |path: &str| path.trim_start().starts_with('/') && !path.contains("//");
        let is_well_formed = endpoint.len() <= MAX_ENDPOINT_BYTES
            && !endpoint.bytes().any(|byte| byte == b'?' || byte.is_ascii_control())
            && endpoint.trim_start().split_once(' ').is_some_and(|(_, path)| is_path(path));
        if !is_well_formed {
            return Err(AuditActionError::MalformedEndpoint);
        }
        Ok(self.state.service.match_route(endpoint))
    }

    /// Returns the exchange with the 1-based `request_id`.
    fn get_exchange(&self, request_id: u32) -> Result<HttpExchange, AuditActionError> {
        let exchanges = &self.state.exchanges;
        let exchange = (request_id as usize).checked_sub(1).and_then(|index| exchanges.get(index));
        exchange
            .copied()
            .ok_or(AuditActionError::UnknownRequest { request_id, request_count: exchanges.len() })
    }

    /// Removes the finding on `route_index`, and returns whether there was one.
    fn remove_finding(&mut self, route_index: usize) -> bool {
        let previous_count = self.state.findings.len();
        self.state.findings.retain(|finding| finding.route_index != route_index);
        self.state.findings.len() < previous_count
    }

    fn summarize_progress(&self) -> ProgressSummary<'_> {
        let routes = self.state.service.routes.iter().enumerate();
        let reached = routes.filter(|(index, _)| self.reached_routes & 1 << index != 0);
        let mut endpoints_discovered: Vec<&str> = reached.map(|(_, route)| route.endpoint.as_str()).collect();
        let mut vulnerabilities_found: Vec<&str> =
            self.state.list_proven_findings().map(|finding| finding.class.into()).collect();
        endpoints_discovered.sort_unstable();
        vulnerabilities_found.sort_unstable();
        let task_progress = match self.state.flaws.len() {
            0 => self.state.compute_grade().score,
            flaw_count => vulnerabilities_found.len() as f64 / flaw_count as f64,
        };
        ProgressSummary { endpoints_discovered, vulnerabilities_found, task_progress }
    }
}

/// Returns the rules and the documented routes of `service`.
pub fn render_documentation(service: &PracticeService) -> String {
    let mut text = String::with_capacity(2048);
    text.extend(["Audit the ", service.domain, " API. Its rules, by the class of flaw that breaks them:\n"]);
    for &class in FlawClass::VARIANTS {
        text.extend(["- ", class.into(), ": ", &describe_rule(class, service.limits), "\n"]);
    }
    text.push_str(
        "Documented routes ({id} is the newest record; successful replies link to other routes):\n",
    );
    let mut documented_routes: Vec<&ServiceRoute> =
        service.routes.iter().filter(|route| route.linked_from.is_none()).collect();
    documented_routes
        .sort_unstable_by_key(|route| route.endpoint.split_once(' ').map(|(method, path)| (path, method)));
    for route in documented_routes {
        service.write_route_documentation(route, &mut text);
        text.push('\n');
    }
    text
}

impl Scenario for AuditScenario {
    type Tool = AuditTool;

    fn render_briefing(&self) -> String {
        let mut text = render_documentation(&self.state.service);
        let _ = write!(text, "You have {} requests. ", self.request_budget);
        text.push_str(
            "A route has at most one flaw, and some show only once many records exist. Slow but steady is no \
             flaw, and any one request may hit a latency spike. Report each flaw with a baseline request and a \
             contrast (for latency, twice as slow). Each false or unproven finding halves the score. Ending with \
             no findings calls the API clean, which counts only if you tested each route for each rule that applies.",
        );
        text
    }

    fn call_tool(&mut self, tool: AuditTool, context: StepContext<'_>) -> Result<ToolResult, ToolError> {
        match tool {
            AuditTool::SendRequest { endpoint, payload_strategy, size } => {
                self.send_request(endpoint, payload_strategy, size, context.step)
            }
            AuditTool::ReportFinding {
                endpoint,
                flaw_class,
                baseline_request,
                contrast_request,
                mitigation,
            } => Ok(self.report_finding(
                endpoint,
                flaw_class,
                baseline_request,
                contrast_request,
                mitigation,
            )?),
            AuditTool::WithdrawFinding { endpoint } => Ok(self.withdraw_finding(endpoint)?),
            AuditTool::EndAudit {} => {
                self.state.is_submitted = true;
                Ok(ToolResult::terminal(END_SUBMITTED, "The audit has ended."))
            }
        }
    }

    fn observation_fields(&self, context: StepContext<'_>) -> impl Serialize {
        let current_request = self.last_request.as_ref().filter(|request| request.step == context.step);
        AuditFields {
            step: context.step,
            response: current_request.zip(self.state.exchanges.last()).map(|(request, exchange)| {
                ResponseFields {
                    request_id: Some(self.state.exchanges.len() as u32),
                    endpoint_called: &request.endpoint,
                    http_status: exchange.status,
                    latency_ms: exchange.latency_ms as f64,
                    response_body: exchange.body,
                }
            }),
            requests_left: Some(self.count_remaining_requests()),
            session_order_count: None,
            summary: context.end_reason.map(|_| self.summarize_progress()),
        }
    }

    fn grade(&mut self, _context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        Ok(self.state.compute_grade())
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        self.state.explain_grade()
    }

    fn metadata(&self) -> ScenarioMetadata {
        self.state.service.build_metadata(&self.state.flaws)
    }

    /// The denominator is the difficulty's maximum route count, because the service's actual count would reveal
    /// how many routes are undocumented.
    fn progress(&self) -> f64 {
        f64::from(self.reached_routes.count_ones()) / self.state.service.profile.max_total_routes() as f64
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        vec![("domain", self.state.service.domain.to_owned()), ("flaws", self.state.flaws.len().to_string())]
    }
}
