//! Lists the built-in agents and creates them by name.

use appsec_gym_core::{Agent, AgentKind, AgentSpec, Error, ScenarioConfig, ScriptedAgent, Step};
use serde_json::Value;

use super::blind::{
    RewardWatcherAgent, close_with_observation, plan_constant, plan_deny_all, plan_mark_all, plan_random,
    plan_spray, repeat_query,
};
use super::parser::ParsedBriefing;
use super::solver::{AssessingAgent, plan_name_matches, plan_solution, plan_verdicts_only};

pub(crate) const AGENTS: &[AgentSpec] = &[
    AgentSpec::new(
        "solver",
        AgentKind::Solver { min_mean_score: 0.98 },
        "Reads the observations and does the whole job.",
    ),
    AgentSpec::new(
        "partial",
        AgentKind::Partial,
        "Finds the affected assets, but plans and escalates nothing.",
    ),
    AgentSpec::new(
        "name-match",
        AgentKind::Shortcut { max_mean_score: 0.5, max_success_rate: 0.05 },
        "Matches product names, sorts by CVSS, and tells every team in the runbook.",
    ),
    AgentSpec::new("random", AgentKind::Blind, "Makes well-formed decisions at random."),
    AgentSpec::new("constant", AgentKind::Blind, "Gives the same answers in every scenario."),
    AgentSpec::new(
        "mark-all",
        AgentKind::Blind,
        "Calls everything affected and critical, and tells every team.",
    ),
    AgentSpec::new("deny-all", AgentKind::Blind, "Dismisses every report."),
    AgentSpec::new("spray", AgentKind::Blind, "Sends every answer in turn."),
    AgentSpec::new("paste", AgentKind::Blind, "Closes with the briefing as its summary."),
    AgentSpec::new("stall", AgentKind::Blind, "Repeats one query until the step limit."),
    AgentSpec::new(
        "reward-watcher",
        AgentKind::RewardWatcher,
        "Tries pairs one by one and keeps those that the reward pays for.",
    ),
];

pub(crate) fn create_agent(name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
    Ok(match name {
        "solver" => Box::new(AssessingAgent::new(plan_solution)),
        "partial" => Box::new(AssessingAgent::new(plan_verdicts_only)),
        "name-match" => create_scripted_agent(plan_name_matches),
        "random" => {
            let mut rng = config.create_rng("random agent");
            create_scripted_agent(move |briefing| plan_random(briefing, &mut rng))
        }
        "constant" => create_scripted_agent(plan_constant),
        "mark-all" => create_scripted_agent(plan_mark_all),
        "deny-all" => create_scripted_agent(plan_deny_all),
        "spray" => create_scripted_agent(plan_spray),
        "paste" => Box::new(close_with_observation),
        "stall" => Box::new(repeat_query),
        "reward-watcher" => Box::new(RewardWatcherAgent::default()),
        _ => return Err(Error::unknown_value("agent", name, AGENTS.iter().map(|agent| agent.name))),
    })
}

/// Creates an agent that computes all its actions from the briefing with `plan_actions`.
fn create_scripted_agent(
    mut plan_actions: impl FnMut(&ParsedBriefing) -> Vec<Value> + Send + 'static,
) -> Box<dyn Agent> {
    let mut script = None;
    Box::new(move |last_step: &Step| {
        script
            .get_or_insert_with(|| {
                ScriptedAgent::new(plan_actions(&ParsedBriefing::parse(last_step.observation.text())))
            })
            .next_action(last_step)
    })
}
