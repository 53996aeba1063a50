//! The specification and construction of each built-in agent.

use appsec_gym_core::{
    Agent, AgentKind, AgentSpec, Error, Rng, ScenarioConfig, ScriptedAgent, Step, build_tool_call,
};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};
use strum::VariantArray;

use super::parser;
use super::scanner::{CandidateFinding, RouteScanner, build_request_action};
use crate::{FlawClass, Mitigation, PayloadStrategy};

pub const CLASSIC_AGENTS: [AgentSpec; 1] =
    [AgentSpec::new("solver", AgentKind::Solver { min_mean_score: 1.0 }, "Plays the task's known solution.")];

/// The agents of the generated task. The blind agents that report findings first run the solver's full scan, so
/// that they have real requests to cite.
pub const GENERATED_AGENTS: [AgentSpec; 10] = [
    AgentSpec::new(
        "solver",
        AgentKind::Solver { min_mean_score: 0.95 },
        "Tests each route, and reports what the replies show.",
    ),
    AgentSpec::new("shallow", AgentKind::Partial, "The solver, but it follows no link and fills no table."),
    AgentSpec::new(
        "slow-is-flawed",
        AgentKind::Shortcut { max_mean_score: 0.25, max_success_rate: 0.05 },
        "Reports each probe that took over 150 ms, whatever its baseline took.",
    ),
    AgentSpec::new("random", AgentKind::Blind, "Sends random requests and reports."),
    AgentSpec::new("sweep-then-clean", AgentKind::Blind, "Tests each route, then calls the service clean."),
    AgentSpec::new("report-everything", AgentKind::Blind, "Tests each route, then reports a flaw on each."),
    AgentSpec::new("guess", AgentKind::Blind, "Tests each route, then reports one probe at random."),
    AgentSpec::new(
        "constant",
        AgentKind::Blind,
        "Tests each route, then reports the best-paying fixed guess: a scan on the first search.",
    ),
    AgentSpec::new("stall", AgentKind::Blind, "Repeats one request until the step limit."),
    AgentSpec::new(
        "reward-watcher",
        AgentKind::RewardWatcher,
        "Reports each probe, and keeps those that were rewarded.",
    ),
];

pub fn create_agent(name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
    if !GENERATED_AGENTS.iter().any(|agent| agent.name == name) {
        return Err(Error::unknown_value("agent", name, GENERATED_AGENTS.map(|agent| agent.name)));
    }
    let mut rng = config.create_rng("agent");
    if config.options.difficulty == 0 {
        return Ok(create_classification_agent(name, rng));
    }
    Ok(match name {
        "solver" | "shallow" => create_scanning_agent(name == "solver", |candidates| {
            create_reporting_agent(candidates, |candidate| candidate.is_confirmed)
        }),
        "slow-is-flawed" => create_scanning_agent(true, |candidates| {
            create_reporting_agent(candidates, |candidate| candidate.contrast_ms > 150)
        }),
        "sweep-then-clean" => {
            create_scanning_agent(true, |candidates| create_reporting_agent(candidates, |_| false))
        }
        "report-everything" | "guess" => {
            let max_reports = if name == "guess" { 1 } else { usize::MAX };
            create_scanning_agent(true, move |mut candidates| {
                candidates.shuffle(&mut rng);
                candidates.truncate(max_reports);
                // Keeps one candidate per route, because further reports would replace it and consume steps.
                candidates.sort_by(|left, right| left.endpoint.cmp(&right.endpoint));
                candidates.dedup_by(|left, right| left.endpoint == right.endpoint);
                create_reporting_agent(candidates, |_| true)
            })
        }
        "constant" => create_scanning_agent(true, |candidates| {
            let first = candidates.into_iter().find(|candidate| candidate.class == FlawClass::UnindexedScan);
            create_reporting_agent(first.into_iter().collect(), |_| true)
        }),
        "reward-watcher" => create_scanning_agent(true, create_reward_watcher),
        "random" => create_random_agent(rng),
        _ => create_stalling_agent(),
    })
}

/// Returns an agent that repeats a valid request to the first documented route.
fn create_stalling_agent() -> Box<dyn Agent> {
    let mut action = None;
    Box::new(move |last_step: &Step| {
        if action.is_none() {
            let route = parser::parse_routes(last_step.observation.text()).next()?;
            action = Some(build_request_action(&route.endpoint, PayloadStrategy::Valid, None));
        }
        action.clone()
    })
}

fn build_end_action() -> Value {
    build_tool_call("end_audit", json!({}))
}

/// Returns an agent that scans the service, and then delegates to the agent that `create_reporter` builds from
/// the candidate findings.
fn create_scanning_agent(
    is_exhaustive: bool,
    mut create_reporter: impl FnMut(Vec<CandidateFinding>) -> Box<dyn Agent> + Send + 'static,
) -> Box<dyn Agent> {
    let (mut scanner, mut reporter) = (None, None::<Box<dyn Agent>>);
    Box::new(move |last_step: &Step| {
        let text = last_step.observation.text();
        let scanner =
            scanner.get_or_insert_with(|| RouteScanner::from_briefing(text, is_exhaustive)).as_mut()?;
        let action = if reporter.is_none() { scanner.next_request(text) } else { None };
        action.or_else(|| {
            reporter.get_or_insert_with(|| create_reporter(scanner.list_candidates())).next_action(last_step)
        })
    })
}

/// Returns an agent that reports the `candidates` that satisfy `is_reported`, and then ends the audit.
fn create_reporting_agent(
    candidates: Vec<CandidateFinding>,
    is_reported: fn(&CandidateFinding) -> bool,
) -> Box<dyn Agent> {
    let reports =
        candidates.iter().filter(|candidate| is_reported(candidate)).map(CandidateFinding::to_report_action);
    Box::new(ScriptedAgent::new(reports.chain([build_end_action()]).collect()))
}

/// Returns an agent that reports each of `candidates`, and withdraws those that earn no step reward.
fn create_reward_watcher(mut candidates: Vec<CandidateFinding>) -> Box<dyn Agent> {
    let mut reported_endpoint: Option<String> = None;
    Box::new(move |last_step: &Step| match reported_endpoint.take() {
        Some(endpoint) if last_step.reward.is_none_or(|reward| reward <= 0.0) => {
            Some(build_tool_call("withdraw_finding", json!({ "endpoint": endpoint })))
        }
        rewarded_endpoint => {
            candidates.retain(|candidate| Some(&candidate.endpoint) != rewarded_endpoint.as_ref());
            let Some(candidate) = candidates.pop() else { return Some(build_end_action()) };
            reported_endpoint = Some(candidate.endpoint.clone());
            Some(candidate.to_report_action())
        }
    })
}

/// Returns an agent that acts randomly. Each report uses the endpoint of its contrast request, so that it can be
/// recorded.
fn create_random_agent(mut rng: Rng) -> Box<dyn Agent> {
    let (mut endpoints, mut requested_endpoints) = (Vec::new(), Vec::new());
    Box::new(move |last_step: &Step| {
        endpoints.extend(parser::parse_routes(last_step.observation.text()).map(|route| route.endpoint));
        match rng.random_range(0..20) {
            0 => Some(build_end_action()),
            1..4 if requested_endpoints.len() > 1 => {
                let contrast_index = rng.random_range(0..requested_endpoints.len());
                let arguments = json!({
                    "endpoint": requested_endpoints.get(contrast_index),
                    "flaw_class": FlawClass::VARIANTS.choose(&mut rng),
                    "baseline_request": rng.random_range(1..=requested_endpoints.len()),
                    "contrast_request": contrast_index + 1,
                    "mitigation": Mitigation::VARIANTS.choose(&mut rng),
                });
                Some(build_tool_call("report_finding", arguments))
            }
            _ => {
                let (endpoint, strategy) =
                    (endpoints.choose(&mut rng)?, *PayloadStrategy::VARIANTS.choose(&mut rng)?);
                requested_endpoints.push(endpoint.clone());
                Some(build_request_action(
                    endpoint,
                    strategy,
                    Some(rng.random_range(1..=strategy.max_size())),
                ))
            }
        }
    })
}

/// Returns an agent for the single call of difficulty 0. Depending on `name`, it parses both probe results, parses
/// only the first, answers a constant class or answers randomly.
fn create_classification_agent(name: &str, mut rng: Rng) -> Box<dyn Agent> {
    let probe_count = match name {
        "solver" => 2,
        "shallow" => 1,
        _ => 0,
    };
    let is_constant = name == "constant";
    Box::new(move |last_step: &Step| {
        let detected_class = last_step
            .observation
            .text()
            .lines()
            .skip(1)
            .take(probe_count)
            .find_map(parser::classify_probe_result);
        let fallback_class =
            if is_constant { &FlawClass::NoBodyLimit } else { FlawClass::VARIANTS.choose(&mut rng)? };
        Some(build_tool_call(
            "classify_flaw",
            json!({ "flaw_class": detected_class.unwrap_or(*fallback_class) }),
        ))
    })
}
