use appsec_gym_core::Error;
use appsec_gym_core::trajectory::EpisodeOutcome;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::groups::{Groups, summarize_groups};
use super::run_report::select_current_records;
use super::scenarios::{ScenarioKey, group_by_cluster, group_by_scenario};
use super::statistics::{Interval, compute_mean, compute_mean_interval, compute_paired_rate_interval};
use super::summary::{compute_mean_score, compute_success_rate};
use crate::run_store::EpisodeRecord;

#[derive(Debug, thiserror::Error)]
#[error(
    "the runs share no scored scenario; they need the same task, task version, split, difficulty, seeds, key and data, \
     and `--scenarios secret` to pair with a coding agent"
)]
struct DisjointRunsError;

/// Run B against run A, on the scenarios that both scored.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Comparison {
    #[serde(flatten)]
    pub overall: PairedComparison,
    pub only_in_a: usize,
    pub only_in_b: usize,
    /// The number of episodes without a score, which the comparison cannot include.
    pub unscored_in_a: usize,
    pub unscored_in_b: usize,
    pub by: Groups<PairedComparison>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PairedComparison {
    pub scenarios: usize,
    pub score: MetricDifference,
    pub success: MetricDifference,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct MetricDifference {
    pub a: f64,
    pub b: f64,
    /// B minus A.
    pub difference: f64,
    pub interval: Option<Interval>,
}

/// The attempts of both runs at one scenario.
struct PairedScenario<'a> {
    key: &'a ScenarioKey,
    attempts: [&'a [&'a EpisodeOutcome]; 2],
}

impl Comparison {
    pub fn new(a: &[EpisodeRecord], b: &[EpisodeRecord]) -> Result<Self, Error> {
        let [a, b] = [a, b].map(|records| {
            select_current_records(records).into_iter().map(|(_, record)| record).collect_vec()
        });
        let scenarios_b = group_by_scenario(&b);
        let compare_records = |records: &[&EpisodeRecord]| {
            let scenarios_a = group_by_scenario(records);
            let pairs = (scenarios_a.iter())
                .filter_map(|(key, attempts)| {
                    Some(PairedScenario { key, attempts: [attempts, scenarios_b.get(key)?] })
                })
                .collect_vec();
            PairedComparison {
                scenarios: pairs.len(),
                score: MetricDifference::from_pairs(&pairs, compute_mean_score, |clusters| {
                    compute_mean_interval(clusters, [-1.0, 1.0])
                }),
                success: MetricDifference::from_pairs(&pairs, compute_success_rate, |clusters| {
                    Some(compute_paired_rate_interval(clusters))
                }),
            }
        };
        let overall = compare_records(&a);
        if overall.scenarios == 0 {
            return Err(Error::rejected(DisjointRunsError));
        }
        let mut by = summarize_groups(&a, compare_records);
        by.values_mut().for_each(|groups| groups.retain(|_, paired| paired.scenarios > 0));
        let [unscored_in_a, unscored_in_b] =
            [&a, &b].map(|records| records.iter().filter(|record| record.outcome().is_none()).count());
        Ok(Self {
            only_in_a: group_by_scenario(&a).len() - overall.scenarios,
            only_in_b: scenarios_b.len() - overall.scenarios,
            unscored_in_a,
            unscored_in_b,
            overall,
            by,
        })
    }
}

impl MetricDifference {
    fn from_pairs(
        pairs: &[PairedScenario<'_>],
        compute_metric: fn(&[&EpisodeOutcome]) -> f64,
        compute_interval: fn(&[Vec<f64>]) -> Option<Interval>,
    ) -> Self {
        let (a, b): (Vec<f64>, Vec<f64>) =
            pairs.iter().map(|pair| pair.attempts.map(compute_metric).into()).unzip();
        let differences = a.iter().zip(&b).map(|(a, b)| b - a).collect_vec();
        let scenarios = (pairs.iter().zip(&differences)).map(
            |(&PairedScenario { key, attempts: [attempts, _] }, &difference)| (key, attempts, difference),
        );
        let interval = compute_interval(&group_by_cluster(scenarios));
        let [a, b, difference] = [a, b, differences].map(|values| compute_mean(values).unwrap_or_default());
        Self { a, b, difference, interval }
    }
}
