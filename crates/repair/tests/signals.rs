//! Plays solver episodes while their processes receive signals. It is a separate test binary, so that every child
//! process belongs to this test. `SIGNAL_TEST_EPISODES` sets the number of episodes.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers may panic")]

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use appsec_gym_core::{Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig};
use appsec_gym_repair::{DEFINITION, RepairEnvironment};
use appsec_gym_sandbox::{Framework, prepare_runtime};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

const DEFAULT_EPISODE_COUNT: usize = 12;
const SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::KILL];
/// The longest delay between the start of a process and its signal.
const MAX_DELAY_MILLISECONDS: u64 = 50;

fn play_solver_episode(seed: usize) -> f64 {
    let framework = Framework::ALL[seed % Framework::ALL.len()];
    let options = json!({ "seed": seed, "difficulty": 1, "framework": framework });
    let options = ResetOptions::from_json(&options, DEFINITION.options).unwrap();
    let config =
        ScenarioConfig::new(EpisodeOptions::resolve(options, &RepairEnvironment.tasks()[0]).unwrap(), None);
    let mut solver = RepairEnvironment.create_agent("solver", &config).unwrap();
    let (mut episode, first_step) =
        Episode::start(Arc::new(RepairEnvironment), config, String::new(), false).unwrap();
    episode.run_agent(first_step, solver.as_mut()).unwrap();
    episode.outcome().unwrap().score
}

fn list_pids() -> HashSet<i32> {
    let entries = fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn is_child(pid: i32) -> bool {
    let parent_line = format!("\nPPid:\t{}\n", std::process::id());
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent_line))
}

/// Sends half of the new child processes one random signal after a random delay, until `is_done` returns true.
/// The fork servers are already running, so these are apps. Returns how often each of `SIGNALS` was sent.
fn signal_children(initial_pids: HashSet<i32>, is_done: impl Fn() -> bool) -> [usize; SIGNALS.len()] {
    let mut random = StdRng::seed_from_u64(0);
    let (mut known_pids, mut pending, mut counts) = (initial_pids, Vec::new(), [0; SIGNALS.len()]);
    while !is_done() {
        let pids = list_pids();
        for pid in pids.difference(&known_pids).copied().filter(|pid| is_child(*pid)) {
            if random.random_bool(0.5) {
                let delay = Duration::from_millis(random.random_range(0..MAX_DELAY_MILLISECONDS));
                pending.push((pid, Instant::now() + delay));
            }
        }
        known_pids = pids;
        for (pid, _) in pending.extract_if(.., |(_, due_time)| *due_time <= Instant::now()) {
            let index = random.random_range(0..SIGNALS.len());
            if is_child(pid) && kill_process(Pid::from_raw(pid).unwrap(), SIGNALS[index]).is_ok() {
                counts[index] += 1;
            }
        }
        thread::sleep(Duration::from_millis(5));
    }
    counts
}

#[test]
fn solver_scores_one_despite_random_signals() {
    let episode_count =
        std::env::var("SIGNAL_TEST_EPISODES").map_or(DEFAULT_EPISODE_COUNT, |count| count.parse().unwrap());
    for framework in Framework::ALL {
        prepare_runtime(framework).unwrap();
    }
    let initial_pids = list_pids();
    let player_thread =
        thread::spawn(move || (0..episode_count).map(play_solver_episode).collect::<Vec<_>>());
    let signal_counts = signal_children(initial_pids, || player_thread.is_finished());
    let scores = player_thread.join().unwrap();
    let failures: Vec<_> = scores.iter().enumerate().filter(|(_, score)| **score < 1.0).collect();
    println!("{episode_count} episodes; SIGTERM, SIGINT and SIGKILL counts: {signal_counts:?}");
    assert!(failures.is_empty(), "seeds and scores: {failures:?}");
    assert!(signal_counts.iter().sum::<usize>() > 0);
}
