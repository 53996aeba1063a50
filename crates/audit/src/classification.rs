//! Difficulty 0: the briefing has the results of two probes, and the agent classifies the flaw that one detects.

use appsec_gym_core::{
    EnvironmentError, Explanation, Grade, Scenario, ScenarioConfig, ScenarioMetadata, StepContext, ToolError,
    ToolResult,
};
use rand::RngExt;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::error::SimulationError;
use crate::evidence::describe_rule;
use crate::observation::AuditFields;
use crate::service::{
    HttpExchange, InjectedFlaw, PracticeService, RequestLimits, ResponseBody, ServiceRequest,
};
use crate::{END_SUBMITTED, FlawClass, PayloadStrategy};

/// The generator always puts a route that creates records first.
const CREATE_ROUTE_INDEX: usize = 0;

// The doc comment in this enum is the tool description that the agent sees.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Tool", rename_all = "snake_case", deny_unknown_fields)]
pub enum ClassificationTool {
    /// Name the flaw.
    ClassifyFlaw { flaw_class: FlawClass },
}

pub struct ClassificationScenario {
    service: PracticeService,
    flaw: InjectedFlaw,
    probe_results: [String; 2],
    answer: Option<FlawClass>,
}

impl ClassificationScenario {
    pub fn new(config: &ScenarioConfig) -> Result<Self, EnvironmentError> {
        let mut service = PracticeService::generate_baseline(config);
        let class = *FlawClass::VARIANTS.choose(&mut service.rng).ok_or(SimulationError::NoFlawClass)?;
        let flaw = service
            .inject_flaw(class, config.options.split, &[])
            .ok_or(SimulationError::NoEligibleRoute { class })?;

        // The control probe tests another route for another class, and detects nothing.
        let find_control = |&other_class: &FlawClass| {
            Some((
                service.list_eligible_routes(other_class, std::slice::from_ref(&flaw)).next()?,
                other_class,
            ))
        };
        let controls: Vec<_> =
            FlawClass::VARIANTS.iter().filter(|&&other| other != class).filter_map(find_control).collect();
        let control = *controls.choose(&mut service.rng).ok_or(SimulationError::NoControlRoute { class })?;

        send_request(&mut service, CREATE_ROUTE_INDEX, PayloadStrategy::Burst, 10)?;
        let mut probes = [(flaw.route_index, class), control];
        probes.rotate_left(service.rng.random_range(0..2));
        let [first, second] = probes.map(|(route_index, class)| run_probe(&mut service, route_index, class));
        Ok(Self { service, flaw, probe_results: [first?, second?], answer: None })
    }

    fn is_answer_correct(&self) -> bool {
        self.answer.is_some_and(|answer| self.service.list_accepted_classes(&self.flaw).contains(&answer))
    }
}

fn send_request(
    service: &mut PracticeService,
    route_index: usize,
    strategy: PayloadStrategy,
    size: u32,
) -> Result<HttpExchange, EnvironmentError> {
    let kind = service.get_route_kind(Some(route_index));
    service.serve_request(Some(route_index), &ServiceRequest::new(kind, strategy, size))
}

/// Tests the route at `route_index` for `class`, and returns the result as one line of the briefing.
fn run_probe(
    service: &mut PracticeService,
    route_index: usize,
    class: FlawClass,
) -> Result<String, EnvironmentError> {
    use PayloadStrategy::{Burst, Malformed, Oversized, Redos, Valid};

    let RequestLimits { page_size, body_kb, burst_calls } = service.limits;
    let route = service.routes.get(route_index).ok_or(SimulationError::MissingRoute { route_index })?;
    let (endpoint, inherited_limit) = (route.endpoint.clone(), route.inherited_limit_class());
    let multiplier = service.rng.random_range(2..5);
    let mut send_to = |route_index, strategy, size| send_request(service, route_index, strategy, size);
    let result = match inherited_limit.unwrap_or(class) {
        FlawClass::RegexBacktracking => {
            let (short, long) = (send_to(route_index, Redos, 4)?, send_to(route_index, Redos, 90)?);
            format!("short text {} ms, long text {} ms", short.latency_ms, long.latency_ms)
        }
        FlawClass::PerRowQueries => {
            let (small, large) = (send_to(route_index, Valid, 2)?, send_to(route_index, Valid, 9)?);
            format!(
                "small page {} queries, large page {} queries",
                small.work.query_count, large.work.query_count
            )
        }
        FlawClass::UnindexedScan => {
            let before = send_to(route_index, Valid, 1)?;
            send_to(CREATE_ROUTE_INDEX, Burst, 1000)?;
            let after = send_to(route_index, Valid, 1)?;
            format!("few records {} ms, many records {} ms", before.latency_ms, after.latency_ms)
        }
        FlawClass::UnboundedPageSize => {
            send_to(CREATE_ROUTE_INDEX, Burst, 400)?;
            let returned_rows = send_to(route_index, Oversized, multiplier * page_size)?.returned_rows;
            format!("max page {page_size}, got {returned_rows}")
        }
        FlawClass::NoBodyLimit => {
            let parsed_kb = send_to(route_index, Oversized, multiplier * body_kb)?.work.parsed_kb;
            format!("max body {body_kb} KB, read {parsed_kb} KB")
        }
        FlawClass::NoRateLimit => {
            let accepted_calls = send_to(route_index, Burst, multiplier * burst_calls)?.accepted_calls;
            format!("max calls {burst_calls}, accepted {accepted_calls}")
        }
        FlawClass::ErrorDetails | FlawClass::ForgottenVersion => {
            let HttpExchange { status, body, .. } = send_to(route_index, Malformed, 1)?;
            let ResponseBody::Error { detail, .. } = body else {
                return Err(SimulationError::MalformedRequestAccepted { endpoint, status }.into());
            };
            format!("error \"{detail}\"")
        }
    };
    Ok(format!("{}{endpoint}: {result}", if inherited_limit.is_some() { "Old " } else { "" }))
}

impl Scenario for ClassificationScenario {
    type Tool = ClassificationTool;

    fn render_briefing(&self) -> String {
        let [first, second] = &self.probe_results;
        format!("One of these API probes shows a flaw. Name it.\n{first}\n{second}")
    }

    fn call_tool(
        &mut self,
        ClassificationTool::ClassifyFlaw { flaw_class }: ClassificationTool,
        _context: StepContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        self.answer = Some(flaw_class);
        Ok(ToolResult::terminal(END_SUBMITTED, "Recorded."))
    }

    fn observation_fields(&self, context: StepContext<'_>) -> impl Serialize {
        AuditFields::<ResponseBody> {
            step: context.step,
            response: None,
            requests_left: None,
            session_order_count: None,
            summary: None,
        }
    }

    fn grade(&mut self, _context: StepContext<'_>) -> Result<Grade, EnvironmentError> {
        let success = self.is_answer_correct();
        let score = f64::from(success);
        Ok(Grade { score, success, breakdown: vec![("credit", score)], measures: Vec::new() })
    }

    fn explain_grade(&self) -> Vec<Explanation> {
        vec![Explanation {
            subject: self.flaw.endpoint.clone(),
            expected: self.flaw.to_string(),
            actual: self.answer.map_or("no answer", Into::into).to_owned(),
            rule: describe_rule(self.flaw.class, self.service.limits),
            passed: self.is_answer_correct(),
        }]
    }

    fn metadata(&self) -> ScenarioMetadata {
        self.service.build_metadata(std::slice::from_ref(&self.flaw))
    }

    fn progress(&self) -> f64 {
        0.0
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        vec![("domain", self.service.domain.to_owned()), ("flaw_class", self.flaw.class.to_string())]
    }
}
