//! Runs one agent, and checks each step for leaks and reward errors.

use appsec_gym_core::trajectory::Trajectory;
use appsec_gym_core::{Error, ResetOptions, RewardMode, SHAPING_BUDGET, Step};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::target::CheckTarget;

/// Keys that only the last observation may have.
const FINAL_KEYS: [&str; 4] = ["score", "success", "end_reason", "score_breakdown"];
/// A smaller seed can match an unrelated number by chance.
const MIN_DETECTABLE_SEED: u64 = 100_000_000;
const TOLERANCE: f64 = 1e-6;

pub struct Rollout {
    pub trajectory: Trajectory,
    /// A description of the first secret that was shown before the end.
    pub leak: Option<String>,
    pub rewards_add_up: bool,
}

pub fn run_rollouts(
    target: &CheckTarget<'_>,
    agent: &str,
    reward: RewardMode,
    episode_count: u64,
) -> Result<Vec<Rollout>, Error> {
    let run_at_index = |index| {
        run_rollout(target, agent, ResetOptions { reward: Some(reward), ..target.build_options(index) })
    };
    (0..episode_count).into_par_iter().map(run_at_index).collect()
}

fn run_rollout(target: &CheckTarget<'_>, agent_name: &str, options: ResetOptions) -> Result<Rollout, Error> {
    let is_shaped = options.reward == Some(RewardMode::Shaped);
    // A generated episode id could contain a secret by chance.
    let (mut episode, mut last_step) =
        target.gym.reset_recorded(ResetOptions { episode_id: Some(String::new()), ..options })?;
    let mut agent = target.gym.create_agent(agent_name, episode.config())?;
    let seed = episode.config().options.seed;
    let mut secrets = episode.metadata().secrets;
    secrets.extend((seed >= MIN_DETECTABLE_SEED).then(|| seed.to_string()));
    let (mut leak, mut early_reward) = (None, 0.0);
    while !last_step.done {
        early_reward += last_step.reward.unwrap_or_default().abs();
        leak = leak.or_else(|| {
            find_leak(&last_step, &json!(episode.state()), &secrets)
                .map(|leaked| format!("seed {seed} shows {leaked}"))
        });
        last_step = match agent.next_action(&last_step) {
            Some(action) => {
                // An echo of the agent's own input is not a leak.
                secrets.retain(|secret| !contains_secret(&action, secret));
                episode.step_with_retries(&action)?
            }
            None => episode.finish_with_retries()?,
        };
    }
    let reward_after_end = episode.step(&json!({}))?.reward;
    let trajectory = episode.take_trajectory(agent_name)?;
    let total_reward: f64 = trajectory.entries.iter().filter_map(|entry| entry.step.reward).sum();
    let rewards_add_up = (total_reward - trajectory.outcome.score).abs() < TOLERANCE
        && early_reward < if is_shaped { SHAPING_BUDGET } else { 0.0 } + TOLERANCE
        && reward_after_end == Some(0.0);
    Ok(Rollout { trajectory, leak, rewards_add_up })
}

fn find_leak(step: &Step, state: &Value, secrets: &[String]) -> Option<String> {
    let observation = step.observation.to_value();
    let early_key = FINAL_KEYS.into_iter().find(|key| observation.get(key).or(state.get(key)).is_some());
    let secret = || {
        secrets
            .iter()
            .map(String::as_str)
            .find(|secret| contains_secret(&observation, secret) || contains_secret(state, secret))
    };
    early_key.or_else(secret).map(|leaked| format!("`{leaked}`"))
}

fn contains_secret(value: &Value, secret: &str) -> bool {
    match value {
        Value::String(text) => text.contains(secret),
        Value::Number(number) => number.to_string() == secret,
        Value::Array(items) => items.iter().any(|item| contains_secret(item, secret)),
        Value::Object(members) => {
            members.iter().any(|(key, member)| key.contains(secret) || contains_secret(member, secret))
        }
        Value::Null | Value::Bool(_) => false,
    }
}
