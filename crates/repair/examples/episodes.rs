//! Times resets, first observation included. Then holds 1,000 episodes open, and counts their processes.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use appsec_gym_core::{Environment, Episode, EpisodeOptions, ResetOptions, ScenarioConfig, build_tool_call};
use appsec_gym_repair::RepairEnvironment;
use serde_json::json;

const RESETS: usize = 2000;
const OPEN_EPISODES: u64 = 1000;
const WAIT: Duration = Duration::from_secs(12);

fn reset(seed: u64, difficulty: u8) -> Result<(Episode, Duration), Box<dyn Error>> {
    let asked = ResetOptions { seed: Some(seed), difficulty: Some(difficulty), ..ResetOptions::default() };
    let setup = ScenarioConfig::new(
        EpisodeOptions::resolve(asked, RepairEnvironment.tasks().first().ok_or("no task")?)?,
        None,
    );
    let start = Instant::now();
    let (episode, _) = Episode::start(Arc::new(RepairEnvironment), setup, String::new(), false)?;
    Ok((episode, start.elapsed()))
}

/// Fork servers and apps alike are children of this process.
fn children() -> Result<usize, Box<dyn Error>> {
    let line = format!("\nPPid:\t{}\n", std::process::id());
    let statuses =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("status")).ok());
    Ok(statuses.filter(|status| status.contains(&line)).count())
}

fn send_request(episode: &mut Episode) -> Result<(), Box<dyn Error>> {
    let step = episode
        .step(&build_tool_call("send_local_request", json!({ "method": "GET", "path": "/absent" })))?;
    let reply = step.observation.text();
    if reply.contains("\"status\":404") { Ok(()) } else { Err(reply.into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    for difficulty in 0..=3 {
        let time = |seed| reset(seed, difficulty).map(|(_, time)| time);
        let mut times: Vec<Duration> = (0..).take(RESETS).map(time).collect::<Result<_, _>>()?;
        times.sort();
        let [median, high] =
            [50, 99].map(|share| times.get(RESETS * share / 100).copied().unwrap_or_default());
        println!("reset at difficulty {difficulty}: median {median:.0?}, 99th percentile {high:.0?}");
    }
    println!("processes after those resets: {}", children()?);

    let (mut episodes, mut most) = (Vec::new(), 0);
    for seed in 0..OPEN_EPISODES {
        let (mut episode, _) = reset(seed, 1)?;
        send_request(&mut episode)?;
        episodes.push(episode);
        most = most.max(children()?);
    }
    println!("most processes while {OPEN_EPISODES} open episodes each send a request: {most}");
    thread::sleep(WAIT);
    println!("processes {WAIT:?} later: {}", children()?);
    episodes.iter_mut().step_by(100).try_for_each(send_request)
}
