use appsec_gym_core::PAIR_LABEL;
use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions};
use appsec_gym_registry::report::{Comparison, RunReport};
use appsec_gym_registry::run_store::{EpisodeRecord, EpisodeResult};

use crate::create_sums_gym;

/// Returns one record per entry of `successes`, repeated for both twins if `has_twins` is set.
fn build_records(successes: &[bool], has_twins: bool) -> Vec<EpisodeRecord> {
    let cluster_size = 1 + usize::from(has_twins);
    let plan = EvaluationPlan::new("sums", (successes.len() * cluster_size) as u64);
    let agent = AgentConfig::BuiltIn("solver".to_owned());
    let mut records =
        create_sums_gym(None).evaluate_agent(&plan, &agent, RunOptions::default()).unwrap().records;
    for (index, record) in records.iter_mut().enumerate() {
        if let EpisodeResult::Scored(outcome) = &mut record.result {
            outcome.success = successes[index / cluster_size];
            outcome.score = outcome.success.into();
            outcome.labels.extend(has_twins.then(|| (PAIR_LABEL.to_owned(), "pair".to_owned())));
        }
    }
    records
}

#[test]
fn intervals_count_twins_as_one_cluster() {
    let successes = [true, false, true, true, false, false, true, false];
    let [singletons, twins] = [false, true].map(|has_twins| {
        let records = build_records(&successes, has_twins);
        let summary = RunReport::new("", &records).overall;
        let paired = Comparison::new(&build_records(&[false; 8], has_twins), &records).unwrap().overall;
        [summary.score_interval, summary.success_interval, paired.score.interval, paired.success.interval]
            .map(|interval| format!("{:.6?}", interval.unwrap()))
    });
    assert_eq!(twins, singletons);
}
