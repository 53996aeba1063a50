//! Measures the latency of a reset, a step and the closing step, including rendering their observations.
//!
//! `cargo run --release -p appsec-gym-triage --example triage_speed [EPISODES]`

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use appsec_gym_core::{Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig};
use appsec_gym_triage::TriageEnvironment;
use serde_json::Value;

/// Returns the median of `durations` in microseconds, or 0.0 if it is empty. The median is robust to other load on
/// the machine.
fn compute_median_micros(mut durations: Vec<Duration>) -> f64 {
    durations.sort();
    durations.get(durations.len() / 2).map_or(0.0, |duration| duration.as_secs_f64() * 1e6)
}

#[derive(Debug, thiserror::Error)]
#[error("the triage environment has no tasks")]
struct MissingTaskError;

fn main() -> Result<(), Box<dyn Error>> {
    let episode_count: u64 = std::env::args().nth(1).map_or(Ok(2000), |count| count.parse())?;
    let environment: Arc<dyn Environment> = Arc::new(TriageEnvironment::default());
    let task = environment.tasks().first().ok_or(MissingTaskError)?;
    println!("difficulty  reset  step  close  (median microseconds over the solver's episodes)");
    for difficulty in 0..4 {
        let (mut reset_durations, mut step_durations, mut close_durations) =
            (Vec::new(), Vec::new(), Vec::new());
        for seed in 0..episode_count {
            let reset_options =
                ResetOptions { seed: Some(seed), difficulty: Some(difficulty), ..ResetOptions::default() };
            let config = ScenarioConfig::new(EpisodeOptions::resolve(reset_options, task)?, None);
            let start_episode = |is_recorded| {
                Episode::start(Arc::clone(&environment), config.clone(), String::new(), is_recorded)
            };

            let start_time = Instant::now();
            let (mut episode, _) = black_box(start_episode(false)?);
            reset_durations.push(start_time.elapsed());

            let (mut solver_episode, first_step) = start_episode(true)?;
            solver_episode.run_agent(first_step, environment.create_agent("solver", &config)?.as_mut())?;
            let actions: Vec<Value> = solver_episode.take_trajectory("solver")?.actions().cloned().collect();
            for action in &actions {
                let start_time = Instant::now();
                let is_last = black_box(episode.step(action)?).done;
                if is_last { &mut close_durations } else { &mut step_durations }.push(start_time.elapsed());
            }
        }
        println!(
            "{difficulty:>10} {:>6.1} {:>5.1} {:>6.1}",
            compute_median_micros(reset_durations),
            compute_median_micros(step_durations),
            compute_median_micros(close_durations)
        );
    }
    Ok(())
}
