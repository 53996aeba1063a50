//! Tests runs whose last bytes a crash has lost.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use appsec_gym_core::Error;
use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions};
use appsec_gym_registry::report::RunReport;
use appsec_gym_registry::run_store::Run;

use crate::create_sums_gym;

/// Completes a run of four episodes, and returns the number that it had to play.
fn complete_run(directory: &Path) -> Result<usize, Error> {
    let played_count = AtomicUsize::new(0);
    let options = RunOptions {
        output_directory: Some(directory),
        observer: Some(&|_, trajectory| {
            played_count.fetch_add(trajectory.iter().count(), Ordering::Relaxed);
        }),
        ..RunOptions::default()
    };
    let agent = AgentConfig::BuiltIn("solver".to_owned());
    create_sums_gym(None).evaluate_agent(&EvaluationPlan::new("sums", 4), &agent, options)?;
    Ok(played_count.into_inner())
}

fn damage_tail(path: &Path, is_zero_filled: bool) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes.truncate(bytes.len() - 40);
    bytes.extend(std::iter::repeat_n(0, if is_zero_filled { 40 } else { 0 }));
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn resume_reruns_only_episode_whose_last_bytes_were_lost() {
    for file_name in ["trajectories.jsonl", "index.ndjson"] {
        for is_zero_filled in [false, true] {
            let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
            complete_run(directory.path()).unwrap();
            damage_tail(&directory.path().join(file_name), is_zero_filled);
            assert_eq!(gym.replay_file(directory.path()).unwrap().verified, 3);
            let report = RunReport::from_run(&Run::open(directory.path()).unwrap());
            assert_eq!(report.is_complete(), report.overall.episodes == 4, "{file_name}");

            assert_eq!(complete_run(directory.path()).unwrap(), 1, "{file_name}");
            assert_eq!(gym.replay_file(&directory.path().join("trajectories.jsonl")).unwrap().verified, 4);
            let report = RunReport::from_run(&Run::open(directory.path()).unwrap());
            assert_eq!((report.is_complete(), report.overall.episodes), (true, 4));
        }
    }
}

#[test]
fn run_without_trajectories_file_is_reported_but_not_resumed() {
    let directory = tempfile::tempdir().unwrap();
    complete_run(directory.path()).unwrap();
    std::fs::remove_file(directory.path().join("trajectories.jsonl")).unwrap();
    assert!(complete_run(directory.path()).unwrap_err().to_string().contains("trajectories.jsonl"));
    assert_eq!(RunReport::from_run(&Run::open(directory.path()).unwrap()).overall.episodes, 4);
}
