//! Times solver episodes alone, beside apps that sleep, and beside apps that loop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use appsec_gym_core::build_tool_call;
use appsec_gym_registry::{Gym, Settings, parse_reset_options};
use appsec_gym_sandbox::Framework;
use clap::Parser;
use serde_json::{Value, json};

const SLEEPING_SOURCE: &str = "import time\ntime.sleep(999)\n";
const LOOPING_SOURCE: &str = "while True: pass\n";

#[derive(Parser)]
struct IsolationArgs {
    /// Play through the server at this URL, such as http://127.0.0.1:8000, instead of in process
    #[arg(long)]
    server: Option<String>,
    /// Timed episodes per framework
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    episodes: u32,
    /// The number of apps that sleep or loop
    #[arg(long, default_value_t = 2)]
    slow_apps: u8,
    #[command(flatten)]
    settings: Settings,
}

/// The reset options and actions of one episode.
struct EpisodeScript {
    options: Value,
    actions: Vec<Value>,
}

struct EpisodePlayer {
    gym: Gym,
    server: Option<(String, ureq::Agent)>,
}

impl EpisodePlayer {
    fn record_solver(&self, framework: Framework, seed: u32) -> Result<EpisodeScript> {
        let options = json!({ "task": "repair", "framework": framework, "seed": seed, "difficulty": 1 });
        let trajectory =
            self.gym.run_agent(parse_reset_options(&options)?, "solver")?.take_trajectory("solver");
        let actions =
            trajectory.context("the solver's episode did not terminate")?.actions().cloned().collect();
        Ok(EpisodeScript { options, actions })
    }

    /// Returns whether the episode succeeded.
    fn play_episode(&self, script: &EpisodeScript) -> Result<bool> {
        let Some((url, client)) = &self.server else {
            let episode = self.gym.run_actions(parse_reset_options(&script.options)?, &script.actions)?;
            return Ok(episode.outcome().context("the episode did not terminate")?.success);
        };
        let post_json = |route: &str, body: &Value| -> Result<Value> {
            let request = client.post(format!("{url}/repair/{route}")).content_type("application/json");
            Ok(serde_json::from_str(&request.send(body.to_string())?.body_mut().read_to_string()?)?)
        };
        let mut response = post_json("reset", &script.options)?;
        let session_id = response.get("session_id").cloned().context("`/reset` returned no `session_id`")?;
        for action in &script.actions {
            response = post_json("step", &json!({ "session_id": session_id, "action": action }))?;
        }
        post_json("close", &json!({ "session_id": session_id }))?;
        response
            .pointer("/observation/success")
            .and_then(Value::as_bool)
            .context("the episode did not terminate")
    }

    /// Returns the duration of each of `scripts`, played one at a time.
    fn time_episodes(&self, scripts: &[EpisodeScript]) -> Result<Vec<Duration>> {
        let time_episode = |script| {
            let start_time = Instant::now();
            ensure!(self.play_episode(script)?, "a solver's episode failed on replay");
            Ok(start_time.elapsed())
        };
        scripts.iter().map(time_episode).collect()
    }

    /// Times `scripts` while `slow_app_count` threads keep submitting an app whose entry file is `source`.
    fn time_episodes_beside(
        &self,
        scripts: &[EpisodeScript],
        source: &str,
        slow_app_count: u8,
    ) -> Result<Vec<Duration>> {
        let slow_script = EpisodeScript {
            options: json!({ "task": "repair", "framework": "fastapi", "seed": 0, "difficulty": 1 }),
            actions: vec![
                build_tool_call("patch_file", json!({ "path": "app/main.py", "content": source })),
                build_tool_call("submit_fix", json!({})),
            ],
        };
        let is_done = AtomicBool::new(false);
        let submit_repeatedly = || {
            while !is_done.load(Ordering::Relaxed) {
                let start_time = Instant::now();
                self.play_episode(&slow_script)?;
                ensure!(start_time.elapsed() > Duration::from_secs(1), "the slow app did not reach a limit");
            }
            Ok(())
        };
        thread::scope(|scope| {
            let slow_threads: Vec<_> = (0..slow_app_count).map(|_| scope.spawn(submit_repeatedly)).collect();
            let durations = self.time_episodes(scripts);
            is_done.store(true, Ordering::Relaxed);
            for slow_thread in slow_threads {
                slow_thread.join().map_err(|_| anyhow!("a slow app's thread panicked"))??;
            }
            durations
        })
    }
}

fn main() -> Result<()> {
    let args = IsolationArgs::parse();
    let client = || ureq::Agent::config_builder().proxy(None).build().into();
    let player =
        EpisodePlayer { gym: Gym::new(&args.settings)?, server: args.server.map(|url| (url, client())) };
    let scenarios = (0..args.episodes).flat_map(|seed| Framework::ALL.map(|framework| (framework, seed)));
    let scripts: Vec<_> =
        scenarios.map(|(framework, seed)| player.record_solver(framework, seed)).collect::<Result<_>>()?;
    // Starts the fork servers.
    player.time_episodes(scripts.get(..Framework::ALL.len()).unwrap_or_default())?;
    let baseline = player.time_episodes(&scripts)?;
    let compute_mean_ms = |durations: &[Duration]| {
        durations.iter().sum::<Duration>().as_secs_f64() * 1e3 / durations.len() as f64
    };
    let print_row = |label: &str, durations: &[Duration]| {
        let (mean_ms, max_ms) =
            (compute_mean_ms(durations), durations.iter().max().map_or(0, Duration::as_millis));
        println!("| {label} | {mean_ms:.0} ({:.1}x) | {max_ms} |", mean_ms / compute_mean_ms(&baseline));
    };
    println!("| Solver episode, ms | Mean | Longest |\n|---|---|---|");
    print_row("Alone", &baseline);
    for (behaviour, source) in [("sleeping", SLEEPING_SOURCE), ("looping", LOOPING_SOURCE)] {
        let durations = player.time_episodes_beside(&scripts, source, args.slow_apps)?;
        print_row(&format!("Beside {} {behaviour} apps", args.slow_apps), &durations);
    }
    Ok(())
}
