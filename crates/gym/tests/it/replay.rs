use std::io::Write;
use std::sync::Arc;

use appsec_gym_core::{ResetOptions, Split};
use appsec_gym_registry::Gym;
use appsec_gym_testkit::SumsEnvironment;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::create_sums_gym;

fn record_solver_episode(gym: &Gym) -> String {
    let options = ResetOptions { split: Some(Split::Test), ..ResetOptions::default() };
    let trajectory = gym.run_agent(options, "solver").unwrap().take_trajectory("solver").unwrap();
    String::from_utf8(trajectory.to_jsonl().unwrap()).unwrap()
}

fn find_mismatch(gym: &Gym, stored: &str) -> Option<String> {
    let mut file = tempfile::Builder::new().suffix(".jsonl.gz").tempfile().unwrap();
    GzEncoder::new(&mut file, Compression::fast()).write_all(stored.as_bytes()).unwrap();
    gym.replay_file(file.path()).unwrap().mismatches.pop().map(|mismatch| mismatch.cause)
}

#[test]
fn replay_reports_first_difference() {
    let gym = create_sums_gym(None);
    let stored = record_solver_episode(&gym);
    assert_eq!(find_mismatch(&gym, &stored), None);
    let edits = [
        ("\"reward\":1.0", "\"reward\":0.9", "step 3: `reward` is stored as 0.9 and replays as 1.0"),
        ("Noted.", "Nope.", "step 1: `observation.text` is stored as \"Nope.\" and replays as \"Noted.\""),
        (
            "{\"outcome\":{\"score\":1.0",
            "{\"outcome\":{\"score\":0.1",
            "`outcome.score` is stored as 0.1 and replays as 1.0",
        ),
        (
            "\"task_version\":1",
            "\"task_version\":0",
            "the episode has version 0 of `sums`, but the current version is 1",
        ),
    ];
    for (original, edited, cause) in edits {
        assert_eq!(find_mismatch(&gym, &stored.replacen(original, edited, 1)).as_deref(), Some(cause));
    }
}

#[test]
fn private_episode_omits_key_and_requires_it_for_replay() {
    let keyed =
        Gym::with_environments(vec![Arc::new(SumsEnvironment::new(None))], Some("the-operators-secret"));
    let stored = record_solver_episode(&keyed);
    assert!(!stored.contains("the-operators-secret"));
    assert_eq!(find_mismatch(&keyed, &stored), None);
    assert!(find_mismatch(&create_sums_gym(None), &stored).unwrap().contains("APPSEC_GYM_EVAL_KEY"));
}
