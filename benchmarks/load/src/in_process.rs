//! Times episodes without a server: in Rust, through the wheel, and through the `eval` command.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use appsec_gym_registry::Gym;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::args::LoadArgs;
use crate::scripts::EpisodeScript;

/// Returns the seconds that `scripts` take on `thread_count` threads, or on one for each core if it is 0.
pub fn time_in_rust(gym: &Gym, scripts: &[EpisodeScript], thread_count: usize) -> Result<f64> {
    let parse_actions = |script: &EpisodeScript| script.actions.iter().map(|action| action.parse()).collect();
    let actions: Vec<Vec<Value>> = scripts.iter().map(parse_actions).collect::<Result<_, _>>()?;
    let run_episode = |(script, actions): (&EpisodeScript, &Vec<Value>)| {
        let (mut episode, mut last_step) = gym.reset(script.to_reset_options())?;
        for action in actions {
            last_step = episode.step(action)?;
        }
        ensure!(
            last_step.observation.json() == script.last_observation,
            "seed {} ended with an unexpected observation",
            script.seed
        );
        Ok(())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build()?;
    let start_time = Instant::now();
    pool.install(|| scripts.par_iter().zip(&actions).try_for_each(run_episode))?;
    Ok(start_time.elapsed().as_secs_f64())
}

/// The elapsed seconds of each calling mode in `wheel_rates.py`.
#[derive(Deserialize)]
pub struct PythonSeconds {
    pub single: f64,
    pub single_with_dicts: f64,
    pub batched: f64,
}

pub fn time_in_python(args: &LoadArgs, scripts: &[EpisodeScript]) -> Result<PythonSeconds> {
    let EpisodeScript { task_id, difficulty, .. } = scripts.first().context("`scripts` is empty")?;
    let mut child = Command::new(&args.wheel_python)
        .args(["benchmarks/wheel_rates.py", task_id, &difficulty.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let serialized_scripts =
        scripts.iter().map(|script| json!([script.seed, script.actions, script.last_observation]));
    child
        .stdin
        .take()
        .context("the standard input of `wheel_rates.py` is not piped")?
        .write_all(serialized_scripts.collect::<Value>().to_string().as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "`wheel_rates.py` failed with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Returns the seconds that `eval` takes on the seeds of `scripts`.
/// They include process startup, the solver's computation and writing the trajectories.
pub fn time_eval_command(args: &LoadArgs, scripts: &[EpisodeScript]) -> Result<f64> {
    let EpisodeScript { task_id, seed, difficulty, .. } = scripts.first().context("`scripts` is empty")?;
    let output_directory = tempfile::tempdir()?;
    let arguments = format!(
        "eval --agent solver --task {task_id} --difficulty {difficulty} --seed {seed} --episodes {} --out",
        scripts.len()
    );
    let start_time = Instant::now();
    let output =
        Command::new(&args.binary).args(arguments.split(' ')).arg(output_directory.path()).output()?;
    ensure!(output.status.success(), "`eval` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start_time.elapsed().as_secs_f64())
}
