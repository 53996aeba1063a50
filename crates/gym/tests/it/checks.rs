use appsec_gym_registry::checks::CheckPlan;
use appsec_gym_testkit::Defect;

use crate::create_sums_gym;

fn list_failed_rules(defect: Option<Defect>) -> Vec<String> {
    let plan = CheckPlan { episodes: Some(20), ..CheckPlan::default() };
    let results = create_sums_gym(defect).check_task(&plan, "sums", 1).unwrap().results;
    results.into_iter().filter(|result| !result.passed).map(|result| result.rule).collect()
}

#[test]
fn check_passes_task_without_defect() {
    assert_eq!(list_failed_rules(None), [""; 0]);
}

#[test]
fn check_detects_leak() {
    assert_eq!(list_failed_rules(Some(Defect::Leak)), ["leaks before the end"]);
}

#[test]
fn check_detects_gameable_grader() {
    assert_eq!(list_failed_rules(Some(Defect::Gameable)), ["blind: constant", "blind: replay-other"]);
}

#[test]
fn check_detects_nondeterministic_generator() {
    assert_eq!(list_failed_rules(Some(Defect::Nondeterministic)), ["deterministic"]);
}

#[test]
fn check_detects_identical_splits() {
    assert_eq!(list_failed_rules(Some(Defect::SameSplits)), ["in test and never in train"]);
}
