//! Pins what each task version generates and how it grades.
//!
//! After raising a task's version, run with `APPSEC_GYM_UPDATE_GOLDEN=1`. That records digests for new versions
//! only, so a changed scenario fails here until its task's version is raised.

use std::collections::BTreeMap;

use appsec_gym_core::{MAX_DIFFICULTY, ResetOptions, RewardMode, Split, TaskSpec, build_tool_call};
use appsec_gym_registry::{Gym, Settings, list_declared_options};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use serde_json::{Value, json};

/// Digests keyed by `task version split difficulty`, or by `task version option value`.
type Digests = BTreeMap<String, String>;

const DIGESTS_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden-digests.json");
const SPLITS: [Split; 3] = [Split::Train, Split::Validation, Split::Test];
const GENERATED_SEED_COUNT: u64 = 12;
/// Tasks that run applications play fewer seeds, since each takes a process.
const BLOCKING_PLAYED_SEED_COUNT: u64 = 2;

/// Returns what a seed generates, without playing it.
fn describe_scenario(gym: &Gym, options: ResetOptions) -> Value {
    let (episode, first_step) = gym.reset(options.clone()).unwrap();
    let mut files = BTreeMap::new();
    if episode.environment().exporter().is_some() {
        let directory = tempfile::tempdir().unwrap();
        gym.export_scenario(options, directory.path(), true).unwrap();
        for entry in walkdir::WalkDir::new(&directory).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let path = entry.path().strip_prefix(&directory).unwrap().to_owned();
                files.insert(path, std::fs::read_to_string(entry.path()).unwrap());
            }
        }
    }
    json!({ "step": first_step, "tools": episode.tools(), "files": files })
}

/// Returns the solver's episode and an episode of invalid actions, each with its explanation.
fn describe_episodes(gym: &Gym, options: ResetOptions) -> Value {
    let tools = gym.list_tools(options.clone()).unwrap();
    let invalid_actions = [
        build_tool_call("unknown_tool", json!({})),
        json!({ "endpoint": "unknown" }),
        json!({ "action_type": "classify" }),
        build_tool_call(&tools[0].name, json!({ "unknown_argument": 1 })),
    ];
    let episodes = [gym.run_agent(options.clone(), "solver"), gym.run_actions(options, &invalid_actions)]
        .map(|episode| {
            let mut episode = episode.unwrap();
            let trajectory = episode.take_trajectory("golden").unwrap();
            json!([trajectory.entries, trajectory.outcome, episode.explain_grade(), episode.info()])
        });
    json!(episodes)
}

fn compute_digest(gym: &Gym, task: &TaskSpec, split: Split, difficulty: u8) -> String {
    let is_blocking = gym.find_task(Some(task.task_id)).unwrap().0.is_blocking();
    let mut hasher = blake3::Hasher::new();
    for seed in 0..if task.is_generated() { GENERATED_SEED_COUNT } else { 1 } {
        let options = ResetOptions {
            seed: Some(seed),
            split: Some(split),
            difficulty: Some(difficulty),
            reward: (seed % 2 == 1).then_some(RewardMode::Shaped),
            ..ResetOptions::for_task(task.task_id)
        };
        serde_json::to_writer(&mut hasher, &describe_scenario(gym, options.clone())).unwrap();
        if !is_blocking || seed < BLOCKING_PLAYED_SEED_COUNT {
            serde_json::to_writer(&mut hasher, &describe_episodes(gym, options)).unwrap();
        }
    }
    format_digest(&hasher)
}

/// Covers each value of an option such as `framework`, which the seeds of [`compute_digest`] may not all draw.
fn compute_option_digests(gym: &Gym, task: &TaskSpec) -> Digests {
    let option_values = gym.describe_task(task.task_id).unwrap().option_values;
    let mut digests = Digests::new();
    for option in list_declared_options().filter(|option| !option.narrows_scenarios) {
        for &value in &option_values[option.plural_name] {
            let mut hasher = blake3::Hasher::new();
            for (split, difficulty) in iproduct!(SPLITS, 0..=MAX_DIFFICULTY) {
                let options = ResetOptions {
                    seed: Some(0),
                    split: Some(split),
                    difficulty: Some(difficulty),
                    environment_options: [(option.name, value)].into_iter().collect(),
                    ..ResetOptions::for_task(task.task_id)
                };
                serde_json::to_writer(&mut hasher, &describe_scenario(gym, options)).unwrap();
            }
            digests.insert(
                format!("{} v{} {} {value}", task.task_id, task.version, option.name),
                format_digest(&hasher),
            );
        }
    }
    digests
}

fn format_digest(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex().chars().take(32).collect()
}

fn compute_digests(gym: &Gym) -> Digests {
    let tasks = gym.tasks().map(|(_, task)| task).collect_vec();
    let cases = iproduct!(tasks, SPLITS, 0..=MAX_DIFFICULTY)
        // A classic task has one scenario.
        .filter(|&(task, split, difficulty)| task.is_generated() || (split, difficulty) == (Split::Train, 1))
        .collect_vec();
    let compute_entry = |(task, split, difficulty): (&TaskSpec, Split, u8)| {
        let key = format!("{} v{} {split} {difficulty}", task.task_id, task.version);
        (key, compute_digest(gym, task, split, difficulty))
    };
    let mut digests: Digests = cases.into_par_iter().map(compute_entry).collect();
    digests.extend(gym.tasks().flat_map(|(_, task)| compute_option_digests(gym, task)));
    digests
}

#[test]
fn scenarios_match_golden_digests() {
    let actual = compute_digests(&Gym::new(&Settings::default()).unwrap());
    let mut expected: Digests = serde_json::from_slice(&std::fs::read(DIGESTS_PATH).unwrap()).unwrap();

    let changed_keys = actual
        .keys()
        .filter(|key| expected.get(*key).is_some_and(|digest| *digest != actual[*key]))
        .collect_vec();
    assert!(changed_keys.is_empty(), "episodes changed; raise the task's version: {changed_keys:#?}");

    if std::env::var_os("APPSEC_GYM_UPDATE_GOLDEN").is_some() {
        std::fs::write(DIGESTS_PATH, serde_json::to_string_pretty(&actual).unwrap() + "\n").unwrap();
        expected.clone_from(&actual);
    }
    assert_eq!(actual, expected, "task versions changed; run with APPSEC_GYM_UPDATE_GOLDEN=1");
}
