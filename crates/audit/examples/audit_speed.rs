//! Measures the reset and step times of solver episodes on one thread, excluding the solver's own time.
//!
//! `cargo run --release -p appsec-gym-audit --example audit_speed`

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use appsec_gym_audit::AuditEnvironment;
use appsec_gym_audit::cost_model::database::{MAX_ROWS, QueryKind};
use appsec_gym_audit::cost_model::matcher::{EMAIL_FIELD, FieldInput, RegexEngine};
use appsec_gym_core::{Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig};

const SEED_COUNT: u64 = 1000;
const ROUND_COUNT: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("the audit environment declares no task")]
struct MissingTaskError;

fn main() -> Result<(), Box<dyn Error>> {
    let environment: Arc<dyn Environment> = Arc::new(AuditEnvironment::default());
    let task = environment.tasks().first().ok_or(MissingTaskError)?;
    let start_episode =
        |config, record| Episode::start(Arc::clone(&environment), config, String::new(), record);
    for difficulty in 0..=3 {
        let mut recorded_episodes = Vec::new();
        for seed in 0..SEED_COUNT {
            let options =
                ResetOptions { seed: Some(seed), difficulty: Some(difficulty), ..Default::default() };
            let config = ScenarioConfig::new(EpisodeOptions::resolve(options, task)?, None);
            let (mut episode, first_step) = start_episode(config.clone(), true)?;
            episode.run_agent(first_step, environment.create_agent("solver", &config)?.as_mut())?;
            let trajectory = episode.take_trajectory("solver")?;
            recorded_episodes.push((config, trajectory.actions().cloned().collect::<Vec<_>>()));
        }
        // The minimum over the rounds has the least interference from other processes.
        let (mut min_reset_time, mut min_step_time) = (Duration::MAX, Duration::MAX);
        for _ in 0..ROUND_COUNT {
            let (mut reset_time, mut step_time) = (Duration::ZERO, Duration::ZERO);
            for (config, actions) in &recorded_episodes {
                let start_time = Instant::now();
                let (mut episode, _) = start_episode(config.clone(), false)?;
                let reset_end_time = Instant::now();
                for action in actions {
                    black_box(episode.step(action)?);
                }
                (reset_time, step_time) =
                    (reset_time + (reset_end_time - start_time), step_time + reset_end_time.elapsed());
            }
            (min_reset_time, min_step_time) = (min_reset_time.min(reset_time), min_step_time.min(step_time));
        }
        let step_count: usize = recorded_episodes.iter().map(|(_, actions)| actions.len()).sum();
        println!(
            "difficulty {difficulty}: reset {:.1} us, step {:.2} us, {:.1} steps an episode",
            min_reset_time.as_secs_f64() * 1e6 / SEED_COUNT as f64,
            min_step_time.as_secs_f64() * 1e6 / step_count as f64,
            step_count as f64 / SEED_COUNT as f64,
        );
    }

    // The most expensive measurements that a step can trigger on a cache miss.
    QueryKind::ById.measure_cost(0, 0)?;
    let start_time = Instant::now();
    QueryKind::JoinedPage.measure_cost(MAX_ROWS, MAX_ROWS)?;
    println!("filling and listing a whole table: {:.1?}", start_time.elapsed());
    let start_time = Instant::now();
    EMAIL_FIELD.match_input(
        EMAIL_FIELD.nested,
        RegexEngine::Backtracking,
        FieldInput::Literal(&"a".repeat(200)),
    )?;
    println!("a match that times out: {:.1?}", start_time.elapsed());
    Ok(())
}
