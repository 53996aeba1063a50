//! Checks the rules on the results of the built-in agents.

use appsec_gym_core::{AgentKind, AgentSpec, CheckResult, Error, RewardMode};
use itertools::Itertools;

use super::rollouts::{Rollout, run_rollouts};
use super::target::{CheckTarget, build_result};
use crate::registry::{EpisodeSize, NO_OP, SOLVER};
use crate::report::{compute_mean_score, compute_success_rate};

/// A rate that fails its bound in a smaller sample is measured repeated on this many episodes.
const CONFIRMING_EPISODES: u64 = 400;
const BLIND_MAX_SCORE: f64 = 0.15;
const BLIND_MAX_SUCCESS: f64 = 0.05;
/// For difficulties 0, 1 and 2. Difficulty 0 excludes the schemas, since small models are fine-tuned on the tools.
const TOKEN_BUDGETS: [usize; 3] = [250, 4_000, 12_000];
/// The tolerance on a budget, since both the budget and the token estimate are approximate.
const TOKEN_ALLOWANCE_PERCENT: usize = 120;

#[derive(Clone, Copy)]
struct AgentStatistics {
    episodes: usize,
    score: f64,
    success: f64,
}

impl AgentStatistics {
    fn from_rollouts(rollouts: &[Rollout]) -> Self {
        let outcomes = rollouts.iter().map(|rollout| &rollout.trajectory.outcome).collect_vec();
        Self {
            episodes: rollouts.len(),
            score: compute_mean_score(&outcomes),
            success: compute_success_rate(&outcomes),
        }
    }
}

pub fn check_agents(target: &CheckTarget<'_>) -> Result<Vec<CheckResult>, Error> {
    let mut results = Vec::new();
    let (mut leaks, mut reward_error_count, mut rollout_count) = (Vec::new(), 0, 0);
    let mut scores = Vec::new();
    for agent in target.gym.list_agents(target.task_id)? {
        let mut rollouts = run_rollouts(target, agent.name, RewardMode::Shaped, target.episode_count)?;
        if !check_agent_bounds(target, &agent, AgentStatistics::from_rollouts(&rollouts)).passed
            && target.episode_count < CONFIRMING_EPISODES
        {
            rollouts = run_rollouts(target, agent.name, RewardMode::Shaped, CONFIRMING_EPISODES)?;
        }
        let statistics = AgentStatistics::from_rollouts(&rollouts);
        scores.push((agent, statistics.score));
        if agent.name == SOLVER {
            let repeated = run_rollouts(target, SOLVER, RewardMode::Final, target.episode_count)?;
            results.extend([check_determinism(&rollouts, &repeated), check_token_budget(target, &rollouts)?]);
            rollouts.extend(repeated);
        }
        results.push(check_agent_bounds(target, &agent, statistics));
        rollout_count += rollouts.len();
        reward_error_count += rollouts.iter().filter(|rollout| !rollout.rewards_add_up).count();
        leaks.extend(rollouts.into_iter().filter_map(|rollout| rollout.leak));
    }
    let example = leaks.first().map(|leak| format!("; {leak}")).unwrap_or_default();
    results.extend([
        check_reward_ordering(target, &scores),
        build_result(
            "rewards add up",
            format!("{} of {rollout_count}", rollout_count - reward_error_count),
            "all",
            reward_error_count == 0,
        ),
        build_result(
            "leaks before the end",
            format!("{} of {rollout_count}{example}", leaks.len()),
            "none",
            leaks.is_empty(),
        ),
    ]);
    Ok(results)
}

fn check_agent_bounds(
    target: &CheckTarget<'_>,
    agent: &AgentSpec,
    AgentStatistics { episodes, score, success }: AgentStatistics,
) -> CheckResult {
    let check_upper_bounds = |max_score: f64, max_success: f64| {
        let limits = [
            (max_score < 1.0).then(|| format!("score <= {max_score}")),
            (max_success < 1.0).then(|| format!("success <= {:.0}%", max_success * 100.0)),
        ];
        (limits.into_iter().flatten().join(", "), score <= max_score && success <= max_success)
    };
    let (role, limit) = match agent.kind {
        AgentKind::Solver { min_mean_score } => {
            ("fair", Some((format!("score >= {min_mean_score}"), score >= min_mean_score)))
        }
        AgentKind::Partial => ("partial", None),
        AgentKind::Blind | AgentKind::RewardWatcher => (
            "blind",
            (target.difficulty >= 1).then(|| check_upper_bounds(BLIND_MAX_SCORE, BLIND_MAX_SUCCESS)),
        ),
        AgentKind::Shortcut { max_mean_score, max_success_rate } => (
            "shortcut",
            (target.difficulty >= 2).then(|| check_upper_bounds(max_mean_score, max_success_rate)),
        ),
    };
    let (required, passed) = limit.unwrap_or((String::new(), true));
    let sample =
        if episodes as u64 == target.episode_count { String::new() } else { format!(" (of {episodes})") };
    build_result(
        format!("{role}: {}", agent.name),
        format!("score {score:.3}, success {:.1}%{sample}", success * 100.0),
        required,
        passed,
    )
}

/// `first` and `second` differ in thread, order and reward mode, none of which may change an observation.
fn check_determinism(first: &[Rollout], second: &[Rollout]) -> CheckResult {
    let is_same = |(first, second): &(&Rollout, &Rollout)| {
        let [first, second] = [first, second].map(|rollout| &rollout.trajectory);
        let [expected, actual] = [first, second].map(|trajectory| {
            trajectory.entries.iter().map(|entry| (&entry.action, &entry.step.observation))
        });
        first.outcome == second.outcome && expected.eq(actual)
    };
    let same = first.iter().zip(second).filter(is_same).count();
    build_result(
        "deterministic",
        format!("{same} of {} repeat exactly", second.len()),
        "all",
        same == second.len(),
    )
}

fn check_token_budget(target: &CheckTarget<'_>, solver_rollouts: &[Rollout]) -> Result<CheckResult, Error> {
    let size = EpisodeSize::from_trajectories(
        solver_rollouts.iter().map(|rollout| &rollout.trajectory),
        target.gym.list_tools(target.build_options(0))?,
    );
    let schemas = if target.difficulty == 0 { 0 } else { size.schema_tokens };
    let (typical, large) = (size.typical_tokens + schemas, size.large_tokens + schemas);
    let limit = TOKEN_BUDGETS
        .get(usize::from(target.difficulty))
        .map(|budget| budget * TOKEN_ALLOWANCE_PERCENT / 100);
    let required = limit.map(|limit| format!("large <= {limit}")).unwrap_or_default();
    Ok(build_result(
        "solver's tokens",
        format!("typical {typical}, large {large}"),
        required,
        limit.is_none_or(|limit| large <= limit),
    ))
}

/// At difficulty 0 a task may be a single item, so no partial score is required.
fn check_reward_ordering(target: &CheckTarget<'_>, scores: &[(AgentSpec, f64)]) -> CheckResult {
    let find_score = |name: &str| {
        scores.iter().find(|(agent, _)| agent.name == name).map_or(f64::NAN, |(_, score)| *score)
    };
    let (full, none) = (find_score(SOLVER), find_score(NO_OP.name));
    let partial = scores
        .iter()
        .filter(|(agent, _)| agent.kind == AgentKind::Partial)
        .map(|(_, score)| *score)
        .collect_vec();
    let is_between = !partial.is_empty() && partial.iter().all(|&partial| full > partial && partial > none);
    let measured =
        format!("{full:.3}, {}, {none:.3}", partial.iter().map(|score| format!("{score:.3}")).join(" and "));
    let (required, passed) = if target.difficulty == 0 {
        ("full > none", full > none)
    } else {
        ("full > partial > none", is_between)
    };
    build_result("slope: full, partial, no work", measured, required, passed)
}
