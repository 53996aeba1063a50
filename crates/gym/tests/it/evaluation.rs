use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use appsec_gym_core::Error;
use appsec_gym_registry::Gym;
use appsec_gym_registry::evaluation::{AgentConfig, Evaluation, EvaluationPlan, RunOptions};
use appsec_gym_registry::report::{Comparison, RunReport};
use appsec_gym_registry::run_store::{Run, RunManifest, RunWriter, StopReason};
use appsec_gym_testkit::Defect;
use serde_json::json;

use crate::create_sums_gym;

fn evaluate_builtin(
    gym: &Gym,
    agent: &str,
    episodes: u64,
    output_directory: Option<&Path>,
) -> Result<Evaluation, Error> {
    gym.evaluate_agent(
        &EvaluationPlan::new("sums", episodes),
        &AgentConfig::BuiltIn(agent.to_owned()),
        RunOptions { output_directory, ..RunOptions::default() },
    )
}

fn read_stored_seeds(directory: &Path) -> Vec<u64> {
    let run = Run::open(directory).unwrap();
    let mut seeds: Vec<u64> =
        run.records.iter().map(|record| run.read_trajectory(record).unwrap().header.options.seed).collect();
    seeds.sort();
    seeds
}

#[test]
fn report_has_groups_and_baselines() {
    let gym = create_sums_gym(None);
    let plan = EvaluationPlan { difficulties: vec![1, 2], attempts: 2, ..EvaluationPlan::new("sums", 5) };
    let records = gym
        .evaluate_agent(&plan, &AgentConfig::BuiltIn("half".to_owned()), RunOptions::default())
        .unwrap()
        .records;
    let report = RunReport::new("half", &records);
    assert_eq!(
        (report.overall.episodes, report.overall.mean_score, report.overall.success_rate),
        (20, Some(0.5), Some(0.0))
    );
    assert_eq!(report.by["difficulty"]["2"].episodes, 10);
    assert_eq!(report.by["topic"]["apples"].episodes, 20);
    assert_eq!(report.overall.pass_at_k.keys().collect::<Vec<_>>(), [&1, &2]);

    let baselines = gym.compute_baselines(&records).unwrap();
    let rows: Vec<_> = baselines.iter().map(|each| (each.role, each.episodes, each.mean_score)).collect();
    assert_eq!(rows, [("best_blind", 10, 0.0), ("solver", 10, 1.0)]);
}

#[test]
fn environment_errors_are_retried_counted_and_rerun_on_resume() {
    assert_eq!(
        RunReport::new(
            "",
            &evaluate_builtin(&create_sums_gym(Some(Defect::FailsOnce)), "solver", 3, None).unwrap().records
        )
        .overall
        .mean_score,
        Some(1.0)
    );

    let directory = tempfile::tempdir().unwrap();
    let failed =
        evaluate_builtin(&create_sums_gym(Some(Defect::AlwaysFails)), "solver", 3, Some(directory.path()))
            .unwrap();
    let summary = RunReport::new("", &failed.records).overall;
    assert_eq!((summary.episodes, summary.environment_errors, summary.mean_score), (0, 3, None));

    evaluate_builtin(&create_sums_gym(None), "solver", 3, Some(directory.path())).unwrap();
    let summary = RunReport::new("", &Run::open(directory.path()).unwrap().records).overall;
    assert_eq!((summary.episodes, summary.environment_errors), (3, 0));
}

#[test]
fn consecutive_failures_stop_run() {
    let failed = evaluate_builtin(&create_sums_gym(Some(Defect::AlwaysFails)), "solver", 1000, None).unwrap();
    assert_eq!(failed.stop_reason, Some(StopReason::Failing("planted fault".to_owned())));
    assert!(failed.records.len() < 500);
}

#[test]
fn interrupted_run_resumes_each_episode_exactly_once() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    let (interrupt, episode_count) = (AtomicBool::new(false), AtomicUsize::new(0));
    let run_options = RunOptions {
        output_directory: Some(directory.path()),
        concurrency: Some(2),
        interrupt: Some(&interrupt),
        observer: Some(&|_, _| {
            interrupt.fetch_or(episode_count.fetch_add(1, Ordering::Relaxed) >= 4, Ordering::Relaxed);
        }),
    };
    let first = gym
        .evaluate_agent(
            &EvaluationPlan::new("sums", 40),
            &AgentConfig::BuiltIn("solver".to_owned()),
            run_options,
        )
        .unwrap();
    assert_eq!(first.stop_reason, Some(StopReason::Interrupted));
    // Simulates a kill during a write.
    for name in ["trajectories.jsonl", "index.ndjson"] {
        let mut file = std::fs::OpenOptions::new().append(true).open(directory.path().join(name)).unwrap();
        file.write_all(b"{\"episode\":{\"format_ver").unwrap();
    }
    assert_eq!(read_stored_seeds(directory.path()).len(), first.records.len());
    assert_eq!(gym.replay_file(directory.path()).unwrap().verified, first.records.len());

    assert_eq!(evaluate_builtin(&gym, "solver", 40, Some(directory.path())).unwrap().records.len(), 40);
    assert_eq!(read_stored_seeds(directory.path()), (0..40).collect::<Vec<_>>());
    assert_eq!(gym.replay_file(&directory.path().join("trajectories.jsonl")).unwrap().verified, 40);
}

#[test]
fn run_directory_rejects_other_agent_or_process() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    evaluate_builtin(&gym, "solver", 2, Some(directory.path())).unwrap();
    let get_error =
        |agent| evaluate_builtin(&gym, agent, 2, Some(directory.path())).err().unwrap().to_string();
    assert!(get_error("half").contains("contains a run with other settings"));
    let _writer = RunWriter::open(directory.path(), &RunManifest::new("solver", json!({}))).unwrap();
    assert!(get_error("solver").contains("is being written by another process"));
    assert_eq!(read_stored_seeds(directory.path()), [0, 1]);
}

#[test]
fn comparison_uses_shared_scenarios() {
    let gym = create_sums_gym(None);
    let [a, b] = [("half", 4), ("solver", 6)]
        .map(|(agent, episodes)| evaluate_builtin(&gym, agent, episodes, None).unwrap().records);
    let comparison = Comparison::new(&a, &b).unwrap();
    assert_eq!((comparison.overall.scenarios, comparison.only_in_a, comparison.only_in_b), (4, 0, 2));
    assert_eq!((comparison.overall.score.difference, comparison.overall.success.difference), (0.5, 1.0));
    assert!(Comparison::new(&a, &b[4..]).unwrap_err().to_string().contains("share no scored scenario"));
}

#[test]
fn comparison_requires_same_data_but_not_same_runtime() {
    let a = evaluate_builtin(&create_sums_gym(None), "solver", 2, None).unwrap().records;
    for (name, pairs_up) in [("inventory", false), ("sqlite", true)] {
        let mut b = a.clone();
        for record in &mut b {
            record.header.provenance.insert(name.to_owned(), "another".to_owned());
        }
        assert_eq!(Comparison::new(&a, &b).is_ok(), pairs_up, "{name}");
    }
}

#[test]
fn resume_rejects_other_step_limit() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    evaluate_builtin(&gym, "solver", 2, Some(directory.path())).unwrap();
    let mut plan = EvaluationPlan::new("sums", 2);
    plan.options.max_steps = Some(1);
    let run_options = RunOptions { output_directory: Some(directory.path()), ..RunOptions::default() };
    let get_error =
        gym.evaluate_agent(&plan, &AgentConfig::BuiltIn("solver".to_owned()), run_options).err().unwrap();
    assert!(get_error.to_string().contains("another `max_steps`"));
}

#[test]
fn resume_preserves_unindexed_episodes() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    evaluate_builtin(&gym, "solver", 3, Some(directory.path())).unwrap();
    std::fs::remove_file(directory.path().join("index.ndjson")).unwrap();
    evaluate_builtin(&gym, "solver", 1, Some(directory.path())).unwrap();
    assert_eq!(read_stored_seeds(directory.path()), [0]);
    assert_eq!(gym.replay_file(&directory.path().join("unlisted.jsonl")).unwrap().verified, 3);
}

#[test]
fn resume_rejects_changed_line_endings_without_writing() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    evaluate_builtin(&gym, "solver", 3, Some(directory.path())).unwrap();
    let path = directory.path().join("trajectories.jsonl");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace('\n', "\r\n")).unwrap();
    assert!(
        evaluate_builtin(&gym, "solver", 4, Some(directory.path()))
            .err()
            .unwrap()
            .to_string()
            .contains("truncated or modified")
    );
    assert!(gym.replay_file(directory.path()).unwrap_err().to_string().contains("line endings"));
    assert_eq!(gym.replay_file(&path).unwrap().verified, 3);
}

#[test]
fn index_reader_skips_blank_lines() {
    let directory = tempfile::tempdir().unwrap();
    evaluate_builtin(&create_sums_gym(None), "solver", 2, Some(directory.path())).unwrap();
    let path = directory.path().join("index.ndjson");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace('\n', "\n \n")).unwrap();
    assert_eq!(read_stored_seeds(directory.path()), [0, 1]);
}

#[test]
#[cfg(target_os = "linux")]
fn disk_failure_is_io_error_and_missing_run_is_request_error() {
    let (gym, directory) = (create_sums_gym(None), tempfile::tempdir().unwrap());
    assert!(matches!(gym.replay_file(&directory.path().join("absent.jsonl")), Err(Error::Request(_))));
    std::os::unix::fs::symlink("/dev/full", directory.path().join("run.tmp")).unwrap();
    let result = evaluate_builtin(&gym, "solver", 1, Some(directory.path()));
    assert!(matches!(result, Err(Error::Io(error)) if error.kind() == std::io::ErrorKind::StorageFull));
}
