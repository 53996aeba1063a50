//! A long run of mixed and abandoned episodes, which detects resource leaks and nondeterminism.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use rand::seq::IndexedRandom;
use tokio::time::{Instant, sleep};

use crate::args::LoadArgs;
use crate::client::{EpisodeClient, HttpClient, ServerInterface, WebSocketClient};
use crate::report::print_header;
use crate::scripts::{EpisodeScript, ScriptGenerator};
use crate::server_process::ServerProcess;
use crate::throughput::SESSION_COUNT;

pub async fn run_soak_test(args: &LoadArgs, generator: &mut ScriptGenerator) -> Result<()> {
    const IDLE_TIMEOUT_SECONDS: u64 = 20;
    let scripts = generator.generate_mixed_scripts(300, false)?;
    let server =
        ServerProcess::start_gym(args, &["--idle-timeout", &IDLE_TIMEOUT_SECONDS.to_string()]).await?;
    let (start_time, duration) = (Instant::now(), Duration::from_secs(args.soak_seconds));
    let (matched_count, dropped_count) = (Cell::new(0_u64), Cell::new(0_u64));
    let sessions = (0..SESSION_COUNT).map(async |_| {
        while let Some(script) = scripts.choose(&mut rand::rng()).filter(|_| start_time.elapsed() < duration)
        {
            let count =
                if run_random_session(&server, script).await? { &matched_count } else { &dropped_count };
            count.set(count.get() + 1);
            sleep(Duration::from_millis(rand::random_range(0..1000))).await;
        }
        anyhow::Ok(())
    });
    let print_sample = |label: &str| {
        let (memory, descriptors, processes) =
            (server.read_memory_megabytes("VmRSS")?, server.count_descriptors()?, server.count_processes());
        println!(
            "| {label} | {} | {} | {memory:.0} MB | {descriptors} | {processes} |",
            matched_count.get(),
            dropped_count.get()
        );
        anyhow::Ok(())
    };
    let sampler = async {
        for tenth in 1..=10 {
            tokio::time::sleep_until(start_time + duration * tenth / 10).await;
            print_sample(&format!("{} s", start_time.elapsed().as_secs()))?;
        }
        Ok(())
    };
    print_header(&["After", "Episodes that matched", "Dropped", "Memory", "Descriptors", "Processes"]);
    tokio::try_join!(sessions.collect::<FuturesUnordered<_>>().try_collect::<()>(), sampler)?;
    sleep(Duration::from_secs(IDLE_TIMEOUT_SECONDS * 3 / 2)).await;
    print_sample("idle again")?;
    let mut http = HttpClient::connect(server.address).await?;
    let metrics = http.send_request("GET", "/metrics", "").await?;
    ensure!(
        metrics.contains("\nappsec_gym_sessions 0\n"),
        "sessions remain open after the idle timeout:\n{metrics}"
    );
    Ok(())
}

/// Runs `script` over a random interface, or abandons it partway. Returns whether the episode completed.
async fn run_random_session(server: &ServerProcess, script: &EpisodeScript) -> Result<bool> {
    let interface = match rand::random_range(0..10) {
        0 => return HttpClient::connect(server.address).await?.reset_episode(script).await.map(|()| false),
        1 | 2 => {
            let mut socket = WebSocketClient::connect(server.address).await?;
            let last_index = rand::random_range(0..=script.actions.len());
            for step_index in 0..last_index {
                socket.run_step(script, step_index, true).await?;
            }
            return socket.send_step(script, last_index).await.map(|()| false);
        }
        3 | 4 => ServerInterface::Http,
        5 | 6 => ServerInterface::Mcp,
        _ => ServerInterface::WebSocket,
    };
    EpisodeClient::connect(server.address, interface).await?.run_episode(script, true).await.map(|()| true)
}
