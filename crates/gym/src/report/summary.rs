use std::collections::BTreeMap;

use appsec_gym_core::trajectory::{AgentFailure, ConditionChange, EpisodeOutcome};
use appsec_gym_core::{END_FINISHED, END_MAX_STEPS};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::scenarios::{ScenarioKey, group_by_cluster, group_by_scenario};
use super::statistics::{
    Interval, compute_mean, compute_mean_interval, compute_median, compute_rate_interval, estimate_pass_at_k,
};
use crate::run_store::{EpisodeRecord, EpisodeResult, TokenUsage};

/// Statistics of a set of episodes. Each scenario has equal weight, regardless of its number of attempts.
///
/// The score, the success rate and pass@k are absent unless every episode has a score, since the episodes that failed
/// are not a random sample.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Summary {
    /// Scored episodes. Errors are counted separately.
    pub episodes: usize,
    pub mean_score: Option<f64>,
    pub score_interval: Option<Interval>,
    pub success_rate: Option<f64>,
    pub success_interval: Option<Interval>,
    /// Set if some episodes have a score and others do not.
    pub partial: Option<PartialResult>,
    pub environment_errors: usize,
    pub endpoint_errors: usize,
    pub pass_at_k: IndexMap<usize, f64>,
    /// The fraction of episodes that the agent ended itself, within the step limit.
    pub valid_completion_rate: Option<f64>,
    /// The fraction of steps whose action was valid.
    pub valid_call_rate: Option<f64>,
    pub mean_steps: Option<f64>,
    pub tokens: Option<TokenUsage>,
    /// Of the pairs with both twins scored, the fraction with both twins solved.
    pub pairs_solved: Option<f64>,
    pub pairs: usize,
    /// The number of scored episodes with each failure of the agent's own.
    pub agent_failures: BTreeMap<AgentFailure, usize>,
    /// The number of scored episodes with each change of conditions.
    pub condition_changes: BTreeMap<ConditionChange, usize>,
    /// The number of scored episodes that each model served.
    pub served_models: BTreeMap<String, usize>,
    pub measures: IndexMap<String, MeasureSummary>,
}

/// What is known about a set of episodes of which some have no score.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PartialResult {
    /// The mean over the scored episodes alone.
    pub scored_mean: f64,
    /// The mean score if every unscored episode scored 0, and if every one scored 1.
    pub score_bounds: Interval,
    pub success_bounds: Interval,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct MeasureSummary {
    pub mean: f64,
    pub median: f64,
    pub total: f64,
}

pub(crate) fn compute_mean_score(attempts: &[&EpisodeOutcome]) -> f64 {
    compute_mean(attempts.iter().map(|attempt| attempt.score)).unwrap_or_default()
}

pub(crate) fn compute_success_rate(attempts: &[&EpisodeOutcome]) -> f64 {
    compute_mean(attempts.iter().map(|attempt| f64::from(attempt.success))).unwrap_or_default()
}

impl Summary {
    pub fn count_unscored(&self) -> usize {
        self.environment_errors + self.endpoint_errors
    }

    pub fn from_records(records: &[&EpisodeRecord]) -> Self {
        let scenarios = group_by_scenario(records);
        let outcomes = || scenarios.values().flatten();
        let compute_clusters = |compute_metric: fn(&[&EpisodeOutcome]) -> f64| {
            group_by_cluster(
                scenarios.iter().map(|(key, attempts)| (key, attempts.as_slice(), compute_metric(attempts))),
            )
        };
        let (scores, successes) =
            (compute_clusters(compute_mean_score), compute_clusters(compute_success_rate));
        let is_fully_scored = outcomes().count() == records.len();
        let [mean_score, success] = [&scores, &successes].map(|clusters| compute_mean(clusters.concat()));
        let partial = mean_score.filter(|_| !is_fully_scored).map(|scored_mean| PartialResult {
            scored_mean,
            score_bounds: compute_bounds(records, |outcome| outcome.score),
            success_bounds: compute_bounds(records, |outcome| f64::from(outcome.success)),
        });
        let [mean_score, success] = [mean_score, success].map(|mean| mean.filter(|_| is_fully_scored));
        let count = |predicate: fn(&EpisodeResult) -> bool| {
            records.iter().filter(|record| predicate(&record.result)).count()
        };
        let steps: f64 = outcomes().map(|outcome| f64::from(outcome.steps)).sum();
        let invalid_actions: f64 = outcomes().map(|outcome| f64::from(outcome.invalid_action_count)).sum();
        let is_complete =
            |outcome: &&EpisodeOutcome| ![END_FINISHED, END_MAX_STEPS].contains(&outcome.end_reason.as_str());
        let pairs = successes
            .iter()
            .filter(|cluster| cluster.len() == 2)
            .map(|twins| twins.iter().product())
            .collect_vec();
        let agent_summaries = || outcomes().map(|outcome| &outcome.agent);
        Self {
            episodes: outcomes().count(),
            mean_score,
            score_interval: mean_score.and_then(|_| compute_mean_interval(&scores, [0.0, 1.0])),
            success_rate: success,
            success_interval: success.map(|rate| compute_rate_interval(rate, successes.len())),
            partial,
            agent_failures: count_values(agent_summaries().flat_map(|agent| &agent.failures)),
            condition_changes: count_values(agent_summaries().flat_map(|agent| &agent.condition_changes)),
            served_models: count_values(agent_summaries().flat_map(|agent| &agent.served_models)),
            environment_errors: count(|result| matches!(result, EpisodeResult::EnvironmentError(_))),
            endpoint_errors: count(|result| matches!(result, EpisodeResult::EndpointError(_))),
            pass_at_k: if is_fully_scored { compute_pass_at_k(&scenarios) } else { IndexMap::new() },
            valid_completion_rate: compute_mean(outcomes().map(|outcome| f64::from(is_complete(outcome)))),
            valid_call_rate: (steps > 0.0).then(|| 1.0 - invalid_actions / steps),
            mean_steps: compute_mean(outcomes().map(|outcome| f64::from(outcome.steps))),
            tokens: records.iter().filter_map(|record| record.usage).reduce(TokenUsage::saturating_add),
            pairs: pairs.len(),
            pairs_solved: compute_mean(pairs),
            measures: summarize_measures(outcomes().copied()),
        }
    }
}

/// Returns pass@k for k = 1, 2, 4, ... and for the minimum attempt count of any scenario.
fn compute_pass_at_k(scenarios: &IndexMap<ScenarioKey, Vec<&EpisodeOutcome>>) -> IndexMap<usize, f64> {
    let min_attempts = scenarios.values().map(Vec::len).min().unwrap_or(0);
    let estimate = |k| {
        compute_mean(scenarios.values().map(|attempts| {
            estimate_pass_at_k(k, attempts.len(), attempts.iter().filter(|attempt| attempt.success).count())
        }))
    };
    (1..=min_attempts)
        .filter(|&k| k.is_power_of_two() || k == min_attempts)
        .filter_map(|k| Some((k, estimate(k)?)))
        .collect()
}

/// Returns the mean of `get_metric` over scenarios, with 0 and then 1 in place of each missing outcome.
fn compute_bounds(records: &[&EpisodeRecord], get_metric: fn(&EpisodeOutcome) -> f64) -> Interval {
    let scenarios = records.iter().into_group_map_by(|record| ScenarioKey::from_header(&record.header));
    [0.0, 1.0].map(|substitute| {
        let scenario_means = scenarios.values().filter_map(|attempts| {
            compute_mean(attempts.iter().map(|record| record.outcome().map_or(substitute, get_metric)))
        });
        // Sorting makes the floating-point sum independent of the map's order.
        compute_mean(scenario_means.sorted_by(f64::total_cmp)).unwrap_or(substitute)
    })
}

fn count_values<'a, T: Ord + Clone + 'a>(values: impl Iterator<Item = &'a T>) -> BTreeMap<T, usize> {
    values.sorted().dedup_with_count().map(|(count, value)| (value.clone(), count)).collect()
}

fn summarize_measures<'a>(
    outcomes: impl Iterator<Item = &'a EpisodeOutcome>,
) -> IndexMap<String, MeasureSummary> {
    let mut samples: IndexMap<&str, Vec<f64>> = IndexMap::new();
    for (name, value) in outcomes.flat_map(|outcome| &outcome.measures) {
        samples.entry(name).or_default().push(*value);
    }
    let summarize = |(name, values): (&str, Vec<f64>)| {
        let (mean, total) = (compute_mean(values.iter().copied())?, values.iter().sum());
        Some((name.to_owned(), MeasureSummary { mean, total, median: compute_median(values)? }))
    };
    samples.into_iter().filter_map(summarize).collect()
}
